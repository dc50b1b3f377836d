//! Every action on real files through each local engine, and on the stores that hold no data.

use crate::local::{self, Caching, Engine, Local, Tail};
use crate::simulated::{Errno, Fault, Simulator};
use crate::{
    Action, Backend, Capacity, Completion, Failure, Null, Object, Operation, Request, Store, Then,
    Transfer, Waker,
};
use feedbench_core::clock::{MILLISECOND, SECOND};
use std::fs;
use std::path::Path;

const BLOCK: usize = 4096;

struct Client(Box<dyn Store>);

fn existing(name: &str) -> Object<'_> {
    Object::Existing { name: name.as_bytes(), size_hint: 0 }
}

fn new(name: &str) -> Object<'_> {
    Object::New { name: name.as_bytes(), reserve: 0 }
}

impl Client {
    fn of(backend: &dyn Backend) -> Self {
        let capacity =
            Capacity { requests: 4, workers: 4, buffers: 4, buffer_bytes: BLOCK, cpus: Vec::new() };
        Self(backend.connect(&capacity, Waker::new().unwrap()).unwrap())
    }

    fn wait_for(&mut self, count: usize) -> Vec<Completion> {
        let deadline = self.0.now() + 20 * SECOND;
        let mut done = Vec::new();
        while done.len() < count {
            self.0.poll(deadline, &mut done).unwrap();
            assert!(self.0.now() < deadline, "the store did not wake for a completion");
        }
        done
    }

    fn attempt(&mut self, object: Object<'_>, action: Action<'_>, then: Then) -> Completion {
        self.0.submit(Request { tag: 0, object, action, then });
        self.wait_for(1).remove(0)
    }

    fn perform(&mut self, object: Object<'_>, action: Action<'_>, then: Then) -> Completion {
        let done = self.attempt(object, action, then);
        assert_eq!(done.failure, None);
        done
    }

    /// Asks to keep the object open, which an action by name must ignore.
    fn by_name(&mut self, name: &str, action: Action<'_>) -> Completion {
        let done = self.perform(existing(name), action, Then::KeepOpen);
        assert!(done.metadata_time.is_some() && done.open_time.is_none() && done.handle.is_none());
        done
    }

    fn transfer(&mut self, offset: usize) -> Transfer {
        Transfer { offset: offset as u64, len: BLOCK, buffer: self.0.buffers().take() }
    }
}

/// Runs `test` in an empty folder on each engine, also as if the filesystem were remote.
fn on_each_engine(test: impl Fn(&mut Client, &Path)) {
    let mut engines = vec![(Engine::Threads, false), (Engine::Blocking, false)];
    if local::uring_availability().is_ok() {
        engines.extend([(Engine::Uring, false), (Engine::Uring, true)]);
    }
    for (engine, remote) in engines {
        println!("{engine:?}, remote: {remote}");
        let folder = tempfile::tempdir().unwrap();
        let local = Local {
            roots: vec![folder.path().into()],
            engine,
            caching: Caching::Buffered,
            tail: Tail::default(),
            evict_on_close: true,
            remote,
        };
        test(&mut Client::of(&local), folder.path());
    }
}

fn empty_simulator() -> Simulator {
    Simulator { starts_empty: true, ..Simulator::default() }
}

#[test]
fn actions_by_name_see_and_change_real_files() {
    on_each_engine(|client, root| {
        client.by_name("d", Action::MakeDir);
        fs::write(root.join("d/a"), [7; 1234]).unwrap();
        fs::write(root.join("b"), "replaced").unwrap();
        assert_eq!(client.by_name("d/a", Action::Stat).size, 1234);
        assert_eq!(client.by_name("", Action::List).entries, 2);
        client.by_name("d/a", Action::Rename { to: b"b" });
        assert_eq!(fs::read(root.join("b")).unwrap(), [7; 1234]);
        client.by_name("d", Action::RemoveDir);
        client.by_name("b", Action::Delete);
        assert_eq!(fs::read_dir(root).unwrap().count(), 0);
    });
}

#[test]
fn a_file_is_created_and_opened_in_one_request_each() {
    on_each_engine(|client, root| {
        let created = client.perform(new("a"), Action::Nothing, Then::Close);
        assert_eq!(fs::metadata(root.join("a")).unwrap().len(), 0);
        fs::write(root.join("a"), "12345").unwrap();
        let opened = client.perform(existing("a"), Action::Nothing, Then::Close);
        let sized = client.perform(existing("a"), Action::Fstat, Then::Close);
        assert_eq!([opened.size, sized.size], [0, 5]);
        for done in [created, opened, sized] {
            assert!(done.open_time.is_some() && done.handle.is_none() && done.sync_time.is_none());
        }
    });
}

#[test]
fn a_sync_leaves_an_open_file_open_and_takes_a_folder_by_name() {
    let test = |client: &mut Client| {
        let first = Action::Write(client.transfer(0));
        let file = Object::Open(client.perform(new("a"), first, Then::KeepOpen).handle.unwrap());
        let synced = client.perform(file, Action::Sync, Then::KeepOpen);
        assert!(synced.sync_time.is_some() && synced.handle.is_some());
        let second = Action::Write(client.transfer(BLOCK));
        assert_eq!(client.perform(file, second, Then::Close).sync_time, None);
        for name in ["a", ""] {
            let synced = client.perform(existing(name), Action::Sync, Then::KeepOpen);
            assert!(synced.sync_time.is_some() && synced.handle.is_none());
        }
        assert_eq!(client.by_name("a", Action::Stat).size, 8192);
    };
    on_each_engine(|client, _| test(client));
    let simulator = empty_simulator();
    test(&mut Client::of(&simulator));
    assert_eq!(simulator.ledger().syncs, 3);
}

