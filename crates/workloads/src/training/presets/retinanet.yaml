# Object detection: millions of small files. The first accelerator is the default.
model:
  name: retinanet
dataset:
  format: jpeg
  num_files_train: 1170301
  record_length_bytes: 322957
reader:
  read_threads: 8
train:
  epochs: 8
metric:
  au: 0.85
accelerators:
  b200: {reader.batch_size: 24, train.computation_time: 0.04755}
  mi355: {reader.batch_size: 36, train.computation_time: 0.071325}
