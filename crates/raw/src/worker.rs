//! One thread's loop, which refills every slot that has completed and keeps the statistics.
//!
//! The clock is read once for each batch. So every request has a latency, which is measured from
//! submitting its batch to the poll that sees it complete.

use crate::counts::Counts;
use crate::engine::{Command, Completions, Device, Engine, Fault};
use feedbench_core::clock::{self, MILLISECOND, NEVER, Nanos, SECOND};
use feedbench_core::latency::Latencies;
use feedbench_core::payload::{Payload, first_difference};
use feedbench_core::seed;
use feedbench_core::{Error, Result};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

const PUBLISH_INTERVAL: Nanos = 20 * MILLISECOND;
/// A thread that is told to stop waits this long for its commands in flight.
pub const GRACE: Nanos = 3 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Random,
    /// Each queue goes through its own part of the device, and starts again at its end.
    Sequential,
    /// The same, from a place that the seed decides.
    SequentialFromAnywhere,
    /// Each queue goes through its own part of the device once.
    Once,
}

#[derive(Clone, Copy, Debug)]
pub enum Contents {
    /// No block is written twice, so that no storage can recognise one.
    Fresh,
    /// Each offset has its own bytes, which writes store and reads are verified against.
    Known(Payload),
    /// Reads count the blank blocks, in which all bytes are the same because they hold no data.
    Surveyed,
}

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub order: Order,
    pub read_percent: u64,
    pub block_bytes: u32,
    pub seed: u64,
    pub contents: Contents,
    /// Each queue submits at most this many commands.
    pub most_commands: u64,
}

/// One device's statistics of the measured time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stats {
    /// The latencies include the requests that were still in flight at the end of the measured
    /// time, so that a stall which outlasts it is seen.
    pub reads: Latencies,
    pub writes: Latencies,
    /// These requests count in the rates. They are fewer than the latencies.
    pub credited_reads: u64,
    pub credited_writes: u64,
    pub blank_reads: u64,
    #[serde(skip)]
    counts: Counts,
}

impl Stats {
    pub fn add(&mut self, more: &Self) {
        self.reads.merge(&more.reads);
        self.writes.merge(&more.writes);
        self.credited_reads += more.credited_reads;
        self.credited_writes += more.credited_writes;
        self.blank_reads += more.blank_reads;
        self.counts.add(&more.counts);
    }

    /// Sets the credited requests. `Counts::credited` explains the argument.
    pub(crate) fn credit(&mut self, measured_share: f64) {
        [self.credited_reads, self.credited_writes] = self.counts.credited(measured_share);
    }
}

/// The counters that a thread publishes while it runs. They have a cache line to themselves.
#[derive(Default)]
#[repr(align(128))]
pub struct Progress {
    /// The byte counts include the warm-up.
    pub read_bytes: AtomicU64,
    pub written_bytes: AtomicU64,
    /// When the oldest command in flight was submitted, and on which device.
    pub oldest: AtomicU64,
    pub oldest_device: AtomicU64,
}

/// Generates the commands of one queue.
pub struct Stream {
    pub device: usize,
    part: Range<u64>,
    next: u64,
    /// The number of whole transfers that fit in the part.
    blocks: u64,
    state: u64,
    left: u64,
}

impl Stream {
    pub fn new(device: usize, part: Range<u64>, load: &Load, number: u64) -> Self {
        let blocks = (part.end - part.start) / u64::from(load.block_bytes);
        let state = seed::derive(load.seed, number);
        let skipped =
            if matches!(load.order, Order::SequentialFromAnywhere) { state % blocks } else { 0 };
        let next = part.start + skipped * u64::from(load.block_bytes);
        Self { device, part, next, blocks, state, left: load.most_commands }
    }

