//! The rules of the training benchmark.

use super::plan::{Format, KEYS, RequiredFiles, Run, Selection, Workload};
use feedbench_core::record::{Conformance, Severity};
use feedbench_core::units::{show_count, show_plural, show_seconds};
use feedbench_plan::rules::{Finding, Round, Rule, Surroundings, changed_keys, judge};

const SUBMITTABLE: [(&str, &str); 3] =
    [("unet3d", "b200"), ("retinanet", "b200"), ("retinanet", "mi355")];
const MEASURED_RUNS: u64 = 5;

/// How one measured run went.
#[derive(Clone, Copy, Debug)]
pub struct RunOutcome {
    pub au_percent: Option<f64>,
    pub whole_epochs: u64,
    pub seconds: f64,
    /// Since the end of the run before.
    pub gap_seconds: f64,
}

struct Facts {
    plan: Run,
    round: Round,
    hosts: u64,
    memory_bytes: Option<u64>,
    on_a_host: Option<(u64, u64)>,
    /// `None` before the runs have ended.
    outcomes: Option<Vec<RunOutcome>>,
}

impl Facts {
    fn workload(&self) -> &Workload {
        &self.plan.feed.workload
    }

    /// Judges the number of files against one of the two sizing rules.
    fn enough_files(&self, purpose: &str, least: fn(RequiredFiles) -> u64) -> Finding {
        let memory = self.memory_bytes.unwrap_or(0);
        let accelerators = self.plan.accelerators;
        let required = match self.round {
            Round::V3 => RequiredFiles::new(self.workload(), accelerators, memory as f64),
            _ => RequiredFiles::rounded_down(self.workload(), accelerators, memory, self.hosts),
        };
        let files = self.workload().dataset.files;
        let least = least(required);
        Finding::unless(files >= least, Severity::Custom, || {
            (
                format!(
                    "{purpose} takes {}, not {}",
                    show_plural(least, "file"),
                    show_count(files)
                ),
                format!("generate and run with dataset.num_files_train={}", required.files()),
            )
        })
    }

    /// Judges every run; `breach` describes the first that does not hold.
    fn every_run(&self, breach: impl Fn(&RunOutcome) -> Option<String>, remedy: &str) -> Finding {
        let Some(outcomes) = &self.outcomes else { return Finding::Unknown };
        let first = outcomes
            .iter()
            .zip(1..)
            .find_map(|(run, number)| breach(run).map(|breach| format!("run {number} {breach}")));
        Finding::unless(first.is_none(), Severity::Procedure, || {
            (first.unwrap_or_default(), remedy.into())
        })
    }
}

const V3_WORKLOAD: Rule<Facts> = Rule {
    name: "v3_workload",
    requirement: "The model and accelerator are a pair of MLPerf Storage v3.0.",
    check: |facts| {
        let Workload { model, accelerator, .. } = facts.workload();
        Finding::unless(SUBMITTABLE.contains(&(model, accelerator)), Severity::Custom, || {
            let remedy = "use unet3d on b200, or retinanet on b200 or mi355";
            (format!("{model} on {accelerator} is not part of v3.0"), remedy.into())
        })
    },
};

const EARLIER_WORKLOAD: Rule<Facts> = Rule {
    name: "workload_of_round",
    requirement: "The model and accelerator are a pair of MLPerf Storage v1.0 and v2.0.",
    check: |facts| {
        let Workload { model, accelerator, .. } = facts.workload();
        let is_pair = ["unet3d", "resnet50", "cosmoflow"].contains(&model.as_str())
            && ["a100", "h100"].contains(&accelerator.as_str());
        Finding::unless(is_pair, Severity::Custom, || {
            let message = format!("{model} on {accelerator} is not part of {}", facts.round.name());
            (message, "use unet3d, resnet50 or cosmoflow, on a100 or h100".into())
        })
    },
};

