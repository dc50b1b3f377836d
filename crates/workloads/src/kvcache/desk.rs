//! Where reactors meet the one server: they hand in finished moves, and are dealt new ones.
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
    /// Read by all reactors while the clock ran.
    pub read_bytes: u64,
    trays: Vec<Vec<Move>>,
    moves_held: Vec<usize>,
    due: Nanos,
}

pub struct Desk {
    shared: Mutex<Shared>,
    wakers: Vec<Waker>,
    has_news: Vec<AtomicBool>,
}

/// One reactor's side of the desk.
#[derive(Default)]
pub struct Seat {
    pub reactor: usize,
    pub finished: Vec<Moved>,
    pub orders: VecDeque<Move>,
    /// When this reactor must visit. The server's timer is kept by the one that last changed it.
    pub due: Nanos,
    pub is_over: bool,
}

impl Desk {
    pub fn new(server: Server, wakers: Vec<Waker>) -> Self {
        let (trays, moves_held) = wakers.iter().map(|_| (Vec::new(), 0)).unzip();
        Self {
            shared: Mutex::new(Shared { server, read_bytes: 0, trays, moves_held, due: NEVER }),
            has_news: wakers.iter().map(|_| AtomicBool::new(false)).collect(),
            wakers,
        }
    }

    /// After a reactor's panic, the counts are still worth reporting.
    pub fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn visit(&self, seat: &mut Seat, now: Nanos) -> Result<()> {
        let news = &self.has_news[seat.reactor];
        if seat.finished.is_empty() && now < seat.due && !news.load(Ordering::Acquire) {
            return Ok(());
        }
        let shared = &mut *self.lock();
        news.store(false, Ordering::Relaxed);
        shared.moves_held[seat.reactor] -= seat.finished.len();
        let late = shared.server.is_late(now);
        for moved in seat.finished.drain(..).filter(|_| !late) {
            shared.server.cache.moved(moved)?;
        }
        let due = if shared.server.is_over() { NEVER } else { shared.server.advance(now)? };
        if std::mem::replace(&mut shared.due, due) != due || due <= now {
            seat.due = due;
        } else if seat.due <= now {
            seat.due = NEVER;
        }
        seat.is_over = shared.server.is_over();
        if seat.is_over {
            (0..self.wakers.len()).for_each(|reactor| self.tell(reactor, seat));
            return Ok(());
        }
        for order in shared.server.cache.orders.drain(..) {
            let held = &mut shared.moves_held;
            let by_load = |&reactor: &usize| (held[reactor], reactor != seat.reactor);
            let reactor = (0..held.len()).min_by_key(by_load).unwrap_or(0);
            held[reactor] += 1;
            shared.trays[reactor].push(order);
            self.tell(reactor, seat);
        }
        seat.orders.extend(shared.trays[seat.reactor].drain(..));
        Ok(())
    }

    fn tell(&self, reactor: usize, from: &Seat) {
        if reactor != from.reactor && !self.has_news[reactor].swap(true, Ordering::AcqRel) {
            self.wakers[reactor].wake();
        }
    }
}
