//! Google's credentials: a key file, a token, and otherwise gcloud's login or the metadata service.

use super::profiles::{expand, read_text};
use super::{Adapter, Cloud, no_retries};
use crate::client::Setup;
use crate::environment::variable;
use crate::fault::{Fault, Outcome};
use crate::link::Link;
use feedbench_plan::uri::Bucket;
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder};

#[async_trait::async_trait]
impl Cloud for GoogleCloudStorage {
    async fn secrets(&self) -> object_store::Result<Vec<String>> {
        Ok(vec![self.credentials().get_credential().await?.bearer.clone()])
    }
}

fn with_key_file(
    builder: GoogleCloudStorageBuilder,
    path: &str,
) -> Outcome<GoogleCloudStorageBuilder> {
    let (path, text) = (expand(path), read_text(&expand(path))?);
    let key = serde_json::from_str::<serde_json::Value>(&text).map_err(|error| {
        Fault::fatal(format!("{} is not JSON: see line {}", path.display(), error.line()))
    })?;
    match key["type"].as_str() {
        Some("service_account") => Ok(builder.with_service_account_key(text)),
        Some("authorized_user") => Ok(builder.with_application_credentials(path.to_string_lossy())),
        _ => Err(Fault::fatal(format!(
            "{} is not the JSON credentials of a service account or a user; for other kinds, \
             put the output of `gcloud auth print-access-token` in GCP_ACCESS_TOKEN",
            path.display()
        ))),
    }
}

pub fn set_up(bucket: &Bucket, issuers: Link) -> Outcome<Setup> {
    let plain =
        GoogleCloudStorageBuilder::new().with_bucket_name(&bucket.name).with_retry(no_retries());
    let issued = plain.clone().with_http_connector(issuers);
    let key_file = bucket.parameters.get("gcp_credentials_path").map(String::from);
    let key_file = key_file.or_else(|| variable("GOOGLE_APPLICATION_CREDENTIALS"));
    let issued = match (key_file, variable("GCP_ACCESS_TOKEN")) {
        (Some(path), _) => with_key_file(issued, &path)?,
        (None, Some(token)) => issued.with_bearer_token(token),
        (None, None) => issued,
    };
    let builder = plain.with_credentials(issued.build()?.credentials().clone());
    let open = Box::new(move |endpoint: Option<&str>, link| {
        let builder = builder.clone().with_http_connector(link);
        let builder = endpoint.into_iter().fold(builder, GoogleCloudStorageBuilder::with_base_url);
        Ok(Box::new(Adapter(builder.build()?)) as _)
    });
    Ok(Setup { endpoint: None, open })
}
