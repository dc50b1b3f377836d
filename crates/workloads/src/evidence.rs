//! Holds feedbench's count of bytes against the kernel's, and warns where they part.
//!
//! A counter that may miss some of the storage's traffic can confirm a run, and never convicts one.

use crate::Session;
use crate::site::Site;
use feedbench_core::record::Evidence;
use feedbench_core::stats::ratio;
use feedbench_core::units::show_size;
use feedbench_host::mounts::{Backing, Filesystem};
use feedbench_host::page_cache;
use feedbench_host::traffic::{Bytes, Meter};
use feedbench_io::reactor::{Tally, Totals};
use feedbench_plan::IoMode;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Below this share of the bytes read, the storage did not do the work that was credited to it.
const LEAST_SHARE_FROM_STORAGE: f64 = 0.95;
/// Of files that were evicted; less than this in the page cache cannot move a figure.
pub const HARMLESS_CACHED_SHARE: f64 = 0.01;
/// So many of a run's files are looked for in the page cache.
pub const FILES_SAMPLED: usize = 8;

/// Returns true if the filesystem is in memory.
pub fn warn_if_in_memory(filesystem: &Filesystem, session: &mut Session) -> bool {
    let kind = &filesystem.mount.filesystem;
    let is_in_memory = filesystem.backing() == Backing::Memory;
    if is_in_memory {
        session.warn("memory_filesystem", format!("{kind} is this host's memory, not storage."));
    }
    is_in_memory
}

/// Where reads are known to have come from. The worst of several is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Origin {
    Storage,
    Unknown,
    /// This host's memory, in part at least.
    Cache,
}

impl Origin {
    pub fn is_cold(self) -> Option<bool> {
        (self != Self::Unknown).then_some(self == Self::Storage)
    }
}

/// What is known of some of the files in the page cache.
#[derive(Default)]
enum Residency {
    #[default]
    Unknown,
    /// The share that was there before buffered reads began, which they then found.
    Before(f64),
    /// Direct reads should leave these files out of it, which is looked at afterwards.
    After(Vec<PathBuf>),
}

fn cached_share(files: &[PathBuf]) -> Option<f64> {
    let mut cached = 0;
    let mut all = 0;
    for path in files {
        let file = std::fs::File::open(path).ok()?;
        cached += page_cache::cached_bytes(&file)?;
        all += file.metadata().ok()?.len();
    }
    ratio(cached as f64, all as f64)
}

/// Reads the kernel's counters before and after a stretch of work.
#[derive(Default)]
pub struct Witness {
    meter: Option<Meter>,
    /// What chores read meanwhile, which must not vouch for the measured reads.
    chores_read_bytes: u64,
    residency: Residency,
}

impl Witness {
    pub fn start(site: &Site) -> Self {
        Self::of(if site.is_bucket() {
            Meter::of_network()
        } else {
            Meter::start(site.filesystems())
        })
    }

    /// For when other filesystems may have been mounted since the site was opened.
    pub fn start_afresh(site: &Site) -> Self {
        if site.is_bucket() {
            return Self::start(site);
        }
        let found: Result<Vec<_>, _> =
            site.roots().iter().map(|root| Filesystem::holding(root)).collect();
        Self::of(found.ok().and_then(|all| Meter::start(&all)))
    }

    pub fn of(meter: Option<Meter>) -> Self {
        Self { meter, ..Self::default() }
    }

    fn sees_all_traffic(&self) -> bool {
        self.meter.as_ref().is_some_and(Meter::sees_all_traffic)
    }

    /// Where no counter settles the matter, also looks for some of the files in the page cache.
    /// `will_be_evicted` says that the workload evicts them before it reads.
    pub fn watching(mut self, files: Vec<PathBuf>, mode: IoMode, will_be_evicted: bool) -> Self {
        if self.sees_all_traffic() {
            return self;
        }
        self.residency = match mode {
            IoMode::Direct => Residency::After(files),
            IoMode::Buffered => {
                if will_be_evicted {
                    files.iter().for_each(|path| drop(page_cache::evict(path)));
                }
                cached_share(&files).map_or(Residency::Unknown, Residency::Before)
            }
        };
        self
    }

