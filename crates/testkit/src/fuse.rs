//! A FUSE mount that shows a folder with the latency and faults of a file server. Needs root.

use fuser::{
    BackgroundSession, Config, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation,
    INodeNo, InitFlags, KernelConfig, LockOwner, OpenFlags, Owner, ReplyAttr, ReplyCreate,
    ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyWrite, Request, WriteFlags,
};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};
use tempfile::TempDir;

/// Long enough that no test looks a name up twice.
const TTL: Duration = Duration::from_secs(600);

const LAST_STRETCH: Duration = Duration::from_micros(150);

/// Each fault applies to the files whose path contains its text.
#[derive(Clone, Debug, Default)]
pub struct Behaviour {
    /// Of each lookup, open and read.
    pub latency: Duration,
    /// Reads return at most this many bytes.
    pub longest_read: Option<u32>,
    /// Its reads, or its lookup, are answered only after this long.
    pub stalled_read: Option<(&'static str, Duration)>,
    pub stalled_lookup: Option<(&'static str, Duration)>,
    pub failing_write: Option<&'static str>,
    pub failing_fsync: Option<&'static str>,
}

type Answer = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Load {
    held: AtomicUsize,
    most_held: AtomicUsize,
    answered: AtomicUsize,
}

struct Server {
    behaviour: Behaviour,
    /// By inode number, which is the backing folder's own except for the root.
    paths: Mutex<HashMap<u64, PathBuf>>,
    delayed: Sender<(Instant, Answer)>,
    load: Arc<Load>,
}

fn attributes(path: &Path, ino: Option<INodeNo>) -> io::Result<FileAttr> {
    let found = path.symlink_metadata()?;
    Ok(FileAttr {
        ino: ino.unwrap_or(INodeNo(found.ino())),
        size: found.len(),
        blocks: found.blocks(),
        atime: UNIX_EPOCH,
        mtime: UNIX_EPOCH,
        ctime: UNIX_EPOCH,
        crtime: UNIX_EPOCH,
        kind: if found.is_dir() { FileType::Directory } else { FileType::RegularFile },
        perm: 0o777,
        nlink: 1,
        uid: 0,
        gid: 0,
        rdev: 0,
        flags: 0,
        blksize: 4096,
    })
}

fn names(path: &Path, part: &str) -> bool {
    path.to_string_lossy().contains(part)
}

fn answer_entry(reply: ReplyEntry, entry: io::Result<FileAttr>) {
    match entry {
        Ok(entry) => reply.entry(&TTL, &entry, Generation(0)),
        Err(error) => reply.error(error.into()),
    }
}

fn answer_empty(reply: ReplyEmpty, result: io::Result<()>) {
    match result {
        Ok(()) => reply.ok(),
        Err(error) => reply.error(error.into()),
    }
}

impl Server {
    fn path(&self, ino: INodeNo) -> PathBuf {
        self.paths.lock().unwrap()[&ino.0].clone()
    }

    fn learn(&self, path: &Path) -> io::Result<FileAttr> {
        let entry = attributes(path, None)?;
        self.paths.lock().unwrap().insert(entry.ino.0, path.into());
        Ok(entry)
    }

    fn later(&self, path: &Path, stall: Option<(&str, Duration)>, answer: Answer) {
        if let Some((_, stall)) = stall.filter(|(part, _)| names(path, part)) {
            std::thread::spawn(move || {
                std::thread::sleep(stall);
                answer();
            });
            return;
        }
        let held = self.load.held.fetch_add(1, Ordering::Relaxed) + 1;
        self.load.most_held.fetch_max(held, Ordering::Relaxed);
        self.delayed.send((Instant::now() + self.behaviour.latency, answer)).unwrap();
    }

    fn fault(&self, ino: INodeNo, part: Option<&str>, errno: i32) -> io::Result<()> {
        match part {
            Some(part) if names(&self.path(ino), part) => Err(io::Error::from_raw_os_error(errno)),
            _ => Ok(()),
        }
    }
}

impl Filesystem for Server {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // As libfuse does. Otherwise the kernel itself would let few requests through at once.
        config
            .add_capabilities(
                InitFlags::FUSE_PARALLEL_DIROPS
                    | InitFlags::FUSE_ASYNC_DIO
                    | InitFlags::FUSE_ATOMIC_O_TRUNC,
            )
            .unwrap();
        config.set_max_background(4096).unwrap();
        Ok(())
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let path = self.path(parent).join(name);
        let entry = self.learn(&path);
        self.later(&path, self.behaviour.stalled_lookup, Box::new(|| answer_entry(reply, entry)));
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        match attributes(&self.path(ino), Some(ino)) {
            Ok(found) => reply.attr(&TTL, &found),
            Err(error) => reply.error(error.into()),
        }
    }

    fn open(&self, _: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        if flags.0 & libc::O_TRUNC != 0 {
            File::create(self.path(ino)).unwrap();
        }
        let answer = || reply.opened(FileHandle(0), FopenFlags::FOPEN_DIRECT_IO);
        self.later(Path::new(""), None, Box::new(answer));
    }

    fn read(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let path = self.path(ino);
        let mut data = vec![0; size.min(self.behaviour.longest_read.unwrap_or(size)) as usize];
        let read = File::open(&path).and_then(|file| file.read_at(&mut data, offset));
        let answer = move || match read {
            Ok(len) => reply.data(&data[..len]),
            Err(error) => reply.error(error.into()),
        };
        self.later(&path, self.behaviour.stalled_read, Box::new(answer));
    }

    fn readdir(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let entries = fs::read_dir(self.path(ino)).unwrap().flatten().zip(1..);
        for (entry, next) in entries.skip(offset as usize) {
            let Ok(found) = attributes(&entry.path(), None) else { continue };
            if reply.add(found.ino, next, found.kind, entry.file_name()) {
                break;
            }
        }
        reply.ok();
    }

    fn mkdir(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let path = self.path(parent).join(name);
        answer_entry(reply, fs::create_dir(&path).and_then(|()| self.learn(&path)));
    }

    fn create(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: u32,
        _: u32,
        _: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let path = self.path(parent).join(name);
        match File::create(&path).and_then(|_| self.learn(&path)) {
            Ok(entry) => reply.created(
                &TTL,
                &entry,
                Generation(0),
                FileHandle(0),
                FopenFlags::FOPEN_DIRECT_IO,
            ),
            Err(error) => reply.error(error.into()),
        }
    }

    fn write(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let written = self.fault(ino, self.behaviour.failing_write, libc::ENOSPC).and_then(|()| {
            File::options().write(true).open(self.path(ino))?.write_all_at(data, offset)
        });
        match written {
            Ok(()) => reply.written(data.len() as u32),
            Err(error) => reply.error(error.into()),
        }
    }

    fn fsync(&self, _: &Request, ino: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        answer_empty(reply, self.fault(ino, self.behaviour.failing_fsync, libc::EIO));
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        answer_empty(reply, fs::remove_file(self.path(parent).join(name)));
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        answer_empty(reply, fs::remove_dir(self.path(parent).join(name)));
    }

    fn rename(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        _: fuser::RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let target = self.path(new_parent).join(new_name);
        let renamed = fs::rename(self.path(parent).join(name), &target);
        answer_empty(reply, renamed.and_then(|()| self.learn(&target).map(drop)));
    }
}

pub struct SlowMount {
    _session: BackgroundSession,
    point: TempDir,
    load: Arc<Load>,
}

impl SlowMount {
    pub fn new(backing: &Path, behaviour: Behaviour) -> Self {
        let (delayed, due) = mpsc::channel::<(Instant, Answer)>();
        let load = Arc::<Load>::default();
        let timer_load = load.clone();
        // All requests wait equally long, so they fall due in the order in which they came.
        std::thread::spawn(move || {
            rustix::thread::set_current_timer_slack(std::num::NonZero::new(1)).unwrap();
            for (time, answer) in due {
                // A sleep would overshoot, and make the latency longer than stated.
                std::thread::sleep(time.saturating_duration_since(Instant::now() + LAST_STRETCH));
                while Instant::now() < time {
                    std::thread::yield_now();
                }
                timer_load.held.fetch_sub(1, Ordering::Relaxed);
                timer_load.answered.fetch_add(1, Ordering::Relaxed);
                answer();
            }
        });
        let paths = Mutex::new(HashMap::from([(INodeNo::ROOT.0, backing.to_path_buf())]));
        let server = Server { behaviour, paths, delayed, load: load.clone() };
        let mut point = tempfile::Builder::new().prefix("feedbench-fuse-").tempdir().unwrap();
        point.disable_cleanup(true);
        let session = fuser::spawn_mount(server, point.path(), &Config::default()).unwrap();
        Self { _session: session, point, load }
    }

    pub fn path(&self) -> &Path {
        self.point.path()
    }

    /// The most requests that were waiting out the latency at one time.
    pub fn most_at_once(&self) -> usize {
        self.load.most_held.load(Ordering::Relaxed)
    }

    /// The requests that have waited it out.
    pub fn round_trips(&self) -> usize {
        self.load.answered.load(Ordering::Relaxed)
    }
}

impl Drop for SlowMount {
    fn drop(&mut self) {
        let _ = std::process::Command::new("umount").arg("--lazy").arg(self.path()).status();
        let _ = fs::remove_dir(self.path());
    }
}
