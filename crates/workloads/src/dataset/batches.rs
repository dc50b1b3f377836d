//! Which files each batch has, and the memory that they take.

use super::plan::Load;
use feedbench_core::seed::{self, Permutation};
use feedbench_core::units::MIB;
use feedbench_extents::Index;

/// cuFile cuts larger reads to this size itself.
const LARGEST_TRANSFER: u64 = 16 * MIB;
/// A batch may always take this much memory, however small most files are.
const SPARE_BYTES: u64 = 256 * MIB;
const MOST_LOADS_WALKED: u64 = 2_000_000;

/// A shuffle of all files, and a new one each time that they run out.
#[derive(Clone)]
pub struct Batches {
    files: u64,
    size: u64,
    /// In all batches; the last of a single pass may be short.
    pub loads: u64,
    seed: u64,
    first_pass: Permutation,
    /// A file takes as many buffers of this size as it needs, for itself until its batch has ended.
    pub transfer_bytes: u64,
}

impl Batches {
    pub fn new(plan: &Load, index: &Index, alignment: u64) -> Self {
        let files = index.names.count();
        let largest = index.sizes.iter().copied().max().unwrap_or(0);
        // One rare large file must not make every buffer large.
        let usual =
            (2 * (index.sizes.iter().sum::<u64>() / files)).max(SPARE_BYTES / plan.batch_size);
        Self {
            files,
            size: plan.batch_size,
            loads: plan.batches.map_or(files, |count| count * plan.batch_size),
            seed: plan.seed,
            first_pass: Permutation::new(files, plan.seed),
            transfer_bytes: largest
                .min(usual)
                .clamp(1, LARGEST_TRANSFER)
                .next_multiple_of(alignment),
        }
    }

    pub fn count(&self) -> u64 {
        self.loads.div_ceil(self.size)
    }

    /// Whether some file is loaded more than once.
    pub fn repeats(&self) -> bool {
        self.loads > self.files
    }

    #[inline]
    pub fn file_at(&self, position: u64) -> u64 {
        match position / self.files {
            0 => self.first_pass.at(position),
            pass => Permutation::new(self.files, seed::derive(self.seed, pass))
                .at(position % self.files),
        }
    }

    /// Each file that is loaded, once.
    pub fn different_files(&self) -> impl Iterator<Item = u64> {
        (0..self.loads.min(self.files)).map(|position| self.file_at(position))
    }

    /// The positions of a batch that one of several reactors takes.
    pub fn share(
        &self,
        batch: u64,
        reactor: usize,
        reactors: usize,
    ) -> std::iter::StepBy<std::ops::Range<u64>> {
        (batch * self.size + reactor as u64..self.loads.min((batch + 1) * self.size))
            .step_by(reactors)
    }

    /// The most that any reactor holds at once, or for very many batches a bound on that.
    pub fn most_buffers(&self, index: &Index, reactors: usize) -> u64 {
        let of_size = |size: u64| size.div_ceil(self.transfer_bytes).max(1);
        if self.loads > MOST_LOADS_WALKED {
            let mut sizes = index.sizes.clone();
            sizes.sort_unstable_by_key(|&size| std::cmp::Reverse(size));
            // A batch that spans two passes can have a file twice.
            let times = (self.size / self.files + 2) as usize;
            let largest =
                sizes.into_iter().flat_map(|size| std::iter::repeat_n(of_size(size), times));
            return largest.take((self.size as usize).div_ceil(reactors)).sum();
        }
        let buffers = |position| of_size(index.sizes[self.file_at(position) as usize]);
        let shares =
            (0..self.count()).flat_map(|batch| (0..reactors).map(move |reactor| (batch, reactor)));
        shares
            .map(|(batch, reactor)| self.share(batch, reactor, reactors).map(buffers).sum())
            .max()
            .unwrap_or(1)
    }
}
