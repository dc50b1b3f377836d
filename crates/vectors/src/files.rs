//! Files of vectors: `.fvecs`, `.fbin`, `.npy` and their forms for bytes are read, and `.fbin` is written.

use crate::Watch;
use diskann_vector::Half;
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_io::Operation;
use feedbench_plan::vectors::{DIMENSIONS, Metric};
use std::fs::File;
use std::io::{Cursor, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const FBIN_HEADER_BYTES: u64 = 8;
const LONGEST_HEADER_BYTES: u64 = 64 << 10;
const MOST_BRACKETS: usize = 8;
const BLOCK_BYTES: u64 = 4 << 20;
/// Beyond this, sums of squares could overflow; below its inverse, vanish.
const LARGEST_COMPONENT: f32 = 1e15;

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Rows,
    /// Each row starts with its dimension, as in `.fvecs`.
    CountedRows,
    Columns,
}

pub struct VectorFile {
    file: File,
    path: PathBuf,
    pub count: u64,
    pub dimension: u64,
    start: u64,
    layout: Layout,
    value_bytes: u64,
    big_endian: bool,
    /// Of values of one byte.
    is_signed: bool,
}

impl VectorFile {
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable =
            |error| Error::input(Operation::Read.error(path.display(), &error).to_string());
        let found = path.metadata().map_err(unreadable)?;
        let refuse = |why: &str| Error::input(format!("{} {why}", path.display()));
        if !found.is_file() {
            return Err(refuse("is not a regular file"));
        }
        let file = File::open(path).map_err(unreadable)?;
        let mut head = Vec::new();
        (&file).take(LONGEST_HEADER_BYTES).read_to_end(&mut head).map_err(unreadable)?;
        let Some([first, second]) = head
            .get(..8)
            .map(|words| bytemuck::pod_read_unaligned::<[u32; 2]>(words).map(u64::from))
        else {
            return Err(refuse("is too short to hold a vector"));
        };
        let mut opened = Self {
            file,
            path: path.into(),
            count: first,
            dimension: second,
            start: FBIN_HEADER_BYTES,
            layout: Layout::Rows,
            value_bytes: 4,
            big_endian: false,
            is_signed: false,
        };
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if matches!(extension.to_str(), Some("u8bin" | "i8bin" | "bvecs")) {
            opened.value_bytes = 1;
            opened.is_signed = extension == "i8bin";
        }
        match extension.to_str() {
            _ if head.starts_with(b"\x93NUMPY") => {
                opened.read_numpy_header(&head).map_err(|why| refuse(&why))?
            }
            Some("fbin" | "bin" | "u8bin" | "i8bin") => {}
            Some("fvecs" | "bvecs") => {
                opened.dimension = first;
                opened.start = 0;
                opened.layout = Layout::CountedRows;
                opened.count = found.len().div_ceil(opened.row_bytes());
            }
            _ => return Err(refuse("is not a .fvecs, .fbin, .npy, .bvecs, .u8bin or .i8bin file")),
        }
        if !DIMENSIONS.contains(&opened.dimension) {
            let [found, most] = [opened.dimension, *DIMENSIONS.end()].map(show_count);
            return Err(refuse(&format!(
                "says that its vectors have {found} dimensions; 2 to {most} are possible"
            )));
        }
        let expected = opened.count.saturating_mul(opened.row_bytes()).saturating_add(opened.start);
        if found.len() != expected {
            let [count, dimension, expected, size] =
                [opened.count, opened.dimension, expected, found.len()].map(show_count);
            return Err(refuse(&format!(
                "is truncated, or of another format: {count} vectors of {dimension} dimensions take {expected} bytes, and it has {size}"
            )));
        }
        Ok(opened)
    }

    fn read_numpy_header(&mut self, head: &[u8]) -> Result<(), String> {
        precheck_numpy_header(head)?;
        let mut cursor = Cursor::new(head);
        let header = npyz::NpyHeader::from_reader(&mut cursor)
            .map_err(|error| format!("has a damaged header: {error}"))?;
        let &[count, dimension] = header.shape() else {
            return Err(format!("has the shape {:?}; save one vector in each row", header.shape()));
        };
        let kind = header.dtype().descr();
        self.value_bytes = match kind.trim_matches(['\'', '<', '>', '|']) {
            "u1" | "i1" => 1,
            "f2" => 2,
            "f4" => 4,
            "f8" => 8,
            _ => return Err(format!("holds values of the type {kind}; save them as float32")),
        };
        self.layout =
            if header.order() == npyz::Order::Fortran { Layout::Columns } else { Layout::Rows };
        self.count = count;
        self.dimension = dimension;
        self.start = cursor.position();
        self.big_endian = kind.contains('>');
        self.is_signed = kind.contains('i');
        Ok(())
    }

    fn row_bytes(&self) -> u64 {
        self.dimension * self.value_bytes + if self.layout == Layout::CountedRows { 4 } else { 0 }
    }

    fn decode(&self, value: &mut [u8]) -> f32 {
        if self.big_endian {
            value.reverse();
        }
        match value.len() {
            1 if self.is_signed => value[0].cast_signed().into(),
            1 => value[0].into(),
            2 => Half::from_bits(bytemuck::pod_read_unaligned(value)).to_f32(),
            4 => bytemuck::pod_read_unaligned(value),
            _ => bytemuck::pod_read_unaligned::<f64>(value) as f32,
        }
    }

    /// Fills `out` with the vectors from `first` on.
    pub fn read(&self, first: u64, out: &mut [f32], watch: &Watch) -> Result<()> {
        let read_at = |offset: u64, bytes: &mut [u8]| {
            let read = watch.blocking(|| self.file.read_exact_at(bytes, self.start + offset));
            read.map_err(|error| Operation::Read.error(self.path.display(), &error))
        };
        let dimension = self.dimension as usize;
        let width = self.value_bytes as usize;
        if (self.layout, width, self.big_endian) == (Layout::Rows, 4, false) {
            return read_at(first * self.row_bytes(), bytemuck::cast_slice_mut(out));
        }
        let rows = out.len() / dimension;
        if self.layout == Layout::Columns {
            let mut bytes = vec![0; rows * width];
            return (0..dimension).try_for_each(|column| {
                read_at((column as u64 * self.count + first) * self.value_bytes, &mut bytes)?;
                let places = out[column..].iter_mut().step_by(dimension);
                places
                    .zip(bytes.chunks_mut(width))
                    .for_each(|(place, value)| *place = self.decode(value));
                Ok(())
            });
        }
        let mut bytes = vec![0; rows * self.row_bytes() as usize];
        read_at(first * self.row_bytes(), &mut bytes)?;
        for ((vector, row), number) in
            out.chunks_mut(dimension).zip(bytes.chunks_mut(self.row_bytes() as usize)).zip(first..)
        {
            let (prefix, values) = row.split_at_mut(row.len() - dimension * width);
            if !prefix.is_empty() && *prefix != (dimension as u32).to_le_bytes() {
                let path = self.path.display();
                let found = bytemuck::pod_read_unaligned::<u32>(prefix);
                return Err(Error::input(format!(
                    "{path}: vector {number} has {found} dimensions, and the first has {dimension}"
                )));
            }
            vector
                .iter_mut()
                .zip(values.chunks_mut(width))
                .for_each(|(place, value)| *place = self.decode(value));
        }
        Ok(())
    }

    /// Reads vectors from a user's file, and refuses those for which no distance can be computed.
    pub fn import(&self, first: u64, out: &mut [f32], metric: Metric, watch: &Watch) -> Result<()> {
        self.read(first, out, watch)?;
        out.chunks_mut(self.dimension as usize).zip(first..).try_for_each(|(vector, number)| {
            let flaw = vector
                .iter()
                .copied()
                .find(|value| value.is_nan() || value.abs() > LARGEST_COMPONENT);
            let largest = vector.iter().fold(0.0, |most, value| value.abs().max(most));
            let problem = match flaw {
                Some(value) => format!("holds {value:e}; remove or repair it"),
                None if metric == Metric::L2
                    && largest > 0.0
                    && largest < 1.0 / LARGEST_COMPONENT =>
                {
                    "is too short to measure; scale the vectors up".into()
                }
                None if normalize(vector, metric) => return Ok(()),
                None => "is all zeros, and so has no cosine; remove it, or give --metric l2".into(),
            };
            Err(Error::input(format!("{}: vector {number} {problem}", self.path.display())))
        })
    }

    pub fn read_all(&self, watch: &Watch) -> Result<Vec<f32>> {
        let mut all = vec![0.0; (self.count * self.dimension) as usize];
        self.read(0, &mut all, watch).map(|()| all)
    }
}

