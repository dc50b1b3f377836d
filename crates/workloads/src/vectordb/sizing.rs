//! What a dataset takes of storage and memory, by arithmetic.

use super::metric;
use super::plan::{Datagen, Datasize, Graph, Run};
use super::recipe::Recipe;
use super::rules::{self, Observed};
use feedbench_core::record::Metrics;
use feedbench_core::units::{GIB, show_size};
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_host::memory;
use feedbench_plan::Location;
use feedbench_plan::rules::Surroundings;
use feedbench_vectors::build::Blueprint;
use feedbench_vectors::files::fbin_bytes;
use feedbench_vectors::truth;

/// The vectors, the queries and their ground truth.
fn data_bytes(recipe: &Recipe) -> u64 {
    let fbin = |count| fbin_bytes(count, recipe.dimension);
    fbin(recipe.vectors) + fbin(recipe.queries) + truth::file_bytes(recipe.queries)
}

/// `index` is the embedded one's graph and the memory to build it in.
pub(super) fn peak_bytes(recipe: &Recipe, index: Option<(Graph, u64)>) -> u64 {
    data_bytes(recipe)
        + index.map_or(0, |(graph, memory_bytes)| recipe.blueprint(graph).peak_bytes(memory_bytes))
}

fn usual_memory(blueprint: &Blueprint) -> u64 {
    let half = memory::available_bytes().map_or(4 * GIB, |available| available / 2);
    half.clamp(blueprint.least_memory(), blueprint.ample_memory())
}

pub(super) fn build_memory(asked: Option<u64>, blueprint: &Blueprint) -> Result<u64> {
    let bytes = asked.unwrap_or(usual_memory(blueprint));
    let least = blueprint.least_memory();
    let show = |bytes: u64| show_size(bytes as f64);
    match memory::available_bytes() {
        _ if bytes < least => Err(Error::input(format!(
            "--build-memory must be at least {} for these vectors",
            show(least)
        ))),
        Some(available) if bytes > available => Err(Error::input(format!(
            "the build would take {}, and {} of memory is available; lower --build-memory or --num-vectors",
            show(bytes),
            show(available)
        ))),
        _ => Ok(bytes),
    }
}

fn sizes(recipe: &Recipe, index: Option<(Graph, u64)>) -> Metrics {
    let metrics = Metrics::default()
        .with(metric::VECTORS, recipe.vectors)
        .with(metric::DIMENSION, recipe.dimension)
        .with(metric::VECTOR_BYTES, fbin_bytes(recipe.vectors, recipe.dimension))
        .with(metric::SPACE_BYTES, peak_bytes(recipe, index));
    let Some((graph, memory_bytes)) = index else {
        return metrics.with(metric::FILES, 3u64).with(metric::BYTES, data_bytes(recipe));
    };
    let blueprint = recipe.blueprint(graph);
    metrics
        .with(metric::FILES, 6u64)
        .with(metric::BYTES, data_bytes(recipe) + blueprint.nodes_bytes() + blueprint.codes_bytes())
        .with(metric::INDEX_BYTES, blueprint.nodes_bytes())
        .with(metric::NODE_READ_BYTES, blueprint.read_bytes())
        .with(metric::COMPRESSED_BYTES, blueprint.codes_bytes())
        .with(metric::BUILD_MEMORY_BYTES, memory_bytes)
        .with(metric::BUILD_MEMORY_LEAST_BYTES, blueprint.least_memory())
        .with(metric::BUILD_MEMORY_AMPLE_BYTES, blueprint.ample_memory())
}

pub fn datasize(plan: &Datasize, job: &mut Job) -> Result<()> {
    let recipe = Recipe::of(&plan.data)?;
    let graph = plan.graph.over(Graph::default());
    job.record.metrics = sizes(&recipe, Some((graph, usual_memory(&recipe.blueprint(graph)))));
    Ok(())
}

pub fn preview_datagen(plan: &Datagen, job: &mut Job) -> Result<()> {
    let recipe = Recipe::of(&plan.data)?;
    let graph = plan.graph.over(Graph::default());
    let memory = plan
        .place
        .milvus
        .is_none()
        .then(|| build_memory(plan.build_memory_bytes, &recipe.blueprint(graph)));
    job.record.metrics = sizes(&recipe, memory.transpose()?.map(|bytes| (graph, bytes)));
    Ok(())
}

pub fn preview_run(plan: &Run, job: &mut Job) -> Result<()> {
    let runs = (plan.runs * plan.lists.len() as u64) as f64;
    job.record
        .metrics
        .set(metric::ESTIMATED_SECONDS, plan.run_seconds.map(|seconds| runs * seconds));
    let place = Surroundings {
        real_storage: plan.place.storage.location != Location::Null,
        ..Surroundings::default()
    };
    job.record.conformance = Some(rules::check(plan, &place, Observed::default()));
    Ok(())
}
