//! `clean`: removes what feedbench made in a folder, and nothing else.

use crate::Session;
use crate::owned::{MARKER, OwnedFolder};
use crate::site;
use crate::volume::{Volume, refusal};
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::{Error, Result};
use feedbench_io::Operation;
use feedbench_plan::{Location, Storage};
use std::path::{Path, PathBuf};

/// Cleans the data directory if it is marked, and the marked folders directly in it.
pub fn run(storage: &Storage, dry_run: bool, session: &mut Session) -> Result<()> {
    (session.record.workload, session.record.command) = ("clean".into(), "run".into());
    session.record.dry_run = dry_run;
    let (volume, folder) = match &storage.location {
        Location::Null => return Err(Error::input("null:// holds nothing to clean")),
        Location::Mounts(paths) => {
            std::fs::read_dir(&paths[0]).map_err(|e| refusal(Operation::Open, &paths[0], &e))?;
            (Volume::Mounted, paths[0].clone())
        }
        Location::Bucket(bucket) => {
            let remote = site::connect(bucket, storage.io_timeout_seconds, session)?;
            (Volume::Bucket(remote), bucket.to_string().into())
        }
    };
    session.set_plan(&serde_json::json!({ "folder": folder.to_string_lossy() }));
    let inside = volume.folders_in(&folder)?.into_iter().map(|name| folder.join(name));
    let folders: Vec<PathBuf> = inside.chain([folder.clone()]).collect();

    let (mut files, mut first_error) = (0, None);
    for path in folders.into_iter().filter(|folder| may_be_marked(&volume, folder)) {
        match clean_one(&volume, &path, dry_run, session) {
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

/// If the storage fails to tell, cleaning it will say so.
fn may_be_marked(volume: &Volume, folder: &Path) -> bool {
    let marker = folder.join(MARKER);
    // Another user's folder cannot be looked into, and is none of ours.
    let is_closed = |error: std::io::Error| error.kind() == std::io::ErrorKind::PermissionDenied;
    volume
        .has_file(&marker)
        .unwrap_or_else(|_| volume.is_bucket() || !marker.metadata().is_err_and(is_closed))
}

fn clean_one(volume: &Volume, path: &Path, dry_run: bool, session: &mut Session) -> Result<u64> {
    let found = match OwnedFolder::open(volume, path)? {
        None => OwnedFolder::open_abandoned(volume, path)?,
        found => found,
    };
    let Some(owned) = found else {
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
