//! Shards and tokens on the simulated store, and their presets, against figures worked out by hand.

use super::plan::{Selection, Workload};
use super::tests::{run, search};
use crate::testing::assert_figure;
use feedbench_core::Result;
use feedbench_core::clock::MILLISECOND;
use feedbench_io::simulated::Simulator;
use feedbench_plan::settings;

/// Batches of 10 samples of 1,000 tokens in 0.1 s, from one worker.
const TOKENS: &str = "dataset.num_files_train=2 dataset.num_samples_per_file=500 \
                      dataset.sequence_length=1000 reader.batch_size=10 reader.read_threads=1 \
                      train.tokens_per_second=100000";
/// With its three blocks of headers a sample takes 1,000,448 bytes, and 100 are needed a second.
const SHARDS: &str = "dataset.num_files_train=40 dataset.num_samples_per_file=100 \
                      dataset.record_length_bytes=998912 reader.batch_size=10 reader.read_threads=2 \
                      train.samples_per_second=100";

fn resolved(model: &str, accelerator: &str, params: &str) -> Result<Workload> {
    let params = params.split_whitespace().map(|param| settings::from_param(param).unwrap());
    Selection { params: params.collect(), ..Selection::of(model, accelerator) }.resolve()
}

fn with_latency(milliseconds: u64) -> Simulator {
    Simulator { transfer_latency: milliseconds * MILLISECOND, ..Simulator::default() }
}

#[test]
fn a_worker_waits_once_for_each_document_of_a_sample() {
    // A batch takes 10 x 20 ms from a bare file, and five times that with four more documents.
    for (document_tokens, au) in [(0, 50.0), (100_000, 50.0), (1000, 25.0), (250, 10.0)] {
        let params = format!("{TOKENS} dataset.document_length={document_tokens}");
        let record = run(&with_latency(20), "llama3-8b", 1, &params);
        assert_figure(&record, "au_percent", au);
        assert_figure(&record, "read_bytes", 1000.0 * 1001.0 * 4.0);
        assert_figure(&record, "dataset_tokens", 1e6);
        assert_figure(&record, "files_read", 2.0);
    }
}

#[test]
fn more_accelerators_than_files_share_the_tokens() {
    let params = format!("{TOKENS} dataset.document_length=0 reader.read_threads=2");
    let record = run(&with_latency(20), "llama3-8b", 4, &params);
    assert_figure(&record, "read_bytes", 1000.0 * 1001.0 * 4.0);
    assert_figure(&record, "au_percent", 100.0);
    assert_figure(&record, "requests_in_flight_max", 8.0);
}

#[test]
fn a_search_on_tokens_or_shards_finds_what_the_bandwidth_allows() {
    // Ten and a half accelerators' demand keeps 11 busy for over 90% of the time, and not 12.
    for (model, params, demand) in
        [("llama3-8b", TOKENS, 100.0 * 1001.0 * 4.0), ("videomae", SHARDS, 100.0 * 1_000_448.0)]
    {
        let record = search(&Simulator::with_bandwidth(10.5 * demand), model, params);
        assert_figure(&record, "max_accelerators", 11.0);
    }
}

#[test]
fn each_worker_streams_one_shard_at_a_time() {
    let record = run(&Simulator::with_bandwidth(50.0 * 1_000_448.0), "videomae", 1, SHARDS);
    assert_figure(&record, "read_bytes", 40.0 * (100.0 * 1_000_448.0 + 1024.0));
    assert_figure(&record, "requests_in_flight_max", 2.0);
    let au = record.metrics.named("au_percent").unwrap();
    assert!((au - 50.0).abs() < 0.2, "{au}");
    assert_eq!(record.passed, Some(false));
}

#[test]
fn presets_keep_the_pace_of_their_sources() {
    // Megatron Bridge gives the global batch, the GPUs and each one's tokens a second.
    for (model, accelerator, global_batch, gpus, tokens_per_second) in [
        ("llama3-8b", "b200", 128, 8, 30_624.0),
        ("llama3-8b", "gb200", 128, 8, 31_508.0),
        ("llama3-8b", "h100", 128, 8, 14_451.0),
        ("llama3-70b", "gb200", 128, 64, 4312.0),
        ("llama3-70b", "h100", 128, 64, 1602.0),
    ] {
        let workload = resolved(model, accelerator, "").unwrap();
        let step_seconds = (global_batch * 8192) as f64 / (gpus as f64 * tokens_per_second);
        assert_eq!(workload.batch_size * gpus, global_batch);
        assert!((workload.computation_seconds / step_seconds - 1.0).abs() < 1e-12);
        assert_eq!(workload.dataset.entries() * 8192 / 1_000_000_000, 15_000);
    }
    // AVION took 583 GPU-hours for 800 epochs of 246,534 clips, which take 370 GB.
    let video = resolved("videomae", "a5000", "").unwrap();
    let hours = video.steps_per_epoch(1) as f64 * 800.0 * video.computation_seconds / 3600.0;
    let bytes = video.dataset.files as f64 * video.dataset.nominal_file_bytes();
    assert_eq!((hours.round(), (bytes / 1e9).round()), (583.0, 370.0));
}

#[test]
fn accelerators_share_files_of_tokens_but_not_shards() {
    // Two workers hold two batches of 16 each, and a verdict takes ten times those 64 samples.
    let tokens = resolved("llama3-8b", "b200", "dataset.num_samples_per_file=6400").unwrap();
    assert_eq!([1, 10, 11].map(|count| tokens.files_for_verdict(count)), [1, 1, 2]);
    // Eight workers hold two batches of 64 and two samples each, and a shard has 250.
    assert_eq!(resolved("videomae", "a5000", "").unwrap().files_for_verdict(10), 10 * 42);
}

#[test]
fn a_pace_of_any_kind_replaces_the_presets() {
    for (model, accelerator, params, seconds) in [
        ("llama3-8b", "h100", "train.tokens_per_second=65536", 2.0),
        ("llama3-8b", "h100", "train.tokens_per_second=65536 dataset.sequence_length=4096", 1.0),
        ("llama3-8b", "h100", "train.samples_per_second=4", 4.0),
        ("llama3-8b", "h100", "train.computation_time=3", 3.0),
        ("llama3-8b", "mine", "train.tokens_per_second=8192 reader.batch_size=5", 5.0),
        ("videomae", "a5000", "reader.batch_size=47", 0.5),
        ("unet3d", "b200", "train.samples_per_second=14", 0.5),
    ] {
        let workload = resolved(model, accelerator, params).unwrap();
        assert_eq!(workload.computation_seconds, seconds, "{params}");
    }
}

#[test]
fn settings_that_do_not_fit_the_format_are_refused() {
    for (model, params, cause) in [
        ("llama3-8b", "train.tokens_per_second=9 train.computation_time=1", "both set the pace"),
        ("llama3-8b", "train.tokens_per_second=0", "above 0"),
        ("llama3-8b", "train.tokens_per_second=1", "must take 1us to 1h"),
        ("llama3-8b", "dataset.token_bytes=3", "1, 2, 4 or 8"),
        ("llama3-8b", "dataset.record_length_bytes=4k", "does not apply to tokens"),
        ("llama3-8b", "reader.file_shuffle=off", "random places"),
        ("llama3-8b", "dataset.format=parquet", "give train.samples_per_second"),
        ("unet3d", "train.tokens_per_second=9", "give train.samples_per_second"),
        ("unet3d", "reader.mmap=true", "needs dataset.format=tokens"),
    ] {
        let error = resolved(model, "b200", params).unwrap_err().to_string();
        assert!(error.contains(cause), "{params}: {error}");
    }
}
