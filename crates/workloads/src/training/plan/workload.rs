//! A model on an accelerator: the dataset, how it is read, and how fast it is consumed.

use super::dataset::{MOST_FILES, MOST_ROWS, MOST_SUBFOLDERS};
use super::pace::Rate;
use super::tokens::{LONGEST_DOCUMENT, LONGEST_SEQUENCE};
use super::{Dataset, Format};
use feedbench_core::record::Division;
use feedbench_core::units::{self, GIB, KIB, MIB};
use feedbench_core::{Error, Result};
use feedbench_plan::keys::{Key, count, key, plain_name, size};
use feedbench_plan::names::choose;
use serde::{Deserialize, Serialize};
use std::str::FromStr;

/// TensorFlow's reader, as the reference sets it up.
const RECORD_TRANSFER_BYTES: u64 = 256 * KIB;
/// The reference asks for a whole file at once; this bounds the memory that a stream needs.
const WHOLE_FILE_TRANSFER_BYTES: u64 = 2 * MIB;
/// Each transfer from a bucket is a request, which takes milliseconds to begin.
const BUCKET_TRANSFER_BYTES: u64 = 8 * MIB;

/// TensorFlow's interleaving reader keeps this many records of each file ready.
pub const RECORDS_BUFFERED: u64 = 2;
const FILES_IN_WINDOW: u64 = 256;
const ROW_GROUPS_IN_WINDOW: u64 = 64;
/// In an epoch of fewer windows, read-ahead hides too much of a shortfall.
const LEAST_WINDOWS: u64 = 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Workload {
    pub model: String,
    pub accelerator: String,
    pub dataset: Dataset,
    pub batch_size: u64,
    pub computation_seconds: f64,
    /// Where the time of a step follows from a rate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pace: Option<Rate>,
    pub epochs: u64,
    /// The share of its time that an accelerator must be busy, from 0 to 1.
    pub au_threshold: f64,
    pub read_threads: u64,
    pub shuffle: bool,
    /// See `batches_ahead`.
    pub prefetch_batches: u64,
    /// Files that a read thread fetches as one group, or row groups that it keeps ahead; 0 for
    /// one at a time.
    pub prefetch_window: u64,
    pub files_in_flight: u64,
    pub stagger: bool,
    pub transfer_bytes: u64,
    /// Tokens are read through a mapping.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mmap: bool,
    #[serde(skip)]
    pub odirect: bool,
    #[serde(skip)]
    pub in_bucket: bool,
    #[serde(skip)]
    pub through_pytorch: bool,
    /// The keys that the user set. Others may yield to what a dataset turns out to be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub given: Vec<String>,
}

/// How a read thread gets its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loader {
    /// Whole files in groups, one group ahead of the one being consumed.
    Windows { files: u64, in_flight: u64 },
    /// Whole files, only as far ahead as the prefetched batches.
    Batches { in_flight: u64 },
    /// Parquet's row groups, in a window that slides on by one for each that is consumed.
    RowGroups { ahead: u64, in_flight: u64 },
    /// One file at a time, consumed as its records arrive.
    Records,
}

