//! Known limits, set with the kernel's throttles, tc, cgroups and the test filesystem, against the
//! cause that feedbench names. Needs root, and a network of its own.
//!
//! `DIAGNOSIS=all` runs every case, and `DIAGNOSIS=WORD` those whose names hold the word.

mod bucket;
mod cases;
mod nfs;
mod scene;
mod searches;

use cases::{CASES, Case};
use serde_json::Value;

/// The share of the cases whose cause must be named.
const NAMED_SHARE: f64 = 0.9;
/// Following the advice must get within this share of what it foretold.
const FORETELLING: f64 = 0.2;

fn is_chosen(name: &str, is_quick: bool) -> bool {
    std::env::var("DIAGNOSIS").map_or(is_quick, |word| word == "all" || name.contains(&word))
}

#[derive(Default)]
struct Score {
    cases: usize,
    unknown: Vec<String>,
    wrong: Vec<String>,
}

impl Score {
    /// Holds the record's first limit against the cause that was set.
    fn add(&mut self, name: &str, due: &str, record: &Value) {
        let limit = &record["limits"][0];
        let probes = record["probes"].as_array().into_iter().flatten();
        let seconds = probes.filter_map(|it| it["metrics"]["probe_seconds"].as_f64());
        let seconds = seconds.fold(0.0, |sum, more| sum + more);
        let [cause, evidence, advice] =
            ["cause", "evidence", "advice"].map(|key| limit[key].as_str().unwrap());
        println!("{name}: {cause} after {seconds:.1} s of probes\n    {evidence}\n    {advice}");
        assert!(seconds <= 30.0);
        assert_eq!(record["metrics"]["limited_by_client"], u64::from(cause.starts_with("client")));
        self.cases += 1;
        if cause != due {
            println!("    NOT {due}: {}", record["probes"]);
            let list = if cause == "unknown" { &mut self.unknown } else { &mut self.wrong };
            list.push(format!("{name}: {cause}"));
        }
    }

    fn follow(&mut self, case: &Case, foretold: f64, got: f64) {
        println!("    following the advice got {:.2} of what it foretold", got / foretold);
        if (got / foretold - 1.0).abs() > FORETELLING {
            self.wrong.push(format!("{}: foretold {foretold}, and got {got}", case.name));
        }
    }
}

#[test]
fn no_cause_is_wrong_and_most_are_named() {
    let mut score = Score::default();
    for case in CASES.iter().filter(|case| is_chosen(case.name, case.is_quick)) {
        let scene = scene::Scene::new(case);
        let record = scene.measure();
        score.add(case.name, case.cause, &record);
        let limit = &record["limits"][0];
        if case.follows_advice && limit["cause"] == case.cause {
            let foretold = limit["foretold_bytes_per_second"].as_f64();
            score.follow(case, foretold.unwrap_or(f64::INFINITY), scene.follow(&record));
        }
    }
    nfs::add_cases(&mut score);
    let Score { cases, unknown, wrong } = score;
    println!("{cases} cases; unknown: {unknown:?}; wrong: {wrong:?}");
    assert!(wrong.is_empty(), "{wrong:?}");
    assert!(unknown.len() as f64 <= ((1.0 - NAMED_SHARE) * cases as f64).max(1.0), "{unknown:?}");
}
