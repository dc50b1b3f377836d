//! The calls of the kernel's VFIO interface that we use.
#![allow(unsafe_code)]

use crate::memory::Memory;
use std::ffi::{CString, c_int, c_void};
use std::fs::File;
use std::io::{Error, Result};
use std::os::fd::{AsRawFd, FromRawFd};

const SET_IOMMU: u8 = 102;
const GROUP_GET_STATUS: u8 = 103;
const GROUP_SET_CONTAINER: u8 = 104;
const GROUP_GET_DEVICE_FD: u8 = 106;
const DEVICE_GET_REGION_INFO: u8 = 108;
const IOMMU_MAP_DMA: u8 = 113;
const IOMMU_UNMAP_DMA: u8 = 114;

const TYPE_1_VERSION_2: usize = 3;
const VIABLE: u32 = 1;
const READ_AND_WRITE: u32 = 3;

/// What starts each structure.
#[repr(C)]
#[derive(Default)]
struct Header {
    structure_bytes: u32,
    flags: u32,
}

fn header<T>(flags: u32) -> Header {
    Header { structure_bytes: size_of::<T>() as u32, flags }
}

#[repr(C)]
#[derive(Default)]
pub(super) struct RegionInfo {
    header: Header,
    index: u32,
    capabilities: u32,
    pub len: u64,
    pub offset: u64,
}

#[repr(C)]
struct Map {
    header: Header,
    address: u64,
    bus_address: u64,
    len: u64,
}

#[repr(C)]
struct Unmap {
    header: Header,
    bus_address: u64,
    len: u64,
}

/// # Safety
/// `argument` is what the call numbered `number` takes.
unsafe fn call<T>(file: &File, number: u8, argument: *mut T) -> Result<c_int> {
    let request = rustix::ioctl::opcode::none(b';', number);
    // SAFETY: the caller vouches for the argument.
    match unsafe { libc::ioctl(file.as_raw_fd(), request as _, argument) } {
        -1 => Err(Error::last_os_error()),
        result => Ok(result),
    }
}

/// Whether no device of the group is left with a kernel driver.
pub(super) fn is_viable(group: &File) -> Result<bool> {
    let mut status = header::<Header>(0);
    // SAFETY: a `vfio_group_status` is a header alone.
    unsafe { call(group, GROUP_GET_STATUS, &raw mut status)? };
    Ok(status.flags & VIABLE != 0)
}

pub(super) fn attach(group: &File, container: &File) -> Result<()> {
    let mut descriptor = container.as_raw_fd();
    // SAFETY: the first call takes a pointer to a descriptor, and the second a plain number.
    unsafe {
        call(group, GROUP_SET_CONTAINER, &raw mut descriptor)?;
        call(container, SET_IOMMU, std::ptr::without_provenance_mut::<c_void>(TYPE_1_VERSION_2))?;
    }
    Ok(())
}

pub(super) fn open_device(group: &File, address: &str) -> Result<File> {
    let name = CString::new(address)?;
    // SAFETY: the call only reads the string, and returns a new descriptor that nothing else owns.
    Ok(unsafe { File::from_raw_fd(call(group, GROUP_GET_DEVICE_FD, name.as_ptr().cast_mut())?) })
}

pub(super) fn region(device: &File, index: u32) -> Result<RegionInfo> {
    let mut info = RegionInfo { header: header::<RegionInfo>(0), index, ..RegionInfo::default() };
    // SAFETY: this is a `vfio_region_info`, and the kernel writes no more than its stated size.
    unsafe { call(device, DEVICE_GET_REGION_INFO, &raw mut info)? };
    Ok(info)
}

pub(super) fn map(container: &File, memory: &Memory, bus_address: u64) -> Result<()> {
    let address = memory.start().expose_provenance() as u64;
    let len = memory.len() as u64;
    let mut map = Map { header: header::<Map>(READ_AND_WRITE), address, bus_address, len };
    // SAFETY: this is a `vfio_iommu_type1_dma_map`, of memory that is meant for a device.
    unsafe { call(container, IOMMU_MAP_DMA, &raw mut map).map(drop) }
}

pub(super) fn unmap(container: &File, bus_address: u64, len: u64) -> Result<()> {
    let mut unmap = Unmap { header: header::<Unmap>(0), bus_address, len };
    // SAFETY: this is a `vfio_iommu_type1_dma_unmap`, whose flags call for nothing after it.
    unsafe { call(container, IOMMU_UNMAP_DMA, &raw mut unmap).map(drop) }
}
