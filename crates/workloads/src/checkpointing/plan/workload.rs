//! A model's layout and how it is checkpointed, from a preset, a file, `--params` and flags.

use super::layout::{MOST_LAYERS, MOST_RANKS, WIDEST};
use super::{Format, Layout};
use feedbench_core::record::Division;
use feedbench_core::units::{self, GIB, KIB, MIB};
use feedbench_core::{Error, Result};
use feedbench_plan::keys::{self, Key, count, key, parse_datatype, size};
use feedbench_plan::names::choose;
use feedbench_plan::presets::{self, MODEL_KEY};
use feedbench_plan::settings::Setting;
use serde::{Deserialize, Serialize};
use std::str::FromStr;

const PRESETS: [(&str, &str); 4] = [
    ("llama3-8b", include_str!("../presets/llama3-8b.yaml")),
    ("llama3-70b", include_str!("../presets/llama3-70b.yaml")),
    ("llama3-405b", include_str!("../presets/llama3-405b.yaml")),
    ("llama3-1t", include_str!("../presets/llama3-1t.yaml")),
];
/// One node of eight accelerators.
const SUBSET_RANKS: u64 = 8;
pub const USUAL_CHECKPOINTS: u64 = 10;
pub const MOST_CHECKPOINTS: u64 = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Workload {
    pub model: String,
    pub layout: Layout,
    pub writes: u64,
    pub reads: u64,
    pub pause_seconds: f64,
    pub transfer_bytes: u64,
    /// For each rank: buffers of payload made ahead of its one write, and reads in flight.
    pub buffers: u64,
    /// Rank `r` reads what rank `r + shift` wrote, as a replacement for a failed client would.
    pub recovery_shift: u64,
    /// The number of ranks that load, if it is not the number that saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reading_ranks: Option<u64>,
    #[serde(skip)]
    subset: bool,
}

#[rustfmt::skip]
pub const KEYS: &[Key<Workload>] = &[
    key!("model.num_layers", Custom, layout.layers, count(1..=MOST_LAYERS)),
    key!("model.transformer.vocab_size", Custom, layout.vocabulary, count(1..=WIDEST)),
    key!("model.transformer.hidden_size", Custom, layout.hidden, count(1..=WIDEST)),
    key!("model.transformer.ffn_hidden_size", Custom, layout.feed_forward, count(1..=WIDEST)),
    key!("model.transformer.num_attention_heads", Custom, layout.heads, count(1..=WIDEST)),
    key!("model.transformer.num_kv_heads", Custom, layout.kv_heads, count(1..=WIDEST)),
    key!("model.model_datatype", Custom, layout.weight_bytes, parse_datatype),
    key!("model.optimizer_datatype", Custom, layout.optimizer_bytes, parse_datatype),
    key!("model.parallelism.tensor", Custom, layout.tensor_parallel, count(1..=MOST_RANKS)),
    key!("model.parallelism.pipeline", Custom, layout.pipeline_parallel, count(1..=MOST_LAYERS)),
    key!("model.parallelism.data", Open, layout.data_parallel, count(1..=MOST_RANKS)),
    key!("model.parallelism.zero_stage", Custom, layout.zero_stage, count(1..=3)),
    // The rules for these three have rows of their own.
    key!("checkpoint.mode", Closed, subset, parse_mode),
    key!("checkpoint.num_checkpoints_write", Closed, writes, count(0..=MOST_CHECKPOINTS)),
    key!("checkpoint.num_checkpoints_read", Closed, reads, count(0..=MOST_CHECKPOINTS)),
    key!("checkpoint.time_between_checkpoints", Custom, pause_seconds, units::parse_seconds),
    key!("checkpoint.transfer_size", Custom, transfer_bytes, size(4 * KIB..=GIB)),
    key!("checkpoint.buffers", Custom, buffers, count(1..=64)),
    key!("checkpoint.recovery_rank_shift", Closed, recovery_shift, count(0..=MOST_RANKS)),
    key!("checkpoint.layout", Custom, layout.format, Format::from_str),
    Key {
        name: "checkpoint.num_processes_read",
        free_in: Division::Custom,
        get: |workload| workload.reading_ranks.map_or("the writers".into(), |it| it.to_string()),
        set: |workload, text| {
            workload.reading_ranks = Some(count(1..=MOST_RANKS)(text)?);
            Ok(())
        },
    },
];

