//! GPU memory laid out as a pool of host buffers is, so that each buffer has a twin.
#![allow(unsafe_code)]

use crate::copying::Link;
use crate::cuda::{Context, Memory, Stream};
use feedbench_io::{Buffer, BufferPool};
use std::io;
use std::sync::Arc;

/// For each region of the pool, its host address and its twin.
pub struct Mirror(Vec<(usize, Memory)>);

impl Mirror {
    /// Makes the context current on this thread, where the mirror is to be used.
    pub fn of(pool: &BufferPool, context: &Arc<Context>) -> io::Result<Self> {
        context.enter()?;
        let twins = pool.regions().into_iter().map(|region| {
            Memory::new(context, region.iov_len).map(|twin| (region.iov_base.addr(), twin))
        });
        twins.collect::<Result<_, _>>().map(Self)
    }

    pub fn regions(&self) -> impl Iterator<Item = &Memory> {
        self.0.iter().map(|region| &region.1)
    }

    /// The memory that holds the buffer's twin, and its offset there.
    pub fn twin(&self, buffer: &Buffer) -> (&Memory, usize) {
        let (start, memory) = &self.0[usize::from(buffer.region_number())];
        let offset = buffer.as_ptr().addr().wrapping_sub(*start);
        assert!(offset < memory.len(), "a buffer comes from its store's pool");
        (memory, offset)
    }

    /// Wipes the host's bytes first, so that none can pass for the GPU's.
    pub fn fetch(&self, buffer: &mut Buffer, len: usize) -> io::Result<()> {
        let (memory, offset) = self.twin(buffer);
        buffer[..len].fill(0);
        memory.fetch(offset, &mut buffer[..len])
    }
}

/// A pinned pool, its mirror, and the stream between them.
pub struct Pinned {
    // Dropped first, which waits for its copies.
    stream: Stream,
    mirror: Mirror,
}

impl Pinned {
    /// # Safety
    /// The pool outlives the result.
    pub unsafe fn new(pool: &BufferPool, context: &Arc<Context>) -> io::Result<Self> {
        let mirror = Mirror::of(pool, context)?;
        let mut stream = Stream::new(context)?;
        for region in pool.regions() {
            // SAFETY: the pool keeps its regions mapped, and outlives the stream.
            unsafe { stream.pin(region.iov_base, region.iov_len)? };
        }
        Ok(Self { stream, mirror })
    }
}

impl Link for Pinned {
    fn start(&mut self, buffer: &Buffer, len: usize) -> io::Result<()> {
        let (memory, offset) = self.mirror.twin(buffer);
        // SAFETY: a buffer with a twin lies in a pinned region, and the mirror is dropped last.
        unsafe { self.stream.copy(&buffer[..len], memory, offset) }
    }

    fn reap(&mut self) -> io::Result<bool> {
        self.stream.reap()
    }

    fn drain(&mut self) {
        self.stream.drain();
    }

    fn fetch(&mut self, buffer: &mut Buffer, len: usize) -> io::Result<()> {
        self.mirror.fetch(buffer, len)
    }
}
