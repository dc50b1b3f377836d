//! First-fit allocation of address ranges, for pieces of huge pages and for IOMMU addresses.

use std::ops::Range;

pub(crate) struct Ranges {
    whole: Range<u64>,
    /// In ascending order.
    taken: Vec<Range<u64>>,
}

impl Ranges {
    pub fn new(whole: Range<u64>) -> Self {
        Self { whole, taken: Vec::new() }
    }

    /// The start of the lowest free range that fits.
    pub fn take(&mut self, len: u64, alignment: u64) -> Option<u64> {
        let mut start = self.whole.start.next_multiple_of(alignment);
        let mut place = 0;
        while let Some(next) = self.taken.get(place).filter(|next| start + len > next.start) {
            start = next.end.next_multiple_of(alignment);
            place += 1;
        }
        (start + len <= self.whole.end).then(|| {
            self.taken.insert(place, start..start + len);
            start
        })
    }

    pub fn give_back(&mut self, start: u64) {
        self.taken.retain(|range| range.start != start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_used_again_and_the_end_is_kept() {
        let mut ranges = Ranges::new(1..32);
        assert_eq!(ranges.take(8, 8), Some(8));
        assert_eq!(ranges.take(8, 1), Some(16));
        assert_eq!(ranges.take(7, 1), Some(1));
        assert_eq!(ranges.take(9, 1), None);
        ranges.give_back(16);
        assert_eq!(ranges.take(16, 16), Some(16));
        assert_eq!(ranges.take(1, 1), None);
    }
}
