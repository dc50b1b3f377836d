//! The real binary, on small files in the build folder. Needs no privilege.

mod bad_input;
mod charts;
mod checkpointing;
mod checkpointing_pytorch;
mod datagen;
mod kvcache;
mod kvcache_layouts;
mod llm_data;
mod manuals;
mod misreading;
mod mix;
mod mlperf;
mod mlpstorage;
mod outputs;
mod own_files;
mod published;
mod records;
mod released;
mod reports;
mod secrets;
mod training;
mod training_checkpoints;
mod vectordb;
mod weights;

use feedbench_testkit::Feedbench;

/// 96 files of 10,000 bytes.
const SMALL: &str = "training datagen -m retinanet --data-dir data \
                     --params dataset.num_files_train=96 dataset.record_length_bytes=10000";
/// One epoch of four steps on them.
const READ_SMALL: &str =
    "training run -m retinanet --data-dir data --params train.epochs=1 train.computation_time=1ms";

fn feedbench() -> Feedbench {
    Feedbench::new(env!("CARGO_BIN_EXE_feedbench"), env!("CARGO_TARGET_TMPDIR"))
}

fn with_small_dataset() -> Feedbench {
    let feedbench = feedbench();
    feedbench.record(SMALL);
    feedbench
}

fn small_file(feedbench: &Feedbench, index: u32) -> std::path::PathBuf {
    feedbench.path(&format!("data/retinanet/train/img_{index:02}_of_96.jpeg"))
}

/// The engines that this host has: containers often forbid io_uring.
fn engines(feedbench: &Feedbench) -> Vec<&'static str> {
    let doctor = feedbench.record("doctor");
    let diagnoses = doctor.json["diagnoses"].as_array().unwrap();
    let uring = diagnoses.iter().any(|d| d["subject"] == "io_uring" && d["health"] == "good");
    ["threads"].into_iter().chain(uring.then_some("io-uring")).collect()
}