    #[inline]
    fn next(&mut self, queue: u32, load: &Load) -> Option<Command> {
        self.left = self.left.checked_sub(1)?;
        self.state = self.state.wrapping_add(seed::GOLDEN_GAMMA);
        let draw = seed::mix(self.state);
        let mut len = u64::from(load.block_bytes);
        // The draw's high bits choose the place, and its low ones the direction.
        let write = ((draw & 0xffff) * 100) >> 16 >= load.read_percent;
        let offset = match load.order {
            Order::Random => {
                self.part.start + ((u128::from(draw) * u128::from(self.blocks)) >> 64) as u64 * len
            }
            Order::Sequential | Order::SequentialFromAnywhere
                if self.next + len > self.part.end =>
            {
                self.part.start
            }
            Order::Sequential | Order::SequentialFromAnywhere => self.next,
            Order::Once if self.next == self.part.end => return None,
            Order::Once => {
                len = len.min(self.part.end - self.next);
                self.next
            }
        };
        self.next = offset + len;
        Some(Command { queue, write, len: len as u32, offset })
    }
}

#[derive(Clone, Copy)]
struct Slot {
    command: Command,
    /// This is `NEVER` while the slot is not in flight.
    submitted: Nanos,
}

pub struct Worker<'a> {
    load: Load,
    devices: &'a [Device],
    streams: Vec<Stream>,
    slots: Vec<Slot>,
    in_flight: usize,
    fresh_payload: Payload,
    /// The next write of fresh contents takes the payload from this offset.
    fresh_offset: u64,
    /// Each queue has an account.
    accounts: Vec<Stats>,
    /// The bytes that were read, and those that were written.
    moved: [u64; 2],
    progress: &'a Progress,
}

impl<'a> Worker<'a> {
    pub fn new(
        load: Load,
        devices: &'a [Device],
        streams: Vec<Stream>,
        depth: usize,
        fresh_payload: Payload,
        progress: &'a Progress,
    ) -> Self {
        let slot = |number| Slot {
            command: Command { queue: (number / depth) as u32, ..Command::default() },
            submitted: NEVER,
        };
        let slots = (0..streams.len() * depth).map(slot).collect();
        let accounts = vec![Stats::default(); streams.len()];
        Self {
            load,
            devices,
            streams,
            slots,
            in_flight: 0,
            fresh_payload,
            fresh_offset: 0,
            accounts,
            moved: [0; 2],
            progress,
        }
    }

    /// Returns each queue's device and account.
    pub fn into_accounts(self) -> Vec<(usize, Stats)> {
        self.streams.iter().map(|stream| stream.device).zip(self.accounts).collect()
    }

    /// Submits commands until `measured` ends or `stop` is set, and waits for those in flight.
    pub fn run(
        &mut self,
        mut engine: impl Engine,
        measured: Range<Nanos>,
        stop: &AtomicBool,
    ) -> Result<()> {
        let result = self.run_loop(&mut engine, measured, stop);
        self.publish_progress();
        result
    }

    fn run_loop(
        &mut self,
        engine: &mut impl Engine,
        measured: Range<Nanos>,
        stop: &AtomicBool,
    ) -> Result<()> {
        let mut completions =
            Completions { slots: (0..self.slots.len() as u32).collect(), fault: None };
        let touches_data =
            self.load.read_percent < 100 || !matches!(self.load.contents, Contents::Fresh);
        let mut now = clock::now();
        let mut publish_at = 0;
        let mut submit_until = measured.end;
        let mut give_up_at = NEVER;
        let mut result = Ok(());
        loop {
            if now < submit_until {
                self.refill(engine, &completions.slots, now);
                if touches_data && !completions.slots.is_empty() {
                    // Making and checking data is no part of a latency.
                    now = clock::now();
                    for &slot in &completions.slots {
                        let submitted = &mut self.slots[slot as usize].submitted;
                        *submitted = now.max(*submitted);
                    }
                }
            }
            completions.slots.clear();
            if self.in_flight == 0 || now > give_up_at {
                return result;
            }
            if now >= publish_at {
                publish_at = now + PUBLISH_INTERVAL;
                self.publish_progress();
                if stop.load(Relaxed) {
                    submit_until = 0;
                    give_up_at = give_up_at.min(now + GRACE);
                }
            }
            if let Err(error) = engine.poll(&mut completions) {
                return result.and(Err(Error::failed(format!("the I/O engine failed: {error}"))));
            }
            now = clock::now();
            let mut checked = Ok(());
            if let Some((slot, fault)) = completions.fault.take() {
                checked = Err(self.error(slot, fault));
            } else if !matches!(self.load.contents, Contents::Fresh) {
                checked = completions.slots.iter().try_for_each(|&slot| self.check(engine, slot));
            }
            if checked.is_err() {
                result = result.and(checked);
                submit_until = 0;
                stop.store(true, Relaxed);
            }
            self.record(&completions.slots, now, result.is_ok(), &measured);
        }
    }

