//! A FUSE mount that shows a folder with the latency and faults of a file server. Needs root.

use crate::delay::{Delay, Load};
use crate::fault::{Answer, Call, Effect, Fault, FaultInjector};
use crate::ration::Ration;
use crate::write_once::{Uploads, refusal};
use fuser::{
    BackgroundSession, Config, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation,
    INodeNo, InitFlags, KernelConfig, LockOwner, OpenFlags, Owner, ReplyAttr, ReplyCreate,
    ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, ReplyWrite, Request,
    WriteFlags,
};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tempfile::TempDir;

/// Long enough that no test looks a name up twice.
const TTL: Duration = Duration::from_secs(600);

/// The handle of the descriptor that made a file.
const CREATOR: FileHandle = FileHandle(1);

#[derive(Clone, Debug, Default)]
pub struct Behaviour {
    /// Of each lookup, open and read.
    pub latency: Duration,
    /// Each of those takes up to this much longer, drawn evenly.
    pub jitter: Duration,
    /// Writes wait out the latency too.
    pub delays_writes: bool,
    /// Reads and writes together move no more than this.
    pub bytes_per_second: Option<f64>,
    /// Like NFS, it lets the kernel read ahead, and keep what it has read across opens.
    pub uses_page_cache: bool,
    /// Reads return at most this many bytes.
    pub longest_read: Option<u32>,
    pub fault: Option<Fault>,
    /// Like a mounted bucket, it has no rename, truncation or second opening for writing, takes
    /// writes only in order, and drops a folder with its last file.
    pub writes_once: bool,
    /// Like Mountpoint for Amazon S3 without `--allow-delete`.
    pub forbids_deleting: bool,
    /// For this long the kernel remembers that a name was absent, whatever is asked of its folder.
    pub absence_ttl: Option<Duration>,
    /// Like some versions of `rclone mount`, it says that no inode is free.
    pub claims_no_free_inodes: bool,
    /// The calls of each kind that succeed in a second. With any, the kernel remembers no file.
    pub rations: Vec<(Call, f64)>,
}

struct Server {
    behaviour: Behaviour,
    /// By inode number, which is the backing folder's own except for the root.
    paths: Mutex<HashMap<u64, PathBuf>>,
    /// Files that have lost their name, until the kernel forgets them.
    unlinked: Mutex<HashMap<u64, File>>,
    /// Set if it `writes_once`.
    uploads: Option<Arc<Uploads>>,
    injector: Arc<FaultInjector>,
    delay: Delay,
    rations: Vec<(Call, Ration)>,
    pipe: Option<Ration>,
    read_bytes: Arc<AtomicUsize>,
}

