//! What each loader reads, as lanes that go through their parts one after another.

use super::loader::Loader;
use super::model::Model;
use feedbench_core::units::MIB;
use feedbench_io::local::views::Reading;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// vLLM's threads and reads of prefetching. One call for a whole shard reaches the storage alike.
const PREFETCH_THREADS: u64 = 8;
const LARGE_READ_BYTES: u64 = 16 * MIB;
/// One copy out of a mapping. The storage sees only the page faults.
const COPY_BYTES: u64 = 2 * MIB;
/// The Run:ai streamer's defaults: a host's reads in flight on files, and a rank's threads on a bucket.
const STREAMER_CONCURRENCY: [u64; 2] = [64, 8];
const STREAMER_READ_BYTES: u64 = 8 * MIB;
/// The size of its buffer on a host. From a bucket it reads so much at a time, divided among its threads.
const STREAMER_BATCH_BYTES: u64 = 40_000_000_000;
/// On files that buffer is a ring of so many pieces, and a shard is opened anew for each.
const STREAMER_PIECES: f64 = 18.0;
const DIRECT_REQUESTS: u64 = 64;
/// On files and on buckets.
const DIRECT_READ_BYTES: [u64; 2] = [2 * MIB, 8 * MIB];
/// Few sequential streams suit disks, and many files suit parallel filesystems.
const DIRECT_DEPTH: u64 = 4;
const PREFETCHED: &str = " (prefetch)";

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
    /// True if it is opened as soon as the part before it has asked for its last read. Otherwise
    /// it waits until the lane has nothing in flight.
    pub overlaps: bool,
}

#[derive(Clone, Debug)]
pub struct Lane {
    pub parts: Vec<Part>,
    /// So many of the first parts read only headers.
    pub header_parts: usize,
    /// The most requests in flight, for all its parts together.
    pub depth: u64,
    /// False for one that only fills the page cache, and is given up once the others have ended.
    pub is_awaited: bool,
    /// So many of its first bytes go to memory that has never been used, which the kernel must clear.
    pub fresh_bytes: u64,
}

