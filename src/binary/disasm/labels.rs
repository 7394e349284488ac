//! The functions of hand-written assembly, whose labels have no size and say nothing of what they mark.
//!
//! A label starts a function if it is exported, is typed as one, is called, or opens a frame, unless another function
//! runs into it with something still pushed. So does code that only a pointer or a tail jump leads to. The function is
//! whatever control reaches from there, so a loop's label is no function, and data among the instructions is left alone.

use super::{
    FlowControl, Instruction, Mnemonic, direct_target, falls_through, indirect_targets, is_call, targets::addresses,
};
use crate::binary::{FileAddr, Function, Image, Symbol, ownership::is_start_up};
use iced_x86::Register::{RBP, RSP};
use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    rc::Rc,
};

/// `push %rbp; mov %rsp,%rbp`, in both encodings.
const PROLOGUES: [&[u8]; 2] = [b"\x55\x48\x89\xe5", b"\x55\x48\x8b\xec"];

/// A function's instructions, in order of address.
type Body = Vec<Instruction>;

/// The functions among `labels`, each of which comes with the free bytes that follow it. `compiled` are the others.
pub fn labelled_functions(
    image: &Image,
    labels: &[(&Symbol, Range<FileAddr>)],
    compiled: &[Function],
) -> Vec<Function> {
    let labels = labels.iter().map(|(symbol, room)| (room.start, (*symbol, room.end))).collect();
    let mut search = Search { image, labels, starts: BTreeSet::new(), mentioned: BTreeSet::new() };
    let mut bodies = search.bodies(compiled);
    bodies.retain(|_, body| !body.is_empty() && !body.iter().any(cannot_run));
    search.add_distant_parts(&mut bodies);
    let function = |(start, body): (&FileAddr, &Body)| {
        let mut ranges = contiguous_ranges(body, *start);
        ranges.sort_by_key(|range| range.start != *start);
        let mut function = Function::new(search.labels[start].0.source_name(), ranges, Rc::default());
        // Most programs have no other labels, and need not wait for their line tables.
        let has_line = !is_start_up(&function.name) && search.has_line(*start);
        function.declared = has_line.then(|| image.line_at(*start)).flatten();
        function
    };
    bodies.iter().map(function).collect()
}

struct Search<'a> {
    image: &'a Image,
    /// Each label, with the end of the free bytes that follow it.
    labels: BTreeMap<FileAddr, (&'a Symbol, FileAddr)>,
    starts: BTreeSet<FileAddr>,
    /// The labels whose address some instruction takes. They mark data, unless the line table says otherwise.
    mentioned: BTreeSet<FileAddr>,
}

