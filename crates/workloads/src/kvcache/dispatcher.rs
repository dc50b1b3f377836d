//! Connects the reactors to the one server: they return finished moves, and are given new ones.
//!
//! The lock is taken for whole objects, and never for a single transfer.

use super::moves::{Move, Moved};
use super::server::Server;
use feedbench_core::Result;
use feedbench_core::clock::{NEVER, Nanos};
use feedbench_io::Waker;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct Shared {
    pub server: Server,
    /// The bytes that all reactors read in the measured time.
    pub read_bytes: u64,
    queues: Vec<Vec<Move>>,
    moves_held: Vec<usize>,
    due: Nanos,
}

pub struct Dispatcher {
    shared: Mutex<Shared>,
    wakers: Vec<Waker>,
    was_woken: Vec<AtomicBool>,
}

/// One reactor's side of the dispatcher.
#[derive(Default)]
pub struct Port {
    pub reactor: usize,
    pub finished: Vec<Moved>,
    pub orders: VecDeque<Move>,
    /// The time of this reactor's next exchange. The server's timer is kept by the one that last changed it.
    pub due: Nanos,
    pub is_over: bool,
}

impl Dispatcher {
    pub fn new(server: Server, wakers: Vec<Waker>) -> Self {
        let (queues, moves_held) = wakers.iter().map(|_| (Vec::new(), 0)).unzip();
        Self {
            shared: Mutex::new(Shared { server, read_bytes: 0, queues, moves_held, due: NEVER }),
            was_woken: wakers.iter().map(|_| AtomicBool::new(false)).collect(),
            wakers,
        }
    }

    /// After a reactor's panic, the counts are still worth reporting.
    pub fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn exchange(&self, port: &mut Port, now: Nanos) -> Result<()> {
        let was_woken = &self.was_woken[port.reactor];
        if port.finished.is_empty() && now < port.due && !was_woken.load(Ordering::Acquire) {
            return Ok(());
        }
        let shared = &mut *self.lock();
        was_woken.store(false, Ordering::Relaxed);
        shared.moves_held[port.reactor] -= port.finished.len();
        let late = shared.server.is_late(now);
        for moved in port.finished.drain(..) {
            match late {
                true => shared.server.cache.account.count_late(&moved),
                false => shared.server.cache.moved(moved)?,
            }
        }
        let due = if shared.server.is_over() { NEVER } else { shared.server.advance(now)? };
        if std::mem::replace(&mut shared.due, due) != due || due <= now {
            port.due = due;
        } else if port.due <= now {
            port.due = NEVER;
        }
        port.is_over = shared.server.is_over();
        if port.is_over {
            (0..self.wakers.len()).for_each(|reactor| self.wake(reactor, port));
            return Ok(());
        }
        for order in shared.server.cache.orders.drain(..) {
            let held = &mut shared.moves_held;
            let by_load = |&reactor: &usize| (held[reactor], reactor != port.reactor);
            let reactor = (0..held.len()).min_by_key(by_load).unwrap_or(0);
            held[reactor] += 1;
            shared.queues[reactor].push(order);
            self.wake(reactor, port);
        }
        port.orders.extend(shared.queues[port.reactor].drain(..));
        Ok(())
    }

    fn wake(&self, reactor: usize, from: &Port) {
        if reactor != from.reactor && !self.was_woken[reactor].swap(true, Ordering::AcqRel) {
            self.wakers[reactor].wake();
        }
    }
}