/// Refuses what the library's parser would take memory, time or a panic over.
fn precheck_numpy_header(head: &[u8]) -> Result<(), &'static str> {
    let start = if head[6] > 1 { 12 } else { 10 };
    let length = head.get(8..start).unwrap_or_default().iter().rev();
    let length = length.fold(0, |length, &byte| length << 8 | usize::from(byte));
    let text = head.get(start..start + length).ok_or("has a header that is cut, or over 64 KiB")?;
    // Each level of brackets doubles its time.
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > MOST_BRACKETS {
        return Err("holds records; save a plain array of floats");
    }
    // It multiplies the shape's lengths, which can be sums, without looking for overflow.
    let words = text.split(|byte| !byte.is_ascii_alphanumeric());
    let mut numbers = words.filter(|word| word.first().is_some_and(u8::is_ascii_digit));
    let product = numbers.try_fold(1u64, |product, word| {
        product.checked_mul(str::from_utf8(word).ok()?.parse::<u64>().ok()?.max(2))
    });
    product.map(drop).ok_or("has a damaged header: no array has such a shape")
}

/// Under the cosine metric, scales a vector to length 1. Returns false if its length is 0.
pub fn normalize(vector: &mut [f32], metric: Metric) -> bool {
    if metric == Metric::L2 {
        return true;
    }
    let length = vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    vector.iter_mut().for_each(|value| *value = (f64::from(*value) / length) as f32);
    length > 0.0
}

