//! An instruction as a step: its text, its phase of the call, and the word that it pushes or pops.

use crate::{
    binary::{
        Function, Modules, RuntimeAddr,
        register::{RBP, Register},
    },
    code::{CallPhase, Code, FunctionPart, Instruction, Mnemonic, Syntax},
    run::Machine,
    unwind::Memory,
};
use iced_x86::OpKind;
use rustc_hash::FxHashMap;
use std::{ops::Range, rc::Rc};

/// An instruction of a function.
#[derive(Clone, Debug)]
pub struct Listed {
    /// As its file has it, at the file's address.
    pub instruction: Instruction,
    /// Its distance from the function's entry.
    pub offset: i64,
    /// Such as `push %rbp`.
    pub text: String,
    /// Its phase of the call.
    pub phase: CallPhase,
    /// Where in its function it is.
    pub part: FunctionPart,
}

/// A word that goes on or comes off the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// It goes on.
    pub push: bool,
    /// None if it comes from memory that was not read.
    pub word: Option<u64>,
}

impl Listed {
    /// Whether it is a `call` or a `ret`.
    pub fn moves_return_address(&self) -> bool {
        matches!(self.instruction.mnemonic(), Mnemonic::Call | Mnemonic::Ret)
    }

    /// The address that its first operand names, unless that is thread-local.
    fn first_operand(&self, machine: &Machine) -> Option<u64> {
        (self.instruction.op0_kind() == OpKind::Memory).then(|| self.memory_operand(machine))?
    }

    /// The same for whichever operand is in memory.
    pub fn memory_operand(&self, machine: &Machine) -> Option<u64> {
        let instruction = &self.instruction;
        let number = instruction.op_kinds().position(|kind| kind == OpKind::Memory)?;
        let address = instruction.virtual_address(number as u32, 0, |operand, _, _| {
            let is_flat = operand.is_segment_register() && operand < iced_x86::Register::FS;
            if is_flat { Some(0) } else { machine.registers.get(Register::from_operand(operand)?) }
        })?;
        match instruction.rip_relative_address() {
            Some(in_file) => Some(machine.modules.at(machine.registers.pc())?.to_runtime(in_file).0),
            None => Some(address),
        }
    }

    /// What it divides by, if it is an integer division that `machine` is about to run.
    pub fn divisor(&self, machine: &Machine) -> Option<u64> {
        let instruction =
            Some(&self.instruction).filter(|it| matches!(it.mnemonic(), Mnemonic::Div | Mnemonic::Idiv))?;
        let (word, bytes) = match Register::from_operand(instruction.op0_register()) {
            Some(register) => (machine.registers.get(register)?, instruction.op0_register().size()),
            None => (machine.word(self.first_operand(machine)?)?, instruction.memory_size().size()),
        };
        Some(word & u64::MAX >> (64 - 8 * bytes.clamp(1, 8)))
    }

    /// The word that it will copy from a register or a constant to the stack, if `machine` is about to run it.
    pub fn stored_word(&self, machine: &Machine, stack: &Range<u64>) -> Option<u64> {
        let instruction = Some(&self.instruction).filter(|it| it.mnemonic() == Mnemonic::Mov)?;
        self.first_operand(machine).filter(|address| stack.contains(address))?;
        let from_register = || machine.registers.get(Register::from_operand(instruction.op1_register())?);
        let word = instruction.try_immediate(1).ok().or_else(from_register)?;
        let is_high_byte = (iced_x86::Register::AH..=iced_x86::Register::BH).contains(&instruction.op1_register());
        let unused_bits = 64 - 8 * instruction.memory_size().size();
        Some(word >> (8 * u32::from(is_high_byte)) << unused_bits >> unused_bits)
    }

    /// What it will push or pop, if `machine` is about to run it.
    pub fn transfer(&self, machine: &Machine) -> Option<Transfer> {
        let (instruction, registers) = (&self.instruction, &machine.registers);
        let register = |operand| registers.get(Register::from_operand(operand)?);
        let pushed = || match instruction.op0_kind() {
            OpKind::Register => register(instruction.op0_register()),
            OpKind::Memory => machine.word(self.first_operand(machine)?),
            _ => instruction.try_immediate(0).ok(),
        };
        let (push, word) = match instruction.mnemonic() {
            Mnemonic::Push => (true, pushed()),
            Mnemonic::Call => (true, Some(registers.pc().0 + instruction.len() as u64)),
            Mnemonic::Pop | Mnemonic::Ret => (false, machine.word(registers.rsp())),
            Mnemonic::Leave => (false, registers.get(RBP).and_then(|rbp| machine.word(rbp))),
            _ => return None,
        };
        Some(Transfer { push, word })
    }
}

/// The disassembly of the functions that a run steps through, each made once.
pub struct Listings {
    syntax: Syntax,
    known: FxHashMap<*const Function, Rc<[Listed]>>,
}

impl Listings {
    /// Nothing is listed yet.
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, known: FxHashMap::default() }
    }

    /// The listing of the traced function that holds `pc`, in order of address, and the index of `pc` in it.
    pub fn at(&mut self, modules: &Modules, pc: RuntimeAddr) -> Option<(&Rc<[Listed]>, usize)> {
        let (image, address) = modules.locate_traced(pc)?;
        let function = image.function_at(address)?;
        let listing = self.known.entry(Rc::as_ptr(function)).or_insert_with(|| {
            let listed = |((instruction, phase), part): ((Instruction, CallPhase), FunctionPart)| Listed {
                instruction,
                offset: instruction.ip().offset_from(function.entry),
                text: image.spell(&instruction, self.syntax),
                phase,
                part,
            };
            let code = Code::of(function, image);
            let phases = code.phases(function, image);
            let parts = code.function_parts(&phases);
            let mut listing: Vec<_> = code.instructions.into_iter().zip(phases).zip(parts).map(listed).collect();
            listing.sort_by_key(|listed| listed.instruction.ip());
            listing.into()
        });
        let index = listing.partition_point(|listed| listed.instruction.ip() <= address).checked_sub(1)?;
        Some((listing, index))
    }
}