fn attributes(path: &Path, ino: Option<INodeNo>) -> io::Result<FileAttr> {
    let found = path.metadata()?;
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

fn answer_attributes(reply: ReplyAttr, found: io::Result<FileAttr>) {
    match found {
        Ok(found) => reply.attr(&TTL, &found),
        Err(error) => reply.error(error.into()),
    }
}

impl Server {
    fn path(&self, ino: INodeNo) -> PathBuf {
        match self.unlinked.lock().unwrap().get(&ino.0) {
            Some(file) => format!("/proc/self/fd/{}", file.as_raw_fd()).into(),
            None => self.paths.lock().unwrap()[&ino.0].clone(),
        }
    }

    fn file_ttl(&self) -> Duration {
        if self.rations.is_empty() { TTL } else { Duration::ZERO }
    }

    fn learn(&self, path: &Path) -> io::Result<FileAttr> {
        let entry = attributes(path, None)?;
        self.paths.lock().unwrap().insert(entry.ino.0, path.into());
        Ok(entry)
    }

    fn check_upload(&self, rule: impl FnOnce(&Uploads) -> io::Result<()>) -> io::Result<()> {
        self.uploads.as_deref().map_or(Ok(()), rule)
    }

    /// In a bucket a folder is there only as long as it holds a file.
    fn drop_empty_folders_above(&self, file: &Path) {
        let root = self.path(INodeNo::ROOT);
        let mut folders = file.ancestors().skip(1).take_while(|folder| *folder != root);
        let _ = folders.try_for_each(fs::remove_dir);
    }

    fn serve<T: Send + 'static>(
        &self,
        call: Call,
        path: &Path,
        work: impl FnOnce() -> io::Result<T>,
        answer: impl FnOnce(io::Result<T>) + Send + 'static,
    ) {
        self.serve_bytes(call, path, work, |_| 0, answer);
    }

    /// A call waits for its ration, then for the pipe if it moves bytes, and then out its latency.
    fn serve_bytes<T: Send + 'static>(
        &self,
        call: Call,
        path: &Path,
        work: impl FnOnce() -> io::Result<T>,
        bytes_of: impl FnOnce(&T) -> usize,
        answer: impl FnOnce(io::Result<T>) + Send + 'static,
    ) {
        let effect = self.injector.effect_on(call, path);
        let result = match effect {
            Some(Effect::Fail(errno)) => Err(errno.into()),
            _ => work(),
        };
        let ration = self.rations.iter().find(|(own, _)| *own == call && result.is_ok());
        let bytes = result.as_ref().map_or(0, bytes_of);
        let mut answer: Answer = Box::new(move || answer(result));
        if let Some(Effect::Stall) = effect {
            return self.injector.hold(answer);
        }
        let is_delayed_write = call == Call::Write && self.behaviour.delays_writes;
        if is_delayed_write || matches!(call, Call::Lookup | Call::Open | Call::Read) {
            let delay = self.delay.clone();
            answer = Box::new(move || delay.hold(answer));
        }
        if let Some(pipe) = self.pipe.clone().filter(|_| bytes > 0) {
            answer = Box::new(move || pipe.enqueue(bytes as f64, answer));
        }
        match ration {
            Some((_, ration)) => ration.enqueue(1.0, answer),
            None => answer(),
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
        let absence_ttl = self.behaviour.absence_ttl;
        // An entry with the inode number 0 says that the name is absent, and for how long.
        let absent = attributes("/".as_ref(), Some(INodeNo(0))).unwrap();
        let file_ttl = self.file_ttl();
        let answer = move |entry: io::Result<FileAttr>| match (&entry, absence_ttl) {
            (Ok(file), _) if file.kind == FileType::RegularFile => {
                reply.entry(&file_ttl, file, Generation(0))
            }
            (Err(error), Some(ttl)) if error.kind() == io::ErrorKind::NotFound => {
                reply.entry(&ttl, &absent, Generation(0));
            }
            _ => answer_entry(reply, entry),
        };
        self.serve(Call::Lookup, &path, || self.learn(&path), answer);
    }

    fn forget(&self, _: &Request, ino: INodeNo, _: u64) {
        self.unlinked.lock().unwrap().remove(&ino.0);
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        answer_attributes(reply, attributes(&self.path(ino), Some(ino)));
    }

    fn setattr(
        &self,
        _: &Request,
        ino: INodeNo,
        _: Option<u32>,
        _: Option<u32>,
        _: Option<u32>,
        size: Option<u64>,
        _: Option<fuser::TimeOrNow>,
        _: Option<fuser::TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<fuser::BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let path = self.path(ino);
        let resize = |size| {
            self.check_upload(|_| Err(refusal()))?;
            File::options().write(true).open(&path)?.set_len(size)
        };
        let resized = size.map_or(Ok(()), resize);
        answer_attributes(reply, resized.and_then(|()| attributes(&path, Some(ino))));
    }

    fn open(&self, _: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let path = self.path(ino);
        let truncates = flags.0 & libc::O_TRUNC != 0;
        let reads_only = flags.0 & libc::O_ACCMODE == libc::O_RDONLY;
        let open = || {
            self.check_upload(|it| {
                if reads_only { it.require_complete(ino.0) } else { Err(refusal()) }
            })?;
            if truncates { File::create(&path).map(drop) } else { Ok(()) }
        };
        let caching = match self.behaviour.uses_page_cache {
            true => FopenFlags::FOPEN_KEEP_CACHE,
            false => FopenFlags::FOPEN_DIRECT_IO,
        };
        self.serve(Call::Open, &path, open, move |opened| match opened {
            Ok(()) => reply.opened(FileHandle(0), caching),
            Err(error) => reply.error(error.into()),
        });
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
        let read = || {
            let len = File::open(&path)?.read_at(&mut data, offset)?;
            data.truncate(len);
            self.read_bytes.fetch_add(len, Ordering::Relaxed);
            Ok(data)
        };
        self.serve_bytes(Call::Read, &path, read, Vec::len, |data| match data {
            Ok(data) => reply.data(&data),
            Err(error) => reply.error(error.into()),
        });
    }

    fn readdir(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let path = self.path(ino);
        let list = || fs::read_dir(&path)?.collect::<io::Result<Vec<_>>>();
        self.serve(Call::List, &path, list, move |entries| match entries {
            Ok(mut entries) => {
                // Offsets are inode numbers, which stay right while other entries are deleted.
                entries.retain(|entry| entry.ino() > offset);
                entries.sort_by_key(DirEntryExt::ino);
                for entry in entries {
                    let Ok(found) = attributes(&entry.path(), None) else { continue };
                    if reply.add(found.ino, entry.ino(), found.kind, entry.file_name()) {
                        break;
                    }
                }
                reply.ok();
            }
            Err(error) => reply.error(error.into()),
        });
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
        let make = || fs::create_dir(&path).and_then(|()| self.learn(&path));
        self.serve(Call::Create, &path, make, |entry| answer_entry(reply, entry));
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
        let make = || {
            let entry = File::create(&path).and_then(|_| self.learn(&path))?;
            self.uploads.iter().for_each(|uploads| uploads.begin(entry.ino.0));
            Ok(entry)
        };
        let ttl = self.file_ttl();
        self.serve(Call::Create, &path, make, move |entry| match entry {
            Ok(entry) => {
                reply.created(&ttl, &entry, Generation(0), CREATOR, FopenFlags::FOPEN_DIRECT_IO)
            }
            Err(error) => reply.error(error.into()),
        });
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
        let path = self.path(ino);
        let len = data.len() as u32;
        let write = || {
            self.check_upload(|uploads| uploads.write(ino.0, offset, len.into()))?;
            File::options().write(true).open(&path)?.write_all_at(data, offset)
        };
        self.serve_bytes(
            Call::Write,
            &path,
            write,
            |()| len as usize,
            move |written| match written {
                Ok(()) => reply.written(len),
                Err(error) => reply.error(error.into()),
            },
        );
    }

    fn fsync(&self, _: &Request, ino: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.uploads.iter().for_each(|uploads| uploads.complete(ino.0));
        self.serve(Call::Sync, &self.path(ino), || Ok(()), |done| answer_empty(reply, done));
    }

    fn flush(&self, _: &Request, ino: INodeNo, _: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        let Some(uploads) = &self.uploads else { return reply.error(fuser::Errno::ENOSYS) };
        uploads.close(ino.0);
        reply.ok();
    }

    fn release(
        &self,
        _: &Request,
        ino: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.uploads.iter().filter(|_| handle == CREATOR).for_each(|it| it.complete(ino.0));
        reply.ok();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let many = if self.behaviour.claims_no_free_inodes { 1 << 30 } else { 0 };
        reply.statfs(many, many, many, many, 0, 4096, 255, 4096);
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let path = self.path(parent).join(name);
        let remove = || {
            let file = File::open(&path)?;
            let ino = file.metadata()?.ino();
            if self.behaviour.forbids_deleting {
                return Err(refusal());
            }
            self.check_upload(|uploads| uploads.require_complete(ino))?;
            self.unlinked.lock().unwrap().insert(ino, file);
            fs::remove_file(&path)?;
            if self.behaviour.writes_once {
                self.drop_empty_folders_above(&path);
            }
            Ok(())
        };
        self.serve(Call::Delete, &path, remove, |done| answer_empty(reply, done));
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let path = self.path(parent).join(name);
        self.serve(Call::Delete, &path, || fs::remove_dir(&path), |done| answer_empty(reply, done));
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
        let rename = || {
            self.check_upload(|_| Err(rustix::io::Errno::NOSYS.into()))?;
            fs::rename(self.path(parent).join(name), &target)?;
            self.learn(&target).map(drop)
        };
        self.serve(Call::Rename, &target, rename, |done| answer_empty(reply, done));
    }
}

