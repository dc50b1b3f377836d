//! A model as the loaders see it: its files, their tensors, and each rank's slices of those.

use super::formats::Header;
use feedbench_core::{Error, Result};
use std::ops::Range;

/// The modules whose output is divided among the ranks, so that each takes some rows.
const BY_ROWS: &str = "q_proj qkv_proj q_b_proj kv_b_proj gate_proj up_proj gate_up_proj w1 w3 \
                       embed_tokens lm_head head";
/// As those, but ranks that outnumber the KV heads share them.
const BY_KV_HEADS: &str = "k_proj v_proj";
/// The modules whose input is divided, so that each rank takes a piece of every row.
const BY_COLUMNS: &str = "o_proj down_proj w2";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub bytes: Range<u64>,
    pub cut: Option<Cut>,
}

/// A tensor is so many runs of equal size, of each of which a rank takes its share of `length`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    runs: u64,
    length: u64,
    by_kv_heads: bool,
}

impl Cut {
    /// How tensor parallelism divides the tensor of this name, by Hugging Face's usual names.
    pub fn of(name: &str, shape: &[u64]) -> Option<Self> {
        let mut parts = name.rsplit('.');
        let parameter = parts.next()?;
        let module = parts.next().unwrap_or_default();
        let is_among = |modules: &str| modules.split_whitespace().any(|it| it == module);
        let axis = match parameter {
            // These hold all of a layer's experts, along their first axis.
            "gate_up_proj_blocks" | "gate_up_proj_scales" | "gate_up_proj_bias" => 1,
            "down_proj_blocks" | "down_proj_scales" => 2,
            _ if is_among(BY_ROWS) || is_among(BY_KV_HEADS) => 0,
            _ if is_among(BY_COLUMNS) => 1,
            _ => return None,
        };
        let length = *shape.get(axis).filter(|_| !shape.contains(&0))?;
        Some(Self {
            runs: shape[..axis].iter().product(),
            length,
            by_kv_heads: is_among(BY_KV_HEADS),
        })
    }
}

pub struct Shard {
    /// Under the data directory.
    pub name: String,
    pub file_bytes: u64,
    pub header: Header,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heads {
    pub attention: u64,
    pub kv: u64,
}

pub struct Model {
    pub title: String,
    pub shards: Vec<Shard>,
    pub is_gguf: bool,
    /// With the file that states them.
    pub heads: Option<(Heads, String)>,
    /// The factor by which feedbench shrank it, if feedbench wrote it.
    pub scale: Option<f64>,
}

impl Model {
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.shards.iter().flat_map(|shard| &shard.header.tensors)
    }

    pub fn tensor_bytes(&self) -> u64 {
        self.tensors().map(|tensor| tensor.bytes.end - tensor.bytes.start).sum()
    }

    pub fn file_bytes(&self) -> u64 {
        self.shards.iter().map(|shard| shard.file_bytes).sum()
    }

    pub fn check_degree(&self, ranks: u64) -> Result<()> {
        if self.is_gguf && ranks > 1 {
            return Err(Error::input(format!(
                "{} is loaded by one process, as llama.cpp does; leave out --tensor-parallel",
                self.shards[0].name
            )));
        }
        let Some((Heads { attention, kv }, source)) = &self.heads else { return Ok(()) };
        let fits = |ranks: u64| {
            attention.is_multiple_of(ranks)
                && (kv.is_multiple_of(ranks) || ranks.is_multiple_of(*kv))
        };
        if fits(ranks) {
            return Ok(());
        }
        let fitting: Vec<String> =
            (1..=64).filter(|&ranks| fits(ranks)).map(|ranks| ranks.to_string()).collect();
        Err(Error::input(format!(
            "--tensor-parallel {ranks} does not divide the {attention} attention heads and {kv} KV \
             heads that {source} states; give one of {}",
            fitting.join(", ")
        )))
    }

    /// The first piece that a rank takes of a tensor, the distance to the next, and their number.
    pub fn slice(&self, tensor: &Tensor, rank: u64, ranks: u64) -> (Range<u64>, u64, u64) {
        let Range { start, end } = tensor.bytes;
        let Some(cut) = tensor.cut.filter(|_| ranks > 1) else { return (start..end, 0, 1) };
        let kv_heads = self.heads.as_ref().filter(|_| cut.by_kv_heads).map(|heads| heads.0.kv);
        let parts = kv_heads.map_or(ranks, |heads| heads.min(ranks));
        let part = rank * parts / ranks;
        let stride = (end - start) / cut.runs;
        let edge = |part: u64| {
            let taken = u128::from(cut.length) * u128::from(part) / u128::from(parts);
            start + (u128::from(stride) * taken / u128::from(cut.length)) as u64
        };
        (edge(part)..edge(part + 1), stride, cut.runs)
    }

    /// The bytes that a rank copies out of a shard, its header included.
    pub fn view_bytes(&self, shard: &Shard, rank: u64, ranks: u64) -> u64 {
        let slices = shard.header.tensors.iter().map(|tensor| self.slice(tensor, rank, ranks));
        shard.header.bytes
            + slices.map(|(first, _, count)| (first.end - first.start) * count).sum::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use crate::weights::{datagen, presets};

    /// vLLM's slices of Llama 3 70B on 8 ranks, as piece, distance and number.
    #[test]
    fn ranks_take_rows_of_some_matrices_and_a_piece_of_every_row_of_others() {
        let preset = presets::find("llama3-70b").unwrap();
        let model = datagen::imagined(preset, 1.0);
        let slice = |name: &str, shape: [u64; 2], rank, ranks| {
            let cut = super::Cut::of(&format!("model.layers.0.{name}.weight"), &shape);
            let tensor = super::Tensor { bytes: 0..2 * shape[0] * shape[1], cut };
            model.slice(&tensor, rank, ranks)
        };
        assert_eq!(slice("mlp.up_proj", [28_672, 8192], 1, 8).0, 56 << 20..112 << 20);
        assert_eq!(
            slice("mlp.down_proj", [8192, 28_672], 2, 8),
            (14 << 10..21 << 10, 56 << 10, 8192)
        );
        assert_eq!(
            slice("self_attn.o_proj", [8192, 8192], 7, 8),
            (14 << 10..16 << 10, 16 << 10, 8192)
        );
        // Of 16 ranks, two share each of the 8 KV heads.
        assert_eq!(slice("self_attn.k_proj", [1024, 8192], 3, 16).0, 2 << 20..4 << 20);
        assert_eq!(slice("mlp.gate", [128, 8192], 3, 8), (0..2 << 20, 0, 1));
    }
}
