# 3D medical image segmentation: few, large files. The first accelerator is the default.
model:
  name: unet3d
dataset:
  format: npz
  num_files_train: 7200
  record_length_bytes: 146600628
  record_length_bytes_stdev: 68341808
reader:
  read_threads: 4
train:
  epochs: 5
metric:
  au: 0.90
accelerators:
  b200: {reader.batch_size: 7, train.computation_time: 0.162}
  h100: {reader.batch_size: 7, train.computation_time: 0.323}
  a100: {reader.batch_size: 7, train.computation_time: 0.636}
