//! Runs the two sides in turn, costs them alike, and prints their ratios.

use feedbench_core::stats;
use feedbench_core::units::{GIB, show_number};
use feedbench_host::{memory, usage};
use feedbench_testkit::{Feedbench, run_tool};
use serde_json::Value;
use std::process::Command;

const DEFAULT_ROUNDS: usize = 7;

/// One side's turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct Turn {
    pub bytes_per_second: f64,
    /// Of the whole process, as the kernel reports it to the parent.
    pub cpu_seconds: f64,
    pub host_cpu_seconds: f64,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

impl Target {
    pub fn verdict(self, value: f64) -> String {
        let word = |met| if met { "met" } else { "MISSED" };
        match self {
            Self::AtLeast(bound) => format!("target >= {bound}: {}", word(value >= bound)),
            Self::AtMost(bound) => format!("target <= {bound}: {}", word(value <= bound)),
            Self::None => String::new(),
        }
    }
}

pub struct Rig {
    pub feedbench: Feedbench,
    pub rounds: usize,
}

/// Costs `work`, which runs a program and returns its rate.
pub fn costed(work: impl FnOnce() -> f64) -> Turn {
    let host = || usage::host_cpu_seconds().unwrap();
    let children_before = usage::children_cpu_seconds().unwrap();
    let host_before = host();
    let bytes_per_second = work();
    let cpu_seconds = usage::children_cpu_seconds().unwrap() - children_before;
    Turn { bytes_per_second, cpu_seconds, host_cpu_seconds: host() - host_before }
}

/// `FEEDBENCH` names another build, such as an earlier one to compare with.
pub fn program() -> String {
    std::env::var("FEEDBENCH").unwrap_or(env!("CARGO_BIN_EXE_feedbench").into())
}

pub fn make_cold() {
    rustix::fs::sync();
    memory::drop_caches().expect("cold benchmarks need root, to drop the caches");
}

/// A virtual machine may hand idle memory back to its host, and whichever side touches it next pays
/// seconds for that. Using and freeing it just before a turn spares both sides.
pub fn warm_memory(bytes: u64) {
    let count = (warmable(bytes) >> 30) as usize;
    drop(feedbench_io::BufferPool::new(count, 1 << 30).unwrap());
}

pub fn warmable(bytes: u64) -> u64 {
    bytes.min(memory::available_bytes().unwrap_or(0) / 2)
}

impl Rig {
    pub fn new(folder: &str) -> Self {
        let rounds = std::env::var("ROUNDS").map_or(DEFAULT_ROUNDS, |text| text.parse().unwrap());
        let folder = std::path::absolute(folder).unwrap();
        Self { feedbench: Feedbench::new(program(), folder), rounds }
    }

    /// Runs fio in the working folder, and returns the report of its jobs as one group.
    pub fn fio(&self, arguments: &str) -> Value {
        self.fio_groups(arguments)[0].clone()
    }

    pub fn fio_groups(&self, arguments: &str) -> Value {
        let mut fio = Command::new("fio");
        // Huge pages for its buffers, as ours have.
        fio.env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
        fio.args(["--output-format=json", "--group_reporting", "--name=peer"]);
        let text =
            run_tool(fio.args(arguments.split_whitespace()).current_dir(self.feedbench.path("")));
        let report: Value = serde_json::from_str(&text[text.find('{').unwrap()..]).unwrap();
        report["jobs"].clone()
    }

    /// The sides swap places every round, so that neither always follows the other.
    pub fn in_turns<T>(
        &self,
        mut ours: impl FnMut() -> T,
        mut peer: impl FnMut() -> T,
    ) -> Vec<(T, T)> {
        let round = |round: usize| {
            if round.is_multiple_of(2) {
                (ours(), peer())
            } else {
                let first = peer();
                (ours(), first)
            }
        };
        (0..self.rounds).map(round).collect()
    }
}

pub fn print_figure(label: &str, value: f64, target: Target) {
    println!("  {label:<14} {value:>8.2}   {}", target.verdict(value));
}

/// Prints the medians of both sides, and the median and range of the rounds' ratios.
pub fn print_ratio(label: &str, pairs: impl Iterator<Item = (f64, f64)>, target: Target) {
    let (ours, peer): (Vec<f64>, Vec<f64>) = pairs.unzip();
    let ratios: Vec<f64> = ours.iter().zip(&peer).map(|(ours, peer)| ours / peer).collect();
    let [ours, peer, ratio] = [&ours, &peer, &ratios].map(|values| stats::median(values).unwrap());
    let [least, most] = [stats::min(&ratios), stats::max(&ratios)].map(Option::unwrap);
    println!(
        "  {label:<14} feedbench {:>7}   peer {:>7}   ratio {ratio:.2} ({least:.2} to {most:.2})   {}",
        show_number(ours),
        show_number(peer),
        target.verdict(ratio)
    );
}

pub fn print_turns(title: &str, turns: &[(Turn, Turn)], rate: Target, cpu: Target) {
    println!("{title}");
    let pairs = |figure: fn(&Turn) -> f64| turns.iter().map(move |(a, b)| (figure(a), figure(b)));
    print_ratio("GiB/s", pairs(|turn| turn.bytes_per_second / GIB as f64), rate);
    print_ratio("CPU-s", pairs(|turn| turn.cpu_seconds), cpu);
    print_ratio("host CPU-s", pairs(|turn| turn.host_cpu_seconds), Target::None);
}
