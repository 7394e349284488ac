//! What a line of assembly has changed: its registers, and the words of the stack that it has written.

use super::Change;
use crate::{
    binary::{
        RuntimeAddr,
        register::{RAX, RBP, RIP, RSP},
    },
    code::{Effects, FlowControl, Instruction, register_width},
    run::{Event, Machine, Writer, untyped_word},
    unwind::{Memory, Registers},
    value::{Value, Why},
};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// A string instruction can write any number of words.
const MAX_WORDS: usize = 4;
/// A macro can have any number of instructions.
const MAX_INSTRUCTIONS: usize = 64;

/// A line that is about to run.
struct Begun {
    activation: u64,
    step: u32,
    /// Only a macro has more than one.
    instructions: Vec<Instruction>,
    registers: Registers,
}

/// By thread: its last line, if that was of assembly.
#[derive(Default)]
pub(super) struct AssemblyLines(FxHashMap<u32, Begun>);

fn change(name: String, before: Option<Value>, after: Value) -> Change {
    // An address is long, and says little once it is gone.
    let before = before.filter(|before| before.address().or(after.address()).is_none());
    Change { name, alias: None, is_on_heap: false, before: before.unwrap_or(Value::Unknown(Why::NotRecorded)), after }
}

impl AssemblyLines {
    /// At a line: what the one before it has changed, if that was of assembly and in the same call.
    pub fn update(&mut self, event: &Event<'_>, machine: &Machine) -> Vec<Change> {
        let pc = machine.registers.pc();
        let begin = || {
            let (image, at) = event
                .modules
                .locate_traced(pc)
                .filter(|_| event.routine().is_some_and(|it| it.signature().is_none()))?;
            let line = image.line_at(at).filter(|line| line.is_assembly())?;
            let next = |last: &Instruction| {
                Some(last.next_ip())
                    .filter(|&at| image.line_at(at).as_ref() == Some(&line))
                    .and_then(|at| image.instruction_at(at))
            };
            let instructions = std::iter::successors(image.instruction_at(at), next).take(MAX_INSTRUCTIONS).collect();
            Some(Begun {
                activation: event.stack.top()?.id,
                step: machine.step,
                instructions,
                registers: machine.registers,
            })
        };
        let Some(next) = begin() else { return Vec::new() };
        let activation = next.activation;
        let last = self.0.insert(event.thread, next).filter(|last| last.activation == activation && machine.is_logged);
        last.and_then(|last| last.changes(event, machine, pc)).unwrap_or_default()
    }
}

impl Begun {
    fn changes(&self, event: &Event<'_>, machine: &Machine, pc: RuntimeAddr) -> Option<Vec<Change>> {
        let (module, instructions) = (event.modules.at(pc)?, &self.instructions);
        let value = |word, bytes| untyped_word(word, bytes, module);
        if instructions.iter().any(|it| matches!(it.flow_control(), FlowControl::Call | FlowControl::IndirectCall)) {
            return Some(vec![change(RAX.to_string(), None, value(machine.registers.get(RAX)?, 8))]);
        }
        let (rsp, rbp) = (machine.registers.rsp(), machine.registers.get(RBP));
        let is_by_rbp = instructions.iter().any(|it| it.memory_base() == iced_x86::Register::RBP);
        let base = rbp.filter(|_| is_by_rbp).map_or((RSP, rsp), |rbp| (RBP, rbp));
        let writes = event.stores.since(self.step).iter().filter(|write| {
            event.bounds.contains(&write.range.start) && matches!(write.stamp.writer(), Writer::Instruction(_))
        });
        let words = writes.take(MAX_WORDS).filter_map(|write| {
            let bytes = Some(write.range.end - write.range.start).filter(|&bytes| bytes <= 8)?;
            let name = format!("[{}{:+}]", base.0, write.range.start.wrapping_sub(base.1) as i64);
            Some(change(name, None, value(machine.word(write.range.start)?, bytes)))
        });
        // That a push or a pop moves rsp goes without saying.
        let writes_register = |instruction: &&Instruction, register| {
            Effects::of(instruction).writes.contains(register)
                && !(register == RSP && instruction.is_stack_instruction())
        };
        let written = instructions.iter().flat_map(|instruction| Effects::of(instruction).writes.iter());
        let registers = BTreeSet::from_iter(written).into_iter().filter(|&it| it < RIP).filter_map(|register| {
            let writer = instructions.iter().rfind(|it| writes_register(it, register))?;
            let bytes = register_width(writer, register).into();
            let (before, after) = (self.registers.get(register), machine.registers.get(register)?);
            // A macro may have jumped over its write, or have put the old value back.
            (instructions.len() == 1 || before != Some(after)).then_some(())?;
            let is_of_stack = [RSP, RBP].contains(&register) && event.bounds.contains(&after);
            let after = if is_of_stack { Value::Pointer { address: after, target: None } } else { value(after, bytes) };
            let was_read = Effects::of(writer).reads.contains(register);
            Some(change(register.part(bytes), before.filter(|_| was_read).map(|word| value(word, bytes)), after))
        });
        Some(words.chain(registers).collect())
    }
}
