//! Searches on a throttled disk that stalls or slows down, and probes that are cut short.

use crate::is_chosen;
use crate::scene::{MIB, feedbench};
use feedbench_testkit::{Cgroup, Disk, Ended};
use rustix::process::Signal;
use std::process::Command;
use std::time::Duration;

/// Runs a command, while the limit on reads takes each of these MiB/s for so many seconds.
fn under(disk: &Disk, rates: &[(f64, u64)], command: &str) -> Ended {
    let group = Cgroup::throttle(disk, Some((rates[0].0 * MIB as f64) as u64), None);
    let mut feedbench = feedbench();
    feedbench.launch_with(group.launcher());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for &(mib, seconds) in rates {
                group.set_throttle(disk, "read_bps", (mib * MIB as f64) as u64);
                std::thread::sleep(Duration::from_secs(seconds));
            }
        });
        feedbench.record(&command.replace("DIR", &disk.mount.to_string()))
    })
}

/// Files of 32 KiB, of which a B200 needs 15.8 MiB/s.
fn disk_with_files(files: u64) -> Disk {
    let disk = Disk::ext4(2560);
    feedbench().record(&format!(
        "training datagen -m retinanet --data-dir {} -p dataset.num_files_train={files} dataset.record_length_bytes=32768",
        disk.mount
    ));
    disk
}

const SEARCH: &str = "training search -m retinanet --data-dir DIR --duration 4s --no-diagnose";

#[test]
fn a_stall_does_not_decide_the_answer_and_leaves_no_pass() {
    let search = under(&disk_with_files(4000), &[(50.0, 1), (0.4, 3), (50.0, 0)], SEARCH);
    assert_eq!(search.metric("max_accelerators"), 3.0, "{}", search.stderr);
    assert!(search.metric("max_accelerators_low") < 1.0);
    assert_eq!(search.json["limits"][0]["cause"], "unsteady");
    assert!(search.json["passed"].is_null() && search.warns("unsteady"));
}

#[test]
fn the_count_that_a_search_gives_passes_in_a_run() {
    if !is_chosen("search against run", false) {
        return;
    }
    let disk = disk_with_files(62_000);
    for mib in [41.0, 44.0] {
        let count = under(&disk, &[(mib, 0)], SEARCH).metric("max_accelerators");
        let run = format!(
            "training run -m retinanet --data-dir DIR --num-accelerators {count} -p train.epochs=1"
        );
        let run = under(&disk, &[(mib, 0)], &run);
        println!("{mib} MiB/s: {count} accelerators got an AU of {:.1}%", run.metric("au_percent"));
        assert_eq!(run.json["passed"], true);
        assert!(count >= (mib / 15.8).floor());
    }
}

#[test]
fn users_on_a_disk_that_slows_down_get_no_pass() {
    if !is_chosen("search for users", false) {
        return;
    }
    let find = "kvcache run --data-dir DIR --closed-loop --find-users --p95 300ms --num-users 8 --duration 4s --scale 0.002";
    let search = under(&Disk::ext4(1024), &[(200.0, 14), (5.0, 0)], find);
    assert_eq!(search.json["limits"][0]["cause"], "unsteady", "{}", search.stderr);
    assert_ne!(search.json["passed"], true);
    assert!(search.metric("max_users_high") > search.metric("max_users_low"));
}

#[test]
fn the_users_that_a_search_gives_are_served_in_a_run() {
    if !is_chosen("users against run", false) {
        return;
    }
    let disk = Disk::ext4(1024);
    let run = "kvcache run --data-dir DIR --closed-loop --duration 4s --scale 0.002 --no-diagnose";
    let found =
        under(&disk, &[(60.0, 0)], &format!("{run} --find-users --p95 300ms --num-users 8"));
    let users = found.metric("max_users");
    let served = under(&disk, &[(60.0, 0)], &format!("{run} --num-users {users} --trials 1"));
    let p95 = served.metric("request_p95_seconds");
    println!("{users} users got a p95 of {p95:.3} s");
    assert!(users >= 1.0 && p95 <= 0.3);
}

#[test]
fn a_probe_of_writes_that_is_interrupted_or_fails_leaves_no_file() {
    let disk = Disk::ext4(512);
    let group = Cgroup::throttle(&disk, None, Some(50 * MIB));
    let mut feedbench = feedbench();
    feedbench.launch_with(group.launcher());
    let probe_files = || {
        let mut find = Command::new("find");
        let found = find.arg(disk.mount.path()).args(["-name", ".feedbench-probe*-0"]).output();
        !found.unwrap().stdout.is_empty()
    };
    let write = |folder: &str| {
        format!(
            "checkpointing run -m llama3-8b --data-dir {}/{folder} --scale 0.0005 --diagnose \
             --num-checkpoints-write 1 --num-checkpoints-read 0 --io-timeout 2s",
            disk.mount
        )
    };
    let interrupted = feedbench.signal_when(&write("a"), Signal::INT, probe_files);
    assert_eq!((interrupted.code, probe_files()), (Some(130), false));

    let stalled = feedbench.meddle_when(&write("b"), probe_files, |_| {
        group.set_throttle(&disk, "write_bps", 4096);
        std::thread::sleep(Duration::from_secs(4));
        group.set_throttle(&disk, "write_bps", 50 * MIB);
    });
    assert_eq!((stalled.code, probe_files()), (Some(0), false), "{}", stalled.stderr);
    assert!(stalled.stderr.contains("A probe failed, so no more are made"), "{}", stalled.stderr);
}
