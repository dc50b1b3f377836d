#!/bin/bash
# Runs in the NFS guest. Saves the record of each step that is named in /share, under that name.
# shellcheck disable=SC2029 # the commands are meant to be expanded here
set -euo pipefail
cat >/root/.profile <<END
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 HWLOC_PLUGINS_PATH=/nonexistent
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_plm=rsh OMPI_MCA_mpi_yield_when_idle=1
END
ln -s /usr/bin/mpirun.openmpi /programs/mpirun
for host in a b; do
    add-host $host
    ssh $host mount-export nfs4.2 plain /mnt/nfs
done
cd /tmp
feedbench training datagen -m retinanet --data-dir /export/plain --buffer-memory 8M \
    -p dataset.num_files_train=8000 dataset.record_length_bytes=100000 2>&1 | tail -1

# search NAME FILES [FLAG...]: an accelerator asks for 1 MB/s.
search() {
    ssh a "cd /tmp; feedbench training search -m retinanet --data-dir /mnt/nfs --duration 5s --json ${*:3} \
        --buffer-memory 8M -p dataset.num_files_train=$2 reader.batch_size=1 reader.read_threads=2 \
        train.computation_time=100ms" >"/share/$1"
}

# search_small NAME [FLAG...]: on a dataset that the server's memory holds.
search_small() {
    [ -d /export/plain/small ] || feedbench training datagen -m retinanet --data-dir /export/plain/small \
        --buffer-memory 8M -p dataset.num_files_train=200 dataset.record_length_bytes=100000 2>&1 | tail -1
    cat /export/plain/small/retinanet/train/* >/dev/null
    ssh a "cd /tmp; feedbench training search -m retinanet --data-dir /mnt/nfs/small --duration 5s --json ${*:2} \
        --buffer-memory 8M -p reader.batch_size=1 reader.read_threads=2 train.computation_time=100ms" >"/share/$1"
}

# shape DEVICE BYTES_PER_SECOND: prints the command that limits what the device sends.
shape() { echo "tc qdisc replace dev $1 root tbf rate ${2}bps burst 64k limit 64m"; }

# diagnose NAME ARGUMENT...: runs any benchmark, with probes.
diagnose() { ssh a "cd /tmp; feedbench ${*:2} --diagnose --json" >"/share/$1"; }

# shape_link BYTES_PER_SECOND: limits both ends of host a's link.
shape_link() {
    eval "$(shape a "$1")"
    ssh a "$(shape eth0 "$1")"
}

for step in "$@"; do
    case $step in
        disk)
            echo 1 >/proc/sys/vm/drop_caches
            search "$step" 8000
            ;;
        cached)
            cat /export/plain/retinanet/train/img_00* >/dev/null
            search "$step" 100 --max-accelerators 4 --diagnose
            ;;
        more-cached)
            cat /export/plain/retinanet/train/img_0[0-4]* >/dev/null
            search "$step" 500 --max-accelerators 3 --diagnose
            ;;
        link)
            shape_link 2000000
            search_small "$step"
            ;;
        far-link)
            limit-link 2000000
            search_small "$step"
            ;;
        each-host)
            eval "$(shape a 1500000); $(shape b 1500000)"
            search_small "$step" --hosts a,b --num-accelerators 2
            ;;
        slow-host)
            eval "$(shape a 4000000); $(shape b 700000)"
            search_small "$step" --hosts a,b --num-accelerators 2
            ;;
        weak-host)
            eval "$(shape a 2400000); $(shape b 800000)"
            search_small "$step" --hosts a,b --num-accelerators 2
            ;;
        checkpoint)
            shape_link 1000000
            diagnose "$step" checkpointing run -m llama3-8b --data-dir /mnt/nfs/checkpoints --scale 0.0001 \
                --buffer-memory 8M --num-checkpoints-write 1 --num-checkpoints-read 0
            ;;
        kvcache)
            shape_link 1000000
            diagnose "$step" kvcache run --data-dir /mnt/nfs/kv --option 1 --trials 1 --duration 10s \
                --scale 0.0001 --buffer-memory 8M
            ;;
        vectors)
            feedbench vectordb datagen --data-dir /export/plain/vectors --num-vectors 1000 --dimension 64 \
                --num-queries 50 --build-list 32 2>&1 | tail -1
            limit-link 500000
            diagnose "$step" vectordb run --data-dir /mnt/nfs/vectors --runs 1 --duration 8s --search-list 20 \
                --concurrency 8 --buffer-memory 8M
            ;;
        raw)
            head -c 16M /dev/urandom >/export/plain/raw
            limit-link 2000000
            diagnose "$step" io run /mnt/nfs/raw --duration 6s --block-size 64k --queue-depth 8
            ;;
    esac
    limit-link off 2>/dev/null || true
    ssh a tc qdisc delete dev eth0 root 2>/dev/null || true
    for host in a b; do tc qdisc delete dev $host root 2>/dev/null || true; done
done
