//! Probes by one host alone.

use super::concurrency::Ladder;
use super::lab::Lab;
use super::rig::Setting;
use super::{Finding, NOTABLE_GAIN};
use crate::signs::SPEED_CHANGE;
use feedbench_core::record::{Cause, Change};
use feedbench_core::units::show_rate;
use feedbench_core::{Result, stats};

impl Lab<'_> {
    /// The finding if one host gets much less than the others, even with the storage to itself.
    pub fn straggler(&mut self, ladder: &Ladder) -> Result<Option<Finding>> {
        let base = ladder.within(self.usual.depth);
        let mut others = base.point.of_hosts.clone();
        let slowest =
            (0..others.len()).min_by(|&a, &b| others[a].total_cmp(&others[b])).unwrap_or(0);
        let own = others.remove(slowest);
        let Some(usual) = stats::median(&others).filter(|&usual| usual > SPEED_CHANGE * own) else {
            return Ok(None);
        };
        let setting = Setting { only_host: Some(slowest), ..base.setting };
        let alone = self.probe(Change::OneHostAlone, setting, own * self.hosts() as f64)?;
        let alone = alone.map(|point| point.bytes_per_second);
        Ok(alone.filter(|&alone| usual > SPEED_CHANGE * alone).map(|alone| {
            let name = self.job.record.hosts.get(slowest).map_or("", |host| &host.name);
            let evidence = format!(
                "{name} got {} while the other hosts ran, and {} alone. The other hosts got {} each.",
                show_rate(own),
                show_rate(alone),
                show_rate(usual)
            );
            let advice =
                format!("Check the link, the mount and the limits of {name}, or leave it out.");
            Finding::new(Cause::Straggler, evidence, advice)
        }))
    }

    /// Tells whether the hosts share the ceiling that was found, or each has its own.
    pub fn try_one_host(&mut self, ladder: &Ladder, found: &mut Finding) -> Result<()> {
        let hosts = self.hosts();
        if hosts == 1 {
            if self.job.watched.is_remote && matches!(found.cause, Cause::Bandwidth | Cause::Iops) {
                found.advice += " A run from two hosts shows whether each host has that limit.";
            }
            return Ok(());
        }
        let base = ladder.saturating();
        let all = base.point.bytes_per_second;
        let setting = Setting { only_host: Some(0), depth: 2 * base.setting.depth, ..base.setting };
        let Some(alone) = self.probe(Change::OneHostAlone, setting, all)? else { return Ok(()) };
        let alone = alone.bytes_per_second;
        let rates =
            format!("One host alone got {}, and {hosts} got {}", show_rate(alone), show_rate(all));
        if all < NOTABLE_GAIN * alone {
            found.add_evidence(Some(format!("{rates}, so they share the limit.")));
        } else if all * NOTABLE_GAIN >= alone * hosts as f64 {
            found.add_evidence(Some(format!("{rates}, so each has the limit by itself.")));
            let each = show_rate(all / hosts as f64);
            let rest = match found.cause {
                Cause::Bandwidth => "Or raise each host's bandwidth limit.",
                _ => &found.advice,
            };
            found.advice = format!("Add client hosts: each host added {each}. {rest}");
        } else {
            found.add_evidence(Some(format!("{rates}.")));
        }
        Ok(())
    }
}
