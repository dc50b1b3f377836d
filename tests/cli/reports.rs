use crate::feedbench;
use feedbench_testkit::Feedbench;
use serde_json::Value;
use std::fs;

const CHECKPOINT: &str = "checkpointing run -m llama3-8b --data-dir data --scale 1e-6 --params checkpoint.time_between_checkpoints=0";

/// Saves a real result as `results/a`, and returns it.
fn with_result() -> (Feedbench, Value) {
    let feedbench = feedbench();
    let record =
        feedbench.record(&format!("{CHECKPOINT} --result-folder-name a --systemname lab")).json;
    (feedbench, record)
}

fn save(feedbench: &Feedbench, name: &str, text: impl ToString) {
    fs::create_dir_all(feedbench.path(name)).unwrap();
    fs::write(feedbench.path(name).join("result.json"), text.to_string()).unwrap();
}

#[test]
fn a_runs_page_is_rebuilt_from_its_record() {
    let (feedbench, _) = with_result();
    assert_eq!(feedbench.run("report results/a -o again.html").code, Some(0));
    let [first, again] = ["results/a/report.html", "again.html"]
        .map(|name| fs::read_to_string(feedbench.path(name)).unwrap());
    assert!(first == again && first.contains("Checkpoint time of each rank"));
    feedbench.run("report results -o results/a/result.json").assert_error(2, &["stays"]);
}

