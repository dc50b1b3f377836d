//! One thread's loop: refill every slot that has ended, and count.
//!
//! The clock is read once for each batch. So a latency runs from when its batch was begun until
//! the look that found it ended, and every request has one.

use crate::path::{Command, Device, Ended, Path};
use feedbench_core::clock::{self, MILLISECOND, NEVER, Nanos, SECOND};
use feedbench_core::latency::Latencies;
use feedbench_core::payload::{Payload, first_difference};
use feedbench_core::seed;
use feedbench_core::{Error, Result};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

const CHORES_INTERVAL: Nanos = 20 * MILLISECOND;
/// Once told to stop, how long a thread waits for what is in flight.
pub const GRACE: Nanos = 3 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Random,
    /// Each queue goes round its own part of the device.
    Sequential,
    /// As that, but it ends with its part.
    Once,
}

#[derive(Clone, Copy, Debug)]
pub enum Contents {
    /// No block is written twice, so that no storage can recognise one.
    Fresh,
    /// Each offset has its own bytes. They are written, and reads are held against them.
    Known(Payload),
    /// Every byte that is read is the same in a block that holds no data. Those are counted.
    Surveyed,
}

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub order: Order,
    pub read_percent: u64,
    pub block_bytes: u32,
    pub seed: u64,
    pub contents: Contents,
    /// For each queue.
    pub most_commands: u64,
}

/// What ended on one device in the measured time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    pub reads: Latencies,
    pub writes: Latencies,
    pub blank_reads: u64,
}

impl Account {
    pub fn add(&mut self, more: &Self) {
        self.reads.merge(&more.reads);
        self.writes.merge(&more.writes);
        self.blank_reads += more.blank_reads;
    }
}

/// What a thread shows while it runs. It has a cache line to itself.
#[derive(Default)]
#[repr(align(128))]
pub struct Gauge {
    /// Warm-up included.
    pub read_bytes: AtomicU64,
    pub written_bytes: AtomicU64,
    /// When the oldest command in flight was submitted, and on which device.
    pub oldest: AtomicU64,
    pub oldest_device: AtomicU64,
}

/// Where one queue's commands go.
pub struct Stream {
    pub device: usize,
    part: Range<u64>,
    next: u64,
    /// Whole transfers in the part.
    places: u64,
    state: u64,
    left: u64,
}

impl Stream {
    pub fn new(device: usize, part: Range<u64>, load: &Load, number: u64) -> Self {
        let places = (part.end - part.start) / u64::from(load.block_bytes);
        let (next, state) = (part.start, seed::derive(load.seed, number));
        Self { device, part, next, places, state, left: load.most_commands }
    }

