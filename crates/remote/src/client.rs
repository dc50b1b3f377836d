//! A bucket through one endpoint, with retries. Names are relative to the bucket's prefix.

use crate::clouds::{aws, azure, gcp};
use crate::fault::{Fault, Kind, Outcome, optional};
use crate::link::{Link, Policy};
use crate::objects::{Objects, Page, Terms};
use crate::oci;
use bytes::Bytes;
use feedbench_core::clock::{self, Nanos};
use feedbench_plan::uri::{Bucket, Service};
use futures_util::StreamExt;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

const SETTLING_TIME: Duration = Duration::from_millis(400);

/// Ends the writes under way, before their uploads are aborted. A part that is cut off can reach the
/// server after the abort, and so bring its upload back, so they get `time` to finish.
pub async fn end_writes<T: 'static>(writes: &mut JoinSet<T>, time: Duration) {
    let finished = async { while writes.join_next().await.is_some() {} };
    let _ = tokio::time::timeout(time, finished).await;
    writes.shutdown().await;
}

pub type Opener = dyn Fn(Option<&str>, Link) -> Outcome<Box<dyn Objects>> + Send + Sync;

/// What a service's settings and credentials came to.
pub struct Setup {
    /// The endpoint that the environment or a profile names.
    pub endpoint: Option<String>,
    pub open: Box<Opener>,
}

/// Makes clients that share one set of credentials.
pub struct Access {
    pub bucket: Arc<Bucket>,
    pub policy: Policy,
    pub open: Box<Opener>,
}

impl Access {
    /// Reads the environment and files, but not the network. Hashing what is sent guards it on
    /// the way, and costs more than sending it.
    pub fn new(bucket: &Bucket, policy: Policy, hash_uploads: bool) -> Outcome<Self> {
        let issuers = Link::for_credentials(&policy)?;
        let Setup { endpoint, open } = match &bucket.service {
            Service::S3 => aws::set_up(bucket, issuers, hash_uploads),
            Service::Azure => azure::set_up(bucket, issuers),
            Service::Gcs => gcp::set_up(bucket, issuers),
            Service::Oci { namespace } => oci::set_up(bucket, namespace, issuers),
        }?;
        let mut bucket = bucket.clone();
        if let (true, Some(endpoint)) = (bucket.endpoints.is_empty(), endpoint) {
            let checked = feedbench_plan::uri::check_endpoint(&endpoint);
            bucket.endpoints.push(checked.map_err(|error| Fault::fatal(error.to_string()))?);
        }
        Ok(Self { bucket: Arc::new(bucket), policy, open })
    }

    /// One for each endpoint, all for use on one runtime.
    pub fn clients(&self, policy: &Policy) -> Outcome<Vec<Client>> {
        let link = Link::new(policy)?;
        let client = |index: usize| {
            let endpoint = self.bucket.endpoints.get(index).map(String::as_str);
            let objects = (self.open)(endpoint, link.clone())?;
            Ok(Client { objects, link: link.clone(), bucket: self.bucket.clone() })
        };
        (0..self.bucket.endpoints.len().max(1)).map(client).collect()
    }
}

pub struct Client {
    objects: Box<dyn Objects>,
    link: Link,
    bucket: Arc<Bucket>,
}

/// What a ranged read brought.
#[derive(Clone, Copy, Debug, Default)]
pub struct Piece {
    pub object_bytes: u64,
    pub len: usize,
    /// From the request that succeeded to the start of its answer.
    pub first_byte: Option<Nanos>,
}

impl Client {
    pub async fn sign_in(&self) -> Outcome<()> {
        self.link.persist(|| self.objects.sign_in()).await
    }

    /// Fills `out` from `offset` on, or as far as the object goes.
    pub async fn read(&self, name: &str, offset: u64, out: &mut [u8]) -> Outcome<Piece> {
        let key = self.bucket.key(name);
        let mut tries = self.link.tries();
        loop {
            match self.read_once(&key, offset, out).await {
                Ok(piece) => return Ok(piece),
                Err(fault) if fault.kind == Kind::OutOfRange => {
                    return Ok(Piece { object_bytes: self.size(name).await?, ..Piece::default() });
                }
                Err(fault) => tries.failed(fault).await?,
            }
        }
    }

    async fn read_once(&self, key: &str, offset: u64, out: &mut [u8]) -> Outcome<Piece> {
        let asked_at = clock::now();
        let mut download = self.objects.get(key, offset..offset + out.len() as u64).await?;
        let first_byte = Some(clock::now() - asked_at);
        let len = download.size.saturating_sub(offset).min(out.len() as u64) as usize;
        let mut arrived = 0;
        while let Some(chunk) = download.body.next().await {
            let chunk = chunk?;
            let room = out[..len].get_mut(arrived..arrived + chunk.len());
            room.ok_or_else(|| Fault::fatal("the server sent more than was asked for"))?
                .copy_from_slice(&chunk);
            arrived += chunk.len();
        }
        if arrived < len {
            return Err(Fault::new(Kind::Transient, format!("{arrived} of {len} bytes arrived")));
        }
        Ok(Piece { object_bytes: download.size, len, first_byte })
    }

