//! The cases on Linux's NFS server, in a guest with a slow disk behind the server's memory.

use crate::{Score, is_chosen, scene};
use serde_json::Value;
use std::process::Command;

/// Each is a step of `guest/nfs.sh`.
const CASES: [(&str, &str, &str); 12] = [
    ("nfs, the disk behind the server's cache", "disk", "bandwidth"),
    ("nfs, 100 files in the server's cache", "cached", "cache"),
    ("nfs, 500 files in the server's cache", "more-cached", "cache"),
    ("nfs, this host's link at 16 Mbit/s", "link", "network"),
    ("nfs, the server's link at 16 Mbit/s", "far-link", "bandwidth"),
    ("nfs, two hosts with a limit each", "each-host", "bandwidth"),
    ("nfs, one host of two at a sixth of the rate", "slow-host", "straggler"),
    ("nfs, one host of two at a third of the rate", "weak-host", "straggler"),
    ("nfs, checkpoint writes, this host's link at 8 Mbit/s", "checkpoint", "network"),
    ("nfs, KV cache, this host's link at 8 Mbit/s", "kvcache", "network"),
    ("nfs, vectors, the server's link at 4 Mbit/s", "vectors", "bandwidth"),
    ("nfs, raw reads, the server's link at 16 Mbit/s", "raw", "bandwidth"),
];

pub fn add_cases(score: &mut Score) {
    let chosen: Vec<_> = CASES.into_iter().filter(|case| is_chosen(case.0, false)).collect();
    if chosen.is_empty() {
        return;
    }
    let root = env!("CARGO_MANIFEST_DIR");
    let share = tempfile::tempdir().unwrap();
    let mut guest = Command::new(format!("{root}/scripts/vm"));
    guest
        .arg("nfs")
        .arg(format!("{root}/tests/diagnosis/guest/nfs.sh"))
        .args(chosen.iter().map(|case| case.1));
    guest.env("VM_PROGRAMS", scene::binary()).env("VM_SHARE", share.path());
    guest.envs([("VM_MEM", "640"), ("VM_DISK_READS", "1500000"), ("VM_TIMEOUT", "3600")]);
    assert!(guest.status().unwrap().success());
    for (name, step, cause) in chosen {
        let record: Value =
            serde_json::from_slice(&std::fs::read(share.path().join(step)).unwrap()).unwrap();
        score.add(name, cause, &record);
        let evidence = record["limits"][0]["evidence"].as_str().unwrap();
        let due = match step {
            "disk" => "a cache below this host holds at least",
            "far-link" | "raw" => "the server and the network cannot be told apart",
            "each-host" => "each has the limit by itself",
            _ => "",
        };
        assert!(evidence.contains(due), "{name}: {evidence}");
    }
}