const RULES: &[Rule<Facts>] = &[
    Rule {
        name: "fixed_parameters",
        requirement: "Only the parameters that the division leaves free differ from the preset.",
        check: |facts| {
            let workload = facts.workload();
            match Selection::of(&workload.model, &workload.accelerator).resolve() {
                Ok(preset) => changed_keys(KEYS, workload, &preset),
                Err(_) => Finding::Unknown,
            }
        },
    },
    Rule {
        name: "generated_dataset",
        requirement: "The dataset is the benchmark's own.",
        check: |facts| {
            let dataset = &facts.workload().dataset;
            let generated = dataset.format != Format::Files && !dataset.is_own;
            Finding::unless(generated, Severity::Custom, || {
                (
                    "the files are the user's".into(),
                    "run on the output of `training datagen`".into(),
                )
            })
        },
    },
    Rule {
        name: "usual_path",
        requirement: "Files are read through the filesystem, into the host's memory.",
        check: |facts| {
            let feed = &facts.plan.feed;
            let is_usual =
                !feed.by_extents && feed.destination == feedbench_plan::Destination::Host;
            Finding::unless(is_usual, Severity::Custom, || {
                (
                    "the data takes another path".into(),
                    "leave out --backend and --destination".into(),
                )
            })
        },
    },
    Rule {
        name: "reads_alone",
        requirement: "No checkpoint is written during the training.",
        check: |facts| {
            Finding::unless(facts.plan.feed.checkpoints.is_none(), Severity::Custom, || {
                let remedy = "leave out --checkpoint, and workflow.checkpoint";
                ("checkpoints are written".into(), remedy.into())
            })
        },
    },
    Rule {
        name: "usual_loader",
        requirement: "The loader reads as the reference's does.",
        check: |facts| {
            Finding::unless(facts.plan.python.is_none(), Severity::Open, || {
                ("the loader is a plain PyTorch DataLoader".into(), "leave out --loader".into())
            })
        },
    },
    Rule {
        name: "dataset_exceeds_memory",
        requirement: "The dataset is at least five times the memory of all clients.",
        check: |facts| match facts.memory_bytes {
            Some(_) if facts.workload().dataset.record_bytes > 0.0 => {
                facts.enough_files("five times the clients' memory", |files| files.for_memory)
            }
            _ => Finding::Unknown,
        },
    },
    Rule {
        name: "enough_batches",
        requirement: "An epoch gives each accelerator at least 500 batches.",
        check: |facts| facts.enough_files("500 batches an accelerator", |files| files.for_batches),
    },
    Rule {
        name: "equal_hosts",
        requirement: "Each client host has as many accelerators as the others.",
        check: |facts| {
            let (fewest, most) = facts.on_a_host.unwrap_or_default();
            Finding::unless(fewest == most, Severity::Procedure, || {
                let message = format!("the hosts have from {fewest} to {most} accelerators");
                (message, "give a multiple of the number of hosts".into())
            })
        },
    },
    Rule {
        name: "five_runs",
        requirement: "Five runs are measured, in v3.0 after a warm-up run.",
        check: |facts| {
            Finding::unless(facts.plan.runs == MEASURED_RUNS, Severity::Procedure, || {
                let runs = show_plural(facts.plan.runs, "measured run");
                (format!("{runs}, not five"), "give --runs 5".into())
            })
        },
    },
    Rule {
        name: "whole_runs",
        requirement: "Each run lasts all its epochs.",
        check: |facts| {
            let epochs = facts.workload().epochs;
            let cut_short = |run: &RunOutcome| {
                let whole = run.whole_epochs;
                (whole < epochs).then(|| format!("ended after {whole} of {epochs} epochs"))
            };
            facts.every_run(cut_short, "leave out --duration")
        },
    },
    Rule {
        name: "consecutive_runs",
        requirement: "The gap before a run is shorter than the run.",
        check: |facts| {
            let late = |run: &RunOutcome| {
                let gap = show_seconds(run.gap_seconds);
                (run.gap_seconds >= run.seconds).then(|| format!("began after a gap of {gap}"))
            };
            match facts.every_run(late, "repeat the runs without a pause") {
                // Earlier rounds ask for consecutive runs, and set no bound on a gap.
                Finding::Breaches(late) if !late.is_empty() && facts.round != Round::V3 => {
                    Finding::Unknown
                }
                finding => finding,
            }
        },
    },
    Rule {
        name: "au_threshold",
        requirement: "Each run keeps the accelerators busy for the model's share of the time.",
        check: |facts| {
            let needed = facts.workload().au_threshold * 100.0;
            if facts.outcomes.iter().flatten().any(|run| run.au_percent.is_none()) {
                return Finding::Unknown;
            }
            let short = |run: &RunOutcome| {
                let au = run.au_percent.filter(|&au| au < needed)?;
                Some(format!("reached {au:.2}% of the {needed:.0}% needed"))
            };
            facts.every_run(short, "use fewer accelerators; `training search` finds how many")
        },
    },
];

