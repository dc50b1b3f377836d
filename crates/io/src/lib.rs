//! Reactors, the store interface and its engines. Internal: no stable API.

mod buffer;
mod failure;
pub mod local;
mod null;
pub mod reactor;
pub mod simulated;
mod slab;
mod store;
pub mod stream;
#[cfg(test)]
mod tests;
mod waker;

pub use buffer::{Buffer, BufferPool};
pub use failure::{Failure, Operation};
pub use null::Null;
pub use slab::Slab;
pub use store::{
    Action, Backend, Capacity, Completion, Handle, Object, Request, Store, Tag, Then, Transfer,
};
pub use waker::Waker;
