//! `report` and `compare`: the commands that read saved results and measure nothing.

use crate::{EXIT_SHORT_OF_REQUIREMENT, console, saved};
use clap::{Args, ValueEnum};
use feedbench_core::{Error, Result, units};
use feedbench_harness::flags::read_settings_file;
use feedbench_plan::system::System;
use feedbench_report::compare::{self, Comparison, Side};
use feedbench_report::{Collection, html, text};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Html,
    Csv,
    #[value(alias = "md")]
    Markdown,
    Json,
    /// The reference's tree, in the folder --output
    Mlperf,
}

#[derive(Args)]
pub struct ReportFlags {
    /// Folders with results anywhere under them, or result.json files
    #[arg(value_name = "DIR", required = true)]
    places: Vec<PathBuf>,
    /// [default: by the ending of --output, else markdown]
    #[arg(long, short, ignore_case = true)]
    format: Option<Format>,
    /// Write to this file in place of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A YAML file of a system's rack units, watts, capacity and price; repeat it for several systems
    #[arg(long, value_name = "FILE")]
    system: Vec<PathBuf>,
    /// For --format mlperf [default: that of `feedbench init`, else unnamed]
    #[arg(long, value_name = "NAME", value_parser = feedbench_plan::plain_name)]
    organization: Option<String>,
}

/// A system with a name describes the results of that `--systemname`; one without, all others.
fn describe_systems(paths: &[PathBuf], collection: &mut Collection) -> Result<()> {
    let mut systems: Vec<System> = Vec::new();
    for path in paths {
        let mut system =
            System::from_file(&read_settings_file("--system", path)?, &path.to_string_lossy())?;
        let stem = path.file_stem().map(|stem| stem.to_string_lossy().into_owned());
        let has_results = |name: &Option<String>| {
            collection.entries.iter().any(|entry| entry.record.systemname == *name)
        };
        if system.goes_by_file_name && !has_results(&system.name) && has_results(&stem) {
            system.name = stem;
        }
        if systems.iter().any(|known| known.name == system.name) {
            return Err(Error::input(format!(
                "{} describes the same results as an earlier --system; give each a name",
                path.display()
            )));
        }
        systems.push(system);
    }
    for entry in &mut collection.entries {
        let named = systems.iter().find(|system| system.name == entry.record.systemname);
        entry.system = named
            .or(systems.iter().find(|system| system.name.is_none()))
            .cloned()
            .unwrap_or_default();
    }
    let is_used = |system: &System| collection.entries.iter().any(|entry| entry.system == *system);
    match systems.iter().zip(paths).find(|(system, _)| !is_used(system)) {
        Some((_, path)) => Err(Error::input(format!(
            "{} describes none of the results; its name must be their --systemname",
            path.display()
        ))),
        None => Ok(()),
    }
}

impl ReportFlags {
    pub fn to_file(places: &[PathBuf], file: &Path) -> Self {
        Self {
            places: places.into(),
            format: None,
            output: Some(file.into()),
            system: Vec::new(),
            organization: None,
        }
    }

    fn write(&self, path: &Path, text: &str) -> Result<()> {
        let is_same = |other: &Path| {
            other
                .canonicalize()
                .is_ok_and(|other| path.canonicalize().is_ok_and(|own| own == other))
        };
        let is_input = self.system.iter().chain(&self.places).any(|input| is_same(input));
        if is_input
            || path.ends_with(crate::results::RECORD)
            || path.is_file() && saved::read(path, false).is_ok()
        {
            return Err(Error::input(format!(
                "{} is an input or a record, and stays; give another --output",
                path.display()
            )));
        }
        std::fs::write(path, text)
            .map_err(|error| Error::cannot(format!("write {}", path.display()), error))
    }

    pub fn execute(self) -> Result<u8> {
        let mut collection = saved::load(&self.places, html::MOST_SECTIONS)?;
        if collection.entries.is_empty() {
            return Err(Error::input("there is no result to report"));
        }
        describe_systems(&self.system, &mut collection)?;
        let ending = self
            .output
            .as_ref()
            .and_then(|path| Format::from_str(path.extension()?.to_str()?, true).ok());
        let text = match self.format.or(ending).unwrap_or(Format::Markdown) {
            Format::Html => html::render(&collection),
            Format::Csv => text::csv(&collection),
            Format::Markdown => text::markdown(&collection),
            Format::Json => text::json(&collection),
            Format::Mlperf => {
                return super::mlperf::export(
                    &collection,
                    &self.places,
                    self.organization,
                    self.output,
                )
                .map(|()| 0);
            }
        };
        match &self.output {
            Some(path) => self.write(path, &text)?,
            None => console::print(std::io::stdout(), &text)?,
        }
        Ok(0)
    }
}

#[derive(Args)]
pub struct CompareFlags {
    /// Result folders, the baseline first. Several results under one count as repeats
    #[arg(value_name = "DIR", num_args = 2.., required = true)]
    places: Vec<PathBuf>,
    /// Exit with 3 if a figure is worse than this share of the baseline's, such as 0.95
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    fail_below: Option<f64>,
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

fn load_side(place: &PathBuf) -> Result<Side> {
    let Collection { mut entries, problems } = saved::load(std::slice::from_ref(place), 0)?;
    let name = place.display().to_string();
    entries.retain(compare::is_comparable);
    if entries.is_empty() {
        return Err(Error::input(format!("{name} holds no benchmark's result to compare")));
    }
    Ok(Side::new(name, entries, problems))
}

impl CompareFlags {
    pub fn execute(self) -> Result<u8> {
        let comparison =
            Comparison::of(&self.places.iter().map(load_side).collect::<Result<Vec<_>>>()?);
        let text = if self.json {
            format!("{:#}\n", serde_json::json!(comparison))
        } else {
            comparison.text()
        };
        console::print(std::io::stdout(), &text)?;
        comparison.check_alike()?;
        let below = self.fail_below.map_or(Vec::new(), |share| comparison.below(share));
        if below.is_empty() {
            return Ok(0);
        }
        console::tell(&format!("Short of --fail-below: {}.", below.join(", ")));
        Ok(EXIT_SHORT_OF_REQUIREMENT)
    }
}
