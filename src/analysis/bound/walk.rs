//! Follows every path through a function.
//!
//! The walk follows jumps wherever they lead, unless to the start of a function with nothing pushed, which is a tail
//! call. So it needs no symbols, and takes in the cold parts of stripped code and the shared endings of assembly.

use super::{
    known,
    state::{State, Usage, general},
    summary::{Call, Site, Summariser},
    value::Value,
};
use crate::{
    binary::{
        FileAddr, Link,
        cfi::CfaRules,
        register::{R10, R11, RAX, RBP, RDX, RSP, Register},
    },
    code::{Code, FlowControl, Instruction, Mnemonic, direct_target, is_call, landing_pads},
};
use indexmap::IndexSet;
use nix::libc;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::{collections::BTreeSet, ops::Range, rc::Rc};

/// What the code at `entry` does to the stack, and what it calls.
pub(super) fn walk(file: &mut Summariser<'_>, entry: FileAddr) -> (Usage, Vec<Call>) {
    let (starts, pending, calls, parts, usage) = Default::default();
    let mut walk = Walk { file, entry, starts, pending, calls, parts, usage, at_calls: None };
    walk.usage.frame = 8;
    walk.flow(entry, &State::at_entry(), entry - 1);
    walk.settle();
    (walk.usage, walk.calls.into_iter().collect())
}

/// What a walk has learnt of a function that it has been in.
#[derive(Default)]
struct Part {
    /// Where its indirect jumps may lead, once one has been met.
    labels: Option<Rc<[FileAddr]>>,
    /// What holds at those jumps, for each offset of rsp.
    at_jumps: Vec<State>,
    /// By where each stretch of its unwind tables starts, that stretch and its rules for the CFA.
    rules: Vec<(Range<FileAddr>, CfaRules)>,
}

struct Walk<'a, 'b> {
    file: &'b mut Summariser<'a>,
    entry: FileAddr,
    /// What holds at each address that a jump leads to.
    starts: FxHashMap<FileAddr, State>,
    pending: BTreeSet<FileAddr>,
    calls: IndexSet<Call, FxBuildHasher>,
    /// By entry.
    parts: FxHashMap<FileAddr, Part>,
    usage: Usage,
    /// What holds after every call, with the highest rsp. An exception is caught in that state.
    at_calls: Option<State>,
}

impl Walk<'_, '_> {
    fn settle(&mut self) {
        let image = self.file.image;
        loop {
            let mut current = FileAddr(0);
            // Sweeping in order of address settles even an interpreter's loop in a few rounds.
            while let Some(&next) = self.pending.range(current..).next().or(self.pending.first()) {
                current = next;
                self.pending.remove(&current);
                self.run(current);
            }
            let Some(state) = self.at_calls.clone() else { return };
            let functions = self.parts.keys().filter_map(|&entry| image.function_at(entry));
            for pad in functions.flat_map(|function| landing_pads(image, function)).collect::<Vec<_>>() {
                self.flow(pad, &state, pad - 1);
            }
            if self.pending.is_empty() {
                return;
            }
        }
    }

    /// Lets control pass to `target` in `state`, from an instruction at `from`.
    fn flow(&mut self, target: FileAddr, state: &State, from: FileAddr) {
        let Some(known) = self.starts.get_mut(&target) else {
            self.starts.insert(target, state.clone());
            self.pending.insert(target);
            return;
        };
        let before = known.rsp;
        // Every loop has a jump backwards. One that lowers rsp each time round has no bound.
        let grows = state.rsp < before && target <= from;
        self.usage.is_dynamic |= grows;
        let has_changed = match grows {
            true => known.join(&state.clone().with_rsp(before), &mut self.usage),
            false => known.join(state, &mut self.usage),
        };
        if has_changed {
            self.pending.insert(target);
        }
    }

    /// Runs from `start` until control leaves, or comes to where another run starts.
    fn run(&mut self, start: FileAddr) {
        let (image, mut state) = (self.file.image, self.starts[&start].clone());
        let function = image.function_at(start);
        let own_range = function.and_then(|function| function.ranges.iter().find(|range| range.contains(&start)));
        let end = own_range.map_or(FileAddr::MAX, |range| range.end);
        if let Some(function) = function {
            self.parts.entry(function.entry).or_default();
        }
        let (mut previous, is_code) = (None::<Instruction>, image.is_code(start));
        for instruction in image.instructions(&(start..end)).take_while(|_| is_code) {
            if !self.step(&instruction, previous.as_ref(), &mut state) {
                return;
            }
            let next = instruction.next_ip();
            if next == end || function.is_none() && image.function_at(next).is_some() {
                // What follows a last call is another function's, or data.
                let has_ended = matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
                let is_own = function.is_some_and(|function| function.contains(next));
                if is_own || !has_ended && instruction.mnemonic() != Mnemonic::Nop {
                    self.jump(&instruction, next, &state);
                }
                return;
            }
            if self.starts.contains_key(&next) {
                return self.flow(next, &state, instruction.ip());
            }
            previous = Some(instruction);
        }
    }

