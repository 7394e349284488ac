//! The functions of hand-written assembly, whose labels have no size and say nothing of what they mark.
//!
//! A label starts a function if it is exported, is called, or opens a frame, unless another function runs into it
//! with something still pushed. The function is whatever control reaches from there, so a loop's label is no
//! function, and data among the instructions is left alone.

use super::{
    FlowControl, Instruction, Mnemonic, direct_target, falls_through, indirect_targets, is_call, targets::addresses,
};
use crate::binary::{FileAddr, Function, Image, Symbol};
use iced_x86::Register::{RBP, RSP};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    rc::Rc,
};

/// `push %rbp; mov %rsp,%rbp`, in both encodings.
const PROLOGUES: [&[u8]; 2] = [b"\x55\x48\x89\xe5", b"\x55\x48\x8b\xec"];

/// The functions among `labels`, each of which comes with the free bytes that follow it.
pub fn labelled_functions(image: &Image, labels: &[(&Symbol, Range<FileAddr>)]) -> Vec<Function> {
    let labels: BTreeMap<FileAddr, _> = labels.iter().map(|(symbol, room)| (room.start, (*symbol, room.end))).collect();
    let has_prologue = |at: FileAddr| PROLOGUES.iter().any(|opening| image.bytes_at(at).starts_with(opening));
    let evident = labels.iter().filter(|(at, (symbol, _))| !symbol.local || **at == image.entry || has_prologue(**at));
    let mut starts: BTreeSet<FileAddr> = evident.map(|(at, _)| *at).collect();
    let (mut data, mut called, mut inner) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    loop {
        let bodies = starts.iter().map(|&start| {
            let next = starts.range(start + 1..).next().copied().unwrap_or(FileAddr::MAX);
            (start, reachable(image, start..labels[&start].1.min(next), &data))
        });
        let bodies: Vec<_> = bodies.collect();
        let known = (called.len(), data.len(), inner.len());
        for instruction in bodies.iter().flat_map(|(_, body)| body) {
            let callee = direct_target(instruction).filter(|_| is_call(instruction));
            called.extend(callee.filter(|target| labels.contains_key(target)));
            data.extend(addresses(instruction).filter(|address| labels.contains_key(address)));
        }
        for (_, body) in &bodies {
            let is_unproven =
                |label: &FileAddr| starts.contains(label) && !called.contains(label) && !has_prologue(*label);
            inner.extend(exits_with_pushes(body).into_iter().filter(is_unproven));
        }
        starts = &(&starts - &inner) | &called;
        if known == (called.len(), data.len(), inner.len()) {
            let code = bodies.iter().filter(|(_, body)| !body.is_empty() && !body.iter().any(cannot_run));
            return code
                .map(|(start, body)| {
                    Function::new(labels[start].0.source_name(), contiguous_ranges(body), Rc::default())
                })
                .collect();
        }
    }
}

/// The addresses outside `body` that it jumps or runs on to while it has something on the stack.
fn exits_with_pushes(body: &[Instruction]) -> Vec<FileAddr> {
    let (mut exits, mut seen) = (Vec::new(), BTreeSet::new());
    let mut pending: Vec<(FileAddr, i64)> = body.first().map(|first| (first.ip(), 0)).into_iter().collect();
    while let Some((address, pushed)) = pending.pop() {
        let Ok(index) = body.binary_search_by_key(&address, Instruction::ip) else {
            exits.extend((pushed > 0).then_some(address));
            continue;
        };
        let instruction = &body[index];
        let amount = instruction.try_immediate(1).ok().map(|amount| amount as i64);
        let pushed = match (instruction.mnemonic(), instruction.op0_register(), amount) {
            _ if !seen.insert(address) => continue,
            (Mnemonic::Call, ..) => pushed,
            (Mnemonic::Sub, RSP, Some(amount)) => pushed + amount,
            (Mnemonic::Add, RSP, Some(amount)) => pushed - amount,
            (Mnemonic::Mov, RSP, _) if instruction.op1_register() == RBP => 8,
            (Mnemonic::Leave, ..) | (_, RSP, _) => 0,
            _ => pushed - i64::from(instruction.stack_pointer_increment()),
        };
        // A call or a system call at the end of a function may never return.
        let is_last = index + 1 == body.len() && instruction.flow_control() != FlowControl::Next;
        let runs_on = falls_through(instruction) && (!is_last || instruction.is_jcc_short_or_near());
        let jump = direct_target(instruction).filter(|_| !is_call(instruction));
        pending.extend(jump.into_iter().chain(runs_on.then(|| instruction.next_ip())).map(|next| (next, pushed)));
    }
    exits
}