#[test]
fn damaged_and_newer_results_are_named_and_the_others_merge() {
    let (feedbench, mut record) = with_result();
    record["status"] = "running".into();
    save(&feedbench, "results/partial", format!("\u{feff}{record}"));
    save(&feedbench, "results/cut", &record.to_string()[..500]);
    save(&feedbench, "results/newer", r#"{"schema": 2}"#);
    fs::write(feedbench.path("lab.yaml"), "name: lab\nrack_units: 2").unwrap();
    let merged = feedbench.run("report results results/a --format json --system lab.yaml");
    merged.assert_error(
        0,
        &["results/cut/result.json is damaged", "results/newer/result.json has schema 2"],
    );
    let rows: Vec<&Value> =
        merged.json["results"].as_array().unwrap().iter().map(|row| &row["columns"]).collect();
    assert_eq!(
        rows.iter().map(|row| row["Status"].as_str().unwrap()).collect::<Vec<_>>(),
        ["completed", "unfinished"]
    );
    let rate = record["metrics"]["write_bytes_per_second"].as_f64().unwrap();
    assert_eq!(rows[0]["Write B/W (GiB/s) per rack unit"], rate / 1073741824.0 / 2.0);
    assert_eq!(feedbench.run("report results --format csv").stdout.lines().count(), 3);

    feedbench.run("report results/cut").assert_error(2, &["no result"]);
    fs::write(feedbench.path("lab.yaml"), "name: other\nrack_units: 2").unwrap();
    feedbench.run("report results --system lab.yaml").assert_error(2, &["describes none"]);
}

#[test]
fn compare_exits_with_3_on_a_regression_and_with_2_on_unlike_results() {
    let (feedbench, mut record) = with_result();
    let rate = &mut record["metrics"]["write_bytes_per_second"];
    *rate = (0.9 * rate.as_f64().unwrap()).into();
    save(&feedbench, "slower", record);
    feedbench
        .run("compare results/a slower --fail-below 0.95")
        .assert_error(3, &["write_bytes_per_second of slower"]);
    let passed = feedbench.record("compare results/a slower --fail-below 85%");
    let ratio = &passed.json["figures"][0]["sides"][1];
    assert!(
        (ratio["ratio"].as_f64().unwrap() - 0.9).abs() < 1e-9
            && ratio["uncertainty"].as_f64().unwrap() > 0.0
    );
    feedbench.record(&format!("{CHECKPOINT} --io-mode direct --result-folder-name b"));
    feedbench.run("compare results/a results/b").assert_error(2, &["io_mode is buffered"]);
}

#[test]
fn folders_of_several_benchmarks_are_compared_one_by_one() {
    let feedbench = feedbench();
    let run = |system: &str, model: &str, seconds: f64| {
        feedbench.record(&format!(
            "training run -m {model} --data-dir null:// --results-dir {system} --params train.epochs=1 \
             dataset.num_files_train=96 train.computation_time={seconds}"
        ))
    };
    let rates = ["a", "b"].map(|system| {
        ["retinanet", "unet3d"].map(|model| run(system, model, 0.01).metric("samples_per_second"))
    });
    let figures = feedbench.record("compare a b").json["figures"].take();
    for (place, model) in ["retinanet", "unet3d"].into_iter().enumerate() {
        let figure = &figures[2 * place];
        assert_eq!(figure["benchmark"], format!("training run {model}"));
        assert_eq!(figure["sides"][1]["ratio"], rates[1][place] / rates[0][place]);
    }
    run("c", "unet3d", 0.01);
    feedbench.run("compare a c").assert_error(2, &["c has no training run retinanet"]);
    assert!(feedbench.run("compare c a").stdout.contains("left out: training run retinanet of a"));
}

#[test]
fn a_merged_page_is_published_once() {
    let feedbench = feedbench();
    let run = "io run null:// --duration 0.1 --warm-up 0";
    feedbench.record(run);
    assert_eq!(feedbench.run("report results -o all.html").code, Some(0));
    let read = |name| std::fs::read(feedbench.path(name)).unwrap();
    let page = read("all.html");
    let publish = "publish all.html --output-location site";
    feedbench.record(publish);
    std::fs::write(feedbench.path("all.html"), "another").unwrap();
    feedbench.run(publish).assert_error(
        1,
        &["a report, perhaps this one, is there", ".html && feedbench publish all-"],
    );
    feedbench.record(&format!("{run} --result-folder-name all --output-location site"));
    assert_eq!(read("site/all/merged.html"), page);
    feedbench.run("publish results --output-location site").assert_error(2, &["feedbench report"]);
}

#[test]
fn a_comparison_names_a_failed_try_and_a_search_that_found_no_limit() {
    let feedbench = feedbench();
    let search = "training search -m retinanet --max-accelerators 1 --duration 1 --results-dir a";
    feedbench.record(&format!("{search} --data-dir null:// --params train.computation_time=0.1"));
    let failed = feedbench.run(&format!("{search} --data-dir . --result-folder-name failed"));
    assert_eq!(failed.code, Some(2));
    let cautions = feedbench.record("compare a a").json["cautions"].to_string();
    assert!(cautions.contains("a/failed did not complete"), "{cautions}");
    assert!(cautions.contains("--max-accelerators"), "{cautions}");
}

#[test]
fn without_compute_time_no_figure_exceeds_what_was_read() {
    let feedbench = crate::with_small_dataset();
    let run = feedbench.record(&format!("{} train.computation_time=0", crate::READ_SMALL));
    let read = run.metric("read_bytes_per_second");
    let table: Value =
        serde_json::from_str(&feedbench.run("report results --format json").stdout).unwrap();
    let rows = table["results"].as_array().unwrap();
    let shown = rows.iter().find_map(|row| row["columns"]["Read B/W (GiB/s)"].as_f64()).unwrap();
    assert!(shown * (1u64 << 30) as f64 <= 1.001 * read, "{shown} GiB/s, of {read} B/s");
    // A file holds one sample, and the two clocks start a moment apart.
    assert!(run.metric("samples_per_second") <= 1.5 * run.metric("files_per_second"));
}

#[test]
fn compare_ranks_what_was_read_where_the_first_step_did_the_reading() {
    let feedbench = feedbench();
    // All four batches arrive together.
    feedbench.record(
        "training run -m retinanet --data-dir null://?latency=100ms --result-folder-name r \
         -p dataset.num_files_train=96 train.epochs=1 train.computation_time=0.000001",
    );
    let compared = feedbench.run("compare results/r results/r").stdout;
    assert!(
        compared.contains("read_bytes_per_second") && !compared.contains("samples_per_second"),
        "{compared}"
    );
}

#[test]
fn compare_cautions_of_each_warning_that_casts_doubt_and_of_no_other() {
    let (feedbench, mut record) = with_result();
    for (code, casts_doubt) in [
        ("no_reads", true),
        ("holes", true),
        ("read_by_writer", true),
        ("unverified", true),
        ("storage_full", true),
        ("of_a_newer_feedbench", true),
        ("retries", false),
    ] {
        record["warnings"] = serde_json::json!([{"code": code, "message": "Any words."}]);
        save(&feedbench, "b", &record);
        assert_eq!(
            feedbench.run("compare results/a b").stdout.contains(code),
            casts_doubt,
            "{code}"
        );
    }
}
