//! Runs a function's opening instructions symbolically, to learn what frame they build.

use super::{FlowControl, Instruction, Mnemonic, names_canary};
use crate::binary::{
    Function, Image, Source,
    register::{self, RAX, RBP, RSP, Register},
};
use iced_x86::{InstructionInfoFactory, OpAccess, OpKind};

/// What a function has done by the time that its frame is complete. Offsets are from the CFA.
#[derive(Clone, Debug)]
pub struct Prologue {
    /// The first instruction after the prologue. It is the entry if the function builds no frame up front.
    pub end: u64,
    /// Where rsp is then, unless the frame is realigned.
    pub rsp: Option<i64>,
    /// Where rbp is then, if it is the frame pointer.
    pub rbp: Option<i64>,
    /// Where the stack protector keeps its word.
    pub canary: Option<i64>,
    spills: Vec<Spill>,
}

/// The first store to a slot.
#[derive(Clone, Copy, Debug)]
struct Spill {
    slot: i64,
    bytes: u8,
    content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    Unknown,
    /// So many low bytes of what a word held at the function's entry.
    Entry(Source, u8),
    /// The CFA plus an offset.
    Frame(i64),
    Canary,
    /// The same in every call, and this number if the instruction states it.
    Constant(Option<u64>),
}

impl Content {
    fn narrowed(self, bytes: usize) -> Self {
        match self {
            Self::Entry(source, known) => Self::Entry(source, known.min(bytes as u8)),
            Self::Constant(_) => self,
            _ if bytes < 8 => Self::Unknown,
            _ => self,
        }
    }
}

struct Machine {
    registers: [Content; register::COUNT],
    spills: Vec<Spill>,
    stored: Vec<Source>,
    /// A variable has been stored, so any more room is for a call's arguments.
    in_body: bool,
}

impl Prologue {
    /// Follows `function` from its entry to its first call or real branch.
    pub fn of(function: &Function, image: &Image) -> Self {
        const LONGEST: usize = 128;
        let registers = std::array::from_fn(|number| Content::Entry(Source::Register(Register(number as u8)), 8));
        let mut machine = Machine { registers, spills: Vec::new(), stored: Vec::new(), in_body: false };
        machine.registers[RSP.index()] = Content::Frame(-8);
        let mut prologue = Self { end: function.entry, rsp: Some(-8), rbp: None, canary: None, spills: Vec::new() };
        let mut info = InstructionInfoFactory::new();
        let mut previous = Instruction::default();
        for instruction in image.instructions(&function.ranges[0]).take(LONGEST) {
            let builds = match instruction.flow_control() {
                FlowControl::Next => machine.step(&instruction, &mut info),
                FlowControl::ConditionalBranch if machine.passes_branch(&previous) => false,
                _ => break,
            };
            if builds {
                prologue.end = instruction.next_ip();
                [prologue.rsp, prologue.rbp] = [RSP, RBP].map(|register| machine.offset_in(register));
            }
            previous = instruction;
        }
        prologue.canary = machine.spills.iter().find(|spill| spill.content == Content::Canary).map(|spill| spill.slot);
        prologue.spills = machine.spills;
        prologue
    }

    /// Whether the prologue stores to the byte at `slot`.
    pub(in crate::binary) fn stores_to(&self, slot: i64) -> bool {
        self.spills.iter().any(|spill| spill.slot == slot)
    }

    /// Whether the first store to `slot` is of a constant, and which if it fills `size` bytes with a known number.
    pub(in crate::binary) fn constant(&self, slot: i64, size: u64) -> Option<Option<u64>> {
        let first = self.spills.iter().find(|spill| spill.slot == slot)?;
        let Content::Constant(number) = first.content else { return None };
        Some(number.filter(|_| u64::from(first.bytes) == size && size <= 8))
    }

    /// The words at entry that the prologue copies into `size` bytes at `slot`, if it copies any.
    pub(in crate::binary) fn origin(&self, slot: i64, size: u64) -> Option<Vec<(Option<Source>, u8)>> {
        let (mut pieces, mut at, end) = (Vec::new(), slot, slot.checked_add_unsigned(size)?);
        while at < end {
            let piece = match self.spills.iter().find(|spill| spill.slot == at).map(|spill| spill.content) {
                Some(Content::Entry(source, bytes)) if i64::from(bytes) <= end - at => (Some(source), bytes),
                _ => (None, 1),
            };
            at += i64::from(piece.1);
            pieces.push(piece);
        }
        pieces.iter().any(|(source, _)| source.is_some()).then_some(pieces)
    }
}

impl Machine {
    fn offset_in(&self, register: Register) -> Option<i64> {
        if let Content::Frame(offset) = self.registers[register.index()] { Some(offset) } else { None }
    }

    fn slot(&self, instruction: &Instruction) -> Option<i64> {
        let base = Register::from_operand(instruction.memory_base())
            .filter(|_| instruction.memory_index() == iced_x86::Register::None)?;
        Some(self.offset_in(base)?.wrapping_add(instruction.memory_displacement64() as i64))
    }

