//! `vectordb run`: timed runs for each size of the search list, on either back end.

use super::datagen::generate;
use super::dataset::{Dataset, Manifest};
use super::embedded::Embedded;
use super::engine::Engine;
use super::figures::{Runs, Scored};
use super::milvus::Remote;
use crate::Session;
use crate::bracket::Bracket;
use crate::effort::client_limit_message;
use crate::evidence::{Origin, Witness};
use crate::owned::{Lock, OwnedFolder, scratch_name};
use crate::site::Site;
use crate::volume::Volume;
use feedbench_core::record::{Metrics, Phase, Trial};
use feedbench_core::units::{show_count, show_number};
use feedbench_core::{Error, ErrorKind, Result, clock};
use feedbench_io::Operation;
use feedbench_plan::rules::vectordb::{self as rules, Observed};
use feedbench_plan::vectordb::{Datagen, GraphOptions, IndexType, LONGEST_LIST, Place, Run};
use feedbench_plan::{Location, Storage};
use feedbench_vectors::build::NODES;
use feedbench_vectors::exam::{Exam, Marks, Questions};
use serde_json::json;
use std::fmt::Write;
use std::sync::Arc;

/// The search for a recall ends once the list's size is known to this share of it.
const PRECISION: f64 = 0.05;

pub fn run(plan: &Run, session: &mut Session) -> Result<()> {
    let mut site = Site::open(&plan.place.storage, &plan.place.collection, session)?;
    let Some(root) = site.root() else {
        return with_scratch_dataset(plan, GraphOptions::default(), session, |dataset, session| {
            measure(plan, dataset, &mut site, session)
        });
    };
    let folder = root.join(&plan.place.collection);
    let _lock = Lock::for_reading(&Volume::Mounted, &folder, session)?;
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
        session,
    )
}

/// Builds the plan's dataset in a folder of its own, for as long as `work` lasts. Without a
/// filesystem under test, that folder is a temporary one.
pub(super) fn with_scratch_dataset<T>(
    plan: &Run,
    graph: GraphOptions,
    session: &mut Session,
    work: impl FnOnce(&Dataset, &mut Session) -> Result<T>,
) -> Result<T> {
    let (root, collection) = match plan.place.storage.location.paths().first() {
        Some(root) => (root.clone(), plan.place.collection.clone()),
        None => (std::env::temp_dir(), scratch_name("vectors")),
    };
    let (folder, mounts) = (root.join(&collection), session.host().mounts.clone());
    let storage = Storage { location: Location::Mounts(vec![root]), ..plan.place.storage.clone() };
    let datagen =
        Datagen::of(plan.data.clone(), graph, Place { collection, milvus: None, storage });
    let dataset = Site::open(&datagen.place.storage, "", session)
        .and_then(|site| generate(&datagen, &site, session));
    (session.host().mounts, session.record.metrics) = (mounts, Metrics::default());
    let result = dataset.and_then(|dataset| work(&dataset, session));
    let removed = OwnedFolder::open(&Volume::Mounted, &folder, session)
        .and_then(|owned| owned.map(|owned| owned.remove(session, false)).transpose());
    result.and_then(|value| removed.map(|_| value))
}

/// One run on a small dataset, for `quick`. Only its figures are kept.
pub fn sample(
    plan: &Run,
    graph: GraphOptions,
    site: &mut Site,
    session: &mut Session,
) -> Result<Metrics> {
    let earlier = std::mem::take(&mut session.record.metrics);
    let result = with_scratch_dataset(plan, graph, session, |dataset, session| {
        let questions = load_questions(dataset, site, session)?;
        let mut engine = Embedded::open(plan, dataset, site, session)?;
        let mut runner = Runner::new(plan, &mut engine, questions);
        let witness = witness(dataset, site);
        let run = [runner.timed("vector search".into(), plan.lists[0], session)?];
        let effort = Runs(&run).effort();
        let origin = witness.testify_to_reads("vector reads", &effort.tally, site, session);
        let by_client = effort.saturation().is_some() || site.answers_at_once();
        Ok(Runs(&run)
            .metrics()
            .with("limited_by_client", u64::from(by_client))
            .with("flattered", u64::from(origin == Origin::Cache)))
    });
    session.record.metrics = earlier;
    result
}

fn witness(dataset: &Dataset, site: &Site) -> Witness {
    let index = site.root().map(|_| dataset.folder.join(NODES));
    Witness::start(site).watching(index.into_iter().collect(), site.storage().io_mode, true)
}

fn load_questions(dataset: &Dataset, site: &Site, session: &mut Session) -> Result<Arc<Questions>> {
    let dataset = dataset.clone();
    session.watch(site.io_timeout(), move |watch| dataset.questions(watch).map(Arc::new))
}

