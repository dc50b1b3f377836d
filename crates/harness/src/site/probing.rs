//! A site as the diagnosis uses it. Probes pass the page cache by where they can, so that the size and the
//! number of their requests are what reaches the storage.

use super::{Medium, Site};
use crate::budget::{Budget, Demand};
use crate::effort::Effort;
use crate::signs::ClientSign;
use crate::{Job, probe};
use feedbench_core::Result;
use feedbench_host::direct;
use feedbench_io::local::Caching;
use feedbench_io::reactor::Reactors;
use feedbench_raw::ByExtents;
use std::path::Path;

impl Site {
    pub fn is_buffered(&self) -> bool {
        matches!(&self.medium, Medium::Mounted(local) if local.caching == Caching::Buffered)
    }

    /// The sign that the client held this effort back, as it always does on a storage that answers
    /// at once.
    pub fn client_sign(&self, effort: &Effort) -> Option<ClientSign> {
        let of_null = || ClientSign::saturation("null:// has no storage to wait for");
        ClientSign::strongest([effort.client.sign(), self.answers_at_once().then(of_null)])
    }

    /// For probes of work that read these extents.
    pub fn with_extents(self, by_extents: Option<ByExtents>) -> Self {
        Self { by_extents, ..self }
    }

    /// `file` is one of those that will be read, under the data directory.
    pub(crate) fn prepare_to_probe_reads(&mut self, file: &Path) {
        // Probes are of the storage, so what they read stays on this host.
        self.gpu = None;
        let Medium::Mounted(local) = &mut self.medium else { return };
        local.evict_on_close = true;
        if local.caching == Caching::Buffered
            && let Ok(Some(alignment)) = direct::alignment(&local.roots[0].join(file))
        {
            local.caching = Caching::Direct { alignment };
        }
    }

    /// `folder` is a marked one, under the data directory.
    pub(crate) fn prepare_to_probe_writes(&mut self, folder: &str) {
        let marker = Path::new(folder).join(crate::owned::MARKER);
        let was_buffered = self.is_buffered();
        self.prepare_to_probe_reads(&marker);
        if let Medium::Mounted(local) = &mut self.medium
            && was_buffered
            && local.caching != Caching::Buffered
            && probe::try_writing(&local.roots[0].join(folder), local.caching).is_err()
        {
            local.caching = Caching::Buffered;
        }
    }

    /// Returns the reactors, and how many requests they can have in flight.
    pub(crate) fn reactors_for_a_probe(
        &self,
        demand: &Demand,
        job: &mut Job,
    ) -> Result<(Reactors, u64)> {
        // Spare buffers to rotate through would take longer to fault in than a probe lasts.
        let needed = demand.memory_bytes() + (self.cpus.usable * demand.buffer_bytes) as u64;
        let mut site = self.clone();
        site.storage.buffer_memory_bytes =
            Some(needed.min(Budget::buffer_memory(&self.storage, &self.share)?));
        let (count, grant) = site.grant(demand)?;
        let depth = demand.actors.min((count * grant.capacity.requests) as u64);
        Ok((site.reactors_and_cut(demand, job)?.0, depth))
    }
}
