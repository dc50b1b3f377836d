//! What each loader reads, as lanes that go through their parts one after another.

use super::loader::Loader;
use super::model::Model;
use feedbench_core::units::MIB;
use feedbench_io::local::views::View;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// vLLM's threads and reads of prefetching. One call for a whole shard reaches the storage alike.
const PREFETCH_THREADS: u64 = 8;
const LARGE_READ_BYTES: u64 = 16 * MIB;
/// The Run:ai streamer's defaults, on files and on buckets.
const STREAMER_THREADS: [u64; 2] = [16, 8];
const READ_BYTES: [u64; 2] = [2 * MIB, 8 * MIB];
/// It reads no more than its host buffer holds at a time, and divides that among its threads.
const STREAMER_BATCH_BYTES: u64 = 40_000_000_000;
const DIRECT_REQUESTS: u64 = 64;
/// Few sequential streams suit disks, and many files suit parallel filesystems.
const DIRECT_DEPTH: u64 = 4;

/// Some of one file, from its open to its close.
#[derive(Clone, Debug)]
pub struct Part {
    pub shard: usize,
    /// The rank whose slices are copied out of a mapping. The range then counts their bytes.
    pub view_of: Option<u64>,
    pub range: Range<u64>,
    pub transfer_bytes: u64,
    /// Its share of what the host needs from the storage. Ranks that read the same bytes divide them.
    pub share_bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Lane {
    pub parts: Vec<Part>,
    pub depth: u64,
    /// False for one that only fills the page cache, and is given up once the others have ended.
    pub is_awaited: bool,
}

pub struct Layout<'a> {
    pub model: &'a Model,
    pub ranks: u64,
    pub concurrency: Option<u64>,
    pub is_bucket: bool,
}

/// The `nth` of `count` even shares of a range, with edges at multiples of `unit` from its start.
fn share(whole: &Range<u64>, nth: u64, count: u64, unit: u64) -> Range<u64> {
    let units = u128::from((whole.end - whole.start).div_ceil(unit));
    let edge = |nth: u64| whole.start + (units * u128::from(nth) / u128::from(count)) as u64 * unit;
    edge(nth).min(whole.end)..edge(nth + 1).min(whole.end)
}

fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}