/// Whether no user program may run it. Data that is decoded as code, such as a string, soon yields such an instruction.
fn cannot_run(instruction: &Instruction) -> bool {
    instruction.is_invalid() || instruction.is_privileged() && instruction.mnemonic() != Mnemonic::Hlt
}

/// The instructions in `room` that control reaches from its start, in order.
fn reachable(image: &Image, room: Range<FileAddr>, data: &BTreeSet<FileAddr>) -> Vec<Instruction> {
    let whole = Function::new(String::new(), vec![room.clone()], Rc::default());
    let (mut found, mut pending) = (BTreeMap::new(), vec![room.start]);
    while let Some(address) = pending.pop() {
        let is_new = room.contains(&address) && !found.contains_key(&address);
        let Some(instruction) = image.instructions(&(address..room.end)).next().filter(|_| is_new) else { continue };
        let next = instruction.next_ip();
        // What follows a call of `exit` may be anything.
        let is_code = || !data.contains(&next) && image.instruction_at(next).is_some_and(|i| !cannot_run(&i));
        found.insert(address, instruction);
        match instruction.flow_control() {
            FlowControl::Return | FlowControl::Exception => {}
            FlowControl::UnconditionalBranch => pending.extend(direct_target(&instruction)),
            FlowControl::ConditionalBranch => pending.extend(direct_target(&instruction).into_iter().chain([next])),
            FlowControl::IndirectBranch => {
                let so_far: Vec<_> = found.values().copied().collect();
                let targets = indirect_targets(image, &whole, &so_far).into_iter();
                pending.extend(targets.filter(|target| !data.contains(target)));
            }
            FlowControl::Next if instruction.mnemonic() != Mnemonic::Hlt => pending.push(next),
            _ => pending.extend(is_code().then_some(next)),
        }
    }
    found.into_values().collect()
}

/// The address ranges that `code`, which is sorted, covers.
fn contiguous_ranges(code: &[Instruction]) -> Vec<Range<FileAddr>> {
    code.chunk_by(|a, b| b.ip() <= a.next_ip()).map(|run| run[0].ip()..run[run.len() - 1].next_ip()).collect()
}

#[cfg(test)]
mod tests {
    use crate::binary::testing::load;

    /// The name and the length of each function in `assembly`.
    fn functions(assembly: &str) -> Vec<(String, u64)> {
        let modules = load(assembly);
        let all = modules.iter().next().unwrap().image().unwrap().functions().iter();
        all.map(|function| (function.name.clone(), function.ranges[0].end - function.entry)).collect()
    }

    #[test]
    fn a_called_label_is_a_function_and_a_loop_or_a_string_is_not() {
        let found = functions(
            r#".globl top; top: call helper; again: dec %edi; jnz again; ret
           helper: lea greeting(%rip),%rax; ret
           greeting: .asciz "hello""#,
        );
        assert_eq!(found, [("top".to_owned(), 10), ("helper".to_owned(), 8)]);
    }

    #[test]
    fn an_exported_label_that_is_reached_with_something_pushed_is_no_function() {
        assert_eq!(functions(".globl f, middle; f: push %rbx; middle: pop %rbx; ret"), [("f".to_owned(), 3)]);
    }
}
