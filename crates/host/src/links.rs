//! This host's network links: what each has carried, and how much it can carry.

use crate::procfs;
use crate::traffic::Bytes;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const INTERFACES: &str = "/sys/class/net";
const RDMA_ADAPTERS: &str = "/sys/class/infiniband";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Link {
    Interface(String),
    /// The folder of an RDMA port, whose traffic bypasses the interfaces' counters.
    RdmaPort(PathBuf),
}

/// A rate that a link cannot exceed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    pub bits_per_second: f64,
    /// True if traffic control sets it, and false if it is the link's speed.
    pub is_shaped: bool,
}

/// The bytes that each link of this network namespace has received and sent, the loopback's too.
pub fn traffic() -> Option<Vec<(Link, Bytes)>> {
    let mut all = parse_interfaces(&procfs::text("/proc/self/net/dev")?, is_stacked);
    all.extend(rdma_traffic(RDMA_ADAPTERS.as_ref()));
    Some(all)
}

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = std::fs::DirEntry> {
    std::fs::read_dir(folder).into_iter().flatten().flatten()
}

/// A bond, bridge or VLAN counts the bytes of the interfaces below it a second time.
fn is_stacked(interface: &str) -> bool {
    entries(Path::new(INTERFACES).join(interface))
        .any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"lower_"))
}

fn parse_interfaces(text: &str, is_left_out: impl Fn(&str) -> bool) -> Vec<(Link, Bytes)> {
    let row = |line: &str| {
        let (name, counts) = line.split_once(':').filter(|row| !is_left_out(row.0.trim()))?;
        let counts = procfs::numbers(counts);
        let bytes = Bytes { read: *counts.first()?, written: *counts.get(8)? };
        Some((Link::Interface(name.trim().into()), bytes))
    };
    text.lines().filter_map(row).collect()
}

fn rdma_traffic(adapters: &Path) -> Vec<(Link, Bytes)> {
    let ports = entries(adapters).flat_map(|adapter| entries(adapter.path().join("ports")));
    let of_port = |port: PathBuf| {
        let count = |name: &str| procfs::number(port.join(name));
        // InfiniBand and RoCE count in words of four bytes.
        let infiniband = || {
            let read = count("counters/port_rcv_data")? * 4;
            Some(Bytes { read, written: count("counters/port_xmit_data")? * 4 })
        };
        let efa = || {
            let read = count("hw_counters/rx_bytes")?;
            Some(Bytes { read, written: count("hw_counters/tx_bytes")? })
        };
        let bytes = infiniband().or_else(efa)?;
        Some((Link::RdmaPort(port), bytes))
    };
    ports.filter_map(|port| of_port(port.path())).collect()
}

impl Link {
    /// Such as `eth0` or `mlx5_0/1`.
    pub fn name(&self) -> String {
        match self {
            Self::Interface(name) => name.clone(),
            Self::RdmaPort(folder) => {
                let within = folder.strip_prefix(RDMA_ADAPTERS).unwrap_or(folder);
                within.to_string_lossy().replace("/ports/", "/")
            }
        }
    }

    /// Its speed and the rates of its shapers, as far as they are known. This runs `tc`.
    pub fn capacities(&self) -> Vec<Capacity> {
        let speed =
            self.speed().map(|bits_per_second| Capacity { bits_per_second, is_shaped: false });
        let Self::Interface(name) = self else { return speed.into_iter().collect() };
        let shown = ["qdisc", "class"].map(|kind| run_tc(&[kind, "show", "dev", name]));
        let rates = shown.iter().flatten().flat_map(|text| parse_shapers(text));
        rates
            .map(|bits_per_second| Capacity { bits_per_second, is_shaped: true })
            .chain(speed)
            .collect()
    }

    fn speed(&self) -> Option<f64> {
        match self {
            Self::Interface(name) => {
                let folder = Path::new(INTERFACES).join(name);
                // A virtual interface states a speed that does not bind it.
                folder.join("device").exists().then_some(())?;
                Some(procfs::number(folder.join("speed"))? as f64 * 1e6)
            }
            // The file reads like `100 Gb/sec (4X EDR)`.
            Self::RdmaPort(folder) => {
                let text = procfs::text(folder.join("rate"))?;
                Some(text.split_once(" Gb/sec")?.0.parse::<f64>().ok()? * 1e9)
            }
        }
    }
}

fn run_tc(arguments: &[&str]) -> Option<String> {
    // Anyone may list the shapers, but an ordinary user's PATH often lacks the program's folder.
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default());
    let output = Command::new("tc").args(arguments).env("PATH", path).stdin(Stdio::null()).output();
    String::from_utf8(output.ok()?.stdout).ok()
}

/// A class of HTB may borrow up to its `ceil`. TBF and netem state a `rate`, and CAKE a `bandwidth`.
fn parse_shapers(text: &str) -> impl Iterator<Item = f64> {
    text.lines().filter_map(|line| {
        let after = |key| line.split_whitespace().skip_while(|&word| word != key).nth(1);
        let rate =
            ["ceil", "rate", "bandwidth"].into_iter().find_map(after)?.strip_suffix("bit")?;
        let digits = rate.trim_end_matches(['K', 'M', 'G', 'T']);
        let power = ["", "K", "M", "G", "T"].iter().position(|&it| it == &rate[digits.len()..])?;
        Some(digits.parse::<f64>().ok()? * 1000f64.powi(power as i32))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::traffic::tests::folder_with;

    #[test]
    fn infiniband_counts_words_and_efa_bytes() {
        let adapters = folder_with(&[
            ("mlx5_0/ports/1/counters/port_rcv_data", "10\n"),
            ("mlx5_0/ports/1/counters/port_xmit_data", "20\n"),
            ("mlx5_0/ports/1/rate", "2.5 Gb/sec (1X SDR)\n"),
            ("rdmap0/ports/1/hw_counters/rx_bytes", "1\n"),
            ("rdmap0/ports/1/hw_counters/tx_bytes", "2\n"),
        ]);
        let ports = rdma_traffic(adapters.path());
        assert_eq!(ports.iter().map(|port| port.1).sum::<Bytes>(), Bytes { read: 41, written: 82 });
        assert_eq!(ports.iter().filter_map(|port| port.0.speed()).collect::<Vec<_>>(), [2.5e9]);
    }

    #[test]
    fn a_bond_is_not_counted_beside_its_members() {
        let text = "Inter-| Receive\n face |bytes\n  eth0: 100 0 0 0 0 0 0 0 7 0\n bond0: 100 0 0 0 0 0 0 0 7 0\n";
        let due = (Link::Interface("eth0".into()), Bytes { read: 100, written: 7 });
        assert_eq!(parse_interfaces(text, |name| name == "bond0"), [due]);
    }

    #[test]
    fn shapers_are_read_in_bits() {
        let text = "qdisc noqueue 0: root refcnt 2\n\
                    qdisc tbf 8001: root refcnt 2 rate 400Mbit burst 256Kb lat 1.3s\n\
                    class htb 1:1 root prio 0 rate 8Kbit ceil 25Gbit burst 1600b cburst 0b\n\
                    qdisc cake 8002: root refcnt 2 bandwidth unlimited diffserv3\n";
        assert_eq!(parse_shapers(text).collect::<Vec<_>>(), [400e6, 25e9]);
    }
}
