//! The one thread that calls MPI. It sends and receives messages, runs the barriers' reductions,
//! and detects dead hosts by their heartbeats.

use crate::CHANNELS;
use crate::barrier::{Round, Rounds};
use crate::mpi::Mpi;
use crate::state::{Contribution, Offset, Peer, Progress, SharedState};
use feedbench_core::clock::{self, MILLISECOND, Nanos, SECOND};
use feedbench_core::units::show_seconds;
use feedbench_core::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::Duration;

const SETTLING_TIME: Duration = Duration::from_millis(100);
const IDLE_PAUSE: Nanos = 5 * MILLISECOND;
const WAITING_PAUSES: Range<Nanos> = 50_000..MILLISECOND;
/// The first heartbeats follow each other at once, to measure the offset of the clocks.
const QUICK_HEARTBEATS: u32 = 8;
/// Each host sends one to ten heartbeats a second: the more hosts there are, the fewer.
const HEARTBEAT_TIME_PER_HOST: Nanos = 2 * MILLISECOND;

#[derive(Serialize, Deserialize)]
pub enum Message {
    Hello(String),
    Heartbeat(Progress, Nanos),
    /// Carries the time at which the heartbeat was sent, and rank 0's wall clock.
    HeartbeatReply(Nanos, f64),
    Contribution(Progress, Contribution),
    Finished,
    Abort(Error),
    /// The sender's last message.
    End,
}

pub enum Command {
    /// Rank 0 sends the message to all other hosts, and they send it to rank 0.
    Send(Message),
    /// Carries a barrier's channel and its id.
    Open(usize, u64, Rounds),
    Arrive(u64, Nanos),
    Close(u64),
    /// Carries the process's exit code.
    Leave(u8),
}

#[derive(Default)]
struct Channel {
    /// Only the first barrier is active. Every host opens them in the same order.
    barriers: VecDeque<(u64, Rounds)>,
    /// A round has shown that all hosts are leaving, so no reduction follows.
    is_closed: bool,
}

pub struct CommThread {
    mpi: &'static mut Mpi,
    state: Arc<SharedState>,
    timeout: Nanos,
    /// When each rank last sent a message, or `None` if no message is expected from it.
    last_heard: Vec<Option<Nanos>>,
    next_heartbeat: Nanos,
    heartbeat_replies: u32,
    channels: [Channel; CHANNELS],
    last_event: Nanos,
    exit_code: Option<u8>,
    has_sent_end: bool,
    /// A host is lost, so no collective operation can finish.
    is_broken: bool,
}

impl CommThread {
    pub fn new(mpi: &'static mut Mpi, state: Arc<SharedState>, timeout: Nanos) -> Self {
        let peer = |rank| Peer { name: format!("rank {rank}"), ..Peer::default() };
        state.inbox().peers = (0..mpi.size).map(peer).collect();
        let now = clock::now();
        Self {
            last_heard: (0..mpi.size)
                .map(|r| ((r == 0) != (mpi.rank == 0)).then_some(now))
                .collect(),
            // Rank 0 gets the time to save its record before the others have the job killed.
            timeout: if mpi.rank == 0 { timeout } else { timeout + 5 * SECOND },
            mpi,
            state,
            next_heartbeat: 0,
            heartbeat_replies: 0,
            channels: Default::default(),
            last_event: now,
            exit_code: None,
            has_sent_end: false,
            is_broken: false,
        }
    }

