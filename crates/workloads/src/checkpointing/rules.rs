//! The rules of the checkpointing benchmark.

use super::plan::{KEYS, Run, Selection, USUAL_CHECKPOINTS, Workload};
use feedbench_core::record::{Conformance, Severity};
use feedbench_core::units::{GIB, show_plural, show_seconds};
use feedbench_plan::rules::{
    Finding, Round, Rule, Surroundings, buffered_io, changed_keys, cold_reads, fixed, full_size,
    judge,
};

const LEAST_RANKS_PER_HOST: u64 = 4;
const LONGEST_GAP_SECONDS: f64 = 30.0;
/// v2.0, the first round with checkpoints, allows a subset of any model and has none of these bounds.
const NEW_IN_V3: [&str; 4] = ["all_ranks", "ranks_per_host", "accelerator_memory", "prompt_reads"];

/// What only the storage or the run can tell. `None` is not known, or not yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observed {
    /// For a read-only invocation: since the last checkpoint was written.
    pub gap_seconds: Option<f64>,
    /// For a read-only invocation: the counts of the one that wrote.
    pub written_and_kept: Option<(u64, u64)>,
    pub reads_were_cold: Option<bool>,
}

struct Facts {
    plan: Run,
    preset: Option<Workload>,
    on_a_host: Option<(u64, u64)>,
    observed: Observed,
}

impl Facts {
    fn workload(&self) -> &Workload {
        &self.plan.workload
    }

    fn written_and_kept(&self) -> (u64, u64) {
        self.observed.written_and_kept.unwrap_or((self.workload().writes, self.plan.kept()))
    }
}

const RULES: &[Rule<Facts>] = &[
    Rule {
        name: "v3_workload",
        requirement: "The model is one of the four of MLPerf Storage v3.0.",
        check: |facts| {
            let message = format!("{} is not part of v3.0", facts.workload().model);
            fixed(facts.preset.is_some(), message, "use one of the llama3 models")
        },
    },
    Rule {
        name: "fixed_parameters",
        requirement: "Only the parameters that the division leaves free differ from the preset.",
        check: |facts| match &facts.preset {
            Some(preset) => changed_keys(KEYS, facts.workload(), preset),
            None => Finding::Unknown,
        },
    },
    Rule {
        name: "all_ranks",
        requirement: "Every rank of the layout takes part; v3.0 allows a subset only of 8B, which is all of it.",
        check: |facts| {
            let layout = &facts.workload().layout;
            let message = format!("a subset, {} of {} ranks", layout.ranks, layout.all_ranks());
            fixed(!layout.is_subset(), message, "leave out --num-processes and subset mode")
        },
    },
    Rule {
        name: "full_size",
        requirement: "Files have their full size.",
        check: |facts| full_size(facts.workload().layout.scale),
    },
    Rule {
        name: "all_checkpoints_kept",
        requirement: "No checkpoint is deleted during the run.",
        check: |facts| {
            let (written, kept) = facts.written_and_kept();
            fixed(
                kept == written,
                format!("only {kept} of {written} checkpoints are kept"),
                "leave out --keep",
            )
        },
    },
    Rule {
        name: "buffered_io",
        requirement: "I/O is buffered, with an fsync of each file.",
        check: |facts| buffered_io(&facts.plan.storage),
    },
    Rule {
        name: "ten_checkpoints",
        requirement: "Ten writes and ten reads, in one invocation or one for each.",
        check: |facts| {
            let writes = facts.written_and_kept().0;
            let reads = facts.workload().reads;
            let usual = [writes, reads].iter().all(|count| [0, USUAL_CHECKPOINTS].contains(count));
            Finding::unless(usual, Severity::Open, || {
                let [writes, reads] = [show_plural(writes, "write"), show_plural(reads, "read")];
                (format!("{writes} and {reads}"), "write and read ten".into())
            })
        },
    },
    Rule {
        name: "ranks_per_host",
        requirement: "Each client host runs at least four ranks.",
        check: |facts| {
            let ranks = facts.on_a_host.map_or(facts.workload().layout.ranks, |(fewest, _)| fewest);
            let message = format!("a host runs {}", show_plural(ranks, "rank"));
            fixed(ranks >= LEAST_RANKS_PER_HOST, message, "give each host 4 or more")
        },
    },
    Rule {
        name: "accelerator_memory",
        requirement: "The ranks' accelerators have the memory to hold the checkpoint.",
        check: |facts| {
            let layout = &facts.workload().layout;
            // The rules' "GB" of a checkpoint are GiB.
            let needed = layout.size().1 as f64 / layout.scale / GIB as f64;
            let held = layout.ranks * facts.plan.accelerator_memory_gb;
            let message = format!(
                "{} hold {held} GB of the {needed:.0} GB",
                show_plural(layout.ranks, "accelerator")
            );
            fixed(
                held as f64 >= needed,
                message,
                "use more processes, or a larger --accelerator-type",
            )
        },
    },
    Rule {
        name: "prompt_reads",
        requirement: "A read-only invocation starts within 30 s of the writes.",
        check: |facts| match facts.observed.gap_seconds {
            _ if facts.workload().writes > 0 => Finding::kept(),
            None => Finding::Unknown,
            Some(gap) => Finding::unless(gap <= LONGEST_GAP_SECONDS, Severity::Procedure, || {
                (
                    format!("the reads began {} after the writes", show_seconds(gap)),
                    "start them at once".into(),
                )
            }),
        },
    },
    Rule {
        name: "cold_reads",
        requirement: "Reads come from the storage, not from the client's cache.",
        check: |facts| match facts.workload().reads {
            0 => Finding::kept(),
            _ => cold_reads(
                facts.observed.reads_were_cold,
                "read from another client, or remount first",
            ),
        },
    },
];

