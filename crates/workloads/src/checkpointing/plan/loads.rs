//! What each rank reads when it loads a checkpoint.
//!
//! In DeepSpeed's layout it reads the files of one writer. In PyTorch's it reads `.metadata`, and
//! then every item that overlaps its part of the state, whole, a file at a time.

use super::items::{self, Items};
use super::{Format, Part, Shard, Workload};
use std::collections::HashMap;
use std::ops::Range;

/// Where the items lie in one rank's file.
struct Offsets {
    /// The start of each key's item in the order of the file, and then the end of the last.
    edges: Vec<u64>,
    first_key: u64,
}

impl Offsets {
    fn of(items: &Items) -> Self {
        let mut edges = Vec::with_capacity(items.keys().end as usize + 1);
        edges.push(0);
        for key in items.keys_in_file_order() {
            edges.push(edges[edges.len() - 1] + items.bytes(key));
        }
        Self { edges, first_key: items.keys_in_file_order().next().unwrap_or(0) }
    }

    fn item(&self, key: u64) -> Range<u64> {
        let keys = self.edges.len() as u64 - 1;
        let place = ((key + keys - self.first_key) % keys) as usize;
        self.edges[place]..self.edges[place + 1]
    }

    fn file_bytes(&self) -> u64 {
        self.edges[self.edges.len() - 1]
    }
}

pub struct Loads<'a> {
    workload: &'a Workload,
    /// For each rank that saved. It is empty in DeepSpeed's layout, as `metadata` is.
    files: Vec<Offsets>,
    metadata: Option<Shard>,
}

impl<'a> Loads<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        let layout = &workload.layout;
        let has_items = layout.format == Format::Pytorch;
        let ranks = 0..if has_items { layout.ranks } else { 0 };
        let files = ranks.map(|rank| Offsets::of(&Items::of(layout, rank))).collect();
        Self { workload, files, metadata: has_items.then(|| items::metadata(layout)) }
    }

    /// The files that `reader` opens, in order, and what it reads of each.
    pub fn shards(&self, reader: u64) -> Vec<Shard> {
        let layout = &self.workload.layout;
        let rank = self.workload.writer_for(reader);
        let Some(metadata) = &self.metadata else { return layout.shards(rank) };
        let groups = match self.workload.is_resharded() {
            true => self.workload.readers() / layout.model_parallel(),
            false => layout.data_parallel,
        };
        let state = Items::of(layout, rank);
        let mut opened: Vec<(u64, Vec<Range<u64>>)> = Vec::new();
        let mut places = HashMap::new();
        for key in state.keys() {
            // A subset has only the files of its own ranks.
            for source in state.sources(key, groups).filter(|&source| source < layout.ranks) {
                let place = *places.entry(source).or_insert_with(|| {
                    opened.push((source, Vec::new()));
                    opened.len() - 1
                });
                opened[place].1.push(self.files[source as usize].item(key));
            }
        }
        let shards = opened.into_iter().map(|(source, items)| Shard {
            name: items::file_name(source),
            bytes: self.files[source as usize].file_bytes(),
            part: Part::Items(items),
        });
        [metadata.clone()].into_iter().chain(shards).collect()
    }

    pub fn bytes(&self, reader: u64) -> u64 {
        let wanted = |shard: Shard| match shard.part {
            Part::Items(items) => items.iter().map(|item| item.end - item.start).sum(),
            _ => shard.bytes,
        };
        self.shards(reader).into_iter().map(wanted).sum()
    }
}
