//! Publishing as the assets of a GitHub release.

use super::{File, Holder, RECORD, Sent, Target};
use crate::environment::variable;
use crate::fault::{Fault, Kind, Outcome, optional};
use crate::link::{Link, Policy, escape, head_of, parse_json};
use crate::transport::Content;
use bytes::Bytes;
use feedbench_core::secrets::remember;
use feedbench_core::units::{GIB, MIB};
use feedbench_plan::uri::Release;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Method, request};
use serde::Deserialize;
use serde_json::json;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::atomic::Ordering;

const API: &str = "https://api.github.com";
/// For a repository that has no release yet.
const FIRST_TAG: &str = "feedbench-results";
/// It tells the drafts that feedbench made.
const DESCRIPTION: &str = "Results of feedbench.";
const ASSET_BYTES_LIMIT: u64 = 2 * GIB;
const MOST_ASSETS: usize = 1000;
const LONGEST_NAME: usize = 255;

#[derive(Deserialize)]
struct Found {
    id: u64,
    upload_url: String,
    tag_name: String,
    body: Option<String>,
    #[serde(default)]
    draft: bool,
    #[serde(default)]
    immutable: bool,
}

#[derive(Clone, Deserialize)]
struct Asset {
    id: u64,
    name: String,
    size: u64,
    /// `starter` while half uploaded.
    state: Option<String>,
    digest: Option<String>,
}

impl Asset {
    fn sha256(&self) -> Option<&str> {
        self.digest.as_ref()?.strip_prefix("sha256:")
    }
}

