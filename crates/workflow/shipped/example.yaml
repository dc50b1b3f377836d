doc: |
  A minute's tour: raw I/O, dataset loading and training, on 1 GiB of data.

  It needs no root, and a folder with direct I/O: example.folder, which it makes and empties again.
  Data this small may come from a disk's cache, so take the figures as a demonstration.

config:
  cijoe: {workflow: {fail_fast: true}}
  example:
    folder: feedbench-example

steps:
- name: folder
  run: mkdir -p -- {{ config.example.folder | quote }}

- name: check
  uses: doctor
  with:
    dir: &folder "{{ config.example.folder }}"

- name: raw_io
  uses: io.sweep
  with:
    targets: *folder
    size: 128m
    block_size: [4k, 128k]
    queue_depth: [1, 8, 64]
    duration: 0.5
    repetitions: 3

- name: generate
  uses: dataset.generate
  with: {preset: imagenetish, scale: 0.003, data_dir: *folder}

- name: load
  uses: dataset.load
  with: {data_dir: "{{ config.example.folder }}/imagenetish", backend: posix, batch_size: 256}

- name: datagen
  uses: training.datagen
  with: {model: retinanet, data_dir: *folder, params: dataset.num_files_train=2000}

- name: search
  uses: training.search
  # Two reads in flight keep each read short, so that trials of 2 s need not be repeated at greater length.
  with: {model: retinanet, data_dir: *folder, duration: 2, params: reader.files_in_flight=2}

- name: clean
  uses: clean
  with: {dir: *folder}
