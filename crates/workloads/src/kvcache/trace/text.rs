//! A trace file as a stream of UTF-8 with `\n` for a line's end, however it was saved.

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use feedbench_core::units::{MIB, show_size};
use feedbench_core::{Error, Result};
use feedbench_harness::volume::refusal;
use feedbench_io::Operation;
use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Chain, Cursor, Read};
use std::path::Path;
use std::rc::Rc;

/// The format and the header are looked for in this much.
const HEAD_BYTES: u64 = 64 << 10;
const LONGEST_RECORD_BYTES: u64 = 16 * MIB;

/// How much was read since the last whole row or conversation.
#[derive(Clone, Default)]
pub struct RecordLength(Rc<Cell<u64>>);

impl RecordLength {
    pub fn reset(&self) {
        self.0.set(0);
    }
}

pub struct Lines {
    decoded: DecodeReaderBytes<File, Vec<u8>>,
    last_byte: u8,
    line: u64,
    length: RecordLength,
}

impl Read for Lines {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.decoded.read(out)?;
            let mut kept = 0;
            for place in 0..count {
                let byte = out[place];
                out[kept] = match (std::mem::replace(&mut self.last_byte, byte), byte) {
                    (b'\r', b'\n') => continue,
                    (_, b'\r') => b'\n',
                    _ => byte,
                };
                self.line += u64::from(out[kept] == b'\n');
                kept += 1;
            }
            self.length.0.set(self.length.0.get() + kept as u64);
            if self.length.0.get() > LONGEST_RECORD_BYTES {
                let line = self.line;
                let limit = show_size(LONGEST_RECORD_BYTES as f64);
                return Err(io::Error::other(format!(
                    "the entry that reaches line {line} is over the limit of {limit}"
                )));
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}

pub struct Text {
    pub head: String,
    pub stream: BufReader<Chain<Cursor<Vec<u8>>, Lines>>,
    pub length: RecordLength,
}

impl Text {
    pub fn open(path: &Path) -> Result<Self> {
        let refuse = |error| refusal(Operation::Read, path, &error);
        // A pipe could be read only once, and opening it could wait for ever.
        if !path.metadata().map_err(refuse)?.is_file() {
            return Err(Error::input(format!(
                "{} is not a regular file; a trace is read more than once",
                path.display()
            )));
        }
        // UTF-8 passes unchecked, so that the parsers refuse a wrong byte and name its line.
        let decoded = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(File::open(path).map_err(refuse)?);
        let length = RecordLength::default();
        let mut lines = Lines { decoded, last_byte: 0, line: 1, length: length.clone() };
        let mut head = Vec::new();
        lines.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(refuse)?;
        let text = String::from_utf8_lossy(&head).into_owned();
        if text.trim_end_matches('\0').contains('\0') {
            return Err(Error::input(format!(
                "{} is not text; unpack it, or save it as CSV or JSON",
                path.display()
            )));
        }
        Ok(Self { head: text, stream: BufReader::new(Cursor::new(head).chain(lines)), length })
    }

    pub fn is_json(&self) -> bool {
        self.head.trim_start().starts_with(['[', '{'])
    }
}

/// A name as it is compared: its letters and digits, in lower case.
pub fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
