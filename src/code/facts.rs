//! A forward dataflow analysis: what holds before each instruction, whichever path led there.

use super::{
    Block, Code, FlowControl, Mnemonic, RspChange, Spans,
    interpreter::{Address, Outcome, REALIGNED, State, Store, Symbolic},
};
use crate::binary::{
    FileAddr, Source,
    register::{RBP, RSP, Register},
};
use std::{collections::BTreeSet, ops::Range};

/// What holds before one instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// The bytes of the frame that the function has stored to on every path. Without the write log nothing else tells,
    /// since `int rc = 0` over a stale 0 changes no byte.
    pub written: Spans,
    /// How many bytes of arguments have been pushed for the next call.
    pub pushed: u64,
    /// The general registers that point into the frame, with their offsets.
    pointers: Vec<(Register, i64)>,
}

impl Facts {
    /// Where in the frame `register` points, if it is known to.
    pub fn offset_in(&self, register: Register) -> Option<i64> {
        self.pointers.iter().find(|(holder, _)| *holder == register).map(|&(_, offset)| offset)
    }
}

/// The result of the analysis.
pub(super) struct Dataflow {
    /// By index. None where no known path leads.
    by_index: Vec<Option<AtInstruction>>,
    canary: Option<i64>,
}

#[derive(Clone)]
struct AtInstruction {
    before: Facts,
    operand: Address,
    loads: bool,
}

/// What the analysis carries along a path.
#[derive(Clone, PartialEq)]
struct PathState {
    state: State,
    facts: Facts,
}

impl PathState {
    fn step(&mut self, code: &Code, index: usize) -> Outcome {
        let (instruction, facts) = (&code.instructions[index], &mut self.facts);
        let step = self.state.step(code, index, &|_| Symbolic::Unknown);
        if let Some(Store { address: Address::Frame(start), bytes, .. }) = step.store {
            facts.written.insert(start..start.saturating_add(bytes));
        }
        let prologue = code.entry()..code.prologue().end;
        facts.pushed = match RspChange::of(instruction) {
            // Without a prologue up front, pushes save registers on the paths that need them.
            _ if prologue.is_empty() || prologue.contains(&instruction.ip()) => 0,
            RspChange::None if instruction.mnemonic() != Mnemonic::Call => facts.pushed,
            RspChange::By(..0) if instruction.is_stack_instruction() && self.state.offset_in(RSP).is_some() => {
                facts.pushed + 8
            }
            _ => 0,
        };
        step
    }

    fn join(&mut self, other: &Self) {
        self.state.join(&other.state);
        self.facts.written.intersect(&other.facts.written);
        self.facts.pushed = self.facts.pushed.min(other.facts.pushed);
    }
}

impl Code {
    /// What holds before the instruction that contains `address`, unless no known path leads there.
    pub fn facts_at(&self, address: FileAddr) -> Option<&Facts> {
        Some(&self.dataflow().by_index[self.index_around(address)?].as_ref()?.before)
    }

    /// The offset in the frame of the memory operand of the instruction at `index`, if it is always the same.
    pub fn frame_operand(&self, index: usize) -> Option<i64> {
        if let Address::Frame(offset) = self.dataflow().by_index[index].as_ref()?.operand { Some(offset) } else { None }
    }

    /// Where the stack protector keeps its word, even if the prologue does not store it.
    pub fn canary(&self) -> Option<i64> {
        self.dataflow().canary
    }

    /// Whether the frame is built, and not yet taken down, at `address`.
    pub fn has_frame_at(&self, address: FileAddr) -> bool {
        let prologue = self.prologue();
        let is_intact = |facts: &Facts| {
            // gcc counts places from the CFA, and may make room for a call's arguments along with the frame.
            let floor = if self.is_llvm { prologue.rsp.unwrap_or(REALIGNED) } else { -8 };
            let is_deep_enough = |rsp| rsp <= floor && (rsp < -8 || self.is_leaf());
            prologue.rbp.is_none_or(|rbp| facts.offset_in(RBP) == Some(rbp) || self.optimised)
                && facts.offset_in(RSP).is_none_or(is_deep_enough)
        };
        !self.is_in_prologue(address) && self.facts_at(address).is_none_or(is_intact)
    }

    /// Whether any instruction mentions a byte of `slots`, or takes its address.
    pub(super) fn mentions(&self, slots: Range<i64>) -> bool {
        self.operands().any(|(at, bytes)| match at.operand {
            Address::Frame(start) | Address::Indexed(start) => {
                start < slots.end && slots.start < start.saturating_add(bytes.max(1))
            }
            _ => false,
        })
    }

    /// The offsets that the function is seen to load from, behind the pointer that it was given in `pointer`.
    pub(super) fn loads_behind(&self, pointer: Source) -> Spans {
        let mut loaded = Spans::default();
        for (at, bytes) in self.operands() {
            if let Address::Behind(base, start) = at.operand
                && base == pointer
                && at.loads
            {
                loaded.insert(start..start.saturating_add(bytes));
            }
        }
        loaded
    }

