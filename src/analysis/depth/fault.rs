//! Tells a stack that ran out from any other crash.

use super::{
    FoldedPath, OwnLine, PAGE,
    path::{self, Path},
};
use crate::{
    analysis::{crash::Crash, scene::Scene},
    binary::{Line, register::Register},
    code::RED_ZONE,
    run::{Machine, Program, Signal},
    unwind::Frame,
};
use iced_x86::InstructionInfoFactory;
use nix::libc::{SI_KERNEL, SIGBUS, SIGSEGV};
use std::ops::Range;

const SEGV_MAPERR: i32 = 1;
const SEGV_ACCERR: i32 = 2;

/// A signal of a kind that crashes a program, and where it came.
#[derive(Clone)]
pub struct Fault {
    /// Its number.
    pub signal: i32,
    /// The address that could not be used, if the processor named one.
    pub address: Option<u64>,
    /// The function that it interrupted.
    pub function: Option<String>,
    /// The line there.
    pub line: Option<Line>,
    /// The signal came of a call through a bad pointer, so the function and the line are the caller's.
    pub is_bad_call: bool,
    /// The last line of the user's own code on the stack.
    pub own_line: Option<OwnLine>,
    /// The program has a handler that ran.
    pub handled: bool,
}

/// A signal that is no overflow, and that the process died of.
pub struct CrashSite {
    /// The signal.
    pub fault: Fault,
    /// What it means.
    pub account: Crash,
    /// The frames then.
    pub path: FoldedPath,
    /// rsp then.
    pub rsp: u64,
    /// Its event's number.
    pub seq: u64,
    /// A process sent it, and no instruction failed.
    pub is_sent: bool,
}

impl CrashSite {
    /// `signal` has interrupted `scene`, whose frames `path` holds.
    pub(super) fn of(signal: &Signal, scene: &Scene, program: &Program, mut path: Path<'_>) -> Self {
        path.own_stack = Some(scene.bounds.clone());
        Self {
            fault: Fault::of(signal, &path),
            account: Crash::of(scene, program),
            path: path.folded(path.top(0)),
            rsp: signal.rsp,
            seq: scene.seq,
            is_sent: signal.code <= 0,
        }
    }
}

impl Fault {
    /// `path` holds the frames at the signal.
    pub(super) fn of(signal: &Signal, path: &Path<'_>) -> Self {
        let modules = path.modules;
        let is_code = |pc| modules.locate(pc).is_some_and(|(image, at)| image.is_code(at));
        let is_in_bad_call = |&caller: &usize| path.entries.at(caller + 1).pc == signal.pc && !is_code(signal.pc);
        let caller = path.entries.len().checked_sub(2).filter(is_in_bad_call).map(|caller| path.entries.at(caller).pc);
        let pc = caller.unwrap_or(signal.pc);
        Self {
            signal: signal.number,
            address: signal.fault_address(),
            function: path::name_at(modules, pc),
            line: modules.locate(pc).and_then(|(image, at)| image.line_at(at)),
            is_bad_call: caller.is_some(),
            own_line: path.own_line_before(path.entries.len()),
            handled: signal.handler.is_some(),
        }
    }
}

/// The address of a fault on data, as opposed to one on fetching an instruction.
fn data_address(signal: &Signal) -> Option<u64> {
    signal.fault_address().filter(|&address| [SIGSEGV, SIGBUS].contains(&signal.number) && address != signal.pc.0)
}

/// Where a stack ends if `signal` is a fault just past it.
pub(super) fn end_above(signal: &Signal) -> u64 {
    signal.address.map_or(signal.rsp, |address| (address | (PAGE - 1)).saturating_add(1))
}

/// `bounds` without the guard page that `signal` has met inside them, if it has met one.
///
/// A guard made by `madvise` lies in a writable mapping, and a core file shows it as zeros.
pub(super) fn without_guard(signal: &Signal, bounds: &Range<u64>) -> Range<u64> {
    let is_unmapped = signal.number == SIGSEGV && signal.code == SEGV_MAPERR;
    match data_address(signal) {
        Some(address) if is_unmapped && bounds.contains(&address) => end_above(signal).min(bounds.end)..bounds.end,
        _ => bounds.clone(),
    }
}

