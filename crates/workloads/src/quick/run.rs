//! `quick`: for each workload, writes what a few seconds allow, measures, and removes it.

use super::metric;
use super::plan::Quick;
use crate::training::plan::{Feed, MOST_ACCELERATORS, RequiredFiles, Search, Selection, Workload};
use crate::training::search::{self, Precision};
use crate::training::{Catalog, Recipe, datagen};
use crate::{checkpointing, kvcache, training, vectordb};
use feedbench_core::clock::{self, Nanos, SECOND};
use feedbench_core::record::{Code, Metrics};
use feedbench_core::units::{GIB, MIB, show_size};
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::budget::{Budget, Demand};
use feedbench_harness::owned::{OwnedFolder, scratch_name};
use feedbench_harness::site::Site;
use feedbench_harness::volume::Volume;
use std::path::Path;

const WRITING_TIME: Nanos = 10 * SECOND;
/// More would take seconds to set up for each trial, and to drain after it.
const MOST_BUFFER_BYTES: u64 = GIB;
const CHECKPOINT_SECONDS: f64 = 5.0;
const KVCACHE_SECONDS: f64 = 5.0;
const INDEXING_SECONDS: f64 = 10.0;
/// A vector of 1,536 dimensions with its neighbours, in whole blocks.
const NODE_BYTES: usize = 8192;
const LEAST_BYTES: u64 = 8 * MIB;
/// Where fewer whole samples would fit, the samples shrink.
const LEAST_FILES: u64 = 4;
/// For headers, the last block and the folder's entry.
const OVERHEAD_PER_FILE: f64 = 8192.0;
const PRECISION: Precision = Precision { share: 0.05, most_trials: 14, most_doublings: 1 };
const TYPICAL_TRIALS: f64 = 6.0;
/// The two searches, the checkpoint, the KV cache and the vector search.
const PARTS: u64 = 5;

pub fn preview(plan: &Quick, job: &mut Job) -> Result<()> {
    let each = clock::seconds(WRITING_TIME) + TYPICAL_TRIALS * plan.trial_seconds;
    job.record.metrics = Metrics::default().with(metric::BYTES, Quick::space_budget(None)).with(
        metric::ESTIMATED_SECONDS,
        Quick::models()?.len() as f64 * each
            + CHECKPOINT_SECONDS
            + KVCACHE_SECONDS
            + INDEXING_SECONDS
            + plan.trial_seconds,
    );
    Ok(())
}

pub fn run(plan: &Quick, job: &mut Job) -> Result<()> {
    let mut plan = plan.clone();
    if plan.storage.buffer_memory_bytes.is_none() {
        let usual = Budget::buffer_memory(&plan.storage, &job.share)?;
        plan.storage.buffer_memory_bytes = Some(usual.min(MOST_BUFFER_BYTES));
    }
    let mut site = Site::open(&plan.storage, "", job)?;
    let made_root = site.root().filter(|root| !root.exists()).map(Path::to_path_buf);
    let result = measure(&plan, &mut site, job);
    // `quick` takes none of the arguments that its parts advise.
    for limit in job.record.limits.iter_mut().filter(|limit| !limit.arguments.is_empty()) {
        limit.advice = limit.advice.replace("Give `", "Give the full benchmark `");
    }
    if let Some(root) = made_root {
        let _ = std::fs::remove_dir(root);
    }
    result
}