    /// Does untimed work whose reads are not to be counted.
    pub fn leaving_out<T>(&mut self, chore: impl FnOnce() -> T) -> T {
        let before = self.moved();
        let outcome = chore();
        if let (Some(before), Some(after)) = (before, self.moved()) {
            self.chores_read_bytes += after.read.saturating_sub(before.read);
        }
        outcome
    }

    fn moved(&self) -> Option<Bytes> {
        let moved = self.meter.as_ref()?.moved()?;
        Some(Bytes { read: moved.read.saturating_sub(self.chores_read_bytes), ..moved })
    }

    /// For work without a site. `own` are this host's, and `all` those of all hosts.
    pub fn testify_to_transfers(
        &self,
        whose: &str,
        own: Totals,
        all: Totals,
        session: &mut Session,
    ) {
        if all.written_bytes > 0 {
            let seen = self.moved().map(|bytes| bytes.written);
            self.record(&format!("{whose}writes"), all.written_bytes, seen, None, session);
        }
        if all.read_bytes > 0 {
            let reads = self.reads(own.read_bytes);
            self.record(
                &format!("{whose}reads"),
                all.read_bytes,
                reads.seen,
                reads.cached,
                session,
            );
            self.judge(&reads, "this storage", session);
        }
    }

    /// Records the sum over all hosts of what their kernels saw.
    fn record(
        &self,
        subject: &str,
        counted_bytes: u64,
        seen: Option<u64>,
        cached_share: Option<f64>,
        session: &mut Session,
    ) {
        let (kernel_bytes, cached_share) = session.combine((seen, cached_share), |all, more| {
            all.0 = all.0.zip(more.0).map(|(a, b)| a + b);
            all.1 = all.1.zip(more.1).map(|(a, b)| a.max(b));
        });
        let meter = self.meter.as_ref().filter(|_| kernel_bytes.is_some());
        session.record.evidence.push(Evidence {
            subject: subject.into(),
            source: meter.map_or("unverified", Meter::source).into(),
            counted_bytes,
            kernel_bytes,
            page_cache_percent: cached_share.map(|share| 100.0 * share),
        });
    }

    pub fn testify_to_writes(&self, subject: &str, tally: &Tally, session: &mut Session) {
        let seen = self.moved().map(|bytes| bytes.written);
        self.record(subject, tally.totals.written_bytes, seen, None, session);
    }

    pub fn testify_to_reads(
        &self,
        subject: &str,
        tally: &Tally,
        site: &Site,
        session: &mut Session,
    ) -> Origin {
        // Each host is judged by itself, or one that read from its cache would vanish in the sum.
        let reads = self.reads(tally.totals.read_bytes - tally.read_elsewhere_bytes);
        self.record(subject, tally.totals.read_bytes, reads.seen, reads.cached, session);
        let origin = match site.filesystems().first() {
            None if site.is_bucket() => Origin::Storage,
            None => Origin::Unknown,
            Some(filesystem) if warn_if_in_memory(filesystem, session) => Origin::Cache,
            Some(filesystem) => {
                if shows_holes(tally, Some(filesystem), site.holds_generated_data) {
                    warn_of_holes(tally, session);
                }
                self.judge(&reads, &filesystem.mount.filesystem, session)
            }
        };
        session.combine(origin, |worst, more| *worst = more.max(*worst))
    }

    fn reads(&self, counted: u64) -> Reads {
        let seen = self.moved().map(|bytes| bytes.read);
        let cached = match &self.residency {
            Residency::Unknown => None,
            Residency::Before(share) => Some(*share),
            Residency::After(files) => cached_share(files),
        };
        Reads { counted, seen, cached }
    }

    fn judge(&self, reads: &Reads, kind: &str, session: &mut Session) -> Origin {
        let is_buffered = matches!(self.residency, Residency::Before(_));
        let (origin, warning) = reads.judge(self.sees_all_traffic(), is_buffered, kind);
        match (origin, warning) {
            (_, None) => {}
            (Origin::Cache, Some(message)) => session.warn("page_cache", message),
            (_, Some(message)) => session.warn("unverified", message),
        }
        origin
    }
}

