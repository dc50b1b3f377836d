#!/bin/sh
# Known data through every path to a controller. See test_nvme_paths.py.
# shellcheck source=tests/devices/guest/lib.sh
. /data/lib.sh
find_nodes

kernel_engines="io-uring psync passthrough"
user_drivers="vfio-pci uio_pci_generic"
# One page, parts of one, two pages, and lists of pages.
sizes=512,1536,4k,8k,12k,128k,1m

# read_back PATH TARGET ENGINE
read_back() { briefly "$1/read" io sweep "$2" --engine "$3" --block-size $sizes --repetitions 1 --verify; }

# It ends at the changed byte, and only if all before it are right.
find_change() {
    record "$1/changed" io run "$2" --engine "$3" --pattern read --block-size 1m --queue-depth 1 --duration 20 --verify
}

record fill device fill "$a" "$b" "$c" --destroy "$a" --destroy "$b" --destroy "$c"
step known digest "$a"
for engine in $kernel_engines; do read_back "$engine" "$a" "$engine"; done
briefly passthrough/largest io run "$(generic "$b")" --block-size 512k --verify
record passthrough/deep io run "$(generic "$b")" --queue-depth 256 --duration 0.5 --warm-up 0 --verify
briefly passthrough/too-large io run "$(generic "$b")" --block-size 1m
briefly io-uring/split io run "$b" --block-size 1m --verify
briefly passthrough/4k io run "$(generic "$c")" --block-size 8k --verify
for engine in $kernel_engines; do briefly "$engine/too-small" io run "$c" --engine "$engine" --block-size 512; done
briefly kernel/sweep io sweep "$a" "$b" --engine io-uring,passthrough --devices 1-2 --repetitions 1 --verify
briefly unbound io run $first --engine userspace

for driver in $user_drivers; do
    prepare device bind $first $second --driver "$driver"
    read_back "$driver" $first userspace
    briefly "$driver/largest" io run $first --block-size 2m --verify
    briefly "$driver/too-large" io run $second --block-size 1m
    briefly "$driver/sweep" io sweep $first $second --devices 1-2 --cpus 1-2 --repetitions 1 --verify
    start io run $first --verify
    stop "$driver/interrupted" INT
    briefly "$driver/after-interrupt" io run $first --verify
    start io run $first --verify
    stop "$driver/killed" KILL
    briefly "$driver/after-kill" io run $first --verify
done
# Closing a uio device ends its access to memory, which the controller takes for a fatal error.
start io run $first
for uio in /dev/uio*; do : <"$uio"; done
stop fatal 0
briefly after-fatal io run $first --verify
briefly bound io run $first --engine io-uring
prepare device restore
find_nodes
step after-reading digest "$a"

change_byte "$a" 3158073
for engine in $kernel_engines; do find_change "$engine" "$a" "$engine"; done
for driver in $user_drivers; do
    prepare device bind $first --driver "$driver"
    find_change "$driver" $first userspace
done
prepare device restore
find_nodes

for name in "$a" "$c"; do scramble "$name"; done
record passthrough/fill device fill "$(generic "$a")" "$(generic "$c")" --destroy "$a" --destroy "$c"
step passthrough/written digest "$a"
step passthrough/written-4k digest "$c"
for driver in $user_drivers; do
    scramble "$a"
    prepare device bind $first --driver "$driver"
    record "$driver/fill" device fill $first --destroy $first
    briefly "$driver/mixed" io run $first --destroy $first --pattern randrw --block-size 12k --verify
    prepare device restore
    find_nodes
    step "$driver/written" digest "$a"
done
