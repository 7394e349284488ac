//! The opening instructions, which build a function's frame and store its arguments there.

use super::{
    Code, FlowControl, Instruction, Mnemonic, RspChange,
    interpreter::{Address, Outcome, State, Store, Symbolic, is_from_cfa},
};
use crate::binary::{
    FileAddr, Location, Source,
    register::{RAX, RBP, RSP, Register},
};
use gimli::Operation;
use std::ops::Range;

/// No compiler's prologue is longer.
const MAX_INSTRUCTIONS: usize = 256;

/// What a function has done by the time that its frame is complete.
#[derive(Clone, Debug)]
pub struct Prologue {
    /// The first instruction after the prologue. It is the entry if the function builds no frame up front.
    pub end: FileAddr,
    /// Where rsp is then, unless the frame is realigned.
    pub rsp: Option<i64>,
    /// Where rbp is then, if it is the frame pointer.
    pub rbp: Option<i64>,
    /// Where the stack protector keeps its word.
    pub canary: Option<i64>,
    /// What DWARF's `fbreg` counts from then.
    pub(super) frame_base: Option<i64>,
    spills: Vec<Spill>,
}

/// A store to the frame, before the function's first call or branch.
#[derive(Clone, Debug)]
struct Spill {
    slots: Range<i64>,
    value: Symbolic,
    /// The address of the next instruction.
    done_at: FileAddr,
}