impl Layout<'_> {
    pub fn concurrency(&self, loader: Loader) -> Option<u64> {
        match loader {
            Loader::Streamer => {
                Some(self.concurrency.unwrap_or(STREAMER_THREADS[usize::from(self.is_bucket)]))
            }
            Loader::Direct => Some(self.concurrency.unwrap_or(DIRECT_REQUESTS)),
            _ => None,
        }
    }

    pub fn lanes(&self, loader: Loader) -> Vec<Lane> {
        let awaited = |parts| Lane { parts, depth: 1, is_awaited: true };
        let ranks = 0..self.ranks;
        let count = self.concurrency(loader).unwrap_or(1);
        let mut lanes: Vec<Lane> = match loader {
            Loader::Mmap => ranks.map(|rank| awaited(self.walk(rank, true))).collect(),
            Loader::Prefetch => {
                self.lanes(Loader::Mmap).into_iter().chain(self.prefetchers()).collect()
            }
            Loader::Eager => ranks.map(|rank| awaited(self.walk(rank, false))).collect(),
            Loader::Streamer => {
                ranks.flat_map(|rank| self.streamer(rank, count)).map(awaited).collect()
            }
            Loader::Direct => self.direct(count),
        };
        lanes.retain(|lane| !lane.parts.is_empty());
        lanes
    }

    /// Every rank goes through every shard, and takes its slices or all of it.
    fn walk(&self, rank: u64, maps: bool) -> Vec<Part> {
        let part = |(place, shard): (usize, &super::model::Shard)| Part {
            shard: place,
            view_of: maps.then_some(rank),
            range: 0..if maps {
                self.model.view_bytes(shard, rank, self.ranks)
            } else {
                shard.file_bytes
            },
            transfer_bytes: if maps { READ_BYTES[0] } else { LARGE_READ_BYTES },
            share_bytes: length(&share(&(0..shard.file_bytes), rank, self.ranks, 1)),
        };
        self.model.shards.iter().enumerate().map(part).collect()
    }

    /// The ranks share the shards out in turn, and so do each rank's threads.
    fn prefetchers(&self) -> impl Iterator<Item = Lane> {
        let count = self.ranks * PREFETCH_THREADS;
        let whole = self.walk(0, false);
        (0..count as usize).map(move |thread| {
            let own = whole.iter().skip(thread).step_by(count as usize);
            let parts = own.map(|part| Part { share_bytes: 0, ..part.clone() }).collect();
            Lane { parts, depth: 1, is_awaited: false }
        })
    }

    /// The parts that a range covers, if the files lie end to end, each padded to a multiple of `unit`.
    fn parts_of(&self, range: Range<u64>, unit: u64) -> Vec<Part> {
        let mut start = 0;
        let mut parts = Vec::new();
        for (place, shard) in self.model.shards.iter().enumerate() {
            let within = |at: u64| at.saturating_sub(start).min(shard.file_bytes);
            let range = within(range.start)..within(range.end);
            start += shard.file_bytes.next_multiple_of(unit);
            let transfer_bytes = READ_BYTES[usize::from(self.is_bucket)];
            let share_bytes = length(&range);
            parts.extend((share_bytes > 0).then_some(Part {
                shard: place,
                view_of: None,
                range,
                transfer_bytes,
                share_bytes,
            }));
        }
        parts
    }

    /// In its distributed mode a host's ranks divide the reading, and hand each other the slices.
    fn streamer(&self, rank: u64, threads: u64) -> impl Iterator<Item = Vec<Part>> {
        let own = share(&(0..self.model.file_bytes()), rank, self.ranks, 1);
        (0..threads).map(move |thread| {
            let starts = own.clone().step_by(STREAMER_BATCH_BYTES as usize);
            let batches = starts.map(|start| start..own.end.min(start + STREAMER_BATCH_BYTES));
            batches.flat_map(|batch| self.parts_of(share(&batch, thread, threads, 1), 1)).collect()
        })
    }

    fn direct(&self, requests: u64) -> Vec<Lane> {
        let unit = READ_BYTES[usize::from(self.is_bucket)];
        let padded = self.model.shards.iter().map(|shard| shard.file_bytes.next_multiple_of(unit));
        let whole = 0..padded.sum();
        let count = requests.div_ceil(DIRECT_DEPTH);
        let lane = |nth| Lane {
            parts: self.parts_of(share(&whole, nth, count, unit), unit),
            depth: length(&share(&(0..requests), nth, count, 1)),
            is_awaited: true,
        };
        (0..count).map(lane).collect()
    }
}

/// A mapped file has its rank behind its name, which `resolve` takes off again.
pub fn name_of(part: &Part, model: &Model) -> String {
    let name = &model.shards[part.shard].name;
    part.view_of.map_or_else(|| name.clone(), |rank| format!("{name} (rank {rank})"))
}

/// Gives the file of a part's name, and for a mapped one the rank's slices in the order of their names.
pub fn resolve(
    name: &[u8],
    (model, ranks): (&Arc<Model>, u64),
    root: &Path,
) -> (PathBuf, Option<View>) {
    let name = String::from_utf8_lossy(name);
    let mapped = || {
        let (file, rank) = name.strip_suffix(')')?.rsplit_once(" (rank ")?;
        Some((model.shards.iter().position(|shard| shard.name == file)?, rank.parse().ok()?))
    };
    let Some((place, rank)) = mapped() else { return (root.join(&*name), None) };
    let shard = &model.shards[place];
    let shared = model.clone();
    let pieces = (0..shard.header.tensors.len()).flat_map(move |tensor| {
        let (first, stride, count) =
            shared.slice(&shared.shards[place].header.tensors[tensor], rank, ranks);
        let count = if first.is_empty() { 0 } else { count };
        (0..count).map(move |run| first.start + run * stride..first.end + run * stride)
    });
    let ranges = Box::new(std::iter::once(0..shard.header.bytes).chain(pieces));
    (root.join(&shard.name), Some(View { ranges, is_sequential: model.is_gguf }))
}
