//! Which registers and words of the stack a function takes from its caller, as its code alone tells.

use super::{
    Code, Effects, FlowControl, Instruction, Mnemonic,
    contracts::{Contract, system_calls},
    effects::RegisterSet,
    is_call,
};
use crate::binary::{
    Image, RegisterUse,
    register::{ARGUMENTS, R10, RAX, Register, all_arguments},
};
use iced_x86::{MemorySize, OpKind};
use std::collections::BTreeMap;

/// A larger callee is taken to change every caller-saved register.
const MAX_LEAF_BYTES: u64 = 512;
/// Stack arguments beyond these bytes are left out.
const MAX_STACK_BYTES: i64 = 128;

/// The registers that may carry an argument, in the order of a label. Hand-written code often passes one in rax.
pub(super) fn candidates() -> impl Iterator<Item = Register> {
    all_arguments().chain([R10, RAX])
}

/// The [`candidates`] that are in `registers`, in their own order.
fn among(registers: RegisterSet) -> impl Iterator<Item = Register> {
    candidates().filter(move |&register| registers.contains(register))
}

/// How many bytes of `register` an instruction names. For an xmm register that it takes whole, 0.
pub fn register_width(instruction: &Instruction, register: Register) -> u8 {
    let is_it = |operand| Register::from_operand(operand) == Some(register);
    if register.is_xmm() {
        // The decoder gives the size of the scalar whether that is in memory or not.
        return Some(instruction.memory_size().size() as u8).filter(|size| [4, 8].contains(size)).unwrap_or(0);
    }
    let in_address = (is_it(instruction.memory_base()) || is_it(instruction.memory_index()))
        .then(|| if instruction.mnemonic() == Mnemonic::Lea { instruction.op0_register().size() } else { 8 });
    let operands = (0..instruction.op_count()).map(|operand| instruction.op_register(operand));
    let named = operands.filter(|&operand| is_it(operand)).map(|operand| operand.size());
    named.chain(in_address).max().unwrap_or(8) as u8
}

/// Whether its result is the same whatever its destination held, as for `sbb %eax,%eax` and `or $-1,%eax`.
fn ignores_destination(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        _ if instruction.op0_kind() != OpKind::Register => false,
        Mnemonic::Sbb | Mnemonic::Pcmpeqd => instruction.op0_register() == instruction.op1_register(),
        Mnemonic::Or => instruction.try_immediate(1).is_ok_and(|bits| bits as i32 == -1),
        _ => false,
    }
}

impl Code {
    /// What it does with the values that the registers of [`candidates`] have at its entry.
    pub(super) fn register_use(&self, image: &Image) -> RegisterUse {
        let (blocks, save_area) = (self.blocks(), self.register_save_area());
        let mut found = RegisterUse { is_variadic: save_area.is_some(), ..RegisterUse::default() };
        // For each block, the registers that are known to reach it unchanged.
        let mut reached = vec![RegisterSet::default(); blocks.len()];
        let mut pending = vec![(0, RegisterSet::from_iter(candidates()))];
        while let Some((block, arriving)) = pending.pop() {
            let Some(known) = reached.get_mut(block) else { continue };
            let mut live = arriving.without(*known);
            *known = known.union(arriving);
            for index in blocks[block].instructions.clone() {
                if live.is_empty() {
                    break;
                }
                let instruction = &self.instructions[index];
                let effects = Effects::of(instruction);
                let is_saved_for_va_arg = save_area.as_ref().is_some_and(|saves| saves(instruction));
                for register in among(live).filter(|&register| effects.reads.contains(register) && !is_saved_for_va_arg)
                {
                    found.reads.extend(self.read_width(index, register).map(|bytes| (register, bytes)));
                }
                live = live.without(effects.writes);
                if instruction.flow_control() != FlowControl::Next {
                    live = self.pass_on(index, live, image, &mut found);
                }
            }
            if !live.is_empty() {
                pending.extend(blocks[block].successors.iter().map(|&next| (next, live)));
            }
        }
        found
    }

    /// How many bytes of `register` the instruction at `index` has a use for, if any.
    fn read_width(&self, index: usize, register: Register) -> Option<u8> {
        let instruction = &self.instructions[index];
        let is_pushed = instruction.mnemonic() == Mnemonic::Push && instruction.op0_kind() == OpKind::Register;
        // A push may only be aligning the stack, or keeping the register for the caller.
        let is_idle = is_pushed && (register == RAX || !self.uses_pushed_word(index));
        (!is_idle && !ignores_destination(instruction)).then(|| register_width(instruction, register))
    }

    /// Whether the word that the instruction at `push` pushes is loaded, or is popped and then used.
    fn uses_pushed_word(&self, push: usize) -> bool {
        let Some(slot) = self.rsp_before(push).map(|rsp| rsp - 8) else { return true };
        let mut is_used = false;
        self.walk(push, |index| {
            let instruction = &self.instructions[index];
            if instruction.mnemonic() == Mnemonic::Pop && self.rsp_before(index) == Some(slot) {
                let is_wanted = |into, found| found != super::Use::Returned || into == RAX;
                let popped = Effects::of(instruction).destination;
                is_used |= popped.is_none_or(|into| self.is_used(index + 1, into, |found| is_wanted(into, found)));
                return false;
            }
            is_used |= self.frame_operand(index) == Some(slot);
            !is_used
        });
        is_used
    }

