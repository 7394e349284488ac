//! The control stack: the live activations on one machine stack.

use super::RoutineId;
use crate::{
    binary::register::{RBP, RIP, RSP},
    unwind::Registers,
};

/// How an activation began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// By a `call`.
    Call,
    /// Its parent jumped to it, and gave it its own frame and return address.
    TailCall,
    /// The kernel started it, as the handler of this signal.
    Signal(u8),
}

/// One call that the machine made.
#[derive(Clone, Copy, Debug)]
pub struct Activation {
    /// Numbered from 1 in order of creation.
    pub id: u64,
    /// rsp at its first instruction: the address of its return address.
    pub rsp: u64,
    /// rbp at its first instruction, which is still its caller's.
    pub rbp: u64,
    /// The return address that it was entered with. A program's first function has none, and 0 here.
    pub return_address: u64,
    /// What is running.
    pub routine: RoutineId,
    /// The first [`super::Machine::step`] with its frame complete, or else with it entered.
    pub built_at: u32,
    /// How it began.
    pub origin: Origin,
    /// It was called before its process was forked.
    pub inherited: bool,
    /// It has jumped away, perhaps to untraced code, and its frame is gone.
    pub left: bool,
    /// Its `ret` found another return address than the one that it was entered with.
    pub hijacked: bool,
    /// The probe and the place in [`ControlStack::words`] of the arguments that it captured.
    pub(super) probe: u32,
    pub(super) words_at: u32,
    pub(super) unreadable: bool,
}

impl Activation {
    /// rsp before the call.
    pub fn cfa(&self) -> u64 {
        self.rsp.wrapping_add(8)
    }

    /// An address inside the instruction that called it. The return address may already be in the next line.
    pub fn call_site(&self) -> u64 {
        self.return_address.wrapping_sub(1)
    }

    /// What its entry tells of its caller's registers, which is enough to walk on from.
    pub fn caller(&self) -> Registers {
        let mut caller = Registers::default();
        for (register, value) in [(RIP, self.return_address), (RSP, self.cfa()), (RBP, self.rbp)] {
            caller.set(register, Some(value));
        }
        caller
    }
}

/// `path` without its newest activation, and without those that handed their frame on to it by tail calls.
pub fn without_newest_frame(path: &[Activation]) -> &[Activation] {
    match path {
        // A chain of tail calls can be millions long, and only its activations have this rsp.
        [.., top] if top.origin == Origin::TailCall => &path[..path.partition_point(|older| older.rsp != top.rsp)],
        [older @ .., _] => older,
        [] => path,
    }
}

/// The path from a root of the activation tree to the running activation.
#[derive(Clone, Debug, Default)]
pub struct ControlStack {
    /// Machine stacks are numbered from 1 across the run: one for each thread and each coroutine.
    pub number: u32,
    pub(super) frames: Vec<Activation>,
    pub(super) words: Vec<u64>,
}

impl ControlStack {
    pub(super) fn numbered(number: u32) -> Self {
        Self { number, ..Self::default() }
    }

    /// The activations, oldest first.
    pub fn frames(&self) -> &[Activation] {
        &self.frames
    }

    /// The newest activation.
    pub fn top(&self) -> Option<&Activation> {
        self.frames.last()
    }

    /// How many activations are live.
    pub fn depth(&self) -> usize {
        self.frames.len()
    }

    /// How many of the oldest activations both stacks have. It takes time for the difference only.
    pub fn shared_with(&self, other: &Self) -> usize {
        self.frames
            .iter()
            .zip(&other.frames)
            .rposition(|(ours, theirs)| ours.id == theirs.id)
            .map_or(0, |last| last + 1)
    }

    /// Becomes a copy of `other`, in time that follows the difference and not the depth.
    pub fn follow(&mut self, other: &Self) {
        // The newest shared activation is the only one that can have changed since.
        let kept = self.shared_with(other).saturating_sub(1);
        let words = other.frames.get(kept).map_or(0, |first| first.words_at as usize);
        self.number = other.number;
        self.frames.truncate(kept);
        self.frames.extend_from_slice(&other.frames[kept..]);
        self.words.truncate(words);
        self.words.extend_from_slice(&other.words[words..]);
    }

    pub(super) fn pop(&mut self) -> Option<Activation> {
        self.frames.pop().inspect(|top| self.words.truncate(top.words_at as usize))
    }
}
