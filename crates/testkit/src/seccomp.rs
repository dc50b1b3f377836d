//! Takes io_uring from one command, as a container's seccomp profile does.
#![allow(unsafe_code)]

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};
use std::os::unix::process::CommandExt;
use std::process::Command;

pub fn forbid_io_uring(command: &mut Command) {
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        // The call's number is the first word.
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, 1, libc::SYS_io_uring_setup as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let install = move || {
        rustix::thread::set_no_new_privs(true)?;
        let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
        // SAFETY: the kernel copies the program, which lives until the call returns.
        match unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        }
    };
    // SAFETY: the hook makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(install) };
}