    /// At most `limit` bytes of the object; `None` if there is none.
    pub async fn read_start(&self, name: &str, limit: usize) -> Outcome<Option<Vec<u8>>> {
        let mut start = vec![0; limit];
        let piece = optional(self.read(name, 0, &mut start).await)?;
        Ok(piece.map(|piece| {
            start.truncate(piece.len);
            start
        }))
    }

    pub async fn size(&self, name: &str) -> Outcome<u64> {
        let key = self.bucket.key(name);
        self.link.persist(|| self.objects.size(&key)).await
    }

    pub async fn put(&self, name: &str, data: Bytes, terms: Terms) -> Outcome<()> {
        let key = self.bucket.key(name);
        self.link.persist(|| self.objects.put(&key, data.clone(), terms)).await
    }

    pub async fn begin_upload(&self, name: &str) -> Outcome<String> {
        let key = self.bucket.key(name);
        self.link.persist(|| self.objects.begin_upload(&key)).await
    }

    pub async fn put_part(
        &self,
        name: &str,
        upload: &str,
        index: usize,
        data: Bytes,
    ) -> Outcome<String> {
        let key = self.bucket.key(name);
        self.link.persist(|| self.objects.put_part(&key, upload, index, data.clone())).await
    }

    pub async fn complete_upload(
        &self,
        name: &str,
        upload: &str,
        receipts: &[String],
        bytes: u64,
    ) -> Outcome<()> {
        let key = self.bucket.key(name);
        let mut tries = self.link.tries();
        let mut is_repeat = false;
        while let Err(fault) = self.objects.complete_upload(&key, upload, receipts).await {
            // A try whose answer was lost may have ended the upload.
            if is_repeat && fault.kind == Kind::Missing && self.size(name).await? == bytes {
                break;
            }
            tries.failed(fault).await?;
            is_repeat = true;
        }
        Ok(())
    }

    pub async fn abort_upload(&self, name: &str, upload: &str) -> Outcome<()> {
        let key = self.bucket.key(name);
        optional(self.link.persist(|| self.objects.abort_upload(&key, upload)).await).map(drop)
    }

    /// For an upload whose parts were cut off. A server that is still storing one can outlast
    /// an abort, which S3's manual therefore says to repeat.
    pub async fn abandon_upload(&self, name: &str, upload: &str) {
        for _ in 0..2 {
            tokio::time::sleep(SETTLING_TIME).await;
            let _ = self.abort_upload(name, upload).await;
        }
    }

    /// Succeeds if the object is gone already, as S3 does.
    pub async fn delete(&self, name: &str) -> Outcome<()> {
        let key = self.bucket.key(name);
        optional(self.link.persist(|| self.objects.delete(&key)).await).map(drop)
    }

    /// Copies the object and deletes the original, unless the service can rename.
    pub async fn rename(&self, name: &str, to: &str) -> Outcome<()> {
        if name == to {
            // Deleting the original would delete the only copy.
            return self.size(name).await.map(drop);
        }
        let key = self.bucket.key(name);
        let new_key = self.bucket.key(to);
        let mut tries = self.link.tries();
        let mut is_repeat = false;
        loop {
            match self.objects.copy_or_rename(&key, &new_key).await {
                Ok(true) => return self.delete(name).await,
                Ok(false) => return Ok(()),
                // A try whose answer was lost may have renamed the object.
                Err(fault) if is_repeat && fault.kind == Kind::Missing => {
                    return self.size(to).await.map(drop);
                }
                Err(fault) => tries.failed(fault).await?,
            }
            is_repeat = true;
        }
    }

    /// Counts the objects and folders directly in `folder`, and holds one page at a time.
    pub async fn count_entries(&self, folder: &str) -> Outcome<u64> {
        let mut count = 0;
        let mut next = Some(None);
        while let Some(from) = next {
            let page = self.list(folder, false, from).await?;
            count += (page.objects.len() + page.folders.len()) as u64;
            next = page.next.map(Some);
        }
        Ok(count)
    }

    /// The names in the page are relative to `folder`.
    pub async fn list(&self, folder: &str, deep: bool, from: Option<String>) -> Outcome<Page> {
        let prefix =
            self.bucket.key(&format!("{folder}{}", if folder.is_empty() { "" } else { "/" }));
        let page = self.link.persist(|| self.objects.list(&prefix, deep, from.clone())).await?;
        // Some tools stand for a folder by an empty object of its name.
        let inner =
            |key: String| Some(key.strip_prefix(&prefix)?.to_string()).filter(|n| !n.is_empty());
        Ok(Page {
            objects: page
                .objects
                .into_iter()
                .filter_map(|(key, size)| Some((inner(key)?, size)))
                .collect(),
            folders: page.folders.into_iter().filter_map(inner).collect(),
            next: page.next,
        })
    }
}
