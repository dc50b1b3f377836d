//! The values that a sweep gives each variable, and their cross product.

use super::point::{Engine, Frequency, Pattern, Point};
use crate::keys::in_range;
use feedbench_core::units::{MIB, parse_count, parse_size, parse_switch, show_count};
use feedbench_core::{Error, Result};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

pub const MOST_POINTS: u64 = 1_000_000;
const MOST_VALUES: usize = 4096;
const SIZES: RangeInclusive<u64> = 1..=256 * MIB;
const DEPTHS: RangeInclusive<u64> = 1..=16_384;
const COUNTS: RangeInclusive<u64> = 1..=1024;

/// As typed. Each word is a value, a list with commas, or for numbers a range.
#[derive(Clone, Debug, Default)]
pub struct AxisWords {
    pub engine: Vec<String>,
    pub pattern: Vec<String>,
    pub block_size: Vec<String>,
    pub queue_depth: Vec<String>,
    pub queues: Vec<String>,
    pub cpus: Vec<String>,
    pub devices: Vec<String>,
    pub frequency: Vec<String>,
    pub turbo: Vec<String>,
    pub smt: Vec<String>,
    pub siblings: Vec<String>,
    pub stress: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Axes {
    pub engine: Vec<Engine>,
    pub pattern: Vec<Pattern>,
    pub block_bytes: Vec<u64>,
    pub queue_depth: Vec<u64>,
    pub queues: Vec<Option<u64>>,
    pub cpus: Vec<u64>,
    pub devices: Vec<u64>,
    pub frequency: Vec<Option<Frequency>>,
    pub turbo: Vec<Option<bool>>,
    pub smt: Vec<Option<bool>>,
    pub siblings: Vec<Option<bool>>,
    pub stress: Vec<bool>,
}

/// Without repeats; `usual` if nothing was typed.
fn axis<T: PartialEq>(
    (flag, words): (&str, &[String]),
    usual: T,
    parse: impl Fn(&str) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let mut values = Vec::new();
    for item in words.iter().flat_map(|word| word.split(',')) {
        for value in parse(item.trim()).map_err(|error| error.within(flag))? {
            if values.len() == MOST_VALUES {
                return Err(Error::input(format!("{flag} takes at most {MOST_VALUES} values")));
            }
            values.extend((!values.contains(&value)).then_some(value));
        }
    }
    values.extend(values.is_empty().then_some(usual));
    Ok(values)
}

/// `8`; `1-8`, in steps of one unless it `doubles`; or `1-128x2`.
fn numbers(
    text: &str,
    parse: fn(&str) -> Result<u64>,
    limits: RangeInclusive<u64>,
    doubles: bool,
) -> Result<Vec<u64>> {
    let number = |text: &str| in_range(parse(text)?, limits.clone());
    let Some((first, rest)) = text.split_once('-').filter(|(first, _)| !first.is_empty()) else {
        return number(text).map(|only| vec![only]);
    };
    let (last, doubles) = rest.strip_suffix("x2").map_or((rest, doubles), |last| (last, true));
    let first = number(first)?;
    let last = number(last)?;
    let next = |&value: &u64| Some(if doubles { 2 * value } else { value + 1 });
    let all: Vec<u64> =
        std::iter::successors(Some(first), next).take_while(|&v| v <= last).collect();
    if all.last() != Some(&last) {
        let how = if doubles { "by doubling" } else { "upwards" };
        return Err(Error::input(format!("the range {text} does not reach its end {how}")));
    }
    Ok(all)
}

fn sorted<T: Ord>(mut values: Vec<T>) -> Vec<T> {
    values.sort();
    values
}

impl AxisWords {
    /// Fails if no pattern would make this share of reads.
    pub fn check_read_percent(&self, percent: u64) -> Result<()> {
        let only_patterns = Self { pattern: self.pattern.clone(), ..Self::default() };
        let patterns = only_patterns.resolve(1, 1)?.pattern;
        if patterns.iter().any(|pattern| pattern.read_percent(percent) == percent) {
            return Ok(());
        }
        Err(Error::input(format!("--read-percent {percent} needs --pattern randrw")))
    }

