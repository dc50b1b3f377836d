use crate::{READ_SMALL, SMALL, feedbench, with_small_dataset};
use feedbench_core::metric::{self, Better, Metric, Table, Unit};
use feedbench_core::record::{Code, Doubt, Metrics, Record};
use feedbench_report::compare::{self, Comparison, Side};
use feedbench_workloads::WORKLOADS;
use rustix::process::Signal;
use serde_json::Value;
use std::fs;

const SCHEMA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/result.schema.json");

fn read_json(path: impl AsRef<std::path::Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn the_published_schema_is_current() {
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(SCHEMA, format!("{:#}\n", Record::json_schema())).unwrap();
    }
    assert!(read_json(SCHEMA) == Record::json_schema(), "run this test with UPDATE_SCHEMA=1");
}

/// Checks what stands in the manual from `start` to the next heading, or with `UPDATE_SCHEMA=1`
/// rewrites it.
fn check_manual(start: &str, generated: &str) {
    const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/results.md");
    let manual = fs::read_to_string(MANUAL).unwrap();
    let (before, rest) = manual.split_once(start).unwrap();
    let current = format!("{before}{generated}{}", &rest[rest.find("\n## ").unwrap()..]);
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(MANUAL, &current).unwrap();
    }
    assert!(fs::read_to_string(MANUAL).unwrap() == current, "run this test with UPDATE_SCHEMA=1");
}

fn all_tables() -> impl Iterator<Item = &'static Table> {
    let of_workloads = WORKLOADS.iter().flat_map(|workload| workload.description.metrics());
    metric::TABLES.iter().chain(of_workloads).chain(feedbench_workflow::metric::TABLES)
}

#[test]
fn the_manual_lists_the_metrics_and_warnings_as_they_are_declared() {
    let row = |metric: &Metric| {
        let better = match metric.better {
            Better::Higher => "higher",
            Better::Lower => "lower",
            Better::Neither => "",
        };
        format!("| `{}` | {} | {better} |\n", metric.name, metric.definition)
    };
    let table = |table: &Table| {
        let rows: String = table.metrics.iter().map(row).collect();
        format!("| {} | | Better |\n|---|---|---|\n{rows}", table.heading)
    };
    check_manual("| Any benchmark |", &all_tables().map(table).collect::<Vec<_>>().join("\n"));

    const HEADING: &str = "| Code | Meaning | Casts doubt |\n|---|---|---|\n";
    let row = |(code, meaning): &(Code, &str)| {
        let doubt = match code.doubt() {
            Doubt::None => "no",
            Doubt::Some => "yes",
            Doubt::NotTheStorage => "the figures are not the storage's",
        };
        format!("| `{}` | {meaning} | {doubt} |\n", code.name())
    };
    check_manual(HEADING, &format!("{HEADING}{}", Code::ALL.iter().map(row).collect::<String>()));
}

/// Scripts take a figure's unit from its name, so the two must agree.
#[test]
fn a_metric_has_the_unit_that_its_name_states_and_a_sentence() {
    for Metric { name, unit, definition, .. } in all_tables().flat_map(|table| table.metrics) {
        let stated = [
            ("bytes_per_second", &[Unit::BytesPerSecond][..]),
            ("_per_second", &[Unit::PerSecond]),
            ("bytes", &[Unit::Bytes]),
            ("seconds", &[Unit::Seconds]),
            ("_percent", &[Unit::Percent, Unit::Utilization]),
            ("_hertz", &[Unit::Hertz]),
            ("", &[Unit::Number, Unit::Flag, Unit::PerSecond]),
        ];
        let (_, units) = stated.into_iter().find(|(word, _)| name.contains(word)).unwrap();
        assert!(units.contains(unit), "{name}");
        assert!(!definition.starts_with(char::is_lowercase) && definition.ends_with('.'), "{name}");
    }
}

/// Every part of a record that holds metrics.
fn all_metrics(record: &Record) -> Vec<&Metrics> {
    let mut all = vec![&record.metrics];
    all.extend(record.phases.iter().map(|phase| &phase.metrics));
    all.extend(record.trials.iter().map(|trial| &trial.metrics));
    all.extend(record.devices.iter().map(|device| &device.metrics));
    all.extend(record.points.iter().map(|point| &point.metrics));
    all.extend(record.hosts.iter().map(|host| &host.share));
    all.extend(&record.ranks);
    all
}

