//! Runs the Job that makes the operator's own claim writable, before the benchmark's Job.

use super::creating::{Obstacle, code_of};
use super::status::{condition, obstacle};
use super::{Context, jobs};
use crate::resource::PREPARES;
use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject};
use serde_json::Value;

fn name_of(job: &Value) -> &str {
    job["metadata"]["name"].as_str().unwrap_or_default()
}

impl Context {
    /// Returns `None` once the benchmark's Job may be made.
    pub(super) async fn prepare(
        &self,
        object: &DynamicObject,
        job: &Value,
    ) -> kube::Result<Option<Obstacle>> {
        let api = self.api(object, &jobs());
        // The cache may not yet show the benchmark's Job, beside which no other pod may run.
        if api.get_opt(&object.name_any()).await?.is_some() {
            return Ok(None);
        }
        let name = name_of(job);
        let found = api.get_opt(name).await?;
        let has = |kind| found.as_ref().is_some_and(|job| condition(job, kind, "True").is_some());
        if has("Complete") {
            return Ok(None);
        }
        if has("Failed") {
            let message = format!(
                "The Job {name} could not make the new claim writable. Delete it to try again."
            );
            return Ok(Some(Obstacle { reason: "ClaimNotPrepared", message, needs_retry: false }));
        }
        if found.is_none() {
            self.create(object, job.clone()).await?;
        }
        let pods = self.pods.state_filter(|pod| {
            pod.labels().get(PREPARES).is_some_and(|prepares| prepares == name)
        });
        let waiting = pods.iter().find_map(|pod| obstacle(pod));
        let waiting = waiting.map_or(String::new(), |why| format!(" Its pod waits: {why}"));
        let message = format!("The Job {name} makes the new claim writable.{waiting}");
        Ok(Some(Obstacle { reason: "PreparingClaim", message, needs_retry: false }))
    }

    pub(super) async fn remove_preparation(
        &self,
        object: &DynamicObject,
        job: &Value,
    ) -> kube::Result<()> {
        match self.api(object, &jobs()).delete(name_of(job), &DeleteParams::background()).await {
            Err(error) if code_of(&error) != Some(404) => Err(error),
            _ => Ok(()),
        }
    }
}
