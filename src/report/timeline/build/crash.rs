//! What a signal means, with its cause where the machine tells.

use super::draft::Now;
use crate::{
    analysis::{depth, steps::Listed},
    report::words::{counted, grouped},
    run::{Signal, signal_name},
};
use nix::libc::{SIGABRT, SIGFPE};

/// An address below this is NULL, or a member or an element of what NULL points to.
const NEAR_NULL: u64 = 4096;
/// A function that comes so often among the newest so many activations is recursing.
const RECURSION: (usize, usize) = (8, 256);

/// `top` is the running activation, `faulted` its instruction, and `complaint` what it has just written to stderr.
pub(super) fn sentence(
    now: Now<'_>,
    top: &str,
    signal: &Signal,
    faulted: Option<&Listed>,
    complaint: Option<&str>,
) -> String {
    let (scene, name) = (now.scene, signal_name(signal.number));
    match (signal.fault_address(), signal.number) {
        _ if !signal.is_crash() => format!("{name} interrupted {top}."),
        _ if scene.stack.top().is_some_and(|top| top.hijacked) => {
            format!("{name}: {top} could not return, because its return address was overwritten.")
        }
        _ if depth::ran_off(signal, &scene.bounds, &scene.machine) => overflow(now, top, &name),
        (_, SIGFPE) if signal.code > 0 => match faulted.and_then(|it| it.divisor(&scene.machine)) {
            Some(0) => format!("{name}: division by zero in {top}."),
            Some(_) => format!("{name}: a division in {top} has a quotient too large for its register."),
            None => format!("{name}: division by zero in {top}, or another error of arithmetic."),
        },
        (_, SIGABRT) => {
            let reason = complaint.map(|text| format!(": “{text}”")).unwrap_or_default();
            format!("{name}: the program aborted in {top}{reason}.")
        }
        (Some(address), _) if address < NEAR_NULL && address == signal.pc.0 => {
            format!("{name}: {top} called through a NULL pointer.")
        }
        (Some(address @ ..NEAR_NULL), _) => format!("{name}: {top} followed a NULL pointer, to address {address:#x}."),
        (Some(address), _) => format!("{name}: {top} may not use address {address:#x}."),
        (None, _) => format!("{name} in {top}."),
    }
}

fn overflow(Now { scene, program, .. }: Now<'_>, top: &str, name: &str) -> String {
    let (depth, bytes) = (grouped(scene.stack.depth() as u64), counted(scene.bounds.end - scene.bounds.start, "byte"));
    let newest: Vec<_> = scene.stack.frames().iter().rev().take(RECURSION.1).map(|it| it.routine).collect();
    let recursing = newest.iter().find(|routine| newest.iter().filter(|other| other == routine).count() >= RECURSION.0);
    match recursing.map(|&routine| &program[routine].name) {
        Some(function) => format!(
            "{name}: the stack overflowed its {bytes}, {depth} calls deep in {function}: \
             recursion that does not end, or not soon enough."
        ),
        None => {
            format!("{name}: the stack overflowed its {bytes} in {top}, {depth} calls deep: its frames are too large.")
        }
    }
}
