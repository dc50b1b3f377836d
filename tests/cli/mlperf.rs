use crate::feedbench;
use feedbench_testkit::Feedbench;
use serde_json::{Value, json};
use std::fs;

const RUNS: &str = "tree/closed/Acme/results/rack/training/unet3d/run";
const TRAINING: &str = "training run -m retinanet --data-dir null:// -p dataset.num_files_train=240 train.epochs=2 train.computation_time=2ms";
const CHECKPOINTING: &str =
    "checkpointing run -m llama3-8b --data-dir null:// -p checkpoint.time_between_checkpoints=0";

pub fn write(feedbench: &Feedbench, name: &str, value: &Value) {
    fs::create_dir_all(feedbench.path(name).parent().unwrap()).unwrap();
    fs::write(feedbench.path(name), value.to_string()).unwrap();
}

pub fn edit(feedbench: &Feedbench, name: &str, pointer: &str, value: Value) {
    let mut whole: Value =
        serde_json::from_slice(&fs::read(feedbench.path(name)).unwrap()).unwrap();
    *whole.pointer_mut(pointer).unwrap() = value;
    write(feedbench, name, &whole);
}

/// The exit code, and the rules that fail.
pub fn validated(feedbench: &Feedbench, place: &str) -> (Option<i32>, Vec<String>) {
    let ended = feedbench.run(&format!("validate {place} --json"));
    let found: Value = serde_json::from_str(&ended.stdout).unwrap();
    let failures = found["results"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|result| result["failures"].as_array().unwrap());
    (ended.code, failures.map(|failure| failure["rule"].as_str().unwrap().into()).collect())
}

/// Six runs of Unet3D on two B200s at 95% AU, which is 2 x 7 / 0.162 x 0.95 samples a second.
fn with_reference_tree() -> Feedbench {
    let feedbench = feedbench();
    let rate = 14.0 / 0.162 * 0.95;
    for hour in 1..=6 {
        let metric = json!({
            "train_au_percentage": vec![95.0; 5], "train_au_mean_percentage": 95.0, "train_au_stdev_percentage": 0.0,
            "train_au_meet_expectation": "success", "train_throughput_samples_per_second": vec![rate; 5],
            "train_throughput_mean_samples_per_second": rate, "train_io_mean_MB_per_second": rate * 146_600_628.0 / 1_048_576.0,
        });
        let summary = json!({
            "start": format!("2026-07-01T0{hour}:00:00.5"), "end": format!("2026-07-01T0{hour}:50:00"), "num_accelerators": 2, "num_hosts": 2,
            "epochs": 5, "num_files_train": 37_501, "num_samples_per_file": 1, "host_memory_GB": [1024.0, 0.0], "metric": metric,
        });
        write(&feedbench, &format!("{RUNS}/{hour}/summary.json"), &summary);
    }
    feedbench
}

#[test]
fn a_sound_tree_of_the_references_is_valid_and_can_be_reported() {
    let feedbench = with_reference_tree();
    assert_eq!(validated(&feedbench, "tree"), (Some(0), vec![]));
    let table = feedbench.run("report tree --format csv").stdout;
    assert!(
        table.lines().count() == 2 && table.contains("rack") && table.contains("11.209"),
        "{table}"
    );
    let page = feedbench.run("report tree --format html").stdout;
    assert!(
        page.contains("AU 95.00%") && !page.contains("CPU-s") && !page.contains("To repeat it")
    );
}

#[test]
fn a_run_can_be_held_against_a_published_one() {
    let feedbench = with_reference_tree();
    feedbench.record("training run -m unet3d --data-dir null:// --num-accelerators 2 -p dataset.num_files_train=28 train.epochs=1 --result-folder-name r");
    // As if it had run on storage, and at half the rate.
    let mount = json!({"mount_point": "/m", "source": "s", "filesystem": "nfs", "options": "", "data_dir": "/m"});
    edit(&feedbench, "results/r/result.json", "/hosts/0/mounts", json!([mount]));
    edit(
        &feedbench,
        "results/r/result.json",
        "/metrics/samples_per_second",
        json!(7.0 / 0.162 * 0.95),
    );
    let text = feedbench.run("compare tree results/r").stdout;
    assert!(text.contains("0.500 of A") && text.contains("reference's form"), "{text}");
}

