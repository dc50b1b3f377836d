//! Raw I/O: one loop that keeps queues full, over any engine. Internal: no stable API.
//!
//! The same engines read files by their extents. The loop stands apart from the reactors, since it
//! has only tens of nanoseconds for a request.

mod counts;
mod driver;
mod engine;
mod extents;
mod null;
mod passthrough;
mod psync;
mod reader;
mod ring;
#[cfg(test)]
mod tests;
mod worker;
mod workers;

pub use engine::{Device, Endpoint, EngineKind};
pub use extents::ByExtents;
pub use worker::{Contents, Load, Order, Stats};
pub use workers::{Setup, Workers};
