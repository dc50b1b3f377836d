//! What a dataset's vectors and queries are, and how they are made or imported.

use super::dataset::QUERIES;
use super::plan::{self as plan, Data, Distribution, Graph, Metric};
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result, seed};
use feedbench_vectors::Watch;
use feedbench_vectors::build::{Blueprint, VECTORS};
use feedbench_vectors::files::{VectorFile, normalize, rows_in_block, write_fbin};
use feedbench_vectors::synthetic::Generator;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Manifests store it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub vectors: u64,
    pub dimension: u64,
    pub queries: u64,
    pub metric: Metric,
    /// `None` for a user's own vectors.
    pub distribution: Option<Distribution>,
    pub seed: u64,
    /// Stands for the sizes and times of the files that they came from.
    pub imported_from: Option<u64>,
}

fn stamp_of(paths: &[&Path]) -> u64 {
    let facts = paths
        .iter()
        .flat_map(|path| path.metadata())
        .flat_map(|found| [found.len(), found.mtime() as u64, found.mtime_nsec() as u64]);
    facts.fold(0, seed::derive) >> 11
}

impl Recipe {
    /// Reads the headers of the user's files, if there are any.
    pub fn of(data: &Data) -> Result<Self> {
        let mut recipe = Self {
            vectors: data.vectors.unwrap_or(plan::PRESETS[0].1.0),
            dimension: data.dimension.unwrap_or(plan::USUAL_DIMENSION),
            queries: data.queries.unwrap_or(plan::USUAL_QUERIES),
            metric: data.metric.unwrap_or_default(),
            distribution: Some(data.distribution.unwrap_or_default()),
            seed: data.seed.unwrap_or(plan::USUAL_SEED),
            imported_from: None,
        };
        let Some(path) = &data.vector_file else { return Ok(recipe) };
        let file = VectorFile::open(path)?;
        let mut paths = vec![path.as_path()];
        let mismatch = |path: &Path, found: u64, what: &str, due: u64| {
            let [found, due] = [found, due].map(show_count);
            Err(Error::input(format!(
                "{} has {found} {what}, and this needs {due}",
                path.display()
            )))
        };
        if let Some(due) = data.dimension.filter(|&due| due != file.dimension) {
            return mismatch(path, file.dimension, "dimensions", due);
        }
        let mut available = file.count;
        if let Some(query_path) = &data.query_file {
            let queries = VectorFile::open(query_path)?;
            recipe.queries = data.queries.unwrap_or(queries.count.clamp(1, *plan::QUERIES.end()));
            if queries.dimension != file.dimension {
                return mismatch(query_path, queries.dimension, "dimensions", file.dimension);
            } else if queries.count < recipe.queries {
                return mismatch(query_path, queries.count, "vectors", recipe.queries);
            }
            paths.push(query_path);
        } else {
            // The file's last vectors are the queries, and stay out of the index.
            recipe.queries =
                data.queries.unwrap_or((file.count / 10).clamp(1, plan::USUAL_QUERIES));
            available = available.saturating_sub(recipe.queries);
        }
        recipe.vectors =
            data.vectors.unwrap_or(available.clamp(*plan::VECTORS.start(), *plan::VECTORS.end()));
        if available < recipe.vectors {
            return mismatch(path, available, "vectors to index", recipe.vectors);
        }
        Ok(Self {
            dimension: file.dimension,
            distribution: None,
            imported_from: Some(stamp_of(&paths)),
            ..recipe
        })
    }

    /// For a recipe that was read from a manifest.
    pub fn is_in_range(&self) -> bool {
        plan::VECTORS.contains(&self.vectors)
            && plan::DIMENSIONS.contains(&self.dimension)
            && plan::QUERIES.contains(&self.queries)
    }

    pub fn blueprint(&self, graph: Graph) -> Blueprint {
        Blueprint { vectors: self.vectors, dimension: self.dimension, graph }
    }

    pub fn describe(&self) -> String {
        let [vectors, dimension, queries] =
            [self.vectors, self.dimension, self.queries].map(show_count);
        let kind = self.distribution.map_or("imported", Distribution::name);
        let metric = self.metric.name();
        format!(
            "{vectors} {kind} vectors of {dimension} dimensions ({metric}, {queries} queries, seed {})",
            self.seed
        )
    }

    /// Whether it has all that the user asked for.
    pub fn suits(&self, data: &Data) -> bool {
        let counts = [
            (data.vectors, self.vectors),
            (data.dimension, self.dimension),
            (data.queries, self.queries),
            (data.seed, self.seed),
        ];
        counts.iter().all(|(asked, found)| asked.is_none_or(|asked| asked == *found))
            && data.metric.is_none_or(|asked| asked == self.metric)
            && data.distribution.is_none_or(|asked| Some(asked) == self.distribution)
    }

    /// Writes the queries and the vectors. Without a folder, it only checks them.
    pub fn write(
        &self,
        data: &Data,
        folder: Option<&Path>,
        threads: usize,
        watch: &Watch,
    ) -> Result<()> {
        let generator = Generator::new(
            self.distribution.unwrap_or_default(),
            self.dimension as usize,
            self.seed,
        );
        let open = |path: &Option<_>| path.as_deref().map(VectorFile::open).transpose();
        let vector_file = open(&data.vector_file)?;
        let query_file = open(&data.query_file)?;
        let held_out =
            vector_file.as_ref().map(|file| (file, file.count.saturating_sub(self.queries)));
        let query_source = query_file.as_ref().map(|file| (file, 0)).or(held_out);
        for (name, count, source, generate) in [
            (
                QUERIES,
                self.queries,
                query_source,
                Generator::query as fn(&Generator, u64, &mut [f32]),
            ),
            (VECTORS, self.vectors, vector_file.as_ref().map(|file| (file, 0)), Generator::vector),
        ] {
            let fill = |numbers: Range<u64>, out: &mut [f32]| {
                if let Some((file, first)) = source {
                    return file.import(first + numbers.start, out, self.metric, watch);
                }
                for (vector, number) in out.chunks_mut(self.dimension as usize).zip(numbers) {
                    generate(&generator, number, vector);
                    normalize(vector, self.metric);
                }
                Ok(())
            };
            let Some(folder) = folder else {
                watch.begin("checking the vectors", count);
                watch.in_blocks(
                    threads,
                    (count, rows_in_block(self.dimension)),
                    |block: &mut Vec<f32>, numbers| {
                        block
                            .resize(((numbers.end - numbers.start) * self.dimension) as usize, 0.0);
                        fill(numbers, block)
                    },
                )?;
                continue;
            };
            watch.begin(format!("writing {name}"), count);
            write_fbin(&folder.join(name), (count, self.dimension), threads, watch, fill)?;
        }
        Ok(())
    }
}
