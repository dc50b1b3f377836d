//! Finds and reads saved results. One that cannot be read is named, and the others still count.

use crate::results::RECORD;
use feedbench_core::record::{Record, SCHEMA_VERSION};
use feedbench_core::units::{MIB, show_size};
use feedbench_core::{Error, Result};
use feedbench_mlperf as mlperf;
use feedbench_plan::rules::Round;
use feedbench_report::{Collection, Entry};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

const LARGEST_RECORD_BYTES: u64 = 256 * MIB;
const DEEPEST_FOLDER: usize = 12;
pub const HOLDS_NOTHING: &str = "holds no result.json, and no summary.json from MLPerf's reference";

/// Whether it is the folder of a run of the reference's that left no summary.
fn is_unfinished_run(folder: &Path) -> bool {
    let is_under = |depth, name| folder.ancestors().nth(depth).is_some_and(|up| up.ends_with(name));
    (is_under(1, "run") || is_under(2, "checkpointing"))
        && ["dlio.log", "dlio_config", "0_output.json"]
            .iter()
            .any(|name| folder.join(name).exists())
        && !folder.join(mlperf::SUMMARY).exists()
}

/// Other programs write a statistics.json too.
fn is_of_vector_search(file: &Path) -> bool {
    let bytes = bytes_of(file).and_then(Result::ok).unwrap_or_default();
    feedbench_plan::syntax::decode(&bytes).is_ok_and(|text| text.contains("throughput_qps"))
}

/// Whether a file that a search comes upon is a record, or a summary of the reference's.
fn is_result(file: &Path) -> bool {
    let folder = file.parent().unwrap_or(file);
    match file.file_name().and_then(|name| name.to_str()) {
        Some(RECORD) => true,
        // Submissions include DLIO's source, whose tests have a summary.
        Some(mlperf::SUMMARY) => !folder.ends_with("tests/test_data"),
        Some(mlperf::STATISTICS) => {
            folder.parent().is_some_and(|above| above.ends_with("run"))
                && !folder.join(mlperf::SUMMARY).exists()
                && is_of_vector_search(file)
        }
        _ => false,
    }
}

/// Records that are named, and those anywhere under folders; each once.
fn find(places: &[PathBuf], problems: &mut Vec<String>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    for place in places {
        place
            .metadata()
            .map_err(|error| Error::input(format!("cannot read {}: {error}", place.display())))?;
        let before = files.len();
        for found in walkdir::WalkDir::new(place)
            .max_depth(DEEPEST_FOLDER)
            .follow_links(true)
            .sort_by_file_name()
        {
            match found {
                Ok(found)
                    if found.file_type().is_file()
                        && (found.depth() == 0 || is_result(found.path())) =>
                {
                    files.push(found.into_path())
                }
                Ok(found) if is_unfinished_run(found.path()) => problems.push(format!(
                    "{} has no {}: that run did not end",
                    found.path().display(),
                    mlperf::SUMMARY
                )),
                Err(error) if error.loop_ancestor().is_none() => problems.push(error.to_string()),
                _ => {}
            }
        }
        if files.len() == before {
            problems.push(format!("{} {HOLDS_NOTHING}", place.display()));
        }
    }
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or(file.clone())));
    Ok(files)
}

pub fn read(path: &Path, in_full: bool) -> Result<Record, String> {
    if path.metadata().is_ok_and(|found| found.len() > LARGEST_RECORD_BYTES) {
        return Err(over_the_limit());
    }
    let bytes = std::fs::read(path).map_err(|error| format!("cannot be read: {error}"))?;
    // A shell or an editor on Windows may have saved it again.
    let text =
        feedbench_plan::syntax::decode(&bytes).map_err(|error| format!("is damaged: {error}"))?;
    let parsed = if in_full { Record::from_json(&text) } else { Record::brief_from_json(&text) };
    let loosely = || serde_json::from_str::<serde_json::Value>(&text).ok()?["schema"].as_u64();
    match parsed.as_ref().map_or_else(|_| loosely(), |record| Some(record.schema.into())) {
        Some(schema) if schema > SCHEMA_VERSION.into() => {
            Err(format!("has schema {schema}, from a newer feedbench; upgrade to read it"))
        }
        _ => parsed
            .map(Record::upgraded)
            .map_err(|error| format!("is damaged, or no result of feedbench: {error}")),
    }
}

/// A file of the reference's; `None` if there is none.
fn bytes_of(path: &Path) -> Option<Result<Vec<u8>, String>> {
    let is_too_large = path.metadata().ok()?.len() > LARGEST_RECORD_BYTES;
    Some(if is_too_large {
        Err(over_the_limit())
    } else {
        std::fs::read(path).map_err(|error| format!("cannot be read: {error}"))
    })
}

fn over_the_limit() -> String {
    format!("is over the limit of {}", show_size(LARGEST_RECORD_BYTES as f64))
}

/// With more than `most_in_full`, each is kept without the detail that only charts need.
pub fn load(places: &[PathBuf], most_in_full: usize) -> Result<Collection> {
    let mut collection = load_all(places, most_in_full, None)?;
    // An export beside its records would count them twice.
    let own = collection.entries.iter().filter(|entry| !entry.record.is_imported());
    let own: HashSet<String> = own.map(|entry| entry.record.started_at.clone()).collect();
    let is_copy = |entry: &Entry| entry.record.exported_from().is_some_and(|of| own.contains(of));
    collection.entries.retain(|entry| !is_copy(entry));
    Ok(collection)
}

/// With a `round`, the reference's results are judged by its rules.
pub fn load_all(
    places: &[PathBuf],
    most_in_full: usize,
    round: Option<Round>,
) -> Result<Collection> {
    let mut problems = Vec::new();
    let (summaries, files): (Vec<_>, Vec<_>) =
        find(places, &mut problems)?.into_iter().partition(|file| {
            file.to_string_lossy().ends_with(mlperf::SUMMARY) || file.ends_with(mlperf::STATISTICS)
        });
    let mut collection = mlperf::import(&summaries, round, &bytes_of);
    collection.problems.splice(..0, problems);
    let entry = |path: &PathBuf| {
        let record = read(path, files.len() <= most_in_full)
            .map_err(|why| format!("{} {why}", path.display()))?;
        let folder =
            path.parent().filter(|folder| path.ends_with(RECORD) && *folder != Path::new(""));
        Ok(feedbench_workloads::entry(folder.unwrap_or(path).display().to_string(), record))
    };
    let each =
        files.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from)).max(1);
    std::thread::scope(|scope| {
        let read_all = |some: &[PathBuf]| some.iter().map(entry).collect::<Vec<_>>();
        let threads: Vec<_> = files
            .chunks(each)
            .map(|some| (some, feedbench_host::limits::spawn_in(scope, move || read_all(some))))
            .collect();
        let all = threads.into_iter().flat_map(|(some, thread)| match thread {
            Ok(thread) => thread.join().expect("reading does not panic"),
            Err(_) => read_all(some),
        });
        for read in all {
            match read {
                // It only sums up steps, whose results lie below it.
                Ok(entry) if entry.record.workload == "workflow" => {}
                Ok(entry) => collection.entries.push(entry),
                Err(problem) => collection.problems.push(problem),
            }
        }
    });
    collection
        .problems
        .iter()
        .for_each(|problem| crate::console::tell(&format!("Left out: {problem}")));
    Ok(collection)
}
