//! Users' vector files as numpy writes them, and our ground truth against numpy's.

use feedbench_testkit::{Feedbench, run_tool};
use std::process::Command;

const DATAGEN: &str = "vectordb datagen --data-dir data --force --vector-file";

fn numpy(feedbench: &Feedbench, arguments: &[&str]) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/vector_files.py");
    run_tool(Command::new("python3").arg(script).args(arguments).current_dir(feedbench.path("")));
}

fn with_files() -> Feedbench {
    let feedbench = Feedbench::new(env!("CARGO_BIN_EXE_feedbench"), env!("CARGO_TARGET_TMPDIR"));
    numpy(&feedbench, &[]);
    feedbench
}

#[test]
fn every_way_of_saving_gives_the_same_vectors_and_numpys_ground_truth() {
    let feedbench = with_files();
    let files = [
        "f2.npy",
        "f4.npy",
        "f8.npy",
        "big-endian.npy",
        "columns.npy",
        "version2.NPY",
        "plain.fbin",
        "plain.fvecs",
    ];
    for (file, metric) in files.into_iter().zip(["cosine", "l2"].into_iter().cycle()) {
        feedbench.record(&format!("{DATAGEN} {file} --metric {metric}"));
        numpy(&feedbench, &["data/feedbench_vectors", metric]);
    }
    assert!(
        feedbench.record("vectordb run --data-dir data --queries 40").metric("recall_percent")
            > 99.0
    );
}

#[test]
fn vectors_of_bytes_keep_their_values() {
    let feedbench = with_files();
    let files = [
        ("plain.u8bin", "u1"),
        ("plain.bvecs", "u1"),
        ("u1.npy", "u1"),
        ("plain.i8bin", "i1"),
        ("i1.npy", "i1"),
    ];
    for (file, kind) in files {
        feedbench.record(&format!("{DATAGEN} {file} --metric l2"));
        numpy(&feedbench, &["data/feedbench_vectors", "l2", kind]);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause_and_leaves_nothing() {
    let feedbench = with_files();
    for (file, cause) in [
        ("nan.npy", "vector 300 holds NaN"),
        ("zero.npy", "vector 7 is all zeros"),
        ("flat.npy", "has the shape [4800]"),
        ("i4.npy", "save them as float32"),
        ("cut.fbin", "is truncated"),
        ("cut.fvecs", "is truncated"),
        ("cut.npy", "is truncated"),
        ("mixed.fvecs", "vector 400 has 25 dimensions"),
        ("f4.npy --dimension 16", "has 12 dimensions, and this needs 16"),
        ("f4.npy --query-file narrow.npy", "has 11 dimensions, and this needs 12"),
        ("f4.npy --num-vectors 500", "has 360 vectors to index"),
    ] {
        feedbench.run(&format!("{DATAGEN} {file}")).assert_error(2, &[cause]);
        assert!(!feedbench.path("data/feedbench_vectors").exists());
    }
}
