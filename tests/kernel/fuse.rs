//! A FUSE mount in the part of a network filesystem.

use crate::{feedbench, retinanet};
use feedbench_testkit::{Behaviour, Feedbench, SlowMount};
use std::time::Duration;

const FLAT_OUT: &str = "train.epochs=1 train.computation_time=0";
const ENGINES: [&str; 2] = ["threads", "io-uring"];

fn with_dataset(files: u64) -> Feedbench {
    let feedbench = feedbench();
    feedbench.record(&format!(
        "{} dataset.record_length_bytes=40000",
        retinanet("datagen", "data", files)
    ));
    feedbench
}

fn read(mount: &SlowMount, files: u64, more: &str) -> String {
    format!("{} {FLAT_OUT} {more}", retinanet("run", mount.path().display(), files))
}

#[test]
fn the_server_sees_all_the_concurrency_of_the_plan() {
    let feedbench = with_dataset(768);
    for engine in ENGINES {
        let behaviour = Behaviour { latency: Duration::from_millis(20), ..Behaviour::default() };
        let mount = SlowMount::new(&feedbench.path("data"), behaviour);
        let run = feedbench.record(&read(
            &mount,
            768,
            &format!("reader.files_in_flight=12 --engine {engine}"),
        ));
        assert_eq!(mount.most_at_once(), 8 * 12, "{engine}");
        // A lookup, an open and a read for each file, and a few to find the dataset. Afterwards
        // eight files are opened to look for them in the page cache.
        let trips = mount.round_trips() - 8;
        assert!((3 * 768..3 * 768 + 20).contains(&trips), "{engine}: {trips}");
        assert!(run.metric("open_latency_p50_seconds") >= 0.040 && run.warns("unverified"));
        assert_eq!(run.json["evidence"][0]["page_cache_percent"], 0.0);
    }
}

#[test]
fn slow_raw_reads_count_for_no_more_than_the_server_allows() {
    let feedbench = feedbench();
    feedbench.record("io run file.bin --size 4m --duration 0.1 --warm-up 0");
    for engine in ["psync", "io-uring"] {
        let behaviour = Behaviour { latency: Duration::from_millis(25), ..Behaviour::default() };
        let mount = SlowMount::new(&feedbench.path(""), behaviour);
        // Reads complete together after about 25 and 50 ms, so a time of 38 ms holds both waves.
        let run = feedbench.record(&format!(
            "io run {}/file.bin --engine {engine} --queue-depth 16 --warm-up 0.024 --duration 0.038",
            mount.path().display()
        ));
        let limit = 16.0 / 0.025;
        assert!(run.metric("iops") <= 1.02 * limit, "{engine}: {}", run.metric("iops"));
    }
}

#[test]
fn a_raw_target_is_sampled_with_several_reads_at_a_time() {
    let feedbench = feedbench();
    let half_filled = [[1, 2].repeat(4 << 20), vec![0; 8 << 20]].concat();
    std::fs::write(feedbench.path("file.bin"), half_filled).unwrap();
    for engine in ["psync", "io-uring"] {
        let behaviour = Behaviour { latency: Duration::from_millis(25), ..Behaviour::default() };
        let mount = SlowMount::new(&feedbench.path(""), behaviour);
        let run = feedbench.record(&format!(
            "io run {}/file.bin --engine {engine} --queue-depth 1 --warm-up 0 --duration 0.1",
            mount.path().display()
        ));
        assert!(mount.most_at_once() > 1, "{engine}");
        // The run itself has time for five reads, and for more if it is stopped late.
        let reads = mount.read_bytes() / 4096;
        assert!((256..256 + 20).contains(&reads), "{engine}: {reads}");
        // The bound is five deviations of 256 samples.
        let filled = run.json["devices"][0]["filled_percent"].as_f64().unwrap();
        assert!((filled - 50.0).abs() < 16.0, "{engine}: {filled}");
    }
}

#[test]
fn an_eviction_that_takes_longer_than_the_io_timeout_is_no_stall() {
    let feedbench = feedbench();
    let shape = "-m dlrm -p dataset.num_files_train=640 dataset.num_samples_per_file=10 \
                 dataset.parquet.row_group_size=5 reader.batch_size=10";
    feedbench.record(&format!("training datagen --data-dir data {shape}"));
    // Sixteen threads look up and open the files, which takes them 8 s.
    let behaviour = Behaviour { latency: Duration::from_millis(100), ..Behaviour::default() };
    let mount = SlowMount::new(&feedbench.path("data"), behaviour);
    let run = feedbench.record(&format!(
        "training run --data-dir {} --io-mode buffered --io-timeout 2s --duration 1s {shape}",
        mount.path().display()
    ));
    assert!(run.json["elapsed_seconds"].as_f64() > Some(8.0));
}
