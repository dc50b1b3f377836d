//! cuFile, the library of GPUDirect Storage.
#![allow(unsafe_code)]

use crate::cuda::{Context, Memory};
use crate::library::functions;
use crate::mirror::Mirror;
use feedbench_core::{Error, Result};
use feedbench_io::{Buffer, Failure, Operation};
use rustix::io::Errno;
use std::ffi::{c_int, c_uint, c_void};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::{null, null_mut, without_provenance_mut};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

/// On a kernel without /proc/modules, cuFile 1.20 never returns from starting.
const STARTING_TIME: Duration = Duration::from_secs(60);
const OPAQUE_FD: c_uint = 1;

/// `CUfileError_t`.
#[repr(C)]
struct Status {
    cufile: c_uint,
    cuda: c_uint,
}

#[repr(C)]
union Descriptor {
    fd: c_int,
    handle: *mut c_void,
}

/// `CUfileDescr_t`.
#[repr(C)]
struct Description {
    kind: c_uint,
    descriptor: Descriptor,
    operations: *const c_void,
}

functions!(Api in "libcufile.so.0", part of "the CUDA toolkit's GPUDirect Storage" {
    cuFileDriverOpen() -> Status;
    cuFileDriverClose_v2() -> Status;
    cuFileBufRegister(*const c_void, usize, c_int) -> Status;
    cuFileBufDeregister(*const c_void) -> Status;
    cuFileHandleRegister(*mut *mut c_void, *mut Description) -> Status;
    cuFileHandleDeregister(*mut c_void);
    cuFileRead(*mut c_void, *mut c_void, usize, i64, i64) -> isize;
});

static API: LazyLock<Result<Api>> = LazyLock::new(Api::load);

impl Status {
    fn check(self, what: &str) -> Result<(), String> {
        match self {
            Self { cufile: 0, .. } => Ok(()),
            Self { cufile, cuda } => Err(format!(
                "cuFile cannot {what}: error {cufile} (CUDA's: {cuda}); see cufile.log and `gdscheck -p`"
            )),
        }
    }
}

/// A failure holds only static text. One ends the run, so little is leaked.
fn failure(operation: Operation, what: &str, code: impl std::fmt::Display) -> Failure {
    Failure::Remote(operation, format!("cuFile {what}: error {code}; see cufile.log").leak())
}

/// cuFile, opened. It crashes at exit if its context goes first, so it holds that until it is closed.
pub struct Driver {
    api: &'static Api,
    context: Arc<Context>,
}

impl Drop for Driver {
    fn drop(&mut self) {
        if self.context.enter().is_ok() {
            // SAFETY: we opened it, and all that is registered with it holds it alive.
            unsafe { (self.api.cuFileDriverClose_v2)() };
        }
    }
}

impl Driver {
    pub fn open(context: &Arc<Context>) -> Result<Arc<Self>> {
        let api = API.as_ref().map_err(Error::clone)?;
        let (sender, started) = mpsc::channel();
        let entered = context.clone();
        let start = move || {
            let entered = entered.enter().map_err(|error| error.to_string());
            // SAFETY: it takes no argument.
            sender.send(entered.and_then(|()| unsafe { (api.cuFileDriverOpen)() }.check("start")))
        };
        feedbench_host::limits::spawn(start).map_err(|error| Error::failed(error.to_string()))?;
        let late = || format!("cuFile did not start within {STARTING_TIME:?}; see `gdscheck -p`");
        let outcome = started.recv_timeout(STARTING_TIME).unwrap_or_else(|_| Err(late()));
        outcome.map_err(Error::input)?;
        Ok(Arc::new(Self { api, context: context.clone() }))
    }

    /// From 1.20 on, cuFile has direct paths that nvidia-fs does not count. This call came with them.
    pub fn has_uncounted_paths(&self) -> bool {
        // SAFETY: the library is loaded already, and the symbol is not used.
        unsafe {
            libloading::Library::new("libcufile.so.0")
                .is_ok_and(|library| library.get::<*const c_void>(b"cuFileGetStatsL3").is_ok())
        }
    }

    /// Memory beyond the GPU's BAR1 cannot be registered. cuFile then reads through buffers of its own.
    pub fn register_memory(self: &Arc<Self>, mirror: Mirror) -> Registered {
        let is_registered = |memory: &&Memory| {
            let start = without_provenance_mut(memory.address(0, 0) as usize);
            // SAFETY: this is a whole allocation of GPU memory, which is deregistered before it is freed.
            unsafe { (self.api.cuFileBufRegister)(start, memory.len(), 0) }.cufile == 0
        };
        let count = mirror.regions().take_while(is_registered).count();
        Registered { driver: self.clone(), mirror, count }
    }

    pub fn register_file(self: &Arc<Self>, fd: OwnedFd) -> Result<File, Failure> {
        let mut descriptor = Descriptor { handle: null_mut() };
        descriptor.fd = fd.as_raw_fd();
        let mut description = Description { kind: OPAQUE_FD, descriptor, operations: null() };
        let mut handle = null_mut();
        // SAFETY: both pointers are to live values, and the file stays open while it is registered.
        match unsafe { (self.api.cuFileHandleRegister)(&mut handle, &mut description) }.cufile {
            0 => Ok(File { driver: self.clone(), handle, _fd: fd }),
            code => Err(failure(Operation::Open, "does not take it", code)),
        }
    }
}

/// GPU memory that storage may write to.
pub struct Registered {
    driver: Arc<Driver>,
    mirror: Mirror,
    count: usize,
}

impl Registered {
    pub fn mirror(&self) -> &Mirror {
        &self.mirror
    }

    pub fn is_whole(&self) -> bool {
        self.count == self.mirror.regions().count()
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        for memory in self.mirror.regions().take(self.count) {
            let start = without_provenance_mut(memory.address(0, 0) as usize);
            // SAFETY: we registered it, and reads block, so none is under way.
            unsafe { (self.driver.api.cuFileBufDeregister)(start) };
        }
    }
}

pub struct File {
    driver: Arc<Driver>,
    handle: *mut c_void,
    _fd: OwnedFd,
}

impl File {
    /// Reads into `range` of the buffer's twin, and returns how much came.
    pub fn read(
        &self,
        offset: u64,
        memory: &Registered,
        buffer: &Buffer,
        range: std::ops::Range<usize>,
    ) -> Result<usize, Failure> {
        let (memory, twin) = memory.mirror.twin(buffer);
        let base = memory.address(0, 0);
        let within = memory.address(twin + range.start, range.len()) - base;
        let base = without_provenance_mut(base as usize);
        // SAFETY: the handle is registered, and the range lies in the allocation at `base`.
        match unsafe {
            (self.driver.api.cuFileRead)(
                self.handle,
                base,
                range.len(),
                offset as i64,
                within as i64,
            )
        } {
            -1 => {
                let errno = Errno::from_io_error(&io::Error::last_os_error());
                Err(Failure::System(Operation::Read, errno.unwrap_or(Errno::IO)))
            }
            code @ ..-1 => Err(failure(Operation::Read, "failed", -code)),
            bytes => Ok(bytes as usize),
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: we registered it, and its descriptor is closed only afterwards.
        unsafe { (self.driver.api.cuFileHandleDeregister)(self.handle) };
    }
}
