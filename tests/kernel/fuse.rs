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
        // A lookup, an open and a read for each file, and a few to find the dataset.
        let trips = mount.round_trips();
        assert!((3 * 768..3 * 768 + 20).contains(&trips), "{engine}: {trips}");
        assert!(run.metric("open_latency_p50_seconds") >= 0.040 && run.warns("unverified"));
    }
}

#[test]
fn short_reads_are_resumed() {
    let feedbench = with_dataset(48);
    for engine in ENGINES {
        let mount = SlowMount::new(
            &feedbench.path("data"),
            Behaviour { longest_read: Some(5000), ..Behaviour::default() },
        );
        let run = feedbench.record(&read(&mount, 48, &format!("--verify --engine {engine}")));
        assert_eq!(run.metric("read_bytes"), 48.0 * 40_000.0);
    }
}

#[test]
fn a_hung_server_ends_in_a_failed_record() {
    let (feedbench, stall) = (with_dataset(48), Duration::from_secs(9));
    let in_a_read = Behaviour { stalled_read: Some(("img_33", stall)), ..Behaviour::default() };
    let before_the_run =
        Behaviour { stalled_lookup: Some(("retinanet", stall)), ..Behaviour::default() };
    for (behaviour, engine, named) in [
        (&in_a_read, "threads", "img_33_of_48.jpeg did not answer"),
        (&in_a_read, "io-uring", "img_33_of_48.jpeg did not answer"),
        (&before_the_run, "auto", "the storage did not answer"),
    ] {
        let mount = SlowMount::new(&feedbench.path("data"), behaviour.clone());
        let failed =
            feedbench.run(&read(&mount, 48, &format!("--io-timeout 1s --json --engine {engine}")));
        failed.assert_error(1, &[named, "--io-timeout"]);
        assert_eq!(failed.json["status"], "failed");
    }
}

#[test]
fn a_disk_that_fills_on_the_way_leaves_a_dataset_that_can_be_finished() {
    let feedbench = feedbench();
    std::fs::create_dir(feedbench.path("data")).unwrap();
    let behaviour = Behaviour { failing_write: Some("img_40"), ..Behaviour::default() };
    let mount = SlowMount::new(&feedbench.path("data"), behaviour);
    let failed = feedbench.run(&retinanet("datagen", mount.path().display(), 48));
    failed.assert_error(1, &["img_40_of_48.jpeg", "No space left", "free some space"]);
    assert!(feedbench.record(&retinanet("datagen", "data", 48)).metric("files_kept") > 0.0);
    feedbench.record(&format!("{} {FLAT_OUT} --verify", retinanet("run", "data", 48)));
}