impl Search<'_> {
    /// Finds the starts. Each function's code may tell of more, or show that one was none.
    fn bodies(&mut self, compiled: &[Function]) -> BTreeMap<FileAddr, Body> {
        let image = self.image;
        let has_prologue = |at: FileAddr| PROLOGUES.iter().any(|opening| image.bytes_at(at).starts_with(opening));
        let compiled_calls = LazyCell::new(|| call_targets(image, compiled));
        // A jump to one of these with something pushed is a mistake, and does not make it a part of the jumper.
        let is_proven = |at: FileAddr, symbol: &Symbol| {
            let is_entry = !symbol.is_label || symbol.name == "main" || at == image.entry;
            is_entry || has_prologue(at) || !symbol.local && compiled_calls.contains(&at)
        };
        let is_evident = |at, symbol: &Symbol| !symbol.local && !symbol.seems_data || is_proven(at, symbol);
        self.starts = self.labels.iter().filter(|(at, (it, _))| is_evident(**at, it)).map(|(at, _)| *at).collect();
        let has_private_labels = self.starts.len() < self.labels.len();
        let stored = has_private_labels.then(|| image.code_pointers()).into_iter().flatten();
        let stored: BTreeSet<_> = stored.filter(|address| self.labels.contains_key(address)).collect();
        let (mut called, mut inner) = (BTreeSet::new(), BTreeSet::new());
        loop {
            let bodies: BTreeMap<_, _> = self.starts.iter().map(|&start| (start, self.reachable(start))).collect();
            let known = (called.len(), self.mentioned.len(), inner.len());
            let code = || bodies.values().flatten();
            self.mentioned.extend(code().flat_map(addresses).filter(|address| self.labels.contains_key(address)));
            // Some of these bodies may be data, and nothing is to be concluded from that.
            if self.mentioned.len() > known.1 {
                continue;
            }
            let calls = code().filter(|it| is_call(it) && !self.takes_address(it));
            called.extend(calls.filter_map(direct_target).filter(|target| self.labels.contains_key(target)));
            let exits = bodies.values().flat_map(|body| exits_with_pushes(body));
            let is_start = |at: &FileAddr| self.labels.get(at).is_some_and(|(symbol, _)| is_proven(*at, symbol));
            inner.extend(exits.filter(|exit| !called.contains(exit) && !is_start(exit)));
            if known == (called.len(), self.mentioned.len(), inner.len()) {
                let covered = covered_by(&bodies);
                let pointed_at = self.mentioned.union(&stored).copied().filter(|&label| self.marks_code(label));
                let jumped_to = code().filter_map(direct_target);
                let is_left =
                    |at: &FileAddr| self.labels.contains_key(at) && !covered.contains(at) && !inner.contains(at);
                called.extend(pointed_at.chain(jumped_to).filter(is_left));
                if called.len() == known.0 {
                    return bodies;
                }
            }
            self.starts = &(&self.starts - &inner) | &called;
        }
    }

    /// Gives each function the code that it jumps to beyond its neighbours, such as a shared way out at the file's end.
    fn add_distant_parts(&self, bodies: &mut BTreeMap<FileAddr, Body>) {
        let mut covered = covered_by(bodies);
        for body in bodies.values_mut() {
            let mut index = 0;
            while let Some(instruction) = body.get(index) {
                let target = direct_target(instruction).filter(|_| !is_call(instruction));
                if let Some(label) = target.filter(|at| self.labels.contains_key(at) && !covered.contains(at)) {
                    body.extend(self.reachable(label).into_iter().filter(|it| covered.insert(it.ip())));
                }
                index += 1;
            }
            body.sort_by_key(Instruction::ip);
        }
    }

    /// Whether `call` only finds the address of what follows it: it calls a `pop`, and no code waits for a return.
    fn takes_address(&self, call: &Instruction) -> bool {
        let target = direct_target(call).and_then(|target| self.image.instruction_at(target));
        let Some(pop) = target.filter(|target| target.mnemonic() == Mnemonic::Pop) else { return false };
        let next = call.next_ip();
        let is_typed_as_data = self.labels.range(..=next).next_back().is_some_and(|(_, (label, _))| label.seems_data);
        let lacks_line = self.has_line(pop.ip()) && !self.has_line(next);
        pop.ip() == next || is_typed_as_data || lacks_line || !may_be_code(self.image, next..FileAddr::MAX)
    }

    /// Whether the assembler shows `label` to be code. GAS gives data no line, and NASM gives its labels a type.
    fn marks_code(&self, label: FileAddr) -> bool {
        self.has_line(label) && !self.labels[&label].0.seems_data
    }

    /// Whether a line of source starts at `label`.
    fn has_line(&self, label: FileAddr) -> bool {
        self.image.lines_in(&(label..label + 1)).first().is_some_and(|(start, _)| *start == label)
    }

    /// The instructions that control reaches from `label`, short of the next function, in order.
    fn reachable(&self, label: FileAddr) -> Body {
        let image = self.image;
        let next_start = self.starts.range(label + 1..).next().copied().unwrap_or(FileAddr::MAX);
        let room = label..self.labels[&label].1.min(next_start);
        let whole = Function::new(String::new(), vec![room.clone()], Rc::default());
        let is_data = |at: FileAddr| self.mentioned.contains(&at) && !self.marks_code(at);
        let (mut found, mut pending) = (BTreeMap::new(), vec![room.start]);
        while let Some(address) = pending.pop() {
            let is_new = room.contains(&address) && !found.contains_key(&address);
            let Some(instruction) = image.instructions(&(address..room.end)).next().filter(|_| is_new) else {
                continue;
            };
            let next = instruction.next_ip();
            found.insert(address, instruction);
            match instruction.flow_control() {
                FlowControl::Return | FlowControl::Exception => {}
                FlowControl::UnconditionalBranch => pending.extend(direct_target(&instruction)),
                FlowControl::ConditionalBranch => pending.extend(direct_target(&instruction).into_iter().chain([next])),
                FlowControl::IndirectBranch => {
                    let so_far: Vec<_> = found.values().copied().collect();
                    let targets = indirect_targets(image, &whole, &so_far).into_iter();
                    pending.extend(targets.filter(|&target| !is_data(target)));
                }
                FlowControl::Next if instruction.mnemonic() != Mnemonic::Hlt => pending.push(next),
                _ if self.takes_address(&instruction) => pending.extend(direct_target(&instruction)),
                // What follows a call of `exit` may be anything.
                _ if self.mentioned.contains(&next) => {}
                _ => pending.extend(may_be_code(image, next..room.end).then_some(next)),
            }
        }
        found.into_values().collect()
    }
}

