//! Ratios, the sentence that names a winner, and the gate.

use super::*;
use feedbench_core::record::Code;
use feedbench_report::compare::Verdict;

fn sentences(records: impl IntoIterator<Item = Record>) -> Vec<String> {
    let findings = Findings::of(&collected(records), &[]);
    findings.decisions.into_iter().map(|decision| decision.sentence).collect()
}

fn between(a: &[f64], b: &[f64]) -> String {
    sentences([on_system("a", checkpoints(a)), on_system("b", checkpoints(b))]).remove(0)
}

fn search(fed: f64) -> Record {
    let names = ["max_accelerators", "max_accelerators_low", "max_accelerators_high"];
    let plan = json!({"model": "own", "accelerator": "b200"});
    Record { command: "search".into(), plan, ..record("training", &names.map(|name| (name, fed))) }
}

#[test]
fn a_ratio_has_welchs_interval() {
    // Each side's deviation is 10% of its mean, so the margin is 2.776 × √(2 × 0.01 / 3) = 0.2267.
    let comparison = compared([checkpoints(&[9.0, 10.0, 11.0]), checkpoints(&[18.0, 20.0, 22.0])]);
    assert_eq!(comparison.figures[0].sides[1].ratio, Some(2.0));
    assert!(comparison.text().contains("2.000 of A (1.594 to 2.509), better"));
    assert_eq!(
        compared([checkpoints(&[1.0]), checkpoints(&[1.0, 2.0])]).figures[0].sides[1].uncertainty,
        None
    );
}

#[test]
fn a_winner_is_named_only_outside_the_noise() {
    let steady = [9.0, 10.0, 11.0];
    for (other, sentence) in [
        (&[13.5, 15.0, 16.5][..], "b is better than a in write rate by 50% (20% to 88%)."),
        (&[3.0, 3.0, 3.0], "a is better than b in write rate by a factor of 3.33 (2.60 to 4.27)."),
        (&[0.0, 0.0], "a is better than b in write rate (the lower figure is 0)."),
        (&[9.9, 11.0, 12.1], "No clear difference in write rate."),
        (
            &[15.0],
            "b measured better than a in write rate by 50%, but there are too few repeats to tell that from noise.",
        ),
    ] {
        assert_eq!(between(&steady, other), sentence);
        assert_eq!(between(other, &steady).len(), sentence.len());
    }
}

#[test]
fn searches_that_are_one_count_apart_show_no_clear_difference() {
    let between = |a, b| sentences([on_system("a", search(a)), on_system("b", search(b))]);
    assert_eq!(between(7.0, 8.0), ["No clear difference in B200s fed."]);
    // From 12 over just under 8, to just under 13 over 7.
    assert_eq!(between(7.0, 12.0), ["b is better than a in B200s fed by 71% (50% to 86%)."]);
}

#[test]
fn a_cache_voids_the_verdict_and_a_limit_of_the_client_qualifies_it() {
    let with = |code, name, fed| {
        let mut doubted = on_system(name, search(fed));
        doubted.warn(code, "Any words.");
        sentences([on_system("a", search(10.0)), doubted]).remove(0)
    };
    assert_eq!(
        with(Code::PageCache, "b", 50.0),
        "No winner, since the figures of b are not the storage's alone."
    );
    assert!(with(Code::ClientLimited, "b", 2.0).ends_with("; b may do more than was measured."));
    assert!(!with(Code::ClientLimited, "b", 50.0).contains("may do more"));
    let on_null = Record { systemname: Some("b".into()), ..search(50.0) };
    assert!(sentences([on_system("a", search(10.0)), on_null])[0].starts_with("Not ranked"));
}

#[test]
fn a_report_compares_like_with_like_and_leaves_failed_runs_out() {
    let buffered = |mut record: Record| {
        record.plan["storage"]["io_mode"] = "buffered".into();
        record
    };
    let failed = Record { status: Status::Failed, ..checkpoints(&[99.0]) };
    let [a, b] = ["a", "b"].map(|name| move |record| on_system(name, record));
    let all = sentences([
        a(checkpoints(&[1.0])),
        a(buffered(checkpoints(&[8.0]))),
        b(checkpoints(&[2.0])),
        b(buffered(checkpoints(&[2.0]))),
        b(failed),
    ]);
    assert!(all[0].starts_with("b measured better than a in write rate by a factor of 2.00"));
    assert!(all[1].starts_with("a measured better than b in write rate by a factor of 4.00"));
    let unlike = sentences([a(checkpoints(&[1.0])), b(buffered(checkpoints(&[2.0])))]);
    assert!(unlike[0].starts_with("Not ranked: storage.io_mode is direct"), "{unlike:?}");
    assert!(sentences([a(checkpoints(&[1.0])), a(checkpoints(&[2.0]))]).is_empty());
}

