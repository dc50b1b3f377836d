//! Finds the alignment that direct I/O needs on a file, by trying it.

use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags};
use rustix::io::Errno;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

const LARGEST_ALIGNMENT: usize = 1 << 20;

/// The multiple that direct transfers on `file` must keep, or `None` if it has no direct I/O.
///
/// Never below a page: smaller direct writes make filesystems zero or reread blocks.
pub fn alignment(file: &Path) -> io::Result<Option<usize>> {
    Ok(least_alignment(file)?.map(|least| least.max(rustix::param::page_size())))
}

/// The smallest size in which a direct read works, from what `statx` states or a page upwards.
///
/// `statx` only says where to start: ZFS states its record size there, and takes a page.
pub fn least_alignment(file: &Path) -> io::Result<Option<usize>> {
    let flags = OFlags::RDONLY | OFlags::DIRECT | OFlags::CLOEXEC;
    let opened = match rustix::fs::open(file, flags, Mode::empty()) {
        Err(Errno::INVAL) => return Ok(None),
        opened => opened?,
    };
    let wanted = StatxFlags::DIOALIGN | StatxFlags::MNT_ID;
    // qemu-user passes the kernel's mask on, but zeroes every field from the mount's id onwards.
    let stated = rustix::fs::statx(&opened, "", AtFlags::EMPTY_PATH, wanted)
        .ok()
        .filter(|found| found.stx_mask & StatxFlags::DIOALIGN.bits() != 0 && found.stx_mnt_id != 0)
        .map(|found| found.stx_dio_offset_align.max(found.stx_dio_mem_align) as usize);
    Ok(least_that_works(stated, |size| can_read(&opened, size)))
}

fn least_that_works(stated: Option<usize>, works: impl Fn(usize) -> bool) -> Option<usize> {
    let page = rustix::param::page_size();
    // Zero is how ext4 says that it would quietly use the page cache, which no read would show.
    let first = Some(stated.unwrap_or(page).min(page)).filter(|&size| size > 0);
    std::iter::successors(first, |size| Some(size * 2))
        .take_while(|&size| size <= LARGEST_ALIGNMENT)
        .find(|&size| works(size))
}

/// Any error but a refusal of the size is left for the run to meet and report.
fn can_read(file: &OwnedFd, size: usize) -> bool {
    let mut memory = vec![0; 2 * size];
    let start = memory.as_ptr().addr().wrapping_neg() % size;
    rustix::io::pread(file, &mut memory[start..start + size], 0) != Err(Errno::INVAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_works_is_taken_over_what_is_stated() {
        let page = rustix::param::page_size();
        let needs = |least: usize| move |size: usize| size.is_multiple_of(least);
        // ZFS with its default record size.
        assert_eq!(least_that_works(Some(128 << 10), needs(page)), Some(page));
        assert_eq!(least_that_works(Some(512), needs(512)), Some(512));
        assert_eq!(least_that_works(Some(512), needs(4096)), Some(4096));
        assert_eq!(least_that_works(None, needs(4 * page)), Some(4 * page));
        assert_eq!(least_that_works(Some(0), needs(512)), None);
        assert_eq!(least_that_works(None, |_| false), None);
    }
}