/// One host's reads, and what its kernel knows of them.
struct Reads {
    counted: u64,
    seen: Option<u64>,
    /// The share of the sampled files that was in the page cache.
    cached: Option<f64>,
}

impl Reads {
    /// Returns their origin, and a warning unless that is the storage.
    fn judge(&self, sees_all: bool, is_buffered: bool, kind: &str) -> (Origin, Option<String>) {
        if self
            .seen
            .is_some_and(|seen| seen as f64 >= self.counted as f64 * LEAST_SHARE_FROM_STORAGE)
        {
            return (Origin::Storage, None);
        }
        let counted = show_size(self.counted as f64);
        let seen = self.seen.map(|bytes| show_size(bytes as f64));
        if let Some(seen) = seen.as_ref().filter(|_| sees_all) {
            let message = format!(
                "The kernel saw only {seen} of the {counted} read come from the storage. The \
                 rest came from the page cache or from holes, which flatters the result; use \
                 --io-mode direct and fully written files."
            );
            return (Origin::Cache, Some(message));
        }
        let is_notable = |share: &f64| *share > 1.0 - LEAST_SHARE_FROM_STORAGE;
        if let Some(share) = self.cached.filter(|share| is_buffered && is_notable(share)) {
            let message = format!(
                "The page cache held {:.0}% of the files looked at before they were read, which \
                 flatters the result; use --io-mode direct.",
                100.0 * share
            );
            return (Origin::Cache, Some(message));
        }
        let counter = match seen {
            Some(seen) => format!(
                "The network counters saw {seen} for the {counted} read, and may not see all \
                 traffic of {kind}."
            ),
            None => format!("The kernel has no byte counter for {kind}."),
        };
        let doubt = match self.cached.is_some_and(|share| !is_notable(&share)) {
            true => {
                "The files looked at were not in the page cache, but a cache of the filesystem's \
                 own on this host cannot be ruled out."
            }
            false => "A cache on this host cannot be ruled out.",
        };
        let advice = "Compare the bytes read with the storage's own counters.";
        (Origin::Unknown, Some(format!("{counter} {doubt} {advice}")))
    }
}

/// A server may state a file's blocks late or not at all, which says nothing against files that
/// feedbench filled itself.
pub fn shows_holes(tally: &Tally, filesystem: Option<&Filesystem>, is_generated: bool) -> bool {
    tally.sparse_files > 0 && !(is_generated && filesystem.is_some_and(Filesystem::may_be_remote))
}

fn warn_of_holes(tally: &Tally, session: &mut Session) {
    let share = 100.0 * tally.sparse_files as f64 / tally.open.count() as f64;
    let message = format!(
        "{share:.1}% of the files read take less space than their size. Holes and compressed data \
         are read without the storage's full work; use real, incompressible data."
    );
    session.warn("holes", message);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_counter_of_all_traffic_or_the_page_cache_itself_convicts() {
        for (seen, sees_all, cached, is_buffered, due) in [
            (Some(95), true, None, false, Origin::Storage),
            (Some(94), true, None, false, Origin::Cache),
            (Some(95), false, Some(1.0), true, Origin::Storage),
            // As on WEKA, whose traffic bypasses the kernel.
            (Some(0), false, None, false, Origin::Unknown),
            (Some(0), false, Some(0.0), true, Origin::Unknown),
            (Some(0), false, Some(0.5), true, Origin::Cache),
            // Direct reads pass by what another program left in the page cache.
            (Some(0), false, Some(1.0), false, Origin::Unknown),
            (None, false, None, false, Origin::Unknown),
        ] {
            let (origin, warning) =
                Reads { counted: 100, seen, cached }.judge(sees_all, is_buffered, "wekafs");
            assert_eq!(origin, due, "{seen:?} {sees_all} {cached:?} {is_buffered}");
            assert_eq!(warning.is_none(), due == Origin::Storage);
        }
    }
}
