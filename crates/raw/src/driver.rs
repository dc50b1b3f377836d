//! The user-space NVMe driver, with a queue pair for each of a thread's queues.

use crate::engine::{Command, Completions, Device, Endpoint, Engine, Fault, QueueLayout};
use feedbench_core::Result;
use feedbench_nvme::Queue;

pub struct Driver {
    /// Each queue is paired with the binary logarithm of its block size.
    queues: Vec<(Queue, u32)>,
    depth: u32,
}

impl Driver {
    pub fn new(layout: &QueueLayout) -> Result<Self> {
        let make = |device: &&Device| {
            let Endpoint::Controller(controller, namespace) = &device.endpoint else {
                unreachable!("a device is opened for its engine")
            };
            let queue = controller.queue(namespace.id, layout.depth, layout.buffer_bytes);
            Ok((queue.map_err(|error| error.within(&device.name))?, namespace.block_bytes.ilog2()))
        };
        let queues = layout.queues.iter().map(make).collect::<Result<_>>()?;
        Ok(Self { queues, depth: layout.depth as u32 })
    }
}

impl Engine for Driver {
    #[inline]
    fn submit(&mut self, slot: u32, command: Command) {
        let (queue, shift) = &mut self.queues[command.queue as usize];
        let local_slot = (slot - command.queue * self.depth) as u16;
        queue.submit(local_slot, command.write, command.offset >> *shift, command.len >> *shift);
    }

    #[inline]
    fn poll(&mut self, completions: &mut Completions) -> std::io::Result<()> {
        self.queues.iter_mut().for_each(|(queue, _)| queue.ring());
        for ((queue, _), number) in self.queues.iter_mut().zip(0..) {
            let first = number * self.depth;
            let count = queue.reap(|local_slot, status| {
                completions.push(
                    first + u32::from(local_slot),
                    (status != 0).then_some(Fault::Status(status)),
                );
            });
            if count == 0 {
                queue.check().map_err(std::io::Error::other)?;
            }
        }
        Ok(())
    }

    fn buffer(&mut self, slot: u32) -> &mut [u8] {
        self.queues[(slot / self.depth) as usize].0.buffer((slot % self.depth) as u16)
    }
}
