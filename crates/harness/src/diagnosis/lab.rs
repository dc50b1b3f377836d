//! One subject's probes: their order, their time, and their record.

use super::concurrency::Ladder;
use super::rig::{Files, Point, Rig, Setting, Shape, WorkingSet};
use super::working_set::Side;
use super::{Finding, Subject};
use crate::Job;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::record::{Cause, Change, Metrics, Probe};
use feedbench_core::stats::ratio;
use feedbench_core::{Result, metric};

/// A cgroup's throttle works in slices of 0.1 s, of which a probe must see several.
const SHORTEST_PROBE_SECONDS: f64 = 0.6;
const LONGEST_PROBE_SECONDS: f64 = 1.5;
/// So many probes fit into a subject's time, with what starting and draining them takes.
const PROBES_TO_FIT: f64 = 8.0;
/// Starting and ending a probe's threads can take this long.
const SET_UP_SECONDS: f64 = 0.25;

pub(super) struct Lab<'a> {
    pub subject: &'a Subject<'a>,
    pub shape: Shape,
    /// The work itself.
    pub run: Point,
    /// The probe that changes nothing.
    pub usual: Setting,
    pub job: &'a mut Job,
    rig: &'a mut dyn Rig,
    probes: Vec<Probe>,
    began: Nanos,
    allowed_seconds: f64,
    /// These are the same on all hosts.
    spent_seconds: f64,
}

impl<'a> Lab<'a> {
    /// `None` if no probe can be made.
    pub fn open(
        subject: &'a Subject<'a>,
        rig: &'a mut dyn Rig,
        allowed_seconds: f64,
        job: &'a mut Job,
    ) -> Result<Option<Self>> {
        let began = clock::now();
        let hosts = job.comm.size() as f64;
        let seconds =
            (allowed_seconds / PROBES_TO_FIT).clamp(SHORTEST_PROBE_SECONDS, LONGEST_PROBE_SECONDS);
        let bytes = Point::of_run(subject, None).bytes_per_second * seconds / hosts;
        if bytes == 0.0 {
            return Ok(None);
        }
        let Some(mut shape) = rig.prepare(bytes, job)? else { return Ok(None) };
        let largest = job.watched.meter.as_ref().and_then(|meter| meter.largest_transfer_bytes());
        if let Some(largest) = job.try_all_reduce(largest, |_, _| ())? {
            shape.split_bytes = Some(largest);
            shape.is_split_known = true;
        }
        let run = Point::of_run(subject, Some(&shape));
        // Even on slow storage, several requests must end within a probe.
        let most_bytes = (1 << (bytes / 4.0).max(1.0).log2() as u32).max(shape.least_request_bytes);
        let usual = Setting {
            depth: ((run.in_flight / hosts).round() as u64).max(1),
            request_bytes: shape.request_bytes.min(most_bytes),
            files: Files::AsInTheWork,
            working_set: WorkingSet::Used,
            only_host: None,
            seconds,
            warming_seconds: 0.0,
        };
        let probes = Vec::new();
        let spent_seconds = 0.0;
        Ok(Some(Self {
            subject,
            shape,
            run,
            usual,
            job,
            rig,
            probes,
            began,
            allowed_seconds,
            spent_seconds,
        }))
    }

    /// Returns the probes, and the seconds that they took.
    pub fn close(self) -> (Vec<Probe>, f64) {
        (self.probes, self.spent_seconds)
    }

    pub fn seconds_left(&self) -> f64 {
        self.allowed_seconds - self.spent_seconds - SET_UP_SECONDS
    }

    pub fn hosts(&self) -> u64 {
        self.job.comm.size() as u64
    }

    /// Returns true if a probe's rate stands for what the work would get with the same change.
    pub fn probes_are_like_the_work(&self) -> bool {
        !self.shape.is_buffered && self.usual.request_bytes == self.shape.request_bytes
    }

    /// The time that the requests in flight take to drain, at this rate of all hosts.
    pub fn drain_seconds(&self, setting: &Setting, bytes_per_second: f64) -> f64 {
        let bytes = setting.depth * setting.request_bytes * self.hosts();
        ratio(bytes as f64, bytes_per_second).unwrap_or(f64::MAX)
    }

