//! Holds feedbench's count of bytes against the kernel's, and warns where they part.

use crate::Session;
use crate::site::Site;
use feedbench_core::record::Evidence;
use feedbench_core::units::show_size;
use feedbench_host::mounts::{Backing, Filesystem};
use feedbench_host::traffic::{Bytes, Meter};
use feedbench_io::reactor::{Tally, Totals};

/// Below this share of the bytes read, the storage did not do the work that was credited to it.
const LEAST_SHARE_FROM_STORAGE: f64 = 0.95;
/// Of files that were evicted; less than this in the page cache cannot move a figure.
pub const HARMLESS_CACHED_SHARE: f64 = 0.01;

/// Returns whether it is.
pub fn warn_if_in_memory(filesystem: &Filesystem, session: &mut Session) -> bool {
    let (kind, is_in_memory) =
        (&filesystem.mount.filesystem, filesystem.backing() == Backing::Memory);
    if is_in_memory {
        session.warn("memory_filesystem", format!("{kind} is this host's memory, not storage."));
    }
    is_in_memory
}

/// Reads the kernel's counters before and after a stretch of work.
pub struct Witness(Option<Meter>);

impl Witness {
    pub fn start(site: &Site) -> Self {
        Self(if site.is_bucket() { Meter::of_network() } else { Meter::start(site.filesystems()) })
    }

    /// For when other filesystems may have been mounted since the site was opened.
    pub fn start_afresh(site: &Site) -> Self {
        let found: Result<Vec<_>, _> =
            site.roots().iter().map(|root| Filesystem::holding(root)).collect();
        if site.is_bucket() {
            Self::start(site)
        } else {
            Self(found.ok().and_then(|all| Meter::start(&all)))
        }
    }

    pub fn of(meter: Option<Meter>) -> Self {
        Self(meter)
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
            self.record(
                &format!("{whose}writes"),
                all.written_bytes,
                |bytes| bytes.written,
                session,
            );
        }
        if all.read_bytes > 0 {
            let seen =
                self.record(&format!("{whose}reads"), all.read_bytes, |bytes| bytes.read, session);
            Self::compare(seen, own.read_bytes, "this storage", session);
        }
    }

    pub fn is_counting(&self) -> bool {
        self.0.is_some()
    }

    /// Records the sum over all hosts, and returns what this one's kernel saw.
    fn record(
        &self,
        subject: &str,
        counted_bytes: u64,
        pick: fn(Bytes) -> u64,
        session: &mut Session,
    ) -> Option<u64> {
        let seen = self.0.as_ref().and_then(|meter| Some((meter.source(), pick(meter.moved()?))));
        let sum =
            |all: &mut Option<u64>, more: Option<u64>| *all = all.zip(more).map(|(a, b)| a + b);
        let kernel_bytes = session.combine(seen.map(|seen| seen.1), sum);
        let source =
            seen.filter(|_| kernel_bytes.is_some()).map_or("unverified", |seen| seen.0).into();
        let subject = subject.into();
        session.record.evidence.push(Evidence { subject, source, counted_bytes, kernel_bytes });
        seen.map(|seen| seen.1)
    }

    pub fn testify_to_writes(&self, subject: &str, tally: &Tally, session: &mut Session) {
        self.record(subject, tally.totals.written_bytes, |bytes| bytes.written, session);
    }

    /// Returns whether the reads are known to have been flattered.
    pub fn testify_to_reads(
        &self,
        subject: &str,
        tally: &Tally,
        site: &Site,
        session: &mut Session,
    ) -> bool {
        let seen = self.record(subject, tally.totals.read_bytes, |bytes| bytes.read, session);
        let flattered = Self::judge_reads(seen, tally, site, session);
        session.combine(flattered, |any, more| *any |= more)
    }

    /// Each host by itself, or one that read from its cache would vanish in the sum.
    fn judge_reads(seen: Option<u64>, tally: &Tally, site: &Site, session: &mut Session) -> bool {
        let counted = tally.totals.read_bytes - tally.read_elsewhere_bytes;
        let Some(filesystem) = site.filesystems().first() else { return false };
        let kind = &filesystem.mount.filesystem;
        if warn_if_in_memory(filesystem, session) {
            return true;
        }
        if tally.sparse_files > 0 {
            let share = 100.0 * tally.sparse_files as f64 / tally.open.count() as f64;
            let message = format!(
                "{share:.1}% of the files read take less space than their size. Holes and compressed data are read \
                 without the storage's full work; use real, incompressible data."
            );
            session.warn("holes", message);
        }
        Self::compare(seen, counted, kind, session)
    }

    /// Returns whether too little of what was read came from the storage.
    fn compare(seen: Option<u64>, counted: u64, kind: &str, session: &mut Session) -> bool {
        match seen {
            Some(seen) if (seen as f64) < counted as f64 * LEAST_SHARE_FROM_STORAGE => {
                let [seen, counted] = [seen, counted].map(|bytes| show_size(bytes as f64));
                let message = format!(
                    "The kernel saw only {seen} of the {counted} read come from the storage. The \
                     rest came from the page cache or from holes, which flatters the result; use \
                     --io-mode direct and fully written files."
                );
                session.warn("page_cache", message);
                true
            }
            Some(_) => false,
            None => {
                let message = format!(
                    "The kernel has no byte counter for {kind}, so a cache on this host cannot be \
                     ruled out. Compare the bytes read with the storage's own counters."
                );
                session.warn("unverified", message);
                false
            }
        }
    }
}
