# Image classification: small samples, packed into files that are streamed in order.
model:
  name: resnet50
dataset:
  format: tfrecord
  num_files_train: 1024
  num_samples_per_file: 1251
  record_length_bytes: 114660.07
reader:
  read_threads: 8
  file_shuffle: "off"
train:
  epochs: 5
metric:
  au: 0.90
accelerators:
  h100: {reader.batch_size: 400, train.computation_time: 0.224}
  a100: {reader.batch_size: 400, train.computation_time: 0.435}
