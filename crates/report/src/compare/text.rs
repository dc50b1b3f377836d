//! A comparison for the terminal.

use super::estimate::is_clear;
use super::{Comparison, Figure, Ratio};
use crate::terminal::printable;

fn against_first(figure: &Figure, side: &Ratio) -> Option<String> {
    let ratio = side.ratio?;
    let Some(interval @ [low, high]) = side.interval else {
        return Some(format!("{ratio:.3} of A, without repeats to estimate the uncertainty"));
    };
    let word = match is_clear(interval) {
        false => "no clear difference",
        true if (ratio > 1.0) == figure.higher_is_better => "better",
        true => "worse",
    };
    Some(format!("{ratio:.3} of A ({low:.3} to {high:.3}), {word}"))
}

impl Comparison {
    pub fn text(&self) -> String {
        let letter = |place: usize| {
            if place < 26 {
                char::from(b'A' + place as u8).to_string()
            } else {
                format!("#{}", place + 1)
            }
        };
        let mut out = String::new();
        for decision in self.decisions.iter().filter(|decision| !decision.charts.is_empty()) {
            out += &format!("{}\n", decision.title);
            out += &crate::terminal::wrapped("  ", &decision.sentence);
            out.push('\n');
        }
        for (place, (name, system)) in self.sides.iter().zip(&self.systems).enumerate() {
            let place = letter(place);
            out += &match name == system {
                true => format!("{place}  {name}\n"),
                false => format!("{place}  {system}, in {name}\n"),
            };
        }
        for figure in &self.figures {
            let label = &figure.ranked.label;
            let direction = if figure.higher_is_better { "" } else { ", lower is better" };
            out += &format!("\n{} ({}{direction})\n", figure.titled(label), figure.metric);
            for (place, side) in figure.sides.iter().enumerate() {
                let value = side.value.map(|value| figure.ranked.metric.show(value));
                let value = value.unwrap_or("not measured".into());
                let ratio = against_first(figure, side).filter(|_| place > 0).unwrap_or_default();
                out += format!("  {}  {value:>14}   {ratio}", letter(place)).trim_end();
                out.push('\n');
            }
        }
        let differences = self.differences.iter().map(|(key, values)| {
            let values: Vec<String> = values
                .iter()
                .enumerate()
                .map(|(place, value)| format!("{} {value}", letter(place)))
                .collect();
            format!("{key}: {}", values.join(", "))
        });
        for (title, lines) in [
            ("Settings that differ", differences.collect()),
            ("Take care", self.cautions.clone()),
            ("Not ranked", self.refusals.clone()),
        ] {
            if !lines.is_empty() {
                out += &format!("\n{title}\n");
                out.extend(lines.iter().map(|line: &String| format!("  - {line}\n")));
            }
        }
        printable(&out)
    }
}
