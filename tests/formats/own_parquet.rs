//! Parquet that pyarrow wrote is read where its footers put the row groups.

use feedbench_testkit::{Feedbench, run_tool};
use serde_json::Value;
use std::fs::OpenOptions;
use std::process::Command;

const RUN: &str = "training run -m dlrm --data-dir data --no-diagnose --params dataset.format=parquet \
                   reader.batch_size=47 train.computation_time=1ms";

#[test]
fn a_run_reads_the_row_groups_that_pyarrow_wrote_and_names_a_cut_file() {
    let feedbench = Feedbench::new(env!("CARGO_BIN_EXE_feedbench"), env!("CARGO_TARGET_TMPDIR"));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/write_parquet.py");
    let written = run_tool(Command::new("python3").arg(script).arg(feedbench.path("data")));
    let written: Value = serde_json::from_str(&written).unwrap();
    let bytes = written["bytes"].as_f64().unwrap();
    let buffered = feedbench.record(&format!("{RUN} --io-mode buffered --num-accelerators 2"));
    assert_eq!(buffered.metric("read_bytes"), bytes);
    assert_eq!(Some(buffered.metric("dataset_samples")), written["rows"].as_f64());
    assert_eq!(buffered.json["histograms"]["open_latency"]["count"], written["row_groups"]);
    // Direct I/O widens each of the eight groups by less than a page at both ends.
    let widening = feedbench.record(RUN).metric("read_bytes") - bytes;
    assert!((1.0..8.0 * 8192.0).contains(&widening), "{widening}");

    let name = "data/language=en/part-1.parquet";
    OpenOptions::new().write(true).open(feedbench.path(name)).unwrap().set_len(9000).unwrap();
    feedbench.run(RUN).assert_error(2, &[name, "cut short"]);
}
