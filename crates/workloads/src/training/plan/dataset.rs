//! The shape of a training dataset. Manifests store it, so its fields are a format.

use super::tokens::{LONGEST_DOCUMENT, SIZE_KEYS, TOKEN_KEYS};
use super::{KEYS, Workload};
use feedbench_core::{Error, Result};
use feedbench_plan::keys::{in_range, plain_name};
use feedbench_plan::names::named;
use serde::{Deserialize, Serialize};

pub(super) const MOST_FILES: u64 = 10_000_000_000;
/// Only Parquet and tokens may have so many: the other formats keep a label or an index line for each.
pub(super) const MOST_ROWS: u64 = 10_000_000;
const MOST_SAMPLES_PER_FILE: u64 = 1_000_000;
const MOST_ROW_GROUPS: u64 = 100_000;
const LARGEST_ROW_GROUP_BYTES: f64 = (1u64 << 30) as f64;
const DEFAULT_ROW_GROUP_SAMPLES: u64 = 1024;
pub(super) const MOST_SUBFOLDERS: u64 = 1_000_000;
const LARGEST_IMAGE_BYTES: f64 = (1u64 << 30) as f64;
const LARGEST_FILE_BYTES: f64 = (1u64 << 40) as f64;

named!("format", #[derive(Default)] Format {
    Npz = "npz",
    /// Random bytes under a JPEG's name, as the reference writes them.
    #[default]
    Jpeg = "jpeg",
    Tfrecord = "tfrecord",
    Npy = "npy",
    Hdf5 = "hdf5",
    Png = "png",
    Parquet = "parquet",
    /// Tar shards, each of which one worker streams.
    Webdataset = "webdataset",
    /// Flat files of tokens, which are read at random places.
    Tokens = "tokens",
    /// The user's own files, one sample each.
    Files = "files",
});

impl Format {
    pub fn holds_one_sample(self) -> bool {
        matches!(self, Self::Jpeg | Self::Png | Self::Files)
    }