/// `outcomes` are those of the measured runs, once all have ended.
pub fn check(plan: &Run, place: &Surroundings, outcomes: Option<Vec<RunOutcome>>) -> Conformance {
    check_in(Round::V3, 1, plan, place, outcomes)
}

/// As `check`, by the rules of any round, for a run from so many hosts.
pub fn check_in(
    round: Round,
    hosts: u64,
    plan: &Run,
    place: &Surroundings,
    outcomes: Option<Vec<RunOutcome>>,
) -> Conformance {
    let Surroundings { memory_bytes, on_a_host, .. } = *place;
    let facts = Facts { plan: plan.clone(), round, hosts, memory_bytes, on_a_host, outcomes };
    let workload = if round == Round::V3 { &V3_WORKLOAD } else { &EARLIER_WORKLOAD };
    judge([workload].into_iter().chain(RULES), &facts, place)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::training::plan::Feed;
    use feedbench_core::record::Division;
    use feedbench_core::units::GIB;
    use feedbench_plan::{StorageOptions, settings};

    const GOOD_RUN: RunOutcome =
        RunOutcome { au_percent: Some(90.0), whole_epochs: 5, seconds: 900.0, gap_seconds: 1.0 };

    /// Unet3D on 2 accelerators and 1 TiB of memory, which needs 37,501 files.
    fn judged(param: &str, outcomes: Option<Vec<RunOutcome>>) -> Conformance {
        let mut selection = Selection::of("unet3d", "b200");
        for param in ["dataset.num_files_train=37501", param] {
            selection.params.push(settings::from_param(param).unwrap());
        }
        let storage = StorageOptions { data_dirs: vec!["/d".into()], ..Default::default() };
        let feed = Feed::new(selection.resolve().unwrap(), storage, 0, false).unwrap();
        let place = Surroundings {
            real_storage: true,
            memory_bytes: Some(1024 * GIB),
            results_on_same_filesystem: Some(false),
            on_a_host: None,
        };
        check(&Run::new(feed, 2, 5, None, false).unwrap(), &place, outcomes)
    }

    fn broken(conformance: &Conformance) -> Vec<&str> {
        conformance.departures.iter().map(|departure| departure.rule.as_str()).collect()
    }

    #[test]
    fn the_worst_parameter_sets_the_division() {
        for (param, division, rules) in [
            ("reader.read_threads=16", Division::Closed, &[][..]),
            ("train.epochs=5", Division::Closed, &[]),
            ("dataset.num_samples_per_file=2", Division::Open, &["fixed_parameters"]),
            ("train.computation_time=0.2", Division::Custom, &["fixed_parameters"]),
            ("dataset.num_files_train=37500", Division::Custom, &["dataset_exceeds_memory"]),
            (
                "dataset.num_files_train=6999",
                Division::Custom,
                &["dataset_exceeds_memory", "enough_batches"],
            ),
        ] {
            let conformance = judged(param, None);
            assert_eq!((conformance.parameters, &broken(&conformance)[..]), (division, rules));
        }
    }

    #[test]
    fn closed_is_reached_only_after_five_good_runs() {
        let free = "reader.read_threads=8";
        assert!(!judged(free, None).reaches(Division::Closed));
        assert!(judged(free, Some(vec![GOOD_RUN; 5])).reaches(Division::Closed));
        for (run, rule) in [
            (RunOutcome { au_percent: Some(89.9), ..GOOD_RUN }, "au_threshold"),
            (RunOutcome { whole_epochs: 4, ..GOOD_RUN }, "whole_runs"),
            (RunOutcome { gap_seconds: 901.0, ..GOOD_RUN }, "consecutive_runs"),
        ] {
            let conformance = judged(free, Some(vec![GOOD_RUN, run, GOOD_RUN, GOOD_RUN, GOOD_RUN]));
            assert_eq!(broken(&conformance), [rule]);
            assert_eq!(conformance.parameters, Division::Closed);
            assert!(!conformance.reaches(Division::Open));
        }
    }
}
