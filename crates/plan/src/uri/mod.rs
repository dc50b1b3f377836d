//! Storage URIs, read exactly as OME reads them, its error texts included.

mod arguments;
mod parameters;
mod place;
#[cfg(test)]
mod tests;

pub use arguments::LocationFlags;
pub use parameters::{DATA_VARIABLE, KEYS, Key, OUTPUT_VARIABLE, Parameters, redact};
pub use place::{Bucket, Destination, Release, Service, check_endpoint, refuse_mistyped_scheme};

use feedbench_core::{Error, Result};
use std::fmt;
use std::str::FromStr;

const AZURE_HOST: &str = ".blob.core.windows.net/";
const LATEST: &str = "latest";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Uri {
    Oci {
        namespace: String,
        bucket: String,
        prefix: String,
    },
    S3 {
        bucket: String,
        region: String,
        prefix: String,
    },
    Azure {
        account: String,
        container: String,
        prefix: String,
    },
    Gcs {
        bucket: String,
        prefix: String,
    },
    GitHub {
        owner: String,
        repository: String,
        tag: String,
    },
    Pvc {
        claim: String,
        subpath: String,
    },
    /// A source of models, by OME's name for its type.
    Unwritable(&'static str),
}

/// Before and after the first `separator`; all is before if there is none.
fn cut(text: &str, separator: char) -> (String, String) {
    let (before, after) = text.split_once(separator).unwrap_or((text, ""));
    (before.into(), after.into())
}

fn require(holds: bool, reason: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!(": {reason}")) }
}

fn oci(path: &str) -> Result<Uri, String> {
    match path.splitn(6, '/').collect::<Vec<_>>()[..] {
        ["n", namespace, "b", bucket, "o", prefix] => Ok(Uri::Oci {
            namespace: namespace.into(),
            bucket: bucket.into(),
            prefix: prefix.into(),
        }),
        _ => Err(". Expected: oci://n/{namespace}/b/{bucket}/o/{object_path}".into()),
    }
}

fn s3(path: &str) -> Result<Uri, String> {
    require(!path.is_empty(), "missing bucket name")?;
    let (bucket, (region, prefix)) = match path.split_once('@') {
        Some((bucket, rest)) => (bucket.into(), cut(rest, '/')),
        None => {
            let (bucket, prefix) = cut(path, '/');
            (bucket, (String::new(), prefix))
        }
    };
    require(!bucket.is_empty(), "bucket name cannot be empty")?;
    Ok(Uri::S3 { bucket, region, prefix })
}

fn azure(path: &str) -> Result<Uri, String> {
    require(!path.is_empty(), "missing account name")?;
    let parts = path.split_once(AZURE_HOST).or_else(|| path.split_once('/'));
    let (account, rest) = parts.ok_or(": missing container name")?;
    let (container, prefix) = cut(rest, '/');
    let named = !account.is_empty() && !container.is_empty();
    require(named, "account name and container name are required")?;
    Ok(Uri::Azure { account: account.into(), container, prefix })
}

fn gcs(path: &str) -> Result<Uri, String> {
    require(!path.is_empty(), "missing bucket name")?;
    let (bucket, prefix) = cut(path, '/');
    require(!bucket.is_empty(), "bucket name cannot be empty")?;
    Ok(Uri::Gcs { bucket, prefix })
}

fn github(path: &str) -> Result<Uri, String> {
    require(!path.is_empty(), "missing owner/repository")?;
    let (name, tag) = path.split_once('@').unwrap_or((path, LATEST));
    let (owner, repository) = name.split_once('/').ok_or(": expected owner/repository")?;
    require(!owner.is_empty() && !repository.is_empty(), "owner and repository are required")?;
    Ok(Uri::GitHub { owner: owner.into(), repository: repository.into(), tag: tag.into() })
}

fn is_namespace(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    name.len() <= 63 && name.bytes().all(allowed) && name.trim_matches('-') == name
}

