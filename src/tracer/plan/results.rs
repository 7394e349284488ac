//! Proves that a function still computes its result.
//!
//! When no caller uses a static function's result, compilers drop it and leave its type in the DWARF. rax is
//! then garbage. A result counts as kept only if a caller is seen to read it.

use super::Decoded;
use crate::binary::{
    Image, Source,
    code::{self, FlowControl, Instruction, Mnemonic, access},
    register::{RAX, Register},
};
use iced_x86::InstructionInfoFactory;
use rustc_hash::{FxHashMap, FxHashSet};

/// The entries of the functions whose results cannot be trusted.
pub(super) fn dropped(image: &Image, functions: &[Decoded]) -> FxHashSet<u64> {
    let mut info = InstructionInfoFactory::new();
    let doubtful: FxHashMap<u64, (&Decoded, Vec<Register>)> = functions
        .iter()
        .filter(|decoded| decoded.function.private_abi)
        .map(|decoded| (decoded.function.entry, (decoded, registers(image, decoded))))
        .collect();
    if doubtful.is_empty() {
        return FxHashSet::default();
    }
    // A function that nothing calls directly has its address taken, and so keeps the ABI.
    let (mut called, mut read, mut passed_on) = (FxHashSet::default(), FxHashSet::default(), Vec::new());
    for caller in functions {
        for (index, call) in caller.branches() {
            let target = code::direct_target(call).filter(|_| !caller.loops_to_entry(call));
            let Some((entry, (callee, registers))) = target.and_then(|target| doubtful.get_key_value(&target)) else {
                continue;
            };
            called.insert(*entry);
            if read.contains(entry) {
                continue;
            }
            // gcc lets a caller keep its own value in a register that the callee never writes.
            let mut fate = |register| match caller.next_index(index) {
                _ if !callee.instructions.iter().any(|i| may_write(i, register, &mut info)) => Fate::Ignored,
                Some(next) if call.flow_control() == FlowControl::Call => {
                    fate(image, caller, next, register, &mut info)
                }
                _ if call.flow_control() == FlowControl::Call => Fate::Ignored,
                _ => Fate::Returned,
            };
            match registers.iter().map(|&register| fate(register)).min() {
                Some(Fate::Read) => drop(read.insert(*entry)),
                Some(Fate::Returned) if caller.function.signature(image).result.is_some() => {
                    passed_on.push((caller.function.entry, *entry))
                }
                _ => {}
            }
        }
    }
    let mut dropped: FxHashSet<u64> = called.difference(&read).copied().collect();
    while passed_on
        .iter()
        .fold(false, |changed, (caller, callee)| !dropped.contains(caller) && dropped.remove(callee) || changed)
    {}
    dropped
}

fn registers(image: &Image, decoded: &Decoded) -> Vec<Register> {
    let sources = decoded.function.signature(image).result.iter().flat_map(|result| result.place.sources());
    sources.filter_map(|source| if let Source::Register(register) = source { Some(register) } else { None }).collect()
}

/// What a caller does with a register after a call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Ignored,
    Returned,
    Read,
}

fn may_write(instruction: &Instruction, register: Register, info: &mut InstructionInfoFactory) -> bool {
    use FlowControl::{Call, IndirectBranch, IndirectCall, UnconditionalBranch};
    matches!(instruction.flow_control(), Call | IndirectCall | IndirectBranch | UnconditionalBranch)
        || access(instruction, register, info).1
}

fn fate(image: &Image, caller: &Decoded, start: usize, register: Register, info: &mut InstructionInfoFactory) -> Fate {
    const MOST_INSTRUCTIONS: usize = 64;
    let (mut best, mut paths) = (Fate::Ignored, vec![start]);
    for _ in 0..MOST_INSTRUCTIONS {
        let Some(index) = paths.pop() else { break };
        let instruction = &caller.instructions[index];
        let (reads, writes) = access(instruction, register, info);
        // A push may only be aligning the stack, and a nop reads nothing.
        if reads && !matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Nop) {
            return Fate::Read;
        }
        let inside = code::direct_target(instruction).and_then(|target| caller.index_of(target));
        match instruction.flow_control() {
            _ if writes => {}
            FlowControl::Return => best = Fate::Returned,
            FlowControl::Next => paths.extend(caller.next_index(index)),
            FlowControl::ConditionalBranch => paths.extend(inside.into_iter().chain(caller.next_index(index))),
            FlowControl::UnconditionalBranch if inside.is_some() => paths.extend(inside),
            _ if register.is_xmm() && passes_xmm(image, &caller.instructions[start.min(index)..=index], register) => {
                return Fate::Read;
            }
            _ => {}
        }
    }
    best
}

/// Whether the call that ends `code` takes an argument in `xmm`: by its signature, or by the count in eax.
fn passes_xmm(image: &Image, code: &[Instruction], xmm: Register) -> bool {
    let [before @ .., call] = code else { return false };
    let counted = before.iter().rfind(|i| Register::from_operand(i.op0_register()) == Some(RAX));
    let takes_it = |callee: &std::rc::Rc<crate::binary::Function>| {
        callee
            .signature(image)
            .parameters
            .iter()
            .flat_map(|p| p.place.sources())
            .any(|source| source == Source::Register(xmm))
    };
    image.callee(call).is_some_and(takes_it)
        || counted.is_some_and(|i| {
            i.mnemonic() == Mnemonic::Mov
                && i.try_immediate(1).is_ok_and(|count| (u64::from(xmm.encoding()) + 1..=8).contains(&count))
        })
}
