//! The cache against a plain LRU, the sessions against Mooncake's figures, and runs on the simulated store.

use super::cache::Cache;
use super::curve::Curve;
use super::layout::Layout;
use super::plan::{Load, Run, Sessions, Setup};
use super::source::{self, Request};
use crate::kvcache::plan::{Architecture, Capacity};
use crate::testing::assert_figure;
use feedbench_core::record::Record;
use feedbench_harness::Job;
use feedbench_harness::site::Site;
use feedbench_io::simulated::Simulator;
use feedbench_plan::{IoMode, StorageOptions};
use std::io::Write;

/// A chunk has 512 tokens and 1 MB.
fn setup(layout: Layout) -> Setup {
    Setup {
        layout,
        model: "tiny".into(),
        architecture: Architecture {
            layers: 1,
            kv_heads: 2,
            head_dim: 256,
            latent_dim: 0,
            value_bytes: 2,
        },
        scale: 1.0,
        chunk_tokens: 512,
        tensor_parallel: 2,
        memory_bytes: 0,
        capacity: None,
        load: Load {
            traces: Vec::new(),
            sessions: Some(Sessions::Chat),
            block_tokens: None,
            conversations: None,
            speedup: 1.0,
            requests_per_second: None,
            cycles: 1,
            seed: 42,
        },
    }
}

const CHUNK_BYTES: f64 = 1_048_576.0;

fn requests(setup: &Setup, count: usize) -> Vec<Request> {
    source::start(setup).unwrap().take(count).map(Result::unwrap).collect()
}

/// Returns the chunks that were read, written and evicted.
fn plain_lru(requests: &[Request], capacity: usize) -> [usize; 3] {
    let mut oldest_first: Vec<u64> = Vec::new();
    let mut counts = [0; 3];
    for chunks in requests.iter().map(|request| &request.chunks) {
        counts[0] += chunks.iter().take_while(|chunk| oldest_first.contains(chunk)).count();
        for &chunk in chunks {
            match oldest_first.iter().position(|&known| known == chunk) {
                Some(place) => drop(oldest_first.remove(place)),
                None => counts[1] += 1,
            }
            oldest_first.push(chunk);
            if oldest_first.len() > capacity {
                oldest_first.remove(0);
                counts[2] += 1;
            }
        }
    }
    counts
}

#[test]
fn the_cache_and_the_curve_count_as_a_plain_lru_does() {
    for (sessions, chunk_tokens, count) in
        [(Sessions::Chat, 512, 600), (Sessions::Agent, 384, 150), (Sessions::Chat, 2048, 900)]
    {
        let mut setup = Setup { chunk_tokens, ..setup(Layout::Vllm) };
        setup.load.sessions = Some(sessions);
        let requests = requests(&setup, count);
        let capacities = [1, 2, 30, 500, 3000, 1_000_000];
        let mut curve = Curve::new(capacities.into());
        requests.iter().for_each(|request| curve.add(&request.chunks));
        for capacity in capacities {
            let mut cache = Cache::new(capacity, 0);
            let mut counts = [0; 3];
            for decision in requests.iter().map(|request| cache.serve(&request.chunks, true)) {
                counts[0] += decision.reads.len();
                counts[1] += decision.writes.len();
                counts[2] += decision.writes.iter().filter(|write| write.1.is_some()).count();
            }
            assert_eq!(counts, plain_lru(&requests, capacity as usize), "{sessions} {capacity}");
            assert_eq!(curve.hits(Some(capacity)), counts[0] as u64, "{sessions} {capacity}");
        }
    }
}

#[test]
fn chat_sessions_have_the_hit_rate_and_the_lengths_of_mooncakes_conversations() {
    for seed in [42, 1, 2] {
        let mut setup = setup(Layout::Lmcache);
        setup.load.seed = seed;
        let requests = requests(&setup, 12_031);
        let mut curve = Curve::new(Vec::new());
        requests.iter().for_each(|request| curve.add(&request.chunks));
        let hit_percent = 100.0 * curve.hits(None) as f64 / curve.references as f64;
        assert!((hit_percent - 36.6).abs() < 2.0, "{hit_percent}");
        assert!((curve.references as f64 / 288_500.0 - 1.0).abs() < 0.06, "{}", curve.references);
        assert!((requests[12_030].seconds / 3537.0 - 1.0).abs() < 0.05);
    }
}

