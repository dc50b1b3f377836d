//! S3, Azure and GCS, through `object_store`.

pub mod aws;
mod aws_process;
pub mod azure;
pub mod gcp;
pub mod profiles;

use crate::fault::{Fault, Outcome};
use crate::objects::{Download, Objects, Page, Terms};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{
    Attribute, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutOptions, RetryConfig,
};
use std::ops::Range;

/// Retries of the library's own would hide from the count.
fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

#[async_trait::async_trait]
trait Cloud: ObjectStore + MultipartStore + PaginatedListStore {
    /// The secrets that requests will carry.
    async fn secrets(&self) -> object_store::Result<Vec<String>>;
}

struct Adapter<C>(C);

fn path(key: &str) -> Outcome<Path> {
    Path::parse(key).map_err(|error| Fault::fatal(error.to_string()))
}

#[async_trait::async_trait]
impl<C: Cloud> Objects for Adapter<C> {
    async fn sign_in(&self) -> Outcome<()> {
        let secrets = self.0.secrets().await?;
        secrets.iter().for_each(|secret| feedbench_core::secrets::remember(secret));
        // The library panics on what no header can carry.
        if secrets.iter().any(|secret| !secret.bytes().all(|byte| (b' '..=b'~').contains(&byte))) {
            return Err(Fault::fatal(
                "the credentials hold a line break or a character that is not ASCII; copy them again",
            ));
        }
        Ok(())
    }

    async fn get(&self, key: &str, range: Range<u64>) -> Outcome<Download> {
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        let found = self.0.get_opts(&path(key)?, options).await?;
        Ok(Download { size: found.meta.size, body: found.into_stream().err_into().boxed() })
    }

    async fn size(&self, key: &str) -> Outcome<u64> {
        Ok(self.0.head(&path(key)?).await?.size)
    }

    async fn put(&self, key: &str, data: Bytes, terms: Terms) -> Outcome<()> {
        let attributes =
            terms.content_type.map(|kind| (Attribute::ContentType, kind)).into_iter().collect();
        let mode = if terms.only_new { PutMode::Create } else { PutMode::Overwrite };
        let options = PutOptions { mode, attributes, ..PutOptions::default() };
        self.0.put_opts(&path(key)?, data.into(), options).await?;
        Ok(())
    }

    async fn begin_upload(&self, key: &str) -> Outcome<String> {
        Ok(self.0.create_multipart(&path(key)?).await?)
    }

    async fn put_part(
        &self,
        key: &str,
        upload: &str,
        index: usize,
        data: Bytes,
    ) -> Outcome<String> {
        Ok(self.0.put_part(&path(key)?, &upload.into(), index, data.into()).await?.content_id)
    }

    async fn complete_upload(&self, key: &str, upload: &str, receipts: &[String]) -> Outcome<()> {
        let parts = receipts.iter().map(|receipt| PartId { content_id: receipt.clone() });
        self.0.complete_multipart(&path(key)?, &upload.into(), parts.collect()).await?;
        Ok(())
    }

    async fn abort_upload(&self, key: &str, upload: &str) -> Outcome<()> {
        Ok(self.0.abort_multipart(&path(key)?, &upload.into()).await?)
    }

    async fn delete(&self, key: &str) -> Outcome<()> {
        match self.0.delete(&path(key)?).await {
            // Azure says so within an answer that is a success.
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => Ok(deleted?),
        }
    }

    async fn copy_or_rename(&self, key: &str, to: &str) -> Outcome<bool> {
        self.0.copy(&path(key)?, &path(to)?).await?;
        Ok(true)
    }

    async fn list(&self, prefix: &str, deep: bool, from: Option<String>) -> Outcome<Page> {
        let options = PaginatedListOptions {
            delimiter: (!deep).then_some("/".into()),
            page_token: from,
            ..PaginatedListOptions::default()
        };
        let page = self.0.list_paginated(Some(prefix).filter(|p| !p.is_empty()), options).await?;
        let objects = page.result.objects.into_iter();
        Ok(Page {
            objects: objects.map(|object| (object.location.into(), object.size)).collect(),
            folders: page.result.common_prefixes.into_iter().map(String::from).collect(),
            next: page.page_token,
        })
    }
}
