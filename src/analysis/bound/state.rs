//! Runs instructions on just the values that a bound needs: where rsp is, and where a function pointer came from.

use super::value::Value;
use crate::{
    binary::{
        FileAddr, Links,
        register::{ARGUMENTS, CALLEE_SAVED, R11, RAX, RBP, RCX, RSP, Register},
    },
    code::{Effects, Instruction, Mnemonic, RspChange},
};
use iced_x86::OpKind;

/// More slots than these are forgotten, which only makes a call's targets less exact.
const MAX_SLOTS: usize = 12;

/// What running instructions has shown of a function, on any path.
#[derive(Default)]
pub(super) struct Usage {
    /// From the CFA to the lowest rsp.
    pub frame: u64,
    /// From the CFA to the lowest byte that an instruction names.
    pub touched: u64,
    /// It lowers rsp by an amount that its code does not tell, or runs on another stack.
    pub is_dynamic: bool,
    /// The constant pointers that it lets out of sight, other than as arguments.
    pub escaped: Vec<Value>,
    /// The pointers that it stores in its frame, by offset.
    pub stored: Vec<(i64, Value)>,
    /// It replaces its own return address, as a retpoline does.
    pub redirects: bool,
}

impl Usage {
    pub fn escape(&mut self, value: Value) {
        if value.is_constant_pointer() && self.escaped.last() != Some(&value) {
            self.escaped.push(value);
        }
    }
}

/// What holds before an instruction.
#[derive(Clone, PartialEq)]
pub(super) struct State {
    /// That of rsp is not used.
    registers: [Value; 16],
    /// rsp, as an offset from the CFA, without any dynamic part. Where paths differ, it is the lowest.
    pub rsp: i64,
    /// rsp has been loaded with an unknown word, so the offset above means nothing.
    pub is_lost: bool,
    slots: Vec<(i64, Value)>,
    /// The lowest offset whose address has been taken. Any store or call may change what lies from there up.
    exposed: i64,
}

impl State {
    pub fn at_entry() -> Self {
        let mut state = Self { registers: [Value::ANY; 16], rsp: -8, is_lost: false, slots: Vec::new(), exposed: 0 };
        for (number, register) in (0..).zip(ARGUMENTS) {
            state.registers[register.index()] = Value::Parameter(number);
        }
        state
    }

    pub fn get(&self, register: Register) -> Value {
        match register {
            RSP if self.is_lost => Value::Computed,
            RSP => Value::Frame(self.rsp),
            _ => self.registers.get(register.index()).copied().unwrap_or(Value::ANY),
        }
    }

    pub fn set(&mut self, register: Register, value: Value, usage: &mut Usage) {
        match (register, value) {
            (RSP, Value::Frame(offset) | Value::Lowered(offset)) => {
                (self.rsp, self.is_lost) = (offset, false);
                usage.frame = usage.frame.max(offset.min(0).unsigned_abs());
                usage.is_dynamic |= matches!(value, Value::Lowered(_));
            }
            (RSP, _) => self.is_lost = true,
            _ => {
                if let (Value::Frame(offset) | Value::Lowered(offset), true) =
                    (value, register != RBP || self.rsp < -16)
                {
                    self.exposed = self.exposed.min(offset);
                }
                if let Some(held) = self.registers.get_mut(register.index()) {
                    *held = value;
                }
            }
        }
    }

    /// Keeps only what also holds in `other`, and says whether that changed anything.
    pub fn join(&mut self, other: &Self, usage: &mut Usage) -> bool {
        if self == other {
            return false;
        }
        let before = self.clone();
        for (ours, &theirs) in self.registers.iter_mut().zip(&other.registers).filter(|(ours, theirs)| ours != theirs) {
            usage.escape(*ours);
            usage.escape(theirs);
            *ours = ours.join(theirs);
        }
        self.slots.retain(|slot| other.slots.contains(slot));
        (self.rsp, self.exposed) = (self.rsp.min(other.rsp), self.exposed.min(other.exposed));
        self.is_lost |= other.is_lost;
        *self != before
    }

    /// What the argument registers hold.
    pub fn arguments(&self) -> [Value; 6] {
        ARGUMENTS.map(|register| self.get(register))
    }

    pub fn with_rsp(self, rsp: i64) -> Self {
        Self { rsp, ..self }
    }

    pub fn after_system_call(&mut self) {
        [RAX, RCX, R11].into_iter().for_each(|register| self.registers[register.index()] = Value::ANY);
        self.forget_exposed_slots();
    }

    pub fn after_call(&mut self) {
        let clobbered = (0..16).map(Register).filter(|register| !CALLEE_SAVED.contains(register));
        clobbered.for_each(|register| self.registers[register.index()] = Value::ANY);
        self.forget_exposed_slots();
    }

