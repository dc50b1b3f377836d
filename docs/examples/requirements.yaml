# For `feedbench report --requirements` and `feedbench compare --requirements`.
- name: 256 B200s on RetinaNet
  workload: training
  model: retinanet
  accelerator_type: b200
  at_least:
    max_accelerators: 256
- name: A 70B checkpoint in a minute
  workload: checkpointing
  model: llama3-70b
  at_most:
    write_seconds: 60 s
- name: Vector search within 20 ms
  workload: vectordb
  num_vectors: 10000000
  at_least:
    recall_percent: 95%
  at_most:
    latency_p99_seconds: 20 ms
