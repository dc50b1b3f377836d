//! `vectordb run`: timed runs for each size of the search list, on either back end.

use super::datagen::generate;
use super::dataset::{Dataset, Manifest};
use super::embedded::Embedded;
use super::engine::Engine;
use super::figures::{Runs, Scored};
use super::metric;
use super::milvus::Remote;
use super::plan::{Datagen, GraphOptions, IndexType, LONGEST_LIST, Place, Run};
use super::rules::{self, Observed};
use feedbench_core::record::{Code, Metrics, Phase, Trial};
use feedbench_core::units::{show_count, show_number};
use feedbench_core::{Error, ErrorKind, Result, clock};
use feedbench_harness::Job;
use feedbench_harness::bracket::Bracket;
use feedbench_harness::evidence::Meters;
use feedbench_harness::measure::Measurement;
use feedbench_harness::owned::{Lock, OwnedFolder, scratch_name};
use feedbench_harness::site::Site;
use feedbench_harness::volume::Volume;
use feedbench_io::Operation;
use feedbench_plan::{Location, Storage};
use feedbench_vectors::build::NODES;
use feedbench_vectors::query_run::{QueryRun, QuerySet, Recall};
use serde_json::json;
use std::fmt::Write;
use std::sync::Arc;

/// The search for a recall ends once the list's size is known to this share of it.
const PRECISION: f64 = 0.05;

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
            let mut runner = Runner::new(plan, &mut engine, query_set, measurement);
            runner.timed("vector search".into(), plan.lists[0], job)
        });
        let by_client = measured.client_limit.is_some() || site.answers_at_once();
        let used_cache = measured.used_cache();
        Ok(Runs(&[measured.result?])
            .metrics()
            .with(metric::LIMITED_BY_CLIENT, u64::from(by_client))
            .with(metric::FLATTERED, u64::from(used_cache)))
    })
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
        let mut runner = Runner::new(plan, &mut *engine, query_set, measurement);
        let result = runner.run_all(recipe.vectors, job);
        Runner { all, headline, .. } = runner;
        measurement.judge_client(Runs(&all[headline..]).effort().saturation());
        result
    });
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
    let one_pass = each_query.map(|(bytes, queries)| bytes / queries * recipe.queries as f64);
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
    }
    warn(&all, headline, recipe.queries, job);
    result
}

fn warn(all: &[Scored], headline: usize, queries: u64, job: &mut Job) {
    let runs = Runs(&all[headline..]);
    if let Some(why) = all.iter().find_map(|run| run.pass.query_stats.first_failure.as_ref()) {
        let failed = show_count(all.iter().map(|run| run.pass.query_stats.failed).sum());
        job.warn(
            Code::QueriesFailed,
            format!(
                "{failed} of the queries failed, and are no part of the figures. The first: {why}"
            ),
        );
    }
    if let Some(fewest) =
        runs.0.iter().map(|run| run.queries_scored).min().filter(|&fewest| fewest < queries)
    {
        let [fewest, queries] = [fewest, queries].map(show_count);
        job.warn(
            Code::FewQueries,
            format!(
                "A run reached only {fewest} of the {queries} queries, and its recall is of those."
            ),
        );
    }
}

struct Runner<'a> {
    plan: &'a Run,
    engine: &'a mut dyn Engine,
    query_set: Arc<QuerySet>,
    measurement: &'a mut Measurement,
    all: Vec<Scored>,
    /// Where the runs begin that the record's metrics describe.
    headline: usize,
}

impl<'a> Runner<'a> {
    fn new(
        plan: &'a Run,
        engine: &'a mut dyn Engine,
        query_set: Arc<QuerySet>,
        measurement: &'a mut Measurement,
    ) -> Self {
        Self { plan, engine, query_set, measurement, all: Vec::new(), headline: 0 }
    }

