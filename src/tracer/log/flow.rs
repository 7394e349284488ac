//! How an instruction's copy runs in the cache, and where control goes after it.

use super::operands::{general, operand_of};
use crate::{
    binary::register::{RCX, RSP, Register},
    process::RawRegisters,
    run::{Operand, holds},
};
use iced_x86::{Code, FlowControl, Instruction, InstructionInfo};

/// What takes an instruction's place in the cache, apart from its change of control.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// The instruction itself.
    Copy,
    /// A call's push of the program's own return address.
    Push,
    /// What `ret` and `loop` do to a register.
    Add(Register, i32),
    Nothing,
}

/// When a branch is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    /// The x86 condition with this code holds.
    Flags(u8),
    /// rcx is 0, or ecx if it is `narrow`.
    CountIsZero { narrow: bool },
    /// rcx is not 0, and any condition with this code holds.
    Loop(Option<u8>),
}

/// Where an indirect branch finds its target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Register(Register),
    Memory(Operand),
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Next,
    Direct(u64),
    Conditional(Condition, u64),
    Indirect(Target),
    /// It enters the kernel, and does so from its own address.
    Kernel,
    /// The log cannot follow it.
    Unsupported,
}

impl Condition {
    pub fn holds(self, registers: &RawRegisters) -> bool {
        match self {
            Self::Flags(code) => holds(code, registers.eflags),
            Self::CountIsZero { narrow: true } => registers.rcx as u32 == 0,
            Self::CountIsZero { narrow: false } => registers.rcx == 0,
            Self::Loop(code) => registers.rcx != 0 && code.is_none_or(|code| holds(code, registers.eflags)),
        }
    }
}

pub fn control(instruction: &Instruction, info: &InstructionInfo) -> (Action, Flow) {
    let (target, condition) = (instruction.near_branch64(), (instruction.condition_code() as u8).checked_sub(1));
    let indirect = || match (general(instruction.op0_register()), info.used_memory().first()) {
        (Some(register), _) => Flow::Indirect(Target::Register(register)),
        (_, Some(memory)) => Flow::Indirect(Target::Memory(operand_of(memory))),
        _ => Flow::Unsupported,
    };
    match (instruction.code(), condition) {
        (Code::Call_rel32_64, _) => (Action::Push, Flow::Direct(target)),
        (Code::Call_rm64, _) => (Action::Push, indirect()),
        (Code::Jmp_rel8_64 | Code::Jmp_rel32_64, _) => (Action::Nothing, Flow::Direct(target)),
        (Code::Jmp_rm64, _) => (Action::Nothing, indirect()),
        (Code::Retnq | Code::Retnq_imm16, _) => (Action::Add(RSP, instruction.stack_pointer_increment()), indirect()),
        (code @ (Code::Jrcxz_rel8_64 | Code::Jecxz_rel8_64), _) => {
            (Action::Nothing, Flow::Conditional(Condition::CountIsZero { narrow: code == Code::Jecxz_rel8_64 }, target))
        }
        (Code::Loop_rel8_64_RCX | Code::Loope_rel8_64_RCX | Code::Loopne_rel8_64_RCX, _) => {
            (Action::Add(RCX, -1), Flow::Conditional(Condition::Loop(condition), target))
        }
        (_, Some(condition)) if instruction.is_jcc_short_or_near() => {
            (Action::Nothing, Flow::Conditional(Condition::Flags(condition), target))
        }
        (Code::Syscall | Code::Int3 | Code::Int1 | Code::Int_imm8, _) => (Action::Nothing, Flow::Kernel),
        (Code::INVALID, _) => (Action::Nothing, Flow::Unsupported),
        _ if matches!(instruction.flow_control(), FlowControl::Next | FlowControl::Exception) => {
            (Action::Copy, Flow::Next)
        }
        _ => (Action::Nothing, Flow::Unsupported),
    }
}
