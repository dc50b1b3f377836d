//! Publishing under a bucket's prefix.

use super::{File, RECORD, RECORD_START_BYTES, Sent, Target, if_allowed};
use crate::client::{Access, Client};
use crate::fault::{Kind, Outcome};
use crate::link::Policy;
use crate::objects::Terms;
use feedbench_core::units::MIB;
use feedbench_plan::uri::Bucket;
use futures_util::{StreamExt, TryStreamExt, stream};
use std::cell::RefCell;
use std::sync::atomic::Ordering;

const PART_BYTES: u64 = 16 * MIB;
const PARTS_IN_FLIGHT: usize = 4;

pub struct Prefix {
    bucket: Bucket,
    client: Client,
    /// The name and the id of the upload under way.
    unfinished: RefCell<Option<(String, String)>>,
}

impl Prefix {
    pub fn new(bucket: &Bucket, folder: &str, policy: Policy) -> Outcome<Self> {
        let bucket = Bucket { prefix: bucket.key(folder), ..bucket.clone() };
        let access = Access::new(&bucket, policy, true)?;
        let client = access.clients(&access.policy)?.swap_remove(0);
        Ok(Self { bucket, client, unfinished: RefCell::default() })
    }

    async fn store_in_parts(&self, file: &File, part_bytes: u64, sent: &Sent) -> Outcome<()> {
        let (client, name) = (&self.client, &file.name);
        let upload = &client.begin_upload(name).await?;
        self.unfinished.replace(Some((name.clone(), upload.clone())));
        let part = |index: u64| async move {
            let data = file.read(index * part_bytes, part_bytes).await?;
            let len = data.len() as u64;
            let receipt = client.put_part(name, upload, index as usize, data).await?;
            sent.bytes.fetch_add(len, Ordering::Relaxed);
            Outcome::Ok(receipt)
        };
        let parts = stream::iter(0..file.bytes.div_ceil(part_bytes)).map(part);
        let receipts: Vec<String> = parts.buffered(PARTS_IN_FLIGHT).try_collect().await?;
        client.complete_upload(name, upload, &receipts, file.bytes).await?;
        self.unfinished.take();
        Ok(())
    }
}

#[async_trait::async_trait(?Send)]
impl Target for Prefix {
    async fn open(&self) -> Outcome<()> {
        self.client.sign_in().await
    }

    async fn peek(&self) -> Outcome<Option<Vec<u8>>> {
        self.client.read_start(RECORD, RECORD_START_BYTES).await
    }

    async fn store(&self, file: &File, only_new: bool, sent: &Sent) -> Outcome<Option<u64>> {
        let part_bytes = self.bucket.part_bytes(PART_BYTES, file.bytes);
        if file.bytes > part_bytes {
            self.store_in_parts(file, part_bytes, sent).await?;
        } else {
            let data = file.read(0, part_bytes).await?;
            let put = |only_new| {
                let terms = Terms { content_type: Some(file.content_type()), only_new };
                self.client.put(&file.name, data.clone(), terms)
            };
            match put(only_new).await {
                // Older servers of S3's kind know no conditions.
                Err(fault) if fault.kind == Kind::Unsupported && only_new => put(false).await?,
                outcome => outcome?,
            }
            sent.bytes.fetch_add(file.bytes, Ordering::Relaxed);
        }
        if_allowed(self.client.size(&file.name).await)
    }

    async fn remove(&self, name: &str) -> Outcome<()> {
        self.client.delete(name).await
    }

    async fn tidy(&self) {
        if let Some((name, upload)) = self.unfinished.take() {
            self.client.abandon_upload(&name, &upload).await;
        }
    }
}
