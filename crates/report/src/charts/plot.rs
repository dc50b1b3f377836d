//! Turns points into the coordinates, ticks and labels of an SVG chart. The template draws them.
//! Coordinates are percentages, so that a chart fits any width while its text keeps its size.

use super::MOST_LINES;
use feedbench_core::stats;
use serde::Serialize;

const TICKS: f64 = 5.0;
const DAY: f64 = 86_400.0;
/// The seconds between two ticks of a time axis, up to a day.
const TIME_STEPS: [f64; 10] = [1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, 10_800.0, 21_600.0, DAY];
/// Lines of these names have the first colours, in every chart.
const DIRECTIONS: [&str; 2] = ["read", "write"];

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    FromZero,
    /// From zero, with whole ticks.
    Count,
    /// From zero, with ticks that are round in KiB, MiB or GiB.
    Bytes,
    /// Around the values.
    Tight,
    Percent,
    Log,
    /// Logarithmic, with ticks at powers of two.
    LogBytes,
    /// Seconds since 1970.
    Time,
}

impl Scale {
    fn is_logarithmic(self) -> bool {
        matches!(self, Self::Log | Self::LogBytes)
    }
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub label: &'static str,
    pub scale: Scale,
    pub show: fn(f64) -> String,
}

pub struct Series {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

#[derive(Serialize)]
struct Tick {
    at: f64,
    label: String,
}

#[derive(Serialize)]
struct Line {
    name: String,
    colour: usize,
    /// Where each point is drawn, and what it says.
    points: Vec<(f64, f64, String)>,
}

#[derive(Serialize)]
pub struct Plot {
    title: String,
    note: &'static str,
    x_label: &'static str,
    y_label: &'static str,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    lines: Vec<Line>,
    /// Thresholds across the chart.
    rules: Vec<Tick>,
}

/// An axis fitted to its values. Its ticks include both ends.
struct Ruler {
    axis: Axis,
    ticks: Vec<f64>,
    ends: [f64; 2],
}

fn round_step(span: f64) -> f64 {
    let decade = 10f64.powf((span / TICKS).log10().floor());
    [1.0, 2.0, 5.0]
        .map(|factor| factor * decade)
        .into_iter()
        .find(|step| span / step <= TICKS)
        .unwrap_or(10.0 * decade)
}

impl Ruler {
    fn fit(axis: Axis, values: &[f64], ends: [f64; 2]) -> Option<Self> {
        let least = stats::min(values)?;
        let most = stats::max(values)?;
        let multiples = |least: f64, most: f64, step: f64| -> Vec<f64> {
            let first = (least / step).floor();
            let count = ((most / step - 1e-9).ceil() - first).clamp(1.0, 4.0 * TICKS) as u32;
            (0..=count).map(|place| (first + f64::from(place)) * step).collect()
        };
        let ticks = match axis.scale {
            Scale::Percent => multiples(0.0, 100.0, 25.0),
            Scale::Log | Scale::LogBytes => {
                let base: f64 = if axis.scale == Scale::Log { 10.0 } else { 2.0 };
                let [least, most] = [least, most].map(|value| value.log2() / base.log2() + 1e-12);
                let powers =
                    multiples(least, most, ((most - least) / (TICKS + 1.0)).ceil().max(1.0));
                powers.into_iter().map(|exponent| base.powf(exponent)).collect()
            }
            Scale::Time => {
                let span = most - least;
                let step = TIME_STEPS.into_iter().find(|step| span / step <= 3.0);
                multiples(least, most, step.unwrap_or((span / DAY / 3.0).ceil() * DAY))
            }
            Scale::Tight if most > least => multiples(least, most, round_step(most - least)),
            _ if most <= 0.0 => vec![0.0, 1.0],
            Scale::Count => multiples(0.0, most, round_step(most).max(1.0)),
            Scale::Bytes => {
                let unit = 1024f64.powf(most.log(1024.0).floor());
                multiples(0.0, most, unit * round_step(most / unit))
            }
            _ => multiples(0.0, most, round_step(most)),
        };
        Some(Self { axis, ticks, ends })
    }

    fn place(&self, value: f64) -> f64 {
        let warp =
            |value: f64| if self.axis.scale.is_logarithmic() { value.log10() } else { value };
        let first = warp(self.ticks[0]);
        let last = warp(self.ticks[self.ticks.len() - 1]);
        let share = ((warp(value) - first) / (last - first)).clamp(0.0, 1.0);
        ((self.ends[0] + share * (self.ends[1] - self.ends[0])) * 100.0).round() / 100.0
    }

