//! What each rank's file holds in PyTorch's layout: a Llama and its AdamW state, sharded by FSDP2.
//!
//! A stage's state has keys, which are numbered here in the order of the state dict: each
//! parameter, then the step and the two moments of each, and then the optimizer's settings.
//! A rank's part of a key is an item, which `torch.save` wraps in an archive of its own.
//! The sizes are those of PyTorch 2.13. They are part of the stored format.

use super::{Layout, Part, Shard};
use std::ops::Range;

pub const METADATA: &str = ".metadata";
/// `.metadata` has this name until it is durable.
pub const METADATA_DRAFT: &str = ".metadata.tmp";
/// A tensor's archive is this much longer than its data, rounded down to the alignment.
pub const ARCHIVE_BYTES: u64 = 1577;
const ARCHIVE_ALIGNMENT: u64 = 64;
/// AdamW has this many settings. The last is the list of its parameters' names.
const SETTINGS: u64 = 12;
const SETTING_BYTES: u64 = 1261;
const BYTES_OF_A_NAME: u64 = 34;
const STEP_BYTES: u64 = 4;
/// The pickle in `.metadata` takes about this much for itself, for each key and for each item.
const METADATA_BYTES: [u64; 3] = [900, 128, 180];
const TENSORS_IN_A_BLOCK: u64 = 9;
/// A parameter and its two moments have one shape.
const COPIES: u64 = 3;

/// How tensor parallelism divides a parameter.
#[derive(Clone, Copy)]
enum Split {
    Rows,
    Columns,
    Replicated,
}

/// One tensor-parallel rank's part of a parameter. FSDP2 divides its rows among the groups.
#[derive(Clone, Copy)]
struct Slice {
    rows: u64,
    columns: u64,
    is_replicated: bool,
}

enum Key {
    Tensor(Slice),
    /// All ranks of the stage have this item, and the one at `place` saves it.
    Replicated {
        place: u64,
        bytes: u64,
    },
}

/// Divides as `torch.chunk` does, which leaves the last parts short or empty.
fn chunk(total: u64, parts: u64, part: u64) -> Range<u64> {
    let each = total.div_ceil(parts);
    (each * part).min(total)..(each * (part + 1)).min(total)
}

fn length(range: Range<u64>) -> u64 {
    range.end - range.start
}

fn archive_bytes(data_bytes: u64) -> u64 {
    data_bytes - data_bytes % ARCHIVE_ALIGNMENT + ARCHIVE_BYTES
}

/// The state as one rank has it.
pub struct Items {
    layout: Layout,
    stage: u64,
    tensor_rank: u64,
    group: u64,
    /// The embedding, a block's parameters, the last norm and the head.
    slices: [Slice; 12],
    /// The stage's parameters, by their numbers in the whole model.
    tensors: Range<u64>,
}

impl Items {
    /// The rank may lie beyond the layout's, if more ranks load than saved.
    pub fn of(layout: &Layout, rank: u64) -> Self {
        let Layout { hidden, feed_forward, vocabulary, tensor_parallel, layers, .. } = *layout;
        let tensor_rank = rank % tensor_parallel;
        let kv = hidden / layout.heads * layout.kv_heads;
        let shapes = [
            (vocabulary, hidden, Split::Rows),
            (hidden, hidden, Split::Rows),
            (kv, hidden, Split::Rows),
            (kv, hidden, Split::Rows),
            (hidden, hidden, Split::Columns),
            (feed_forward, hidden, Split::Rows),
            (hidden, feed_forward, Split::Columns),
            (feed_forward, hidden, Split::Rows),
            (hidden, 1, Split::Replicated),
            (hidden, 1, Split::Replicated),
            (hidden, 1, Split::Replicated),
            (vocabulary, hidden, Split::Rows),
        ];
        let own = |total| length(chunk(total, tensor_parallel, tensor_rank));
        let slices = shapes.map(|(rows, columns, split)| match split {
            Split::Rows => Slice { rows: own(rows), columns, is_replicated: false },
            Split::Columns => Slice { rows, columns: own(columns), is_replicated: false },
            Split::Replicated => Slice { rows, columns, is_replicated: true },
        });
        let first_tensor = |layer: u64| match layer {
            0 => 0,
            _ if layer > layers + 1 => layers * TENSORS_IN_A_BLOCK + layer - layers,
            _ => 1 + (layer - 1) * TENSORS_IN_A_BLOCK,
        };
        let own_layers = layout.layers_of(rank);
        Self {
            stage: rank / tensor_parallel % layout.pipeline_parallel,
            group: rank / layout.model_parallel(),
            tensors: first_tensor(own_layers.start)..first_tensor(own_layers.end),
            layout: layout.clone(),
            tensor_rank,
            slices,
        }
    }

    fn tensor_count(&self) -> u64 {
        length(self.tensors.clone())
    }

    fn first_setting(&self) -> u64 {
        (COPIES + 1) * self.tensor_count()
    }

    pub fn keys(&self) -> Range<u64> {
        0..self.first_setting() + SETTINGS
    }

    /// The keys as their items follow each other in a file: what is no tensor comes first.
    pub fn keys_in_file_order(&self) -> impl Iterator<Item = u64> + use<> {
        (self.first_setting()..self.keys().end).chain(0..self.first_setting())
    }

    fn slice(&self, tensor: u64) -> Slice {
        let in_blocks = self.layout.layers * TENSORS_IN_A_BLOCK;
        let kind = match self.tensors.start + tensor {
            0 => 0,
            number if number > in_blocks => number - in_blocks + TENSORS_IN_A_BLOCK,
            number => 1 + (number - 1) % TENSORS_IN_A_BLOCK,
        };
        self.slices[kind as usize]
    }

