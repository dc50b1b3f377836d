//! One feedbench process on each of many hosts, over MPI. Internal: no stable API.
//!
//! All hosts run the same code, and exchange values at the same points of it. Rank 0 merges them.
//! Once any host is in trouble nobody waits for an answer any more, and rank 0 takes what comes.

mod barrier;
mod board;
mod courier;
mod launcher;
mod mpi;

pub use barrier::Opener;
pub use board::{Offset, Progress};
pub use launcher::{LAUNCHER_VARIABLES, Launcher};

use barrier::Rounds;
use board::{Board, Notes, Part, Peer};
use courier::{Courier, Message, Order};
use feedbench_core::clock::{self, Nanos};
use feedbench_core::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// A launcher can take minutes to start a large job.
const LEAST_JOINING_TIME: Duration = Duration::from_secs(300);
const LAST_CALL_TIME: Duration = Duration::from_secs(10);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const FAREWELL: &str = "farewell";

/// Is called now and then during a wait.
pub type Idle<'a> = &'a mut dyn FnMut();

pub struct Cluster {
    pub rank: usize,
    pub size: usize,
    name: String,
    timeout: Duration,
    board: Arc<Board>,
    orders: Sender<Order>,
    barriers: AtomicU64,
    /// The MPI thread speaks once more before its last call, and hangs up after it.
    courier: Mutex<Receiver<Result<(usize, usize)>>>,
}

/// What the others are told when a host is not where it should be. That host knows the cause.
pub fn out_of_step() -> Error {
    Error::failed("the hosts fell out of step; check that all run the same build")
}

impl Cluster {
    /// Waits for all the launcher's processes. A host that is silent for `timeout` is lost.
    pub fn join(launcher: Launcher, name: &str, timeout: Duration) -> Result<Self> {
        let (board, (orders, inbox), (report, courier)) =
            (Arc::<Board>::default(), mpsc::channel(), mpsc::channel());
        let shared = board.clone();
        let serve = move || match mpi::Mpi::start(&launcher) {
            Ok(mpi) => {
                let place = (mpi.rank, mpi.size);
                let courier = Courier::new(mpi, shared, clock::from_duration(timeout));
                let _ = report.send(Ok(place));
                courier.serve(&inbox, || drop(report.send(Ok(place))));
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let thread = std::thread::Builder::new().name("mpi".into()).spawn(serve);
        thread.map_err(|error| Error::failed(format!("cannot start a thread: {error}")))?;
        let (rank, size) =
            courier.recv_timeout(timeout.max(LEAST_JOINING_TIME)).map_err(|_| {
                Error::failed("not all hosts joined MPI; check that feedbench starts on each")
            })??;
        let (name, barriers, courier) = (name.to_string(), AtomicU64::new(0), courier.into());
        let cluster = Self { rank, size, name, timeout, board, orders, barriers, courier };
        cluster.send(Message::Hello(cluster.name.clone()));
        Ok(cluster)
    }

    fn send(&self, message: Message) {
        let _ = self.orders.send(Order::Send(message));
    }

    fn send_part(&self, label: &str, value: &impl Serialize) {
        let json = serde_json::to_string(value).expect("a part is plain data");
        let progress = self.board.notes().peers[self.rank].progress;
        self.send(Message::Part(progress, Part { label: label.into(), json }));
    }

    /// Tells how far this host has come. On rank 0, returns the sum of the others.
    pub fn show_progress(&self, own: Progress) -> Progress {
        let peers = &mut self.board.notes().peers;
        peers[self.rank].progress = own;
        let others = peers.iter().skip(1).filter(|_| self.rank == 0);
        others.fold([0; 3], |sum, peer| std::array::from_fn(|i| sum[i] + peer.progress[i]))
    }

    pub fn clock_offset(&self) -> Option<Offset> {
        if self.rank == 0 { Some(Offset::default()) } else { self.board.notes().offset }
    }

    /// Why the run ends, if some host has said so.
    pub fn trouble(&self) -> Option<&Error> {
        self.board.trouble.get()
    }

    /// Ends the run on all hosts, in this host's name, unless it is ending already.
    pub fn raise(&self, error: &Error) {
        let is_signal = error.kind == ErrorKind::Interrupted;
        self.spread(if is_signal { error.clone() } else { error.clone().within(&self.name) });
    }

    fn spread(&self, error: Error) {
        if self.board.trouble.set(error.clone()).is_ok() {
            self.send(Message::Trouble(error));
        }
    }

    fn wait(&self, idle: Idle, is_over: impl Fn(&[Peer]) -> bool) -> MutexGuard<'_, Notes> {
        loop {
            let mut notes = self.board.notes();
            notes.is_awaited = true;
            let waited =
                self.board.changed.wait_timeout_while(notes, LOOK_INTERVAL, |n| !is_over(&n.peers));
            let (mut notes, _) = waited.expect("no holder of the notes panics");
            if is_over(&notes.peers) {
                notes.is_awaited = false;
                return notes;
            }
            drop(notes);
            idle();
        }
    }

    /// The next part of `rank`, unless it has gone another way.
    fn take<T: DeserializeOwned>(&self, rank: usize, label: &str, idle: Idle) -> Option<T> {
        let gives_up = || self.rank > 0 && self.trouble().is_some();
        let mut notes = self
            .wait(idle, |peers| !peers[rank].parts.is_empty() || peers[rank].is_gone || gives_up());
        let parts = &mut notes.peers[rank].parts;
        let is_due = parts.front().is_some_and(|part| part.label == label);
        let part = if is_due { parts.pop_front() } else { None };
        drop(notes);
        let value = part.and_then(|part| serde_json::from_str(&part.json).ok());
        if value.is_none() {
            self.spread(out_of_step());
        }
        value
    }

    /// Rank 0 gets all hosts' values merged in the order of their ranks. The others keep their own.
    pub fn collect<T: Serialize + DeserializeOwned>(
        &self,
        label: &str,
        mut value: T,
        mut merge: impl FnMut(&mut T, T),
        idle: Idle,
    ) -> T {
        if self.rank > 0 {
            self.send_part(label, &value);
            return value;
        }
        for part in (1..self.size).filter_map(|rank| self.take(rank, label, idle)) {
            merge(&mut value, part);
        }
        value
    }

    /// All get rank 0's value, unless there is trouble.
    pub fn broadcast<T: Serialize + DeserializeOwned>(
        &self,
        label: &str,
        value: T,
        idle: Idle,
    ) -> T {
        if self.rank > 0 {
            return self.take(0, label, idle).unwrap_or(value);
        }
        if self.trouble().is_none() {
            self.send_part(label, &value);
        }
        value
    }

    /// A barrier for steps of this length. Every host makes the same ones, in the same order.
    pub fn barrier(&self, step: Nanos) -> Barrier {
        let (id, orders) = (self.barriers.fetch_add(1, Ordering::Relaxed), self.orders.clone());
        Barrier { id, step, orders, lateness: Arc::default() }
    }

    /// This host's last value. Rank 0 gets those of the others that gave one, by rank.
    pub fn farewell<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        idle: Idle,
    ) -> Vec<(usize, T)> {
        if self.rank > 0 {
            self.send_part(FAREWELL, value);
            self.send(Message::Gone);
            return Vec::new();
        }
        self.send(Message::Gone);
        let last_of = |rank: usize| {
            let part = self.wait(idle, |peers| peers[rank].is_gone).peers[rank].parts.pop_back();
            let part = part.filter(|part| part.label == FAREWELL)?;
            Some((rank, serde_json::from_str(&part.json).ok()?))
        };
        (1..self.size).filter_map(last_of).collect()
    }

