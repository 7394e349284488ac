//! What a signal means, as far as the machine tells.

use crate::{
    analysis::{
        depth,
        scene::Scene,
        steps::{Listed, Listings},
    },
    binary::RuntimeAddr,
    code::{Effects, FlowControl, Syntax},
    run::{Machine, Program, Signal},
};
use nix::libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};

/// An address below this is NULL, or a member or an element of what NULL points to.
const NEAR_NULL: u64 = 4096;
/// A function that comes so often among the newest so many activations is recursing.
const RECURSION: (usize, usize) = (8, 256);

/// Why a program did not go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CrashCause {
    /// Time ran out, or the user interrupted.
    Stopped,
    /// A signal that is no fault of an instruction, or whose meaning is not known.
    Killed,
    /// A `ret` went where no call had come from.
    ReturnOverwritten,
    /// A stack of so many bytes ran out, with so many activations.
    Overflow {
        bytes: u64,
        depth: usize,
        recursing: Option<String>,
    },
    DivisionByZero,
    QuotientTooLarge,
    /// One of those two, or an exception of floating point.
    Arithmetic,
    /// This address near 0 was used.
    NullPointer(u64),
    /// Control went to this address, which has no code.
    NoCode(u64),
    /// A write to a string literal, another constant, or code.
    ReadOnly(u64),
    /// A vector instruction needs a multiple of 16.
    Misaligned(u64),
    /// The processor does not name an address that no program can have.
    BadAddress(Option<u64>),
    BadInstruction,
    Aborted(Abort),
}

/// Who called `abort`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abort {
    Assertion,
    UncaughtException,
    /// The check of a canary, or of a length under `_FORTIFY_SOURCE`.
    Overrun,
    /// The allocator, as it was given a block back.
    Free,
    /// The allocator, as it looked for a block.
    Allocation,
    Other,
}

impl CrashCause {
    /// `callees` are the untraced functions that were running.
    pub(super) fn of(signal: &Signal, scene: &Scene, program: &Program, callees: &[&str]) -> Self {
        let machine = &scene.machine;
        let faulted = || {
            let mut listings = Listings::new(Syntax::default());
            listings.at(&machine.modules, signal.pc).map(|(listing, index)| listing[index].clone())
        };
        let is_fault = signal.code > 0;
        match signal.number {
            _ if !signal.is_crash() => Self::Killed,
            _ if scene.stack.top().is_some_and(|top| top.hijacked) => Self::ReturnOverwritten,
            _ if depth::ran_off(signal, &scene.bounds, machine) => overflow(scene, program),
            SIGABRT => Self::Aborted(Abort::by(callees)),
            SIGFPE if is_fault => match faulted().and_then(|division| division.divisor(machine)) {
                Some(0) => Self::DivisionByZero,
                Some(_) => Self::QuotientTooLarge,
                None => Self::Arithmetic,
            },
            SIGILL if is_fault => Self::BadInstruction,
            SIGSEGV | SIGBUS if is_fault => match signal.fault_address() {
                Some(address) => page_fault(address, signal.pc, machine),
                None => protection_fault(faulted(), machine),
            },
            _ => Self::Killed,
        }
    }
}

fn page_fault(address: u64, pc: RuntimeAddr, machine: &Machine) -> CrashCause {
    let modules = &machine.modules;
    let stores =
        || modules.locate(pc).and_then(|(image, at)| image.instruction_at(at)).map(|it| Effects::of(&it).stores);
    match address {
        _ if address == pc.0 => CrashCause::NoCode(address),
        ..NEAR_NULL => CrashCause::NullPointer(address),
        _ if !modules.constant_at(address).is_empty() && stores() == Some(true) => CrashCause::ReadOnly(address),
        _ => CrashCause::BadAddress(Some(address)),
    }
}

/// The processor names no address for a general protection fault, but the instruction does.
fn protection_fault(faulted: Option<Listed>, machine: &Machine) -> CrashCause {
    const END_OF_USER_SPACE: u64 = 1 << 47;
    let Some(faulted) = faulted else { return CrashCause::BadAddress(None) };
    // A core file has no calls to hold a return against.
    if faulted.instruction.flow_control() == FlowControl::Return {
        return CrashCause::ReturnOverwritten;
    }
    let is_vector = faulted.instruction.memory_size().size() >= 16;
    match faulted.memory_operand(machine) {
        Some(address) if address < END_OF_USER_SPACE && is_vector => CrashCause::Misaligned(address),
        _ if faulted.instruction.is_privileged() => CrashCause::BadInstruction,
        address => CrashCause::BadAddress(address.filter(|&address| address >= END_OF_USER_SPACE)),
    }
}

fn overflow(scene: &Scene, program: &Program) -> CrashCause {
    let newest: Vec<_> = scene.stack.frames().iter().rev().take(RECURSION.1).map(|it| it.routine).collect();
    let recursing = newest.iter().find(|routine| newest.iter().filter(|other| other == routine).count() >= RECURSION.0);
    CrashCause::Overflow {
        bytes: scene.bounds.end - scene.bounds.start,
        depth: scene.stack.depth(),
        recursing: recursing.map(|&routine| program[routine].name.clone()),
    }
}

impl Abort {
    /// The newest of the `callees` that tells anything decides.
    fn by(callees: &[&str]) -> Self {
        let meaning = |name: &&str| match name.trim_start_matches("__libc_") {
            "__assert_fail" => Some(Self::Assertion),
            "__cxa_throw" | "__cxa_rethrow" => Some(Self::UncaughtException),
            "__stack_chk_fail" | "__chk_fail" => Some(Self::Overrun),
            "free" | "cfree" => Some(Self::Free),
            "malloc" | "calloc" | "realloc" => Some(Self::Allocation),
            other => other.starts_with("operator delete").then_some(Self::Free),
        };
        callees.iter().find_map(meaning).unwrap_or(Self::Other)
    }
}
