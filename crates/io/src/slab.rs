//! Values under small numbers that are reused, with no allocation once the peak is reached.

use std::ops::{Index, IndexMut};

#[derive(Debug)]
pub struct Slab<T> {
    entries: Vec<T>,
    free: Vec<u32>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), free: Vec::new() }
    }
}

impl<T: Default> Slab<T> {
    /// The entry keeps what its last user left, so that its own allocations are reused too.
    #[inline]
    pub fn acquire(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.entries.push(T::default());
            self.entries.len() as u32 - 1
        })
    }

    #[inline]
    pub fn release(&mut self, key: u32) {
        self.free.push(key);
    }

    #[inline]
    pub fn in_use(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    /// Empties the slab, and yields the entries that were in use.
    pub fn drain(&mut self) -> impl Iterator<Item = T> + use<T> {
        let Self { entries, mut free } = std::mem::take(self);
        free.sort_unstable();
        let keyed = entries.into_iter().zip(0..);
        keyed.filter(move |(_, key)| free.binary_search(key).is_err()).map(|(entry, _)| entry)
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, key: u32) -> &T {
        &self.entries[key as usize]
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, key: u32) -> &mut T {
        &mut self.entries[key as usize]
    }
}
