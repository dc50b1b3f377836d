//! The vector database benchmark: nearest-neighbour search over an index that lies on the storage.

pub mod datagen;
mod dataset;
mod embedded;
mod engine;
mod figures;
mod milvus;
mod own_files;
mod recipe;
pub mod run;
mod searcher;
pub mod sizing;
mod stages;
#[cfg(test)]
mod tests;
mod watching;

pub use dataset::{MANIFEST, Manifest};
pub use own_files::recogniser;
