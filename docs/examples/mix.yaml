# For `feedbench mix`: training, its checkpoints and inference on one storage. First make the dataset:
#   feedbench training datagen --model retinanet --data-dir /mnt/storage --params dataset.num_files_train=400000
- name: training
  command: >
    training run --model retinanet --num-accelerators 8 --data-dir /mnt/storage --duration 5m
- name: checkpoints
  start: 30s
  command: >
    checkpointing run --model llama3-8b --data-dir /mnt/storage --keep 1
    --num-checkpoints-write 3 --num-checkpoints-read 0 --params checkpoint.time_between_checkpoints=30
- name: inference
  command: >
    kvcache run --option 1 --trials 1 --duration 5m --data-dir /mnt/storage --storage-capacity 200GiB
