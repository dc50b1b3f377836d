//! Checkpoints during training: the flags, DLIO's keys, and what is left on the storage.

use crate::{READ_SMALL, feedbench, with_small_dataset};
use std::fs;

/// After the second and the fourth of the four steps.
const TWICE: &str = "--checkpoint llama3-8b --checkpoint-scale 1e-5 --checkpoint-every 2ms";
/// Of Llama 3 8B, by the reference's formula.
const LLAMA_8B_BYTES: f64 = 112_425_623_552.0;
/// PyTorch saves a weight and its two moments, of 4 bytes each.
const IN_PYTORCHS_LAYOUT: f64 = 12.0 * 8_030_261_248.0;

#[test]
fn checkpoints_of_either_mode_and_layout_are_written_and_removed() {
    let feedbench = with_small_dataset();
    for (more, bytes) in [
        ("", LLAMA_8B_BYTES),
        ("--checkpoint-mode async", LLAMA_8B_BYTES),
        ("--checkpoint-layout pytorch --mtbf 1h", IN_PYTORCHS_LAYOUT),
    ] {
        let run = feedbench.record(&format!("{READ_SMALL} {TWICE} {more}"));
        assert_eq!(run.metric("checkpoints_written"), 2.0, "{more}");
        run.assert_near("write_bytes", 2e-5 * bytes, 0.01);
        assert_eq!(run.metric("read_bytes"), 96.0 * 10_000.0);
        assert!(run.metric("checkpoint_durable_seconds") >= run.metric("checkpoint_write_seconds"));
        assert_eq!(fs::read_dir(feedbench.path("data")).unwrap().count(), 1, "only the dataset");
        assert_eq!(run.json["conformance"]["parameters"], "custom");
    }
}

#[test]
fn the_summary_and_the_page_show_the_stall_the_timeline_and_the_goodput() {
    let feedbench = with_small_dataset();
    let run = feedbench.run(&format!("{READ_SMALL} {TWICE} --mtbf 1h --result-folder-name one"));
    for words in ["of stall", "until durable", "during checkpoints", "Young's interval"] {
        assert!(run.stdout.contains(words), "{words}: {}{}", run.stdout, run.stderr);
    }
    let page = fs::read_to_string(feedbench.path("results/one/report.html")).unwrap();
    assert!(page.contains("Checkpoints over time") && page.contains("Goodput by interval"));
}

#[test]
fn dlios_keys_say_when_and_how_much() {
    let feedbench = with_small_dataset();
    let run = |keys: &str| {
        let text = format!(
            "workflow: {{checkpoint: True}}\nmodel: {{model_size: 5000}}\ncheckpoint: {{{keys}}}"
        );
        fs::write(feedbench.path("w.yaml"), text).unwrap();
        let pace = "train.epochs=6 reader.batch_size=24 -c w.yaml";
        feedbench.record(&format!("{READ_SMALL} {pace}")).json["metrics"]["write_bytes"].as_f64()
    };
    assert_eq!(run("fsync: True"), Some(6.0 * 5000.0));
    assert_eq!(run("checkpoint_after_epoch: 3, epochs_between_checkpoints: 2"), Some(2.0 * 5000.0));
    // DLIO counts anew in each epoch, so the fourth step does not count towards the next one.
    assert_eq!(run("steps_between_checkpoints: 3"), Some(6.0 * 5000.0));
    assert_eq!(run("checkpoint_after_epoch: 7"), None);
}

#[test]
fn your_own_files_get_no_checkpoint_among_them() {
    let feedbench = with_small_dataset();
    let own = format!("{READ_SMALL} dataset.format=files {TWICE}")
        .replace("dir data", "dir data/retinanet/train");
    feedbench.run(&own).assert_error(2, &["--checkpoint-dir"]);
    let run = feedbench.record(&format!("{own} --checkpoint-dir elsewhere"));
    assert_eq!(run.metric("checkpoints_written"), 2.0);
    assert_eq!(fs::read_dir(feedbench.path("data/retinanet/train")).unwrap().count(), 96);
}