#[rustfmt::skip]
pub const KEYS: &[Key<Workload>] = &[
    key!("dataset.format", Open, dataset.format, Format::from_str),
    key!("dataset.num_files_train", Closed, dataset.files, count(1..=MOST_FILES)),
    key!("dataset.num_samples_per_file", Open, dataset.samples_per_file, count(1..=MOST_ROWS)),
    key!("dataset.record_length_bytes", Custom, dataset.record_bytes, units::parse_fractional_size),
    key!("dataset.record_length_bytes_stdev", Custom, dataset.record_stdev_bytes, units::parse_fractional_size),
    key!("dataset.num_subfolders_train", Closed, dataset.subfolders, count(0..=MOST_SUBFOLDERS)),
    key!("dataset.file_prefix", Custom, dataset.file_prefix, plain_name),
    key!("dataset.real_jpeg", Open, dataset.real_jpeg, units::parse_switch),
    key!("dataset.parquet.row_group_size", Open, dataset.row_group_samples, count(0..=MOST_ROWS)),
    key!("dataset.sequence_length", Custom, dataset.sequence_tokens, count(1..=LONGEST_SEQUENCE)),
    key!("dataset.token_bytes", Custom, dataset.token_bytes, count(1..=8)),
    key!("dataset.document_length", Custom, dataset.document_tokens, count(0..=LONGEST_DOCUMENT)),
    key!("reader.batch_size", Custom, batch_size, count(1..=1_000_000)),
    key!("reader.read_threads", Closed, read_threads, count(1..=1024)),
    key!("reader.prefetch_size", Closed, prefetch_batches, count(1..=1024)),
    key!("reader.transfer_size", Closed, transfer_bytes, size(4 * KIB..=GIB)),
    key!("reader.odirect", Closed, odirect, units::parse_switch),
    key!("reader.mmap", Open, mmap, units::parse_switch),
    key!("reader.file_shuffle", Custom, shuffle, parse_shuffle),
    key!("reader.files_in_flight", Custom, files_in_flight, count(1..=4096)),
    key!("storage.storage_options.prefetch_window", Closed, prefetch_window, count(0..=1_000_000)),
    key!("storage.storage_options.stagger_workers", Custom, stagger, units::parse_switch),
    key!("train.epochs", Custom, epochs, count(1..=10_000)),
    Key {
        name: "train.computation_time",
        free_in: Division::Custom,
        get: |workload| workload.computation_seconds.to_string(),
        set: Workload::set_step_time,
    },
    Key {
        name: "train.samples_per_second",
        free_in: Division::Custom,
        get: |workload| workload.show_rate(Rate::SamplesPerSecond),
        set: |workload, text| workload.set_rate(Rate::SamplesPerSecond, text),
    },
    Key {
        name: "train.tokens_per_second",
        free_in: Division::Custom,
        get: |workload| workload.show_rate(Rate::TokensPerSecond),
        set: |workload, text| workload.set_rate(Rate::TokensPerSecond, text),
    },
    key!("metric.au", Custom, au_threshold, parse_share),
];

fn parse_shuffle(text: &str) -> Result<bool> {
    let choices = [("seed", true), ("random", true), ("off", false)];
    units::parse_switch(text).or_else(|_| choose("shuffle", text, &choices))
}

/// `0.9`, `90` and `90%` are the same.
fn parse_share(text: &str) -> Result<f64> {
    let number = units::parse_number(text.trim_end_matches('%'))?;
    let share = if number > 1.0 || text.ends_with('%') { number / 100.0 } else { number };
    if share > 0.0 && share <= 1.0 {
        return Ok(share);
    }
    Err(Error::input(format!("'{text}' is not a share; write it like 0.9 or 90%")))
}

impl Workload {
    /// What holds for every model, unless its preset says otherwise.
    pub(super) fn base() -> Self {
        Self {
            dataset: Dataset {
                samples_per_file: 1,
                file_prefix: "img".into(),
                ..Dataset::default()
            },
            epochs: 5,
            au_threshold: 0.9,
            read_threads: 4,
            shuffle: true,
            prefetch_batches: 2,
            files_in_flight: 64,
            stagger: true,
            odirect: true,
            ..Self::default()
        }
    }

    pub fn was_given(&self, key: &str) -> bool {
        self.given.iter().any(|given| given == key)
    }

    /// Checks the keys against each other, and fills in those that follow from others.
    pub(super) fn settle(&mut self) -> Result<()> {
        self.settle_tokens()?;
        self.settle_pace()?;
        let dataset = &mut self.dataset;
        let one_sample = dataset.format.holds_one_sample();
        if one_sample && !self.given.iter().any(|key| key == "dataset.num_samples_per_file") {
            dataset.samples_per_file = 1;
        }
        dataset.check()?;
        if self.through_pytorch
            && (dataset.is_own || matches!(dataset.format, Format::Webdataset | Format::Tokens))
        {
            return Err(Error::input(
                "--loader pytorch reads whole files, so it cannot stand for a loader of shards, \
                 tokens or your own Parquet; leave it out",
            ));
        }
        if !self.was_given("storage.storage_options.prefetch_window") {
            self.prefetch_window = match self.dataset.format {
                _ if self.through_pytorch => 0,
                Format::Parquet => ROW_GROUPS_IN_WINDOW,
                Format::Webdataset | Format::Tokens => 0,
                _ => FILES_IN_WINDOW,
            };
        }
        if !self.was_given("reader.transfer_size") {
            self.transfer_bytes = match self.dataset.format {
                _ if self.in_bucket => BUCKET_TRANSFER_BYTES,
                Format::Tfrecord => RECORD_TRANSFER_BYTES,
                _ => WHOLE_FILE_TRANSFER_BYTES,
            };
        }
        Ok(())
    }