#[test]
fn large_folders_are_listed_to_their_end_side_by_side() {
    on_each_engine(|client, root| {
        // These names take ten times the memory that one call reads into.
        fs::write(root.join("first"), "").unwrap();
        for number in 1..1500 {
            fs::hard_link(root.join("first"), root.join(format!("{number:0200}"))).unwrap();
        }
        for _ in 0..2 {
            for tag in 0..4 {
                let object = existing("");
                client.0.submit(Request { tag, object, action: Action::List, then: Then::Close });
            }
            let entries: Vec<_> = client.wait_for(4).iter().map(|done| done.entries).collect();
            assert_eq!(entries, [1500; 4]);
        }
    });
}

#[test]
fn a_failure_names_its_operation() {
    let test = |client: &mut Client| {
        client.by_name("d", Action::MakeDir);
        client.perform(new("d/a"), Action::Nothing, Then::Close);
        for (name, action, operation, errno) in [
            ("d", Action::MakeDir, Operation::MakeDir, Errno::EXIST),
            ("d", Action::RemoveDir, Operation::RemoveDir, Errno::NOTEMPTY),
            ("absent", Action::RemoveDir, Operation::RemoveDir, Errno::NOENT),
            ("absent", Action::Stat, Operation::Stat, Errno::NOENT),
            ("absent", Action::Rename { to: b"b" }, Operation::Rename, Errno::NOENT),
            ("absent", Action::List, Operation::List, Errno::NOENT),
            ("absent", Action::Delete, Operation::Delete, Errno::NOENT),
            ("absent", Action::Sync, Operation::Open, Errno::NOENT),
            ("absent", Action::Nothing, Operation::Open, Errno::NOENT),
        ] {
            let done = client.attempt(existing(name), action, Then::Close);
            assert_eq!(done.failure, Some(Failure::System(operation, errno)));
        }
    };
    on_each_engine(|client, _| test(client));
    test(&mut Client::of(&empty_simulator()));
}

#[test]
fn an_action_on_the_wrong_kind_of_object_is_refused() {
    let test = |client: &mut Client| {
        let handle = client.perform(new("a"), Action::Nothing, Then::KeepOpen).handle;
        let write = Action::Write(client.transfer(0));
        let done = client.attempt(existing("a"), write, Then::Close);
        assert!(matches!(done.failure, Some(Failure::Unsupported(Operation::Write, _))));
        assert!(done.buffer.is_some() && done.written_bytes == 0);
        let done = client.attempt(Object::Open(handle.unwrap()), Action::Delete, Then::Close);
        assert!(matches!(done.failure, Some(Failure::Unsupported(Operation::Delete, _))));
        assert_eq!(done.handle, handle);
        client.0.close_all();
    };
    on_each_engine(|client, root| {
        test(client);
        assert!(root.join("a").exists());
    });
    test(&mut Client::of(&empty_simulator()));
    test(&mut Client::of(&Null { latency: 0 }));
}

#[test]
fn a_store_that_only_reads_is_given_nothing_that_changes_the_storage() {
    let only_reads = |object, action, then| Request { tag: 0, object, action, then }.only_reads();
    assert!(only_reads(existing("a"), Action::Nothing, Then::KeepOpen));
    assert!(!only_reads(existing("a"), Action::Nothing, Then::Abort));
    assert!(!only_reads(existing("a"), Action::Nothing, Then::Commit));
    assert!(!only_reads(existing("a"), Action::Delete, Then::Close));
    assert!(!only_reads(new("a"), Action::Nothing, Then::Close));
}

#[test]
fn the_simulated_store_keeps_a_namespace_in_virtual_time() {
    let faults = vec![("stuck".into(), Fault::Fails(Operation::Rename, Errno::IO))];
    let simulator = Simulator { metadata_time: SECOND, faults, ..empty_simulator() };
    let mut client = Client::of(&simulator);
    client.by_name("d", Action::MakeDir);
    client.by_name("d/e", Action::MakeDir);
    let write = Action::Write(client.transfer(0));
    client.perform(new("d/e/a"), write, Then::Close);
    client.by_name("d/e/a", Action::Rename { to: b"d/stuck" });
    client.by_name("d/e", Action::RemoveDir);
    let failed = client.attempt(existing("d/stuck"), Action::Rename { to: b"c" }, Then::Close);
    assert_eq!(failed.failure, Some(Failure::System(Operation::Rename, Errno::IO)));
    assert_eq!(client.by_name("d/stuck", Action::Stat).size, 4096);
    assert_eq!(client.by_name("d", Action::List).entries, 1);
    assert_eq!(client.by_name("d/stuck", Action::Delete).metadata_time, Some(SECOND));
    assert_eq!(client.0.now(), 8 * SECOND);
    assert!(simulator.ledger().objects.is_empty());
}

#[test]
fn the_null_store_answers_from_the_hint_after_its_latency() {
    let mut client = Client::of(&Null { latency: MILLISECOND });
    let object = Object::Existing { name: b"a", size_hint: 9 };
    let began = client.0.now();
    assert_eq!(client.perform(object, Action::Stat, Then::Close).size, 9);
    assert_eq!(client.perform(object, Action::List, Then::Close).entries, 9);
    assert_eq!(client.by_name("a", Action::Delete).metadata_time, Some(MILLISECOND));
    assert_eq!(client.perform(new("a"), Action::Nothing, Then::Close).open_time, Some(MILLISECOND));
    assert!(client.0.now() >= began + 4 * MILLISECOND);
}
