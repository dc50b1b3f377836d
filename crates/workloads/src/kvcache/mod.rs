//! The KV cache benchmark: conversations whose state is written once and read back many times.
//!
//! A `Source` offers requests to the `Server`, whose workers ask the `Cache` for whole objects.
//! None of the three does I/O. The cache orders `Move`s, which each reactor's `Mover` carries out.

mod account;
mod cache;
mod conversations;
mod desk;
mod documents;
mod figures;
mod folder;
mod mover;
mod moves;
mod replay;
mod request;
pub mod run;
mod search;
mod server;
mod sizing;
#[cfg(test)]
mod tests;
mod trace;
mod trial;
mod users;

pub use folder::recognise;
pub use sizing::{datasize, preview};
pub use trace::read_file as read_trace;
