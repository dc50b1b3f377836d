//! The presets against the published models, and loads on the simulated store.

use super::load::Runner;
use super::loader::Loader;
use super::model::Model;
use super::plan::Run;
use super::{datagen, presets, run};
use crate::testing::assert_figure;
use feedbench_core::clock::{MILLISECOND, SECOND};
use feedbench_core::record::Record;
use feedbench_core::units::MIB;
use feedbench_harness::Job;
use feedbench_harness::site::Site;
use feedbench_io::simulated::Simulator;
use feedbench_plan::{Destination, IoMode, StorageOptions};

#[test]
fn the_presets_have_the_published_bytes_shards_and_tensors() {
    for (name, bytes, shards, tensors) in [
        ("llama3-8b", 16_060_522_496, 4, Some(291)),
        ("llama3-70b", 141_107_412_992, 30, Some(723)),
        ("llama3-405b", 811_706_777_600, 191, Some(1137)),
        ("qwen3-235b-a22b", 470_187_269_120, 118, Some(36_945)),
        ("deepseek-v3", 688_574_839_360, 163, Some(91_991)),
        ("gpt-oss-120b", 65_248_815_744, 15, None),
    ] {
        let model = datagen::imagined(presets::find(name).unwrap(), 1.0);
        assert_eq!((model.tensor_bytes(), model.shards.len()), (bytes, shards), "{name}");
        assert!(tensors.is_none_or(|count| model.tensors().count() == count), "{name}");
    }
}

fn shrunk() -> Model {
    datagen::imagined(presets::find("llama3-8b").unwrap(), 0.1)
}

/// Returns the record, and the size of the files.
fn load(store: &Simulator, loaders: &[Loader], tensor_parallel: u64) -> (Record, f64) {
    load_model(store, shrunk(), loaders, tensor_parallel)
}

fn load_model(
    store: &Simulator,
    model: Model,
    loaders: &[Loader],
    tensor_parallel: u64,
) -> (Record, f64) {
    let storage = StorageOptions { data_dirs: vec!["/simulated".into()], ..Default::default() };
    let plan = Run {
        model: None,
        scale: None,
        is_gguf: false,
        loaders: loaders.into(),
        tensor_parallel,
        concurrency: None,
        runs: 1,
        destination: Destination::Host,
        storage: storage.resolve(IoMode::Buffered).unwrap(),
    };
    let bytes = model.file_bytes() as f64;
    let runner = Runner::new(model, Site::simulated(store, &plan.storage), &plan);
    let mut job = Job::default();
    job.set_plan(&plan);
    let outcome = run::measure(&plan, &runner, &mut job);
    (job.conclude(outcome).0, bytes)
}

/// What the streamer reads before the tensors: the 8 bytes of each header's length, and each header.
fn header_bytes() -> f64 {
    shrunk().shards.iter().map(|shard| 8 + shard.header.bytes).sum::<u64>() as f64
}

#[test]
fn loaders_that_divide_the_files_read_each_byte_once() {
    for loader in [Loader::Streamer, Loader::Direct] {
        for ranks in [1, 8] {
            let store = Simulator::with_bandwidth(1e9);
            let (record, bytes) = load(&store, &[loader], ranks);
            let is_streamer = loader == Loader::Streamer;
            let moved = bytes + if is_streamer { ranks as f64 * header_bytes() } else { 0.0 };
            assert_eq!(store.ledger().read_bytes as f64, moved);
            assert_figure(&record, "read_bytes", bytes);
            assert_figure(&record, "load_seconds", moved / 1e9);
        }
    }
}

/// The expected calls are those that strace shows of runai-model-streamer 0.18.0.
#[test]
fn the_streamer_opens_files_in_turn_while_its_reads_go_on() {
    let store =
        Simulator { open_time: SECOND, transfer_latency: 10 * MILLISECOND, ..Default::default() };
    let own = Model { scale: None, ..shrunk() };
    let (record, _) = load_model(&store, own, &[Loader::Streamer], 1);
    // Each of two passes opens the four shards, and then waits for the last one's read.
    let headers = record.phases[0].metrics.named("header_seconds").unwrap();
    assert!((headers - 8.02).abs() < 1e-9, "{headers}");
    // Of the ring's 18 pieces, up to three span two shards.
    let opens = store.ledger().opened.len() - 8;
    assert!((18..=21).contains(&opens), "{opens}");
    assert_figure(&record, "load_seconds", 8.02 + opens as f64 + 0.01);
}

#[test]
fn a_shrunk_model_has_its_share_of_the_streamers_opens() {
    // Beside those for the headers, each of the 30 shards but the first takes at most one more.
    for (scale, pieces) in [(1.0, 64), (0.01, 1)] {
        let store = Simulator::with_bandwidth(1e9);
        let model = datagen::imagined(presets::find("llama3-70b").unwrap(), scale);
        load_model(&store, model, &[Loader::Streamer], 1);
        let opens = store.ledger().opened.len() - 2 * 30;
        assert!((pieces..=pieces + 29).contains(&opens), "{scale}: {opens}");
    }
}

#[test]
fn the_headers_time_leaves_out_the_tensors_of_ranks_that_are_ahead() {
    let model = datagen::imagined(presets::find("llama3-70b").unwrap(), 0.01);
    let headers: u64 = model.shards.iter().map(|shard| 8 + shard.header.bytes).sum();
    let (record, _) = load_model(&Simulator::with_bandwidth(1e9), model, &[Loader::Streamer], 8);
    let seconds = record.phases[0].metrics.named("header_seconds").unwrap();
    assert!(seconds <= 8.0 * headers as f64 / 1e9 + 1e-9, "{seconds}");
}

#[test]
fn the_streamer_keeps_its_reads_in_flight_across_shards() {
    let store = Simulator { transfer_latency: SECOND, ..Default::default() };
    let (record, bytes) = load(&store, &[Loader::Streamer], 1);
    assert_eq!(store.ledger().most_in_flight, 64);
    // Each of the four shards ends with a shorter read, and the headers take two rounds.
    let rounds = ((bytes / (8 * MIB) as f64 + 4.0) / 64.0).ceil();
    assert_figure(&record, "load_seconds", 2.0 + rounds);
}

#[test]
fn ranks_that_read_the_same_bytes_count_them_once() {
    for loader in [Loader::Mmap, Loader::Prefetch, Loader::Eager] {
        let (record, bytes) = load(&Simulator::with_bandwidth(1e9), &[loader], 4);
        assert_figure(&record, "read_bytes", bytes);
    }
}

#[test]
fn the_best_loader_is_the_default_unless_another_is_faster() {
    let best = |store| {
        super::summary::best(&load(&store, &[Loader::Mmap, Loader::Streamer, Loader::Direct], 1).0)
            .unwrap()
            .0
    };
    assert_eq!(best(Simulator::with_bandwidth(1e9)), Loader::Mmap);
    let distant = Simulator { transfer_latency: 2 * MILLISECOND, ..Simulator::with_bandwidth(1e9) };
    assert_eq!(best(distant), Loader::Streamer);
}

#[test]
fn the_time_at_full_size_goes_by_the_bytes_and_not_by_the_scale() {
    let factor = super::summary::factor_to_full_size("gpt-oss-120b", 65_248_815_744.0 / 128.0);
    assert_eq!(factor, Some(128.0));
}
