//! WebDataset's shards: tar files in which the members of a sample follow each other and share a key.

use super::Source;
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_harness::contents::{Framing, Overlay, overlay};
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

const BLOCK_BYTES: u64 = 512;
/// Two blocks of zeros end an archive.
const END_BYTES: u64 = 2 * BLOCK_BYTES;
/// The label's header and its block, and then the data's header.
const HEAD_BYTES: u64 = 3 * BLOCK_BYTES;
const LABEL: &[u8] = b"0";
/// Headers are fetched in pieces of this size, which spares a bucket most requests for small samples.
const FETCH_BYTES: u64 = 64 << 10;
/// A long name or a PAX record is held in memory, so the walk must not read without end.
const MOST_BYTES_WALKED: u64 = 16 << 20;
const MOST_MEMBERS_WALKED: usize = 4096;

/// Each sample is `KEY.cls`, which holds a label, and `KEY.bin`, which holds payload.
#[derive(Debug)]
struct Shard {
    number: u64,
    samples: u64,
    data_bytes: u64,
}

impl Shard {
    fn sample_bytes(&self) -> u64 {
        HEAD_BYTES + self.data_bytes.next_multiple_of(BLOCK_BYTES)
    }

    fn header(&self, sample: u64, extension: &str, bytes: u64) -> tar::Header {
        let mut header = tar::Header::new_ustar();
        let name = format!("{:06}_{sample:06}.{extension}", self.number);
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(tar::EntryType::Regular);
        header.set_mode(0o444);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(bytes);
        header.set_cksum();
        header
    }
}

impl Overlay for Shard {
    fn lay_over(&self, offset: u64, out: &mut [u8]) {
        const ZEROS: [u8; END_BYTES as usize] = [0; END_BYTES as usize];
        let stride = self.sample_bytes();
        let padding = &ZEROS[..(stride - HEAD_BYTES - self.data_bytes) as usize];
        let end = offset + out.len() as u64;
        for sample in offset / stride..end.div_ceil(stride).min(self.samples) {
            let start = sample * stride;
            if start + HEAD_BYTES > offset {
                let label = self.header(sample, "cls", LABEL.len() as u64);
                let data = self.header(sample, "bin", self.data_bytes);
                overlay(label.as_bytes(), start, offset, out);
                overlay(&ZEROS[..BLOCK_BYTES as usize], start + BLOCK_BYTES, offset, out);
                overlay(LABEL, start + BLOCK_BYTES, offset, out);
                overlay(data.as_bytes(), start + 2 * BLOCK_BYTES, offset, out);
            }
            overlay(padding, start + HEAD_BYTES + self.data_bytes, offset, out);
        }
        overlay(&ZEROS, self.samples * stride, offset, out);
    }
}

pub fn shard(number: u64, samples: u64, data_bytes: u64) -> Framing {
    let shard = Shard { number, samples, data_bytes };
    let bytes = samples * shard.sample_bytes() + END_BYTES;
    Framing { overlay: Some(Arc::new(shard)), ..Framing::plain(bytes) }
}

/// Refuses a shard that does not end as an archive does.
pub fn check_shard_end(shard: &Source) -> Result<()> {
    let has_blocks = shard.bytes >= END_BYTES && shard.bytes.is_multiple_of(BLOCK_BYTES);
    if has_blocks && shard.read(shard.bytes - END_BYTES..shard.bytes)?.iter().all(|&it| it == 0) {
        return Ok(());
    }
    Err(Error::input(format!(
        "it is cut short, compressed or no tar: its {} bytes do not end in two empty blocks",
        show_count(shard.bytes)
    )))
}

/// A shard as the stream that the tar crate reads.
struct Cursor<'a> {
    shard: &'a Source<'a>,
    position: u64,
    fetched_at: u64,
    fetched: Vec<u8>,
    bytes_read: u64,
    /// The storage's own failure, which says nothing against the shard.
    failure: Option<Error>,
}

impl Read for Cursor<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.shard.bytes {
            return Ok(0);
        }
        if self.bytes_read > MOST_BYTES_WALKED {
            return Err(io::Error::other("its headers are over the limit of 16 MiB"));
        }
        if !(self.fetched_at..self.fetched_at + self.fetched.len() as u64).contains(&self.position)
        {
            let end = self.shard.bytes.min(self.position + FETCH_BYTES);
            self.fetched = self.shard.read(self.position..end).map_err(|failure| {
                self.failure = Some(failure);
                io::ErrorKind::Other
            })?;
            self.fetched_at = self.position;
        }
        let len = (&self.fetched[(self.position - self.fetched_at) as usize..]).read(out)?;
        self.position += len as u64;
        self.bytes_read += len as u64;
        Ok(len)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.shard.bytes.checked_add_signed(step),
        };
        let within = position.filter(|&position| position <= self.shard.bytes);
        self.position = within.ok_or_else(|| io::Error::other("a member reaches past its end"))?;
        Ok(self.position)
    }
}

/// A member's name up to the first dot after its folders. WebDataset skips a member without one.
fn key_of(name: &[u8]) -> Option<&[u8]> {
    let base = name.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    let dot = name[base..].iter().position(|&byte| byte == b'.').filter(|&dot| dot > 0)?;
    Some(&name[..base + dot])
}

/// The samples at the start of a shard, and the bytes that they take with their headers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Walked {
    pub samples: u64,
    pub bytes: u64,
}

fn walk(cursor: &mut Cursor, most_samples: u64) -> io::Result<Walked> {
    let all_bytes = cursor.shard.bytes;
    let mut archive = tar::Archive::new(cursor);
    let mut walked = Walked::default();
    let mut last_key = Vec::new();
    for (count, member) in archive.entries_with_seek()?.enumerate() {
        let member = member?;
        let name = member.path_bytes();
        let key = key_of(&name).filter(|_| member.header().entry_type().is_file());
        if let Some(key) = key.filter(|&key| key != last_key) {
            if walked.samples == most_samples || walked.samples > 0 && count >= MOST_MEMBERS_WALKED
            {
                return Ok(walked);
            }
            walked.samples += 1;
            last_key = key.into();
        }
        let end = member.raw_file_position().saturating_add(member.size());
        walked.bytes = end.min(all_bytes).next_multiple_of(BLOCK_BYTES);
    }
    Ok(Walked { bytes: all_bytes, ..walked })
}

/// Reads the headers of a shard's first samples.
pub fn walk_shard(shard: &Source, most_samples: u64) -> Result<Walked> {
    let mut cursor = Cursor {
        shard,
        position: 0,
        fetched_at: 0,
        fetched: Vec::new(),
        bytes_read: 0,
        failure: None,
    };
    match walk(&mut cursor, most_samples) {
        Ok(walked) if walked.samples == 0 => {
            Err(Error::input("it holds no sample; WebDataset's members are named KEY.EXTENSION"))
        }
        Ok(walked) => Ok(walked),
        Err(error) => Err(cursor.failure.unwrap_or_else(|| {
            // The crate quotes the damaged header's bytes.
            let why = error.to_string().escape_debug().to_string();
            Error::input(format!("it is cut short or no tar: {why:.120}"))
        })),
    }
}
