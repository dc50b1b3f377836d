//! `training datagen`: a recipe as files to be written.

use super::Recipe;
use super::metric;
use super::naming::Naming;
use super::plan::{Datagen, Format};
use feedbench_core::Result;
use feedbench_core::record::Metrics;
use feedbench_harness::Job;
use feedbench_harness::contents::Contents;
use feedbench_harness::generating::{self, Files, OWN_FILES};
use feedbench_harness::owned::{Marker, OwnedFolder};
use feedbench_harness::space::Need;
use std::sync::Arc;

/// No file is this many times the usual size.
const LARGEST_FILE_FACTOR: u64 = 16;
const INDEX_LINE_BYTES: u64 = 20;

pub struct Samples {
    recipe: Recipe,
    folder: String,
    samples: Naming,
    indexes: Option<Naming>,
}

impl Samples {
    pub fn new(recipe: &Recipe, folder: &str) -> Arc<Self> {
        Arc::new(Self {
            samples: Naming::samples(&recipe.dataset, folder),
            indexes: recipe.has_indexes().then(|| Naming::indexes(&recipe.dataset, folder)),
            recipe: recipe.clone(),
            folder: folder.into(),
        })
    }

    /// Of each index file. That of a TFRecord file is an estimate.
    fn index_bytes(&self) -> u64 {
        match self.recipe.dataset.format {
            _ if self.indexes.is_none() => 0,
            Format::Tokens => self.recipe.index_contents(0).file_bytes(),
            _ => self.recipe.dataset.samples_per_file * INDEX_LINE_BYTES,
        }
    }

    fn of(plan: &Datagen) -> Arc<Self> {
        Self::new(
            &Recipe::new(&plan.dataset, plan.seed, &plan.model),
            &super::recipe::folder_of(&plan.model),
        )
    }
}

impl Files for Samples {
    fn title(&self) -> &str {
        &self.recipe.model
    }

    fn folder(&self) -> &str {
        &self.folder
    }

    fn marker(&self) -> Marker {
        super::FOLDER.marker(&self.recipe)
    }

    fn folders(&self) -> Vec<String> {
        self.recipe.folders()
    }

    fn samples(&self) -> u64 {
        self.recipe.dataset.files
    }

    fn objects(&self) -> u64 {
        self.samples() * if self.indexes.is_some() { 2 } else { 1 }
    }

    fn name(&self, object: u64, out: &mut Vec<u8>) {
        match (&self.indexes, object.checked_sub(self.samples())) {
            (Some(indexes), Some(index)) => indexes.write(index, out),
            _ => self.samples.write(object, out),
        }
    }

    fn contents(&self, object: u64) -> Contents {
        match object.checked_sub(self.samples()) {
            Some(index) => self.recipe.index_contents(index),
            None => self.recipe.contents(object),
        }
    }

    fn need(&self) -> Need {
        let index_bytes = self.samples().saturating_mul(self.index_bytes());
        Need {
            bytes: self.recipe.total_bytes().saturating_add(index_bytes),
            files: self.objects() + self.folders().len() as u64 + OWN_FILES,
        }
    }

    fn most_file_bytes(&self) -> u64 {
        let usual = self.recipe.dataset.nominal_file_bytes() as u64;
        // Tar's headers can outweigh small samples.
        let usual = usual.max(self.recipe.file_bytes(0) / 2);
        let largest = self.recipe.common_file_bytes().unwrap_or(LARGEST_FILE_FACTOR * usual.max(1));
        largest.max(self.index_bytes())
    }

    fn remedy(&self) -> &'static str {
        "generate fewer files with --params dataset.num_files_train=N"
    }

    fn write_manifest(&self, folder: &OwnedFolder, bytes: u64) -> Result<()> {
        self.recipe.write_manifest(folder, bytes)
    }
}

pub fn preview(plan: &Datagen, job: &mut Job) -> Result<()> {
    let files = Samples::of(plan);
    let demand = generating::demand(&*files, plan.writers, &plan.storage, job.usable_cpus, 1);
    job.record.metrics = Metrics::default()
        .with(metric::FILES, plan.dataset.files)
        .with(metric::BYTES, files.recipe.total_bytes())
        .with(metric::BUFFER_BYTES, demand.memory_bytes());
    Ok(())
}

pub fn run(plan: &Datagen, job: &mut Job) -> Result<()> {
    generating::generate(Samples::of(plan), &plan.storage, plan.writers, job)
}
