//! Probes that only open files, and that use files which are already open.

use super::concurrency::Ladder;
use super::lab::Lab;
use super::rig::{Files, Setting};
use super::{Direction, Finding, NOTABLE_GAIN};
use feedbench_core::Result;
use feedbench_core::record::{Cause, Change};
use feedbench_core::units::{show_number, show_rate, show_size};

/// Opens that could be this many times as frequent take under half of what the storage can do.
const SPARE_OPENS: f64 = 2.0;
/// Opens that are rationed queue. With less than this share of the requests' time, they did not.
const NOTABLE_OPEN_TIME: f64 = 0.1;
/// The time of a close is not measured, so files of up to this many requests are always tried.
const FEW_REQUESTS_A_FILE: u64 = 8;

impl Lab<'_> {
    fn may_be_short_of_opens(&self) -> bool {
        let tally = &self.subject.effort.tally;
        let transfers = tally.read.count() + tally.write.count();
        let take_long =
            tally.open.total_seconds() >= NOTABLE_OPEN_TIME * tally.request_time as f64 / 1e9;
        self.shape.opens_files
            && (take_long || transfers <= FEW_REQUESTS_A_FILE * tally.open.count())
    }

    /// The finding if opens are what is rationed.
    pub fn rationed_opens(&mut self, ladder: &Ladder) -> Result<Option<Finding>> {
        if !self.may_be_short_of_opens() {
            return Ok(None);
        }
        let base = ladder.saturating();
        let rate = base.point.bytes_per_second;
        let alone =
            Setting { files: Files::OpensAlone, depth: 2 * base.setting.depth, ..base.setting };
        let Some(alone) = self.probe(Change::OpensAlone, alone, rate)? else { return Ok(None) };
        let opens = alone.opens_per_second;
        if opens >= SPARE_OPENS * self.run.opens_per_second {
            return Ok(None);
        }
        // Its files must be open well within the probe's time.
        let most_depth = opens * base.setting.seconds / 4.0 / self.hosts() as f64;
        let depth = (4 * base.setting.depth).min(most_depth as u64).max(1);
        let open = Setting { files: Files::AlreadyOpen, depth, ..base.setting };
        let Some(open) = self.probe(Change::FilesAlreadyOpen, open, rate)? else { return Ok(None) };
        let own = self.run.bytes_per_second;
        if open.bytes_per_second < NOTABLE_GAIN * own.max(ladder.fastest().bytes_per_second) {
            return Ok(None);
        }
        let verb = if self.subject.direction == Direction::Writes { "created" } else { "opened" };
        let evidence = format!(
            "The workload {verb} {} files a second, and a probe that transferred no data {verb} {}. Files that were already open gave {}, against the workload's {}.",
            show_number(self.run.opens_per_second),
            show_number(opens),
            show_rate(open.bytes_per_second),
            show_rate(own)
        );
        // Up to this size the opens remain the limit, so their rate tells what the files would give.
        let file_bytes = (open.bytes_per_second / opens).log2().floor().exp2();
        let foretold = Some(opens * file_bytes).filter(|&rate| rate >= NOTABLE_GAIN * own);
        let gain = foretold.map_or(String::new(), |rate| {
            format!(": files of {} would give {}", show_size(file_bytes), show_rate(rate))
        });
        let advice = format!("Keep the data in fewer, larger files{gain}.");
        let found = Finding::new(Cause::Metadata, evidence, advice);
        Ok(Some(Finding { foretold_bytes_per_second: foretold, ..found }))
    }
}
