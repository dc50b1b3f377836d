//! What the renderers are told of the records of vector search.

use super::metric::{self, Metric, Table, Unit};
use feedbench_core::record::Record;
use feedbench_report::GENERATED;
use feedbench_report::charts::{self, Axis, Plot, Scale};
use feedbench_report::compare::{Ranked, Ranking, repeats_in, spread};
use feedbench_report::requirements::{Place, Requirement};
use feedbench_report::sheet::{PER_GIB, Row};
use feedbench_report::summary::Summary;
use feedbench_report::{Card, Description, Entry, Selector};

pub struct Records;

/// Recalls that are more points apart than this answer different questions.
const RECALL_TOLERANCE: f64 = 2.0;
const SELECTORS: [Selector; 3] = [
    Selector::amount("num_vectors", "/dataset/vectors", Unit::Number).in_title(),
    Selector::amount("dimension", "/dataset/dimension", Unit::Number),
    Selector::amount("concurrency", "/concurrency", Unit::Number),
];

fn least_recall(requirement: &Requirement) -> Option<f64> {
    requirement.bound_on(metric::RECALL_PERCENT).filter(|it| it.is_least).map(|it| it.limit)
}

impl Description for Records {
    fn metrics(&self) -> &'static [Table] {
        metric::TABLES
    }

    fn summarize(&self, summary: &mut Summary) {
        super::summary::summarize(summary);
    }

    fn cards(&self, record: &Record) -> Vec<Card> {
        if record.command == "datagen" {
            return GENERATED.into();
        }
        vec![
            ("Queries/s", metric::QUERIES_PER_SECOND),
            ("Recall", metric::RECALL_PERCENT),
            ("P99 latency", metric::LATENCY_P99_SECONDS),
            ("Read IOPS", metric::READ_IOPS),
        ]
    }

    fn columns(&self, row: &mut Row) {
        if row.record.plan["milvus"].is_object() {
            row.storage = Some("Milvus".into());
        }
        if row.record.command == "run" {
            add_columns(row, "");
        }
    }

    fn ranking(&self, entries: &[&Entry]) -> Ranking {
        let first = entries[0];
        if first.record.command != "run" {
            return Ranking::default();
        }
        let mut ranking = Ranking::new(
            [
                Ranked::headline("Queries/s", metric::QUERIES_PER_SECOND),
                Ranked::detail("Recall", metric::RECALL_PERCENT),
                Ranked::detail("P99 latency", metric::LATENCY_P99_SECONDS),
            ],
            &[
                "index_type",
                "cached_nodes",
                "top_k",
                "batch_size",
                "dataset.vectors",
                "dataset.dimension",
                "dataset.distribution",
                "dataset.metric",
            ],
        );
        let database = |entry: &Entry| {
            if entry.record.plan["milvus"].is_object() { "Milvus" } else { "embedded" }
        };
        if let Some(other) = entries.iter().find(|other| database(other) != database(first)) {
            let [ours, theirs] =
                [first, other].map(|entry| format!("{} in {}", database(entry), entry.source));
            ranking.refusals.push(format!("database is {ours}, and {theirs}"));
        }
        // A plan of 0.1.0 lacks the key, and repeated its queries.
        let repeats = |entry: &&Entry| entry.record.plan["repeat_queries"] != false;
        if entries.iter().any(|entry| repeats(entry) != repeats(&first)) {
            let caution = "only some of the runs repeat their queries, which a cache can serve; see --repeat-queries";
            ranking.cautions.push(caution.into());
        }
        if !have_one_recall(entries, "") {
            let recall = |entry: &&Entry| {
                let percent = entry.record.metrics.shown(metric::RECALL_PERCENT);
                format!("{} in {}", percent.unwrap_or("unknown".into()), entry.source)
            };
            let recalls: Vec<String> = entries.iter().map(recall).collect();
            ranking.refusals.push(format!(
                "recall is {}; run all with one --target-recall",
                recalls.join(", ")
            ));
        }
        ranking
    }

    fn repeats(&self, record: &Record, metric: Metric) -> Vec<f64> {
        let list = record.metrics.get(metric::SEARCH_LIST);
        repeats_in(
            record.phases_of("run").filter(|run| run.metrics.get(metric::SEARCH_LIST) == list),
            metric,
        )
    }

    fn selectors(&self) -> &'static [Selector] {
        &SELECTORS
    }

    /// Speed is traded for recall by the search list, so only a list that fits the recall can fail.
    fn excuse(&self, record: &Record, requirement: &Requirement) -> Option<String> {
        let wanted = least_recall(requirement)?;
        let recall = record.metrics.get(metric::RECALL_PERCENT)?;
        let was_sought = record.plan["target_recall_percent"].as_f64() == Some(wanted);
        (!was_sought && !(wanted..=wanted + RECALL_TOLERANCE).contains(&recall))
            .then(|| format!("its search list was not chosen for a recall of {wanted}%"))
    }

    fn commands(&self, requirement: &Requirement, place: &Place) -> Vec<String> {
        let recall =
            least_recall(requirement).map(|percent| format!("--target-recall {percent}% "));
        vec![
            requirement.command_without("datagen", &["concurrency"], &place.flags_of_one_host()),
            requirement.command("run", &(recall.unwrap_or_default() + &place.flags())),
        ]
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        recall_curve(record).into_iter().chain(charts::usual(record)).collect()
    }
}

pub fn have_one_recall(entries: &[&Entry], prefix: &'static str) -> bool {
    spread(entries, metric::RECALL_PERCENT.behind(prefix))
        .is_some_and(|points| points <= RECALL_TOLERANCE)
}

pub fn add_columns(row: &mut Row, prefix: &'static str) {
    row.metric("Vector Count", metric::VECTORS.behind(prefix), 1.0);
    row.metric("Dimension", metric::DIMENSION.behind(prefix), 1.0);
    row.text("Index Type", row.record.plan["index_type"].as_str());
    row.extensive("Queries per Sec", metric::QUERIES_PER_SECOND.behind(prefix), 1.0);
    row.metric("Recall Percentage", metric::RECALL_PERCENT.behind(prefix), 1.0);
    row.metric("Query Latency (ms)", metric::LATENCY_P99_SECONDS.behind(prefix), 1e3);
    row.extensive("Read B/W (GiB/s)", metric::READ_BYTES_PER_SECOND.behind(prefix), PER_GIB);
    row.extensive("Storage IOPs", metric::READ_IOPS.behind(prefix), 1.0);
}

fn recall_curve(record: &Record) -> Option<Plot> {
    let points = charts::curve(
        record.trials.iter().map(|trial| &trial.metrics),
        metric::RECALL_PERCENT,
        metric::QUERIES_PER_SECOND,
    );
    let axes = [
        Axis { label: "Recall", scale: Scale::Tight, show: charts::percent },
        Axis { label: "Queries/s", scale: Scale::FromZero, show: charts::count },
    ];
    let note = "Each point is one size of the search list. Compare speeds only at equal recall.";
    Plot::new("Queries against recall", note, axes, vec![charts::series("Queries/s", points)], &[])
}
