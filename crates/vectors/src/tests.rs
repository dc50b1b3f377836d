//! Against DiskANN's own search, and against brute force in double precision.

use crate::build::{self, Blueprint, CODES, LINKS, NODES, PIVOTS, VECTORS};
use crate::files::{VectorFile, normalize, write_fbin};
use crate::index::Index;
use crate::synthetic::Generator;
use crate::truth::Truth;
use crate::walk::Walk;
use crate::{Watch, Workspace, codes};
use diskann_disk::data_model::{AdHoc, CachingStrategy};
use diskann_disk::search::provider::aligned_file_reader::StorageProviderAlignedFileReader;
use diskann_disk::search::provider::aligned_file_reader::traits::AlignedReaderFactory;
use diskann_disk::search::provider::disk_provider::DiskIndexSearcher;
use diskann_disk::search::provider::disk_vertex_provider_factory::DiskVertexProviderFactory;
use diskann_disk::search::search_mode::SearchMode;
use diskann_disk::storage::disk_index_reader::DiskIndexReader;
use diskann_providers::storage::FileStorageProvider;
use feedbench_plan::vectors::{Distribution, Graph, Metric};
use std::path::Path;
use std::sync::Arc;

const QUERIES: u64 = 40;

/// Writes the vectors, and returns the queries.
fn generate(
    folder: &Path,
    distribution: Distribution,
    shape: (u64, u64),
    adjust: impl Fn(&mut [f32]) + Sync,
) -> Vec<f32> {
    let dimension = shape.1 as usize;
    let generator = Generator::new(distribution, dimension, 7);
    write_fbin(&folder.join(VECTORS), shape, 2, &Watch::default(), |numbers, out| {
        out.chunks_mut(dimension)
            .zip(numbers)
            .for_each(|(vector, number)| generator.vector(number, vector));
        out.chunks_mut(dimension).for_each(&adjust);
        Ok(())
    })
    .unwrap();
    let mut queries = vec![0.0; QUERIES as usize * dimension];
    queries
        .chunks_mut(dimension)
        .zip(0..)
        .for_each(|(query, number)| generator.query(number, query));
    queries.chunks_mut(dimension).for_each(adjust);
    queries
}

fn to_unit(vector: &mut [f32]) {
    normalize(vector, Metric::Cosine);
}

fn truth_of(folder: &Path, queries: &[f32]) -> Truth {
    Truth::compute(&VectorFile::open(&folder.join(VECTORS)).unwrap(), queries, 2, &Watch::default())
        .unwrap()
}

/// Returns the finished walk, and how many nodes were visited.
fn search(index: &Index, query: &[f32], list_size: usize, width: usize) -> (Walk, u32) {
    let nodes = index.cache(u64::MAX, &Watch::default()).unwrap();
    let mut walk = Walk::default();
    let mut beam = Vec::new();
    let mut visited = 0;
    walk.begin(index, query, list_size, 10);
    loop {
        walk.next_beam(index, width, &mut beam);
        if beam.is_empty() {
            return (walk, visited);
        }
        visited += beam.len() as u32;
        beam.iter()
            .rev()
            .for_each(|&id| walk.visit(index, query, id, nodes.get(id).unwrap()).unwrap());
    }
}

fn finish(folder: &Path, vectors: u64, code_bytes: u64) -> Index {
    let watch = Arc::default();
    let workspace = Workspace::in_place(folder);
    codes::write(&workspace, code_bytes, 1, 2, &watch).unwrap();
    build::lay_out(&workspace, &watch).unwrap();
    Index::open(folder, vectors, &watch).unwrap()
}

/// DiskANN's usual reader needs io_uring, which containers and emulators often lack.
struct WholeFile(String);

impl AlignedReaderFactory for WholeFile {
    type AlignedReaderType = StorageProviderAlignedFileReader;

    fn build(&self) -> diskann::ANNResult<Self::AlignedReaderType> {
        StorageProviderAlignedFileReader::new(&FileStorageProvider, &self.0)
    }
}

type Nodes = DiskVertexProviderFactory<AdHoc<f32>, WholeFile>;

fn diskanns_searcher(folder: &Path) -> DiskIndexSearcher<AdHoc<f32>, Nodes> {
    let path = |name| folder.join(name).display().to_string();
    let codes = DiskIndexReader::new(path(PIVOTS), path(CODES), &FileStorageProvider).unwrap();
    let nodes = Nodes::new(WholeFile(path(NODES)), CachingStrategy::None);
    let metric = diskann_vector::distance::Metric::L2;
    DiskIndexSearcher::new(1, usize::MAX, &codes, nodes.unwrap(), metric, None).unwrap()
}

fn blueprint((vectors, dimension): (u64, u64)) -> Blueprint {
    Blueprint { vectors, dimension, graph: Graph { degree: 24, build_list: 48, code_bytes: None } }
}