fn parse_mode(text: &str) -> Result<bool> {
    choose("mode", text, &[("default", false), ("subset", true)])
}

impl Workload {
    pub fn readers(&self) -> u64 {
        self.reading_ranks.unwrap_or(self.layout.ranks)
    }

    pub fn is_resharded(&self) -> bool {
        self.reading_ranks.is_some()
    }

    /// The rank whose state `reader` loads.
    pub fn writer_for(&self, reader: u64) -> u64 {
        (reader + self.recovery_shift) % self.readers()
    }

    pub fn reader_of(&self, writer: u64) -> u64 {
        let ranks = self.layout.ranks;
        (writer + ranks - self.recovery_shift % ranks) % ranks
    }

    /// The first option that `layout` was made with and that differs here.
    pub fn difference_from(&self, layout: &Layout) -> Option<String> {
        let mut other = self.clone();
        other.layout = layout.clone();
        let flags = [
            ("--num-processes", layout.ranks.to_string(), self.layout.ranks.to_string()),
            ("--scale", layout.scale.to_string(), self.layout.scale.to_string()),
        ];
        let keys = KEYS.iter().map(|key| (key.name, (key.get)(&other), (key.get)(self)));
        let (name, there, here) =
            flags.into_iter().chain(keys).find(|option| option.1 != option.2)?;
        Some(format!("{name} {there}, not {here}"))
    }

    /// Loading on another number of ranks changes the number of groups, and nothing else.
    fn fit_readers(&mut self) -> Result<()> {
        let layout = &self.layout;
        self.reading_ranks.take_if(|readers| *readers == layout.ranks);
        let Some(readers) = self.reading_ranks else { return Ok(()) };
        let copy = layout.model_parallel();
        let hindrance = if layout.format != Format::Pytorch {
            "needs --layout pytorch; DeepSpeed's files are loaded by as many ranks as saved them"
                .into()
        } else if self.reads == 0 {
            "is for the reads, and there are none".into()
        } else if layout.is_subset() {
            "needs the files of all ranks, and a subset writes only some".into()
        } else if self.recovery_shift > 0 {
            "contradicts checkpoint.recovery_rank_shift".into()
        } else if !readers.is_multiple_of(copy) {
            format!("does not fit {}; give a multiple of {copy}, its tensor x pipeline", self.model)
        } else {
            let loading =
                Layout { data_parallel: readers / copy, ranks: readers, ..layout.clone() };
            return loading.check().map_err(|error| error.within("--num-processes-read"));
        };
        Err(Error::input(format!("--num-processes-read {readers} {hindrance}")))
    }

    /// Eight processes of a larger layout are a subset; any other count sets the number of groups.
    fn fit_ranks(&mut self, processes: Option<u64>, groups_given: bool) -> Result<()> {
        let copy = self.layout.model_parallel();
        let all = self.layout.all_ranks();
        let subset = SUBSET_RANKS.min(all);
        self.layout.ranks = match processes {
            None if self.subset => subset,
            None => all,
            Some(count) if count == subset || count == all && !self.subset => count,
            Some(_) if self.subset => {
                return Err(Error::input(format!(
                    "subset mode runs {subset} processes; leave out --num-processes"
                )));
            }
            Some(count)
                if (1..=MOST_RANKS).contains(&count)
                    && count.is_multiple_of(copy)
                    && !groups_given =>
            {
                self.layout.data_parallel = count / copy;
                count
            }
            Some(count) => {
                let below = (count.min(MOST_RANKS - copy) / copy).max(subset / copy + 1) * copy;
                let mut fits = format!("{all} for the whole layout");
                if subset < all {
                    fits += &format!(", {subset} for a subset");
                }
                if !groups_given {
                    fits += &format!(
                        ", or for OPEN a multiple of {copy} up to {MOST_RANKS}, such as {below} or {}",
                        below + copy
                    );
                }
                return Err(Error::input(format!(
                    "a count of {count} processes does not fit {}; give {fits}",
                    self.model
                )));
            }
        };
        Ok(())
    }
}

