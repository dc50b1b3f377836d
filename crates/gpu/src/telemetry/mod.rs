//! A thread that samples one GPU every 100 ms, through DCGM or NVML.

mod dcgm;
mod nvml;
mod tally;

use feedbench_core::record::{Code, Gpu, Metrics, Warning};
use feedbench_core::{Error, Result};
use feedbench_tools::dcgmi::{Field, Sample};
use nvml::Identity;
use std::process::Child;
use std::str::FromStr;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tally::Tally;

const LONGEST_SILENCE: Duration = Duration::from_secs(1);
const FIRST_SAMPLE_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// DCGM if it answers, or else NVML.
    Auto,
    Dcgm,
    Nvml,
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "dcgm" => Ok(Self::Dcgm),
            "nvml" => Ok(Self::Nvml),
            _ => {
                Err(Error::input(format!("'{text}' is no source of telemetry: auto, dcgm or nvml")))
            }
        }
    }
}

#[derive(Default)]
struct State {
    whole: Tally,
    stretch: Tally,
    /// Why the samples ended early.
    trouble: Option<Error>,
    is_stopped: bool,
    last_sample: Option<Instant>,
    longest_silence: Duration,
    program: Option<Child>,
}

impl State {
    fn end_silence(&mut self) {
        let silence = self.last_sample.replace(Instant::now()).map(|last| last.elapsed());
        self.longest_silence = self.longest_silence.max(silence.unwrap_or_default());
    }
}

/// What the sampling thread shares with its owner.
#[derive(Default)]
struct Feed {
    state: Mutex<State>,
    changed: Condvar,
}

impl Feed {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether more are wanted. One that cannot tell whether the GPU transfers is none.
    fn push(&self, sample: &Sample) -> bool {
        let mut state = self.lock();
        if sample[Field::Received as usize].or(sample[Field::Graphics as usize]).is_some() {
            state.end_silence();
            state.whole.add(sample);
            state.stretch.add(sample);
            self.changed.notify_all();
        }
        !state.is_stopped
    }

    fn adopt(&self, program: Child) {
        self.lock().program = Some(program);
    }

    fn stop(&self, trouble: Option<Error>) {
        let mut state = self.lock();
        if !std::mem::replace(&mut state.is_stopped, true) {
            state.trouble = trouble;
        }
        if let Some(mut program) = state.program.take() {
            // Both fail only if it is gone already.
            let _ = program.kill();
            let _ = program.wait();
        }
        self.changed.notify_all();
    }
}

pub struct Telemetry {
    source: &'static str,
    gpu: u32,
    identity: Identity,
    feed: Arc<Feed>,
}

impl Telemetry {
    /// Fails unless a first sample comes in a few seconds.
    pub fn start(source: Source, gpu: u32) -> Result<Self> {
        let identity = Identity::of(gpu);
        let by_dcgm = || Self::watch("dcgm", dcgm::watch, gpu, identity.clone());
        let by_nvml = || Self::watch("nvml", nvml::watch, gpu, identity.clone());
        match source {
            Source::Dcgm => by_dcgm(),
            Source::Nvml => by_nvml(),
            Source::Auto => {
                by_dcgm().or_else(|first| by_nvml().map_err(|second| first.and_then_say(second)))
            }
        }
        .map_err(|error| Error::input(format!("no GPU telemetry: {error}")))
    }

    fn watch(
        source: &'static str,
        sampler: fn(u32, &Feed) -> Result<()>,
        gpu: u32,
        identity: Identity,
    ) -> Result<Self> {
        let feed = Arc::<Feed>::default();
        let index = identity.index;
        let telemetry = Self { source, gpu, identity, feed: feed.clone() };
        std::thread::Builder::new()
            .name("gpu-telemetry".into())
            .spawn(move || feed.stop(sampler(index, &feed).err()))
            .map_err(|error| Error::failed(format!("cannot start a thread: {error}")))?;
        let is_silent = |state: &mut State| state.whole.samples == 0 && !state.is_stopped;
        let feed = &telemetry.feed;
        let waited = feed.changed.wait_timeout_while(feed.lock(), FIRST_SAMPLE_WITHIN, is_silent);
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if state.whole.samples == 0 {
            let silence =
                format!("{source} told nothing of GPU {gpu}'s activity in {FIRST_SAMPLE_WITHIN:?}");
            return Err(state.trouble.clone().unwrap_or(Error::input(silence)));
        }
        drop(state);
        Ok(telemetry)
    }

    /// The link's figures since the last call.
    pub fn stretch(&mut self) -> Metrics {
        std::mem::take(&mut self.feed.lock().stretch).metrics()
    }

    pub fn finish(self) -> (Gpu, Vec<Warning>) {
        self.feed.stop(None);
        let mut state = self.feed.lock();
        state.end_silence();
        let silence = (state.longest_silence > LONGEST_SILENCE)
            .then(|| format!("no sample came for {:.1} s", state.longest_silence.as_secs_f64()));
        let mut warnings = state.whole.warnings(self.identity.link);
        warnings.extend(state.trouble.as_ref().map(Error::to_string).or(silence).map(|why| {
            Warning::new(
                Code::GpuTelemetry,
                format!("The GPU's figures cover only a part of the run: {why}."),
            )
        }));
        let gpu = Gpu {
            source: self.source.into(),
            index: self.gpu,
            name: self.identity.name.clone(),
            samples: state.whole.samples,
            transferring_percent: state.whole.transferring_percent(),
            fields: state.whole.fields(),
            link_reference_bytes_per_second: None,
        };
        (gpu, warnings)
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.feed.stop(None);
    }
}
