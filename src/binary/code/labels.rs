//! The functions of hand-written assembly, whose labels have no size and say nothing of what they mark.
//!
//! A label starts a function if it is exported, is called, or opens a frame. The function is whatever control
//! reaches from there, so a loop's label is no function, and data among the instructions is left alone.

use super::{FlowControl, Instruction, Mnemonic, direct_target, indirect_targets, is_call, targets::addresses};
use crate::binary::{Function, Image, Symbol};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    rc::Rc,
};

/// `push %rbp; mov %rsp,%rbp`, in both encodings.
const OPENINGS: [&[u8]; 2] = [b"\x55\x48\x89\xe5", b"\x55\x48\x8b\xec"];

/// The functions among `labels`, each of which comes with the free bytes that follow it.
pub fn labelled_functions(image: &Image, labels: &[(&Symbol, Range<u64>)]) -> Vec<Function> {
    let labels: BTreeMap<u64, _> = labels.iter().map(|(symbol, room)| (room.start, (*symbol, room.end))).collect();
    let opens_frame = |at: u64| OPENINGS.iter().any(|opening| image.bytes_at(at).starts_with(opening));
    let evident = labels.iter().filter(|(at, (symbol, _))| !symbol.local || **at == image.entry || opens_frame(**at));
    let mut starts: BTreeSet<u64> = evident.map(|(at, _)| *at).collect();
    let mut data = BTreeSet::new();
    loop {
        let bodies = starts.iter().map(|&start| {
            let next = starts.range(start + 1..).next().copied().unwrap_or(u64::MAX);
            (start, reach(image, start..labels[&start].1.min(next), &data))
        });
        let bodies: Vec<_> = bodies.collect();
        let known = (starts.len(), data.len());
        for instruction in bodies.iter().flat_map(|(_, body)| body) {
            let called = direct_target(instruction).filter(|_| is_call(instruction));
            starts.extend(called.filter(|target| labels.contains_key(target)));
            data.extend(addresses(instruction).filter(|address| labels.contains_key(address)));
        }
        if known == (starts.len(), data.len()) {
            let code = bodies.iter().filter(|(_, body)| !body.is_empty() && !body.iter().any(is_nonsense));
            return code
                .map(|(start, body)| Function::new(labels[start].0.source_name(), runs(body), Rc::default()))
                .collect();
        }
    }
}

/// Text soon decodes to something that no program may run.
fn is_nonsense(instruction: &Instruction) -> bool {
    instruction.is_invalid() || instruction.is_privileged() && instruction.mnemonic() != Mnemonic::Hlt
}

/// The instructions in `room` that control reaches from its start, in order.
fn reach(image: &Image, room: Range<u64>, data: &BTreeSet<u64>) -> Vec<Instruction> {
    let whole = Function::new(String::new(), vec![room.clone()], Rc::default());
    let (mut found, mut pending) = (BTreeMap::new(), vec![room.start]);
    while let Some(address) = pending.pop() {
        let is_new = room.contains(&address) && !found.contains_key(&address);
        let Some(instruction) = image.instructions(&(address..room.end)).next().filter(|_| is_new) else { continue };
        let next = instruction.next_ip();
        // What follows a call of `exit` may be anything.
        let is_code = || !data.contains(&next) && image.instruction_at(next).is_some_and(|i| !is_nonsense(&i));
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

/// The unbroken stretches of `code`.
fn runs(code: &[Instruction]) -> Vec<Range<u64>> {
    code.chunk_by(|a, b| b.ip() <= a.next_ip()).map(|run| run[0].ip()..run[run.len() - 1].next_ip()).collect()
}
