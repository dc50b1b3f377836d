//! Aligned I/O buffers, cut from a few large mappings on huge pages.
#![allow(unsafe_code)]

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};
use std::collections::VecDeque;
use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// The usual huge page. Regions start on one, which also satisfies any direct I/O.
const REGION_ALIGNMENT: usize = 2 << 20;
/// The largest buffer that io_uring registers.
const LARGEST_REGION: usize = 1 << 30;

#[derive(Debug)]
struct Region {
    mapping: *mut std::ffi::c_void,
    mapped: usize,
    start: *mut u8,
    len: usize,
    number: u16,
}

// SAFETY: a region only frees its memory; all access goes through buffers that never overlap.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    fn new(len: usize, number: u16) -> io::Result<Self> {
        let whole_pages = len.next_multiple_of(REGION_ALIGNMENT);
        let mapped = whole_pages + REGION_ALIGNMENT;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        let mapping =
            unsafe { mmap_anonymous(std::ptr::null_mut(), mapped, access, MapFlags::PRIVATE)? };
        let start = mapping.map_addr(|address| address.next_multiple_of(REGION_ALIGNMENT));
        // SAFETY: the range lies inside the new mapping, and neither advice changes its contents.
        // Both only save time: the second takes the page faults before the clock starts.
        unsafe {
            let _ = madvise(start, whole_pages, Advice::LinuxHugepage);
            let _ = madvise(start, len, Advice::LinuxPopulateWrite);
        }
        Ok(Self { mapping, mapped, start: start.cast(), len, number })
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: every buffer holds the region alive, so none is left.
        let _ = unsafe { munmap(self.mapping, self.mapped) };
    }
}

/// Sole access to a piece of a region. Engines that move no data hand out empty buffers.
#[derive(Debug, Default)]
pub struct Buffer {
    region: Option<Arc<Region>>,
    offset: u32,
    len: u32,
}

impl Buffer {
    /// The region's place among those that `BufferPool::regions` lists.
    pub fn region_number(&self) -> u16 {
        self.region.as_ref().map_or(0, |region| region.number)
    }

    fn start(&self) -> *mut u8 {
        match &self.region {
            Some(region) => region.start.wrapping_add(self.offset as usize),
            None => std::ptr::dangling_mut(),
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the pool cut this range from a live, zero-initialised region, for us alone.
        unsafe { std::slice::from_raw_parts(self.start(), self.len as usize) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the buffer is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.len as usize) }
    }
}

/// Hands out the buffer that has rested longest, so that data goes to DRAM and not to a cache.
/// The default pool has no memory.
#[derive(Debug, Default)]
pub struct BufferPool {
    regions: Vec<Arc<Region>>,
    free: VecDeque<Buffer>,
}

impl BufferPool {
    /// `bytes` is a multiple of the alignment that the buffers need, and at most 1 GiB.
    pub fn new(count: usize, bytes: usize) -> io::Result<Self> {
        assert!(count == 0 || (1..=LARGEST_REGION).contains(&bytes));
        let mut pool = Self::default();
        while pool.free.len() < count {
            let pieces = (count - pool.free.len()).min(LARGEST_REGION / bytes);
            let region = Arc::new(Region::new(pieces * bytes, pool.regions.len() as u16)?);
            pool.free.extend((0..pieces).map(|piece| Buffer {
                region: Some(region.clone()),
                offset: (piece * bytes) as u32,
                len: bytes as u32,
            }));
            pool.regions.push(region);
        }
        Ok(pool)
    }

    #[inline]
    pub fn take(&mut self) -> Buffer {
        if self.regions.is_empty() {
            return Buffer::default();
        }
        self.free.pop_front().expect("a workload holds no more buffers than it asked for")
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Buffer) {
        if buffer.region.is_some() {
            self.free.push_back(buffer);
        }
    }

    pub fn regions(&self) -> Vec<libc::iovec> {
        let describe = |r: &Arc<Region>| libc::iovec { iov_base: r.start.cast(), iov_len: r.len };
        self.regions.iter().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_aligned_apart_and_taken_in_rotation() {
        let mut pool = BufferPool::new(3, 8192).unwrap();
        for mark in 1..=3 {
            let mut buffer = pool.take();
            assert_eq!((buffer.as_ptr().addr() % 4096, buffer.len()), (0, 8192));
            assert!(buffer.iter().all(|&byte| byte == 0));
            buffer.fill(mark);
            pool.give_back(buffer);
        }
        assert_eq!(pool.take()[0], 1);
    }
}
