//! Which files in a dataset's folder are feedbench's: those that fit their seal in the manifest.

use super::dataset::{FILES, MANIFEST, Manifest};
use feedbench_core::Result;
use feedbench_core::clock::{Nanos, SECOND};
use feedbench_harness::Job;
use feedbench_harness::owned::{DRAFT_SUFFIX, Expected, Kind, Purpose, Recogniser};
use feedbench_harness::volume::Volume;
use feedbench_vectors::build::LINKS;
use feedbench_vectors::seal::{self, Seal};
use std::path::Path;

/// The folder, within the dataset's, in which a stage writes its files until they are sealed.
pub const DRAFTS: &str = ".feedbench-build";
const READ_TIMEOUT: Nanos = 300 * SECOND;

/// The marker of a dataset's folder.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Vectors {}

pub const FOLDER: Kind = Kind::of::<Vectors>("vectors");

impl Purpose for Vectors {
    fn recogniser(&self, folder: &Path, job: &mut Job) -> Result<Recogniser> {
        recogniser(folder, job)
    }

    fn inventory(&self) -> Option<&'static str> {
        Some(MANIFEST)
    }
}

pub fn sealed(due: Seal) -> Expected {
    const { assert!(seal::START_BYTES <= feedbench_harness::owned::CHECKED_BYTES) };
    Expected::Tested(
        due.bytes,
        Box::new(move |start| due.start_checksum == Some(seal::checksum_of_start(start))),
    )
}

/// The dataset's own names, and those of the builder's temporary files.
pub fn is_draft_name(name: &str) -> bool {
    let is_temporary = |rest: &str| rest.starts_with("_tempFiles_") && !rest.contains('/');
    FILES.contains(&name) || name.strip_prefix(LINKS).is_some_and(is_temporary)
}

/// What the file must be like to be the one that the manifest lists. Without a seal, only an empty
/// file fits.
pub fn expected_of(
    folder: &Path,
    name: &str,
    manifest: Option<&Manifest>,
    job: &mut Job,
) -> Result<Seal> {
    let nothing = Seal { bytes: 0, checksum: 0, start_checksum: None };
    let Some(&seal) = manifest.and_then(|manifest| manifest.files.get(name)) else {
        return Ok(nothing);
    };
    let path = folder.join(name);
    if seal.start_checksum.is_some() || Volume::Mounted.size(&path)? != Some(seal.bytes) {
        return Ok(seal);
    }
    // A manifest of 0.1.0 has only the checksum of the whole file.
    let stage = format!("checking {name}");
    let threads = job.usable_cpus;
    let found = super::watching::watch(job, READ_TIMEOUT, move |watch| {
        watch.begin(stage, 0);
        Seal::of(&path, threads, watch)
    })?;
    Ok(if found.is_of_same_file(&seal) { found } else { nothing })
}

/// Tells the dataset's own files and folders from others.
fn recogniser(folder: &Path, job: &mut Job) -> Result<Recogniser> {
    let manifest = Manifest::read(folder)?;
    let mut seals = Vec::new();
    for name in FILES {
        seals.push((name, expected_of(folder, name, manifest.as_ref(), job)?));
    }
    Ok(Box::new(move |name| match name.split_once('/') {
        Some((DRAFTS, draft)) => is_draft_name(draft).then_some(Expected::Draft),
        Some(_) => None,
        None if name == DRAFTS => Some(Expected::Folder),
        None if name.trim_end_matches(DRAFT_SUFFIX) == MANIFEST => Some(Expected::Note),
        None => seals.iter().find(|seal| seal.0 == name).map(|seal| sealed(seal.1)),
    }))
}
