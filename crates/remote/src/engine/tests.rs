//! The engine's actions on a bucket in memory, which notes the requests that it gets.

use super::*;
use crate::fault::{Fault, Kind, Outcome};
use crate::link::Policy;
use crate::objects::{Download, Objects, Page, Terms};
use bytes::Bytes;
use feedbench_io::{Failure, Operation};
use feedbench_plan::uri::{Bucket, Service};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

#[derive(Default)]
struct State {
    sizes: BTreeMap<String, u64>,
    requests: Vec<&'static str>,
}

#[derive(Clone, Default)]
struct Memory(Arc<Mutex<State>>);

impl Memory {
    fn serve(&self, request: &'static str) -> MutexGuard<'_, State> {
        let mut state = self.0.lock().unwrap();
        state.requests.push(request);
        state
    }
}

fn missing() -> Fault {
    Fault::new(Kind::Missing, "no such key")
}

#[async_trait::async_trait]
impl Objects for Memory {
    async fn size(&self, key: &str) -> Outcome<u64> {
        self.serve("head").sizes.get(key).copied().ok_or_else(missing)
    }

    async fn put(&self, key: &str, data: Bytes, _: Terms) -> Outcome<()> {
        self.serve("put").sizes.insert(key.into(), data.len() as u64);
        Ok(())
    }

    async fn delete(&self, key: &str) -> Outcome<()> {
        self.serve("delete").sizes.remove(key).map(drop).ok_or_else(missing)
    }

    async fn copy_or_rename(&self, key: &str, to: &str) -> Outcome<bool> {
        let mut state = self.serve("copy");
        let size = *state.sizes.get(key).ok_or_else(missing)?;
        state.sizes.insert(to.into(), size);
        Ok(true)
    }

    /// A page has two objects.
    async fn list(&self, prefix: &str, _: bool, from: Option<String>) -> Outcome<Page> {
        let state = self.serve("list");
        let rest = state.sizes.range(from.unwrap_or_default()..);
        let mut rest = rest.filter(|(key, _)| key.starts_with(prefix));
        let objects = rest.by_ref().take(2).map(|(key, size)| (key.clone(), *size)).collect();
        Ok(Page { objects, folders: Vec::new(), next: rest.next().map(|(key, _)| key.clone()) })
    }

    async fn sign_in(&self) -> Outcome<()> {
        Ok(())
    }

    async fn get(&self, _: &str, _: Range<u64>) -> Outcome<Download> {
        unreachable!()
    }

    async fn begin_upload(&self, _: &str) -> Outcome<String> {
        unreachable!()
    }

    async fn put_part(&self, _: &str, _: &str, _: usize, _: Bytes) -> Outcome<String> {
        unreachable!()
    }

    async fn complete_upload(&self, _: &str, _: &str, _: &[String]) -> Outcome<()> {
        unreachable!()
    }

    async fn abort_upload(&self, _: &str, _: &str) -> Outcome<()> {
        unreachable!()
    }
}

struct Fixture {
    memory: Memory,
    store: Box<dyn Store>,
}

impl Fixture {
    /// The bucket's prefix is `p`, and each of `keys` has seven bytes.
    fn holding(keys: &[&str]) -> Self {
        let memory = Memory::default();
        memory.0.lock().unwrap().sizes.extend(keys.iter().map(|key| (key.to_string(), 7)));
        let served = memory.clone();
        let access = Access {
            bucket: Arc::new(Bucket {
                service: Service::S3,
                name: "bucket".into(),
                prefix: "p".into(),
                parameters: Default::default(),
                endpoints: Vec::new(),
            }),
            policy: Policy { tries: 1, patience: Duration::from_secs(9), counters: Arc::default() },
            open: Box::new(move |_, _| Ok(Box::new(served.clone()))),
        };
        let capacity =
            Capacity { requests: 1, workers: 1, buffers: 1, buffer_bytes: 4096, cpus: Vec::new() };
        let store = Engine(Arc::new(access)).connect(&capacity, Waker::new().unwrap()).unwrap();
        Self { memory, store }
    }

    /// Returns the completion, and the requests that the bucket got.
    fn perform(
        &mut self,
        object: Object<'_>,
        action: Action<'_>,
        then: Then,
    ) -> (Completion, String) {
        self.store.submit(Request { tag: 0, object, action, then });
        let mut done = Vec::new();
        self.store.poll(clock::now() + 20 * SECOND, &mut done).unwrap();
        let requests = std::mem::take(&mut self.memory.0.lock().unwrap().requests);
        (done.remove(0), requests.join(" "))
    }

    fn by_name(&mut self, name: &str, action: Action<'_>, expected: &str) -> Completion {
        let object = Object::Existing { name: name.as_bytes(), size_hint: 1 };
        let (done, requests) = self.perform(object, action, Then::KeepOpen);
        assert_eq!(requests, expected);
        assert_eq!(done.handle, None);
        assert_eq!(done.metadata_time.is_some(), done.failure.is_none() && !expected.is_empty());
        done
    }

    fn keys(&self) -> Vec<String> {
        self.memory.0.lock().unwrap().sizes.keys().cloned().collect()
    }
}

#[test]
fn a_stat_is_a_head_and_a_listing_follows_every_page() {
    let mut bucket = Fixture::holding(&["p/d/1", "p/d/2", "p/d/3", "p/d/4", "p/d/5", "p/dd"]);
    assert_eq!(bucket.by_name("d/1", Action::Stat, "head").size, 7);
    assert!(bucket.by_name("d/6", Action::Stat, "head").failure.unwrap().is_missing());
    assert_eq!(bucket.by_name("d", Action::List, "list list list").entries, 5);
}

#[test]
fn a_rename_deletes_the_original_only_once_there_is_a_copy() {
    let mut bucket = Fixture::holding(&["p/a"]);
    bucket.by_name("a", Action::Rename { to: b"b" }, "copy delete");
    bucket.by_name("b", Action::Rename { to: b"b" }, "head");
    assert!(bucket.by_name("a", Action::Rename { to: b"c" }, "copy").failure.unwrap().is_missing());
    assert_eq!(bucket.keys(), ["p/b"]);
}

#[test]
fn folders_and_syncs_take_no_request() {
    let mut bucket = Fixture::holding(&[]);
    for action in [Action::MakeDir, Action::Sync, Action::RemoveDir] {
        assert_eq!(bucket.by_name("d", action, "").failure, None);
    }
}

#[test]
fn an_empty_object_is_put_but_cannot_be_kept_open() {
    let mut bucket = Fixture::holding(&[]);
    let object = Object::New { name: b"a", reserve: 0 };
    let (done, _) = bucket.perform(object, Action::Nothing, Then::KeepOpen);
    assert!(matches!(done.failure, Some(Failure::Unsupported(Operation::Create, _))));
    let (done, requests) = bucket.perform(object, Action::Nothing, Then::Close);
    assert!(done.open_time.is_some());
    assert_eq!(requests, "put");
    assert_eq!(bucket.keys(), ["p/a"]);
}