    /// Round values need no zeros after the point.
    fn tick(&self, value: f64) -> Tick {
        if self.axis.scale == Scale::Time {
            let form = match self.ticks[1] - self.ticks[0] {
                ..60.0 => "%H:%M:%S",
                ..DAY => "%H:%M",
                step if step < 60.0 * DAY => "%b %d",
                _ => "%b %Y",
            };
            return Tick { at: self.place(value), label: super::trend::show_time(value, form) };
        }
        let shown = (self.axis.show)(value);
        let end = shown.find([' ', '%']).unwrap_or(shown.len());
        let (number, unit) = shown.split_at(end);
        let number = if number.contains('.') {
            number.trim_end_matches('0').trim_end_matches('.')
        } else {
            number
        };
        let unit = unit.trim_end_matches(" 0 s").trim_end_matches(" 0 min");
        Tick {
            at: self.place(value),
            label: if value == 0.0 { "0".into() } else { format!("{number}{unit}") },
        }
    }
}

fn colours(series: &[Series]) -> Vec<usize> {
    let fixed = |one: &Series| DIRECTIONS.iter().position(|it| one.name.eq_ignore_ascii_case(it));
    let taken: Vec<usize> = series.iter().filter_map(fixed).collect();
    let first = if taken.is_empty() { 0 } else { DIRECTIONS.len() };
    let mut free = (first..MOST_LINES).chain(0..first).filter(|colour| !taken.contains(colour));
    series.iter().map(|one| fixed(one).or_else(|| free.next()).unwrap_or(0)).collect()
}

impl Plot {
    /// `None` if there is nothing to draw. Each rule is a threshold with its name.
    pub fn new(
        title: impl Into<String>,
        note: &'static str,
        [x, y]: [Axis; 2],
        mut series: Vec<Series>,
        rules: &[(&str, f64)],
    ) -> Option<Self> {
        let fits = |axis: Axis, value: f64| {
            value.is_finite() && (!axis.scale.is_logarithmic() || value > 0.0)
        };
        series
            .iter_mut()
            .for_each(|one| one.points.retain(|point| fits(x, point.0) && fits(y, point.1)));
        series.retain(|one| !one.points.is_empty());
        let (xs, ys): (Vec<f64>, Vec<f64>) =
            series.iter().flat_map(|one| one.points.iter().copied()).unzip();
        let rules = || rules.iter().filter(|rule| fits(y, rule.1));
        let heights: Vec<f64> = ys.into_iter().chain(rules().map(|rule| rule.1)).collect();
        let across = Ruler::fit(x, &xs, [0.0, 100.0])?;
        let up = Ruler::fit(y, &heights, [100.0, 0.0])?;
        let rule = |&(name, value): &(&str, f64)| {
            let Tick { at, label } = up.tick(value);
            Tick { at, label: format!("{name} {label}") }
        };
        let point = |&(a, b): &(f64, f64)| {
            (across.place(a), up.place(b), format!("{} at {}", (y.show)(b), (x.show)(a)))
        };
        let ticks = |ruler: &Ruler| ruler.ticks.iter().map(|&value| ruler.tick(value)).collect();
        Some(Self {
            title: title.into(),
            note,
            x_label: x.label,
            y_label: y.label,
            x_ticks: ticks(&across),
            y_ticks: ticks(&up),
            lines: (colours(&series).into_iter().zip(series))
                .map(|(colour, one)| Line {
                    points: one.points.iter().map(point).collect(),
                    name: one.name,
                    colour,
                })
                .collect(),
            rules: rules().map(rule).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use feedbench_core::units::{show_rate, show_seconds};

    #[test]
    fn ticks_are_round_and_points_lie_in_proportion() {
        let axes = [
            Axis { label: "", scale: Scale::Log, show: show_seconds },
            Axis { label: "", scale: Scale::Bytes, show: show_rate },
        ];
        let points =
            vec![(0.002, 0.0), (0.01, 1.5 * 1073741824.0), (0.0, 1.0), (0.05, 2.9 * 1073741824.0)];
        let plot =
            Plot::new("", "", axes, vec![Series { name: String::new(), points }], &[]).unwrap();
        let labels = |ticks: &[Tick]| {
            ticks.iter().map(|tick| tick.label.clone()).collect::<Vec<_>>().join(", ")
        };
        assert_eq!(labels(&plot.x_ticks), "1 ms, 10 ms, 100 ms");
        assert_eq!(labels(&plot.y_ticks), "0, 1 GiB/s, 2 GiB/s, 3 GiB/s");
        let (x, y, _) = plot.lines[0].points[1];
        assert_eq!((x, y, plot.lines[0].points.len()), (50.0, 50.0, 3));
    }
}
