//! What makes probes for a workload, and a rate as the diagnosis compares it.

use super::{Direction, Subject};
use crate::Job;
use crate::effort::Effort;
use crate::signs::{ClientSign, LinkLoad};
use feedbench_core::Result;
use feedbench_core::stats::ratio;
use feedbench_core::units::show_seconds;

/// A counter whose bytes are within this factor of ours saw our transfers, and little else.
const SAME_BYTES: f64 = 1.3;
/// Transfers that are smaller than the requests by this factor were split by the kernel.
const SPLIT: f64 = 1.3;

/// Repeats a workload's requests in a plain way, with one thing changed. With several hosts, all
/// make the same calls and get the same answers.
pub trait Rig {
    /// Gets ready, and says what can be changed. `None` means that no probe can be made.
    /// At the work's own rate, a host moves `bytes` in the time of one probe.
    fn prepare(&mut self, bytes: f64, job: &mut Job) -> Result<Option<Shape>>;

    /// `None` if this probe cannot be made, or failed.
    fn run(&mut self, stage: &str, setting: &Setting, job: &mut Job) -> Result<Option<Sample>>;

    /// Returns true if its store has a clock of its own, which the host's does not follow.
    fn has_virtual_time(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Shape {
    /// The size of the work's own requests, and the least and the most that a probe can have.
    pub request_bytes: u64,
    pub least_request_bytes: u64,
    pub most_request_bytes: u64,
    /// The size into which requests are split below feedbench, where no counter tells it.
    pub split_bytes: Option<u64>,
    /// False if `split_bytes` is only the most that it can be.
    pub is_split_known: bool,
    /// True if the work went through the page cache, which probes pass by.
    pub is_buffered: bool,
    /// True if the work opens file after file, and that is a call apart from the transfers.
    pub opens_files: bool,
    /// The data from which the work read, and the least part of it that a probe can keep to. The
    /// first is 0 if working sets cannot be tried.
    pub used_bytes: u64,
    pub least_working_set_bytes: u64,
    /// The data of the same kind that the work left alone.
    pub unused_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Files {
    AsInTheWork,
    AlreadyOpen,
    /// They are opened and closed, and nothing is moved.
    OpensAlone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkingSet {
    Used,
    Unused,
    /// So many bytes of the used data, which are read once before the probe.
    Warmed(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// The requests in flight on each host.
    pub depth: u64,
    pub request_bytes: u64,
    pub files: Files,
    pub working_set: WorkingSet,
    /// The rank of the one host that takes part, if not all do.
    pub only_host: Option<usize>,
    pub seconds: f64,
    /// The most time that warming a working set may take.
    pub warming_seconds: f64,
}

pub struct Sample {
    pub effort: Effort,
    pub client: Option<ClientSign>,
    /// The depth that it had, which limits may have cut.
    pub depth: u64,
    /// By rank.
    pub bytes_per_second: Vec<f64>,
    pub opens_per_second: f64,
}

/// The work, or one probe, on all hosts together.
#[derive(Clone, Debug)]
pub(super) struct Point {
    pub bytes_per_second: f64,
    /// The mean size in which the bytes reached the storage.
    pub transfer_bytes: f64,
    /// What that size may be without the transfers of a journal, which a limit may not count.
    pub most_transfer_bytes: f64,
    /// The mean size and time of the requests that moved them, without their opens.
    pub request_bytes: f64,
    pub request_seconds: f64,
    /// True if a counter gave the transfers' size, or requests are known not to be split further.
    pub is_size_known: bool,
    pub opens_per_second: f64,
    pub in_flight: f64,
    pub of_hosts: Vec<f64>,
    pub client: Option<ClientSign>,
    pub cpu_cores: f64,
    pub link: Option<LinkLoad>,
    /// The mean seconds of an NFS transfer in the client's queue, and of its round trip.
    pub nfs_seconds: Option<[f64; 2]>,
}

impl Point {
    fn of(effort: &Effort, direction: Direction, shape: Option<&Shape>, is_buffered: bool) -> Self {
        let tally = &effort.tally;
        let (bytes, times, opens) = match direction {
            Direction::Reads => {
                (tally.totals.read_bytes, &tally.read, tally.open.count() - tally.creates)
            }
            Direction::Writes => (tally.totals.written_bytes, &tally.write, tally.creates),
        };
        let requests = times.count();
        let request_bytes = ratio(bytes as f64, requests as f64).unwrap_or(0.0);
        let counted = effort.transfers.map(|both| both[direction as usize]).filter(|seen| {
            let share = seen.bytes as f64 / bytes as f64;
            seen.count > 0 && (1.0 / SAME_BYTES..SAME_BYTES).contains(&share)
        });
        let nfs = counted.filter(|seen| seen.round_trip_milliseconds > 0);
        let split_bytes = shape.and_then(|shape| shape.split_bytes).unwrap_or(u64::MAX);
        let largest_bytes = request_bytes / (request_bytes / split_bytes as f64).ceil().max(1.0);
        // A block device also counts the writes of a journal, of which each sync makes several.
        let has_journal = direction == Direction::Writes && tally.sync.count() > 0 && nfs.is_none();
        let transfer_bytes = match counted.map(|seen| seen.bytes as f64 / seen.count as f64) {
            Some(size) if is_buffered => size,
            Some(size) if !has_journal && size * SPLIT < request_bytes => size,
            _ => largest_bytes,
        };
        Self {
            bytes_per_second: effort.per_second(bytes).unwrap_or(0.0),
            transfer_bytes,
            most_transfer_bytes: transfer_bytes.max(if has_journal { largest_bytes } else { 0.0 }),
            request_bytes,
            request_seconds: ratio(times.total_seconds(), requests as f64).unwrap_or(0.0),
            is_size_known: counted.is_some() || shape.is_some_and(|shape| shape.is_split_known),
            opens_per_second: effort.per_second(opens).unwrap_or(0.0),
            in_flight: tally.mean_in_flight().unwrap_or(0.0),
            of_hosts: Vec::new(),
            client: None,
            cpu_cores: ratio(effort.cpu_seconds, effort.seconds()).unwrap_or(0.0),
            link: effort.link.clone(),
            nfs_seconds: nfs.map(|seen| {
                [seen.queue_milliseconds, seen.round_trip_milliseconds]
                    .map(|sum| sum as f64 / 1e3 / seen.count as f64)
            }),
        }
    }

    pub fn of_run(subject: &Subject, shape: Option<&Shape>) -> Self {
        let is_buffered = shape.is_some_and(|shape| shape.is_buffered);
        let whole = Self::of(subject.effort, subject.direction, shape, is_buffered);
        let bytes_per_second = subject.bytes_per_second.unwrap_or(whole.bytes_per_second);
        Self { bytes_per_second, ..whole }
    }

    pub fn of_probe(sample: Sample, direction: Direction, shape: &Shape) -> Self {
        Self {
            bytes_per_second: sample.bytes_per_second.iter().sum(),
            opens_per_second: sample.opens_per_second,
            in_flight: (sample.depth * sample.bytes_per_second.len() as u64) as f64,
            of_hosts: sample.bytes_per_second,
            client: sample.client,
            ..Self::of(&sample.effort, direction, Some(shape), false)
        }
    }

    /// Returns true if each request reached the storage in several transfers.
    pub fn is_split(&self) -> bool {
        self.request_bytes > SPLIT * self.transfer_bytes
    }

    pub fn transfers_per_second(&self) -> f64 {
        ratio(self.bytes_per_second, self.transfer_bytes).unwrap_or(0.0)
    }

    pub fn nfs_sentence(&self) -> Option<String> {
        let [queue, round_trip] = self.nfs_seconds?.map(show_seconds);
        Some(format!(
            "An NFS transfer spent {queue} in this client's queue, and {round_trip} on its round trip."
        ))
    }
}
