//! Programs that must not outlive feedbench, even if it is killed.
#![allow(unsafe_code)]

use rustix::process::{Signal, set_parent_process_death_signal};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// The program gets SIGTERM when the thread that started it ends.
pub fn end_with_us(command: &mut Command) -> &mut Command {
    // SAFETY: the hook makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) }
}
