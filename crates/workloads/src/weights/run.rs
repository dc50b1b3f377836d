//! `weights run`: each loader from a cold cache, on all hosts at once.

use super::find::{Finder, is_file_of_weights};
use super::load::Runner;
use super::loader::Loader;
use super::model::Model;
use super::plan::Run;
use super::{datagen, metric, presets};
use feedbench_core::clock::NEVER;
use feedbench_core::record::{Cause, Metrics};
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::effort::Effort;
use feedbench_harness::owned::Lock;
use feedbench_harness::site::Site;
use feedbench_harness::volume::require_folder;
use feedbench_plan::{Destination, IoMode, Location};
use std::path::Path;

/// Opens the storage, and finds the model on it. The plan then says what was found.
fn find(plan: &mut Run, job: &mut Job) -> Result<(Model, Site, Lock)> {
    if let Location::Mounts(paths) = &mut plan.storage.location
        && let Some(file) =
            paths[0].file_name().and_then(|it| it.to_str()).filter(|it| is_file_of_weights(it))
        && plan.model.is_none()
    {
        plan.model = Some(file.into());
        paths[0] =
            paths[0].parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new(".")).into();
    }
    let mut site = Site::open(&plan.storage, "", job)?;
    let (model, lock) = match site.root() {
        None => {
            let preset = presets::find(plan.model.as_deref().unwrap_or_default())?;
            (datagen::imagined(preset, plan.scale.unwrap_or(1.0)), Lock::default())
        }
        Some(root) => {
            if !site.is_bucket() {
                require_folder(root)?;
            }
            let finder = Finder { volume: site.volume(), root };
            finder.find(plan.model.as_deref(), plan.tensor_parallel > 1, job)?
        }
    };
    if !site.is_bucket() {
        // The model may lie on another filesystem than the folder that holds it.
        site = Site::open(&plan.storage, &model.shards[0].name, job)?;
    }
    site.holds_generated_data = model.scale.is_some();
    model.check_degree(plan.tensor_parallel)?;
    if plan.scale.is_some_and(|scale| Some(scale) != model.scale) {
        return Err(Error::input(format!(
            "{} was not generated with that --scale; leave the flag out",
            model.title
        )));
    }
    plan.model = Some(model.title.clone());
    plan.scale = model.scale;
    plan.is_gguf = model.is_gguf;
    let hindrance = |loader: &Loader| loader.hindrance(site.is_bucket(), model.is_gguf);
    if let Some((loader, why)) = plan.loaders.iter().find_map(|it| Some((it, hindrance(it)?))) {
        return Err(Error::input(format!(
            "--loader {loader} {why}; leave it out for all that apply"
        )));
    }
    job.record.metrics = Metrics::default()
        .with(metric::MODEL_BYTES, model.tensor_bytes())
        .with(metric::FILES, model.shards.len() as u64)
        .with(metric::TENSORS, model.tensors().count() as u64);
    Ok((model, site, lock))
}

pub fn preview(plan: &Run, job: &mut Job) -> Result<()> {
    let mut plan = plan.clone();
    let (model, ..) = find(&mut plan, job)?;
    job.set_plan(&plan);
    job.record.metrics.set(metric::BYTES, model.tensor_bytes());
    Ok(())
}

pub fn run(plan: &Run, job: &mut Job) -> Result<()> {
    let mut plan = plan.clone();
    let (model, site, _lock) = find(&mut plan, job)?;
    let is_chosen = !plan.loaders.is_empty();
    if !is_chosen {
        let applies = |loader: &Loader| loader.hindrance(site.is_bucket(), model.is_gguf).is_none();
        plan.loaders = Loader::EVERY.into_iter().filter(applies).collect();
    }
    let mut runner = Runner::new(model, site, &plan);
    if plan.loaders.iter().any(|loader| loader.bypasses_cache()) {
        let opened = runner.open_for_direct_io(&plan.storage, job);
        match job.try_all_reduce(opened, |first, more| *first = first.clone().and(more))? {
            Err(error) if is_chosen && plan.loaders.contains(&Loader::Direct) => return Err(error),
            Err(error) => {
                job.notice(format!(
                    "The streamer falls back to the page cache, and direct is left out: {error}"
                ));
                plan.loaders.retain(|&loader| loader != Loader::Direct);
            }
            Ok(()) if plan.loaders[0].bypasses_cache() => plan.storage.io_mode = IoMode::Direct,
            Ok(()) => {}
        }
    }
    if plan.destination == Destination::Gpu {
        runner.copy_to_gpu(job)?;
    }
    job.set_plan(&plan);
    job.compare_plans()?;
    measure(&plan, &runner, job)
}

pub(super) fn measure(plan: &Run, runner: &Runner, job: &mut Job) -> Result<()> {
    runner.prepare(&plan.loaders, job)?;
    let hosts = job.comm.size() as u64;
    let first = plan.loaders[0];
    let mut effort = Effort::default();
    let mut used_cache = false;
    for _ in 0..plan.runs {
        for &loader in &plan.loaders {
            let engine = job.host().engine.clone();
            let loaded = runner.load(loader, hosts, NEVER, job)?;
            if loader == first {
                effort.add(&loaded.effort);
                used_cache |= loaded.used_cache;
            } else {
                // The record's engine is the first loader's, as its figures are.
                job.host().engine = engine;
            }
            job.record.phases.push(loaded.phase("loader", loader, job));
            record_figures(first, &effort, used_cache, job);
        }
    }
    for fewer in (0..hosts.next_power_of_two().ilog2()).map(|power| 1 << power) {
        let phase = runner.load(first, fewer, NEVER, job)?.phase("scale-out", first, job);
        job.record.phases.push(phase);
        job.save();
    }
    let cause = runner.diagnose(first, &effort, used_cache, job)?;
    job.record.metrics.set(metric::LIMITED_BY_CLIENT, u64::from(cause.is_of_the_client()));
    // Whoever runs a server cannot add requests to its loader, only choose another.
    let best = super::summary::best(&job.record).filter(|best| best.0 != first);
    let limit = job
        .record
        .limits
        .last_mut()
        .filter(|it| it.cause == Cause::Latency && it.arguments.is_empty());
    if let Some(limit) = limit {
        limit.advice = match best {
            Some((best, _)) => format!("Load with {best}."),
            None => "Try the loaders that keep more reads in flight: `--loader prefetch,streamer`."
                .into(),
        };
    }
    Ok(())
}

fn record_figures(first: Loader, effort: &Effort, used_cache: bool, job: &mut Job) {
    let of_first = super::summary::figures_of(&job.record, first);
    let best = super::summary::best(&job.record).map(|best| best.1);
    let metrics = &mut job.record.metrics;
    metrics.extend("", effort.metrics());
    metrics.extend("", of_first);
    metrics.set(metric::BEST_LOAD_SECONDS, best);
    metrics.set(metric::FLATTERED, u64::from(used_cache));
    effort.record_histograms("", &mut job.record);
    job.save();
}