impl Lane {
    fn awaited(parts: Vec<Part>) -> Self {
        Self { parts, header_parts: 0, depth: 1, is_awaited: true, fresh_bytes: 0 }
    }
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
                Some(self.concurrency.unwrap_or(STREAMER_CONCURRENCY[usize::from(self.is_bucket)]))
            }
            Loader::Direct => Some(self.concurrency.unwrap_or(DIRECT_REQUESTS)),
            _ => None,
        }
    }

    pub fn lanes(&self, loader: Loader) -> Vec<Lane> {
        let awaited = Lane::awaited;
        let ranks = 0..self.ranks;
        let count = self.concurrency(loader).unwrap_or(1);
        let mut lanes: Vec<Lane> = match loader {
            Loader::Mmap => ranks.map(|rank| awaited(self.walk(rank, true))).collect(),
            Loader::Prefetch => {
                self.lanes(Loader::Mmap).into_iter().chain(self.prefetchers()).collect()
            }
            Loader::Eager => ranks.map(|rank| awaited(self.walk(rank, false))).collect(),
            Loader::Streamer if self.is_bucket => {
                ranks.flat_map(|rank| self.bucket_streamer(rank, count)).map(awaited).collect()
            }
            Loader::Streamer => self.file_streamer(count),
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
            transfer_bytes: if maps { COPY_BYTES } else { LARGE_READ_BYTES },
            share_bytes: length(&share(&(0..shard.file_bytes), rank, self.ranks, 1)),
            overlaps: false,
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
            Lane { is_awaited: false, ..Lane::awaited(parts) }
        })
    }

    /// The parts that a range covers, if the files lie end to end, each padded to a multiple of `unit`.
    fn parts_of(&self, range: Range<u64>, unit: u64, transfer_bytes: u64) -> Vec<Part> {
        let mut start = 0;
        let mut parts = Vec::new();
        for (place, shard) in self.model.shards.iter().enumerate() {
            let within = |at: u64| at.saturating_sub(start).min(shard.file_bytes);
            let range = within(range.start)..within(range.end);
            start += shard.file_bytes.next_multiple_of(unit);
            let share_bytes = length(&range);
            parts.extend((share_bytes > 0).then_some(Part {
                shard: place,
                view_of: None,
                range,
                transfer_bytes,
                share_bytes,
                overlaps: false,
            }));
        }
        parts
    }

    /// The files end to end, each padded to a multiple of `unit`.
    fn padded(&self, unit: u64) -> Range<u64> {
        0..self.model.shards.iter().map(|shard| shard.file_bytes.next_multiple_of(unit)).sum()
    }

    /// The streamer reads the length of every shard's header, and once it has them all, the headers.
    fn header_parts(&self) -> impl Iterator<Item = Part> {
        [true, false].into_iter().flat_map(|is_length| {
            self.model.shards.iter().enumerate().map(move |(place, shard)| Part {
                shard: place,
                view_of: None,
                range: 0..if is_length { size_of::<u64>() as u64 } else { shard.header.bytes },
                transfer_bytes: STREAMER_READ_BYTES,
                share_bytes: 0,
                overlaps: place > 0,
            })
        })
    }

    /// A rank has one thread, which opens files one at a time while its earlier reads go on.
    fn file_streamer(&self, requests: u64) -> Vec<Lane> {
        let unit = STREAMER_READ_BYTES;
        // A shrunk model stands for the whole one, so it clears as much memory and makes as many
        // opens for each byte.
        let scale = self.model.scale.unwrap_or(1.0);
        let ring_bytes = STREAMER_BATCH_BYTES as f64 * scale / self.ranks as f64;
        let lane = |rank| {
            let own = share(&self.padded(unit), rank, self.ranks, unit);
            // The ring is no larger than the model, and a larger model goes through it repeatedly.
            let rounds = (length(&own) as f64 / ring_bytes).max(1.0);
            let pieces = (STREAMER_PIECES * rounds * scale).ceil() as u64;
            let pieces = pieces.min(length(&own) / unit);
            let tensors = (0..pieces)
                .flat_map(|piece| self.parts_of(share(&own, piece, pieces, unit), unit, unit))
                .enumerate()
                .map(|(nth, part)| Part { overlaps: nth > 0, ..part });
            // A small model needs no buffers for reads that it never makes.
            let most_reads = (length(&own) / unit).max(self.model.shards.len() as u64);
            let depth = length(&share(&(0..requests.max(self.ranks)), rank, self.ranks, 1));
            Lane {
                header_parts: self.header_parts().count(),
                depth: depth.min(most_reads),
                fresh_bytes: ring_bytes as u64,
                ..Lane::awaited(self.header_parts().chain(tensors).collect())
            }
        };
        (0..self.ranks).map(lane).collect()
    }

    /// In its distributed mode a host's ranks divide the reading, and hand each other the slices.
    fn bucket_streamer(&self, rank: u64, threads: u64) -> impl Iterator<Item = Vec<Part>> {
        let own = share(&(0..self.model.file_bytes()), rank, self.ranks, 1);
        (0..threads).map(move |thread| {
            let starts = own.clone().step_by(STREAMER_BATCH_BYTES as usize);
            let batches = starts.map(|start| start..own.end.min(start + STREAMER_BATCH_BYTES));
            batches
                .flat_map(|batch| {
                    self.parts_of(share(&batch, thread, threads, 1), 1, STREAMER_READ_BYTES)
                })
                .collect()
        })
    }

    /// The lanes divide the bytes and the reads in flight.
    fn direct(&self, requests: u64) -> Vec<Lane> {
        let unit = DIRECT_READ_BYTES[usize::from(self.is_bucket)];
        let count = requests.div_ceil(DIRECT_DEPTH);
        let whole = self.padded(unit);
        let lane = |nth| {
            let parts = self.parts_of(share(&whole, nth, count, unit), unit, unit);
            // A small model needs no buffers for reads that it never makes.
            let most_reads = parts.iter().map(|part| length(&part.range).div_ceil(unit)).max();
            let depth = length(&share(&(0..requests), nth, count, 1)).min(most_reads.unwrap_or(1));
            Lane { depth, ..Lane::awaited(parts) }
        };
        (0..count).map(lane).collect()
    }
}

/// A mapped or prefetched file says so behind its name, which `resolve` takes off again.
pub fn name_of(lane: &Lane, part: &Part, model: &Model) -> String {
    let name = &model.shards[part.shard].name;
    match part.view_of {
        Some(rank) => format!("{name} (rank {rank})"),
        None if lane.is_awaited => name.clone(),
        None => format!("{name}{PREFETCHED}"),
    }
}

/// Gives the file of a part's name, and for a mapped one the rank's slices in the order of their names.
pub fn resolve(name: &[u8], (model, ranks): (&Arc<Model>, u64), root: &Path) -> (PathBuf, Reading) {
    let name = String::from_utf8_lossy(name);
    if let Some(file) = name.strip_suffix(PREFETCHED) {
        return (root.join(file), Reading::IntoCache);
    }
    let mapped = || {
        let (file, rank) = name.strip_suffix(')')?.rsplit_once(" (rank ")?;
        Some((model.shards.iter().position(|shard| shard.name == file)?, rank.parse().ok()?))
    };
    let Some((place, rank)) = mapped() else { return (root.join(&*name), Reading::ByCalls) };
    let shard = &model.shards[place];
    let shared = model.clone();
    let pieces = (0..shard.header.tensors.len()).flat_map(move |tensor| {
        let (first, stride, count) =
            shared.slice(&shared.shards[place].header.tensors[tensor], rank, ranks);
        let count = if first.is_empty() { 0 } else { count };
        (0..count).map(move |run| first.start + run * stride..first.end + run * stride)
    });
    let view = Box::new(std::iter::once(0..shard.header.bytes).chain(pieces));
    (root.join(&shard.name), Reading::Mapped(view))
}
