//! What an analysis sees of a run. Values stay raw words until something asks for them.

use super::{
    Access, Activation, Cause, ControlStack, Cutoff, Detail, Exception, Machine, OtherThreads, Program, Routine,
    RoutineId, Signal, StackNote, Status, Stores, Stream,
};
use crate::{
    binary::{Modules, Parameter, Place, RuntimeAddr, Source},
    value::{self, AddressSpace, Storage, Value, Why},
};
use std::{collections::BTreeMap, ops::Range};

/// Consumes a run as it comes, live or from a recording.
pub trait Observer {
    /// Sees one event.
    fn event(&mut self, event: &Event<'_>);

    /// The most that it still has a use for, if anything. The replay saves the work of the rest, and for good.
    fn needs(&self) -> Option<Detail> {
        Some(Detail::Instructions)
    }

    /// Whether it reads [`Event::stores`]. It is asked at each line, for the stores up to the next, and at each event
    /// of code that has no lines.
    fn wants_stores(&self) -> bool {
        false
    }

    /// Whether it is worth offering [`Observer::count_call`], which costs a third of an event.
    fn counts_calls(&self) -> bool {
        false
    }

    /// Is offered a plain call in place of its event. If it declines, it must change nothing, and gets the event.
    fn count_call(&mut self, _call: CountedCall) -> bool {
        false
    }

    /// Sees the return of a call that it has counted. It may get the event instead.
    fn count_return(&mut self, _routine: RoutineId) {}

    /// Whether it wants to see the traced instruction at `pc` each time that it runs, at any detail above calls.
    /// It is asked before the instruction first runs, so the others cost nothing.
    fn watches(&mut self, _modules: &Modules, _pc: RuntimeAddr) -> bool {
        false
    }

    /// Sees a [`Kind::Instruction`] that it, or an observer beside it, watches. That takes no number of its own.
    fn watched(&mut self, _event: &Event<'_>) {}

    /// Whether it wants to see each [`Access`], at any detail above calls.
    fn checks_accesses(&self) -> bool {
        false
    }

    /// Sees one, with the [`Kind::Instruction`] that is about to make it. That takes no number of its own.
    /// Gives the bytes in which the same pointer is fine, and need not be shown again unless they are unset.
    fn accessed(&mut self, _event: &Event<'_>, _access: &Access) -> Range<u64> {
        0..u64::MAX
    }
}

/// A call without its arguments, for analyses that only count.
#[derive(Clone, Copy, Debug)]
pub struct CountedCall {
    /// The thread, from 1.
    pub thread: u32,
    /// The function.
    pub routine: RoutineId,
    /// At its first instruction.
    pub rsp: u64,
    /// How many activations are live with it.
    pub depth: usize,
}

/// No observer.
impl Observer for () {
    fn event(&mut self, _event: &Event<'_>) {}

    fn needs(&self) -> Option<Detail> {
        None
    }
}

/// Two observers of one run, which gets whatever either wants.
impl<A: Observer, B: Observer> Observer for (A, B) {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        self.0.event(event);
        self.1.event(event);
    }

    fn needs(&self) -> Option<Detail> {
        self.0.needs().max(self.1.needs())
    }

    fn watches(&mut self, modules: &Modules, pc: RuntimeAddr) -> bool {
        self.0.watches(modules, pc) | self.1.watches(modules, pc)
    }

    fn watched(&mut self, event: &Event<'_>) {
        self.0.watched(event);
        self.1.watched(event);
    }

    fn checks_accesses(&self) -> bool {
        self.0.checks_accesses() || self.1.checks_accesses()
    }

    #[inline]
    fn accessed(&mut self, event: &Event<'_>, access: &Access) -> Range<u64> {
        let (first, second) = (self.0.accessed(event, access), self.1.accessed(event, access));
        first.start.max(second.start)..first.end.min(second.end)
    }

    fn wants_stores(&self) -> bool {
        self.0.wants_stores() || self.1.wants_stores()
    }
}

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
    /// What the thread has written since its last line, if the observer [wants that](Observer::wants_stores).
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

/// The words that one hit captured.
#[derive(Clone, Copy, Debug, Default)]
pub struct Captured<'a> {
    pub(super) sources: &'a [Source],
    pub(super) words: &'a [u64],
}

impl<'a> Captured<'a> {
    /// The word from `source`, if it was captured.
    pub fn word(&self, source: Source) -> Option<u64> {
        self.words.get(self.sources.iter().position(|captured| *captured == source)?).copied()
    }

