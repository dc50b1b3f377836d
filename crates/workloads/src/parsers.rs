//! The readers of traces, markers and manifests without a run around them, for the fuzz targets.

use crate::{kvcache, training, vectordb};
use feedbench_core::Result;
use feedbench_harness::volume::Volume;
use feedbench_harness::{Job, Process, owned};
use serde_json::{Value, json};
use std::path::Path;

/// A request's gap in seconds and its tokens of context and output, or why the row is skipped.
pub type Request = Result<(f64, u32, u32), String>;

pub fn trace(path: &Path) -> Result<Vec<Request>> {
    let mut rows = Vec::new();
    kvcache::read_trace(path, u64::MAX, &mut Vec::new(), |row| {
        rows.push(row.map(|row| (row.gap_seconds, row.context_tokens, row.output_tokens)));
        Ok(())
    })?;
    Ok(rows)
}

/// What the folder's marker or manifest says, after the first use that a run makes of it.
pub fn note(folder: &Path) -> Result<Option<Value>> {
    if let Some(marker) = owned::read_marker(&Volume::Mounted, folder)? {
        let mut job = Job::new(Process { workloads: crate::WORKLOADS, ..Process::default() });
        let (marker, purpose) = marker.understand(folder, &job)?;
        purpose.recogniser(folder, &mut job)?("train/img_0_of_1.npz");
        return Ok(Some(json!(marker)));
    }
    if let Some(recipe) = training::Recipe::from_manifest(&Volume::Mounted, folder)? {
        recipe.file_bytes(recipe.dataset.files - 1);
        return Ok(Some(json!({ "recipe": recipe })));
    }
    Ok(vectordb::Manifest::read(folder)?.map(|manifest| {
        manifest.recipe.blueprint(manifest.graph.unwrap_or_default()).peak_bytes(0);
        json!(manifest)
    }))
}
