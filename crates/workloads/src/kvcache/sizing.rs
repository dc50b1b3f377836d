//! What a KV cache run asks of the storage and the client, by arithmetic.

use super::documents::MOST_RETRIEVED_TOKENS;
use super::trial::demand;
use crate::Session;
use feedbench_core::Result;
use feedbench_core::record::{Metrics, Phase};
use feedbench_plan::Location;
use feedbench_plan::kvcache::{Configuration, Datasize, Load, Run, Span};
use feedbench_plan::rules::Surroundings;
use feedbench_plan::rules::kvcache::{self as rules, Observed};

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
    let (mut requests, mut tokens, mut bytes, mut working_set) = (0.0, 0.0, 0.0, 0.0);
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
        .with("files", (requests * seconds) as u64)
        .with("bytes", (bytes * seconds) as u64)
        .with("bytes_per_token", bytes_per_token)
        .with("object_mean_bytes", (bytes / requests) as u64)
        .with("object_max_bytes", largest_object(configuration, &Load::OpenLoop, None))
        .with("working_set_bytes", working_set as u64)
        .with("offered_requests_per_second", requests)
        .with("offered_tokens_per_second", tokens)
        .with("offered_write_bytes_per_second", bytes)
}

pub fn option_phase(configuration: &Configuration, seconds: f64, metrics: Metrics) -> Phase {
    let name = configuration.name.map_or(configuration.model.clone(), String::from);
    let metrics = metrics.with("option", configuration.option).with("users", configuration.users);
    Phase { kind: "option".into(), name, counted: true, seconds, metrics }
}

pub fn datasize(plan: &Datasize, session: &mut Session) -> Result<()> {
    for configuration in plan.configurations.iter().rev() {
        let metrics = offered(configuration, plan.seed, plan.trial_seconds);
        session.record.metrics = metrics.clone();
        session.record.phases.insert(0, option_phase(configuration, plan.trial_seconds, metrics));
    }
    Ok(())
}

pub fn preview(plan: &Run, session: &mut Session) -> Result<()> {
    let real_storage = plan.storage.location != Location::Null;
    let trace = super::run::survey_trace(plan, session)?;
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
        .with("storage_capacity_bytes", plan.capacity.most_bytes)
        .with(
            "buffer_bytes",
            plan.configurations.iter().map(buffers).max().filter(|_| real_storage),
        )
        .with("pause_seconds", pauses)
        .with("estimated_seconds", plan.target.is_none().then_some(seconds));
    metrics.extend("", trace.map(|trace| trace.metrics()).unwrap_or_default());
    session.record.metrics = metrics;
    let place = Surroundings { real_storage, ..Surroundings::default() };
    session.record.conformance =
        plan.target.is_none().then(|| rules::check(plan, &place, Observed::default()));
    Ok(())
}
