//! The requests that a stream makes, against sequences that were worked out by hand.

use super::*;
use crate::reactor::{Next, Reactors, Setup, Task};
use crate::simulated::Simulator;
use crate::{Backend, BufferPool, Capacity, Store, Waker};
use feedbench_core::clock::{Nanos, SECOND};
use std::sync::{Arc, Mutex};

/// Writes each request down, and a bar between requests that were not submitted together.
struct Recorder<S> {
    inner: S,
    log: Arc<Mutex<String>>,
}

impl Backend for Recorder<Simulator> {
    fn connect(&self, capacity: &Capacity, waker: Waker) -> std::io::Result<Box<dyn Store>> {
        Ok(Box::new(Recorder {
            inner: self.inner.connect(capacity, waker)?,
            log: self.log.clone(),
        }))
    }
}

impl Store for Recorder<Box<dyn Store>> {
    fn now(&self) -> Nanos {
        self.inner.now()
    }

    fn buffers(&mut self) -> &mut BufferPool {
        self.inner.buffers()
    }

    fn submit(&mut self, request: Request<'_>) {
        let mut words = Vec::new();
        match request.object {
            Object::Existing { .. } if !request.action.goes_by_name() => words.push("open".into()),
            Object::New { .. } => words.push("create".into()),
            _ => {}
        }
        match &request.action {
            Action::Read(read) => words.push(format!("r{}+{}", read.offset, read.len)),
            Action::Write(write) => words.push(format!("w{}+{}", write.offset, write.len)),
            Action::Nothing => {}
            _ => words.push(request.operation().verb().into()),
        }
        if request.then != Then::KeepOpen && !request.action.goes_by_name() {
            words.push(format!("{:?}", request.then));
        }
        *self.log.lock().unwrap() += &format!("{} ", words.join(","));
        self.inner.submit(request);
    }

    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> std::io::Result<()> {
        let mut log = self.log.lock().unwrap();
        if !log.ends_with("| ") {
            *log += "| ";
        }
        self.inner.poll(until, done)
    }

    fn close_all(&mut self) {}
}

/// Streams one file, and lets the test step in after each submission and each completion.
struct OneFile {
    streams: Streams<()>,
    id: StreamId,
    completions: u32,
    step_in: fn(&mut Self, &mut Io),
}

impl OneFile {
    fn stream(&mut self) -> &mut Stream<()> {
        &mut self.streams[self.id]
    }
}

impl Task for OneFile {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        while self.stream().can_submit() {
            if self.completions > 0 && !self.stream().is_open() {
                return Ok(Next::Done);
            }
            self.streams.submit(io, self.id, |(), _, _| {});
            (self.step_in)(self, io);
        }
        Ok(Next::WHEN_WOKEN)
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let (id, _) = self.streams.complete(done);
        self.completions += 1;
        (self.step_in)(self, io);
        self.streams.outcome(id, done)
    }

    fn name_of(&self, tag: Tag) -> String {
        self.streams.name_of(tag)
    }
}

fn requests_with(spec: Spec, step_in: fn(&mut OneFile, &mut Io)) -> String {
    let log = Arc::<Mutex<String>>::default();
    let inner = Simulator { transfer_latency: SECOND, ..Simulator::default() };
    let setup = Setup {
        backend: Arc::new(Recorder { inner, log: log.clone() }),
        homes: vec![Vec::new()],
        capacity: Capacity {
            requests: 8,
            workers: 8,
            buffers: 8,
            buffer_bytes: 10,
            cpus: Vec::new(),
        },
        io_timeout: 60 * SECOND,
        gauges: Arc::default(),
    };
    let mut streams = Streams::new("");
    let id = streams.start(spec, (), |name| name.push(b'a'));
    let task = OneFile { streams, id, completions: 0, step_in };
    Reactors::start(setup, || Ok(())).unwrap().run(vec![task], || Ok(())).result.unwrap();
    log.lock().unwrap().trim_end_matches([' ', '|']).into()
}

fn requests(spec: Spec) -> String {
    requests_with(spec, |_, _| {})
}

fn whole(access: Access, size: u64, depth: usize) -> Spec {
    Spec { access, range: 0..size, size_hint: size, transfer_bytes: 10, depth }
}

const WRITE: Access = Access::Write { reserve: 0, last: Then::Commit };

#[test]
fn a_small_file_takes_one_request() {
    assert_eq!(requests(whole(Access::Read, 7, 4)), "open,r0+7,Close");
    assert_eq!(requests(whole(WRITE, 7, 4)), "create,w0+7,Commit");
    assert_eq!(requests(whole(WRITE, 0, 4)), "create,Commit");
}

#[test]
fn a_file_of_unknown_size_is_read_until_it_ends() {
    let spec = Spec { range: 0..FILE_END, ..whole(Access::Read, 15, 1) };
    assert_eq!(requests(spec), "open,r0+10,CloseAtEnd | r10+10,CloseAtEnd");
}

#[test]
fn reads_overlap_up_to_the_depth_once_the_file_is_open() {
    let of = |access| requests(whole(access, 35, 2));
    assert_eq!(of(Access::Read), "open,r0+10,CloseAtEnd | r10+10 r20+10 | r30+5 | Close");
    assert_eq!(of(Access::ReadThenClose), "open,r0+10 | r10+10 r20+10 | r30+5 | Close");
    assert_eq!(of(Access::OpenReadClose), "open | r0+10 r10+10 | r20+10 r30+5 | Close");
}

#[test]
fn the_first_write_and_the_last_have_the_file_to_themselves() {
    assert_eq!(requests(whole(WRITE, 40, 8)), "create,w0+10 | w10+10 w20+10 | w30+10,Commit");
}

#[test]
fn strided_ranges_of_one_file_are_in_flight_together() {
    let spec = Spec { range: 5..20, ..whole(Access::OpenReadClose, 999, 8) };
    let strided = requests_with(spec, |file, _| {
        let range = &mut file.stream().spec.range;
        if range.is_empty() && range.end < 200 {
            *range = range.end + 85..range.end + 100;
        }
    });
    assert_eq!(strided, "open | r5+10 r15+5 r105+10 r115+5 r205+10 r215+5 | Close");
}

#[test]
fn a_stream_that_ends_early_waits_for_its_writes_in_flight() {
    let stopped = requests_with(whole(WRITE, 99, 8), |file, _| {
        if file.stream().busy == 2 {
            file.stream().spec.range = 0..0;
        }
    });
    assert_eq!(stopped, "create,w0+10 | w10+10 w20+10 | Commit");
    let aborted = requests_with(whole(WRITE, 99, 8), |file, _| {
        if file.stream().busy == 2 {
            file.stream().spec.access = Access::Delete;
        }
    });
    assert_eq!(aborted, "create,w0+10 | w10+10 w20+10 | Abort");
    assert_eq!(requests(whole(Access::Delete, 99, 2)), "delete");
}

#[test]
fn a_written_file_can_be_committed_by_a_rename() {
    let renamed = requests_with(whole(WRITE, 7, 1), |file, io| {
        if file.completions == 1 {
            file.streams.ask(io, file.id, Action::Rename { to: b"b" });
        }
    });
    assert_eq!(renamed, "create,w0+7,Commit | rename");
}
