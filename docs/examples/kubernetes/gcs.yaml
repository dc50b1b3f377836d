# A bucket under test, by the ServiceAccount's workload identity.
apiVersion: feedbench.dev/v1beta1
kind: BenchmarkJob
metadata:
  name: gcs
spec:
  workload:
    command: training run
    options:
      model: retinanet
      num-accelerators: 1
      params: {train.epochs: 1}
    datagen:
      params: {dataset.num_files_train: 960}
  target:
    bucket: {storageUri: "gs://under-test/feedbench"}
  outputLocation:
    storageUri: gs://results/feedbench
  serviceAccountName: benchmarks
