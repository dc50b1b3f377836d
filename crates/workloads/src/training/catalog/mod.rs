//! The dataset that a run reads: feedbench's own, DLIO's, or a user's files.

mod find;
mod own;
mod parts;
mod samples;

use super::formats::{PARQUET_MARK, ZIP_END, ZIP_END_BYTES, ZIP_START};
use super::naming::Naming;
use super::pieces::Pieces;
use super::{Recipe, metric};
use crate::training::plan::{Format, Workload};
use feedbench_core::record::Metrics;
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::contents::Contents;
use feedbench_harness::evidence::{FILES_SAMPLED, Meters};
use feedbench_harness::listing::Listing;
use feedbench_harness::owned::Lock;
use feedbench_harness::site::Site;
use feedbench_io::Failure;
use feedbench_io::stream::{FILE_END, SPOT_CHECK_BYTES};
pub use parts::Part;
use parts::{Layout, Tokens};
use samples::Samples;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Asking the page cache about a larger file of tokens would delay the start by seconds.
const LARGEST_FILE_WATCHED: u64 = 16 << 30;

enum Names {
    Computed(Naming),
    Listed(Samples),
    /// A user's files of many samples each, and the samples of all.
    Own(Listing, u64),
}

pub struct Catalog {
    names: Names,
    /// `None` where an entry is whole files.
    layout: Option<Layout>,
    format: Format,
    /// Known where feedbench made the files.
    recipe: Option<Recipe>,
    /// Where that was read from, under the data directory.
    manifest: Option<PathBuf>,
    common_file_bytes: Option<u64>,
    /// Of a foreign file that is read in pieces: the size by which they are laid out.
    usual_file_bytes: u64,
    alignment: u64,
    /// Mounts on which files stay cached when they are closed, and how many files there are.
    left_cached: (Vec<PathBuf>, u64),
    pub prefix: String,
    /// The files that can be read, of which a run may use fewer. 0 if that is not known.
    pub files_found: u64,
    _lock: Lock,
}

impl Catalog {
    fn new(names: Names, format: Format, site: &Site) -> Self {
        Self {
            names,
            layout: None,
            format,
            recipe: None,
            manifest: None,
            common_file_bytes: None,
            usual_file_bytes: 0,
            alignment: 1,
            left_cached: Default::default(),
            prefix: site.prefix(),
            files_found: 0,
            _lock: Lock::default(),
        }
    }

    pub fn generated(recipe: &Recipe, folder: &str, site: &Site) -> Self {
        let names = Names::Computed(Naming::samples(&recipe.dataset, folder));
        let common_file_bytes = recipe.common_file_bytes();
        let format = recipe.dataset.format;
        let layout =
            (format == Format::Tokens).then(|| Layout::Tokens(Tokens::new(&recipe.dataset, None)));
        Self {
            recipe: Some(recipe.clone()),
            common_file_bytes,
            layout,
            ..Self::new(names, format, site)
        }
    }

    /// For engines that hold no data.
    pub fn imagined(workload: &Workload, site: &Site) -> Self {
        let recipe = Recipe::new(&workload.dataset, 0, &workload.model);
        Self::generated(&recipe, &super::recipe::folder_of(&workload.model), site)
    }

    /// The files behind these of the dataset's `files`, each of which is one sample of a user's own.
    #[inline]
    pub fn files_of(&self, entries: Range<u64>) -> Range<u64> {
        match &self.names {
            Names::Computed(_) | Names::Own(..) => entries,
            Names::Listed(samples) => samples.files_of(entries),
        }
    }

    /// What the file had when it was listed, or else what it must have.
    pub fn known_bytes(&self, index: u64) -> Option<u64> {
        match &self.names {
            Names::Computed(_) | Names::Own(..) => self.expected_bytes(index),
            Names::Listed(samples) => Some(samples.file_bytes(index)),
        }
    }

    pub fn metrics(&self, workload: &Workload) -> Metrics {
        let dataset = &workload.dataset;
        let mut metrics = Metrics::default()
            .with(metric::DATASET_SAMPLES, dataset.files.saturating_mul(dataset.samples_per_file));
        match &self.names {
            Names::Computed(_) => {}
            Names::Listed(samples) => {
                metrics.set(metric::DATASET_FILES, samples.files_of(0..dataset.files).end);
                metrics.set(metric::DATASET_LEFT_OUT, samples.left_out().total());
            }
            Names::Own(listing, samples) => {
                metrics.set(metric::DATASET_SAMPLES, *samples);
                metrics.set(metric::DATASET_FILES, dataset.files);
                metrics.set(metric::DATASET_LEFT_OUT, listing.left_out.total());
            }
        }
        if dataset.format == Format::Tokens {
            let tokens = dataset.entries().saturating_mul(dataset.sequence_tokens);
            metrics.set(metric::DATASET_TOKENS, tokens);
        }
        metrics
    }

    /// Replaces `out` with the name of file `index`.
    #[inline]
    pub fn name(&self, index: u64, out: &mut Vec<u8>) {
        match &self.names {
            Names::Computed(naming) => naming.write(index, out),
            Names::Listed(samples) => samples.name(index).clone_into(out),
            Names::Own(listing, _) => listing.names.name(index).clone_into(out),
        }
    }

    pub fn path_of(&self, index: u64) -> PathBuf {
        let mut name = Vec::new();
        self.name(index, &mut name);
        OsStr::from_bytes(&name).into()
    }

    pub fn describe(&self, index: u64) -> String {
        format!("{}{}", self.prefix, self.path_of(index).display())
    }

