//! What a user's datasets say of themselves. An index's reader is named `idx` and its data's size.

use crate::reader_and_file;
use feedbench_workloads::parsers;

const MOST_SAMPLES: u64 = 3;

pub fn check(input: &[u8]) -> Option<()> {
    let (reader, file) = reader_and_file(input)?;
    let file_bytes = file.len() as u64;
    match reader {
        "tar" => {
            let (samples, bytes) = parsers::shard(file, MOST_SAMPLES).ok()?;
            assert!((1..=MOST_SAMPLES).contains(&samples));
            assert!((512 * samples..=file_bytes).contains(&bytes), "{samples} in {bytes} bytes");
        }
        "parquet" => {
            for (rows, bytes) in parsers::row_groups(file).ok()? {
                assert!(rows > 0 && bytes.start < bytes.end && bytes.end < file_bytes);
            }
        }
        _ => {
            let data_bytes: u64 = reader.strip_prefix("idx ")?.parse().ok()?;
            let (token_bytes, sequences) = parsers::token_index(file, data_bytes).ok()?;
            assert!(data_bytes.is_multiple_of(token_bytes) && 12 * sequences < file_bytes);
        }
    }
    Some(())
}
