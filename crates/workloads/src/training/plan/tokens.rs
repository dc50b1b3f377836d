//! The shape of a dataset of tokens, and how it is read.

use super::{Dataset, Format, Workload};
use feedbench_core::{Error, Result};
use feedbench_plan::keys::in_range;
use feedbench_plan::{Engine, IoMode, StorageOptions};

pub(super) const LONGEST_SEQUENCE: u64 = 1 << 24;
pub(super) const LONGEST_DOCUMENT: u64 = 1_000_000_000;
const DEFAULT_SEQUENCE_TOKENS: u64 = 8192;
const DEFAULT_TOKEN_BYTES: u64 = 4;

/// The keys that mean something only for tokens.
pub(super) const TOKEN_KEYS: [&str; 4] =
    ["dataset.sequence_length", "dataset.token_bytes", "dataset.document_length", "reader.mmap"];
/// The keys whose values follow, for tokens, from a sample's length.
pub(super) const SIZE_KEYS: [&str; 3] =
    ["dataset.record_length_bytes", "dataset.record_length_bytes_stdev", "reader.transfer_size"];

impl Dataset {
    pub(super) fn check_tokens(&self) -> Result<()> {
        for (key, count, range) in [
            ("dataset.sequence_length", self.sequence_tokens, 1..=LONGEST_SEQUENCE),
            ("dataset.document_length", self.document_tokens, 0..=LONGEST_DOCUMENT),
        ] {
            in_range(count, range).map_err(|error| error.within(key))?;
        }
        if ![1, 2, 4, 8].contains(&self.token_bytes) {
            return Err(Error::input("dataset.token_bytes must be 1, 2, 4 or 8"));
        }
        let sample_bytes = (self.sequence_tokens * self.token_bytes) as f64;
        if self.record_bytes != sample_bytes || self.record_stdev_bytes != 0.0 {
            return Err(Error::input("the size of a sample is not that of its tokens"));
        }
        Ok(())
    }

    /// A sample also reads the token after its own, which is the last one's label.
    pub fn tokens_per_file(&self) -> u64 {
        self.samples_per_file * self.sequence_tokens + 1
    }

    /// Megatron shuffles documents and then cuts samples, so a sample lies in as many places as it
    /// has documents. It begins within one, and meets a further one for each document's length.
    pub fn reads_per_sample(&self) -> u64 {
        let boundaries = (self.sequence_tokens + self.document_tokens / 2)
            .checked_div(self.document_tokens)
            .unwrap_or(0);
        1 + boundaries
    }
}

impl Workload {
    /// Fills in what follows from a sample's tokens, or clears what a preset said of them.
    pub(super) fn settle_tokens(&mut self) -> Result<()> {
        if self.dataset.format != Format::Tokens {
            if let Some(key) = TOKEN_KEYS.iter().find(|key| self.was_given(key)) {
                return Err(Error::input(format!("{key} needs dataset.format=tokens")));
            }
            self.dataset.sequence_tokens = 0;
            self.dataset.token_bytes = 0;
            self.dataset.document_tokens = 0;
            return Ok(());
        }
        if let Some(key) = SIZE_KEYS.iter().find(|key| self.was_given(key)) {
            return Err(Error::input(format!(
                "{key} does not apply to tokens; give dataset.sequence_length and dataset.token_bytes"
            )));
        }
        if !self.shuffle {
            return Err(Error::input(
                "tokens are read at random places; give reader.file_shuffle=seed",
            ));
        }
        let dataset = &mut self.dataset;
        if dataset.sequence_tokens == 0 {
            dataset.sequence_tokens = DEFAULT_SEQUENCE_TOKENS;
        }
        if dataset.token_bytes == 0 {
            dataset.token_bytes = DEFAULT_TOKEN_BYTES;
        }
        dataset.record_bytes = dataset.sequence_tokens.saturating_mul(dataset.token_bytes) as f64;
        dataset.record_stdev_bytes = 0.0;
        Ok(())
    }

    /// Tokens in a folder are mapped, unless an option asks for a way of making calls.
    pub(super) fn choose_mapping(&mut self, options: &StorageOptions) -> Result<()> {
        if self.dataset.format != Format::Tokens {
            return Ok(());
        }
        let location = options.clone().resolve(IoMode::Buffered)?.location;
        let obstacles = [
            (location.paths().is_empty(), "a folder as --data-dir"),
            (options.io_mode == Some(IoMode::Direct), "no --io-mode direct"),
            (self.was_given("reader.odirect") && self.odirect, "no reader.odirect=true"),
            (options.engine != Engine::Auto, "no --engine"),
        ];
        let obstacle = obstacles.iter().find(|obstacle| obstacle.0);
        if !self.was_given("reader.mmap") {
            self.mmap = obstacle.is_none();
        } else if let Some((_, need)) = obstacle.filter(|_| self.mmap) {
            return Err(Error::input(format!(
                "reader.mmap=true reads by page faults, through the page cache; give {need}"
            )));
        }
        self.odirect &= !self.mmap;
        Ok(())
    }
}