/// Each request has its time in milliseconds, and the hashes of its blocks.
fn play(
    store: &Simulator,
    mut setup: Setup,
    trace: &[(u64, Vec<u64>)],
    target: Option<f64>,
) -> Record {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    for (time, hashes) in trace {
        let line = serde_json::json!({"timestamp": time, "input_length": 512 * hashes.len(), "output_length": 1, "hash_ids": hashes});
        writeln!(file, "{line}").unwrap();
    }
    setup.load.traces = vec![file.path().into()];
    setup.load.sessions = None;
    setup.load.cycles = u64::from(target.is_none());
    let storage = StorageOptions { data_dirs: vec!["/simulated".into()], ..Default::default() };
    let plan = Run {
        threads: setup.layout.threads(),
        setup,
        trial_seconds: 60.0,
        prefill_tokens_per_second: 5120.0,
        target_p95_seconds: target,
        verify: false,
        storage: storage.resolve(IoMode::Direct).unwrap(),
    };
    let mut job = Job::default();
    let outcome = super::run::measure(&plan, &mut Site::simulated(store, &plan.storage), &mut job);
    job.conclude(outcome).0
}

#[test]
fn a_prefix_is_worth_reading_if_it_loads_faster_than_it_is_computed() {
    // A chunk is computed in 0.1 s, and read in 0.05 s. The third request waits for the second's 10 chunks.
    let store = Simulator::with_bandwidth(20.0 * CHUNK_BYTES);
    let ten: Vec<u64> = (0..10).collect();
    let record = play(
        &store,
        setup(Layout::Sglang),
        &[(0, ten.clone()), (5000, ten), (5000, vec![0, 1, 77])],
        None,
    );
    for (name, figure) in [
        ("chunks_read", 12.0),
        ("chunks_written", 11.0),
        ("prefix_hit_percent", 100.0 * 12.0 / 23.0),
        ("worth_reading_percent", 50.0),
        ("write_bytes_per_second", 11.0 * CHUNK_BYTES / 5.65),
        ("written_bytes_per_day", 86_400.0 * 11.0 * CHUNK_BYTES / 5.65),
    ] {
        assert_figure(&record, name, figure);
    }
    let p95 = record.metrics.named("load_p95_seconds").unwrap();
    assert!((0.6..0.606).contains(&p95), "{p95}");
}

#[test]
fn evicted_chunks_are_deleted_and_the_memory_tier_spares_reads() {
    for layout in [Layout::Lmcache, Layout::Vllm, Layout::Sglang] {
        let store = Simulator::with_bandwidth(1e9);
        let capacity = Some(Capacity { share_of_free: None, most_bytes: Some(4 << 20) });
        let setup = Setup { capacity, memory_bytes: 2 << 20, ..setup(layout) };
        // The second is in memory, the fourth only on the storage, and the last has been evicted.
        let trace =
            [[1, 2], [1, 2], [3, 4], [1, 2], [5, 6], [3, 4]].map(|hashes| (0, hashes.into()));
        let record = play(&store, setup, &trace, None);
        for (name, count) in [
            ("chunks_from_memory", 2),
            ("chunks_read", 2),
            ("chunks_written", 8),
            ("chunks_evicted", 4),
        ] {
            assert_figure(&record, name, f64::from(count));
        }
        let ledger = store.ledger();
        assert_eq!((ledger.objects.len(), ledger.syncs), (4 * 2, 0), "{layout}");
        assert!(
            ledger.objects.iter().all(|(name, &size)| size == 1 << 19 && !name.ends_with(".tmp"))
        );
    }
}

