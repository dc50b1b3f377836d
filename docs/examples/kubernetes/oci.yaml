# By the node's instance principal.
apiVersion: feedbench.dev/v1beta1
kind: BenchmarkJob
metadata:
  name: oci
spec:
  workload:
    command: quick
  target:
    claim: {name: under-test}
  outputLocation:
    storageUri: oci://n/examplens/b/results/o/feedbench
    parameters: {auth: instance_principal, region: eu-frankfurt-1}
  podOverride:
    resources:
      limits: {cpu: "8", memory: 16Gi}
