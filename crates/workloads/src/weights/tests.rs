//! The presets against the published models, and loads on the simulated store.

use super::load::Runner;
use super::loader::Loader;
use super::plan::Run;
use super::{datagen, presets, run};
use crate::testing::assert_figure;
use feedbench_core::clock::MILLISECOND;
use feedbench_core::record::Record;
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

/// Returns the record, and the size of the files.
fn load(store: &Simulator, loaders: &[Loader], tensor_parallel: u64) -> (Record, f64) {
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
    let model = datagen::imagined(presets::find("llama3-8b").unwrap(), 0.1);
    let bytes = model.file_bytes() as f64;
    let runner = Runner::new(model, Site::simulated(store, &plan.storage), &plan);
    let mut job = Job::default();
    job.set_plan(&plan);
    let outcome = run::measure(&plan, &runner, &mut job);
    (job.conclude(outcome).0, bytes)
}

#[test]
fn loaders_that_divide_the_files_read_each_byte_once() {
    for loader in [Loader::Streamer, Loader::Direct] {
        for ranks in [1, 8] {
            let store = Simulator::with_bandwidth(1e9);
            let (record, bytes) = load(&store, &[loader], ranks);
            assert_eq!(store.ledger().read_bytes as f64, bytes);
            assert_figure(&record, "read_bytes", bytes);
            assert_figure(&record, "load_seconds", bytes / 1e9);
        }
    }
}

#[test]
fn the_streamer_opens_each_shard_twice_for_its_header_before_it_reads() {
    // Llama 3 8B has four shards, and each is opened a third time for its tensors.
    let store = Simulator { open_time: 50 * MILLISECOND, ..Simulator::with_bandwidth(1e9) };
    let (record, bytes) = load(&store, &[Loader::Streamer], 1);
    assert_figure(&record, "load_seconds", bytes / 1e9 + 12.0 * 0.05);
    assert_eq!(record.phases[0].metrics.named("header_seconds"), Some(8.0 * 0.05));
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
