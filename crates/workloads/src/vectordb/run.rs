//! `vectordb run`: timed runs for each size of the search list, on either back end.

use super::datagen::generate;
use super::dataset::{Dataset, Manifest};
use super::embedded::Embedded;
use super::engine::Engine;
use super::figures::{Runs, Scored};
use super::metric;
use super::milvus::Remote;
use super::plan::{Datagen, GraphOptions, IndexType, Place, Run};
use super::rules::{self, Observed};
use super::runner::Runner;
use feedbench_core::record::{Cause, Code, Metrics};
use feedbench_core::units::show_count;
use feedbench_core::{Error, ErrorKind, Result};
use feedbench_harness::Job;
use feedbench_harness::diagnosis::{Direction, Finding, Knob, Subject};
use feedbench_harness::evidence::Meters;
use feedbench_harness::owned::{Lock, OwnedFolder, scratch_name};
use feedbench_harness::signs::speed_change_among;
use feedbench_harness::site::Site;
use feedbench_harness::volume::Volume;
use feedbench_plan::{Location, Storage};
use feedbench_vectors::build::NODES;
use feedbench_vectors::query_run::QuerySet;
use serde_json::json;
use std::sync::Arc;

/// The subject of the limit.
pub const SUBJECT: &str = "vector search";
const MOST_CONCURRENCY: u64 = 16_384;

pub fn run(plan: &Run, job: &mut Job) -> Result<()> {
    let mut site = Site::open(&plan.place.storage, &plan.place.collection, job)?;
    let Some(root) = site.root() else {
        return with_scratch_dataset(plan, GraphOptions::default(), job, |dataset, job| {
            measure(plan, dataset, &mut site, job)
        });
    };
    let folder = root.join(&plan.place.collection);
    let _lock = Lock::for_reading(&Volume::Mounted, &folder, job)?;
    let Some(manifest) = Manifest::read(&folder)? else {
        return Err(Error::input(format!(
            "{} holds no vectors; make them with `vectordb datagen`",
            folder.display()
        )));
    };
    if !manifest.recipe.suits(&plan.data) {
        return Err(Error::input(format!(
            "{} holds {}, which is not what was asked for; leave those options out, or run `vectordb datagen`",
            folder.display(),
            manifest.recipe.describe()
        )));
    }
    measure(
        plan,
        &Dataset { folder, manifest, threads: site.usable_cpus(), verify: plan.verify },
        &mut site,
        job,
    )
}

/// Builds the plan's dataset in a folder of its own, for as long as `work` lasts. Without a
/// filesystem under test, that folder is a temporary one.
pub(super) fn with_scratch_dataset<T>(
    plan: &Run,
    graph: GraphOptions,
    job: &mut Job,
    work: impl FnOnce(&Dataset, &mut Job) -> Result<T>,
) -> Result<T> {
    let (root, collection) = match plan.place.storage.location.paths().first() {
        Some(root) => (root.clone(), plan.place.collection.clone()),
        None => (std::env::temp_dir(), scratch_name("vectors")),
    };
    let folder = root.join(&collection);
    let mounts = job.host().mounts.clone();
    let storage = Storage { location: Location::Mounts(vec![root]), ..plan.place.storage.clone() };
    let datagen =
        Datagen::of(plan.data.clone(), graph, Place { collection, milvus: None, storage });
    let (_, dataset) = job.part(|job| {
        let site = Site::open(&datagen.place.storage, "", job)?;
        generate(&datagen, &site, job)
    });
    job.host().mounts = mounts;
    let result = dataset.and_then(|dataset| work(&dataset, job));
    let removed = OwnedFolder::open(&Volume::Mounted, &folder, job)
        .and_then(|owned| owned.map(|owned| owned.remove(job, false)).transpose());
    result.and_then(|value| removed.map(|_| value))
}

