//! Works out, before a run, which dataset the data directory holds.

use super::{Catalog, Names, Samples, own};
use crate::training::Recipe;
use crate::training::naming::{self, Naming};
use crate::training::plan::{Dataset, Feed, Format, Workload};
use crate::training::recipe::folder_of;
use feedbench_core::units::{show_count, show_plural, show_size};
use feedbench_core::{Error, Result, stats};
use feedbench_harness::Job;
use feedbench_harness::listing::{Listing, Patterns};
use feedbench_harness::owned::MANIFEST;
use feedbench_harness::owned::{Lock, MARKER};
use feedbench_harness::site::Site;
use feedbench_harness::volume::{Volume, require_folder};
use feedbench_host::lookups;
use feedbench_host::mounts::Filesystem;
use feedbench_plan::storage::lies_within;
use feedbench_plan::{Destination, IoMode};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

/// Of a dataset without a manifest, this many files are asked for their size.
const FILES_SAMPLED: u64 = 256;
/// Further from the preset than this, a foreign dataset is taken for what it is.
const SIZE_TOLERANCE: f64 = 0.01;
/// The reference's Parquet is so much larger than its rows, by its dictionaries.
const PARQUET_SIZE_FACTORS: RangeInclusive<f64> = 0.9..=2.0;

impl Catalog {
    /// Opens the site, finds the dataset, and makes the workload agree with it. Only reads.
    pub fn find(feed: &mut Feed, job: &mut Job) -> Result<(Self, Site)> {
        let workload = &mut feed.workload;
        let own_files = workload.dataset.format == Format::Files;
        let folder = if own_files { String::new() } else { folder_of(&workload.model) };
        let mut site = Site::open(&feed.storage, &folder, job)?;
        let Some(root) = site.root().map(Path::to_path_buf) else {
            return Ok((Self::imagined(workload, &site), site));
        };
        if !site.is_bucket() {
            require_folder(&root)?;
        }
        let mut catalog = if own_files {
            Self::list(&root, &feed.patterns, workload, &site, job)?
        } else if feed.patterns.is_empty()
            && let Some(known) = Self::recognise(&root, workload, &site, job)?
        {
            known
        } else {
            Self::of_own_data(&root, &feed.patterns, workload, &site, job)?
        };
        let read = feed.storage.location.folders("");
        let mut written =
            feed.checkpoints.iter().flat_map(|it| it.writes.storage.location.folders(""));
        let is_inside = |place: PathBuf| read.iter().any(|folder| lies_within(&place, folder));
        if (own_files || workload.dataset.is_own) && written.any(is_inside) {
            return Err(Error::input(
                "feedbench writes nothing among your own files; give a --checkpoint-dir outside --data-dir",
            ));
        }
        if feed.verify && catalog.recipe.is_none() {
            return Err(Error::input(
                "--verify needs a dataset made by `feedbench training datagen`",
            ));
        }
        catalog.revalidate_folders(&site, job)?;
        let first = catalog.path_of(0);
        if !site.volume().has_file(&root.join(&first))? {
            return Err(catalog.missing(0));
        }
        // A sample that was read beforehand could come from a cache, so a manifest is preferred.
        site.check_reading(catalog.manifest.as_ref().unwrap_or(&first), job)?;
        site.holds_generated_data = catalog.recipe.is_some();
        catalog.alignment = site.alignment() as u64;
        let is_read_in_parts = workload.dataset.pieces_per_file() > 1 || catalog.layout.is_some();
        if is_read_in_parts && feed.storage.io_mode == IoMode::Buffered {
            catalog.left_cached = (feed.storage.location.paths().to_vec(), workload.dataset.files);
            // Evicting a file after each piece would throw away what is read ahead for the others.
            // What is read around tokens would not be found again in a dataset of full size.
            if workload.dataset.format != Format::Tokens {
                site.leave_eviction_to_the_workload();
            }
        }
        if workload.mmap {
            site.read_through_mappings();
        }
        if feed.by_extents {
            let mut names = feedbench_extents::Names::default();
            let mut scratch = Vec::new();
            catalog.files_of(0..workload.dataset.files).for_each(|file| {
                catalog.name(file, &mut scratch);
                names.push(&scratch);
            });
            names.sort();
            site.read_by_extents(names, job)?;
            catalog.files_found = 0;
        }
        if feed.destination == Destination::Gpu {
            site.copy_to_gpu(feed.verify, job)?;
        }
        Ok((catalog, site))
    }

