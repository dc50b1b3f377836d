//! Which calls of the FUSE server go wrong, and how.

use rustix::io::Errno;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Lookup,
    List,
    Open,
    Create,
    Read,
    Write,
    Sync,
    Rename,
    Delete,
}

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    Fail(Errno),
    /// The call is carried out, and answered only on `release`.
    Stall,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub effect: Effect,
    /// `None` is any.
    pub call: Option<Call>,
    /// A part of the path.
    pub path: &'static str,
    /// Of the calls that match, so many go well, and then so many are struck.
    pub after: usize,
    pub times: usize,
}

impl Fault {
    pub fn on(call: Call, path: &'static str, effect: Effect) -> Self {
        Self { call: Some(call), path, ..Self::from_call(0, effect) }
    }

    /// Strikes that call and all later ones, whatever they are.
    pub fn from_call(after: usize, effect: Effect) -> Self {
        Self { effect, call: None, path: "", after, times: usize::MAX }
    }
}

pub(crate) type Answer = Box<dyn FnOnce() + Send>;

pub struct FaultInjector {
    fault: Option<Fault>,
    matched: AtomicUsize,
    /// `None` once released.
    held: Mutex<Option<Vec<Answer>>>,
}

impl FaultInjector {
    pub(crate) fn new(fault: Option<Fault>) -> Self {
        Self { fault, matched: 0.into(), held: Mutex::new(Some(Vec::new())) }
    }

    pub(crate) fn effect_on(&self, call: Call, path: &Path) -> Option<Effect> {
        let fault = self.fault.filter(|fault| {
            fault.call.is_none_or(|own| own == call) && path.to_string_lossy().contains(fault.path)
        })?;
        let late = self.matched.fetch_add(1, SeqCst).checked_sub(fault.after)?;
        (late < fault.times).then_some(fault.effect)
    }

    pub(crate) fn hold(&self, answer: Answer) {
        match &mut *self.held.lock().unwrap() {
            Some(held) => held.push(answer),
            None => answer(),
        }
    }

    /// Answers the stalled calls, and stalls no more.
    pub fn release(&self) {
        self.held.lock().unwrap().take().into_iter().flatten().for_each(|answer| answer());
    }

    /// The calls that matched the fault, struck or not.
    pub fn calls(&self) -> usize {
        self.matched.load(SeqCst)
    }

    pub fn has_struck(&self) -> bool {
        self.fault.is_some_and(|fault| self.calls() > fault.after)
    }
}
