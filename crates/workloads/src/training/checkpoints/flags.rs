//! The flags and DLIO's keys that have a training write checkpoints.

use super::plan::{Checkpoints, Interval, Mode};
use crate::checkpointing::goodput::Failures;
use crate::checkpointing::plan::{Run as Writes, Selection};
use crate::training::plan::{Feed, Format};
use clap::Args;
use feedbench_core::{Error, Result, units};
use feedbench_harness::flags::{Remark, dlios_layers};
use feedbench_plan::StorageOptions;
use feedbench_plan::foreign::dlio::{self, Benchmark};
use feedbench_plan::hosts::Hosts;
use feedbench_plan::keys;
use feedbench_plan::presets::MODEL_KEY;
use feedbench_plan::settings::Setting;
use std::path::PathBuf;
use std::str::FromStr;

/// A copy from a GPU to pinned memory over PCIe 4 x16 reaches about this.
const STAGING_BYTES_PER_SECOND: f64 = 25e9;
/// The one that is being written, and the last whole one.
const KEPT: u64 = 2;
/// What DLIO writes for a model whose size it is not told.
const DLIOS_MODEL_BYTES: u64 = 10_240;

#[derive(Args)]
#[command(next_help_heading = "Checkpoints")]
pub struct CheckpointFlags {
    /// Write checkpoints during training, of llama3-8b, llama3-70b, llama3-405b or llama3-1t
    #[arg(long, value_name = "MODEL")]
    checkpoint: Option<String>,
    /// The compute time between two checkpoints, such as 10m
    #[arg(long, value_name = "TIME", value_parser = units::parse_seconds)]
    checkpoint_every: Option<f64>,
    /// Pause training until a checkpoint is durable (sync) or staged in memory (async) [default: sync]
    #[arg(long, value_name = "MODE", value_parser = Mode::from_str)]
    checkpoint_mode: Option<Mode>,
    /// Folder, bucket URI or null:// for checkpoints, which are removed at the end [default: --data-dir]
    #[arg(long, value_name = "DIR")]
    pub checkpoint_dir: Vec<PathBuf>,
    /// Shrink every file of a checkpoint by this factor, such as 0.01
    #[arg(long, value_name = "F", value_parser = units::parse_number)]
    checkpoint_scale: Option<f64>,
    /// File layout of a checkpoint: deepspeed or pytorch [default: deepspeed]
    #[arg(long, value_name = "NAME")]
    checkpoint_layout: Option<String>,
    /// Ranks that write checkpoints: 8 for a subset, or a multiple of tensor x pipeline parallelism [default: the model's]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    checkpoint_ranks: Option<u64>,
    /// How long training pauses to stage an async checkpoint [default: the largest rank's bytes at 25 GB/s]
    #[arg(long, value_name = "TIME", value_parser = units::parse_seconds)]
    checkpoint_stage_time: Option<f64>,
    /// The job's mean time between failures, such as 3h; reports the best checkpoint interval and goodput
    #[arg(long, value_name = "TIME", value_parser = units::parse_seconds)]
    mtbf: Option<f64>,
    /// Time from a failure until the job starts to read its checkpoint
    #[arg(long, value_name = "TIME", default_value = "0", requires = "mtbf", value_parser = units::parse_seconds)]
    restart_time: f64,
}

/// The settings of checkpoints, from the file and from `--params`.
pub struct Settings {
    layers: [Vec<Setting>; 2],
    is_dlios_workload: bool,
}

impl Settings {
    /// Removes every setting of these keys, and reads the last.
    fn take<T>(&mut self, keys: &[&str], parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let is_meant = |setting: &mut Setting| keys.contains(&setting.key.as_str());
        let taken = self.layers.iter_mut().flat_map(|layer| layer.extract_if(.., is_meant));
        let read = |it: Setting| parse(&it.value).map_err(|e| e.within(&it.key).within(&it.origin));
        taken.last().map(read).transpose()
    }

    fn interval(&mut self) -> Result<Option<Interval>> {
        let count = keys::count(1..=1_000_000_000);
        let steps = |text: &str| if text == "-1" { Ok(None) } else { count(text).map(Some) };
        let steps = self.take(&["checkpoint.steps_between_checkpoints"], steps)?.flatten();
        let count = keys::count(1..=10_000);
        let first = self.take(&["checkpoint.checkpoint_after_epoch"], &count)?;
        let every = self.take(&["checkpoint.epochs_between_checkpoints"], &count)?;
        let epochs = Interval::Epochs { first: first.unwrap_or(1), every: every.unwrap_or(1) };
        Ok(steps.map(Interval::Steps).or(first.or(every).map(|_| epochs)))
    }
}

