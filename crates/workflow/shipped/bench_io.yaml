doc: |
  The most IOPS that processors can drive, over depths, sizes, cores, devices and CPU settings.

  It needs root, idle NVMe controllers as [[devices]], and a host whose governor, turbo and SMT can be
  set. With sweep.targets it uses those files or devices through the kernel instead, and binds nothing.
  An empty list leaves a CPU setting as it is. The whole grid on 16 devices takes about two weeks.
  It reads only. A second run takes over the points in sweep.results_dir. After a failure,
  `feedbench device restore` gives the controllers back to the kernel.

config:
  cijoe: {workflow: {fail_fast: true}}
  sweep:
    targets: []
    driver: []
    tool: auto
    depths: [64, 128, 256]
    sizes: [512, 4096]
    numcpus_range: [1, 8]
    numdevs_range: [1, 16]
    cpu_freqs: [powersave, performance, 3.0]
    turbo: [0, 1]
    smt: [0, 1]
    hyperthreads: [0, 1]
    stress: [0, 1]
    time: 5
    repetitions: 5
    results_dir: bench-results

steps:
- name: check
  when: &binds "{{ not config.sweep.targets }}"
  uses: require
  with: {root: true}

- name: hugepages
  when: *binds
  uses: device.hugepages
  with: {count: 1024}

- name: bind
  when: *binds
  uses: device.bind
  with: {driver: "{{ config.sweep.driver }}"}

- name: check_targets
  uses: require
  with: {paths: "{{ config.sweep.targets | select('startingwith', '/') | list }}"}

- name: run
  uses: bench_runall
  with:
    targets: "{{ config.sweep.targets }}"
    tool: "{{ config.sweep.tool }}"
    depths: "{{ config.sweep.depths }}"
    sizes: "{{ config.sweep.sizes }}"
    numcpus_range: "{{ config.sweep.numcpus_range }}"
    numdevs_range: "{{ config.sweep.numdevs_range }}"
    cpu_freqs: "{{ config.sweep.cpu_freqs }}"
    turbo: "{{ config.sweep.turbo }}"
    smt: "{{ config.sweep.smt }}"
    hyperthreads: "{{ config.sweep.hyperthreads }}"
    stress: "{{ config.sweep.stress }}"
    time: "{{ config.sweep.time }}"
    repetitions: "{{ config.sweep.repetitions }}"
    results_dir: &results "{{ config.sweep.results_dir }}"

- name: combine
  uses: bench_combine
  with: {results_dir: *results}

- name: visualize
  uses: bench_visualize

- name: restore
  when: *binds
  uses: device.restore
