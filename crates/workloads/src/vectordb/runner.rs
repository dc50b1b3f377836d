//! The passes of `vectordb run`: the search for a recall, and the timed runs of each list.

use super::engine::Engine;
use super::figures::{Runs, Scored};
use super::metric;
use super::plan::{LONGEST_LIST, Run};
use feedbench_core::record::{Phase, Trial};
use feedbench_core::units::show_number;
use feedbench_core::{Error, Result, clock};
use feedbench_harness::measure::Measurement;
use feedbench_harness::search::{Outcome, Search};
use feedbench_harness::{Job, owned};
use feedbench_io::Operation;
use feedbench_vectors::query_run::{Fresh, QueryRun, QuerySet, Recall};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

/// The search for a recall ends once the list's size is known to this share of it.
const PRECISION: f64 = 0.05;

/// What the runs with one size of the list have learnt from the queries with a ground truth.
#[derive(Default)]
struct Known {
    /// How many of this host's share of them were asked.
    asked: u64,
    recall: Option<Recall>,
    answers: BTreeMap<usize, Vec<u32>>,
}

pub struct Runner<'a> {
    plan: &'a Run,
    engine: &'a mut dyn Engine,
    query_set: Arc<QuerySet>,
    measurement: &'a mut Measurement,
    known: BTreeMap<u64, Known>,
    pub all: Vec<Scored>,
    /// Where the runs begin that the record's metrics describe.
    pub headline: usize,
    /// After a search for a recall, the shortest list that may reach it.
    pub shortest_list: Option<u64>,
}

impl<'a> Runner<'a> {
    pub fn new(
        plan: &'a Run,
        engine: &'a mut dyn Engine,
        query_set: Arc<QuerySet>,
        measurement: &'a mut Measurement,
    ) -> Self {
        Self {
            plan,
            engine,
            query_set,
            measurement,
            known: BTreeMap::new(),
            all: Vec::new(),
            headline: 0,
            shortest_list: None,
        }
    }

    pub fn run_all(&mut self, vectors: u64, job: &mut Job) -> Result<()> {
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
        // The search looks for the longest list that falls short, counted from `top_k` as 1.
        let below = self.plan.top_k - 1;
        let queries = self.query_set.truth.queries() as u64;
        let longest = LONGEST_LIST.min(vectors).max(self.plan.top_k);
        let mut search =
            Search::new(1, longest - below, PRECISION, f64::INFINITY).for_first_failure();
        while let Some(place) = search.next() {
            let list_size = below + place;
            let query_run = QueryRun::new(
                self.query_set.clone(),
                self.plan.top_k,
                list_size,
                None,
                Some(queries),
            );
            self.known.insert(list_size, Known { asked: queries, ..Known::default() });
            let run = [self.score(format!("trying list {list_size}"), query_run, job)?];
            let passed = run[0].recall_percent >= percent;
            job.record.trials.push(Trial {
                subject: "one pass".into(),
                passed,
                metrics: Runs(&run).metrics(),
            });
            let outcome =
                Outcome { count: place, passed: !passed, score: None, was_starved: false };
            search.add(outcome, |short, enough| {
                Some(enough.map_or(place + list_size, |enough| short.midpoint(enough)))
            });
        }
        self.shortest_list = Some(below + (search.range().0 + 1).min(longest - below));
        Ok(below + search.failed().unwrap_or(search.passed()))
    }

    pub fn timed(&mut self, stage: String, list_size: u64, job: &mut Job) -> Result<Scored> {
        let length = self.plan.run_seconds.map(clock::from_seconds);
        let mut query_run = QueryRun::new(
            self.query_set.clone(),
            self.plan.top_k,
            list_size,
            length,
            self.plan.run_queries,
        );
        let share = self.share_of_queries(job);
        let asked = self.known.entry(list_size).or_default().asked;
        query_run.fresh = self.engine.query_maker().map(|make| Fresh {
            known: share.start + asked..share.end,
            make,
            // No other run, host or invocation then asks the same.
            first: owned::fresh_number(),
        });
        self.score(stage, query_run, job)
    }

    /// Hosts that asked the same at the same time would be served by a server's cache.
    fn share_of_queries(&self, job: &Job) -> Range<u64> {
        let edge = |rank: usize| (self.query_set.truth.queries() * rank / job.comm.size()) as u64;
        edge(job.comm.rank())..edge(job.comm.rank() + 1)
    }

    /// Adds a run to what is known of its list, and returns the recall that counts for the run.
    fn learn(&mut self, query_run: &QueryRun, job: &mut Job) -> Result<Recall> {
        let mut recall = job.try_all_reduce(query_run.recall(), Recall::add)?;
        let known = self.known.entry(query_run.list_size as u64).or_default();
        known.asked += query_run.asked();
        if let Some(earlier) = known.recall.take().filter(|_| query_run.fresh.is_some()) {
            recall.add(earlier);
        }
        known.recall = Some(recall.clone());
        if self.plan.save_answers {
            let own: Vec<_> =
                query_run.answers().map(|(number, ids)| (number, ids.to_vec())).collect();
            // Rank 0's own answers come last, and so stay.
            known.answers.extend(job.reduce(own, Extend::extend).into_iter().rev());
            save_answers(query_run, &known.answers, job)?;
        }
        Ok(recall)
    }

    fn score(&mut self, stage: String, mut query_run: QueryRun, job: &mut Job) -> Result<Scored> {
        query_run.first_query = self.share_of_queries(job).start;
        let query_run = Arc::new(query_run);
        let pass = self.engine.run(stage.clone(), &query_run, self.measurement, job)?;
        let recall = self.learn(&query_run, job)?;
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
        let run = Scored {
            pass,
            list_size: query_run.list_size as u64,
            recall_percent,
            queries_scored: recall.queries_answered() as u64,
            is_cumulative: query_run.fresh.is_some(),
        };
        self.all.push(run.clone());
        Ok(run)
    }
}

/// Each line holds a query's number and the ids that came back.
fn save_answers(
    query_run: &QueryRun,
    answers: &BTreeMap<usize, Vec<u32>>,
    job: &Job,
) -> Result<()> {
    let Some(folder) = &job.process.results_folder else { return Ok(()) };
    let mut text =
        (1..=query_run.top_k).fold(String::from("query"), |text, rank| format!("{text},id{rank}"));
    for (number, ids) in answers {
        let _ = write!(text, "\n{number}")
            .and_then(|()| ids.iter().try_for_each(|id| write!(text, ",{id}")));
    }
    let path = folder.join(format!("answers-{}.csv", query_run.list_size));
    std::fs::write(&path, text + "\n")
        .map_err(|error| Operation::Write.error(path.display(), &error))
}
