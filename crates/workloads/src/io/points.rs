//! `points.jsonl`: each repetition of a sweep, saved as soon as it is measured, for a later sweep
//! to take over.

use super::metric;
use feedbench_core::record::Metrics;
use feedbench_core::{Result, seed};
use feedbench_harness::Job;
use feedbench_io::Operation;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

const NAME: &str = "points.jsonl";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Line {
    format: u32,
    /// A hash of the settings and of all else that the figures depend on.
    key: String,
    repetition: u64,
    settings: Value,
    metrics: Metrics,
}

pub fn key_of(settings: &Value, circumstances: &Value) -> String {
    let text = format!("{settings}{circumstances}");
    format!("{:016x}{:016x}", seed::derive_from_text(1, &text), seed::derive_from_text(2, &text))
}

pub struct Points {
    file: Option<(PathBuf, File)>,
    earlier: HashMap<(String, u64), Metrics>,
}

impl Points {
    pub fn open(resume: bool, job: &Job) -> Result<Self> {
        let mut earlier = HashMap::new();
        let Some(folder) = &job.process.results_folder else {
            return Ok(Self { file: None, earlier });
        };
        let siblings = folder.parent().filter(|_| resume).and_then(|parent| parent.read_dir().ok());
        let mut paths: Vec<PathBuf> =
            siblings.into_iter().flatten().flatten().map(|entry| entry.path().join(NAME)).collect();
        // The latest measurement of a point is the one that counts.
        paths.sort_by_cached_key(|path| path.metadata().and_then(|found| found.modified()).ok());
        for file in paths.iter().filter(|path| path.is_file()).flat_map(File::open) {
            // A kill can cut the last line.
            let lines = BufReader::new(file).split(b'\n').map_while(std::io::Result::ok);
            let lines = lines.filter_map(|line| serde_json::from_slice::<Line>(&line).ok());
            let usable = lines
                .filter(|line| line.format == FORMAT && line.metrics.get(metric::IOPS).is_some());
            earlier.extend(usable.map(|line| ((line.key, line.repetition), line.metrics)));
        }
        let path = folder.join(NAME);
        let file = File::create_new(&path)
            .map_err(|error| Operation::Create.error(path.display(), &error))?;
        Ok(Self { file: Some((path, file)), earlier })
    }

    pub fn earlier(&self, key: &str, repetition: u64) -> Option<&Metrics> {
        self.earlier.get(&(key.into(), repetition))
    }

    pub fn save(
        &mut self,
        key: &str,
        repetition: u64,
        settings: &Value,
        metrics: &Metrics,
    ) -> Result<()> {
        let Some((path, file)) = &mut self.file else { return Ok(()) };
        let line = Line {
            format: FORMAT,
            key: key.into(),
            repetition,
            settings: settings.clone(),
            metrics: metrics.clone(),
        };
        let text = serde_json::to_string(&line).expect("a line is plain data") + "\n";
        file.write_all(text.as_bytes())
            .map_err(|error| Operation::Write.error(path.display(), &error))
    }
}
