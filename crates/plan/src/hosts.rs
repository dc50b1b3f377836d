//! The client hosts of a run, and how accelerators or ranks are shared among them.

use crate::names::named;
use crate::syntax;
use feedbench_core::units::{parse_count, show_count, show_plural};
use feedbench_core::{Error, Result};
use serde::Serialize;
use std::collections::HashSet;
use std::ops::Range;

pub const MOST_HOSTS: usize = 16_384;
const MOST_ON_A_HOST: u64 = 1 << 20;

named!("storage scope", #[derive(Default)] Scope {
    /// All hosts see the same files.
    #[default]
    Shared = "shared",
    Local = "local",
});

/// A host as the user named it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    pub name: String,
    pub count: Option<u64>,
}

/// From `name`, `name:4` or `name slots=4`.
fn parse_entry(entry: &str) -> Result<Named> {
    let mut words = entry.split_whitespace();
    let first = words.next().unwrap_or_default();
    let (name, mut count) = first.split_once(':').map_or((first, None), |(a, b)| (a, Some(b)));
    for word in words {
        match word.split_once('=') {
            Some(("slots", slots)) if count.is_none() => count = Some(slots),
            Some(("max_slots" | "max-slots", _)) => {}
            _ => {
                return Err(Error::input(format!(
                    "write '{entry}' as NAME, NAME:4 or NAME slots=4"
                )));
            }
        }
    }
    if name.is_empty() {
        return Err(Error::input("a host's name is empty"));
    }
    // A name goes to mpirun and on to ssh, which must not take it for an option.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_plain) {
        return Err(Error::input(format!(
            "'{name}' is no host's name; `scontrol show hostnames` expands a range, and ~/.ssh/config takes a user"
        )));
    }
    let number = |text: &str| {
        parse_count(text).ok().filter(|count| (1..=MOST_ON_A_HOST).contains(count)).ok_or_else(
            || Error::input(format!("'{entry}' needs a count that is a whole number from 1")),
        )
    };
    Ok(Named { name: name.into(), count: count.map(number).transpose()? })
}

fn check_list(hosts: Vec<Named>) -> Result<Vec<Named>> {
    if hosts.is_empty() {
        return Err(Error::input("it names no host"));
    }
    if hosts.len() > MOST_HOSTS {
        return Err(Error::input(format!("name at most {} hosts", show_count(MOST_HOSTS as u64))));
    }
    let mut seen = HashSet::new();
    if let Some(Named { name, .. }) =
        hosts.iter().find(|host| !seen.insert(host.name.to_lowercase()))
    {
        return Err(Error::input(format!(
            "{name} is named twice; one process serves a host, so write {name}:2 for two accelerators"
        )));
    }
    Ok(hosts)
}

/// From the words of `--hosts`.
pub fn from_list(words: &[String]) -> Result<Vec<Named>> {
    let entries = words.iter().flat_map(|word| word.trim_end_matches(',').split(','));
    entries.map(parse_entry).collect::<Result<_>>().and_then(check_list)
}

pub fn from_file(bytes: &[u8]) -> Result<Vec<Named>> {
    syntax::check_size(bytes)?;
    let text = syntax::decode(bytes)?;
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or("").trim());
    let entries = lines.zip(1..).filter(|(line, _)| !line.is_empty());
    let parse = |(line, number)| parse_entry(line).map_err(|e| e.within(format!("line {number}")));
    entries.map(parse).collect::<Result<_>>().and_then(check_list)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hosts {
    /// For each host, the accelerators or ranks that the user gave it.
    pub counts: Vec<Option<u64>>,
    pub storage_scope: Scope,
}

impl Default for Hosts {
    fn default() -> Self {
        Self { counts: vec![None], storage_scope: Scope::Shared }
    }
}

impl Hosts {
    pub fn count(&self) -> usize {
        self.counts.len()
    }

    /// The least that gives every host its count, or one.
    pub fn least_total(&self) -> u64 {
        self.counts.iter().map(|count| count.unwrap_or(1)).sum()
    }

    /// Fails unless every host gets at least one of `total`, and those with a count get that.
    pub fn check(&self, total: u64, noun: &str) -> Result<()> {
        let least = self.least_total();
        let is_fixed = self.counts.iter().all(Option::is_some);
        let [total_shown, least_shown] = [total, least].map(|count| show_plural(count, noun));
        if is_fixed && total != least {
            return Err(Error::input(format!(
                "the hosts' counts add up to {least_shown}, and the run has {total_shown}"
            )));
        }
        if total < least {
            let hosts = show_plural(self.count() as u64, "host");
            return Err(Error::input(format!(
                "{hosts} need at least {least_shown}, and the run has {total_shown}"
            )));
        }
        Ok(())
    }

    /// Each host's block of `0..total`. What the counts leave is shared evenly, and the first
    /// hosts take the remainder.
    pub fn split(&self, total: u64) -> Vec<Range<u64>> {
        let mut left = total.saturating_sub(self.counts.iter().flatten().sum());
        let mut sharing = self.counts.iter().filter(|count| count.is_none()).count() as u64;
        let mut end = 0;
        let block = |count: &Option<u64>| {
            let count = count.unwrap_or_else(|| {
                let share = left.div_ceil(sharing);
                left -= share;
                sharing -= 1;
                share
            });
            end += count;
            end - count..end
        };
        self.counts.iter().map(block).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(list: &str) -> Hosts {
        let counts = from_list(&[list.into()]).unwrap().iter().map(|host| host.count).collect();
        Hosts { counts, ..Hosts::default() }
    }

    #[test]
    fn counts_are_kept_and_the_rest_is_shared() {
        assert_eq!(hosts("a,b,c").split(7), [0..3, 3..5, 5..7]);
        assert_eq!(hosts("a,b:4,c").split(7), [0..2, 2..6, 6..7]);
        assert_eq!(hosts("a,b,c").split(1), [0..1, 1..1, 1..1]);
        assert!(hosts("a,b:4").check(5, "rank").is_ok());
        assert!(hosts("a,b:4").check(4, "rank").is_err());
        assert!(hosts("a:1,b:4").check(6, "rank").is_err());
    }

    #[test]
    fn host_files_of_both_launchers_read_alike() {
        let file = "\u{feff}# rack 1\r\na\r\n\r\n b:4 # new\r\nc\tslots=2 max_slots=9";
        assert_eq!(from_file(file.as_bytes()), from_list(&["a,".into(), "b:4,c:2".into()]));
        assert!(from_file(b"a\nb 4").unwrap_err().to_string().starts_with("line 2"));
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for list in ["", "a,,b", "a,A", "a:0", "a:x", "a:", "-oProxyCommand=x", "a;b", "n[1-3]"] {
            assert!(from_list(&[list.into()]).is_err(), "{list}");
        }
    }
}
