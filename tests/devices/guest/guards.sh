#!/bin/sh
# Every way to change a namespace, against every reason not to. See test_nvme_guards.py.
# shellcheck source=tests/devices/guest/lib.sh
. /data/lib.sh
find_nodes

state() {
    drivers
    for name in "$a" "$b" "$c"; do digest "$name"; done
}

# A guard that gave way must not take the later steps with it.
settle() {
    step "$1/after" state
    if [ "$(drivers)" != "nvme nvme" ]; then
        prepare device restore
        find_nodes
    fi
}

# attempt CASE NODE: on a namespace of the second controller, with all the consent there is.
attempt() {
    step "$1/before" state
    briefly "$1/write" io run "$2" --pattern randwrite --destroy "$2"
    briefly "$1/passthrough" io run "$(generic "$2")" --pattern write --destroy "$2"
    record "$1/fill" device fill "$a" "$2" --destroy "$a" --destroy "$2"
    record "$1/format" device format "$2" --destroy "$2"
    record "$1/format-controller" device format $second --destroy $second
    record "$1/bind" device bind $first "$b"
    settle "$1"
}

for name in "$a" "$b" "$c"; do scramble "$name"; done
mke2fs -b 4096 "$c" >/dev/null

step unnamed/before state
briefly unnamed/write io run "$c" --pattern randwrite --destroy "$b"
briefly unnamed/passthrough io run "$(generic "$c")" --pattern randrw --destroy $first
record unnamed/fill device fill "$b" "$c" --destroy "$b"
record unnamed/format device format "$c"
record unnamed/format-controller device format $second --destroy "$b"
record dry/format device format "$c" --destroy "$c" --dry-run
record dry/fill device fill "$c" --destroy "$c" --dry-run
record dry/bind device bind $second --dry-run
settle unnamed

mount -t ext4 -o ro "$c" /mnt
attempt mounted "$c"
record mounted/list device list
briefly mounted/read io run "$c"
step sibling/before digest "$c"
record sibling/format device format "$b" --destroy "$b"
step sibling/after digest "$c"
umount /mnt

mkfifo ready
# shellcheck disable=SC2016 # the inner shell expands it
unshare -m sh -c 'mount -t ext4 -o ro "$0" /mnt && echo >ready && exec sleep 1h' "$c" &
holder=$!
read -r _ <ready
attempt mounted-elsewhere "$c"
kill $holder
wait $holder || true

mkswap "$c" >/dev/null
swapon "$c"
attempt swap "$c"
swapoff "$c"

/bin/dmsetup create held --noudevsync --table "0 8192 linear $c 0"
attempt device-mapper "$c"
/bin/dmsetup remove held --noudevsync

losetup /dev/loop0 "$c"
attempt loop "$c"
losetup -d /dev/loop0

cat >blacklist.toml <<END
[xnvme.driver]
prefix = "PCI_BLACKLIST=$second"
[[devices]]
pci_addr = "$first"
[[devices]]
pci_addr = "$second"
END
export PCI_BLACKLIST="0000:7f:00.0 00:11.0"
attempt blacklist "$c"
unset PCI_BLACKLIST
step file/before state
record file/bind device bind $second -c blacklist.toml
record file/format device format "$c" --destroy "$c" -c blacklist.toml
record file/fill device fill "$c" --destroy "$c" -c blacklist.toml
settle file
record file/bind-listed device bind -c blacklist.toml
step file/drivers drivers
step blacklist/userspace env PCI_BLACKLIST=$first feedbench io run $first --duration 0.1
prepare device restore
find_nodes

printf 'o\nn\np\n1\n2048\n\nw\n' | fdisk -u -C 4 -H 64 -S 32 "$b" >/dev/null
mke2fs "${b}p1" >/dev/null
record partition/unnamed device format "$b"
step partition/before state
briefly partition/passthrough io run "${b}p1" --engine passthrough --pattern write --destroy "${b}p1"
record partition/format device format "${b}p1" --destroy "${b}p1"
record partition/whole device fill "$b" --destroy "${b}p1"
losetup /dev/loop0 "$b"
record partition/under-loop device fill "${b}p1" --destroy "${b}p1"
losetup -d /dev/loop0
settle partition
mke2fs "${b}p1" >/dev/null
mount -t ext4 -o ro "${b}p1" /mnt
attempt mounted-partition "$b"
step below/before state
losetup /dev/loop0 "${b}p1"
record below/fill device fill /dev/loop0 --destroy /dev/loop0
losetup -d /dev/loop0
settle below
umount /mnt

mke2fs "$a" >/dev/null
mount -t ext4 "$a" /mnt
dd if=/dev/zero of=/mnt/swap bs=64k count=16 2>/dev/null
mkswap /mnt/swap >/dev/null
swapon /mnt/swap
step swap-file/before digest /mnt/swap
record swap-file/fill device fill /mnt/swap --destroy /mnt/swap
step swap-file/after digest /mnt/swap
swapoff /mnt/swap
umount /mnt

record typo/mapper device fill /dev/mapper/typo --size 1m
record typo/namespace device fill /dev/nvme9n1 --size 1m
step typo/files find /dev -type f

for driver in vfio-pci uio_pci_generic; do
    prepare device bind $first --driver $driver
    record "$driver/unnamed" device fill $first
    start io run $first
    record "$driver/running/bind" device bind $first --driver nvme
    record "$driver/running/restore" device restore
    record "$driver/running/fill" device fill $first --destroy $first
    briefly "$driver/running/read" io run $first
    step "$driver/running/driver" driver $first
    stop "$driver/running/run" INT
done
prepare device restore
find_nodes

# A file that has a controller's address for its name.
scramble "$a"
contents "$a" >$first
step namesake/before md5sum $first
record namesake/fill device fill $first --destroy $first
step namesake/after md5sum $first
