doc: |
  How full reads straight into GPU memory make the GPU's link, by their size.

  It needs root, idle NVMe controllers as [[devices]], an NVIDIA GPU (dcgm.gpu, or else the first),
  xNVMe built for CUDA, and nvbandwidth.
  It reads only. A second run takes over the points in sweep.results_dir. After a failure,
  `feedbench device restore` gives the controllers back to the kernel.

config:
  cijoe: {workflow: {fail_fast: true}}
  sweep:
    driver: uio_pci_generic
    depths: [128]
    sizes: [512, 4096, 8192]
    numcpus_specific: [1]
    numdevs_specific: [4]
    cpu_freqs: [performance]
    turbo: [1]
    smt: [1]
    hyperthreads: [0]
    time: 5
    repetitions: 5
    results_dir: bench-results

steps:
- name: check
  uses: require
  with: {root: true, programs: [xnvmeperf, nvidia-smi, nvbandwidth]}

- name: hugepages
  uses: device.hugepages
  with: {count: 1024}

- name: bind
  uses: device.bind
  with: {driver: "{{ config.sweep.driver }}"}

- name: link
  uses: cuda_p2p_sample

- name: run
  uses: bench_runall
  with:
    depths: "{{ config.sweep.depths }}"
    sizes: "{{ config.sweep.sizes }}"
    numcpus_specific: "{{ config.sweep.numcpus_specific }}"
    numdevs_specific: "{{ config.sweep.numdevs_specific }}"
    cpu_freqs: "{{ config.sweep.cpu_freqs }}"
    turbo: "{{ config.sweep.turbo }}"
    smt: "{{ config.sweep.smt }}"
    hyperthreads: "{{ config.sweep.hyperthreads }}"
    time: "{{ config.sweep.time }}"
    repetitions: "{{ config.sweep.repetitions }}"
    results_dir: &results "{{ config.sweep.results_dir }}"
    tool: xnvmeperf
    backend: upcie-cuda

- name: combine
  uses: bench_combine
  with: {results_dir: *results}

- name: visualize
  uses: bench_visualize

- name: restore
  uses: device.restore
