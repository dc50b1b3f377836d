use crate::{engines, feedbench};
use feedbench_testkit::Feedbench;
use rustix::process::Signal;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// Eight ranks of 1.4 MB, in transfers small enough that each file takes several.
const SMALL: &str = "checkpointing run -m llama3-8b --checkpoint-folder data --scale 1e-4 \
                     --params checkpoint.time_between_checkpoints=0 checkpoint.transfer_size=64k";

fn small(writes: u64, reads: u64) -> String {
    format!("{SMALL} --num-checkpoints-write {writes} --num-checkpoints-read {reads}")
}

fn optimizer(feedbench: &Feedbench, step: u64) -> PathBuf {
    feedbench.path(&format!(
        "data/llama3-8b/global_epoch1_step{step}/zero_pp_rank_5_mp_rank_0_optim_states.pt"
    ))
}

#[test]
fn a_scaled_405b_checkpoint_has_the_references_1544_files() {
    let feedbench = feedbench();
    let run = feedbench.record(
        "checkpointing run -m llama3-405b --data-dir data --scale 1e-5 --verify \
         --num-checkpoints-write 2 --num-checkpoints-read 1 -p checkpoint.time_between_checkpoints=0",
    );
    for step in [1, 2] {
        let folder = feedbench.path(&format!("data/llama3-405b/global_epoch1_step{step}"));
        let files: Vec<_> = fs::read_dir(&folder).unwrap().map(Result::unwrap).collect();
        assert_eq!(files.len(), 1544);
        let bytes: u64 = files.iter().map(|file| file.metadata().unwrap().len()).sum();
        assert_eq!(bytes as f64, run.metric("checkpoint_bytes"));
        let last = folder.join("zero_pp_rank_1_mp_rank_255_optim_states.pt");
        assert_eq!(last.metadata().unwrap().len(), 95_132);
        assert!(folder.join("layer_128-model_255_model_states.pt").exists());
    }
    run.assert_near("checkpoint_bytes", 5_682_508_791_808.0 * 1e-5, 1e-4);
    assert_eq!(run.json["ranks"].as_array().unwrap().len(), 512);
}

#[test]
fn every_engine_and_mode_reads_back_what_was_written() {
    let feedbench = feedbench();
    for engine in engines(&feedbench) {
        for mode in ["buffered", "direct"] {
            let way = format!(
                "checkpoint.recovery_rank_shift=1 --engine {engine} --io-mode {mode} --verify"
            );
            let run = feedbench.record(&format!("{} -p {way}", small(2, 3)));
            assert_eq!(run.metric("write_bytes"), 2.0 * run.metric("checkpoint_bytes"));
            assert_eq!(run.metric("read_bytes"), 3.0 * run.metric("checkpoint_bytes"));
            assert_eq!(run.json["histograms"]["fsync_latency"]["count"], 32);
        }
    }
}

#[test]
fn every_checkpoints_bytes_are_new_even_in_a_repeated_run() {
    let feedbench = feedbench();
    let mut blocks = std::collections::HashSet::new();
    for _ in 0..2 {
        feedbench.record(&small(2, 0));
        for step in [1, 2] {
            for file in fs::read_dir(optimizer(&feedbench, step).parent().unwrap()).unwrap() {
                let bytes = fs::read(file.unwrap().path()).unwrap();
                assert!(bytes.chunks_exact(4096).all(|block| blocks.insert(block[..32].to_vec())));
            }
        }
    }
    assert!(blocks.len() > 10_000);
}

#[test]
fn a_read_only_invocation_finds_a_flipped_byte() {
    let feedbench = feedbench();
    feedbench.record(&small(2, 0));
    let verify = format!("{} --verify", small(0, 2));
    assert!(feedbench.record(&verify).json["metrics"]["write_seconds"].is_null());
    let path = optimizer(&feedbench, 2);
    let byte = fs::read(&path).unwrap()[700_001];
    fs::File::options().write(true).open(&path).unwrap().write_all_at(&[!byte], 700_001).unwrap();
    feedbench
        .run(&verify)
        .assert_error(1, &["step2/zero_pp_rank_5_mp_rank_0_optim", "offset 700001 "]);
}

