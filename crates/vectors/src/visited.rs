//! The set of nodes that a query has reached: a hash set of ids whose slots can be prefetched.

const EMPTY: u32 = u32::MAX;
const LEAST_SLOTS: usize = 1024;

#[derive(Default)]
pub struct VisitedSet {
    /// The number of slots is a power of two, and at most half of them are in use.
    slots: Vec<u32>,
    count: usize,
}

impl VisitedSet {
    pub fn clear(&mut self) {
        self.slots.fill(EMPTY);
        self.count = 0;
    }

    #[inline]
    fn hash_slot(&self, id: u32) -> usize {
        ((u64::from(id.wrapping_mul(0x9e37_79b9)) * self.slots.len() as u64) >> 32) as usize
    }

    #[inline]
    fn insert(&mut self, id: u32) -> bool {
        let mut place = self.hash_slot(id);
        while self.slots[place] != id && self.slots[place] != EMPTY {
            place = (place + 1) & (self.slots.len() - 1);
        }
        let is_new = std::mem::replace(&mut self.slots[place], id) == EMPTY;
        self.count += usize::from(is_new);
        is_new
    }

    /// Adds `ids`, and appends those that were not there to `new`.
    pub fn add_all(&mut self, ids: &[u32], new: &mut Vec<u32>) {
        let needed = 2 * (self.count + ids.len());
        if needed > self.slots.len() {
            let old = std::mem::replace(
                &mut self.slots,
                vec![EMPTY; needed.next_power_of_two().max(LEAST_SLOTS)],
            );
            self.count = 0;
            old.into_iter().filter(|&id| id != EMPTY).for_each(|id| _ = self.insert(id));
        }
        crate::prefetch(ids.iter().map(|&id| self.slots[self.hash_slot(id)]));
        new.extend(ids.iter().filter(|&&id| self.insert(id)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_number_is_new_once_while_the_set_grows() {
        let mut visited = VisitedSet::default();
        let mut new = Vec::new();
        for first in (0..20_000).step_by(50) {
            visited.add_all(
                &(first..first + 100).map(|number| number * 1024).collect::<Vec<_>>(),
                &mut new,
            );
        }
        assert!(new.into_iter().eq((0..20_050).map(|number| number * 1024)));
    }
}