    /// Where an argument or a result is, if it travels by its address.
    fn address_of(&self, parameter: &Parameter) -> Option<u64> {
        self.word(parameter.place.hidden_pointer()?)
    }

    /// The value of an argument or a result.
    pub fn value(&self, parameter: &Parameter, space: &dyn AddressSpace) -> Value {
        let address = self.address_of(parameter);
        let read =
            |bytes: &[Option<u8>]| value::read(&parameter.ty, Storage::of(bytes, address), Why::OptimisedOut, space);
        let pieces = match &parameter.place {
            Place::Unavailable(why) => return Value::Unknown(*why),
            Place::Constant(bytes) => return read(&bytes.iter().copied().map(Some).collect::<Vec<_>>()),
            Place::Pieces(pieces) => pieces,
        };
        // Most values fit in two registers, and need no allocation.
        let (mut small, mut large) = ([None; 16], Vec::new());
        let length = pieces.iter().map(|&(_, length)| usize::from(length)).sum();
        let bytes = small.get_mut(..length).unwrap_or_else(|| {
            large.resize(length, None);
            &mut large
        });
        let mut unfilled = bytes.iter_mut();
        for &(source, length) in pieces {
            let word = source.map(|source| self.word(source));
            if word == Some(None) {
                return Value::Unknown(Why::NotRecorded);
            }
            for (index, byte) in (0..length).zip(&mut unfilled) {
                *byte = word.flatten().map(|word| (word >> (8 * index)) as u8);
            }
        }
        read(bytes)
    }
}

/// One argument of a call. The unnamed ones of a variadic function stand as one, named `...`.
#[derive(Clone, Debug)]
pub struct Argument<'a> {
    /// The parameter's name, or else where it is passed: `edi` or `[rsp+8]`.
    pub name: &'a str,
    /// What was passed.
    pub value: Value,
}

impl Argument<'_> {
    pub(super) fn unnamed() -> Self {
        Self { name: "...", value: Value::Unknown(Why::UnknownType) }
    }
}

impl Program {
    /// The arguments that an activation of `stack` was called with.
    pub fn arguments<'a>(
        &'a self,
        stack: &ControlStack,
        activation: &Activation,
        space: &dyn AddressSpace,
    ) -> Vec<Argument<'a>> {
        self.arguments_by(stack, activation, space, |parameter, captured| captured.value(parameter, space))
    }

    /// The same, where `read` gives the value of each parameter that has a type.
    pub fn arguments_by<'a>(
        &'a self,
        stack: &ControlStack,
        activation: &Activation,
        space: &dyn AddressSpace,
        read: impl Fn(&Parameter, Captured<'_>) -> Value,
    ) -> Vec<Argument<'a>> {
        let sources = self.argument_sources(activation);
        let captured = Captured { sources, words: &stack.words_of(activation, sources.len()) };
        let routine = &self[activation.routine];
        let Some(signature) = routine.signature() else { return routine.untyped_arguments(captured, space) };
        let named = signature.parameters.iter().map(|p| Argument { name: &p.name, value: read(p, captured) });
        named.chain(signature.variadic.then(Argument::unnamed)).collect()
    }

    /// Where the caller has put an activation's `parameter`, if that travels by its address.
    pub fn argument_address(
        &self,
        stack: &ControlStack,
        activation: &Activation,
        parameter: &Parameter,
    ) -> Option<u64> {
        let sources = self.argument_sources(activation);
        Captured { sources, words: &stack.words_of(activation, sources.len()) }.address_of(parameter)
    }

    fn argument_sources(&self, activation: &Activation) -> &[Source] {
        // The first two are rbp and the return address, which the activation has itself.
        self.sites[activation.probe as usize].sources.get(2..).unwrap_or_default()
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