    /// Returns true if a user's files are to be read where no generated dataset is found.
    pub fn takes_own_data(&self) -> bool {
        self.dataset.format.describes_itself() && self.was_given("dataset.format")
    }

    /// Refuses a workload that leaves its dataset's shape to the files that a run will find.
    pub fn require_shape(&self, purpose: &str) -> Result<()> {
        if !self.dataset.is_own {
            return Ok(());
        }
        let size = if self.dataset.format == Format::Tokens {
            "num_samples_per_file"
        } else {
            "record_length_bytes"
        };
        Err(Error::input(format!(
            "{purpose} needs the dataset's shape, so these must be set: dataset.num_files_train, dataset.{size}"
        )))
    }

    /// Takes the shape of the dataset that was found. Fewer of its files may be asked for.
    pub fn adopt(&mut self, found: &Dataset) -> Result<()> {
        let asked = self.clone();
        self.dataset = found.clone();
        // The reference's own files for generating and for running differ in this.
        let is_binding = |name| asked.was_given(name) && name != "dataset.parquet.row_group_size";
        for key in KEYS.iter().filter(|key| is_binding(key.name)) {
            let wanted = (key.get)(&asked);
            let there = (key.get)(self);
            if key.name == "dataset.num_files_train" && asked.dataset.files <= found.files {
                self.dataset.files = asked.dataset.files;
            } else if wanted != there {
                return Err(Error::input(format!(
                    "{} is {wanted}, but the dataset has {there}; leave the key out, \
                     or generate a dataset to match",
                    key.name
                )));
            }
        }
        self.settle()
    }

    pub fn steps_per_epoch(&self, accelerators: u64) -> u64 {
        self.dataset.entries() / accelerators * self.dataset.samples_per_entry() / self.batch_size
    }

    /// The first step of an epoch is not measured, so there must be a second.
    pub fn check_steps(&self, accelerators: u64) -> Result<()> {
        if self.steps_per_epoch(accelerators) >= 2 {
            return Ok(());
        }
        let least = self.files_holding(2 * self.batch_size, accelerators);
        Err(Error::input(format!(
            "{} cannot give two batches of {} to {}; use at least {} or fewer accelerators",
            units::show_plural(self.dataset.files, "file"),
            self.batch_size,
            units::show_plural(accelerators, "accelerator"),
            units::show_plural(least, "file"),
        )))
    }

    /// What accelerators consume when they never wait; `None` if they do not compute.
    pub fn bytes_per_second(&self, accelerators: u64) -> Option<f64> {
        let each_step = (accelerators * self.batch_size) as f64 * self.dataset.record_bytes;
        feedbench_core::stats::ratio(each_step, self.computation_seconds)
    }

    pub fn loader(&self) -> Loader {
        match (self.dataset.format, self.prefetch_window) {
            (Format::Tfrecord, _) if !self.through_pytorch => Loader::Records,
            (Format::Webdataset, _) => Loader::Records,
            (_, 0) => Loader::Batches { in_flight: 1 },
            (Format::Parquet, ahead) => {
                Loader::RowGroups { ahead, in_flight: self.files_in_flight }
            }
            (_, files) => Loader::Windows { files, in_flight: self.files_in_flight.min(files) },
        }
    }

    /// Of each read thread, or of all together where they stream records. The reference's loader of
    /// single files shares its number among them, and a DataLoader gives it to each worker.
    pub fn batches_ahead(&self) -> u64 {
        match (self.dataset.format, self.loader()) {
            (Format::Webdataset, _) => self.prefetch_batches * self.read_threads,
            (Format::Tokens, _) => self.prefetch_batches,
            (_, Loader::Batches { .. }) if !self.through_pytorch => {
                self.prefetch_batches.div_ceil(self.read_threads)
            }
            _ => self.prefetch_batches,
        }
    }

