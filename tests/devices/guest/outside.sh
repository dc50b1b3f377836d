#!/bin/sh
# Stand-ins for SPDK's and xNVMe's programs, on a host without an IOMMU. See test_nvme_outside.py.
# shellcheck source=tests/devices/guest/lib.sh
. /data/lib.sh

record vfio device bind $first --driver vfio-pci
step vfio/drivers drivers
record bind device bind $first $second
briefly absent io run $first --engine bdevperf

mkdir programs
for program in bdevperf spdk_nvme_perf xnvmeperf; do ln -s /data/stand-in.sh programs/$program; done
PATH=$PWD/programs:$PATH

# measure NAME ENGINE ARGUMENT...
measure() {
    name=$1 engine=$2
    shift 2
    record "$name" io run $first $second --engine "$engine" --queue-depth 64 --block-size 8k --duration 3 "$@"
}

for engine in bdevperf spdk_nvme_perf xnvmeperf-upcie; do
    measure "$engine" "$engine" --cpus 2 --warm-up 0
    for flaw in exit cut sum; do
        export FLAW=$flaw
        measure "$engine/$flaw" "$engine" --cpus 2 --warm-up 0
        unset FLAW
    done
done
record sweep io sweep $first $second --queue-depth 64 --block-size 8k --duration 3 --repetitions 2 --devices 1-2 \
    --engine xnvmeperf-spdk,xnvmeperf-upcie-cuda,xnvmeperf-upcie-hip,xnvmeperf-cuda-run
step calls cat calls

rm calls
measure refused/unnamed bdevperf --pattern randwrite --destroy $first
measure refused/size spdk_nvme_perf --size 1m
measure refused/pattern xnvmeperf-spdk --pattern randrw --destroy $first --destroy $second
export PCI_BLACKLIST=$second
measure refused/blacklist spdk_nvme_perf
unset PCI_BLACKLIST
start io run $second
measure refused/running spdk_nvme_perf
stop running INT
step refused/calls test ! -e calls