#[test]
fn servers_on_one_mount_point_are_two_systems_and_a_copy_is_no_repeat() {
    let served = |(source, rate): (&str, f64)| {
        let mut record = on_system("", checkpoints(&[rate]));
        record.hosts[0].mounts[0].source = source.into();
        Record { systemname: None, started_at: "2026-03-01T00:00:00Z".into(), ..record }
    };
    let all = [("a:/e", 2.0), ("a:/e", 2.0), ("b:/e", 1.0), ("b:/e", 1.0)].map(served);
    assert!(sentences(all)[0].starts_with("/mnt on a:/e measured better than /mnt on b:/e"));
}

#[test]
fn the_gate_takes_the_headlines_unless_it_is_given_metrics() {
    let search = |figures: &[f64]| {
        let names = ["queries_per_second", "recall_percent", "latency_p99_seconds"];
        record("vectordb", &names.into_iter().zip(figures.iter().copied()).collect::<Vec<_>>())
    };
    let below = |second, metrics| {
        failing(&compared([search(&[100.0, 90.0, 1.0]), search(second)]), 0.95, metrics)
    };
    const P99: &[&str] = &["latency_p99_seconds"];
    assert!(below(&[95.0, 89.0, 9.0], &[]).is_empty());
    assert_eq!(below(&[94.0, 90.0, 0.5], &[]), ["queries_per_second"]);
    assert!(below(&[1.0, 90.0, 1.05], P99).is_empty());
    assert_eq!(below(&[200.0, 90.0, 1.06], P99), P99);
    assert_eq!(below(&[200.0, 90.0], P99), P99);
    assert!(
        compared([search(&[100.0, 90.0]), search(&[900.0, 80.0])]).refusals[0]
            .contains("recall is 90.0%")
    );
}

#[test]
fn with_repeats_the_gate_fails_only_beyond_their_spread() {
    let verdict = |baseline: &[f64], candidate: &[f64]| {
        let runs = [baseline, candidate]
            .map(|rates| collected(rates.iter().map(|&it| checkpoints(&[it]))));
        let sides = runs.each_ref().map(|runs| Side::new("side".into(), &runs.entries));
        let gate = Gate { share: Some(0.95), metrics: Vec::new() };
        gate.checks(&Comparison::of(&sides, &[]))[0].verdict
    };
    let steady = [99.0, 100.0, 101.0, 100.0, 100.0];
    let noisy = [80.0, 100.0, 120.0];
    assert_eq!(verdict(&steady, &[89.0, 90.0, 91.0]), Verdict::Fell);
    assert_eq!(verdict(&steady, &[90.0]), Verdict::Fell);
    assert_eq!(verdict(&steady, &[99.0]), Verdict::Held);
    assert_eq!(verdict(&noisy, &[72.0, 90.0, 108.0]), Verdict::TooFewRepeats);
    assert_eq!(verdict(&noisy, &[90.0]), Verdict::TooFewRepeats);
    assert_eq!(verdict(&steady, &[5.0, 10.0, 40.0]), Verdict::Fell);
    assert_eq!(verdict(&noisy, &[20.0]), Verdict::Fell);
    assert_eq!(verdict(&[100.0], &[94.0]), Verdict::Fell);
}

#[test]
fn one_systems_results_over_time_get_a_trend() {
    let night = |(day, rate): (u32, f64)| Record {
        started_at: format!("2026-03-{day:02}T02:00:00Z"),
        ..on_system("lab", checkpoints(&[rate * GIB as f64]))
    };
    let page = html::render(&collected([(3, 2.0), (1, 4.0), (2, 3.0)].map(night)));
    let place = |text| page.find(text).unwrap_or_else(|| panic!("no {text}"));
    assert!(
        place("4.00 GiB&#x2f;s at 2026-03-01 02:00") < place("2.00 GiB&#x2f;s at 2026-03-03 02:00")
    );
    assert!(!html::render(&collected([(1, 4.0), (1, 3.0)].map(night))).contains("Over time"));
}

#[test]
fn unlike_things_are_not_ranked() {
    let changed = |plan| Record { plan, ..checkpoints(&[1.0]) };
    for (other, why) in [
        (changed(json!({"model": "n", "storage": {"io_mode": "direct"}})), "model is m"),
        (
            changed(json!({"model": "m", "storage": {"io_mode": "buffered"}})),
            "storage.io_mode is direct",
        ),
        (record("training", &[]), "benchmark is checkpointing run"),
        (Record { status: Status::Failed, ..checkpoints(&[1.0]) }, "is failed"),
    ] {
        let comparison = compared([checkpoints(&[1.0]), other]);
        assert!(
            comparison.figures.is_empty()
                && comparison.check_alike().unwrap_err().to_string().contains(why),
            "{why}"
        );
    }
    let mixed = [None, Some("other".into())]
        .map(|systemname| entry(Record { systemname, ..checkpoints(&[1.0]) }));
    let sides = [&mixed[..1], &mixed].map(|entries| Side::new("side".into(), entries));
    assert!(Comparison::of(&sides, &[]).refusals[0].contains("not repeats"));
    let tuned = changed(json!({"model": "m", "buffers": 8, "storage": {"io_mode": "direct"}}));
    assert_eq!(compared([checkpoints(&[1.0]), tuned]).differences["buffers"], ["-", "8"]);
}
