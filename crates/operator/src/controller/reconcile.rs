//! Brings one BenchmarkJob and its Job into agreement.

use super::creating::{Obstacle, code_of, is_owned};
use super::{Context, jobs, key_of, pods, trim};
use crate::log;
use crate::resource::{BENCHMARK, PREPARES, Spec, State, Status, benchmark_jobs};
use kube::api::{DeleteParams, DynamicObject, ListParams, PostParams, Preconditions};
use kube::runtime::controller::Action;
use kube::runtime::events::{Event, EventType};
use kube::{Resource, ResourceExt};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub async fn reconcile(object: Arc<DynamicObject>, context: Arc<Context>) -> kube::Result<Action> {
    context.counters.reconciles.fetch_add(1, Relaxed);
    // Before that, every Job would seem to be missing. A store wakes only the last who waited for it.
    let fill = || async {
        let _ = (context.jobs.wait_until_ready().await, context.pods.wait_until_ready().await);
    };
    context.stores_filled.get_or_init(fill).await;
    if object.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let job = context
        .jobs
        .get(&key_of(&object.name_any(), &object, jobs()))
        .filter(|job| is_owned(job, &object));
    let action = match job {
        Some(job) => context.follow(&object, &job).await,
        None => context.begin(&object).await,
    };
    match action {
        // The object has changed, and that brings another turn.
        Err(error) if code_of(&error) == Some(409) => Ok(Action::await_change()),
        action => action,
    }
}

impl Context {
    fn pods_of(&self, object: &DynamicObject) -> Vec<Arc<DynamicObject>> {
        let name = object.metadata.name.as_ref();
        let mut all = self.pods.state_filter(|pod| {
            pod.labels().get(BENCHMARK) == name
                && !pod.labels().contains_key(PREPARES)
                && pod.metadata.namespace == object.metadata.namespace
        });
        all.sort_by_key(|pod| pod.name_any());
        all
    }

