//! Outside programs as engines: their command lines and their output. Internal: no stable API.

pub mod dcgmi;
pub mod filperf;
mod fio;
mod gdsio;
pub mod nvbandwidth;
mod spdk;
mod table;
mod xnvme;

use feedbench_core::{Error, Result};
use feedbench_plan::io::{Engine, Options, Point};

/// One measurement, as a program is to make it.
pub struct Order<'a> {
    pub options: &'a Options,
    pub point: &'a Point,
    /// Paths or PCI addresses, and the bytes to use of each.
    pub targets: Vec<(String, u64)>,
    pub cpus: &'a [usize],
    /// CUDA's number for the GPU, for the programs that take one.
    pub gpu: u32,
}

/// `CONFIG` in an argument stands for a file that holds `config`.
#[derive(Debug, Default)]
pub struct Invocation {
    pub arguments: Vec<String>,
    pub config: Option<String>,
}

pub const CONFIG: &str = "CONFIG";

/// What a program reported. `None` is what it does not tell.
#[derive(Debug, Default, PartialEq)]
pub struct Figures {
    pub iops: f64,
    /// The writes among those. A program that tells them makes its requests through the kernel.
    pub write_iops: Option<f64>,
    pub latency_mean_seconds: Option<f64>,
    pub latency_p50_seconds: Option<f64>,
    pub latency_p99_seconds: Option<f64>,
    /// While it measured.
    pub cpu_cores: Option<f64>,
    /// In the order of the targets.
    pub iops_of_targets: Vec<f64>,
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

impl Order<'_> {
    /// Refuses what the program would round, ignore or do otherwise.
    pub fn invocation(&self) -> Result<Invocation> {
        let invocation = match self.point.engine {
            Engine::Fio => Ok(fio::invocation(self)),
            Engine::Bdevperf => spdk::bdevperf(self),
            Engine::SpdkPerf => spdk::perf(self),
            engine if engine.transfer_type().is_some() => gdsio::invocation(self),
            _ => xnvme::invocation(self),
        };
        invocation.map_err(|error| error.within(self.point.engine.name()))
    }

    /// Fails unless the output is whole, adds up, and shows no failed request.
    pub fn parse(&self, output: &str) -> Result<Figures> {
        let figures = match self.point.engine {
            Engine::Fio => fio::parse(self, output),
            Engine::Bdevperf => spdk::parse_bdevperf(self, output),
            Engine::SpdkPerf => spdk::parse_perf(self, output),
            engine if engine.transfer_type().is_some() => gdsio::parse(self, output),
            _ => xnvme::parse(self, output),
        };
        figures.map_err(|why| Error::failed(format!("{}'s output {why}", self.point.engine.name())))
    }

    fn cpu_mask(&self) -> String {
        let digit = |place: usize| {
            let bits = self.cpus.iter().filter(|&cpu| cpu / 4 == place).map(|cpu| 1 << (cpu % 4));
            format!("{:x}", bits.sum::<u8>())
        };
        let highest = self.cpus.iter().max().map_or(0, |cpu| cpu / 4);
        (0..=highest).rev().map(digit).fold("0x".into(), |mask, digit| mask + &digit)
    }

    /// For the programs that know only whole seconds and whole devices.
    fn whole_seconds(&self) -> Result<u64> {
        if self.options.seconds.fract() != 0.0 {
            return Err(Error::input("it takes a --duration of whole seconds"));
        }
        if self.options.targets.size_bytes.is_some() {
            return Err(Error::input("it takes no --size"));
        }
        Ok(self.options.seconds as u64)
    }
}

#[cfg(test)]
mod tests;
