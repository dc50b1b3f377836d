//! `report`: merges saved results, and measures nothing.

use super::reading::{self, SharedFlags};
use crate::{console, saved};
use clap::{Args, ValueEnum};
use feedbench_core::{Error, Result};
use feedbench_report::{Findings, html, junit, markdown, openmetrics, requirements, text};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    Html,
    Csv,
    #[value(alias = "md")]
    Markdown,
    Json,
    /// A test for each result and requirement, for a CI server
    #[value(alias = "xml")]
    Junit,
    /// For Prometheus
    #[value(alias = "prom")]
    Openmetrics,
    /// The result tree of MLPerf's reference, written to the --output folder
    Mlperf,
}

impl Format {
    pub(super) fn by_ending(path: &Path) -> Option<Self> {
        Self::from_str(path.extension()?.to_str()?, true).ok()
    }
}

#[derive(Args)]
pub struct ReportFlags {
    /// Folders with results anywhere under them, or result.json files
    #[arg(value_name = "DIR", required = true)]
    places: Vec<PathBuf>,
    /// Report format [default: from the extension of --output, else markdown]
    #[arg(long, short, ignore_case = true)]
    format: Option<Format>,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    shared: SharedFlags,
    /// Organization name for --format mlperf [default: from `feedbench init`, else unnamed]
    #[arg(long, value_name = "NAME", value_parser = feedbench_plan::plain_name)]
    organization: Option<String>,
}

impl ReportFlags {
    pub fn to_file(places: &[PathBuf], file: &Path) -> Self {
        Self {
            places: places.into(),
            format: None,
            output: Some(file.into()),
            shared: SharedFlags::default(),
            organization: None,
        }
    }

    pub fn execute(self) -> Result<u8> {
        let mut collection = saved::load(&self.places, html::MOST_SECTIONS)?;
        if collection.entries.is_empty() {
            return Err(Error::input("there is no result to report"));
        }
        let findings = {
            let requirements = self.shared.apply(&mut collection)?;
            Findings::of(&collection, &requirements)
        };
        let ending = self.output.as_deref().and_then(Format::by_ending);
        let format = self.format.or(ending).unwrap_or(Format::Markdown);
        let text = match format {
            Format::Html => Some(html::render_below(None, "", &collection, &findings)),
            Format::Csv => Some(text::csv(&collection)),
            Format::Markdown => Some(markdown::render(&collection, &findings)),
            Format::Json => Some(text::json(&collection, &findings)),
            Format::Junit => Some(junit::render(&collection, &findings.requirements)),
            Format::Openmetrics => {
                Some(openmetrics::render(&collection.entries, &findings.requirements))
            }
            Format::Mlperf => None,
        };
        let is_on_screen = format == Format::Markdown && self.output.is_none();
        match (text, &self.output) {
            (Some(text), Some(path)) => self.shared.write(path, &text, &self.places)?,
            (Some(text), None) => console::print(std::io::stdout(), &text)?,
            (None, _) => {
                super::mlperf::export(&collection, &self.places, self.organization, self.output)?
            }
        }
        if !findings.requirements.is_empty() && !is_on_screen {
            console::tell(requirements::text(&findings.requirements).trim_end());
        }
        Ok(reading::conclude(&findings.requirements))
    }
}
