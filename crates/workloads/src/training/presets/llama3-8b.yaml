# Pre-training on 15 trillion tokens. This is not one of MLPerf Storage's workloads.
# docs/llm-data.md gives the source of each figure.
model:
  name: llama3-8b
dataset:
  format: tokens
  num_files_train: 13970
  num_samples_per_file: 131072
  sequence_length: 8192
  token_bytes: 4
  document_length: 1000
  file_prefix: text
reader:
  read_threads: 2
train:
  epochs: 1
metric:
  au: 0.90
accelerators:
  b200: {reader.batch_size: 16, train.tokens_per_second: 30624}
  gb200: {reader.batch_size: 16, train.tokens_per_second: 31508}
  h100: {reader.batch_size: 16, train.tokens_per_second: 14451}
