//! The matrix: what is limited, what is run, and the cause that is then right.

use crate::scene::MIB;
use Limit::*;
use feedbench_testkit::Call;

#[derive(Clone, Copy)]
pub enum Limit {
    /// One of the cgroup's throttles on a loop device, from the start or after so many seconds.
    Disk(&'static str, u64),
    DiskLater(u64, &'static str, u64),
    CpuPercent(u64),
    /// These put the test filesystem before the disk. Times are in milliseconds.
    Latency(u64),
    Jitter(u64),
    Ration(Call, f64),
    ServerMib(u64),
    NamesCached,
    /// These put MinIO there: behind a shaped link, or with a latency and its jitter.
    BucketMbit(u64),
    BucketLatency(u64, u64),
}

/// What keeps every processor busy meanwhile, by its priority.
#[derive(Clone, Copy)]
pub enum Neighbour {
    None,
    Idle,
    Equal,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub cause: &'static str,
    pub limits: &'static [Limit],
    pub prepare: &'static str,
    pub command: &'static str,
    pub neighbour: Neighbour,
    pub follows_advice: bool,
    /// True if it is part of the default run.
    pub is_quick: bool,
}

/// The command that makes the data, and the one that is diagnosed.
type Work = (&'static str, &'static str);

const SMALL_FILES: &str =
    "training datagen -m retinanet --data-dir DIR -p dataset.num_files_train=1500";
const FEW_FILES: &str =
    "training datagen -m retinanet --data-dir DIR -p dataset.num_files_train=400";
const SEARCH: Work = (SMALL_FILES, "training search -m retinanet --data-dir DIR --duration 3s");
const TWO_THREADS: Work = (
    SMALL_FILES,
    "training search -m retinanet --data-dir DIR --duration 6s --max-accelerators 1 -p reader.batch_size=4 \
     train.computation_time=7925us storage.storage_options.prefetch_window=0 [-p reader.read_threads=2]",
);
const TINY_FILES: Work = (
    "training datagen -m retinanet --data-dir DIR -p dataset.num_files_train=6000 dataset.record_length_bytes=32768",
    "training search -m retinanet --data-dir DIR --duration 3s",
);
const LARGE_FILES: Work = (
    "training datagen -m unet3d --data-dir DIR -p dataset.num_files_train=28 dataset.record_length_bytes=32MiB \
     dataset.record_length_bytes_stdev=4MiB",
    "training run -m unet3d --data-dir DIR --duration 5s -p reader.batch_size=1 reader.read_threads=1 \
     reader.files_in_flight=4 storage.storage_options.prefetch_window=4 [-p reader.transfer_size=128KiB]",
);
const CHECKPOINT_WRITES: Work = (
    "",
    "checkpointing run -m llama3-8b --data-dir DIR --scale 0.003 --num-checkpoints-write 1 \
     --num-checkpoints-read 0 -p checkpoint.time_between_checkpoints=0",
);
const DIRECT_CHECKPOINT: Work = (
    "",
    "checkpointing run -m llama3-8b --data-dir DIR --scale 0.001 --num-checkpoints-write 1 --io-mode direct \
     --num-checkpoints-read 0 -p checkpoint.time_between_checkpoints=0 [-p checkpoint.transfer_size=128KiB]",
);
const CHECKPOINT_READS: Work = (
    CHECKPOINT_WRITES.1,
    "checkpointing run -m llama3-8b --data-dir DIR --scale 0.003 --num-checkpoints-write 0 \
     --num-checkpoints-read 1 -p checkpoint.time_between_checkpoints=0",
);
const KV_CACHE: Work =
    ("", "kvcache run --data-dir DIR --option 1 --trials 1 --duration 5s --scale 0.001");
const FEW_USERS: Work = (
    "",
    "kvcache run --data-dir DIR --num-users 4 --closed-loop --trials 1 --duration 5s --scale 0.001",
);
const VECTOR_DATA: &str = "vectordb datagen --data-dir DIR --num-vectors 5000 --dimension 256 --num-queries 100 --build-list 32";
const VECTORS: Work =
    (VECTOR_DATA, "vectordb run --data-dir DIR --runs 1 --duration 4s --search-list 20");
const ONE_QUERY: Work = (
    VECTOR_DATA,
    "vectordb run --data-dir DIR --runs 1 --duration 4s --search-list 20 [--concurrency 1]",
);
const RAW_FILE: &str = "io run DIR/raw --size 512M --duration 0.1";
const RAW_SMALL: Work =
    (RAW_FILE, "io run DIR/raw --duration 3s --queue-depth 32 [--block-size 4k]");
const RAW_LARGE: Work =
    (RAW_FILE, "io run DIR/raw --duration 3s --pattern read --queue-depth 8 --block-size 1M");
const RAW_SHALLOW: Work =
    (RAW_FILE, "io run DIR/raw --duration 3s --block-size 64k [--queue-depth 2]");
const RAW_WRITES: Work = (
    RAW_FILE,
    "io run DIR/raw --duration 3s --pattern randwrite --queue-depth 16 [--block-size 64k]",
);
const RAW_LONG: Work =
    (RAW_FILE, "io run DIR/raw --duration 10s --warm-up 0 --queue-depth 8 --block-size 128k");
const DATASET: Work =
    (SMALL_FILES, "dataset load --data-dir DIR/retinanet --batch-size 256 --batches 3");
const METADATA: Work = ("", "metadata run --data-dir DIR --files 600 --concurrency 4 --depth 1");

const fn case(
    name: &'static str,
    cause: &'static str,
    work: Work,
    limits: &'static [Limit],
) -> Case {
    let (prepare, command) = work;
    Case {
        name,
        cause,
        limits,
        prepare,
        command,
        neighbour: Neighbour::None,
        follows_advice: false,
        is_quick: false,
    }
}

impl Case {
    const fn beside(self, neighbour: Neighbour) -> Self {
        Self { neighbour, ..self }
    }

    const fn followed(self) -> Self {
        Self { follows_advice: true, ..self }
    }

    const fn quick(self) -> Self {
        Self { is_quick: true, ..self }
    }
}

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    case("training, 100 MiB/s, idle neighbour", "bandwidth", SEARCH, &[Disk("read_bps", 100 * MIB)]).beside(Neighbour::Idle).quick(),
    case("training, 300 MiB/s, equal neighbour", "bandwidth", SEARCH, &[Disk("read_bps", 300 * MIB)]).beside(Neighbour::Equal),
    case("training, 40 MiB/s with jitter", "bandwidth", SEARCH, &[ServerMib(40), Jitter(10)]),
    case("training, 1,000 IOPS", "iops", TINY_FILES, &[Disk("read_iops", 1000)]),
    case("training, 200 IOPS, equal neighbour", "iops", SEARCH, &[Disk("read_iops", 200)]).beside(Neighbour::Equal),
    case("training, 300 reads/s with jitter", "iops", SEARCH, &[Ration(Call::Read, 300.0), Jitter(10)]),
    case("training, 200 IOPS and 80 MiB/s", "iops", LARGE_FILES, &[Disk("read_iops", 200), Disk("read_bps", 80 * MIB)]).followed(),
    case("training, 400 IOPS and 50 MiB/s", "bandwidth", SEARCH, &[Disk("read_iops", 400), Disk("read_bps", 50 * MIB)]),
    case("training, 20 ms with jitter", "latency", TWO_THREADS, &[Latency(10), Jitter(20)]).followed(),
    case("training, 10 ms and 60 MiB/s", "latency", TWO_THREADS, &[Latency(10), ServerMib(60)]).followed(),
    case("training, 20 ms and cached names", "latency", (FEW_FILES, TWO_THREADS.1), &[Latency(20), NamesCached]),
    case("training, 200 opens/s with jitter", "metadata", SEARCH, &[Ration(Call::Open, 200.0), Jitter(10), ServerMib(200)]).quick(),
    case("training, 50 opens/s, idle neighbour", "metadata", TWO_THREADS, &[Ration(Call::Open, 50.0), ServerMib(80)]).beside(Neighbour::Idle).followed(),
    case("training, 0.1 cores", "client_cpu", TINY_FILES, &[CpuPercent(10)]),
    case("training, 20 ms and few buffers", "client_limits", (SMALL_FILES, "training search -m retinanet --data-dir DIR --duration 3s --buffer-memory 1300k --cpus 1"), &[Latency(20)]).quick(),
    case("checkpoint reads, 5 ms and few buffers", "client_limits", (CHECKPOINT_WRITES.1, "checkpointing run -m llama3-8b --data-dir DIR --scale 0.003 --num-checkpoints-write 0 --num-checkpoints-read 1 --buffer-memory 1M --cpus 1 -p checkpoint.transfer_size=128KiB"), &[Latency(5)]),
    case("training, 2 GiB/s", "none", (TINY_FILES.0, "training search -m retinanet --data-dir DIR --duration 1s --max-accelerators 1"), &[Disk("read_bps", 2048 * MIB)]),
    case("checkpoint writes, 50 MiB/s", "bandwidth", CHECKPOINT_WRITES, &[Disk("write_bps", 50 * MIB)]),
    case("checkpoint writes, 120 MiB/s, equal neighbour", "bandwidth", CHECKPOINT_WRITES, &[Disk("write_bps", 120 * MIB)]).beside(Neighbour::Equal),
    case("checkpoint writes, 50 IOPS", "iops", CHECKPOINT_WRITES, &[Disk("write_iops", 50)]).quick(),
    case("checkpoint writes, direct, 200 IOPS", "iops", DIRECT_CHECKPOINT, &[Disk("write_iops", 200)]).followed(),
    case("checkpoint writes, 0.2 cores", "client_cpu", CHECKPOINT_WRITES, &[CpuPercent(20)]).quick(),
    case("checkpoint writes, 30 ms with jitter", "latency", DIRECT_CHECKPOINT, &[Latency(20), Jitter(20)]),
    case("checkpoint reads, 60 MiB/s", "bandwidth", CHECKPOINT_READS, &[Disk("read_bps", 60 * MIB)]),
    case("checkpoint reads, 100 IOPS, idle neighbour", "iops", CHECKPOINT_READS, &[Disk("read_iops", 100)]).beside(Neighbour::Idle),
    case("KV cache, reads at 30 MiB/s", "bandwidth", KV_CACHE, &[Disk("read_bps", 30 * MIB)]),
    case("KV cache, writes at 4 MiB/s, idle neighbour", "bandwidth", KV_CACHE, &[Disk("write_bps", 4 * MIB)]).beside(Neighbour::Idle),
    case("KV cache, 200 read IOPS", "iops", KV_CACHE, &[Disk("read_iops", 200)]),
    case("KV cache, 20 write IOPS", "iops", KV_CACHE, &[Disk("write_iops", 20)]),
    case("KV cache, 20 ms with jitter", "latency", FEW_USERS, &[Latency(10), Jitter(20)]),
    case("KV cache, 10 creates/s", "metadata", KV_CACHE, &[Ration(Call::Create, 10.0)]),
    case("vectors, 2,000 IOPS", "iops", VECTORS, &[Disk("read_iops", 2000)]),
    case("vectors, 8 MiB/s, equal neighbour", "bandwidth", VECTORS, &[Disk("read_bps", 8 * MIB)]).beside(Neighbour::Equal),
    case("vectors, 10 ms with jitter", "latency", ONE_QUERY, &[Latency(8), Jitter(4)]).followed(),
    case("vectors, 0.3 cores", "client_cpu", VECTORS, &[CpuPercent(30)]),
    case("raw reads, 1,000 IOPS", "iops", RAW_SMALL, &[Disk("read_iops", 1000)]).followed().quick(),
    case("raw reads, 5,000 IOPS and 50 MiB/s, equal neighbour", "iops", RAW_SMALL, &[Disk("read_iops", 5000), Disk("read_bps", 50 * MIB)]).beside(Neighbour::Equal).followed(),
    case("raw reads, 10 MiB/s in small blocks", "bandwidth", RAW_SMALL, &[Disk("read_bps", 10 * MIB)]),
    case("raw reads, 200 MiB/s, idle neighbour", "bandwidth", RAW_LARGE, &[Disk("read_bps", 200 * MIB)]).beside(Neighbour::Idle),
    case("raw reads, 25 ms", "latency", RAW_SHALLOW, &[Latency(25)]).followed().quick(),
    case("raw reads, 0.2 cores", "client_cpu", RAW_SMALL, &[CpuPercent(20)]),
    case("raw reads, 100 and then 30 MiB/s", "unsteady", RAW_LONG, &[Disk("read_bps", 100 * MIB), DiskLater(5, "read_bps", 30 * MIB)]),
    case("raw reads, 20 and then 60 MiB/s", "unsteady", RAW_LONG, &[Disk("read_bps", 20 * MIB), DiskLater(5, "read_bps", 60 * MIB)]),
    case("raw writes, 200 IOPS", "iops", RAW_WRITES, &[Disk("write_iops", 200)]).followed(),
    case("dataset load, 80 MiB/s", "bandwidth", DATASET, &[Disk("read_bps", 80 * MIB)]),
    case("metadata, 300 creates/s", "metadata", METADATA, &[Ration(Call::Create, 300.0)]),
    case("metadata, 20 ms", "latency", METADATA, &[Latency(20)]),
    case("bucket, training, 400 Mbit/s", "network", SEARCH, &[BucketMbit(400)]).quick(),
    case("bucket, checkpoint writes, 200 Mbit/s, idle neighbour", "network", CHECKPOINT_WRITES, &[BucketMbit(200)]).beside(Neighbour::Idle),
    case("bucket, KV cache, 100 Mbit/s", "network", KV_CACHE, &[BucketMbit(100)]),
    case("bucket, training, 50 ms with jitter", "latency", TWO_THREADS, &[BucketLatency(30, 40)]).followed(),
    case("bucket, training, 40 ms and 1 Gbit/s", "latency", TWO_THREADS, &[BucketLatency(40, 0), BucketMbit(1000)]),
];
