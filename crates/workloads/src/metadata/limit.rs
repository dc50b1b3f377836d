//! Names each operation's limit. Its probes are the same run on a small tree, at two concurrencies.

use super::metric;
use super::operation::Operation;
use super::plan::{Run, Shape};
use super::run::{Timed, time_all};
use super::tree::Tree;
use feedbench_core::Result;
use feedbench_core::clock;
use feedbench_core::record::{Cause, Change, Metrics, Probe};
use feedbench_core::units::{show_count, show_number};
use feedbench_harness::Job;
use feedbench_harness::diagnosis::{Direction, Finding, NOTABLE_GAIN, Probing, Subject};
use feedbench_harness::site::Site;

/// The second probe has this many times the operations in flight of the first.
const STEP: u64 = 8;
const MOST_CONCURRENCY: u64 = 4096;
/// With fewer files for each operation in flight, the start and the end of a probe decide its rate.
const LEAST_ROUNDS: u64 = 4;
/// Each of the two probes may take this share of the time, at the run's rates.
const SHARE_OF_TIME: f64 = 0.2;

/// Each probe's concurrency, and what it timed.
type Probed = [(u64, Vec<Timed>); 2];

fn probe(
    plan: &Run,
    tree: Tree,
    timed: &[Timed],
    site: &Site,
    job: &mut Job,
) -> Result<Option<Probed>> {
    job.probe_aside(|seconds, job| {
        let began = clock::now();
        let hosts = job.comm.sharing().0;
        let seconds_a_file: f64 = timed.iter().map(|it| 1.0 / it.per_second).sum();
        let files = tree.shape.files.min((SHARE_OF_TIME * seconds / seconds_a_file) as u64);
        let most = (files / hosts / LEAST_ROUNDS).min(MOST_CONCURRENCY);
        let high = (STEP * plan.concurrency).min(most);
        // Fewer than the run's would take as much longer where latency is the limit.
        let low = plan.concurrency.min(high / 2);
        let shape = Shape { files, ..tree.shape };
        let slowing = plan.concurrency as f64 / low as f64;
        let is_too_slow = slowing > 2.0 && files as f64 * seconds_a_file * slowing > seconds / 2.0;
        if low == 0 || is_too_slow || shape.check().is_err() {
            return Ok((None, Vec::new(), 0.0));
        }
        let mut at = |concurrency| {
            let plan = Run { shape, concurrency, ..plan.clone() };
            time_all(&plan, Tree { shape, ..tree }, site, job).map(|timed| (concurrency, timed))
        };
        let probed = [at(low)?, at(high)?];
        let is_cut = job.concurrency_cut().is_some();
        if job.try_all_reduce(is_cut, |any, more| *any |= more)? {
            return Ok((None, Vec::new(), clock::seconds(clock::now() - began)));
        }
        let probes = probed.iter().flat_map(|(concurrency, timed)| {
            timed.iter().map(move |timed| Probe {
                subject: timed.operation.name().into(),
                change: Change::of_depth(*concurrency, plan.concurrency),
                metrics: Metrics::default()
                    .with(metric::PROBE_SECONDS, timed.effort.seconds())
                    .with(metric::REQUESTS_IN_FLIGHT_MAX, *concurrency)
                    .with(metric::FILES_PER_SECOND, timed.per_second),
            })
        });
        let probes = probes.collect();
        Ok((Some(probed), probes, clock::seconds(clock::now() - began)))
    })
}

fn finding(plan: &Run, own: &Timed, probed: &Probed) -> Option<Finding> {
    let [low, high] = probed.each_ref().map(|(concurrency, timed)| {
        Some((*concurrency, timed.iter().find(|it| it.operation == own.operation)?))
    });
    let [(few, less), (many, more)] = [low?, high?];
    // A folder is listed by one request, so few folders allow few in flight.
    if own.operation == Operation::List && plan.shape.leaves() < many {
        return None;
    }
    let evidence = format!(
        "{} in flight did {} a second, and {} did {}.",
        show_count(few),
        show_number(less.per_second),
        show_count(many),
        show_number(more.per_second)
    );
    if more.per_second < NOTABLE_GAIN * less.per_second {
        let is_the_storages = more.effort.client.sign().is_none() && !more.is_cached;
        let advice = "Add metadata servers, spread the files over more folders with --depth, or keep fewer and larger files.";
        return is_the_storages.then(|| Finding::new(Cause::Metadata, evidence, advice));
    }
    (many > plan.concurrency && more.per_second >= NOTABLE_GAIN * own.per_second).then(|| Finding {
        arguments: vec!["--concurrency".into(), many.to_string()],
        ..Finding::new(Cause::Latency, evidence, format!("Give `--concurrency {many}`."))
    })
}

pub fn diagnose(plan: &Run, tree: Tree, timed: &[Timed], site: &Site, job: &mut Job) -> Result<()> {
    let wants_probes = job.process.probing != Probing::Off && !site.answers_at_once();
    let probed = if wants_probes { probe(plan, tree, timed, site, job)? } else { None };
    timed.iter().try_for_each(|own| {
        let subject = Subject {
            used_cache: own.is_cached,
            client: site.client_sign(&own.effort),
            unless_client: probed.as_ref().and_then(|probed| finding(plan, own, probed)),
            probing_command: job.probing_command(),
            ..Subject::new(own.operation.name(), &own.effort, Direction::Reads)
        };
        job.diagnose(&subject, None).map(drop)
    })
}
