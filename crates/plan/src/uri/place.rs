//! A location that feedbench is about to use, checked more strictly than OME admits it.

use super::{LATEST, Parameters, Uri, unwritable};
use feedbench_core::suggest::shell_word;
use feedbench_core::units::MIB;
use feedbench_core::{Error, Result};
use std::fmt;
use std::path::{Path, PathBuf};

/// The fewest that any of the services takes for one object.
const MOST_PARTS: u64 = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Service {
    S3,
    Azure,
    Gcs,
    Oci { namespace: String },
}

/// A prefix in a bucket, and how to reach it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bucket {
    pub service: Service,
    pub name: String,
    /// With no slash at either end.
    pub prefix: String,
    pub parameters: Parameters,
    /// None means the service's own.
    pub endpoints: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    pub owner: String,
    pub repository: String,
    /// `None` for the latest release.
    pub tag: Option<String>,
    pub parameters: Parameters,
    pub endpoint: Option<String>,
}

/// Where results are published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Folder(PathBuf),
    /// A folder that must be there already, or the results would end with the pod.
    Claim {
        name: String,
        mounted_at: PathBuf,
    },
    Bucket(Bucket),
    Release(Release),
}

/// Names the problem without repeating the text, which may hold a secret.
fn refuse_credentials(text: &str) -> Result<()> {
    let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
    let has_password = rest.split_once('@').is_some_and(|(before, _)| {
        before.split('/').next().is_some_and(|authority| authority.contains(':'))
    });
    if has_password && !text.starts_with("pvc://") || rest.contains('?') {
        return Err(Error::input(
            "a location takes no password and no ?query, since it is recorded; \
             give credentials as parameters or in the environment",
        ));
    }
    Ok(())
}

/// `s3:/perf` would otherwise make a folder named `s3:`, and pass for a success.
pub fn refuse_mistyped_scheme(path: &Path) -> Result<()> {
    let text = path.to_string_lossy().to_lowercase();
    match text.split_once(':') {
        Some((scheme @ ("s3" | "az" | "gs" | "oci" | "github" | "pvc" | "null"), rest))
            if !rest.starts_with("//") =>
        {
            Err(Error::input(format!(
                "a URI begins with {scheme}://, with two slashes; for a folder of that name write ./{scheme}:"
            )))
        }
        _ => Ok(()),
    }
}

pub fn check_endpoint(text: &str) -> Result<String> {
    refuse_credentials(text)?;
    let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    let is_plain = |c: char| c.is_ascii_graphic() && !"@#\\\"<>".contains(c);
    if !rest.is_some_and(|rest| !rest.trim_matches('/').is_empty() && rest.chars().all(is_plain)) {
        return Err(Error::input("an endpoint is a URL, such as http://10.0.0.5:9000"));
    }
    Ok(text.trim_end_matches('/').into())
}

/// Such names become part of a URL as they are.
fn check_name(what: &str, name: &str, also_allowed: &str) -> Result<()> {
    let allowed =
        |c: char| c.is_ascii_alphanumeric() || "._-".contains(c) || also_allowed.contains(c);
    if name.trim_matches('.').is_empty() || !name.chars().all(allowed) {
        return Err(Error::input(format!(
            "'{name}' is not a valid {what}: use letters, digits, '.', '_' and '-'"
        )));
    }
    Ok(())
}

impl Uri {
    /// For a location that will be printed and recorded.
    pub fn without_credentials(text: &str) -> Result<Self> {
        refuse_credentials(text).and_then(|()| text.parse())
    }
}

impl Bucket {
    /// `None` if the URI names no bucket.
    pub fn new(uri: &Uri, parameters: &Parameters, endpoints: &[String]) -> Result<Option<Self>> {
        let (service, name, prefix) = match uri {
            Uri::S3 { bucket, prefix, .. } => (Service::S3, bucket, prefix),
            Uri::Azure { container, prefix, .. } => (Service::Azure, container, prefix),
            Uri::Gcs { bucket, prefix } => (Service::Gcs, bucket, prefix),
            Uri::Oci { namespace, bucket, prefix } => {
                check_name("namespace", namespace, "")?;
                (Service::Oci { namespace: namespace.clone() }, bucket, prefix)
            }
            _ => return Ok(None),
        };
        // An @ in the prefix leaves part of that in the name, where a server reads it as the path.
        let (name, spilt) = name.split_once('/').unwrap_or((name, ""));
        check_name("bucket name", name, "$")?;
        let segments = spilt.split('/').chain(prefix.split('/'));
        let segments: Vec<&str> = segments.filter(|segment| !segment.is_empty()).collect();
        if segments.iter().any(|s| matches!(*s, "." | "..") || s.contains(char::is_control)) {
            return Err(Error::input("a prefix cannot hold '.', '..' or control characters"));
        }
        let parameters = uri.effective(parameters);
        for key in ["aws_region", "region", "azure_account_name"] {
            parameters.get(key).map_or(Ok(()), |value| check_name(key, value, ""))?;
        }
        let endpoints = endpoints.iter().map(|text| check_endpoint(text)).collect::<Result<_>>()?;
        let name = name.into();
        let prefix = segments.join("/");
        Ok(Some(Self { service, name, prefix, parameters, endpoints }))
    }

