//! Holds feedbench's count of bytes against the kernel's, and warns where they part.
//!
//! A counter that may miss some of the storage's traffic can confirm a run, and never convicts one.

use crate::Job;
use crate::signs::Watched;
use crate::site::Site;
use feedbench_core::record::{Code, Evidence, Warning};
use feedbench_core::stats::ratio;
use feedbench_core::units::show_size;
use feedbench_host::mounts::{Backing, Filesystem};
use feedbench_host::page_cache;
use feedbench_host::traffic::{Bytes, Meter};
use feedbench_io::reactor::{Tally, Totals};
use feedbench_plan::IoMode;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

/// Below this share of the bytes moved, the storage did not do the work that was credited to it.
const LEAST_SHARE_FROM_STORAGE: f64 = 0.95;
/// Of files that were evicted; less than this in the page cache cannot move a figure.
pub const HARMLESS_CACHED_SHARE: f64 = 0.01;
/// So many of a run's files are looked for in the page cache.
pub const FILES_SAMPLED: usize = 8;

/// Returns true if the filesystem is in memory.
pub fn warn_if_in_memory(filesystem: &Filesystem, job: &mut Job) -> bool {
    let kind = &filesystem.mount.filesystem;
    let is_in_memory = filesystem.backing() == Backing::Memory;
    if is_in_memory {
        job.warn(Code::MemoryFilesystem, format!("{kind} is this host's memory, not storage."));
    }
    is_in_memory
}

/// Where bytes are known to have come from, or gone to. The worst of several is the greatest.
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

/// What lies under the work, as far as the kernel can tell of it.
#[derive(Default)]
enum Medium {
    /// No data moves, or it passes the kernel by. Nothing is recorded.
    #[default]
    Unseen,
    /// There is no cache of this host's between feedbench and the bucket.
    Bucket,
    /// Block devices, or files on these filesystems.
    Kernel(Vec<Filesystem>),
}

/// The kernel's counters of a storage, as they stood before a stretch of work.
#[derive(Default)]
pub struct Meters {
    medium: Medium,
    meter: Option<Arc<Meter>>,
    /// What chores read meanwhile, which must not vouch for the measured reads.
    chores_read_bytes: u64,
    residency: Residency,
    /// True if feedbench wrote every byte of the files, so that they have no holes.
    pub holds_generated_data: bool,
}

impl Meters {
    pub fn of_site(site: &Site) -> Self {
        let meters = match site.root() {
            None => Self::default(),
            Some(_) if site.is_bucket() => Self {
                medium: Medium::Bucket,
                meter: Meter::of_network().map(Arc::new),
                ..Self::default()
            },
            Some(_) => Self::of_filesystems(site.filesystems().to_vec()),
        };
        Self { holds_generated_data: site.holds_generated_data, ..meters }
    }

    pub fn of_filesystems(filesystems: Vec<Filesystem>) -> Self {
        let meter = Meter::start(&filesystems).map(Arc::new);
        Self { medium: Medium::Kernel(filesystems), meter, ..Self::default() }
    }

    /// By the kernel's names.
    pub fn of_block_devices(names: &[&str]) -> Self {
        let meter = Meter::of_block_devices(names).map(Arc::new);
        Self { medium: Medium::Kernel(Vec::new()), meter, ..Self::default() }
    }

    pub(crate) fn watched(&self) -> Watched {
        let is_remote = match &self.medium {
            Medium::Unseen => false,
            Medium::Bucket => true,
            Medium::Kernel(filesystems) => filesystems
                .iter()
                .any(|found| matches!(found.backing(), Backing::Network | Backing::Fuse)),
        };
        Watched { meter: self.meter.clone(), is_remote }
    }

    fn sees_all_traffic(&self) -> bool {
        self.meter.as_deref().is_some_and(Meter::sees_all_traffic)
    }

