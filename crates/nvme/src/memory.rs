//! Mapped memory that a device shares: every access is checked, volatile and little-endian.
#![allow(unsafe_code)]

use rustix::io::Result;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use std::ffi::c_void;
use std::os::fd::AsFd;
use std::ptr::null_mut;
use std::sync::Arc;

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

struct Mapping {
    start: *mut c_void,
    len: usize,
}

// SAFETY: a mapping only frees its memory, which any thread may do.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every `Memory` holds its mapping alive, so none is left.
        let _ = unsafe { munmap(self.start, self.len) };
    }
}

/// A mapping, or a part of one. It starts on a multiple of 4.
#[derive(Clone)]
pub(crate) struct Memory {
    start: *mut u8,
    len: usize,
    mapping: Arc<Mapping>,
}

// SAFETY: threads share only device registers. The pool gives any other range to a single owner.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    pub fn anonymous(len: usize) -> Result<Self> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        Ok(Self::own(unsafe { mmap_anonymous(null_mut(), len, ACCESS, flags)? }, len))
    }

    pub fn of_file(file: impl AsFd, offset: u64, len: usize) -> Result<Self> {
        // SAFETY: as in `anonymous`.
        let start = unsafe { mmap(null_mut(), len, ACCESS, MapFlags::SHARED, file, offset)? };
        let memory = Self::own(start, len);
        // SAFETY: this changes only what a child process inherits.
        unsafe { madvise(start, len, Advice::LinuxDontFork)? };
        Ok(memory)
    }

    fn own(start: *mut c_void, len: usize) -> Self {
        Self { start: start.cast(), len, mapping: Arc::new(Mapping { start, len }) }
    }

    pub fn part(&self, offset: usize, len: usize) -> Self {
        assert!(offset.is_multiple_of(4) && offset <= self.len && len <= self.len - offset);
        Self { start: self.start.wrapping_add(offset), len, mapping: self.mapping.clone() }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The address of `count` words from `offset`, all of which are inside.
    #[inline(always)]
    fn words<T>(&self, offset: usize, count: usize) -> *mut T {
        let first = self.start.wrapping_add(offset).cast::<T>();
        assert!(first.is_aligned() && offset.saturating_add(count * size_of::<T>()) <= self.len);
        first
    }

    #[inline(always)]
    pub fn read(&self, offset: usize) -> u32 {
        // SAFETY: `words` checked the range and its alignment.
        u32::from_le(unsafe { self.words::<u32>(offset, 1).read_volatile() })
    }

    #[inline(always)]
    pub fn write(&self, offset: usize, value: u32) {
        // SAFETY: as in `read`.
        unsafe { self.words::<u32>(offset, 1).write_volatile(value.to_le()) }
    }

    /// Not for registers, some of which take only 32 bits at a time.
    #[inline(always)]
    pub fn write_all(&self, offset: usize, values: &[u64]) {
        let first = self.words::<u64>(offset, values.len());
        for (index, value) in values.iter().enumerate() {
            // SAFETY: as in `read`.
            unsafe { first.add(index).write_volatile(value.to_le()) }
        }
    }
}
