//! A polled NVMe driver in user space, over vfio-pci or uio_pci_generic. Internal: no stable API.
//!
//! A [`Controller`] owns the device and its admin queue. Each [`Queue`] belongs to one thread,
//! which submits and reaps without a lock, a system call or an interrupt. The driver never binds
//! or unbinds a device.

mod admin;
mod barrier;
mod command;
mod controller;
mod device;
mod dma;
mod fake;
mod identify;
mod memory;
mod prp;
mod queue;
mod ranges;
mod registers;
mod rings;
mod status;

pub use controller::Controller;
pub use identify::{Identity, Namespace};
pub use queue::Queue;
pub use status::describe_status;
