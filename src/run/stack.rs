//! The control stack: the live activations on one machine stack.

use super::{Packable, PackedSlice, PackedVec, RoutineId};
use crate::{
    binary::{
        RuntimeAddr,
        register::{RBP, RIP, RSP},
    },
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
    pub return_address: RuntimeAddr,
    /// What is running.
    pub routine: RoutineId,
    /// The last [`super::Machine::step`] before its first instruction.
    pub entered_at: u32,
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
    pub fn call_site(&self) -> RuntimeAddr {
        self.return_address.call_site()
    }

    /// What its entry tells of its caller's registers, which is enough to walk on from.
    pub fn caller(&self) -> Registers {
        let mut caller = Registers::default();
        for (register, value) in [(RIP, self.return_address.0), (RSP, self.cfa()), (RBP, self.rbp)] {
            caller.set(register, Some(value));
        }
        caller
    }
}

impl Packable for Activation {
    type Fields = [u64; 10];

    #[inline(always)]
    fn to_fields(self) -> [u64; 10] {
        let (origin, signal) = match self.origin {
            Origin::Call => (0, 0),
            Origin::TailCall => (1, 0),
            Origin::Signal(number) => (2, number),
        };
        let [inherited, left, hijacked, unreadable] =
            [self.inherited, self.left, self.hijacked, self.unreadable].map(u8::from);
        let flags = origin | inherited << 2 | left << 3 | hijacked << 4 | unreadable << 5;
        let [routine, entered_at, prologue_steps, probe, words_at] =
            [self.routine.0, self.entered_at, self.built_at.wrapping_sub(self.entered_at), self.probe, self.words_at]
                .map(u64::from);
        let flags = u16::from_le_bytes([flags, signal]).into();
        [
            self.id,
            self.rsp,
            self.rbp,
            self.return_address.0,
            routine,
            entered_at,
            prologue_steps,
            probe,
            words_at,
            flags,
        ]
    }

    #[inline(always)]
    fn from_fields(
        [id, rsp, rbp, return_address, routine, entered_at, prologue_steps, probe, words_at, flags]: [u64; 10],
    ) -> Self {
        let [flags, signal, ..] = flags.to_le_bytes();
        let origin = match flags & 3 {
            0 => Origin::Call,
            1 => Origin::TailCall,
            _ => Origin::Signal(signal),
        };
        let [inherited, left, hijacked, unreadable] = [2, 3, 4, 5].map(|bit| flags >> bit & 1 == 1);
        Self {
            id,
            rsp,
            rbp,
            return_address: RuntimeAddr(return_address),
            routine: RoutineId(routine as u32),
            entered_at: entered_at as u32,
            built_at: entered_at.wrapping_add(prologue_steps) as u32,
            origin,
            inherited,
            left,
            hijacked,
            probe: probe as u32,
            words_at: words_at as u32,
            unreadable,
        }
    }
}

/// Activations of one stack, oldest first.
pub type Frames<'a> = PackedSlice<'a, Activation>;

impl Frames<'_> {
    /// Leaves out the newest activation, and those that handed their frame on to it by tail calls.
    pub fn without_newest_frame(self) -> Self {
        match self.last() {
            // A chain of tail calls can be millions long, and only its activations have this rsp.
            Some(top) if top.origin == Origin::TailCall => {
                self.slice(..self.partition_point(|older| older.rsp != top.rsp))
            }
            _ => self.slice(..self.len().saturating_sub(1)),
        }
    }
}

/// The path from a root of the activation tree to the running activation.
///
/// The old part of a very deep one is compressed, so a recursion costs far less here than on the program's stack.
#[derive(Clone, Default)]
pub struct ControlStack {
    /// Machine stacks are numbered from 1 across the run: one for each thread and each coroutine.
    pub number: u32,
    pub(super) frames: PackedVec<Activation>,
    pub(super) words: PackedVec<u64>,
}

impl ControlStack {
    pub(super) fn numbered(number: u32) -> Self {
        Self { number, ..Self::default() }
    }

    /// The activations, oldest first.
    #[inline]
    pub fn frames(&self) -> Frames<'_> {
        self.frames.as_slice()
    }

    /// The newest activation.
    #[inline(always)]
    pub fn top(&self) -> Option<&Activation> {
        self.frames.last()
    }

    /// How many activations are live.
    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.frames.len()
    }

    /// The index of the live activation with this [`Activation::entered_at`].
    pub fn entered_at(&self, step: u32) -> Option<usize> {
        let index = self.frames().partition_point(|older| older.entered_at < step);
        self.frames().get(index).filter(|found| found.entered_at == step).map(|_| index)
    }

    /// How many of the oldest activations both stacks have. It takes time for the difference only.
    pub fn shared_with(&self, other: &Self) -> usize {
        let is_shared = |&index: &usize| self.frames.at(index).id == other.frames.at(index).id;
        (0..self.depth().min(other.depth())).rfind(is_shared).map_or(0, |last| last + 1)
    }

    /// Becomes a copy of `other`, in time that follows the difference and not the depth.
    pub fn follow(&mut self, other: &Self) {
        // The newest shared activation is the only one that can have changed since.
        let kept = self.shared_with(other).saturating_sub(1);
        let words = other.frames().get(kept).map_or(0, |first| first.words_at as usize);
        self.number = other.number;
        self.frames.follow(&other.frames, kept);
        self.words.follow(&other.words, words);
    }

    /// Like [`ControlStack::follow`], but leaves out the oldest `first` activations of `other`.
    pub fn follow_from(&mut self, other: &Self, first: usize) {
        let theirs = other.frames().slice(first.min(other.depth())..);
        let Some(left_out) = theirs.first().filter(|_| first > 0).map(|root| root.words_at) else {
            return if first == 0 { self.follow(other) } else { *self = Self::default() };
        };
        let is_shared = |&index: &usize| self.frames.at(index).id == theirs.at(index).id;
        let kept = (0..self.depth().min(theirs.len())).rfind(is_shared).unwrap_or(0);
        let kept_words = theirs.at(kept).words_at as usize;
        self.frames.truncate(kept);
        self.words.truncate(kept_words - left_out as usize);
        theirs
            .slice(kept..)
            .iter()
            .for_each(|it| self.frames.push(Activation { words_at: it.words_at - left_out, ..it }));
        other.words.as_slice().slice(kept_words..).iter().for_each(|word| self.words.push(word));
    }

    /// The first `count` words that `activation` captured at its entry, unless they could not be read.
    pub(super) fn words_of(&self, activation: &Activation, count: usize) -> Vec<u64> {
        let count = if activation.unreadable { 0 } else { count };
        self.words.as_slice().iter().skip(activation.words_at as usize).take(count).collect()
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Activation> {
        self.frames.pop().inspect(|top| self.words.truncate(top.words_at as usize))
    }
}