    /// Runs one instruction, and says whether the next in memory can follow.
    fn step(&mut self, instruction: &Instruction, previous: Option<&Instruction>, state: &mut State) -> bool {
        let target = direct_target(instruction);
        match instruction.flow_control() {
            FlowControl::Next if instruction.mnemonic() == Mnemonic::Hlt => false,
            FlowControl::Next => {
                state.step(instruction, self.file.links, &mut self.usage);
                // A realigned frame is left through a pointer that has been in memory.
                if state.is_lost
                    && let Some((RSP, above @ 8..)) = self.cfa_rule(instruction.next_ip())
                    && self.cfa_rule(instruction.ip()).is_none_or(|(base, _)| base != RSP)
                {
                    state.set(RSP, Value::Frame(-above), &mut self.usage);
                }
                true
            }
            FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend => {
                match previous.and_then(|compare| probed_down_to(compare, instruction, state)) {
                    Some(bottom) => state.set(RSP, bottom, &mut self.usage),
                    None => {
                        if let Some(target) = target {
                            self.jump(instruction, target, state);
                        }
                    }
                }
                true
            }
            FlowControl::UnconditionalBranch => {
                if let Some(target) = target {
                    self.jump(instruction, target, state);
                }
                false
            }
            FlowControl::IndirectBranch => {
                self.jump_indirectly(instruction, state);
                false
            }
            FlowControl::Return => {
                [RAX, RDX].into_iter().for_each(|register| self.usage.escape(state.get(register)));
                // With something pushed or stored there, it is a jump.
                if self.usage.redirects || state.rsp < -8 && !state.is_lost && !self.usage.is_dynamic {
                    self.note_call(instruction, Value::Computed, state);
                }
                false
            }
            _ if is_call(instruction) => self.call(instruction, state),
            FlowControl::Exception => false,
            _ => self.enter_kernel(instruction, state),
        }
    }

    fn enter_kernel(&mut self, instruction: &Instruction, state: &mut State) -> bool {
        if instruction.mnemonic() != Mnemonic::Syscall {
            // gcc and lld pad with `int3`, but a program with a handler goes on after one.
            return instruction.mnemonic() != Mnemonic::Int3 || self.file.image.function_at(instruction.ip()).is_some();
        }
        state.arguments().into_iter().for_each(|argument| self.usage.escape(argument));
        let exits = matches!(state.get(RAX), Value::Number(libc::SYS_exit | libc::SYS_exit_group));
        state.after_system_call();
        !exits
    }

    fn call(&mut self, instruction: &Instruction, state: &mut State) -> bool {
        let direct = direct_target(instruction).map(Value::Address);
        let target = self.file.past_stub(direct.unwrap_or_else(|| state.operand(instruction, 0, self.file.links)));
        self.note_call(instruction, target, state);
        if direct == Some(target) {
            // A caller that knows its callee may keep a value in any register.
            [RAX, R10, R11].into_iter().for_each(|register| self.usage.escape(state.get(register)));
        }
        if self.file.name(target).is_some_and(known::is_stack_probe) {
            return true;
        }
        state.after_call();
        if state.rsp < -8 {
            let known = self.at_calls.get_or_insert_with(|| state.clone());
            let highest = known.rsp.max(state.rsp);
            known.join(state, &mut self.usage);
            known.rsp = highest;
        }
        self.file.may_return(target) && self.may_follow(instruction.ip(), self.past_padding(instruction.next_ip()))
    }

    fn past_padding(&self, address: FileAddr) -> FileAddr {
        // Decoding after every call would be dear, and each `nop` starts with one of these bytes.
        if !matches!(self.file.image.bytes_at(address), [0x90 | 0x66, ..] | [0x0f, 0x1f, ..]) {
            return address;
        }
        let mut instructions = self.file.image.instructions(&(address..FileAddr::MAX));
        instructions.find(|it| it.mnemonic() != Mnemonic::Nop).map_or(address, |it| it.ip())
    }

    fn note_call(&mut self, instruction: &Instruction, target: Value, state: &State) {
        self.usage.is_dynamic |= state.is_lost && is_call(instruction);
        let is_tail = !is_call(instruction) && state.rsp >= -8 && !state.is_lost;
        let site = Site { end: instruction.next_ip(), is_tail };
        self.calls.insert(Call { site, target, arguments: state.arguments() });
    }

