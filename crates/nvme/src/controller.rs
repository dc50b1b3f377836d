//! The handle that threads share, which checks requests for queues against the limits.

use crate::admin::Admin;
use crate::dma::Block;
use crate::fake::{self, Fake};
use crate::identify::{Identity, Namespace};
use crate::prp;
use crate::queue::{Buffers, Queue};
use crate::ranges::Ranges;
use crate::registers::Registers;
use feedbench_core::units::show_size;
use feedbench_core::{Error, Result};
use std::sync::{Arc, Mutex};

const FAKE_PAGE_BYTES: usize = 4096;

/// The controller is shut down when the last clone and the last of its queues are dropped.
#[derive(Clone)]
pub struct Controller(Arc<Shared>);

struct Shared {
    name: String,
    identity: Identity,
    queue_ids: Mutex<Ranges>,
    /// The fake controller has none.
    hardware: Option<Hardware>,
}

struct Hardware {
    /// Apart from the admin queue, so that a look at the status never waits for a command.
    registers: Registers,
    admin: Mutex<Admin>,
}

impl Controller {
    /// Takes sole use of the controller at a PCI address such as `0000:00:10.0`, and resets it.
    pub fn open(address: &str) -> Result<Self> {
        let mut admin = Admin::start(address).map_err(|error| error.within(address))?;
        let identity = admin.introduce().map_err(|error| error.within(address))?;
        let hardware = Hardware { registers: admin.registers.clone(), admin: Mutex::new(admin) };
        Ok(Self::new(address, identity, Some(hardware)))
    }

    /// A controller that completes commands as soon as they are rung, and moves no data.
    pub fn in_memory(namespace: Namespace) -> Self {
        let identity = Identity {
            model: "in-memory controller".into(),
            serial: String::new(),
            firmware: String::new(),
            driver: "memory".into(),
            most_transfer_bytes: prp::most_bytes(FAKE_PAGE_BYTES) as u64,
            most_queues: u16::MAX.into(),
            most_depth: u16::MAX.into(),
            namespaces: vec![namespace],
        };
        Self::new("in-memory controller", identity, None)
    }

    fn new(name: &str, identity: Identity, hardware: Option<Hardware>) -> Self {
        let queue_ids = Mutex::new(Ranges::new(1..identity.most_queues as u64 + 1));
        Self(Arc::new(Shared { name: name.to_owned(), identity, queue_ids, hardware }))
    }

    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    /// A queue for `depth` commands in flight, each with a buffer of its own.
    pub fn queue(&self, namespace_id: u32, depth: usize, buffer_bytes: usize) -> Result<Queue> {
        self.check(namespace_id, depth, buffer_bytes)
            .and_then(|namespace| self.make_queue(namespace, depth, buffer_bytes))
            .map_err(|error| error.within(&self.0.name))
    }

    fn check(&self, id: u32, depth: usize, buffer_bytes: usize) -> Result<Namespace> {
        let Identity { namespaces, most_depth, most_transfer_bytes, .. } = self.identity();
        let Some(&namespace) = namespaces.iter().find(|namespace| namespace.id == id) else {
            let ids: Vec<_> = namespaces.iter().map(|namespace| namespace.id).collect();
            return Err(Error::input(format!("no namespace {id}; the active ones are {ids:?}")));
        };
        let problem = if namespace.metadata_bytes > 0 {
            format!(
                "namespace {id} has {} bytes of metadata per block, which this driver does not \
                 handle; give it a format without metadata",
                namespace.metadata_bytes
            )
        } else if !(1..=*most_depth).contains(&depth) {
            format!("a queue depth of {depth} is not possible; it can be 1 to {most_depth}")
        } else if !(namespace.block_bytes.into()..=*most_transfer_bytes)
            .contains(&(buffer_bytes as u64))
        {
            format!(
                "a transfer of {} is not possible; it can be {} to {}",
                show_size(buffer_bytes as f64),
                show_size(namespace.block_bytes.into()),
                show_size(*most_transfer_bytes as f64)
            )
        } else {
            return Ok(namespace);
        };
        Err(Error::input(problem))
    }

