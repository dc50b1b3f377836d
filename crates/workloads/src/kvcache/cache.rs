//! Three tiers of whole objects. New ones enter at the top, and the least recently used move down.

use super::account::CacheAccount;
use super::moves::{Kind, Move, Moved, Worker};
use feedbench_core::Result;
use feedbench_io::{Buffer, Slab};
use std::collections::{BTreeMap, VecDeque};

/// The upper tiers make room until a newcomer fits this share of them.
const TARGET_SHARE: f64 = 0.8;
/// An object above this share of an upper tier passes it by.
const LARGEST_SHARE: f64 = 0.95;
/// What is left of the storage tier's use when the storage turns out to be full.
const SHARE_AFTER_FULL: f64 = 0.75;
/// In each tier, so that tiny objects cannot fill the client's memory with their entries.
pub const MOST_OBJECTS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tier {
    /// Simulated: it holds no bytes, and answers at once.
    #[default]
    Gpu,
    Memory,
    Storage,
}

/// Stays safe to ask for after the object is gone. The default is of no object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ObjectId {
    slot: u32,
    serial: u64,
}

#[derive(Default)]
struct Object {
    /// 0 once it is gone.
    serial: u64,
    bytes: u64,
    tier: Tier,
    last_use: u64,
    /// One worker at a time reads or moves an object.
    holder: Option<Worker>,
    waiting: VecDeque<Worker>,
    blocks: Vec<Buffer>,
}

#[derive(Default)]
struct Level {
    limit: u64,
    most_objects: u64,
    /// Objects that are on their way in or out count too.
    used: u64,
    objects: u64,
    /// The slots of those that may be moved down, by their last use.
    by_use: BTreeMap<u64, u32>,
    leaving: u64,
    waiting_for_room: Vec<Worker>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Read,
    Create(Tier),
    Demote(Tier),
    Evict,
    Discard,
}

/// What one worker has asked for.
#[derive(Default)]
struct Pending {
    /// Its own step first, and on it those that make room.
    steps: Vec<(ObjectId, Step)>,
    /// As its write to the storage began: whether the tier was empty, and how often it had been full.
    began_alone: bool,
    times_full_before: u64,
}

/// The tiers' sizes.
#[derive(Default)]
pub struct Sizes {
    pub gpu_bytes: u64,
    pub memory_bytes: u64,
    /// Equal pieces that cover the memory tier; none if the engine has no payload.
    pub blocks: Vec<Buffer>,
    pub storage_bytes: u64,
    pub storage_files: u64,
}

pub struct Cache {
    levels: [Level; 3],
    objects: Slab<Object>,
    pending: Vec<Pending>,
    free_blocks: Vec<Buffer>,
    block_bytes: Option<u64>,
    serials: u64,
    uses: u64,
    runnable: VecDeque<Worker>,
    /// The object that each finished lookup was about, unless it is gone.
    answers: VecDeque<(Worker, Option<ObjectId>)>,
    pub orders: Vec<Move>,
    pub account: CacheAccount,
}

impl Cache {
    pub fn new(sizes: Sizes, workers: usize) -> Self {
        let level = |limit, most_objects| Level { limit, most_objects, ..Level::default() };
        Self {
            levels: [
                level(sizes.gpu_bytes, MOST_OBJECTS),
                level(sizes.memory_bytes, MOST_OBJECTS),
                level(sizes.storage_bytes, sizes.storage_files),
            ],
            objects: Slab::default(),
            pending: (0..workers).map(|_| Pending::default()).collect(),
            block_bytes: sizes.blocks.first().map(|block| block.len() as u64),
            free_blocks: sizes.blocks,
            serials: 0,
            uses: 0,
            runnable: VecDeque::new(),
            answers: VecDeque::new(),
            orders: Vec::new(),
            account: CacheAccount::default(),
        }
    }

    pub fn contains(&self, id: ObjectId) -> bool {
        id.serial != 0 && self.objects[id.slot].serial == id.serial
    }