/// Returns how many vectors are processed as one block.
pub fn rows_in_block(dimension: u64) -> u64 {
    (BLOCK_BYTES / (4 * dimension)).clamp(1, 1024)
}

pub fn fbin_bytes(count: u64, dimension: u64) -> u64 {
    FBIN_HEADER_BYTES + 4 * count * dimension
}

/// Makes a file anew. A link that stands under its name is replaced, not followed.
pub(crate) fn create(path: &Path) -> std::io::Result<File> {
    let _ = std::fs::remove_file(path);
    File::create_new(path)
}

/// Writes the vectors that `fill` gives for each range of numbers, durably.
pub fn write_fbin(
    path: &Path,
    (count, dimension): (u64, u64),
    threads: usize,
    watch: &Watch,
    fill: impl Fn(Range<u64>, &mut [f32]) -> Result<()> + Sync,
) -> Result<()> {
    let failed = |error| Operation::Write.error(path.display(), &error);
    let file = watch.blocking(|| create(path)).map_err(failed)?;
    let write_at =
        |offset, bytes: &[u8]| watch.blocking(|| file.write_all_at(bytes, offset)).map_err(failed);
    write_at(0, bytemuck::cast_slice(&[count as u32, dimension as u32]))?;
    watch.in_blocks(threads, (count, rows_in_block(dimension)), |block: &mut Vec<f32>, rows| {
        block.resize(((rows.end - rows.start) * dimension) as usize, 0.0);
        let offset = fbin_bytes(rows.start, dimension);
        fill(rows, block).and_then(|()| write_at(offset, bytemuck::cast_slice(block)))
    })?;
    watch
        .blocking(|| file.sync_all())
        .map_err(|error| Operation::Sync.error(path.display(), &error))
}