pub fn check(plan: &Run, place: &Surroundings, observed: Observed) -> Conformance {
    check_in(Round::V3, plan, place, observed)
}

pub fn check_in(round: Round, plan: &Run, place: &Surroundings, observed: Observed) -> Conformance {
    let preset = Selection::of(&plan.workload.model).resolve().ok();
    let rules = RULES.iter().filter(|rule| round == Round::V3 || !NEW_IN_V3.contains(&rule.name));
    judge(rules, &Facts { plan: plan.clone(), preset, on_a_host: place.on_a_host, observed }, place)
}

#[cfg(test)]
mod tests {
    use super::*;
    use feedbench_core::record::Division;
    use feedbench_plan::{StorageOptions, settings};

    const COLD: Observed =
        Observed { gap_seconds: Some(31.0), written_and_kept: None, reads_were_cold: Some(true) };

    fn judged(
        selection: Selection,
        keep: Option<u64>,
        observed: Observed,
    ) -> (Division, Vec<String>) {
        let storage = StorageOptions { data_dirs: vec!["/d".into()], ..Default::default() };
        let plan =
            Run::new(selection.resolve().unwrap(), storage, Some("h100"), keep, false).unwrap();
        let place = Surroundings {
            real_storage: true,
            memory_bytes: None,
            results_on_same_filesystem: Some(false),
            on_a_host: None,
        };
        let conformance = check(&plan, &place, observed);
        (
            conformance.parameters,
            conformance.departures.into_iter().map(|departure| departure.rule).collect(),
        )
    }

    #[test]
    fn each_departure_has_its_division() {
        let model = || Selection::of("llama3-70b");
        let param =
            |text| Selection { params: vec![settings::from_param(text).unwrap()], ..model() };
        let one_rank = Selection { processes: Some(1), ..Selection::of("llama3-8b") };
        for (selection, keep, division, rules) in [
            (model(), None, Division::Closed, &[][..]),
            (model(), Some(10), Division::Closed, &[]),
            (param("checkpoint.num_checkpoints_read=0"), None, Division::Closed, &[]),
            (
                param("checkpoint.num_checkpoints_write=0"),
                None,
                Division::Closed,
                &["prompt_reads"],
            ),
            (
                param("checkpoint.num_checkpoints_read=3"),
                None,
                Division::Open,
                &["ten_checkpoints"],
            ),
            (
                Selection { processes: Some(128), ..model() },
                None,
                Division::Open,
                &["fixed_parameters"],
            ),
            (param("checkpoint.mode=subset"), None, Division::Custom, &["all_ranks"]),
            (param("checkpoint.layout=pytorch"), None, Division::Custom, &["fixed_parameters"]),
            (Selection { scale: Some(0.5), ..model() }, None, Division::Custom, &["full_size"]),
            (model(), Some(2), Division::Custom, &["all_checkpoints_kept"]),
            (
                one_rank,
                None,
                Division::Custom,
                &["fixed_parameters", "ranks_per_host", "accelerator_memory"],
            ),
        ] {
            let (found, broken) = judged(selection, keep, COLD);
            assert!(found == division && broken == rules, "{found:?} {broken:?}, not {rules:?}");
        }
        let cached = Observed { reads_were_cold: Some(false), ..COLD };
        assert_eq!(judged(model(), None, cached).1, ["cold_reads"]);
    }
}
