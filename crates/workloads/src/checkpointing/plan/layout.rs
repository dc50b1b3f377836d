//! Which files each rank writes, and their sizes, from the architecture and the parallel layout.
//!
//! Divisions round down from left to right, as the reference's do. Markers store a `Layout`, so
//! its fields are a format. The files of PyTorch's layout are worked out in `items`.

use super::items;
use feedbench_core::{Error, Result};
use feedbench_plan::keys::in_range;
use feedbench_plan::names::named;
use serde::{Deserialize, Serialize};
use std::ops::Range;

pub(super) const MOST_RANKS: u64 = 65_536;
pub(super) const MOST_LAYERS: u64 = 4096;
/// Of any dimension of the architecture. It keeps all products within 64 bits.
pub(super) const WIDEST: u64 = 1 << 20;
const MOST_FILE_BYTES: u64 = 1 << 42;
const MOST_FILES: u64 = 1_000_000;
/// It bounds the memory of a load, which keeps the offset of each item.
const MOST_ITEMS: u64 = 20_000_000;
/// Master weights, momentum and variance.
const OPTIMIZER_TENSORS: u64 = 3;

named!("layout",
/// The library whose files and calls a checkpoint has.
#[derive(Default)]
Format {
    #[default]
    Deepspeed = "deepspeed",
    /// That of `torch.distributed.checkpoint`.
    Pytorch = "pytorch",
});

impl Format {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    #[serde(default, skip_serializing_if = "Format::is_default")]
    pub format: Format,
    pub layers: u64,
    pub vocabulary: u64,
    pub hidden: u64,
    pub feed_forward: u64,
    pub heads: u64,
    pub kv_heads: u64,
    pub weight_bytes: u64,
    pub optimizer_bytes: u64,
    pub tensor_parallel: u64,
    pub pipeline_parallel: u64,
    pub data_parallel: u64,
    pub zero_stage: u64,
    /// The ranks that take part: all, or in subset mode the first few.
    pub ranks: u64,
    /// Every file's size is multiplied by this.
    pub scale: f64,
    /// The size of a model that has no layers, and that one rank saves whole, as DLIO's CNNs are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub one_file_bytes: Option<u64>,
}

/// One file of a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard {
    pub name: String,
    pub bytes: u64,
    pub part: Part,
}

/// What a rank writes or reads of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    /// All of PyTorch's `.metadata`, which is written last and commits the checkpoint.
    Metadata,
    /// All items of this rank's file.
    ItemsOf(u64),
    /// The items at these offsets, in this order.
    Items(Vec<Range<u64>>),
}

impl Layout {
    /// The ranks that hold one copy of the model.
    pub fn model_parallel(&self) -> u64 {
        self.tensor_parallel * self.pipeline_parallel
    }

    pub fn all_ranks(&self) -> u64 {
        self.model_parallel() * self.data_parallel
    }

    pub fn is_subset(&self) -> bool {
        self.ranks < self.all_ranks()
    }