    /// Forgets what was counted before the clock started.
    pub fn restart_account(&mut self) {
        let CacheAccount { storage_peak_bytes, times_full, .. } = self.account;
        self.account = CacheAccount { storage_peak_bytes, times_full, ..CacheAccount::default() };
    }

    /// The serials and sizes of the files that nobody is using, the most recently used first.
    pub fn idle_files(&self) -> impl Iterator<Item = (u64, u64)> {
        let stored = self.levels[Tier::Storage as usize].by_use.values().rev();
        let objects = stored.map(|&slot| &self.objects[slot]);
        objects.filter(|object| object.holder.is_none()).map(|object| (object.serial, object.bytes))
    }

    /// The serials and sizes of the whole files, the most recently used first.
    pub fn stored_files(&self) -> impl Iterator<Item = (u64, u64)> {
        let stored = self.levels[Tier::Storage as usize].by_use.values().rev();
        stored.map(|&slot| (self.objects[slot].serial, self.objects[slot].bytes))
    }

    pub fn read(&mut self, worker: Worker, id: ObjectId) {
        if self.contains(id) {
            self.uses += 1;
            let object = &mut self.objects[id.slot];
            let by_use = &mut self.levels[object.tier as usize].by_use;
            if by_use.remove(&std::mem::replace(&mut object.last_use, self.uses)).is_some() {
                by_use.insert(self.uses, id.slot);
            }
        }
        self.begin(worker, id, Step::Read);
    }

    pub fn create(&mut self, worker: Worker, bytes: u64) {
        self.serials += 1;
        let id = ObjectId { slot: self.objects.acquire(), serial: self.serials };
        let object = &mut self.objects[id.slot];
        object.serial = id.serial;
        object.bytes = bytes;
        self.begin(worker, id, Step::Create(self.first_tier_from(Tier::Gpu, bytes)));
    }

    /// Removes an object that a newer one replaces.
    pub fn discard(&mut self, worker: Worker, id: ObjectId) {
        self.begin(worker, id, Step::Discard);
    }

    /// Advances the pending lookups until one has ended, or all wait for moves.
    pub fn next_answer(&mut self) -> Option<(Worker, Option<ObjectId>)> {
        while self.answers.is_empty() {
            let worker = self.runnable.pop_front()?;
            self.resume(worker);
        }
        self.answers.pop_front()
    }

    fn begin(&mut self, worker: Worker, id: ObjectId, step: Step) {
        self.pending[worker as usize].steps.push((id, step));
        self.runnable.push_back(worker);
    }

    fn current_step(&mut self, worker: Worker) -> &mut (ObjectId, Step) {
        self.pending[worker as usize].steps.last_mut().expect("the worker has a lookup")
    }

    /// The first tier, from `tier` down, that takes an object of this size.
    fn first_tier_from(&self, tier: Tier, bytes: u64) -> Tier {
        let takes =
            |tier: &Tier| bytes as f64 <= LARGEST_SHARE * self.levels[*tier as usize].limit as f64;
        [Tier::Gpu, Tier::Memory]
            .into_iter()
            .skip(tier as usize)
            .find(takes)
            .unwrap_or(Tier::Storage)
    }

    fn tier_below(&self, tier: Tier, bytes: u64) -> Tier {
        self.first_tier_from(if tier == Tier::Gpu { Tier::Memory } else { Tier::Storage }, bytes)
    }

    fn blocks_for(&self, bytes: u64) -> usize {
        self.block_bytes.map_or(0, |each| bytes.div_ceil(each) as usize)
    }

    fn fits(&self, tier: Tier, bytes: u64) -> bool {
        let level = &self.levels[tier as usize];
        let share = if tier == Tier::Storage { 1.0 } else { TARGET_SHARE };
        level.objects == 0
            || (level.used + bytes) as f64 <= share * level.limit as f64
                && level.objects < level.most_objects
                && (tier != Tier::Memory || self.blocks_for(bytes) <= self.free_blocks.len())
    }

