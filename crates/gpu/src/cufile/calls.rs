//! cuFile, the library of GPUDirect Storage.
#![allow(unsafe_code)]

use crate::library::functions;
use crate::mirror::Mirror;
use feedbench_core::{Error, Result};
use feedbench_io::{Buffer, Failure, Operation};
use rustix::io::Errno;
use std::ffi::{c_int, c_uint, c_void};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::{null, null_mut, without_provenance_mut};
use std::sync::LazyLock;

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
    cuFileBufRegister(*const c_void, usize, c_int) -> Status;
    cuFileBufDeregister(*const c_void) -> Status;
    cuFileHandleRegister(*mut *mut c_void, *mut Description) -> Status;
    cuFileHandleDeregister(*mut c_void);
    cuFileRead(*mut c_void, *mut c_void, usize, i64, i64) -> isize;
});

/// The driver stays open until the process ends.
static API: LazyLock<Result<Api>> = LazyLock::new(|| {
    let api = Api::load()?;
    // SAFETY: it takes no argument.
    unsafe { (api.cuFileDriverOpen)() }.check("start").map_err(Error::input)?;
    Ok(api)
});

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

#[derive(Clone, Copy)]
pub struct Driver(&'static Api);

impl Driver {
    pub fn open() -> Result<Self> {
        API.as_ref().map(Self).map_err(Error::clone)
    }

    pub fn register_memory(self, mirror: Mirror) -> io::Result<Registered> {
        let mut all = Registered { api: self.0, mirror, count: 0 };
        for memory in all.mirror.regions() {
            let start = without_provenance_mut(memory.address(0, 0) as usize);
            // SAFETY: this is a whole allocation of GPU memory, which is deregistered before it is freed.
            let status = unsafe { (self.0.cuFileBufRegister)(start, memory.len(), 0) };
            status.check("register GPU memory").map_err(io::Error::other)?;
            all.count += 1;
        }
        Ok(all)
    }

    pub fn register_file(self, fd: OwnedFd) -> Result<File, Failure> {
        let mut descriptor = Descriptor { handle: null_mut() };
        descriptor.fd = fd.as_raw_fd();
        let mut description = Description { kind: OPAQUE_FD, descriptor, operations: null() };
        let mut handle = null_mut();
        // SAFETY: both pointers are to live values, and the file stays open while it is registered.
        match unsafe { (self.0.cuFileHandleRegister)(&mut handle, &mut description) }.cufile {
            0 => Ok(File { api: self.0, handle, _fd: fd }),
            _ => Err(Failure::Remote(Operation::Open, "cuFile does not take it; see cufile.log")),
        }
    }
}

/// GPU memory that storage may write to.
pub struct Registered {
    api: &'static Api,
    mirror: Mirror,
    count: usize,
}

impl Registered {
    pub fn mirror(&self) -> &Mirror {
        &self.mirror
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        for memory in self.mirror.regions().take(self.count) {
            let start = without_provenance_mut(memory.address(0, 0) as usize);
            // SAFETY: we registered it, and reads block, so none is under way.
            unsafe { (self.api.cuFileBufDeregister)(start) };
        }
    }
}

pub struct File {
    api: &'static Api,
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
        // SAFETY: the handle is registered, and the range lies in the memory registered at `base`.
        match unsafe {
            (self.api.cuFileRead)(self.handle, base, range.len(), offset as i64, within as i64)
        } {
            -1 => {
                let errno = Errno::from_io_error(&io::Error::last_os_error());
                Err(Failure::System(Operation::Read, errno.unwrap_or(Errno::IO)))
            }
            ..-1 => Err(Failure::Remote(Operation::Read, "cuFile failed; see cufile.log")),
            bytes => Ok(bytes as usize),
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: we registered it, and its descriptor is closed only afterwards.
        unsafe { (self.api.cuFileHandleDeregister)(self.handle) };
    }
}