    pub fn check(&self) -> Result<()> {
        if !(self.scale > 0.0 && self.scale <= 1.0) {
            return Err(Error::input("--scale must be above 0 and at most 1, such as 0.01"));
        }
        if let Some(bytes) = self.one_file_bytes {
            in_range(bytes, 1..=MOST_FILE_BYTES)
                .map_err(|error| error.within("model.model_size"))?;
            let counts =
                [self.ranks, self.tensor_parallel, self.pipeline_parallel, self.data_parallel];
            return (counts == [1; 4] && self.format.is_default()).then_some(()).ok_or_else(|| {
                Error::input(
                    "a model that has only a model.model_size is one file from one rank; for more \
                     ranks or another layout give --checkpoint MODEL, or model.num_layers",
                )
            });
        }
        for (what, count, most) in [
            ("model.num_layers", self.layers, MOST_LAYERS),
            ("model.transformer.vocab_size", self.vocabulary, WIDEST),
            ("model.transformer.hidden_size", self.hidden, WIDEST),
            ("model.transformer.ffn_hidden_size", self.feed_forward, WIDEST),
            ("model.transformer.num_attention_heads", self.heads, self.hidden),
            ("model.transformer.num_kv_heads", self.kv_heads, self.heads),
            ("model.model_datatype", self.weight_bytes, 8),
            ("model.optimizer_datatype", self.optimizer_bytes, 8),
            ("model.parallelism.zero_stage", self.zero_stage, 3),
            ("model.parallelism.tensor", self.tensor_parallel, MOST_RANKS),
            ("model.parallelism.pipeline", self.pipeline_parallel, self.layers),
            ("model.parallelism.data", self.data_parallel, MOST_RANKS),
        ] {
            in_range(count, 1..=most).map_err(|error| error.within(what))?;
        }
        in_range(self.all_ranks(), 1..=MOST_RANKS)
            .and_then(|all| in_range(self.ranks, 1..=all))
            .map_err(|error| error.within("tensor x pipeline x data ranks"))?;
        in_range(self.tensor_parallel * (self.layers + 3), 1..=MOST_FILES)
            .map_err(|error| error.within("tensor ranks x layers"))?;
        if self.format == Format::Pytorch {
            let (keys, _) = items::count(self);
            in_range(keys * self.tensor_parallel * self.data_parallel, 1..=MOST_ITEMS)
                .map_err(|error| error.within("ranks x tensors in PyTorch's layout"))?;
        }
        Ok(())
    }

    /// The sizes of a block's four matrices: attention in and out, feed-forward in and out.
    fn matrices(&self) -> [u64; 4] {
        let hidden = self.hidden;
        let wide = self.feed_forward;
        let kv = hidden / self.heads * self.kv_heads;
        [hidden * (hidden + 2 * kv), hidden * hidden, 2 * hidden * wide, hidden * wide]
    }

    pub fn parameters(&self) -> u64 {
        let block = 2 * self.hidden + self.matrices().iter().sum::<u64>();
        2 * self.vocabulary * self.hidden + self.hidden + self.layers * block
    }

    /// One rank's part of a layer. 0 is the embedding; the head and the norm follow the blocks.
    fn layer_bytes(&self, layer: u64) -> u64 {
        let sharers = if self.zero_stage == 3 { self.data_parallel } else { 1 };
        let norm = self.hidden / sharers;
        let part = |size: u64| size / self.tensor_parallel / sharers;
        let weights = match layer {
            _ if layer == 0 || layer == self.layers + 1 => part(self.hidden * self.vocabulary),
            _ if layer == self.layers + 2 => norm,
            _ => 2 * norm + self.matrices().map(part).iter().sum::<u64>(),
        };
        weights * self.weight_bytes
    }

    pub(super) fn layers_of(&self, rank: u64) -> Range<u64> {
        let stages = self.pipeline_parallel;
        let stage = rank / self.tensor_parallel % self.pipeline_parallel;
        let first_block =
            |stage: u64| 1 + stage * (self.layers / stages) + stage.min(self.layers % stages);
        let start = if stage == 0 { 0 } else { first_block(stage) };
        start..if stage + 1 == stages { self.layers + 3 } else { first_block(stage + 1) }
    }

    /// Nothing shrinks to less than a byte.
    pub(super) fn scaled(&self, bytes: u64) -> u64 {
        let scaled = (bytes as f64 * self.scale).round() as u64;
        u64::max(if self.scale < 1.0 { scaled } else { bytes }, 1)
    }

    /// A rank's files in the order in which it writes them.
    pub fn shards(&self, rank: u64) -> Vec<Shard> {
        if let Some(bytes) = self.one_file_bytes {
            let name = "model_states-0.pt".into();
            return vec![Shard { name, bytes: self.scaled(bytes), part: Part::Whole }];
        }
        match self.format {
            Format::Deepspeed => self.deepspeed_shards(rank),
            Format::Pytorch => items::shards(self, rank),
        }
    }

