//! Model loading on a throttled device, on a slow link, in little memory, and of a file that shrinks.

use crate::feedbench;
use feedbench_testkit::{Behaviour, Cgroup, Disk, Feedbench, SlowMount};
use std::time::Duration;

/// The kernel lets requests through in bursts of 100 ms, and a load must hold many of those.
const RATE: u64 = 32 << 20;

/// About 160 MB.
fn generate(feedbench: &Feedbench, place: impl std::fmt::Display) {
    feedbench.record(&format!("weights datagen -m llama3-8b --scale 0.01 --data-dir {place}"));
}

#[test]
fn on_a_throttled_device_a_load_takes_the_size_over_the_limit() {
    let mut feedbench = feedbench();
    let disk = Disk::ext4(256);
    generate(&feedbench, &disk.mount);
    let throttle = Cgroup::throttle(&disk, Some(RATE), None);
    feedbench.launch_with(throttle.launcher());
    let run = feedbench
        .record(&format!("weights run --data-dir {} --tensor-parallel 2 --diagnose", disk.mount));
    let bytes = run.metric("model_bytes");
    for phase in run.json["phases"].as_array().unwrap() {
        let is_near = |name: &str, due: f64| {
            (phase["metrics"][name].as_f64().unwrap() / due - 1.0).abs() < 0.05
        };
        assert!(
            is_near("load_seconds", bytes / RATE as f64) && is_near("storage_bytes", bytes),
            "{phase}"
        );
    }
    assert_eq!(run.json["limits"][0]["cause"], "bandwidth", "{}", run.json["limits"]);
}

#[test]
fn mmap_on_a_slow_link_is_bound_by_latency_and_the_streamer_is_advised() {
    let feedbench = feedbench();
    generate(&feedbench, "data");
    let behaviour = Behaviour {
        latency: Duration::from_millis(2),
        uses_page_cache: true,
        ..Behaviour::default()
    };
    let mount = SlowMount::new(&feedbench.path("data"), behaviour);
    let run = feedbench.record(&format!(
        "weights run --data-dir {} --loader mmap,streamer --diagnose",
        mount.path().display()
    ));
    let limit = &run.json["limits"][0];
    assert_eq!([&limit["cause"], &limit["advice"]], ["latency", "Load with streamer."], "{limit}");
}

#[test]
fn a_model_that_exceeds_the_memory_is_warned_of() {
    let mut feedbench = feedbench();
    generate(&feedbench, "data");
    let line = "weights run --data-dir data --loader mmap";
    assert!(!feedbench.record(line).warns("exceeds_memory"));
    let little = Cgroup::memory(128);
    feedbench.launch_with(little.launcher());
    assert!(feedbench.record(line).warns("exceeds_memory"));
}

#[test]
fn a_file_that_shrinks_while_it_is_mapped_is_named() {
    let mut feedbench = feedbench();
    let disk = Disk::ext4(256);
    generate(&feedbench, &disk.mount);
    let throttle = Cgroup::throttle(&disk, Some(RATE / 4), None);
    feedbench.launch_with(throttle.launcher());
    let name = "model-00001-of-00004.safetensors";
    let path = disk.mount.path().join("weights-llama3-8b").join(name);
    let (before, _) = disk.traffic();
    let ended = feedbench.meddle_when(
        &format!("weights run --data-dir {} --loader mmap", disk.mount),
        || disk.traffic().0 > before + 8e6,
        |_| std::fs::File::options().write(true).open(&path).unwrap().set_len(1_000_000).unwrap(),
    );
    ended.assert_error(1, &[name, "has 1,000,000 bytes"]);
}
