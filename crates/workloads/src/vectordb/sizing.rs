//! What a dataset takes of storage and memory, by arithmetic.

use super::recipe::Recipe;
use crate::Session;
use feedbench_core::record::Metrics;
use feedbench_core::units::{GIB, show_size};
use feedbench_core::{Error, Result};
use feedbench_host::memory;
use feedbench_plan::Location;
use feedbench_plan::rules::Surroundings;
use feedbench_plan::rules::vectordb::{self as rules, Observed};
use feedbench_plan::vectordb::{Datagen, Datasize, Graph, Run};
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
    let (bytes, least) = (asked.unwrap_or(usual_memory(blueprint)), blueprint.least_memory());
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
        .with("vectors", recipe.vectors)
        .with("dimension", recipe.dimension)
        .with("vector_bytes", fbin_bytes(recipe.vectors, recipe.dimension))
        .with("space_bytes", peak_bytes(recipe, index));
    let Some((graph, memory_bytes)) = index else {
        return metrics.with("files", 3u64).with("bytes", data_bytes(recipe));
    };
    let blueprint = recipe.blueprint(graph);
    metrics
        .with("files", 6u64)
        .with("bytes", data_bytes(recipe) + blueprint.nodes_bytes() + blueprint.codes_bytes())
        .with("index_bytes", blueprint.nodes_bytes())
        .with("node_read_bytes", blueprint.read_bytes())
        .with("compressed_bytes", blueprint.codes_bytes())
        .with("build_memory_bytes", memory_bytes)
        .with("build_memory_least_bytes", blueprint.least_memory())
        .with("build_memory_ample_bytes", blueprint.ample_memory())
}

pub fn datasize(plan: &Datasize, session: &mut Session) -> Result<()> {
    let (recipe, graph) = (Recipe::of(&plan.data)?, plan.graph.over(Graph::default()));
    session.record.metrics = sizes(&recipe, Some((graph, usual_memory(&recipe.blueprint(graph)))));
    Ok(())
}

pub fn preview_datagen(plan: &Datagen, session: &mut Session) -> Result<()> {
    let (recipe, graph) = (Recipe::of(&plan.data)?, plan.graph.over(Graph::default()));
    let memory = plan
        .place
        .milvus
        .is_none()
        .then(|| build_memory(plan.build_memory_bytes, &recipe.blueprint(graph)));
    session.record.metrics = sizes(&recipe, memory.transpose()?.map(|bytes| (graph, bytes)));
    Ok(())
}

pub fn preview_run(plan: &Run, session: &mut Session) -> Result<()> {
    let runs = (plan.runs * plan.lists.len() as u64) as f64;
    session.record.metrics.set("estimated_seconds", plan.run_seconds.map(|seconds| runs * seconds));
    let place = Surroundings {
        real_storage: plan.place.storage.location != Location::Null,
        ..Surroundings::default()
    };
    session.record.conformance = Some(rules::check(plan, &place, Observed::default()));
    Ok(())
}
