//! `metadata run` beside fio's filecreate, filestat and filedelete engines.

use crate::rig::{Rig, Target, print_ratio};
use std::fs;
use std::os::unix::fs::PermissionsExt;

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

/// Each of fio's threads has a new folder to itself, which is the layout that suits it best.
///
/// Before its clock starts fio asks for every file, so the kernel knows that the names are absent
/// and the timed creates skip their lookups. `forgets_names` empties that cache in between.
fn fio(rig: &Rig, concurrency: u64, forgets_names: bool) -> Figures {
    for job in 0..concurrency {
        fs::create_dir_all(rig.feedbench.path(&format!("peer/{job}"))).unwrap();
    }
    let figures = OPERATIONS.map(|name| {
        let forget = forgets_names && name == "create";
        let script = if forget { "echo 2 >/proc/sys/vm/drop_caches" } else { "" };
        fs::write(rig.feedbench.path("between"), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(rig.feedbench.path("between"), fs::Permissions::from_mode(0o755))
            .unwrap();
        let groups = rig.fio_groups(&format!(
            "--ioengine=null --size=4k --exec_prerun=./between --name=files --stonewall \
             --ioengine=file{name} --thread --numjobs={concurrency} --nrfiles={} --filesize=4k \
             --openfiles=1 --file_service_type=sequential --fallocate=none --create_on_open=1 \
             --group_reporting --directory=peer --filename_format=$jobnum/f$filenum",
            FILES / concurrency
        ));
        let number = |path: &str| groups[1].pointer(path).unwrap().as_f64().unwrap();
        let count = number("/read/total_ios");
        assert_eq!(count, FILES as f64, "fio's file{name} left files out");
        let cores = (number("/usr_cpu") + number("/sys_cpu")) / 100.0;
        [number("/read/iops"), cores * number("/job_runtime") / 1e3 / count]
    });
    fs::remove_dir_all(rig.feedbench.path("peer")).unwrap();
    figures
}

pub fn beside_fio(rig: &Rig) {
    for (concurrency, forgets_names) in [(1, false), (16, false), (1, true), (16, true)] {
        let peer = || fio(rig, concurrency, forgets_names);
        let turns = rig.in_turns(|| ours(rig, concurrency), peer);
        let note = if forgets_names { " that must look its names up" } else { "" };
        println!("{FILES} empty files, {concurrency} at a time, beside fio{note}");
        let shown = if forgets_names { &OPERATIONS[..1] } else { &OPERATIONS };
        for (place, name) in shown.iter().enumerate() {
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
