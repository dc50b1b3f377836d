//! `validate`, `init` and `report --format mlperf`: the commands that deal with the reference's tree.

use crate::{EXIT_SHORT_OF_REQUIREMENT, console, outputs, saved};
use clap::Args;
use feedbench_core::units::show_plural;
use feedbench_core::{Error, Result};
use feedbench_mlperf::{self as mlperf, STAMP_FILE, Validation};
use feedbench_plan::rules::Round;
use feedbench_report::Collection;
use std::path::PathBuf;
use std::str::FromStr;

const ORGANIZATION_FILE: &str = "feedbench-organization.json";

#[derive(Args)]
pub struct ValidateFlags {
    /// Folders with result.json or summary.json anywhere under them
    #[arg(value_name = "DIR", required = true)]
    places: Vec<PathBuf>,
    /// Check results of MLPerf's reference against round v1.0, v2.0 or v3.0 [default: detected from their files]
    #[arg(long, value_name = "ROUND", value_parser = Round::from_str)]
    round: Option<Round>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl ValidateFlags {
    pub fn execute(self) -> Result<u8> {
        let found = console::silently(|| saved::load_all(&self.places, 0, self.round))?;
        let is_absence = |problem: &String| problem.ends_with(saved::HOLDS_NOTHING);
        if found.entries.is_empty() && found.problems.iter().all(is_absence) {
            return Err(found
                .problems
                .iter()
                .fold(Error::input("there is no result to validate"), Error::and_then_say));
        }
        let validation = Validation::of(&found);
        let text = if self.json {
            format!("{:#}\n", serde_json::json!(validation))
        } else {
            validation.text()
        };
        console::print(std::io::stdout(), &text)?;
        Ok(if validation.is_valid { 0 } else { EXIT_SHORT_OF_REQUIREMENT })
    }
}

#[derive(Args)]
pub struct InitFlags {
    #[arg(value_parser = feedbench_plan::plain_name)]
    organization: String,
    #[arg(value_name = "DIR", default_value = "results")]
    folder: PathBuf,
}

impl InitFlags {
    pub fn execute(self) -> Result<u8> {
        let text = serde_json::json!({"format": 1, "organization": self.organization});
        let file = (ORGANIZATION_FILE.into(), format!("{text}\n"));
        outputs::write_all(&self.folder, &[file], |_, found| {
            let found: serde_json::Value = serde_json::from_str(found).unwrap_or_default();
            found["format"] == 1 && found["organization"].is_string()
        })?;
        console::tell(&format!(
            "The results in {} belong to {}.",
            self.folder.display(),
            self.organization
        ));
        Ok(0)
    }
}

fn organization_of(places: &[PathBuf]) -> Option<String> {
    let bytes =
        places.iter().find_map(|place| std::fs::read(place.join(ORGANIZATION_FILE)).ok())?;
    feedbench_plan::plain_name(
        serde_json::from_slice::<serde_json::Value>(&bytes).ok()?["organization"].as_str()?,
    )
    .ok()
}

pub fn export(
    collection: &Collection,
    places: &[PathBuf],
    organization: Option<String>,
    folder: Option<PathBuf>,
) -> Result<()> {
    let folder =
        folder.ok_or_else(|| Error::input("--format mlperf needs a folder as --output"))?;
    let is_empty = folder.read_dir().map_or(!folder.exists(), |mut all| all.next().is_none());
    if !is_empty && !folder.join(STAMP_FILE).exists() {
        return Err(Error::input(format!(
            "{} holds other things than an export of feedbench's; give another --output",
            folder.display()
        )));
    }
    let tree = mlperf::export(
        collection,
        &organization.or_else(|| organization_of(places)).unwrap_or("unnamed".into()),
    );
    tree.left_out.iter().for_each(|why| console::tell(&format!("Left out: {why}")));
    if tree.runs == 0 {
        return Err(Error::input(
            "there is no whole training or checkpointing run of feedbench's to export",
        ));
    }
    outputs::write_all(&folder, &tree.files, mlperf::is_exported)?;
    console::tell(&format!("Wrote {} under {}", show_plural(tree.runs, "run"), folder.display()));
    Ok(())
}
