//! NVMe commands through io_uring, past the block layer.

use crate::engine::{Command, Endpoint, Fault, QueueLayout};
use crate::ring::{CommandSet, Memory};
use io_uring::{cqueue, opcode, squeue, types};

/// `NVME_URING_CMD_IO`, whose argument has 72 bytes.
const IO_COMMAND: u32 = rustix::ioctl::opcode::read_write::<[u8; 72]>(b'N', 0x80);
const WRITE: u8 = 1;
const READ: u8 = 2;

/// Holds each queue's namespace and the binary logarithm of its block size.
pub struct Passthrough(Vec<(u32, u32)>);

impl Passthrough {
    pub fn new(layout: &QueueLayout) -> Self {
        let describe = |device: &&crate::Device| match device.endpoint {
            Endpoint::Generic { namespace, .. } => (namespace, device.block_bytes.ilog2()),
            _ => unreachable!("a device is opened for its engine"),
        };
        Self(layout.queues.iter().map(describe).collect())
    }
}

impl CommandSet for Passthrough {
    type Entry = squeue::Entry128;
    type Completion = cqueue::Entry32;

    /// Linux 6.1 holds every page of a registered buffer against the device's limit on segments,
    /// huge or not, and however few of them a command uses.
    const TAKES_REGIONS: bool = false;

    #[inline]
    fn entry(&self, command: Command, memory: Memory, user_data: u64) -> Self::Entry {
        let (namespace, shift) = self.0[command.queue as usize];
        let first_block = command.offset >> shift;
        // The bytes are laid out as the kernel's `struct nvme_uring_cmd`.
        let mut bytes = [0; 80];
        bytes[0] = if command.write { WRITE } else { READ };
        bytes[4..8].copy_from_slice(&namespace.to_ne_bytes());
        bytes[24..32].copy_from_slice(&(memory.address as u64).to_ne_bytes());
        bytes[36..40].copy_from_slice(&command.len.to_ne_bytes());
        bytes[40..44].copy_from_slice(&(first_block as u32).to_ne_bytes());
        bytes[44..48].copy_from_slice(&((first_block >> 32) as u32).to_ne_bytes());
        bytes[48..52].copy_from_slice(&((command.len >> shift) - 1).to_ne_bytes());
        opcode::UringCmd80::new(types::Fixed(command.queue), IO_COMMAND)
            .buf_index(memory.registered_as)
            .cmd(bytes)
            .build()
            .user_data(user_data)
    }

    fn takes_registered_buffers(layout: &QueueLayout) -> bool {
        layout
            .queues
            .iter()
            .all(|device| layout.buffer_bytes as u64 <= device.most_scattered_bytes())
    }

    #[inline]
    fn fault(status: u32, _: u32) -> Option<Fault> {
        (status != 0).then_some(Fault::Status(status as u16))
    }
}
