//! Checkpoints beside fio, which writes and reads the same streams.

use crate::rig::{Rig, Target, Turn, costed, make_cold, print_figure, print_turns, warm_memory};
use feedbench_core::stats;
use feedbench_core::units::{GIB, MIB};
use std::time::Instant;

const RANKS: u64 = 8;
/// Of the 8B model: eight ranks of 536 MiB.
const SCALE: f64 = 0.04;

fn prepare() {
    make_cold();
    warm_memory(8 * GIB);
}

fn run(rig: &Rig, mode: &str, writes: u64, reads: u64) -> feedbench_testkit::Ended {
    rig.feedbench.record(&format!(
        "checkpointing run -m llama3-8b --data-dir data --scale {SCALE} --io-mode {mode} \
         --num-checkpoints-write {writes} --num-checkpoints-read {reads} \
         --params checkpoint.time_between_checkpoints=0"
    ))
}

/// Both sides' rates end with the slowest stream, fsync included.
pub fn beside_fio(rig: &Rig) {
    let size =
        rig.feedbench.record(&format!("checkpointing datasize -m llama3-8b --scale {SCALE}"));
    let each = (size.metric("bytes") as u64 / RANKS).next_multiple_of(32 * MIB);
    for (mode, direct) in [("buffered", 0), ("direct", 1)] {
        let streams =
            format!("--directory=fio --numjobs={RANKS} --size={each} --bs=32m --direct={direct}");
        let fio = |direction: &str, options: &str| {
            prepare();
            costed(|| {
                rig.fio(&format!("{streams} --rw={direction} {options}"))[direction]["bw_bytes"]
                    .as_f64()
                    .unwrap()
            })
        };
        let peer = || {
            let folder = rig.feedbench.path("fio");
            std::fs::create_dir(&folder).unwrap();
            // Like the reference, it makes its files as it goes and sets no space aside.
            let write = fio(
                "write",
                "--ioengine=psync --refill_buffers --end_fsync=1 --fallocate=none --create_on_open=1",
            );
            let read = fio("read", "--ioengine=io_uring --iodepth=4");
            std::fs::remove_dir_all(folder).unwrap();
            [write, read]
        };
        let mut stalls = Vec::new();
        let ours = || {
            prepare();
            let write = costed(|| {
                let written = run(rig, mode, 1, 0);
                stalls.push(written.metric("payload_stall_percent"));
                written.metric("write_bytes_per_second")
            });
            prepare();
            let read = costed(|| run(rig, mode, 0, 1).metric("read_bytes_per_second"));
            rig.feedbench.record("clean data");
            [write, read]
        };
        let turns = rig.in_turns(ours, peer);
        let pick = |part: usize| {
            turns.iter().map(|turn| (turn.0[part], turn.1[part])).collect::<Vec<(Turn, Turn)>>()
        };
        let title = |what| format!("Checkpoint {what}, {RANKS} streams, {mode}, beside fio");
        print_turns(
            &title("write with fsync"),
            &pick(0),
            Target::AtLeast(0.97),
            Target::AtMost(1.0),
        );
        let stall = stats::max(&stalls).unwrap();
        print_figure("worst stall, %", stall, Target::AtMost(1.0));
        print_turns(&title("read"), &pick(1), Target::AtLeast(0.97), Target::None);
    }
}

pub fn null(rig: &Rig) {
    let began = Instant::now();
    let run = rig.feedbench.record(
        "checkpointing run -m llama3-1t --data-dir null:// --num-checkpoints-write 1 --num-checkpoints-read 1",
    );
    let seconds = began.elapsed().as_secs_f64();
    assert_eq!(run.metric("read_bytes"), 16_564_174_094_592.0);
    let memory = run.json["client"]["peak_rss_bytes"].as_f64().unwrap() / MIB as f64;
    println!(
        "null://, the 1T layout on 1,024 ranks, one write and one read, with two pauses of 5 s"
    );
    print_figure("seconds", seconds, Target::AtMost(60.0));
    print_figure("memory, MiB", memory, Target::AtMost(512.0));
}

/// An interval of two minutes is five times as hard as the usual ten.
pub fn during_training(rig: &Rig) {
    let run = rig.feedbench.record(
        "training run -m retinanet --data-dir null:// --num-accelerators 1024 --cpus 2 --duration 130 \
         --checkpoint llama3-70b --checkpoint-every 2m --checkpoint-mode async \
         --params dataset.num_files_train=100000000",
    );
    assert_eq!(run.metric("write_bytes"), 978_406_572_032.0);
    let memory = run.json["client"]["peak_rss_bytes"].as_f64().unwrap() / MIB as f64;
    println!(
        "null://, RetinaNet, 1,024 accelerators, two cores, an asynchronous 70B checkpoint every 2 min"
    );
    print_figure("AU, %", run.metric("au_whole_interval_percent"), Target::AtLeast(99.0));
    print_figure("AU outside, %", run.metric("au_outside_checkpoint_percent"), Target::None);
    print_figure("stall, s", run.metric("checkpoint_stall_seconds"), Target::None);
    print_figure("memory, MiB", memory, Target::AtMost(256.0));
}
