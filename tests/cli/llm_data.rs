//! Tar shards and flat files of tokens, generated and a user's own.

use crate::{engines, feedbench};
use feedbench_testkit::{Feedbench, run_tool};
use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;
use std::process::Command;

/// Three files of 40 samples, each of 1,000 tokens in documents of 300.
const TOKENS: &str = "-m llama3-8b --data-dir data --params dataset.num_files_train=3 \
                      dataset.num_samples_per_file=40 dataset.sequence_length=1000 \
                      dataset.document_length=300";
const SHARDS: &str = "-m videomae --data-dir data --params dataset.num_files_train=4 \
                      dataset.num_samples_per_file=10 dataset.record_length_bytes=30000";
const QUICKLY: &str = "--no-diagnose --params reader.batch_size=4 train.computation_time=1ms";
const FIRST_TOKENS: &str = "data/dataset-llama3-8b/train/text_0_of_3";

fn with_dataset(shape: &str) -> Feedbench {
    let feedbench = feedbench();
    feedbench.record(&format!("training datagen {shape}"));
    feedbench
}

fn cut(feedbench: &Feedbench, name: &str, bytes: u64) {
    OpenOptions::new().write(true).open(feedbench.path(name)).unwrap().set_len(bytes).unwrap();
}

#[test]
fn tokens_are_mapped_unless_an_option_asks_for_calls() {
    let feedbench = with_dataset(TOKENS);
    let run = format!("training run --verify --num-accelerators 5 {TOKENS} {QUICKLY}");
    let mapped = feedbench.record(&run);
    assert_eq!(mapped.json["hosts"][0]["engine"]["name"], "mmap");
    assert_eq!(mapped.metric("read_bytes"), 120.0 * 1001.0 * 4.0);
    assert_eq!(mapped.json["histograms"]["read_latency"]["count"], 120 * 4);
    assert!(mapped.stderr.contains("not an MLPerf Storage workload"), "{}", mapped.stderr);
    assert_eq!(mapped.json["conformance"]["parameters"], "custom");
    let direct = feedbench.record(&format!("{run} reader.mmap=false"));
    assert_eq!(direct.json["plan"]["storage"]["io_mode"], "direct");
    assert_eq!(direct.json["histograms"]["open_latency"]["count"], 120 * 4);
    for engine in engines(&feedbench) {
        let calls = feedbench.record(&format!("{run} --engine {engine} --io-mode buffered"));
        assert_eq!(calls.json["hosts"][0]["engine"]["name"], engine);
        assert_eq!(calls.metric("read_bytes"), mapped.metric("read_bytes"));
    }
    let both = feedbench.run(&format!("{run} reader.mmap=true --io-mode direct"));
    both.assert_error(2, &["reader.mmap=true", "no --io-mode direct"]);
    feedbench.run(&format!("{run} --loader pytorch")).assert_error(2, &["--loader pytorch"]);
    feedbench.record("clean data");
    assert!(!feedbench.path("data/dataset-llama3-8b").exists());
}

#[test]
fn damaged_tokens_are_named_and_datagen_mends_them() {
    let feedbench = with_dataset(TOKENS);
    let run = format!("training run {TOKENS} {QUICKLY}");
    for (extension, cause) in [("idx", "cut short"), ("bin", "not the 160,004 expected")] {
        let name = format!("{FIRST_TOKENS}.{extension}");
        cut(&feedbench, &name, 100);
        feedbench.run(&run).assert_error(1, &[&name, cause, "training datagen"]);
        feedbench.record(&format!("training datagen {TOKENS}"));
        feedbench.record(&run);
    }
    let name = format!("{FIRST_TOKENS}.bin");
    let file = OpenOptions::new().write(true).open(feedbench.path(&name)).unwrap();
    file.write_all_at(&[0; 8000], 80_000).unwrap();
    feedbench.run(&run).assert_error(1, &[&name, "is corrupt"]);
}

