//! How the programs that feedbench starts are tied to it.
#![allow(unsafe_code)]

use rustix::process::{Signal, set_parent_process_death_signal};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// The program gets SIGTERM when the thread that started it ends.
pub fn end_with_us(command: &mut Command) -> &mut Command {
    // SAFETY: the hook makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) }
}

/// The program has no terminal, so it can neither ask there nor hear its Ctrl-C.
pub fn in_own_session(command: &mut Command) -> &mut Command {
    // SAFETY: as above.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
}