    /// Where no counter settles the matter, also looks for some of the files in the page cache.
    /// `will_be_evicted` says that the workload evicts them before it reads.
    pub fn watching(mut self, files: Vec<PathBuf>, mode: IoMode, will_be_evicted: bool) -> Self {
        if self.sees_all_traffic() || !matches!(self.medium, Medium::Kernel(_)) {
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
    pub(crate) fn leaving_out<T>(&mut self, chore: impl FnOnce() -> T) -> T {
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

    /// Records the evidence of all hosts, and returns the worst origin of any host's reads and
    /// writes. `own` is what this host moved. Writes that were cut short are not judged, since they
    /// were not synced.
    pub(crate) fn check(
        &self,
        subject: &str,
        own: Totals,
        tally: &Tally,
        is_complete: bool,
        job: &mut Job,
    ) -> [Origin; 2] {
        let seen = self.moved();
        let all = job.all_reduce(own, |all, more| *all = all.plus(more));
        // Each host is judged by itself, or one that used its cache would vanish in the sum.
        let mut origins = [Origin::Storage; 2];
        if all.written_bytes > 0 {
            let seen = seen.map(|bytes| bytes.written);
            let writes = Transfers { counted: own.written_bytes, seen, cached: None };
            self.record(&label(subject, "writes"), all.written_bytes, &writes, job);
            if is_complete {
                let judge = |kind: &str| writes.judge_writes(self.sees_all_traffic(), kind);
                origins[1] = self.judge(subject, judge, job);
            }
        }
        if all.read_bytes > 0 {
            let cached = match &self.residency {
                Residency::Unknown => None,
                Residency::Before(share) => Some(*share),
                Residency::After(files) => cached_share(files),
            };
            let seen = seen.map(|bytes| bytes.read);
            let reads = Transfers { counted: own.read_bytes, seen, cached };
            self.record(&label(subject, "reads"), all.read_bytes, &reads, job);
            let is_buffered = matches!(self.residency, Residency::Before(_));
            let judge = |kind: &str| reads.judge_reads(self.sees_all_traffic(), is_buffered, kind);
            origins[0] = self.judge(subject, judge, job);
            self.check_holes(subject, tally, job);
        }
        job.all_reduce(origins, |worst, more| *worst = [0, 1].map(|it| more[it].max(worst[it])))
    }

    /// Adds the sum over all hosts to what the record has under this label.
    fn record(&self, label: &str, counted_bytes: u64, own: &Transfers, job: &mut Job) {
        let add = |all: Option<u64>, more: Option<u64>| all.zip(more).map(|(a, b)| a + b);
        let (kernel_bytes, cached_share) = job.all_reduce((own.seen, own.cached), |all, more| {
            all.0 = add(all.0, more.0);
            all.1 = all.1.zip(more.1).map(|(a, b)| a.max(b));
        });
        if matches!(self.medium, Medium::Unseen) {
            return;
        }
        let evidence = &mut job.record.evidence;
        if let Some(earlier) = evidence.iter_mut().find(|earlier| earlier.subject == label) {
            earlier.counted_bytes += counted_bytes;
            earlier.kernel_bytes = add(earlier.kernel_bytes, kernel_bytes);
            return;
        }
        let meter = self.meter.as_deref().filter(|_| kernel_bytes.is_some());
        evidence.push(Evidence {
            subject: label.into(),
            source: meter.map_or("unverified", Meter::source).into(),
            counted_bytes,
            kernel_bytes,
            page_cache_percent: cached_share.map(|share| 100.0 * share),
        });
    }

    /// `by_counter` gets the storage's kind, and returns a warning unless the counter confirms.
    fn judge(
        &self,
        subject: &str,
        by_counter: impl Fn(&str) -> Option<Warning>,
        job: &mut Job,
    ) -> Origin {
        let filesystems = match &self.medium {
            Medium::Unseen => return Origin::Unknown,
            Medium::Bucket => return Origin::Storage,
            Medium::Kernel(filesystems) => filesystems,
        };
        if filesystems.iter().any(|filesystem| warn_if_in_memory(filesystem, job)) {
            return Origin::Cache;
        }
        let kind = filesystems.first().map_or("this storage", |found| &found.mount.filesystem);
        let beside_others = || {
            let message = "Other jobs ran at the same time, so the kernel's counters cannot confirm this one's bytes.";
            job.has_busy_neighbours().then(|| Warning::new(Code::Unverified, message))
        };
        let Some(warning) = by_counter(kind).or_else(beside_others) else { return Origin::Storage };
        let origin = if warning.code == Code::Unverified { Origin::Unknown } else { Origin::Cache };
        job.warn_once(warning.about(subject));
        origin
    }

    fn check_holes(&self, subject: &str, tally: &Tally, job: &mut Job) {
        let Medium::Kernel(filesystems) = &self.medium else { return };
        // A server may state a file's blocks late or not at all, which says nothing against files
        // that feedbench filled itself.
        let is_misled =
            self.holds_generated_data && filesystems.iter().any(Filesystem::may_be_remote);
        if tally.sparse_files == 0 || is_misled {
            return;
        }
        let share = 100.0 * tally.sparse_files as f64 / tally.open.count() as f64;
        let message = format!(
            "{share:.1}% of the files read take less space than their size. Holes and compressed \
             data are read without the storage's full work; use real, incompressible data."
        );
        job.warn_once(Warning::new(Code::Holes, message).about(subject));
    }
}

/// The name of a subject's reads or writes, such as `option 1 reads`.
fn label(subject: &str, direction: &str) -> String {
    format!("{} {direction}", subject.trim_end_matches(direction).trim_end()).trim_start().into()
}

/// One host's reads or writes, and what its kernel knows of them.
struct Transfers {
    counted: u64,
    seen: Option<u64>,
    /// The share of the sampled files that was in the page cache.
    cached: Option<f64>,
}

impl Transfers {
    fn is_confirmed(&self) -> bool {
        self.seen.is_some_and(|seen| seen as f64 >= self.counted as f64 * LEAST_SHARE_FROM_STORAGE)
    }

    /// What the kernel saw, beside what was counted.
    fn sizes(&self) -> Option<[String; 2]> {
        Some([self.seen?, self.counted].map(|bytes| show_size(bytes as f64)))
    }

    fn judge_writes(&self, sees_all: bool, kind: &str) -> Option<Warning> {
        if self.is_confirmed() {
            return None;
        }
        let Some([seen, counted]) = self.sizes().filter(|_| sees_all) else {
            return Some(self.unverified("written", kind));
        };
        let message = format!(
            "The kernel saw only {seen} of the {counted} written reach the storage. The rest stayed \
             in this host's memory, so the rate is not the storage's; use --io-mode direct, on a \
             mount that honours fsync."
        );
        Some(Warning::new(Code::WriteCache, message))
    }

    fn judge_reads(&self, sees_all: bool, is_buffered: bool, kind: &str) -> Option<Warning> {
        if self.is_confirmed() {
            return None;
        }
        if let Some([seen, counted]) = self.sizes().filter(|_| sees_all) {
            let message = format!(
                "The kernel saw only {seen} of the {counted} read come from the storage. The \
                 rest came from the page cache or from holes, which inflates the result. Use \
                 fully written files that no other process has mapped, and --io-mode direct where \
                 the command takes it."
            );
            return Some(Warning::new(Code::PageCache, message));
        }
        let Some(share) = self.cached.filter(|_| is_buffered && self.was_cached() == Some(true))
        else {
            return Some(self.unverified("read", kind));
        };
        let message = format!(
            "The page cache held {:.0}% of the sampled files before they were read, which inflates the result; use --io-mode direct.",
            100.0 * share
        );
        Some(Warning::new(Code::PageCache, message))
    }

    fn was_cached(&self) -> Option<bool> {
        self.cached.map(|share| share > 1.0 - LEAST_SHARE_FROM_STORAGE)
    }

    fn unverified(&self, verb: &str, kind: &str) -> Warning {
        let counter = match self.sizes() {
            Some([seen, counted]) => format!(
                "The network counters saw {seen} for the {counted} {verb}, and may not see all \
                 traffic of {kind}."
            ),
            None => format!("The kernel has no byte counter for {kind}."),
        };
        let doubt = match self.was_cached() {
            Some(false) => {
                "The sampled files were not in the page cache, but a cache of the filesystem's \
                 own on this host cannot be ruled out."
            }
            _ => "A cache on this host cannot be ruled out.",
        };
        let advice = format!("Compare the bytes {verb} with the storage's own counters.");
        Warning::new(Code::Unverified, format!("{counter} {doubt} {advice}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_counter_of_all_traffic_or_the_page_cache_itself_convicts() {
        for (seen, sees_all, cached, is_buffered, due) in [
            (Some(95), true, None, false, None),
            (Some(94), true, None, false, Some(Code::PageCache)),
            (Some(95), false, Some(1.0), true, None),
            // As on WEKA, whose traffic bypasses the kernel.
            (Some(0), false, None, false, Some(Code::Unverified)),
            (Some(0), false, Some(0.0), true, Some(Code::Unverified)),
            (Some(0), false, Some(0.5), true, Some(Code::PageCache)),
            // Direct reads pass by what another program left in the page cache.
            (Some(0), false, Some(1.0), false, Some(Code::Unverified)),
            (None, false, None, false, Some(Code::Unverified)),
        ] {
            let warning = Transfers { counted: 100, seen, cached }.judge_reads(
                sees_all,
                is_buffered,
                "wekafs",
            );
            assert_eq!(
                warning.map(|it| it.code),
                due,
                "{seen:?} {sees_all} {cached:?} {is_buffered}"
            );
        }
    }

    #[test]
    fn writes_are_judged_as_reads_are() {
        let code = |seen, sees_all| {
            Transfers { counted: 100, seen, cached: None }
                .judge_writes(sees_all, "xfs")
                .map(|it| it.code)
        };
        assert_eq!(code(Some(95), true), None);
        assert_eq!(code(Some(94), true), Some(Code::WriteCache));
        assert_eq!(code(Some(94), false), Some(Code::Unverified));
    }
}
