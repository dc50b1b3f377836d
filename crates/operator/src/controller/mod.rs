//! Watches BenchmarkJobs and what they own, and has each reconciled when any of that changes.

mod creating;
mod preparing;
mod reconcile;
mod status;

pub use status::shortened;

use crate::log;
use crate::resource::{BENCHMARK, MANAGED_BY, OPERATOR, State, Status, benchmark_jobs, kind};
use crate::server::Counters;
use futures_util::{Stream, StreamExt, future, stream};
use kube::api::{Api, ApiResource, DynamicObject};
use kube::runtime::controller::{Action, Config, Controller};
use kube::runtime::events::Recorder;
use kube::runtime::reflector::{ObjectRef, Store, store::Writer};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const AT_ONCE: u16 = 8;
/// A page of a list is held whole, before it is trimmed.
const PAGE: u32 = 50;
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

type Key = ObjectRef<DynamicObject>;

pub struct Context {
    client: Client,
    image: String,
    jobs: Store<DynamicObject>,
    pods: Store<DynamicObject>,
    stores_filled: tokio::sync::OnceCell<()>,
    recorder: Recorder,
    counters: Arc<Counters>,
    /// In a row, by a BenchmarkJob's namespace and name.
    failures: Mutex<HashMap<Key, u32>>,
}

fn jobs() -> ApiResource {
    kind("batch", "v1", "Job")
}

fn pods() -> ApiResource {
    kind("", "v1", "Pod")
}

fn claims() -> ApiResource {
    kind("", "v1", "PersistentVolumeClaim")
}

fn key_of(name: &str, beside: &DynamicObject, kind: ApiResource) -> Key {
    Key::new_with(name, kind).within(&beside.namespace().unwrap_or_default())
}

impl Context {
    fn api(&self, beside: &DynamicObject, kind: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &beside.namespace().unwrap_or_default(), kind)
    }

    fn failures(&self) -> MutexGuard<'_, HashMap<Key, u32>> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Doubles each time, from one second.
    fn back_off(&self, object: &DynamicObject) -> Action {
        let mut failures = self.failures();
        let count =
            failures.entry(key_of(&object.name_any(), object, benchmark_jobs())).or_default();
        *count += 1;
        Action::requeue(Duration::from_secs(1 << (*count - 1).min(10)).min(LONGEST_BACKOFF))
    }
}

/// Keeps what `status` reads of a Job or a pod.
fn trim(object: &mut DynamicObject) {
    let status = object.data["status"].take();
    let kept = ["phase", "conditions", "startTime", "completionTime"]
        .map(|key| (key.to_string(), status[key].clone()));
    let mut status_kept = Value::Object(kept.into_iter().collect());
    status_kept["container"] = status["containerStatuses"][0]["state"].clone();
    object.data = json!({"status": status_kept});
    object.metadata.managed_fields = None;
}

fn watch(
    client: &Client,
    kind: &ApiResource,
    config: watcher::Config,
) -> impl Stream<Item = watcher::Result<watcher::Event<DynamicObject>>> + use<> {
    let plural = kind.plural.clone();
    watcher(Api::all_with(client.clone(), kind), config.page_size(PAGE)).default_backoff().inspect(
        move |event| {
            if let Err(error) = event {
                log(format!("cannot watch {plural}: {error}"));
            }
        },
    )
}

/// The BenchmarkJobs that an event bears on. After a new list, anything may have changed.
fn concerned(
    events: impl Stream<Item = watcher::Result<watcher::Event<DynamicObject>>>,
    all: Store<DynamicObject>,
    of: fn(&DynamicObject, &Store<DynamicObject>) -> Vec<Key>,
) -> impl Stream<Item = Key> {
    events.flat_map(move |event| {
        stream::iter(match event {
            Ok(watcher::Event::Apply(object) | watcher::Event::Delete(object)) => of(&object, &all),
            Ok(watcher::Event::InitDone) => all
                .state()
                .iter()
                .map(|object| key_of(&object.name_any(), object, benchmark_jobs()))
                .collect(),
            _ => Vec::new(),
        })
    })
}

fn by_label(object: &DynamicObject, _: &Store<DynamicObject>) -> Vec<Key> {
    object
        .labels()
        .get(BENCHMARK)
        .map(|name| key_of(name, object, benchmark_jobs()))
        .into_iter()
        .collect()
}

fn waiting_for(claim: &DynamicObject, all: &Store<DynamicObject>) -> Vec<Key> {
    let waits = |object: &&Arc<DynamicObject>| {
        object.metadata.namespace == claim.metadata.namespace
            && Status::of(object).state == State::Pending
            && object.data["spec"].to_string().contains(&claim.name_any())
    };
    all.state()
        .iter()
        .filter(waits)
        .map(|object| key_of(&object.name_any(), object, benchmark_jobs()))
        .collect()
}

/// Never returns.
pub async fn run(client: Client, image: String, counters: Arc<Counters>) {
    let writers = [benchmark_jobs(), jobs(), pods()].map(Writer::new);
    let [all, job_store, pod_store] = writers.each_ref().map(Writer::as_reader);
    let [own_writer, job_writer, pod_writer] = writers;
    let owned = |kind, writer| {
        let config = watcher::Config::default().labels(&format!("{MANAGED_BY}={OPERATOR}"));
        concerned(watch(&client, &kind, config).modify(trim).reflect(writer), all.clone(), by_label)
    };
    let own = watch(&client, &benchmark_jobs(), watcher::Config::default())
        .modify(|object| object.metadata.managed_fields = None);
    let own = concerned(own.reflect(own_writer), all.clone(), |object, _| {
        vec![key_of(&object.name_any(), object, benchmark_jobs())]
    });
    let controller = Controller::for_stream_with(stream::pending(), all.clone(), benchmark_jobs())
        .with_config(Config::default().concurrency(AT_ONCE).debounce(Duration::from_millis(50)))
        .reconcile_on(own)
        .reconcile_on(owned(jobs(), job_writer))
        .reconcile_on(owned(pods(), pod_writer))
        .reconcile_on(concerned(
            watch(&client, &claims(), watcher::Config::default()),
            all.clone(),
            waiting_for,
        ));
    let recorder = Recorder::new(client.clone(), OPERATOR.into());
    let context = Arc::new(Context {
        client,
        image,
        jobs: job_store,
        pods: pod_store,
        stores_filled: Default::default(),
        recorder,
        counters,
        failures: Mutex::default(),
    });
    let on_error = |object: Arc<DynamicObject>, error: &kube::Error, context: Arc<Context>| {
        context.counters.reconcile_errors.fetch_add(1, Relaxed);
        log(format!("{}/{}: {error}", object.namespace().unwrap_or_default(), object.name_any()));
        context.back_off(&object)
    };
    let reconciled = controller.run(reconcile::reconcile, on_error, context.clone());
    reconciled
        .for_each(|_| {
            context.failures().retain(|key, _| all.get(key).is_some());
            future::ready(())
        })
        .await;
}