fn measure(plan: &Quick, site: &mut Site, job: &mut Job) -> Result<()> {
    let filesystem = site.filesystems().first();
    let free_bytes = filesystem.and_then(|filesystem| filesystem.mount.free_bytes);
    let most_files = filesystem.and_then(|found| found.free_inodes).map_or(u64::MAX, |n| n / 10);
    let mut bytes = Quick::space_budget(free_bytes);
    if bytes < LEAST_BYTES || most_files < LEAST_FILES {
        return Err(Error::input(format!(
            "not enough space: quick takes a tenth of what is free, and needs at least {} and \
             {LEAST_FILES} inodes of its own; {} has {} free",
            show_size(LEAST_BYTES as f64),
            site.prefix(),
            show_size(free_bytes.unwrap_or(0) as f64)
        )));
    }
    if site.root().is_some() {
        job.warn(
            Code::Indicative,
            "Indicative only: the dataset is small and freshly written, so a storage server or \
             disk may have served it from its cache.",
        );
    }
    job.expect_subjects(PARTS);
    let parts = [
        (metric::RETINANET, metric::RETINANET_DATASET_BYTES),
        (metric::UNET3D, metric::UNET3D_DATASET_BYTES),
    ];
    for (mut workload, (prefix, dataset_bytes)) in Quick::models()?.into_iter().zip(parts) {
        let Some(root) = site.root() else {
            let catalog = Catalog::imagined(&workload, site);
            find_most(plan, prefix, workload, catalog, site, job)?;
            continue;
        };
        fit(&mut workload, bytes, most_files, job);
        let name = scratch_name(&format!("quick-{}", workload.model));
        let recipe = Recipe::new(&workload.dataset, plan.seed, &workload.model);
        let folder = OwnedFolder::create(
            &Volume::Mounted,
            &root.join(&name),
            &crate::training::FOLDER.marker(&recipe),
            job,
        )?;
        let result = (|| {
            site.check_writing(&name, job)?;
            let written = feedbench_harness::generating::write_for(
                WRITING_TIME,
                datagen::Samples::new(&recipe, &name),
                &folder,
                site,
                job,
            )?;
            let rate = written.bytes_per_second.unwrap_or(f64::MAX);
            bytes = bytes.min((rate * clock::seconds(WRITING_TIME)) as u64).max(LEAST_BYTES);
            job.record.metrics.set(dataset_bytes, written.bytes);
            job.record
                .metrics
                .set(metric::WRITE_BYTES_PER_SECOND.behind(prefix), written.bytes_per_second);
            workload.dataset.files = written.files;
            find_most(plan, prefix, workload, Catalog::generated(&recipe, &name, site), site, job)
        })();
        result.and(folder.remove(job, false).map(drop))?;
    }
    // Large streams show the write rate best, and Unet3D's files were such.
    let rate = job
        .record
        .metrics
        .get(metric::WRITE_BYTES_PER_SECOND.behind(metric::UNET3D))
        .unwrap_or(f64::MAX);
    let bytes = Quick::space_budget(free_bytes).min((rate * CHECKPOINT_SECONDS) as u64);
    checkpoint(plan, bytes.max(LEAST_BYTES), site, job)?;
    let read_rate = job.record.metrics.get(metric::READ_BYTES_PER_SECOND.behind(metric::UNET3D));
    serve_kvcache(plan, Quick::space_budget(free_bytes), read_rate.unwrap_or(rate), site, job)?;
    search_vectors(plan, bytes, site, job)
}

fn search_vectors(plan: &Quick, bytes: u64, site: &mut Site, job: &mut Job) -> Result<()> {
    let (mut run, graph) = plan.vectordb(scratch_name("quick-vectors"), bytes)?;
    let wanted = run.concurrency;
    let beam = run.beam_width;
    let demand = |actors| Demand {
        actors,
        requests_per_actor: beam,
        least_per_actor: beam,
        buffer_bytes: NODE_BYTES,
    };
    // `quick` has no flag to lower it by.
    while run.concurrency > 1 && site.check_budget(&demand(run.concurrency)).is_err() {
        run.concurrency /= 2;
    }
    if run.concurrency < wanted {
        let message = format!(
            "This process's limits allow {} vector queries at a time, not {wanted}.",
            run.concurrency
        );
        job.warn(Code::ConcurrencyCut, message);
    }
    let figures = vectordb::run::sample(&run, graph, site, job)?;
    let kept = [
        vectordb::metric::QUERIES_PER_SECOND,
        vectordb::metric::RECALL_PERCENT,
        metric::LATENCY_P99_SECONDS,
        metric::READ_IOPS,
        metric::LIMITED_BY_CLIENT,
        metric::FLATTERED,
    ];
    let metrics = figures.only(&kept).with(vectordb::metric::VECTORS, run.data.vectors);
    job.record.metrics.extend(metric::VECTORDB, metrics);
    Ok(())
}

