//! The KV cache in the engines' layouts: traces, files, and what is left on the storage.

use crate::{engines, feedbench};
use feedbench_testkit::{Ended, Feedbench, run_tool};
use rustix::process::Signal;
use std::fs;
use std::process::Command;

/// Llama 3.1 8B has 128 KiB for a token, so a chunk of 512 has 64 KiB.
const SMALL: &str = "--chunk-tokens 512 --scale 0.0009765625";

fn line(milliseconds: u64, hashes: &[u64]) -> String {
    let tokens = 512 * hashes.len();
    format!(
        "{{\"timestamp\": {milliseconds}, \"input_length\": {tokens}, \"output_length\": 1, \"hash_ids\": {hashes:?}}}\n"
    )
}

fn with_trace(text: &str) -> Feedbench {
    let feedbench = feedbench();
    fs::write(feedbench.path("trace"), text).unwrap();
    feedbench
}

/// Of its 11 chunks, 6 are new. The last 2 has another prefix than the one before, and is no hit.
fn conversations() -> String {
    [line(0, &[1, 2]), line(10, &[1, 2, 3]), line(10, &[1, 2, 3, 4]), line(30, &[9, 2])].concat()
}

fn counts(record: &Ended) -> [f64; 3] {
    ["chunk_references", "chunks_written", "chunks_read"].map(|name| record.metric(name))
}

fn files(feedbench: &Feedbench) -> Vec<String> {
    let mut find = Command::new("sh");
    find.args(["-c", "find data -type f || true"]).current_dir(feedbench.path(""));
    run_tool(&mut find).lines().map(String::from).collect()
}

#[test]
fn each_layout_moves_the_chunks_that_datasize_counts_and_leaves_nothing() {
    let feedbench = with_trace(&conversations());
    for layout in ["lmcache", "vllm", "sglang"] {
        let load = format!("--layout {layout} --trace trace {SMALL} --tensor-parallel 2");
        assert_eq!(
            counts(&feedbench.record(&format!("kvcache datasize {load}"))),
            [11.0, 6.0, 5.0]
        );
        for engine in engines(&feedbench) {
            let run = feedbench
                .record(&format!("kvcache run --data-dir data {load} --verify --engine {engine}"));
            assert_eq!(counts(&run), [11.0, 6.0, 5.0], "{layout} {engine}");
            let bytes = ["write_bytes", "read_bytes"].map(|name| run.metric(name));
            assert_eq!(bytes, [6.0 * 65_536.0, 5.0 * 65_536.0], "{layout} {engine}");
            assert_eq!(files(&feedbench), [""; 0]);
        }
    }
}

#[test]
fn bailians_and_the_agents_traces_are_cut_into_the_layouts_chunks() {
    let bailian = r#"{"chat_id": 1, "timestamp": 0, "input_length": 64, "output_length": 1, "hash_ids": [1, 2, 3, 4]}
        {"chat_id": 2, "timestamp": 2.5, "input_length": 64, "output_length": 1, "hash_ids": [1, 2, 7, 4]}"#;
    let agents = r#"{"block_size": 16, "requests": [{"t": 0, "in": 64, "hash_ids": [1, 2, 3, 4]},
        {"t": 2, "requests": [{"t": 0.5, "in": 64, "hash_ids": [1, 2, 7, 4]}]}]}"#;
    for text in [bailian, agents] {
        let size = with_trace(text)
            .record("kvcache datasize --layout vllm --chunk-tokens 32 --trace trace");
        assert_eq!((counts(&size), size.metric("trace_seconds")), ([4.0, 3.0, 1.0], 2.5));
    }
}

#[test]
fn the_curve_gives_each_capacitys_hit_rate_and_bandwidth() {
    // Three chunks in turn, for ten seconds: an LRU of two never has the next.
    let text: String = (0..=5).map(|turn| line(2000 * turn, &[turn % 3])).collect();
    let feedbench = with_trace(&text);
    let size =
        feedbench.record("kvcache datasize --layout lmcache --chunk-tokens 512 --trace trace");
    let figures = |phase: &serde_json::Value| {
        ["storage_capacity_bytes", "prefix_hit_percent", "needed_write_bytes_per_second"]
            .map(|name| phase["metrics"][name].as_f64().unwrap())
    };
    let chunk = 64.0 * 1_048_576.0;
    let curve: Vec<_> = size.json["phases"].as_array().unwrap().iter().map(figures).collect();
    let missing = 6.0 * chunk / 10.0;
    assert_eq!(
        curve,
        [[chunk, 0.0, missing], [2.0 * chunk, 0.0, missing], [4.0 * chunk, 50.0, missing / 2.0]]
    );
}