    /// An NFS client may remember that a file was absent which another host has made since. The
    /// folders of a user's own files need no more than their listing.
    fn revalidate_folders(&self, site: &Site, job: &mut Job) -> Result<()> {
        let Names::Computed(naming) = &self.names else { return Ok(()) };
        if !site.filesystems().iter().any(Filesystem::may_be_remote) {
            return Ok(());
        }
        for root in site.roots() {
            lookups::revalidate_with_ancestors(&root.join(self.path_of(0)));
            job.in_parallel(naming.subfolders().collect(), |folder| {
                lookups::revalidate(&root.join(folder));
                Ok(())
            })?;
        }
        Ok(())
    }

    fn list(
        root: &Path,
        patterns: &Patterns,
        workload: &mut Workload,
        site: &Site,
        job: &mut Job,
    ) -> Result<Self> {
        let samples = Samples::new(Listing::of(&site.volume(), root, patterns, job)?);
        let files = samples.count();
        samples.listing().announce(&format!(", as {}", show_plural(files, "sample")), job);
        let is_cut = workload.was_given("dataset.num_files_train");
        let used = if is_cut { files.min(workload.dataset.files) } else { files };
        let sizes: Vec<f64> = (0..used).map(|sample| samples.sample_bytes(sample) as f64).collect();
        let (record_bytes, record_stdev_bytes) = mean_and_stdev(&sizes);
        workload.adopt(&Dataset {
            files,
            record_bytes,
            record_stdev_bytes,
            ..workload.dataset.clone()
        })?;
        Ok(Self { files_found: files, ..Self::new(Names::Listed(samples), Format::Files, site) })
    }

    /// Finds a dataset that feedbench or DLIO made. Returns `None` if the files are the user's own.
    fn recognise(
        root: &Path,
        workload: &mut Workload,
        site: &Site,
        job: &mut Job,
    ) -> Result<Option<Self>> {
        let volume = &site.volume();
        let usual = root.join(folder_of(&workload.model));
        // People also point at the dataset's own folder. A manifest spares a bucket the listing.
        let direct = !volume.has_file(&usual.join(MANIFEST))?
            && (volume.is_bucket() && volume.has_file(&root.join(MANIFEST))?
                || !volume.has_folder(&usual)? && volume.has_folder(&root.join("train"))?);
        let name = if direct { String::new() } else { folder_of(&workload.model) };
        let folder = root.join(&name);
        let _lock = Lock::for_reading(volume, &folder, job)?;
        if let Some(recipe) = Recipe::from_manifest(volume, &folder)? {
            if recipe.model != workload.model {
                return Err(Error::input(format!(
                    "{} holds a dataset of {}, not of {}; check --model",
                    folder.display(),
                    recipe.model,
                    workload.model
                )));
            }
            workload.adopt(&recipe.dataset)?;
            let manifest = Some(Path::new(&name).join(MANIFEST));
            let files_found = recipe.dataset.files;
            let catalog =
                Self { _lock, manifest, files_found, ..Self::generated(&recipe, &name, site) };
            if recipe.dataset.format == Format::Tokens && recipe.has_indexes() {
                catalog.check_indexes(volume, root, workload.dataset.files, job)?;
            }
            return Ok(Some(catalog));
        }
        if volume.has_file(&folder.join(MARKER))? {
            return Err(Error::input(format!(
                "the dataset in {} is unfinished; repeat its `training datagen` to complete it",
                folder.display()
            )));
        }
        let train = folder.join("train");
        let is_dlios_format =
            !matches!(workload.dataset.format, Format::Webdataset | Format::Tokens);
        let inferred = if is_dlios_format { infer(volume, &train, workload)? } else { None };
        let Some(mut dataset) = inferred else {
            return if workload.takes_own_data() {
                Ok(None)
            } else {
                Err(absent(&train, workload))
            };
        };
        workload.require_shape("a dataset of DLIO's")?;
        let names = Names::Computed(Naming::samples(&dataset, &name));
        let mut catalog =
            Self { files_found: dataset.files, ..Self::new(names, dataset.format, site) };
        let sizes = catalog.sample_sizes(volume, root, dataset.files, job)?;
        if dataset.format == Format::Parquet {
            let median = stats::median(&sizes).unwrap_or(0.0);
            catalog.usual_file_bytes = median as u64;
            dataset.record_stdev_bytes = 0.0;
            if !PARQUET_SIZE_FACTORS.contains(&(median / dataset.nominal_file_bytes())) {
                return Err(Error::input(format!(
                    "the files in {} have {}, which does not fit {} rows of {} bytes; give their \
                     dataset.num_samples_per_file and dataset.record_length_bytes",
                    folder.display(),
                    show_size(median),
                    show_count(dataset.samples_per_file),
                    dataset.record_bytes
                )));
            }
            return workload.adopt(&dataset).map(|()| Some(catalog));
        }
        // Where most files have one size, any other size is damage.
        let usual = stats::median(&sizes)
            .filter(|usual| 2 * sizes.iter().filter(|&size| size == usual).count() > sizes.len());
        catalog.common_file_bytes = usual.map(|bytes| bytes as u64).filter(|&bytes| bytes > 0);
        let (mean, stdev) = usual.map_or_else(|| mean_and_stdev(&sizes), |usual| (usual, 0.0));
        let nominal = dataset.nominal_file_bytes();
        let chance = 4.0 * stdev / (dataset.files.min(FILES_SAMPLED) as f64).sqrt();
        if (mean - nominal).abs() > SIZE_TOLERANCE * nominal + chance {
            dataset.record_bytes = (mean / dataset.samples_per_file as f64).round().max(1.0);
            dataset.record_stdev_bytes =
                (stdev / dataset.samples_per_file as f64).round().min(dataset.record_bytes);
        }
        workload.adopt(&dataset)?;
        Ok(Some(catalog))
    }

