//! `clean`: removes what feedbench made in a folder, and nothing else.

use crate::Session;
use crate::owned::{MARKER, OwnedFolder};
use crate::site::refusal;
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::{Error, Result};
use feedbench_io::Operation;
use std::path::{Path, PathBuf};

/// Cleans `folder` if it is marked, and the marked folders directly in it.
pub fn run(folder: &Path, dry_run: bool, session: &mut Session) -> Result<()> {
    (session.record.workload, session.record.command) = ("clean".into(), "run".into());
    session.record.dry_run = dry_run;
    session.set_plan(&serde_json::json!({ "folder": folder.to_string_lossy() }));
    let entries = std::fs::read_dir(folder).map_err(|e| refusal(Operation::Open, folder, &e))?;
    let folders = entries.flatten().filter(|entry| entry.path().is_dir());
    let mut marked: Vec<PathBuf> = folders.map(|entry| entry.path()).collect();
    marked.sort();
    marked.push(folder.into());
    marked.retain(|folder| folder.join(MARKER).exists());

    let (mut files, mut first_error) = (0, None);
    for path in marked {
        match clean_one(&path, dry_run, session) {
            Ok(removed) => files += removed,
            // One folder that is in use or damaged should not keep the others.
            Err(error) => first_error = first_error.or(Some(error)),
        }
        session.record.metrics.set("files", files);
        session.check_interrupt()?;
    }
    session.record.metrics.set("files", files);
    first_error.map_or(Ok(()), Err)
}

fn clean_one(path: &Path, dry_run: bool, session: &mut Session) -> Result<u64> {
    let Some(owned) = OwnedFolder::open(path)? else {
        return Err(Error::input(format!(
            "{} is empty, so feedbench cannot tell its own files there; remove them yourself",
            path.join(MARKER).display()
        )));
    };
    let began = std::time::Instant::now();
    let removal = if dry_run { owned.survey(session)? } else { owned.remove(session, true)? };
    session.record.phases.push(Phase {
        kind: "clean".into(),
        name: path.display().to_string(),
        counted: true,
        seconds: began.elapsed().as_secs_f64(),
        metrics: Metrics::default().with("files", removal.files).with("kept", removal.kept),
    });
    Ok(removal.files)
}
