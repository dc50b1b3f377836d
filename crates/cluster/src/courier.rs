//! The one thread that calls MPI. It carries messages, plays barriers, and misses silent hosts.

use crate::barrier::{Round, Rounds};
use crate::board::{Board, Offset, Part, Peer, Progress};
use crate::mpi::Mpi;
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
/// The first pulses follow each other at once, to measure the clocks.
const QUICK_PULSES: u32 = 8;
/// Each host sends one to ten pulses a second, the fewer the more hosts there are.
const PULSE_TIME_PER_HOST: Nanos = 2 * MILLISECOND;

#[derive(Serialize, Deserialize)]
pub enum Message {
    Hello(String),
    Pulse(Progress, Nanos),
    /// The time of the pulse, and rank 0's wall clock.
    Echo(Nanos, f64),
    Part(Progress, Part),
    Gone,
    Trouble(Error),
    /// The sender's last message.
    End,
}

pub enum Order {
    /// To all the others from rank 0, and from the others to rank 0.
    Send(Message),
    Open(u64, Rounds),
    Arrive(u64, Nanos),
    Close(u64),
    /// With the exit code.
    Leave(u8),
}

pub struct Courier {
    mpi: &'static mut Mpi,
    board: Arc<Board>,
    timeout: Nanos,
    /// By rank; `None` for a host that is not expected to speak.
    last_heard: Vec<Option<Nanos>>,
    next_pulse: Nanos,
    echoes: u32,
    /// Only the first is played. Every host opens them in the same order.
    barriers: VecDeque<(u64, Rounds)>,
    last_event: Nanos,
    exit_code: Option<u8>,
    has_sent_end: bool,
    /// A host is lost, so nothing that needs all can end.
    is_broken: bool,
}

impl Courier {
    pub fn new(mpi: &'static mut Mpi, board: Arc<Board>, timeout: Nanos) -> Self {
        let peer = |rank| Peer { name: format!("rank {rank}"), ..Peer::default() };
        board.notes().peers = (0..mpi.size).map(peer).collect();
        let now = clock::now();
        Self {
            last_heard: (0..mpi.size)
                .map(|r| ((r == 0) != (mpi.rank == 0)).then_some(now))
                .collect(),
            // Rank 0 gets the time to save its record before the others have the job killed.
            timeout: if mpi.rank == 0 { timeout } else { timeout + 5 * SECOND },
            mpi,
            board,
            next_pulse: 0,
            echoes: 0,
            barriers: VecDeque::new(),
            last_event: now,
            exit_code: None,
            has_sent_end: false,
            is_broken: false,
        }
    }

    /// Calls `ending` before the last call of MPI, which may never return.
    pub fn serve(mut self, orders: &Receiver<Order>, ending: impl FnOnce()) {
        loop {
            let first = orders.recv_timeout(Duration::from_nanos(self.pause())).ok();
            let obeyed = first.into_iter().chain(orders.try_iter()).try_for_each(|o| self.obey(o));
            match obeyed.and_then(|()| self.turn()) {
                Ok(true) => {
                    // MPICH over TCP can hang if a peer is still in its last call.
                    std::thread::sleep(SETTLING_TIME);
                    ending();
                    return self.mpi.finalize();
                }
                Ok(false) => {}
                Err(error) => {
                    (0..self.mpi.size).for_each(|rank| self.lose(rank));
                    self.raise(error.within("the connection between the hosts broke"));
                }
            }
            if let Some(code) = self.exit_code.filter(|_| self.is_broken) {
                // The launcher drops what it has not yet passed on, such as the error.
                std::thread::sleep(5 * SETTLING_TIME);
                ending();
                return self.mpi.abort(code.max(1));
            }
        }
    }

    fn pause(&self) -> Nanos {
        let now = clock::now();
        let is_waiting = self.board.notes().is_awaited || self.exit_code.is_some();
        match self.barriers.front() {
            Some((_, rounds)) if self.mpi.is_reducing() => rounds.pause(now),
            _ => {
                let longest = if is_waiting { WAITING_PAUSES.end } else { IDLE_PAUSE };
                ((now - self.last_event) / 8).clamp(WAITING_PAUSES.start, longest)
            }
        }
    }

    fn rounds(&mut self, id: u64) -> Option<&mut Rounds> {
        self.barriers.iter_mut().find(|barrier| barrier.0 == id).map(|barrier| &mut barrier.1)
    }

    fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Send(message) => {
                self.last_event = clock::now();
                return self.tell_all(&message);
            }
            Order::Open(id, rounds) => self.barriers.push_back((id, rounds)),
            Order::Arrive(id, at) => self.rounds(id).into_iter().for_each(|r| r.arrival = Some(at)),
            Order::Close(id) => self.rounds(id).into_iter().for_each(|r| r.is_closed = true),
            Order::Leave(code) => self.exit_code = Some(code),
        }
        Ok(())
    }

    fn tell(&mut self, rank: usize, message: &Message) -> Result<()> {
        if self.has_sent_end {
            return Ok(());
        }
        self.mpi.send(rank, serde_json::to_vec(message).expect("a message is plain data"))
    }

    fn tell_all(&mut self, message: &Message) -> Result<()> {
        let mut others = if self.mpi.rank == 0 { 1..self.mpi.size } else { 0..1 };
        others.try_for_each(|rank| self.tell(rank, message))
    }

    fn raise(&mut self, error: Error) {
        if self.board.trouble.set(error.clone()).is_ok() && self.mpi.rank == 0 {
            let _ = self.tell_all(&Message::Trouble(error));
        }
        self.board.changed.notify_all();
    }

    fn lose(&mut self, rank: usize) {
        self.is_broken = true;
        self.board.is_orphaned.fetch_or(rank == 0 && self.mpi.rank > 0, Ordering::Relaxed);
        self.see_off(rank);
    }

    fn see_off(&mut self, rank: usize) {
        self.last_heard[rank] = None;
        let peer = &mut self.board.notes().peers[rank];
        (peer.is_gone, peer.has_left) = (true, true);
    }

    /// Returns whether all hosts have left.
    fn turn(&mut self) -> Result<bool> {
        let all_left = self.play()?;
        while let Some((rank, bytes)) = self.mpi.receive()? {
            self.last_heard[rank] = self.last_heard[rank].map(|_| clock::now());
            match serde_json::from_slice(&bytes) {
                Ok(message) => self.hear(rank, message)?,
                Err(_) => {
                    self.lose(rank);
                    self.raise(Error::input(format!("rank {rank} runs another version")));
                }
            }
        }
        self.watch()?;
        if self.exit_code.is_some() && !self.is_broken {
            self.tell_all(&Message::End)?;
            self.has_sent_end = true;
        }
        self.mpi.flush()?;
        Ok(all_left)
    }

    fn hear(&mut self, rank: usize, message: Message) -> Result<()> {
        let board = self.board.clone();
        match message {
            Message::Hello(name) => board.notes().peers[rank].name = name,
            Message::Pulse(progress, sent_at) => {
                board.notes().peers[rank].progress = progress;
                return self.tell(rank, &Message::Echo(sent_at, clock::unix_seconds()));
            }
            Message::Echo(sent_at, theirs) => {
                self.measure_clock(sent_at, theirs);
                return Ok(());
            }
            Message::Part(progress, part) => {
                let peer = &mut board.notes().peers[rank];
                peer.progress = progress;
                peer.parts.push_back(part);
            }
            Message::Gone => board.notes().peers[rank].is_gone = true,
            Message::Trouble(error) => self.raise(error),
            Message::End => self.see_off(rank),
        }
        self.last_event = clock::now();
        board.changed.notify_all();
        Ok(())
    }

    /// The quickest round trip bounds the offset best.
    fn measure_clock(&mut self, sent_at: Nanos, theirs: f64) {
        let half = clock::seconds(clock::now() - sent_at) / 2.0;
        let best = &mut self.board.notes().offset;
        if best.is_none_or(|best| half < best.uncertainty_seconds) {
            let seconds = clock::unix_seconds() - half - theirs;
            *best = Some(Offset { seconds, uncertainty_seconds: half });
        }
        self.echoes = self.echoes.saturating_add(1);
        if self.echoes < QUICK_PULSES {
            (self.next_pulse, self.last_event) = (0, clock::now());
        }
    }

    /// Shows life, and looks for it.
    fn watch(&mut self) -> Result<()> {
        let now = clock::now();
        if now < self.next_pulse {
            return Ok(());
        }
        let interval = (PULSE_TIME_PER_HOST * self.mpi.size as u64).clamp(SECOND / 10, SECOND);
        self.next_pulse = now + interval;
        if self.mpi.rank > 0 {
            let progress = self.board.notes().peers[self.mpi.rank].progress;
            self.tell(0, &Message::Pulse(progress, now))?;
        }
        for rank in 0..self.mpi.size {
            if let Some(silence) = self.last_heard[rank].map(|at| now - at)
                && silence > self.timeout
            {
                let name = self.board.notes().peers[rank].name.clone();
                self.lose(rank);
                self.raise(Error::failed(format!(
                    "{name} has been silent for {}; check that host, or raise --host-timeout",
                    show_seconds(clock::seconds(silence))
                )));
            }
        }
        Ok(())
    }

    /// Every reduction must be joined by all. So hosts that leave go on joining, until a round
    /// shows that none stays. Returns whether that has happened.
    fn play(&mut self) -> Result<bool> {
        if let Some(all) = self.mpi.end_max()?.map(Round::from) {
            if !all.stays {
                return Ok(true);
            }
            if self.barriers.front_mut().is_some_and(|first| !first.1.learn(all, clock::now())) {
                self.barriers.pop_front();
            }
        }
        if self.mpi.is_reducing() {
            return Ok(false);
        }
        let is_quiet = self.has_sent_end && self.last_heard.iter().all(Option::is_none);
        let next = match self.barriers.front_mut() {
            _ if is_quiet && self.mpi.flush()? => {
                self.barriers.clear();
                Some(Round::LEAVING)
            }
            Some((_, rounds)) => rounds.next(),
            None => None,
        };
        next.map_or(Ok(()), |round| self.mpi.begin_max(round.into())).map(|()| false)
    }
}