#[test]
fn keep_bounds_the_space_and_reads_take_what_is_left() {
    let feedbench = feedbench();
    let run = feedbench.record(&format!("{} --keep 2", small(5, 0)));
    let exists = [1, 2, 3, 4, 5].map(|step| optimizer(&feedbench, step).parent().unwrap().exists());
    assert_eq!(exists, [false, false, false, true, true]);
    assert!(run.json["conformance"]["departures"].to_string().contains("all_checkpoints_kept"));
    let read = feedbench.record(&format!("{} --verify", small(0, 3)));
    let steps: Vec<_> = read.json["phases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|p| p["metrics"]["step"].clone())
        .collect();
    assert_eq!(steps, [4, 5, 4]);
    let checks = read.json["conformance"]["checks"].as_array().unwrap();
    let outcome =
        |rule: &str| &checks.iter().find(|check| check["rule"] == rule).unwrap()["outcome"];
    assert!(outcome("all_checkpoints_kept") == "broken" && outcome("prompt_reads") == "kept");
    assert_eq!(feedbench.record("clean data").metric("files"), 2.0 * 17.0);
    assert_eq!(fs::read_dir(feedbench.path("data")).unwrap().count(), 0);
}

#[test]
fn a_missing_or_half_written_checkpoint_is_named() {
    let feedbench = feedbench();
    feedbench.run(&small(0, 1)).assert_error(2, &["checkpoint 1 ", "is missing"]);

    let slowly = format!("{} -p checkpoint.time_between_checkpoints=1", small(3, 0));
    let second = optimizer(&feedbench, 2);
    feedbench.signal_when(&slowly, Signal::KILL, || second.parent().unwrap().exists());
    feedbench.record(&small(0, 1));
    feedbench.run(&small(0, 3)).assert_error(2, &["checkpoint 2 ", "is half-written"]);

    fs::write(optimizer(&feedbench, 1), "cut").unwrap();
    feedbench
        .run(&small(0, 1))
        .assert_error(1, &["checkpoint 1 is not whole", "rank_5", "has 3 of its"]);
    fs::remove_file(optimizer(&feedbench, 1)).unwrap();
    feedbench.run(&small(0, 1)).assert_error(2, &["checkpoint 1 ", "lacks zero_pp_rank_5_"]);
    feedbench.run(&small(0, 1).replace("1e-4", "2e-4")).assert_error(2, &["--scale 0.0001, not"]);
}

#[test]
fn a_refusal_loses_neither_earlier_checkpoints_nor_a_users_files() {
    let feedbench = feedbench();
    feedbench.record(&small(1, 0));
    let huge = "checkpointing run -m llama3-8b --data-dir data --num-checkpoints-write 10000";
    feedbench
        .run(huge)
        .assert_error(2, &["not enough space", "10,000 checkpoints of 105 GiB", "--keep"]);
    fs::write(feedbench.path("data/llama3-8b/global_epoch1_step1/notes.txt"), "mine").unwrap();
    feedbench.run(&small(1, 0)).assert_error(2, &["did not make"]);
    feedbench.record(&format!("{} --verify", small(0, 1)));
}

#[test]
fn unrelated_folders_are_not_taken_for_mounts_of_one_namespace() {
    let feedbench = feedbench();
    let write = |dir: &str| small(1, 0).replace("folder data", &format!("folder {dir}"));
    for dir in ["data", "other"] {
        feedbench.record(&write(dir));
    }
    feedbench.run(&write("data --data-dir other")).assert_error(2, &["same namespace"]);
    for dir in ["data", "other"] {
        feedbench.record(&format!(
            "{} --verify",
            small(0, 1).replace("folder data", &format!("folder {dir}"))
        ));
    }
}

#[test]
fn short_memory_cuts_the_plan_and_a_lone_buffer_stalls() {
    let run = feedbench()
        .record(&format!("{} --buffer-memory 8m -p checkpoint.transfer_size=32m", small(1, 0)));
    assert_eq!(
        (&run.json["plan"]["transfer_bytes"], &run.json["plan"]["buffers"]),
        (&(1 << 20).into(), &1.into())
    );
    assert!(run.warns("transfer_cut") && run.metric("payload_stall_percent") > 0.0);
    assert!(run.json["conformance"]["departures"].to_string().contains("checkpoint.transfer_size"));
}

#[test]
fn checkpoints_of_another_program_are_read_but_never_replaced() {
    let feedbench = feedbench();
    feedbench.record(&small(1, 0));
    for note in [".feedbench.json", "feedbench-step1.json"] {
        fs::remove_file(feedbench.path("data/llama3-8b").join(note)).unwrap();
    }
    let read = feedbench.record(&small(0, 1));
    assert_eq!(read.metric("read_bytes"), read.metric("checkpoint_bytes"));
    feedbench.run(&small(1, 0)).assert_error(2, &["did not make"]);
}

#[test]
fn bad_options_name_what_would_do() {
    let feedbench = feedbench();
    for (arguments, advice) in [
        ("-m llama3-7b", "did you mean 'llama3-"),
        ("-m llama3-1t --num-processes 100", "1024 for the whole layout, 8 for a subset"),
        ("-m llama3-8b --scale 2", "--scale must be above 0 and at most 1"),
        ("-m llama3-8b --keep 0", "--keep: 0 is out of range"),
        ("-m llama3-8b --num-checkpoints-write 0 --num-checkpoints-read 0", "nothing to measure"),
        ("-m llama3-8b --num-checkpoints-read x", "--num-checkpoints-read: "),
        ("-m llama3-8b -p model.parallelism.pipeline=33", "give 1 to 32"),
        ("-p model.name=mine", "must be set: model.num_layers"),
    ] {
        feedbench
            .run(&format!("checkpointing run --data-dir data {arguments}"))
            .assert_error(2, &[advice]);
    }
}

#[test]
fn an_architecture_of_ones_own_comes_from_the_example_file() {
    let feedbench = feedbench();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/own-architecture.yaml");
    fs::copy(example, feedbench.path("own.yaml")).unwrap();
    let size = feedbench.record("checkpointing datasize -c own.yaml");
    // Mistral 7B's published count.
    assert_eq!(size.metric("parameters"), 7_241_732_096.0);
    assert_eq!(size.metric("files"), 2.0 + 8.0);
}

#[test]
fn a_time_between_failures_gives_the_interval_and_the_goodput_of_the_measured_times() {
    let feedbench = crate::feedbench();
    let run = "checkpointing run -m llama3-8b --data-dir null://?latency=20ms --scale 1e-5 \
               -p checkpoint.time_between_checkpoints=0 --num-checkpoints-write 1";
    let ended =
        feedbench.record(&format!("{run} --mtbf 1m --restart-time 6s --result-folder-name r"));
    let [write, read] = ["write_seconds", "read_seconds"].map(|name| ended.metric(name));
    let interval = (120.0 * write).sqrt();
    ended.assert_near("best_checkpoint_interval_seconds", interval, 1e-9);
    let useful = (54.0 - read - interval / 2.0) / 60.0 * interval / (interval + write);
    ended.assert_near("goodput_percent", 100.0 * useful, 1e-9);
    let page = std::fs::read_to_string(feedbench.path("results/r/report.html")).unwrap();
    assert!(page.contains("Goodput by interval") && page.contains("fail faster than it can save"));

    feedbench.run(&format!("{run} --mtbf 1h --num-checkpoints-read 0")).assert_error(2, &["both"]);
    feedbench.run(&format!("{run} --mtbf 5m --restart-time 10m")).assert_error(2, &["above"]);
    feedbench.run(&format!("{run} --restart-time 10m")).assert_error(2, &["--mtbf"]);
}
