//! The requests that every object store answers, each tried once.

use crate::fault::Outcome;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use std::ops::Range;

pub struct Download {
    /// Of the whole object.
    pub size: u64,
    pub body: BoxStream<'static, Outcome<Bytes>>,
}

/// How an object is put.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    pub content_type: Option<&'static str>,
    /// Fails with `Kind::Exists` where it would replace an object.
    pub only_new: bool,
}

/// A stretch of a listing, by whole keys.
#[derive(Debug, Default)]
pub struct Page {
    /// With their sizes.
    pub objects: Vec<(String, u64)>,
    /// With no slash at the end.
    pub folders: Vec<String>,
    pub next: Option<String>,
}

#[async_trait::async_trait]
pub trait Objects: Send + Sync {
    /// Gets the credentials, if they have to be fetched.
    async fn sign_in(&self) -> Outcome<()>;

    /// The range may reach beyond the object's end.
    async fn get(&self, key: &str, range: Range<u64>) -> Outcome<Download>;

    async fn size(&self, key: &str) -> Outcome<u64>;

    async fn put(&self, key: &str, data: Bytes, terms: Terms) -> Outcome<()>;

    /// Returns the upload's id.
    async fn begin_upload(&self, key: &str) -> Outcome<String>;

    /// `index` counts from 0. Returns the part's receipt.
    async fn put_part(&self, key: &str, upload: &str, index: usize, data: Bytes)
    -> Outcome<String>;

    async fn complete_upload(&self, key: &str, upload: &str, receipts: &[String]) -> Outcome<()>;

    async fn abort_upload(&self, key: &str, upload: &str) -> Outcome<()>;

    async fn delete(&self, key: &str) -> Outcome<()>;

    /// Gives the object the key `to`. Returns true if that made a copy, so that `key` is still there.
    async fn copy_or_rename(&self, key: &str, to: &str) -> Outcome<bool>;

    /// Unless `deep`, what lies in folders is left out and the folders are named.
    async fn list(&self, prefix: &str, deep: bool, from: Option<String>) -> Outcome<Page>;
}
