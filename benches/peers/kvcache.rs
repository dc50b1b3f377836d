//! The KV cache beside fio, which makes the same mix of large reads and synced writes.

use crate::rig::{Rig, Target, costed, make_cold, print_figure, print_turns, warm_memory};
use feedbench_core::units::{GIB, MIB};
use feedbench_testkit::Ended;
use std::cell::Cell;

const SECONDS: u64 = 20;
/// A twentieth of the size, for a fifteenth of the time.
const SCALE: f64 = 0.05;
const WRITERS: u64 = 16;
const READERS: u64 = 184;
const FILE_MIB: u64 = 40;

fn peak_mib(run: &Ended) -> f64 {
    run.json["client"]["peak_rss_bytes"].as_f64().unwrap() / MIB as f64
}

fn prepare() {
    make_cold();
    warm_memory(8 * GIB);
}

fn storage_only(rig: &Rig, flags: &str) -> Ended {
    rig.feedbench.record(&format!(
        "kvcache run --option 1 --trials 1 --data-dir data --duration {SECONDS} {flags}"
    ))
}

/// fio's options for `jobs` streams that move `bytes` in all, in files of about the objects' size.
fn streams(jobs: u64, bytes: f64) -> String {
    let each_mib = bytes / (jobs * MIB) as f64;
    let loops = (each_mib / FILE_MIB as f64).ceil();
    let size = (each_mib / loops).round();
    format!(
        "--directory=fio --bs=1m --ioengine=psync --thread --numjobs={jobs} --size={size}m --loops={loops}"
    )
}

/// fio reads and writes as many bytes as feedbench last did, all at once and as fast as it can.
pub fn beside_fio(rig: &Rig) {
    const READ: &str = "--rw=read --filename_format=read.$jobnum --invalidate=1";
    const WRITE: &str = "--rw=write --refill_buffers --fsync_on_close=1 --unlink_each_loop=1 \
                         --unlink=1 --fallocate=none --create_on_open=1 --group_reporting";
    std::fs::create_dir(rig.feedbench.path("fio")).unwrap();
    rig.fio(&format!(
        "{} {READ} --create_only=1",
        streams(READERS, (READERS * FILE_MIB * MIB) as f64)
    ));
    for (mode, direct) in [("buffered", 0), ("direct", 1)] {
        let rates = Cell::new([0.0; 2]);
        let ours = || {
            prepare();
            costed(|| {
                let run = storage_only(rig, &format!("--scale {SCALE} --io-mode {mode}"));
                rates.set(
                    ["read", "write"].map(|way| run.metric(&format!("{way}_bytes_per_second"))),
                );
                rates.get().iter().sum()
            })
        };
        let peer = || {
            let [read, written] = rates.get().map(|rate| rate * SECONDS as f64);
            let readers = streams(READERS, read);
            let writers = streams(WRITERS, written);
            prepare();
            costed(|| {
                let report = rig.fio(&format!(
                    "{readers} {READ} --direct={direct} --name=writers {writers} {WRITE} --direct={direct}"
                ));
                let both =
                    |name: &str| ["read", "write"].map(|way| report[way][name].as_f64().unwrap());
                both("io_bytes").iter().sum::<f64>()
                    / (both("runtime")[0].max(both("runtime")[1]) / 1e3)
            })
        };
        let title = format!(
            "KV cache, Storage Only scaled by {SCALE}, {mode}, reads and writes together, beside fio"
        );
        print_turns(&title, &rig.in_turns(ours, peer), Target::AtLeast(0.95), Target::None);
    }
    prepare();
    println!("KV cache, Storage Only at full size");
    print_figure("memory, MiB", peak_mib(&storage_only(rig, "")), Target::AtMost(256.0));
}

pub fn null(rig: &Rig) {
    let run = |flags: &str| {
        rig.feedbench.record(&format!(
            "kvcache run --option 1 --trials 1 --data-dir null:// --cpus 1 --duration 10 {flags}"
        ))
    };
    println!("null://, KV cache, one core, in thousands a second");
    let whole = run("");
    let bytes = whole.metric("read_bytes_per_second") + whole.metric("write_bytes_per_second");
    print_figure("1 MiB requests", bytes / MIB as f64 / 1e3, Target::AtLeast(500.0));
    // Here every object is one such request, so the queue and the tiers work as hard as the engine.
    let small = run("--scale 0.0003 --num-users 100000");
    let objects = small.metric("storage_reads") + small.metric("storage_writes");
    print_figure("small objects", objects / 10.0 / 1e3, Target::AtLeast(500.0));
}