pub struct SlowMount {
    _session: BackgroundSession,
    point: TempDir,
    pub injector: Arc<FaultInjector>,
    uploads: Arc<Uploads>,
    load: Arc<Load>,
    read_bytes: Arc<AtomicUsize>,
}

impl SlowMount {
    pub fn new(backing: &Path, behaviour: Behaviour) -> Self {
        let delay = Delay::new(behaviour.latency, behaviour.jitter);
        let load = delay.load.clone();
        let paths = Mutex::new(HashMap::from([(INodeNo::ROOT.0, backing.to_path_buf())]));
        let injector = Arc::new(FaultInjector::new(behaviour.fault));
        let unlinked = Mutex::default();
        let uploads = Arc::<Uploads>::default();
        let read_bytes = Arc::<AtomicUsize>::default();
        let server = Server {
            read_bytes: read_bytes.clone(),
            uploads: behaviour.writes_once.then(|| uploads.clone()),
            rations: behaviour
                .rations
                .iter()
                .map(|&(call, rate)| (call, Ration::new(rate)))
                .collect(),
            pipe: behaviour.bytes_per_second.map(Ration::new),
            behaviour,
            paths,
            unlinked,
            injector: injector.clone(),
            delay,
        };
        let mut point = tempfile::Builder::new().prefix("feedbench-fuse-").tempdir().unwrap();
        point.disable_cleanup(true);
        let session = fuser::spawn_mount(server, point.path(), &Config::default()).unwrap();
        Self { _session: session, point, injector, uploads, load, read_bytes }
    }

    pub fn path(&self) -> &Path {
        self.point.path()
    }

    /// The most requests that were waiting out the latency at one time.
    pub fn most_at_once(&self) -> usize {
        self.load.most_held.load(Ordering::Relaxed)
    }

    /// The bytes that the server has read for its client.
    pub fn read_bytes(&self) -> usize {
        self.read_bytes.load(Ordering::Relaxed)
    }

    /// The writes that a mount that `writes_once` has refused.
    pub fn disorderly_writes(&self) -> usize {
        self.uploads.disorderly_writes()
    }

    /// The requests that have waited it out.
    pub fn round_trips(&self) -> usize {
        self.load.answered.load(Ordering::Relaxed)
    }
}

impl Drop for SlowMount {
    fn drop(&mut self) {
        self.injector.release();
        let _ = std::process::Command::new("umount").arg("--lazy").arg(self.path()).status();
        let _ = fs::remove_dir(self.path());
    }
}