    /// Notes what the branch at `index` hands on of the `live` registers, and gives those that are live after it.
    fn pass_on(&self, index: usize, live: RegisterSet, image: &Image, found: &mut RegisterUse) -> RegisterSet {
        let branch = &self.instructions[index];
        let is_live = |register: &Register| live.contains(*register);
        if branch.mnemonic() == Mnemonic::Syscall {
            let taken = self.system_call_arguments(index).iter().copied();
            found.given_away.extend(taken.filter(is_live));
            return live.without(RegisterSet::from_iter([RAX]));
        }
        if !self.leaves(branch) && !branch.is_ip_rel_memory_operand() {
            return live;
        }
        let Some(callee) = image.callee(branch).filter(|callee| callee.own) else {
            let listed = image.callee_name(branch).and_then(Contract::of).into_iter().flat_map(Contract::registers);
            let taken = listed.chain(ARGUMENTS.into_iter().take(self.arguments_set_for(index)));
            found.given_away.extend(taken.filter(is_live));
            return if is_call(branch) { RegisterSet::default() } else { live };
        };
        found.passes.push((callee.entry, among(live).collect()));
        if !is_call(branch) {
            return live;
        }
        // gcc, like a person, leaves a value in a caller-saved register that the callee is seen not to touch.
        let is_small = callee.ranges.iter().map(|part| part.end - part.start).sum::<u64>() <= MAX_LEAF_BYTES;
        let Some(leaf) = is_small.then(|| Self::of(callee, image)).filter(|code| code.exits().is_empty()) else {
            return RegisterSet::default();
        };
        leaf.instructions.iter().fold(live, |live, instruction| live.without(Effects::of(instruction).writes))
    }

    /// How many arguments the call at `index` has at least: up to the last that is set for nothing else.
    fn arguments_set_for(&self, index: usize) -> usize {
        let run: Vec<_> = self.straight_run_before(index).map(|at| &self.instructions[at]).collect();
        let is_set = |register: &Register| {
            let mut effects = run.iter().map(|instruction| (instruction.mnemonic(), Effects::of(instruction)));
            let last = effects.find(|(_, it)| it.reads.contains(*register) || it.writes.contains(*register));
            last.is_some_and(|(mnemonic, it)| it.destination == Some(*register) && mnemonic != Mnemonic::Pop)
        };
        ARGUMENTS.iter().rposition(is_set).map_or(0, |last| last + 1)
    }

    /// The registers that the `syscall` at `index` takes, if it is a common one.
    fn system_call_arguments(&self, index: usize) -> &'static [Register] {
        let mut run = self.straight_run_before(index).map(|at| &self.instructions[at]);
        let number = run.find(|it| Effects::of(it).writes.contains(RAX)).and_then(|setter| match setter.mnemonic() {
            Mnemonic::Xor => Some(0),
            _ => setter.try_immediate(1).ok(),
        });
        number.map_or(&[], system_calls::arguments)
    }

    /// For a variadic function, tells the instructions that put every unnamed argument register where `va_arg` looks.
    fn register_save_area(&self) -> Option<impl Fn(&Instruction) -> bool> {
        const GENERAL_BYTES: i64 = 48;
        const VECTOR_BYTES: i64 = 128;
        let first_branch = *self.branches.first()?;
        let counts_vectors = |it: &Instruction| {
            it.mnemonic() == Mnemonic::Test && [it.op0_register(), it.op1_register()] == [iced_x86::Register::AL; 2]
        };
        self.instructions[..first_branch].iter().rfind(|it| counts_vectors(it))?;
        let store = self.instructions.get(first_branch + 1).filter(|it| it.op0_kind() == OpKind::Memory)?;
        let first = Register::from_operand(store.op1_register()).filter(|register| register.is_xmm())?;
        let vectors = store.memory_displacement64() as i64 - 16 * i64::from(first.encoding());
        let (base, area) = (store.memory_base(), vectors - GENERAL_BYTES..vectors + VECTOR_BYTES);
        Some(move |it: &Instruction| {
            let is_store = it.op0_kind() == OpKind::Memory && it.memory_base() == base;
            counts_vectors(it) || is_store && area.contains(&(it.memory_displacement64() as i64))
        })
    }

    /// The words above the return address that it loads, by their offsets from the CFA.
    pub(super) fn stack_inputs(&self) -> BTreeMap<i64, MemorySize> {
        // This spares most functions the dataflow analysis.
        let may_reach = |instruction: &Instruction| {
            let base = match instruction.memory_base() {
                iced_x86::Register::RSP => self.prologue().rsp,
                iced_x86::Register::RBP => self.prologue().rbp,
                _ => None,
            };
            base.is_some_and(|base| base.saturating_add(instruction.memory_displacement64() as i64) >= 0)
        };
        let loads = self.instructions.iter().enumerate().filter(|(_, it)| may_reach(it) && Effects::of(it).loads);
        let loads = loads.filter_map(|(index, load)| Some((self.frame_operand(index)?, load.memory_size())));
        loads.filter(|(offset, _)| (0..MAX_STACK_BYTES).contains(offset) && offset % 8 == 0).collect()
    }
}