pub(super) fn measure(
    plan: &Run,
    dataset: &Dataset,
    site: &mut Site,
    session: &mut Session,
) -> Result<()> {
    let (questions, recipe) = (load_questions(dataset, site, session)?, &dataset.manifest.recipe);
    session.record.plan["dataset"] = json!(recipe);
    if plan.place.milvus.is_none() {
        session.check_scope(site, false)?;
    }
    session.compare_plans()?;
    let (mut engine, index_type, mut fixed): (Box<dyn Engine>, _, _) = match &plan.place.milvus {
        Some(server) => {
            let remote = Remote::open(plan, server, dataset, site, session)?;
            session.record.plan["milvus"]["version"] = remote.version().into();
            let index_type = remote.index_type;
            (Box::new(remote), index_type, Metrics::default())
        }
        None => {
            let embedded = Embedded::open(plan, dataset, site, session)?;
            session.record.plan["graph"] = json!(dataset.manifest.graph);
            let metrics = embedded.metrics.clone();
            (Box::new(embedded), IndexType::Diskann, metrics)
        }
    };
    session.record.plan["index_type"] = index_type.name().into();
    let mut place = site.surroundings(session);
    if plan.place.milvus.is_some() {
        // The folder holds only the ground truth. The server's storage is taken to be apart.
        place.results_on_same_filesystem = Some(false);
    }
    let shape = Some((recipe.vectors, recipe.dimension, recipe.distribution));
    let mut observed =
        Observed { dataset: shape, index_type: Some(index_type), ..Observed::default() };
    session.record.conformance = Some(rules::check(plan, &place, observed));

    let mut runner = Runner::new(plan, &mut *engine, questions);
    let witness = witness(dataset, site);
    let result = runner.run_all(recipe.vectors, session);
    let result = session.share_outcome(result);
    if result.as_ref().is_err_and(|error| error.kind == ErrorKind::Failed) {
        // Earlier runs stay among the phases, but an index that failed has no headline.
        session.record.metrics = Metrics::default();
    }
    if session.record.metrics == Metrics::default() {
        return result;
    }
    let everything = Runs(&runner.all).metrics();
    fixed.set("vectors", recipe.vectors);
    fixed.set("dimension", recipe.dimension);
    fixed.set("read_bytes", everything.get("read_bytes").map(|bytes| bytes as u64));
    let each_query = session
        .record
        .metrics
        .get("read_bytes")
        .zip(session.record.metrics.get("queries_answered"));
    let one_pass = each_query.map(|(bytes, queries)| bytes / queries * recipe.queries as f64);
    fixed.set(
        "working_set_bytes",
        one_pass.zip(fixed.get("index_bytes")).map(|(read, all)| read.min(all) as u64),
    );
    session.record.metrics.extend("", fixed);
    observed.queries_scored =
        session.record.metrics.get("queries_scored").map(|count| count as u64);
    observed.failed_queries = everything
        .get("queries_failed")
        .map(|count| count as u64)
        .filter(|&count| count > 0 || result.is_ok());
    session.record.conformance = Some(rules::check(plan, &place, observed));
    let effort = Runs(&runner.all).effort();
    if effort.tally.totals.read_bytes > 0 {
        witness.testify_to_reads("reads", &effort.tally, site, session);
    } else if plan.place.milvus.is_none() {
        session.warn("no_reads", "Every node came from --cache-nodes, so no storage was measured.");
    }
    warn(&runner.all, runner.headline, recipe.queries, session);
    result
}

fn warn(all: &[Scored], headline: usize, queries: u64, session: &mut Session) {
    let runs = Runs(&all[headline..]);
    if let Some(sign) = runs.effort().saturation() {
        session.warn("client_limited", client_limit_message(&sign));
    }
    if let Some(why) = all.iter().find_map(|run| run.pass.sheet.first_failure.as_ref()) {
        let failed = show_count(all.iter().map(|run| run.pass.sheet.failed).sum());
        session.warn(
            "queries_failed",
            format!(
                "{failed} of the queries failed, and are no part of the figures. The first: {why}"
            ),
        );
    }
    if let Some(fewest) =
        runs.0.iter().map(|run| run.queries_scored).min().filter(|&fewest| fewest < queries)
    {
        let [fewest, queries] = [fewest, queries].map(show_count);
        session.warn(
            "few_queries",
            format!(
                "A run reached only {fewest} of the {queries} queries, and its recall is of those."
            ),
        );
    }
}

struct Runner<'a> {
    plan: &'a Run,
    engine: &'a mut dyn Engine,
    questions: Arc<Questions>,
    all: Vec<Scored>,
    /// Where the runs begin that the record's metrics describe.
    headline: usize,
}

