//! The rules of the vector database benchmark. They leave building and searching nearly free.

use super::plan::{
    Distribution, IndexType, PRESETS, Run, USUAL_DIMENSION, USUAL_QUERIES, USUAL_RUNS, USUAL_TOP_K,
};
use feedbench_core::record::{Conformance, Severity};
use feedbench_core::units::{show_count, show_plural};
use feedbench_plan::rules::{Finding, Rule, Surroundings, fixed, judge};

/// What only the dataset, the server or the run can tell. `None` is not known, or not yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observed {
    /// Vectors, dimension, and the distribution unless they are a user's own.
    pub dataset: Option<(u64, u64, Option<Distribution>)>,
    pub index_type: Option<IndexType>,
    pub queries_scored: Option<u64>,
    pub failed_queries: Option<u64>,
}

struct Facts {
    plan: Run,
    observed: Observed,
}

const RULES: &[Rule<Facts>] = &[
    Rule {
        name: "milvus",
        requirement: "The database is Milvus.",
        check: |facts| {
            fixed(
                facts.plan.place.milvus.is_some(),
                "the index is feedbench's embedded one".into(),
                "give --milvus",
            )
        },
    },
    Rule {
        name: "index_type",
        requirement: "The index is DISKANN, HNSW or AISAQ.",
        check: |facts| match facts.observed.index_type {
            None => Finding::Unknown,
            Some(kind) => fixed(
                kind != IndexType::Flat,
                "the index is FLAT".into(),
                "build another --index-type",
            ),
        },
    },
    Rule {
        name: "preset_dataset",
        requirement: "The dataset is 1 or 10 million uniform vectors of 1,536 dimensions.",
        check: |facts| {
            let Some((vectors, dimension, distribution)) = facts.observed.dataset else {
                return Finding::Unknown;
            };
            let usual = PRESETS.iter().any(|(_, (size, _))| *size == vectors)
                && (dimension, distribution) == (USUAL_DIMENSION, Some(Distribution::Uniform));
            Finding::unless(usual, Severity::Open, || {
                let kind = distribution.map_or("imported", Distribution::name);
                let [vectors, dimension] = [vectors, dimension].map(show_count);
                (
                    format!("{vectors} {kind} vectors of {dimension} dimensions"),
                    "generate a --preset".into(),
                )
            })
        },
    },
    Rule {
        name: "five_runs",
        requirement: "Five timed runs search for the top ten.",
        check: |facts| {
            let runs = facts.plan.runs;
            let top_k = facts.plan.top_k;
            Finding::unless((runs, top_k) == (USUAL_RUNS, USUAL_TOP_K), Severity::Open, || {
                (
                    format!("{} for the top {top_k}", show_plural(runs, "run")),
                    "give --runs 5, for the top 10".into(),
                )
            })
        },
    },
    Rule {
        name: "thousand_queries",
        requirement: "Each run asks at least 1,000 different queries.",
        check: |facts| match facts.observed.queries_scored {
            None => Finding::Unknown,
            Some(asked) => Finding::unless(asked >= USUAL_QUERIES, Severity::Open, || {
                (
                    format!("a run asked only {asked}"),
                    "run for longer, on the default --num-queries".into(),
                )
            }),
        },
    },
    Rule {
        name: "all_answered",
        requirement: "No query fails.",
        check: |facts| match facts.observed.failed_queries {
            None => Finding::Unknown,
            Some(failed) => Finding::unless(failed == 0, Severity::Procedure, || {
                (format!("{} of the queries failed", show_count(failed)), "check the server".into())
            }),
        },
    },
];

pub fn check(plan: &Run, place: &Surroundings, observed: Observed) -> Conformance {
    judge(RULES, &Facts { plan: plan.clone(), observed }, place)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vectordb::plan::{Data, Milvus, Place, SearchOptions};
    use feedbench_core::record::Division::{Closed, Custom, Open};
    use feedbench_plan::StorageOptions;

    #[test]
    fn only_milvus_on_a_preset_keeps_the_closed_parameters() {
        for (uri, vectors, index_type, division) in [
            (Some("db"), 10_000_000, IndexType::Diskann, Closed),
            (Some("db"), 1_000_000, IndexType::Hnsw, Closed),
            (Some("db"), 999_999, IndexType::Diskann, Open),
            (Some("db"), 1_000_000, IndexType::Flat, Custom),
            (None, 10_000_000, IndexType::Diskann, Custom),
        ] {
            let storage = StorageOptions { data_dirs: vec!["/d".into()], ..Default::default() };
            let place =
                Place::new("c", uri.map(|uri| Milvus::new(uri, None, 1.0).unwrap()), storage);
            let plan = SearchOptions::default().resolve(Data::default(), place.unwrap()).unwrap();
            let dataset = Some((vectors, 1536, Some(Distribution::Uniform)));
            let observed = Observed {
                dataset,
                index_type: Some(index_type),
                queries_scored: Some(1000),
                failed_queries: Some(0),
            };
            let place = Surroundings { real_storage: true, ..Surroundings::default() };
            assert_eq!(check(&plan, &place, observed).parameters, division);
        }
    }
}