    /// Holds the indexes of token files spread over the dataset against their data.
    fn check_indexes(&self, volume: &Volume, root: &Path, files: u64, job: &mut Job) -> Result<()> {
        let count = files.min(FILES_SAMPLED);
        job.begin_stage("reading the indexes");
        let check = |file| {
            let path = root.join(self.path_of(file));
            let bytes = volume.size(&path)?.ok_or_else(|| self.missing(file))?;
            self.check_size(file, bytes, self.expected_bytes(file))?;
            let missing =
                || Error::failed(format!("{} is missing", path.with_extension("idx").display()));
            let index =
                own::index_beside(volume, &path, bytes).and_then(|it| it.ok_or_else(missing));
            index.map_err(|error| {
                Error::failed(format!("{error}; delete it, and {}", self.remedy()))
            })
        };
        job.in_parallel((0..count).map(|nth| nth * files / count).collect(), check).map(drop)
    }

    /// The sizes of files spread over the dataset.
    fn sample_sizes(
        &self,
        volume: &Volume,
        root: &Path,
        files: u64,
        job: &mut Job,
    ) -> Result<Vec<f64>> {
        let count = files.min(FILES_SAMPLED);
        job.begin_stage("looking at the files' sizes");
        let mut sizes =
            job.in_parallel((0..count).map(|n| n * files / count).collect(), |index| {
                let size = volume.size(&root.join(self.path_of(index)))?;
                size.ok_or_else(|| self.missing(index))
            })?;
        sizes.sort_unstable();
        Ok(sizes.into_iter().map(|size| size as f64).collect())
    }
}

fn mean_and_stdev(sizes: &[f64]) -> (f64, f64) {
    (stats::mean(sizes).unwrap_or(0.0), stats::stdev(sizes).unwrap_or(0.0))
}

fn absent(train: &Path, workload: &Workload) -> Error {
    let format = Some(workload.dataset.format).filter(|format| format.describes_itself());
    Error::input(format!(
        "there is no {} dataset in {}; make one with `feedbench training datagen`, \
         or read your own files with --params dataset.format={}",
        workload.model,
        train.display(),
        format.unwrap_or(Format::Files)
    ))
}

/// Reads the layout of a dataset that DLIO made off its first names, without listing it.
fn infer(volume: &Volume, train: &Path, workload: &Workload) -> Result<Option<Dataset>> {
    let is_number = |name: &str| name.bytes().all(|byte| byte.is_ascii_digit());
    let mut subfolders = 0;
    let mut first_subfolder = None::<String>;
    let mut file = None;
    for name in volume.names_in(train) {
        let name = name?;
        if naming::parse(&name).is_some() {
            subfolders = 0;
            file = Some(name);
            break;
        } else if is_number(&name) {
            subfolders += 1;
            first_subfolder = first_subfolder.filter(|first| *first < name).or(Some(name));
        }
    }
    if let (None, Some(subfolder)) = (&file, first_subfolder) {
        let is_sample = |name: &Result<String>| {
            name.as_ref().map_or(true, |name| naming::parse(name).is_some())
        };
        file = volume.names_in(&train.join(subfolder)).find(is_sample).transpose()?;
    }
    let Some((prefix, files, extension)) = file.as_deref().and_then(naming::parse) else {
        return Ok(None);
    };
    let format = extension.parse().map_err(|error: Error| {
        Error::input(format!("{}: {error}. Any format can be read as files", train.display()))
    })?;
    let dataset = Dataset {
        format,
        files,
        subfolders,
        file_prefix: prefix.into(),
        ..workload.dataset.clone()
    };
    dataset.check().map_err(|error| error.within(train.display()))?;
    Ok(Some(dataset))
}
