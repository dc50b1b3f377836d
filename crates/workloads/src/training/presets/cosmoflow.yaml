# Cosmology: one sample a file, and steps so short that latency shows.
model:
  name: cosmoflow
dataset:
  format: tfrecord
  num_files_train: 524288
  record_length_bytes: 2828486
  record_length_bytes_stdev: 71311
reader:
  read_threads: 4
train:
  epochs: 5
metric:
  au: 0.70
accelerators:
  h100: {reader.batch_size: 1, train.computation_time: 0.0035}
  a100: {reader.batch_size: 1, train.computation_time: 0.00551}
