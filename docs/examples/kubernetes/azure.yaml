# The Secret holds azure_account_key, azure_connection_string or azure_sas_token.
apiVersion: feedbench.dev/v1beta1
kind: BenchmarkJob
metadata:
  name: azure
spec:
  workload:
    command: checkpointing run
    options: {model: llama3-8b, scale: 0.01}
  target:
    claim: {name: under-test}
  outputLocation:
    storageUri: az://benchmarkstore/results/feedbench
    secretRef: {name: results-writer}
