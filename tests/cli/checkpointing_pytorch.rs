//! `checkpointing --layout pytorch`. The `pytorch` tier holds its calls against the real library.

use crate::{engines, feedbench};
use feedbench_testkit::Feedbench;
use std::fs;
use std::os::unix::fs::FileExt;

/// Four ranks of 5 MB at full size, so that each call of PyTorch's is made.
const SMALL: &str = "checkpointing run -m llama3-8b --layout pytorch --num-processes 4 --params \
    model.num_layers=1 model.transformer.vocab_size=2000 model.transformer.hidden_size=256 \
    model.transformer.ffn_hidden_size=704 checkpoint.time_between_checkpoints=0 \
    checkpoint.transfer_size=64k";
const FILES: [&str; 5] =
    [".metadata", "__0_0.distcp", "__1_0.distcp", "__2_0.distcp", "__3_0.distcp"];

fn small(writes: u64, reads: u64) -> String {
    let counts = format!("--num-checkpoints-write {writes} --num-checkpoints-read {reads}");
    format!("{SMALL} --data-dir data {counts}")
}

fn folder(step: u64) -> String {
    format!("data/llama3-8b/global_epoch1_step{step}")
}

/// The names in a checkpoint's folder, and their bytes together.
fn stored(feedbench: &Feedbench, step: u64) -> (Vec<String>, f64) {
    let files = fs::read_dir(feedbench.path(&folder(step))).unwrap();
    let files: Vec<_> = files.map(Result::unwrap).collect();
    let mut names: Vec<_> = files.iter().map(|it| it.file_name().into_string().unwrap()).collect();
    names.sort();
    (names, files.iter().map(|file| file.metadata().unwrap().len() as f64).sum())
}

#[test]
fn every_engine_and_mode_loads_what_was_saved_on_any_number_of_ranks() {
    let feedbench = feedbench();
    for engine in engines(&feedbench) {
        for (mode, readers) in [("buffered", 4), ("buffered", 3), ("direct", 1), ("direct", 8)] {
            let way = format!("--engine {engine} --io-mode {mode} --num-processes-read {readers}");
            let run = feedbench.record(&format!("{} {way} --verify", small(1, 1)));
            let (names, bytes) = stored(&feedbench, 1);
            assert_eq!(names, FILES);
            assert_eq!([run.metric("write_bytes"), run.metric("checkpoint_bytes")], [bytes; 2]);
            assert_eq!(run.json["histograms"]["fsync_latency"]["count"], 5);
            assert!(run.metric("commit_seconds") > 0.0);
            assert!(run.metric("read_bytes") >= run.metric("loaded_bytes"));
            run.assert_near("read_bytes_per_second", bytes / run.metric("read_seconds"), 1e-6);
            assert_eq!(run.json["ranks"].as_array().unwrap().len(), readers.max(4));
            match readers {
                1 => assert_eq!(run.metric("loaded_bytes"), bytes),
                8 => run.assert_near("loaded_bytes", 2.0 * bytes, 0.03),
                _ => {}
            }
        }
    }
}

#[test]
fn a_later_invocation_reshards_and_finds_what_is_damaged_or_missing() {
    let feedbench = feedbench();
    feedbench.record(&format!("{} --keep 1", small(3, 0)));
    assert_eq!([1, 2, 3].map(|step| feedbench.path(&folder(step)).exists()), [false, false, true]);
    let load = format!("{} --num-processes-read 6 --verify", small(0, 1));
    assert_eq!(feedbench.record(&load).json["phases"][0]["metrics"]["step"], 3);
    let as_deepspeed = small(0, 1).replace("--layout pytorch", "");
    feedbench.run(&as_deepspeed).assert_error(2, &["checkpoint.layout pytorch, not deepspeed"]);

    let path = feedbench.path(&format!("{}/__2_0.distcp", folder(3)));
    let byte = fs::read(&path).unwrap()[300_001];
    fs::File::options().write(true).open(&path).unwrap().write_all_at(&[!byte], 300_001).unwrap();
    feedbench.run(&load).assert_error(1, &["step3/__2_0.distcp", "offset 300001 "]);
    fs::remove_file(path.with_file_name(".metadata")).unwrap();
    feedbench.run(&load).assert_error(2, &["lacks .metadata"]);
}