    /// The model, and then the optimizer.
    fn deepspeed_shards(&self, rank: u64) -> Vec<Shard> {
        let mp = rank % self.model_parallel();
        let dp = rank / self.model_parallel();
        let whole_model = || self.layers_of(rank).map(|layer| self.layer_bytes(layer)).sum();
        let zero_name = |state| format!("zero_pp_rank_{dp}_mp_rank_{mp}_{state}_states.pt");
        let mut files: Vec<(String, u64)> = match (self.zero_stage, dp, self.pipeline_parallel) {
            (3, ..) => vec![(zero_name("model"), whole_model())],
            (_, 0, 1) => vec![(format!("model_{mp}_model_states.pt"), whole_model())],
            (_, 0, _) => (self.layers_of(rank))
                .map(|layer| {
                    (format!("layer_{layer}-model_{mp}_model_states.pt"), self.layer_bytes(layer))
                })
                .collect(),
            _ => Vec::new(),
        };
        let values = self.parameters() / self.all_ranks() + 5 * self.hidden;
        files.push((zero_name("optim"), OPTIMIZER_TENSORS * self.optimizer_bytes * values));
        let shard = |(name, bytes)| Shard { name, bytes: self.scaled(bytes), part: Part::Whole };
        files.into_iter().map(shard).collect()
    }

    pub fn rank_bytes(&self, rank: u64) -> u64 {
        self.shards(rank).iter().map(|shard| shard.bytes).sum()
    }

    pub fn all_shards(&self) -> impl Iterator<Item = Shard> {
        (0..self.ranks).flat_map(|rank| self.shards(rank))
    }

    /// The files and bytes of one checkpoint.
    pub fn size(&self) -> (u64, u64) {
        self.all_shards().fold((0, 0), |(files, bytes), shard| (files + 1, bytes + shard.bytes))
    }
}

#[cfg(test)]
mod tests {
    use crate::checkpointing::plan::Selection;

    #[test]
    fn the_four_models_equal_the_reference_to_the_byte() {
        for (model, ranks, files, parameters, model_bytes, optimizer_bytes, total) in [
            ("llama3-8b", 8, 16, 8_030_261_248, 2_007_565_312, 12_045_637_632, 112_425_623_552),
            ("llama3-70b", 64, 128, 69_882_617_856, 2_184_120_320, 13_103_482_368, 978_406_572_032),
            (
                "llama3-405b",
                512,
                1544,
                405_853_388_800,
                3_713_269_760,
                9_513_171_840,
                5_682_508_791_808,
            ),
            (
                "llama3-1t",
                1024,
                2072,
                1_183_035_102_480,
                5_425_047_936,
                13_865_244_924,
                16_564_174_094_592,
            ),
        ] {
            let layout = Selection::of(model).resolve().unwrap().layout;
            assert_eq!(
                (layout.ranks, layout.parameters(), layout.size()),
                (ranks, parameters, (files, total))
            );
            let mut first_rank = layout.shards(0);
            assert_eq!(first_rank.pop().unwrap().bytes, optimizer_bytes);
            assert_eq!(first_rank.iter().map(|shard| shard.bytes).sum::<u64>(), model_bytes);
        }
    }

    #[test]
    fn stages_own_their_layers_and_only_the_first_group_writes_them() {
        let layout = Selection::of("llama3-405b").resolve().unwrap().layout;
        let names =
            |rank| layout.shards(rank).into_iter().map(|shard| shard.name).collect::<Vec<_>>();
        // 126 blocks over 32 stages: the last has three, and the head and the norm.
        assert_eq!(names(255).len(), 6);
        assert_eq!(names(255)[0], "layer_124-model_255_model_states.pt");
        assert_eq!(names(9)[0], "layer_5-model_9_model_states.pt");
        assert_eq!(names(257), ["zero_pp_rank_1_mp_rank_1_optim_states.pt"]);
    }
}
