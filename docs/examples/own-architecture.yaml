# feedbench checkpointing run --config-file own-architecture.yaml --data-dir DIR
model:
  name: mistral-7b
  num_layers: 32
  model_datatype: bf16
  transformer:
    vocab_size: 32000
    hidden_size: 4096
    ffn_hidden_size: 14336
    num_attention_heads: 32
    num_kv_heads: 8
  parallelism:
    tensor: 2
    data: 4
    zero_stage: 1
