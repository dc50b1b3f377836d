//! A map as a file: a line of JSON, then each file's record, then a CRC-32C of all that.

use crate::{Extent, Map, Origin, Placed};
use crc_fast::{CrcAlgorithm, Digest};
use feedbench_core::{Error, Result};
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

const FORMAT: u32 = 1;
const LONGEST_HEADING: u64 = 16 << 10;
/// Of any offset, and of all files together: 4 EiB. Readers add up to three such numbers.
const MOST_BYTES: u64 = 1 << 62;

#[derive(Serialize, Deserialize)]
struct Heading {
    feedbench_extent_map: u32,
    files: u64,
    origin: Origin,
}

struct Summed<T>(T, Digest);

impl<T> Summed<T> {
    fn new(inner: T) -> Self {
        Self(inner, Digest::new(CrcAlgorithm::Crc32Iscsi))
    }
}

impl<W: Write> Summed<W> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.1.update(bytes);
        self.0.write_all(bytes)
    }

    fn put_numbers<const N: usize>(&mut self, numbers: [u64; N]) -> io::Result<()> {
        self.put(numbers.map(u64::to_le_bytes).as_flattened())
    }
}

impl<R: Read> Summed<R> {
    fn get(&mut self, out: &mut [u8]) -> Option<()> {
        self.0.read_exact(out).ok().map(|()| self.1.update(out))
    }

    fn get_numbers<const N: usize>(&mut self) -> Option<[u64; N]> {
        let mut bytes = [[0; 8]; N];
        self.get(bytes.as_flattened_mut()).map(|()| bytes.map(u64::from_le_bytes))
    }

    /// Nothing is set aside for a count before its bytes have been seen.
    fn get_files(&mut self, files: u64, map: &mut Map) -> Option<()> {
        let mut name = Vec::new();
        let mut room = MOST_BYTES;
        for file in 0..files {
            let [name_bytes, count, size, inode, changed] = self.get_numbers()?;
            name.resize(u16::try_from(name_bytes).ok()?.into(), 0);
            self.get(&mut name)?;
            let extents = (0..count)
                .map(|_| self.get_numbers().map(|[start, file_end]| Extent { start, file_end }));
            let extents: Vec<Extent> = extents.collect::<Option<_>>()?;
            let covers = extents.last().map_or(0, |last| last.file_end) >= size;
            (covers && extents.is_sorted_by(|a, b| a.file_end < b.file_end)).then_some(())?;
            extents.iter().all(is_in_range).then_some(())?;
            room = room.checked_sub(size)?;
            // Files are found by bisection.
            (file == 0 || map.index.names.name(file - 1) < &name[..]).then_some(())?;
            map.index.names.push(&name);
            map.push(Placed { size, extents, inode, changed: changed as i64 });
        }
        let sum = self.1.finalize();
        let is_whole = self.get_numbers()? == [sum] && self.get(&mut [0]).is_none();
        (is_whole && files > 0 && map.origin.start_bytes <= MOST_BYTES).then_some(())
    }
}

fn is_in_range(extent: &Extent) -> bool {
    extent.file_end <= MOST_BYTES && (extent.start <= MOST_BYTES || extent.start == Extent::ZEROS)
}

impl Map {
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let mut out = Summed::new(BufWriter::new(out));
        let files = self.index.names.count();
        let heading = Heading { feedbench_extent_map: FORMAT, files, origin: self.origin.clone() };
        out.put((serde_json::to_string(&heading)? + "\n").as_bytes())?;
        for (file, &(inode, changed)) in (0..files).zip(&self.inodes) {
            let name = self.index.names.name(file);
            let extents = self.extents(file);
            let size = self.index.sizes[file as usize];
            out.put_numbers([
                name.len() as u64,
                extents.len() as u64,
                size,
                inode,
                changed as u64,
            ])?;
            out.put(name)?;
            extents
                .iter()
                .try_for_each(|extent| out.put_numbers([extent.start, extent.file_end]))?;
        }
        out.put_numbers([out.1.finalize()])?;
        out.0.flush()
    }

    pub fn read(from: impl Read) -> Result<Self> {
        let mut from = Summed::new(BufReader::new(from));
        let mut line = Vec::new();
        let _ = (&mut from.0).take(LONGEST_HEADING).read_until(b'\n', &mut line);
        from.1.update(&line);
        let heading: serde_json::Value = serde_json::from_slice(&line).unwrap_or_default();
        match heading["feedbench_extent_map"].as_u64() {
            None => return Err(Error::input("it is no extent map")),
            Some(format) if format > FORMAT.into() => {
                return Err(Error::input(format!(
                    "it has format {format}, from a newer feedbench"
                )));
            }
            Some(_) => {}
        }
        let read =
            serde_json::from_value(heading).ok().and_then(|Heading { files, origin, .. }| {
                let mut map = Self { origin, ..Self::default() };
                from.get_files(files, &mut map).map(|()| map)
            });
        read.ok_or_else(|| Error::input("it is damaged or cut short; remove it, and save it again"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_comes_back_whole_or_not_at_all() {
        let map = crate::map::tests::example();
        let mut bytes = Vec::new();
        map.write(&mut bytes).unwrap();
        assert_eq!(Map::read(&bytes[..]), Ok(map));
        for at in 0..bytes.len() {
            assert!(Map::read(&bytes[..at]).is_err(), "cut at {at}");
            for flip in [1, 0x80] {
                let mut damaged = bytes.clone();
                damaged[at] ^= flip;
                assert!(Map::read(&damaged[..]).is_err(), "flipped at {at}");
            }
        }
    }
}
