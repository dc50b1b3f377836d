use crate::feedbench;
use feedbench_testkit::Feedbench;
use rustix::process::Signal;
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
    let mut baseline = record.clone();
    let rate = &mut record["metrics"]["write_bytes_per_second"];
    *rate = (0.9 * rate.as_f64().unwrap()).into();
    // Checkpoints of a few kilobytes vary by more than that fall.
    let steady = |record: &mut Value| {
        for (phase, place) in record["phases"].as_array_mut().unwrap().iter_mut().zip(0..) {
            phase["metrics"]["bytes_per_second"] = (100 + place % 2).into();
        }
    };
    steady(&mut record);
    steady(&mut baseline);
    save(&feedbench, "results/a", baseline);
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
    let gated = |metric| feedbench.run(&format!("compare results/a slower --gate {metric}"));
    assert_eq!(gated("read_bytes_per_second").code, Some(0));
    assert_eq!(gated("write_bytes_per_second=0.8 --gate write_seconds").code, Some(0));
    gated("write_bytes_per_second").assert_error(3, &["Short of --gate"]);
    gated("write_secnds").assert_error(2, &["did you mean 'write_seconds'"]);
    gated("checkpoint_bytes").assert_error(2, &["neither"]);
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
    let runs =
        ["a", "b"].map(|system| ["retinanet", "unet3d"].map(|model| run(system, model, 0.01)));
    let figures = feedbench.record("compare a b").json["figures"].take();
    for (place, model) in ["retinanet", "unet3d"].into_iter().enumerate() {
        let figure = &figures[2 * place];
        assert_eq!(figure["benchmark"], format!("training run {model}"));
        // Where a slow client makes MLPerf's formula mislead, the measured rate is compared.
        let is_misled = runs.iter().map(|runs| &runs[place]).any(|run| {
            run.metric("nominal_bytes_per_second") > 1.25 * run.metric("read_bytes_per_second")
        });
        let metric = if is_misled { "read_bytes_per_second" } else { "samples_per_second" };
        let [a, b] = runs.each_ref().map(|runs| runs[place].metric(metric));
        assert_eq!(figure["sides"][1]["ratio"], b / a);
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

#[test]
fn a_comparison_is_written_with_the_systems_names_prices_and_requirements() {
    let (feedbench, mut record) = with_result();
    record["warnings"] = serde_json::json!([]);
    record["plan"]["layout"]["scale"] = 1.into();
    record["metrics"]["checkpoint_bytes"] = 1e12.into();
    for (name, gib) in [("slow", 2.0), ("fast", 8.0)] {
        record["systemname"] = name.into();
        record["metrics"]["write_bytes_per_second"] = (gib * 1073741824.0).into();
        save(&feedbench, &format!("all/of-{name}"), &record);
    }
    fs::write(feedbench.path("price.yaml"), "price: 1000\ncurrency: USD").unwrap();
    let needs = "- {workload: checkpointing, model: llama3-8b, at_least: {write_bytes_per_second: 4 GiB/s}}\n\
                 - {workload: metadata, at_least: {creates_per_second: 1000}}";
    fs::write(feedbench.path("needs.yaml"), needs).unwrap();
    for command in ["compare all/of-slow all/of-fast", "report all"] {
        let flags = "--system price.yaml --requirements needs.yaml -o out.md";
        let ended = feedbench.run(&format!("{command} {flags}"));
        ended.assert_error(3, &["4.00 GiB/s by slow."]);
        let unshown = ended.stderr.lines().find_map(|line| line.strip_prefix("Not shown: "));
        let systems =
            unshown.unwrap().strip_prefix("metadata: creates_per_second at least 1,000 for ");
        assert!(matches!(systems, Some("slow and fast." | "fast and slow.")), "{unshown:?}");
        let text = fs::read_to_string(feedbench.path("out.md")).unwrap();
        for part in [
            "125 USD for each GiB/s of write rate",
            "| fast | met | Write rate: 8.00 GiB/s (needs at least 4.00 GiB/s), 100% to spare",
            "| slow | not met | Write rate: 2.00 GiB/s (needs at least 4.00 GiB/s), 50% short",
            "    feedbench metadata run --data-dir data --systemname fast --results-dir all\n",
        ] {
            assert!(text.contains(part), "{command}: no {part} in\n{text}");
        }
        assert!(text.starts_with("# ") && text.lines().next().unwrap().ends_with(" compared"));
    }
    let compare = "compare all/of-slow all/of-fast --requirements needs.yaml";
    feedbench.run(&format!("{compare} -o out.pdf")).assert_error(2, &[".html, .md or .json"]);
    feedbench.run("report all --requirements needs.yaml -o needs.yaml").assert_error(2, &["stays"]);
    fs::write(feedbench.path("needs.yaml"), needs.replace("llama3-8b", "lama3-8b")).unwrap();
    feedbench.run(compare).assert_error(2, &["needs.yaml", "did you mean 'llama3-8b'"]);
}

#[test]
fn the_commands_for_what_is_not_shown_run_and_give_the_figure() {
    let (feedbench, _) = with_result();
    let needs = "- {workload: metadata, files: 50, at_least: {creates_per_second: 0.01}}\n\
                 - {workload: vectordb, num_vectors: 300, dimension: 8, at_least: {recall_percent: 90}}";
    fs::write(feedbench.path("needs.yaml"), needs).unwrap();
    let outcomes = || -> Vec<Value> {
        let all = feedbench.run("report results --requirements needs.yaml -f json").json;
        all["requirements"].as_array().unwrap().iter().map(|it| it["outcomes"][0].clone()).collect()
    };
    for outcome in outcomes() {
        assert!(outcome["result"].is_null());
        for command in outcome["commands"].as_array().unwrap() {
            let command = command.as_str().unwrap().strip_prefix("feedbench ").unwrap();
            let brief = if command.starts_with("vectordb run") { "--queries 20" } else { "" };
            feedbench.record(&format!("{command} {brief}"));
        }
    }
    assert!(outcomes().iter().all(|outcome| outcome["result"].is_string()));
}

#[test]
fn a_metrics_file_follows_the_run_and_replaces_only_its_own() {
    let feedbench = feedbench();
    let path = feedbench.path("run.prom");
    let value = |name: &str| {
        let text = fs::read_to_string(&path).ok()?;
        let line = text.lines().find(|line| line.starts_with(&format!("feedbench_{name}{{")))?;
        line.rsplit(' ').next()?.parse::<f64>().ok()
    };
    let run = "io run null:// --warm-up 0 --metrics-file run.prom --duration";
    let ended = feedbench.signal_when(&format!("{run} 10m --json"), Signal::INT, || {
        value("running") == Some(1.0) && value("progress_read_bytes_per_second") > Some(0.0)
    });
    assert_eq!(
        (ended.code, value("running"), value("completed")),
        (Some(130), Some(0.0), Some(0.0))
    );
    let record = feedbench.record(&format!("{run} 0.1"));
    assert_eq!((value("completed"), value("io_iops")), (Some(1.0), Some(record.metric("iops"))));

    fs::write(&path, "node_load1 0.5\n").unwrap();
    feedbench.run(&format!("{run} 0.1")).assert_error(2, &["--metrics-file", "in the way"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), "node_load1 0.5\n");
    feedbench.run("io run null:// --metrics-file gone/a.prom").assert_error(2, &["gone/a.prom"]);
}
