//! Which of the reference's run folders make one result.

use crate::folder::{Folder, Kind, Reader};
use crate::{ORIGIN, checkpointing, kvcache, training, vectordb};
use feedbench_core::Result;
use feedbench_core::record::Record;
use feedbench_plan::rules::Round;
use feedbench_report::Collection;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Returns true for a name such as `run1` or `resnet50_a100_run_2`.
fn is_named_as_run(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    stem.len() < name.len() && stem.trim_end_matches(['-', '_']).ends_with("run")
}

/// The folder of the whole run. It may have one folder for each host, and rank 0's has the summary.
fn run_folder<'a>(run: &Folder<'a>) -> &'a Path {
    let above = run.path.parent().filter(|above| is_named_as_run(above));
    above.filter(|_| !is_named_as_run(run.path)).unwrap_or(run.path)
}

/// Where a result lies, its first run, and its record.
type Found<'a> = (&'a Path, &'a Folder<'a>, Result<Record>);

/// A run that only writes and the next, if that only reads, are one result.
fn checkpoint_results<'a>(above: &'a Path, runs: &'a [Folder<'a>]) -> Vec<Found<'a>> {
    let mut found = Vec::new();
    let mut place = 0;
    while let Some(run) = runs.get(place) {
        let reading = runs.get(place + 1).filter(|next| checkpointing::are_halves(run, next));
        found.push(match reading {
            Some(reading) => {
                let source = if runs.len() == 2 { above } else { run.path };
                (source, run, checkpointing::record_of_halves(run, reading))
            }
            None => (run.path, run, checkpointing::record(run, runs[..place].last())),
        });
        place += 1 + usize::from(reading.is_some());
    }
    found
}

/// `runs` lie side by side in `above`, in the order of their starts.
fn results<'a>(above: &'a Path, runs: &'a [Folder<'a>]) -> Vec<Found<'a>> {
    let first = &runs[0];
    let source = if runs.len() > 1 { above } else { first.path };
    match first.kind {
        Kind::Training => vec![(source, first, training::record(runs))],
        Kind::Checkpointing => checkpoint_results(above, runs),
        Kind::KvCache => runs.iter().map(|run| (run.path, run, kvcache::record(run))).collect(),
        Kind::VectorSearch => vec![(source, first, vectordb::record(runs))],
        // It measures nothing.
        Kind::VectorDatagen => Vec::new(),
    }
}

/// `summaries` are the paths of summary.json files. Without a `round`, each tells its own.
pub fn import(summaries: &[PathBuf], round: Option<Round>, read: Reader) -> Collection {
    let problems = RefCell::default();
    let mut entries = Vec::new();
    let mut siblings = BTreeMap::<_, Vec<Folder>>::new();
    for run in summaries.iter().filter_map(|path| Folder::open(path, round, read, &problems)) {
        // Runs of one result lie side by side, and are of one size.
        let size = ["num_accelerators", "num_hosts", "num_files_train", "epochs", "num_vectors"];
        let likeness = (size.map(|key| run.count(key)), run.summary[ORIGIN].to_string());
        let search = (run.kind == Kind::VectorSearch).then(|| vectordb::settings_of(&run));
        let above = run_folder(&run).parent().unwrap_or(run.path);
        let key = (above, run.kind, likeness, search.map(|settings| settings.to_string()));
        siblings.entry(key).or_default().push(run);
    }
    for ((above, ..), mut runs) in siblings {
        runs.sort_by_key(|run| run.span[0]);
        // Each host's folder may have a copy of the summary.
        runs.dedup_by(|a, b| {
            let [one, other] = [&a.summary, &b.summary].map(|all| all.get("metric").unwrap_or(all));
            run_folder(a) == run_folder(b) && one == other
        });
        for (source, first, record) in results(above, &runs) {
            match record {
                Ok(record) => {
                    entries.push(feedbench_workloads::entry(source.display().to_string(), record))
                }
                Err(error) => {
                    first.complain(&first.summary_name, &format!("cannot be read: {error}"))
                }
            }
        }
    }
    Collection { entries, problems: problems.take() }
}
