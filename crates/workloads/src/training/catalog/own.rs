//! A user's own shards, tokens or Parquet. What they say of themselves is read before the clock starts.

use super::parts::{Layout, Starts, Tokens};
use super::{Catalog, Names};
use crate::training::formats::{self, INDEX_MARK, Source, TokenIndex};
use crate::training::plan::{Dataset, Format, Workload};
use feedbench_core::units::{show_count, show_plural};
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::listing::{Listing, Patterns};
use feedbench_harness::site::Site;
use feedbench_harness::volume::Volume;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Counting all samples would take a read for each, so the first ones of some shards stand for all.
const SHARDS_WALKED: u64 = 16;
const SAMPLES_WALKED: u64 = 256;

/// Parses a file, and puts its path before any error.
fn parse<T>(
    volume: &Volume,
    path: &Path,
    bytes: u64,
    parser: impl FnOnce(&Source) -> Result<T>,
) -> Result<T> {
    let source = Source { bytes, fetch: &|range| volume.read_range(path, range) };
    parser(&source).map_err(|error| error.within(path.display()))
}

/// Holds the `.idx` beside a `.bin` against that file's size. Returns `None` if there is none.
pub fn index_beside(volume: &Volume, data: &Path, data_bytes: u64) -> Result<Option<TokenIndex>> {
    let path = data.with_extension("idx");
    let read = |index: &Source| formats::read_token_index(index, data_bytes);
    volume.size(&path)?.map(|bytes| parse(volume, &path, bytes, read)).transpose()
}

/// The files that were listed, and where.
struct Folder<'a> {
    volume: Volume,
    root: &'a Path,
    listing: Listing,
}

