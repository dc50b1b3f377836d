//! What a read thread fetches as one: a whole file, or one of Parquet's row groups.
//!
//! A generated file's pieces are taken to be equal parts of it, so no footer has to be parsed.
//! Each row group of a user's own file is an entry, and so a single piece.

use super::plan::Dataset;
use feedbench_io::stream::FILE_END;
use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub struct Pieces {
    pub per_file: u64,
    samples_per_file: u64,
}

fn scaled(count: u64, times: u64, over: u64) -> u64 {
    (u128::from(count) * u128::from(times) / u128::from(over)) as u64
}

impl Pieces {
    pub fn of(dataset: &Dataset) -> Self {
        Self { per_file: dataset.pieces_per_file(), samples_per_file: dataset.samples_per_entry() }
    }

    #[inline]
    pub fn samples_in(self, pieces: u64) -> u64 {
        match self.per_file {
            1 => pieces * self.samples_per_file,
            per_file => scaled(pieces, self.samples_per_file, per_file),
        }
    }

    /// The fewest pieces that hold so many samples.
    #[inline]
    pub fn holding(self, samples: u64) -> u64 {
        match self.per_file {
            1 => samples.div_ceil(self.samples_per_file),
            per_file => (u128::from(samples) * u128::from(per_file))
                .div_ceil(self.samples_per_file.into()) as u64,
        }
    }

    /// For a thread's `nth` piece: its file among the thread's, and the aligned bytes that cover it.
    #[inline]
    pub fn locate(self, nth: u64, file_bytes: u64, alignment: u64) -> (u64, Range<u64>) {
        if self.per_file == 1 {
            return (nth, 0..FILE_END);
        }
        let file = nth / self.per_file;
        let part = nth % self.per_file;
        let [start, end] = [part, part + 1].map(|part| scaled(file_bytes, part, self.per_file));
        let is_last = part + 1 == self.per_file;
        let end = if is_last { FILE_END } else { end.max(start + 1).next_multiple_of(alignment) };
        (file, start - start % alignment..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_share_a_files_samples_and_cover_its_bytes() {
        let pieces = Pieces { per_file: 3, samples_per_file: 100 };
        assert_eq!([1, 2, 3, 4].map(|count| pieces.samples_in(count)), [33, 66, 100, 133]);
        assert_eq!([0, 33, 34, 100, 101].map(|count| pieces.holding(count)), [0, 1, 2, 3, 4]);
        assert_eq!(
            [3, 4, 5].map(|nth| pieces.locate(nth, 30_000, 4096)),
            [(1, 0..12_288), (1, 8192..20_480), (1, 16_384..FILE_END)]
        );
    }
}
