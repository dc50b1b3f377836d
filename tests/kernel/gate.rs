//! `compare --fail-below` on a device whose rate the kernel fixes.

use crate::feedbench;
use feedbench_testkit::{Cgroup, Disk};

const IOPS: u64 = 2000;

/// `GATE_ROUNDS=30` makes that many unchanged runs, and as many slower ones.
#[test]
fn a_throttled_device_raises_no_alarm_until_it_falls_by_a_tenth() {
    let rounds: u32 = std::env::var("GATE_ROUNDS").map_or(1, |text| text.parse().unwrap());
    let mut feedbench = feedbench();
    let disk = Disk::ext4(64);
    let throttle = Cgroup::throttle(&disk, None, None);
    feedbench.launch_with(throttle.launcher());
    let measure = |iops: u64, folder: &str| {
        throttle.set_throttle(&disk, "read_iops", iops);
        // The kernel lets requests through in bursts of 100 ms, and a run must hold many of those.
        let run = format!("io run {} --size 16m --queue-depth 16 --duration 5", disk.mount);
        feedbench.record(&format!("{run} --results-dir {folder}"));
    };
    for folder in ["one", "three", "three", "three"] {
        measure(IOPS, folder);
    }
    for round in 0..rounds {
        for (iops, code) in [(IOPS, 0), (IOPS * 9 / 10, 3)] {
            let candidate = format!("{iops}-{round}");
            measure(iops, &candidate);
            for baseline in ["one", "three"] {
                let ended =
                    feedbench.run(&format!("compare {baseline} {candidate} --fail-below 0.95"));
                assert_eq!(ended.code, Some(code), "{}{}", ended.stdout, ended.stderr);
                println!("{}", ended.stdout.lines().last().unwrap());
            }
        }
    }
}
