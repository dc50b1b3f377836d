//! The headers of files of weights. Errors leave out the file's name, which the caller adds.

mod gguf;
pub(super) mod safetensors;

use super::model::Tensor;
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use std::ops::Range;

/// The safetensors library allows no more. The largest tokenizers of GGUF take a tenth of it.
const MOST_HEADER_BYTES: u64 = 100_000_000;
const POINTER_START: &[u8] = b"version https://git-lfs";

#[derive(Clone, Debug, Default)]
pub struct Header {
    pub bytes: u64,
    /// In the order in which a loader goes through them.
    pub tensors: Vec<Tensor>,
}

impl Header {
    /// The bytes of each tensor.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.tensors.iter().map(|tensor| tensor.bytes.clone())
    }
}

/// Gives exactly the bytes of a range that lies within the file.
pub type Read<'a> = &'a dyn Fn(Range<u64>) -> Result<Vec<u8>>;

pub fn refuse_pointer(start: &[u8]) -> Result<()> {
    if start.starts_with(POINTER_START) {
        return Err(Error::input("it is a Git LFS pointer, and not the file; run `git lfs pull`"));
    }
    Ok(())
}

pub fn header(is_gguf: bool, file_bytes: u64, read: Read) -> Result<Header> {
    let start = read(0..file_bytes.min(POINTER_START.len() as u64))?;
    refuse_pointer(&start)?;
    if is_gguf {
        gguf::header(file_bytes, read)
    } else {
        safetensors::header(&start, file_bytes, read)
    }
}

fn cut_short(file_bytes: u64, needed: u64) -> Error {
    let [has, needs] = [file_bytes, needed].map(show_count);
    Error::input(format!(
        "it has {has} bytes, and its header needs {needs}, so it was cut short or is damaged; fetch it again"
    ))
}

fn over_the_limit() -> Error {
    Error::input(format!("its header is over the limit of {} bytes", show_count(MOST_HEADER_BYTES)))
}