/// One run on a small dataset, for `quick`. Only its figures are kept.
pub fn sample(plan: &Run, graph: GraphOptions, site: &mut Site, job: &mut Job) -> Result<Metrics> {
    with_scratch_dataset(plan, graph, job, |dataset, job| {
        let query_set = load_questions(dataset, site, job)?;
        let mut engine = Embedded::open(plan, dataset, site, job)?;
        let measured = job.measure("vector reads", meters(dataset, site), |measurement, job| {
            measurement.leave_the_client_unjudged();
            Runner::new(plan, &mut engine, query_set, measurement).timed(
                SUBJECT.into(),
                plan.lists[0],
                job,
            )
        });
        let used_cache = measured.used_cache();
        let runs = [measured.result?];
        let cause = diagnose(None, Runs(&runs), used_cache, Box::new(engine), site, job)?;
        Ok(Runs(&runs)
            .metrics()
            .with(metric::LIMITED_BY_CLIENT, u64::from(cause.is_of_the_client()))
            .with(metric::FLATTERED, u64::from(used_cache)))
    })
}

/// `concurrency` is that of the flag, where the command has one.
fn diagnose(
    concurrency: Option<u64>,
    runs: Runs,
    used_cache: bool,
    engine: Box<dyn Engine>,
    site: &Site,
    job: &mut Job,
) -> Result<Cause> {
    let effort = runs.effort();
    let repeats = runs
        .0
        .iter()
        .map(|run| (run.pass.effort.tally.totals.read_bytes, run.pass.effort.seconds()));
    let change = speed_change_among("runs", repeats).or_else(|| effort.pace.speed_change());
    let knob = |value| Knob { arguments: &["--concurrency", ""], value, most: MOST_CONCURRENCY };
    let subject = Subject {
        used_cache,
        client: site.client_sign(&effort),
        unless_client: change.map(Finding::unsteady),
        cut: job.concurrency_cut(),
        concurrency: concurrency.map(knob),
        ..Subject::new(SUBJECT, &effort, Direction::Reads)
    };
    job.diagnose(&subject, engine.into_rig(site).as_mut().map(|rig| rig as _))
}

fn meters(dataset: &Dataset, site: &Site) -> Meters {
    let index = site.root().map(|_| dataset.folder.join(NODES));
    Meters::of_site(site).watching(index.into_iter().collect(), site.storage().io_mode, true)
}

fn load_questions(dataset: &Dataset, site: &Site, job: &mut Job) -> Result<Arc<QuerySet>> {
    let dataset = dataset.clone();
    super::watching::watch(job, site.io_timeout(), move |watch| {
        dataset.query_set(watch).map(Arc::new)
    })
}

