//! One feedbench process on each of many hosts, over MPI. Internal: no stable API.
//!
//! All hosts run the same code, and exchange values at the same points of it. Rank 0 merges them.
//! Once any host aborts the run, nobody waits for an answer, and rank 0 takes the values that come.

mod barrier;
mod comm_thread;
mod launcher;
mod mpi;
mod state;

pub use barrier::Opener;
pub use launcher::{LAUNCHER_VARIABLES, Launcher};
pub use state::{Offset, Progress};

use barrier::Rounds;
use comm_thread::{CommThread, Command, Message};
use feedbench_core::clock::{self, Nanos};
use feedbench_core::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use state::{Contribution, Inbox, Peer, SharedState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// A launcher can take minutes to start a large job.
const SHORTEST_JOIN_TIMEOUT: Duration = Duration::from_secs(300);
const FINALIZE_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_INTERVAL: Duration = Duration::from_millis(100);
const FINAL_LABEL: Label = Label { channel: 0, place: "final report" };

/// Channel 0 is the main job's, and each job that runs beside others has one more of the first
/// half. The second half is for their companions.
pub const CHANNELS: usize = 18;

/// Names an exchange of values. Those on one channel happen in the same order on every host.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub channel: usize,
    /// The place in the code, which shows whether the hosts are in step.
    pub place: &'a str,
}

/// A function that is called periodically during a wait.
pub type Idle<'a> = &'a mut dyn FnMut();

pub struct Cluster {
    pub rank: usize,
    pub size: usize,
    name: String,
    timeout: Duration,
    state: Arc<SharedState>,
    commands: Sender<Command>,
    barriers: AtomicU64,
    /// The MPI thread sends one more message before its last call, and closes the channel after it.
    comm_thread: Mutex<Receiver<Result<(usize, usize)>>>,
}

/// The error that the other hosts get when one is at the wrong exchange. That host knows the cause.
pub fn out_of_step() -> Error {
    Error::failed("the hosts fell out of step; check that all run the same build")
}

