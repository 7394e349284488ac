//! What is said of a crash, or of the place where a program was stopped.

use super::{
    columns::clipped,
    damage, findings,
    wording::Wording,
    words::{counted, grouped},
};
use crate::{
    analysis::crash::{Abort, Crash, CrashCause},
    run::signal_name,
};

const MAX_VALUE_COLUMNS: usize = 120;

/// The word that JSON uses.
pub fn kind(cause: &CrashCause) -> &'static str {
    match cause {
        CrashCause::Stopped => "stopped",
        CrashCause::Killed => "killed",
        CrashCause::ReturnOverwritten => "return_overwritten",
        CrashCause::Overflow { .. } => "stack_overflow",
        CrashCause::DivisionByZero => "division_by_zero",
        CrashCause::QuotientTooLarge | CrashCause::Arithmetic => "arithmetic",
        CrashCause::NullPointer(_) => "null_pointer",
        CrashCause::NoCode(_) => "no_code",
        CrashCause::ReadOnly(_) => "read_only",
        CrashCause::Misaligned(_) => "misaligned_operand",
        CrashCause::BadAddress(_) => "bad_address",
        CrashCause::BadInstruction => "bad_instruction",
        CrashCause::Aborted(Abort::Assertion) => "assertion",
        CrashCause::Aborted(Abort::UncaughtException) => "uncaught_exception",
        CrashCause::Aborted(Abort::Overrun) => "overrun",
        CrashCause::Aborted(Abort::Free | Abort::Allocation) => "heap",
        CrashCause::Aborted(Abort::Other) => "abort",
    }
}

/// What happened, as a clause. `top` is what to call the newest activation.
pub fn clause(crash: &Crash, top: &str) -> String {
    let callee = crash.library_call.as_deref();
    let actor = callee.map_or(top.to_owned(), |callee| format!("{top} called {callee}, which"));
    let site = callee.map_or(top.to_owned(), |callee| format!("{top}, during its call of {callee}"));
    match &crash.cause {
        CrashCause::Stopped => format!("the program was stopped in {site}"),
        CrashCause::Killed if crash.signal.is_some() => format!("the signal came in {site}"),
        CrashCause::Killed => format!("the program was killed in {site}"),
        CrashCause::ReturnOverwritten => format!("{top} could not return, because its return address was overwritten"),
        CrashCause::Overflow { bytes, depth, recursing } => {
            let (bytes, depth) = (counted(*bytes, "byte"), *depth as u64);
            match recursing {
                Some(function) => format!(
                    "the stack overflowed its {bytes}, {} calls deep in {function}: \
                     recursion that does not end, or not soon enough",
                    grouped(depth)
                ),
                None => format!(
                    "the stack overflowed its {bytes} in {top}, {} deep: its frames are too large",
                    counted(depth, "call")
                ),
            }
        }
        CrashCause::DivisionByZero => format!("division by zero in {site}"),
        CrashCause::QuotientTooLarge => format!("a division in {top} has a quotient too large for its register"),
        CrashCause::Arithmetic => format!("division by zero in {site}, or another error of arithmetic"),
        CrashCause::NullPointer(address) => format!("{actor} followed a NULL pointer, to address {address:#x}"),
        CrashCause::NoCode(0) => format!("{actor} called through a NULL pointer"),
        CrashCause::NoCode(address) => format!("{actor} went to address {address:#x}, which is not code"),
        CrashCause::ReadOnly(address) => format!("{actor} wrote to read-only memory, at address {address:#x}"),
        CrashCause::Misaligned(address) => {
            format!("{actor} used address {address:#x} for a vector, which is misaligned")
        }
        CrashCause::BadAddress(Some(address)) => format!("{actor} used address {address:#x}, which it may not"),
        CrashCause::BadAddress(None) => format!("{actor} used an invalid or misaligned address"),
        CrashCause::BadInstruction => format!("{actor} met an instruction that it may not run"),
        CrashCause::Aborted(Abort::Assertion) => format!("an assertion failed in {top}"),
        CrashCause::Aborted(Abort::UncaughtException) => match callee {
            Some("__cxa_throw" | "__cxa_rethrow") => format!("{top} threw an exception that nothing catches"),
            _ => format!("{actor} threw an exception that nothing catches"),
        },
        CrashCause::Aborted(Abort::Overrun) => format!("a check in {top} found that an array has been overrun"),
        CrashCause::Aborted(Abort::Free) => {
            format!("{actor} aborted: the block is free already, was never allocated, or is damaged")
        }
        CrashCause::Aborted(Abort::Allocation) => format!("{actor} aborted: the heap has been damaged"),
        CrashCause::Aborted(Abort::Other) => format!("the program aborted in {site}"),
    }
}

