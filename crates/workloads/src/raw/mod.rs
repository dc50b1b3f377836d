//! Raw I/O on files and devices: single runs, sweeps, and setting devices up.

mod access;
mod bench;
pub mod device;
mod drive;
mod figures;
mod guard;
mod knee;
mod layout;
mod outside;
mod points;
mod processors;
pub mod run;
pub mod sweep;
mod target;