    /// Waits until rank 0 is done. Returns false if it was lost, and so has told nobody anything.
    pub fn await_rank_0(&self) -> bool {
        self.send(Message::Gone);
        drop(self.wait(&mut || (), |peers| peers[0].has_left));
        !self.board.is_orphaned.load(Ordering::Relaxed)
    }

    /// Waits until the others leave too. If a host is lost, has the launcher end all, with this
    /// exit code.
    pub fn leave(&self, exit_code: u8) {
        let _ = self.orders.send(Order::Leave(exit_code));
        // Even a library that hangs must not keep the process.
        if let Ok(courier) = self.courier.lock() {
            let _ = courier.recv_timeout(self.timeout + LAST_CALL_TIME);
            let _ = courier.recv_timeout(LAST_CALL_TIME);
        }
    }
}

/// Closes when dropped.
pub struct Barrier {
    id: u64,
    step: Nanos,
    orders: Sender<Order>,
    lateness: Arc<AtomicU64>,
}

impl Barrier {
    /// Takes the time at which this host arrived.
    pub fn entrance(&self) -> Box<dyn Fn(Nanos) + Send + Sync> {
        let (id, orders) = (self.id, self.orders.clone());
        Box::new(move |time| drop(orders.send(Order::Arrive(id, time))))
    }

    /// A host without an opener holds nobody up.
    pub fn open(&self, opener: Option<Opener>) {
        let rounds = Rounds::new(self.step, opener, self.lateness.clone());
        let _ = self.orders.send(Order::Open(self.id, rounds));
    }

    /// By how much steps began late because the other hosts' word had not come.
    pub fn cost(&self) -> Nanos {
        self.lateness.load(Ordering::Relaxed)
    }
}

impl Drop for Barrier {
    fn drop(&mut self) {
        let _ = self.orders.send(Order::Close(self.id));
    }
}
