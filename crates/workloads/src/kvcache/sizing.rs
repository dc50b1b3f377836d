//! What a KV cache run asks of the storage and the client, by arithmetic.

use super::documents::MOST_RETRIEVED_TOKENS;
use super::metric;
use super::plan::{Configuration, Datasize, Load, Run, Span};
use super::rules::{self, Observed};
use super::trial::demand;
use feedbench_core::Result;
use feedbench_core::record::{Metrics, Phase};
use feedbench_harness::Job;
use feedbench_plan::Location;
use feedbench_plan::rules::Surroundings;

/// `trace_tokens` is the longest context of the trace, if one is replayed.
pub fn largest_object(
    configuration: &Configuration,
    load: &Load,
    trace_tokens: Option<u64>,
) -> u64 {
    let window = if matches!(load, Load::ClosedLoop) && configuration.multi_turn {
        configuration.context_window_tokens
    } else {
        0
    };
    let retrieved = if configuration.rag { MOST_RETRIEVED_TOKENS } else { 0 };
    let tokens = trace_tokens.unwrap_or(configuration.longest_context());
    configuration.object_bytes(tokens.max(window).max(retrieved))
}

/// The means of an open loop that the storage keeps up with. Reads depend on what is still stored.
fn offered(configuration: &Configuration, seed: u64, seconds: f64) -> Metrics {
    let mut requests = 0.0;
    let mut tokens = 0.0;
    let mut bytes = 0.0;
    let mut working_set = 0.0;
    let middle = |Span(least, most): Span<u64>| (least + most) as f64 / 2.0;
    let bytes_per_token = configuration.architecture.bytes_per_token();
    for profile in configuration.profiles(seed) {
        let rate = 2.0 / (profile.think_seconds.0 + profile.think_seconds.1);
        let object_bytes =
            middle(profile.context_tokens) * bytes_per_token as f64 * configuration.scale;
        requests += rate;
        tokens += rate * middle(profile.output_tokens);
        bytes += rate * object_bytes;
        working_set += object_bytes;
    }
    Metrics::default()
        .with(metric::FILES, (requests * seconds) as u64)
        .with(metric::BYTES, (bytes * seconds) as u64)
        .with(metric::BYTES_PER_TOKEN, bytes_per_token)
        .with(metric::OBJECT_MEAN_BYTES, (bytes / requests) as u64)
        .with(metric::OBJECT_MAX_BYTES, largest_object(configuration, &Load::OpenLoop, None))
        .with(metric::WORKING_SET_BYTES, working_set as u64)
        .with(metric::OFFERED_REQUESTS_PER_SECOND, requests)
        .with(metric::OFFERED_TOKENS_PER_SECOND, tokens)
        .with(metric::OFFERED_WRITE_BYTES_PER_SECOND, bytes)
}

pub fn option_phase(configuration: &Configuration, seconds: f64, metrics: Metrics) -> Phase {
    let name = configuration.name.as_ref().unwrap_or(&configuration.model).clone();
    let metrics =
        metrics.with(metric::OPTION, configuration.option).with(metric::USERS, configuration.users);
    Phase { kind: "option".into(), name, counted: true, seconds, metrics }
}

pub fn datasize(plan: &Datasize, job: &mut Job) -> Result<()> {
    for configuration in plan.configurations.iter().rev() {
        let metrics = offered(configuration, plan.seed, plan.trial_seconds);
        job.record.metrics = metrics.clone();
        job.record.phases.insert(0, option_phase(configuration, plan.trial_seconds, metrics));
    }
    Ok(())
}

pub fn preview(plan: &Run, job: &mut Job) -> Result<()> {
    let real_storage = plan.storage.location != Location::Null;
    let trace = super::run::survey_trace(plan, job)?;
    let longest = trace.as_ref().map(|trace| trace.longest_context);
    let buffers = |configuration| {
        let largest = largest_object(configuration, &plan.load, longest);
        demand(plan, configuration, largest, 1).memory_bytes() + configuration.memory_bytes
    };
    let largest = plan.configurations.iter().map(|made| largest_object(made, &plan.load, longest));
    if plan.capacity.most_bytes.is_some() {
        super::folder::measure_room(plan.capacity, largest.max().unwrap_or(0), None)?;
    }
    let options = plan.configurations.len() as f64;
    let pauses = (options - 1.0) * plan.pause_seconds;
    let seconds = options * plan.trials as f64 * plan.trial_seconds + pauses;
    let mut metrics = Metrics::default()
        .with(metric::STORAGE_CAPACITY_BYTES, plan.capacity.most_bytes)
        .with(
            metric::BUFFER_BYTES,
            plan.configurations.iter().map(buffers).max().filter(|_| real_storage),
        )
        .with(metric::PAUSE_SECONDS, pauses)
        .with(metric::ESTIMATED_SECONDS, plan.target.is_none().then_some(seconds));
    metrics.extend("", trace.map(|trace| trace.metrics()).unwrap_or_default());
    job.record.metrics = metrics;
    let place = Surroundings { real_storage, ..Surroundings::default() };
    job.record.conformance =
        plan.target.is_none().then(|| rules::check(plan, &place, Observed::default()));
    Ok(())
}
