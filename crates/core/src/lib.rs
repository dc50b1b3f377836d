//! What every other feedbench crate shares. Internal: no stable API.

pub mod clock;
mod error;
pub mod latency;
pub mod metric;
pub mod payload;
pub mod record;
pub mod secrets;
pub mod seed;
pub mod stats;
pub mod suggest;
pub mod units;

pub use error::{Error, ErrorKind, Result};
