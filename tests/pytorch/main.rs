//! `--loader pytorch` with the real PyTorch. `scripts/test pytorch` installs it.

mod checkpoints;
mod trace;

use feedbench_testkit::{Feedbench, run_tool};
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::process::Command;

const RUN: &str = "training run --data-dir data --loader pytorch";
/// Files of many sizes, of which two accelerators leave some unread.
const UNEVEN: &str = "-m unet3d --params dataset.num_files_train=47 \
                      dataset.record_length_bytes=300k dataset.record_length_bytes_stdev=100k \
                      reader.read_threads=2 reader.transfer_size=64k train.epochs=2";

fn with_dataset(shape: &str) -> Feedbench {
    let mut feedbench =
        Feedbench::new(env!("CARGO_BIN_EXE_feedbench"), env!("CARGO_TARGET_TMPDIR"));
    feedbench.record(&format!("training datagen --data-dir data {shape}"));
    fs::create_dir(feedbench.path("tmp")).unwrap();
    feedbench.launch_with(["env", "TMPDIR=tmp"]);
    feedbench
}

/// The loaders and their workers that this test's feedbench started.
fn loaders(feedbench: &Feedbench) -> Vec<Pid> {
    let script = feedbench.path("tmp").canonicalize().unwrap().display().to_string();
    let processes = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
        let command = fs::read_to_string(entry.path().join("cmdline")).ok()?;
        command.contains(&script).then_some(())?;
        Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)
    });
    processes.collect()
}

fn assert_nothing_is_left(feedbench: &Feedbench) {
    assert_eq!(fs::read_dir(feedbench.path("tmp")).unwrap().count(), 0);
    // Killed workers take a moment to go.
    let is_clear = || loaders(feedbench).is_empty();
    assert!((0..600).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        is_clear()
    }));
}

#[test]
fn it_reads_the_files_that_the_native_loader_reads_and_states_its_cost() {
    let feedbench = with_dataset(UNEVEN);
    let job = format!("{UNEVEN} train.computation_time=1ms --num-accelerators 2");
    let native = feedbench.record(&format!("training run --data-dir data {job}"));
    let version = "import torch; print(torch.__version__)";
    let version = run_tool(Command::new("python3").args(["-c", version]));
    for mode in ["direct", "buffered"] {
        let read = feedbench.record(&format!("{RUN} {job} --io-mode {mode}"));
        assert_eq!(read.metric("files_read"), 2.0 * 42.0);
        assert_eq!(read.metric("read_bytes"), native.metric("read_bytes"));
        assert!(!read.warns("page_cache"), "{}", read.stderr);
        let engine = &read.json["hosts"][0]["engine"];
        assert!(engine["reason"].as_str().unwrap().ends_with(version.trim()));
        assert!(read.metric("cpu_seconds_per_gib") > native.metric("cpu_seconds_per_gib"));
        let departures = read.json["conformance"]["departures"].as_array().unwrap();
        assert!(departures.iter().any(|departure| departure["rule"] == "usual_loader"));
        assert_nothing_is_left(&feedbench);
    }
}

#[test]
fn workers_share_files_of_many_samples_without_reading_any_twice() {
    let shape = "-m resnet50 --params dataset.num_files_train=5 dataset.num_samples_per_file=14 \
                 dataset.record_length_bytes=30000 reader.batch_size=10 reader.read_threads=3 \
                 train.epochs=1 train.computation_time=1ms";
    let feedbench = with_dataset(shape);
    let files = fs::read_dir(feedbench.path("data/resnet50/train")).unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    let buffered = feedbench.record(&format!("{RUN} {shape} --io-mode buffered"));
    assert_eq!((buffered.metric("read_bytes"), buffered.metric("files_read")), (bytes as f64, 5.0));
    feedbench.record(&format!("{RUN} {shape}")).assert_near("read_bytes", bytes as f64, 0.2);
}

#[test]
fn an_image_and_its_caption_are_read_as_one_sample() {
    let feedbench = Feedbench::new(env!("CARGO_BIN_EXE_feedbench"), env!("CARGO_TARGET_TMPDIR"));
    fs::create_dir(feedbench.path("data")).unwrap();
    for image in 0..12 {
        for (extension, bytes) in [("jpg", 10_000), ("txt", 100)] {
            fs::write(feedbench.path(&format!("data/{image}.{extension}")), vec![7; bytes])
                .unwrap();
        }
    }
    let read = feedbench.record(&format!(
        "{RUN} -m retinanet --io-mode buffered --params dataset.format=files reader.batch_size=3 \
         reader.read_threads=2 train.epochs=1 train.computation_time=1ms"
    ));
    let figures = ["dataset_samples", "files_read", "read_bytes"];
    assert_eq!(figures.map(|name| read.metric(name)), [12.0, 24.0, 12.0 * 10_100.0]);
}

#[test]
fn a_run_that_is_cut_short_leaves_no_batch_to_the_next() {
    let feedbench = with_dataset(UNEVEN);
    // Each run ends while its workers are still starting, with its first batch asked for.
    let cut = feedbench.record(&format!("{RUN} {UNEVEN} --runs 3 --duration 1ms"));
    let phases = cut.json["phases"].as_array().unwrap();
    let epochs: Vec<_> = phases.iter().filter(|phase| phase["kind"] == "epoch").collect();
    assert_eq!(epochs.len(), 4);
    for figures in epochs.iter().map(|epoch| &epoch["metrics"]) {
        assert_eq!(figures["files_read"], 7 * figures["steps"].as_u64().unwrap());
    }
}

#[test]
fn a_cut_file_fails_the_run_by_name() {
    let feedbench = with_dataset(UNEVEN);
    for index in 1..47 {
        fs::write(feedbench.path(&format!("data/unet3d/train/img_{index:02}_of_47.npz")), "cut")
            .unwrap();
    }
    let failed = feedbench.run(&format!("{RUN} {UNEVEN} --json"));
    failed.assert_error(1, &["_of_47.npz", "it has 3 bytes"]);
    assert_eq!(failed.json["status"], "failed");
    assert_nothing_is_left(&feedbench);
}

#[test]
fn an_interrupt_or_a_killed_worker_ends_the_run_and_all_its_processes() {
    let feedbench = with_dataset(UNEVEN);
    let run = format!("{RUN} {UNEVEN} train.computation_time=0.5 train.epochs=100 --json");
    let has_workers = || loaders(&feedbench).len() == 3;
    let interrupted = feedbench.signal_when(&run, Signal::INT, has_workers);
    assert_eq!((interrupted.code, &interrupted.json["status"]), (Some(130), &"interrupted".into()));
    assert_nothing_is_left(&feedbench);

    let kill_last = |_| kill_process(*loaders(&feedbench).last().unwrap(), Signal::KILL).unwrap();
    feedbench.meddle_when(&run, has_workers, kill_last).assert_error(1, &["python3 ended"]);
    assert_nothing_is_left(&feedbench);
}

#[test]
fn a_python_without_pytorch_is_named() {
    let feedbench = with_dataset(UNEVEN);
    run_tool(
        Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(feedbench.path("bare")),
    );
    feedbench
        .run(&format!("{RUN} {UNEVEN} --python bare/bin/python"))
        .assert_error(2, &["No module named 'torch'", "--python"]);
}