    #[inline]
    pub fn expected_bytes(&self, index: u64) -> Option<u64> {
        if let Names::Own(listing, _) = &self.names {
            return Some(listing.sizes[index as usize]);
        }
        self.common_file_bytes.or_else(|| Some(self.recipe.as_ref()?.file_bytes(index)))
    }

    #[inline]
    pub fn locate(&self, pieces: Pieces, nth: u64) -> (u64, Range<u64>) {
        pieces.locate(nth, self.common_file_bytes.unwrap_or(self.usual_file_bytes), self.alignment)
    }

    /// The `nth` part of an entry. `piece` is what `locate` gave, and applies to whole files.
    #[inline]
    pub fn part(&self, entry: u64, nth: u32, piece: Range<u64>) -> Part {
        let Some(layout) = &self.layout else {
            let files = self.files_of(entry..entry + 1);
            let file = files.start + u64::from(nth);
            let parts_left = (files.end - file - 1) as u32;
            return Part { file, ends_file: piece.end == FILE_END, bytes: piece, parts_left };
        };
        let part = layout.part(entry, nth.into());
        let Range { start, end } = part.bytes;
        Part { bytes: start - start % self.alignment..end.next_multiple_of(self.alignment), ..part }
    }

    /// The size of an entry that lies within a file. `None` for one of whole files.
    #[inline]
    pub fn bytes_within_file(&self, entry: u64) -> Option<u64> {
        self.layout.as_ref().map(|layout| layout.entry_bytes(entry))
    }

    /// Drops the files that are left in the page cache after they are read. If that fails, the
    /// evidence shows it.
    pub fn evict(&self, job: &mut Job) -> Result<()> {
        let (roots, files) = &self.left_cached;
        roots.iter().try_for_each(|root| job.evict(*files, |file| root.join(self.path_of(file))))
    }

    /// For measuring reads of a dataset of so many files.
    pub fn meters(&self, files: u64, site: &Site) -> Meters {
        let files = self.files_of(0..files).end;
        let count = files.min(FILES_SAMPLED as u64);
        let root = site.storage().location.paths().first();
        let is_watched = |file: &u64| {
            self.format != Format::Tokens || self.known_bytes(*file) <= Some(LARGEST_FILE_WATCHED)
        };
        let sample = (0..count).map(|nth| nth * files / count).filter(is_watched);
        let sample = sample.filter_map(|file| Some(root?.join(self.path_of(file))));
        let will_be_evicted = !self.left_cached.0.is_empty();
        Meters::of_site(site).watching(sample.collect(), site.storage().io_mode, will_be_evicted)
    }

    pub fn contents(&self, index: u64) -> Option<Contents> {
        self.recipe.as_ref().map(|recipe| recipe.contents(index))
    }

    fn remedy(&self) -> &'static str {
        match (&self.recipe, &self.names) {
            (Some(_), _) => "repeat the dataset's `training datagen` to make it again",
            (None, Names::Computed(_)) => "generate the dataset again",
            (None, _) => "something is changing the folder during the run",
        }
    }

    fn missing(&self, index: u64) -> Error {
        Error::failed(format!("{} is missing; {}", self.describe(index), self.remedy()))
    }

    pub fn explain(&self, index: u64, failure: Failure) -> Error {
        if failure.is_missing() {
            self.missing(index)
        } else {
            failure.explain(&self.describe(index))
        }
    }

    pub fn corrupt(&self, index: u64, offset: u64) -> Error {
        let name = self.describe(index);
        let remedy = self.remedy();
        Error::failed(format!(
            "{name} is corrupt: the byte at offset {offset} is not what was written; \
             check the storage, then delete the file and {remedy}"
        ))
    }

    #[inline]
    pub fn check_size(&self, index: u64, size: u64, expected: Option<u64>) -> Result<()> {
        let problem = match expected {
            Some(expected) if expected != size => {
                format!("has {} bytes, not the {} expected", show_count(size), show_count(expected))
            }
            None if size == 0 && self.format != Format::Files => "is empty".into(),
            None if size < self.usual_file_bytes / 10 * 9 => {
                "is much shorter than the others".into()
            }
            _ => return Ok(()),
        };
        Err(Error::failed(format!("{} {problem}; {}", self.describe(index), self.remedy())))
    }

    /// What can be checked at next to no cost, so that zeroed or cut files never pass as data.
    pub fn spot_check(&self, index: u64, offset: u64, data: &[u8], at_end: bool) -> Result<()> {
        if let Some(recipe) = &self.recipe {
            // Few reads of tokens begin at the start of a file.
            let is_checked = offset == 0 || self.format == Format::Tokens;
            let start = is_checked.then(|| &data[..data.len().min(SPOT_CHECK_BYTES)]);
            let differs =
                start.and_then(|start| recipe.contents(index).starting_at(offset).check(start));
            return differs.map_or(Ok(()), |offset| Err(self.corrupt(index, offset)));
        }
        let (kind, start_mark, end_mark, end_bytes) = match self.format {
            Format::Npz => ("an npz", ZIP_START, ZIP_END, ZIP_END_BYTES),
            Format::Parquet => ("a Parquet", PARQUET_MARK, PARQUET_MARK, PARQUET_MARK.len()),
            _ => return Ok(()),
        };
        let end = data.len().checked_sub(end_bytes).filter(|_| at_end);
        let whole = (offset > 0 || data.starts_with(start_mark))
            && end.is_none_or(|end| data[end..].starts_with(end_mark));
        if !whole {
            let name = self.describe(index);
            let remedy = self.remedy();
            return Err(Error::failed(format!("{name} is cut short or not {kind} file; {remedy}")));
        }
        Ok(())
    }
}
