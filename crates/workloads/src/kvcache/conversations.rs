//! Which objects belong to each of the most recent conversations.

use super::cache::ObjectId;
use std::collections::{BTreeMap, HashMap};

#[derive(Default)]
struct Conversation {
    last_heard: u64,
    turns: Vec<ObjectId>,
}

pub struct Conversations {
    most: usize,
    tracked: HashMap<u64, Conversation>,
    by_age: BTreeMap<u64, u64>,
    heard: u64,
}

impl Conversations {
    pub fn new(most: usize) -> Self {
        Self { most, tracked: HashMap::new(), by_age: BTreeMap::new(), heard: 0 }
    }

    /// A turn has arrived. A request that outwaits its conversation's place here finds no history.
    pub fn hear(&mut self, number: u64, first: bool) {
        self.heard += 1;
        let conversation = self.tracked.entry(number).or_default();
        self.by_age.remove(&std::mem::replace(&mut conversation.last_heard, self.heard));
        self.by_age.insert(self.heard, number);
        if first {
            conversation.turns.clear();
        }
        if self.tracked.len() > self.most
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.tracked.remove(&oldest);
        }
    }

    pub fn turns(&mut self, number: u64) -> Option<&mut Vec<ObjectId>> {
        self.tracked.get_mut(&number).map(|conversation| &mut conversation.turns)
    }
}