#[test]
fn each_flaw_of_such_a_tree_is_named() {
    for (pointer, value, rule) in [
        ("/metric/train_au_mean_percentage", json!(96.0), "does_not_add_up"),
        ("/metric/train_io_mean_MB_per_second", json!(20_000.0), "does_not_add_up"),
        ("/metric/train_au_meet_expectation", json!("fail"), "does_not_add_up"),
        ("/metric/train_au_mean_percentage", json!("banana"), "does_not_add_up"),
        ("/metric/train_throughput_samples_per_second", json!([]), "does_not_add_up"),
        ("/start", json!("2026-07-01T02:30:00"), "does_not_add_up"),
        ("/start", json!("2026-07-01T03:45:00"), "consecutive_runs"),
    ] {
        let feedbench = with_reference_tree();
        edit(&feedbench, &format!("{RUNS}/3/summary.json"), pointer, value);
        assert_eq!(validated(&feedbench, "tree"), (Some(3), vec![rule.into()]), "{pointer}");
    }
    let feedbench = with_reference_tree();
    edit(&feedbench, &format!("{RUNS}/1/summary.json"), "/host_memory_GB/1", json!(1.0));
    assert_eq!(validated(&feedbench, "tree").1, ["dataset_exceeds_memory"]);
    fs::write(feedbench.path(&format!("{RUNS}/1/summary.json")), "{\"start\":").unwrap();
    write(&feedbench, "tree/other/summary.json", &json!({"coverage": 80}));
    assert_eq!(validated(&feedbench, "tree").1, ["five_runs"]);
    let text = feedbench.run("validate tree").stdout;
    assert!(
        text.contains("1/summary.json is damaged")
            && text.contains("other/summary.json is no summary"),
        "{text}"
    );
}

#[test]
fn every_runs_configuration_counts_and_so_do_keys_that_feedbench_lacks() {
    let configured = |of_all: &str, of_last: &str| {
        let feedbench = with_reference_tree();
        for run in 1..=6 {
            let folder = feedbench.path(&format!("{RUNS}/{run}/dlio_config"));
            fs::create_dir(&folder).unwrap();
            let own = if run == 6 { of_last } else { "" };
            fs::write(folder.join("config.yaml"), format!("model: unet3d\n{of_all}\n{own}"))
                .unwrap();
        }
        validated(&feedbench, "tree").1
    };
    assert_eq!(configured("reader.data_loader: pytorch", ""), [""; 0]);
    assert_eq!(configured("reader.data_loader: synthetic", ""), ["fixed_parameters"]);
    assert_eq!(configured("", "dataset.format: npy"), ["does_not_add_up"]);
}

#[test]
fn a_checkpoints_rate_must_fit_its_duration_without_the_ranks_files() {
    // Times of 10 and 30 s, five of each, give rates that average a fifteenth of the size.
    let feedbench = feedbench();
    let size = 978_406_572_032.0 / (1u64 << 30) as f64;
    for (divisor, code) in [(15.0, 0), (14.0, 3), (21.0, 3)] {
        let metric = json!({
            "checkpoint_size_GB": size, "save_checkpoint_duration_mean_seconds": 20.0, "save_checkpoint_duration_stdev_seconds": 10.0,
            "save_checkpoint_io_mean_GB_per_second": size / divisor, "save_checkpoint_io_stdev_GB_per_second": size / 30.0,
        });
        let summary = json!({"start": "2026-07-01T01:00:00", "end": "2026-07-01T02:00:00", "num_accelerators": 64, "metric": metric});
        write(&feedbench, "70b-summary.json", &summary);
        assert_eq!(validated(&feedbench, "70b-summary.json").0, Some(code), "{divisor}");
    }
    fs::write(feedbench.path("70b-summary.json"), "{").unwrap();
    assert_eq!(validated(&feedbench, "70b-summary.json").0, Some(3));
}

