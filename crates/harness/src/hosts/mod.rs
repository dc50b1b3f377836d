//! A job's collective operations with the other hosts. On one host each returns its argument.
//!
//! All hosts must make the same calls in the same order, so what decides the course of a workload
//! has to be a value that they have combined.

mod finalize;
mod preflight;

pub use finalize::abort;

use crate::Job;
use feedbench_cluster::{Barrier, Cluster, Label};
use feedbench_core::Result;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::metric::Metric;
use feedbench_io::reactor::{Reactors, Rendezvous, Totals};
use feedbench_plan::hosts::{Hosts, Scope};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Communicator {
    pub hosts: Hosts,
    /// `None` on one host, and in a dry run.
    pub cluster: Option<Arc<Cluster>>,
    /// A launcher started this process, and may have bound it.
    pub is_launched: bool,
    /// Keeps this job's messages apart from those of the jobs beside it.
    pub(crate) channel: usize,
}

impl Communicator {
    pub fn new(hosts: Hosts, cluster: Option<Arc<Cluster>>, is_launched: bool) -> Self {
        Self { hosts, cluster, is_launched, ..Self::default() }
    }

    pub(crate) fn on_channel(&self, channel: usize) -> Self {
        Self { channel, ..self.clone() }
    }

    pub fn rank(&self) -> usize {
        self.cluster.as_ref().map_or(0, |cluster| cluster.rank)
    }

    pub fn size(&self) -> usize {
        self.hosts.count()
    }

    /// How many hosts work in the folder that this one sees, and its place among them.
    pub fn sharing(&self) -> (u64, u64) {
        match self.hosts.storage_scope {
            Scope::Shared => (self.size() as u64, self.rank() as u64),
            Scope::Local => (1, 0),
        }
    }

    /// Whether this host marks, prepares and seals the folder that it sees.
    pub fn keeps_folder(&self) -> bool {
        self.sharing().1 == 0
    }

    /// This host's accelerators or ranks.
    pub fn block_of(&self, total: u64) -> Range<u64> {
        self.hosts.split(total).swap_remove(self.rank())
    }

    /// The fewest and the most that a host has, if there are several.
    pub fn spread_of(&self, total: u64) -> Option<(u64, u64)> {
        let counts = || self.hosts.split(total).into_iter().map(|block| block.end - block.start);
        counts().min().zip(counts().max()).filter(|_| self.size() > 1)
    }
}

/// Where the reactors of all hosts meet, for as long as this lives.
pub struct StepBarrier {
    pub rendezvous: Arc<Rendezvous>,
    across_hosts: Option<Barrier>,
}

impl StepBarrier {
    /// What waiting for word from the other hosts cost this one.
    pub fn cost(&self) -> Nanos {
        self.across_hosts.as_ref().map_or(0, Barrier::cost)
    }
}

pub trait Shared: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Shared for T {}

impl Job {
    /// Keeps reporting progress and checking for signals while other hosts are waited for.
    fn keep_alive(&mut self) {
        self.report(Totals::default(), None);
        let _ = self.check_interrupt();
    }

    /// Rank 0 gets all hosts' values merged in the order of their ranks; the others keep their own.
    /// Some may be missing if the run is ending, which `check_interrupt` then tells.
    #[track_caller]
    pub fn reduce<T: Shared>(&mut self, value: T, merge: impl FnMut(&mut T, T)) -> T {
        let Some(cluster) = self.comm.cluster.clone() else { return value };
        self.totals();
        let label = Label { channel: self.comm.channel, place: &Location::caller().to_string() };
        cluster.reduce(label, value, merge, &mut || self.keep_alive())
    }

    /// As `reduce`, but all hosts get the merged value.
    #[track_caller]
    pub fn all_reduce<T: Shared>(&mut self, value: T, merge: impl FnMut(&mut T, T)) -> T {
        let Some(cluster) = self.comm.cluster.clone() else { return value };
        let merged = self.reduce(value, merge);
        let label = Label { channel: self.comm.channel, place: &Location::caller().to_string() };
        cluster.broadcast(label, merged, &mut || self.keep_alive())
    }

    /// As `all_reduce`, for a value that is of no use unless whole.
    #[track_caller]
    pub fn try_all_reduce<T: Shared>(
        &mut self,
        value: T,
        merge: impl FnMut(&mut T, T),
    ) -> Result<T> {
        let merged = self.all_reduce(value, merge);
        self.check_hosts().map(|()| merged)
    }

    /// Waits until all hosts have come this far.
    #[track_caller]
    pub fn barrier(&mut self) -> Result<()> {
        self.try_all_reduce((), |_, ()| ())
    }

    /// Fails if some host has ended the run.
    pub fn check_hosts(&self) -> Result<()> {
        let cluster = self.comm.cluster.as_ref();
        cluster.and_then(|cluster| cluster.abort_reason()).cloned().map_or(Ok(()), Err)
    }

    /// Ends the run on all hosts if this is an error. Returns the error that ended it first.
    pub fn share_outcome<T>(&self, outcome: Result<T>) -> Result<T> {
        if let (Some(cluster), Err(error)) = (&self.comm.cluster, &outcome) {
            cluster.raise(error);
        }
        match self.check_hosts() {
            // Being out of step only means that another host knows the real cause.
            Err(error) if error == feedbench_cluster::out_of_step() => outcome.and(Err(error)),
            trouble => trouble.and(outcome),
        }
    }

    /// For steps of this length. A host that `has_work` for no reactor holds nobody up.
    pub fn step_barrier(&self, reactors: &Reactors, step: Nanos, has_work: bool) -> StepBarrier {
        let across_hosts =
            self.comm.cluster.as_ref().map(|cluster| cluster.barrier(self.comm.channel, step));
        let relay = across_hosts.as_ref().map(Barrier::entrance);
        let rendezvous = Arc::new(Rendezvous::new(reactors.wakers(), relay));
        if let Some(barrier) = &across_hosts {
            let rendezvous = rendezvous.clone();
            barrier.open(has_work.then(|| Box::new(move |time| rendezvous.open(time, None)) as _));
        }
        StepBarrier { rendezvous, across_hosts }
    }

    /// Adds to the time by which this host is compared with the others.
    pub fn add_delay(&mut self, metric: Metric, time: Nanos) {
        let sum = self.host().share.get(metric).unwrap_or(0.0) + clock::seconds(time);
        self.note_delay(metric, Some(sum));
    }

    /// The worst such figure is the one by which this host is compared with the others.
    pub fn note_delay(&mut self, metric: Metric, seconds: Option<f64>) {
        if self.comm.cluster.is_some() && seconds >= self.host().share.get(metric) {
            self.host().share.set(metric, seconds);
            self.delay_metric = Some(metric);
        }
    }
}
