//! A lock on a folder in a bucket: an object for each holder, which it rewrites while it lives.
//!
//! Each process first writes its own lease and then looks for others'. Buckets show a write to all
//! later requests, so of two that conflict at least one sees the other. No clocks need to agree: a
//! lease is alive if it is seen to change.

use super::lock::busy;
use super::note::{note_text, read_note};
use crate::Job;
use crate::volume::{Volume, name_in};
use feedbench_core::clock::{self, Nanos, SECOND};
use feedbench_core::{Error, Result};
use feedbench_host::locks::Sharing;
use feedbench_host::{inventory, limits};
use feedbench_io::reactor::Totals;
use feedbench_remote::Remote;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

/// The folder of leases, within the marked one.
pub const LEASES: &str = ".feedbench-locks";
/// This object names the writer's lease, so that a reader need not list anything.
const WRITER: &str = "writer";
const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
/// A lease that does not change for this long has lost its holder.
const LEASE_TIME: Nanos = 60 * SECOND;
/// Services refuse a client whose clock is 15 minutes off, so an older lease needs no watching.
const CERTAINLY_STALE_SECONDS: f64 = 3600.0;
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Holder {
    host: String,
    pid: i32,
    /// The boot and the namespace in which `pid` has its meaning.
    pid_scope: Option<String>,
    /// In seconds since 1970.
    renewed_at: f64,
}

#[derive(Serialize, Deserialize)]
struct Writer {
    lease: String,
}

fn pid_scope() -> Option<String> {
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
    Some(format!("{} {}", inventory::boot_id()?.trim(), namespace.display()))
}

impl Holder {
    fn this_process() -> Self {
        Self {
            host: inventory::host_name(),
            pid: std::process::id() as i32,
            pid_scope: pid_scope(),
            renewed_at: clock::unix_seconds(),
        }
    }

    fn has_certainly_ended(&self) -> bool {
        let is_local = self.pid_scope.is_some() && self.pid_scope == pid_scope();
        let is_gone = |pid| test_kill_process(pid) == Err(Errno::SRCH);
        is_local && Pid::from_raw(self.pid.max(0)).is_some_and(is_gone)
            || clock::unix_seconds() - self.renewed_at > CERTAINLY_STALE_SECONDS
    }
}

pub struct Lease {
    remote: Arc<Remote>,
    /// The marked folder.
    folder: PathBuf,
    /// The objects to delete at the end, in order.
    written: Vec<String>,
    /// Dropping the sender ends the thread.
    renewal: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    pub fn take(
        remote: &Arc<Remote>,
        folder: &Path,
        sharing: Sharing,
        job: &mut Job,
    ) -> Result<Self> {
        let id = format!("{:016x}", super::fresh_number());
        let mut lease = Self {
            remote: remote.clone(),
            folder: folder.into(),
            written: Vec::new(),
            renewal: None,
        };
        match lease.write(&id, &Holder::this_process()) {
            Ok(()) => lease.keep_renewing(&id)?,
            Err(error) if sharing == Sharing::Exclusive => return Err(error),
            // Whoever may only read the bucket goes without a lease, but still yields to a writer.
            Err(_) => {}
        }
        if sharing == Sharing::Shared {
            // To whoever may not list the bucket, S3 denies access to an object that is absent.
            if let Ok(Some(writer)) = lease.read::<Writer>(WRITER)
                && lease.read::<Holder>(&writer.lease).is_ok()
            {
                lease.yield_to(&writer.lease, job)?;
            }
            return Ok(lease);
        }
        // Only the one writer that finds no other may name itself to the readers. A reader that
        // came before it did so is found by the second look.
        lease.yield_to_all_but(&id, job)?;
        lease.write(WRITER, &Writer { lease: id.clone() })?;
        lease.yield_to_all_but(&id, job)?;
        Ok(lease)
    }

    fn path_of(&self, name: &str) -> PathBuf {
        self.folder.join(LEASES).join(name)
    }

    fn key_of(&self, name: &str) -> String {
        name_in(&self.remote, &self.path_of(name))
    }

    fn read<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        read_note(&Volume::Bucket(self.remote.clone()), &self.path_of(name))
    }

    fn write(&mut self, name: &str, note: &impl Serialize) -> Result<()> {
        let key = self.key_of(name);
        self.remote
            .write(&key, note_text(note))
            .map_err(|error| Error::input(error.to_string()))?;
        self.written.insert(0, key);
        Ok(())
    }

    fn keep_renewing(&mut self, id: &str) -> Result<()> {
        let remote = self.remote.clone();
        let key = self.key_of(id);
        let (stop, stopped) = mpsc::channel();
        let renew = move || {
            while stopped.recv_timeout(RENEWAL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // The next renewal makes up for one that fails.
                let _ = remote.write(&key, note_text(&Holder::this_process()));
            }
        };
        let thread = std::thread::Builder::new().name("lease".into()).spawn(renew);
        let thread = thread.map_err(|error| Error::failed(limits::no_thread(error).to_string()))?;
        self.renewal = Some((stop, thread));
        Ok(())
    }

    fn yield_to_all_but(&self, own: &str, job: &mut Job) -> Result<()> {
        let leases = name_in(&self.remote, &self.folder.join(LEASES));
        for entry in self.remote.list(leases, true) {
            let (name, _) = entry?;
            if name != own && name != WRITER {
                self.yield_to(&name, job)?;
            }
        }
        Ok(())
    }

    /// Fails if the other lease is alive, and removes it if it is not.
    fn yield_to(&self, other: &str, job: &mut Job) -> Result<()> {
        let Some(holder) = self.read::<Holder>(other)? else { return Ok(()) };
        job.begin_stage(format!("waiting to see whether the run on {} has ended", holder.host));
        let expires_at = clock::now() + LEASE_TIME;
        while !holder.has_certainly_ended() && clock::now() < expires_at {
            std::thread::sleep(LOOK_INTERVAL);
            job.report(Totals::default(), None);
            job.check_interrupt()?;
            match self.read::<Holder>(other)? {
                None => return Ok(()),
                Some(renewed) if renewed != holder => return Err(busy(&self.folder)),
                Some(_) => {}
            }
        }
        // A reader may lack the right to delete it, and can go on all the same.
        let _ = self.remote.delete(&self.key_of(other));
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A renewal that came after the deletion would bring the lease back.
        if let Some((stop, thread)) = self.renewal.take() {
            drop(stop);
            let _ = thread.join();
        }
        // What cannot be deleted lapses.
        self.written.iter().for_each(|key| drop(self.remote.delete(key)));
    }
}
