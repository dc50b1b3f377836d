//! Masks a program's output as it arrives, in constant memory.

use super::patterns::Scanner;
use super::{append_masked, known, merged};

/// A longer line is passed on in pieces.
const LONGEST_LINE: usize = 256 << 10;
/// The end of such a piece is held back, since a secret may have begun there.
const HELD_BACK: usize = 16 << 10;
/// A secret's name comes at most this far before it.
const LONGEST_NAME: usize = 256;

#[derive(Default)]
pub struct Stream {
    scanner: Scanner,
    /// The line that has not ended yet.
    held: Vec<u8>,
}

impl Stream {
    /// Takes the next bytes, and returns the masked output that is ready to be passed on.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            self.held.extend(&bytes[..=end]);
            self.release(self.held.len(), &mut out);
            bytes = &bytes[end + 1..];
        }
        self.held.extend(bytes);
        if self.held.len() > LONGEST_LINE {
            self.release(self.held.len() - HELD_BACK, &mut out);
        }
        out
    }

    /// Returns the rest, once the output has ended.
    pub fn finish(&mut self) -> Vec<u8> {
        let mut out = Vec::new();
        self.release(self.held.len(), &mut out);
        out
    }

    /// Passes on `len` bytes, or more where that would part a secret from its name or its end.
    fn release(&mut self, len: usize, out: &mut Vec<u8>) {
        let mut secrets = self.scanner.secrets_in(&self.held);
        secrets.extend(known::secrets_in(&self.held));
        let mut secrets = merged(secrets);
        secrets.retain(|secret| secret.start < len + LONGEST_NAME);
        let len = secrets.last().map_or(len, |last| last.end.max(len));
        append_masked(&self.held[..len], &secrets, out);
        self.held.drain(..len);
    }
}
