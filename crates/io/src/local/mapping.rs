//! A file's mapping, from which bytes are copied by real page faults and without a crash.
//!
//! A fault that the storage cannot serve, as in a file that has shrunk, raises SIGBUS. The handler
//! then puts a page of zeros in that page's place, so that the copy ends and can report the failure.
#![allow(unsafe_code)]

use rustix::io::Errno;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence};

/// The handler that was there before, and the size of a page.
static EARLIER: OnceLock<(libc::sigaction, usize)> = OnceLock::new();

thread_local! {
    /// The addresses that this thread is copying from, as start and end.
    static COPYING: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    static HAS_FAULTED: Cell<bool> = const { Cell::new(false) };
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let Some((earlier, page)) = EARLIER.get() else { return };
    // SAFETY: the kernel hands a handler with SA_SIGINFO a valid description of the fault.
    let address = unsafe { (*info).si_addr() };
    let (start, end) = COPYING.get();
    let flags = MapFlags::PRIVATE | MapFlags::FIXED;
    let page_start = address.map_addr(|address| address - address % page);
    // SAFETY: it is called only for a page of a mapping of ours, whose bytes are never borrowed.
    let replace = || unsafe { mmap_anonymous(page_start, *page, ProtFlags::READ, flags) }.is_ok();
    if (start..end).contains(&address.addr()) && replace() {
        HAS_FAULTED.set(true);
    } else {
        // SAFETY: this restores what the kernel gave us. The fault then comes again, and goes there.
        unsafe { libc::sigaction(signal, earlier, std::ptr::null_mut()) };
    }
}

fn catch_bus_errors() {
    EARLIER.get_or_init(|| {
        // SAFETY: zeros are a valid `sigaction`, and the handler makes only system calls.
        unsafe {
            let mut ours: libc::sigaction = std::mem::zeroed();
            let mut earlier = std::mem::zeroed();
            ours.sa_sigaction = on_bus_error as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGBUS, &ours, &mut earlier);
            (earlier, rustix::param::page_size())
        }
    });
}

pub struct Mapping {
    start: *mut c_void,
    len: usize,
}

// SAFETY: the memory is only read, and stays mapped for as long as the value lives.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(file: impl AsFd, len: usize, flags: MapFlags) -> Result<Self, Errno> {
        catch_bus_errors();
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        let start = unsafe { mmap(std::ptr::null_mut(), len, ProtFlags::READ, flags, file, 0)? };
        Ok(Self { start, len })
    }

    pub fn size(&self) -> usize {
        self.len
    }

    pub fn advise(&self, bytes: &Range<usize>, advice: Advice) -> Result<(), Errno> {
        assert!(bytes.end <= self.len);
        // SAFETY: the range lies inside the mapping, and no advice changes the bytes of a file
        // that is mapped for reading.
        unsafe { madvise(self.start.byte_add(bytes.start), bytes.len(), advice) }
    }

    /// Fills `out` from `offset` on. Fails with `FAULT` if the storage did not deliver a page, after
    /// which the mapping no longer shows the file.
    pub fn copy(&self, offset: usize, out: &mut [u8]) -> Result<(), Errno> {
        /// Each page that is missing costs a signal, so a failed copy ends after this much.
        const PIECE_BYTES: usize = 256 << 10;
        assert!(offset <= self.len && out.len() <= self.len - offset);
        COPYING.set((self.start.addr(), self.start.addr() + self.len));
        HAS_FAULTED.set(false);
        for (piece, at) in out.chunks_mut(PIECE_BYTES).zip((offset..).step_by(PIECE_BYTES)) {
            compiler_fence(Ordering::SeqCst);
            // SAFETY: the bytes lie inside the mapping, which `out` cannot overlap. They are never
            // borrowed, so a change to the file breaks no promise.
            unsafe {
                piece
                    .as_mut_ptr()
                    .copy_from_nonoverlapping(self.start.byte_add(at).cast(), piece.len())
            };
            compiler_fence(Ordering::SeqCst);
            if HAS_FAULTED.get() {
                break;
            }
        }
        COPYING.set((0, 0));
        if HAS_FAULTED.get() { Err(Errno::FAULT) } else { Ok(()) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every copy borrows the mapping, so none is under way.
        let _ = unsafe { munmap(self.start, self.len) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn a_copy_beyond_the_end_of_a_file_that_has_shrunk_fails_without_a_crash() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[7; 1_000_000]).unwrap();
        let mapping = Mapping::new(&file, 1_000_000, MapFlags::PRIVATE).unwrap();
        file.set_len(100_000).unwrap();
        let mut out = vec![0; 600_000];
        assert_eq!(mapping.copy(5, &mut out[..1000]), Ok(()));
        assert_eq!(out[..1000], [7; 1000]);
        assert_eq!(mapping.copy(50_000, &mut out), Err(Errno::FAULT));
    }
}
