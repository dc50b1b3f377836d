//! Results in the forms in which MLPerf Storage's rounds were published. The figures are invented.

use crate::feedbench;
use crate::mlperf::{edit, validated, write};
use feedbench_testkit::Feedbench;
use serde_json::{Value, json};
use std::fs;

/// Five runs of Unet3D on two H100s in `year`, a day apart, at an AU of 92 to 96%.
fn with_five_runs(year: u32, below_run: &str) -> Feedbench {
    let feedbench = feedbench();
    for run in 1..=5 {
        let au = 91.0 + f64::from(run);
        let rate = 14.0 / 0.323 * au / 100.0;
        let metric = json!({
            "train_au_percentage": vec![au; 5], "train_au_mean_percentage": au,
            "train_throughput_samples_per_second": vec![rate; 5], "train_throughput_mean_samples_per_second": rate,
            "train_io_mean_MB_per_second": rate * 146_600_628.0 / 1_048_576.0,
        });
        // v1.0's script gives 9,191 files for 251 GiB.
        let summary = json!({
            "start": format!("{year}-07-0{run}T08:00:00"), "end": format!("{year}-07-0{run}T08:20:00"), "num_accelerators": 2,
            "epochs": 5, "num_files_train": 9191, "num_samples_per_file": 1, "host_memory_GB": [251.7], "metric": metric,
        });
        write(
            &feedbench,
            &format!("a/results/lab/unet3d-h100/run{run}{below_run}/summary.json"),
            &summary,
        );
    }
    feedbench
}

/// The page keeps each number and its unit on one line.
fn page(feedbench: &Feedbench) -> String {
    feedbench.run("report a --format html").stdout.replace('\u{a0}', " ").replace("&#x2f;", "/")
}

fn rounds(feedbench: &Feedbench) -> Vec<Value> {
    let found: Value = serde_json::from_str(&feedbench.run("validate a --json").stdout).unwrap();
    found["results"].as_array().unwrap().iter().map(|result| result["round"].clone()).collect()
}

#[test]
fn a_result_is_judged_by_the_rules_of_its_round() {
    for (year, round) in [(2024, "v1.0"), (2025, "v2.0")] {
        let feedbench = with_five_runs(year, "");
        assert_eq!(
            (validated(&feedbench, "a"), rounds(&feedbench)),
            ((Some(0), vec![]), vec![json!(round)])
        );
        let by_v3 = ["v3_workload", "dataset_exceeds_memory", "five_runs", "consecutive_runs"];
        assert_eq!(validated(&feedbench, "a --round v3.0").1, by_v3);
        edit(
            &feedbench,
            "a/results/lab/unet3d-h100/run1/summary.json",
            "/host_memory_GB/0",
            json!(252.0),
        );
        assert_eq!(validated(&feedbench, "a").1, ["dataset_exceeds_memory"]);
    }
}

