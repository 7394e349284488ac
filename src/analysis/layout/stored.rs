//! What a call has put in its frame outside any variable: each value, and the instruction that wrote it.

use super::{
    Content, Manner, Operand, Pointee, Purpose, Role, Slot, Target, Write, context::Context, locals::Stores,
    tiling::Tiling,
};
use crate::{
    analysis::walk::Matched,
    binary::{
        RuntimeAddr, Source,
        register::{ARGUMENTS, CALLEE_SAVED, R10, RAX, RBP, RDI, Register},
    },
    code::{Code, Effects, FrameUse, Instruction, Mnemonic, is_call},
    run::{Stamp, Writer},
    unwind::Scope,
    value::Value,
};
use iced_x86::{MemorySize, OpKind};
use std::ops::Range;

/// Of a larger gap, only so many bytes at each end are told apart.
const MAX_BYTES: u64 = 1024;
/// An instruction that has written more neighbouring words than this has them in one slot.
const MAX_WORDS: u64 = 16;

/// One frame, with its function's code.
pub(super) struct FrameCode<'a> {
    pub context: &'a Context<'a>,
    pub matched: &'a Matched,
    pub scope: &'a Scope<'a>,
    pub code: &'a Code,
    pub usage: &'a FrameUse,
    pub stores: &'a Stores<'a>,
}

/// What an instruction's last operand is.
fn operand(instruction: &Instruction) -> Operand {
    let last = instruction.op_count().saturating_sub(1);
    let named = instruction.op_register(last);
    match Register::from_operand(named) {
        Some(register) if register.is_xmm() => {
            let is_real = matches!(instruction.memory_size(), MemorySize::Float32 | MemorySize::Float64);
            Operand::Register(register, if is_real { instruction.memory_size().size() as u64 } else { 16 })
        }
        // ah and its like have no name of their own here.
        Some(register) if register.part(named.size() as u64).eq_ignore_ascii_case(&format!("{named:?}")) => {
            Operand::Register(register, named.size() as u64)
        }
        _ if instruction.try_immediate(last).is_ok() => Operand::Constant,
        _ => Operand::Other,
    }
}

fn manner(instruction: &Instruction) -> Manner {
    match instruction.mnemonic() {
        Mnemonic::Push | Mnemonic::Pushfq => Manner::Pushed(operand(instruction)),
        Mnemonic::Enter => Manner::Pushed(Operand::Register(RBP, 8)),
        _ if Effects::of(instruction).loads && instruction.op0_kind() == OpKind::Memory => Manner::Updated,
        _ => Manner::Stored(operand(instruction)),
    }
}

/// `range` in pieces of `size` bytes.
pub(super) fn pieces(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(size as usize).map(move |at| at..range.end.min(at + size))
}