/// Runs a small model of Storage Only. Each of its tokens moves a fraction of a real one's bytes.
fn serve_kvcache(
    plan: &Quick,
    bytes: u64,
    rate: f64,
    site: &mut Site,
    job: &mut Job,
) -> Result<()> {
    let scaled = plan.kvcache(KVCACHE_SECONDS, bytes, rate)?;
    let figures = kvcache::run::sample(&scaled, site, job)?;
    let scale = scaled.configurations[0].scale;
    let tokens = figures.get(kvcache::metric::TOKENS_PER_SECOND);
    let kept = [
        metric::READ_BYTES_PER_SECOND,
        metric::WRITE_BYTES_PER_SECOND,
        metric::LIMITED_BY_CLIENT,
        metric::FLATTERED,
    ];
    let metrics = &mut job.record.metrics;
    metrics.extend(metric::KVCACHE, figures.only(&kept));
    metrics.set(metric::KVCACHE_SCALE, scale);
    metrics.set(metric::KVCACHE_EXTRAPOLATED_TOKENS_PER_SECOND, tokens.map(|rate| rate * scale));
    Ok(())
}

/// Writes one small checkpoint, and scales its time up to the whole.
fn checkpoint(plan: &Quick, bytes: u64, site: &mut Site, job: &mut Job) -> Result<()> {
    let (scaled, whole_bytes) = plan.checkpoint(bytes)?;
    let name = scratch_name("quick-checkpoint");
    let figures = checkpointing::run::write_and_remove(&scaled, &name, site, job)?;
    let rate = figures.get(metric::WRITE_BYTES_PER_SECOND);
    let kept = [metric::WRITE_BYTES_PER_SECOND, metric::LIMITED_BY_CLIENT, metric::FLATTERED];
    let metrics = &mut job.record.metrics;
    metrics.extend(metric::CHECKPOINT, figures.only(&kept));
    metrics.set(metric::CHECKPOINT_BYTES, scaled.workload.layout.size().1);
    metrics
        .set(metric::CHECKPOINT_EXTRAPOLATED_SECONDS, rate.map(|rate| whole_bytes as f64 / rate));
    Ok(())
}

/// Sizes the dataset. All samples get the mean size: a few random ones would not average to it.
fn fit(workload: &mut Workload, bytes: u64, most_files: u64, job: &mut Job) {
    let dataset = &mut workload.dataset;
    dataset.record_stdev_bytes = 0.0;
    let whole = (bytes as f64 / (dataset.record_bytes + OVERHEAD_PER_FILE)) as u64;
    dataset.files = whole.clamp(LEAST_FILES, most_files);
    if whole < LEAST_FILES {
        let shrunk = (bytes / LEAST_FILES) as f64 - OVERHEAD_PER_FILE;
        workload.computation_seconds *= shrunk / dataset.record_bytes;
        dataset.record_bytes = shrunk;
        let message = format!(
            "{}'s files were shrunk to {} to fit the space and time. Its steps were shortened to \
             match, so an accelerator needs the same bandwidth.",
            workload.model,
            show_size(shrunk)
        );
        job.warn(Code::FilesShrunk, message);
    }
}

fn find_most(
    plan: &Quick,
    prefix: &'static str,
    workload: Workload,
    catalog: Catalog,
    site: &Site,
    job: &mut Job,
) -> Result<()> {
    let feed = Feed {
        by_extents: false,
        checkpoints: None,
        patterns: Default::default(),
        destination: feedbench_plan::Destination::Host,
        workload,
        seed: plan.seed,
        verify: false,
        storage: plan.storage.clone(),
    };
    let search = Search::new(feed, None, Some(MOST_ACCELERATORS), Some(plan.trial_seconds))?;
    search::find_most(&search, PRECISION, prefix, catalog, site, job)?;
    size_a_full_dataset(&search.feed.workload.model, prefix, job)
}

/// Records the dataset on which a search gives figures to decide on.
fn size_a_full_dataset(model: &str, prefix: &'static str, job: &mut Job) -> Result<()> {
    let workload = Selection::of(model, "b200").resolve()?;
    let fed = job.record.metrics.get(training::metric::MAX_ACCELERATORS.behind(prefix));
    let accelerators = fed.unwrap_or(1.0).ceil().max(1.0) as u64;
    let memory = job.clients_memory_bytes.unwrap_or(0) as f64;
    let files = RequiredFiles::new(&workload, accelerators, memory).files();
    let bytes = (files as f64 * workload.dataset.nominal_file_bytes()) as u64;
    job.record.metrics.set(metric::FILES.behind(prefix), files);
    job.record.metrics.set(metric::BYTES.behind(prefix), bytes);
    Ok(())
}
