//! A BenchmarkJob's status, from its Job and pods.

use crate::resource::{Condition, Results, State, Status};
use feedbench_core::secrets;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;
use std::sync::Arc;

const INDEX: &str = "batch.kubernetes.io/job-completion-index";
/// An event's note has at most 1,024 bytes.
const LONGEST_MESSAGE: usize = 1000;

pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// Masks the text first, since a secret that is cut short may no longer be recognised.
pub fn shortened(text: &str, most_bytes: usize) -> String {
    secrets::mask(text)
        .char_indices()
        .take_while(|(at, c)| at + c.len_utf8() <= most_bytes)
        .map(|(_, c)| c)
        .collect()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(String::from)
}

pub(super) fn condition<'a>(
    object: &'a DynamicObject,
    kind: &str,
    status: &str,
) -> Option<&'a Value> {
    object.data["status"]["conditions"]
        .as_array()?
        .iter()
        .find(|found| found["type"] == kind && found["status"] == status)
}

impl Status {
    /// `Ready` says why it waits. The other two are for `kubectl wait`.
    fn with_reason(mut self, earlier: &Self, is_ready: bool, reason: &str, message: &str) -> Self {
        let states = [
            ("Ready", is_ready),
            ("Complete", self.state == State::Completed),
            ("Failed", self.state == State::Failed),
        ];
        for (kind, holds) in states.into_iter().filter(|(kind, holds)| *kind == "Ready" || *holds) {
            let status = if holds { "True" } else { "False" };
            let same =
                earlier.conditions.iter().find(|old| old.kind == kind && old.status == status);
            self.conditions.push(Condition {
                kind: kind.into(),
                status: status.into(),
                reason: reason.into(),
                message: shortened(message, LONGEST_MESSAGE),
                last_transition_time: same.map_or_else(now, |old| old.last_transition_time.clone()),
            });
        }
        // As in OME, it is that of the last change of state.
        self.last_reconcile_time = earlier
            .last_reconcile_time
            .clone()
            .filter(|_| earlier.state == self.state)
            .or_else(|| Some(now()));
        self
    }

    pub fn pending(earlier: &Self, reason: &str, message: &str) -> Self {
        Self::default().with_reason(earlier, false, reason, message)
    }

    pub fn of_job(earlier: &Self, job: &DynamicObject, pods: &[Arc<DynamicObject>]) -> Self {
        let failed = condition(job, "Failed", "True");
        let own = &job.data["status"];
        let state = match (failed, condition(job, "Complete", "True")) {
            (Some(_), _) => State::Failed,
            (None, Some(_)) => State::Completed,
            (None, None) => State::Running,
        };
        // Its pods may have been removed since.
        let results =
            results(pods).or(earlier.results.clone().filter(|_| earlier.job_uid == job.uid()));
        let told = results.as_ref().and_then(|results| results.error.clone());
        let others =
            pods.iter().filter(|pod| told.is_none() || !is_first(pod)).find_map(|pod| ending(pod));
        let cause = told.into_iter().chain(others);
        let failure_message = failed.map(|failed| {
            let parts: Vec<String> = text(&failed["message"]).into_iter().chain(cause).collect();
            secrets::mask(&parts.join(": "))
        });
        let (reason, message) = match (state, pods.iter().find_map(|pod| obstacle(pod))) {
            (State::Failed, _) => ("Failed", failure_message.clone().unwrap_or_default()),
            (State::Completed, _) => (
                "Completed",
                results.as_ref().and_then(|results| results.summary.clone()).unwrap_or_default(),
            ),
            (_, Some(why)) => ("PodWaiting", why),
            _ if pods.is_empty() => (
                "JobCreated",
                "Its Job has no pod yet. If that lasts, the Job's events say why.".into(),
            ),
            _ => ("JobCreated", format!("kubectl logs job/{} shows its progress.", job.name_any())),
        };
        let status = Self {
            state,
            start_time: text(&own["startTime"]),
            completion_time: failed
                .map_or(text(&own["completionTime"]), |failed| text(&failed["lastTransitionTime"])),
            results: results.filter(|_| state != State::Running),
            job_uid: job.uid(),
            failure_message,
            ..Self::default()
        };
        status.with_reason(earlier, reason != "PodWaiting", reason, &message)
    }
}

fn is_first(pod: &DynamicObject) -> bool {
    pod.annotations().get(INDEX).is_none_or(|index| index == "0")
}

/// From the first pod, which alone has them.
fn results(pods: &[Arc<DynamicObject>]) -> Option<Results> {
    let mut first = pods.iter().filter(|pod| is_first(pod));
    first.find_map(|pod| {
        serde_json::from_str(pod.data["status"]["container"]["terminated"]["message"].as_str()?)
            .ok()
    })
}

/// Of a pod that failed, perhaps without a last word, as when it ran out of memory.
fn ending(pod: &DynamicObject) -> Option<String> {
    let ended = &pod.data["status"]["container"]["terminated"];
    let code = ended["exitCode"].as_i64().filter(|&code| code != 0)?;
    let told = ended["message"]
        .as_str()
        .and_then(|message| serde_json::from_str::<Results>(message).ok()?.error);
    Some(format!(
        "{} ended with exit code {code} ({})",
        pod.name_any(),
        told.or(text(&ended["reason"])).unwrap_or_default()
    ))
}

pub(super) fn obstacle(pod: &DynamicObject) -> Option<String> {
    let waiting = Some(&pod.data["status"]["container"]["waiting"])
        .filter(|waiting| waiting["message"].is_string());
    let found = waiting.or(condition(pod, "PodScheduled", "False"))?;
    Some(format!("{}: {}", text(&found["reason"])?, text(&found["message"]).unwrap_or_default()))
}
