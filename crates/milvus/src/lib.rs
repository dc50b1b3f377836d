//! A client for Milvus, over gRPC. Internal: no stable API.

mod collection;
mod connection;
mod messages;
mod search;

pub use collection::{Collection, Description, Step};
pub use connection::Server;
