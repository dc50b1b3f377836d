//! Reads into GPU memory, and GPU telemetry. Internal: no stable API.
//!
//! NVIDIA's libraries load at run time, so feedbench builds and runs without them.

mod copying;
mod cuda;
mod cufile;
mod library;
mod mirror;
mod telemetry;

pub use copying::to_gpu;
pub use cufile::Cufile;
pub use telemetry::{Source, Telemetry};

/// The GPU's name, or what is missing. It takes no GPU memory.
pub fn availability(gpu: u32) -> feedbench_core::Result<String> {
    cuda::Device::find(gpu)?.name()
}