impl CheckpointFlags {
    /// Takes the checkpoints' settings out of the training's, if there are to be checkpoints.
    pub fn take_settings(&self, layers: &mut [Vec<Setting>; 2]) -> Result<Option<Settings>> {
        if self.checkpoint.is_some() || dlio::asks_for_checkpoints(layers.iter().flatten()) {
            let is_dlios_workload = dlio::is_workload(&layers[0]);
            let is_theirs = |setting: &mut Setting| dlio::is_of_checkpoints(&setting.key);
            let layers = layers.each_mut().map(|layer| layer.extract_if(.., is_theirs).collect());
            return Ok(Some(Settings { layers, is_dlios_workload }));
        }
        let given = [
            ("--checkpoint-every", self.checkpoint_every.is_some()),
            ("--checkpoint-mode", self.checkpoint_mode.is_some()),
            ("--checkpoint-dir", !self.checkpoint_dir.is_empty()),
            ("--checkpoint-scale", self.checkpoint_scale.is_some()),
            ("--checkpoint-layout", self.checkpoint_layout.is_some()),
            ("--checkpoint-ranks", self.checkpoint_ranks.is_some()),
            ("--checkpoint-stage-time", self.checkpoint_stage_time.is_some()),
            ("--mtbf", self.mtbf.is_some()),
        ];
        match given.iter().find(|flag| flag.1) {
            Some((flag, _)) => Err(Error::input(format!("{flag} needs --checkpoint MODEL"))),
            None => Ok(None),
        }
    }

    fn selection(
        &self,
        mut settings: Settings,
        trained: &str,
        remarks: &mut Vec<Remark>,
    ) -> Result<Selection> {
        let sizes = ["model.model_size", "model.model_size_bytes", "checkpoint.model_size"];
        let bytes = settings.take(&sizes, units::parse_size)?;
        let writers =
            |text: &str| feedbench_plan::names::choose("type", text, &[("rank_zero", ())]);
        settings.take(&["checkpoint.type"], writers)?;
        settings.take(&["workflow.checkpoint"], |_| Ok(()))?;
        let has_layers = settings.layers.iter().flatten().any(|it| it.key == "model.num_layers");
        let is_preset = Selection::of(trained).resolve().is_ok();
        let is_own = self.checkpoint.is_none();
        let is_one_file = is_own && !has_layers && (bytes.is_some() || !is_preset);
        let has_defaults = settings.is_dlios_workload && is_own && has_layers;
        let [defaults, file, mut params] =
            dlios_layers(settings.layers, has_defaults, Benchmark::Checkpointing, remarks)?;
        let mut set = |key: &str, value: &str, origin: &str| {
            params.push(Setting { key: key.into(), value: value.into(), origin: origin.into() });
        };
        if is_own {
            set(MODEL_KEY, trained, "--model");
        }
        if let Some(layout) = &self.checkpoint_layout {
            set("checkpoint.layout", layout, "--checkpoint-layout");
        }
        Ok(Selection {
            model: Some(self.checkpoint.clone().unwrap_or(trained.into())),
            file: [defaults, file].concat(),
            params,
            processes: self.checkpoint_ranks,
            scale: self.checkpoint_scale,
            one_file_bytes: is_one_file.then_some(bytes.unwrap_or(DLIOS_MODEL_BYTES)),
        })
    }

    pub fn resolve(
        self,
        mut settings: Settings,
        (feed, storage): (&Feed, StorageOptions),
        hosts: &Hosts,
        remarks: &mut Vec<Remark>,
    ) -> Result<Checkpoints> {
        if feed.workload.dataset.format == Format::Files && self.checkpoint_dir.is_empty() {
            return Err(Error::input(
                "feedbench writes nothing among your own files; give a --checkpoint-dir",
            ));
        }
        let by_keys = settings.interval()?;
        let of_dlio = self.checkpoint.is_none().then_some(Interval::Epochs { first: 1, every: 1 });
        let interval = self.checkpoint_every.map(Interval::Seconds).or(by_keys).or(of_dlio);
        let interval = interval.ok_or_else(|| {
            Error::input("--checkpoint needs an interval, such as --checkpoint-every 10m")
        })?;
        let selection = self.selection(settings, &feed.workload.model, remarks)?;
        let mut workload = selection.resolve().map_err(|error| error.within("the checkpoints"))?;
        workload.pause_seconds = 0.0;
        workload.writes = KEPT;
        workload.reads = u64::from(self.mtbf.is_some());
        let mode = self.checkpoint_mode.unwrap_or(Mode::Sync);
        let layout = &workload.layout;
        let largest = (0..layout.ranks).map(|rank| layout.rank_bytes(rank)).max().unwrap_or(0);
        let stage_seconds = match (mode, self.checkpoint_stage_time) {
            (Mode::Async, given) => given.unwrap_or(largest as f64 / STAGING_BYTES_PER_SECOND),
            (Mode::Sync, None) => 0.0,
            (Mode::Sync, Some(_)) => {
                return Err(Error::input("--checkpoint-stage-time needs --checkpoint-mode async"));
            }
        };
        let writes = Writes::new(workload, storage, None, Some(KEPT), false)?;
        let checkpoints = Checkpoints {
            checkpoint_mode: mode,
            checkpoint_interval: interval,
            stage_seconds,
            failures: self.mtbf.map(|mtbf| Failures::new(mtbf, self.restart_time)).transpose()?,
            are_required: self.checkpoint.is_some() || self.mtbf.is_some(),
            writes: writes.read_back_on(hosts, None, None)?,
        };
        checkpoints.check(&feed.workload).map(|()| checkpoints)
    }
}
