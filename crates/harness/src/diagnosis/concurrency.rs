//! Probes with fewer and with more requests in flight.

use super::lab::Lab;
use super::rig::{Point, Setting};
use super::{Finding, NOTABLE_GAIN, with_value};
use feedbench_core::Result;
use feedbench_core::record::{Cause, Change};
use feedbench_core::units::{show_count, show_rate};

/// Each rung has this many times the requests in flight of the one below.
const STEP: u64 = 8;
/// A queue deeper than this can overflow a block device's, and then get less than a shorter one.
const DEEP_QUEUE: u64 = 64;
/// A rate that grew by this share of the growth in flight was bound by nothing else.
const PROPORTIONAL: f64 = 0.75;

pub(super) struct Rung {
    pub setting: Setting,
    pub point: Point,
}

/// Probes that differ in their depth alone, from the lowest up. It has at least one.
pub(super) struct Ladder {
    rungs: Vec<Rung>,
    /// False if it says nothing of what more requests in flight would get.
    pub compares_depths: bool,
}

impl Ladder {
    /// The lowest rung that gets about as much as any.
    pub fn saturating(&self) -> &Rung {
        let most = self.fastest().bytes_per_second;
        let is_enough = |rung: &&Rung| rung.point.bytes_per_second * NOTABLE_GAIN.sqrt() >= most;
        self.rungs.iter().find(is_enough).expect("the fastest is enough")
    }

    pub fn fastest(&self) -> &Point {
        let points = self.rungs.iter().map(|rung| &rung.point);
        points.max_by(|a, b| a.bytes_per_second.total_cmp(&b.bytes_per_second)).expect("it has one")
    }

    /// The highest rung that has no more in flight than `depth`.
    pub fn within(&self, depth: u64) -> &Rung {
        self.rungs.iter().rfind(|rung| rung.setting.depth <= depth).unwrap_or(&self.rungs[0])
    }

    pub fn top(&self) -> &Rung {
        self.rungs.last().expect("it has one")
    }
}

