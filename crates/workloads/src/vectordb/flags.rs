//! The flags of `feedbench vectordb`.

use super::Plan;
use super::plan::{
    Data, Datagen, Datasize, Distribution, GraphOptions, IndexType, Metric, Milvus, Place,
    SearchOptions, parse_recall,
};
use clap::{Args, Parser};
use feedbench_core::units::{parse_count, parse_seconds, parse_size};
use feedbench_core::{Error, Result};
use feedbench_harness::flags::{
    DiagnosisFlags, EngineFlags, HostFlags, Printing, Remark, Requirement, ResultOptions,
};
use feedbench_harness::{Flags, Invocation};
use std::path::PathBuf;
use std::str::FromStr;

/// MLPerf Storage's vector database: how many queries a second, at what recall?
#[derive(Parser)]
pub enum Command {
    /// Calculate the space and memory that a dataset and its index need
    #[command(after_help = "Example:\n  feedbench vectordb datasize --preset 10m")]
    Datasize(Box<DatasizeFlags>),
    /// Write the vectors, compute their ground truth and build the index; run it again to resume
    #[command(after_help = "\
Examples:
  feedbench vectordb datagen --data-dir /mnt/storage --num-vectors 100000 --distribution clustered
  feedbench vectordb datagen --data-dir truth --milvus http://db:19530 --index-type HNSW")]
    Datagen(Box<DatagenFlags>),
    /// Search the index, and measure queries/s with their recall
    #[command(after_help = "\
Examples:
  feedbench vectordb run --data-dir /mnt/storage
  feedbench vectordb run --data-dir /mnt/storage --search-list 20,50,100,200 --duration 10s
  feedbench vectordb run --data-dir /mnt/storage --target-recall 95")]
    Run(Box<RunFlags>),
}

#[derive(Args)]
#[command(next_help_heading = "Vectors (a run only checks them)")]
struct ShapeFlags {
    /// 1m or 10m vectors of 1,536 dimensions [default: 1m]
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// Number of vectors
    #[arg(long, value_name = "N", value_parser = parse_count)]
    num_vectors: Option<u64>,
    /// Number of dimensions of each vector
    #[arg(long, value_name = "N", value_parser = parse_count)]
    dimension: Option<u64>,
    /// Number of queries with a ground truth, used to measure recall [default: 1000]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    num_queries: Option<u64>,
    /// uniform (as in MLPerf), normal, or clustered (like real embeddings) [default: uniform]
    #[arg(long, value_name = "NAME", value_parser = Distribution::from_str)]
    distribution: Option<Distribution>,
    /// Distance metric: cosine or l2 [default: cosine]
    #[arg(long, value_name = "NAME", value_parser = Metric::from_str)]
    metric: Option<Metric>,
    /// Random seed for the vectors and queries [default: 42]
    #[arg(long)]
    seed: Option<u64>,
}

impl ShapeFlags {
    fn resolve(self, vector_file: Option<PathBuf>, query_file: Option<PathBuf>) -> Result<Data> {
        let Self {
            preset,
            num_vectors: vectors,
            dimension,
            num_queries: queries,
            distribution,
            metric,
            seed,
        } = self;
        Data { vectors, dimension, queries, distribution, metric, seed, vector_file, query_file }
            .checked(preset.as_deref())
    }
}

#[derive(Args)]
struct DatasetFlags {
    #[command(flatten)]
    shape: ShapeFlags,
    /// Take your own vectors from a .fvecs, .fbin, .npy, .bvecs, .u8bin or .i8bin file
    #[arg(long, value_name = "FILE", conflicts_with = "distribution")]
    vector_file: Option<PathBuf>,
    /// Query vectors for --vector-file [default: that file's last vectors, which are then not indexed]
    #[arg(long, value_name = "FILE", requires = "vector_file")]
    query_file: Option<PathBuf>,
    /// Maximum number of graph links from each vector [default: 64]
    #[arg(long, value_name = "N", help_heading = "Index", value_parser = parse_count)]
    max_degree: Option<u64>,
    /// Size of the candidate list while building the graph [default: 200]
    #[arg(long, value_name = "N", help_heading = "Index", value_parser = parse_count)]
    build_list: Option<u64>,
    /// Bytes of each compressed vector in memory [default: dimension / 8, at least 32]
    #[arg(long, value_name = "N", help_heading = "Index", value_parser = parse_count)]
    pq_bytes: Option<u64>,
}

