//! Where a sample of tokens or a row group lies within its file.

use crate::training::plan::Dataset;
use feedbench_core::seed::Permutation;
use std::ops::Range;

/// What one stream reads. An entry of the dataset is one part, or several that are read in turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub file: u64,
    pub bytes: Range<u64>,
    /// Of the same entry, after this one.
    pub parts_left: u32,
    /// It is the last of its file's parts, so that the file counts as read.
    pub ends_file: bool,
}

/// The entries of files that hold different numbers of them.
pub struct Starts(Vec<u64>);

impl Starts {
    pub fn of(counts: impl Iterator<Item = u64>) -> Self {
        let ends = counts.scan(0, |end, count| {
            *end += count;
            Some(*end)
        });
        Self([0].into_iter().chain(ends).collect())
    }

    pub fn total(&self) -> u64 {
        self.0[self.0.len() - 1]
    }

    /// The file that holds an entry, and all entries of that file.
    #[inline]
    fn file_of(&self, entry: u64) -> (u64, Range<u64>) {
        let next = self.0.partition_point(|&start| start <= entry);
        (next as u64 - 1, self.0[next - 1]..self.0[next])
    }
}

pub struct Tokens {
    /// `None` where each file has `samples_per_file`.
    starts: Option<Starts>,
    samples_per_file: u64,
    sequence_tokens: u64,
    token_bytes: u64,
    reads: u64,
}

impl Tokens {
    pub fn new(dataset: &Dataset, starts: Option<Starts>) -> Self {
        let Dataset { samples_per_file, sequence_tokens, token_bytes, .. } = *dataset;
        let reads = dataset.reads_per_sample();
        Self { starts, samples_per_file, sequence_tokens, token_bytes, reads }
    }

    /// A file is a row of slots of a sample's length. A sample takes its `nth` part from the `nth`
    /// part of a slot that a shuffle of its own chooses, so that an epoch reads each token once.
    #[inline]
    fn part(&self, sample: u64, nth: u64) -> Part {
        let (file, samples) = match &self.starts {
            Some(starts) => starts.file_of(sample),
            None => {
                let file = sample / self.samples_per_file;
                (file, file * self.samples_per_file..(file + 1) * self.samples_per_file)
            }
        };
        let own = sample - samples.start;
        let slot = match nth {
            0 => own,
            _ => Permutation::new(samples.end - samples.start, nth).at(own),
        };
        let place = |nth: u64| {
            let within = (self.sequence_tokens + 1) * nth / self.reads;
            (slot * self.sequence_tokens + within) * self.token_bytes
        };
        let parts_left = (self.reads - nth - 1) as u32;
        let ends_file = parts_left == 0 && sample + 1 == samples.end;
        Part { file, bytes: place(nth)..place(nth + 1), parts_left, ends_file }
    }
}

/// How a dataset's entries lie in files that each hold many.
pub enum Layout {
    Tokens(Tokens),
    /// With the bytes of each group, in the order of the files.
    RowGroups(Starts, Vec<Range<u64>>),
}

impl Layout {
    #[inline]
    pub fn part(&self, entry: u64, nth: u64) -> Part {
        match self {
            Self::Tokens(tokens) => tokens.part(entry, nth),
            Self::RowGroups(starts, groups) => {
                let (file, entries) = starts.file_of(entry);
                let bytes = groups[entry as usize].clone();
                Part { file, bytes, parts_left: 0, ends_file: entry + 1 == entries.end }
            }
        }
    }

    /// The bytes of all parts of an entry.
    pub fn entry_bytes(&self, entry: u64) -> u64 {
        match self {
            Self::Tokens(tokens) => (tokens.sequence_tokens + 1) * tokens.token_bytes,
            Self::RowGroups(_, groups) => groups[entry as usize].end - groups[entry as usize].start,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_reads_each_token_once_and_the_labels_between_slots_twice() {
        let dataset = Dataset {
            sequence_tokens: 100,
            token_bytes: 2,
            document_tokens: 30,
            ..Dataset::default()
        };
        let tokens = Tokens::new(&dataset, Some(Starts::of([50, 1, 7].into_iter())));
        let mut times_read = [vec![0; 5001], vec![0; 101], vec![0; 701]];
        let mut scattered = 0;
        for sample in 0..58 {
            let parts = [0, 1, 2, 3].map(|nth| tokens.part(sample, nth));
            assert_eq!(parts.each_ref().map(|part| part.parts_left), [3, 2, 1, 0]);
            assert_eq!(parts[3].ends_file, [49, 50, 57].contains(&sample));
            scattered += u64::from(parts[0].bytes.end != parts[1].bytes.start);
            for Part { file, bytes, .. } in parts {
                for token in bytes.start / 2..bytes.end / 2 {
                    times_read[file as usize][token as usize] += 1;
                }
            }
        }
        assert!(scattered > 50, "{scattered}");
        for file in times_read {
            for (token, &times) in file.iter().enumerate() {
                let is_shared = token % 100 == 0 && token > 0 && token < file.len() - 1;
                assert_eq!(times, 1 + u32::from(is_shared), "{token}");
            }
        }
    }
}
