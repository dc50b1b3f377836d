//! A dataset's folder: the manifest that binds its files together, and checking them against it.

use super::plan::{Graph, GraphOptions};
use super::recipe::Recipe;
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_harness::owned;
use feedbench_harness::volume::{Volume, refusal};
use feedbench_vectors::Watch;
use feedbench_vectors::build::{CODES, LINKS, NODES, PIVOTS, VECTORS};
use feedbench_vectors::files::VectorFile;
use feedbench_vectors::query_run::QuerySet;
use feedbench_vectors::seal::Seal;
use feedbench_vectors::truth::Truth;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const MANIFEST: &str = "feedbench-vectors.json";
pub const QUERIES: &str = "queries.fbin";
pub const TRUTH: &str = "truth.bin";

/// All that a manifest can list.
pub const FILES: [&str; 7] = [VECTORS, QUERIES, TRUTH, PIVOTS, CODES, NODES, LINKS];

/// Rewritten after each stage of datagen. It lists a file once that is whole and durable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub recipe: Recipe,
    /// Of the embedded index, with `code_bytes` set.
    pub graph: Option<Graph>,
    pub files: BTreeMap<String, Seal>,
}

#[derive(Clone)]
pub struct Dataset {
    pub folder: PathBuf,
    pub manifest: Manifest,
    pub threads: usize,
    /// Also the large files' checksums are compared, which takes reading them.
    pub verify: bool,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(MANIFEST);
        match owned::read_note::<Self>(&Volume::Mounted, &path)? {
            Some(found) if !found.is_in_range() => Err(Error::input(format!(
                "{} is damaged: a count is out of range; restore or remove it",
                path.display()
            ))),
            found => Ok(found),
        }
    }

    fn is_in_range(&self) -> bool {
        let Graph { degree, build_list, code_bytes } = self.graph.unwrap_or_default();
        self.recipe.is_in_range()
            && GraphOptions::new(Some(degree), Some(build_list), code_bytes).is_ok()
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.contains_key(name)
    }
}

impl Dataset {
    /// What is wrong with a file, if anything.
    pub fn fault_of(&self, name: &str, watch: &Watch) -> Result<Option<String>> {
        let path = self.folder.join(name);
        let size = watch.blocking(|| path.metadata()).map(|found| found.len());
        let fault = match (self.manifest.files.get(name), size) {
            (None, _) => "has not been made".into(),
            (_, Err(error)) if error.kind() != std::io::ErrorKind::NotFound => {
                return Err(refusal(feedbench_io::Operation::Open, &path, &error));
            }
            (_, Err(error)) => format!("cannot be found ({error})"),
            (Some(seal), Ok(size)) if size != seal.bytes => {
                format!("has {} of its {} bytes", show_count(size), show_count(seal.bytes))
            }
            _ if !self.verify && [VECTORS, NODES].contains(&name) => return Ok(None),
            (Some(seal), _) => {
                watch.begin(format!("checking {name}"), 0);
                if Seal::of(&path, self.threads, watch)?.is_of_same_file(seal) {
                    return Ok(None);
                }
                "is damaged, or from other data".into()
            }
        };
        Ok(Some(format!("{} {fault}", path.display())))
    }

    pub fn require(&self, names: &[&str], watch: &Watch) -> Result<()> {
        names.iter().try_for_each(|name| match self.fault_of(name, watch)? {
            Some(fault) => {
                let flag = if self.verify { " --verify" } else { "" };
                Err(Error::input(format!(
                    "{fault}; `vectordb datagen{flag}` makes what is missing"
                )))
            }
            None => Ok(()),
        })
    }

    pub fn vectors(&self) -> Result<VectorFile> {
        VectorFile::open(&self.folder.join(VECTORS))
    }

    pub fn queries(&self, watch: &Watch) -> Result<Vec<f32>> {
        VectorFile::open(&self.folder.join(QUERIES))?.read_all(watch)
    }

    /// The queries and their ground truth, checked against the vectors.
    pub fn query_set(&self, watch: &Watch) -> Result<QuerySet> {
        self.require(&[VECTORS, QUERIES, TRUTH], watch)?;
        let vectors = self.queries(watch)?;
        let truth = Truth::load(&self.folder.join(TRUTH), self.manifest.recipe.queries)?;
        if !truth.fits(&self.vectors()?, &vectors, watch)? {
            return Err(Error::input(format!(
                "the ground truth in {} is from other data than its {VECTORS}; run `vectordb datagen --verify`",
                self.folder.display()
            )));
        }
        Ok(QuerySet { vectors, truth })
    }
}
