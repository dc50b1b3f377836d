//! The vector database benchmark: nearest-neighbour search over an index that lies on the storage.

pub mod datagen;
mod dataset;
mod embedded;
mod engine;
mod figures;
mod milvus;
mod recipe;
pub mod run;
mod searcher;
pub mod sizing;
#[cfg(test)]
mod tests;
mod watching;

pub use dataset::{MANIFEST, Manifest, is_dataset_file};
