//! Runs instructions on symbolic values. The prologue and the facts at each instruction both come from here.

use super::{Code, Effects, Instruction, KnownCall, Mnemonic, RspChange};
use crate::binary::{
    Source,
    register::{self, CALLEE_SAVED, RBP, RCX, RDI, RDX, RSP, Register},
};
use iced_x86::OpKind;

/// Offsets are from the CFA. A realigned rsp has no fixed distance from that, so it counts from here instead.
pub const REALIGNED: i64 = -1 << 48;

/// Whether `offset` counts from the CFA, and not from [`REALIGNED`].
pub(super) fn is_from_cfa(offset: i64) -> bool {
    offset > REALIGNED / 2
}

/// What a register or a slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Symbolic {
    Unknown,
    Number(i64),
    /// Something that the caller has no part in, such as a global or its address.
    Static,
    /// The address at this offset in the frame.
    Frame(i64),
    /// So many low bytes of what a word held at the function's entry.
    Entry(Source, u8),
    /// The stack protector's word.
    Canary,
}

impl Symbolic {
    /// Its low `bytes` bytes.
    pub fn narrowed(self, bytes: usize) -> Self {
        match self {
            _ if bytes >= 8 => self,
            Self::Entry(source, known) => Self::Entry(source, known.min(bytes as u8)),
            Self::Number(number) => Self::Number(number & ((1 << (8 * bytes)) - 1)),
            Self::Static => self,
            _ => Self::Unknown,
        }
    }

    fn plus(self, amount: i64) -> Self {
        if let Self::Frame(offset) = self { Self::Frame(offset.wrapping_add(amount)) } else { Self::Unknown }
    }
}

/// Where a memory operand points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Address {
    Frame(i64),
    /// Somewhere in an array that starts at this offset in the frame.
    Indexed(i64),
    /// At an offset from a pointer that the function was given in this word.
    Behind(Source, i64),
    Static,
    Unknown,
}

/// A write to memory, other than a push.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Store {
    pub address: Address,
    pub bytes: i64,
    pub value: Symbolic,
}

/// What an instruction did, besides changing the [`State`].
pub(super) struct Outcome {
    pub effects: Effects,
    /// Its explicit memory operand, or else [`Address::Unknown`].
    pub operand: Address,
    pub store: Option<Store>,
}

/// The registers before an instruction.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct State([Symbolic; register::COUNT]);

/// What a slot of the function's own frame holds, if the caller of the interpreter keeps track.
pub(super) type Slots<'a> = &'a dyn Fn(i64) -> Symbolic;

impl State {
    pub fn at_entry() -> Self {
        let mut state =
            Self(std::array::from_fn(|number| Symbolic::Entry(Source::Register(Register(number as u8)), 8)));
        state.set(RSP, Symbolic::Frame(-8));
        state
    }

    pub fn get(&self, register: Register) -> Symbolic {
        self.0[register.index()]
    }

    pub fn set(&mut self, register: Register, value: Symbolic) {
        self.0[register.index()] = value;
    }

    /// Where in the frame `register` points, if it is known to.
    pub fn offset_in(&self, register: Register) -> Option<i64> {
        if let Symbolic::Frame(offset) = self.get(register) { Some(offset) } else { None }
    }

    /// Keeps only what also holds in `other`.
    pub fn join(&mut self, other: &Self) {
        for (ours, theirs) in self.0.iter_mut().zip(other.0) {
            if *ours != theirs {
                *ours = Symbolic::Unknown;
            }
        }
    }

    /// Runs the instruction of `code` at `index`.
    pub fn step(&mut self, code: &Code, index: usize, slots: Slots<'_>) -> Outcome {
        let instruction = &code.instructions[index];
        let (effects, operand) = (Effects::of(instruction), self.address(instruction));
        if instruction.mnemonic() == Mnemonic::Call {
            let store = (code.known_call(index) == Some(KnownCall::Fills)).then(|| self.fill(RDX, 1));
            let clobbered = (0..register::COUNT as u8).map(Register).filter(|r| *r != RSP && !CALLEE_SAVED.contains(r));
            clobbered.for_each(|register| self.set(register, Symbolic::Unknown));
            return Outcome { effects, operand, store };
        }
        let (value, bytes) = (self.result(instruction, operand, slots), instruction.memory_size().size() as i64);
        let is_fill = instruction.op0_kind() == OpKind::MemoryESRDI && instruction.has_rep_prefix();
        let store = match instruction.mnemonic() {
            _ if !effects.stores || instruction.is_stack_instruction() => None,
            _ if is_fill => Some(self.fill(RCX, bytes)),
            // Touching a page of a large frame assigns nothing.
            Mnemonic::Or if instruction.try_immediate(1).is_ok_and(|bits| bits == 0) => None,
            _ => Some(Store { address: operand, bytes, value: value.narrowed(bytes as usize) }),
        };
        let set_register = match (store, RspChange::of(instruction)) {
            (Some(Store { address: Address::Frame(start), bytes, .. }), _) if is_fill => {
                Some((RDI, Symbolic::Frame(start.saturating_add(bytes))))
            }
            (_, RspChange::By(amount)) => Some((RSP, self.get(RSP).plus(amount))),
            _ if instruction.mnemonic() == Mnemonic::Leave => Some((RSP, self.get(RBP).plus(8))),
            // A write of one or two bytes keeps the rest of the register.
            _ if instruction.op0_register().size() < 4 && matches!(value, Symbolic::Number(_)) => {
                effects.destination.map(|register| (register, Symbolic::Static))
            }
            _ if is_high_byte(instruction.op0_register()) => None,
            _ => effects.destination.map(|register| (register, value.narrowed(instruction.op0_register().size()))),
        };
        let entered = (instruction.mnemonic() == Mnemonic::Enter).then(|| (RBP, self.get(RSP).plus(-8)));
        effects.writes.iter().for_each(|register| self.set(register, Symbolic::Unknown));
        for (register, value) in set_register.into_iter().chain(entered) {
            self.set(register, value);
        }
        Outcome { effects, operand, store }
    }

