//! A session's dealings with the other hosts. On one host each of them comes to nothing.
//!
//! All hosts must make the same calls in the same order, so what decides the course of a workload
//! has to be a value that they have combined.

mod farewell;
mod preflight;

pub use farewell::part_company;

use crate::Session;
use feedbench_cluster::{Barrier, Cluster};
use feedbench_core::Result;
use feedbench_core::clock::{self, Nanos};
use feedbench_io::reactor::{Reactors, Rendezvous, Totals};
use feedbench_plan::hosts::{Hosts, Scope};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Fleet {
    pub hosts: Hosts,
    /// `None` on one host, and in a dry run.
    pub cluster: Option<Arc<Cluster>>,
    /// A launcher started this process, and may have bound it.
    pub is_launched: bool,
}

impl Fleet {
    pub fn rank(&self) -> usize {
        self.cluster.as_ref().map_or(0, |cluster| cluster.rank)
    }

    pub(crate) fn size(&self) -> usize {
        self.hosts.count()
    }

    /// How many hosts work in the folder that this one sees, and its place among them.
    pub(crate) fn sharing(&self) -> (u64, u64) {
        match self.hosts.storage_scope {
            Scope::Shared => (self.size() as u64, self.rank() as u64),
            Scope::Local => (1, 0),
        }
    }

    /// Whether this host marks, prepares and seals the folder that it sees.
    pub(crate) fn keeps_folder(&self) -> bool {
        self.sharing().1 == 0
    }

    /// This host's accelerators or ranks.
    pub(crate) fn block_of(&self, total: u64) -> Range<u64> {
        self.hosts.split(total).swap_remove(self.rank())
    }

    /// The fewest and the most that a host has, if there are several.
    pub(crate) fn spread_of(&self, total: u64) -> Option<(u64, u64)> {
        let counts = || self.hosts.split(total).into_iter().map(|block| block.end - block.start);
        counts().min().zip(counts().max()).filter(|_| self.size() > 1)
    }
}

/// Where the reactors of all hosts meet, for as long as this lives.
pub(crate) struct Meeting {
    pub rendezvous: Arc<Rendezvous>,
    across_hosts: Option<Barrier>,
}

impl Meeting {
    /// What waiting for word from the other hosts cost this one.
    pub fn cost(&self) -> Nanos {
        self.across_hosts.as_ref().map_or(0, Barrier::cost)
    }
}

pub(crate) trait Shared: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Shared for T {}

impl Session {
    /// Keeps showing life, and listening for signals, while other hosts are waited for.
    fn stand_by(&mut self) {
        self.report(Totals::default(), None);
        let _ = self.check_interrupt();
    }

    /// Rank 0 gets all hosts' values merged in the order of their ranks; the others keep their own.
    /// Some may be missing if the run is ending, which `check_interrupt` then tells.
    #[track_caller]
    pub(crate) fn collect<T: Shared>(&mut self, value: T, merge: impl FnMut(&mut T, T)) -> T {
        let Some(cluster) = self.fleet.cluster.clone() else { return value };
        self.totals();
        cluster.collect(&Location::caller().to_string(), value, merge, &mut || self.stand_by())
    }

    /// As `collect`, but all hosts get the merged value.
    #[track_caller]
    pub(crate) fn combine<T: Shared>(&mut self, value: T, merge: impl FnMut(&mut T, T)) -> T {
        let Some(cluster) = self.fleet.cluster.clone() else { return value };
        let merged = self.collect(value, merge);
        cluster.broadcast(&Location::caller().to_string(), merged, &mut || self.stand_by())
    }

    /// As `combine`, for a value that is of no use unless whole.
    #[track_caller]
    pub(crate) fn agree<T: Shared>(&mut self, value: T, merge: impl FnMut(&mut T, T)) -> Result<T> {
        let merged = self.combine(value, merge);
        self.trouble().map(|()| merged)
    }

    /// Waits until all hosts have come this far.
    #[track_caller]
    pub(crate) fn meet(&mut self) -> Result<()> {
        self.agree((), |_, ()| ())
    }

    /// Fails if some host has ended the run.
    pub(crate) fn trouble(&self) -> Result<()> {
        let cluster = self.fleet.cluster.as_ref();
        cluster.and_then(|cluster| cluster.trouble()).cloned().map_or(Ok(()), Err)
    }

    /// Ends the run on all hosts if this is an error. Returns the error that ended it first.
    pub(crate) fn share_outcome<T>(&self, outcome: Result<T>) -> Result<T> {
        if let (Some(cluster), Err(error)) = (&self.fleet.cluster, &outcome) {
            cluster.raise(error);
        }
        match self.trouble() {
            // That says only that some host knows better.
            Err(error) if error == feedbench_cluster::out_of_step() => outcome.and(Err(error)),
            trouble => trouble.and(outcome),
        }
    }

    /// For steps of this length. A host that `has_work` for no reactor holds nobody up.
    pub(crate) fn meeting(&self, reactors: &Reactors, step: Nanos, has_work: bool) -> Meeting {
        let across_hosts = self.fleet.cluster.as_ref().map(|cluster| cluster.barrier(step));
        let relay = across_hosts.as_ref().map(Barrier::entrance);
        let rendezvous = Arc::new(Rendezvous::new(reactors.wakers(), relay));
        if let Some(barrier) = &across_hosts {
            let rendezvous = rendezvous.clone();
            barrier.open(has_work.then(|| Box::new(move |time| rendezvous.open(time, None)) as _));
        }
        Meeting { rendezvous, across_hosts }
    }

    /// Adds to the time by which this host is compared with the others.
    pub(crate) fn add_delay(&mut self, metric: &'static str, time: Nanos) {
        let sum = self.host().share.get(metric).unwrap_or(0.0) + clock::seconds(time);
        self.note_delay(metric, Some(sum));
    }

    /// The worst such figure is the one by which this host is compared with the others.
    pub(crate) fn note_delay(&mut self, metric: &'static str, seconds: Option<f64>) {
        if self.fleet.cluster.is_some() && seconds >= self.host().share.get(metric) {
            self.host().share.set(metric, seconds);
            self.delay_metric = Some(metric);
        }
    }
}
