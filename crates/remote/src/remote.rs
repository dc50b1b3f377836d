//! A bucket under test: blocking calls for the untimed work, and its engine for the timed.

use crate::client::{Access, Client};
use crate::engine::Engine;
use crate::fault::{Fault, Kind, Outcome, optional};
use crate::link::{Counters, Policy};
use crate::objects::Terms;
use feedbench_core::{Error, Result};
use feedbench_io::{Backend, Operation};
use feedbench_plan::uri::Bucket;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Runtime;

/// A bucket that is scaling up throttles for a while, and a benchmark should outlast that.
const TRIES: u32 = 10;
/// Untimed work that fails this often has the wrong address, and should say so soon.
const UNTIMED_TRIES: u32 = 5;
/// So that a request that stalls is tried again before the run gives up on it.
const STALLS_IN_A_TIMEOUT: u32 = 4;
/// Of an object, what is compared across endpoints.
const COMPARED_BYTES: usize = 4096;

pub struct Remote {
    access: Arc<Access>,
    clients: Vec<Client>,
    runtime: Runtime,
}

impl Remote {
    pub fn connect(bucket: &Bucket, io_timeout: Duration) -> Result<Self> {
        let refused = |fault: Fault| Error::input(format!("cannot reach {bucket}: {fault}"));
        let patience = io_timeout / STALLS_IN_A_TIMEOUT;
        let policy = Policy { tries: TRIES, patience, counters: Arc::default() };
        let access = Arc::new(Access::new(bucket, policy, false).map_err(refused)?);
        let untimed = Policy { tries: UNTIMED_TRIES, ..access.policy.clone() };
        let clients = access.clients(&untimed).map_err(refused)?;
        let runtime = crate::runtime().map_err(|error| refused(Fault::fatal(error.to_string())))?;
        runtime.block_on(clients[0].sign_in()).map_err(refused)?;
        Ok(Self { access, clients, runtime })
    }

    /// With the endpoints that the environment added.
    pub fn bucket(&self) -> &Bucket {
        &self.access.bucket
    }

    pub fn counters(&self) -> Arc<Counters> {
        self.access.policy.counters.clone()
    }

    pub fn backend(&self) -> Arc<dyn Backend> {
        Arc::new(Engine(self.access.clone()))
    }

    pub fn describe(&self, name: &str) -> String {
        format!("{}/{name}", self.bucket().to_string().trim_end_matches('/'))
    }

    fn wait<T>(
        &self,
        operation: Operation,
        name: &str,
        work: impl Future<Output = Outcome<T>>,
    ) -> Result<T> {
        self.runtime.block_on(work).map_err(|fault| {
            Error::failed(format!("cannot {} {}: {fault}", operation.verb(), self.describe(name)))
        })
    }

    /// At most `limit` bytes of the object; `None` if there is none.
    pub fn read_start(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        self.wait(Operation::Read, name, self.clients[0].read_start(name, limit))
    }

    /// Fills `out` from `offset` on, or as far as the object goes. Returns the bytes that were read.
    pub fn read_at(&self, name: &str, offset: u64, out: &mut [u8]) -> Result<usize> {
        let piece = self.wait(Operation::Read, name, self.clients[0].read(name, offset, out))?;
        Ok(piece.len)
    }

    pub fn size(&self, name: &str) -> Result<Option<u64>> {
        self.wait(Operation::Open, name, async { optional(self.clients[0].size(name).await) })
    }

    pub fn write(&self, name: &str, text: String) -> Result<()> {
        self.wait(
            Operation::Write,
            name,
            self.clients[0].put(name, text.into(), Default::default()),
        )
    }

    /// Writes the object unless there is one of that name, which then stays as it is.
    pub fn write_new(&self, name: &str, text: String) -> Result<()> {
        let put = |only_new| {
            self.clients[0].put(name, text.clone().into(), Terms { only_new, ..Terms::default() })
        };
        self.wait(Operation::Write, name, async {
            match put(true).await {
                Err(fault) if fault.kind == Kind::Exists => Ok(()),
                // Older servers of S3's kind know no conditions.
                Err(fault) if fault.kind == Kind::Unsupported => put(false).await,
                outcome => outcome,
            }
        })
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        self.wait(Operation::Delete, name, self.clients[0].delete(name))
    }

    /// Names, relative to `folder`, and sizes. Unless `deep`, folders stand for their contents,
    /// with no size.
    pub fn list(
        &self,
        folder: String,
        deep: bool,
    ) -> impl Iterator<Item = Result<(String, Option<u64>)>> {
        let mut next = Some(None);
        let pages = std::iter::from_fn(move || {
            let page = self.clients[0].list(&folder, deep, next.take()?);
            Some(match self.wait(Operation::List, &folder, page) {
                Ok(page) => {
                    next = page.next.map(Some);
                    let folders = page.folders.into_iter().map(|name| (name, None));
                    page.objects
                        .into_iter()
                        .map(|(name, size)| (name, Some(size)))
                        .chain(folders)
                        .map(Ok)
                        .collect()
                }
                Err(error) => vec![Err(error)],
            })
        });
        pages.flatten()
    }

    /// Fails unless every endpoint shows the same object.
    pub fn check_endpoints(&self, name: &str) -> Result<()> {
        let [first, others @ ..] = &self.clients[..] else { return Ok(()) };
        let start = |client: &Client| {
            self.wait(Operation::Read, name, client.read_start(name, COMPARED_BYTES))
        };
        for (other, endpoint) in others.iter().zip(self.bucket().endpoints.iter().skip(1)) {
            if start(other)? != start(first)? {
                return Err(Error::input(format!(
                    "{} is missing or different at {endpoint}; each endpoint must serve the same bucket",
                    self.describe(name)
                )));
            }
        }
        Ok(())
    }
}
