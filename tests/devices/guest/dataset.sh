#!/bin/sh
# The first controller has XFS on a partition. Its dataset is loaded after unmounting.
# shellcheck source=tests/devices/guest/lib.sh
. /data/lib.sh

partition() {
    until [ -b "$(node $first 1)p1" ]; do sleep 0.1; done
    echo "$(node $first 1)p1"
}

load() {
    load_name=$1
    shift
    record "$load_name" dataset load --verify --batch-size 4 --queue-depth 4 --extent-map /tmp/map "$@"
}

printf '%s\n' '[datasets.small]' nclasses=2 nfiles_min=5 nfiles_max=5 filesize_min=1 filesize_max=3000000 >sets.toml
mount "$(partition)" /mnt
record generate dataset generate -c sets.toml --data-dir /mnt --num-processes 2
load mounted/io-uring --data-dir /mnt/small
load mounted/passthrough --data-dir /mnt/small --engine passthrough
load in-use --device $first
umount /mnt

load partition --device "$(partition)"
load whole-disk --device "$(node $first 1)"
load namespace --device "$(generic "$(node $first 1)")"
for driver in uio_pci_generic vfio-pci; do
    pcibind $first $driver
    load $driver --device $first
done

pcibind $first nvme
mount "$(partition)" /mnt
change_byte /mnt/small/class002/class002_00000004.bin 0
umount /mnt
pcibind $first vfio-pci
load stale --device $first
