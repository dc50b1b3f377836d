//! AiSIO's file-based benchmarks: its datasets, and loading batches of whole files.

mod batches;
mod checks;
mod classes;
mod filperf;
pub mod generate;
pub mod load;
mod loader;
pub mod mapping;
mod source;

pub use classes::recogniser;
