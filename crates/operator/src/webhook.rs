//! Admission: refuses a BenchmarkJob that could not run, and warns of likely mistakes.

use crate::job::{self, Owner};
use crate::resource::Spec;
use feedbench_core::{Error, Result};
use serde_json::{Value, json};
use std::process::Stdio;
use std::time::Duration;
use tokio::sync::Semaphore;

/// Each check is a process.
static CHECKS: Semaphore = Semaphore::const_new(4);
const CHECK_TIME: Duration = Duration::from_secs(5);

/// feedbench itself knows best which options it takes. It reads no file for this.
async fn check_line(words: &[String]) -> Result<()> {
    let _turn = CHECKS.acquire().await;
    let mut command = tokio::process::Command::new(crate::pod::feedbench());
    command
        .args(["workflow", "check", "--"])
        .args(words)
        .env_clear()
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let ended = tokio::time::timeout(CHECK_TIME, command.output())
        .await
        .map_err(|late| Error::cannot("check the options", late))?;
    let ended =
        ended.map_err(|error| Error::cannot("run feedbench to check the options", error))?;
    match String::from_utf8_lossy(&ended.stderr).trim() {
        _ if ended.status.success() => Ok(()),
        said => Err(Error::input(said.trim_start_matches("error: "))),
    }
}

/// Returns the warnings.
async fn judge(request: &Value) -> Result<Vec<String>> {
    let object = &request["object"];
    let old = &request["oldObject"];
    // Or an object from before the webhook could not even lose a finalizer.
    if object.is_null() || object["spec"] == old["spec"] {
        return Ok(Vec::new());
    }
    let spec = Spec::of(object)?;
    let owner = Owner {
        name: object["metadata"]["name"].as_str().unwrap_or_default(),
        uid: "",
        generation: 0,
    };
    let job::Blueprint { lines, mut warnings, .. } = job::build(&spec, &owner, "image")?;
    let hosts: Vec<String> = (0..spec.clients()).map(|index| format!("client{index}")).collect();
    for (words, field) in lines
        .datagen
        .map(|words| (words, "invalid workload: datagen"))
        .into_iter()
        .chain([(lines.run, "invalid workload")])
    {
        let is_spread =
            hosts.len() > 1 && (field == "invalid workload" || crate::pod::is_shared_work(&words));
        let words = [
            words,
            is_spread.then(|| format!("--hosts={}", hosts.join(","))).into_iter().collect(),
        ]
        .concat();
        check_line(&words).await.map_err(|error| {
            match error.to_string().contains("'--hosts'") {
                true => Error::input("invalid clients: this command runs on one host"),
                false => error.within(field),
            }
        })?;
    }
    let has_job =
        old["status"]["jobUid"].is_string() && old["status"]["expiredGeneration"].is_null();
    warnings.extend(has_job.then(|| {
        format!(
            "Its Job exists, and stays as it is. To apply this edit: kubectl delete job {}",
            owner.name
        )
    }));
    Ok(warnings)
}

/// The answer to an AdmissionReview.
pub async fn review(review: &Value) -> Value {
    let mut response = match judge(&review["request"]).await {
        // The API server drops a warning that has a control character.
        Ok(warnings) => {
            json!({"allowed": true, "warnings": warnings.iter().map(|text| text.replace(char::is_control, " ")).collect::<Vec<_>>()})
        }
        Err(error) => {
            json!({"allowed": false, "status": {"code": 403, "message": error.to_string()}})
        }
    };
    response["uid"] = review["request"]["uid"].clone();
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}
