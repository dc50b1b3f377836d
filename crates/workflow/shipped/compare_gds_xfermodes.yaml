doc: |
  Which of gdsio's eight transfer types suits random reads of 4 KiB.

  It needs root, an NVIDIA GPU with cuFile and gdsio, and 8 GiB free at filesystems.dset.mountpoint.
  It takes about eight minutes.

config:
  cijoe: {workflow: {fail_fast: true}}
  filesystems:
    dset: {mountpoint: /mnt/datasets}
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

- name: run
  uses: gdsio
  with:
    mp: "{{ config.filesystems.dset.mountpoint }}/gds"
    bin: "{{ config.gds.tools }}/gdsio"

- name: visualize
  uses: bench_visualize