#[test]
fn every_command_writes_a_record_that_fits_the_schema_and_is_documented() {
    let schema = jsonschema::validator_for(&read_json(SCHEMA)).unwrap();
    let feedbench = feedbench();
    for command in [
        "training datasize -m unet3d",
        SMALL,
        READ_SMALL,
        "training run -m unet3d --data-dir data --dry-run",
        "training search -m retinanet --data-dir data --duration 0.5 --max-accelerators 1",
        "checkpointing datasize -m llama3-8b",
        "checkpointing run -m llama3-8b --data-dir data --dry-run",
        "checkpointing run -m llama3-8b --data-dir data --scale 1e-6 -p checkpoint.time_between_checkpoints=0",
        "kvcache datasize",
        "kvcache run --data-dir data --dry-run",
        "kvcache run --data-dir data --scale 1e-5 --trials 1 --duration 0.3",
        "kvcache run --data-dir null:// --num-users 1 --duration 0.1 --find-users --p95 1ms",
        "vectordb datasize",
        "vectordb datagen --data-dir data --num-vectors 300 --dimension 8",
        "vectordb run --data-dir data --queries 10",
        "metadata run --data-dir data --dry-run",
        "metadata run --data-dir data --files 100",
        "metadata run --data-dir data --files 100 --file-size 4k",
        "io run data --size 1m --duration 0.1 --pattern randrw",
        "io run null:// --dry-run",
        "io sweep null:// --queue-depth 1,2 --duration 10ms --find-knee",
        "dataset generate --preset tiktokish --data-dir data --dry-run",
        "dataset generate --preset imagenetish --scale 0.001 --data-dir data",
        "dataset load --data-dir data/imagenetish --dry-run",
        "dataset load --data-dir data/imagenetish --backend posix --batch-size 4 --batches 2",
        "device hugepages",
        "doctor data",
        "clean data",
    ] {
        let record = feedbench.record(command).json;
        schema.validate(&record).unwrap_or_else(|error| panic!("{command}: {error}"));
        let record: Record = serde_json::from_value(record).unwrap();
        let workload = feedbench_workloads::find(&record.workload).unwrap();
        let is_undefined = |name: &&str| workload.description.metric(name).is_none();
        let undefined =
            all_metrics(&record).into_iter().flat_map(Metrics::names).find(is_undefined);
        assert_eq!(undefined, None, "{command}: its workload does not declare it");
        workload.read_plan(&record.command, &record.plan).unwrap_or_else(|error| panic!("{error}"));

        // Whatever has figures to rank has been held against the kernel, and has a limit named.
        let entry = feedbench_workloads::entry(command.into(), record);
        if compare::is_comparable(&entry) && entry.record.points.is_empty() {
            assert!(!entry.record.limits.is_empty(), "{command}");
            let moves_no_data =
                command.contains("null://") || entry.record.metrics.get(metric::BYTES) == Some(0.0);
            assert!(!entry.record.evidence.is_empty() || moves_no_data, "{command}");
            let side = || Side::new("side".into(), [&entry]);
            Comparison::of(&[side(), side()], &[]).check_alike().unwrap();
        }
    }
    assert!(!schema.is_valid(&serde_json::json!({"schema": 1})));
}

#[test]
fn the_saved_record_is_the_printed_one_and_is_never_overwritten() {
    let feedbench = with_small_dataset();
    let command =
        format!("{READ_SMALL} --results-dir out --result-folder-name one --systemname lab");
    let printed = feedbench.record(&command).json;
    feedbench.run(&command).assert_error(2, &["never overwritten"]);
    assert_eq!(read_json(feedbench.path("out/one/result.json")), printed);
    assert_eq!((&printed["status"], &printed["systemname"]), (&"completed".into(), &"lab".into()));
}

#[test]
fn a_signal_leaves_a_record_marked_interrupted_with_what_was_measured() {
    for signal in [Signal::INT, Signal::TERM] {
        let feedbench = with_small_dataset();
        let path = feedbench.path("results/r/result.json");
        let command = format!("{READ_SMALL} train.epochs=10000 --result-folder-name r");
        let an_epoch_ended = || path.exists() && read_json(&path)["phases"][0].is_object();
        let ended = feedbench.signal_when(&command, signal, an_epoch_ended);
        assert_eq!(ended.code, Some(130));
        let record = read_json(&path);
        assert_eq!((&record["status"], &record["passed"]), (&"interrupted".into(), &Value::Null));
        assert!(record["metrics"]["files_read"].as_u64().unwrap() >= 96);
    }
}

#[test]
fn require_turns_a_shortfall_into_exit_code_3() {
    // One file at a time needs only 20 steps for a verdict, and any AU meets this threshold.
    let run = "training run -m retinanet --data-dir null:// -p train.epochs=1 metric.au=0.001 \
               dataset.num_files_train=2400 \
               train.computation_time=1ms storage.storage_options.prefetch_window=0 reader.read_threads=1";
    let feedbench = feedbench();
    assert_eq!(feedbench.run(&format!("{run} --require pass")).code, Some(0));
    feedbench.run(&format!("{run} --require open")).assert_error(3, &["departs"]);
    feedbench.run(&format!("{run} --require pass --duration 5ms")).assert_error(3, &["no verdict"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let feedbench = feedbench();
    let mut command = feedbench.command(SMALL);
    let status = command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
    assert_eq!(status.code(), Some(0));
}
