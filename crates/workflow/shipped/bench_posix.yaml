doc: |
  The baseline of dataset loading: one thread, plain buffered reads, cold caches.

  It needs root, to drop the caches, and what setup_dataset made, mounted. AiSIO's figures include the
  copy to a GPU, which dataset.destination = "gpu" adds. dataset.backends can add io-uring and extent.

config:
  cijoe: {workflow: {fail_fast: true}}
  filesystems:
    dset: {mountpoint: /mnt/datasets}
  dataset:
    names: [filesize8gib, tiktokish, imagenetish]
    filesize8gib: {batch_size: 1, batches: 1}
    tiktokish: {batch_size: 26, batches: 1}
    imagenetish: {batch_size: 4096, batches: 300}
    backends: [posix]
    destination: host

steps:
- name: check
  uses: require
  with:
    root: true
    paths: "{{ config.filesystems.dset.mountpoint }}"

- name: filesize8gib
  when: "{{ 'filesize8gib' in config.dataset.names }}"
  uses: dataset.load
  with:
    <<: &same
      backend: "{{ config.dataset.backends }}"
      destination: "{{ config.dataset.destination }}"
      io_mode: buffered
      drop_caches: true
    data_dir: "{{ config.filesystems.dset.mountpoint }}/filesize8gib"
    batch_size: "{{ config.dataset.filesize8gib.batch_size }}"
    batches: "{{ config.dataset.filesize8gib.batches }}"

- name: tiktokish
  when: "{{ 'tiktokish' in config.dataset.names }}"
  uses: dataset.load
  with:
    <<: *same
    data_dir: "{{ config.filesystems.dset.mountpoint }}/tiktokish"
    batch_size: "{{ config.dataset.tiktokish.batch_size }}"
    batches: "{{ config.dataset.tiktokish.batches }}"

- name: imagenetish
  when: "{{ 'imagenetish' in config.dataset.names }}"
  uses: dataset.load
  with:
    <<: *same
    data_dir: "{{ config.filesystems.dset.mountpoint }}/imagenetish"
    batch_size: "{{ config.dataset.imagenetish.batch_size }}"
    batches: "{{ config.dataset.imagenetish.batches }}"
