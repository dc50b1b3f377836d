model:
  name: llama3-405b
  num_layers: 126
  transformer:
    vocab_size: 128256
    hidden_size: 16384
    ffn_hidden_size: 53248
    num_attention_heads: 128
    num_kv_heads: 8
  parallelism: {tensor: 8, pipeline: 32, data: 2, zero_stage: 1}