impl DatasetFlags {
    fn resolve(self) -> Result<(Data, GraphOptions)> {
        Ok((
            self.shape.resolve(self.vector_file, self.query_file)?,
            GraphOptions::new(self.max_degree, self.build_list, self.pq_bytes)?,
        ))
    }
}

#[derive(Args)]
struct PlaceFlags {
    /// The storage under test, or null://. With --milvus, any folder for the vectors and their ground truth
    #[arg(long, value_name = "DIR", required = true)]
    data_dir: Vec<PathBuf>,
    /// Name of the dataset's folder and of the Milvus collection
    #[arg(long, value_name = "NAME", default_value = "feedbench_vectors")]
    collection: String,
    /// Read all files of the dataset first, and compare their checksums
    #[arg(long)]
    verify: bool,
    /// Use this Milvus server instead of the embedded index; any token is read from MILVUS_TOKEN
    #[arg(long, value_name = "URI", help_heading = "Milvus")]
    milvus: Option<String>,
    /// Trust this PEM certificate for https:// [default: the system's]
    #[arg(long, value_name = "FILE", help_heading = "Milvus", requires = "milvus")]
    milvus_ca: Option<PathBuf>,
    /// Fail when inserting, flushing, indexing, compacting or loading takes this long
    #[arg(long, value_name = "TIME", help_heading = "Milvus", default_value = "6h", requires = "milvus", value_parser = parse_seconds)]
    stage_timeout: f64,
}

impl PlaceFlags {
    fn resolve(
        self,
        engine: EngineFlags,
        results: &ResultOptions,
        remarks: &mut Vec<Remark>,
    ) -> Result<Place> {
        let milvus = self.milvus.map(|uri| Milvus::new(&uri, self.milvus_ca, self.stage_timeout));
        Place::new(
            &self.collection,
            milvus.transpose()?,
            engine.with_dirs(self.data_dir, results, remarks)?,
        )
    }
}

#[derive(Args)]
pub struct DatasizeFlags {
    #[command(flatten)]
    dataset: DatasetFlags,
    #[command(flatten)]
    printing: Printing,
}

