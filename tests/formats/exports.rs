//! Prometheus's own programs read the metrics, and junitparser the test report.

use feedbench_testkit::{Feedbench, run_tool};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::process::Command;

const NAME: &str = "lab \"one\"\\n\\ é\n</testcase>&} 1";
const NEEDS: &str = "
- {name: 'met \"so\"', workload: io, at_least: {iops: 1}}
- {name: not met, workload: io, at_least: {iops: 1e12}}
- {name: not shown, workload: checkpointing, model: llama3-8b, at_most: {write_seconds: 1m}}
";

/// A result of every workload, one that fell short and one that failed. Each leaves a metrics file.
fn with_results() -> Feedbench {
    let feedbench = Feedbench::new(env!("CARGO_BIN_EXE_feedbench"), env!("CARGO_TARGET_TMPDIR"));
    fs::create_dir(feedbench.path("textfiles")).unwrap();
    let commands = [
        "io run . --size 1m --duration 0.1 --label step=a.b",
        "training search -m retinanet --data-dir null://?latency=1s --duration 0.5 --no-diagnose",
        "training run -m retinanet --data-dir .",
        "checkpointing run -m llama3-8b --data-dir . --scale 1e-6 -p checkpoint.time_between_checkpoints=0",
        "kvcache run --data-dir . --scale 1e-5 --trials 1 --duration 0.2",
        "vectordb run --data-dir null:// --num-vectors 300 --dimension 8 --queries 10",
        "metadata run --data-dir . --files 50",
        "dataset generate --preset imagenetish --scale 0.0001 --data-dir data",
        "dataset load --data-dir data/imagenetish --backend posix --batch-size 4 --batches 2",
    ];
    for (number, command) in commands.iter().enumerate() {
        let file = format!("--metrics-file textfiles/{number}.prom --result-folder-name {number}");
        feedbench
            .command(&format!("{command} {file}"))
            .args(["--systemname", NAME])
            .output()
            .unwrap();
    }
    // Whether so short a run is doubted depends on the machine.
    let path = feedbench.path("results/0/result.json");
    let mut record: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    record["warnings"] = json!([]);
    fs::write(path, record.to_string()).unwrap();
    fs::write(feedbench.path("needs.yaml"), NEEDS).unwrap();
    feedbench
}

fn read_with_python(kind: &str, feedbench: &Feedbench, name: &str) -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/read_export.py");
    let mut command = Command::new("python3");
    serde_json::from_str(&run_tool(command.args([script, kind]).arg(feedbench.path(name)))).unwrap()
}

#[test]
fn prometheus_and_a_junit_reader_take_the_exports() {
    let feedbench = with_results();
    for name in ["all.prom", "all.xml"] {
        let ended = feedbench.run(&format!("report results --requirements needs.yaml -o {name}"));
        ended.assert_error(3, &["Not met: not met"]);
    }

    let textfiles = feedbench.path("textfiles").read_dir().unwrap().map(|it| it.unwrap().path());
    for path in textfiles.chain([feedbench.path("all.prom")]) {
        run_tool(
            Command::new("promtool").args(["check", "metrics"]).stdin(File::open(path).unwrap()),
        );
    }
    let samples = read_with_python("openmetrics", &feedbench, "all.prom");
    let record = fs::read(feedbench.path("results/0/result.json")).unwrap();
    let record: Value = serde_json::from_slice(&record).unwrap();
    let iops = &samples["feedbench_io_iops"][0];
    assert_eq!(iops["value"].as_f64(), record["metrics"]["iops"].as_f64());
    assert_eq!([&iops["system"], &iops["label_step"]], [NAME, "a.b"]);
    let scraped = read_with_python("node_exporter", &feedbench, "textfiles");
    assert_eq!(scraped["node_textfile_scrape_error"][0]["value"], 0.0);
    assert_eq!(scraped["feedbench_io_iops"][0], *iops);
    assert_eq!(scraped["feedbench_completed"].as_array().unwrap().len(), 9);

    let cases = read_with_python("junit", &feedbench, "all.xml");
    for (name, outcome) in [
        ("checkpointing run llama3-8b", "passed"),
        ("training search retinanet", "failure"),
        ("training run retinanet", "error"),
        ("met \"so\"", "passed"),
        ("not met", "failure"),
        ("not shown", "skipped"),
    ] {
        assert_eq!(cases[name], json!([NAME.replace('\n', " "), outcome]), "{name} in {cases}");
    }
}
