//! Where the vectors lie, and the server that searches them.

use crate::keys::{plain_name, positive_seconds};
use crate::names::choose;
use crate::{IoMode, Location, Storage, StorageOptions};
use feedbench_core::{Error, Result};
use serde::Serialize;
use std::path::PathBuf;

/// A Milvus server. Its token comes from the environment, and is never part of a plan.
#[derive(Clone, Debug, Serialize)]
pub struct Milvus {
    pub uri: String,
    #[serde(serialize_with = "crate::storage::serialize_path")]
    pub ca_file: Option<PathBuf>,
    pub stage_timeout_seconds: f64,
}

impl Milvus {
    pub fn new(uri: &str, ca_file: Option<PathBuf>, stage_timeout_seconds: f64) -> Result<Self> {
        if uri.contains(['@', '?']) {
            return Err(Error::input("--milvus takes no credentials; put them in MILVUS_TOKEN"));
        }
        let (scheme, place) = uri.trim().split_once("://").unwrap_or(("http", uri.trim()));
        let scheme =
            choose("scheme", scheme, &[("http", "http"), ("https", "https"), ("tcp", "http")])?;
        let place = place.trim_end_matches('/');
        if place.is_empty() || place.contains('/') {
            return Err(Error::input("--milvus takes http://HOST:PORT or https://HOST:PORT"));
        }
        if ca_file.is_some() && scheme == "http" {
            return Err(Error::input("--milvus-ca needs an https:// address"));
        }
        let has_port = place.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
        let port = if has_port || scheme == "https" { "" } else { ":19530" };
        let stage_timeout_seconds = positive_seconds("--stage-timeout", stage_timeout_seconds)?;
        Ok(Self { uri: format!("{scheme}://{place}{port}"), ca_file, stage_timeout_seconds })
    }
}

/// Where a dataset lies, and what searches it.
#[derive(Clone, Debug, Serialize)]
pub struct Place {
    /// Names the dataset's folder, and the collection.
    pub collection: String,
    /// `None` for the embedded index.
    pub milvus: Option<Milvus>,
    pub storage: Storage,
}

impl Place {
    pub fn new(collection: &str, milvus: Option<Milvus>, storage: StorageOptions) -> Result<Self> {
        let (collection, storage) =
            (plain_name(collection)?, storage.resolve(IoMode::Direct)?.refuse_bucket("vectordb")?);
        let is_identifier = collection.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !collection.starts_with(|c: char| c.is_ascii_digit());
        if milvus.is_some() && !is_identifier {
            return Err(Error::input(
                "Milvus takes letters, digits and '_' in --collection, a digit not first",
            ));
        }
        if milvus.is_some() && storage.location == Location::Null {
            return Err(Error::input(
                "with --milvus, --data-dir is a folder for the vectors and their ground truth",
            ));
        }
        Ok(Self { collection, milvus, storage })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_address_is_completed_and_never_holds_a_secret() {
        let uri = |text| Milvus::new(text, None, 1.0).map(|server| server.uri);
        for (typed, meant) in [
            ("db", "http://db:19530"),
            ("tcp://db:1/", "http://db:1"),
            ("[::1]", "http://[::1]:19530"),
            ("HTTPS://db", "https://db"),
        ] {
            assert_eq!(uri(typed).unwrap(), meant);
        }
        assert!(!uri("http://root:secret@db").unwrap_err().to_string().contains("secret"));
    }
}