    /// The shortest epoch that read-ahead cannot carry. Prefetched batches are a window too.
    pub fn steps_for_verdict(&self) -> u64 {
        let prefetched = self.batches_ahead() * self.batch_size;
        let piece = self.dataset.samples_per_piece();
        let window_samples = match self.loader() {
            Loader::Windows { files, .. } => self.read_threads * prefetched.max(files * piece),
            Loader::RowGroups { ahead, .. } => self.read_threads * (prefetched + ahead * piece),
            Loader::Batches { .. } => self.read_threads * prefetched.max(piece),
            Loader::Records => prefetched + self.read_threads * RECORDS_BUFFERED,
        };
        (LEAST_WINDOWS * window_samples).div_ceil(self.batch_size)
    }

    /// The files that give so many samples to each accelerator.
    pub(super) fn files_holding(&self, samples: u64, accelerators: u64) -> u64 {
        let Dataset { files, samples_per_file, row_groups, .. } = self.dataset;
        let entries =
            samples.div_ceil(self.dataset.samples_per_entry()).saturating_mul(accelerators);
        match self.dataset.format {
            Format::Tokens => entries.div_ceil(samples_per_file),
            _ if row_groups > 0 => entries.saturating_mul(files).div_ceil(row_groups),
            _ => entries,
        }
    }

    /// The files that such an epoch takes.
    pub fn files_for_verdict(&self, accelerators: u64) -> u64 {
        self.files_holding(self.steps_for_verdict() * self.batch_size, accelerators)
    }

    /// How to get an epoch that is long enough, as clauses that a further one follows.
    pub fn remedies_for_verdict(&self) -> String {
        if matches!(self.dataset.format, Format::Webdataset | Format::Tokens) {
            let seconds = self.steps_for_verdict() as f64 * self.computation_seconds;
            return format!(
                "Run epochs of at least {}, lower reader.prefetch_size",
                units::show_seconds(seconds)
            );
        }
        format!(
            "Run whole epochs of {} an accelerator, lower storage.storage_options.prefetch_window",
            units::show_plural(self.files_for_verdict(1), "file")
        )
    }

    /// The AU that a search's trial needs, so that whole epochs on as many accelerators pass too.
    ///
    /// While the last windows of an epoch are consumed, the storage is idle. The first step, which
    /// is not counted, makes up for that only as far as all threads' first windows arrive together,
    /// and the first thread is ahead by its requests in flight and by the others' late start.
    pub fn steady_au_needed(&self, accelerators: u64) -> f64 {
        /// A trial cannot show how much the storage has to spare beyond this.
        const UNHINDERED: f64 = 0.99;
        let Loader::Windows { in_flight, .. } = self.loader() else { return self.au_threshold };
        let threads = self.read_threads as f64;
        let samples_per_entry = self.dataset.samples_per_entry();
        let for_verdict =
            (self.steps_for_verdict() * self.batch_size).div_ceil(samples_per_entry) as f64;
        let window_files = for_verdict / LEAST_WINDOWS as f64 / threads;
        let batch_files = self.batch_size as f64 / samples_per_entry as f64;
        let lead = (in_flight as f64 + batch_files * (1.0 + threads.ln())).min(0.75 * window_files);
        let epoch_files = for_verdict.max((self.dataset.entries() / accelerators) as f64);
        let idle_share = (threads - 1.0) * lead / epoch_files;
        let needed = 1.0 / (1.0 / self.au_threshold - idle_share);
        needed.min(UNHINDERED.max(self.au_threshold))
    }

    /// Threads that are drained in turns all ask for their next pieces together, this often.
    pub fn seconds_between_bursts(&self) -> f64 {
        let samples = match self.dataset.samples_per_piece() {
            piece if piece > 1 && self.loader() != Loader::Records => piece * self.read_threads,
            _ => 0,
        };
        self.computation_seconds * (samples as f64 / self.batch_size as f64).max(1.0)
    }

    /// The loader for a search, whose trials are too short to use up the reference's windows.
    pub fn steady_loader(&self) -> Loader {
        match self.loader() {
            Loader::Windows { in_flight, .. } => {
                let ahead = self.batches_ahead() * self.batch_size;
                let files = ahead.div_ceil(self.dataset.samples_per_entry());
                Loader::Batches { in_flight: in_flight.min(files) }
            }
            other => other,
        }
    }
}

impl Loader {
    /// The most pieces that one read thread reads at once.
    pub fn in_flight(self) -> u64 {
        match self {
            Self::Windows { in_flight, .. } | Self::Batches { in_flight } => in_flight,
            Self::RowGroups { ahead, in_flight } => in_flight.min(ahead + 1),
            Self::Records => 1,
        }
    }
}
