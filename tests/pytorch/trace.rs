//! Reads from `strace`'s output what a program did to the files of a checkpoint.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

/// It writes a file for each thread into the folder `trace`.
pub const STRACE: &str = "strace --seccomp-bpf -ff -ttt -T -y -s0 -o trace/thread \
    -e trace=openat,read,write,pread64,pwrite64,lseek,fsync,close,/^rename";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    /// The offset and the bytes that were moved.
    Read(u64, u64),
    Write(u64, u64),
    Fsync,
}

/// One file from its opening until it was closed.
#[derive(Clone, Debug, Default)]
pub struct Visit {
    pub file: String,
    pub calls: Vec<Call>,
    pub opened_at: f64,
    pub closed_at: f64,
    position: u64,
}

impl Visit {
    pub fn bytes(&self) -> u64 {
        let bytes = |call: &Call| match *call {
            Call::Read(_, bytes) | Call::Write(_, bytes) => bytes,
            Call::Fsync => 0,
        };
        self.calls.iter().map(bytes).sum()
    }
}

#[derive(Default)]
pub struct Trace {
    /// In the order of their opening. Those without a call are left out.
    pub visits: Vec<Visit>,
    /// The time, the old name and the new name.
    pub renames: Vec<(f64, String, String)>,
}

pub fn threads(folder: &Path) -> Vec<String> {
    let files = fs::read_dir(folder).unwrap();
    files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

fn base_name(path: &str) -> String {
    path.rsplit('/').next().unwrap().into()
}

/// Returns the time, the call's name, its arguments and its result.
fn parse(line: &str) -> Option<(f64, &str, &str, &str)> {
    let (began, line) = line.split_once(' ')?;
    let (line, took) = line.rsplit_once(" <")?;
    let (line, result) = line.rsplit_once(" = ")?;
    let (name, arguments) = line.trim_end().strip_suffix(')')?.split_once('(')?;
    // A descriptor exists only once its open has ended.
    let took = if name == "openat" { took.trim_end_matches('>').parse().ok()? } else { 0.0 };
    Some((began.parse::<f64>().ok()? + took, name, arguments, result))
}

impl Trace {
    /// Takes the threads of one process.
    pub fn of(threads: &[String]) -> Self {
        let lines = threads.iter().flat_map(|thread| thread.lines());
        let lines = lines.filter(|line| line.contains(".distcp") || line.contains("/.metadata"));
        let mut calls: Vec<_> = lines.filter_map(parse).collect();
        calls.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut trace = Self::default();
        let mut open: HashMap<&str, usize> = HashMap::new();
        for (time, name, arguments, result) in calls {
            if name.starts_with("rename") {
                let names: Vec<&str> = arguments.split('"').collect();
                trace.renames.push((time, base_name(names[1]), base_name(names[3])));
                continue;
            }
            if name == "openat" {
                open.insert(result, trace.visits.len());
                let file = base_name(result.trim_end_matches('>'));
                trace.visits.push(Visit { file, opened_at: time, ..Visit::default() });
                continue;
            }
            let visit = &mut trace.visits[open[arguments.split(", ").next().unwrap()]];
            let result: u64 = result.parse().unwrap();
            let offset = match name {
                "pread64" | "pwrite64" => arguments.rsplit(' ').next().unwrap().parse().unwrap(),
                _ => visit.position,
            };
            visit.position = if name == "lseek" { result } else { offset + result };
            match name {
                "read" | "pread64" => visit.calls.push(Call::Read(offset, result)),
                "write" | "pwrite64" => visit.calls.push(Call::Write(offset, result)),
                "fsync" => visit.calls.push(Call::Fsync),
                "close" => visit.closed_at = time,
                _ => {}
            }
        }
        trace.visits.retain(|visit| !visit.calls.is_empty());
        trace
    }
}
