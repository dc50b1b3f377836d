//! Checkpoints on devices whose rate and counters are known.

use crate::{feedbench, feedbench_as_nobody};
use feedbench_testkit::{Cgroup, Disk, Mounted};

const WRITE_RATE: u64 = 60 << 20;
const READ_RATE: u64 = 100 << 20;

fn checkpoint(data_dir: impl std::fmt::Display, scale: f64) -> String {
    format!(
        "checkpointing run -m llama3-8b --data-dir {data_dir} --scale {scale} --num-checkpoints-write 1 \
         --num-checkpoints-read 2 --params checkpoint.time_between_checkpoints=0.2"
    )
}

#[test]
fn a_throttled_device_gives_the_throttles_rates() {
    for mode in ["direct", "buffered"] {
        let mut feedbench = feedbench();
        let disk = Disk::ext4(1024);
        let throttle = Cgroup::throttle(&disk, Some(READ_RATE), Some(WRITE_RATE));
        feedbench.launch_with(throttle.launcher());
        let before = disk.traffic();
        let run = feedbench.record(&format!("{} --io-mode {mode}", checkpoint(&disk.mount, 0.003)));
        run.assert_near("write_bytes_per_second", WRITE_RATE as f64, 0.05);
        run.assert_near("read_bytes_per_second", READ_RATE as f64, 0.05);
        run.assert_near("write_bytes", disk.traffic().1 - before.1, 0.01);
        run.assert_near("read_bytes", disk.traffic().0 - before.0, 0.01);
        assert_eq!(run.json["warnings"], serde_json::json!([]));
        if mode == "buffered" {
            assert_eq!(run.metric("cached_before_read_bytes"), 0.0);
            assert!(run.metric("fsync_seconds") > 0.5 * run.metric("write_rank_min_seconds"));
        }
    }
}

#[test]
fn nobody_can_verify_unaligned_shards_on_4096_byte_sectors() {
    let disk = Disk::new(512, 4096, &["mkfs.xfs", "-q"]);
    let (feedbench, copy) = feedbench_as_nobody();
    for mode in ["direct", "buffered"] {
        let options =
            format!("--verify --io-mode {mode} --results-dir {}/results", copy.path().display());
        let run = feedbench.record(&format!("{} {options}", checkpoint(&disk.mount, 0.001)));
        assert!(!run.warns("page_cache"));
    }
}

#[test]
fn reads_that_stay_in_memory_break_the_rule() {
    let mount = Mounted::new(&["-t", "tmpfs", "none"]);
    let run = feedbench().record(&checkpoint(&mount, 1e-4));
    assert_eq!(run.metric("cached_before_read_bytes"), run.metric("checkpoint_bytes"));
    assert!(run.json["conformance"]["departures"].to_string().contains("cold_reads"));
}