    async fn begin(&self, cached: &DynamicObject) -> kube::Result<Action> {
        // The cache may not yet show an edit, a deletion, or that its Job has expired.
        let live = self.api(cached, &benchmark_jobs()).get_opt(&cached.name_any()).await?;
        let Some(object) = live.filter(|object| object.metadata.deletion_timestamp.is_none())
        else {
            return Ok(Action::await_change());
        };
        let earlier = Status::of(&object);
        if earlier.expired_generation.is_some()
            && earlier.expired_generation == object.metadata.generation
        {
            return Ok(Action::await_change());
        }
        let has_ended = |pod: &Arc<DynamicObject>| {
            matches!(pod.data["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
        };
        let is_left_over = |pod: &&Arc<DynamicObject>| !has_ended(pod);
        let obstacle = match self.pods_of(&object).iter().find(is_left_over) {
            // The cache of Jobs may lag behind that of pods.
            Some(_)
                if self
                    .api(&object, &jobs())
                    .get_opt(&object.name_any())
                    .await?
                    .is_some_and(|job| is_owned(&job, &object)) =>
            {
                None
            }
            Some(pod) => {
                let message = format!(
                    "The pod {} of an earlier Job still runs. The next starts when it has ended.",
                    pod.name_any()
                );
                Some(Obstacle { reason: "EarlierPodRuns", message, needs_retry: false })
            }
            None => self.start(&object).await?,
        };
        let Some(Obstacle { reason, message, needs_retry }) = obstacle else {
            return Ok(Action::await_change());
        };
        self.record(&object, &earlier, &Status::pending(&earlier, reason, &message)).await?;
        Ok(if needs_retry { self.back_off(&object) } else { Action::await_change() })
    }

    async fn follow(&self, object: &DynamicObject, job: &DynamicObject) -> kube::Result<Action> {
        let earlier = Status::of(object);
        if job.metadata.deletion_timestamp.is_some() {
            return Ok(Action::await_change());
        }
        let own = |all: Vec<Arc<DynamicObject>>| -> Vec<_> {
            all.into_iter().filter(|pod| is_owned(pod, job)).collect()
        };
        let mut status = Status::of_job(&earlier, job, &own(self.pods_of(object)));
        let has_ended = status.state != State::Running;
        if has_ended
            && status.results.is_none()
            && (earlier.state, &earlier.job_uid) != (status.state, &status.job_uid)
        {
            // Word of the Job's end can come before that of its pod's.
            let selector =
                ListParams::default().labels(&format!("{BENCHMARK}={}", object.name_any()));
            let mut live = self.api(object, &pods()).list(&selector).await?.items;
            live.iter_mut().for_each(trim);
            status = Status::of_job(&earlier, job, &own(live.into_iter().map(Arc::new).collect()));
        }
        let time_left = time_to_live(object, &status).filter(|_| has_ended);
        let has_expired = time_left.is_some_and(|left| left.is_zero());
        if has_expired {
            status.expired_generation = earlier
                .expired_generation
                .filter(|_| earlier.job_uid == status.job_uid)
                .or(object.metadata.generation);
        }
        // First, so that its removal is never taken for a wish to run again.
        self.record(object, &earlier, &status).await?;
        if has_expired {
            let only_this = DeleteParams::background()
                .preconditions(Preconditions { uid: job.uid(), resource_version: None });
            let deleted = self.api(object, &jobs()).delete(&job.name_any(), &only_this).await;
            deleted
                .map(drop)
                .or_else(|error| if code_of(&error) == Some(404) { Ok(()) } else { Err(error) })?;
        }
        self.failures().remove(&key_of(&object.name_any(), object, benchmark_jobs()));
        Ok(time_left.filter(|_| !has_expired).map_or(Action::await_change(), Action::requeue))
    }

    /// Writes the status if it has changed, and an event if its reason has.
    async fn record(
        &self,
        object: &DynamicObject,
        earlier: &Status,
        status: &Status,
    ) -> kube::Result<()> {
        if status == earlier {
            return Ok(());
        }
        let mut changed = object.clone();
        changed.data["status"] = serde_json::to_value(status).map_err(kube::Error::SerdeError)?;
        self.api(object, &benchmark_jobs())
            .replace_status(&object.name_any(), &PostParams::default(), &changed)
            .await?;
        let now = &status.conditions[0];
        let before = earlier.conditions.first();
        let is_trouble = now.status == "False" || status.state == State::Failed;
        if before.is_some_and(|old| {
            old.reason == now.reason && (!is_trouble || old.message == now.message)
        }) && earlier.job_uid == status.job_uid
        {
            return Ok(());
        }
        log(format!(
            "{}/{}: {}",
            object.namespace().unwrap_or_default(),
            object.name_any(),
            now.reason
        ));
        let event = Event {
            type_: if is_trouble { EventType::Warning } else { EventType::Normal },
            reason: now.reason.clone(),
            note: Some(now.message.clone()).filter(|_| now.reason != "JobCreated"),
            // The recorder folds events of one reason and action into the first.
            action: format!("Reconcile-{}", object.resource_version().unwrap_or_default()),
            secondary: None,
        };
        if let Err(error) =
            self.recorder.publish(&event, &object.object_ref(&benchmark_jobs())).await
        {
            log(format!("cannot record an event: {error}"));
        }
        Ok(())
    }
}

/// The Job's own field would remove it unseen while no controller runs, and it would then run again.
fn time_to_live(object: &DynamicObject, status: &Status) -> Option<std::time::Duration> {
    let seconds = Spec::of(&object.data).ok()?.ttl_seconds_after_finished?;
    let ended: jiff::Timestamp = status.completion_time.as_ref()?.parse().ok()?;
    let left = jiff::SignedDuration::from_secs(seconds.into())
        - jiff::Timestamp::now().duration_since(ended);
    Some(left.try_into().unwrap_or_default())
}
