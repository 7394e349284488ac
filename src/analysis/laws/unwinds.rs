//! Law 1: why activations end without returning. The replay's cause may be a guess, so the code must bear it out.

use super::{Reason, evidence};
use crate::{
    binary::{Author, Function},
    code,
    run::{Activation, Cause, Event},
};

/// The reason and the evidence for a run of unwinds, of which `top` is the first.
pub(super) fn explain(event: &Event<'_>, top: &Activation, cause: Cause) -> (Reason, String) {
    let (reason, evidence) = match cause {
        Cause::Exit => (Reason::Exit, "its thread or process exited before it returned"),
        Cause::PthreadExit => (Reason::Exit, "its thread exited or was cancelled before it returned"),
        Cause::Exec => (Reason::Exit, "exec replaced the program before it returned"),
        Cause::Signal | Cause::Stopped => (Reason::Killed, "a signal killed the process before it returned"),
        Cause::Overwritten => (Reason::Overwritten, "its ret did not go back to its caller"),
        Cause::Abandoned => (Reason::StackSwitch, "its stack was never resumed, and was used again"),
        Cause::Longjmp | Cause::Exception | Cause::Panic => {
            return landing(event).or_else(|| jump(event, top)).or_else(|| unseen(event, top, cause)).unwrap_or_else(
                || (Reason::Unexplained, "its frame was dropped with no return, longjmp or exception".to_owned()),
            );
        }
    };
    (reason, evidence.to_owned())
}

/// The machine is where only a longjmp or the unwinder leads.
fn landing(event: &Event<'_>) -> Option<(Reason, String)> {
    let pc = event.machine?.registers.pc();
    let (image, inside) = event.modules.locate_traced(pc)?;
    let function = image.function_at(inside)?;
    let place = |at| image.line_at(at).map_or(function.name.clone(), |line| format!("{}, {line}", function.name));
    if code::landing_pads(image, function).contains(&inside) {
        return Some((
            Reason::Exception,
            format!("never returned; the unwinder landed above it, in {}", place(inside)),
        ));
    }
    let callee = evidence::callee_before(image, inside)?.trim_start_matches('_');
    ["setjmp", "sigsetjmp", "getcontext", "swapcontext"]
        .contains(&callee)
        .then(|| (Reason::Longjmp, format!("never returned; {callee} returned again in {}", place(inside - 1))))
}

/// Assembly can go anywhere by an indirect jump, or by a `ret` to an address that it has pushed.
fn jump(event: &Event<'_>, top: &Activation) -> Option<(Reason, String)> {
    let (image, function) = event.program[top.routine].code.as_ref()?;
    let evidence = || (Reason::Jump, "it left by a jump to an address that it had popped or pushed".to_owned());
    (image.author(function) == Author::Person && evidence::jumps_indirectly(image, function)).then(evidence)
}

/// Both ends of the jump can lie in untraced code, but only if the newest activation calls any.
fn unseen(event: &Event<'_>, top: &Activation, cause: Cause) -> Option<(Reason, String)> {
    let routine = &event.program[top.routine];
    let traced = |callee: &Function| {
        routine.to_runtime(callee.entry).and_then(|entry| event.program.routine_at(event.modules, entry)).is_some()
    };
    let calls_out =
        top.left || routine.code.as_ref().is_none_or(|(image, function)| evidence::calls_out(image, function, traced));
    let reason = if cause == Cause::Longjmp { Reason::Longjmp } else { Reason::Exception };
    calls_out.then(|| (reason, format!("never returned; untraced code under {} jumped past it", routine.name)))
}