impl Folder<'_> {
    fn count(&self) -> u64 {
        self.listing.names.count()
    }

    fn total_bytes(&self) -> u64 {
        self.listing.sizes.iter().sum()
    }

    fn path(&self, file: u64) -> PathBuf {
        self.root.join(OsStr::from_bytes(self.listing.names.name(file)))
    }

    fn has_extension(&self, file: u64, extension: &str) -> bool {
        self.path(file).extension().is_some_and(|found| found == extension)
    }

    fn keep(&mut self, is_wanted: impl Fn(&Self, u64) -> bool) {
        let wanted: Vec<bool> = (0..self.count()).map(|file| is_wanted(self, file)).collect();
        self.listing.retain(&wanted);
    }

    /// Makes a call with the path and the size of each of these files. The results are in order.
    fn examine<T: Send>(
        &self,
        files: impl Iterator<Item = u64>,
        call: impl Fn(&Path, u64) -> Result<T> + Sync,
        job: &mut Job,
    ) -> Result<Vec<T>> {
        let mut found = job.in_parallel(files.collect(), |file| {
            Ok((file, call(&self.path(file), self.listing.sizes[file as usize])?))
        })?;
        found.sort_unstable_by_key(|result| result.0);
        Ok(found.into_iter().map(|result| result.1).collect())
    }

    fn shards(&self, workload: &Workload, job: &mut Job) -> Result<Found> {
        job.begin_stage("checking the shards");
        let check = |path: &Path, bytes| parse(&self.volume, path, bytes, formats::check_shard_end);
        self.examine(0..self.count(), check, job)?;
        let count = self.count().min(SHARDS_WALKED);
        let walk = |path: &Path, bytes: u64| {
            let walk = |shard: &Source| formats::walk_shard(shard, SAMPLES_WALKED);
            parse(&self.volume, path, bytes, walk).map(|walked| (walked, bytes))
        };
        let walks = self.examine((0..count).map(|nth| nth * self.count() / count), walk, job)?;
        let mut samples = 0.0;
        let mut bytes = 0.0;
        for &(walked, shard_bytes) in &walks {
            samples += walked.samples as f64 * shard_bytes as f64 / walked.bytes as f64;
            bytes += shard_bytes as f64;
        }
        let mut samples = (samples * self.total_bytes() as f64 / bytes).round() as u64;
        let mut is_exact = count == self.count() && walks.iter().all(|it| it.0.bytes == it.1);
        if workload.was_given("dataset.num_samples_per_file") {
            samples = workload.dataset.samples_per_file * self.count();
            is_exact = true;
        }
        let dataset = Dataset {
            samples_per_file: (samples as f64 / self.count() as f64).round().max(1.0) as u64,
            record_bytes: self.total_bytes() as f64 / samples as f64,
            ..workload.dataset.clone()
        };
        let about = if is_exact { "" } else { "about " };
        let taken_as = format!(", as shards of {about}{}", show_plural(samples, "sample"));
        Ok(Found { dataset, samples, layout: None, taken_as })
    }

    fn row_groups(&self, workload: &Workload, job: &mut Job) -> Result<Found> {
        job.begin_stage("reading the footers");
        let read = |path: &Path, bytes| parse(&self.volume, path, bytes, formats::read_row_groups);
        let files = self.examine(0..self.count(), read, job)?;
        let starts = Starts::of(files.iter().map(|groups| groups.len() as u64));
        let rows = files.iter().flatten().fold(0u64, |sum, group| sum.saturating_add(group.rows));
        let groups: Vec<_> = files.into_iter().flatten().map(|group| group.bytes).collect();
        if groups.is_empty() {
            return Err(Error::input(format!("the files in {} hold no rows", self.root.display())));
        }
        let bytes: f64 = groups.iter().map(|bytes| (bytes.end - bytes.start) as f64).sum();
        let dataset = Dataset {
            samples_per_file: (rows / self.count()).max(1),
            record_bytes: bytes / rows as f64,
            row_groups: starts.total(),
            row_group_samples: (rows as f64 / groups.len() as f64).round() as u64,
            ..workload.dataset.clone()
        };
        let taken_as = format!(
            ", as {} in {}",
            show_plural(rows, "row"),
            show_plural(starts.total(), "row group")
        );
        let layout = Some(Layout::RowGroups(starts, groups));
        Ok(Found { dataset, samples: rows, layout, taken_as })
    }

    /// An index whose data is missing or empty would otherwise shrink the dataset without a word.
    fn refuse_lone_indexes(&self) -> Result<()> {
        for file in (0..self.count()).filter(|&file| self.has_extension(file, "idx")) {
            let name = self.listing.names.name(file);
            let data = [&name[..name.len() - "idx".len()], b"bin"].concat();
            let path = self.path(file);
            if self.listing.names.find(&data).is_none()
                && self.volume.read_start(&path, INDEX_MARK.len())?.as_deref() == Some(INDEX_MARK)
                && self.volume.size(&path.with_extension("bin"))?.unwrap_or(0) == 0
            {
                return Err(Error::input(format!(
                    "{}: it does not fit its data: the .bin beside it is missing or empty",
                    path.display()
                )));
            }
        }
        Ok(())
    }

    /// The size that the indexes give to a token. Without any, it is the workload's.
    fn token_bytes(&self, indexes: &[Option<TokenIndex>], workload: &Workload) -> Result<u64> {
        let mut sizes =
            (0..).zip(indexes).filter_map(|(file, it)| Some((file, (*it)?.token_bytes)));
        let Some((first, bytes)) = sizes.next() else { return Ok(workload.dataset.token_bytes) };
        sizes.find(|other| other.1 != bytes).map_or(Ok(bytes), |(other, other_bytes)| {
            Err(Error::input(format!(
                "a token takes {bytes} bytes in {} and {other_bytes} in {}; choose one kind with --include",
                self.path(first).display(),
                self.path(other).display()
            )))
        })
    }

    fn tokens(&mut self, workload: &Workload, job: &mut Job) -> Result<Found> {
        job.begin_stage("reading the indexes");
        let read = |path: &Path, bytes| index_beside(&self.volume, path, bytes);
        let indexes = self.examine(0..self.count(), read, job)?;
        let token_bytes = self.token_bytes(&indexes, workload)?;
        let sizes = &self.listing.sizes;
        if let Some(file) = sizes.iter().position(|bytes| !bytes.is_multiple_of(token_bytes)) {
            return Err(Error::input(format!(
                "{}: its {} bytes are no whole number of {token_bytes}-byte tokens; check \
                 dataset.token_bytes, and whether it is cut short",
                self.path(file as u64).display(),
                show_count(sizes[file])
            )));
        }
        let tokens = self.total_bytes() / token_bytes;
        let sequences: u64 = indexes.iter().map(|it| it.map_or(1, |it| it.sequences)).sum();
        let is_indexed = indexes.iter().any(Option::is_some);
        let document_tokens = match is_indexed {
            _ if workload.was_given("dataset.document_length") => workload.dataset.document_tokens,
            true => (tokens / sequences).clamp(1, Dataset::LONGEST_DOCUMENT),
            false => 0,
        };
        let sequence_tokens = workload.dataset.sequence_tokens;
        let samples_in = |bytes: u64| (bytes / token_bytes - 1) / sequence_tokens;
        self.keep(|folder, file| samples_in(folder.listing.sizes[file as usize]) > 0);
        if self.count() == 0 {
            return Err(Error::input(format!(
                "no file in {} has more than the {} of one sample; lower dataset.sequence_length",
                self.root.display(),
                show_plural(sequence_tokens, "token")
            )));
        }
        let starts = Starts::of(self.listing.sizes.iter().copied().map(samples_in));
        let dataset = Dataset {
            samples_per_file: starts.total() / self.count(),
            token_bytes,
            document_tokens,
            ..workload.dataset.clone()
        };
        let taken_as = format!(
            ", as {} of {token_bytes} bytes, with {} for a sample",
            show_plural(self.total_bytes() / token_bytes, "token"),
            show_plural(dataset.reads_per_sample(), "read")
        );
        let samples = dataset.samples_per_file * self.count();
        let layout = Some(Layout::Tokens(Tokens::new(&dataset, Some(starts))));
        Ok(Found { dataset, samples, layout, taken_as })
    }
}

