//! `compare`: sets saved results side by side, and gates CI on them.

use super::reading::{self, SharedFlags};
use super::reports::Format;
use crate::{EXIT_SHORT_OF_REQUIREMENT, console, saved};
use clap::Args;
use feedbench_core::{Error, Result, suggest, units};
use feedbench_report::compare::{self, Check, Comparison, Gate, Side};
use feedbench_report::{Collection, Findings, html, markdown, requirements};
use feedbench_workloads::WORKLOADS;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

#[derive(Args)]
pub struct CompareFlags {
    /// Result folders, baseline first; several results in one folder count as repeats
    #[arg(value_name = "DIR", num_args = 2.., required_unless_present = "side")]
    places: Vec<PathBuf>,
    /// A folder of the side of this name, in place of DIR. For a workflow's steps
    #[arg(long, num_args = 2, value_names = ["NAME", "DIR"], allow_hyphen_values = true, conflicts_with = "places", hide = true)]
    side: Vec<String>,
    /// Also write the comparison to this .html, .md or .json file
    #[arg(long, short, value_name = "FILE", value_parser = parse_output)]
    output: Option<PathBuf>,
    /// Exit with code 3 if a headline metric is below this fraction of the baseline, such as 0.95
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    fail_below: Option<f64>,
    /// Check this metric against the baseline instead of the headline metrics; can be repeated [default share: --fail-below, else 0.95]
    #[arg(long, value_name = "METRIC[=SHARE]", value_parser = parse_gate)]
    gate: Vec<(String, Option<f64>)>,
    #[command(flatten)]
    shared: SharedFlags,
    /// Print the comparison as JSON
    #[arg(long)]
    json: bool,
}

fn parse_share(text: &str) -> Result<f64> {
    let percent = text
        .strip_suffix('%')
        .map(|digits| units::parse_number(digits).map(|number| number / 100.0));
    match percent.unwrap_or_else(|| units::parse_number(text))? {
        share if share > 0.0 && share < 10.0 => Ok(share),
        _ => Err(Error::input("give a share such as 0.95, or 95%")),
    }
}

fn parse_gate(text: &str) -> Result<(String, Option<f64>)> {
    let (metric, share) =
        text.split_once('=').map_or((text, None), |(it, share)| (it, Some(share)));
    let metric = metric.trim();
    if WORKLOADS.iter().all(|workload| workload.description.metric(metric).is_none()) {
        let names = WORKLOADS.iter().flat_map(|workload| workload.description.metric_names());
        let names = BTreeSet::from_iter(names);
        return Err(suggest::unknown(
            "metric",
            metric,
            &Vec::from_iter(names.iter().map(String::as_str)),
        ));
    }
    Ok((metric.into(), share.map(parse_share).transpose()?))
}

fn parse_output(text: &str) -> Result<PathBuf> {
    match Format::by_ending(text.as_ref()) {
        Some(Format::Html | Format::Markdown | Format::Json) => Ok(text.into()),
        _ => Err(Error::input("give a file that ends in .html, .md or .json")),
    }
}

/// A side's name, the places of its results among all, and what was left out of it.
type Loaded = (String, Range<usize>, Vec<String>);

fn gate_text(checks: &[Check]) -> String {
    let line = |check: &Check| {
        let word = if check.fails() { "FAILS" } else { "passes" };
        format!("  - {word} at {}: {}.\n", check.share, check.message)
    };
    let lines: String = checks.iter().map(line).collect();
    if lines.is_empty() { lines } else { format!("\nGate\n{lines}") }
}

impl CompareFlags {
    /// Each side's name and folders.
    fn named_places(&self) -> Vec<(String, Vec<PathBuf>)> {
        let plain =
            self.places.iter().map(|place| (place.display().to_string(), vec![place.clone()]));
        let mut all: Vec<(String, Vec<PathBuf>)> = plain.collect();
        for pair in self.side.chunks(2) {
            match all.iter_mut().find(|known| known.0 == pair[0]) {
                Some(known) => known.1.push((&pair[1]).into()),
                None => all.push((pair[0].clone(), vec![(&pair[1]).into()])),
            }
        }
        all
    }

    fn load(&self) -> Result<(Collection, Vec<Loaded>)> {
        let named = self.named_places();
        if named.len() < 2 {
            return Err(Error::input("a comparison needs two sides"));
        }
        let most_in_full = if self.output.is_some() { html::MOST_SECTIONS } else { 0 };
        let mut all = Collection::default();
        let mut sides = Vec::new();
        for (name, places) in named {
            let Collection { mut entries, problems } = saved::load(&places, most_in_full)?;
            if !entries.iter().any(compare::is_comparable) {
                return Err(Error::input(format!("{name} holds no benchmark's result to compare")));
            }
            let first = all.entries.len();
            all.entries.append(&mut entries);
            all.problems.extend(problems.clone());
            sides.push((name, first..all.entries.len(), problems));
        }
        Ok((all, sides))
    }

    pub fn execute(self) -> Result<u8> {
        let (mut collection, loaded) = self.load()?;
        let requirements = self.shared.apply(&mut collection)?;
        let side = |(name, range, problems): Loaded| Side {
            problems,
            ..Side::new(name, &collection.entries[range])
        };
        let mut sides: Vec<Side> = loaded.into_iter().map(side).collect();
        compare::name_by_systems(&mut sides);
        let comparable: Vec<Side> = sides.iter().map(Side::comparable).collect();
        let gate = Gate { share: self.fail_below, metrics: self.gate.clone() };
        gate.check_names(&comparable[0])?;
        let mut comparison = Comparison::of(&comparable, &gate.names());
        let checks = gate.checks(&comparison);
        let mut text = comparison.text() + &gate_text(&checks);
        let findings = Findings::between(&sides, &mut comparison, &requirements);
        if !requirements.is_empty() {
            text += &format!("\n{}", requirements::text(&findings.requirements));
        }

        let mut json = serde_json::json!(comparison);
        json["decisions"] = findings.sentences();
        json["gate"] = serde_json::json!(checks);
        json["requirements"] = serde_json::json!(findings.requirements);
        let json = format!("{json:#}\n");
        let text = feedbench_report::terminal::printable(&text);
        console::print(std::io::stdout(), if self.json { &json } else { &text })?;
        if let Some(path) = &self.output {
            let contents = match Format::by_ending(path) {
                Some(Format::Html) => html::render_below(None, "", &collection, &findings),
                Some(Format::Markdown) => markdown::render(&collection, &findings),
                _ => json,
            };
            self.shared.write(path, &contents, &self.places)?;
        }

        comparison.check_alike()?;
        if gate.is_set() && checks.is_empty() {
            return Err(Error::input(format!("{} has no figure to gate", comparison.sides[0])));
        }
        let code = reading::conclude(&findings.requirements);
        let failing = checks.iter().filter(|check| check.fails());
        let failing: Vec<&str> = failing.map(|check| check.message.as_str()).collect();
        if failing.is_empty() {
            return Ok(code);
        }
        let flag = if self.gate.is_empty() { "--fail-below" } else { "--gate" };
        console::tell(&format!("Short of {flag}: {}.", failing.join(". ")));
        Ok(EXIT_SHORT_OF_REQUIREMENT)
    }
}
