doc: |
  The same reads through each tool and driver, to show what they cost.

  It needs root, idle NVMe controllers as [[devices]], and SPDK and xNVMe; for upcie_cuda also a GPU.
  It reads only. A second run takes over the points in sweep.results_dir. After a failure,
  `feedbench device restore` gives the controllers back to the kernel.

config:
  cijoe: {workflow: {fail_fast: true}}
  sweep:
    driver: uio_pci_generic
    depths: [128]
    sizes: [512]
    numcpus_specific: [1, 2]
    cpu_freqs: [performance]
    turbo: [1]
    smt: [1]
    hyperthreads: [1]
    time: 5
    repetitions: 5
    results_dir: bench-results

steps:
- name: check
  uses: require
  with: {root: true, programs: [bdevperf, spdk_nvme_perf, xnvmeperf]}

- name: hugepages
  uses: device.hugepages
  with: {count: 1024}

- name: bind
  uses: device.bind
  with: {driver: "{{ config.sweep.driver }}"}

- name: feedbench
  uses: bench_runall
  with: &same
    depths: "{{ config.sweep.depths }}"
    sizes: "{{ config.sweep.sizes }}"
    numcpus_specific: "{{ config.sweep.numcpus_specific }}"
    cpu_freqs: "{{ config.sweep.cpu_freqs }}"
    turbo: "{{ config.sweep.turbo }}"
    smt: "{{ config.sweep.smt }}"
    hyperthreads: "{{ config.sweep.hyperthreads }}"
    time: "{{ config.sweep.time }}"
    repetitions: "{{ config.sweep.repetitions }}"
    results_dir: &results "{{ config.sweep.results_dir }}"
    tool: userspace

- name: bdevperf
  uses: bench_runall
  with: {<<: *same, tool: bdevperf}

- name: spdk_nvme_perf
  uses: bench_runall
  with: {<<: *same, tool: spdk_nvme_perf}

- name: xnvmeperf_spdk
  uses: bench_runall
  with: {<<: *same, tool: xnvmeperf, backend: spdk}

- name: upcie
  uses: bench_runall
  with: {<<: *same, tool: xnvmeperf, backend: upcie}

- name: upcie_cuda
  uses: bench_runall
  with: {<<: *same, tool: xnvmeperf, backend: upcie-cuda}

- name: combine
  uses: bench_combine
  with: {results_dir: *results}

- name: visualize
  uses: bench_visualize

- name: restore
  uses: device.restore
