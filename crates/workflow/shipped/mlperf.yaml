doc: |
  MLPerf Storage's four workloads at full length: training, checkpointing, KV cache, vector database.

  It needs mlperf.data_dir with terabytes free, and many hours. For each training model it needs the
  number of files, which `feedbench training datasize` gives. mlperf.workloads chooses among them, and
  mlperf.hosts spreads them over several clients. The data stays. No result is an official one.

config:
  mlperf:
    workloads: [unet3d, retinanet, checkpointing, kvcache, vectordb]
    hosts: []
    unet3d: {accelerator: b200, accelerators: 1}
    retinanet: {accelerator: b200, accelerators: 1}
    checkpointing: {model: llama3-8b}
    vectordb: {preset: 1m}

steps:
- name: check
  uses: require
  with:
    paths: &data "{{ config.mlperf.data_dir }}"
    programs: "{{ ['mpirun'] if config.mlperf.hosts else [] }}"

- name: doctor
  uses: doctor
  with: {dir: *data}

- name: unet3d_datagen
  when: &unet3d "{{ 'unet3d' in config.mlperf.workloads }}"
  uses: training.datagen
  with:
    <<: &everywhere {data_dir: *data, hosts: "{{ config.mlperf.hosts }}"}
    model: unet3d
    params: "dataset.num_files_train={{ config.mlperf.unet3d.files }}"

- name: unet3d_run
  when: *unet3d
  uses: training.run
  with:
    <<: *everywhere
    model: unet3d
    accelerator_type: "{{ config.mlperf.unet3d.accelerator }}"
    num_accelerators: "{{ config.mlperf.unet3d.accelerators }}"
    runs: 5

- name: retinanet_datagen
  when: &retinanet "{{ 'retinanet' in config.mlperf.workloads }}"
  uses: training.datagen
  with:
    <<: *everywhere
    model: retinanet
    params: "dataset.num_files_train={{ config.mlperf.retinanet.files }}"

- name: retinanet_run
  when: *retinanet
  uses: training.run
  with:
    <<: *everywhere
    model: retinanet
    accelerator_type: "{{ config.mlperf.retinanet.accelerator }}"
    num_accelerators: "{{ config.mlperf.retinanet.accelerators }}"
    runs: 5

- name: checkpointing
  when: "{{ 'checkpointing' in config.mlperf.workloads }}"
  uses: checkpointing.run
  with: {<<: *everywhere, model: "{{ config.mlperf.checkpointing.model }}"}

- name: kvcache
  when: "{{ 'kvcache' in config.mlperf.workloads }}"
  uses: kvcache.run
  with: *everywhere

- name: vectordb_datagen
  when: &vectordb "{{ 'vectordb' in config.mlperf.workloads }}"
  uses: vectordb.datagen
  with: {data_dir: *data, preset: &preset "{{ config.mlperf.vectordb.preset }}"}

- name: vectordb_run
  when: *vectordb
  uses: vectordb.run
  with: {<<: *everywhere, preset: *preset}