fn pvc(path: &str) -> Result<Uri, String> {
    require(!path.is_empty(), "missing content after prefix")?;
    let (mut claim, subpath) = path.split_once('/').ok_or(": missing subpath")?;
    // A pod can mount only the claims of its own namespace, so this one is checked and dropped.
    if let Some((namespace, name)) = claim.split_once(':') {
        require(!namespace.is_empty(), "empty namespace before colon")?;
        require(!name.is_empty(), "empty PVC name after colon")?;
        require(!name.contains(':'), "multiple colons not allowed in namespace:pvc-name")?;
        let rule = "must be lowercase alphanumeric with hyphens, max 63 chars";
        require(is_namespace(namespace), &format!("invalid namespace {namespace:?} ({rule})"))?;
        claim = name;
    }
    require(!claim.is_empty(), "missing PVC name")?;
    require(!subpath.is_empty(), "missing subpath")?;
    let stays_inside = subpath.split('/').all(|segment| segment != "..");
    require(stays_inside, "subpath must not contain '..' segments")?;
    Ok(Uri::Pvc { claim: claim.into(), subpath: subpath.into() })
}

fn hugging_face(path: &str) -> Result<Uri, String> {
    require(!path.is_empty(), "missing model ID")?;
    require(!path.starts_with('@'), "model ID cannot be empty")?;
    Ok(Uri::Unwritable("HUGGINGFACE"))
}

fn vendor(path: &str) -> Result<Uri, String> {
    require(!path.is_empty(), "missing vendor name")?;
    if path.splitn(3, '/').filter(|part| !part.is_empty()).count() < 3 {
        return Err(". Expected: vendor://{vendor-name}/{resource-type}/{resource-path}".into());
    }
    Ok(Uri::Unwritable("VENDOR"))
}

fn local(path: &str) -> Result<Uri, String> {
    require(!path.is_empty(), "missing path").map(|()| Uri::Unwritable("LOCAL"))
}

impl FromStr for Uri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, parsed) = match text.split_once("://") {
            Some(("oci", path)) => ("OCI", oci(path)),
            Some(("s3", path)) => ("S3", s3(path)),
            Some(("az", path)) => ("Azure", azure(path)),
            Some(("gs", path)) => ("GCS", gcs(path)),
            Some(("github", path)) => ("GitHub", github(path)),
            Some(("pvc", path)) => ("PVC", pvc(path)),
            Some(("hf", path)) => ("Hugging Face", hugging_face(path)),
            Some(("vendor", path)) => ("vendor", vendor(path)),
            Some(("local", path)) => ("local", local(path)),
            _ => return Err(Error::input(format!("unknown storage type for URI: {text}"))),
        };
        parsed.map_err(|reason| Error::input(format!("invalid {name} storage URI format{reason}")))
    }
}

impl Uri {
    pub fn scheme(&self) -> &'static str {
        match self {
            Self::Oci { .. } => "oci",
            Self::S3 { .. } => "s3",
            Self::Azure { .. } => "az",
            Self::Gcs { .. } => "gs",
            Self::GitHub { .. } => "github",
            Self::Pvc { .. } => "pvc",
            Self::Unwritable(_) => "",
        }
    }

    /// The likely mistakes that OME passes over in silence.
    pub fn warnings(&self, parameters: &Parameters) -> Vec<String> {
        let misread = match self {
            Self::S3 { bucket, region, prefix } if bucket.contains('/') => Some(format!(
                "The first @ of an s3:// URI starts the region, so this one means the bucket \
                 '{bucket}', the region '{region}' and the prefix '{prefix}'. Keep @ out of the prefix."
            )),
            _ => None,
        };
        misread.into_iter().chain(parameters.warnings(self.scheme())).collect()
    }
}

fn unwritable(kind: impl fmt::Display) -> Error {
    Error::input(format!("unsupported storage type: {kind}"))
}
