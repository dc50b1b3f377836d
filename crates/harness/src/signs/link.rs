//! Judges the network by a link's speed or shaper against its counters.

use feedbench_core::units::{MIB, show_number};
use feedbench_host::links::{self, Capacity, Link};
use feedbench_host::traffic::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{LazyLock, Mutex};

/// Protocols leave gaps, so a link that carries this share of its rate is full.
const FULL: f64 = 0.85;
/// A shaper lets a burst through. A link that carries more than this is not bound by that rate.
const MOST_WITH_BURSTS: f64 = 1.15;
/// A link takes part in a remote storage's traffic if it carries this share of it, as one of
/// eight rails does, or a client that writes three replicas.
const SHARE_OF_TRAFFIC: Range<f64> = 0.1..3.5;
/// A block device is reached through a link, as by NVMe-oF, only if the link carries its bytes.
const SAME_BYTES: Range<f64> = 0.9..1.25;

/// Asking starts a program, so each link is asked once.
static CAPACITIES: LazyLock<Mutex<HashMap<Link, Vec<Capacity>>>> = LazyLock::new(Mutex::default);

/// The fullest link, of those that carried the storage's traffic and whose rate is known.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkLoad {
    name: String,
    host: String,
    capacity_bits_per_second: f64,
    is_shaped: bool,
    bits: f64,
    seconds: f64,
}

/// Drops the links whose bytes were probably another program's, given that feedbench `moved` these.
fn keep_the_storages<T>(carried: &mut Vec<(T, u64)>, moved: u64, is_remote: bool) {
    let shares = if is_remote { SHARE_OF_TRAFFIC } else { SAME_BYTES };
    carried.retain(|&(_, bytes)| shares.contains(&(bytes as f64 / moved as f64)));
    // Rails carry about as much as each other.
    let most = carried.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0);
    carried.retain(|&(_, bytes)| 2 * bytes >= most);
}

impl LinkLoad {
    /// `moved` is what this host read and wrote in the `seconds` since `at_start` was taken.
    pub(super) fn fullest(
        host: &str,
        at_start: &[(Link, Bytes)],
        moved: u64,
        is_remote: bool,
        seconds: f64,
    ) -> Option<Self> {
        let mut carried = Vec::new();
        for (link, now) in links::traffic().filter(|_| moved >= MIB)? {
            let Some((_, start)) = at_start.iter().find(|known| known.0 == link) else { continue };
            // A shaper holds only what is sent. What arrives at that same rate is taken to meet
            // its like at the link's other end.
            carried.push((link.clone(), now.read.saturating_sub(start.read)));
            carried.push((link, now.written.saturating_sub(start.written)));
        }
        keep_the_storages(&mut carried, moved, is_remote);
        let mut known = CAPACITIES.lock().ok()?;
        let mut loads = Vec::new();
        for (link, bytes) in carried {
            let capacities = known.entry(link.clone()).or_insert_with(|| link.capacities());
            loads.extend(capacities.iter().map(|capacity| Self {
                name: link.name(),
                host: host.into(),
                capacity_bits_per_second: capacity.bits_per_second,
                is_shaped: capacity.is_shaped,
                bits: 8.0 * bytes as f64,
                seconds,
            }));
        }
        loads.into_iter().filter(|load| load.share() <= MOST_WITH_BURSTS).reduce(Self::fuller)
    }

    fn share(&self) -> f64 {
        self.bits / self.seconds / self.capacity_bits_per_second
    }

    pub fn is_full(&self) -> bool {
        self.share() >= FULL
    }

    pub(crate) fn fuller(self, other: Self) -> Self {
        if other.share() > self.share() { other } else { self }
    }

    pub(crate) fn then(self, later: Self) -> Self {
        let key = |load: &Self| (load.name.clone(), load.capacity_bits_per_second);
        if key(&self) != key(&later) {
            return if later.seconds > self.seconds { later } else { self };
        }
        Self { bits: self.bits + later.bits, seconds: self.seconds + later.seconds, ..self }
    }

    /// A clause, such as "eth0 of node1 carried 390 Mbit/s, 98% of its speed of 400 Mbit/s".
    pub fn describe(&self) -> String {
        let show = |rate: f64| match rate < 1e9 {
            true => format!("{} Mbit/s", show_number(rate / 1e6)),
            false => format!("{} Gbit/s", show_number(rate / 1e9)),
        };
        format!(
            "{} of {} carried {}, {:.0}% of its {} of {}",
            self.name,
            self.host,
            show(self.bits / self.seconds),
            100.0 * self.share(),
            if self.is_shaped { "shaper's rate" } else { "speed" },
            show(self.capacity_bits_per_second)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rails_count_and_another_programs_download_does_not() {
        for (mut carried, kept) in [
            (vec![("ib0", 510), ("eth0", 118)], "ib0"),
            (vec![("ib0", 260), ("ib1", 250), ("eth0", 2)], "ib0 ib1"),
            (vec![("eth0", 520), ("eth1", 9000)], "eth0"),
        ] {
            keep_the_storages(&mut carried, 500, true);
            assert_eq!(carried.iter().map(|link| link.0).collect::<Vec<_>>().join(" "), kept);
        }
    }
}
