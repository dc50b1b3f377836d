//! Publishing under a bucket's prefix.

use super::{File, Holder, RECORD, RECORD_START_BYTES, Sent, Target, if_allowed};
use crate::client::{Access, Client, end_writes};
use crate::fault::{Fault, Kind, Outcome, optional};
use crate::link::Policy;
use crate::objects::Terms;
use feedbench_core::units::MIB;
use feedbench_plan::uri::Bucket;
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

const PART_BYTES: u64 = 16 * MIB;
const PARTS_IN_FLIGHT: usize = 4;
const FINISHING_TIME: Duration = Duration::from_secs(2);

pub struct Prefix {
    bucket: Bucket,
    client: Arc<Client>,
    /// The name and the id of the upload under way.
    unfinished: RefCell<Option<(String, String)>>,
    /// Its parts in flight, which outlive a `store` that is cut short.
    parts: Mutex<JoinSet<Outcome<Part>>>,
}

struct Part {
    index: usize,
    bytes: u64,
    receipt: String,
}

impl Prefix {
    pub fn new(bucket: &Bucket, folder: &str, policy: Policy) -> Outcome<Self> {
        let bucket = Bucket { prefix: bucket.key(folder), ..bucket.clone() };
        let access = Access::new(&bucket, policy, true)?;
        let client = access.clients(&access.policy)?.swap_remove(0).into();
        Ok(Self { bucket, client, unfinished: RefCell::default(), parts: Mutex::default() })
    }

    async fn store_in_parts(&self, file: &File, part_bytes: u64, sent: &Sent) -> Outcome<()> {
        let upload = self.client.begin_upload(&file.name).await?;
        self.unfinished.replace(Some((file.name.clone(), upload.clone())));
        let send = |index: usize| {
            let client = self.client.clone();
            let file = file.clone();
            let upload = upload.clone();
            async move {
                let data = file.read(index as u64 * part_bytes, part_bytes).await?;
                let bytes = data.len() as u64;
                let receipt = client.put_part(&file.name, &upload, index, data).await?;
                Ok(Part { index, bytes, receipt })
            }
        };
        let mut receipts = vec![String::new(); file.bytes.div_ceil(part_bytes) as usize];
        let mut waiting = 0..receipts.len();
        let mut parts = self.parts.lock().await;
        loop {
            for index in waiting.by_ref().take(PARTS_IN_FLIGHT - parts.len()) {
                parts.spawn(send(index));
            }
            let Some(ended) = parts.join_next().await else { break };
            let part = ended.map_err(|error| Fault::fatal(error.to_string()))??;
            sent.bytes.fetch_add(part.bytes, Ordering::Relaxed);
            receipts[part.index] = part.receipt;
        }
        self.client.complete_upload(&file.name, &upload, &receipts, file.bytes).await?;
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

    async fn is_in_the_way(&self, file: &File, holder: Holder) -> Outcome<bool> {
        if holder == Holder::ThisRun {
            return Ok(false);
        }
        let mut theirs = vec![0; file.bytes.clamp(1, PART_BYTES) as usize];
        for offset in (0..file.bytes.max(1)).step_by(PART_BYTES as usize) {
            let piece = optional(self.client.read(&file.name, offset, &mut theirs).await)?;
            let Some(piece) = piece else { return Ok(false) };
            let ours = file.read(offset, PART_BYTES).await?;
            if piece.object_bytes != file.bytes || ours != theirs[..piece.len] {
                return Ok(true);
            }
        }
        Ok(false)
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
            end_writes(&mut *self.parts.lock().await, FINISHING_TIME).await;
            self.client.abandon_upload(&name, &upload).await;
        }
    }
}
