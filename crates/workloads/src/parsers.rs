//! The readers of traces, markers, manifests and datasets without a run around them, for the fuzz targets.

use crate::training::formats::{self, Source};
use crate::{kvcache, training, vectordb};
use feedbench_core::Result;
use feedbench_harness::volume::Volume;
use feedbench_harness::{Job, Process, owned};
use serde_json::{Value, json};
use std::ops::Range;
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

/// The time and the chunks of each request of a trace with block hashes.
pub fn trace_of_hashes(path: &Path, chunk_tokens: u64) -> Result<Vec<(f64, Vec<u64>)>> {
    let requests = kvcache::chunks::source::requests_of(path, chunk_tokens)?;
    Ok(requests.into_iter().map(|request| (request.seconds, request.chunks)).collect())
}

fn in_memory<T>(file: &[u8], parser: impl FnOnce(&Source) -> T) -> T {
    let fetch = |bytes: Range<u64>| Ok(file[bytes.start as usize..bytes.end as usize].to_vec());
    parser(&Source { bytes: file.len() as u64, fetch: &fetch })
}

/// The first samples of a shard, and the bytes that they take.
pub fn shard(file: &[u8], most_samples: u64) -> Result<(u64, u64)> {
    in_memory(file, formats::check_shard_end)?;
    let walked = in_memory(file, |shard| formats::walk_shard(shard, most_samples))?;
    Ok((walked.samples, walked.bytes))
}

/// The size of a token and the number of sequences, for a `.bin` of this size.
pub fn token_index(file: &[u8], data_bytes: u64) -> Result<(u64, u64)> {
    let index = in_memory(file, |index| formats::read_token_index(index, data_bytes))?;
    Ok((index.token_bytes, index.sequences))
}

/// The rows and the bytes of each row group of a Parquet file.
pub fn row_groups(file: &[u8]) -> Result<Vec<(u64, Range<u64>)>> {
    let groups = in_memory(file, formats::read_row_groups)?;
    Ok(groups.into_iter().map(|group| (group.rows, group.bytes)).collect())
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