    /// Runs an instruction that is no branch.
    pub fn step(&mut self, instruction: &Instruction, links: &Links<'_>, usage: &mut Usage) {
        let change = RspChange::of(instruction);
        if let (Some(Value::Frame(offset)), false) = (self.memory(instruction, links), is_lea(instruction)) {
            usage.touched = usage.touched.max(offset.min(0).unsigned_abs());
        }
        match instruction.mnemonic() {
            Mnemonic::Nop | Mnemonic::Endbr64 | Mnemonic::Cmp | Mnemonic::Test => {}
            Mnemonic::Leave => {
                self.set(RSP, self.get(RBP).plus(8), usage);
                self.set(RBP, Value::ANY, usage);
            }
            Mnemonic::Push => {
                let value = self.operand(instruction, 0, links);
                self.move_rsp(change, usage);
                self.store(self.get(RSP), 8, value, usage);
            }
            Mnemonic::Enter => {
                self.move_rsp(change, usage);
                self.set(RBP, self.get(RSP).plus(instruction.immediate16().into()), usage);
            }
            _ if instruction.is_stack_instruction() => {
                self.move_rsp(change, usage);
                if let Some(it) = Effects::of(instruction).destination {
                    self.set(it, Value::ANY, usage);
                }
            }
            _ => match (self.result(instruction, links, usage), general(instruction.op0_register())) {
                (Some(value), Some(register)) => self.set(register, narrowed(value, instruction.op0_register()), usage),
                (Some(value), None) => {
                    let address = self.memory(instruction, links).unwrap_or(Value::Computed);
                    usage.redirects |= address == Value::Frame(-8) && instruction.mnemonic() == Mnemonic::Mov;
                    self.store(address, instruction.memory_size().size() as i64, value, usage);
                }
                (None, _) => self.step_unmodelled(instruction, links, usage),
            },
        }
    }

    fn move_rsp(&mut self, change: RspChange, usage: &mut Usage) {
        let RspChange::By(amount) = change else { return self.is_lost = true };
        usage.is_dynamic |= self.is_lost && amount < 0;
        self.set(RSP, self.get(RSP).plus(amount), usage);
    }

    /// What a move or a sum leaves in its first operand.
    fn result(&self, instruction: &Instruction, links: &Links<'_>, usage: &mut Usage) -> Option<Value> {
        let operand = |number| self.operand(instruction, number, links);
        let mnemonic = instruction.mnemonic();
        if mnemonic == Mnemonic::Mov {
            return Some(operand(1));
        }
        general(instruction.op0_register())?;
        if mnemonic == Mnemonic::Lea {
            usage.escape(general(instruction.memory_base()).map_or(Value::ANY, |base| self.get(base)));
            return self.memory(instruction, links);
        }
        let is_modelled = matches!(mnemonic, Mnemonic::Add | Mnemonic::Sub | Mnemonic::And | Mnemonic::Xor);
        let (old, source) = is_modelled.then(|| (operand(0), operand(1)))?;
        usage.escape(old);
        usage.escape(source);
        Some(match (mnemonic, old, source) {
            (Mnemonic::Xor, ..) if instruction.op0_register() == instruction.op1_register() => Value::Number(0),
            (Mnemonic::Add, ..) => old.sum(source),
            (Mnemonic::Sub, _, Value::Number(amount)) => old.plus(amount.wrapping_neg()),
            (Mnemonic::Sub, Value::Frame(offset) | Value::Lowered(offset), _) => Value::Lowered(offset),
            // rsp is always a multiple of 8, so at the worst, aligning it takes all but 8 bytes of the alignment.
            (Mnemonic::And, Value::Frame(_) | Value::Lowered(_), Value::Number(mask @ ..0)) => {
                old.plus(mask.saturating_add(8).min(0))
            }
            _ => Value::Computed,
        })
    }

    fn step_unmodelled(&mut self, instruction: &Instruction, links: &Links<'_>, usage: &mut Usage) {
        let effects = Effects::of(instruction);
        effects.reads.iter().for_each(|register| usage.escape(self.get(register)));
        let operands = [0, 1].map(|number| self.operand(instruction, number, links));
        usage.escape(operands[1]);
        if effects.stores {
            let address = self.memory(instruction, links).unwrap_or(Value::Computed);
            self.store(address, instruction.memory_size().size() as i64, Value::ANY, usage);
        }
        // These only pick or carry a word.
        let result = match instruction.mnemonic() {
            Mnemonic::Movq | Mnemonic::Vmovq | Mnemonic::Pextrq | Mnemonic::Vpextrq => Value::ANY,
            Mnemonic::Xchg | Mnemonic::Cmpxchg | Mnemonic::Lodsq => Value::ANY,
            _ if instruction.condition_code() != iced_x86::ConditionCode::None => operands[0].join(operands[1]),
            _ => Value::Computed,
        };
        for register in effects.writes.iter().filter(|register| !register.is_xmm()) {
            usage.escape(self.get(register));
            self.set(register, result, usage);
        }
    }

