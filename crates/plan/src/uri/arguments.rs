//! The argument list that OME makes of a URI, and the way back.

use super::{KEYS, LATEST, Parameters, Uri, unwritable};
use feedbench_core::{Error, Result, suggest};

impl Uri {
    /// The parameters that count: the scheme's own, and what the URI stands in for.
    pub(super) fn effective(&self, parameters: &Parameters) -> Parameters {
        let mut own = parameters.of_scheme(self.scheme());
        let (name, value) = match self {
            Self::S3 { region, .. } if !region.is_empty() => ("aws_region", region),
            Self::Azure { account, .. } => ("azure_account_name", account),
            _ => return own,
        };
        if own.raw(name).is_none() {
            own.set(name, value);
        }
        own
    }

    /// What OME appends to the benchmark's command. It holds the secrets.
    pub fn arguments(&self, parameters: &Parameters) -> Result<Vec<String>> {
        fn in_bucket<'a>(provider: &'a str, bucket: &'a str, prefix: &'a str) -> Vec<&'a str> {
            let mut words = vec!["--storage-provider", provider, "--storage-bucket", bucket];
            if !prefix.is_empty() {
                words.extend(["--storage-prefix", prefix]);
            }
            words
        }
        let location = match self {
            Self::Unwritable(kind) => return Err(unwritable(kind)),
            Self::Pvc { subpath, .. } => {
                return Ok(vec!["--experiment-base-dir".into(), format!("/{subpath}")]);
            }
            Self::Oci { namespace, bucket, prefix } => {
                vec![
                    "--namespace",
                    namespace,
                    "--storage-bucket",
                    bucket,
                    "--storage-prefix",
                    prefix,
                ]
            }
            Self::S3 { bucket, prefix, .. } => in_bucket("aws", bucket, prefix),
            Self::Azure { container, prefix, .. } => in_bucket("azure", container, prefix),
            Self::Gcs { bucket, prefix } => in_bucket("gcp", bucket, prefix),
            Self::GitHub { owner, repository, tag } => {
                let mut words = vec!["--storage-provider", "github"];
                words.extend(["--github-owner", owner, "--github-repo", repository]);
                if tag != LATEST {
                    words.extend(["--github-tag", tag]);
                }
                words
            }
        };
        let own = self.effective(parameters);
        let flags = KEYS
            .iter()
            .filter_map(|key| Some([format!("--{}", key.flag), own.raw(key.name)?.into()]));
        let start = ["--upload-results"].into_iter().chain(location).map(String::from);
        Ok(start.chain(flags.flatten()).collect())
    }
}

/// A location in the flags that OME passes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LocationFlags {
    pub provider: Option<String>,
    pub namespace: Option<String>,
    pub bucket: Option<String>,
    pub prefix: Option<String>,
    pub github_owner: Option<String>,
    pub github_repo: Option<String>,
    pub github_tag: Option<String>,
}

impl LocationFlags {
    pub fn into_uri(self, parameters: &Parameters) -> Result<Uri> {
        // As in genai-bench, whose flags these are.
        let provider = self.provider.as_deref().unwrap_or("oci");
        let need = |value: Option<String>, flag: &str| {
            value.ok_or_else(|| {
                Error::input(format!(
                    "uploading to {provider} needs {flag}; or give --output-location URI"
                ))
            })
        };
        let bucket = need(self.bucket.clone(), "--storage-bucket");
        if provider == "github" && self.prefix.is_some() {
            return Err(Error::input("a GitHub release has no --storage-prefix"));
        }
        let prefix = self.prefix.unwrap_or_default();
        Ok(match provider {
            "oci" => Uri::Oci {
                bucket: bucket?,
                namespace: need(self.namespace, "--namespace")?,
                prefix,
            },
            "aws" => Uri::S3 { bucket: bucket?, region: String::new(), prefix },
            "azure" => {
                let account = parameters.get("azure_account_name").unwrap_or_default().into();
                Uri::Azure { account, container: bucket?, prefix }
            }
            "gcp" => Uri::Gcs { bucket: bucket?, prefix },
            "github" => Uri::GitHub {
                owner: need(self.github_owner, "--github-owner")?,
                repository: need(self.github_repo, "--github-repo")?,
                // genai-bench takes the tag from the bucket's flag.
                tag: self.github_tag.or(self.bucket).unwrap_or(LATEST.into()),
            },
            other => {
                let known = ["oci", "aws", "azure", "gcp", "github"];
                return Err(suggest::unknown("storage provider", other, &known));
            }
        })
    }
}