    /// What is known at each reachable instruction, with the size of its memory operand.
    fn operands(&self) -> impl Iterator<Item = (&AtInstruction, i64)> {
        let by_index = self.dataflow().by_index.iter().zip(&self.instructions);
        by_index.filter_map(|(at, instruction)| Some((at.as_ref()?, instruction.memory_size().size() as i64)))
    }

    fn dataflow(&self) -> &Dataflow {
        self.facts.get_or_init(|| {
            let mut dataflow = Dataflow { by_index: vec![None; self.instructions.len()], canary: None };
            for (block, path) in self.blocks().iter().zip(self.solve()) {
                let Some(mut path) = path else { continue };
                for index in block.instructions.clone() {
                    let general = (0..16).map(Register);
                    let pointers = general.filter_map(|it| Some((it, path.state.offset_in(it)?))).collect();
                    let before = Facts { pointers, ..path.facts.clone() };
                    let Outcome { effects, operand, store } = path.step(self, index);
                    if let Some(Store { address: Address::Frame(slot), value: Symbolic::Canary, .. }) = store {
                        dataflow.canary.get_or_insert(slot);
                    }
                    dataflow.by_index[index] = Some(AtInstruction { before, operand, loads: effects.loads });
                }
            }
            dataflow
        })
    }

    /// What holds at the start of each block.
    fn solve(&self) -> Vec<Option<PathState>> {
        let (blocks, is_leaf) = (self.blocks(), self.is_leaf());
        let mut starts = vec![None; blocks.len()];
        if self.index_of(self.entry()) != Some(0) {
            return starts;
        }
        starts[0] = Some(PathState { state: State::at_entry(), facts: Facts::default() });
        let (mut pending, mut current) = (BTreeSet::from([0]), 0);
        // Sweeping in order of address settles even an interpreter's loop in a few rounds.
        while let Some(&next) = pending.range(current..).next().or(pending.first()) {
            current = next;
            pending.remove(&current);
            let (Block { instructions, successors }, Some(mut path)) = (&blocks[current], starts[current].clone())
            else {
                continue;
            };
            for index in instructions.clone() {
                path.step(self, index);
            }
            // With the frame gone, an indirect jump is a tail call and no `switch`.
            let is_indirect = self.instructions[instructions.end - 1].flow_control() == FlowControl::IndirectBranch;
            if is_indirect && !is_leaf && path.state.offset_in(RSP) == Some(-8) {
                continue;
            }
            for &successor in successors {
                let mut joined = path.clone();
                if let Some(known) = &starts[successor] {
                    joined.join(known);
                }
                if starts[successor].as_ref() != Some(&joined) {
                    starts[successor] = Some(joined);
                    pending.insert(successor);
                }
            }
        }
        starts
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        binary::{
            Source,
            register::{RDI, RSP},
        },
        code::{Code, Spans, bytes::*},
    };

    fn listed(spans: &Spans) -> Vec<(i64, i64)> {
        spans.within(-256..256).map(|span| (span.start, span.end)).collect()
    }

    #[test]
    fn only_a_store_on_every_path_is_certain() {
        let [first, second] = [0xfc, 0xf4].map(|offset| [0x89, 0x7d, offset]); // mov %edi,offset(%rbp)
        let code = Code::assembled(&[PUSH_RBP, MOV_RSP_RBP, &first, TEST_EDI, &[0x74, 3], &second, POP_RBP, RET]);
        let [before_pop, at_ret] = [6, 7].map(|index| code.instructions[index].ip());
        let facts = code.facts_at(before_pop).unwrap();
        assert_eq!(listed(&facts.written), [(-20, -16)]);
        assert_eq!((facts.offset_in(RSP), code.frame_operand(5)), (Some(-16), Some(-28)));
        assert_eq!([code.entry(), before_pop, at_ret].map(|address| code.has_frame_at(address)), [false, true, false]);
    }

    #[test]
    fn a_string_instruction_fills_its_count() {
        let (rsp_to_rdi, two_to_ecx, rep_stosq) = (&[0x48, 0x89, 0xe7], &[0xb9, 2, 0, 0, 0], &[0xf3, 0x48, 0xab]);
        let code = Code::assembled(&[SUB_16_RSP, rsp_to_rdi, two_to_ecx, rep_stosq, ADD_16_RSP, RET]);
        assert_eq!(listed(&code.facts_at(code.instructions[4].ip()).unwrap().written), [(-24, -8)]);
    }

    #[test]
    fn a_pointer_is_followed_through_copies_and_calls() {
        let (rdi_to_rbx, via_rbx, via_rdi) = (&[0x48, 0x89, 0xfb], &[0x8b, 0x43, 8], &[0x8b, 0x47, 16]);
        let code = Code::assembled(&[rdi_to_rbx, CALL_AWAY, via_rbx, via_rdi, RET]);
        assert_eq!(listed(&code.loads_behind(Source::Register(RDI))), [(8, 12)]);
    }
}
