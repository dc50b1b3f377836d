//! The plans of AiSIO's file-based benchmarks.

mod generate;
mod load;
mod shape;

pub use generate::{Generate, Wanted};
pub use load::{Backend, Load};
pub use shape::Shape;
