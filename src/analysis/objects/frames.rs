//! The frame that holds an address, and the variables in it. The activations give both without a walk.

use super::{Locator, Object, Region, Root};
use crate::{
    analysis::walk::Walk,
    binary::{
        FileAddr, Kind, Presence, RuntimeAddr, Variable,
        register::{RBP, RIP, RSP},
    },
    code::RED_ZONE,
    run::{Activation, ThreadStack},
    unwind::{Frame, Located, Memory, Registers, Scope},
    value::Storage,
};
use std::ops::Range;

/// A frame whose registers only a walk can tell is looked for among so many of the newest.
const MAX_WALKED: usize = 256;

/// A live frame of some thread.
#[derive(Clone)]
pub struct Holder<'a> {
    /// The thread.
    pub thread: ThreadStack<'a>,
    /// Its activation, after that one's index. A core file has none.
    pub activation: Option<(usize, Activation)>,
    /// None if its registers are not known.
    pub frame: Option<Frame>,
}

/// A variable that lies in memory in one piece.
struct InMemory<'a> {
    /// See [`Object::variable`].
    index: usize,
    located: Located<'a>,
    range: Range<u64>,
}

/// Those of a frame's that are `wanted`, given its instruction.
fn in_memory<'a>(
    scope: &Scope<'a>,
    wanted: impl Fn(&Variable, FileAddr) -> bool,
) -> impl Iterator<Item = InMemory<'a>> {
    // Out of its scope, a VLA's place is computed from leftovers.
    let has_place = |variable: &Variable| variable.ty.size > 0 || variable.in_scope(scope.address);
    let candidates =
        scope.variables_with(Presence::InMemory).filter(move |(_, it)| wanted(it, scope.address) && has_place(it));
    candidates.filter_map(|(index, variable)| {
        let located = scope.locate(variable);
        let start = located.address()?;
        Some(InMemory { index, range: start..start.checked_add(located.ty.size)?, located })
    })
}

impl Holder<'_> {
    fn object(&self, InMemory { index, located: Located { variable, ty, .. }, range }: InMemory<'_>) -> Object {
        let built_at = self.activation.map_or(0, |(_, activation)| activation.built_at);
        let region = Region::Stack(if variable.parameter { 0 } else { built_at });
        Object { region, name: variable.name.clone(), start: range.start, range, ty: Some(ty), variable: Some(index) }
    }
}

