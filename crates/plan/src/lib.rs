//! The options that workloads share, the mechanisms of presets and rules, and other tools' syntax.
//! It does no I/O. Internal: no stable API.

pub mod foreign;
pub mod hosts;
pub mod io;
pub mod keys;
pub mod names;
pub mod presets;
pub mod rules;
pub mod settings;
pub mod storage;
pub mod syntax;
pub mod system;
pub mod uri;
pub mod vectors;

pub use keys::{Key, plain_name};
pub use storage::{BucketAccess, Destination, Engine, IoMode, Location, Storage, StorageOptions};

pub const DEFAULT_SEED: u64 = 123;
