//! The fuzz targets on their seeds, and on damaged copies of them.

use crate::{cases, seed, seeds};
use feedbench_fuzz::{TARGETS, results};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use std::panic::catch_unwind;

const EXTREMES: [&str; 6] = ["0", "-1", "1e308", "1e-320", "4294967296", "18446744073709551615"];

/// The input with each of its numbers in turn replaced.
fn with_each_number<'a>(input: &'a [u8], other: &'a str) -> impl Iterator<Item = Vec<u8>> {
    let mut end = 0;
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    input.chunk_by(move |a, b| is_numeric(a) == is_numeric(b)).filter_map(move |run| {
        let start = end;
        end += run.len();
        run[0].is_ascii_digit().then(|| [&input[..start], other.as_bytes(), &input[end..]].concat())
    })
}

#[test]
fn every_seed_is_accepted() {
    for (target, check) in TARGETS {
        assert!(!seeds(target).is_empty());
        for (name, input) in seeds(target) {
            assert_eq!(check(&input), Some(()), "{target}/{name}");
        }
    }
}

#[test]
fn no_extreme_number_breaks_a_promise() {
    let mut broken = Vec::new();
    for (target, check) in TARGETS {
        for (name, seed) in seeds(target) {
            // Rendering a record for each of its numbers would take half a minute.
            let inputs = EXTREMES.iter().flat_map(|extreme| with_each_number(&seed, extreme));
            for input in inputs.step_by(1 + seed.len() / 600) {
                if catch_unwind(|| check(&input)).is_err() {
                    let at = input.iter().zip(&seed).take_while(|(a, b)| a == b).count();
                    let near = String::from_utf8_lossy(&input[at.saturating_sub(30)..]);
                    broken.push(format!("{target}/{name}: {near:.60}"));
                }
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_record_whose_counts_overflow_is_still_shown() {
    for (name, pointer) in [
        ("checkpointing", "/plan/layout/tensor_parallel"),
        ("training", "/plan/dataset/samples_per_file"),
    ] {
        let (reader, text) = seed("results", name);
        let mut record: Value = serde_json::from_str(&text).unwrap();
        *record.pointer_mut(pointer).unwrap() = u64::MAX.into();
        assert_eq!(results::check(format!("{reader}\n{record}").as_bytes()), Some(()));
    }
}

/// The JSON pointers of all lists and objects within `value`.
fn branches(value: &Value, at: String) -> Vec<String> {
    let inner: Vec<(String, &Value)> = match value {
        Value::Array(all) => (0..).map(|place: u32| place.to_string()).zip(all).collect(),
        Value::Object(all) => all.iter().map(|(key, value)| (key.clone(), value)).collect(),
        _ => return Vec::new(),
    };
    let below = inner.iter().flat_map(|(key, value)| branches(value, format!("{at}/{key}")));
    below.chain([at.clone()]).collect()
}

#[test]
fn a_result_with_an_empty_part_is_refused_or_shown() {
    let mut broken = Vec::new();
    for (name, _) in seeds("results") {
        let (reader, text) = seed("results", &name);
        let whole: Value = serde_json::from_str(&text).unwrap();
        for pointer in branches(&whole, String::new()) {
            let mut changed = whole.clone();
            let part = changed.pointer_mut(&pointer).unwrap();
            *part = if part.is_array() { json!([]) } else { json!({}) };
            if catch_unwind(|| results::check(format!("{reader}\n{changed}").as_bytes())).is_err() {
                broken.push(format!("{name}: {pointer}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

fn edits() -> impl Strategy<Value = Vec<(Index, usize, Vec<u8>)>> {
    let byte = prop_oneof![any::<u8>(), select(&b"0123456789\"',.:/@-[]{}\\\r\n e"[..])];
    vec((any::<Index>(), 0..3usize, vec(byte, 0..3)), 1..3)
}

fn edited(mut input: Vec<u8>, edits: &[(Index, usize, Vec<u8>)]) -> Vec<u8> {
    for (place, removed, added) in edits {
        let start = place.index(input.len());
        input.splice(start..input.len().min(start + removed), added.iter().copied());
    }
    input
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn no_edit_breaks_a_promise(which: Index, edits in edits()) {
        for (target, check) in TARGETS {
            check(&edited(which.get(&seeds(target)).1.clone(), &edits));
        }
    }

    #[test]
    fn a_result_that_is_cut_is_refused(which: Index, end: Index) {
        let (_, whole) = which.get(&seeds("results")).clone();
        assert!(results::read(&whole[..end.index(whole.trim_ascii_end().len())]).is_none());
    }
}
