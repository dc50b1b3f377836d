//! Files and devices that are reached by raw requests: finding, guarding, filling and opening them.

pub mod access;
pub mod drive;
pub mod file;
pub mod guard;
pub mod layout;
pub mod mapping;
mod mark;
pub mod target;