impl<'a> Runner<'a> {
    fn new(plan: &'a Run, engine: &'a mut dyn Engine, questions: Arc<Questions>) -> Self {
        Self { plan, engine, questions, all: Vec::new(), headline: 0 }
    }

    fn run_all(&mut self, vectors: u64, session: &mut Session) -> Result<()> {
        let (plan, target) = (self.plan, self.plan.target_recall_percent);
        let lists = match target {
            Some(percent) => vec![self.find_list(percent, vectors, session)?],
            None => plan.lists.clone(),
        };
        for list_size in lists {
            let first = self.all.len();
            for number in 1..=plan.runs {
                let name = format!("list {list_size}, run {number} of {}", plan.runs);
                let run = self.timed(name.clone(), list_size, session)?;
                let (seconds, metrics) = (
                    clock::seconds(run.pass.sheet.span),
                    Runs(std::slice::from_ref(&run)).metrics(),
                );
                session.record.phases.push(Phase {
                    kind: "run".into(),
                    name,
                    counted: true,
                    seconds,
                    metrics,
                });
                self.headline = first;
                session.record.metrics = Runs(&self.all[first..]).metrics();
                Runs(&self.all[first..]).record_histograms(&mut session.record);
                session.save();
            }
            let metrics = session.record.metrics.clone();
            session.record.passed =
                target.map(|percent| metrics.get("recall_percent") >= Some(percent));
            session.record.trials.push(Trial {
                subject: "timed".into(),
                passed: session.record.passed.unwrap_or(true),
                metrics,
            });
        }
        Ok(())
    }

    /// The shortest list that reaches the recall over one pass of all queries; else the longest.
    fn find_list(&mut self, percent: f64, vectors: u64, session: &mut Session) -> Result<u64> {
        // The bracket looks for the longest list that falls short, counted from `top_k` as 1.
        let (below, queries) = (self.plan.top_k - 1, self.questions.truth.queries() as u64);
        let longest = LONGEST_LIST.min(vectors).max(self.plan.top_k);
        let mut bracket = Bracket::new(1, longest - below, PRECISION);
        while let Some(place) = bracket.next() {
            let list_size = below + place;
            let exam =
                Exam::new(self.questions.clone(), self.plan.top_k, list_size, None, Some(queries));
            let run = [self.score(format!("trying list {list_size}"), exam, session)?];
            let passed = run[0].recall_percent >= percent;
            session.record.trials.push(Trial {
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

    fn timed(&mut self, stage: String, list_size: u64, session: &mut Session) -> Result<Scored> {
        let length = self.plan.run_seconds.map(clock::from_seconds);
        self.score(
            stage,
            Exam::new(
                self.questions.clone(),
                self.plan.top_k,
                list_size,
                length,
                self.plan.run_queries,
            ),
            session,
        )
    }

    fn score(&mut self, stage: String, mut exam: Exam, session: &mut Session) -> Result<Scored> {
        // Hosts that asked the same at the same time would be served by a server's cache.
        let queries = self.questions.truth.queries();
        exam.first_query = (queries * session.fleet.rank() / session.fleet.size()) as u64;
        let exam = Arc::new(exam);
        let pass = self.engine.run(stage.clone(), &exam, session)?;
        let marks = session.agree(exam.marks(), Marks::add)?;
        let Some(recall_percent) = marks.recall_percent() else {
            return Err(Error::failed(format!(
                "no query was answered: {}",
                pass.sheet.first_failure.unwrap_or_default()
            )));
        };
        let rate = pass.sheet.latency.count() as f64 / clock::seconds(pass.sheet.span.max(1));
        session.notice(format!(
            "{stage}: {} queries/s at {recall_percent:.1}% recall",
            show_number(rate)
        ));
        if self.plan.save_answers {
            save_answers(&exam, session)?;
        }
        let run = Scored {
            pass,
            list_size: exam.list_size as u64,
            recall_percent,
            queries_scored: marks.queries_answered() as u64,
        };
        self.all.push(run.clone());
        Ok(run)
    }
}

/// Each line holds a query's number and the ids that came back. A later run replaces the file.
fn save_answers(exam: &Exam, session: &Session) -> Result<()> {
    let Some(folder) = &session.results_folder else { return Ok(()) };
    let mut text =
        (1..=exam.top_k).fold(String::from("query"), |text, rank| format!("{text},id{rank}"));
    for (number, ids) in exam.answers() {
        let _ = write!(text, "\n{number}")
            .and_then(|()| ids.iter().try_for_each(|id| write!(text, ",{id}")));
    }
    let path = folder.join(format!("answers-{}.csv", exam.list_size));
    std::fs::write(&path, text + "\n")
        .map_err(|error| Operation::Write.error(path.display(), &error))
}
