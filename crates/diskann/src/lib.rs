//! DiskANN's builder behind plain functions. Internal: no stable API.
//!
//! Its generic code takes minutes to compile. This crate uses none of ours, so that happens once.

use diskann::ANNResult;
use diskann::graph::config;
use diskann_disk::build::builder::build::DiskIndexBuilder;
use diskann_disk::data_model::AdHoc;
use diskann_disk::disk_index_build_parameter::{BYTES_IN_GB, MemoryBudget, NumPQChunks};
use diskann_disk::storage::DiskIndexWriter;
use diskann_disk::{DiskIndexBuildParameters, QuantizationType};
use diskann_providers::model::IndexConfiguration;
use diskann_providers::storage::{StorageReadProvider, StorageWriteProvider};
use diskann_vector::distance::Metric;
use std::io::{BufReader, BufWriter, Read, Result, Seek, Write};
use std::num::NonZero;
use std::sync::Arc;

pub const VECTORS: &str = "vectors.fbin";
/// DiskANN derives the next four names from this.
const PREFIX: &str = "index";
pub const PIVOTS: &str = "index_pq_pivots.bin";
pub const CODES: &str = "index_pq_compressed.bin";
/// The links alone, until they are laid out. Temporary files start with this name too.
pub const LINKS: &str = "index_mem.index";
pub const NODES: &str = "index_disk.index";
pub const BLOCK_BYTES: u64 = 4096;
const BUFFER_BYTES: usize = 256 << 10;

pub trait Stream: Read + Write + Seek + Send {}

impl<T: Read + Write + Seek + Send> Stream for T {}

/// Where the files of these names lie.
pub trait Folder: Send + Sync {
    fn open(&self, name: &str) -> Result<Box<dyn Stream>>;
    fn create(&self, name: &str) -> Result<Box<dyn Stream>>;
    /// `None` if there is no such file.
    fn size_of(&self, name: &str) -> Option<u64>;
    fn delete(&self, name: &str) -> Result<()>;
}

/// A folder as DiskANN takes it.
pub struct Provider(pub Arc<dyn Folder>);

impl StorageReadProvider for Provider {
    type Reader = BufReader<Box<dyn Stream>>;

    fn open_reader(&self, name: &str) -> Result<Self::Reader> {
        Ok(BufReader::with_capacity(BUFFER_BYTES, self.0.open(name)?))
    }

    fn get_length(&self, name: &str) -> Result<u64> {
        self.0.size_of(name).ok_or(std::io::ErrorKind::NotFound.into())
    }

    fn exists(&self, name: &str) -> bool {
        self.0.size_of(name).is_some()
    }
}

impl StorageWriteProvider for Provider {
    type Writer = BufWriter<Box<dyn Stream>>;

    /// Nothing that we call changes a file.
    fn open_writer(&self, _: &str) -> Result<Self::Writer> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    fn create_for_write(&self, name: &str) -> Result<Self::Writer> {
        Ok(BufWriter::with_capacity(BUFFER_BYTES, self.0.create(name)?))
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.0.delete(name)
    }
}

pub struct Build {
    pub vectors: usize,
    pub dimension: usize,
    pub degree: usize,
    pub list_size: usize,
    /// A graph that would take more is built in parts.
    pub memory_bytes: u64,
    pub threads: usize,
    pub seed: u64,
}

fn writer() -> ANNResult<DiskIndexWriter> {
    DiskIndexWriter::new(VECTORS.into(), PREFIX.into(), None, BLOCK_BYTES as usize)
}

impl Build {
    /// Quantizes to one byte, links the graph by squared distance, and lays it out.
    pub fn run(&self, provider: &Provider) -> ANNResult<()> {
        let parameters = DiskIndexBuildParameters::new(
            MemoryBudget::try_from_gb(self.memory_bytes as f64 / BYTES_IN_GB)?,
            QuantizationType::FP,
            NumPQChunks::new_with(1, self.dimension)?,
        );
        // A node's block is read whole, so links that pruning left free cost nothing to fill.
        let fill_up = |builder: &mut config::Builder| _ = builder.saturate_after_prune(true);
        let slack = config::MaxDegree::default_slack();
        let links = config::Builder::new_with(
            self.degree,
            slack,
            self.list_size,
            Metric::L2.into(),
            fill_up,
        );
        let index = IndexConfiguration::new(
            Metric::L2,
            self.dimension,
            self.vectors,
            NonZero::<usize>::MIN,
            self.threads,
            links.build()?,
        );
        DiskIndexBuilder::<AdHoc<f32>, _>::new(
            provider,
            parameters,
            index.with_pseudo_rng_from_seed(self.seed),
            writer()?,
        )?
        .build()
    }
}

/// Writes each vector beside its links.
pub fn lay_out(provider: &Provider) -> ANNResult<()> {
    writer()?.create_disk_layout::<AdHoc<f32>, _>(provider)
}
