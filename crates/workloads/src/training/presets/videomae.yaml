# Video pre-training on Kinetics-400 in tar shards. This is not one of MLPerf Storage's workloads.
# docs/llm-data.md gives the source of each figure.
model:
  name: videomae
dataset:
  format: webdataset
  num_files_train: 986
  num_samples_per_file: 250
  record_length_bytes: 1500000
  file_prefix: clips
reader:
  read_threads: 8
train:
  epochs: 1
metric:
  au: 0.90
accelerators:
  a5000: {reader.batch_size: 64, train.samples_per_second: 94}
