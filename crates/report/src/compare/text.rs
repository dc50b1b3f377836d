//! A comparison for the terminal.

use super::Comparison;
use crate::terminal::printable;

impl Comparison {
    pub fn text(&self) -> String {
        let letter = |place: usize| {
            if place < 26 {
                char::from(b'A' + place as u8).to_string()
            } else {
                format!("#{}", place + 1)
            }
        };
        let mut out: String = self
            .sides
            .iter()
            .enumerate()
            .map(|(place, name)| format!("{}  {name}\n", letter(place)))
            .collect();
        for figure in &self.figures {
            out += &format!(
                "\n{}{}\n",
                figure.title(),
                if figure.higher_is_better { "" } else { " (lower is better)" }
            );
            for (place, side) in figure.sides.iter().enumerate() {
                let value =
                    side.value.map_or("not measured".into(), |value| figure.unit.show(value));
                let ratio = side.ratio.filter(|_| place > 0).map_or(String::new(), |ratio| {
                    let word =
                        if (ratio > 1.0) == figure.higher_is_better { "better" } else { "worse" };
                    match side.uncertainty {
                        Some(margin) if (ratio - 1.0).abs() <= margin => {
                            format!("{ratio:.3} ± {margin:.3} of A, no clear difference")
                        }
                        Some(margin) => format!("{ratio:.3} ± {margin:.3} of A, {word}"),
                        None => format!("{ratio:.3} of A, without repeats to tell the uncertainty"),
                    }
                });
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
