//! Credentials that a program prints: a profile's `credential_process`, or AWS's command line.

use crate::fault::{Fault, Outcome};
use feedbench_core::suggest::shell_word;
use jiff::{SignedDuration, Timestamp};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde::Deserialize;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;

const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_mins(2);
/// Enough for someone to answer its prompt.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Printed {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

#[derive(Debug)]
pub struct Process {
    command: String,
    /// What to call it, since a command can hold a secret.
    role: &'static str,
    latest: Mutex<Option<(Arc<AwsCredential>, Timestamp)>>,
}

impl Process {
    pub fn new(command: &str) -> Self {
        let role = "the profile's credential_process";
        Self { command: command.into(), role, latest: Mutex::default() }
    }

    /// For single sign-on and chains of roles, which only AWS's own tool resolves in full.
    pub fn aws_cli(profile: &str) -> Self {
        let profile = shell_word(profile);
        Self {
            role: "`aws configure export-credentials`, which this profile needs,",
            ..Self::new(&format!(
                "aws configure export-credentials --format process --profile {profile}"
            ))
        }
    }

    async fn run(&self) -> Outcome<Printed> {
        let failed =
            |why: &str| Fault::fatal(format!("cannot get credentials: {} {why}", self.role));
        let mut shell = Command::new("sh");
        shell.args(["-c", &self.command]).stdin(Stdio::inherit()).stderr(Stdio::inherit());
        let running = tokio::task::spawn_blocking(move || shell.output());
        match tokio::time::timeout(PATIENCE, running).await {
            Ok(Ok(Ok(output))) if output.status.success() => {
                serde_json::from_slice(&output.stdout).map_err(|_| failed("printed none"))
            }
            Ok(_) => Err(failed("failed")),
            Err(_) => Err(failed("did not end")),
        }
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Process {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut latest = self.latest.lock().await;
        if let Some((credential, expires)) = &*latest
            && expires.duration_since(Timestamp::now()) > RENEWAL_MARGIN
        {
            return Ok(credential.clone());
        }
        let printed = self.run().await?;
        let expires = printed.expiration.and_then(|time| time.parse().ok());
        let credential = Arc::new(AwsCredential {
            key_id: printed.access_key_id,
            secret_key: printed.secret_access_key,
            token: printed.session_token,
        });
        *latest = Some((credential.clone(), expires.unwrap_or(Timestamp::MAX)));
        Ok(credential)
    }
}
