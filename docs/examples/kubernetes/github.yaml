# The Secret has the token under the key token.
apiVersion: feedbench.dev/v1beta1
kind: BenchmarkJob
metadata:
  name: github
spec:
  workload:
    command: kvcache run
    options: {option: 1, scale: 0.01, trials: 1, duration: 60}
  target:
    claim: {name: under-test}
  outputLocation:
    storageUri: github://acme/benchmarks@nightly
    secretRef:
      name: github
      keys: {github_token: token}
  ttlSecondsAfterFinished: 86400