#[test]
fn a_ranks_au_is_recomputed_from_its_steps() {
    let feedbench = with_reference_tree();
    // 19 s of compute after the first step, in the 20 s that follow it.
    let block = json!({"start": "2026-07-01T01:00:00", "end": "2026-07-01T01:00:30"});
    write(
        &feedbench,
        &format!("{RUNS}/1/0_per_epoch_stats.json"),
        &json!({"1": {"block1": block}}),
    );
    let later = json!({"au": {"block1": 95.0}});
    for (au, code) in [(95.0, 0), (96.0, 3)] {
        let epoch = json!({"au": {"block1": au}, "compute": {"block1": [9.5, 9.5, 9.5]}, "proc": {"block1": [10.0, 10.0, 10.0]}});
        write(
            &feedbench,
            &format!("{RUNS}/1/0_output.json"),
            &json!({"1": epoch, "2": later, "3": later, "4": later, "5": later}),
        );
        assert_eq!(validated(&feedbench, "tree").0, Some(code));
    }
}

#[test]
fn an_export_has_the_references_layout_and_reads_back() {
    let feedbench = feedbench();
    let training =
        feedbench.record(&format!("{TRAINING} --runs 5 --systemname a/b --result-folder-name t"));
    let checkpointing = feedbench.record(&format!("{CHECKPOINTING} --result-folder-name c"));
    assert_eq!(feedbench.run("init Acme").code, Some(0));
    assert_eq!(feedbench.run("reports reportgen -rd results").code, Some(0));
    let runs = "results/mlperf/whatif/Acme/results/a_b/training/retinanet/run";
    assert_eq!(feedbench.path(runs).read_dir().unwrap().count(), 6 + 1);
    let against_own = feedbench.run(&format!("compare {runs} results/t"));
    against_own.assert_error(2, &["has_storage"]);
    for (ours, theirs, metric, value) in [
        ("t", runs, "samples_per_second", training.metric("samples_per_second")),
        (
            "c",
            "results/mlperf/whatif/Acme/results/unnamed",
            "write_rank0_bytes_per_second",
            checkpointing.metric("write_rank0_bytes_per_second"),
        ),
    ] {
        let found = feedbench.run(&format!("compare {theirs} {theirs} --json")).stdout;
        let found: Value = serde_json::from_str(&found).unwrap();
        let figure = found["figures"]
            .as_array()
            .unwrap()
            .iter()
            .find(|figure| figure["metric"] == metric)
            .unwrap();
        assert!(
            (figure["sides"][0]["value"].as_f64().unwrap() / value - 1.0).abs() < 1e-9,
            "{metric}"
        );
        assert_eq!(
            validated(&feedbench, theirs),
            validated(&feedbench, &format!("results/{ours}"))
        );
    }
    assert_eq!(feedbench.run("report results --format csv").stdout.lines().count(), 1 + 2);
    feedbench.run("report results --format mlperf -o results").assert_error(2, &["other things"]);
}

#[test]
fn an_export_keeps_records_apart_and_gives_no_verdict_that_they_lack() {
    let feedbench = feedbench();
    for (name, batch) in [("a", 24), ("b", 12)] {
        let run = format!("{TRAINING} reader.batch_size={batch} --result-folder-name {name}");
        assert!(feedbench.record(&run).json["passed"].is_null());
    }
    assert_eq!(feedbench.run("report results --format mlperf -o tree").code, Some(0));
    for places in ["tree", "tree results/a"] {
        let table = feedbench.run(&format!("report {places} --format csv")).stdout;
        // A column appears once any row has a value in it.
        assert!(table.lines().count() == 3 && !table.contains("Passed"), "{places}: {table}");
    }
    assert!(!validated(&feedbench, "tree").1.contains(&"does_not_add_up".into()));
}

