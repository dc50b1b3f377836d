use crate::{READ_SMALL, feedbench, small_file, with_small_dataset};
use std::fs;
use std::os::unix::fs::FileExt;

#[test]
fn mistakes_on_the_command_line_name_the_cause_and_touch_nothing() {
    let feedbench = feedbench();
    for (arguments, advice) in [
        ("-m unet", "did you mean 'unet3d'"),
        ("-m unet3d --accelerator-type b20", "did you mean 'b200'"),
        ("-m resnet50 --accelerator-type mi355", "Known: h100, a100"),
        ("-m unet3d -p train.epoch=1", "did you mean 'train.epochs'"),
        ("-m unet3d -p train.epochs", "KEY=VALUE"),
        ("-m unet3d -p train.epochs=many", "train.epochs: 'many' is not a number"),
        ("-m unet3d -p dataset.num_files_train=1e15", "give 1 to 10,000,000,000"),
        ("-m unet3d -p dataset.num_files_train=13", "at least 14 files"),
        ("-m unet3d -p dataset.file_prefix=../x", "cannot name a file"),
        ("-m unet3d --num-accelerators 0", "--num-accelerators: 0 is out of range"),
        ("-m unet3d --num-accelerators 999999999", "give 1 to 100,000"),
        ("-m unet3d --duration soon", "not a number"),
        ("-m unet3d --engine uring", "did you mean 'io-uring'"),
        ("-m unet3d --io-mode direct -p reader.odirect=no", "contradicts"),
        ("-m unet3d -c nowhere.yaml", "cannot read --config-file nowhere.yaml"),
        ("-m unet3d --data-dir ftp://server", "not ftp://"),
        ("-m unet3d --data-dir s3://bucket", "give a bucket once"),
        ("", "choose a --model"),
    ] {
        feedbench
            .run(&format!("training run --data-dir data {arguments}"))
            .assert_error(2, &[advice]);
    }
    assert_eq!(fs::read_dir(feedbench.path("")).unwrap().count(), 0);
}

#[test]
fn an_absent_dataset_points_to_datagen() {
    let feedbench = feedbench();
    feedbench.run(READ_SMALL).assert_error(2, &["cannot open data", "check the path"]);
    fs::create_dir(feedbench.path("data")).unwrap();
    feedbench.run(READ_SMALL).assert_error(2, &["no retinanet dataset", "training datagen"]);
}

#[test]
fn more_data_than_fits_is_refused_before_the_first_byte() {
    let feedbench = feedbench();
    let refused =
        feedbench.run("training datagen -m unet3d --data-dir data -p dataset.num_files_train=1e10");
    refused.assert_error(2, &["not enough space", "EiB", "fewer files"]);
    assert!(!feedbench.path("data").exists());
}

#[test]
fn a_missing_short_or_zeroed_file_fails_the_run() {
    let feedbench = with_small_dataset();
    let file = small_file(&feedbench, 41);
    for (contents, cause) in [
        (Some(vec![0; 10_000]), "is corrupt"),
        (Some(vec![0; 9999]), "has 9,999 bytes, not the 10,000"),
        (None, "is missing"),
    ] {
        contents.map_or_else(|| fs::remove_file(&file), |bytes| fs::write(&file, bytes)).unwrap();
        let failed = feedbench.run(&format!("{READ_SMALL} --json"));
        failed.assert_error(1, &["img_41_of_96.jpeg", cause, "training datagen"]);
        assert_eq!(failed.json["status"], "failed");
    }
}

#[test]
fn verify_names_the_offset_of_a_flipped_bit() {
    let feedbench = with_small_dataset();
    let path = small_file(&feedbench, 17);
    let byte = fs::read(&path).unwrap()[9876];
    fs::File::options().write(true).open(&path).unwrap().write_all_at(&[byte ^ 4], 9876).unwrap();
    feedbench
        .run(&format!("{READ_SMALL} --verify"))
        .assert_error(1, &["img_17_of_96.jpeg", "offset 9876 "]);
}

#[test]
fn a_cut_npz_without_a_manifest_is_noticed() {
    let feedbench = feedbench();
    let shape = "-m unet3d --data-dir data -p dataset.num_files_train=14";
    feedbench.record(&format!("training datagen {shape} dataset.record_length_bytes=1e4 dataset.record_length_bytes_stdev=0"));
    for note in [".feedbench.json", "feedbench-manifest.json"] {
        fs::remove_file(feedbench.path("data/unet3d").join(note)).unwrap();
    }
    let cut = feedbench.path("data/unet3d/train/img_03_of_14.npz");
    let file = fs::File::options().write(true).open(cut).unwrap();
    file.write_all_at(&[0; 100], file.metadata().unwrap().len() - 100).unwrap();
    feedbench
        .run(&format!("training run {shape}"))
        .assert_error(1, &["img_03_of_14.npz is cut short"]);
    file.set_len(9000).unwrap();
    feedbench
        .run(&format!("training run {shape}"))
        .assert_error(1, &["img_03_of_14.npz has 9,000 bytes"]);
}

#[test]
fn a_damaged_or_newer_manifest_is_named() {
    let feedbench = with_small_dataset();
    let path = feedbench.path("data/retinanet/feedbench-manifest.json");
    let good = fs::read_to_string(&path).unwrap();
    for (text, cause) in [
        (good[..40].into(), "is damaged"),
        (good.replace("\"samples_per_file\": 1", "\"samples_per_file\": 0"), "is damaged"),
        (good.replace("\"format\": 1", "\"format\": 2"), "newer feedbench"),
    ] {
        fs::write::<_, String>(&path, text).unwrap();
        feedbench.run(READ_SMALL).assert_error(2, &["feedbench-manifest.json", cause]);
    }
}