    /// The value of an operand.
    pub fn operand(&self, instruction: &Instruction, number: u32, links: &Links<'_>) -> Value {
        match instruction.op_kind(number) {
            OpKind::Register => {
                let register = instruction.op_register(number);
                general(register).map_or(Value::ANY, |whole| narrowed(self.get(whole), register))
            }
            OpKind::Memory if instruction.memory_size().size() < 8 => Value::Computed,
            OpKind::Memory => self.load(self.memory(instruction, links).unwrap_or(Value::Computed), links),
            _ => instruction.try_immediate(number).map_or(Value::Computed, |number| literal(number, links)),
        }
    }

    /// The address of the explicit memory operand, if there is one.
    fn memory(&self, instruction: &Instruction, links: &Links<'_>) -> Option<Value> {
        [instruction.op0_kind(), instruction.op1_kind(), instruction.op2_kind()]
            .contains(&OpKind::Memory)
            .then_some(())?;
        if let Some(address) = instruction.rip_relative_address() {
            return Some(Value::Address(address));
        }
        let displacement = instruction.memory_displacement64();
        let base = general(instruction.memory_base()).map(|base| self.get(base));
        let index = general(instruction.memory_index()).map(|index| self.get(index));
        let is_sum = instruction.memory_index_scale() == 1;
        Some(match (base, instruction.memory_index() != iced_x86::Register::None) {
            _ if matches!(instruction.segment_prefix(), iced_x86::Register::FS | iced_x86::Register::GS) => {
                Value::Computed
            }
            (None, false) => literal(displacement, links),
            (Some(base), false) => base.plus(displacement as i64),
            // The large code model finds each function as a sum of two constants.
            (Some(base), true) if is_sum && let Some(sum @ Value::Address(_)) = index.map(|index| base.sum(index)) => {
                sum.plus(displacement as i64)
            }
            (Some(Value::Address(start) | Value::Within(start)), true) => Value::Within(start),
            (Some(Value::Frame(offset)), true) => Value::Lowered(offset.saturating_add(displacement as i64)),
            (_, true) if is_sum && let Some(Value::Address(start)) = index => Value::Within(start),
            // A compiler folds a constant index into an absolute address, which may then lie in another array.
            (_, true) => Value::Computed,
        })
    }

    fn load(&self, address: Value, links: &Links<'_>) -> Value {
        match address {
            Value::Frame(offset) => self.slots.iter().find(|slot| slot.0 == offset).map_or(Value::ANY, |slot| slot.1),
            Value::Address(slot) if links.is_constant(slot) => links.at(slot).map_or(Value::ANY, Value::linked),
            Value::Within(start) if links.is_constant(start) => Value::Element(start),
            Value::Word { plus, .. } => Value::Word { field: Some(plus), plus: 0 },
            Value::Parameter(_) => Value::Word { field: Some(0), plus: 0 },
            _ => Value::ANY,
        }
    }

    fn store(&mut self, address: Value, bytes: i64, value: Value, usage: &mut Usage) {
        usage.escape(value);
        if let Value::Frame(offset) = value {
            self.exposed = self.exposed.min(offset);
        }
        match address {
            Value::Frame(start) => {
                self.slots.retain(|&(slot, _)| slot.saturating_add(8) <= start || start.saturating_add(bytes) <= slot);
                let is_field = |value| matches!(value, Value::Word { field: Some(_), plus: 0 });
                let is_known = value.is_constant_pointer() || matches!(value, Value::Parameter(_) | Value::Element(_));
                if bytes == 8 && (is_known || is_field(value)) {
                    usage.stored.extend(is_known.then_some((start, value)));
                    if self.slots.len() == MAX_SLOTS {
                        self.slots.remove(self.slots.iter().position(|slot| is_field(slot.1)).unwrap_or(0));
                    }
                    self.slots.push((start, value));
                }
            }
            // An index may also count down from the offset.
            Value::Lowered(_) => self.slots.clear(),
            _ => self.forget_exposed_slots(),
        }
    }

    fn forget_exposed_slots(&mut self) {
        let exposed = self.exposed;
        self.slots.retain(|&(slot, _)| slot.saturating_add(8) <= exposed);
    }
}

fn is_lea(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Lea
}

/// The general register that an operand is part of.
pub(super) fn general(operand: iced_x86::Register) -> Option<Register> {
    operand.is_gpr().then(|| Register::from_operand(operand))?
}

/// A number in an instruction. Only in a file with fixed addresses can it be one of those.
fn literal(number: u64, links: &Links<'_>) -> Value {
    let is_address = links.is_fixed && links.is_address(FileAddr(number));
    if is_address { Value::Address(FileAddr(number)) } else { Value::Number(number as i64) }
}

/// The part of `value` that fits in `register`.
fn narrowed(value: Value, register: iced_x86::Register) -> Value {
    match (register.size(), value) {
        (8, _) | (4, Value::Address(_)) => value,
        (4, Value::Number(number)) => Value::Number(number & 0xffff_ffff),
        _ => Value::Computed,
    }
}
