//! CUDA's driver API: a device, its context, memory and a stream of copies.
#![allow(unsafe_code)]

use crate::library::functions;
use feedbench_core::{Error, Result};
use std::collections::VecDeque;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::io;
use std::ptr::{null, null_mut};
use std::sync::{Arc, LazyLock};

type Status = c_uint;
type Opaque = *mut c_void;

const NOT_READY: Status = 600;
const STREAM_NON_BLOCKING: c_uint = 1;
const EVENT_DISABLE_TIMING: c_uint = 2;

functions!(Api in "libcuda.so.1", part of "NVIDIA's driver" {
    cuInit(c_uint) -> Status;
    cuGetErrorName(Status, *mut *const c_char) -> Status;
    cuDeviceGet(*mut c_int, c_int) -> Status;
    cuDeviceGetName(*mut c_char, c_int, c_int) -> Status;
    cuDeviceGetPCIBusId(*mut c_char, c_int, c_int) -> Status;
    cuDevicePrimaryCtxRetain(*mut Opaque, c_int) -> Status;
    cuDevicePrimaryCtxRelease_v2(c_int) -> Status;
    cuCtxSetCurrent(Opaque) -> Status;
    cuMemAlloc_v2(*mut u64, usize) -> Status;
    cuMemFree_v2(u64) -> Status;
    cuMemHostRegister_v2(*mut c_void, usize, c_uint) -> Status;
    cuMemHostUnregister(*mut c_void) -> Status;
    cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, Opaque) -> Status;
    cuMemcpyDtoH_v2(*mut c_void, u64, usize) -> Status;
    cuStreamCreate(*mut Opaque, c_uint) -> Status;
    cuStreamSynchronize(Opaque) -> Status;
    cuStreamDestroy_v2(Opaque) -> Status;
    cuEventCreate(*mut Opaque, c_uint) -> Status;
    cuEventRecord(Opaque, Opaque) -> Status;
    cuEventQuery(Opaque) -> Status;
    cuEventDestroy_v2(Opaque) -> Status;
});

static API: LazyLock<Result<Api>> = LazyLock::new(Api::load);

impl Api {
    fn check(&self, status: Status, what: &str) -> io::Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut name = null();
        // SAFETY: it stores a pointer to a static string, or null for an unknown status.
        let name = unsafe {
            (self.cuGetErrorName)(status, &mut name);
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy())
        };
        let name = name.unwrap_or_else(|| format!("error {status}").into());
        Err(io::Error::other(format!("CUDA cannot {what}: {name}")))
    }
}

fn refusal(error: io::Error) -> Error {
    Error::input(error.to_string())
}

#[derive(Clone, Copy)]
pub struct Device {
    api: &'static Api,
    handle: c_int,
}

impl Device {
    pub fn find(gpu: u32) -> Result<Self> {
        let api = API.as_ref().map_err(Error::clone)?;
        let mut handle = 0;
        // SAFETY: it takes no pointer, and may be called again.
        api.check(unsafe { (api.cuInit)(0) }, "start").map_err(refusal)?;
        // SAFETY: the pointer is to a live integer.
        let status = unsafe { (api.cuDeviceGet)(&mut handle, gpu.try_into().unwrap_or(-1)) };
        api.check(status, &format!("find GPU {gpu}")).map_err(|error| {
            refusal(error).and_then_say("Check --gpu and CUDA_VISIBLE_DEVICES.")
        })?;
        Ok(Self { api, handle })
    }

    pub fn name(self) -> Result<String> {
        self.text(self.api.cuDeviceGetName)
    }

    pub fn pci_address(self) -> Result<String> {
        self.text(self.api.cuDeviceGetPCIBusId)
    }

    fn text(
        self,
        get: unsafe extern "C" fn(*mut c_char, c_int, c_int) -> Status,
    ) -> Result<String> {
        let mut text = [0u8; 256];
        // SAFETY: it writes no more than the length that it is given.
        let status = unsafe { get(text.as_mut_ptr().cast(), 255, self.handle) };
        self.api.check(status, "describe the GPU").map_err(refusal)?;
        Ok(String::from_utf8_lossy(text.split(|&byte| byte == 0).next().unwrap_or(&[])).into())
    }
}

/// A device's primary context. All that is made in it holds it alive.
pub struct Context {
    device: Device,
    handle: Opaque,
}

// SAFETY: a context may be current on many threads at once.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn open(gpu: u32) -> Result<Arc<Self>> {
        let device = Device::find(gpu)?;
        let mut handle = null_mut();
        // SAFETY: the pointer is to a live handle.
        let status = unsafe { (device.api.cuDevicePrimaryCtxRetain)(&mut handle, device.handle) };
        device.api.check(status, &format!("use GPU {gpu}")).map_err(refusal)?;
        Ok(Arc::new(Self { device, handle }))
    }

    /// Every other call needs the context to be current on its thread.
    pub fn enter(&self) -> io::Result<()> {
        // SAFETY: the context is retained.
        self.call("enter the GPU's context", |api| unsafe { (api.cuCtxSetCurrent)(self.handle) })
    }

    fn call(&self, what: &str, call: impl FnOnce(&Api) -> Status) -> io::Result<()> {
        self.device.api.check(call(self.device.api), what)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: it matches our retain, and nothing made in the context is left.
        unsafe { (self.device.api.cuDevicePrimaryCtxRelease_v2)(self.device.handle) };
    }
}