/// Whether `signal` is an access to a frame that has grown past the end of `bounds`.
///
/// The address alone does not tell: a wild pointer can hit the guard page, and a large frame can miss it.
pub fn ran_off(signal: &Signal, bounds: &Range<u64>, machine: &Machine) -> bool {
    /// `-fstack-check` touches the stack up to about this far ahead of rsp.
    const PROBE_REACH: u64 = 20 << 10;
    let Some(address) = data_address(signal).filter(|&address| address < bounds.start) else { return false };
    if signal.rsp.saturating_add(PROBE_REACH) >= bounds.start {
        let is_probe = || {
            let instruction = machine.modules.locate(signal.pc).and_then(|(image, pc)| image.instruction_at(pc));
            instruction.is_some_and(|instruction| instruction.memory_base() == iced_x86::Register::RSP)
        };
        let reach = if is_probe() { PROBE_REACH } else { RED_ZONE + 8 };
        return address.saturating_add(reach) >= signal.rsp;
    }
    // rsp is far off, so it is either on another stack or below a frame that began on this one.
    let mut frames = machine.walk().skip_while(|frame| frame.registers.rsp() != signal.rsp);
    let leads_back = frames.find(|frame| frame.signal || frame.cfa >= bounds.start);
    address.saturating_add(RED_ZONE + 8) >= signal.rsp
        && leads_back.is_some_and(|frame| !frame.signal && frame.cfa <= bounds.end)
}

/// Whether `signal` is an access to the newest frame itself, which starts at `cfa` and is at most `bytes` long.
/// That shows the end of a stack whose bounds are not known, such as a coroutine's.
pub(super) fn hit_own_frame(signal: &Signal, cfa: u64, bytes: u64) -> bool {
    let is_sound = cfa.checked_sub(signal.rsp).is_some_and(|built| built <= bytes);
    is_sound && data_address(signal).is_some_and(|at| (signal.rsp.saturating_sub(RED_ZONE + 8)..cfa).contains(&at))
}

/// Like [`hit_own_frame`], for a frame that only a walk can find. One that leads to no caller is not believed,
/// since a smashed rsp faults in the same way.
pub(super) fn hit_walked_frame(signal: &Signal, machine: &Machine) -> bool {
    let mut frames = machine.walk().skip_while(|frame| frame.registers.rsp() != signal.rsp);
    let has_caller = |frame: &Frame| frame.return_address.is_some_and(|to| machine.modules.at(to).is_some());
    frames.next().filter(has_caller).is_some_and(|frame| hit_own_frame(signal, frame.cfa, u64::MAX))
}

/// Whether `signal` is the kernel's answer to finding no room for a handler's frame at the end of `bounds`.
pub(super) fn left_no_room(signal: &Signal, bounds: &Range<u64>) -> bool {
    /// With every vector and tile register saved.
    const LARGEST_SIGNAL_FRAME: u64 = 12 << 10;
    signal.number == SIGSEGV && signal.code == SI_KERNEL && signal.rsp.abs_diff(bounds.start) < LARGEST_SIGNAL_FRAME
}

/// The fault behind `signal`, if the kernel raised that because a handler of the fault had no stack to run on. A core
/// file keeps only this second signal, which names no address, but the instruction still does.
pub(super) fn undelivered_fault(signal: &Signal, bounds: &Range<u64>, machine: &Machine) -> Option<Signal> {
    if (signal.number, signal.code) != (SIGSEGV, SI_KERNEL) {
        return None;
    }
    let (image, pc) = machine.modules.locate(signal.pc)?;
    let (instruction, mut factory) = (image.instruction_at(pc)?, InstructionInfoFactory::new());
    let value = |register: iced_x86::Register, _, _| match register.is_segment_register() {
        true => Some(0),
        false => machine.registers.get(Register::from_operand(register)?),
    };
    let accesses = factory.info(&instruction).used_memory().iter().filter(|it| it.base() != iced_x86::Register::None);
    let mut faults = accesses.filter_map(|access| access.virtual_address(0, value)).map(|address| Signal {
        code: SEGV_ACCERR,
        address: Some(address),
        ..*signal
    });
    faults.find(|fault| ran_off(fault, bounds, machine))
}
