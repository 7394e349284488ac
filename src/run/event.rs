//! What an analysis sees of a run.

use super::{
    Activation, Argument, Captured, Cause, ControlStack, Cutoff, Exception, Machine, OtherThreads, Program, Routine,
    Signal, StackNote, Status, Stores, Stream,
};
use crate::{
    binary::{Modules, RuntimeAddr},
    value::{AddressSpace, Value, Why},
};
use std::{collections::BTreeMap, ops::Range};

/// One thing that happened, with the state that it happened in.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// Its number, from 1. An event that is not [`Kind::is_numbered`] repeats the last number.
    pub seq: u64,
    /// The same at `--detail calls`, where no line or instruction has a number.
    pub plain_seq: u64,
    /// What happened.
    pub kind: Kind<'a>,
    /// The process's number.
    pub process: u32,
    /// The thread's number, unique in the run.
    pub thread: u32,
    /// The addresses that the thread's own stack may use.
    pub bounds: &'a Range<u64>,
    /// The control stack. At a call, a return or an unwind, the activation in question is on top.
    pub stack: &'a ControlStack,
    /// The routines.
    pub program: &'a Program,
    /// The process's loaded files.
    pub modules: &'a Modules,
    /// Registers and memory, if they are known at this very event.
    pub machine: Option<&'a Machine>,
    /// What the thread has written since its last line, if the observer [wants that](super::Observer::wants_stores).
    pub stores: &'a Stores,
    /// The rest of the process.
    pub other_threads: OtherThreads<'a>,
    /// The stacks that no thread is running on, by their roots' rsp.
    pub(crate) parked: &'a BTreeMap<u64, ControlStack>,
}

/// What happened.
#[derive(Clone, Copy, Debug)]
pub enum Kind<'a> {
    /// The top activation is at its first instruction.
    Call,
    /// The top activation returns. Several return at one `ret` after tail calls, the newest first.
    Return(Captured<'a>),
    /// The top activation has ended without returning. Any machine shows what came after.
    Unwind(Cause),
    /// The top activation is about to run the line of this number, which starts at `pc`.
    Line {
        /// Its first instruction.
        pc: RuntimeAddr,
        /// Its number in the source.
        number: u32,
    },
    /// The top activation is about to run the instruction at `pc`.
    Instruction {
        /// Its address.
        pc: RuntimeAddr,
    },
    /// The top activation, or a library function that it has called, throws a C++ exception.
    Throw(&'a Exception),
    /// A handler of the top activation catches one.
    Catch(&'a Exception),
    /// The program has written to a captured stream.
    Output {
        /// Which one.
        stream: Stream,
        /// What it wrote.
        text: &'a str,
    },
    /// A signal has reached the thread.
    Signal(&'a Signal),
    /// This process has just been forked. Calls for the activations that it inherits follow.
    Fork {
        /// The process that it was forked from.
        parent: u32,
    },
    /// The process has become another program.
    Exec {
        /// That program's file.
        path: &'a str,
    },
    /// The process has ended.
    Exit(Status),
    /// Not numbered: the top activation's frame is complete.
    Built {
        /// rsp then.
        rsp: u64,
    },
    /// Not numbered: the top activation has moved rsp below where its prologue left it.
    Grown {
        /// rsp then.
        rsp: u64,
    },
    /// Not numbered: the top activation's `ret` is about to go `to` an address that no call pushed.
    Hijack {
        /// Where it leads.
        to: u64,
    },
    /// Not numbered: so many bytes are about to be written, where a return address, a saved register or a canary may
    /// be. The machine has the registers of the last traced instruction.
    Overwrite {
        /// The first byte.
        address: u64,
        /// How many bytes.
        bytes: u64,
    },
    /// Not numbered: the process goes on by calls alone.
    LogEnds(Cutoff),
    /// Not numbered: the thread is about to read standard input.
    AwaitsInput,
    /// Not numbered: it has read these bytes, as the write log tells.
    Input(&'a [u8]),
    /// Not numbered: the thread begins, or begins again after an exec.
    ThreadStart,
    /// Not numbered: the thread ends. Unwinds for its live activations follow.
    ThreadEnd(Cause),
    /// Not numbered: the thread has changed nothing on its stack below `lowest`. If that is `stale`, it is
    /// instead the lowest byte that had been written before the thread began.
    Written {
        /// An address on its stack.
        lowest: u64,
        /// Whether it was written before the thread began.
        stale: bool,
    },
    /// Not numbered: news of the thread or its stacks.
    Stack(&'a StackNote),
}

impl Kind<'_> {
    /// Whether it is a line or an instruction.
    pub fn is_step(&self) -> bool {
        matches!(self, Self::Line { .. } | Self::Instruction { .. })
    }

    /// Whether reports list it, with a number of its own.
    pub fn is_numbered(&self) -> bool {
        use Kind::*;
        !matches!(
            self,
            Built { .. }
                | Grown { .. }
                | Hijack { .. }
                | Overwrite { .. }
                | LogEnds(_)
                | AwaitsInput
                | Input(_)
                | ThreadStart
                | ThreadEnd(_)
                | Written { .. }
                | Stack(_)
        )
    }
}

impl<'a> Event<'a> {
    /// The live activation with this [`Activation::entered_at`], on any stack of the process. Its frame is `near`
    /// this address.
    #[inline]
    pub fn activation_entered_at(&self, step: u32, near: u64) -> Option<Activation> {
        let find = |stack: &ControlStack| Some(stack.frames().at(stack.entered_at(step)?));
        let elsewhere = || {
            let others = self.other_threads.iter().map(|thread| thread.stack);
            let (above, below) = (self.parked.range(near..), self.parked.range(..near));
            others.chain(above.chain(below).map(|(_, stack)| stack)).find_map(find)
        };
        self.stack.top().filter(|top| top.entered_at == step).copied().or_else(|| find(self.stack)).or_else(elsewhere)
    }

    /// The top activation's routine.
    pub fn routine(&self) -> Option<&'a Routine> {
        self.stack.top().map(|top| &self.program[top.routine])
    }

    /// The memory that is known at this event.
    fn space(&self) -> &'a dyn AddressSpace {
        self.machine.map_or(self.modules, |machine| machine)
    }

    /// The arguments of `activation`. A string that can change is shown only at that activation's own call.
    pub fn arguments_of(&self, activation: &Activation) -> Vec<Argument<'a>> {
        let at_its_call =
            matches!(self.kind, Kind::Call) && self.stack.top().is_some_and(|top| top.id == activation.id);
        self.program.arguments(self.stack, activation, if at_its_call { self.space() } else { self.modules })
    }

    /// The top activation's arguments.
    pub fn arguments(&self) -> Vec<Argument<'a>> {
        self.stack.top().map(|top| self.arguments_of(top)).unwrap_or_default()
    }

    /// At a return, the result. A `void` function has none.
    pub fn result(&self) -> Option<Value> {
        self.result_in(self.space())
    }

    /// The same, with what it leads to read from `space`.
    pub fn result_in(&self, space: &dyn AddressSpace) -> Option<Value> {
        let (Kind::Return(captured), Some(routine)) = (self.kind, self.routine()) else { return None };
        let Some(signature) = routine.signature() else {
            return Some(routine.untyped_result_value(captured, space));
        };
        let result = signature.result.as_ref()?;
        Some(if routine.keeps_result { captured.value(result, space) } else { Value::Unknown(Why::OptimisedOut) })
    }
}
