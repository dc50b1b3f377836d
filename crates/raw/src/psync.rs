//! `pread` and `pwrite`: a thread has one command at a time.

use crate::engine::{Command, Completions, Engine, Fault, QueueLayout};
use feedbench_core::Result;
use feedbench_io::Buffer;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

pub struct Psync {
    file: Arc<File>,
    buffer: Buffer,
    command: Option<Command>,
}

impl Psync {
    pub fn new(layout: &QueueLayout) -> Result<Self> {
        assert_eq!(layout.slots(), 1);
        let buffer = layout.buffers()?.1.remove(0);
        Ok(Self { file: layout.queues[0].file().clone(), buffer, command: None })
    }
}

impl Engine for Psync {
    fn submit(&mut self, _: u32, command: Command) {
        self.command = Some(command);
    }

    fn poll(&mut self, completions: &mut Completions) -> std::io::Result<()> {
        let Some(Command { write, len, offset, .. }) = self.command else { return Ok(()) };
        let data = &mut self.buffer[..len as usize];
        let result =
            if write { self.file.write_at(data, offset) } else { self.file.read_at(data, offset) };
        let fault = match result {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            Err(error) => Some(Fault::System(error.raw_os_error().unwrap_or(libc::EIO))),
            Ok(moved) => (moved < data.len()).then_some(Fault::Short(moved as u32)),
        };
        self.command = None;
        completions.push(0, fault);
        Ok(())
    }

    fn buffer(&mut self, _: u32) -> &mut [u8] {
        &mut self.buffer
    }
}