    fn read(&self, instruction: &Instruction, operand: u32) -> Content {
        use iced_x86::Register::{AH, BH, CH, DH};
        let (register, bytes) = (instruction.op_register(operand), instruction.memory_size().size());
        match instruction.op_kind(operand) {
            OpKind::Register if ![AH, BH, CH, DH].contains(&register) => Register::from_operand(register)
                .map_or(Content::Unknown, |whole| self.registers[whole.index()].narrowed(register.size())),
            OpKind::Memory if names_canary(instruction) => Content::Canary,
            OpKind::Memory if instruction.is_ip_rel_memory_operand() => Content::Constant(None),
            OpKind::Memory => match self.slot(instruction) {
                Some(slot @ 0..0x10000) => Content::Entry(Source::Stack(slot as i32 + 8), 8).narrowed(bytes),
                Some(slot) => self
                    .spills
                    .iter()
                    .rfind(|spill| spill.slot == slot)
                    .map_or(Content::Unknown, |spill| spill.content.narrowed(bytes)),
                None => Content::Unknown,
            },
            _ => instruction.try_immediate(operand).map_or(Content::Unknown, |number| Content::Constant(Some(number))),
        }
    }

    /// Whether the branch after `compare` belongs to the prologue.
    fn passes_branch(&mut self, compare: &Instruction) -> bool {
        let [left, right] = [0, 1].map(|operand| Register::from_operand(compare.op_register(operand)));
        match (compare.mnemonic(), left, right) {
            // A variadic function skips saving the vector registers if al is 0.
            (Mnemonic::Test, Some(RAX), Some(RAX)) => {
                self.registers[RAX.index()] == Content::Entry(Source::Register(RAX), 8)
            }
            // A large frame is touched page by page, until rsp reaches a bound.
            (Mnemonic::Cmp, Some(RSP), Some(bound)) => {
                self.registers[RSP.index()] = self.registers[bound.index()];
                true
            }
            _ => false,
        }
    }

    /// Notes a store, and says whether it is the first of an argument, a saved register or the canary.
    fn store(&mut self, slot: Option<i64>, bytes: usize, content: Content) -> bool {
        if let Some(slot) = slot {
            let overlaps = |spill: &Spill| {
                spill.slot < slot.saturating_add(bytes as i64) && slot < spill.slot.saturating_add(spill.bytes.into())
            };
            // A slot that is filled twice holds no argument for certain.
            let content = if self.spills.iter().any(overlaps) { Content::Unknown } else { content.narrowed(bytes) };
            self.spills.push(Spill { slot, bytes: bytes as u8, content });
        }
        match content {
            Content::Entry(source, _) if !self.stored.contains(&source) => {
                self.stored.push(source);
                true
            }
            _ => content == Content::Canary,
        }
    }

    /// Runs one instruction, and says whether it is part of building the frame.
    fn step(&mut self, instruction: &Instruction, info: &mut InstructionInfoFactory) -> bool {
        use Mnemonic::*;
        let destination = (instruction.op0_kind() == OpKind::Register)
            .then(|| Register::from_operand(instruction.op0_register()))
            .flatten();
        let moved = |by: i64| {
            destination
                .and_then(|register| self.offset_in(register))
                .map_or(Content::Unknown, |offset| Content::Frame(offset.wrapping_add(by)))
        };
        let immediate =
            instruction.try_immediate(1).ok().filter(|_| instruction.op_count() == 2).map(|value| value as i64);
        let content = match (instruction.mnemonic(), immediate) {
            (Endbr64, _) => return true,
            (Push, _) => {
                let (content, slot) = (self.read(instruction, 0), self.offset_in(RSP).map(|rsp| rsp.wrapping_sub(8)));
                self.registers[RSP.index()] = slot.map_or(Content::Unknown, Content::Frame);
                return self.store(slot, 8, content);
            }
            (
                Mov | Movzx | Movsx | Movsxd | Movss | Movsd | Movd | Movq | Movaps | Movapd | Movups | Vmovss | Vmovsd
                | Vmovaps,
                _,
            ) if instruction.op_count() == 2 => self.read(instruction, 1),
            (Lea, _) if instruction.is_ip_rel_memory_operand() => Content::Constant(None),
            (Xor | Xorps | Xorpd | Pxor, _)
                if destination.is_some() && instruction.op0_register() == instruction.op1_register() =>
            {
                Content::Constant(Some(0))
            }
            (Lea, _) => self.slot(instruction).map_or(Content::Unknown, Content::Frame),
            (Add, Some(amount)) => moved(amount),
            (Sub, Some(amount)) => moved(amount.wrapping_neg()),
            // Compilers clear the upper bits of a `bool`.
            (And, Some(1)) => self.read(instruction, 0).narrowed(1),
            _ => Content::Unknown,
        };
        let before = self.offset_in(RSP);
        for used in info.info(instruction).used_registers() {
            if let Some(register) = Register::from_operand(used.register())
                .filter(|_| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead))
            {
                self.registers[register.index()] =
                    if Some(register) == destination { content } else { Content::Unknown };
            }
        }
        match destination {
            Some(RSP) => match (instruction.mnemonic(), before, self.offset_in(RSP)) {
                (And, ..) => true,
                (_, Some(before), Some(after)) => after < before && !self.in_body,
                (mnemonic, ..) => mnemonic == Sub && immediate.is_some(),
            },
            Some(RBP) => matches!(content, Content::Frame(_)) && instruction.mnemonic() == Mov,
            None if instruction.op0_kind() == OpKind::Memory && !matches!(instruction.mnemonic(), Cmp | Test | Nop) => {
                // In a realigned frame, slots have no fixed offset from the CFA.
                let realigned =
                    before.is_none() && matches!(Register::from_operand(instruction.memory_base()), Some(RSP | RBP));
                let slot = self.slot(instruction);
                self.in_body |= instruction.mnemonic() == Mov && immediate != Some(0) && slot.is_some();
                (slot.is_some() || realigned) && self.store(slot, instruction.memory_size().size(), content)
            }
            _ => false,
        }
    }
}