#[test]
fn a_search_finds_the_rate_at_which_the_storage_is_full() {
    // Each request reads one chunk and writes one, so 20 chunks a second carry 10 requests.
    let store = Simulator::with_bandwidth(20.0 * CHUNK_BYTES);
    let trace: Vec<_> = (0..1000).map(|request| (request, vec![0, request + 1])).collect();
    let record = play(&store, setup(Layout::Sglang), &trace, Some(0.5));
    let most = record.metrics.named("max_requests_per_second").unwrap();
    assert!((9.5..=10.5).contains(&most), "{most} {:?}", record.error);
}

#[test]
fn no_rate_meets_a_target_that_is_shorter_than_any_load() {
    // At the lowest rates a trial has one request, and so no load.
    let store = Simulator::with_bandwidth(20.0 * CHUNK_BYTES);
    let trace: Vec<_> = (0..1000).map(|request| (request, vec![0, request + 1])).collect();
    let record = play(&store, setup(Layout::Sglang), &trace, Some(0.001));
    assert_figure(&record, "max_requests_per_second", 0.0);
    assert_eq!(record.passed, Some(false));
}

/// Ten chunks come again only after 1,000 requests, far more than a trial of these storages holds.
fn trace_with_distant_hits() -> Vec<(u64, Vec<u64>)> {
    let prompt = |request: u64| [0].into_iter().chain([request % 1000 + 1; 10]).collect();
    (0..3000).map(|request| (request, prompt(request))).collect()
}

#[test]
fn a_search_loads_the_prefixes_of_a_warm_cache() {
    // Eleven chunks take 0.55 s. From an empty cache only the first would be read, in 0.05 s.
    let search = |target| {
        let store = Simulator::with_bandwidth(20.0 * CHUNK_BYTES);
        play(&store, setup(Layout::Sglang), &trace_with_distant_hits(), Some(target))
    };
    assert_figure(&search(0.5), "max_requests_per_second", 0.0);
    let record = search(0.6);
    assert_figure(&record, "prefix_hit_percent", 100.0);
    assert_figure(&record, "chunks_written", 0.0);
    let most = record.metrics.named("max_requests_per_second").unwrap();
    assert!((most * 11.0 / 20.0 - 1.0).abs() < 0.06, "{most}");
    assert_eq!(record.passed, Some(true));
}

#[test]
fn a_search_writes_first_the_earlier_chunks_that_its_trials_read_or_evict() {
    // The smaller cache has lost every prompt before it comes again.
    for (chunks, is_full) in [(20_000, false), (2_000, true)] {
        let store =
            Simulator { starts_empty: true, ..Simulator::with_bandwidth(20.0 * CHUNK_BYTES) };
        let capacity = Some(Capacity { share_of_free: None, most_bytes: Some(chunks << 20) });
        let setup = Setup { capacity, ..setup(Layout::Lmcache) };
        let record = play(&store, setup, &trace_with_distant_hits(), Some(5.0));
        assert_eq!(record.error, None);
        // The load has 10,001 different chunks.
        assert_figure(&record, "storage_peak_bytes", chunks.min(10_001) as f64 * CHUNK_BYTES);
        assert_eq!(record.metrics.named("chunks_evicted") > Some(0.0), is_full);
    }
}

#[test]
fn a_search_plays_the_rate_that_it_names_even_in_a_lull_of_the_trace() {
    // The middle fifth has a hundredth of the others' rate. The storage carries 10 requests a second.
    let store = Simulator::with_bandwidth(20.0 * CHUNK_BYTES);
    let time = |request: u64| request + 99 * (request.clamp(4000, 6000) - 4000);
    let trace: Vec<_> = (0..10_000).map(|request| (time(request), vec![0, request + 1])).collect();
    let record = play(&store, setup(Layout::Sglang), &trace, Some(0.5));
    let most = record.metrics.named("max_requests_per_second").unwrap();
    assert!((9.5..=10.5).contains(&most), "{most}");
}
