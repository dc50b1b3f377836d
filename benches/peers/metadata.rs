//! `metadata run` beside fio's filecreate, filestat and filedelete engines.

use crate::rig::{Rig, Target, print_ratio};
use std::fs;

/// fio keeps a record of every file, and its set-up slows down with many more.
const FILES: u64 = 64_000;
const OPERATIONS: [&str; 3] = ["create", "stat", "delete"];

/// The operations a second and the CPU-seconds for each, of each of `OPERATIONS`.
type Figures = [[f64; 2]; 3];

fn ours(rig: &Rig, concurrency: u64) -> Figures {
    let run = rig.feedbench.record(&format!(
        "metadata run --data-dir ours --files {FILES} --concurrency {concurrency} --depth 1 --branching {concurrency}"
    ));
    let of = |name| [format!("{name}s_per_second"), format!("{name}_cpu_seconds_per_operation")];
    OPERATIONS.map(|name| of(name).map(|metric| run.metric(&metric)))
}

/// Each of fio's threads has a folder to itself, which is the layout that suits it best.
fn fio(rig: &Rig, concurrency: u64) -> Figures {
    for job in 0..concurrency {
        fs::create_dir_all(rig.feedbench.path(&format!("peer/{job}"))).unwrap();
    }
    OPERATIONS.map(|name| {
        let report = rig.fio(&format!(
            "--ioengine=file{name} --thread --numjobs={concurrency} --nrfiles={} --filesize=4k --openfiles=1 \
             --file_service_type=sequential --fallocate=none --create_on_open=1 --directory=peer \
             --filename_format=$jobnum/f$filenum",
            FILES / concurrency
        ));
        let number = |path: &str| report.pointer(path).unwrap().as_f64().unwrap();
        let count = number("/read/total_ios");
        assert_eq!(count, FILES as f64, "fio's file{name} left files out");
        let busy_seconds = (number("/usr_cpu") + number("/sys_cpu")) / 100.0 * number("/job_runtime") / 1e3;
        [number("/read/iops"), busy_seconds / count]
    })
}

pub fn beside_fio(rig: &Rig) {
    for concurrency in [1, 16] {
        let turns = rig.in_turns(|| ours(rig, concurrency), || fio(rig, concurrency));
        println!("{FILES} empty files, {concurrency} at a time, beside fio");
        for (place, name) in OPERATIONS.iter().enumerate() {
            let pairs = |figure: usize, factor: f64| {
                turns
                    .iter()
                    .map(move |(a, b)| (a[place][figure] * factor, b[place][figure] * factor))
            };
            print_ratio(&format!("k {name}s/s"), pairs(0, 1e-3), Target::AtLeast(0.95));
            print_ratio("CPU µs each", pairs(1, 1e6), Target::AtMost(1.0));
        }
    }
}
