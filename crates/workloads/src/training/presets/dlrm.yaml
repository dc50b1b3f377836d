# Recommendation: tiny rows, in large files that are read by row groups.
model:
  name: dlrm
dataset:
  format: parquet
  num_files_train: 1024
  num_samples_per_file: 4718592
  record_length_bytes: 761
  parquet.row_group_size: 6144
reader:
  read_threads: 4
train:
  epochs: 1
metric:
  au: 0.70
accelerators:
  b200: {reader.batch_size: 12288, train.computation_time: 0.000375}
  mi355: {reader.batch_size: 18432, train.computation_time: 0.0005625}