struct Found {
    dataset: Dataset,
    samples: u64,
    layout: Option<Layout>,
    /// Follows the files' size in the notice.
    taken_as: String,
}

impl Catalog {
    pub(super) fn of_own_data(
        root: &Path,
        patterns: &Patterns,
        workload: &mut Workload,
        site: &Site,
        job: &mut Job,
    ) -> Result<Self> {
        let volume = site.volume();
        let listing = Listing::of(&volume, root, patterns, job)?;
        let mut folder = Folder { volume, root, listing };
        let format = workload.dataset.format;
        if format == Format::Tokens {
            folder.refuse_lone_indexes()?;
            // The indexes are found again by their data's names, so they do not count as left out.
            folder.keep(|folder, file| !folder.has_extension(file, "idx"));
            folder.listing.left_out.other = 0;
        }
        folder.keep(|folder, file| folder.has_extension(file, format.extension()));
        if folder.count() == 0 {
            return Err(Error::input(format!(
                "{} holds no dataset of {}, and no file named *.{}; check --data-dir, or make one \
                 with `feedbench training datagen`",
                root.display(),
                workload.model,
                format.extension()
            )));
        }
        if workload.was_given("dataset.num_files_train") {
            folder.keep(|_, file| file < workload.dataset.files);
        }
        let found = match format {
            Format::Tokens => folder.tokens(workload, job)?,
            Format::Parquet => folder.row_groups(workload, job)?,
            _ => folder.shards(workload, job)?,
        };
        let files = folder.count();
        workload.adopt(&Dataset {
            files,
            is_own: true,
            record_stdev_bytes: 0.0,
            ..found.dataset
        })?;
        folder.listing.announce(&found.taken_as, job);
        let names = Names::Own(folder.listing, found.samples);
        Ok(Self { files_found: files, layout: found.layout, ..Self::new(names, format, site) })
    }
}
