//! The KV cache as inference engines keep it: chunks of fixed size, named by the hash of their prefix.
//!
//! A `Source` gives requests as lists of chunks. The `Cache` decides in their order what is read, written
//! and evicted, so the counts do not depend on the storage. The `Schedule` turns that into jobs on
//! files, which each reactor's `Mover` carries out.

mod cache;
mod curve;
pub mod description;
pub mod flags;
mod flusher;
mod folder;
mod gates;
pub mod layout;
mod lru;
mod mover;
mod outcome;
pub mod plan;
pub mod run;
mod schedule;
mod sessions;
pub mod sizing;
pub mod source;
mod summary;
#[cfg(test)]
mod tests;
mod traces;
mod trial;
mod warm_start;
