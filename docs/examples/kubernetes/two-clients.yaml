# Both claims must be ReadWriteMany.
apiVersion: feedbench.dev/v1beta1
kind: BenchmarkJob
metadata:
  name: two-clients
spec:
  workload:
    command: training run
    options:
      model: retinanet
      num-accelerators: 2
      params: {train.epochs: 1}
    datagen:
      params: {dataset.num_files_train: 960}
  target:
    claim: {name: under-test}
  outputLocation:
    storageUri: pvc://results/nightly
  clients: 2
