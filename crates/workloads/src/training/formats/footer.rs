//! The footer of a user's Parquet file, which says where its row groups lie.

use super::{PARQUET_MARK, Source};
use feedbench_core::{Error, Result};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader, RowGroupMetaData};
use std::ops::Range;

const LARGEST_FOOTER_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowGroup {
    pub rows: u64,
    pub bytes: Range<u64>,
}

/// From the group's first column to the end of its last. `None` if a figure is out of range.
fn bytes_of(group: &RowGroupMetaData) -> Option<Range<u64>> {
    let mut start = u64::MAX;
    let mut end = 0;
    for column in group.columns() {
        // Some writers state an offset of 0 where there is no dictionary.
        let dictionary = column.dictionary_page_offset().filter(|&offset| offset > 0);
        let first = u64::try_from(dictionary.unwrap_or(column.data_page_offset())).ok()?;
        start = start.min(first);
        end = end.max(first + u64::try_from(column.compressed_size()).ok()?);
    }
    Some(start..end).filter(|bytes| !bytes.is_empty())
}

/// The row groups that hold rows.
pub fn read_row_groups(file: &Source) -> Result<Vec<RowGroup>> {
    let not_parquet = || Error::input("it is cut short or no Parquet file: it has no footer");
    let tail_start = file.bytes.checked_sub(FOOTER_SIZE as u64).ok_or_else(not_parquet)?;
    let tail = file.read(tail_start..file.bytes)?;
    let tail = FooterTail::try_from(&tail[..]).map_err(|_| not_parquet())?;
    if tail.is_encrypted_footer() {
        return Err(Error::input("its footer is encrypted; read it with dataset.format=files"));
    }
    let footer_bytes = tail.metadata_length() as u64;
    let footer_start = tail_start.checked_sub(footer_bytes).ok_or_else(not_parquet)?;
    if footer_bytes > LARGEST_FOOTER_BYTES {
        return Err(Error::input("its footer is over the limit of 64 MiB"));
    }
    let footer = ParquetMetaDataReader::decode_metadata(&file.read(footer_start..tail_start)?)
        .map_err(|error| Error::input(format!("its footer is damaged: {error}")))?;
    let data = PARQUET_MARK.len() as u64..footer_start;
    let groups = footer.row_groups().iter().enumerate().filter(|(_, group)| group.num_rows() != 0);
    let locate = |(number, group): (usize, &RowGroupMetaData)| {
        let is_here = group.columns().iter().all(|column| column.file_path().is_none());
        let bytes = bytes_of(group).filter(|it| data.start <= it.start && it.end <= data.end);
        match (bytes, u64::try_from(group.num_rows())) {
            (Some(bytes), Ok(rows)) if is_here => Ok(RowGroup { rows, bytes }),
            _ => Err(Error::input(format!("its footer puts row group {number} outside its data"))),
        }
    };
    groups.map(locate).collect()
}