    /// Makes a probe, unless it would overrun the time at the lowest rate that it may get.
    pub fn probe(
        &mut self,
        change: Change,
        setting: Setting,
        lowest_rate: f64,
    ) -> Result<Option<Point>> {
        let drain = self.drain_seconds(&setting, lowest_rate);
        if setting.warming_seconds + setting.seconds + drain > self.seconds_left() {
            return Ok(None);
        }
        let stage = format!("{}, probe {}", self.subject.name, self.probes.len() + 1);
        let sample = self.rig.run(&stage, &setting, self.job)?;
        let took = sample.as_ref().map_or(0.0, |sample| sample.effort.seconds());
        let spent = match self.rig.has_virtual_time() {
            true => self.spent_seconds + took,
            false => clock::seconds(clock::now() - self.began),
        };
        self.spent_seconds = self.job.try_all_reduce(spent, |most, more| *most = most.max(more))?;
        let Some(sample) = sample else { return Ok(None) };
        let point = Point::of_probe(sample, self.subject.direction, &self.shape);
        self.record(change, &setting, &point, took);
        Ok(Some(point))
    }

    fn record(&mut self, change: Change, setting: &Setting, point: &Point, seconds: f64) {
        let hosts = if setting.only_host.is_some() { self.hosts() } else { 1 };
        let mut metrics = Metrics::default()
            .with(metric::PROBE_SECONDS, seconds)
            .with(metric::REQUESTS_IN_FLIGHT_MAX, point.in_flight as u64 / hosts);
        if self.shape.opens_files && setting.files != Files::AlreadyOpen {
            metrics.set(metric::FILES_PER_SECOND, point.opens_per_second);
        }
        if setting.files != Files::OpensAlone {
            metrics.set(metric::REQUEST_BYTES, setting.request_bytes);
            metrics.set(metric::BYTES_PER_SECOND, point.bytes_per_second);
            metrics.set(metric::IOPS, point.transfers_per_second());
        }
        let working_set = match setting.working_set {
            WorkingSet::Used => self.shape.used_bytes,
            WorkingSet::Unused => self.shape.unused_bytes,
            WorkingSet::Warmed(bytes) => bytes,
        };
        if working_set > 0 && setting.files == Files::AsInTheWork {
            metrics.set(metric::WORKING_SET_BYTES, working_set);
        }
        if let Some([queue, round_trip]) = point.nfs_seconds {
            metrics.set(metric::NFS_QUEUE_SECONDS, queue);
            metrics.set(metric::NFS_ROUND_TRIP_SECONDS, round_trip);
        }
        self.probes.push(Probe { subject: self.subject.name.into(), change, metrics });
    }

    /// Finds the cause unless it is `settled`, and then looks for a cache below this host.
    pub fn investigate(&mut self, settled: Option<Finding>) -> Result<(Finding, Side)> {
        if let Some(found) = settled.clone().filter(|_| self.shape.used_bytes == 0) {
            return Ok((found, Side::Unknown));
        }
        let Some(ladder) = self.climb(settled.is_some())? else {
            let evidence = "The probes failed, or would have taken too long at this speed.";
            let advice = "See the storage's own statistics.";
            return Ok((
                settled.unwrap_or(Finding::new(Cause::Unknown, evidence, advice)),
                Side::Unknown,
            ));
        };
        let mut found = match settled {
            Some(found) => found,
            None => self.find_cause(&ladder)?,
        };
        let side = self.look_for_a_cache(&ladder, &mut found)?;
        Ok((found, side))
    }

    fn find_cause(&mut self, ladder: &Ladder) -> Result<Finding> {
        if let Some(straggler) = self.straggler(ladder)? {
            return Ok(straggler);
        }
        let mut found = match self.latency(ladder) {
            Some(found) => found,
            None => {
                let mut found = match self.rationed_opens(ladder)? {
                    Some(found) => found,
                    None => self.ceiling(ladder)?,
                };
                self.try_one_host(ladder, &mut found)?;
                found
            }
        };
        found.add_evidence(self.run.nfs_sentence());
        Ok(found)
    }
}
