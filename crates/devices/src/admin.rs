//! NVMe's Format, through the kernel's driver.
#![allow(unsafe_code)]

use feedbench_core::units::show_size;
use feedbench_core::{Error, Result};
use std::fs::File;
use std::os::fd::AsRawFd;

const IDENTIFY: u8 = 0x06;
const FORMAT: u8 = 0x80;
const FORMAT_TIMEOUT_MILLISECONDS: u32 = 3_600_000;
const ALL_NAMESPACES: u32 = u32::MAX;

/// The kernel's `struct nvme_passthru_cmd`.
#[derive(Default)]
#[repr(C)]
struct Command {
    opcode: u8,
    unused: [u8; 3],
    namespace: u32,
    unused_too: [u64; 2],
    address: u64,
    metadata_len: u32,
    data_len: u32,
    /// Command words 10 to 15.
    words: [u32; 6],
    timeout_milliseconds: u32,
    result: u32,
}

fn send(device: &File, mut command: Command, data: &mut [u8]) -> Result<()> {
    const ADMIN_COMMAND: u32 = rustix::ioctl::opcode::read_write::<Command>(b'N', 0x41);
    if !data.is_empty() {
        command.address = data.as_mut_ptr() as u64;
        command.data_len = data.len() as u32;
    }
    // SAFETY: the command has the kernel's layout, and points at `data`, which outlives the call.
    match unsafe { libc::ioctl(device.as_raw_fd(), ADMIN_COMMAND as _, &raw mut command) } {
        0 => Ok(()),
        ..0 => Err(Error::failed(std::io::Error::last_os_error().to_string())),
        status => {
            Err(Error::failed(format!("the controller answered with the status {status:#x}")))
        }
    }
}

fn identify(device: &File, namespace: u32, what: u32) -> Result<[u8; 4096]> {
    let command =
        Command { opcode: IDENTIFY, namespace, words: [what, 0, 0, 0, 0, 0], ..Command::default() };
    let mut data = [0; 4096];
    send(device, command, &mut data).map(|()| data)
}

pub struct Format {
    namespace: u32,
    /// Among the namespace's formats.
    index: u32,
    /// The controller cannot format one namespace alone.
    pub erases_all: bool,
    pub block_bytes: u64,
}

impl Format {
    /// Only asks. Without `block_bytes` the present size stays.
    pub fn plan(device: &File, namespace: u32, block_bytes: Option<u64>) -> Result<Self> {
        let controller = identify(device, 0, 1)?;
        let own = identify(device, namespace, 0)?;
        if controller[256] & 0b10 == 0 {
            return Err(Error::input("its controller has no Format command"));
        }
        let present = usize::from(own[26] & 0xf | (own[26] >> 5 & 0b11) << 4);
        let formats = own[128..].chunks(4).take(usize::from(own[25]) + 1).enumerate();
        // Those without metadata.
        let plain: Vec<(usize, u64)> = formats
            .filter(|(_, f)| f[..2] == [0, 0] && (9..32).contains(&f[2]))
            .map(|(index, f)| (index, 1 << f[2]))
            .collect();
        let wanted = block_bytes.unwrap_or(1 << own[130 + 4 * present].min(32));
        let fitting = plain
            .iter()
            .filter(|format| format.1 == wanted)
            .min_by_key(|format| format.0 != present);
        let &(index, _) = fitting.ok_or_else(|| {
            let sizes: Vec<String> =
                plain.iter().map(|format| show_size(format.1 as f64)).collect();
            Error::input(format!("it takes a --block-size of {}", sizes.join(" or ")))
        })?;
        Ok(Self {
            namespace,
            index: index as u32,
            erases_all: controller[524] & 1 != 0,
            block_bytes: wanted,
        })
    }

    pub fn carry_out(&self, device: &File) -> Result<()> {
        let command = Command {
            opcode: FORMAT,
            namespace: if self.erases_all { ALL_NAMESPACES } else { self.namespace },
            words: [self.index & 0xf | self.index >> 4 << 12, 0, 0, 0, 0, 0],
            timeout_milliseconds: FORMAT_TIMEOUT_MILLISECONDS,
            ..Command::default()
        };
        send(device, command, &mut [])
    }
}

const _: () = assert!(size_of::<Command>() == 72);
