# Text to image: rows of 2 MiB. A file is one row group.
model:
  name: flux
dataset:
  format: parquet
  num_files_train: 4296
  num_samples_per_file: 288
  record_length_bytes: 2164832
reader:
  read_threads: 8
train:
  epochs: 1
metric:
  au: 0.90
accelerators:
  b200: {reader.batch_size: 48, train.computation_time: 1.35}
  mi355: {reader.batch_size: 72, train.computation_time: 2.025}
