//! The client hosts of a run, and how accelerators or ranks are shared among them.

use crate::names::named;
use crate::syntax;
use feedbench_core::units::{parse_count, show_count, show_plural};
use feedbench_core::{Error, Result};
use serde::Serialize;
use std::collections::HashMap;
use std::ops::Range;

pub const MOST_HOSTS: usize = 16_384;
const MOST_ON_A_HOST: u64 = 1 << 20;
const LONGEST_PATTERN_BYTES: usize = 4096;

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
    /// The count is a scheduler's number of slots, often of cores, and so only the most.
    pub is_capacity: bool,
}

impl Named {
    fn is_exact(&self) -> bool {
        self.count.is_some() && !self.is_capacity
    }
}

fn too_many() -> Error {
    Error::input(format!("name at most {} hosts", show_count(MOST_HOSTS as u64)))
}

/// Expands Slurm's ranges, as in `rack[1-2]n[01-04,07]`.
fn expand(pattern: &str) -> Result<Vec<String>> {
    let malformed = || Error::input(format!("write the range in '{pattern}' like node[01-04,07]"));
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((before, inside)) = rest.split_once('[') {
        let (ranges, after) = inside.split_once(']').ok_or_else(malformed)?;
        let mut numbers = Vec::new();
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let ends = low.parse::<u32>().ok().zip(high.parse::<u32>().ok());
            let (first, last) = ends.filter(|(first, last)| first <= last).ok_or_else(malformed)?;
            if (numbers.len() + (last - first) as usize + 1) * names.len() > MOST_HOSTS {
                return Err(too_many());
            }
            numbers.extend(
                (first..=last).map(|number| format!("{number:0width$}", width = low.len())),
            );
        }
        let longer = |name| numbers.iter().map(move |number| format!("{name}{before}{number}"));
        names = names.iter().flat_map(longer).collect();
        rest = after;
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

/// From `name`, `name:4` or `name slots=4`, where the name may hold ranges.
fn parse_entry(entry: &str) -> Result<Vec<Named>> {
    let mut words = entry.split_whitespace();
    let first = words.next().unwrap_or_default();
    let (pattern, mut count) = first.split_once(':').map_or((first, None), |(a, b)| (a, Some(b)));
    let mut is_capacity = false;
    for word in words {
        match word.split_once('=') {
            Some(("slots", slots)) if count.is_none() => (count, is_capacity) = (Some(slots), true),
            // MPICH's `ifhn` names the interface for its own messages, which carry no data here.
            Some(("max_slots" | "max-slots" | "ifhn", _)) => {}
            _ => {
                return Err(Error::input(format!(
                    "write '{entry}' as NAME, NAME:4 or NAME slots=4"
                )));
            }
        }
    }
    if pattern.is_empty() {
        return Err(Error::input("a host's name is empty"));
    }
    if pattern.len() > LONGEST_PATTERN_BYTES {
        return Err(Error::input(format!("'{pattern:.40}…' is too long for a host's name")));
    }
    let number = |text: &str| {
        parse_count(text).ok().filter(|count| (1..=MOST_ON_A_HOST).contains(count)).ok_or_else(
            || Error::input(format!("'{entry}' needs a count that is a whole number from 1")),
        )
    };
    let count = count.map(number).transpose()?;
    let named = |name: String| {
        // A name goes to mpirun and on to ssh, which must not take it for an option.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_plain) {
            return Err(Error::input(format!(
                "'{name}' is not a host name; set a user in ~/.ssh/config"
            )));
        }
        Ok(Named { name, count, is_capacity })
    };
    expand(pattern)?.into_iter().map(named).collect()
}

/// Schedulers such as PBS and LSF repeat a name once for each of its slots.
fn merge(entries: impl Iterator<Item = Result<Vec<Named>>>) -> Result<Vec<Named>> {
    let mut hosts: Vec<Named> = Vec::new();
    let mut places = HashMap::new();
    let mut names_read = 0;
    for entry in entries {
        for host in entry? {
            let place = *places.entry(host.name.to_lowercase()).or_insert(hosts.len());
            match hosts.get_mut(place) {
                None => hosts.push(host),
                Some(known) if known.is_exact() || host.is_exact() => {
                    return Err(Error::input(format!(
                        "{} is named twice; give it one count",
                        host.name
                    )));
                }
                Some(known) => {
                    known.count = Some(known.count.unwrap_or(1) + host.count.unwrap_or(1));
                    known.is_capacity = true;
                }
            }
            names_read += 1;
            if hosts.len() > MOST_HOSTS || names_read > MOST_ON_A_HOST {
                return Err(too_many());
            }
        }
    }
    if hosts.is_empty() { Err(Error::input("it names no host")) } else { Ok(hosts) }
}

/// From the words of `--hosts`.
pub fn from_list(words: &[String]) -> Result<Vec<Named>> {
    let mut is_in_range = false;
    let mut ends_entry = |c: char| {
        is_in_range = c == '[' || is_in_range && c != ']';
        c == ',' && !is_in_range
    };
    let mut entries = Vec::new();
    words.iter().for_each(|word| entries.extend(word.trim_end_matches(',').split(&mut ends_entry)));
    merge(entries.into_iter().map(parse_entry))
}

pub fn from_file(bytes: &[u8]) -> Result<Vec<Named>> {
    syntax::check_size(bytes)?;
    let text = syntax::decode(bytes)?;
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or("").trim());
    let entries = lines.zip(1..).filter(|(line, _)| !line.is_empty());
    merge(
        entries.map(|(line, number)| {
            parse_entry(line).map_err(|e| e.within(format!("line {number}")))
        }),
    )
}

/// Where the hosts have more slots than a run needs, they share it evenly and keep no count.
pub fn fit_to_slots(hosts: &mut [Named], total: u64) {
    if hosts.iter().map(|host| host.count.unwrap_or(1)).sum::<u64>() > total {
        hosts.iter_mut().filter(|host| host.is_capacity).for_each(|host| host.count = None);
    }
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
        assert_eq!(from_file(file.as_bytes()), from_list(&["a,".into(), "b:4,c,C".into()]));
        assert!(from_file(b"a\nb 4").unwrap_err().to_string().starts_with("line 2"));
    }

    #[test]
    fn lists_as_schedulers_write_them_are_read() {
        let shown = |hosts: &[Named]| {
            let each =
                hosts.iter().map(|host| format!("{}:{}", host.name, host.count.unwrap_or(0)));
            each.collect::<Vec<_>>().join(" ")
        };
        let ranges = from_list(&["gpu[08-10,7]:2,r[1-2]n[1].lab".into()]).unwrap();
        assert_eq!(shown(&ranges), "gpu08:2 gpu09:2 gpu10:2 gpu7:2 r1n1.lab:0 r2n1.lab:0");
        for (file, total, due) in [
            ("a\na\nb\nb", 4, "a:2 b:2"),
            ("a slots=48\nb slots=48", 4, "a:0 b:0"),
            ("a slots=1\nb slots=3", 4, "a:1 b:3"),
            ("a:3 ifhn=a-ib\nb:3", 4, "a:3 b:3"),
        ] {
            let mut hosts = from_file(file.as_bytes()).unwrap();
            fit_to_slots(&mut hosts, total);
            assert_eq!(shown(&hosts), due);
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for list in [
            "",
            "a,,b",
            "a:2,A",
            "a:0",
            "a:x",
            "a:",
            "-oProxyCommand=x",
            "a;b",
            "n[3-1]",
            "n[1",
            "n[]",
            "n[0-999]m[0-999]",
        ] {
            assert!(from_list(&[list.into()]).is_err(), "{list}");
        }
    }
}
