//! A set of chunks that evicts the least recently used, in about 30 bytes for each.

use hashbrown::HashTable;

/// The nodes' numbers have 32 bits.
pub const MOST_CHUNKS: u64 = u32::MAX as u64 - 1;

/// Part of a ring, in which the newest is followed by the oldest.
#[derive(Clone, Copy)]
struct Node {
    chunk: u64,
    older: u32,
    newer: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Touch {
    Hit,
    Added { evicted: Option<u64> },
}

#[derive(Clone)]
pub struct Lru {
    capacity: u64,
    nodes: Vec<Node>,
    /// Chunks are hashes already.
    places: HashTable<u32>,
    oldest: u32,
}

impl Lru {
    /// It holds at least one chunk.
    pub fn new(capacity: u64) -> Self {
        Self {
            capacity: capacity.clamp(1, MOST_CHUNKS),
            nodes: Vec::new(),
            places: HashTable::new(),
            oldest: 0,
        }
    }

    pub fn count(&self) -> u64 {
        self.nodes.len() as u64
    }

    pub fn place_of(&self, chunk: u64) -> Option<u32> {
        self.places.find(chunk, |&place| self.nodes[place as usize].chunk == chunk).copied()
    }

    /// Makes the chunk the newest. Returns its place, which it keeps until it is evicted.
    pub fn touch(&mut self, chunk: u64) -> (u32, Touch) {
        if let Some(place) = self.place_of(chunk) {
            let Node { older, newer, .. } = self.nodes[place as usize];
            if place == self.oldest {
                self.oldest = newer;
            } else {
                self.nodes[older as usize].newer = newer;
                self.nodes[newer as usize].older = older;
                self.link_as_newest(place);
            }
            return (place, Touch::Hit);
        }
        let mut evicted = None;
        let mut place = self.oldest;
        if self.count() < self.capacity {
            place = self.nodes.len() as u32;
            self.nodes.push(Node { chunk, older: place, newer: place });
            self.link_as_newest(place);
        } else {
            let node = &mut self.nodes[place as usize];
            let old = std::mem::replace(&mut node.chunk, chunk);
            self.oldest = node.newer;
            self.places
                .find_entry(old, |&found| found == place)
                .expect("each node has an entry")
                .remove();
            evicted = Some(old);
        }
        self.places.insert_unique(chunk, place, |&place| self.nodes[place as usize].chunk);
        (place, Touch::Added { evicted })
    }

    fn link_as_newest(&mut self, place: u32) {
        let newest = std::mem::replace(&mut self.nodes[self.oldest as usize].older, place);
        self.nodes[newest as usize].newer = place;
        self.nodes[place as usize].older = newest;
        self.nodes[place as usize].newer = self.oldest;
    }
}