impl Lab<'_> {
    fn rung(&mut self, depth: u64, lowest_rate: f64) -> Result<Option<Rung>> {
        let change = Change::of_depth(depth, self.usual.depth);
        let setting = Setting { depth, ..self.usual };
        let point = self.probe(change, setting, lowest_rate)?;
        Ok(point.filter(|point| point.bytes_per_second > 0.0).map(|point| Rung {
            setting: Setting { depth: point.in_flight as u64 / self.hosts(), ..setting },
            point,
        }))
    }

    /// Raises the requests in flight until they get no more, or are more than the work's. A long
    /// queue takes seconds to drain, so it starts with a short one. If that gets the work's rate,
    /// the work itself has shown that more get no more.
    pub fn climb(&mut self, one_rung_suffices: bool) -> Result<Option<Ladder>> {
        let own = self.usual.depth;
        let rate = self.run.bytes_per_second;
        let mut depths = vec![own * STEP, own];
        while let Some(&depth) = depths.last().filter(|&&depth| depth > 1)
            && (depth > DEEP_QUEUE
                || self.drain_seconds(&Setting { depth, ..self.usual }, rate)
                    > self.usual.seconds / STEP as f64)
        {
            depths.push((depth / STEP).max(1));
        }
        let mut rungs: Vec<Rung> = Vec::new();
        let mut matches_the_work = false;
        while let Some(mut depth) = depths.pop() {
            let below = rungs.last().map(|rung| rung.point.bytes_per_second);
            let lowest_rate = below.unwrap_or(rate).max(if depth > own { rate } else { 0.0 });
            // Half of the time that is left must remain for the other probes.
            while depth >= 4 * own
                && self.drain_seconds(&Setting { depth, ..self.usual }, lowest_rate)
                    > self.seconds_left() / 2.0
            {
                depth /= 2;
            }
            let Some(rung) = self.rung(depth, lowest_rate)? else { break };
            let got = rung.point.bytes_per_second;
            let is_flat = below.is_some_and(|below| got < NOTABLE_GAIN * below);
            matches_the_work = (rate / NOTABLE_GAIN.sqrt()..rate * NOTABLE_GAIN).contains(&got)
                && 2 * depth <= own
                && !self.shape.is_buffered;
            let was_cut = 2 * rung.setting.depth <= depth;
            rungs.push(rung);
            if was_cut && rungs[0].setting.depth * 2 > own && own > 1 {
                // No more can be tried, so fewer must show whether the rate was still rising.
                let fewer = self.rung((own / STEP).max(1), rate / STEP as f64)?;
                rungs.splice(..0, fewer);
            }
            if is_flat || matches_the_work || was_cut || one_rung_suffices {
                break;
            }
        }
        let compares_depths = matches_the_work || rungs.len() > 1;
        Ok((!rungs.is_empty()).then_some(Ladder { rungs, compares_depths }))
    }

    /// The finding if more requests in flight get more.
    pub fn latency(&self, ladder: &Ladder) -> Option<Finding> {
        let own = ladder.within(self.usual.depth);
        let top = ladder.top();
        let got = top.point.bytes_per_second;
        if top.setting.depth < 2 * self.usual.depth {
            return self.still_rising(ladder);
        }
        if got < NOTABLE_GAIN * own.point.bytes_per_second.max(self.run.bytes_per_second) {
            return None;
        }
        let evidence = compared(own, top);
        if let Some(cut) = &self.subject.cut {
            return Some(Finding::new(Cause::ClientLimits, evidence, &cut.message));
        }
        let factor = (top.setting.depth as f64 / self.usual.depth as f64).round() as u64;
        let Some(knob) = self.subject.concurrency.filter(|knob| knob.value * factor <= knob.most)
        else {
            let advice = "Keep more requests in flight, or add client hosts.";
            return Some(Finding::new(Cause::Latency, evidence, advice));
        };
        let arguments = with_value(knob.arguments, knob.value * factor);
        let foretold =
            self.foretell(&own.point, got.min(self.run.bytes_per_second * factor as f64));
        let advice = format!("Give `{}`{}.", arguments.join(" "), for_about(foretold));
        Some(Finding {
            arguments,
            foretold_bytes_per_second: foretold,
            ..Finding::new(Cause::Latency, evidence, advice)
        })
    }

    /// For when no more than the work's requests could be tried.
    fn still_rising(&self, ladder: &Ladder) -> Option<Finding> {
        let top = ladder.top();
        let lower = ladder.within(top.setting.depth / 2);
        let gain = top.point.bytes_per_second / lower.point.bytes_per_second;
        let growth = top.setting.depth as f64 / lower.setting.depth as f64;
        // Where a limit cut the work's requests, any rise shows that the cut cost something.
        let least_gain =
            if self.subject.cut.is_some() { NOTABLE_GAIN } else { PROPORTIONAL * growth };
        if growth < 2.0 || gain < least_gain || 2 * top.setting.depth < self.usual.depth {
            return None;
        }
        let evidence = compared(lower, top);
        Some(match &self.subject.cut {
            Some(cut) => Finding::new(Cause::ClientLimits, evidence, &cut.message),
            None => {
                let advice = "Keep more requests in flight, or add client hosts.";
                Finding::new(Cause::Latency, evidence, advice)
            }
        })
    }

    /// What the work would get where a probe got `rate`, if the `unchanged` probe was like the work.
    pub fn foretell(&self, unchanged: &Point, rate: f64) -> Option<f64> {
        let own = self.run.bytes_per_second;
        let likeness = unchanged.bytes_per_second / own;
        let is_alike = (1.0 / NOTABLE_GAIN..NOTABLE_GAIN).contains(&likeness);
        let by_client = self.subject.effort.client.headroom().map(|times| own * times);
        let bounds = self.subject.demand_bytes_per_second.into_iter().chain(by_client);
        (is_alike && self.probes_are_like_the_work()).then(|| bounds.fold(rate, f64::min))
    }
}

pub(super) fn for_about(foretold: Option<f64>) -> String {
    foretold.map_or(String::new(), |rate| format!(", for about {}", show_rate(rate)))
}

fn compared(lower: &Rung, higher: &Rung) -> String {
    let [few, many] = [lower, higher].map(|rung| show_count(rung.point.in_flight as u64));
    let [less, more] = [lower, higher].map(|rung| show_rate(rung.point.bytes_per_second));
    format!(
        "Throughput rises with more requests in flight: {few} got {less}, and {many} got {more}."
    )
}
