//! A run's queries, its end and the recall of its answers, which are the same for every back end.

use crate::truth::{Truth, is_clearly_less};
use feedbench_core::clock::{NEVER, Nanos};
use feedbench_core::latency::Latencies;
use feedbench_core::stats::ratio;
use feedbench_core::{Error, Result};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub struct QuerySet {
    pub vectors: Vec<f32>,
    pub truth: Truth,
}

/// Makes the query that has this number among those without a ground truth.
pub type MakeQuery = Arc<dyn Fn(u64, &mut [f32]) + Send + Sync>;

/// Queries that do not repeat: these of the ones with a ground truth, and then new ones.
pub struct Fresh {
    pub known: Range<u64>,
    pub make: MakeQuery,
    /// The new ones are numbered from here.
    pub first: u64,
}

pub struct QueryRun {
    pub query_set: Arc<QuerySet>,
    pub top_k: usize,
    pub list_size: usize,
    length: Nanos,
    most_queries: u64,
    /// The number of the query at which the cycle begins.
    pub first_query: u64,
    /// If set, it takes the place of the cycle.
    pub fresh: Option<Fresh>,
    issued: AtomicU64,
    began: OnceLock<Nanos>,
    /// The first answer to each query.
    answers: Vec<OnceLock<Vec<u32>>>,
    /// For each query: how often it was answered, and the true neighbours in all those answers.
    hits: Vec<[AtomicU64; 2]>,
}

/// One thread's statistics of a run.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct QueryStats {
    /// The latencies of the queries that were answered.
    pub latency: Latencies,
    pub failed: u64,
    pub first_failure: Option<String>,
    /// The time from the first query's start until the last one's end.
    pub span: Nanos,
}

impl QueryStats {
    /// Adds another thread's statistics of the same run.
    pub fn merge(&mut self, other: &Self) {
        self.latency.merge(&other.latency);
        self.failed += other.failed;
        self.first_failure = self.first_failure.take().or(other.first_failure.clone());
        self.span = self.span.max(other.span);
    }
}

impl QueryRun {
    pub fn new(
        query_set: Arc<QuerySet>,
        top_k: u64,
        list_size: u64,
        length: Option<Nanos>,
        most_queries: Option<u64>,
    ) -> Self {
        Self {
            answers: (0..query_set.truth.queries()).map(|_| OnceLock::new()).collect(),
            hits: (0..query_set.truth.queries()).map(|_| Default::default()).collect(),
            query_set,
            top_k: top_k as usize,
            list_size: list_size as usize,
            length: length.unwrap_or(NEVER),
            most_queries: most_queries.unwrap_or(u64::MAX),
            first_query: 0,
            fresh: None,
            issued: AtomicU64::new(0),
            began: OnceLock::new(),
        }
    }

    pub fn query(&self, number: usize) -> &[f32] {
        let dimension = self.query_set.vectors.len() / self.answers.len();
        &self.query_set.vectors[number * dimension..][..dimension]
    }

    /// Replaces `out` with a query, which need not have a ground truth.
    pub fn write_query(&self, number: usize, out: &mut Vec<f32>) {
        let new = number.checked_sub(self.answers.len());
        self.query(if new.is_some() { 0 } else { number }).clone_into(out);
        if let Some((fresh, new)) = self.fresh.as_ref().zip(new) {
            (fresh.make)(fresh.first.wrapping_add(new as u64), out);
        }
    }

    /// Returns the number of the next query, or `None` when the run is over. Those with a ground
    /// truth have the lowest numbers.
    pub fn next(&self, now: Nanos) -> Option<usize> {
        if now >= self.began.get_or_init(|| now) + self.length {
            return None;
        }
        let issued = self.issued.fetch_add(1, Relaxed);
        let with_truth = self.answers.len() as u64;
        let number = match &self.fresh {
            None => (self.first_query + issued) % with_truth,
            Some(Fresh { known, .. }) if known.start + issued < known.end => known.start + issued,
            Some(_) => with_truth + issued,
        };
        (issued < self.most_queries).then_some(number as usize)
    }

    /// The number of queries that were begun.
    pub fn asked(&self) -> u64 {
        self.issued.load(Relaxed).min(self.most_queries)
    }

    pub fn fraction(&self, elapsed: Nanos) -> f64 {
        let by_count = self.issued.load(Relaxed) as f64 / self.most_queries as f64;
        by_count.max(elapsed as f64 / self.length as f64)
    }

    fn record_end(&self, query_stats: &mut QueryStats, ended: Nanos) {
        query_stats.span = ended.saturating_sub(self.began.get().copied().unwrap_or(ended));
    }

    pub fn answer(
        &self,
        query_stats: &mut QueryStats,
        number: usize,
        [began, ended]: [Nanos; 2],
        ids: impl Iterator<Item = u32> + Clone,
    ) {
        query_stats.latency.record(ended - began);
        self.record_end(query_stats, ended);
        let ids = ids.take(self.top_k);
        let Some([times, found]) = self.hits.get(number) else { return };
        let nearest = self.query_set.truth.ids(number)[..self.top_k].iter();
        found.fetch_add(
            nearest.filter(|&&near| ids.clone().any(|id| id == near)).count() as u64,
            Relaxed,
        );
        times.fetch_add(1, Relaxed);
        self.answers[number].get_or_init(|| ids.collect());
    }

    pub fn fail(&self, query_stats: &mut QueryStats, ended: Nanos, why: String) {
        query_stats.failed += 1;
        query_stats.first_failure.get_or_insert(why);
        self.record_end(query_stats, ended);
    }

    /// No search can find anything nearer than the truth.
    pub fn check_distances(&self, number: usize, nearest: &[(f32, u32)]) -> Result<()> {
        if number >= self.answers.len() {
            return Ok(());
        }
        let mut pairs = nearest.iter().zip(self.query_set.truth.distances(number));
        pairs.find(|(found, stated)| is_clearly_less(found.0, **stated)).map_or(Ok(()), |(found, _)| {
            Err(Error::failed(format!(
                "vector {} is nearer to query {number} than the ground truth allows, so the index \
                 is damaged or from other data; run `vectordb datagen --verify`",
                found.1
            )))
        })
    }

    /// Returns the queries that were answered, and their answers.
    pub fn answers(&self) -> impl Iterator<Item = (usize, &[u32])> {
        self.answers
            .iter()
            .enumerate()
            .filter_map(|(number, answer)| Some((number, &answer.get()?[..])))
    }

    pub fn recall(&self) -> Recall {
        let read = |mark: &[AtomicU64; 2]| mark.each_ref().map(|count| count.load(Relaxed));
        Recall { top_k: self.top_k, of_queries: self.hits.iter().map(read).collect() }
    }
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Recall {
    top_k: usize,
    of_queries: Vec<[u64; 2]>,
}

impl Recall {
    /// Adds the recall of another host, or of another run with the same settings.
    pub fn add(&mut self, more: Self) {
        for (own, [times, found]) in self.of_queries.iter_mut().zip(more.of_queries) {
            *own = [own[0] + times, own[1] + found];
        }
    }

    pub fn queries_answered(&self) -> usize {
        self.of_queries.iter().filter(|[times, _]| *times > 0).count()
    }

    /// Returns the share of the true neighbours that were found, with each query weighing the same.
    pub fn recall_percent(&self) -> Option<f64> {
        let each = |&[times, found]: &[u64; 2]| ratio(found as f64, times as f64);
        let found: f64 = self.of_queries.iter().filter_map(each).sum();
        ratio(100.0 * found, (self.queries_answered() * self.top_k) as f64)
    }
}
