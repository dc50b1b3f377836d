model:
  name: llama3-70b
  num_layers: 80
  transformer:
    vocab_size: 128256
    hidden_size: 8192
    ffn_hidden_size: 28672
    num_attention_heads: 128
    num_kv_heads: 8
  parallelism: {tensor: 8, pipeline: 1, data: 8, zero_stage: 3}
