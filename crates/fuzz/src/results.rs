//! Saved records, and MLPerf Storage's summaries. Whatever is read can be shown.

use crate::reader_and_file;
use feedbench_core::record::Record;
use feedbench_mlperf::{self as mlperf, SUMMARY, Validation};
use feedbench_report::compare::{self, Comparison, Side};
use feedbench_report::{Collection, Findings, html, junit, markdown, openmetrics, terminal, text};
use std::path::Path;

pub fn read(input: &[u8]) -> Option<Collection> {
    let collection = match reader_and_file(input)? {
        ("result.json", file) => {
            let record: Record = serde_json::from_slice(file).ok()?;
            let entry = feedbench_workloads::entry("r".into(), record);
            Collection { entries: vec![entry], problems: Vec::new() }
        }
        (model @ ("unet3d" | "llama3-8b"), file) => {
            let read = |path: &Path| path.ends_with(SUMMARY).then(|| Ok(file.to_vec()));
            let found = mlperf::import(&[Path::new(model).join("1").join(SUMMARY)], None, &read);
            let is_of_datagen = String::from_utf8_lossy(file).contains("inserted_vectors");
            let is_told = found.entries.len() + found.problems.len() > 0;
            assert!(is_told || is_of_datagen, "it was dropped in silence");
            found
        }
        _ => return None,
    };
    (!collection.entries.is_empty()).then_some(collection)
}

pub fn check(input: &[u8]) -> Option<()> {
    let collection = read(input)?;
    terminal::render(&collection.entries[0].record, collection.entries[0].description);
    text::csv(&collection);
    Validation::of(&collection).text();
    markdown::render(&collection, &Findings::of(&collection, &[]));
    junit::render(&collection, &[]);
    assert!(openmetrics::is_own(&openmetrics::render(&collection.entries, &[])));
    html::render(&collection);
    mlperf::export(&collection, "o");
    if compare::is_comparable(&collection.entries[0]) {
        let side = Side::new("s".into(), &collection.entries);
        Comparison::of(&[side.clone(), side], &[]).text();
    }
    Some(())
}
