//! Other people's readers open what feedbench wrote. `scripts/test formats` installs them.

mod exports;
mod own_parquet;
mod vectors;

use feedbench_testkit::{Feedbench, run_tool};
use serde_json::Value;
use std::process::Command;

/// Generates a dataset, and returns its bytes and what inspect_dataset.py makes of it.
fn inspect(model: &str, params: &str) -> (f64, Value) {
    let feedbench = Feedbench::new(env!("CARGO_BIN_EXE_feedbench"), env!("CARGO_TARGET_TMPDIR"));
    let made =
        feedbench.record(&format!("training datagen -m {model} --data-dir data --params {params}"));
    let read = "reader.batch_size=1 reader.read_threads=1 train.epochs=1 train.computation_time=0";
    if made.metric("files") > 2.0 {
        feedbench
            .record(&format!("training run -m {model} --data-dir data --verify --params {read}"));
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/inspect_dataset.py");
    let report =
        run_tool(Command::new("python3").arg(script).arg(feedbench.path("data").join(model)));
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["bytes"].as_f64(), Some(made.metric("bytes")));
    (made.metric("bytes"), report)
}

#[test]
fn numpy_opens_unet3d_at_full_size() {
    let (bytes, report) = inspect("unet3d", "dataset.num_files_train=2");
    assert_eq!(report["samples"], 2);
    assert!(bytes - report["sample_bytes"].as_f64().unwrap() < 2048.0);
}

#[test]
fn numpy_opens_tiny_and_many_sample_files() {
    for (record, samples, sample_bytes) in [(1, 1, 4), (100, 7, 700)] {
        let params = format!(
            "dataset.num_files_train=1 dataset.record_length_bytes={record} \
             dataset.record_length_bytes_stdev=0 dataset.num_samples_per_file={samples}"
        );
        let report = inspect("unet3d", &params).1;
        assert_eq!(
            (&report["samples"], &report["sample_bytes"]),
            (&samples.into(), &sample_bytes.into())
        );
    }
}

#[test]
fn tfrecords_parse_with_right_checksums_and_index() {
    let report = inspect("resnet50", "dataset.num_files_train=1").1;
    assert_eq!(
        (&report["samples"], &report["sample_bytes"]),
        (&1251.into(), &(1251 * 338 * 338).into())
    );
    assert_eq!(inspect("cosmoflow", "dataset.num_files_train=5").1["samples"], 5);
}

#[test]
fn npy_hdf5_png_and_real_jpeg_open_at_any_size() {
    for (format, samples) in
        [("npy", 3), ("hdf5", 3), ("png", 1), ("jpeg dataset.real_jpeg=true", 1)]
    {
        for side in [1, 13, 1500] {
            let params = format!(
                "dataset.num_files_train=3 dataset.format={format} dataset.record_length_bytes={} dataset.num_samples_per_file={samples}",
                side * side
            );
            let report = inspect("retinanet", &params).1;
            assert_eq!(
                [&report["samples"], &report["sample_bytes"]],
                [3 * samples, 3 * samples * side * side],
                "{params}"
            );
        }
    }
}

#[test]
fn pyarrow_opens_parquet_however_the_row_groups_come_out() {
    for (rows, group, row_bytes, groups) in
        [(1, 1, 1, 1), (1000, 300, 761, 4), (600, 30, 761, 20), (3, 0, 2_164_832, 1)]
    {
        let params = format!(
            "dataset.num_files_train=2 dataset.num_samples_per_file={rows} \
             dataset.parquet.row_group_size={group} dataset.record_length_bytes={row_bytes}"
        );
        let report = inspect("dlrm", &params).1;
        assert_eq!(
            [&report["samples"], &report["sample_bytes"], &report["row_groups"]],
            [2 * rows, 2 * rows * row_bytes, 2 * groups]
        );
    }
}

#[test]
fn the_payload_neither_compresses_nor_repeats() {
    let (bytes, report) = inspect("retinanet", "dataset.num_files_train=20");
    assert!(report["compressed_bytes"].as_f64().unwrap() >= bytes);
    assert_eq!(report["distinct_blocks"], 20 * 322_624_u64.div_ceil(4096));
}