    fn make_queue(&self, namespace: Namespace, depth: usize, bytes: usize) -> Result<Queue> {
        let mut lease = self.lease()?;
        // A ring holds one command fewer than it has entries.
        let entries = depth + 1;
        let Some(Hardware { registers, admin }) = &self.0.hardware else {
            let buffers = Buffers::new(depth, bytes, FAKE_PAGE_BYTES, Block::unreachable)?;
            let fake = Fake::new(namespace.blocks);
            return Ok(Queue::new(lease, fake::rings(entries)?, buffers, namespace, Some(fake)));
        };
        let mut admin = admin.lock().unwrap();
        let page_bytes = registers.capabilities.page_bytes;
        let buffers = Buffers::new(depth, bytes, page_bytes, |len| admin.allocate(len))?;
        let rings = admin.create_queue(lease.id, entries)?;
        lease.created = true;
        Ok(Queue::new(lease, rings, buffers, namespace, None))
    }

    fn lease(&self) -> Result<Lease> {
        let Some(id) = self.0.queue_ids.lock().unwrap().take(1, 1) else {
            let most = self.identity().most_queues;
            return Err(Error::input(format!("too many queues; the controller has {most}")));
        };
        Ok(Lease { shared: self.0.clone(), id: id as u16, created: false })
    }
}

/// The use of one queue id. Dropping it deletes the queue on the controller.
pub(crate) struct Lease {
    shared: Arc<Shared>,
    id: u16,
    created: bool,
}

impl Lease {
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    pub fn controller_is_dead(&self) -> bool {
        self.shared.hardware.as_ref().is_some_and(|hardware| hardware.registers.is_dead())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(hardware) = self.shared.hardware.as_ref().filter(|_| self.created) {
            hardware
                .admin
                .lock()
                .unwrap_or_else(|poison| poison.into_inner())
                .delete_queue(self.id);
        }
        self.shared.queue_ids.lock().unwrap().give_back(self.id.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use feedbench_core::ErrorKind;

    const NAMESPACE: Namespace =
        Namespace { id: 1, blocks: 8, block_bytes: 512, metadata_bytes: 0 };

    fn refusal(controller: &Controller, namespace: u32, depth: usize, bytes: usize) -> String {
        let error = controller.queue(namespace, depth, bytes).err().unwrap();
        assert_eq!(error.kind, ErrorKind::Input);
        error.to_string()
    }

    #[test]
    fn a_refusal_names_the_limit() {
        let controller = Controller::in_memory(NAMESPACE);
        assert!(refusal(&controller, 2, 1, 512).contains("the active ones are [1]"));
        for depth in [0, 65536] {
            assert!(refusal(&controller, 1, depth, 512).contains("1 to 65535"));
        }
        for bytes in [0, 511, (2 << 20) + 512] {
            assert!(refusal(&controller, 1, 1, bytes).contains("512 B to 2"));
        }
        let with_metadata = Controller::in_memory(Namespace { metadata_bytes: 8, ..NAMESPACE });
        assert!(refusal(&with_metadata, 1, 1, 512).contains("8 bytes of metadata"));
    }

    #[test]
    fn a_dropped_queue_makes_room_for_another() {
        let identity = Controller::in_memory(NAMESPACE).identity().clone();
        let controller = Controller::new("test", Identity { most_queues: 1, ..identity }, None);
        let queue = controller.queue(1, 1, 512).unwrap();
        assert!(refusal(&controller, 1, 1, 512).contains("the controller has 1"));
        drop(queue);
        assert!(controller.queue(1, 1, 512).is_ok());
    }

    #[test]
    fn handles_cross_threads() {
        fn shared<T: Send + Sync + Clone>() {}
        fn sent<T: Send>() {}
        shared::<Controller>();
        sent::<Queue>();
    }
}
