//! One read thread of the reference's data loader, as bookkeeping: what it may read, and what it has.

use super::script::Script;
use feedbench_io::Tag;
use feedbench_plan::training::Loader;
use std::collections::VecDeque;

#[derive(Debug, Default)]
pub struct Reader {
    files: u64,
    /// Files that it has been allowed to read, and has begun to.
    released: u64,
    begun: u64,
    in_flight: u64,
    groups_done: u64,
    /// For each group that is released and not done, the files still to come.
    outstanding: VecDeque<u32>,
    /// Samples that are ready, counted from the start; and those that it strives for.
    pub delivered: u64,
    wanted: u64,
    /// Set while its accelerator waits for it: the samples that this takes.
    pub awaited: Option<u64>,
    /// A file that it stopped reading because enough records were ready.
    pub paused: Option<Tag>,
    /// It is in the queue of readers that have something to read.
    pub queued: bool,
}

impl Reader {
    pub fn new(files: u64) -> Self {
        Self { files, ..Self::default() }
    }

    pub fn want(&mut self, samples: u64, script: &Script) {
        self.wanted = samples;
        self.release(script);
    }

    fn release(&mut self, script: &Script) {
        let group = script.group_files();
        let groups_wanted = self.wanted.div_ceil(group * script.samples_per_file);
        let groups = match script.loader {
            // The next window is fetched once the last is whole and is being consumed.
            Loader::Windows { .. } => groups_wanted.min(self.groups_done) + 1,
            Loader::Batches { .. } => groups_wanted,
            Loader::Records => self.groups_done + 1,
        };
        while self.groups_done + (self.outstanding.len() as u64) < groups
            && self.released < self.files
        {
            let files = group.min(self.files - self.released);
            self.outstanding.push_back(files as u32);
            self.released += files;
        }
    }

    #[inline]
    pub fn has_enough(&self, script: &Script) -> bool {
        script.loader == Loader::Records && self.delivered >= self.wanted
    }

    #[inline]
    pub fn can_read(&self, script: &Script) -> bool {
        let new_file = self.begun < self.released && self.in_flight < script.loader.in_flight();
        (new_file || self.paused.is_some()) && !self.has_enough(script)
    }

    /// Returns the file's number among this thread's.
    #[inline]
    pub fn begin_file(&mut self) -> u64 {
        self.in_flight += 1;
        self.begun += 1;
        self.begun - 1
    }

    /// Records count as they arrive; a whole file counts only with its group.
    pub fn advance_in_file(&mut self, offset: u64, size: u64, script: &Script) {
        if script.loader == Loader::Records {
            let records =
                u128::from(offset) * u128::from(script.samples_per_file) / u128::from(size);
            self.delivered = self.groups_done * script.samples_per_file + records as u64;
        }
    }

    #[inline]
    pub fn end_file(&mut self, nth: u64, script: &Script) {
        self.in_flight -= 1;
        let group = script.group_files();
        self.outstanding[(nth / group - self.groups_done) as usize] -= 1;
        if self.outstanding[0] == 0 {
            while self.outstanding.front() == Some(&0) {
                self.outstanding.pop_front();
                self.groups_done += 1;
            }
            self.delivered = (self.groups_done * group).min(self.files) * script.samples_per_file;
            self.release(script);
        }
    }
}