/// The usual cure, if there is one.
pub fn cure(crash: &Crash) -> Option<&'static str> {
    Some(match crash.cause {
        CrashCause::Stopped if crash.library_call.is_some() => {
            "If it should have ended by then, look for a loop that does not end, or for input that it waits for."
        }
        CrashCause::Stopped => "If it should have ended by then, look for a loop whose condition never changes.",
        CrashCause::Overflow { recursing: Some(_), .. } => {
            "Make sure that each call comes nearer to a base case. `stacklens depth` tells more."
        }
        CrashCause::Overflow { .. } => {
            "Move large arrays to the heap, or make them static. `stacklens depth` names them."
        }
        CrashCause::DivisionByZero => "Test the divisor before you divide.",
        CrashCause::QuotientTooLarge => {
            "The dividend starts in rdx: clear that before div, or use cdq or cqo before idiv."
        }
        CrashCause::NullPointer(_) if crash.library_call.is_some() => {
            "Look for an argument that is NULL, or a number in place of an address, as when scanf lacks a &."
        }
        CrashCause::NullPointer(_) if crash.is_assembly => {
            "Look for a number in place of an address. In AT&T syntax, a constant needs a $."
        }
        CrashCause::NullPointer(_) => "Test the pointer before you follow it, or find out why it is NULL.",
        CrashCause::NoCode(_) if crash.is_assembly => "Check the target, and that the code is in the section .text.",
        CrashCause::NoCode(_) => "Set a function pointer before you call it.",
        CrashCause::BadAddress(_) if crash.is_assembly => {
            "Look for a wild index, a value in place of its address, or an address that was cut to 32 bits."
        }
        CrashCause::ReadOnly(_) => "A string literal or a constant cannot be changed: copy it to an array first.",
        CrashCause::Misaligned(_) => "Align the address to the vector's size, or use movups or movdqu.",
        CrashCause::BadAddress(_) => {
            "Look for a wild index, or a pointer that was never set or was read from a freed block."
        }
        CrashCause::Aborted(Abort::UncaughtException) => "Avoid what the message complains of, or catch the exception.",
        CrashCause::Aborted(Abort::Free) => "Free only what was allocated, once, and write only within each block.",
        CrashCause::Aborted(Abort::Allocation) => {
            "Look for an earlier write past the end of a block or to a freed one; valgrind names its line."
        }
        _ => return None,
    })
}

/// The clause, with the newest activation by its function's name.
pub fn message(crash: &Crash) -> String {
    let newest = crash.callers.newest.first().map(|caller| &caller.function);
    clause(crash, crash.place.as_ref().map(|place| &place.function).or(newest).map_or("the program", String::as_str))
}

/// Such as `list.c:9: SIGSEGV: height followed a NULL pointer, to address 0x8`.
pub fn headline(crash: &Crash) -> String {
    let parts = [crash.place.as_ref().map(findings::place), crash.signal.map(signal_name), Some(message(crash))];
    Vec::from_iter(parts.into_iter().flatten()).join(": ")
}

/// A row for each known value of the line, the first with a heading.
pub fn values(crash: &Crash) -> Vec<(&'static str, String)> {
    let known = crash.values.iter().filter(|(_, value)| value.is_known());
    let values =
        known.map(|(name, value)| format!("{name} = {}", clipped(&Wording::FULL.value(value), MAX_VALUE_COLUMNS)));
    ["Values"].into_iter().chain(std::iter::repeat("")).zip(values).collect()
}

/// What follows the headline: rows of a heading, which may be empty, and a text.
pub fn details(crash: &Crash, follows_mistake: bool) -> Vec<(&'static str, String)> {
    let mut rows = values(crash);
    rows.extend(damage::callers("Calls", &crash.callers));
    let cure = if follows_mistake { Some("Start with the first mistake above.") } else { cure(crash) };
    rows.extend(cure.map(|cure| ("Cure", cure.to_owned())));
    rows
}