    /// The value of one of an instruction's operands.
    pub fn operand(&self, instruction: &Instruction, number: u32, slots: Slots<'_>) -> Symbolic {
        const MAX_ARGUMENT_BYTES: i64 = 0x10000;
        let (register, bytes) = (instruction.op_register(number), instruction.memory_size().size());
        match instruction.op_kind(number) {
            OpKind::Register => Register::from_operand(register)
                .filter(|_| !is_high_byte(register))
                .map_or(Symbolic::Unknown, |whole| self.get(whole).narrowed(register.size())),
            OpKind::Memory if names_canary(instruction) => Symbolic::Canary,
            OpKind::Memory => match self.address(instruction) {
                Address::Frame(slot @ 0..MAX_ARGUMENT_BYTES) => {
                    Symbolic::Entry(Source::Stack(slot as i32 + 8), 8).narrowed(bytes)
                }
                Address::Frame(slot) => slots(slot).narrowed(bytes),
                Address::Static => Symbolic::Static,
                _ => Symbolic::Unknown,
            },
            _ => instruction.try_immediate(number).map_or(Symbolic::Unknown, |number| Symbolic::Number(number as i64)),
        }
    }

    fn address(&self, instruction: &Instruction) -> Address {
        if instruction.is_ip_rel_memory_operand() {
            return Address::Static;
        }
        let displacement = instruction.memory_displacement64() as i64;
        let is_indexed = instruction.memory_index() != iced_x86::Register::None;
        match Register::from_operand(instruction.memory_base()).map(|base| self.get(base)) {
            Some(Symbolic::Frame(base)) if is_indexed => Address::Indexed(base.wrapping_add(displacement)),
            Some(Symbolic::Frame(base)) => Address::Frame(base.wrapping_add(displacement)),
            Some(Symbolic::Entry(pointer, 8)) if !is_indexed => Address::Behind(pointer, displacement),
            _ => Address::Unknown,
        }
    }

    /// The store of `count` units of `unit` bytes where rdi points.
    fn fill(&self, count: Register, unit: i64) -> Store {
        let (address, bytes) = match (self.get(RDI), self.get(count)) {
            (Symbolic::Frame(start), Symbolic::Number(count)) => (Address::Frame(start), count.saturating_mul(unit)),
            _ => (Address::Unknown, 0),
        };
        Store { address, bytes, value: Symbolic::Unknown }
    }

    /// What an instruction leaves in its first operand.
    fn result(&self, instruction: &Instruction, address: Address, slots: Slots<'_>) -> Symbolic {
        use Mnemonic::*;
        if instruction.op_count() != 2 {
            return Symbolic::Unknown;
        }
        let [old, source] = [0, 1].map(|number| self.operand(instruction, number, slots));
        let (to, from) = (instruction.op0_register(), instruction.op1_register());
        match (instruction.mnemonic(), old, source) {
            (Movsx | Movsxd, _, Symbolic::Number(_)) => Symbolic::Static,
            (Mov | Movzx | Movsx | Movsxd | Movd | Movq | Movss | Movsd | Movaps | Movapd | Movups, ..) => source,
            (Vmovd | Vmovq | Vmovss | Vmovsd | Vmovaps | Vmovapd | Vmovups, ..) => source,
            (Xor | Xorps | Xorpd | Pxor, ..) if to == from => Symbolic::Number(0),
            (Lea, ..) => match address {
                Address::Frame(offset) => Symbolic::Frame(offset),
                Address::Static => Symbolic::Static,
                _ => Symbolic::Unknown,
            },
            (Add, _, Symbolic::Number(amount)) => old.plus(amount),
            (Sub, _, Symbolic::Number(amount)) => old.plus(amount.wrapping_neg()),
            (And, Symbolic::Frame(offset), _) if to == iced_x86::Register::RSP && is_from_cfa(offset) => {
                Symbolic::Frame(REALIGNED)
            }
            // Compilers clear the upper bits of a `bool`.
            (And, Symbolic::Entry(..) | Symbolic::Static, Symbolic::Number(1)) => old.narrowed(1),
            (And, Symbolic::Number(number), Symbolic::Number(mask)) => Symbolic::Number(number & mask),
            _ => Symbolic::Unknown,
        }
    }
}

fn is_high_byte(register: iced_x86::Register) -> bool {
    use iced_x86::Register::{AH, BH, CH, DH};
    [AH, BH, CH, DH].contains(&register)
}

/// Whether its memory operand is the thread's copy of the stack protector's word.
fn names_canary(instruction: &Instruction) -> bool {
    instruction.segment_prefix() == iced_x86::Register::FS && instruction.memory_displacement64() == 0x28
}
