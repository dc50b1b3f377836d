//! What the diagnosis needs to know of the KV cache: its signs, and the files that a trial left.

use super::figures::Trials;
use super::folder::{Folder, write_file_name};
use super::plan::Load;
use super::trial::Outcome;
use feedbench_core::record::Cause;
use feedbench_harness::diagnosis::{Direction, FileRig, Finding};
use feedbench_harness::effort::Effort;
use feedbench_harness::signs::speed_change_among;
use feedbench_harness::site::Site;
use std::sync::Arc;

/// With this share of the offered requests completed, the storage kept up.
const KEPT_UP: f64 = 0.98;

/// What the latest trial left for probes.
#[derive(Default)]
pub struct Leavings {
    pub transfer_bytes: u64,
    /// The serials and sizes of files.
    pub files: Vec<(u64, u64)>,
}

/// The direction in which the requests spent more time.
pub fn direction(effort: &Effort) -> Direction {
    let [reading, writing] = effort.tally.seconds_by_direction();
    if reading > writing { Direction::Reads } else { Direction::Writes }
}

pub fn rig(effort: &Effort, left: &Leavings, folder: &Folder, site: &Site) -> FileRig {
    if direction(effort) == Direction::Writes {
        return FileRig::writing(site, &folder.name, effort, left.transfer_bytes);
    }
    let named = |&(serial, bytes): &(u64, u64)| {
        let mut name = folder.prefix();
        write_file_name(serial, &mut name);
        (name, bytes)
    };
    let files: Vec<_> = left.files.iter().map(named).collect();
    FileRig::reading(site, Arc::new(files), left.transfer_bytes, false)
}

/// Users who wait for their replies offer only what is served, which then says nothing.
pub fn kept_up(trials: &[Outcome], load: &Load) -> Option<Finding> {
    let completed = Trials(trials).total(|trial| trial.server.sum(|class| class.completed));
    let served = completed as f64 / Trials(trials).total(|trial| trial.server.offered()) as f64;
    (!matches!(load, Load::ClosedLoop) && served >= KEPT_UP).then(|| {
        let evidence =
            format!("{:.0}% of the requests that were offered completed.", 100.0 * served);
        Finding::new(Cause::None, evidence, "`--find-users` finds how many users it can serve.")
    })
}

/// All trials offer the same requests.
pub fn speed_change(trials: &[Outcome]) -> Option<Finding> {
    let repeat = |trial: &Outcome| {
        let totals = trial.effort.tally.totals;
        (totals.read_bytes + totals.written_bytes, trial.effort.seconds())
    };
    speed_change_among("trials", trials.iter().map(repeat)).map(Finding::unsteady)
}
