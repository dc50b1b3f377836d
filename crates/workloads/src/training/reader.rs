//! One read thread of the reference's data loader, as bookkeeping: what it may read, and what it has.

use super::plan::Loader;
use super::script::Script;
use feedbench_io::stream::StreamId;
use std::collections::VecDeque;

#[derive(Debug, Default)]
pub struct Reader {
    pieces: u64,
    /// Pieces that it has been allowed to read, and has begun to.
    released: u64,
    begun: u64,
    in_flight: u64,
    groups_done: u64,
    /// For each group that is released and not done, the pieces still to come.
    outstanding: VecDeque<u32>,
    /// Samples that are ready, counted from the start; and those that it strives for.
    pub delivered: u64,
    wanted: u64,
    /// Set while its accelerator waits for it: the samples that this takes.
    pub awaited: Option<u64>,
    /// A file that it stopped reading because enough records were ready.
    pub paused: Option<StreamId>,
    /// It is in the queue of readers that have something to read.
    pub queued: bool,
}

impl Reader {
    pub fn new(pieces: u64) -> Self {
        Self { pieces, ..Self::default() }
    }

    pub fn want(&mut self, samples: u64, script: &Script) {
        self.wanted = samples;
        self.release(script);
    }

    fn release(&mut self, script: &Script) {
        let group = script.group_pieces();
        let groups_wanted = script.pieces.holding(self.wanted).div_ceil(group);
        let groups = match script.loader {
            // The next window is fetched once the last is whole and is being consumed.
            Loader::Windows { .. } => groups_wanted.min(self.groups_done) + 1,
            Loader::Batches { .. } => groups_wanted,
            Loader::RowGroups { ahead, .. } => groups_wanted.min(self.groups_done + 1) + ahead,
            Loader::Records => self.groups_done + 1,
        };
        while self.groups_done + (self.outstanding.len() as u64) < groups
            && self.released < self.pieces
        {
            let pieces = group.min(self.pieces - self.released);
            self.outstanding.push_back(pieces as u32);
            self.released += pieces;
        }
    }

    #[inline]
    pub fn has_enough(&self, script: &Script) -> bool {
        script.loader == Loader::Records && self.delivered >= self.wanted
    }

    #[inline]
    pub fn can_read(&self, script: &Script) -> bool {
        let new_piece = self.begun < self.released && self.in_flight < script.loader.in_flight();
        (new_piece || self.paused.is_some()) && !self.has_enough(script)
    }

    /// Returns the piece's number among this thread's.
    #[inline]
    pub fn begin_piece(&mut self) -> u64 {
        self.in_flight += 1;
        self.begun += 1;
        self.begun - 1
    }

    /// Records count as they arrive; a whole file counts only with its group.
    pub fn advance_in_file(&mut self, offset: u64, size: u64, script: &Script) {
        if script.loader == Loader::Records {
            let in_file = script.pieces.samples_in(1);
            let records = u128::from(offset) * u128::from(in_file) / u128::from(size);
            self.delivered = self.groups_done * in_file + records as u64;
        }
    }

    #[inline]
    pub fn end_piece(&mut self, nth: u64, script: &Script) {
        self.in_flight -= 1;
        let group = script.group_pieces();
        self.outstanding[(nth / group - self.groups_done) as usize] -= 1;
        if self.outstanding[0] == 0 {
            while self.outstanding.front() == Some(&0) {
                self.outstanding.pop_front();
                self.groups_done += 1;
            }
            self.delivered = script.pieces.samples_in((self.groups_done * group).min(self.pieces));
            self.release(script);
        }
    }
}
