//! The KV cache on devices whose counters, rate and size are known.

use crate::{feedbench, feedbench_as_nobody};
use feedbench_testkit::{Cgroup, Disk, Mounted};

const READ_RATE: u64 = 100 << 20;

fn kvcache(data_dir: impl std::fmt::Display, scale: f64, seconds: u64) -> String {
    format!("kvcache run --data-dir {data_dir} --trials 1 --scale {scale} --duration {seconds}")
}

#[test]
fn the_reported_bytes_are_the_devices() {
    for way in [
        "--option 1",
        "--option 2",
        "--option 3 --engine threads",
        "--option 1 --closed-loop --io-mode direct",
    ] {
        let feedbench = feedbench();
        let disk = Disk::ext4(2048);
        let before = disk.traffic();
        let run = feedbench.record(&format!("{} {way}", kvcache(&disk.mount, 0.003, 4)));
        run.assert_near("read_bytes", disk.traffic().0 - before.0, 0.05);
        run.assert_near("write_bytes", disk.traffic().1 - before.1, 0.05);
        assert!(!run.warns("page_cache"), "{way}");
    }
}

#[test]
fn a_throttled_device_gives_the_throttles_rate_and_a_backlog() {
    let mut feedbench = feedbench();
    let disk = Disk::ext4(2048);
    let throttle = Cgroup::throttle(&disk, Some(READ_RATE), None);
    feedbench.launch_with(throttle.launcher());
    let run = feedbench.record(&format!("{} --num-users 30", kvcache(&disk.mount, 0.001, 12)));
    run.assert_near("read_bytes_per_second", READ_RATE as f64, 0.05);
    assert!(run.metric("requests_dropped") > 0.3 * run.metric("requests_offered"));
    assert_eq!(run.metric("cached_before_read_bytes"), 0.0);
}

#[test]
fn nobody_can_verify_on_4096_byte_sectors_and_eviction_is_a_departure() {
    let disk = Disk::new(512, 4096, &["mkfs.xfs", "-q"]);
    let (feedbench, copy) = feedbench_as_nobody();
    for mode in ["direct", "buffered"] {
        let run = feedbench.record(&format!(
            "{} --option 2 --verify --storage-capacity 40m --io-mode {mode} --results-dir {}/results",
            kvcache(&disk.mount, 0.001, 3),
            copy.path().display()
        ));
        assert!(
            run.metric("evictions") > 0.0 && run.metric("storage_peak_bytes") <= 40.0 * 1_048_576.0
        );
        assert!(run.json["conformance"]["departures"].to_string().contains("full_capacity"));
    }
}

#[test]
fn a_disk_that_something_else_fills_is_evicted_from() {
    let feedbench = feedbench();
    let disk = Disk::ext4(256);
    let command =
        format!("{} --num-users 30 --storage-capacity 95% --json", kvcache(&disk.mount, 0.001, 6));
    let ended = feedbench.meddle_when(
        &command,
        || std::fs::read_dir(disk.mount.path()).unwrap().count() > 1,
        |_| {
            let other = std::fs::File::create(disk.mount.path().join("other")).unwrap();
            rustix::fs::fallocate(other, rustix::fs::FallocateFlags::empty(), 0, 180 << 20)
                .unwrap();
        },
    );
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    assert!(ended.warns("storage_full") && ended.metric("write_bytes") > 100.0 * 1_048_576.0);
}

#[test]
fn reads_that_stay_in_memory_break_the_rule() {
    let mount = Mounted::new(&["-t", "tmpfs", "none"]);
    let run = feedbench().record(&format!("{} --option 1", kvcache(&mount, 1e-4, 1)));
    assert!(run.metric("cached_before_read_bytes") > 0.0);
    assert!(run.json["conformance"]["departures"].to_string().contains("cold_reads"));
}

#[test]
fn a_layout_reports_a_throttled_devices_limit_in_both_directions() {
    const RATE: u64 = 40 << 20;
    // All requests have the same 16 chunks of 2 MiB, or else each has its own.
    for (layout, metric, step) in [
        ("lmcache", "write_bytes_per_second", 16),
        ("vllm", "write_bytes_per_second", 16),
        ("lmcache", "read_bytes_per_second", 0),
    ] {
        let mut feedbench = feedbench();
        let request = |number: u64| {
            let hashes: Vec<u64> = (0..16).map(|block| number * step + block).collect();
            let line = serde_json::json!({"timestamp": 0, "input_length": 8192, "output_length": 1, "hash_ids": hashes});
            format!("{line}\n")
        };
        std::fs::write(feedbench.path("trace"), (0..8).map(request).collect::<String>()).unwrap();
        let disk = Disk::ext4(1024);
        let limit_if = |is_limited: bool| is_limited.then_some(RATE);
        let throttle = Cgroup::throttle(&disk, limit_if(step == 0), limit_if(step > 0));
        feedbench.launch_with(throttle.launcher());
        let run = feedbench.record(&format!(
            "kvcache run --data-dir {} --layout {layout} --trace trace --chunk-tokens 512 --scale 0.03125",
            disk.mount
        ));
        run.assert_near(metric, RATE as f64, 0.05);
        assert!(!run.warns("page_cache"), "{layout} {metric}");
    }
}

#[test]
fn requests_that_read_one_chunk_at_once_each_get_it_from_the_device() {
    let feedbench = feedbench();
    let line = r#"{"timestamp": 0, "input_length": 512, "output_length": 1, "hash_ids": [0]}"#;
    std::fs::write(feedbench.path("trace"), format!("{line}\n").repeat(101)).unwrap();
    let disk = Disk::ext4(256);
    let before = disk.traffic().0;
    let run = feedbench.record(&format!(
        "kvcache run --data-dir {} --layout lmcache --trace trace --chunk-tokens 512 --scale 0.015625",
        disk.mount
    ));
    assert_eq!(run.metric("read_bytes"), 100.0 * 1_048_576.0);
    run.assert_near("read_bytes", disk.traffic().0 - before, 0.05);
}
