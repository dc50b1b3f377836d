//! Raw I/O on files and devices: single runs, sweeps, and setting devices up.

pub mod access;
mod bench;
pub mod device;
mod drive;
mod figures;
mod file;
pub mod guard;
mod knee;
mod layout;
mod mark;
mod mkfs;
mod outside;
mod points;
mod processors;
pub mod run;
pub mod sweep;
pub mod target;

pub use file::recognise;
pub use target::path_of;
