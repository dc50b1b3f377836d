//! The rules of the KV cache benchmark.

use super::plan::{
    Configuration, KEYS, Load, Run, Selection, USUAL_PAUSE_SECONDS, USUAL_SECONDS, USUAL_SEED,
    USUAL_TRIALS,
};
use feedbench_core::record::{Conformance, Severity};
use feedbench_core::units::{show_plural, show_seconds};
use feedbench_plan::rules::{
    Breach, Finding, Rule, Surroundings, buffered_io, changed_keys, cold_reads, full_size, judge,
};

/// What only the run can tell. `None` is not known, or not yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observed {
    /// Objects deleted for room, while the storage had less capacity than the reference gives it.
    pub early_evictions: Option<u64>,
    pub reads_were_cold: Option<bool>,
}

struct Facts {
    plan: Run,
    observed: Observed,
}

/// A parameter that only OPEN may change.
fn closed(holds: bool, message: String, remedy: &str) -> Finding {
    Finding::unless(holds, Severity::Open, || (message, remedy.into()))
}

fn changes(made: &Configuration) -> Vec<Breach> {
    let usual = Selection { instances: made.instances, ..Selection::of(made.option, made.scale) };
    let Ok(mut preset) = usual.resolve() else {
        return Vec::new();
    };
    let mut preset = preset.swap_remove(0);
    let message = format!("the model is {}, not {}", made.model, preset.model);
    let model = closed(made.model == preset.model, message, "leave out --model");
    if made.model != preset.model {
        preset.architecture = made.architecture.clone();
    }
    let breaches = [model, changed_keys(KEYS, made, &preset)].map(|finding| match finding {
        Finding::Breaches(breaches) => breaches,
        Finding::Unknown => Vec::new(),
    });
    breaches.into_iter().flatten().collect()
}

const RULES: &[Rule<Facts>] = &[
    Rule {
        name: "fixed_parameters",
        requirement: "Model, users, tiers and features are those of the option.",
        check: |facts| {
            let mut breaches: Vec<Breach> = Vec::new();
            for breach in facts.plan.configurations.iter().flat_map(changes) {
                if breaches.iter().all(|known| known.message != breach.message) {
                    breaches.push(breach);
                }
            }
            Finding::Breaches(breaches)
        },
    },
    Rule {
        name: "all_options",
        requirement: "All three options run, 90 s apart.",
        check: |facts| {
            let count = facts.plan.configurations.len();
            let pause = facts.plan.pause_seconds;
            Finding::unless(count == 3 && pause >= USUAL_PAUSE_SECONDS, Severity::Procedure, || {
                let message = match count {
                    3 => format!("the options are {} apart", show_seconds(pause)),
                    _ => format!("only {count} of the 3 options run"),
                };
                (message, "run all three, 90 s apart".into())
            })
        },
    },
    Rule {
        name: "three_trials",
        requirement: "Each option has three trials of 300 s.",
        check: |facts| {
            let trials = facts.plan.trials;
            let seconds = facts.plan.trial_seconds;
            let message = format!("{} of {}", show_plural(trials, "trial"), show_seconds(seconds));
            let usual = (trials, seconds) == (USUAL_TRIALS, USUAL_SECONDS);
            closed(usual, message, "leave out --trials and --duration")
        },
    },
    Rule {
        name: "fixed_seed",
        requirement: "The seed is 42.",
        check: |facts| {
            let seed = facts.plan.seed;
            closed(seed == USUAL_SEED, format!("the seed is {seed}"), "leave out --seed")
        },
    },
    Rule {
        name: "simulated_users",
        requirement: "Requests come from simulated users, who do not wait for replies.",
        check: |facts| match facts.plan.load {
            Load::OpenLoop => Finding::kept(),
            Load::Trace(_) => closed(false, "a trace is replayed".into(), "leave out --trace"),
            Load::ClosedLoop => Finding::unless(false, Severity::Custom, || {
                ("users wait for their replies".into(), "leave out --closed-loop".into())
            }),
        },
    },
    Rule {
        name: "full_size",
        requirement: "Objects have their full size.",
        check: |facts| full_size(facts.plan.configurations[0].scale),
    },
    Rule {
        name: "buffered_io",
        requirement: "I/O is buffered, with an fsync of each file.",
        check: |facts| buffered_io(&facts.plan.storage),
    },
    Rule {
        name: "full_capacity",
        requirement: "Objects are deleted for room only once 95% of the free space is full.",
        check: |facts| match facts.observed.early_evictions {
            None => Finding::Unknown,
            Some(count) => {
                let message =
                    format!("a smaller capacity evicted {}", show_plural(count, "object"));
                closed(count == 0, message, "give --storage-capacity 95%, on a mount of your own")
            }
        },
    },
    Rule {
        name: "cold_reads",
        requirement: "Reads come from the storage, not from the client's cache.",
        check: |facts| {
            cold_reads(facts.observed.reads_were_cold, "use a filesystem that can evict a file")
        },
    },
];

pub fn check(plan: &Run, place: &Surroundings, observed: Observed) -> Conformance {
    judge(RULES, &Facts { plan: plan.clone(), observed }, place)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kvcache::plan::RunOptions;
    use feedbench_core::record::Division::{self, Closed, Custom, Open};
    use feedbench_plan::{StorageOptions, settings};

    fn judged(change: fn(&mut RunOptions), early_evictions: u64) -> (Division, String) {
        let mut options = RunOptions::default();
        change(&mut options);
        let storage = StorageOptions { data_dirs: vec!["/d".into()], ..Default::default() };
        let place = Surroundings { real_storage: true, ..Surroundings::default() };
        let observed =
            Observed { early_evictions: Some(early_evictions), reads_were_cold: Some(true) };
        let found = check(&options.resolve(storage).unwrap(), &place, observed);
        let rules: Vec<String> = found.departures.into_iter().map(|found| found.rule).collect();
        (found.parameters, rules.join(" "))
    }

    #[test]
    fn each_departure_has_its_division() {
        let rag = |o: &mut RunOptions| {
            o.selection.settings.push(settings::from_param("rag.enabled=1").unwrap())
        };
        for (found, division, rules) in [
            (judged(|_| (), 0), Closed, ""),
            (judged(|_| (), 1), Open, "full_capacity"),
            (judged(|o| o.selection.options = vec![2], 0), Closed, "all_options"),
            (judged(rag, 0), Open, "fixed_parameters"),
            (
                judged(|o| o.selection.model = Some("tiny-1b".into()), 0),
                Open,
                "fixed_parameters all_options",
            ),
            (judged(|o| o.trials = Some(1), 0), Open, "three_trials"),
            (judged(|o| o.seed = Some(1), 0), Open, "fixed_seed"),
            (judged(|o| o.load = Load::ClosedLoop, 0), Custom, "simulated_users"),
            (judged(|o| o.selection.scale = Some(0.5), 0), Custom, "full_size"),
        ] {
            assert_eq!(found, (division, rules.into()));
        }
    }
}