    /// Returns true if a user's files of this format say how many samples they hold.
    pub fn describes_itself(self) -> bool {
        matches!(self, Self::Webdataset | Self::Tokens | Self::Parquet)
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Webdataset => "tar",
            Self::Tokens => "bin",
            other => other.name(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dataset {
    pub format: Format,
    pub files: u64,
    pub samples_per_file: u64,
    /// The nominal size of a sample.
    pub record_bytes: f64,
    pub record_stdev_bytes: f64,
    /// 0 and 1 both mean none.
    pub subfolders: u64,
    pub file_prefix: String,
    /// The JPEGs can be decoded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub real_jpeg: bool,
    /// Of Parquet; 0 for the reference's default.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub row_group_samples: u64,
    /// The tokens of a sample, and the size of one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub sequence_tokens: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub token_bytes: u64,
    /// The mean length of the documents in Megatron's index; 0 for a bare `.bin`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub document_tokens: u64,
    /// The shards, tokens or Parquet files are a user's, so the counts and sizes above are means.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_own: bool,
    /// Of all of a user's Parquet files together.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub row_groups: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Dataset {
    pub const LONGEST_DOCUMENT: u64 = LONGEST_DOCUMENT;

    /// Holds whether the shape was typed, read from a manifest or found on the storage.
    pub fn check(&self) -> Result<()> {
        let is_parquet = self.format == Format::Parquet;
        let is_tokens = self.format == Format::Tokens;
        if is_tokens {
            self.check_tokens()?;
        }
        if self.is_own {
            let within = |error: Error| error.within("the mean samples of a shard or a row group");
            return in_range(self.samples_per_entry(), 1..=MOST_ROWS).map(drop).map_err(within);
        }
        let most_samples = if is_parquet || is_tokens { MOST_ROWS } else { MOST_SAMPLES_PER_FILE };
        for (key, count, range) in [
            ("dataset.num_samples_per_file", self.samples_per_file, 1..=most_samples),
            ("dataset.num_subfolders_train", self.subfolders, 0..=MOST_SUBFOLDERS),
        ] {
            in_range(count, range).map_err(|error| error.within(key))?;
        }
        if self.format.holds_one_sample() && self.samples_per_file > 1 {
            return Err(Error::input(format!(
                "dataset.format={} holds one sample a file; use npz or tfrecord for more",
                self.format
            )));
        }
        if self.real_jpeg && self.format != Format::Jpeg {
            return Err(Error::input("dataset.real_jpeg needs dataset.format=jpeg"));
        }
        if (self.real_jpeg || self.format == Format::Png) && self.record_bytes > LARGEST_IMAGE_BYTES
        {
            return Err(Error::input(
                "an image takes a dataset.record_length_bytes of up to 1 GiB",
            ));
        }
        if self.format == Format::Files {
            return Ok(());
        }
        in_range(self.files, 1..=MOST_FILES).map_err(|e| e.within("dataset.num_files_train"))?;
        plain_name(&self.file_prefix).map_err(|error| error.within("dataset.file_prefix"))?;
        if self.record_bytes < 1.0 || self.nominal_file_bytes() > LARGEST_FILE_BYTES {
            return Err(Error::input(
                "dataset.record_length_bytes must give files of 1 byte to 1 TiB",
            ));
        }
        if !(0.0..=self.record_bytes).contains(&self.record_stdev_bytes) {
            return Err(Error::input(format!(
                "dataset.record_length_bytes_stdev ({}) is above dataset.record_length_bytes ({}); \
                 set both when you change the size of a sample",
                self.record_stdev_bytes, self.record_bytes
            )));
        }
        if is_parquet { self.check_row_groups() } else { Ok(()) }
    }

    fn check_row_groups(&self) -> Result<()> {
        if self.record_stdev_bytes > 0.0 {
            return Err(Error::input(
                "Parquet's rows are of one size; give dataset.record_length_bytes_stdev=0",
            ));
        }
        let group_bytes = self.samples_per_piece() as f64 * self.record_bytes;
        if self.pieces_per_file() > MOST_ROW_GROUPS || group_bytes > LARGEST_ROW_GROUP_BYTES {
            return Err(Error::input(
                "dataset.parquet.row_group_size must give a file at most 100,000 row groups, \
                 of at most 1 GiB each",
            ));
        }
        Ok(())
    }

    /// An entry is what is shuffled and dealt to the accelerators: a sample of tokens, a row group
    /// of a user's Parquet, or else a file.
    pub fn entries(&self) -> u64 {
        match self.format {
            Format::Tokens => self.files.saturating_mul(self.samples_per_file),
            _ if self.row_groups > 0 => self.row_groups,
            _ => self.files,
        }
    }

    pub fn samples_per_entry(&self) -> u64 {
        match self.format {
            Format::Tokens => 1,
            _ if self.row_groups > 0 => self.row_group_samples,
            _ => self.samples_per_file,
        }
    }

    pub fn nominal_entry_bytes(&self) -> f64 {
        self.samples_per_entry() as f64 * self.record_bytes
    }

    /// A piece is what a loader fetches as one: a row group of Parquet, or else a whole entry.
    pub fn samples_per_piece(&self) -> u64 {
        self.samples_per_entry().min(match (self.format, self.row_group_samples) {
            (Format::Parquet, 0) => DEFAULT_ROW_GROUP_SAMPLES,
            (Format::Parquet, rows) => rows,
            _ => u64::MAX,
        })
    }

    /// Of an entry, which is a file wherever it has several.
    pub fn pieces_per_file(&self) -> u64 {
        self.samples_per_entry().div_ceil(self.samples_per_piece())
    }

    /// The `--params` that ask for this dataset.
    pub fn as_params(&self) -> String {
        let workload = Workload { dataset: self.clone(), ..Workload::default() };
        let applies = |name: &str| match self.format {
            _ if name.contains(".parquet.") => self.format == Format::Parquet,
            Format::Tokens => !SIZE_KEYS.contains(&name),
            _ => !TOKEN_KEYS.contains(&name),
        };
        let keys = KEYS.iter().filter(|key| key.name.starts_with("dataset.") && applies(key.name));
        keys.map(|key| format!("{}={}", key.name, (key.get)(&workload)))
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn nominal_file_bytes(&self) -> f64 {
        self.samples_per_file as f64 * self.record_bytes
    }
}
