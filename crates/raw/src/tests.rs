use crate::engine::{Completions, QueueLayout};
use crate::reader::{Reader, SharedBuffer};
use crate::ring::{ReadWrite, Ring};
use crate::*;
use feedbench_core::Result;
use feedbench_core::clock::{self, MILLISECOND, NEVER, SECOND};
use feedbench_core::payload::Payload;
use feedbench_io::{
    Action, Backend, BufferPool, Capacity, Handle, Object, Request, Then, Transfer, Waker,
};
use std::io::{PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

/// No multiple of the transfers.
const BYTES: u64 = 100 * 4096 + 512;

fn ways() -> Vec<EngineKind> {
    let ring =
        feedbench_io::local::uring_availability().ok().map(|()| EngineKind::Ring { polled: false });
    [EngineKind::Psync].into_iter().chain(ring).collect()
}

fn devices() -> Vec<Device> {
    let device = |name: &str| Device {
        name: name.into(),
        endpoint: Endpoint::File(Arc::new(tempfile::tempfile().unwrap())),
        bytes: BYTES,
        block_bytes: 512,
    };
    vec![device("a"), device("b")]
}

fn load(order: Order, read_percent: u64, contents: Contents, most_commands: u64) -> Load {
    Load { order, read_percent, block_bytes: 4096, seed: 1, contents, most_commands }
}

fn run(kind: EngineKind, devices: &[Device], queues: usize, load: Load) -> (Workers, Result<()>) {
    let devices = devices.to_vec();
    let cpus = Vec::new();
    let setup = Setup {
        kind,
        devices,
        queues,
        depth: 3,
        cpus,
        load,
        payload_seed: 9,
        io_timeout: 60 * SECOND,
    };
    let mut workers = Workers::new(setup).unwrap();
    workers.start(0..NEVER);
    loop {
        if let Some(result) = workers.wait(clock::now() + SECOND) {
            return (workers, result);
        }
    }
}

fn contents_of(device: &Device) -> Vec<u8> {
    let mut data = vec![0; device.file().metadata().unwrap().len() as usize];
    device.file().read_exact_at(&mut data, 0).map(|()| data).unwrap()
}

#[test]
fn one_pass_covers_every_byte_once_and_a_changed_one_is_found() {
    let payload = Payload::new(1, 2);
    let mut expected = vec![0; BYTES as usize];
    payload.fill(0, &mut expected);
    for kind in ways() {
        let devices = devices();
        let known = Contents::Known(payload);
        let (workers, result) = run(kind, &devices, 5, load(Order::Once, 0, known, u64::MAX));
        assert_eq!((result, workers.totals().written_bytes), (Ok(()), 2 * BYTES));
        assert!(devices.iter().all(|device| contents_of(device) == expected));

        devices[1].file().write_at(&[!expected[70_001]], 70_001).unwrap();
        let (_, result) = run(kind, &devices, 2, load(Order::Once, 100, known, u64::MAX));
        assert!(result.unwrap_err().to_string().starts_with("b: the byte at offset 70001 "));
    }
}

#[test]
fn random_writes_reach_every_block_and_never_repeat_one() {
    for kind in ways() {
        let devices = devices();
        run(kind, &devices, 2, load(Order::Random, 0, Contents::Fresh, 3000)).1.unwrap();
        let all: Vec<u8> = devices.iter().flat_map(contents_of).collect();
        assert_eq!(all.chunks(4096).collect::<std::collections::HashSet<_>>().len(), 200);
    }
}

#[test]
fn a_mix_has_its_share_of_reads() {
    let null =
        [Device { name: "null".into(), endpoint: Endpoint::Null, bytes: 1 << 40, block_bytes: 1 }];
    let (workers, _) =
        run(EngineKind::Null, &null, 1, load(Order::Random, 70, Contents::Fresh, 100_000));
    let Stats { reads, writes, .. } = &workers.accounts[0];
    assert_eq!(reads.count() + writes.count(), 100_000);
    // Four deviations of the binomial distribution.
    assert!(reads.count().abs_diff(70_000) < 580);
    assert_eq!(workers.totals().read_bytes, 4096 * reads.count());
}

#[test]
fn a_file_that_ends_early_is_an_error_and_counts_nothing() {
    for kind in ways() {
        let (workers, result) =
            run(kind, &devices(), 2, load(Order::Sequential, 100, Contents::Fresh, 9));
        assert!(result.unwrap_err().to_string().contains("only 0 bytes"));
        assert_eq!(workers.totals().read_bytes, 0);
    }
}

/// Returns a device that answers a read only when something is written to the pipe, or `None`
/// if there is no io_uring.
fn stalled_device() -> Option<(Device, PipeWriter)> {
    feedbench_io::local::uring_availability().ok()?;
    let (output, input) = std::io::pipe().unwrap();
    let endpoint = Endpoint::File(Arc::new(OwnedFd::from(output).into()));
    Some((Device { name: "stalled".into(), endpoint, bytes: BYTES, block_bytes: 512 }, input))
}

fn by_extents(kind: EngineKind, device: Device) -> ByExtents {
    ByExtents {
        map: Arc::default(),
        kind,
        device,
        start_bytes: 0,
        most_transfer_bytes: 4096,
        most_depth: 1,
        commands: Arc::default(),
    }
}

#[test]
fn a_request_that_outlasts_the_measured_time_has_a_latency_and_no_share_in_the_rate() {
    let Some((device, mut input)) = stalled_device() else { return };
    let setup = Setup {
        kind: EngineKind::Ring { polled: false },
        devices: vec![device],
        queues: 1,
        depth: 1,
        cpus: Vec::new(),
        load: load(Order::Sequential, 100, Contents::Fresh, 1),
        payload_seed: 9,
        io_timeout: 60 * SECOND,
    };
    let mut workers = Workers::new(setup).unwrap();
    while !workers.is_ready() {
        workers.wait(clock::now() + SECOND);
    }
    let start = clock::now();
    workers.start(start..start + SECOND);
    assert_eq!(workers.wait(start + 1500 * MILLISECOND), None);
    input.write_all(&[1; 4096]).unwrap();
    while workers.wait(clock::now() + SECOND).is_none() {}
    let account = &workers.accounts[0];
    assert_eq!(account.credited_reads, 0);
    assert!(account.reads.percentile_seconds(100.0).unwrap() >= 0.5);
}

#[test]
fn a_buffer_is_out_of_reach_while_the_kernel_may_write_to_it() {
    let Some((device, mut input)) = stalled_device() else { return };
    let layout = QueueLayout { queues: vec![&device], depth: 1, buffer_bytes: 4096 };
    let mut pool = BufferPool::new(1, 4096).unwrap();
    let mut ring = Ring::reading_into(&pool, ReadWrite, &layout, false).unwrap();
    let mut buffer = SharedBuffer::new(pool.take());
    let mut completions = Completions::default();

    ring.start(0, 0, &mut buffer, 512..1024);
    assert!(buffer.bytes().is_none());
    input.write_all(&[7; 512]).unwrap();
    while completions.slots.is_empty() {
        ring.wait(Duration::from_secs(1), &mut completions).unwrap();
    }
    assert_eq!(buffer.bytes().unwrap()[511..513], [0, 7]);

    ring.start(0, 0, &mut buffer, 0..512);
    ring.wait(Duration::from_millis(1), &mut completions).unwrap();
    drop(ring);
    assert!(buffer.into_buffer().is_none(), "the memory must stay mapped for good");
}

#[test]
fn a_reader_that_timed_out_starts_no_other_read() {
    let Some((device, _input)) = stalled_device() else { return };
    let backend = by_extents(EngineKind::Ring { polled: false }, device);
    let mut read = backend.reader(4096, Duration::from_millis(1)).unwrap();
    for _ in 0..2 {
        assert_eq!(read(0).unwrap_err().to_string(), "cannot read stalled: it did not answer");
    }
}

#[test]
fn the_extent_store_refuses_everything_but_reading() {
    let capacity =
        Capacity { requests: 1, workers: 1, buffers: 1, buffer_bytes: 4096, cpus: Vec::new() };
    let backend = by_extents(EngineKind::Psync, devices().remove(0));
    let mut store = backend.connect(&capacity, Waker::new().unwrap()).unwrap();
    let open = Object::Open(Handle(0));
    let write = Action::Write(Transfer { offset: 0, len: 4096, buffer: store.buffers().take() });
    for (object, action, then, verb) in [
        (open, write, Then::KeepOpen, "write"),
        (Object::Existing { name: b"x", size_hint: 0 }, Action::Delete, Then::Close, "delete"),
        (Object::New { name: b"x", reserve: 0 }, Action::Nothing, Then::Close, "create"),
        (open, Action::Nothing, Then::Abort, "delete"),
        (open, Action::Nothing, Then::Commit, "fsync"),
    ] {
        let mut done = Vec::new();
        store.submit(Request { tag: 0, object, action, then });
        store.poll(0, &mut done).unwrap();
        assert_eq!(
            done[0].failure.unwrap().explain("x").to_string(),
            format!("cannot {verb} x: the extent engine can only read files")
        );
        assert_eq!(done[0].buffer.is_some(), verb == "write");
    }
}