    fn resume(&mut self, worker: Worker) {
        let (id, step) = *self.current_step(worker);
        if !self.contains(id) {
            self.account.misses += u64::from(step == Step::Read);
            return self.end_step(worker, None);
        }
        let object = &mut self.objects[id.slot];
        if *object.holder.get_or_insert(worker) != worker {
            return object.waiting.push_back(worker);
        }
        let tier = object.tier;
        let bytes = object.bytes;
        match step {
            Step::Read => {
                let kinds = [None, Some(Kind::Recall), Some(Kind::Load)];
                self.order(worker, id, kinds[tier as usize]);
            }
            Step::Evict | Step::Discard => {
                self.claim(id.slot);
                self.order(worker, id, (tier == Tier::Storage).then_some(Kind::Delete));
            }
            Step::Create(to) | Step::Demote(to) if self.fits(to, bytes) => {
                self.enter(worker, id, to)
            }
            Step::Create(to) | Step::Demote(to) => self.make_room(worker, to, bytes),
        }
    }

    /// Takes an object off its tier's list, since it is about to leave.
    fn claim(&mut self, slot: u32) {
        let object = &self.objects[slot];
        let level = &mut self.levels[object.tier as usize];
        level.leaving += u64::from(level.by_use.remove(&object.last_use).is_some());
    }

    fn make_room(&mut self, worker: Worker, tier: Tier, bytes: u64) {
        let level = &mut self.levels[tier as usize];
        if let Some((_, &slot)) = level.by_use.first_key_value() {
            self.claim(slot);
            let Object { serial, bytes, .. } = self.objects[slot];
            let step = match tier {
                Tier::Storage => Step::Evict,
                _ => Step::Demote(self.tier_below(tier, bytes)),
            };
            return self.begin(worker, ObjectId { slot, serial }, step);
        }
        if level.leaving > 0 || tier == Tier::Storage {
            return level.waiting_for_room.push(worker);
        }
        // The tier is full of objects that are still being written.
        let below = self.tier_below(tier, bytes);
        if let (_, Step::Create(to) | Step::Demote(to)) = self.current_step(worker) {
            *to = below;
        }
        self.runnable.push_front(worker);
    }

    fn enter(&mut self, worker: Worker, id: ObjectId, tier: Tier) {
        let bytes = self.objects[id.slot].bytes;
        let level = &mut self.levels[tier as usize];
        let pending = &mut self.pending[worker as usize];
        pending.began_alone = level.objects == 0;
        pending.times_full_before = self.account.times_full;
        level.used += bytes;
        level.objects += 1;
        match tier {
            Tier::Gpu => self.order(worker, id, None),
            Tier::Memory => {
                let kept = self.free_blocks.len() - self.blocks_for(bytes);
                self.objects[id.slot].blocks.extend(self.free_blocks.drain(kept..));
                self.order(worker, id, Some(Kind::Fill));
            }
            Tier::Storage => {
                self.account.storage_peak_bytes = self.account.storage_peak_bytes.max(level.used);
                self.order(worker, id, Some(Kind::Store));
            }
        }
    }

    /// Without a `kind` there are no bytes to move, and the step is done.
    fn order(&mut self, worker: Worker, id: ObjectId, kind: Option<Kind>) {
        let Some(kind) = kind else { return self.conclude(worker) };
        let object = &mut self.objects[id.slot];
        let blocks = std::mem::take(&mut object.blocks);
        self.orders.push(Move { worker, kind, serial: id.serial, bytes: object.bytes, blocks });
    }

