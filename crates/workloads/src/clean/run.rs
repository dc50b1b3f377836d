//! Finds the marked folders, and empties each.

use super::metric;
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::owned::{MARKER, OwnedFolder};
use feedbench_harness::site;
use feedbench_harness::volume::{Volume, refusal, require_folder};
use feedbench_host::mounts::mount_points_below;
use feedbench_io::Operation;
use feedbench_plan::{Location, Storage};
use std::path::{Path, PathBuf};

/// Cleans the data directory if it is marked, and the marked folders directly in it.
pub fn run(storage: &Storage, job: &mut Job) -> Result<()> {
    let dry_run = job.record.dry_run;
    let (volume, folder) = match &storage.location {
        Location::Null => return Err(Error::input("null:// holds nothing to clean")),
        Location::Mounts(paths) => {
            require_folder(&paths[0])?;
            (Volume::Mounted, paths[0].clone())
        }
        Location::Bucket(bucket) => {
            let remote = site::connect(bucket, storage.io_timeout_seconds, job)?;
            (Volume::Bucket(remote), bucket.to_string().into())
        }
    };
    job.record.plan["folder"] = folder.to_string_lossy().into();
    let mut files = 0;
    let mut first_error = None;
    for path in marked_folders(&volume, &folder, job)? {
        match clean_one(&volume, &path, dry_run, job) {
            Ok(removed) => files += removed,
            // One folder that is in use or damaged should not keep the others.
            Err(error) => first_error = first_error.or(Some(error)),
        }
        job.record.metrics.set(metric::FILES, files);
        job.check_interrupt()?;
    }
    job.record.metrics.set(metric::FILES, files);
    first_error.map_or(Ok(()), Err)
}

/// Those directly in `folder`, and then that itself. What lies behind a link or a mount point is
/// elsewhere, and is left out.
fn marked_folders(volume: &Volume, folder: &Path, job: &mut Job) -> Result<Vec<PathBuf>> {
    let mount_points = match volume {
        Volume::Mounted => {
            mount_points_below(folder).map_err(|error| refusal(Operation::Open, folder, &error))?
        }
        Volume::Bucket(_) => Vec::new(),
    };
    let mut marked = Vec::new();
    for name in volume.folders_in(folder)? {
        let path = folder.join(&name);
        if !may_be_marked(volume, &path) {
            continue;
        }
        let is_mount_point = mount_points.contains(&PathBuf::from(name));
        if is_mount_point || !volume.is_bucket() && path.is_symlink() {
            let kind = if is_mount_point { "a mount point" } else { "a link" };
            let message = format!(
                "{} is {kind}, so it was left alone; `feedbench clean {}` cleans it.",
                path.display(),
                feedbench_core::suggest::shell_word(&path.to_string_lossy())
            );
            job.notice(message);
        } else {
            marked.push(path);
        }
    }
    marked.extend(may_be_marked(volume, folder).then(|| folder.into()));
    Ok(marked)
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

fn clean_one(volume: &Volume, path: &Path, dry_run: bool, job: &mut Job) -> Result<u64> {
    let found = match OwnedFolder::open(volume, path, job)? {
        None => OwnedFolder::open_abandoned(volume, path, job)?,
        found => found,
    };
    let Some(owned) = found else {
        return Err(Error::input(format!(
            "{} is empty, so feedbench cannot tell its own files there; remove them yourself",
            path.join(MARKER).display()
        )));
    };
    let began = std::time::Instant::now();
    let removal = if dry_run { owned.survey(job)? } else { owned.remove(job, true)? };
    if let Some(example) = &removal.example_kept {
        job.notice(format!(
            "Leaving {}, which feedbench cannot show to be its own",
            path.join(example).display()
        ));
    }
    job.record.phases.push(Phase {
        kind: "clean".into(),
        name: path.display().to_string(),
        counted: true,
        seconds: began.elapsed().as_secs_f64(),
        metrics: Metrics::default()
            .with(metric::FILES, removal.files)
            .with(metric::KEPT, removal.kept),
    });
    Ok(removal.files)
}