    pub fn scheme(&self) -> &'static str {
        match self.service {
            Service::S3 => "s3",
            Service::Azure => "az",
            Service::Gcs => "gs",
            Service::Oci { .. } => "oci",
        }
    }

    /// The key of `name` under the prefix.
    pub fn key(&self, name: &str) -> String {
        let slash = if self.prefix.is_empty() { "" } else { "/" };
        format!("{}{slash}{name}", self.prefix)
    }

    /// The part size nearest to `wanted` that the service takes for objects up to `largest_bytes`.
    pub fn part_bytes(&self, wanted: u64, largest_bytes: u64) -> u64 {
        // OCI's least is 10 MiB, the others' 5 MiB.
        let least = if matches!(self.service, Service::Oci { .. }) { 16 * MIB } else { 8 * MIB };
        wanted.max(least).max(largest_bytes.div_ceil(MOST_PARTS).next_multiple_of(MIB))
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, prefix, .. } = self;
        let slash = if prefix.is_empty() { "" } else { "/" };
        match &self.service {
            Service::Oci { namespace } => write!(out, "oci://n/{namespace}/b/{name}/o/{prefix}"),
            Service::Azure => {
                let account = self.parameters.get("azure_account_name").unwrap_or("-");
                write!(out, "az://{account}/{name}{slash}{prefix}")
            }
            // Without a region before it, the prefix's @ would be read as the start of one.
            Service::S3 if prefix.contains('@') => write!(out, "s3://{name}@/{prefix}"),
            _ => write!(out, "{}://{name}{slash}{prefix}", self.scheme()),
        }
    }
}

impl Destination {
    pub fn new(uri: &Uri, parameters: &Parameters, endpoints: &[String]) -> Result<Self> {
        match uri {
            Uri::Unwritable(kind) => Err(unwritable(kind)),
            Uri::Pvc { claim, subpath } => {
                Ok(Self::Claim { name: claim.clone(), mounted_at: format!("/{subpath}").into() })
            }
            Uri::GitHub { owner, repository, tag } => {
                check_name("GitHub owner", owner, "")?;
                check_name("repository name", repository, "")?;
                Ok(Self::Release(Release {
                    owner: owner.clone(),
                    repository: repository.clone(),
                    tag: Some(tag.clone()).filter(|tag| !tag.is_empty() && tag != LATEST),
                    parameters: uri.effective(parameters),
                    endpoint: endpoints.first().map(|text| check_endpoint(text)).transpose()?,
                }))
            }
            _ => {
                let bucket = Bucket::new(uri, parameters, endpoints)?;
                Ok(Self::Bucket(bucket.expect("the other URIs name buckets")))
            }
        }
    }

    /// The folder, where it is one of this host.
    pub fn path(&self) -> Option<&PathBuf> {
        match self {
            Self::Folder(path) | Self::Claim { mounted_at: path, .. } => Some(path),
            Self::Bucket(_) | Self::Release(_) => None,
        }
    }

    /// The flags that name it, for a shell and without secrets.
    pub fn as_flags(&self) -> String {
        let (parameters, endpoint) = match self {
            Self::Bucket(bucket) => (Some(&bucket.parameters), bucket.endpoints.first()),
            Self::Release(release) => (Some(&release.parameters), release.endpoint.as_ref()),
            _ => (None, None),
        };
        let parameters = parameters.into_iter().flat_map(Parameters::shown);
        let flags = [("--output-location", self.to_string())]
            .into_iter()
            .chain(parameters.map(|pair| ("--parameter", pair)))
            .chain(endpoint.map(|url| ("--storage-endpoint", url.clone())));
        let flags: Vec<_> =
            flags.map(|(flag, value)| format!("{flag} {}", shell_word(&value))).collect();
        flags.join(" ")
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(out),
            Self::Claim { name, mounted_at } => write!(out, "pvc://{name}{}", mounted_at.display()),
            Self::Bucket(bucket) => bucket.fmt(out),
            Self::Release(Release { owner, repository, tag, .. }) => {
                write!(out, "github://{owner}/{repository}")?;
                tag.as_ref().map_or(Ok(()), |tag| write!(out, "@{tag}"))
            }
        }
    }
}