#[test]
fn v1s_configuration_tells_its_round_and_is_checked() {
    let feedbench = with_five_runs(2026, "");
    let config = "workload:\n  model: unet3d\n  framework: pytorch\n  \
        dataset: {format: npz, record_length: 146600628, record_length_stdev: 68341808}\n  \
        reader: {batch_size: 7, transfer_size: 0, file_shuffle: seed}\n  train: {computation_time: 0.323}\n";
    for (text, failures) in [(config.into(), 0), (config.replace(", file_shuffle: seed", ""), 1)] {
        for run in 1..=5 {
            let folder = feedbench.path(&format!("a/results/lab/unet3d-h100/run{run}/configs"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("config.yaml"), &text).unwrap();
        }
        assert_eq!(rounds(&feedbench), ["v1.0"]);
        assert_eq!(validated(&feedbench, "a").1, vec!["fixed_parameters"; failures]);
    }
}

#[test]
fn runs_with_a_folder_for_each_host_are_one_result_and_take_mlperfs_description() {
    let feedbench = with_five_runs(2024, "/host1");
    assert!(page(&feedbench).contains("AU 94.00%"));
    let description = "system_under_test:\n  solution: {submission_name: Lab One, usable_capacity_tib: 40}\n  \
        product_nodes:\n    - {friendly_description: storage box, quantity: 2}\n";
    fs::write(feedbench.path("lab.yaml"), description).unwrap();
    let table = feedbench.run("report a --system lab.yaml --format csv").stdout;
    assert!(table.lines().count() == 2 && table.contains(",40,"), "{table}");
}

#[test]
fn a_kv_cache_summary_gives_its_options_and_is_held_against_its_ranks() {
    let feedbench = feedbench();
    let run = "a/results/lab/kv_cache/llama3.1-8b/run/20260603_120000";
    let option = |tokens: f64| {
        json!({
            "aggregated_read_bandwidth_gbps": 6.0, "aggregated_write_bandwidth_gbps": 1.5, "aggregated_p95_latency_ms": 9000.0,
            "aggregated_avg_throughput_tokens_per_sec": tokens, "aggregated_storage_throughput_tokens_per_sec": 40.0,
            "rank_count": 2, "trial_count": 3, "partial_failure": false,
        })
    };
    let options = json!({"1": option(400.0), "2": option(350.0), "3": option(120.0)});
    let summary = json!({"run_datetime": "20260603_120000", "host_count": 2, "trials_per_option": 3, "options": options, "partial_failure": false});
    write(&feedbench, &format!("{run}/summary.json"), &summary);
    assert_eq!(validated(&feedbench, "a"), (Some(0), vec![]));
    let table = feedbench.run("report a --format csv").stdout;
    assert!([",400,", ",350,", ",120,"].iter().all(|rate| table.contains(rate)), "{table}");
    assert!(!table.contains("9000") && page(&feedbench).contains("350 tokens/s"));
    let earlier = feedbench.run("validate a --round v2.0");
    assert!(earlier.code == Some(3) && earlier.stdout.contains("this --round did not have"));
    for (key, value) in [
        ("/options/1/trial_count", json!(1)),
        ("/options/2/aggregated_read_bandwidth_gbps", json!(-5)),
        ("/partial_failure", json!(true)),
    ] {
        let mut broken = summary.clone();
        *broken.pointer_mut(key).unwrap() = value;
        write(&feedbench, "b/run/20260603_120000/summary.json", &broken);
        assert_eq!(validated(&feedbench, "b").1, ["does_not_add_up"], "{key}");
    }
    // The file of another program is none of our business.
    write(&feedbench, "a/run/other/statistics.json", &json!({"a": 1}));
    assert_eq!(validated(&feedbench, "a"), (Some(0), vec![]));

    for (tokens, failures) in [(200.0, 0), (190.0, 1)] {
        let stats = json!({"tier_storage_read_bandwidth_gbps": 3.0, "tier_storage_write_bandwidth_gbps": 0.75, "storage_read_p95_ms": 777.0});
        let own = json!({"avg_throughput_tokens_per_sec": tokens, "storage_throughput_tokens_per_sec": 20.0, "cache_stats": stats});
        for number in 0..6 {
            let folder = format!("{run}/option_1/trial_{}/rank_{}", number / 2, number % 2);
            write(
                &feedbench,
                &format!("{folder}/kvcache_results_1.json"),
                &json!({"summary": own}),
            );
        }
        assert_eq!(validated(&feedbench, "a").1, vec!["does_not_add_up"; failures]);
    }
    assert!(feedbench.run("report a --format csv").stdout.contains(",777,"));
}

#[test]
fn five_vector_runs_are_one_result_in_either_form() {
    for (name, count, recall) in [
        ("summary.json", "query_count", json!(0.5)),
        (
            "statistics.json",
            "total_queries",
            json!({"mean_recall": 0.5, "num_queries_evaluated": 1000}),
        ),
    ] {
        let feedbench = feedbench();
        let index = "a/results/lab/vector_database/milvus/DISKANN";
        write(
            &feedbench,
            &format!("{index}/datagen/20260603_110000/summary.json"),
            &json!({"inserted_vectors": 9}),
        );
        for run in 1..=5 {
            let figures = json!({count: 6000 * run, "total_time_seconds": 60.0, "throughput_qps": 100 * run, "p99_latency_ms": 8.0, "recall": recall});
            write(&feedbench, &format!("{index}/run/20260603_120{run}00/{name}"), &figures);
        }
        assert_eq!(validated(&feedbench, "a"), (Some(0), vec![]));
        let page = page(&feedbench);
        assert!(page.contains("over 5 runs: 300 queries/s at 50.0% recall"), "{name}");
        edit(
            &feedbench,
            &format!("{index}/run/20260603_120100/{name}"),
            "/throughput_qps",
            json!(101),
        );
        assert_eq!(validated(&feedbench, "a").1, ["does_not_add_up"]);
    }
}