pub(super) fn measure(plan: &Run, dataset: &Dataset, site: &mut Site, job: &mut Job) -> Result<()> {
    let query_set = load_questions(dataset, site, job)?;
    let recipe = &dataset.manifest.recipe;
    job.record.plan["dataset"] = json!(recipe);
    if plan.place.milvus.is_none() {
        job.check_scope(site, false)?;
    }
    job.compare_plans()?;
    let (mut engine, index_type, mut fixed): (Box<dyn Engine>, _, _) = match &plan.place.milvus {
        Some(server) => {
            let remote = Remote::open(plan, server, dataset, site, job)?;
            job.record.plan["milvus"]["version"] = remote.version().into();
            let index_type = remote.index_type;
            (Box::new(remote), index_type, Metrics::default())
        }
        None => {
            let embedded = Embedded::open(plan, dataset, site, job)?;
            job.record.plan["graph"] = json!(dataset.manifest.graph);
            let metrics = embedded.metrics.clone();
            (Box::new(embedded), IndexType::Diskann, metrics)
        }
    };
    job.record.plan["index_type"] = index_type.name().into();
    let mut place = site.surroundings(job);
    if plan.place.milvus.is_some() {
        // The folder holds only the ground truth. The server's storage is taken to be apart.
        place.results_on_same_filesystem = Some(false);
    }
    let shape = Some((recipe.vectors, recipe.dimension, recipe.distribution));
    let mut observed =
        Observed { dataset: shape, index_type: Some(index_type), ..Observed::default() };
    job.announce_rules(rules::check(plan, &place, observed));

    let mut all = Vec::new();
    let mut headline = 0;
    let measured = job.measure("", meters(dataset, site), |measurement, job| {
        measurement.leave_the_client_unjudged();
        let mut runner = Runner::new(plan, &mut *engine, query_set, measurement);
        let result = runner.run_all(recipe.vectors, job);
        runner.shortest_list.into_iter().for_each(|list| fixed.set(metric::SEARCH_LIST_LOW, list));
        Runner { all, headline, .. } = runner;
        result
    });
    let mut used_cache = measured.used_cache();
    let result = measured.result;
    if result.as_ref().is_err_and(|error| error.kind == ErrorKind::Failed) {
        // Earlier runs stay among the phases, but an index that failed has no headline.
        job.record.metrics = Metrics::default();
    }
    if job.record.metrics == Metrics::default() {
        return result;
    }
    let everything = Runs(&all).metrics();
    fixed.set(metric::VECTORS, recipe.vectors);
    fixed.set(metric::DIMENSION, recipe.dimension);
    fixed.set(metric::READ_BYTES, everything.get(metric::READ_BYTES).map(|bytes| bytes as u64));
    let each_query = job
        .record
        .metrics
        .get(metric::READ_BYTES)
        .zip(job.record.metrics.get(metric::QUERIES_ANSWERED));
    // Each time round, the same queries read the same nodes.
    let different =
        |queries: f64| if plan.repeat_queries { recipe.queries as f64 } else { queries };
    let one_pass = each_query.map(|(bytes, queries)| bytes / queries * different(queries));
    fixed.set(
        metric::WORKING_SET_BYTES,
        one_pass.zip(fixed.get(metric::INDEX_BYTES)).map(|(read, all)| read.min(all) as u64),
    );
    job.record.metrics.extend("", fixed);
    observed.queries_scored =
        job.record.metrics.get(metric::QUERIES_SCORED).map(|count| count as u64);
    observed.failed_queries = everything
        .get(metric::QUERIES_FAILED)
        .map(|count| count as u64)
        .filter(|&count| count > 0 || result.is_ok());
    job.record.conformance = Some(rules::check(plan, &place, observed));
    if Runs(&all).effort().tally.totals.read_bytes == 0 && plan.place.milvus.is_none() {
        job.warn(Code::NoReads, "Every node came from --cache-nodes, so no storage was measured.");
        used_cache = true;
    }
    warn(&all, headline, recipe.queries, job);
    result?;
    let runs = Runs(&all[headline..]);
    if diagnose(Some(plan.concurrency), runs, used_cache, engine, site, job)? == Cause::Unsteady {
        job.record.passed = job.record.passed.filter(|&passed| !passed);
    }
    Ok(())
}

fn warn(all: &[Scored], headline: usize, queries: u64, job: &mut Job) {
    let runs = Runs(&all[headline..]);
    if let Some(why) = all.iter().find_map(|run| run.pass.query_stats.first_failure.as_ref()) {
        let failed = show_count(all.iter().map(|run| run.pass.query_stats.failed).sum());
        job.warn(
            Code::QueriesFailed,
            format!(
                "{failed} of the queries failed, and are not counted in the figures. The first: {why}"
            ),
        );
    }
    if let Some(fewest) = runs.queries_scored().filter(|&fewest| fewest < queries) {
        let [fewest, queries] = [fewest, queries].map(show_count);
        job.warn(
            Code::FewQueries,
            format!(
                "The recall covers only {fewest} of the {queries} queries with a ground truth; give a longer --duration."
            ),
        );
    }
}