/// Whether the bytes at the start of `room` could run, as far as they would without a jump or a call.
fn may_be_code(image: &Image, room: Range<FileAddr>) -> bool {
    let goes_on = |it: &Instruction| matches!(it.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch);
    let last = image.instructions(&room).find(|it| cannot_run(it) || !goes_on(it));
    last.is_none_or(|last| !cannot_run(&last))
}

/// What `functions` call directly.
fn call_targets(image: &Image, functions: &[Function]) -> BTreeSet<FileAddr> {
    let code = functions.iter().flat_map(|function| &function.ranges).flat_map(|range| image.instructions(range));
    code.filter(|it| is_call(it)).filter_map(|call| direct_target(&call)).collect()
}

/// The addresses of all instructions in `bodies`.
fn covered_by(bodies: &BTreeMap<FileAddr, Body>) -> BTreeSet<FileAddr> {
    bodies.values().flatten().map(Instruction::ip).collect()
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
        if instruction.flow_control() == FlowControl::IndirectBranch {
            // It leads to whatever nothing else does, so those come last.
            let cases = body.windows(2).filter(|pair| !falls_through(&pair[0]));
            pending.splice(..0, cases.map(|pair| (pair[1].ip(), pushed)));
        }
        pending.extend(jump.into_iter().chain(runs_on.then(|| instruction.next_ip())).map(|next| (next, pushed)));
    }
    exits
}

/// Whether no user program may run it. Data that is decoded as code, such as a string, soon yields such an instruction.
fn cannot_run(instruction: &Instruction) -> bool {
    instruction.is_invalid() || instruction.is_privileged() && instruction.mnemonic() != Mnemonic::Hlt
}

/// The address ranges that `code`, which is sorted, covers. One of them starts at `entry`.
fn contiguous_ranges(code: &[Instruction], entry: FileAddr) -> Vec<Range<FileAddr>> {
    let runs = code.chunk_by(|a, b| b.ip() <= a.next_ip() && b.ip() != entry);
    runs.map(|run| run[0].ip()..run[run.len() - 1].next_ip()).collect()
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
    fn a_function_that_pops_its_return_address_still_returns() {
        let found = functions(".globl top; top: call odd; nop; ret; odd: pop %rax; push %rax; ret");
        assert_eq!(found, [("top".to_owned(), 7), ("odd".to_owned(), 3)]);
    }

    #[test]
    fn an_exported_label_that_is_reached_with_something_pushed_is_no_function() {
        assert_eq!(functions(".globl f, middle; f: push %rbx; middle: pop %rbx; ret"), [("f".to_owned(), 3)]);
    }
}
