//! A user's own folder, as such folders really are.

use crate::{READ_SMALL, engines, feedbench};
use feedbench_testkit::Feedbench;
use std::fs;

/// It has 48 images of 10,000 bytes, each with a caption of 100 and a label of 20, and clutter.
fn with_captioned_images() -> Feedbench {
    let feedbench = feedbench();
    let path = |name: &str| feedbench.path(&format!("data/{name}"));
    fs::create_dir_all(path(".git/objects")).unwrap();
    fs::create_dir(path("train")).unwrap();
    for image in 0..48 {
        for (extension, bytes) in [("jpg", 10_000), ("txt", 100), ("json", 20)] {
            fs::write(path(&format!("train/{image}.{extension}")), vec![7; bytes]).unwrap();
        }
    }
    for (name, text) in
        [(".git/objects/ab", "x"), (".DS_Store", "x"), ("train/._0.jpg", "x"), ("_SUCCESS", "")]
    {
        fs::write(path(name), text).unwrap();
    }
    std::os::unix::fs::symlink("train/3.jpg", path("latest.jpg")).unwrap();
    fs::hard_link(path("train/4.jpg"), path("train/copy.jpg")).unwrap();
    feedbench
}

const LEFT_OUT: &str = "Left out: 3 hidden, 1 empty, 2 reached again through a link";

#[test]
fn an_image_with_its_caption_is_one_sample_and_clutter_is_none() {
    let feedbench = with_captioned_images();
    for engine in engines(&feedbench) {
        let read =
            feedbench.record(&format!("{READ_SMALL} dataset.format=files --engine {engine}"));
        let figures = ["dataset_samples", "files_read", "read_bytes", "dataset_left_out"];
        assert_eq!(figures.map(|name| read.metric(name)), [48.0, 144.0, 48.0 * 10_120.0, 6.0]);
        assert_eq!(read.json["plan"]["dataset"]["record_bytes"], 10_120.0);
        assert!(read.stderr.contains(&format!("as 48 samples. {LEFT_OUT}.")), "{}", read.stderr);
    }
}

#[test]
fn a_search_counts_samples_and_not_their_files() {
    let search = with_captioned_images().record(
        "training search -m retinanet --data-dir data --duration 1s --max-accelerators 1 --no-diagnose \
         -p dataset.format=files reader.read_threads=1",
    );
    let samples = search.metric("samples_per_second");
    search.assert_near("read_bytes_per_second", samples * 10_120.0, 0.05);
    search.assert_near("files_per_second", samples * 3.0, 0.001);
    assert_eq!(search.metric("dataset_samples"), 48.0);
}

#[test]
fn the_rules_take_one_line_unless_they_are_required() {
    let feedbench = with_captioned_images();
    let run = format!("{READ_SMALL} dataset.format=files");
    let plain = feedbench.run(&run);
    assert!(plain.stdout.contains("rules: custom work, since"), "{}", plain.stdout);
    assert!(!plain.stdout.contains("train.epochs is") && !plain.stderr.contains("Departs"));
    let required = feedbench.run(&format!("{run} --require open"));
    assert!(required.stdout.contains("train.epochs is") && required.stderr.contains("Departs"));
}

#[test]
fn a_load_takes_each_file_once() {
    let load = with_captioned_images().record("dataset load --data-dir data --batch-size 48");
    assert_eq!((load.metric("dataset_files"), load.metric("read_bytes")), (144.0, 48.0 * 10_120.0));
    assert!(load.stderr.contains(LEFT_OUT), "{}", load.stderr);
}

#[test]
fn patterns_choose_among_the_files() {
    let feedbench = with_captioned_images();
    let own = format!("{READ_SMALL} dataset.format=files");
    let read = feedbench.record(&format!("{own} --include train --exclude *.json"));
    assert_eq!((read.metric("files_read"), read.metric("read_bytes")), (96.0, 48.0 * 10_100.0));
    let load = feedbench.record("dataset load --data-dir data --batch-size 48 --include *.txt");
    assert_eq!(load.metric("read_bytes"), 4800.0);
    feedbench
        .run(&format!("{own} --include *.png"))
        .assert_error(2, &["no files", "147 by --include"]);
    feedbench.run(&format!("{own} --exclude a[")).assert_error(2, &["--exclude 'a['", "unclosed"]);
    feedbench
        .run(&format!("{READ_SMALL} --include *.jpg"))
        .assert_error(2, &["dataset.format=files"]);
}