#[test]
fn a_checkpoint_that_was_never_committed_is_not_loaded_and_is_cleaned() {
    let feedbench = feedbench();
    feedbench.record(&small(2, 0));
    // This is what a kill leaves while `.metadata` is being written.
    let draft = feedbench.path(&format!("{}/.metadata.tmp", folder(2)));
    fs::rename(draft.with_file_name(".metadata"), &draft).unwrap();
    fs::File::options().write(true).open(&draft).unwrap().set_len(5000).unwrap();
    fs::remove_file(feedbench.path("data/llama3-8b/feedbench-step2.json")).unwrap();
    feedbench.run(&small(0, 2)).assert_error(2, &["checkpoint 2", "half-written"]);
    assert_eq!(feedbench.record("clean data").metric("files"), 11.0);
    assert_eq!(fs::read_dir(feedbench.path("data")).unwrap().count(), 0);

    feedbench.record(&small(2, 0));
    fs::write(&draft, "a real job's").unwrap();
    feedbench.run("clean data");
    assert_eq!(fs::read_to_string(&draft).unwrap(), "a real job's");
}

#[test]
fn every_model_has_twelve_bytes_a_parameter_and_runs_scaled_on_null() {
    let feedbench = feedbench();
    for (model, ranks) in [("8b", 8.0), ("70b", 64.0), ("405b", 512.0), ("1t", 1024.0)] {
        let size =
            feedbench.record(&format!("checkpointing datasize -m llama3-{model} --layout pytorch"));
        assert_eq!(size.metric("files"), ranks + 1.0);
        size.assert_near("bytes", 12.0 * size.metric("parameters"), 1e-3);
    }
    let run = feedbench.record(
        "checkpointing run -m llama3-405b --data-dir null:// --scale 0.001 --num-processes-read 256 \
         --num-checkpoints-write 1 --num-checkpoints-read 1 \
         -p checkpoint.layout=pytorch checkpoint.time_between_checkpoints=0",
    );
    run.assert_near("write_bytes", 12.0 * 405_853_388_800.0 * 0.001, 1e-3);
    run.assert_near("read_bytes", run.metric("write_bytes"), 0.01);
}

#[test]
fn it_is_not_mlperfs_and_is_left_out_of_an_export() {
    let feedbench = feedbench();
    let run = feedbench.record(&small(1, 1));
    assert_eq!(run.json["conformance"]["parameters"], "custom");
    let departures = run.json["conformance"]["departures"].to_string();
    assert!(departures.contains("checkpoint.layout is pytorch, not deepspeed"));
    let export = feedbench.run("report results --format mlperf -o tree");
    assert!(export.stderr.contains("PyTorch's layout"), "{}", export.stderr);
    assert!(!feedbench.path("tree/whatif").exists());
}

#[test]
fn resharding_that_cannot_be_is_refused_with_its_cause() {
    let feedbench = feedbench();
    for (options, cause) in [
        ("--layout megatron", "deepspeed"),
        ("--num-processes-read 32", "needs --layout pytorch"),
        ("--layout pytorch --num-processes-read 0", "out of range"),
        ("--layout pytorch --num-processes-read 12", "a multiple of 8"),
        ("--layout pytorch --num-processes-read 16 --num-processes 8", "a subset"),
        ("--layout pytorch --num-processes-read 16 --num-checkpoints-read 0", "there are none"),
        ("--layout pytorch --num-processes-read 16 -p checkpoint.recovery_rank_shift=1", "shift"),
        ("--layout pytorch --num-processes 65536", "ranks x tensors"),
    ] {
        let run = format!("checkpointing run -m llama3-70b --data-dir data {options}");
        feedbench.run(&run).assert_error(2, &[cause]);
    }
}
