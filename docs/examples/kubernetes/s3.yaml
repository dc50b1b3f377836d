# The Secret holds aws_access_key_id and aws_secret_access_key. Leave out the endpoint for AWS itself.
apiVersion: feedbench.dev/v1beta1
kind: BenchmarkJob
metadata:
  name: s3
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
    claim: {name: under-test}
  outputLocation:
    storageUri: s3://results/feedbench
    endpoint: http://minio.minio.svc:9000
    secretRef: {name: results-writer}