    /// `targets` and `cpus` are the counts that the other flags imply.
    pub fn resolve(&self, targets: u64, cpus: u64) -> Result<Axes> {
        let counts = |limits: RangeInclusive<u64>| {
            move |text: &str| numbers(text, parse_count, limits.clone(), false)
        };
        let switch = |text: &str| Ok(vec![Some(parse_switch(text)?)]);
        let sizes = |text: &str| numbers(text, parse_size, SIZES, true);
        let queues = |text: &str| Ok(counts(COUNTS)(text)?.into_iter().map(Some).collect());
        let axes = Axes {
            engine: axis(("--engine", &self.engine), Engine::Auto, |t| Ok(vec![t.parse()?]))?,
            pattern: axis(("--pattern", &self.pattern), Pattern::RandomRead, |t| {
                Ok(vec![t.parse()?])
            })?,
            block_bytes: sorted(axis(("--block-size", &self.block_size), 4096, sizes)?),
            queue_depth: sorted(axis(("--queue-depth", &self.queue_depth), 128, counts(DEPTHS))?),
            queues: sorted(axis(("--queues", &self.queues), None, queues)?),
            cpus: sorted(axis(("--cpus", &self.cpus), cpus, counts(COUNTS))?),
            devices: sorted(axis(("--devices", &self.devices), targets, counts(1..=targets))?),
            frequency: axis(("--frequency", &self.frequency), None, |t| {
                Ok(vec![Some(t.parse()?)])
            })?,
            turbo: axis(("--turbo", &self.turbo), None, switch)?,
            smt: axis(("--smt", &self.smt), None, switch)?,
            siblings: axis(("--siblings", &self.siblings), None, switch)?,
            stress: axis(("--stress", &self.stress), false, |t| Ok(vec![parse_switch(t)?]))?,
        };
        if axes.product() > MOST_POINTS {
            let most = show_count(MOST_POINTS);
            return Err(Error::input(format!(
                "a sweep has at most {most} points; give fewer values"
            )));
        }
        Ok(axes)
    }
}

impl Axes {
    /// What is slowest to change comes first. The last three decide a point's cost.
    fn lengths(&self) -> [usize; 12] {
        [
            self.engine.len(),
            self.smt.len(),
            self.turbo.len(),
            self.frequency.len(),
            self.siblings.len(),
            self.stress.len(),
            self.pattern.len(),
            self.block_bytes.len(),
            self.devices.len(),
            self.cpus.len(),
            self.queues.len(),
            self.queue_depth.len(),
        ]
    }

    /// Those that contradict themselves included.
    pub fn product(&self) -> u64 {
        self.lengths().iter().fold(1, |product, &len| product.saturating_mul(len as u64))
    }

    /// How many values processors, queues and depth have.
    pub fn cost_lengths(&self) -> [usize; 3] {
        let [.., cpus, queues, depths] = self.lengths();
        [cpus, queues, depths]
    }

    /// A group is the points that differ only in processors, queues and depth.
    pub fn groups(&self) -> usize {
        self.lengths()[..9].iter().product()
    }

    pub fn point(&self, mut group: usize, [cpus, queues, depth]: [usize; 3]) -> Point {
        let mut places = [0; 9];
        for (place, len) in places.iter_mut().zip(self.lengths()).rev() {
            *place = group % len;
            group /= len;
        }
        let [engine, smt, turbo, frequency, siblings, stress, pattern, size, devices] = places;
        Point {
            engine: self.engine[engine],
            pattern: self.pattern[pattern],
            block_bytes: self.block_bytes[size],
            queue_depth: self.queue_depth[depth],
            queues: self.queues[queues],
            cpus: self.cpus[cpus],
            devices: self.devices[devices],
            frequency: self.frequency[frequency].clone(),
            turbo: self.turbo[turbo],
            smt: self.smt[smt],
            siblings: self.siblings[siblings],
            stress: self.stress[stress],
        }
    }

    /// Without those that contradict themselves.
    pub fn points_of(&self, group: usize) -> impl Iterator<Item = Point> {
        let [cpus, queues, depths] = self.cost_lengths();
        let places = (0..cpus * queues * depths)
            .map(move |index| [index / depths / queues, index / depths % queues, index % depths]);
        let all = places.map(move |places| self.point(group, places));
        all.filter(|point| point.contradiction().is_none())
    }

    pub fn points(&self) -> impl Iterator<Item = Point> {
        (0..self.groups()).flat_map(|group| self.points_of(group))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        vec![text.into()]
    }

    #[test]
    fn lists_and_ranges() {
        let typed = AxisWords {
            block_size: words("512-4k,1m"),
            queue_depth: words("3, 1-8x2,2"),
            cpus: words("2-4"),
            ..AxisWords::default()
        };
        let axes = typed.resolve(2, 1).unwrap();
        assert_eq!(axes.block_bytes, [512, 1024, 2048, 4096, 1 << 20]);
        assert_eq!(axes.queue_depth, [1, 2, 3, 4, 8]);
        assert_eq!((axes.cpus, axes.devices), (vec![2, 3, 4], vec![2]));
        for bad in ["", "0", "8-1", "1-6x2", "1-", "-1", "1-99999999999", "x", "1-16384"] {
            assert!(
                AxisWords { queue_depth: words(bad), ..typed.clone() }.resolve(1, 1).is_err(),
                "{bad}"
            );
        }
    }

    #[test]
    fn the_cross_product_has_each_possible_point_once() {
        let typed = AxisWords {
            queue_depth: words("64,128,256"),
            block_size: words("512,4096"),
            cpus: words("1-2"),
            devices: words("1-3"),
            frequency: words("powersave,3.0"),
            smt: words("0,1"),
            siblings: words("off,on"),
            ..AxisWords::default()
        };
        let shown = |point: Point| point.to_string();
        let all: Vec<String> = typed.resolve(3, 1).unwrap().points().map(shown).collect();
        // Of the four settings of SMT and siblings, one contradicts itself.
        assert_eq!(all.len(), 3 * 2 * 2 * 3 * 2 * 3);
        assert_eq!(all.iter().collect::<std::collections::HashSet<_>>().len(), all.len());
    }
}
