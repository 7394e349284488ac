//! Inline assembly, which its compiler knows nothing of. It is found by reading the code, so the rest costs nothing.

use super::{AssemblyMistake, Slot, caller::slots_around, dataflow::Access};
use crate::{
    analysis::findings::{At, Findings, Place, Rule},
    binary::{FileAddr, Function, Image, register::RSP},
    code::{self, Code, Effects, Instruction, Mnemonic, RspChange},
    run::{Event, Machine, Stamp, Writer},
};
use iced_x86::Register::{RBP, RSP as STACK_POINTER};

/// An instruction of a compiled function that may be a mistake.
#[derive(Clone, Copy)]
pub enum Suspect {
    /// It writes so many bytes at this offset from rsp, in a function that keeps locals below rsp.
    Store(i64, u64),
    /// It sets the direction flag, and nothing clears that before the call or the `ret` at this address.
    Direction(FileAddr),
    /// It is a `ret` of the program's first function.
    Return,
}

/// The suspects among the instructions of a compiled `function`.
pub fn suspects(image: &Image, function: &Function) -> Vec<(FileAddr, Suspect)> {
    let (mut depth, mut frame_pointer, mut has_red_zone, mut is_doubtful) = (0, None, false, false);
    // Nearly every function is cleared by this one pass, which takes its instructions to run in order.
    for instruction in function.ranges.iter().flat_map(|range| image.instructions(range)) {
        let displacement = instruction.memory_displacement64() as i64;
        has_red_zone |= match instruction.memory_base() {
            // gcc makes room for an argument with a `lea`.
            STACK_POINTER => displacement < 0 && instruction.op0_register() != STACK_POINTER,
            RBP => frame_pointer.is_some_and(|at: i64| at.saturating_add(displacement) < depth),
            _ => false,
        };
        if instruction.op0_register() == RBP && instruction.op1_register() == STACK_POINTER {
            frame_pointer = Some(depth);
        }
        let lowers = matches!(RspChange::of(&instruction), RspChange::By(..0));
        if let (RspChange::By(bytes @ ..0), false) = (RspChange::of(&instruction), has_red_zone) {
            depth = depth.saturating_add(bytes);
        }
        is_doubtful |=
            has_red_zone && (lowers || code::is_call(&instruction)) || instruction.mnemonic() == Mnemonic::Std;
    }
    let is_first = function.entry == image.entry;
    if !function.own || !is_doubtful && !is_first {
        return Vec::new();
    }
    let code = Code::of(function, image);
    let suspect = |(index, instruction): (usize, &Instruction)| {
        let suspect = match instruction.mnemonic() {
            Mnemonic::Ret if is_first => Suspect::Return,
            Mnemonic::Std => Suspect::Direction(left_set_at(&code, index)?),
            _ => store(&code, instruction).filter(|_| has_red_zone)?,
        };
        Some((instruction.ip(), suspect))
    };
    code.instructions.iter().enumerate().filter_map(suspect).collect()
}

/// A push, a call, or a store through an rsp that has been lowered since the prologue.
fn store(code: &Code, instruction: &Instruction) -> Option<Suspect> {
    if instruction.is_stack_instruction() {
        return (instruction.stack_pointer_increment() < 0).then_some(Suspect::Store(-8, 8));
    }
    let (access, rsp) = (Access::of(instruction), code.facts_at(instruction.ip())?.offset_in(RSP)?);
    let is_lowered = rsp < code.prologue().rsp? && instruction.ip() >= code.prologue().end;
    (is_lowered && access.base == Some(RSP) && access.index.is_none() && Effects::of(instruction).stores)
        .then_some(Suspect::Store(access.displacement, access.bytes.into()))
}

/// The first call or `ret` after the `std` at `index`, unless some path clears the flag.
fn left_set_at(code: &Code, index: usize) -> Option<FileAddr> {
    let (mut exit, mut is_cleared) = (None, false);
    code.walk(index, |index| {
        let instruction = &code.instructions[index];
        is_cleared |= matches!(instruction.mnemonic(), Mnemonic::Cld | Mnemonic::Popfq);
        let leaves = instruction.mnemonic() == Mnemonic::Ret || code.leaves(instruction);
        exit = exit.or(leaves.then(|| instruction.ip()));
        !leaves
    });
    exit.filter(|_| !is_cleared)
}

impl Suspect {
    /// Reports it, if it is a mistake this time. `is_suspect` tells the function's other suspects.
    pub fn check(
        self,
        event: &Event<'_>,
        machine: &Machine,
        findings: &mut Findings,
        is_suspect: impl Fn(At) -> bool,
    ) -> Option<()> {
        let (top, rsp, at) = (event.stack.top()?, machine.registers.rsp(), At::new(event, machine.registers.pc()));
        let routine = &event.program[top.routine];
        let mut report =
            |rule, mistake: &dyn Fn() -> AssemblyMistake| findings.report(event, at, rule, || mistake().into());
        match self {
            Self::Store(offset, bytes) => {
                let start = rsp.wrapping_add_signed(offset);
                let is_local = |write: &Stamp| {
                    let writer = event.program.address_of(write.writer()).filter(|&pc| routine.contains(pc));
                    write.step > top.entered_at
                        && matches!(write.writer(), Writer::Instruction(_))
                        && writer.is_some_and(|pc| !is_suspect(At { pc, ..at }))
                };
                let hit = machine.writes(start..start.saturating_add(bytes)).position(|write| is_local(&write))?;
                report(Rule::RedZone, &|| {
                    let slots = slots_around(event, start + hit as u64, start + hit as u64).into_iter();
                    let variable = slots.filter(|(range, _)| range.contains(&0)).find_map(|(_, slot)| match slot {
                        Slot::Variable(name) => Some(name),
                        _ => None,
                    });
                    AssemblyMistake::OverRedZone { variable }
                });
            }
            Self::Direction(exit) => {
                let until = routine.to_runtime(exit)?;
                report(Rule::DirectionFlag, &|| AssemblyMistake::DirectionFlag {
                    until: Place::of(event.modules, until),
                });
            }
            Self::Return if top.return_address.is_null() => {
                report(Rule::ReturnFromStart, &|| AssemblyMistake::ReturnFromStart);
            }
            Self::Return => {}
        }
        Some(())
    }
}
