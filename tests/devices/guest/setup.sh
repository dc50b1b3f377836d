#!/bin/sh
# Listing, formatting, binding and huge pages, and undoing them. See test_nvme_setup.py.
# shellcheck source=tests/devices/guest/lib.sh
. /data/lib.sh
find_nodes

huge_pages() { cat /proc/sys/vm/nr_hugepages; }
data_bytes() { contents "$1" | tr -d '\0' | wc -c; }

for name in "$a" "$b" "$c"; do scramble "$name"; done
mkswap "$a" >/dev/null
step nodes echo "$a" "$b" "$c"
record list device list

step sibling/before digest "$c"
record format device format "$a" "$b" --destroy "$a" --destroy "$(generic "$b")"
step format/data data_bytes "$a"
step sibling/after digest "$c"
briefly formatted/kernel io run "$a"
briefly formatted/passthrough io run "$(generic "$a")"
prepare device fill "$b" --destroy "$b" --size 2m
briefly half-filled io run "$b"
prepare device fill "$a" --destroy "$a"
briefly filled/kernel io run "$a"
briefly filled/passthrough io run "$(generic "$a")"

record odd-blocks device format "$a" --destroy "$a" --block-size 1k
record large-blocks device format "$b" --destroy "$b" --block-size 4k
step large-blocks/kernel blockdev --getss "$b"
record format-controller device format $second --destroy $second
step format-controller/data data_bytes "$c"

record huge/show device hugepages
record huge/dry device hugepages 8 --dry-run
record huge/too-many device hugepages 100000
step huge/untouched huge_pages
record huge/none device hugepages 0

record bind device bind "$a" $second
step bind/drivers drivers
record bind/list device list
briefly huge/lacking io run $first
record huge/more device hugepages 72
step huge/kernel huge_pages
briefly filled/userspace io run $first
briefly formatted/userspace io run $second
briefly bound/too-small io run $second --block-size 512
record bound/format device format $first --destroy $first
ln -s /data/stand-in.sh /bin/bdevperf
record bound/several io run $second --engine bdevperf --duration 1
record bind-uio device bind $second --driver uio_pci_generic
record no-controller device bind 0000:00:00.0

record restore/dry device restore --dry-run
step restore/dry/drivers drivers
record restore device restore
step restore/drivers drivers
step restore/huge huge_pages
record restore/again device restore
find_nodes
briefly restore/read io run "$a" --verify
