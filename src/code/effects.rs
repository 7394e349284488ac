//! What one instruction reads, writes and does to rsp.

use super::{Mnemonic, is_call};
use crate::binary::register::Register;
use iced_x86::{Instruction, InstructionInfoFactory, OpAccess, OpKind};
use std::cell::RefCell;

/// A set of general and xmm registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(u64);

impl RegisterSet {
    /// Whether `register` is in the set.
    pub fn contains(self, register: Register) -> bool {
        self.0 >> register.0 & 1 == 1
    }

    /// The registers, by their DWARF numbers.
    pub fn iter(mut self) -> impl Iterator<Item = Register> {
        std::iter::from_fn(move || {
            let lowest = (self.0 != 0).then(|| self.0.trailing_zeros())?;
            self.0 ^= 1 << lowest;
            Some(Register(lowest as u8))
        })
    }

    /// Whether it has no register.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Those that are not in `other`.
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Those that are in either.
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn insert(&mut self, register: Register) {
        self.0 |= 1 << register.0;
    }
}

impl FromIterator<Register> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        Self(registers.into_iter().fold(0, |bits, register| bits | 1 << register.0))
    }
}

/// What an instruction itself touches, implicit operands included. What a callee does is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// The registers whose values it uses, in an address or otherwise.
    pub reads: RegisterSet,
    /// The registers that it may change, even in part.
    pub writes: RegisterSet,
    /// The register that it names first and writes.
    pub destination: Option<Register>,
    /// It may read memory.
    pub loads: bool,
    /// It may write memory.
    pub stores: bool,
}

/// Whether an operand with this access may be read.
pub fn reads(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

/// Whether an operand with this access may be written.
pub fn writes(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

impl Effects {
    /// The effects of `instruction`.
    pub fn of(instruction: &Instruction) -> Self {
        // A new factory allocates.
        thread_local!(static FACTORY: RefCell<InstructionInfoFactory> = RefCell::new(InstructionInfoFactory::new()));
        FACTORY.with_borrow_mut(|factory| {
            let info = factory.info(instruction);
            let names_destination = instruction.op0_kind() == OpKind::Register && writes(info.op0_access());
            let mut effects = Self {
                destination: Register::from_operand(instruction.op0_register()).filter(|_| names_destination),
                loads: info.used_memory().iter().any(|used| reads(used.access())),
                stores: info.used_memory().iter().any(|used| writes(used.access())),
                ..Self::default()
            };
            for used in info.used_registers() {
                let Some(register) = Register::from_operand(used.register()) else { continue };
                if writes(used.access()) {
                    effects.writes.insert(register);
                }
                if reads(used.access()) && !(writes(used.access()) && replaces_scalar(instruction)) {
                    effects.reads.insert(register);
                }
            }
            effects
        })
    }
}

/// A scalar move or conversion keeps the upper half of its xmm destination, which is no use of the old value.
fn replaces_scalar(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    instruction.op0_register().is_xmm()
        && instruction.op1_register() != instruction.op0_register()
        && matches!(instruction.mnemonic(), Movsd | Movss | Cvtsi2sd | Cvtsi2ss | Cvtss2sd | Cvtsd2ss | Sqrtsd | Sqrtss)
}

/// What an instruction has done to rsp by the time that the next one of its function runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RspChange {
    /// Nothing. A call counts here, since its callee pops what it pushes.
    None,
    /// It adds this much.
    By(i64),
    /// It adds, subtracts or masks off an amount that is known only at run time.
    Computed,
    /// It sets rsp from the frame pointer.
    FromRbp,
    /// It sets rsp from another register or from memory.
    Loaded,
}

impl RspChange {
    /// The change that `instruction` makes. This is much cheaper than [`Effects::of`].
    pub fn of(instruction: &Instruction) -> Self {
        use iced_x86::Register::{RBP, RSP};
        let immediate = || instruction.try_immediate(1).ok().map(|amount| amount as i64);
        match instruction.mnemonic() {
            Mnemonic::Leave => Self::FromRbp,
            Mnemonic::Pop if instruction.op0_register() == RSP => Self::Loaded,
            Mnemonic::Xchg if instruction.op1_register() == RSP => Self::Loaded,
            _ if is_call(instruction) => Self::None,
            _ if instruction.is_stack_instruction() => Self::By(instruction.stack_pointer_increment().into()),
            _ if instruction.op0_register() != RSP => Self::None,
            Mnemonic::Cmp | Mnemonic::Test => Self::None,
            Mnemonic::Add => immediate().map_or(Self::Computed, Self::By),
            Mnemonic::Sub => immediate().map_or(Self::Computed, |amount| Self::By(amount.wrapping_neg())),
            Mnemonic::Lea if instruction.memory_index() != iced_x86::Register::None => Self::Computed,
            Mnemonic::Lea if instruction.memory_base() == RSP => Self::By(instruction.memory_displacement64() as i64),
            Mnemonic::Lea if instruction.memory_base() == RBP => Self::FromRbp,
            Mnemonic::Mov if instruction.op1_register() == RBP => Self::FromRbp,
            Mnemonic::Mov | Mnemonic::Lea | Mnemonic::Xchg => Self::Loaded,
            _ => Self::Computed,
        }
    }

    /// Whether rsp can be lower afterwards than it has been.
    pub fn may_lower(self) -> bool {
        matches!(self, Self::By(..0) | Self::Computed | Self::Loaded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        binary::register::{RAX, RCX, RDI, RDX, XMM0},
        code::{bytes::*, decode},
    };

    fn one(bytes: &[u8]) -> Instruction {
        decode(bytes, 0).next().unwrap()
    }

    #[test]
    fn implicit_operands_count() {
        let fill = Effects::of(&one(&[0xf3, 0x48, 0xab])); // rep stosq
        assert_eq!(Vec::from_iter(fill.reads.iter()), [RAX, RCX, RDI]);
        assert_eq!(Vec::from_iter(fill.writes.iter()), [RCX, RDI]);
        assert_eq!((fill.loads, fill.stores, fill.destination), (false, true, None));
    }

    #[test]
    fn overwriting_is_not_reading() {
        let clear = Effects::of(&one(&[0x31, 0xd2])); // xor %edx,%edx
        assert_eq!((clear.reads, clear.destination), (RegisterSet::default(), Some(RDX)));
        let convert = Effects::of(&one(&[0xf2, 0x0f, 0x2a, 0xc7])); // cvtsi2sd %edi,%xmm0
        assert_eq!((Vec::from_iter(convert.reads.iter()), convert.destination), (vec![RDI], Some(XMM0)));
    }

    #[test]
    fn changes_of_rsp() {
        let cases: [(&[u8], _); 8] = [
            (PUSH_RAX, RspChange::By(-8)),
            (ADD_16_RSP, RspChange::By(16)),
            (CALL_AWAY, RspChange::None),
            (MOV_RSP_RBP, RspChange::None),
            (LEAVE, RspChange::FromRbp),
            (&[0x48, 0x8d, 0x64, 0x24, 0x80], RspChange::By(-128)), // lea -128(%rsp),%rsp
            (&[0x48, 0x29, 0xc4], RspChange::Computed),             // sub %rax,%rsp
            (&[0x48, 0x8b, 0x27], RspChange::Loaded),               // mov (%rdi),%rsp
        ];
        for (bytes, change) in cases {
            assert_eq!(RspChange::of(&one(bytes)), change, "{bytes:x?}");
        }
    }
}
