doc: |
  Dataset loading by AiSIO's three paths, and then raw reads by the same paths.

  It needs root, an NVIDIA GPU, filperf and xnvmeperf, and what setup_dataset made on the controller
  filesystems.dset.pci_addr. It unmounts that filesystem, and leaves it unmounted. It reads only.

config:
  cijoe: {workflow: {fail_fast: true}}
  filesystems:
    dset: {mountpoint: /mnt/datasets}
  dataset:
    names: [filesize8gib, tiktokish, imagenetish]
    filesize8gib: {batch_size: 1, batches: 10}
    tiktokish: {batch_size: 26, batches: 1}
    imagenetish: {batch_size: 1024, batches: 300}

steps:
- name: check
  uses: require
  with:
    root: true
    programs: [filperf, xnvmeperf, nvidia-smi]
    paths: "/sys/bus/pci/devices/{{ config.filesystems.dset.pci_addr }}"

- name: unmount
  run: |
    ! mountpoint -q -- {{ config.filesystems.dset.mountpoint | quote }} || \
      umount -- {{ config.filesystems.dset.mountpoint | quote }}

- name: hugepages
  uses: device.hugepages
  with: {count: 1024}

- name: bind
  uses: device.bind
  with: {targets: &device "{{ config.filesystems.dset.pci_addr }}", driver: uio_pci_generic}

- name: filesize8gib
  when: &filesize8gib "{{ 'filesize8gib' in config.dataset.names }}"
  uses: filperf
  with: &load_filesize8gib
    backends: [aisio-cpu, aisio-p2p]
    device: *device
    dataset: filesize8gib
    max_file_size: "{{ config.datasets.filesize8gib.filesize_max if 'filesize8gib' in config.get('datasets', {}) else 8589934592 }}"
    batch_size: "{{ config.dataset.filesize8gib.batch_size }}"
    batches: "{{ config.dataset.filesize8gib.batches }}"

- name: filesize8gib_by_gpu
  when: *filesize8gib
  uses: filperf
  with: {<<: *load_filesize8gib, backends: [aisio-gpu], queue_depth: 512}

- name: tiktokish
  when: &tiktokish "{{ 'tiktokish' in config.dataset.names }}"
  uses: filperf
  with: &load_tiktokish
    backends: [aisio-cpu, aisio-p2p]
    device: *device
    dataset: tiktokish
    max_file_size: "{{ config.datasets.tiktokish.filesize_max if 'tiktokish' in config.get('datasets', {}) else 8388608 }}"
    batch_size: "{{ config.dataset.tiktokish.batch_size }}"
    batches: "{{ config.dataset.tiktokish.batches }}"

- name: tiktokish_by_gpu
  when: *tiktokish
  uses: filperf
  with: {<<: *load_tiktokish, backends: [aisio-gpu], queue_depth: 512}

- name: imagenetish
  when: &imagenetish "{{ 'imagenetish' in config.dataset.names }}"
  uses: filperf
  with: &load_imagenetish
    backends: [aisio-cpu, aisio-p2p]
    device: *device
    dataset: imagenetish
    max_file_size: "{{ config.datasets.imagenetish.filesize_max if 'imagenetish' in config.get('datasets', {}) else 150000 }}"
    batch_size: "{{ config.dataset.imagenetish.batch_size }}"
    batches: "{{ config.dataset.imagenetish.batches }}"

- name: imagenetish_by_gpu
  when: *imagenetish
  uses: filperf
  with: {<<: *load_imagenetish, backends: [aisio-gpu], queue_depth: 512}

- name: raw_to_host
  uses: xnvmeperf
  with: {devices: *device, backend: upcie}

- name: raw_to_gpu
  uses: xnvmeperf
  with: {devices: *device, backend: upcie-cuda}

- name: raw_by_gpu
  uses: xnvmeperf
  with: {devices: *device, command: cuda-run, nqueues: 4, qdepth: 512}

- name: restore
  uses: device.restore
