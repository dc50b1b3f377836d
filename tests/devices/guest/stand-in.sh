#!/bin/sh
# Plays bdevperf, spdk_nvme_perf or xnvmeperf, by the name that it is called by. It adds its
# arguments to ./calls, and reports 1,280 IOPS of 8 KiB for the first device and twice that for
# the second. FLAW=exit, cut or sum makes it fail, stop before the total, or add up wrongly.
set -eu
program=${0##*/}
words=$*
case $program in
    bdevperf)
        addresses=$(grep -o '"traddr": *"[^"]*"' "$2" | cut -d '"' -f 4)
        grep -q bdev_nvme_attach_controller "$2"
        words=$(echo "$words" | sed "s|$2|CONFIG|")
        ;;
    *) addresses=$(echo "$words" | grep -o '0000:[0-9a-f:.]*') ;;
esac
echo "$program $words" >>calls

case $program in
    bdevperf) printf 'Running I/O for 3 seconds...\n\n Device Information : runtime(s) IOPS MiB/s Fail/s TO/s Average min max\n' ;;
    spdk_nvme_perf) printf '=====\nDevice Information : IOPS MiB/s Average min max\n' ;;
    xnvmeperf) printf '=====\n xnvmeperf (elapsed: 3.00s)\n=====\n Device CPUs IOPS MiB/s Failed\n' ;;
esac
number=0 total=0
for address in $addresses; do
    # The real ones fail too while feedbench, or anything else, has the controller.
    holders=$(grep -ls "$address/resource0" /proc/[0-9]*/maps || true)
    [ -z "$holders" ] || { echo "$address is busy"; exit 9; }
    share=$((number + 1))
    figures="$((1280 * share)).00 $((10 * share)).00"
    case $program in
        bdevperf) printf ' Job: nvme%sn1 (Core Mask 0x1)\n\t nvme%sn1 : 3.00 %s 0.00 0.00 250.00 1.00 900.00\n' $number $number "$figures" ;;
        spdk_nvme_perf) echo "PCIE ($address) NSID 1 from core  $number: $figures 250.00 1.00 900.00" ;;
        xnvmeperf) echo " $address $number $figures 0" ;;
    esac
    number=$share total=$((total + share))
done

[ "${FLAW:-}" != cut ] || exit 0
[ "${FLAW:-}" != sum ] || total=$((total + 1))
figures="$((1280 * total)).00 $((10 * total)).00"
case $program in
    bdevperf) printf ' =====\n Total : %s 0.00 0.00 250.00 1.00 900.00\n' "$figures" ;;
    spdk_nvme_perf) printf '=====\nTotal : %s 250.00 1.00 900.00\n' "$figures" ;;
    xnvmeperf) printf -- '-----\n Total: %s 0\n=====\n' "$figures" ;;
esac
[ "${FLAW:-}" != exit ] || exit 7
