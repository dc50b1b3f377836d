//! Shards, tokens and weights beside their real loaders, on a loop device whose bytes are counted.
//! `scripts/test pytorch` installs those loaders.

mod weights;

use feedbench_host::page_cache;
use feedbench_testkit::{Disk, Ended, Feedbench, run_tool};
use serde_json::{Value, json};
use std::process::Command;

/// In sectors. It is set so that the samples' surroundings seldom meet, whatever the default is.
const READ_AHEAD: &str = "256";

struct Scene {
    feedbench: Feedbench,
    disk: Disk,
}

impl Scene {
    fn new(mib: u64) -> Self {
        let disk = Disk::ext4(mib);
        run_tool(Command::new("blockdev").args(["--setra", READ_AHEAD, disk.node()]));
        let binary = env!("CARGO_BIN_EXE_feedbench");
        Self { feedbench: Feedbench::new(binary, env!("CARGO_TARGET_TMPDIR")), disk }
    }

    fn training(&self, arguments: &str) -> Ended {
        self.feedbench.record(&format!("training {arguments} --data-dir {}", self.disk.mount))
    }

    fn python(&self, command: &str, arguments: &[&str]) -> Value {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/loaders/real_loaders.py");
        let mut python = Command::new("python3");
        python.args([script, command]).arg(self.disk.mount.path()).args(arguments);
        serde_json::from_str(&run_tool(python.current_dir(self.feedbench.path("")))).unwrap()
    }

    /// Returns the work's outcome, and the bytes that it read from the device with a cold cache.
    fn cold<T>(&self, work: impl FnOnce() -> T) -> (T, f64) {
        run_tool(Command::new("sync").arg("--file-system").arg(self.disk.mount.path()));
        for entry in walkdir::WalkDir::new(self.disk.mount.path()) {
            page_cache::evict(entry.unwrap().path()).unwrap();
        }
        let before = self.disk.traffic().0;
        let outcome = work();
        (outcome, self.disk.traffic().0 - before)
    }
}

#[track_caller]
fn assert_within_5_percent(subject: &str, ours: f64, real: f64) {
    println!("{subject}: feedbench {ours} bytes, the real loader {real}, ratio {:.4}", ours / real);
    assert!((ours / real - 1.0).abs() <= 0.05, "{subject}: {ours} bytes against {real}");
}

#[test]
fn webdataset_loads_our_shards_with_as_many_bytes_from_the_device() {
    let scene = Scene::new(128);
    let shape = "-m videomae --params dataset.num_files_train=6 dataset.num_samples_per_file=10";
    scene.training(&format!("datagen {shape}"));
    let (loaded, real) = scene.cold(|| scene.python("load_shards", &[]));
    assert_eq!(loaded, json!({"samples": 60, "keys": 60, "sizes": [1_500_000]}));
    for mode in ["direct", "buffered"] {
        let pace = "reader.batch_size=5 reader.read_threads=2 train.computation_time=0";
        let run = format!("run --no-diagnose --io-mode {mode} {shape} {pace}");
        let (_, ours) = scene.cold(|| scene.training(&run));
        assert_within_5_percent(&format!("shards, {mode}"), ours, real);
    }
}

#[test]
fn we_read_the_shards_that_webdataset_wrote() {
    let scene = Scene::new(64);
    let written = scene.python("write_shards", &[]);
    let run = "run -m videomae --no-diagnose --io-mode buffered --params dataset.format=webdataset \
               reader.batch_size=7 train.computation_time=0";
    let (read, _) = scene.cold(|| scene.training(run));
    assert_eq!(read.metric("dataset_samples"), 200.0);
    assert_eq!(Some(read.metric("read_bytes")), written["bytes"].as_f64());
    assert!(!read.warns("page_cache"), "{}", read.stderr);
}

#[test]
fn numpy_opens_our_tokens_by_their_index_and_we_read_what_it_wrote() {
    let scene = Scene::new(64);
    scene.training(
        "datagen -m llama3-8b --params dataset.num_files_train=2 dataset.num_samples_per_file=100",
    );
    let opened = scene.python("open_tokens", &[]);
    assert_eq!(opened, json!({"documents": 2 * 820, "tokens": 2 * 819_201}));
    scene.feedbench.record(&format!("clean {}", scene.disk.mount));

    let written = scene.python("write_tokens", &[]);
    let tokens = written["tokens"].as_array().unwrap().iter().map(|it| it.as_u64().unwrap());
    let samples: u64 = tokens.map(|tokens| (tokens - 1) / 1024).sum();
    let run = "run -m llama3-8b --no-diagnose --params dataset.format=tokens \
               dataset.sequence_length=1024 reader.batch_size=1 train.computation_time=0";
    let (read, from_device) = scene.cold(|| scene.training(run));
    // The three files are taken to hold the same number of samples, which leaves out up to two.
    let samples = samples - samples % 3;
    assert_eq!(read.metric("dataset_samples"), samples as f64);
    assert_eq!(read.metric("read_bytes"), (samples * 1025 * 2) as f64);
    // A sample meets three or four ends of documents of 300 tokens. Though the files would soon
    // be in the page cache, each of its reads must reach the device.
    let reads = read.json["histograms"]["read_latency"]["count"].as_u64().unwrap();
    assert_eq!(reads, 4 * samples);
    assert!(from_device > (reads * 4096) as f64, "{from_device}");
}

#[test]
fn a_mapping_reads_as_many_bytes_from_the_device_as_numpys_for_the_same_samples() {
    // Each case has 36 or 108 reads, whose surroundings cover under 2% of the file.
    for (document_tokens, reads_each, batch) in [(0, 1, 12), (1000, 9, 4)] {
        let mut scene = Scene::new(1100);
        let shape = format!(
            "-m llama3-8b --params dataset.num_files_train=1 dataset.num_samples_per_file=30000 \
             dataset.document_length={document_tokens}"
        );
        scene.training(&format!("datagen {shape}"));
        // The run ends in its first step, when one worker has read that batch and two more.
        let run = format!(
            "run --no-diagnose --duration 1s {shape} reader.batch_size={batch} \
             reader.read_threads=1 train.computation_time=1s"
        );
        let (mapped, ours) = scene.cold(|| scene.training(&run));
        let samples = 3 * batch;
        assert_eq!(mapped.metric("read_bytes"), (samples * 8193 * 4) as f64);

        // The same seed gives the same places by calls, where strace can see them.
        // With -z it prints a call only once that has ended, and so never in two pieces.
        let strace = "strace --follow-forks --decode-fds=path -s0 -z -e trace=pread64 -o trace";
        scene.feedbench.launch_with(strace.split(' '));
        scene.training(&format!("{run} --engine threads --io-mode buffered"));
        let arguments = ["trace", &samples.to_string(), &reads_each.to_string()];
        let (loaded, real) = scene.cold(|| scene.python("load_tokens", &arguments));
        assert_eq!(loaded["tokens"], samples * 8193);
        assert_within_5_percent(&format!("tokens, {reads_each} reads a sample"), ours, real);
        if document_tokens > 0 {
            let arguments = [&samples.to_string(), "8192"];
            let (loaded, real) = scene.cold(|| scene.python("load_documents", &arguments));
            assert_eq!(loaded["tokens"], samples * 8193);
            let of_data = real - loaded["index_bytes"].as_f64().unwrap();
            assert_within_5_percent("tokens, beside shuffled documents", ours, of_data);
        }
    }
}