    /// The places in a stage among which its steps and settings are dealt. PyTorch gives each to
    /// the rank with the least so far, and has by then counted what the first group saves.
    fn savers_of_replicas(&self) -> Range<u64> {
        let Layout { tensor_parallel, data_parallel, .. } = self.layout;
        let first = if data_parallel > 1 { tensor_parallel } else { 1.min(tensor_parallel - 1) };
        first..tensor_parallel * data_parallel
    }

    fn key(&self, key: u64) -> Key {
        let tensors = self.tensor_count();
        let Some(of_state) = key.checked_sub(tensors) else { return Key::Tensor(self.slice(key)) };
        let tensor = of_state / COPIES;
        if tensor < tensors && !of_state.is_multiple_of(COPIES) {
            return Key::Tensor(self.slice(tensor));
        }
        let savers = self.savers_of_replicas();
        let count = length(savers.clone());
        let Some(setting) = key.checked_sub(self.first_setting()) else {
            let place = savers.start + tensor % count;
            return Key::Replicated { place, bytes: archive_bytes(STEP_BYTES) };
        };
        // A setting counts as one byte, so the ranks with a step less catch up first.
        let ahead = tensors % count;
        let turn = match setting.checked_sub(STEP_BYTES * (count - ahead)) {
            None => ahead + setting % (count - ahead),
            Some(later) => later % count,
        };
        let names = if setting + 1 == SETTINGS { tensors * BYTES_OF_A_NAME } else { 0 };
        let bytes = SETTING_BYTES + names - names % ARCHIVE_ALIGNMENT;
        Key::Replicated { place: savers.start + turn, bytes }
    }

    /// The tensor-parallel rank that saves this rank's slice. Of a norm's replicas the first has
    /// more to save already, so the others take turns.
    fn saver_of(&self, slice: Slice, key: u64) -> u64 {
        match self.layout.tensor_parallel - 1 {
            others @ 1.. if slice.is_replicated => 1 + key % others,
            _ => self.tensor_rank,
        }
    }

    /// The size of the key's item in this rank's file, which is 0 if it has none.
    pub fn bytes(&self, key: u64) -> u64 {
        let layout = &self.layout;
        let own_place = self.group * layout.tensor_parallel + self.tensor_rank;
        match self.key(key) {
            Key::Replicated { place, bytes } if place == own_place => layout.scaled(bytes),
            Key::Tensor(slice) if self.saver_of(slice, key) == self.tensor_rank => {
                match length(chunk(slice.rows, layout.data_parallel, self.group)) * slice.columns {
                    0 => 0,
                    values => layout.scaled(archive_bytes(values * layout.optimizer_bytes)),
                }
            }
            _ => 0,
        }
    }

    /// The ranks whose items of this key overlap this rank's part, if `groups` groups load.
    pub fn sources(&self, key: u64, groups: u64) -> impl Iterator<Item = u64> + use<> {
        let Layout { tensor_parallel, data_parallel, .. } = self.layout;
        let (saved_by, tensor_rank) = match self.key(key) {
            Key::Replicated { place, .. } => {
                let group = place / tensor_parallel;
                (group..group + 1, place % tensor_parallel)
            }
            Key::Tensor(slice) => {
                let wanted = chunk(slice.rows, groups, self.group);
                let each = slice.rows.div_ceil(data_parallel);
                let saved_by = match wanted.is_empty() || slice.columns == 0 {
                    true => 0..0,
                    false => wanted.start / each..wanted.end.div_ceil(each),
                };
                (saved_by, self.saver_of(slice, key))
            }
        };
        let first = self.stage * tensor_parallel + tensor_rank;
        let stride = self.layout.model_parallel();
        saved_by.map(move |group| first + group * stride)
    }

    /// The items of all ranks of the stage.
    fn count_in_stage(&self) -> u64 {
        let Layout { tensor_parallel, data_parallel, .. } = self.layout;
        let items = |slice: Slice| {
            let groups = slice.rows.div_ceil(slice.rows.div_ceil(data_parallel).max(1));
            if slice.is_replicated { groups } else { groups * tensor_parallel }
        };
        let tensors = 0..self.tensor_count();
        tensors.map(|tensor| COPIES * items(self.slice(tensor)) + 1).sum::<u64>() + SETTINGS
    }
}

/// The keys of all stages, and their items.
pub fn count(layout: &Layout) -> (u64, u64) {
    let stages = 0..layout.pipeline_parallel;
    let stages = stages.map(|stage| Items::of(layout, stage * layout.tensor_parallel));
    stages.fold((0, 0), |(keys, items), stage| {
        (keys + stage.keys().end, items + stage.count_in_stage())
    })
}

pub fn file_name(rank: u64) -> String {
    format!("__{rank}_0.distcp")
}

pub fn metadata(layout: &Layout) -> Shard {
    let (keys, items) = count(layout);
    let [own, of_key, of_item] = METADATA_BYTES;
    let bytes = layout.scaled(own + keys * of_key + items * of_item);
    Shard { name: METADATA.into(), bytes, part: Part::Metadata }
}

/// A rank's one file. Rank 0 is the coordinator, which also writes `.metadata`.
pub fn shards(layout: &Layout, rank: u64) -> Vec<Shard> {
    let items = Items::of(layout, rank);
    let bytes = items.keys().map(|key| items.bytes(key)).sum::<u64>().max(1);
    let own = Shard { name: file_name(rank), bytes, part: Part::ItemsOf(rank) };
    [own].into_iter().chain((rank == 0).then(|| metadata(layout))).collect()
}