    /// Calls `before_finalize` before the last call of MPI, which may never return.
    pub fn run(mut self, commands: &Receiver<Command>, before_finalize: impl FnOnce()) {
        loop {
            let first = commands.recv_timeout(Duration::from_nanos(self.pause())).ok();
            let executed =
                first.into_iter().chain(commands.try_iter()).try_for_each(|o| self.execute(o));
            match executed.and_then(|()| self.poll()) {
                Ok(true) => {
                    // MPICH over TCP can hang if a peer is still in its last call.
                    std::thread::sleep(SETTLING_TIME);
                    before_finalize();
                    return self.mpi.finalize();
                }
                Ok(false) => {}
                Err(error) => {
                    (0..self.mpi.size).for_each(|rank| self.mark_lost(rank));
                    self.raise(error.within("the connection between the hosts broke"));
                }
            }
            if let Some(code) = self.exit_code.filter(|_| self.is_broken) {
                // The launcher drops what it has not yet passed on, such as the error.
                std::thread::sleep(5 * SETTLING_TIME);
                before_finalize();
                return self.mpi.abort(code.max(1));
            }
        }
    }

    fn pause(&self) -> Nanos {
        let now = clock::now();
        let of_round = |channel: usize| {
            let (_, rounds) = self.channels[channel].barriers.front()?;
            self.mpi.is_reducing(channel).then(|| rounds.pause(now))
        };
        (0..CHANNELS).filter_map(of_round).min().unwrap_or_else(|| {
            let is_waiting = self.state.inbox().waiting_threads > 0 || self.exit_code.is_some();
            let longest = if is_waiting { WAITING_PAUSES.end } else { IDLE_PAUSE };
            ((now - self.last_event) / 8).clamp(WAITING_PAUSES.start, longest)
        })
    }

    fn rounds(&mut self, id: u64) -> Option<&mut Rounds> {
        let mut barriers = self.channels.iter_mut().flat_map(|channel| &mut channel.barriers);
        barriers.find(|barrier| barrier.0 == id).map(|barrier| &mut barrier.1)
    }