#[derive(Args)]
#[command(mut_arg("pq_bytes", |flag| flag.conflicts_with("milvus")))]
pub struct DatagenFlags {
    #[command(flatten)]
    place: PlaceFlags,
    /// Replace feedbench's earlier dataset, index or collection if it differs
    #[arg(long)]
    force: bool,
    /// Memory limit for building the index [default: as needed, up to half of available memory]
    #[arg(long, value_name = "SIZE", help_heading = "Index", conflicts_with = "milvus", value_parser = parse_size)]
    build_memory: Option<u64>,
    /// Milvus index type: DISKANN, HNSW, AISAQ or FLAT
    #[arg(long, value_name = "TYPE", help_heading = "Milvus", default_value = "DISKANN", value_parser = IndexType::from_str)]
    index_type: IndexType,
    /// Shards in the Milvus collection [default: 10 for ten million vectors or more, else 1]
    #[arg(long, value_name = "N", help_heading = "Milvus", requires = "milvus", value_parser = parse_count)]
    num_shards: Option<u64>,
    #[command(flatten)]
    dataset: DatasetFlags,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    results: ResultOptions,
}

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    place: PlaceFlags,
    /// Number of timed runs [default: 5, or 1 per size if --search-list has several]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    runs: Option<u64>,
    /// The length of each run [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    duration: Option<f64>,
    /// End each run after this many queries
    #[arg(long, value_name = "N", value_parser = parse_count)]
    queries: Option<u64>,
    /// Queries in flight [default: 64, or 1 for Milvus]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    concurrency: Option<u64>,
    /// Number of nearest neighbours to return [default: 10]
    #[arg(long, visible_alias = "top-k", value_name = "N", value_parser = parse_count)]
    search_limit: Option<u64>,
    /// Size of the search's candidate list; several, such as 20,50,200, give a curve [default: 200]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    search_list: Vec<u64>,
    /// Run with the smallest search list that reaches this recall, such as 95
    #[arg(long, value_name = "PERCENT", conflicts_with = "search_list", value_parser = parse_recall)]
    target_recall: Option<f64>,
    /// Number of graph nodes that a query reads at once [default: 4]
    #[arg(long, value_name = "N", conflicts_with = "milvus", value_parser = parse_count)]
    beam_width: Option<u64>,
    /// Cache this many nodes near the graph's entry point in memory [default: 0]
    #[arg(long, value_name = "N", conflicts_with = "milvus", value_parser = parse_count)]
    cache_nodes: Option<u64>,
    /// Cycle through the queries that have a ground truth, as a run through Milvus does
    #[arg(long)]
    repeat_queries: bool,
    /// Write the ids that each query returns to answers-LIST.csv in the result folder
    #[arg(long)]
    save_answers: bool,
    /// Exit with code 3 unless the run reaches --target-recall (pass) or follows an MLPerf division's rules
    #[arg(long, value_name = "LEVEL")]
    require: Option<Requirement>,
    /// Queries in each request; --concurrency then counts requests [default: 1]
    #[arg(long, value_name = "N", help_heading = "Milvus", requires = "milvus", value_parser = parse_count)]
    batch_size: Option<u64>,
    /// Count the reads of this block device, such as nvme0n1, as Milvus's reads
    #[arg(long, value_name = "NAME", help_heading = "Milvus", requires = "milvus")]
    device: Option<PathBuf>,
    #[command(flatten)]
    shape: ShapeFlags,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    diagnosis: DiagnosisFlags,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    results: ResultOptions,
}

impl Flags for Command {
    type Plan = Plan;

    fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Invocation> {
        match self {
            Self::Datasize(flags) => {
                let (data, graph) = flags.dataset.resolve()?;
                Ok(Invocation::new(Plan::Datasize(Datasize { data, graph }), flags.printing, None))
            }
            Self::Datagen(flags) => {
                let (data, graph) = flags.dataset.resolve()?;
                let verify = flags.place.verify;
                let plan = Datagen {
                    build_memory_bytes: flags.build_memory,
                    index_type: flags.index_type,
                    shards: flags.num_shards,
                    force: flags.force,
                    verify,
                    ..Datagen::of(
                        data,
                        graph,
                        flags.place.resolve(flags.engine, &flags.results, remarks)?,
                    )
                };
                Ok(Invocation::new(
                    Plan::Datagen(plan.checked()?),
                    flags.printing,
                    Some(flags.results),
                ))
            }
            Self::Run(flags)
                if matches!(flags.require, Some(Requirement::Pass))
                    && flags.target_recall.is_none() =>
            {
                Err(Error::input("--require pass needs a --target-recall"))
            }
            Self::Run(flags) => {
                let options = SearchOptions {
                    top_k: flags.search_limit,
                    lists: flags.search_list,
                    target_recall_percent: flags.target_recall,
                    beam_width: flags.beam_width,
                    cached_nodes: flags.cache_nodes,
                    concurrency: flags.concurrency,
                    batch_size: flags.batch_size,
                    runs: flags.runs,
                    run_seconds: flags.duration,
                    run_queries: flags.queries,
                    device: flags.device,
                    repeat_queries: flags.repeat_queries,
                    save_answers: flags.save_answers,
                    verify: flags.place.verify,
                };
                let plan = options.resolve(
                    flags.shape.resolve(None, None)?,
                    flags.place.resolve(flags.engine, &flags.results, remarks)?,
                )?;
                let probing = flags.diagnosis.resolve(flags.target_recall.is_some());
                let invocation =
                    Invocation::new(Plan::Run(plan), flags.printing, Some(flags.results))
                        .probing(probing);
                Ok(invocation.on(flags.hosts.resolve()?).requiring(flags.require))
            }
        }
    }
}
