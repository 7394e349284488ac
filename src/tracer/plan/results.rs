//! Proves that a function still computes its result.
//!
//! When no caller uses a static function's result, compilers drop it and leave its type in the DWARF. rax is
//! then garbage. A result counts as kept only if a caller is seen to read it.

use super::{
    Planned,
    decoded::{self, Decoded},
};
use crate::{
    binary::{
        Function, Image, Source,
        code::{self, FlowControl, Instruction, Mnemonic, access},
        register::{RAX, Register},
    },
    run::Role,
};
use iced_x86::InstructionInfoFactory;
use rustc_hash::{FxHashMap, FxHashSet};

/// What the callers so far tell of the results that are in doubt. Functions are named by their entries.
pub(super) struct Results<'a> {
    image: &'a Image,
    /// Each with the registers that would hold its result.
    doubtful: FxHashMap<u64, Vec<Register>>,
    called: FxHashSet<u64>,
    read: FxHashSet<u64>,
    /// Callers that return what a callee gave them.
    passed_on: Vec<(u64, u64)>,
    info: InstructionInfoFactory,
}

impl<'a> Results<'a> {
    pub fn new(image: &'a Image) -> Self {
        let mut info = InstructionInfoFactory::new();
        let private = image.functions().iter().filter(|function| {
            // Most signatures are never needed if few functions are traced.
            (function.private_abi || function.compiler.producer.contains("clang"))
                && function.signature(image).may_drop_result
        });
        let doubtful = private.map(|function| (function.entry, registers(image, function, &mut info))).collect();
        let (called, read, passed_on) = Default::default();
        Self { image, doubtful, called, read, passed_on, info }
    }

    pub fn note_calls(&mut self, caller: &Decoded<'_>) {
        for (index, call) in caller.branches() {
            let target = code::direct_target(call).filter(|_| !caller.loops_to_entry(call));
            let Some((&entry, registers)) = target.and_then(|target| self.doubtful.get_key_value(&target)) else {
                continue;
            };
            self.called.insert(entry);
            if self.read.contains(&entry) {
                continue;
            }
            let fates = registers.iter().map(|&register| match caller.next_index(index) {
                _ if call.flow_control() != FlowControl::Call => Fate::Returned,
                Some(next) => fate(self.image, caller, next, register, &mut self.info),
                None => Fate::Ignored,
            });
            match fates.min() {
                Some(Fate::Read) => drop(self.read.insert(entry)),
                Some(Fate::Returned) if caller.function.signature(self.image).result.is_some() => {
                    self.passed_on.push((caller.function.entry, entry))
                }
                _ => {}
            }
        }
    }

    /// Tells the entry probes whose results cannot be trusted.
    pub fn mark_dropped(&self, functions: &mut [Planned]) {
        // A function that nothing calls directly has its address taken, and so keeps the ABI.
        let mut dropped: FxHashSet<u64> = self.called.difference(&self.read).copied().collect();
        while self
            .passed_on
            .iter()
            .fold(false, |changed, (caller, callee)| !dropped.contains(caller) && dropped.remove(callee) || changed)
        {
        }
        for planned in functions.iter_mut().filter(|planned| dropped.contains(&planned.function.entry)) {
            for (_, probe) in &mut planned.probes {
                if let Role::Entry { keeps_result, .. } = &mut probe.role {
                    *keeps_result = false;
                }
            }
        }
    }
}

/// The registers of a function's result. It has none if it never writes one of them, for gcc then lets a caller
/// keep its own value there.
fn registers(image: &Image, function: &Function, info: &mut InstructionInfoFactory) -> Vec<Register> {
    let sources = function.signature(image).result.iter().flat_map(|result| result.place.sources());
    let registers: Vec<_> = sources
        .filter_map(|source| if let Source::Register(register) = source { Some(register) } else { None })
        .collect();
    let is_written = |&register| decoded::instructions(image, function).any(|i| may_write(&i, register, info));
    if registers.iter().all(is_written) { registers } else { Vec::new() }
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

fn fate(
    image: &Image,
    caller: &Decoded<'_>,
    start: usize,
    register: Register,
    info: &mut InstructionInfoFactory,
) -> Fate {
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
    let takes_it = |callee: &std::rc::Rc<Function>| {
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
