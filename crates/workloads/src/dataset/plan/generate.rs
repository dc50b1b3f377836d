//! The plan of `dataset generate`.

use super::Shape;
use feedbench_core::{Error, Result, suggest};
use feedbench_plan::keys::in_range;
use feedbench_plan::{IoMode, Storage, StorageOptions};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wanted {
    #[serde(flatten)]
    pub shape: Shape,
    /// Under the data directory.
    pub folder: String,
    pub storage: Storage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Generate {
    pub datasets: Vec<Wanted>,
    pub writers: Option<u64>,
    /// The first dataset's.
    pub storage: Storage,
}

impl Generate {
    /// `defined` are those of the user's files, the later first. Without `names` all of them are made.
    pub fn new(
        names: &[String],
        defined: Vec<(Shape, Option<PathBuf>)>,
        scale: f64,
        writers: Option<u64>,
        options: StorageOptions,
    ) -> Result<Self> {
        if !(scale > 0.0 && scale <= 1.0) {
            return Err(Error::input(
                "--scale is the share of the classes to keep: above 0, and at most 1",
            ));
        }
        writers
            .map(|count| in_range(count, 1..=65_536).map_err(|e| e.within("--num-processes")))
            .transpose()?;
        let mut known: Vec<&str> = Vec::new();
        let typed = names
            .iter()
            .chain(defined.iter().map(|(shape, _)| &shape.name).filter(|_| names.is_empty()));
        typed.for_each(|name| {
            known.extend((!known.contains(&name.as_str())).then_some(name.as_str()))
        });
        let want = |name: &&str| {
            let own: Vec<&str> = defined.iter().map(|(shape, _)| shape.name.as_str()).collect();
            let (mut shape, path) = match defined.iter().find(|(shape, _)| shape.name == *name) {
                Some(found) => found.clone(),
                None if own.is_empty() => (Shape::preset(name)?, None),
                None => (
                    Shape::preset(name).map_err(|_| suggest::unknown("dataset", name, &own))?,
                    None,
                ),
            };
            shape.classes = ((shape.classes as f64 * scale).round() as u64).max(1);
            let mut options = options.clone();
            let mut folder = shape.name.clone();
            if options.data_dirs.is_empty() {
                let path = path.and_then(|path| std::path::absolute(path).ok());
                let parts = path
                    .as_ref()
                    .and_then(|path| Some((path.parent()?, path.file_name()?.to_str()?)));
                let (parent, last) = parts.ok_or_else(|| {
                    Error::input(format!("give --data-dir, or a path for {name}"))
                })?;
                options.data_dirs = vec![parent.into()];
                folder = last.into();
            }
            Ok(Wanted {
                shape,
                folder,
                storage: options.resolve(IoMode::Direct)?.refuse_bucket("dataset generate")?,
            })
        };
        let datasets: Vec<Wanted> = known.iter().map(want).collect::<Result<_>>()?;
        let first = datasets.first().ok_or_else(|| {
            Error::input("give --preset imagenetish, tiktokish or filesize8gib, or a --config-file that has [datasets.NAME]")
        })?;
        Ok(Self { storage: first.storage.clone(), datasets, writers })
    }
}