    #[inline]
    fn next(&mut self, queue: u32, load: &Load) -> Option<Command> {
        self.left = self.left.checked_sub(1)?;
        self.state = self.state.wrapping_add(seed::GOLDEN_GAMMA);
        let (draw, mut len) = (seed::mix(self.state), u64::from(load.block_bytes));
        // The draw's high bits choose the place, and its low ones the direction.
        let write = ((draw & 0xffff) * 100) >> 16 >= load.read_percent;
        let offset = match load.order {
            Order::Random => {
                self.part.start + ((u128::from(draw) * u128::from(self.places)) >> 64) as u64 * len
            }
            Order::Sequential if self.next + len > self.part.end => self.part.start,
            Order::Sequential => self.next,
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
    /// `NEVER` while it is not in flight.
    submitted: Nanos,
}

pub struct Worker<'a> {
    load: Load,
    devices: &'a [Device],
    streams: Vec<Stream>,
    slots: Vec<Slot>,
    in_flight: usize,
    fresh: (Payload, u64),
    /// For each queue.
    accounts: Vec<Account>,
    /// Read and written.
    moved: [u64; 2],
    gauge: &'a Gauge,
}

impl<'a> Worker<'a> {
    pub fn new(
        (load, devices): (Load, &'a [Device]),
        streams: Vec<Stream>,
        depth: usize,
        fresh: Payload,
        gauge: &'a Gauge,
    ) -> Self {
        let slot = |number| Slot {
            command: Command { queue: (number / depth) as u32, ..Command::default() },
            submitted: NEVER,
        };
        let slots = (0..streams.len() * depth).map(slot).collect();
        let accounts = vec![Account::default(); streams.len()];
        Self {
            load,
            devices,
            streams,
            slots,
            in_flight: 0,
            fresh: (fresh, 0),
            accounts,
            moved: [0; 2],
            gauge,
        }
    }

    /// Each queue's device and account.
    pub fn into_accounts(self) -> Vec<(usize, Account)> {
        self.streams.iter().map(|stream| stream.device).zip(self.accounts).collect()
    }

    /// Counts what ends within `measured`, and submits nothing after it or once told to `stop`.
    pub fn run<P: Path>(
        &mut self,
        mut path: P,
        measured: Range<Nanos>,
        stop: &AtomicBool,
    ) -> Result<()> {
        let result = self.serve(&mut path, measured, stop);
        self.do_chores();
        if self.in_flight > 0 && !P::CAN_CANCEL {
            // The kernel may still write to its buffers.
            std::mem::forget(path);
        }
        result
    }

    fn serve(
        &mut self,
        path: &mut impl Path,
        measured: Range<Nanos>,
        stop: &AtomicBool,
    ) -> Result<()> {
        let mut ended = Ended { slots: (0..self.slots.len() as u32).collect(), fault: None };
        let touches_data =
            self.load.read_percent < 100 || !matches!(self.load.contents, Contents::Fresh);
        let (mut now, mut chores_due, mut last_submission) = (clock::now(), 0, measured.end);
        let (mut give_up_at, mut result) = (NEVER, Ok(()));
        loop {
            if now < last_submission {
                self.refill(path, &ended.slots, now);
                if touches_data && !ended.slots.is_empty() {
                    // Making and checking data is no part of a latency.
                    now = clock::now();
                    for &slot in &ended.slots {
                        let submitted = &mut self.slots[slot as usize].submitted;
                        *submitted = now.max(*submitted);
                    }
                }
            }
            ended.slots.clear();
            if self.in_flight == 0 || now > give_up_at {
                return result;
            }
            if now >= chores_due {
                chores_due = now + CHORES_INTERVAL;
                self.do_chores();
                if stop.load(Relaxed) {
                    (last_submission, give_up_at) = (0, give_up_at.min(now + GRACE));
                }
            }
            if let Err(error) = path.exchange(&mut ended) {
                return result.and(Err(Error::failed(format!("the I/O engine failed: {error}"))));
            }
            now = clock::now();
            let mut checked = Ok(());
            if let Some((slot, fault)) = ended.fault.take() {
                checked = Err(self.error(slot, fault));
            } else if !matches!(self.load.contents, Contents::Fresh) {
                checked = ended.slots.iter().try_for_each(|&slot| self.check(path, slot));
            }
            if checked.is_err() {
                (result, last_submission) = (result.and(checked), 0);
                stop.store(true, Relaxed);
            }
            self.count(&ended.slots, now, result.is_ok(), measured.contains(&now));
        }
    }

    #[inline]
    fn refill(&mut self, path: &mut impl Path, free: &[u32], now: Nanos) {
        for &number in free {
            let slot = &mut self.slots[number as usize];
            let queue = slot.command.queue;
            let Some(command) = self.streams[queue as usize].next(queue, &self.load) else {
                continue;
            };
            *slot = Slot { command, submitted: now };
            if command.write {
                let buffer = path.buffer(number);
                let len = buffer.len().min(command.len as usize);
                match self.load.contents {
                    Contents::Known(payload) => payload.fill(command.offset, &mut buffer[..len]),
                    _ => self.fresh.0.fill(self.fresh.1, &mut buffer[..len]),
                }
                self.fresh.1 += u64::from(command.len);
            }
            path.submit(number, command);
            self.in_flight += 1;
        }
    }

    /// Neighbours that were submitted together have one latency, and enter the histogram together.
    #[inline]
    fn count(&mut self, ended: &[u32], now: Nanos, succeeded: bool, is_measured: bool) {
        self.in_flight -= ended.len();
        let key = |slot: &Slot| (slot.submitted, slot.command.queue, slot.command.write);
        let mut rest = ended;
        while let Some(&first) = rest.first() {
            let (alike, mut count, mut bytes) = (key(&self.slots[first as usize]), 0, 0);
            for &number in rest {
                let slot = &mut self.slots[number as usize];
                if key(slot) != alike {
                    break;
                }
                (slot.submitted, count, bytes) =
                    (NEVER, count + 1, bytes + u64::from(slot.command.len));
            }
            rest = &rest[count..];
            let ((submitted, _, write), account) = (alike, &mut self.accounts[alike.1 as usize]);
            self.moved[usize::from(write)] += if succeeded { bytes } else { 0 };
            if succeeded && is_measured {
                if write { &mut account.writes } else { &mut account.reads }
                    .record_times(now - submitted, count as u64);
            }
        }
    }

    fn check(&mut self, path: &mut impl Path, slot: u32) -> Result<()> {
        let Command { queue, write, len, offset } = self.slots[slot as usize].command;
        let Some(data) = path.buffer(slot).get(..len as usize).filter(|_| !write) else {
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

    fn error(&self, slot: u32, fault: crate::path::Fault) -> Error {
        let Command { queue, write, len, offset } = self.slots[slot as usize].command;
        let verb = if write { "write" } else { "read" };
        Error::failed(format!(
            "cannot {verb} {len} bytes at offset {offset} of {}: {fault}",
            self.name_of(queue)
        ))
    }

    fn do_chores(&self) {
        self.gauge.read_bytes.store(self.moved[0], Relaxed);
        self.gauge.written_bytes.store(self.moved[1], Relaxed);
        if let Some(oldest) = self.slots.iter().min_by_key(|slot| slot.submitted) {
            self.gauge.oldest.store(oldest.submitted, Relaxed);
            let device = self.streams[oldest.command.queue as usize].device;
            self.gauge.oldest_device.store(device as u64, Relaxed);
        }
    }
}
