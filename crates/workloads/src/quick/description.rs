//! What the renderers are told of `quick`'s records.

use super::metric::{self, Metric, Table};
use super::metric::{CHECKPOINT, KVCACHE, RETINANET, UNET3D, VECTORDB};
use crate::training::metric::MAX_ACCELERATORS;
use crate::vectordb::description::{add_columns, have_one_recall};
use crate::vectordb::metric::{QUERIES_PER_SECOND, RECALL_PERCENT, VECTORS};
use crate::{checkpointing, kvcache, training, vectordb, weights};
use feedbench_core::record::Record;
use feedbench_report::charts::{self, Plot};
use feedbench_report::compare::{Ranked, Ranking, spread};
use feedbench_report::requirements::Requirement;
use feedbench_report::sheet::Row;
use feedbench_report::summary::Summary;
use feedbench_report::{Card, Description, Entry};

pub struct Records;

impl Description for Records {
    fn metrics(&self) -> &'static [Table] {
        metric::TABLES
    }

    fn summarize(&self, summary: &mut Summary) {
        super::summary::summarize(summary);
    }

    fn parts(&self) -> Vec<(&'static str, &'static [Table])> {
        vec![
            (RETINANET, training::metric::TABLES),
            (UNET3D, training::metric::TABLES),
            (CHECKPOINT, checkpointing::metric::TABLES),
            (metric::WEIGHTS, weights::metric::TABLES),
            (KVCACHE, kvcache::metric::TABLES),
            (VECTORDB, vectordb::metric::TABLES),
        ]
    }

    fn cards(&self, _: &Record) -> Vec<Card> {
        vec![
            ("B200s fed, RetinaNet", MAX_ACCELERATORS.behind(RETINANET)),
            ("B200s fed, Unet3D", MAX_ACCELERATORS.behind(UNET3D)),
            ("8B checkpoint stall, extrapolated", metric::CHECKPOINT_EXTRAPOLATED_SECONDS),
            ("70B cold start, extrapolated", metric::WEIGHTS_MMAP_SECONDS),
            ("KV cache tokens/s, extrapolated", metric::KVCACHE_EXTRAPOLATED_TOKENS_PER_SECOND),
            ("Vector queries/s", QUERIES_PER_SECOND.behind(VECTORDB)),
            ("Their recall", RECALL_PERCENT.behind(VECTORDB)),
        ]
    }

    fn columns(&self, row: &mut Row) {
        row.extensive("RetinaNet B200s", MAX_ACCELERATORS.behind(RETINANET), 1.0);
        row.extensive("Unet3D B200s", MAX_ACCELERATORS.behind(UNET3D), 1.0);
        row.metric("Extrapolated 8B Stall (secs)", metric::CHECKPOINT_EXTRAPOLATED_SECONDS, 1.0);
        row.extensive(
            "Extrapolated KV Cache (tok/s)",
            metric::KVCACHE_EXTRAPOLATED_TOKENS_PER_SECOND,
            1.0,
        );
        add_columns(row, VECTORDB);
    }

    fn ranking(&self, entries: &[&Entry]) -> Ranking {
        let fed = |model: &str, prefix| {
            Ranked::headline(format!("B200s fed, {model}"), MAX_ACCELERATORS.behind(prefix))
                .priced(1.0, format!("B200 fed on {model}"))
        };
        let metrics = [
            fed("RetinaNet", RETINANET),
            fed("Unet3D", UNET3D),
            Ranked::headline(
                "Checkpoint write rate",
                metric::WRITE_BYTES_PER_SECOND.behind(CHECKPOINT),
            ),
            Ranked::headline(
                "KV cache tokens/s, extrapolated",
                metric::KVCACHE_EXTRAPOLATED_TOKENS_PER_SECOND,
            ),
        ];
        let mut ranking = Ranking::new(metrics, &[]);
        // The index is sized to the storage.
        if spread(entries, VECTORS.behind(VECTORDB)) == Some(0.0)
            && have_one_recall(entries, VECTORDB)
        {
            ranking.metrics.extend([
                Ranked::headline("Vector queries/s", QUERIES_PER_SECOND.behind(VECTORDB)),
                Ranked::detail("Their recall", RECALL_PERCENT.behind(VECTORDB)),
            ]);
        } else {
            ranking
                .cautions
                .push("the vector searches differ in size or recall, and are not ranked".into());
        }
        ranking
    }

    fn range(&self, record: &Record, metric: Metric) -> Option<[f64; 2]> {
        training::description::range_of_answer(record, metric)
    }

    fn shrinkage(&self, _: &Record, _: Option<&Requirement>) -> Option<String> {
        Some("it is a quick look at small data".into())
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        let latencies = [("Latency: RetinaNet", RETINANET), ("Latency: Unet3D", UNET3D)].map(
            |(title, prefix)| {
                charts::latencies(record, title, charts::REACTOR_NOTE, |name| {
                    name.strip_prefix(prefix)
                })
            },
        );
        [training::plots::searches(record), charts::throughput(record)]
            .into_iter()
            .chain(latencies)
            .flatten()
            .collect()
    }
}
