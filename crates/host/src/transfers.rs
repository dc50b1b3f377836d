//! The kernel's count of the transfers that reached a storage. It splits large requests and joins
//! buffered ones, so its count is not feedbench's.

use crate::procfs;
use serde::{Deserialize, Serialize};

/// `/sys/block/*/stat` counts in these, whatever the device's sector size.
const STAT_SECTOR_BYTES: u64 = 512;

/// The transfers in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfers {
    pub count: u64,
    pub bytes: u64,
    /// On NFS, the summed time for which they waited to be sent.
    pub queue_milliseconds: u64,
    /// On NFS, the summed time from sending them until their answers came.
    pub round_trip_milliseconds: u64,
}

impl Transfers {
    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            count: operation(self.count, other.count),
            bytes: operation(self.bytes, other.bytes),
            queue_milliseconds: operation(self.queue_milliseconds, other.queue_milliseconds),
            round_trip_milliseconds: operation(
                self.round_trip_milliseconds,
                other.round_trip_milliseconds,
            ),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}

/// Returns the reads and the writes. Requests that the kernel merged count singly, as they do
/// against a cgroup's limit.
pub(crate) fn parse_block_stat(text: &str) -> Option<[Transfers; 2]> {
    let numbers = procfs::numbers(text);
    let from = |first: usize| {
        let [completed, merged, sectors] = *numbers.get(first..)?.first_chunk()?;
        let bytes = sectors * STAT_SECTOR_BYTES;
        Some(Transfers { count: completed + merged, bytes, ..Transfers::default() })
    };
    Some([from(0)?, from(4)?])
}

/// The figures of each kind of call: calls, transmissions, time-outs, bytes sent and received, and
/// milliseconds in the queue, of round trips and in all.
fn nfs_calls_by_kind(section: &str) -> impl Iterator<Item = (&str, Vec<u64>)> {
    let table = section.split_once("per-op statistics").map_or("", |(_, table)| table);
    let rows = table.lines().filter_map(|line| line.split_once(':'));
    rows.map(|(kind, figures)| (kind.trim(), procfs::numbers(figures)))
}

/// The calls of every kind in one mount's section of `mountstats`.
pub(crate) fn count_nfs_calls(section: &str) -> u64 {
    nfs_calls_by_kind(section).filter_map(|(_, figures)| figures.first().copied()).sum()
}

/// Returns the reads and the writes in one mount's section of `mountstats`. The fifth and sixth
/// figures of `bytes:` are what those calls moved.
pub(crate) fn parse_nfs(section: &str) -> Option<[Transfers; 2]> {
    let line = section.lines().find(|line| line.trim_start().starts_with("bytes:"))?;
    let [_, _, _, _, read, written, ..] = procfs::numbers(line)[..] else { return None };
    let of = |bytes: u64, kinds: &[&str]| {
        let rows = nfs_calls_by_kind(section).filter(|(kind, _)| kinds.contains(kind));
        let calls = rows.filter_map(|(_, figures)| {
            let [count, _, _, _, _, queue_milliseconds, round_trip_milliseconds] =
                *figures.first_chunk()?;
            Some(Transfers { count, bytes: 0, queue_milliseconds, round_trip_milliseconds })
        });
        calls.fold(Transfers { bytes, ..Transfers::default() }, Transfers::plus)
    };
    Some([of(read, &["READ", "READ_PLUS"]), of(written, &["WRITE"])])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_block_requests_count_singly() {
        let [reads, writes] = parse_block_stat("  10 0 2048 5 20 1 4096 7 0 9 12\n").unwrap();
        assert_eq!((reads.count, reads.bytes), (10, 1 << 20));
        assert_eq!((writes.count, writes.bytes), (21, 2 << 20));
    }

    #[test]
    fn nfs_tells_the_queue_from_the_round_trip() {
        let section = "\tbytes:\t900 800 0 0 500 600 1 1\n\txprt:\ttcp 1 2\n\tper-op statistics\n\
                       \t        READ: 4 4 0 80 900 30 8 40 0\n\
                       \t       WRITE: 2 2 0 700 40 1 6 8 0\n\
                       \t     READDIR: 7 7 0 1 1 1 1 1 0\n\
                       \t   READ_PLUS: 1 1 0 20 100 3 2 6 0\n";
        let [reads, writes] = parse_nfs(section).unwrap();
        let due =
            Transfers { count: 5, bytes: 500, queue_milliseconds: 33, round_trip_milliseconds: 10 };
        assert_eq!((reads, writes.count, count_nfs_calls(section)), (due, 2, 14));
    }
}
