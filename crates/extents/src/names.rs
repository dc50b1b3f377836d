//! Many names in one allocation.

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Names {
    text: Vec<u8>,
    /// The start of each name in the high 48 bits, and its length in the low 16.
    spans: Vec<u64>,
}

fn slice(text: &[u8], span: u64) -> &[u8] {
    &text[(span >> 16) as usize..][..usize::from(span as u16)]
}

impl Names {
    pub fn push(&mut self, name: &[u8]) {
        self.spans.push((self.text.len() as u64) << 16 | name.len() as u64);
        self.text.extend(name);
    }

    pub fn sort(&mut self) {
        self.spans.sort_unstable_by_key(|&span| slice(&self.text, span));
    }

    /// Keeps those whose indexes are wanted. The text of the others stays allocated.
    pub fn retain(&mut self, is_wanted: impl Fn(usize) -> bool) {
        let mut indexes = 0..;
        self.spans.retain(|_| indexes.next().is_some_and(&is_wanted));
    }

    pub fn count(&self) -> u64 {
        self.spans.len() as u64
    }

    #[inline]
    pub fn name(&self, index: u64) -> &[u8] {
        slice(&self.text, self.spans[index as usize])
    }

    /// Once they are sorted.
    pub fn find(&self, name: &[u8]) -> Option<u64> {
        self.spans
            .binary_search_by(|&span| slice(&self.text, span).cmp(name))
            .ok()
            .map(|index| index as u64)
    }
}