impl Cluster {
    /// Waits for all the launcher's processes. A host that is silent for `timeout` is lost.
    pub fn join(launcher: Launcher, name: &str, timeout: Duration) -> Result<Self> {
        let state = Arc::<SharedState>::default();
        let (commands, receiver) = mpsc::channel();
        let (report, comm_thread) = mpsc::channel();
        let shared = state.clone();
        let run = move || match mpi::Mpi::start(&launcher) {
            Ok(mpi) => {
                let place = (mpi.rank, mpi.size);
                let comm_thread = CommThread::new(mpi, shared, clock::from_duration(timeout));
                let _ = report.send(Ok(place));
                comm_thread.run(&receiver, || drop(report.send(Ok(place))));
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let thread = std::thread::Builder::new().name("mpi".into()).spawn(run);
        thread.map_err(|error| Error::failed(format!("cannot start a thread: {error}")))?;
        let (rank, size) =
            comm_thread.recv_timeout(timeout.max(SHORTEST_JOIN_TIMEOUT)).map_err(|_| {
                Error::failed("not all hosts joined MPI; check that feedbench starts on each")
            })??;
        let name = name.to_string();
        let barriers = AtomicU64::new(0);
        let comm_thread = Mutex::new(comm_thread);
        let cluster = Self { rank, size, name, timeout, state, commands, barriers, comm_thread };
        cluster.send(Message::Hello(cluster.name.clone()));
        Ok(cluster)
    }

    fn send(&self, message: Message) {
        let _ = self.commands.send(Command::Send(message));
    }

    fn send_contribution(&self, label: Label, value: &impl Serialize) {
        self.send_json(label, serde_json::to_string(value).expect("a value is plain data"));
    }

    fn send_json(&self, label: Label, json: String) {
        let progress = self.state.inbox().peers[self.rank].progress;
        let contribution = Contribution { channel: label.channel, place: label.place.into(), json };
        self.send(Message::Contribution(progress, contribution));
    }

    /// Publishes this host's progress. On rank 0, returns the sum of the other hosts' progress.
    pub fn show_progress(&self, own: Progress) -> Progress {
        let peers = &mut self.state.inbox().peers;
        peers[self.rank].progress = own;
        let others = peers.iter().skip(1).filter(|_| self.rank == 0);
        others.fold([0; 3], |sum, peer| std::array::from_fn(|i| sum[i] + peer.progress[i]))
    }

    pub fn clock_offset(&self) -> Option<Offset> {
        if self.rank == 0 { Some(Offset::default()) } else { self.state.inbox().offset }
    }

    /// Returns the reason for which some host aborted the run, if one has.
    pub fn abort_reason(&self) -> Option<&Error> {
        self.state.abort_reason.get()
    }

    /// Ends the run on all hosts, in this host's name, unless it is ending already.
    pub fn raise(&self, error: &Error) {
        let is_signal = error.kind == ErrorKind::Interrupted;
        self.announce_abort(if is_signal {
            error.clone()
        } else {
            error.clone().within(&self.name)
        });
    }

    fn announce_abort(&self, error: Error) {
        if self.state.abort_reason.set(error.clone()).is_ok() {
            self.send(Message::Abort(error));
        }
    }

    fn wait(&self, idle: Idle, is_over: impl Fn(&[Peer]) -> bool) -> MutexGuard<'_, Inbox> {
        self.state.inbox().waiting_threads += 1;
        loop {
            let inbox = self.state.inbox();
            let waited =
                self.state.changed.wait_timeout_while(inbox, IDLE_INTERVAL, |n| !is_over(&n.peers));
            let (mut inbox, _) = waited.expect("no holder of the inbox panics");
            if is_over(&inbox.peers) {
                inbox.waiting_threads -= 1;
                return inbox;
            }
            drop(inbox);
            idle();
        }
    }

    /// Receives the next value of `rank`. Returns `None` if that host is at another exchange.
    fn receive<T: DeserializeOwned>(&self, rank: usize, label: Label, idle: Idle) -> Option<T> {
        let json = self.receive_json(rank, label, idle);
        let value = json.and_then(|json| serde_json::from_str(&json).ok());
        if value.is_none() {
            self.announce_abort(out_of_step());
        }
        value
    }

    fn receive_json(&self, rank: usize, label: Label, idle: Idle) -> Option<String> {
        let gives_up = || self.rank > 0 && self.abort_reason().is_some();
        let next_of =
            |peer: &Peer| peer.contributions.iter().position(|next| next.channel == label.channel);
        let mut inbox = self.wait(idle, |peers| {
            next_of(&peers[rank]).is_some() || peers[rank].is_finished || gives_up()
        });
        let peer = &mut inbox.peers[rank];
        let due = next_of(peer).filter(|&next| peer.contributions[next].place == label.place);
        Some(peer.contributions.remove(due?)?.json)
    }

    /// Rank 0 gets all hosts' values merged in the order of their ranks. The others keep their own.
    pub fn reduce<T: Serialize + DeserializeOwned>(
        &self,
        label: Label,
        mut value: T,
        mut merge: impl FnMut(&mut T, T),
        idle: Idle,
    ) -> T {
        if self.rank > 0 {
            self.send_contribution(label, &value);
            return value;
        }
        for contribution in (1..self.size).filter_map(|rank| self.receive(rank, label, idle)) {
            merge(&mut value, contribution);
        }
        value
    }

    /// Returns rank 0's value on every host, unless the run was aborted.
    pub fn broadcast<T: Serialize + DeserializeOwned>(
        &self,
        label: Label,
        value: T,
        idle: Idle,
    ) -> T {
        if self.rank > 0 {
            return self.receive(0, label, idle).unwrap_or(value);
        }
        if self.abort_reason().is_none() {
            self.send_contribution(label, &value);
        }
        value
    }

    /// Makes a barrier for steps of this length. Every host must make the same ones on a channel,
    /// in the same order.
    pub fn barrier(&self, channel: usize, step: Nanos) -> Barrier {
        let id = self.barriers.fetch_add(1, Ordering::Relaxed);
        let commands = self.commands.clone();
        Barrier { channel, id, step, commands, lateness: Arc::default() }
    }

    /// Sends this host's last value. On rank 0, returns the other hosts' last values with their
    /// ranks.
    pub fn gather_final<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        idle: Idle,
    ) -> Vec<(usize, T)> {
        if self.rank > 0 {
            self.send_contribution(FINAL_LABEL, value);
            self.send(Message::Finished);
            return Vec::new();
        }
        self.send(Message::Finished);
        let last_of = |rank: usize| {
            let contribution = self.wait(idle, |peers| peers[rank].is_finished).peers[rank]
                .contributions
                .pop_back();
            let contribution =
                contribution.filter(|contribution| contribution.place == FINAL_LABEL.place)?;
            Some((rank, serde_json::from_str(&contribution.json).ok()?))
        };
        (1..self.size).filter_map(last_of).collect()
    }

    /// Waits until rank 0 is done. Returns false if it was lost, and so has told nobody anything.
    pub fn await_rank_0(&self) -> bool {
        self.send(Message::Finished);
        drop(self.wait(&mut || (), |peers| peers[0].has_left));
        !self.state.has_lost_rank_0.load(Ordering::Relaxed)
    }

    /// Waits until the others leave too. If a host is lost, has the launcher end all, with this
    /// exit code.
    pub fn leave(&self, exit_code: u8) {
        let _ = self.commands.send(Command::Leave(exit_code));
        // Even a library that hangs must not keep the process.
        if let Ok(comm_thread) = self.comm_thread.lock() {
            let _ = comm_thread.recv_timeout(self.timeout + FINALIZE_TIMEOUT);
            let _ = comm_thread.recv_timeout(FINALIZE_TIMEOUT);
        }
    }
}

/// The barrier closes when it is dropped.
pub struct Barrier {
    channel: usize,
    id: u64,
    step: Nanos,
    commands: Sender<Command>,
    lateness: Arc<AtomicU64>,
}

impl Barrier {
    /// Returns a function to call with the time at which this host arrives.
    pub fn entrance(&self) -> Box<dyn Fn(Nanos) + Send + Sync> {
        let id = self.id;
        let commands = self.commands.clone();
        Box::new(move |time| drop(commands.send(Command::Arrive(id, time))))
    }

    /// A host without an opener holds nobody up.
    pub fn open(&self, opener: Option<Opener>) {
        let rounds = Rounds::new(self.step, opener, self.lateness.clone());
        let _ = self.commands.send(Command::Open(self.channel, self.id, rounds));
    }

    /// Returns the total time by which steps began late because a reduction had not finished.
    pub fn cost(&self) -> Nanos {
        self.lateness.load(Ordering::Relaxed)
    }
}

impl Drop for Barrier {
    fn drop(&mut self) {
        let _ = self.commands.send(Command::Close(self.id));
    }
}
