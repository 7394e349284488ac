//! Why a build makes no call where another does, if its DWARF or its code proves why.

use crate::{
    binary::{Function, Image, Line},
    code::{Code, Instruction},
    run::Routine,
};

/// The instructions of `function` that may call a function named `callee`, or jump to another such.
fn calls_of<'a>(image: &'a Image, function: &'a Function, callee: &'a str) -> impl Iterator<Item = Instruction> + 'a {
    let exits = Code::of(function, image).exits().into_iter();
    exits.filter(move |exit| image.callee_name(exit).is_none_or(|name| name == callee))
}

/// `host` has the code of `callee` for the call at `line`, and no call of it is left at that line.
pub(super) fn is_inlined(host: &Routine, callee: &str, line: Option<&Line>) -> bool {
    let Some((image, function)) = &host.code else { return false };
    // Each build of a sample has a folder of its own.
    let is_here = |other: Option<&Line>| {
        line.zip(other).is_none_or(|(line, other)| (line.number, line.file_name()) == (other.number, other.file_name()))
    };
    function.body(image).inlined.iter().any(|call| call.name == callee && is_here(call.called_at.as_ref()))
        && !calls_of(image, function, callee).any(|call| is_here(image.line_at(call.ip()).as_ref()))
}

/// `recursive` has no loop, and what `host` has of it in another build has a loop and no call of itself.
pub(super) fn is_loop(host: &Routine, recursive: &Routine) -> bool {
    let (Some((image, function)), Some((other_image, other))) = (&host.code, &recursive.code) else { return false };
    let name = &recursive.name;
    calls_of(image, function, name).next().is_none()
        && has_loop(image, function, name)
        && !has_loop(other_image, other, name)
}

/// Whether a branch closes a cycle in the code that `function` has from the source of `name`.
fn has_loop(image: &Image, function: &Function, name: &str) -> bool {
    let code = Code::of(function, image);
    let source_of = |at| function.body(image).inlined_at(at).last().map_or(&function.name, |call| &call.name);
    code.branches().any(|(index, branch)| code.closes_loop(index) && source_of(branch.ip()) == name)
}
