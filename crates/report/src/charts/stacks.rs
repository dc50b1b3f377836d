//! Bars of stacked parts.

use serde::Serialize;

#[derive(Serialize)]
pub struct Stack {
    title: &'static str,
    note: &'static str,
    legend: Vec<&'static str>,
    bars: Vec<Bar>,
}

#[derive(Serialize)]
struct Bar {
    name: String,
    /// For each entry of the legend, its share of the width in percent, and its figure.
    parts: Vec<(f64, String)>,
}

impl Stack {
    pub fn new(title: &'static str, note: &'static str, legend: Vec<&'static str>) -> Self {
        Self { title, note, legend, bars: Vec::new() }
    }

    /// Adds a bar with a part for each entry of the legend. A sum of `full` fills the width.
    pub fn add(&mut self, name: String, parts: &[f64], full: f64, show: fn(f64) -> String) {
        let part = |&value: &f64| ((1e4 * value / full).round() / 100.0, show(value));
        if full > 0.0 {
            self.bars.push(Bar { name, parts: parts.iter().map(part).collect() });
        }
    }

    /// Adds bars on one scale.
    pub fn with_bars(mut self, bars: Vec<(String, Vec<f64>)>, show: fn(f64) -> String) -> Self {
        let longest = bars.iter().map(|bar| bar.1.iter().sum()).fold(0.0, f64::max);
        bars.into_iter().for_each(|(name, parts)| self.add(name, &parts, longest, show));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.bars.is_empty()
    }
}
