//! Memory that a controller can reach, cut from huge pages.
//!
//! Queues share pages, since one may be 1 GiB. A run of pages returns to the system with its
//! last block.
#![allow(unsafe_code)]

use crate::device::{Device, Pages};
use crate::memory::Memory;
use crate::ranges::Ranges;
use feedbench_core::{Error, Result};
use std::sync::{Arc, Mutex, Weak};

/// One run of huge pages.
pub(crate) struct Region {
    pages: Pages,
    ranges: Mutex<Ranges>,
}

/// Sole access to a range of memory, which starts out as zeros.
pub(crate) struct Block {
    memory: Memory,
    /// The region and the offset in it. A block of the fake controller has none.
    home: Option<(Arc<Region>, usize)>,
}

impl Block {
    /// Ordinary memory, for the fake controller.
    pub fn unreachable(len: usize) -> Result<Self> {
        let memory = Memory::anonymous(len)
            .map_err(|error| Error::input(format!("cannot map {len} bytes: {error}")))?;
        Ok(Self { memory, home: None })
    }

    #[inline(always)]
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Where the controller finds this byte. Addresses run on only to the end of a huge page.
    pub fn bus_address(&self, offset: usize) -> u64 {
        match &self.home {
            Some((region, start)) => region.pages.bus_address(start + offset),
            None => offset as u64,
        }
    }

    /// No command in flight may name this range.
    pub fn bytes(&mut self, offset: usize, len: usize) -> &mut [u8] {
        assert!(offset <= self.memory.len() && len <= self.memory.len() - offset);
        // SAFETY: the range is mapped, initialised and this block's alone, and the block is
        // borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.memory.start().add(offset), len) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some((region, start)) = &self.home {
            region.ranges.lock().unwrap().give_back(*start as u64);
        }
    }
}

pub(crate) struct Pool {
    device: Arc<Device>,
    regions: Vec<Weak<Region>>,
}

impl Pool {
    pub fn new(device: Arc<Device>) -> Self {
        Self { device, regions: Vec::new() }
    }

    /// `alignment` is a power of two, and at most a huge page.
    pub fn take(&mut self, len: usize, alignment: usize) -> Result<Block> {
        let cut = |region: Arc<Region>| {
            let start = region.ranges.lock().unwrap().take(len as u64, alignment as u64)? as usize;
            let memory = region.pages.memory().part(start, len);
            Some(Block { memory, home: Some((region, start)) })
        };
        self.regions.retain(|region| region.strong_count() > 0);
        if let Some(mut block) = self.regions.iter().filter_map(Weak::upgrade).find_map(cut) {
            block.bytes(0, len).fill(0);
            return Ok(block);
        }
        let pages = Pages::new(&self.device, len)?;
        let ranges = Mutex::new(Ranges::new(0..pages.memory().len() as u64));
        let region = Arc::new(Region { pages, ranges });
        self.regions.push(Arc::downgrade(&region));
        Ok(cut(region).expect("a new region has room"))
    }

    /// Keeps every page now in use from returning to the system, while the result lives.
    pub fn hold(&self) -> Vec<Arc<Region>> {
        self.regions.iter().filter_map(Weak::upgrade).collect()
    }
}
