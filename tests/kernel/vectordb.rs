//! The embedded index on devices whose counters and size are known.

use crate::{feedbench, feedbench_as_nobody};
use feedbench_testkit::Disk;

fn datagen(disk: &Disk, vectors: u64, dimension: u64) -> String {
    format!(
        "vectordb datagen --data-dir {} --num-vectors {vectors} --dimension {dimension} --num-queries 100 --max-degree 16 --build-list 32",
        disk.mount
    )
}

#[test]
fn the_reported_reads_are_the_devices() {
    for (dimension, read_bytes) in [(64, 4096.0), (1536, 8192.0)] {
        let disk = Disk::new(512, 4096, &["mkfs.xfs", "-q"]);
        let (feedbench, copy) = feedbench_as_nobody();
        let results = format!("--results-dir {}/results", copy.path().display());
        feedbench.record(&format!("{} {results}", datagen(&disk, 1000, dimension)));
        for engine in ["io-uring", "threads"] {
            let before = disk.traffic().0;
            let run = feedbench.record(&format!(
                "vectordb run --data-dir {} --runs 2 --queries 200 --engine {engine} {results}",
                disk.mount
            ));
            let seen = disk.traffic().0 - before;
            run.assert_near("read_bytes", seen, 0.01);
            run.assert_near("reads_per_query", seen / read_bytes / 400.0, 0.01);
            assert!(!run.warns("page_cache"));
        }
        let buffered = format!(
            "vectordb run --data-dir {} --runs 1 --queries 200 --io-mode buffered {results}",
            disk.mount
        );
        assert!(feedbench.record(&buffered).warns("page_cache"));
    }
}

#[test]
fn too_little_space_is_refused_before_the_first_byte() {
    let disk = Disk::ext4(64);
    feedbench()
        .run(&datagen(&disk, 5000, 1536))
        .assert_error(2, &["not enough space", "--num-vectors"]);
    assert_eq!(std::fs::read_dir(disk.mount.path()).unwrap().count(), 1, "only lost+found");
}