#[test]
fn the_truth_is_exact_even_far_from_the_origin() {
    for offset in [0.0, 1000.0] {
        let folder = tempfile::tempdir().unwrap();
        let shift = |vector: &mut [f32]| vector.iter_mut().for_each(|value| *value += offset);
        let queries = generate(folder.path(), Distribution::Normal, (3000, 19), shift);
        let all = VectorFile::open(&folder.path().join(VECTORS))
            .unwrap()
            .read_all(&Watch::default())
            .unwrap();
        let truth = truth_of(folder.path(), &queries);
        for (number, query) in queries.chunks(19).enumerate() {
            let distance = |vector: &[f32]| {
                vector.iter().zip(query).map(|(a, b)| (f64::from(*a) - f64::from(*b)).powi(2)).sum()
            };
            let mut ranked: Vec<(f64, u32)> = all.chunks(19).map(distance).zip(0..).collect();
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
            assert!(
                ranked[..10].iter().map(|near| near.1).eq(truth.ids(number)[..10].iter().copied())
            );
            assert!((f64::from(truth.distances(number)[99]) / ranked[99].0 - 1.0).abs() < 1e-6);
        }
    }
}

#[test]
fn the_walk_visits_as_many_nodes_as_diskanns_search_and_answers_no_worse() {
    // Several nodes in a block, and a node of two blocks.
    for shape in [(2000, 48), (400, 1100)] {
        let folder = tempfile::tempdir().unwrap();
        let watch = Arc::default();
        let queries = generate(folder.path(), Distribution::Uniform, shape, to_unit);
        blueprint(shape).link(&Workspace::in_place(folder.path()), 1 << 30, 1, 2, &watch).unwrap();
        let index = finish(folder.path(), shape.0, 32);
        let path = |name| folder.path().join(name).display().to_string();
        assert_eq!(std::fs::metadata(path(NODES)).unwrap().len(), blueprint(shape).nodes_bytes());

        let oracle = diskanns_searcher(folder.path());
        let mut alike = 0;
        for (query, (list_size, width)) in
            queries.chunks(shape.1 as usize).zip([(10, 1), (40, 4)].into_iter().cycle())
        {
            let theirs = oracle
                .search(query, 10, list_size as u32, Some(width), SearchMode::graph())
                .unwrap();
            // Its list has one more place, for the start.
            let (ours, visited) = search(&index, query, list_size + 1, width);
            let is_listed = |id| ours.candidates().any(|listed| listed == id);
            let is_alike = visited == theirs.stats.query_statistics.search_hops
                && theirs.results.iter().all(|near| is_listed(near.vertex_id))
                // It ranks only what is left in its list, and we all that was read.
                && (0..10).all(|rank| ours.nearest()[rank].0 <= theirs.results[rank].distance);
            alike += u64::from(is_alike);
        }
        // The two round their estimates differently, which can swap two candidates.
        assert!(alike >= QUERIES - 2, "{alike}");
    }
}

#[test]
fn a_graph_built_in_parts_finds_clustered_neighbours_too() {
    let folder = tempfile::tempdir().unwrap();
    let watch = Arc::<Watch>::default();
    let shape = (4000, 64);
    let queries = generate(folder.path(), Distribution::Clustered, shape, to_unit);
    blueprint(shape)
        .link_within(&Workspace::in_place(folder.path()), 1 << 20, 1, 2, &watch)
        .unwrap();
    assert!(watch.progress().0.contains("part") && folder.path().join(LINKS).exists());
    let index = finish(folder.path(), shape.0, 32);
    let truth = truth_of(folder.path(), &queries);
    let found = queries.chunks(64).enumerate().map(|(number, query)| {
        search(&index, query, 100, 4)
            .0
            .nearest()
            .iter()
            .filter(|near| truth.ids(number)[..10].contains(&near.1))
            .count()
    });
    assert!(found.sum::<usize>() as f64 >= 0.95 * 10.0 * QUERIES as f64);
}

#[test]
fn a_table_of_bytes_finds_as_many_neighbours_as_diskanns_table_of_floats() {
    for distribution in [Distribution::Uniform, Distribution::Clustered] {
        let folder = tempfile::tempdir().unwrap();
        let shape = (1000, 288);
        let queries = generate(folder.path(), distribution, shape, to_unit);
        let workspace = Workspace::in_place(folder.path());
        blueprint(shape).link(&workspace, 1 << 30, 1, 2, &Arc::default()).unwrap();
        let index = finish(folder.path(), shape.0, 72);
        let truth = truth_of(folder.path(), &queries);
        let oracle = diskanns_searcher(folder.path());
        let mut found = [0; 2];
        for (number, query) in queries.chunks(288).enumerate() {
            let is_near = |id: &u32| truth.ids(number)[..10].contains(id);
            let theirs = oracle.search(query, 10, 20, Some(1), SearchMode::graph()).unwrap();
            let (ours, _) = search(&index, query, 21, 1);
            found[0] += ours.nearest().iter().map(|near| near.1).filter(is_near).count();
            found[1] += theirs.results.iter().map(|near| near.vertex_id).filter(is_near).count();
        }
        assert!(found[0] as f64 >= 0.99 * found[1] as f64, "{distribution}: {found:?}");
    }
}
