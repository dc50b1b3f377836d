//! Raw I/O: one loop that keeps queues full, over any engine. Internal: no stable API.
//!
//! It stands apart from the reactors, since it has only tens of nanoseconds for a request.

mod driver;
mod null;
mod passthrough;
mod path;
mod psync;
mod ring;
mod team;
#[cfg(test)]
mod tests;
mod worker;

pub use path::{Device, Endpoint, Way};
pub use team::{Setup, Team};
pub use worker::{Account, Contents, Load, Order};
