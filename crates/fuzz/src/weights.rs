//! The headers of safetensors and GGUF files. The reader's name is the file's ending.

use crate::reader_and_file;
use feedbench_workloads::weights::formats;
use std::ops::Range;

pub fn check(input: &[u8]) -> Option<()> {
    let (name, file) = reader_and_file(input)?;
    ["safetensors", "gguf"].contains(&name).then_some(())?;
    let read = |bytes: Range<u64>| Ok(file[bytes.start as usize..bytes.end as usize].to_vec());
    let header = formats::header(name == "gguf", file.len() as u64, &read).ok()?;
    let mut ranges: Vec<_> = header.ranges().collect();
    ranges.sort_by_key(|range| (range.start, range.end));
    let mut end = header.bytes;
    for range in ranges {
        assert!(end <= range.start && range.start <= range.end, "{range:?} begins before {end}");
        end = range.end;
    }
    assert!(end <= file.len() as u64, "a tensor lies outside the file");
    Some(())
}