    #[inline]
    fn refill(&mut self, engine: &mut impl Engine, free: &[u32], now: Nanos) {
        for &number in free {
            let slot = &mut self.slots[number as usize];
            let queue = slot.command.queue;
            let Some(command) = self.streams[queue as usize].next(queue, &self.load) else {
                continue;
            };
            *slot = Slot { command, submitted: now };
            if command.write {
                let buffer = engine.buffer(number);
                let len = buffer.len().min(command.len as usize);
                match self.load.contents {
                    Contents::Known(payload) => payload.fill(command.offset, &mut buffer[..len]),
                    _ => self.fresh_payload.fill(self.fresh_offset, &mut buffer[..len]),
                }
                self.fresh_offset += u64::from(command.len);
            }
            engine.submit(number, command);
            self.in_flight += 1;
        }
    }

    /// Neighbours that were submitted together have one latency, so they are recorded together.
    #[inline]
    fn record(&mut self, completed: &[u32], now: Nanos, succeeded: bool, measured: &Range<Nanos>) {
        self.in_flight -= completed.len();
        let key_of = |slot: &Slot| (slot.submitted, slot.command.queue, slot.command.write);
        let mut rest = completed;
        while let Some(&first) = rest.first() {
            let key = key_of(&self.slots[first as usize]);
            let mut count = 0;
            let mut bytes = 0;
            for &number in rest {
                let slot = &mut self.slots[number as usize];
                if key_of(slot) != key {
                    break;
                }
                slot.submitted = NEVER;
                count += 1;
                bytes += u64::from(slot.command.len);
            }
            rest = &rest[count as usize..];
            if !succeeded {
                continue;
            }
            let (submitted, queue, write) = key;
            let account = &mut self.accounts[queue as usize];
            self.moved[usize::from(write)] += bytes;
            account.counts.record(count, write, submitted..now, measured);
            if now >= measured.start {
                let latencies = if write { &mut account.writes } else { &mut account.reads };
                latencies.record_times(now - submitted, count);
            }
        }
    }

    fn check(&mut self, engine: &mut impl Engine, slot: u32) -> Result<()> {
        let Command { queue, write, len, offset } = self.slots[slot as usize].command;
        let Some(data) = engine.buffer(slot).get(..len as usize).filter(|_| !write) else {
            return Ok(());
        };
        let Contents::Known(payload) = self.load.contents else {
            self.accounts[queue as usize].blank_reads +=
                u64::from(data.iter().all(|&b| b == data[0]));
            return Ok(());
        };
        first_difference(offset, data, |at, out| payload.fill(at, out)).map_or(Ok(()), |at| {
            Err(Error::failed(format!(
                "{}: the byte at offset {at} is not what `device fill` writes; unless something \
                 else has written there since, check the storage",
                self.name_of(queue)
            )))
        })
    }

    fn name_of(&self, queue: u32) -> &str {
        &self.devices[self.streams[queue as usize].device].name
    }

    fn error(&self, slot: u32, fault: Fault) -> Error {
        let Command { queue, write, len, offset } = self.slots[slot as usize].command;
        let verb = if write { "write" } else { "read" };
        Error::failed(format!(
            "cannot {verb} {len} bytes at offset {offset} of {}: {fault}",
            self.name_of(queue)
        ))
    }

    fn publish_progress(&self) {
        self.progress.read_bytes.store(self.moved[0], Relaxed);
        self.progress.written_bytes.store(self.moved[1], Relaxed);
        if let Some(oldest) = self.slots.iter().min_by_key(|slot| slot.submitted) {
            self.progress.oldest.store(oldest.submitted, Relaxed);
            let device = self.streams[oldest.command.queue as usize].device;
            self.progress.oldest_device.store(device as u64, Relaxed);
        }
    }
}
