//! The loop of one reactor. It works in short turns, so that timers and completions are seen on time.

use super::{ABANDON_AFTER, Control, Gauges, Setup, Tally, Totals, timed_out};
use crate::{Buffer, Completion, Request, Store, Tag};
use feedbench_core::clock::{self, MILLISECOND, NEVER, Nanos};
use feedbench_core::{Error, Result};
use feedbench_host::usage;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A turn ends after this much payload was made or checked: about 0.1 ms.
const TURN_BYTES: usize = 2 << 20;
/// What a submission counts as, which ends a turn after 32 of them.
const SUBMISSION_BYTES: usize = TURN_BYTES / 32;
/// A processor wakes late from a long sleep, and on time from a short one. So a long wait ends
/// this much early, and a second one covers the rest.
const FINAL_APPROACH: Nanos = 400_000;
/// Polling takes a processor, so it lasts no longer than this, nor than this part of a timer's period.
const LONGEST_SPIN: Nanos = 150_000;
const SPIN_DIVISOR: Nanos = 5;
/// How often gauges are published and time-outs checked.
const CHORES_INTERVAL: Nanos = 100 * MILLISECOND;

/// When a task next needs `advance`, besides after completions and wake-ups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    At(Nanos),
    /// Requests still in flight are waited for and counted, but not shown to the task. One that
    /// fails still fails the run.
    Done,
}

impl Next {
    pub const NOW: Self = Self::At(0);
    pub const WHEN_WOKEN: Self = Self::At(NEVER);
}

/// One reactor's part of a workload.
pub trait Task: Send + 'static {
    /// Acts on the time, and submits requests while `Io::has_time`.
    fn advance(&mut self, io: &mut Io) -> Result<Next>;

    /// A buffer that is left in `done` goes back to the pool.
    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()>;

    /// Called once, last, however the task ended.
    fn finish(&mut self, _io: &mut Io) {}

    /// The object of a request in flight, for messages.
    fn name_of(&self, tag: Tag) -> String;
}

/// A task's view of its reactor.
pub struct Io {
    store: Box<dyn Store>,
    now: Nanos,
    spent: usize,
    most_requests: usize,
    in_flight: usize,
    /// By tag; `NEVER` for a tag that is not in flight.
    submitted_at: Vec<Nanos>,
    /// Completions that the task has yet to see, the oldest first.
    unseen: Vec<Completion>,
    tally: Tally,
    published: Totals,
    published_in_flight: usize,
    gauges: Arc<Gauges>,
    pulse: Arc<AtomicU64>,
    io_timeout: Nanos,
    chores_due: Nanos,
    counts_reads: bool,
    /// The last part of each wait for a timer, which is spent polling and not asleep.
    spin: Nanos,
    has_virtual_time: bool,
}

impl Io {
    pub(super) fn new(store: Box<dyn Store>, setup: &Setup, pulse: Arc<AtomicU64>) -> Self {
        Self {
            store,
            now: 0,
            spent: 0,
            most_requests: setup.capacity.requests,
            in_flight: 0,
            submitted_at: Vec::new(),
            unseen: Vec::new(),
            tally: Tally::default(),
            published: Totals::default(),
            published_in_flight: 0,
            gauges: setup.gauges.clone(),
            pulse,
            io_timeout: setup.io_timeout,
            chores_due: 0,
            counts_reads: true,
            spin: 0,
            has_virtual_time: setup.backend.has_virtual_time(),
        }
    }

    /// The store's time at the start of this turn.
    #[inline]
    pub fn now(&self) -> Nanos {
        self.now
    }

    /// Reads the store's clock afresh.
    pub fn exact_time(&self) -> Nanos {
        self.store.now()
    }

