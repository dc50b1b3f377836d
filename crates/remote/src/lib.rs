//! Object stores behind the store interface, and publishing. Internal: no stable API.
//!
//! The async runtime stays in here: everything public blocks.

mod client;
mod clouds;
mod engine;
mod environment;
mod fault;
mod link;
mod objects;
mod oci;
pub mod publish;
mod remote;
mod transport;

pub use engine::RANGE_BYTES;
pub use link::Counters;
pub use remote::Remote;

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    // A reactor gets its turn back after this many tasks, so that its timers stay on time.
    const TASKS_IN_A_TURN: u32 = 16;
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .event_interval(TASKS_IN_A_TURN)
        .build()
}