#[test]
fn a_users_index_that_does_not_fit_its_data_is_named() {
    let feedbench = with_dataset(TOKENS);
    let run = format!(
        "training run -m llama3-70b --data-dir data/dataset-llama3-8b/train {QUICKLY} \
         dataset.format=tokens dataset.sequence_length=500"
    );
    let read = feedbench.record(&run);
    assert_eq!((read.metric("dataset_samples"), read.metric("dataset_files")), (240.0, 3.0));
    assert_eq!(read.metric("read_bytes"), 240.0 * 501.0 * 4.0);
    assert_eq!(read.metric("dataset_left_out"), 0.0);
    for place in ["", "--checkpoint-dir ./data/../data/dataset-llama3-8b/train/saved"] {
        let writing = feedbench.run(&format!(
            "{run} --checkpoint llama3-8b --checkpoint-every 10ms --checkpoint-scale 0.0001 {place}"
        ));
        writing.assert_error(2, &["nothing among your own files", "--checkpoint-dir"]);
    }
    let narrow = feedbench.run(&format!("{run} dataset.token_bytes=2"));
    narrow.assert_error(2, &["dataset.token_bytes is 2, but the dataset has 4"]);
    let [data, index] = ["bin", "idx"].map(|extension| format!("{FIRST_TOKENS}.{extension}"));
    cut(&feedbench, &data, 100_002);
    feedbench.run(&run).assert_error(2, &[&index, "does not fit", "160,004", "100,002"]);
    cut(&feedbench, &data, 0);
    feedbench.run(&run).assert_error(2, &[&index, "missing or empty"]);
    cut(&feedbench, &data, 100_002);
    fs::remove_file(feedbench.path(&index)).unwrap();
    feedbench.run(&run).assert_error(2, &[&data, "no whole number of 4-byte tokens"]);
}

#[test]
fn gnu_tar_lists_the_shards_that_a_run_verifies() {
    let feedbench = with_dataset(SHARDS);
    let shard = feedbench.path("data/videomae/train/clips_3_of_4.tar");
    let names = run_tool(Command::new("tar").arg("-tf").arg(shard));
    assert_eq!(names.lines().count(), 20);
    assert!(names.ends_with("000003_000009.cls\n000003_000009.bin\n"), "{names}");
    let read = feedbench.record(&format!("training run --verify {SHARDS} {QUICKLY}"));
    // A sample takes 59 blocks, after two headers and a block for its label.
    assert_eq!(read.metric("read_bytes"), 4.0 * (10.0 * 62.0 + 2.0) * 512.0);
    feedbench.record("clean data");
    assert!(!feedbench.path("data/videomae").exists());
}

#[test]
fn a_users_shards_are_counted_and_a_cut_one_is_named() {
    let feedbench = feedbench();
    fs::create_dir_all(feedbench.path("clips.v2")).unwrap();
    fs::create_dir(feedbench.path("data")).unwrap();
    for clip in 0..12 {
        for (extension, bytes) in [("mp4", 20_000), ("info.json", 50)] {
            fs::write(feedbench.path(&format!("clips.v2/{clip}.{extension}")), vec![1; bytes])
                .unwrap();
        }
    }
    let mut bytes = 0;
    for format in ["gnu", "pax", "ustar"] {
        let shard = feedbench.path(&format!("data/{format}.tar"));
        let mut tar = Command::new("tar");
        tar.current_dir(feedbench.path("")).args(["--sort=name", "-H", format, "-cf"]);
        run_tool(tar.arg(&shard).arg("clips.v2"));
        bytes += shard.metadata().unwrap().len();
    }
    fs::write(feedbench.path("data/README"), "clips").unwrap();
    let run = format!("training run -m videomae --data-dir data {QUICKLY}");
    feedbench.run(&run).assert_error(2, &["no videomae dataset", "dataset.format=webdataset"]);
    let own = format!("{run} dataset.format=webdataset");
    let read = feedbench.record(&own);
    let figures = ["dataset_samples", "dataset_left_out", "read_bytes"];
    assert_eq!(figures.map(|name| read.metric(name)), [36.0, 1.0, bytes as f64]);
    for bytes in [102_400, 100_001] {
        cut(&feedbench, "data/pax.tar", bytes);
        feedbench.run(&own).assert_error(2, &["data/pax.tar", "cut short"]);
    }
    assert_eq!(feedbench.record(&format!("{own} --exclude pax*")).metric("dataset_samples"), 24.0);
}

#[test]
fn a_model_without_a_shape_can_only_read_own_files() {
    let model = "--params model.name=mine dataset.format=webdataset reader.batch_size=2 \
                 train.samples_per_second=1000";
    let feedbench = with_dataset(SHARDS);
    let read = feedbench.record(&format!("training run --data-dir data/videomae/train {model}"));
    assert_eq!(read.metric("dataset_samples"), 40.0);
    for command in ["datagen --data-dir data", "run --data-dir null://", "datasize"] {
        let refused = feedbench.run(&format!("training {command} {model}"));
        refused.assert_error(2, &["must be set", "dataset.record_length_bytes"]);
    }
}

#[test]
fn a_models_dataset_and_its_checkpoints_lie_side_by_side() {
    let feedbench = feedbench();
    feedbench.record(&format!("training datagen {TOKENS}"));
    feedbench.record(
        "checkpointing run -m llama3-8b --data-dir data --scale 1e-5 --num-checkpoints-write 1 \
         --num-checkpoints-read 0 -p checkpoint.time_between_checkpoints=0",
    );
    let read = feedbench.record(&format!("training run -m llama3-8b --data-dir data {QUICKLY}"));
    assert!(read.metric("read_bytes") > 0.0);
}
