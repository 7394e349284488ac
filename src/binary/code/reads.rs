//! Which registers a function is seen to take from its caller.

use super::{FlowControl, Mnemonic, direct_target, indirect_targets};
use crate::binary::{Function, Image, register::Register};
use iced_x86::{Instruction, InstructionInfoFactory, OpAccess};
use rustc_hash::FxHashSet;

/// Whether an instruction reads `register`, and whether it writes it.
pub fn access(instruction: &Instruction, register: Register, info: &mut InstructionInfoFactory) -> (bool, bool) {
    let used = info
        .info(instruction)
        .used_registers()
        .iter()
        .filter(|used| Register::from_operand(used.register()) == Some(register));
    used.fold((false, false), |(reads, writes), used| match used.access() {
        OpAccess::Read | OpAccess::CondRead => (true, writes),
        OpAccess::Write | OpAccess::CondWrite => (reads, true),
        // A scalar move or conversion keeps the upper half of its destination, which is no use of the result.
        _ => (reads || !(register.is_xmm() && is_overwrite(instruction)), true),
    })
}

fn is_overwrite(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let only_destination = instruction.op1_register() != instruction.op0_register();
    only_destination
        && matches!(instruction.mnemonic(), Movsd | Movss | Cvtsi2sd | Cvtsi2ss | Cvtss2sd | Cvtsd2ss | Sqrtsd | Sqrtss)
}

/// Whether some path from the entry reads `register` before it writes it or makes a call.
pub fn reads_at_entry(image: &Image, function: &Function, register: Register) -> bool {
    let (mut info, mut seen, mut pending) = (InstructionInfoFactory::new(), FxHashSet::default(), vec![function.entry]);
    while let Some(address) = pending.pop() {
        let is_new = function.contains(address) && seen.insert(address);
        let Some(instruction) = image.instruction_at(address).filter(|_| is_new) else { continue };
        match (access(&instruction, register, &mut info), instruction.flow_control()) {
            // A push may only be aligning the stack.
            ((true, _), _) if instruction.mnemonic() != Mnemonic::Push => return true,
            ((_, true), _) => {}
            (_, FlowControl::Next) => pending.push(instruction.next_ip()),
            (_, FlowControl::UnconditionalBranch) => pending.extend(direct_target(&instruction)),
            (_, FlowControl::ConditionalBranch) => {
                pending.extend(direct_target(&instruction).into_iter().chain([instruction.next_ip()]))
            }
            (_, FlowControl::IndirectBranch) => {
                pending.extend(indirect_targets(image, function, &image.code_of(function)));
            }
            _ => {}
        }
    }
    false
}

/// Whether any instruction of `function` writes `register`.
pub fn writes(image: &Image, function: &Function, register: Register) -> bool {
    let mut info = InstructionInfoFactory::new();
    image.code_of(function).iter().any(|instruction| access(instruction, register, &mut info).1)
}

/// Whether `function`, or code that it calls or jumps to, may write `register`.
pub fn may_change(image: &Image, function: &Function, register: Register) -> bool {
    let leaves = |i: &Instruction| super::leaves(function, i) || i.flow_control() == FlowControl::IndirectBranch;
    image.code_of(function).iter().any(leaves) || writes(image, function, register)
}

/// Whether the straight run before each `ret` names `register` as a destination, and does not read it afterwards.
pub fn writes_for_return(image: &Image, function: &Function, register: Register) -> bool {
    let (code, mut info) = (image.code_of(function), InstructionInfoFactory::new());
    (0..code.len()).filter(|&index| code[index].flow_control() == FlowControl::Return).all(|ret| {
        let mut run = code[..ret].iter().rev().take_while(|i| i.flow_control() == FlowControl::Next);
        run.find(|i| access(i, register, &mut info) != (false, false)).is_some_and(|last| {
            let is_named = Register::from_operand(last.op0_register()) == Some(register);
            is_named && last.mnemonic() != Mnemonic::Pop && access(last, register, &mut info).1
        })
    })
}
