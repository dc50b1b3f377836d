//! Where the vectors lie, and the server that searches them.

use super::Milvus;
use feedbench_core::{Error, Result};
use feedbench_plan::keys::plain_name;
use feedbench_plan::{IoMode, Location, Storage, StorageOptions};
use serde::{Deserialize, Serialize};

/// Where a dataset lies, and what searches it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    /// Names the dataset's folder, and the collection.
    pub collection: String,
    /// `None` for the embedded index.
    pub milvus: Option<Milvus>,
    pub storage: Storage,
}

impl Place {
    pub fn new(collection: &str, milvus: Option<Milvus>, storage: StorageOptions) -> Result<Self> {
        let collection = plain_name(collection)?;
        let storage = storage.resolve(IoMode::Direct)?.refuse_bucket("vectordb")?;
        let is_identifier = collection.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !collection.starts_with(|c: char| c.is_ascii_digit());
        if milvus.is_some() && !is_identifier {
            return Err(Error::input(
                "Milvus takes letters, digits and '_' in --collection, and the name must not start with a digit",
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