#[test]
fn a_search_writes_one_in_each_trial_whose_reads_hold() {
    let search = feedbench().record(
        "training search -m retinanet --data-dir null:// --max-accelerators 2 --duration 1 \
         -p metric.au=0.5 --checkpoint llama3-8b --checkpoint-every 1 --checkpoint-mode async \
         --checkpoint-stage-time 0.25 --mtbf 1h",
    );
    let trials = search.json["trials"].as_array().unwrap();
    let with_one =
        trials.iter().filter(|trial| trial["metrics"]["checkpoint_stall_seconds"] == 0.25);
    assert_eq!(search.metric("checkpoints_written"), with_one.count() as f64);
    // The interval is 21 steps of 47.55 ms.
    assert!(search.metric("au_percent") <= 100.0 * 0.99855 / (0.99855 + 0.25) + 1e-6);
    assert!(search.metric("goodput_percent") > 0.0);
}

#[test]
fn bad_input_is_named() {
    let feedbench = with_small_dataset();
    for (flags, cause) in [
        ("--checkpoint llama3-8b", "--checkpoint-every"),
        ("--checkpoint-every 1m", "needs --checkpoint"),
        ("--mtbf 1h", "needs --checkpoint"),
        ("--checkpoint llama-8b --checkpoint-every 2ms", "llama3-8b"),
        ("--checkpoint llama3-8b --checkpoint-every 100us", "shorter than a step"),
        (
            "--checkpoint llama3-8b --checkpoint-every 2ms --checkpoint-mode async",
            "shorter than staging",
        ),
        ("--checkpoint llama3-8b --checkpoint-every 10m", "no checkpoint would be due"),
        ("checkpoint.steps_between_checkpoints=9999 --checkpoint llama3-8b", "would be due"),
        ("--checkpoint llama3-8b --checkpoint-every 2ms --checkpoint-stage-time 1ms", "async"),
        ("workflow.checkpoint=true checkpoint.steps_between_checkpoints=0", "out of range"),
        ("workflow.checkpoint=true --checkpoint-layout pytorch", "one file"),
    ] {
        feedbench.run(&format!("{READ_SMALL} {flags}")).assert_error(2, &[cause]);
    }
    let huge = "--checkpoint llama3-1t --checkpoint-every 2ms -p model.num_layers=4000";
    feedbench.run(&format!("{READ_SMALL} {huge}")).assert_error(2, &["--checkpoint-scale"]);
}

const ON_NOTHING: &str = "training run -m retinanet --data-dir null:// --num-accelerators 2 \
    -p train.computation_time=0.02 reader.batch_size=2 --checkpoint llama3-8b";
/// A write takes at least three requests in a row, and so 1.2 s.
const SLOW_WRITES: &str = "--checkpoint-scale 1e-5 --checkpoint-dir null://?latency=400ms \
    --checkpoint-every 0.4 --duration 0.7";

#[test]
fn a_dry_run_refuses_what_the_run_would() {
    let command = format!("{ON_NOTHING} --duration 5m --checkpoint-every 10m --dry-run");
    feedbench().run(&command).assert_error(2, &["no checkpoint would be due"]);
}

#[test]
fn a_checkpoint_that_outlasts_its_run_is_finished_before_the_next() {
    let record = feedbench().record(&format!("{ON_NOTHING} {SLOW_WRITES} --runs 2"));
    assert_eq!(record.metric("checkpoints_written"), 3.0);
    // With the one before still unfinished, the stall would be longer than the write by its rest.
    let waited =
        record.metric("checkpoint_stall_seconds") - record.metric("checkpoint_write_seconds");
    assert!(waited < 0.8, "{waited}");
    assert_eq!(record.metric("au_during_checkpoint_percent"), 0.0);
}

#[test]
fn a_drain_without_reads_beside_it_gives_no_figure() {
    let command = format!("{ON_NOTHING} {SLOW_WRITES} --checkpoint-mode async --mtbf 1h");
    let record = feedbench().record(&command);
    assert_eq!(record.metric("checkpoints_written"), 1.0);
    for name in ["checkpoint_write_seconds", "au_during_checkpoint_percent", "goodput_percent"] {
        assert!(record.json["metrics"][name].is_null(), "{name}");
    }
}
