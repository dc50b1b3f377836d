//! Any engine, with each read copied on to the GPU before it counts as done.

use crate::cuda::Context;
use crate::mirror::Pinned;
use feedbench_core::Result;
use feedbench_core::clock::{self, MILLISECOND, Nanos};
use feedbench_io::{Backend, Buffer, BufferPool, Capacity, Completion, Request, Store, Waker};
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

/// No one call waits for both an engine and a GPU. A small copy ends sooner than a sleep would,
/// so the store spins for this long, and then looks again at this interval.
const GLANCE: Nanos = 50_000;
/// The engine may have swallowed a wake-up, so even a stuck copy holds the caller no longer.
const LONGEST_WAIT: Nanos = 100 * MILLISECOND;

/// Copies from host buffers to their twins, which end in order.
pub trait Link {
    fn start(&mut self, buffer: &Buffer, len: usize) -> io::Result<()>;

    /// Whether the oldest copy has ended. It says so once for each.
    fn reap(&mut self) -> io::Result<bool>;

    /// Waits for all copies, and forgets them.
    fn drain(&mut self);

    /// Replaces the host's bytes with the twin's.
    fn fetch(&mut self, buffer: &mut Buffer, len: usize) -> io::Result<()>;
}

/// Pins the engine's buffers and gives each a twin in GPU memory. With `copy_back` the caller
/// gets the bytes that the GPU holds, so that its checks cover the whole way.
pub fn to_gpu(inner: Arc<dyn Backend>, gpu: u32, copy_back: bool) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(ToGpu { inner, context: Context::open(gpu)?, copy_back }))
}

struct ToGpu {
    inner: Arc<dyn Backend>,
    context: Arc<Context>,
    copy_back: bool,
}

impl Backend for ToGpu {
    fn connect(&self, capacity: &Capacity, waker: Waker) -> io::Result<Box<dyn Store>> {
        let mut inner = self.inner.connect(capacity, waker)?;
        if capacity.buffers > 0 && inner.buffers().regions().is_empty() {
            return Err(io::Error::other("this storage holds no data to copy to a GPU"));
        }
        #[allow(unsafe_code)]
        // SAFETY: the store owns the pool, and `Copying` drops the link before it.
        let link = unsafe { Pinned::new(inner.buffers(), &self.context)? };
        Ok(Box::new(Copying::new(link, inner, self.copy_back)))
    }
}

struct Copying<L> {
    // Dropped before the memory that it reads.
    link: L,
    inner: Box<dyn Store>,
    copy_back: bool,
    arrived: Vec<Completion>,
    on_their_way: VecDeque<Completion>,
}

impl<L: Link> Copying<L> {
    fn new(link: L, inner: Box<dyn Store>, copy_back: bool) -> Self {
        Self { link, inner, copy_back, arrived: Vec::new(), on_their_way: VecDeque::new() }
    }

    fn advance(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()> {
        self.inner.poll(until, &mut self.arrived)?;
        for completion in self.arrived.drain(..) {
            match &completion.buffer {
                Some(buffer) if completion.read_bytes > 0 && completion.failure.is_none() => {
                    self.link.start(buffer, completion.read_bytes as usize)?;
                    self.on_their_way.push_back(completion);
                }
                _ => done.push(completion),
            }
        }
        while self.link.reap()? {
            let mut read = self.on_their_way.pop_front().expect("each copy has its read");
            if let Some(buffer) = read.buffer.as_mut().filter(|_| self.copy_back) {
                self.link.fetch(buffer, read.read_bytes as usize)?;
            }
            done.push(read);
        }
        Ok(())
    }
}

impl<L: Link> Store for Copying<L> {
    fn now(&self) -> Nanos {
        self.inner.now()
    }

    fn buffers(&mut self) -> &mut BufferPool {
        self.inner.buffers()
    }

    fn submit(&mut self, request: Request<'_>) {
        self.inner.submit(request);
    }

    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()> {
        let before = done.len();
        self.advance(if self.on_their_way.is_empty() { until } else { 0 }, done)?;
        let began = clock::now();
        while done.len() == before && !self.on_their_way.is_empty() && self.now() < until {
            match clock::now() - began {
                ..GLANCE => self.advance(0, done)?,
                GLANCE..LONGEST_WAIT => self.advance(until.min(self.now() + GLANCE), done)?,
                _ => break,
            }
        }
        Ok(())
    }

    fn close_all(&mut self) {
        self.link.drain();
        for buffer in self.on_their_way.drain(..).filter_map(|read| read.buffer) {
            self.inner.buffers().give_back(buffer);
        }
        self.inner.close_all();
    }

    fn can_cancel(&self) -> bool {
        self.inner.can_cancel()
    }

    fn has_registered_buffers(&self) -> bool {
        self.inner.has_registered_buffers()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use feedbench_io::{Action, Null, Object, Then, Transfer};

    /// Copies end when the test allows it.
    #[derive(Default)]
    struct Held {
        started: usize,
        allowed: usize,
        fetched: usize,
    }

    impl Link for Held {
        fn start(&mut self, _: &Buffer, _: usize) -> io::Result<()> {
            self.started += 1;
            Ok(())
        }

        fn reap(&mut self) -> io::Result<bool> {
            Ok(self.allowed.checked_sub(1).map(|left| self.allowed = left).is_some())
        }

        fn drain(&mut self) {}

        fn fetch(&mut self, _: &mut Buffer, len: usize) -> io::Result<()> {
            self.fetched += len;
            Ok(())
        }
    }

    #[test]
    fn a_read_is_done_when_its_copy_is_and_copies_overlap() {
        let capacity =
            Capacity { requests: 3, workers: 3, buffers: 3, buffer_bytes: 4096, cpus: Vec::new() };
        let inner = Null { latency: 0 }.connect(&capacity, Waker::new().unwrap()).unwrap();
        let mut store = Copying::new(Held::default(), inner, true);
        for (tag, size_hint) in [(0, 100), (1, 0), (2, 50)] {
            let buffer = store.buffers().take();
            let action = Action::Read(Transfer { offset: 0, len: 4096, buffer });
            let object = Object::Existing { name: b"a", size_hint };
            store.submit(Request { tag, object, action, then: Then::Close });
        }
        let mut tags = |allowed| {
            let mut done = Vec::new();
            store.link.allowed = allowed;
            store.poll(store.now() + MILLISECOND, &mut done).unwrap();
            (done.iter().map(|done| done.tag).collect::<Vec<_>>(), store.link.started)
        };
        assert_eq!(
            [0, 0, 1, 1].map(&mut tags),
            [(vec![1], 2), (vec![], 2), (vec![0], 2), (vec![2], 2)]
        );
        assert_eq!(store.link.fetched, 150);
    }
}