/// GPU memory.
pub struct Memory {
    context: Arc<Context>,
    address: u64,
    len: usize,
}

impl Memory {
    pub fn new(context: &Arc<Context>, len: usize) -> io::Result<Self> {
        let what = format!("allocate {len} bytes of GPU memory");
        let mut address = 0;
        // SAFETY: the pointer is to a live integer.
        context.call(&what, |api| unsafe { (api.cuMemAlloc_v2)(&mut address, len) })?;
        Ok(Self { context: context.clone(), address, len })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The GPU's address of a range, which must lie inside.
    pub fn address(&self, offset: usize, len: usize) -> u64 {
        assert!(offset <= self.len && len <= self.len - offset);
        self.address + offset as u64
    }

    pub fn fetch(&self, offset: usize, host: &mut [u8]) -> io::Result<()> {
        let from = self.address(offset, host.len());
        // SAFETY: both ranges are live and of this length, and the call returns when it is done.
        self.context.call("copy from the GPU", |api| unsafe {
            (api.cuMemcpyDtoH_v2)(host.as_mut_ptr().cast(), from, host.len())
        })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: we allocated it, and free it once.
        unsafe { (self.context.device.api.cuMemFree_v2)(self.address) };
    }
}

/// Copies from pinned host memory, which end in the order in which they began.
pub struct Stream {
    context: Arc<Context>,
    handle: Opaque,
    pinned: Vec<*mut c_void>,
    /// An event behind each copy that is under way.
    marks: VecDeque<Opaque>,
    spare: Vec<Opaque>,
}

impl Stream {
    pub fn new(context: &Arc<Context>) -> io::Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the pointer is to a live handle.
        context.call("make a stream", |api| unsafe {
            (api.cuStreamCreate)(&mut handle, STREAM_NON_BLOCKING)
        })?;
        let (pinned, marks, spare) = Default::default();
        Ok(Self { context: context.clone(), handle, pinned, marks, spare })
    }

    /// # Safety
    /// The range stays mapped until the stream is dropped.
    pub unsafe fn pin(&mut self, start: *mut c_void, len: usize) -> io::Result<()> {
        // SAFETY: by the caller's promise.
        self.context.call(&format!("pin {len} bytes of host memory"), |api| unsafe {
            (api.cuMemHostRegister_v2)(start, len, 0)
        })?;
        self.pinned.push(start);
        Ok(())
    }

    /// # Safety
    /// `host` was pinned here, and `to` outlives the stream.
    pub unsafe fn copy(&mut self, host: &[u8], to: &Memory, offset: usize) -> io::Result<()> {
        if self.spare.is_empty() {
            let mut event = null_mut();
            // SAFETY: the pointer is to a live handle.
            self.context.call("make an event", |api| unsafe {
                (api.cuEventCreate)(&mut event, EVENT_DISABLE_TIMING)
            })?;
            self.spare.push(event);
        }
        let to = to.address(offset, host.len());
        let event = self.spare[self.spare.len() - 1];
        // SAFETY: both ranges outlive the copy, by the caller's promise; the handles are ours.
        self.context.call("copy to the GPU", |api| unsafe {
            match (api.cuMemcpyHtoDAsync_v2)(to, host.as_ptr().cast(), host.len(), self.handle) {
                0 => (api.cuEventRecord)(event, self.handle),
                failure => failure,
            }
        })?;
        self.marks.extend(self.spare.pop());
        Ok(())
    }

    /// Whether the oldest copy has ended. It says so once for each.
    pub fn reap(&mut self) -> io::Result<bool> {
        let (api, Some(&event)) = (self.context.device.api, self.marks.front()) else {
            return Ok(false);
        };
        // SAFETY: the event is ours, and was recorded.
        let status = unsafe { (api.cuEventQuery)(event) };
        if status != NOT_READY {
            api.check(status, "finish a copy to the GPU")?;
            self.spare.extend(self.marks.pop_front());
        }
        Ok(status != NOT_READY)
    }

    /// Waits for all copies, and forgets them.
    pub fn drain(&mut self) {
        // SAFETY: the stream is ours. A failure has ended its copies too.
        unsafe { (self.context.device.api.cuStreamSynchronize)(self.handle) };
        self.spare.extend(self.marks.drain(..));
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.drain();
        let api = self.context.device.api;
        // SAFETY: no copy is under way, and each handle and range is ours and released once.
        unsafe {
            self.spare.iter().for_each(|&event| _ = (api.cuEventDestroy_v2)(event));
            self.pinned.iter().for_each(|&start| _ = (api.cuMemHostUnregister)(start));
            (api.cuStreamDestroy_v2)(self.handle);
        }
    }
}