#[test]
fn a_bad_trace_is_refused_with_its_line_before_anything_is_written() {
    let first = line(50, &[1]);
    for (second, cause) in [
        (r#"{"timestamp": 60, "input_length": 5, "output_length": 1}"#.into(), "hash_ids"),
        (line(49, &[1]), "sort the requests"),
        (line(60, &[1, 2]).replace("1024", "4000"), "do not fit 4000 tokens"),
        (line(60, &[1])[..30].into(), "column"),
        (line(60, &[1]).replace("512", "511.5"), "511.5 is no number of tokens"),
    ] {
        let feedbench = with_trace(&format!("{first}\n{second}"));
        for command in ["datasize", "run --data-dir data"] {
            let ended = feedbench.run(&format!("kvcache {command} --layout vllm --trace trace"));
            ended.assert_error(2, &["trace, line 3", cause]);
            assert_eq!(files(&feedbench), [""; 0]);
        }
    }
}

#[test]
fn an_agents_bad_request_is_refused_with_its_line() {
    for (third, cause) in [
        (r#"{"t": 4, "in": 16, "hash_ids": [1]}"#, "sort the requests"),
        (r#"{"t": 6, "requests": [{"t": 1, "in": 64, "hash_ids": [1]}]}"#, "do not fit 64 tokens"),
        (r#"{"t": "6", "in": 16, "hash_ids": [1]}"#, "no number"),
    ] {
        let first = r#"{"t": 5, "in": 16, "hash_ids": [1]}"#;
        let text = format!("{{\"block_size\": 16, \"requests\": [\n{first},\n{third}\n]}}");
        let ended = with_trace(&text).run("kvcache datasize --layout vllm --trace trace");
        ended.assert_error(2, &["trace, line 3", cause]);
    }
}

#[test]
fn a_length_may_be_written_as_a_float_and_a_timed_trace_takes_no_users() {
    let feedbench = with_trace(&line(0, &[1]).replace("512", "512.0"));
    let command = "kvcache datasize --layout lmcache --trace trace";
    assert_eq!(counts(&feedbench.record(command)), [2.0, 2.0, 0.0]);
    feedbench.run(&format!("{command} --num-users 5")).assert_error(2, &["--num-users"]);
}

#[test]
fn bad_flags_are_refused_with_their_cause() {
    let feedbench = with_trace("Timestamp,Request tokens,Response tokens\n0,2,1\n");
    for (flags, cause) in [
        ("--layout vlm", "vllm"),
        ("--tensor-parallel 2", "--layout"),
        ("--layout vllm --tensor-parallel 3", "8 KV heads"),
        ("--layout vllm --option 1", "MLPerf's load"),
        ("--layout vllm --trace trace", "has no hash_ids"),
        ("--layout lmcache --storage-capacity 1m", "--storage-capacity"),
        ("--layout vllm --find-rate", "--p95"),
        ("--layout vllm --num-users 5", "--request-rate"),
    ] {
        feedbench.run(&format!("kvcache run --data-dir data {flags}")).assert_error(2, &[cause]);
    }
}

#[test]
fn a_killed_runs_files_are_removed_by_the_next_and_by_clean() {
    for (layout, remover) in
        [("vllm", "clean data"), ("lmcache", "kvcache run"), ("sglang", "clean data")]
    {
        let feedbench = feedbench();
        let flags = format!("--data-dir data --layout {layout} {SMALL}");
        let run = format!("kvcache run {flags}");
        feedbench.signal_when(&run, Signal::KILL, || files(&feedbench).len() > 5);
        assert!(files(&feedbench).len() > 5);
        feedbench.record(&remover.replace("kvcache run", &format!("{run} --duration 0.1")));
        assert_eq!(files(&feedbench), [""; 0], "{layout}");
    }
}
