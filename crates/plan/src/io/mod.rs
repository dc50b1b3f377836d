//! The options of raw I/O, which outside programs' command lines and workflows are made from too.

mod axes;
mod config;
mod point;

pub use axes::{Axes, AxisWords};
pub use config::{DeviceConfig, pci_address};
pub use point::{Engine, Frequency, Pattern, Point, Reach};

use crate::IoMode;
use crate::keys::{in_range, positive_seconds};
use feedbench_core::{Error, Result};
use serde::{Deserialize, Serialize};

pub const NULL_TARGET: &str = "null://";
const MOST_TARGETS: u64 = 1024;
const MOST_IN_FLIGHT: u64 = 1 << 20;

/// The targets, and what may be done to them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Targets {
    #[serde(rename = "targets")]
    pub names: Vec<String>,
    /// Those that the user named again, to let them be written.
    pub destroy: Vec<String>,
    /// PCI addresses that are never touched.
    pub blacklist: Vec<String>,
    /// Only the first so many bytes of each are used. It is also the size of a new file.
    pub size_bytes: Option<u64>,
}

impl Targets {
    pub fn new(
        named: Vec<String>,
        destroy: Vec<String>,
        config: DeviceConfig,
        size_bytes: Option<u64>,
    ) -> Result<Self> {
        let names = config.targets(named)?;
        in_range(names.len() as u64, 1..=MOST_TARGETS).map_err(|error| error.within("targets"))?;
        for name in names.iter().filter(|name| *name != NULL_TARGET) {
            crate::uri::refuse_mistyped_scheme(name.as_ref())?;
            if name.is_empty() || name.contains("://") {
                return Err(Error::input(
                    "a target is a file, a folder, a device, a PCI address or null://",
                ));
            }
        }
        size_bytes
            .map(|bytes| in_range(bytes, 4096..=1 << 60).map_err(|e| e.within("--size")))
            .transpose()?;
        Ok(Self { names, destroy, blacklist: config.blacklist, size_bytes })
    }
}

/// What all points have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    #[serde(flatten)]
    pub targets: Targets,
    /// Of `randrw`.
    pub read_percent: u64,
    pub seconds: f64,
    pub warm_up_seconds: f64,
    pub seed: u64,
    pub verify: bool,
    pub io_mode: IoMode,
    pub io_timeout_seconds: f64,
    /// A point takes the first of these.
    pub cpu_list: Option<Vec<usize>>,
}

impl Options {
    fn check(&self, axes: &Axes) -> Result<()> {
        positive_seconds("--duration", self.seconds)?;
        positive_seconds("--io-timeout", self.io_timeout_seconds)?;
        in_range(self.read_percent, 0..=100).map_err(|error| error.within("--read-percent"))?;
        let refuse = |why: &str| Err(Error::input(why));
        let is_null = self.targets.names.iter().any(|name| name == NULL_TARGET);
        if self.verify && (is_null || axes.engine.iter().any(|engine| engine.program().is_some())) {
            return refuse("--verify needs real targets, and one of feedbench's own engines");
        }
        if self.io_mode == IoMode::Buffered
            && axes.engine.iter().any(|e| e.reach() != Reach::Kernel || e.polls_in_kernel())
        {
            return refuse(
                "only psync, io-uring, fio and gdsio-page-cache have a buffered --io-mode",
            );
        }
        if let Some(list) = &self.cpu_list {
            if axes.cpus.iter().any(|&count| count > list.len() as u64) {
                return refuse("--cpus is more than --cpu-list names");
            }
            if axes.siblings != [None] {
                return refuse("--cpu-list chooses the processors, so leave out --siblings");
            }
        }
        if axes.points().any(|point| point.in_flight() > MOST_IN_FLIGHT) {
            return refuse("depth times queues times devices may be at most 1,048,576");
        }
        match axes.points().next() {
            Some(_) => Ok(()),
            None => refuse(axes.point(0, [0; 3]).contradiction().unwrap_or_default()),
        }
    }

    fn axes(&self, words: &AxisWords) -> Result<Axes> {
        let cpus = self.cpu_list.as_ref().map_or(1, Vec::len);
        let axes = words.resolve(self.targets.names.len() as u64, cpus as u64)?;
        self.check(&axes).map(|()| axes)
    }

    pub fn writes(&self, pattern: Pattern) -> bool {
        pattern.read_percent(self.read_percent) < 100
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub options: Options,
    #[serde(flatten)]
    pub point: Point,
}

impl Run {
    pub fn new(options: Options, words: &AxisWords) -> Result<Self> {
        let axes = options.axes(words)?;
        if axes.product() > 1 {
            return Err(Error::input(
                "`io run` takes one value for each setting; `io sweep` takes lists",
            ));
        }
        Ok(Self { options, point: axes.point(0, [0; 3]) })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sweep {
    #[serde(flatten)]
    pub options: Options,
    pub axes: Axes,
    pub repetitions: u64,
    pub find_knee: bool,
    /// Takes over what earlier sweeps in the results' folder measured with the same settings.
    pub resume: bool,
}

impl Sweep {
    pub fn new(
        options: Options,
        words: &AxisWords,
        repetitions: u64,
        find_knee: bool,
        resume: bool,
    ) -> Result<Self> {
        in_range(repetitions, 1..=1000).map_err(|error| error.within("--repetitions"))?;
        let axes = options.axes(words)?;
        if find_knee && axes.cost_lengths() == [1; 3] {
            return Err(Error::input(
                "--find-knee needs several --cpus, --queues or --queue-depth",
            ));
        }
        Ok(Self { options, axes, repetitions, find_knee, resume })
    }
}
