//! Tells a stack that ran out from any other crash.

use super::PAGE;
use crate::{
    binary::{Line, Modules},
    code::RED_ZONE,
    run::{Machine, Signal},
    unwind::Frame,
};
use nix::libc::{SI_KERNEL, SIGBUS, SIGSEGV};
use std::ops::Range;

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
    /// The program has a handler that ran.
    pub handled: bool,
}

impl Fault {
    pub(super) fn of(signal: &Signal, modules: &Modules) -> Self {
        Self {
            signal: signal.number,
            address: signal.fault_address(),
            function: super::path::name_at(modules, signal.pc),
            line: modules.line_at(signal.pc),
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
    const SEGV_MAPERR: i32 = 1;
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
