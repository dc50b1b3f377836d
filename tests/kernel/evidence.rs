//! No workload passes this host's memory off as the storage, or leaves a stall out.

use crate::feedbench;
use feedbench_testkit::{Cgroup, Disk, Feedbench, Mounted, run_tool};
use std::process::Command;
use std::time::{Duration, Instant};

const CHECKPOINT: &str = "checkpointing run -m llama3-8b --scale 0.0005 --num-checkpoints-write 1 \
    --num-checkpoints-read 0 -p checkpoint.time_between_checkpoints=0 --data-dir";

/// Checks that the terminal, the page and `compare` all say so.
fn assert_not_the_storages(feedbench: &Feedbench, command: &str, code: &str) {
    let _ = std::fs::remove_dir_all(feedbench.path("results"));
    let ended = feedbench.run(&format!("{command} --result-folder-name r"));
    assert!(
        ended.stdout.contains("not the storage's speed"),
        "{command}: {}{}",
        ended.stdout,
        ended.stderr
    );
    let read = |name| std::fs::read_to_string(feedbench.path(name)).unwrap();
    assert!(read("results/r/result.json").contains(&format!("\"code\": \"{code}\"")), "{command}");
    assert!(!read("results/r/report.html").contains("<b>The storage."), "{command}");
    assert!(
        feedbench.run("compare results/r results/r").stdout.contains(code)
            || command.contains("datagen")
    );
}

#[test]
fn raw_requests_that_the_page_cache_serves_are_not_the_storages() {
    let mut feedbench = feedbench();
    let disk = Disk::ext4(256);
    let throttle = Cgroup::throttle(&disk, Some(20 << 20), Some(20 << 20));
    feedbench.launch_with(throttle.launcher());
    for command in ["run", "sweep --repetitions 1"] {
        let line = |pattern, mode| {
            format!(
                "io {command} {} --size 4m --pattern {pattern} --block-size 256k --io-mode {mode} --duration 0.5",
                disk.mount
            )
        };
        assert_not_the_storages(&feedbench, &line("write", "buffered"), "write_cache");
        assert_not_the_storages(&feedbench, &line("read", "buffered"), "page_cache");
        for pattern in ["write", "read"] {
            let honest = feedbench.record(&format!("{} --queue-depth 1", line(pattern, "direct")));
            assert!(
                !honest.warns("write_cache") && !honest.warns("page_cache"),
                "{}",
                honest.stdout
            );
            assert_eq!(honest.json["evidence"][0]["source"], "block_device");
        }
    }
}

#[test]
fn writes_that_stay_in_memory_are_not_the_storages_in_any_workload() {
    let feedbench = feedbench();
    let disk = Disk::ext4(512);
    let [lower, upper, work] = ["lower", "upper", "work"].map(|name| {
        std::fs::create_dir(disk.mount.path().join(name)).unwrap();
        format!("{name}dir={}/{name}", disk.mount)
    });
    // A volatile overlay ignores every sync.
    let overlay =
        Mounted::new(&["-t", "overlay", "test", "-o", &format!("{lower},{upper},{work},volatile")]);
    let memory = Mounted::new(&["-t", "tmpfs", "test", "-o", "size=256m"]);
    const DATAGEN: &str = "training datagen -m retinanet -p dataset.num_files_train=150 --data-dir";
    const KVCACHE: &str = "kvcache run --option 1 --trials 1 --duration 0.5 --scale 1e-4 --storage-capacity 64m --data-dir";
    let line = |command, mount: &Mounted| format!("{command} {mount} --io-mode buffered");
    for command in [CHECKPOINT, DATAGEN, KVCACHE] {
        assert_not_the_storages(&feedbench, &line(command, &memory), "memory_filesystem");
    }
    // These evict each file, which starts its write-back. So the disk tells what is right.
    for command in [DATAGEN, KVCACHE] {
        rustix::fs::syncfs(std::fs::File::open(disk.mount.path()).unwrap()).unwrap();
        let before = disk.traffic().1;
        let run = feedbench.record(&line(command, &overlay));
        let share = (disk.traffic().1 - before) / run.metric("write_bytes");
        assert!(run.warns("write_cache") || share >= 0.95, "{command}: the disk took {share}");
    }
    assert_not_the_storages(&feedbench, &line(CHECKPOINT, &overlay), "write_cache");
}

#[test]
fn a_stall_that_outlasts_the_measured_time_is_in_the_latencies() {
    const FREEZE: Duration = Duration::from_secs(4);
    let feedbench = feedbench();
    let disk = Disk::ext4(256);
    for (command, figure) in [
        (
            format!("io run {} --size 8m --pattern randwrite --warm-up 0", disk.mount),
            "/metrics/latency_max_seconds",
        ),
        (
            format!("kvcache run --option 1 --trials 1 --scale 1e-5 --data-dir {}", disk.mount),
            "/histograms/option1_write/max_seconds",
        ),
    ] {
        let written = disk.traffic().1;
        let began = Instant::now();
        let is_under_way = || began.elapsed().as_secs() >= 1 && disk.traffic().1 > written + 9e6;
        let ended =
            feedbench.meddle_when(&format!("{command} --duration 3s --json"), is_under_way, |_| {
                run_tool(Command::new("fsfreeze").arg("--freeze").arg(disk.mount.path()));
                std::thread::sleep(FREEZE);
                run_tool(Command::new("fsfreeze").arg("--unfreeze").arg(disk.mount.path()));
            });
        let longest = ended.json.pointer(figure).and_then(|seconds| seconds.as_f64());
        assert!(
            longest > Some(0.75 * FREEZE.as_secs_f64()),
            "{command}: {longest:?} {}",
            ended.stderr
        );
    }
}
