//! Proves that a function still computes its result.
//!
//! When no caller uses a static function's result, compilers drop it and leave its type in the DWARF. rax is
//! then garbage. A result counts as kept only if a caller is seen to read it.

use super::{Planned, decoded::Decoded};
use crate::{
    binary::{
        FileAddr, Function, Image, Source,
        register::{RAX, Register},
    },
    code::{self, Code, FlowControl, Instruction, Mnemonic, Use},
    run::Role,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Finds the results that are in doubt. Functions are named by their entries.
pub(super) struct Results<'a> {
    image: &'a Image,
    /// For each target of a call so far: the registers that would hold its result, if that is still in doubt.
    doubtful: FxHashMap<FileAddr, Option<Vec<Register>>>,
}

/// What the callers tell of those results.
#[derive(Default)]
pub(super) struct ResultUses {
    called: FxHashSet<FileAddr>,
    read: FxHashSet<FileAddr>,
    /// Callers that return what a callee gave them.
    passed_on: Vec<(FileAddr, FileAddr)>,
}

fn doubtful_registers(image: &Image, entry: FileAddr) -> Option<Vec<Register>> {
    let function = image.functions().starting_at(entry).filter(|it| it.typed && it.may_be_rewritten(image))?;
    let signature = Some(function.signature(image)).filter(|signature| signature.may_drop_result)?;
    let sources = signature.result.as_ref()?.place.sources();
    Some(sources.filter_map(|source| if let Source::Register(it) = source { Some(it) } else { None }).collect())
}

impl<'a> Results<'a> {
    pub fn new(image: &'a Image) -> Self {
        Self { image, doubtful: FxHashMap::default() }
    }

    pub fn note_calls(&mut self, caller: &Decoded<'_>, uses: &mut ResultUses) {
        for (index, call) in caller.code.departures() {
            let Some(entry) = code::direct_target(call).filter(|_| !caller.loops_to_entry(call)) else { continue };
            let doubt = self.doubtful.entry(entry).or_insert_with(|| doubtful_registers(self.image, entry));
            let Some(registers) = doubt else { continue };
            uses.called.insert(entry);
            let fates = registers.iter().map(|&register| match caller.code.next_index(index) {
                _ if call.flow_control() != FlowControl::Call => CallStatus::Returned,
                Some(next) => fate(self.image, &caller.code, next, register),
                None => CallStatus::Ignored,
            });
            match fates.min() {
                Some(CallStatus::Read) => {
                    uses.read.insert(entry);
                    *doubt = None;
                }
                Some(CallStatus::Returned)
                    if caller.function.typed && caller.function.signature(self.image).result.is_some() =>
                {
                    uses.passed_on.push((caller.function.entry, entry))
                }
                _ => {}
            }
        }
    }
}

impl ResultUses {
    pub fn append(&mut self, other: Self) {
        self.called.extend(other.called);
        self.read.extend(other.read);
        self.passed_on.extend(other.passed_on);
    }

    /// Tells the entry probes whose results cannot be trusted.
    pub fn mark_dropped(&self, functions: &mut [Planned]) {
        // A function that nothing calls directly has its address taken, and so keeps the ABI.
        let mut dropped: FxHashSet<FileAddr> = self.called.difference(&self.read).copied().collect();
        while self
            .passed_on
            .iter()
            .fold(false, |changed, (caller, callee)| !dropped.contains(caller) && dropped.remove(callee) || changed)
        {
        }
        for planned in functions.iter_mut().filter(|planned| dropped.contains(&planned.entry)) {
            for probe in &mut planned.probes {
                if let Role::Entry { keeps_result, .. } = &mut probe.role {
                    *keeps_result = false;
                }
            }
        }
    }
}

/// What a caller does with a register after a call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CallStatus {
    Ignored,
    Returned,
    Read,
}

fn fate(image: &Image, caller: &Code, start: usize, register: Register) -> CallStatus {
    let mut is_returned = false;
    let is_read = caller.is_used(start, register, |found| match found {
        Use::Read => true,
        Use::Returned => {
            is_returned = true;
            false
        }
        Use::ReachesCall(call) => {
            register.is_xmm() && passes_xmm(image, &caller.instructions[start.min(call)..=call], register)
        }
    });
    match (is_read, is_returned) {
        (true, _) => CallStatus::Read,
        (_, true) => CallStatus::Returned,
        _ => CallStatus::Ignored,
    }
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
