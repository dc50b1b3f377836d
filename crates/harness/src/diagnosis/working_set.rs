//! Probes of a small working set against the whole, which find a cache below this host.

use super::Finding;
use super::concurrency::{Ladder, Rung};
use super::lab::Lab;
use super::rig::{Point, Setting, WorkingSet};
use feedbench_core::Result;
use feedbench_core::record::{Cause, Change};
use feedbench_core::units::{show_rate, show_size};

/// A working set that is read this many times as fast as another lies in a faster tier.
const CLIFF: f64 = 1.5;
/// Each working set is this many times the one before.
const STEP: u64 = 4;
const SIZES: u32 = 3;

/// Where the work lay, seen from the size at which a cache stops holding the working set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Fast,
    Slow,
    Unknown,
}

/// A client also remembers the names in a small working set. That shortens only the opens, so the
/// reads themselves must be faster too.
fn is_beyond_a_cliff(fast: &Point, slow: &Point) -> bool {
    fast.bytes_per_second >= CLIFF * slow.bytes_per_second
        && CLIFF * fast.request_seconds <= slow.request_seconds
}

impl Lab<'_> {
    /// Adds what it learns to `found`, which it replaces if the work rested on the cache.
    pub fn look_for_a_cache(&mut self, ladder: &Ladder, found: &mut Finding) -> Result<Side> {
        let used = self.shape.used_bytes;
        if used == 0 {
            return Ok(Side::Unknown);
        }
        let base = ladder.within(self.usual.depth);
        let whole = base.point.bytes_per_second;
        let own = self.run.bytes_per_second;
        if let Some(unused) = self.try_unused(base.setting, whole)?
            && own >= CLIFF * unused.bytes_per_second
            && is_beyond_a_cliff(&base.point, &unused)
        {
            let evidence = format!(
                "The {} that the workload read repeatedly came at {}, and the {} that it never read came at {}.",
                show_size(used as f64),
                show_rate(whole),
                show_size(self.shape.unused_bytes as f64),
                show_rate(unused.bytes_per_second)
            );
            *found =
                Finding::new(Cause::Cache, evidence, "Read the whole dataset, or a larger one.");
            return Ok(Side::Fast);
        }
        let sized = self.try_sizes_of_working_set(base)?;
        let Some(fastest) = sized.first().map(|it| it.1.bytes_per_second) else {
            return Ok(Side::Unknown);
        };
        let by_size = sized.iter().map(|it| (it.0, it.1.bytes_per_second)).chain([(used, whole)]);
        let by_size: Vec<String> = by_size
            .map(|(bytes, rate)| format!("{} at {}", show_rate(rate), show_size(bytes as f64)))
            .collect();
        let by_size = format!("Working sets gave {}.", by_size.join(", "));
        let is_cached = |(_, point): &&(u64, Point)| {
            is_beyond_a_cliff(point, &base.point) && CLIFF * point.bytes_per_second >= fastest
        };
        let Some(&(held, _)) = sized.iter().take_while(is_cached).last() else {
            let doubt =
                format!("{by_size} That shows no cache, unless a cache holds the whole dataset.");
            found.add_evidence(self.job.watched.is_remote.then_some(doubt));
            return Ok(Side::Unknown);
        };
        let cache = format!(
            "{by_size} So a cache below this host holds at least {}",
            show_size(held as f64)
        );
        // The page cache's read-ahead, or a deeper queue, can also take the work above the probe.
        let kept_to_the_cache = own >= CLIFF * ladder.fastest().bytes_per_second
            && ladder.top().setting.depth >= self.usual.depth.min(STEP * base.setting.depth + 1)
            && !self.shape.is_buffered;
        if held >= used / 2 || kept_to_the_cache {
            let evidence = format!(
                "{cache}, and served much of the workload, which reached {}.",
                show_rate(own)
            );
            let advice = format!(
                "Unless your real workload fits in that cache, read a dataset many times the cache's size: at least {}.",
                show_size((STEP * used) as f64)
            );
            *found = Finding::new(Cause::Cache, evidence, advice);
            return Ok(Side::Fast);
        }
        let has_seen_its_end = sized.last().is_some_and(|last| last.0 > held);
        found.add_evidence(Some(match has_seen_its_end {
            true => format!(
                "{cache}. The work lay beyond it, and so measured the storage behind that cache."
            ),
            false => format!("{cache}. There was no time to find the cache's full size."),
        }));
        Ok(if has_seen_its_end { Side::Slow } else { Side::Unknown })
    }

    fn try_unused(&mut self, base: Setting, whole: f64) -> Result<Option<Point>> {
        if self.shape.unused_bytes < self.shape.used_bytes {
            return Ok(None);
        }
        let setting = Setting { working_set: WorkingSet::Unused, ..base };
        self.probe(Change::UnusedFiles, setting, whole)
    }

    /// Probes working sets up to half of the whole, from the smallest up to the
    /// first that is no faster. Each must be read once beforehand, which bounds their size.
    fn try_sizes_of_working_set(&mut self, rung: &Rung) -> Result<Vec<(u64, Point)>> {
        let base = rung.setting;
        let whole = rung.point.bytes_per_second;
        let each_seconds = base.seconds + self.drain_seconds(&base, whole);
        let warming_seconds =
            (self.seconds_left() - f64::from(SIZES) * each_seconds).max(each_seconds);
        // Warming all sizes takes a third longer than the largest alone, and rates vary.
        let largest = (self.shape.used_bytes / 2).min((whole * warming_seconds / 2.0) as u64);
        let sizes = (0..SIZES).rev().map(|smaller| largest / STEP.pow(smaller));
        let least = self.shape.least_working_set_bytes;
        let mut sized = Vec::new();
        for bytes in sizes.filter(|&bytes| bytes >= least) {
            // The whole's rate may rest on the cache, which warming misses. It ends when it is done.
            let at_the_wholes_rate = bytes as f64 / whole;
            let spare = self.seconds_left() - 2.0 * each_seconds;
            let warming_seconds =
                (STEP as f64 * at_the_wholes_rate).min(spare).max(CLIFF * at_the_wholes_rate)
                    + self.drain_seconds(&base, whole);
            let setting =
                Setting { working_set: WorkingSet::Warmed(bytes), warming_seconds, ..base };
            let Some(point) = self.probe(Change::WorkingSet, setting, whole)? else { break };
            let is_cached = is_beyond_a_cliff(&point, &rung.point);
            sized.push((bytes, point));
            if !is_cached {
                break;
            }
        }
        Ok(sized)
    }
}