    /// How many requests, buffers and open objects the task may hold at once.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.most_requests
    }

    #[inline]
    pub fn has_time(&self) -> bool {
        self.spent < TURN_BYTES
    }

    /// Counts work on this many bytes of payload against the turn.
    #[inline]
    pub fn spend(&mut self, bytes: usize) {
        self.spent += bytes;
    }

    #[inline]
    pub fn take_buffer(&mut self) -> Buffer {
        self.store.buffers().take()
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Buffer) {
        self.store.buffers().give_back(buffer);
    }

    #[inline]
    pub fn submit(&mut self, request: Request<'_>) {
        let tag = request.tag as usize;
        if tag >= self.submitted_at.len() {
            self.submitted_at.resize(tag + 1, NEVER);
        }
        self.submitted_at[tag] = self.now;
        self.spent += SUBMISSION_BYTES;
        self.in_flight += 1;
        self.tally.most_in_flight = self.tally.most_in_flight.max(self.in_flight as u64);
        self.store.submit(request);
    }

    /// The running totals, for the task to add what only it knows.
    #[inline]
    pub fn totals(&mut self) -> &mut Totals {
        &mut self.tally.totals
    }

    /// For tasks that share the page cache, so that the storage moves a byte once however many of
    /// them read it. The task then adds its share to the totals itself.
    pub fn leave_read_bytes_to_the_task(&mut self) {
        self.counts_reads = false;
    }

    /// For a task whose result suffers from every microsecond of lateness, and whose timers are
    /// `period` apart. Even a short sleep ends some 20 µs late, so each wait ends by polling.
    pub fn keep_timers_exact(&mut self, period: Nanos) {
        self.spin = if self.has_virtual_time { 0 } else { LONGEST_SPIN.min(period / SPIN_DIVISOR) };
    }

    pub(super) fn drive(&mut self, task: &mut impl Task, control: &Control) -> Tally {
        let began = self.store.now();
        let cpu_before = usage::thread_cpu_seconds();
        self.now = began;
        self.counts_reads = true;
        self.spin = 0;
        if let Err(error) = self.serve(task, control) {
            control.stop(error);
        }
        self.now = self.store.now();
        task.finish(self);
        let active = self.now - began;
        let cpu = usage::thread_cpu_seconds() - cpu_before;
        self.tally.busiest_reactor_share = cpu / clock::seconds(active.max(1));
        if let Err(error) = self.drain(task, control) {
            control.stop(error);
        }
        self.tally.span = self.now - began;
        self.publish();
        self.published = Totals::default();
        std::mem::take(&mut self.tally)
    }

    fn serve(&mut self, task: &mut impl Task, control: &Control) -> Result<()> {
        while !control.is_stopping() {
            self.spent = 0;
            self.deliver(task)?;
            let Next::At(due) = task.advance(self)? else { break };
            self.poll(if self.unseen.is_empty() { due } else { 0 }, task)?;
        }
        Ok(())
    }

    /// Shows the task completions while the turn lasts. They are large, so they stay where they are.
    fn deliver(&mut self, task: &mut impl Task) -> Result<()> {
        let mut unseen = std::mem::take(&mut self.unseen);
        let mut seen = 0;
        let mut result = Ok(());
        for done in &mut unseen {
            result = task.complete(self, done);
            self.recycle(done);
            seen += 1;
            if result.is_err() || !self.has_time() {
                break;
            }
        }
        unseen.drain(..seen);
        self.unseen = unseen;
        result
    }

    fn drain(&mut self, task: &impl Task, control: &Control) -> Result<()> {
        let mut give_up_at = NEVER;
        loop {
            for mut done in std::mem::take(&mut self.unseen) {
                if let Some(failure) = done.failure.filter(|_| !control.is_stopping()) {
                    control.stop(failure.explain(&task.name_of(done.tag)));
                }
                self.recycle(&mut done);
            }
            if self.in_flight == 0 {
                self.store.close_all();
                return Ok(());
            }
            if control.is_stopping() {
                // A store that cancels needs the rest of the time to tidy up.
                let grace = ABANDON_AFTER / if self.store.can_cancel() { 3 } else { 1 };
                give_up_at = give_up_at.min(self.now + grace);
            }
            if self.now >= give_up_at {
                if self.store.can_cancel() {
                    self.store.close_all();
                }
                return Ok(());
            }
            self.poll(give_up_at, task)?;
        }
    }

    #[inline]
    fn recycle(&mut self, done: &mut Completion) {
        if let Some(buffer) = done.buffer.take() {
            self.give_back(buffer);
        }
    }

    /// Returns after a completion or a wake-up, and no later than `due`.
    fn wait(&mut self, due: Nanos, now: Nanos) -> std::io::Result<()> {
        let far = due > now + 2 * FINAL_APPROACH;
        let until = due.saturating_sub(if far { FINAL_APPROACH } else { self.spin });
        self.store.poll(until.min(self.chores_due), &mut self.unseen)?;
        while self.spin > 0
            && self.unseen.is_empty()
            && (due.saturating_sub(self.spin)..due).contains(&self.store.now())
        {
            if self.in_flight > 0 {
                self.store.poll(0, &mut self.unseen)?;
            }
        }
        Ok(())
    }

    fn poll(&mut self, due: Nanos, task: &impl Task) -> Result<()> {
        let turn_ended = self.store.now();
        let turn = turn_ended - self.now;
        let backlog = self.unseen.len();
        self.wait(due, turn_ended)
            .map_err(|error| Error::failed(format!("the I/O engine failed: {error}")))?;
        self.now = self.store.now();
        let overslept = if due > turn_ended { self.now.saturating_sub(due) } else { 0 };
        self.tally.lag.record(turn + overslept);
        let read_before = self.tally.totals.read_bytes;
        for done in &self.unseen[backlog..] {
            self.submitted_at[done.tag as usize] = NEVER;
            self.tally.count(done);
        }
        if !self.counts_reads {
            self.tally.totals.read_bytes = read_before;
        }
        self.in_flight -= self.unseen.len() - backlog;
        if self.now >= self.chores_due {
            self.chores_due = self.now + CHORES_INTERVAL;
            self.publish();
            self.check_time_outs(task)?;
        }
        Ok(())
    }

    fn publish(&mut self) {
        self.pulse.store(clock::now(), Ordering::Relaxed);
        self.gauges.add(self.tally.totals.since(self.published));
        self.published = self.tally.totals;
        // The requests that have just come back are about to be replaced, so they still count.
        let in_flight = self.in_flight + self.unseen.len();
        self.gauges.change_in_flight(self.published_in_flight, in_flight);
        self.published_in_flight = in_flight;
    }

    fn check_time_outs(&self, task: &impl Task) -> Result<()> {
        match self.submitted_at.iter().position(|&at| at + self.io_timeout < self.now) {
            Some(tag) => Err(timed_out(&task.name_of(tag as Tag), self.io_timeout)),
            None => Ok(()),
        }
    }
}