/// What the user chose.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub model: Option<String>,
    pub file: Vec<Setting>,
    pub params: Vec<Setting>,
    pub processes: Option<u64>,
    pub scale: Option<f64>,
    /// The size of a model that has no layers, and is saved whole by one rank.
    pub one_file_bytes: Option<u64>,
}

impl Selection {
    pub fn of(model: &str) -> Self {
        Self { model: Some(model.into()), ..Self::default() }
    }

    pub fn resolve(&self) -> Result<Workload> {
        let own = || self.file.iter().chain(&self.params);
        let (model, preset) = match (&self.model, self.one_file_bytes) {
            (Some(model), Some(_)) => (model.clone(), Vec::new()),
            (model, _) => presets::find(&PRESETS, model.as_deref(), own())?,
        };
        let layout = Layout {
            weight_bytes: 2,
            optimizer_bytes: 4,
            tensor_parallel: 1,
            pipeline_parallel: 1,
            data_parallel: 1,
            zero_stage: 3,
            ranks: 1,
            scale: self.scale.unwrap_or(1.0),
            one_file_bytes: self.one_file_bytes,
            ..Layout::default()
        };
        let mut workload = Workload {
            model,
            layout,
            writes: USUAL_CHECKPOINTS,
            reads: USUAL_CHECKPOINTS,
            pause_seconds: 5.0,
            transfer_bytes: 32 * MIB,
            buffers: 4,
            ..Workload::default()
        };
        for setting in preset.iter().chain(own()).filter(|setting| setting.key != MODEL_KEY) {
            keys::apply(KEYS, &mut workload, setting)?;
        }
        if workload.layout.kv_heads == 0 {
            workload.layout.kv_heads = workload.layout.heads;
        }
        let unset =
            KEYS.iter().filter(|key| key.name.starts_with("model.") && (key.get)(&workload) == "0");
        let unset: Vec<&str> = unset.map(|key| key.name).collect();
        if !unset.is_empty() && self.one_file_bytes.is_none() {
            let model = &workload.model;
            let unset = unset.join(", ");
            return Err(Error::input(format!(
                "{model} has no preset, so these must be set: {unset}"
            )));
        }
        workload.layout.check()?;
        workload.fit_ranks(
            self.processes,
            own().any(|setting| setting.key == "model.parallelism.data"),
        )?;
        // The processes may have changed the number of groups.
        workload.layout.check()?;
        workload.fit_readers()?;
        Ok(workload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_processes(model: &str, processes: u64) -> Result<Layout> {
        Selection { processes: Some(processes), ..Selection::of(model) }.resolve().map(|w| w.layout)
    }

    #[test]
    fn eight_processes_are_a_subset_of_the_full_layout() {
        for (model, gib) in [
            ("llama3-8b", 104.7),
            ("llama3-70b", 113.9),
            ("llama3-405b", 98.5),
            ("llama3-1t", 143.7),
        ] {
            let bytes = with_processes(model, 8).unwrap().size().1;
            assert!((bytes as f64 / GIB as f64 - gib).abs() < 0.05, "{model}");
        }
    }

    #[test]
    fn more_groups_share_the_optimizer_and_a_misfit_names_what_fits() {
        let layout = with_processes("llama3-405b", 1024).unwrap();
        assert_eq!((layout.data_parallel, layout.size().0), (4, 1544 + 512));
        let error = with_processes("llama3-405b", 600).unwrap_err().to_string();
        assert!(
            error.contains("512 for the whole layout, 8 for a subset")
                && error.ends_with("512 or 768")
        );
        assert!(
            with_processes("llama3-8b", 0).is_err()
                && with_processes("llama3-8b", 1 << 40).is_err()
        );
    }
}
