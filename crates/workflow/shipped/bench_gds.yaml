doc: |
  Dataset loading through GPUDirect Storage, and gdsio's small reads beside it.

  It needs root, an NVIDIA GPU with cuFile and gdsio, and what setup_dataset made, mounted. Without
  nvidia-fs, cuFile goes through host memory; the results say which it did.

config:
  cijoe: {workflow: {fail_fast: true}}
  filesystems:
    dset: {mountpoint: /mnt/datasets}
  dataset:
    names: [filesize8gib, tiktokish, imagenetish]
    filesize8gib: {batch_size: 1, batches: 1}
    tiktokish: {batch_size: 26, batches: 1}
    imagenetish: {batch_size: 4096, batches: 300}
  gds:
    tools: /usr/local/cuda/gds/tools

steps:
- name: check
  uses: require
  with:
    root: true
    programs: [nvidia-smi]
    paths: ["{{ config.filesystems.dset.mountpoint }}", "{{ config.gds.tools }}/gdsio"]

- name: platform
  run: |
    {{ config.gds.tools | quote }}/gdscheck -p
    nvidia-smi -q

- name: filesize8gib
  when: "{{ 'filesize8gib' in config.dataset.names }}"
  uses: dataset.load
  with:
    <<: &same
      backend: cufile
      destination: gpu
      drop_caches: true
      gpu_telemetry: auto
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

- name: gdsio
  uses: gdsio
  with:
    mp: "{{ config.filesystems.dset.mountpoint }}/gds"
    bin: "{{ config.gds.tools }}/gdsio"
    xfer_types: [0]
    mode: [0, 2]
