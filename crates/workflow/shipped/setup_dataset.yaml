doc: |
  Make XFS on a device, mount it, and write AiSIO's datasets there.

  This erases filesystems.dset.bdev, so filesystems.dset.destroy must name that device again. A device
  that is in use is refused. It needs root, xfsprogs, and for all three datasets 300 GiB.

config:
  cijoe: {workflow: {fail_fast: true}}
  filesystems:
    dset: {mountpoint: /mnt/datasets, destroy: []}
  dataset:
    names: [filesize8gib, tiktokish, imagenetish]
    scale: 1

steps:
- name: check
  uses: require
  with:
    root: true
    programs: [mkfs.xfs, xfs_fsr, mount, mountpoint]
    paths: &device "{{ config.filesystems.dset.bdev }}"

- name: check_mountpoint
  run: |
    if mountpoint -q -- {{ config.filesystems.dset.mountpoint | quote }}; then \
      echo "Something is mounted at filesystems.dset.mountpoint. Unmount it first."; exit 1; fi

- name: format
  uses: device.format
  with: {targets: *device, filesystem: xfs, destroy: "{{ config.filesystems.dset.destroy }}"}

- name: mount
  run: |
    mkdir -p -- {{ config.filesystems.dset.mountpoint | quote }}
    mount -o noatime -- {{ config.filesystems.dset.bdev | quote }} {{ config.filesystems.dset.mountpoint | quote }}

- name: generate
  uses: dataset.generate
  with:
    preset: "{{ config.dataset.names }}"
    scale: "{{ config.dataset.scale }}"
    data_dir: "{{ config.filesystems.dset.mountpoint }}"

- name: defragment
  run: |
    xfs_fsr {{ config.filesystems.dset.mountpoint | quote }}
    df -h -- {{ config.filesystems.dset.mountpoint | quote }}