    fn jump(&mut self, instruction: &Instruction, target: FileAddr, state: &State) {
        let callee = self.file.past_stub(Value::Address(target));
        let is_tail_call = state.rsp >= -8 && target != self.entry && self.file.starting_at(target).is_some();
        if is_tail_call || callee != Value::Address(target) {
            self.note_call(instruction, callee, state);
        } else {
            self.flow(target, state, instruction.ip());
        }
    }

    /// A jump through a table stays in its function. Any other with nothing pushed is a tail call.
    fn jump_indirectly(&mut self, jump: &Instruction, state: &State) {
        let target = state.operand(jump, 0, self.file.links);
        match target {
            Value::Address(target) => return self.jump(jump, target, state),
            Value::Import(_) | Value::Chosen(_) => return self.note_call(jump, target, state),
            _ => {}
        }
        let (part, labels) = self.labels_around(jump.ip());
        // A table of offsets gives a sum, and one of labels an element. Under `goto *p`, the frame is still there.
        let is_table = matches!(target, Value::Within(_) | Value::Computed) || self.reads_label(jump, target, &labels);
        if labels.is_empty() || state.rsp >= -8 && !is_table {
            self.note_call(jump, target, state);
        }
        // Each of an interpreter's hundreds of jumps leads to each of its labels, so their states are joined first.
        let at_jumps = &mut self.parts.entry(part).or_default().at_jumps;
        let joined = match at_jumps.iter_mut().find(|known| known.rsp == state.rsp) {
            Some(known) => known.join(state, &mut self.usage).then(|| known.clone()),
            None => Some(at_jumps.push_mut(state.clone()).clone()),
        };
        let Some(joined) = joined else { return };
        for &label in labels.iter() {
            if self.may_follow(jump.ip(), label) {
                self.flow(label, &joined, jump.ip());
            }
        }
    }

    /// Whether a jump to `target` reads a table that starts with one of `labels`.
    fn reads_label(&self, jump: &Instruction, target: Value, labels: &[FileAddr]) -> bool {
        let table = if let Value::Element(table) = target { table } else { FileAddr(jump.memory_displacement64()) };
        matches!(self.file.links.at(table), Some(Link::Own(first)) if labels.binary_search(&first).is_ok())
    }

    /// The entry of the function around `address`, and the places in it that indirect jumps may lead to.
    fn labels_around(&mut self, address: FileAddr) -> (FileAddr, Rc<[FileAddr]>) {
        let image = self.file.image;
        let Some(function) = image.function_at(address) else { return (address, Rc::new([])) };
        let labels = self.parts.entry(function.entry).or_default().labels.get_or_insert_with(|| {
            let code = Code::of(function, image);
            // Tables are read past their ends, and what comes of that may lie anywhere.
            let prologue = code.entry()..code.prologue().end.max(code.entry() + 1);
            let is_label = |target: &FileAddr| !prologue.contains(target) && code.index_of(*target).is_some();
            BTreeSet::from_iter(code.indirect_targets.iter().copied().filter(is_label)).into_iter().collect()
        });
        (function.entry, labels.clone())
    }

    /// False if the unwind tables give two places different frames, so that control cannot pass from one to the other.
    fn may_follow(&mut self, from: FileAddr, to: FileAddr) -> bool {
        self.cfa_rule(from).zip(self.cfa_rule(to)).is_none_or(|(here, there)| here == there)
    }

    fn cfa_rule(&mut self, address: FileAddr) -> Option<(Register, i64)> {
        let stretches = &mut self.parts.entry(self.entry).or_default().rules;
        let known = stretches.iter().position(|(range, _)| range.contains(&address));
        let (_, rules) = match known {
            Some(index) => &stretches[index],
            None => stretches.push_mut(self.file.image.cfi().cfa_rules(address)?),
        };
        rules[..rules.partition_point(|(start, _)| *start <= address)].last()?.1
    }
}

/// Where a loop that touches each page of a large frame leaves rsp, if `branch` closes one.
fn probed_down_to(compare: &Instruction, branch: &Instruction, state: &State) -> Option<Value> {
    let is_loop = compare.mnemonic() == Mnemonic::Cmp && branch.mnemonic() == Mnemonic::Jne;
    let bottom = match [compare.op0_register(), compare.op1_register()].map(general) {
        [Some(RSP), Some(other)] | [Some(other), Some(RSP)] if is_loop && other != RBP => state.get(other),
        _ => return None,
    };
    (matches!(bottom, Value::Frame(offset) if offset <= state.rsp) && direct_target(branch)? < branch.ip())
        .then_some(bottom)
}
