//! `mmap` and `streamer` beside the loaders that they stand for. See docs/fidelity.md.

use crate::rig::{Rig, Target, program, warm_memory};
use crate::weights::{FOLDER, real_load, shards};
use feedbench_core::stats;
use feedbench_core::units::{GIB, MIB};
use feedbench_host::page_cache;
use feedbench_testkit::{Behaviour, Cgroup, Disk, Feedbench, SlowMount};
use std::path::Path;
use std::time::Duration;

/// Our loader, the real one, and the ranks.
const CASES: [(&str, &str, u64); 3] =
    [("mmap", "safetensors", 1), ("mmap", "safetensors", 4), ("streamer", "runai", 1)];

const WARM_BYTES: u64 = 2 * GIB;
/// Short loads vary by more than the target, so their rounds are repeated until they fill this time.
const LEAST_SECONDS: f64 = 6.0;

/// Loads from a data directory under a launcher, and returns the seconds.
type Load<'a> = &'a dyn Fn(&Path, &[String]) -> f64;

fn disk_with_model(rig: &Rig, scale: f64) -> Disk {
    let disk = Disk::ext4((scale * 20_000.0) as u64);
    let flags = format!("-m llama3-8b --scale {scale} --data-dir {}", disk.mount);
    rig.feedbench.record(&format!("weights datagen {flags}"));
    // Unmarked, it is loaded for what it is, as by the real loaders, and stands for no larger model.
    for name in [".feedbench.json", "feedbench-manifest.json"] {
        std::fs::remove_file(disk.mount.path().join(FOLDER).join(name)).unwrap();
    }
    disk
}

pub fn beside_real_loaders(rig: &Rig) {
    let disk = disk_with_model(rig, 0.02);
    let throttle = Cgroup::throttle(&disk, Some(100 * MIB), None);
    compare(rig, "A loop device that is limited to 100 MiB/s", |load| {
        for path in shards(&disk.mount.path().join(FOLDER)) {
            page_cache::evict(&path).unwrap();
        }
        let before = disk.traffic().0;
        let seconds = load(disk.mount.path(), &throttle.launcher());
        [seconds, disk.traffic().0 - before]
    });
    let capped = Some(200.0 * MIB as f64);
    on_fuse(rig, "FUSE with 2 ms of latency and a link of 200 MiB/s", &disk, capped);
    // Without a cap the small model loads in 0.2 s, of which Python's fixed costs are a large part.
    on_fuse(rig, "FUSE with 2 ms of latency", &disk_with_model(rig, 0.1), None);
}

fn on_fuse(rig: &Rig, title: &str, disk: &Disk, bytes_per_second: Option<f64>) {
    compare(rig, title, |load| {
        let behaviour = Behaviour {
            latency: Duration::from_millis(2),
            bytes_per_second,
            uses_page_cache: true,
            ..Behaviour::default()
        };
        // A new mount has nothing in its cache.
        let mount = SlowMount::new(disk.mount.path(), behaviour);
        let seconds = load(mount.path(), &[]);
        [seconds, mount.read_bytes() as f64]
    });
}

/// `cold` makes a load from a cold cache, and returns its seconds and the storage's bytes.
fn compare(rig: &Rig, title: &str, cold: impl Fn(Load) -> [f64; 2]) {
    println!("{title}");
    let seconds = CASES.map(|(loader, real, ranks)| {
        let ours = |data: &Path, launcher: &[String]| {
            let mut feedbench = Feedbench::new(program(), rig.feedbench.path(""));
            feedbench.launch_with(launcher);
            let flags = format!("--loader {loader} --tensor-parallel {ranks}");
            let line = format!("weights run --data-dir {} {flags}", data.join(FOLDER).display());
            warm_memory(WARM_BYTES);
            feedbench.record(&line).metric("load_seconds")
        };
        let peer = |data: &Path, launcher: &[String]| {
            real_load(launcher, real, &data.join(FOLDER), ranks, WARM_BYTES).seconds
        };
        let mut turns: Vec<([f64; 2], [f64; 2])> = Vec::new();
        while turns.iter().map(|(_, real)| real[0]).sum::<f64>() < LEAST_SECONDS {
            turns.extend(rig.in_turns(|| cold(&ours), || cold(&peer)));
        }
        println!("  {loader} beside {real}, --tensor-parallel {ranks}, {} rounds", turns.len());
        let seconds = print_gap("seconds", turns.iter().map(|(a, b)| (a[0], b[0])), 10.0);
        print_gap("MB", turns.iter().map(|(a, b)| (a[1] / 1e6, b[1] / 1e6)), 5.0);
        seconds
    });
    let gains = [0, 1].map(|side| seconds[0][side] / seconds[2][side]);
    // As in a run's answer, a loader must be 5% faster to count as the better one.
    let is_same = (gains[0] > 1.05) == (gains[1] > 1.05);
    println!(
        "  mmap's time over the streamer's: feedbench {:.2}, real {:.2}   same order: {}",
        gains[0],
        gains[1],
        if is_same { "met" } else { "MISSED" }
    );
}

/// Prints both sides' medians and how far apart they are, and returns them.
fn print_gap(label: &str, pairs: impl Iterator<Item = (f64, f64)>, most_percent: f64) -> [f64; 2] {
    let (ours, real): (Vec<f64>, Vec<f64>) = pairs.unzip();
    let [ours, real] = [&ours, &real].map(|values| stats::median(values).unwrap());
    let gap = 100.0 * (ours / real - 1.0);
    let verdict = Target::AtMost(most_percent).verdict(gap.abs());
    println!("    {label:<8} feedbench {ours:>8.3}   real {real:>8.3}   {gap:+.1}%   {verdict}");
    [ours, real]
}