impl FrameCode<'_> {
    /// Fills the gaps of `tiling`, which has the frame's saved registers and variables. `callee` is the next frame.
    pub fn account_for_rest(&self, tiling: &mut Tiling, callee: Option<&Matched>) {
        let gaps = tiling.gaps();
        for gap in &gaps {
            let array = tiling.below(gap.start).filter(|below| below.is_array).and_then(|below| below.name.clone());
            let slots = self.written(gap, array).into_iter().filter(|slot| !self.only_aligns(slot));
            tiling.extend(slots.map(|slot| self.as_argument(slot, callee)));
        }
        if !self.scope.function.typed {
            tiling
                .slots_mut()
                .iter_mut()
                .filter(|slot| slot.role == Role::SavedRegister)
                .for_each(|it| self.annotate(it));
        }
        self.explain_gaps(tiling, &gaps);
    }

    /// The offset that the code uses for `address`.
    pub fn offset(&self, address: u64) -> i64 {
        self.stores.offsets(&(address..address)).start
    }

    /// The offset at which the prologue leaves rsp.
    pub fn floor(&self) -> Option<i64> {
        self.code.rsp_before(self.code.body_start())
    }

    /// The step after which writes are this call's, if the log has them.
    pub fn entered_at(&self) -> Option<u32> {
        self.context.activation(self.matched).filter(|_| self.context.machine.is_logged).map(|it| it.entered_at)
    }

    /// The slots for what this call has written in `gap`, which may follow an `array`.
    fn written(&self, gap: &Range<u64>, array: Option<String>) -> Vec<Slot> {
        let Some(entered_at) = self.entered_at() else { return self.surely_written(gap) };
        if self.context.machine.written_at(gap.clone()) <= entered_at {
            return Vec::new();
        }
        let low = gap.start..gap.end.min(gap.start.saturating_add(MAX_BYTES));
        let high = low.end.max(gap.end - MAX_BYTES.min(gap.end))..gap.end;
        let mut runs: Vec<(Range<u64>, Stamp)> = Vec::new();
        let stamps = [low.clone(), high.clone()]
            .into_iter()
            .flat_map(|part| part.clone().zip(self.context.machine.writes(part)));
        for (at, stamp) in stamps.filter(|(_, stamp)| stamp.step > entered_at) {
            // One writer is taken to have filled all that lies between the two ends.
            let is_next = |run: &Range<u64>| run.end == at || (run.end, at) == (low.end, high.start);
            match runs.last_mut().filter(|(run, last)| is_next(run) && last.writer() == stamp.writer()) {
                Some((run, _)) => run.end = at + 1,
                None => runs.push((at..at + 1, stamp)),
            }
        }
        let (mut slots, mut overrun_end) = (Vec::new(), gap.start);
        for (run, stamp) in runs {
            let overrun = array.clone().filter(|_| run.start == overrun_end && !self.is_named(&run));
            overrun_end = if overrun.is_some() { run.end } else { overrun_end };
            slots.extend(self.slots_of(run, stamp.writer(), overrun).into_iter().flatten());
        }
        slots
    }

    /// Without a log: what the code has stored on every path, and pushed for the next call.
    fn surely_written(&self, gap: &Range<u64>) -> Vec<Slot> {
        let rsp = self.matched.frame.registers.rsp();
        let pushed = gap.start.max(rsp)..gap.end.min(rsp.saturating_add(self.stores.facts.pushed));
        let parts = self.stores.certain(gap).into_iter().chain([pushed]).filter(|part| !part.is_empty());
        let words = |part: Range<u64>| {
            let size = if part.end - part.start > 8 * MAX_WORDS { part.end - part.start } else { 8 };
            pieces(part, size)
        };
        parts.flat_map(words).map(|range| self.slot(range, 8, None)).collect()
    }

    fn is_named(&self, range: &Range<u64>) -> bool {
        self.usage.named.meets(self.stores.offsets(range))
    }

    /// The index of the instruction at `address`, if it is the function's own.
    fn own_index(&self, address: RuntimeAddr) -> Option<usize> {
        let is_ours = self.scope.module.mapping.range.contains(&address.0);
        self.code.index_of(Some(self.scope.module.to_file(address)).filter(|_| is_ours)?)
    }

    /// The slots for a `run` of bytes from one `writer`, unless they are what a callee has left behind.
    fn slots_of(&self, run: Range<u64>, writer: Writer, overrun: Option<String>) -> Option<Vec<Slot>> {
        let (modules, at) = (&self.context.machine.modules, self.context.program.address_of(writer));
        let instruction =
            at.and_then(|at| modules.locate(at)).and_then(|(image, at)| Some((image, image.instruction_at(at)?)));
        let own = at.and_then(|at| self.own_index(at));
        if !self.is_meant(&run, writer, own, instruction.as_ref().map(|(_, it)| it)) {
            return None;
        }
        let (manner, unit) = match (writer, instruction) {
            (Writer::Instruction(_), Some((_, instruction))) => {
                let other = || Manner::Callee(at.and_then(|at| modules.name_at(at)).unwrap_or_default());
                let size = if instruction.is_stack_instruction() { 8 } else { instruction.memory_size().size() };
                (if own.is_some() { manner(&instruction) } else { other() }, size.max(1) as u64)
            }
            (_, call) => {
                let manner = match call {
                    Some((_, call)) if call.mnemonic() == Mnemonic::Syscall => Manner::Kernel,
                    _ => Manner::Library(call.and_then(|(image, call)| image.callee_name(&call)).map(str::to_owned)),
                };
                let length = run.end - run.start;
                let is_number = [4, 8].contains(&length) && self.context.text_in(&run, length as usize - 1).is_none();
                (manner, if is_number { length } else { 1 })
            }
        };
        let write = Write {
            is_save: matches!(manner, Manner::Pushed(Operand::Register(register, _)) if self.code.restores(register)),
            manner,
            place: at.and_then(|at| modules.describe_pc(at)),
            line: at.and_then(|at| modules.line_at(at)),
        };
        let length = run.end - run.start;
        let size = if unit == 1 || length > unit * MAX_WORDS { length } else { unit };
        let slots = pieces(run, size).map(|range| {
            let slot = self.slot(range, unit, Some(write.clone()));
            Slot { purpose: overrun.clone().map_or(slot.purpose, Purpose::Overrun), ..slot }
        });
        Some(slots.collect())
    }

    /// Whether a write during this call was to this frame, and not to a newer one that had the same bytes then.
    /// `own` is the index of the `instruction`, if that is the function's.
    fn is_meant(
        &self,
        run: &Range<u64>,
        writer: Writer,
        own: Option<usize>,
        instruction: Option<&Instruction>,
    ) -> bool {
        let offsets = self.stores.offsets(run);
        let rsp_then = own.and_then(|index| self.code.rsp_before(index));
        let is_in_red_zone = run.start < self.matched.frame.registers.rsp();
        let is_reserved = self.floor().is_some_and(|floor| offsets.start >= floor);
        let Some(instruction) = instruction.filter(|_| matches!(writer, Writer::Instruction(_))) else {
            return !is_in_red_zone && rsp_then.map_or(is_reserved || self.usage.allocates, |rsp| rsp <= offsets.start);
        };
        let Some(index) = own else {
            let is_local = [iced_x86::Register::RSP, iced_x86::Register::RBP].contains(&instruction.memory_base());
            return !instruction.is_stack_instruction() && !is_in_red_zone && (is_reserved || !is_local);
        };
        // A deeper call of the same function has the same instructions.
        let is_here = self.code.fixed_slot(index).is_none_or(|slot| slot.contains(&offsets.start));
        let was_below_rsp = !instruction.is_stack_instruction() && rsp_then.is_none_or(|rsp| offsets.start < rsp);
        !is_call(instruction) && is_here && (was_below_rsp || !is_in_red_zone)
    }

    /// A slot of numbers of `unit` bytes each.
    fn slot(&self, range: Range<u64>, unit: u64, write: Option<Write>) -> Slot {
        let (content, length) =
            (self.context.untyped(&range, unit, write.as_ref(), self.scope.module), range.end - range.start);
        // Compilers store a short string as a few numbers.
        let may_be_text = length >= 4 && matches!(content, Content::Value(Value::Signed(_) | Value::Array { .. }));
        let target = match content {
            Content::Word(address) => self.context.target(address, Some(range.start), None),
            _ => None,
        };
        let mut slot = Slot {
            text: may_be_text.then(|| self.context.text_in(&range, length.min(5) as usize)).flatten(),
            // A word that is no longer needed may point anywhere.
            target: target.filter(|target| !target.dangling),
            ..Slot::new(range.clone(), Role::Unnamed, content, self.purpose(&range, write.as_ref()))
        };
        if let (Purpose::AccessLink(frame), &Content::Word(address)) = (&mut slot.purpose, &slot.content) {
            *frame = self.context.holder(address).map(|holder| Pointee::Frame(self.context.call(&holder)));
            slot.target = slot.target.zip(frame.clone()).map(|(target, pointee)| Target { pointee, ..target });
        }
        Slot { write, ..slot }
    }

    fn purpose(&self, range: &Range<u64>, write: Option<&Write>) -> Purpose {
        let (function, offset) = (self.scope.function, self.offset(range.start));
        let signature = function.signature(self.scope.image);
        let is_below_floor = self.floor().is_none_or(|floor| offset < floor);
        let arrived_in = self.code.register_kept_at(offset);
        match write.map(|write| &write.manner) {
            _ if !function.typed => Purpose::Nameless,
            _ if arrived_in == Some(R10) && self.code.reads_at_entry(R10) => Purpose::AccessLink(None),
            _ if arrived_in == Some(RDI) && signature.result.as_ref().is_some_and(|it| it.place.is_indirect()) => {
                Purpose::ResultAddress
            }
            Some(Manner::Pushed(_)) if is_below_floor => Purpose::Argument,
            _ if self.usage.allocates && is_below_floor => Purpose::Allocated,
            _ if signature.variadic && arrived_in.is_some_and(|it| it.is_xmm() || ARGUMENTS.contains(&it)) => {
                Purpose::VariadicRegister
            }
            Some(Manner::Stored(Operand::Register(..)))
                if self.is_named(range) && !self.usage.addressed.contains(&offset) =>
            {
                Purpose::Spill
            }
            _ => Purpose::Temporary,
        }
    }

    /// Whether a compiler has pushed the word only because that is the shortest way to lower rsp.
    fn only_aligns(&self, slot: &Slot) -> bool {
        let Some(Write { manner: Manner::Pushed(Operand::Register(register, _)), line, .. }) = &slot.write else {
            return false;
        };
        let is_compiled = self.scope.function.typed || line.is_none() && *register == RAX;
        let is_in_prologue = self.floor().is_some_and(|floor| self.offset(slot.address) >= floor);
        // A function that realigns its frame pushes a pointer to its arguments.
        let is_kept = CALLEE_SAVED.contains(register) || *register != RAX && self.stores.realigned.is_some();
        is_compiled && is_in_prologue && !is_kept
    }

    /// `slot`, as an argument if `callee` has no debug info and takes it.
    fn as_argument(&self, slot: Slot, callee: Option<&Matched>) -> Slot {
        let Some(callee) = callee else { return slot };
        let from_rsp = Source::Stack((slot.address.wrapping_sub(callee.frame.cfa) as i32 & !7).wrapping_add(8));
        let is_read = self.context.scope(&callee.frame).is_some_and(|scope| {
            let parameters = &scope.function.signature(scope.image).parameters;
            parameters.iter().flat_map(|parameter| parameter.place.sources()).any(|source| source == from_rsp)
        });
        match is_read || slot.purpose == Purpose::Argument {
            true => Slot { role: Role::StackArgument, argument_of: Some(self.context.function(callee)), ..slot },
            false => slot,
        }
    }

    /// Makes a saved register read like the frame's other words.
    fn annotate(&self, slot: &mut Slot) {
        let written = self.entered_at().filter(|_| !slot.overwritten).map(|_| self.written(&slot.range(), None));
        let Some([like]) = written.and_then(|slots| <[Slot; 1]>::try_from(slots).ok()) else { return };
        slot.write = like.write;
        if slot.name.as_deref() != Some("rbp") {
            slot.content = like.content;
        }
    }
}
