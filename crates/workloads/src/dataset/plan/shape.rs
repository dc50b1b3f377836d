//! AiSIO's synthetic datasets: their presets, and their TOML.

use feedbench_core::{Error, Result, suggest};
use feedbench_plan::keys::{in_range, plain_name};
use feedbench_plan::syntax::parse_toml;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub name: String,
    pub seed: String,
    pub classes: u64,
    /// The least and the most, both included.
    pub files_in_a_class: [u64; 2],
    pub file_bytes: [u64; 2],
}

const PRESETS: [(&str, u64, [u64; 2], [u64; 2]); 3] = [
    ("imagenetish", 1000, [1000, 1400], [75_000, 150_000]),
    ("tiktokish", 32, [14, 14], [7 << 20, 8 << 20]),
    ("filesize8gib", 2, [10, 10], [8 << 30, 8 << 30]),
];

impl Shape {
    pub fn preset(name: &str) -> Result<Self> {
        let found = PRESETS.iter().find(|preset| preset.0.eq_ignore_ascii_case(name));
        let &(name, classes, files_in_a_class, file_bytes) = found
            .ok_or_else(|| suggest::unknown("preset", name, &PRESETS.map(|preset| preset.0)))?;
        Ok(Self { name: name.into(), seed: name.into(), classes, files_in_a_class, file_bytes })
    }

    pub fn check(&self) -> Result<()> {
        plain_name(&self.name)?;
        // It is summed anew for each class.
        in_range(self.seed.len() as u64, 0..=1024)
            .map_err(|error| error.within("seed's length"))?;
        in_range(self.classes, 1..=100_000).map_err(|error| error.within("nclasses"))?;
        for (key, [least, most], limit) in
            [("nfiles", self.files_in_a_class, 99_999_999), ("filesize", self.file_bytes, 1 << 40)]
        {
            in_range(least, 1..=limit).map_err(|error| error.within(format!("{key}_min")))?;
            in_range(most, least..=limit).map_err(|error| error.within(format!("{key}_max")))?;
        }
        Ok(())
    }

    /// Each `[datasets.NAME]`, and its `path`.
    pub fn from_file(bytes: &[u8]) -> Result<Vec<(Self, Option<PathBuf>)>> {
        const KEYS: [&str; 7] = [
            "seed",
            "path",
            "nclasses",
            "nfiles_min",
            "nfiles_max",
            "filesize_min",
            "filesize_max",
        ];
        let file = parse_toml(bytes)?;
        let read = |name: &String, table: &toml::Value| {
            let mut keys = table.as_table().into_iter().flat_map(toml::Table::keys);
            keys.find(|key| !KEYS.contains(&key.as_str()))
                .map_or(Ok(()), |key| Err(suggest::unknown("key", key, &KEYS)))?;
            let text = |key: &str| {
                let value = table.get(key)?;
                value
                    .as_str()
                    .map(String::from)
                    .or(value.as_integer().map(|number| number.to_string()))
            };
            let number = |key: &str| {
                let text = text(key)
                    .ok_or_else(|| Error::input(format!("{key} must be a whole number")))?;
                feedbench_core::units::parse_size(&text).map_err(|error| error.within(key))
            };
            let shape = Self {
                name: name.clone(),
                seed: text("seed").unwrap_or(name.clone()),
                classes: number("nclasses")?,
                files_in_a_class: [number("nfiles_min")?, number("nfiles_max")?],
                file_bytes: [number("filesize_min")?, number("filesize_max")?],
            };
            shape.check().map(|()| (shape, text("path").map(PathBuf::from)))
        };
        let datasets = file.get("datasets").and_then(toml::Value::as_table).into_iter().flatten();
        datasets
            .map(|(name, table)| {
                read(name, table).map_err(|error| error.within(format!("[datasets.{name}]")))
            })
            .collect()
    }
}