fn overlap(a: &Range<i64>, b: &Range<i64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Code {
    /// How its frame is built.
    pub fn prologue(&self) -> &Prologue {
        self.prologue.get_or_init(|| {
            let mut prologue = self.run_prologue();
            prologue.include_stores_to(&self.parameter_slots(&prologue));
            prologue
        })
    }

    /// The address just after the instruction that stores the stack protector's word.
    pub fn canary_store_end(&self) -> Option<FileAddr> {
        self.prologue().spills.iter().find(|spill| spill.value == Symbolic::Canary).map(|spill| spill.done_at)
    }

    /// The index of the first instruction after the prologue.
    pub fn body_start(&self) -> usize {
        self.index_of(self.prologue().end).unwrap_or(0)
    }

    /// Follows the function from its entry to its first call or real branch.
    fn run_prologue(&self) -> Prologue {
        let mut builder = Builder { state: State::at_entry(), spills: Vec::new(), saved: Vec::new(), in_body: false };
        let (mut end, mut rsp, mut rbp) = (self.entry(), Some(-8), None);
        for index in self.parts[0].1.clone().take(MAX_INSTRUCTIONS) {
            let instruction = &self.instructions[index];
            let builds = match instruction.flow_control() {
                FlowControl::Next => builder.step(self, index),
                FlowControl::ConditionalBranch if index > 0 && builder.passes_branch(&self.instructions[index - 1]) => {
                    false
                }
                _ => break,
            };
            if builds {
                (end, rsp, rbp) = (instruction.next_ip(), builder.state.offset_in(RSP), builder.state.offset_in(RBP));
            }
        }
        let canary = builder.spills.iter().find(|spill| spill.value == Symbolic::Canary).map(|spill| spill.slots.start);
        let frame_base = self.frame_base(rsp, rbp);
        let [rsp, rbp, canary] = [rsp, rbp, canary].map(|offset| offset.filter(|&offset| is_from_cfa(offset)));
        Prologue { end, rsp, rbp, canary, frame_base, spills: builder.spills }
    }

    /// What DWARF's `fbreg` counts from, while rsp and rbp have these offsets.
    pub(super) fn frame_base(&self, rsp: Option<i64>, rbp: Option<i64>) -> Option<i64> {
        match self.prototype.as_ref()?.frame_base.at(self.entry())?.operations()[..] {
            [Operation::CallFrameCFA] => Some(0),
            [Operation::Register { register }] => match Register::from_dwarf(register)? {
                RSP => rsp,
                RBP => rbp,
                _ => None,
            },
            _ => None,
        }
    }

    /// The slots of its own frame in which an unoptimised function keeps its parameters, or their addresses.
    fn parameter_slots(&self, prologue: &Prologue) -> Vec<Range<i64>> {
        let parameters = self.prototype.iter().filter(|_| !self.optimised).flat_map(|it| &it.parameters);
        let slots = parameters.filter_map(|parameter| {
            let Location::Fixed(expression) = &parameter.location else { return None };
            let (offset, size) = match expression.operations()[..] {
                [Operation::FrameOffset { offset }] => (offset, parameter.ty.size),
                [Operation::FrameOffset { offset }, Operation::Deref { .. }] => (offset, 8),
                _ => return None,
            };
            let start = prologue.frame_base?.checked_add(offset).filter(|&start| start < 0)?;
            Some(start..start.saturating_add_unsigned(size))
        });
        slots.collect()
    }
}

impl Prologue {
    /// Moves the end past the first store to each byte of `homes`. LLVM may first park an argument in a temporary,
    /// and only DWARF tells the copy to its variable from the body's first statement.
    fn include_stores_to(&mut self, homes: &[Range<i64>]) {
        for (index, spill) in self.spills.iter().enumerate() {
            let is_first = || !self.spills[..index].iter().any(|earlier| overlap(&earlier.slots, &spill.slots));
            if spill.done_at > self.end && homes.iter().any(|home| overlap(home, &spill.slots)) && is_first() {
                self.end = spill.done_at;
            }
        }
    }

    /// The first value that is stored at `slot`, and its size.
    pub(super) fn first_store(&self, slot: i64) -> Option<(Symbolic, u64)> {
        let first = self.spills.iter().find(|spill| spill.slots.start == slot)?;
        Some((first.value, first.slots.end.abs_diff(slot)))
    }

    /// The words at entry that the prologue copies into `size` bytes at `slot`, if it copies any.
    pub(super) fn origin(&self, slot: i64, size: u64) -> Option<Vec<(Option<Source>, u8)>> {
        let (mut pieces, mut at, end) = (Vec::new(), slot, slot.checked_add_unsigned(size)?);
        while at < end {
            let piece = match self.first_store(at) {
                Some((Symbolic::Entry(source, bytes), _)) if i64::from(bytes) <= end - at => (Some(source), bytes),
                _ => (None, 1),
            };
            at += i64::from(piece.1);
            pieces.push(piece);
        }
        pieces.iter().any(|(source, _)| source.is_some()).then_some(pieces)
    }
}

/// Tells the instructions that build the frame from those of the body.
struct Builder {
    state: State,
    spills: Vec<Spill>,
    /// The words of the caller's that have been stored.
    saved: Vec<Source>,
    /// A variable has been stored, so any more room is for a call's arguments.
    in_body: bool,
}

impl Builder {
    /// Whether the branch after `compare` belongs to the prologue.
    fn passes_branch(&mut self, compare: &Instruction) -> bool {
        let [left, right] = [0, 1].map(|operand| Register::from_operand(compare.op_register(operand)));
        match (compare.mnemonic(), left, right) {
            // A variadic function skips saving the vector registers if al is 0.
            (Mnemonic::Test, Some(RAX), Some(RAX)) => self.state.get(RAX) == Symbolic::Entry(Source::Register(RAX), 8),
            // A large frame is touched page by page, until rsp reaches a bound. A computed one is `alloca`'s.
            (Mnemonic::Cmp, Some(RSP), Some(bound)) if self.state.offset_in(bound).is_some() => {
                self.state.set(RSP, self.state.get(bound));
                true
            }
            _ => false,
        }
    }

    /// Runs one instruction, and says whether it is part of building the frame.
    fn step(&mut self, code: &Code, index: usize) -> bool {
        let (instruction, before) = (&code.instructions[index], self.state.offset_in(RSP));
        let slots = |slot| {
            self.spills.iter().rfind(|spill| spill.slots.start == slot).map_or(Symbolic::Unknown, |spill| spill.value)
        };
        let pushed = (instruction.mnemonic() == Mnemonic::Push).then(|| self.state.operand(instruction, 0, &slots));
        let Outcome { effects, store, .. } = self.state.step(code, index, &slots);
        let after = self.state.offset_in(RSP);
        match (instruction.mnemonic(), effects.destination) {
            (Mnemonic::Endbr64 | Mnemonic::Enter, _) => true,
            // A push saves a register or makes room, as `push %rax` does. It never fills a variable.
            (Mnemonic::Push, _) => !self.in_body && matches!(pushed, Some(Symbolic::Entry(Source::Register(_), _))),
            (Mnemonic::And, Some(RSP)) => true,
            (_, Some(RSP)) => match (RspChange::of(instruction), before.zip(after)) {
                (RspChange::Computed, _) => false,
                (_, Some((before, after))) => after < before && !self.in_body,
                (change, None) => matches!(change, RspChange::By(..0)),
            },
            (Mnemonic::Mov, Some(RBP)) => self.state.offset_in(RBP).is_some(),
            _ => store.is_some_and(|store| self.spill(instruction, store)),
        }
    }

    /// Notes a store, and says whether it is the first of an argument, a saved register or the canary.
    fn spill(&mut self, instruction: &Instruction, Store { address, bytes, value }: Store) -> bool {
        let Address::Frame(start) = address else { return false };
        // clang touches each new page of a large frame with a zero.
        self.in_body |=
            instruction.mnemonic() == Mnemonic::Mov && !instruction.try_immediate(1).is_ok_and(|it| it == 0);
        let slots = start..start.saturating_add(bytes);
        // A slot that is filled twice holds no argument for certain.
        let is_refilled = self.spills.iter().any(|spill| overlap(&spill.slots, &slots));
        let kept = if is_refilled { Symbolic::Unknown } else { value };
        self.spills.push(Spill { slots, value: kept, done_at: instruction.next_ip() });
        match value {
            Symbolic::Entry(source, _) if !self.saved.contains(&source) => {
                self.saved.push(source);
                true
            }
            _ => value == Symbolic::Canary,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        binary::{Source, register::RDI},
        code::{Code, bytes::*},
    };

    const FROM_RDI: Option<Source> = Some(Source::Register(RDI));

    #[test]
    fn it_ends_once_the_arguments_are_stored() {
        let store_edi = &[0x89, 0x7d, 0xfc]; // mov %edi,-4(%rbp)
        let (load, copy) = (&[0x8b, 0x45, 0xfc], &[0x89, 0x45, 0xf8]); // to -8(%rbp), through eax
        let code = Code::assembled(&[PUSH_RBP, MOV_RSP_RBP, SUB_16_RSP, store_edi, load, copy, LEAVE, RET]);
        let prologue = code.prologue();
        assert_eq!((code.body_start(), prologue.rsp, prologue.rbp), (4, Some(-32), Some(-16)));
        assert_eq!(prologue.origin(-20, 4), Some(vec![(FROM_RDI, 4)]));
    }

    #[test]
    fn push_rax_only_makes_room() {
        let store_rdi = &[0x48, 0x89, 0x3c, 0x24]; // mov %rdi,(%rsp)
        let code = Code::assembled(&[PUSH_RAX, store_rdi, CALL_AWAY, POP_RCX, RET]);
        assert_eq!((code.body_start(), code.prologue().rsp), (2, Some(-16)));
        assert_eq!(code.prologue().origin(-16, 8), Some(vec![(FROM_RDI, 8)]));
    }

    #[test]
    fn a_parked_argument_is_not_stored_until_it_is_in_its_variable() {
        let [park, store, assign] = [4, 12, 12].map(|offset| [0x89, 0x7c, 0x24, offset]); // mov %edi,offset(%rsp)
        let code = Code::assembled(&[SUB_16_RSP, &park, &store, &assign, ADD_16_RSP, RET]);
        let (mut prologue, home) = (code.run_prologue(), -12..-8);
        prologue.include_stores_to(&[home]);
        assert_eq!(code.index_of(prologue.end), Some(3));
    }

    #[test]
    fn a_realigned_frame_has_no_fixed_size() {
        let realign = &[0x48, 0x83, 0xe4, 0xc0]; // and $-64,%rsp
        let code = Code::assembled(&[PUSH_RBP, MOV_RSP_RBP, realign, SUB_16_RSP, CALL_AWAY, LEAVE, RET]);
        assert_eq!((code.body_start(), code.prologue().rsp, code.prologue().rbp), (4, None, Some(-16)));
    }
}