    fn execute(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Send(message) => {
                self.last_event = clock::now();
                return self.send_to_all(&message);
            }
            Command::Open(channel, id, rounds) => {
                self.channels[channel].barriers.push_back((id, rounds))
            }
            Command::Arrive(id, at) => {
                self.rounds(id).into_iter().for_each(|r| r.arrival = Some(at))
            }
            Command::Close(id) => self.rounds(id).into_iter().for_each(|r| r.is_closed = true),
            Command::Leave(code) => self.exit_code = Some(code),
        }
        Ok(())
    }

    fn send_to(&mut self, rank: usize, message: &Message) -> Result<()> {
        if self.has_sent_end {
            return Ok(());
        }
        self.mpi.send(rank, serde_json::to_vec(message).expect("a message is plain data"))
    }

    fn send_to_all(&mut self, message: &Message) -> Result<()> {
        let mut others = if self.mpi.rank == 0 { 1..self.mpi.size } else { 0..1 };
        others.try_for_each(|rank| self.send_to(rank, message))
    }

    fn raise(&mut self, error: Error) {
        if self.state.abort_reason.set(error.clone()).is_ok() && self.mpi.rank == 0 {
            let _ = self.send_to_all(&Message::Abort(error));
        }
        self.state.changed.notify_all();
    }

    fn mark_lost(&mut self, rank: usize) {
        self.is_broken = true;
        self.state.has_lost_rank_0.fetch_or(rank == 0 && self.mpi.rank > 0, Ordering::Relaxed);
        self.mark_left(rank);
    }

    fn mark_left(&mut self, rank: usize) {
        self.last_heard[rank] = None;
        let peer = &mut self.state.inbox().peers[rank];
        peer.is_finished = true;
        peer.has_left = true;
    }

    /// Returns whether all hosts have left.
    fn poll(&mut self) -> Result<bool> {
        (0..CHANNELS).try_for_each(|channel| self.advance_barrier(channel))?;
        while let Some((rank, bytes)) = self.mpi.receive()? {
            self.last_heard[rank] = self.last_heard[rank].map(|_| clock::now());
            match serde_json::from_slice(&bytes) {
                Ok(message) => self.handle_message(rank, message)?,
                Err(_) => {
                    self.mark_lost(rank);
                    self.raise(Error::input(format!("rank {rank} runs another version")));
                }
            }
        }
        self.check_heartbeats()?;
        if self.exit_code.is_some() && !self.is_broken {
            self.send_to_all(&Message::End)?;
            self.has_sent_end = true;
        }
        self.mpi.flush()?;
        Ok(self.channels.iter().all(|channel| channel.is_closed))
    }

    fn handle_message(&mut self, rank: usize, message: Message) -> Result<()> {
        let state = self.state.clone();
        match message {
            Message::Hello(name) => state.inbox().peers[rank].name = name,
            Message::Heartbeat(progress, sent_at) => {
                state.inbox().peers[rank].progress = progress;
                return self
                    .send_to(rank, &Message::HeartbeatReply(sent_at, clock::unix_seconds()));
            }
            Message::HeartbeatReply(sent_at, theirs) => {
                self.measure_clock(sent_at, theirs);
                return Ok(());
            }
            Message::Contribution(progress, contribution) => {
                let peer = &mut state.inbox().peers[rank];
                peer.progress = progress;
                peer.contributions.push_back(contribution);
            }
            Message::Finished => state.inbox().peers[rank].is_finished = true,
            Message::Abort(error) => self.raise(error),
            Message::End => self.mark_left(rank),
        }
        self.last_event = clock::now();
        state.changed.notify_all();
        Ok(())
    }

    /// The quickest round trip bounds the offset best.
    fn measure_clock(&mut self, sent_at: Nanos, theirs: f64) {
        let half = clock::seconds(clock::now() - sent_at) / 2.0;
        let best = &mut self.state.inbox().offset;
        if best.is_none_or(|best| half < best.uncertainty_seconds) {
            let seconds = clock::unix_seconds() - half - theirs;
            *best = Some(Offset { seconds, uncertainty_seconds: half });
        }
        self.heartbeat_replies = self.heartbeat_replies.saturating_add(1);
        if self.heartbeat_replies < QUICK_HEARTBEATS {
            self.next_heartbeat = 0;
            self.last_event = clock::now();
        }
    }

    /// Sends this host's heartbeat when it is due, and aborts the run if a peer's is overdue.
    fn check_heartbeats(&mut self) -> Result<()> {
        let now = clock::now();
        if now < self.next_heartbeat {
            return Ok(());
        }
        let interval = (HEARTBEAT_TIME_PER_HOST * self.mpi.size as u64).clamp(SECOND / 10, SECOND);
        self.next_heartbeat = now + interval;
        if self.mpi.rank > 0 {
            let progress = self.state.inbox().peers[self.mpi.rank].progress;
            self.send_to(0, &Message::Heartbeat(progress, now))?;
        }
        for rank in 0..self.mpi.size {
            if let Some(silence) = self.last_heard[rank].map(|at| now - at)
                && silence > self.timeout
            {
                let name = self.state.inbox().peers[rank].name.clone();
                self.mark_lost(rank);
                self.raise(Error::failed(format!(
                    "{name} has been silent for {}; check that host, or raise --host-timeout",
                    show_seconds(clock::seconds(silence))
                )));
            }
        }
        Ok(())
    }

    /// Every reduction must be joined by all. So hosts that leave go on joining, until a round
    /// shows that none stays.
    fn advance_barrier(&mut self, channel: usize) -> Result<()> {
        let Channel { barriers, is_closed } = &mut self.channels[channel];
        if let Some(all) = self.mpi.end_max(channel)?.map(Round::from) {
            *is_closed = !all.stays;
            if barriers.front_mut().is_some_and(|first| !first.1.complete(all, clock::now())) {
                barriers.pop_front();
            }
        }
        if *is_closed || self.mpi.is_reducing(channel) {
            return Ok(());
        }
        let is_quiet = self.has_sent_end && self.last_heard.iter().all(Option::is_none);
        let next = if is_quiet && self.mpi.flush()? {
            barriers.clear();
            Some(Round::LEAVING)
        } else {
            barriers.front_mut().and_then(|(_, rounds)| rounds.next())
        };
        next.map_or(Ok(()), |round| self.mpi.begin_max(channel, round.into()))
    }
}
