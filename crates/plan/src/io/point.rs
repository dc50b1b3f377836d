//! One setting of raw I/O: what a run measures, and what a sweep varies.

use crate::names::named;
use feedbench_core::units::{parse_number, show_plural, show_size};
use feedbench_core::{Error, Result};
use serde::{Deserialize, Serialize, Serializer};
use std::fmt;
use std::str::FromStr;

named!("pattern", Pattern {
    RandomRead = "randread",
    Read = "read",
    RandomWrite = "randwrite",
    Write = "write",
    RandomMix = "randrw",
});

impl Pattern {
    pub fn is_random(self) -> bool {
        !matches!(self, Self::Read | Self::Write)
    }

    /// `mixed` is that of `randrw`.
    pub fn read_percent(self, mixed: u64) -> u64 {
        match self {
            Self::RandomRead | Self::Read => 100,
            Self::RandomWrite | Self::Write => 0,
            Self::RandomMix => mixed,
        }
    }
}

named!("engine", Engine {
    /// Replaced by one that suits the targets, before anything is measured.
    Auto = "auto",
    Null = "null",
    Psync = "psync",
    Uring = "io-uring",
    UringPolled = "io-uring-polled",
    Passthrough = "passthrough",
    PassthroughPolled = "passthrough-polled",
    Userspace = "userspace",
    Fio = "fio",
    Bdevperf = "bdevperf",
    SpdkPerf = "spdk_nvme_perf",
    XnvmeSpdk = "xnvmeperf-spdk",
    XnvmeUpcie = "xnvmeperf-upcie",
    XnvmeCuda = "xnvmeperf-upcie-cuda",
    XnvmeHip = "xnvmeperf-upcie-hip",
    XnvmeCudaRun = "xnvmeperf-cuda-run",
    GdsioDirect = "gdsio-direct",
    GdsioCpu = "gdsio-cpu",
    GdsioViaCpu = "gdsio-via-cpu",
    GdsioViaCpuAsync = "gdsio-via-cpu-async",
    GdsioPageCache = "gdsio-page-cache",
    GdsioDirectAsync = "gdsio-direct-async",
    GdsioBatch = "gdsio-batch",
    GdsioBatchStream = "gdsio-batch-stream",
});

/// The way by which an engine reaches a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Nothing,
    /// A file or a block device.
    Kernel,
    Namespace,
    Controller,
}

impl Engine {
    /// gdsio's number for it.
    pub fn transfer_type(self) -> Option<u8> {
        match self {
            Self::GdsioDirect => Some(0),
            Self::GdsioCpu => Some(1),
            Self::GdsioViaCpu => Some(2),
            Self::GdsioViaCpuAsync => Some(3),
            Self::GdsioPageCache => Some(4),
            Self::GdsioDirectAsync => Some(5),
            Self::GdsioBatch => Some(6),
            Self::GdsioBatchStream => Some(7),
            _ => None,
        }
    }

    /// The outside program that it is.
    pub fn program(self) -> Option<&'static str> {
        match self {
            Self::Fio | Self::Bdevperf | Self::SpdkPerf => Some(self.name()),
            _ if self.transfer_type().is_some() => Some("gdsio"),
            _ => self.name().starts_with("xnvmeperf").then_some("xnvmeperf"),
        }
    }

    pub fn reach(self) -> Reach {
        match self {
            Self::Null => Reach::Nothing,
            Self::Auto | Self::Psync | Self::Uring | Self::UringPolled | Self::Fio => Reach::Kernel,
            Self::Passthrough | Self::PassthroughPolled => Reach::Namespace,
            _ if self.transfer_type().is_some() => Reach::Kernel,
            _ => Reach::Controller,
        }
    }

    pub fn polls_in_kernel(self) -> bool {
        matches!(self, Self::UringPolled | Self::PassthroughPolled)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frequency {
    Governor(String),
    Kilohertz(u64),
}

impl FromStr for Frequency {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_lowercase()) {
            return Ok(Self::Governor(text));
        }
        let gigahertz = parse_number(text.trim_end_matches("ghz")).ok();
        let fit = gigahertz.filter(|gigahertz| (0.1..=20.0).contains(gigahertz));
        fit.map(|gigahertz| Self::Kilohertz((gigahertz * 1e6).round() as u64)).ok_or_else(|| {
            Error::input(format!(
                "'{text}' is neither a governor, such as performance, nor a frequency in GHz, such as 3.0"
            ))
        })
    }
}

impl fmt::Display for Frequency {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Governor(name) => name.fmt(out),
            Self::Kilohertz(kilohertz) => write!(out, "{} GHz", *kilohertz as f64 / 1e6),
        }
    }
}

impl<'de> Deserialize<'de> for Frequency {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl Serialize for Frequency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// `None` leaves a setting as the host has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    pub engine: Engine,
    pub pattern: Pattern,
    pub block_bytes: u64,
    /// Of each queue.
    pub queue_depth: u64,
    /// For each device; `None` is as few as give each processor one.
    pub queues: Option<u64>,
    /// Hardware threads.
    pub cpus: u64,
    /// The first so many targets.
    pub devices: u64,
    pub frequency: Option<Frequency>,
    pub turbo: Option<bool>,
    pub smt: Option<bool>,
    /// Whether the threads are packed onto cores, or have a core each.
    pub siblings: Option<bool>,
    /// The processors that it leaves free are kept busy.
    pub stress: bool,
}

impl Point {
    pub fn all_queues(&self) -> u64 {
        // xnvmeperf gives each device as many as the others.
        let is_even = self.engine.program() == Some("xnvmeperf");
        let each = self.queues.or(is_even.then(|| self.cpus.div_ceil(self.devices)));
        each.map_or(self.devices.max(self.cpus), |each| each * self.devices)
    }

    pub fn in_flight(&self) -> u64 {
        self.all_queues() * self.queue_depth
    }

    /// Why these settings cannot go together, if they cannot.
    pub fn contradiction(&self) -> Option<&'static str> {
        if self.siblings == Some(true) && self.smt == Some(false) {
            return Some("sibling threads need SMT");
        }
        if self.engine == Engine::Bdevperf && self.cpus > self.devices {
            return Some("bdevperf gives a device only one processor");
        }
        if self.engine == Engine::XnvmeCudaRun && self.cpus > 1 {
            return Some("when the GPU submits, more processors have nothing to do");
        }
        if self.engine.transfer_type().is_some()
            && (self.devices > 1 || self.queues.is_some_and(|queues| queues > 1) || self.cpus > 1)
        {
            return Some("gdsio takes one target, and its depth alone sets its threads");
        }
        (self.all_queues() < self.cpus).then_some("each processor needs a queue")
    }
}

impl fmt::Display for Point {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = show_size(self.block_bytes as f64);
        let cpus = show_plural(self.cpus, "CPU");
        let [pattern, engine] = [self.pattern.name(), self.engine.name()];
        write!(out, "{engine}, {pattern} of {size} at depth {}, {cpus}", self.queue_depth)?;
        write!(out, ", {}", show_plural(self.devices, "device"))?;
        self.queues
            .map_or(Ok(()), |count| write!(out, ", {} each", show_plural(count, "queue")))?;
        self.frequency.iter().try_for_each(|frequency| write!(out, ", {frequency}"))?;
        let stress = self.stress.then_some(true);
        [("turbo", self.turbo), ("SMT", self.smt), ("siblings", self.siblings), ("stress", stress)]
            .into_iter()
            .filter_map(|(name, switch)| Some((name, switch?)))
            .try_for_each(|(name, on)| write!(out, ", {}{name}", if on { "" } else { "no " }))
    }
}
