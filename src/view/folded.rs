//! Stacks as flame-graph tools read them: on each line the names with `;` between, then a weight.

use crate::{
    analysis::{
        bound::Root,
        depth::{Depth, FrameClass, Part, PathFrame, Recursion, ThreadUse},
        merged::Merged,
    },
    report::{columns::printable, depth::gate::full_name, words::counted},
};
use std::io::{self, Write};

/// Writes a line for each path, weighted by its calls.
pub fn write_calls(out: &mut impl Write, merged: &Merged) -> io::Result<()> {
    let families = merged.families();
    let names: Vec<_> = merged.names.iter().map(|name| folded_name(name)).collect();
    let mut path = String::new();
    let mut pending: Vec<_> = families[0].0.iter().rev().map(|&root| (root, 0)).collect();
    while let Some((index, parent_length)) = pending.pop() {
        let branch = &merged.branches[index];
        path.truncate(parent_length);
        path.extend([if parent_length == 0 { "" } else { ";" }, &names[branch.name as usize]]);
        writeln!(out, "{path} {}", branch.calls + branch.folded_calls)?;
        pending.extend(families[index].0.iter().rev().map(|&child| (child, path.len())));
    }
    Ok(())
}

/// Writes a line for each frame at each thread's peak, so that a thread's lines add up to that peak. If there are
/// several threads, their names come first.
pub fn write_depth(out: &mut impl Write, depth: &Depth) -> io::Result<()> {
    let has_several = depth.stacks().nth(1).is_some();
    for thread in depth.stacks() {
        let lead = has_several.then(|| full_name(thread));
        let base = [("[above the first frame]".to_owned(), thread.path.base_bytes)];
        write_stack(out, lead.as_deref(), base)?;
        write_stack(out, lead.as_deref(), frames(thread))?;
        // It may have been written at any time, so it lies below no frame in particular.
        let below = [("[library code]".to_owned(), thread.peak_bytes().saturating_sub(thread.path.bytes()))];
        write_stack(out, lead.as_deref(), below)?;
    }
    Ok(())
}

/// Writes the deepest path of each of `roots`.
pub fn write_bound(out: &mut impl Write, roots: &[Root]) -> io::Result<()> {
    roots
        .iter()
        .try_for_each(|root| write_stack(out, None, root.path.iter().map(|it| (it.function.clone(), it.total()))))
}

/// Writes a line for each of `frames` that takes any bytes, weighted by those.
fn write_stack(
    out: &mut impl Write,
    lead: Option<&str>,
    frames: impl IntoIterator<Item = (String, u64)>,
) -> io::Result<()> {
    let mut path = lead.map(folded_name).unwrap_or_default();
    for (name, bytes) in frames {
        path.extend([if path.is_empty() { "" } else { ";" }, &folded_name(&name)]);
        if bytes > 0 {
            writeln!(out, "{path} {bytes}")?;
        }
    }
    Ok(())
}

/// A name that holds nothing which separates those of a folded stack.
fn folded_name(name: &str) -> String {
    printable(name).replace(';', ",")
}

fn frames(thread: &ThreadUse) -> Vec<(String, u64)> {
    let mut frames = Vec::new();
    for part in &thread.path.parts {
        match part {
            Part::Frame(frame) => frames.push((name(frame), frame.bytes)),
            Part::Recursion(recursion) => frames.extend(one_turn(recursion)),
            Part::Omitted { frames: count, bytes } => frames.push((format!("[{}]", counted(*count, "frame")), *bytes)),
        }
    }
    frames
}

fn name(frame: &PathFrame) -> String {
    let is_function = matches!(frame.class, FrameClass::Function | FrameClass::Untraced);
    if is_function { frame.function.clone() } else { format!("[{}]", frame.function) }
}

/// A line repeats its whole path, so a recursion is one turn, whose frames share the bytes of all.
fn one_turn(recursion: &Recursion) -> impl Iterator<Item = (String, u64)> {
    let whole: u64 = recursion.turn.iter().map(|frame| frame.bytes).sum();
    let share = move |bytes: u64| (u128::from(recursion.bytes) * u128::from(bytes) / u128::from(whole.max(1))) as u64;
    recursion.turn.iter().scan(0, move |above, frame| {
        let before = share(*above);
        *above += frame.bytes;
        Some((name(frame), share(*above) - before))
    })
}