    /// Fails if the storage has no room for even one object.
    pub fn moved(&mut self, moved: Moved) -> Result<()> {
        let Moved {
            order: Move { worker, kind, bytes, blocks, .. },
            time,
            device_time,
            out_of_space,
        } = moved;
        let (id, step) = *self.current_step(worker);
        self.objects[id.slot].blocks = blocks;
        if let Some(error) = out_of_space {
            return if self.shrink_storage(worker, bytes) { Ok(()) } else { Err(error) };
        }
        let account = &mut self.account;
        match kind {
            Kind::Load => {
                account.load.record(time);
                account.load_device.record(device_time);
            }
            Kind::Store => {
                account.store.record(time);
                account.store_device.record(device_time);
                account.stored_bytes += bytes;
                account.demoted_to_storage_bytes +=
                    bytes * u64::from(step == Step::Demote(Tier::Storage));
            }
            Kind::Recall => account.memory_read_bytes += bytes,
            Kind::Fill | Kind::Delete => {}
        }
        if matches!(step, Step::Read | Step::Create(_)) {
            account.io_time += u128::from(time);
        }
        self.conclude(worker);
        Ok(())
    }

    /// Has the worker try again with a lower capacity. False if that cannot help.
    fn shrink_storage(&mut self, worker: Worker, bytes: u64) -> bool {
        let pending = &self.pending[worker as usize];
        let level = &mut self.levels[Tier::Storage as usize];
        if pending.began_alone && level.objects == 1 {
            return false;
        }
        // Writes that were under way together fail together, and tell the same thing.
        if pending.times_full_before == self.account.times_full {
            self.account.times_full += 1;
            level.limit = (SHARE_AFTER_FULL * level.used.min(level.limit) as f64) as u64;
        }
        self.vacate(Tier::Storage, bytes);
        self.runnable.push_back(worker);
        true
    }

    fn conclude(&mut self, worker: Worker) {
        let (id, step) = *self.current_step(worker);
        match step {
            Step::Read => self.account.reads[self.objects[id.slot].tier as usize] += 1,
            Step::Create(tier) => {
                self.account.new_objects[tier as usize] += 1;
                self.uses += 1;
                self.objects[id.slot].last_use = self.uses;
                self.settle(id.slot, tier);
            }
            Step::Demote(tier) => {
                self.account.demotions_to[tier as usize] += 1;
                self.leave(id.slot);
                self.settle(id.slot, tier);
            }
            Step::Evict | Step::Discard => {
                self.account.evictions += u64::from(step == Step::Evict);
                self.leave(id.slot);
                let object = &mut self.objects[id.slot];
                object.serial = 0;
                object.holder = None;
                self.runnable.extend(object.waiting.drain(..));
                self.objects.release(id.slot);
                return self.end_step(worker, None);
            }
        }
        let object = &mut self.objects[id.slot];
        object.holder = object.waiting.pop_front();
        self.runnable.extend(object.holder);
        self.end_step(worker, Some(id));
    }

    fn settle(&mut self, slot: u32, tier: Tier) {
        let object = &mut self.objects[slot];
        let level = &mut self.levels[tier as usize];
        object.tier = tier;
        level.by_use.insert(object.last_use, slot);
        self.runnable.extend(level.waiting_for_room.drain(..));
    }

    fn leave(&mut self, slot: u32) {
        let object = &mut self.objects[slot];
        let tier = object.tier;
        let bytes = object.bytes;
        if tier == Tier::Memory {
            self.free_blocks.extend(std::mem::take(&mut object.blocks));
        }
        self.levels[tier as usize].leaving -= 1;
        self.vacate(tier, bytes);
    }

    fn vacate(&mut self, tier: Tier, bytes: u64) {
        let level = &mut self.levels[tier as usize];
        level.used -= bytes;
        level.objects -= 1;
        self.runnable.extend(level.waiting_for_room.drain(..));
    }

    fn end_step(&mut self, worker: Worker, found: Option<ObjectId>) {
        let steps = &mut self.pending[worker as usize].steps;
        steps.pop();
        match steps.is_empty() {
            true => self.answers.push_back((worker, found)),
            // Ahead of others, so that the room goes to the one who made it.
            false => self.runnable.push_front(worker),
        }
    }
}
