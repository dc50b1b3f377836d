//! Physical region pages (PRPs): how a command names its buffer.
//!
//! Buffers start on a page of the controller's. A command holds the first page's address, and
//! then the second page's, or that of a list of all but the first. Lists are written once.

use crate::memory::Memory;

const ENTRY_BYTES: usize = 8;

/// The most that one page of list describes. Longer lists are chained by their last entry, whose
/// meaning then depends on the transfer's length, so they could not be written in advance.
pub(crate) fn most_bytes(page_bytes: usize) -> usize {
    page_bytes / ENTRY_BYTES * page_bytes
}

/// The room for one buffer's list: a power of two, so that no list crosses a page.
pub(crate) fn list_bytes(pages: usize) -> usize {
    (pages * ENTRY_BYTES).next_power_of_two()
}

#[derive(Clone, Copy)]
pub(crate) struct Prps {
    first: u64,
    second: u64,
    list: u64,
}

impl Prps {
    /// Writes the list for a buffer on `pages` into `list`, which the controller finds at `address`.
    pub fn new(pages: &[u64], list: &Memory, address: u64) -> Self {
        list.write_all(0, &pages[1..]);
        Self { first: pages[0], second: pages.get(1).copied().unwrap_or(0), list: address }
    }

    /// The command's two entries, for the first `bytes` of the buffer.
    #[inline(always)]
    pub fn for_transfer(&self, bytes: u64, page_bytes: u64) -> [u64; 2] {
        if bytes <= page_bytes {
            [self.first, 0]
        } else if bytes <= 2 * page_bytes {
            [self.first, self.second]
        } else {
            [self.first, self.list]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_entry_is_unused_then_a_page_then_a_list() {
        let list = Memory::anonymous(list_bytes(4)).unwrap();
        let prps = Prps::new(&[0x1000, 0x9000, 0x2_0000_3000, 0x5000], &list, 0x7020);
        for (bytes, second) in
            [(512, 0), (4096, 0), (4608, 0x9000), (8192, 0x9000), (8704, 0x7020), (16384, 0x7020)]
        {
            assert_eq!(prps.for_transfer(bytes, 4096), [0x1000, second], "{bytes}");
        }
        let dwords: Vec<u32> = (0..6).map(|dword| list.read(4 * dword)).collect();
        assert_eq!(dwords, [0x9000, 0, 0x3000, 2, 0x5000, 0]);
    }

    #[test]
    fn the_longest_list_fits_a_page() {
        assert_eq!(most_bytes(4096), 2 << 20);
        assert_eq!([1, 3, 257, 512].map(list_bytes), [8, 32, 4096, 4096]);
    }
}