    fn run_all(&mut self, vectors: u64, job: &mut Job) -> Result<()> {
        let plan = self.plan;
        let target = self.plan.target_recall_percent;
        let lists = match target {
            Some(percent) => vec![self.find_list(percent, vectors, job)?],
            None => plan.lists.clone(),
        };
        for list_size in lists {
            let first = self.all.len();
            for number in 1..=plan.runs {
                let name = format!("list {list_size}, run {number} of {}", plan.runs);
                let run = self.timed(name.clone(), list_size, job)?;
                let seconds = clock::seconds(run.pass.query_stats.span);
                let metrics = Runs(std::slice::from_ref(&run)).metrics();
                job.record.phases.push(Phase {
                    kind: "run".into(),
                    name,
                    counted: true,
                    seconds,
                    metrics,
                });
                self.headline = first;
                job.record.metrics = Runs(&self.all[first..]).metrics();
                Runs(&self.all[first..]).record_histograms(&mut job.record);
                job.save();
            }
            let metrics = job.record.metrics.clone();
            job.record.passed =
                target.map(|percent| metrics.get(metric::RECALL_PERCENT) >= Some(percent));
            job.record.trials.push(Trial {
                subject: "timed".into(),
                passed: job.record.passed.unwrap_or(true),
                metrics,
            });
        }
        Ok(())
    }

    /// The shortest list that reaches the recall over one pass of all queries; else the longest.
    fn find_list(&mut self, percent: f64, vectors: u64, job: &mut Job) -> Result<u64> {
        // The bracket looks for the longest list that falls short, counted from `top_k` as 1.
        let below = self.plan.top_k - 1;
        let queries = self.query_set.truth.queries() as u64;
        let longest = LONGEST_LIST.min(vectors).max(self.plan.top_k);
        let mut bracket = Bracket::new(1, longest - below, PRECISION);
        while let Some(place) = bracket.next() {
            let list_size = below + place;
            let query_run = QueryRun::new(
                self.query_set.clone(),
                self.plan.top_k,
                list_size,
                None,
                Some(queries),
            );
            let run = [self.score(format!("trying list {list_size}"), query_run, job)?];
            let passed = run[0].recall_percent >= percent;
            job.record.trials.push(Trial {
                subject: "one pass".into(),
                passed,
                metrics: Runs(&run).metrics(),
            });
            match passed {
                true => bracket.fail(place, bracket.passed.midpoint(place)),
                false => bracket.pass(
                    place,
                    Some(bracket.failed.map_or(place + list_size, |enough| place.midpoint(enough))),
                ),
            }
        }
        Ok(below + bracket.failed.unwrap_or(bracket.passed))
    }

    fn timed(&mut self, stage: String, list_size: u64, job: &mut Job) -> Result<Scored> {
        let length = self.plan.run_seconds.map(clock::from_seconds);
        self.score(
            stage,
            QueryRun::new(
                self.query_set.clone(),
                self.plan.top_k,
                list_size,
                length,
                self.plan.run_queries,
            ),
            job,
        )
    }

    fn score(&mut self, stage: String, mut query_run: QueryRun, job: &mut Job) -> Result<Scored> {
        // Hosts that asked the same at the same time would be served by a server's cache.
        let queries = self.query_set.truth.queries();
        query_run.first_query = (queries * job.comm.rank() / job.comm.size()) as u64;
        let query_run = Arc::new(query_run);
        let pass = self.engine.run(stage.clone(), &query_run, self.measurement, job)?;
        let recall = job.try_all_reduce(query_run.recall(), Recall::add)?;
        let Some(recall_percent) = recall.recall_percent() else {
            return Err(Error::failed(format!(
                "no query was answered: {}",
                pass.query_stats.first_failure.unwrap_or_default()
            )));
        };
        let rate =
            pass.query_stats.latency.count() as f64 / clock::seconds(pass.query_stats.span.max(1));
        job.notice(format!(
            "{stage}: {} queries/s at {recall_percent:.1}% recall",
            show_number(rate)
        ));
        if self.plan.save_answers {
            save_answers(&query_run, job)?;
        }
        let run = Scored {
            pass,
            list_size: query_run.list_size as u64,
            recall_percent,
            queries_scored: recall.queries_answered() as u64,
        };
        self.all.push(run.clone());
        Ok(run)
    }
}

/// Each line holds a query's number and the ids that came back. A later run replaces the file.
fn save_answers(query_run: &QueryRun, job: &Job) -> Result<()> {
    let Some(folder) = &job.process.results_folder else { return Ok(()) };
    let mut text =
        (1..=query_run.top_k).fold(String::from("query"), |text, rank| format!("{text},id{rank}"));
    for (number, ids) in query_run.answers() {
        let _ = write!(text, "\n{number}")
            .and_then(|()| ids.iter().try_for_each(|id| write!(text, ",{id}")));
    }
    let path = folder.join(format!("answers-{}.csv", query_run.list_size));
    std::fs::write(&path, text + "\n")
        .map_err(|error| Operation::Write.error(path.display(), &error))
}
