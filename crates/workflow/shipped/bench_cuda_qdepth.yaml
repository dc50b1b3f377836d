doc: |
  Reads that the GPU submits: IOPS by depth and by queues for each device.

  It needs root, idle NVMe controllers as [[devices]], an NVIDIA GPU (dcgm.gpu, or else the first),
  and xNVMe built for CUDA.
  It reads only. A second run takes over the points in sweep.results_dir. After a failure,
  `feedbench device restore` gives the controllers back to the kernel.

config:
  cijoe: {workflow: {fail_fast: true}}
  sweep:
    driver: uio_pci_generic
    depths: 1-512x2
    sizes: [512]
    nqueues: 1-16x2
    time: 5
    repetitions: 5
    results_dir: bench-results

steps:
- name: check
  uses: require
  with: {root: true, programs: [xnvmeperf, nvidia-smi]}

- name: hugepages
  uses: device.hugepages
  with: {count: 1024}

- name: bind
  uses: device.bind
  with: {driver: "{{ config.sweep.driver }}"}

- name: run
  uses: bench_runall
  with:
    depths: "{{ config.sweep.depths }}"
    sizes: "{{ config.sweep.sizes }}"
    nqueues: "{{ config.sweep.nqueues }}"
    time: "{{ config.sweep.time }}"
    repetitions: "{{ config.sweep.repetitions }}"
    results_dir: &results "{{ config.sweep.results_dir }}"
    tool: xnvmeperf-cuda
    backend: upcie-cuda

- name: combine
  uses: bench_combine
  with: {results_dir: *results}

- name: visualize
  uses: bench_visualize

- name: restore
  uses: device.restore