async fn sha256_in_hex(file: &File) -> Outcome<String> {
    Ok(file.sha256().await?.as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
}

pub struct Assets {
    repository_url: String,
    tag: Option<String>,
    token: String,
    folder: String,
    link: Link,
    release: OnceCell<Found>,
    /// As last seen.
    known: RefCell<Vec<Asset>>,
    unfinished: RefCell<Option<String>>,
}

fn has_next_page(headers: &HeaderMap) -> bool {
    let links = headers.get_all("link").into_iter().filter_map(|link| link.to_str().ok());
    links.into_iter().any(|link| link.contains("rel=\"next\""))
}

impl Assets {
    pub fn new(release: &Release, folder: &str, policy: &Policy) -> Outcome<Self> {
        let token = release.parameters.get("github_token").map(String::from);
        let token = token.or_else(|| variable("GITHUB_TOKEN")).or_else(|| variable("GH_TOKEN"));
        let token = token.ok_or_else(|| {
            Fault::fatal(
                "found no credentials; set GITHUB_TOKEN, or give the parameter github_token",
            )
        })?;
        remember(&token);
        let api =
            release.endpoint.clone().or_else(|| variable("GITHUB_API_URL")).unwrap_or(API.into());
        Ok(Self {
            repository_url: format!("{api}/repos/{}/{}", release.owner, release.repository),
            tag: release.tag.clone(),
            token,
            folder: folder.into(),
            link: Link::new(policy)?,
            release: OnceCell::new(),
            known: RefCell::default(),
            unfinished: RefCell::default(),
        })
    }

    /// A release has no folders, and GitHub would rename an asset with other characters.
    fn asset_name(&self, name: &str) -> String {
        let safe = |c: char| match c {
            '/' => '-',
            _ if c.is_ascii_alphanumeric() || "._-".contains(c) => c,
            _ => '_',
        };
        let name: String = format!("{}/{name}", self.folder).chars().map(safe).collect();
        name.trim_matches('.').into()
    }

    fn request(&self, method: Method, url: &str) -> request::Builder {
        http::Request::builder()
            .method(method)
            .uri(url)
            .header("authorization", format!("Bearer {}", self.token))
            .header("accept", "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28")
    }

    async fn call(&self, method: Method, path: &str, body: Bytes) -> Outcome<(HeaderMap, Bytes)> {
        let url = format!("{}/releases{path}", self.repository_url);
        let request =
            || self.request(method.clone(), &url).header("content-type", "application/json");
        self.link.persist(|| self.link.exchange(request(), body.clone())).await
    }

    async fn find_release(&self, path: &str) -> Outcome<Option<Found>> {
        let answer = optional(self.call(Method::GET, path, Bytes::new()).await)?;
        answer.map(|(_, body)| parse_json(&body)).transpose()
    }

    /// Drafts have no tag to be found by. They come first in the list, and the oldest is taken.
    async fn find_draft(&self, tag: &str) -> Outcome<Option<Found>> {
        let listed = optional(self.call(Method::GET, "?per_page=100", Bytes::new()).await)?;
        let Some((_, body)) = listed else { return Ok(None) };
        let all = parse_json::<Vec<Found>>(&body)?.into_iter();
        Ok(all.filter(|found| found.draft && found.tag_name == tag).min_by_key(|found| found.id))
    }

    /// A repository may make each release immutable as it is published, and never takes that tag
    /// again. So a new release is a draft until its files are there.
    async fn create_draft(&self, tag: &str) -> Outcome<Found> {
        let wish = json!({"tag_name": tag, "name": tag, "body": DESCRIPTION, "draft": true});
        let created: Found = match self.call(Method::POST, "", wish.to_string().into()).await {
            Err(fault) if fault.kind == Kind::Exists => {
                return self.find_tagged(tag).await?.ok_or(fault);
            }
            Err(fault) if fault.kind == Kind::Missing => {
                return Err(Fault::fatal(format!(
                    "{fault}; check the repository's name, and that the token may write its contents"
                )));
            }
            created => parse_json(&created?.1)?,
        };
        // Another run was quicker, or the answer to an earlier try was lost.
        match self.find_draft(tag).await?.filter(|oldest| oldest.id < created.id) {
            Some(oldest) => {
                let own = format!("/{}", created.id);
                optional(self.call(Method::DELETE, &own, Bytes::new()).await).map(|_| oldest)
            }
            None => Ok(created),
        }
    }

    async fn find_tagged(&self, tag: &str) -> Outcome<Option<Found>> {
        self.find_release(&format!("/tags/{}", escape(tag))).await
    }

    async fn find_or_create_release(&self) -> Outcome<Found> {
        let tag = match &self.tag {
            Some(tag) => tag.clone(),
            None => match self.find_release("/latest").await? {
                Some(latest) if latest.immutable => {
                    format!("feedbench-{}", self.asset_name("").trim_end_matches('-'))
                }
                Some(latest) => return Ok(latest),
                None => FIRST_TAG.into(),
            },
        };
        match self.find_tagged(&tag).await? {
            Some(found) if found.immutable => Err(Fault::fatal(format!(
                "the release {tag} is immutable, and takes no more files; name a new tag"
            ))),
            Some(found) => Ok(found),
            None => match self.find_draft(&tag).await? {
                Some(draft) => Ok(draft),
                None => self.create_draft(&tag).await,
            },
        }
    }

    fn release(&self) -> &Found {
        self.release.get().expect("a target is opened first")
    }

    async fn list(&self) -> Outcome<()> {
        let mut all = Vec::new();
        for page in 1..=MOST_ASSETS {
            let path = format!("/{}/assets?per_page=100&page={page}", self.release().id);
            let (headers, body) = self.call(Method::GET, &path, Bytes::new()).await?;
            all.extend(parse_json::<Vec<Asset>>(&body)?);
            if !has_next_page(&headers) {
                break;
            }
        }
        self.known.replace(all);
        Ok(())
    }

    /// GitHub tells names apart without their case.
    fn find(&self, asset_name: &str) -> Option<Asset> {
        self.known
            .borrow()
            .iter()
            .find(|asset| asset.name.eq_ignore_ascii_case(asset_name))
            .cloned()
    }

    fn find_whole(&self, name: &str) -> Option<Asset> {
        self.find(&self.asset_name(name)).filter(|asset| asset.state.as_deref() != Some("starter"))
    }

    async fn delete(&self, asset_name: &str) -> Outcome<()> {
        let Some(Asset { id, .. }) = self.find(asset_name) else { return Ok(()) };
        optional(self.call(Method::DELETE, &format!("/assets/{id}"), Bytes::new()).await)?;
        self.known.borrow_mut().retain(|asset| asset.id != id);
        Ok(())
    }

    async fn upload(&self, file: &File, asset_name: &str) -> Outcome<Asset> {
        let address = self.release().upload_url.split('{').next().unwrap_or_default();
        let request = self.request(Method::POST, &format!("{address}?name={asset_name}"));
        let len = file.bytes;
        let source = file.clone();
        let slice = move |offset| {
            let source = source.clone();
            async move { source.read(offset, MIB).await.map_err(std::io::Error::other) }
        };
        let slices = stream::iter((0..len).step_by(MIB as usize)).then(slice).boxed();
        let head = head_of(request.header("content-type", file.content_type()))?;
        let answer = self.link.send(head, Content { len, slices }).await?.into_body().bytes().await;
        parse_json(&answer.map_err(|error| Fault::from_library(&error, Kind::Transient))?)
    }
}

#[async_trait::async_trait(?Send)]
impl Target for Assets {
    fn check(&self, files: &[File]) -> Outcome<()> {
        if files.len() > MOST_ASSETS {
            return Err(Fault::fatal(format!("a release holds at most {MOST_ASSETS} files")));
        }
        let mut taken = HashMap::new();
        for File { name, bytes, .. } in files {
            let asset_name = self.asset_name(name);
            let problem = match taken.insert(asset_name.to_lowercase(), name) {
                Some(other) => format!("and {other} would both be named {asset_name}; rename one"),
                None if *bytes >= ASSET_BYTES_LIMIT => {
                    "is too large: an asset is under 2 GiB".into()
                }
                None if asset_name.len() > LONGEST_NAME => "has too long a name".into(),
                None => continue,
            };
            return Err(Fault::fatal(format!("{name} {problem}")));
        }
        Ok(())
    }

    fn takes_empty_files(&self) -> bool {
        false
    }

    async fn open(&self) -> Outcome<()> {
        // A run goes to the release that it was proved on, though a later one has appeared.
        if self.release.get().is_none() {
            let _ = self.release.set(self.find_or_create_release().await?);
        }
        self.list().await
    }

    /// Only its presence is known.
    async fn peek(&self) -> Outcome<Option<Vec<u8>>> {
        Ok(self.find_whole(RECORD).map(|_| Vec::new()))
    }

    async fn holder(&self, record: &File) -> Outcome<Holder> {
        let Some(theirs) = self.find_whole(RECORD) else { return Ok(Holder::Nobody) };
        let ours = sha256_in_hex(record).await?;
        Ok(match theirs.sha256() {
            Some(hex) if hex == ours => Holder::ThisRun,
            // Older assets and servers have no digest.
            None if theirs.size == record.bytes => Holder::Unknown,
            _ => Holder::AnotherRun,
        })
    }

    async fn is_in_the_way(&self, file: &File, holder: Holder) -> Outcome<bool> {
        match self.find_whole(&file.name) {
            Some(theirs) if holder != Holder::ThisRun => {
                Ok(theirs.sha256() != Some(&sha256_in_hex(file).await?))
            }
            _ => Ok(false),
        }
    }

    async fn store(&self, file: &File, only_new: bool, sent: &Sent) -> Outcome<Option<u64>> {
        let name = self.asset_name(&file.name);
        let mut tries = self.link.tries();
        let asset = loop {
            if only_new && self.find_whole(&file.name).is_some() {
                self.unfinished.take();
                return Err(Fault::new(Kind::Exists, "the name is taken"));
            }
            self.delete(&name).await?;
            self.unfinished.replace(Some(name.clone()));
            match self.upload(file, &name).await {
                Ok(asset) => break asset,
                Err(fault) if fault.kind == Kind::Exists => {
                    tries.failed(Fault { kind: Kind::Transient, ..fault }).await?
                }
                Err(fault) => tries.failed(fault).await?,
            }
            // A try that failed can leave an asset that blocks the name.
            self.list().await?;
        };
        self.unfinished.take();
        sent.bytes.fetch_add(file.bytes, Ordering::Relaxed);
        self.known.borrow_mut().push(asset.clone());
        Ok(Some(asset.size))
    }

    async fn remove(&self, name: &str) -> Outcome<()> {
        self.delete(&self.asset_name(name)).await
    }

    /// A draft that someone else prepared is theirs to publish.
    async fn finish(&self) -> Outcome<()> {
        let release = self.release();
        if !release.draft || release.body.as_deref() != Some(DESCRIPTION) {
            return Ok(());
        }
        let mut change = json!({"draft": false});
        if self.tag.is_none() && release.tag_name != FIRST_TAG {
            change["make_latest"] = "false".into();
        }
        let path = format!("/{}", release.id);
        self.call(Method::PATCH, &path, change.to_string().into()).await.map(drop)
    }

    async fn tidy(&self) {
        if let Some(name) = self.unfinished.take()
            && self.list().await.is_ok()
        {
            let _ = self.delete(&name).await;
        }
    }
}