impl<'a> Locator<'a> {
    /// The frame of the event's own activation at `index`.
    pub fn holder(&self, index: usize) -> Option<Holder<'a>> {
        self.holder_in(self.thread, index)
    }

    pub(super) fn holder_in(&self, thread: ThreadStack<'a>, index: usize) -> Option<Holder<'a>> {
        let activation = thread.stack.frames().get(index).filter(|it| self.returning != Some(it.id))?;
        Some(Holder { thread, activation: Some((index, activation)), frame: self.frame_of(thread, index) })
    }

    /// The live frame of any thread that holds `address`, or has it in its red zone.
    pub(super) fn holder_of(&self, address: u64) -> Option<Holder<'a>> {
        if self.thread.stack.depth() == 0 {
            let holds =
                |frame: &Frame| (frame.registers.rsp().saturating_sub(red_zone(frame))..frame.cfa).contains(&address);
            let walked = self.walked.iter().map(|matched| matched.frame.clone());
            let frame = walked.chain(self.machine?.walk().take(MAX_WALKED)).find(holds);
            if frame.is_some() {
                return Some(Holder { thread: self.thread, activation: None, frame });
            }
        }
        self.find_in_threads(|thread| self.holder_in(thread, index_holding(thread, address)?))
    }

    fn frame_of(&self, thread: ThreadStack<'a>, index: usize) -> Option<Frame> {
        let (activations, machine) = (thread.stack.frames(), self.machine?);
        let activation = activations.at(index);
        let routine = &self.program[activation.routine];
        let frame = |registers, interrupted| Frame {
            registers,
            interrupted,
            cfa: activation.cfa(),
            return_address: None,
            saved: Vec::new(),
            signal: false,
        };
        let running = thread.registers.copied().unwrap_or_default();
        match activations.get(index + 1) {
            Some(callee) if routine.contains(callee.call_site()) => Some(frame(callee.caller(), false)),
            None if running.get(RIP).is_some_and(|pc| routine.contains(RuntimeAddr(pc))) => {
                let is_optimised = routine.code.as_ref().is_some_and(|(_, function)| function.optimised);
                Some(frame(if is_optimised { running } else { standing(running, &activation, machine) }, true))
            }
            _ => {
                running.get(RIP).zip(running.get(RSP))?;
                let mut walk = Walk::new(machine, running, thread.stack).take(MAX_WALKED);
                walk.find(|matched| matched.activations.contains(&index)).map(|matched| matched.frame)
            }
        }
    }

    /// The frame's variables that lie in memory in one piece and are `wanted`, given the frame's instruction.
    pub fn variables(&self, holder: &Holder<'_>, wanted: impl Fn(&Variable, FileAddr) -> bool) -> Vec<Object> {
        let Some(scope) = self.scope(holder) else { return Vec::new() };
        in_memory(&scope, wanted).map(|found| holder.object(found)).collect()
    }

    /// The same as roots of a search, with the pointers that an optimiser keeps in registers.
    pub fn roots(&self, holder: &Holder<'_>, wanted: impl Fn(&Variable, FileAddr) -> bool) -> Vec<Root> {
        let mut roots: Vec<_> = self.variables(holder, &wanted).into_iter().map(Root::InMemory).collect();
        let Some(scope) = self.scope(holder).filter(|scope| scope.function.optimised) else { return roots };
        let is_pointer = |it: &&Variable| matches!(it.ty.kind, Kind::Pointer { .. }) && wanted(it, scope.address);
        roots.extend(scope.variables().map(|(_, variable)| variable).filter(is_pointer).filter_map(|variable| {
            let located = Some(scope.locate(variable)).filter(|located| located.address().is_none())?;
            let address = Storage::of(&scope.read(&located), None).word(self, 0)?;
            Some(Root::Pointer { name: variable.name.clone(), ty: located.ty, address })
        }));
        roots
    }

    fn scope<'h>(&'h self, holder: &'h Holder<'_>) -> Option<Scope<'h>> {
        Scope::of(self.modules, self.machine?, holder.frame.as_ref()?, &[])
    }

    /// The variable that holds `address`. Of several that share it, the one in scope at `pc`, or else at the frame's own.
    pub fn variable_at(&self, holder: &Holder<'_>, address: u64, pc: Option<RuntimeAddr>) -> Option<Object> {
        let routine = holder.activation.map(|(_, activation)| &self.program[activation.routine]);
        let pc =
            routine.zip(pc).filter(|(routine, pc)| routine.contains(*pc)).and_then(|(routine, pc)| routine.to_file(pc));
        let scope = self.scope(holder)?;
        [true, false].into_iter().find_map(|in_scope| {
            let mut variables = in_memory(&scope, |variable, own| variable.in_scope(pc.unwrap_or(own)) == in_scope);
            variables.find(|found| found.range.contains(&address)).map(|found| holder.object(found))
        })
    }

    /// The same in whichever frame holds `address`. An argument on the stack lies in the frame before its function's.
    pub fn local_at(&self, address: u64, pc: Option<RuntimeAddr>) -> Option<(Holder<'a>, Object)> {
        let holder = self.holder_of(address)?;
        if let Some(object) = self.variable_at(&holder, address, pc) {
            return Some((holder, object));
        }
        let callee = self.holder_in(holder.thread, holder.activation?.0 + 1)?;
        self.variable_at(&callee, address, pc).map(|object| (callee, object))
    }
}

fn red_zone(frame: &Frame) -> u64 {
    if frame.interrupted { RED_ZONE } else { 0 }
}

/// The index of the thread's activation that holds `address`.
pub(super) fn index_holding(thread: ThreadStack<'_>, address: u64) -> Option<usize> {
    /// A handler on a stack of its own breaks the order of addresses, among the newest frames.
    const MAX_SEARCHED: usize = 16;
    let (activations, top) = (thread.stack.frames(), thread.stack.top()?);
    let rsp = thread.registers.and_then(|registers| registers.get(RSP)).unwrap_or(top.rsp);
    let holds = |&index: &usize| {
        let cfa = activations.at(index).cfa();
        let is_on_same_stack =
            |floor: &u64| *floor <= cfa && thread.bounds.contains(floor) == thread.bounds.contains(&(cfa - 1));
        let floor = activations.get(index + 1).map_or(rsp.saturating_sub(RED_ZONE), |callee| callee.cfa());
        address < cfa && Some(floor).filter(is_on_same_stack).unwrap_or(cfa.saturating_sub(4096)) <= address
    };
    let in_order = activations.partition_point(|activation| activation.cfa() > address).checked_sub(1);
    in_order.into_iter().chain((0..activations.len()).rev().take(MAX_SEARCHED)).find(holds)
}

/// The `registers` of an unoptimised function, as they are between its prologue and its epilogue and between its calls.
fn standing(mut registers: Registers, activation: &Activation, memory: &dyn Memory) -> Registers {
    const MAX_INSTRUCTION_BYTES: u64 = 15;
    if registers.get(RBP).is_none_or(|rbp| rbp == activation.rbp) {
        registers.set(RBP, Some(activation.rsp.wrapping_sub(8)));
    }
    // A thread that waits in a library has the registers of its `call`, but for the return address.
    let top_word = registers.get(RSP).and_then(|rsp| memory.word(rsp));
    if top_word.is_some_and(|word| (2..=MAX_INSTRUCTION_BYTES).contains(&word.wrapping_sub(registers.pc().0))) {
        registers.set(RSP, Some(registers.rsp().wrapping_add(8)));
    }
    registers
}
