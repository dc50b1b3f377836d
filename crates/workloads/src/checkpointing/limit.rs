//! What the diagnosis needs to know of checkpointing: its signs and its settings.

use super::figures::Figures;
use super::pass::RankTime;
use super::plan::{Format, Workload};
use feedbench_core::record::{Cause, Code};
use feedbench_core::units::show_seconds;
use feedbench_harness::Job;
use feedbench_harness::diagnosis::{Direction, Finding, Knob, Subject};
use feedbench_harness::signs::{ClientSign, SPEED_CHANGE, speed_change_among};
use feedbench_harness::site::Site;

/// Ranks that wait for payload for this share of their time may be held back by the client.
const NOTABLE_STALL_PERCENT: f64 = 25.0;
const MOST_BUFFERS: u64 = 64;

/// Where many ranks lag, or the last ones end close together, they share a full storage unevenly.
fn straggler(figures: &Figures) -> Option<Finding> {
    let times = figures.rank_means(RankTime::own);
    let (late, others): (Vec<_>, Vec<_>) =
        times.iter().zip(0..).zip(figures.stragglers()).partition(|(_, lags)| *lags);
    let slowest = |ranks: &[((&f64, u64), bool)]| {
        ranks.iter().map(|&((&time, rank), _)| (time, rank)).max_by(|a, b| a.0.total_cmp(&b.0))
    };
    let (time, rank) = slowest(&late)?;
    let (usual, _) = slowest(&others)?;
    (late.len() <= (times.len() / 20).max(1) && time > SPEED_CHANGE * usual).then(|| {
        let [time, usual] = [time, usual].map(show_seconds);
        let evidence =
            format!("Rank {rank} took {time}, and all but the stragglers had ended after {usual}.");
        Finding::new(
            Cause::Straggler,
            evidence,
            "Check that rank's host, and the servers that hold its files.",
        )
    })
}

pub fn payload_sign(figures: &Figures) -> Option<ClientSign> {
    let percent = figures.stall_percent().filter(|&percent| percent >= NOTABLE_STALL_PERCENT)?;
    Some(ClientSign::delay(format!("ranks waited for payload for {percent:.1}% of their time")))
}

/// Only rank 0 has the times of all ranks, and so these signs.
pub fn subject<'a>(
    name: &'a str,
    direction: Direction,
    figures: &'a Figures,
    workload: &Workload,
    site: &Site,
    job: &Job,
) -> Subject<'a> {
    let change = speed_change_among("checkpoints", figures.repeats()).map(Finding::unsteady);
    // Memory that is short cuts the plan's buffers before any reactor starts.
    let of_buffers = job.record.warnings.iter().find(|it| it.code == Code::TransferCut).cloned();
    let buffers = Knob {
        arguments: &["-p", "checkpoint.buffers="],
        value: workload.buffers,
        most: MOST_BUFFERS,
    };
    // Through the page cache PyTorch makes one call at a time, however many buffers it has.
    let is_serial =
        workload.layout.format == Format::Pytorch && site.alignment() == 1 && !site.is_bucket();
    Subject {
        client: site.client_sign(&figures.effort).or(payload_sign(figures)),
        unless_client: straggler(figures).or(change),
        cut: job.concurrency_cut().or(of_buffers),
        concurrency: (!is_serial).then_some(buffers),
        request_size: Some(&["-p", "checkpoint.transfer_size="]),
        ..Subject::new(name, &figures.effort, direction)
    }
}