#[test]
fn a_run_that_crashed_is_named() {
    let feedbench = with_reference_tree();
    write(&feedbench, &format!("{RUNS}/7/dlio.log"), &json!(0));
    let ended = feedbench.run("validate tree");
    assert!(ended.code == Some(3) && ended.stdout.contains("run/7 has no summary.json"));
}

#[test]
fn our_own_figures_are_recomputed() {
    let feedbench = feedbench();
    feedbench.record("vectordb datagen --data-dir data --num-vectors 300 --dimension 8");
    for (command, metric) in [
        (TRAINING, "au_percent"),
        (CHECKPOINTING, "write_bytes_per_second"),
        (
            "kvcache run --data-dir data --scale 1e-5 --option 1 --trials 2 --duration 0.3",
            "option1_tokens_per_second",
        ),
        ("vectordb run --data-dir data --queries 10 --runs 2", "queries_per_second"),
    ] {
        feedbench.record(&format!("{command} --result-folder-name {metric}"));
        let adds_up = || {
            !validated(&feedbench, &format!("results/{metric}"))
                .1
                .contains(&"does_not_add_up".into())
        };
        assert!(adds_up(), "{metric}");
        edit(
            &feedbench,
            &format!("results/{metric}/result.json"),
            &format!("/metrics/{metric}"),
            json!(1.5),
        );
        assert!(!adds_up(), "{metric}");
    }
}

#[test]
fn a_read_run_has_nan_for_its_writes_and_its_gap_from_the_invocations() {
    let feedbench = feedbench();
    let folder = "tree/results/lab/checkpointing/llama3-8b";
    // Each run's summary begins 45 s after its invocation.
    let save = |name: &str, done: &str, idle: &str, [begun, started, ended]: [&str; 3]| {
        let at = |time| format!("2026-06-03T09:{time}.000000");
        let mut metric = json!({"checkpoint_size_GB": 104.70452117919922});
        for (figure, value) in [
            ("io_mean_GB_per_second", 5.235226058959961),
            ("io_stdev_GB_per_second", 0.0),
            ("duration_mean_seconds", 20.0),
            ("duration_stdev_seconds", 0.0),
        ] {
            metric[format!("{done}_checkpoint_{figure}")] = value.into();
            metric[format!("{idle}_checkpoint_{figure}")] = Value::Null;
        }
        let times = json!({"invocation_start_time": at(begun), "invocation_end_time": at(ended)});
        write(&feedbench, &format!("{folder}/{name}/checkpointing_{name}_metadata.json"), &times);
        let summary = json!({"start": at(started), "end": at(ended), "hostname": "a \"NaN\" host",
            "num_accelerators": 8, "num_hosts": 1, "host_memory_GB": [16.0], "metric": metric});
        let path = feedbench.path(&format!("{folder}/{name}/summary.json"));
        fs::write(path, summary.to_string().replace("null", "NaN")).unwrap();
    };
    save("1", "save", "load", ["00:00", "00:45", "05:04"]);
    save("2", "load", "save", ["05:10", "05:55", "10:05"]);
    assert_eq!(validated(&feedbench, "tree"), (Some(0), Vec::new()));
    assert!(feedbench.run(&format!("report {folder}/2 --format csv")).stdout.contains("5.235"));
    let table = feedbench.run("report tree --format csv").stdout;
    assert!(table.lines().count() == 2 && table.matches("5.235").count() == 2, "{table}");
    save("2", "load", "save", ["05:40", "06:25", "10:05"]);
    assert_eq!(validated(&feedbench, "tree"), (Some(3), vec!["prompt_reads".into()]));
    assert_eq!(validated(&feedbench, "tree --round v2.0").0, Some(0));
}
