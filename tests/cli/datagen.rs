use crate::{READ_SMALL, SMALL, feedbench, small_file, with_small_dataset};
use rustix::process::Signal;
use std::fs;
use std::path::Path;

fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<String> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn retinanet_has_the_references_layout_and_size() {
    let feedbench = feedbench();
    let made = feedbench.record(
        "training datagen -m retinanet --data-dir data \
         --params dataset.num_files_train=25 dataset.num_subfolders_train=10",
    );
    assert_eq!((made.metric("files"), made.metric("bytes")), (25.0, 25.0 * 322_624.0));
    let folder = feedbench.path("data/retinanet");
    assert_eq!(names_in(&folder), [".feedbench.json", "feedbench-manifest.json", "train", "valid"]);
    assert_eq!(
        names_in(folder.join("train/03")),
        ["img_03_of_25.jpeg", "img_13_of_25.jpeg", "img_23_of_25.jpeg"]
    );
    assert_eq!(fs::metadata(folder.join("train/03/img_13_of_25.jpeg")).unwrap().len(), 322_624);
}

#[test]
fn a_killed_datagen_resumes_into_a_dataset_that_verifies() {
    let feedbench = feedbench();
    let datagen = "training datagen -m unet3d --data-dir data --num-processes 4 --params \
                   dataset.num_files_train=210 dataset.record_length_bytes=3m \
                   dataset.record_length_bytes_stdev=1m";
    let begun = feedbench.path("data/unet3d/train/img_020_of_210.npz");
    feedbench.signal_when(datagen, Signal::KILL, || begun.exists());
    let read = "training run -m unet3d --data-dir data --verify --params train.epochs=1 train.computation_time=0";
    feedbench.run(read).assert_error(2, &["unfinished", "datagen"]);

    let resumed = feedbench.record(datagen);
    assert!((16.0..210.0).contains(&resumed.metric("files_kept")));
    assert!(resumed.metric("write_bytes") < resumed.metric("bytes"));
    assert_eq!(feedbench.record(read).metric("read_bytes"), resumed.metric("bytes"));
}

#[test]
fn datagen_mends_missing_and_short_files_and_no_others() {
    let feedbench = with_small_dataset();
    fs::remove_file(small_file(&feedbench, 5)).unwrap();
    fs::File::options().write(true).open(small_file(&feedbench, 6)).unwrap().set_len(5).unwrap();
    let mended = feedbench.record(SMALL);
    assert_eq!((mended.metric("files_kept"), mended.metric("write_bytes")), (94.0, 20_000.0));
    feedbench.record(&format!("{READ_SMALL} --verify"));
}

#[test]
fn datagen_leaves_other_data_alone() {
    let feedbench = with_small_dataset();
    let before = fs::read(small_file(&feedbench, 0)).unwrap();
    feedbench
        .run(&format!("{SMALL} --seed 9"))
        .assert_error(2, &["other settings", "feedbench clean"]);
    assert_eq!(fs::read(small_file(&feedbench, 0)).unwrap(), before);

    fs::create_dir(feedbench.path("data/unet3d")).unwrap();
    fs::write(feedbench.path("data/unet3d/thesis.txt"), "mine").unwrap();
    let refused =
        feedbench.run("training datagen -m unet3d --data-dir data -p dataset.num_files_train=1");
    refused.assert_error(2, &["did not make"]);
    assert_eq!(names_in(feedbench.path("data/unet3d")), ["thesis.txt"]);
}

#[test]
fn datagen_replaces_neither_a_users_file_nor_a_link_to_one() {
    let feedbench = with_small_dataset();
    let precious = feedbench.path("precious");
    let sample = small_file(&feedbench, 7);
    fs::write(&precious, "mine").unwrap();
    let plants: [fn(&Path, &Path) -> std::io::Result<()>; 3] = [
        |from, to| std::os::unix::fs::symlink(from, to),
        |from, to| fs::hard_link(from, to),
        |from, to| fs::copy(from, to).map(drop),
    ];
    for plant in plants {
        fs::remove_file(&sample).unwrap();
        plant(&precious, &sample).unwrap();
        feedbench.run(SMALL).assert_error(2, &["img_07_of_96.jpeg is not what feedbench wrote"]);
        assert_eq!([&precious, &sample].map(|path| fs::read(path).unwrap()), [b"mine"; 2]);
    }
    fs::remove_file(&sample).unwrap();
    assert_eq!(feedbench.record(SMALL).metric("files_kept"), 95.0);
}

#[test]
fn clean_removes_only_what_feedbench_made() {
    let feedbench = with_small_dataset();
    feedbench.record("training datagen -m cosmoflow --data-dir data -p dataset.num_files_train=2");
    fs::create_dir_all(feedbench.path("data/photos/train")).unwrap();
    let mine = [
        "data/photos/train/img_00_of_96.jpeg",
        "data/retinanet/train/img_96_of_96.jpeg",
        "data/retinanet/notes",
    ];
    mine.iter().for_each(|name| fs::write(feedbench.path(name), "mine").unwrap());

    // Each dataset has a manifest, and each TFRecord an index.
    assert_eq!(feedbench.record("clean data --dry-run").metric("files"), 97.0 + 5.0);
    assert!(small_file(&feedbench, 0).exists());
    assert_eq!(feedbench.record("clean data").metric("files"), 97.0 + 5.0);
    assert_eq!(names_in(feedbench.path("data")), ["photos", "retinanet"]);
    assert_eq!(names_in(feedbench.path("data/retinanet/train")), ["img_96_of_96.jpeg"]);
    assert!(mine.iter().all(|name| feedbench.path(name).exists()));
    assert!(feedbench.run("clean data").stdout.starts_with("Nothing"));
}

#[test]
fn a_dataset_in_use_is_not_cleaned() {
    let feedbench = with_small_dataset();
    let marker = fs::File::open(feedbench.path("data/retinanet/.feedbench.json")).unwrap();
    marker.lock_shared().unwrap();
    feedbench.run("clean data").assert_error(2, &["another feedbench"]);
    feedbench.record(READ_SMALL);
}

#[test]
fn a_dry_run_touches_nothing() {
    let feedbench = feedbench();
    let planned = feedbench.record("training datagen -m retinanet --data-dir data --dry-run");
    assert_eq!(planned.metric("bytes"), 1_170_301.0 * 322_624.0);
    feedbench.record("training run -m unet3d --data-dir data --dry-run");
    feedbench.record("training search -m unet3d --data-dir data --dry-run");
    feedbench.record("quick data --dry-run");
    assert!(names_in(feedbench.path("")).is_empty());
}
