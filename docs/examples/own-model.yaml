# feedbench training run --config-file own-model.yaml --data-dir DIR
model:
  name: speech
dataset:
  format: npz
  num_files_train: 50000
  record_length_bytes: 4 MiB
  record_length_bytes_stdev: 1 MiB
reader:
  read_threads: 8
metric:
  au: 90%
# The first is the default; --accelerator-type chooses another.
accelerators:
  l40s:
    reader: {batch_size: 16}
    train: {computation_time: 250ms}
  h200:
    reader: {batch_size: 32}
    train: {computation_time: 180ms}
