# The result goes to the folder nightly of the claim results. The claim under test is made for this run.
apiVersion: feedbench.dev/v1beta1
kind: BenchmarkJob
metadata:
  name: claim
spec:
  workload:
    command: io run
    options: {size: 64m, block-size: 4k, queue-depth: 16, duration: 2}
  target:
    storageClass: {name: fast, size: 10Gi}
  outputLocation:
    storageUri: pvc://results/nightly
