//! OCI Object Storage, by its native API.

mod instance;
mod principal;
mod signing;

use crate::client::Setup;
use crate::fault::{Fault, Kind, Outcome};
use crate::link::{Link, escape, head_of, parse_json};
use crate::objects::{Download, Objects, Page, Terms};
use crate::transport::Content;
use bytes::Bytes;
use feedbench_plan::uri::Bucket;
use futures_util::{StreamExt, TryStreamExt};
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, IF_NONE_MATCH, RANGE};
use http::{HeaderMap, HeaderName, Method, request};
use principal::Principal;
use serde::Deserialize;
use serde_json::json;
use std::ops::Range;
use std::sync::Arc;

pub fn set_up(bucket: &Bucket, namespace: &str, issuers: Link) -> Outcome<Setup> {
    let principal = Arc::new(Principal::find(&bucket.parameters, issuers)?);
    let path = format!("/n/{namespace}/b/{}", escape(&bucket.name));
    let open = Box::new(move |endpoint: Option<&str>, link| {
        let principal = principal.clone();
        let path = path.clone();
        let endpoint = endpoint.map(String::from);
        Ok(Box::new(Oci { principal, endpoint, path, link }) as _)
    });
    Ok(Setup { endpoint: None, open })
}

struct Oci {
    principal: Arc<Principal>,
    endpoint: Option<String>,
    path: String,
    link: Link,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Upload {
    upload_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    objects: Vec<Listed>,
    prefixes: Option<Vec<String>>,
    next_start_with: Option<String>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    size: u64,
}

fn header(headers: &HeaderMap, name: HeaderName) -> Outcome<&str> {
    let value = headers.get(&name).and_then(|value| value.to_str().ok());
    value.ok_or_else(|| Fault::fatal(format!("the answer has no {name} header")))
}

fn object(key: &str) -> String {
    format!("/o/{}", escape(key))
}

fn upload_path(key: &str, upload: &str) -> String {
    format!("/u/{}?uploadId={}", escape(key), escape(upload))
}

impl Oci {
    /// Only a POST's body is signed.
    async fn signed(&self, method: Method, path: &str, body: &[u8]) -> Outcome<request::Builder> {
        let identity = self.principal.identity().await?;
        let endpoint = match &self.endpoint {
            Some(endpoint) => endpoint.clone(),
            None => {
                identity.region.as_ref().ok_or_else(principal::no_region)?.url_of("objectstorage")
            }
        };
        identity.signer.request(method, &format!("{endpoint}{}{path}", self.path), body)
    }

    async fn call(&self, method: Method, path: &str, body: Bytes) -> Outcome<(HeaderMap, Bytes)> {
        self.link.exchange(self.signed(method, path, &body).await?, body).await
    }
}

#[async_trait::async_trait]
impl Objects for Oci {
    async fn sign_in(&self) -> Outcome<()> {
        self.principal.identity().await.map(drop)
    }

    async fn get(&self, key: &str, range: Range<u64>) -> Outcome<Download> {
        let request = self.signed(Method::GET, &object(key), &[]).await?;
        let request = request.header(RANGE, format!("bytes={}-{}", range.start, range.end - 1));
        let answer = self.link.send(head_of(request)?, Content::of(Vec::new())).await?;
        let size = match header(answer.headers(), CONTENT_RANGE) {
            Ok(given) => given
                .strip_prefix(&format!("bytes {}-", range.start))
                .and_then(|rest| rest.split_once('/')?.1.parse().ok()),
            Err(_) if range.start == 0 => header(answer.headers(), CONTENT_LENGTH)?.parse().ok(),
            Err(fault) => return Err(fault),
        };
        let size =
            size.ok_or_else(|| Fault::fatal("the server sent another range than was asked for"))?;
        let body = answer.into_body().bytes_stream();
        Ok(Download {
            size,
            body: body.map_err(|e| Fault::from_library(&e, Kind::Transient)).boxed(),
        })
    }

    async fn size(&self, key: &str) -> Outcome<u64> {
        let (headers, _) = self.call(Method::HEAD, &object(key), Bytes::new()).await?;
        header(&headers, CONTENT_LENGTH)?
            .parse()
            .map_err(|_| Fault::fatal("the answer has no size"))
    }

    async fn put(&self, key: &str, data: Bytes, terms: Terms) -> Outcome<()> {
        let request = self.signed(Method::PUT, &object(key), &[]).await?;
        let mut request =
            request.header(CONTENT_TYPE, terms.content_type.unwrap_or("application/octet-stream"));
        if terms.only_new {
            request = request.header(IF_NONE_MATCH, "*");
        }
        self.link.exchange(request, data).await.map(drop)
    }

    async fn begin_upload(&self, key: &str) -> Outcome<String> {
        let (_, body) =
            self.call(Method::POST, "/u", json!({ "object": key }).to_string().into()).await?;
        Ok(parse_json::<Upload>(&body)?.upload_id)
    }

    async fn put_part(
        &self,
        key: &str,
        upload: &str,
        index: usize,
        data: Bytes,
    ) -> Outcome<String> {
        let path = format!("{}&uploadPartNum={}", upload_path(key, upload), index + 1);
        let (headers, _) = self.call(Method::PUT, &path, data).await?;
        header(&headers, ETAG).map(String::from)
    }

    async fn complete_upload(&self, key: &str, upload: &str, receipts: &[String]) -> Outcome<()> {
        let parts = receipts.iter().zip(1..).map(|(etag, n)| json!({ "partNum": n, "etag": etag }));
        let body = json!({ "partsToCommit": parts.collect::<Vec<_>>() }).to_string();
        self.call(Method::POST, &upload_path(key, upload), body.into()).await.map(drop)
    }

    async fn abort_upload(&self, key: &str, upload: &str) -> Outcome<()> {
        self.call(Method::DELETE, &upload_path(key, upload), Bytes::new()).await.map(drop)
    }

    async fn delete(&self, key: &str) -> Outcome<()> {
        self.call(Method::DELETE, &object(key), Bytes::new()).await.map(drop)
    }

    async fn copy_or_rename(&self, key: &str, to: &str) -> Outcome<bool> {
        let body = json!({ "sourceName": key, "newName": to }).to_string();
        self.call(Method::POST, "/actions/renameObject", body.into()).await?;
        Ok(false)
    }

    async fn list(&self, prefix: &str, deep: bool, from: Option<String>) -> Outcome<Page> {
        let mut path = format!("/o?fields=name%2Csize&prefix={}", escape(prefix));
        path.extend((!deep).then_some("&delimiter=%2F"));
        path.extend(from.map(|start| format!("&start={}", escape(&start))));
        let listing: Listing = parse_json(&self.call(Method::GET, &path, Bytes::new()).await?.1)?;
        let folders = listing.prefixes.into_iter().flatten();
        Ok(Page {
            objects: listing.objects.into_iter().map(|found| (found.name, found.size)).collect(),
            folders: folders.map(|folder| folder.trim_end_matches('/').into()).collect(),
            next: listing.next_start_with,
        })
    }
}
