//! Which bytes of its frame a function must and may have written, by the time it reaches each instruction.
//!
//! Memory alone cannot tell: `int rc = 0` over a stale 0 changes no byte.

use super::{
    FlowControl, Instruction, Mnemonic, Prologue, Spans, direct_target, indirect_targets, is_call, landing_pads,
    names_canary,
};
use crate::binary::{
    Function, Image,
    register::{CALLEE_SAVED, RBP, RCX, RDI, RDX, RSP, Register},
};
use iced_x86::{InstructionInfoFactory, OpAccess, OpKind};
use std::ops::Range;

/// Offsets are from the CFA. A realigned rsp has no fixed distance from that, so it counts from here instead.
pub const REALIGNED: i64 = -1 << 48;

/// What holds before each instruction of a function.
pub struct Flow {
    /// How its frame is built.
    pub prologue: Prologue,
    /// It makes no call, so it may use the red zone.
    pub is_leaf: bool,
    /// Where the stack protector keeps its word.
    pub canary: Option<i64>,
    instructions: Vec<Instruction>,
    facts: Vec<Option<Facts>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Content {
    #[default]
    Unknown,
    Number(i64),
    Frame(i64),
    Canary,
}

/// What holds at one instruction, whichever path led there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// Stored to on every path.
    pub written: Spans,
    /// Stored to on some path.
    pub touched: Spans,
    /// The addresses that have been taken.
    pub escaped: Spans,
    /// Those of them that a store or a call may have used since, to write any part of their variables.
    pub reached: Spans,
    /// How many bytes of arguments have been pushed for the next call.
    pub pushed: u64,
    /// rsp has moved by a computed amount after a call, onto bytes that the callee may have changed.
    pub grown_over_callees: bool,
    called: bool,
    registers: [Content; 16],
}

impl Flow {
    /// Follows every path through `function`.
    pub fn of(function: &Function, image: &Image) -> Self {
        let instructions = image.code_of(function);
        let mut flow = Self {
            prologue: Prologue::of(function, image),
            is_leaf: !instructions.iter().any(is_call),
            canary: None,
            facts: vec![None; instructions.len()],
            instructions,
        };
        flow.solve(function, image);
        flow
    }

    /// What holds before the instruction that contains `address`, unless no known path leads there.
    pub fn at(&self, address: u64) -> Option<&Facts> {
        self.facts[self.instructions.partition_point(|i| i.ip() <= address).checked_sub(1)?].as_ref()
    }

    /// Whether the frame is built, and not yet taken down, at `address`.
    pub fn stands_at(&self, function: &Function, address: u64) -> bool {
        let Prologue { end, rsp, rbp, .. } = self.prologue;
        let intact = |facts: &Facts| {
            // gcc counts places from the CFA, and may make room for a call's arguments along with the frame.
            let floor = if function.compiler.is_llvm() { rsp.unwrap_or(REALIGNED) } else { -8 };
            let is_deep_enough = |now| now <= floor && (self.is_leaf || now < -8);
            rbp.is_none_or(|rbp| facts.offset_in(RBP) == Some(rbp) || function.optimised)
                && facts.offset_in(RSP).is_none_or(is_deep_enough)
        };
        !(function.entry..end).contains(&address) && self.at(address).is_none_or(intact)
    }

    /// Whether any instruction mentions a byte of `range`, or takes its address.
    pub fn uses(&self, range: Range<i64>) -> bool {
        self.instructions.iter().zip(&self.facts).any(|(instruction, facts)| {
            let offset = facts.as_ref().and_then(|facts| facts.operand(instruction));
            let bytes = instruction.memory_size().size().max(1) as i64;
            offset.is_some_and(|offset| offset < range.end && range.start < offset.saturating_add(bytes))
        })
    }

    /// The last instruction before the function's last `ret` at which its frame stands.
    pub fn last_standing(&self, function: &Function) -> Option<u64> {
        let before = self.instructions.iter().rev().skip_while(|i| i.flow_control() != FlowControl::Return);
        before.map(Instruction::ip).find(|&address| self.stands_at(function, address))
    }

    fn solve(&mut self, function: &Function, image: &Image) {
        let index_of = |address: u64| self.instructions.binary_search_by_key(&address, Instruction::ip).ok();
        let indices = |addresses: Vec<u64>| addresses.into_iter().filter_map(index_of).collect::<Vec<_>>();
        let mut cases = indices(indirect_targets(image, function, &self.instructions));
        let (pads, Some(entry)) = (indices(landing_pads(image, function)), index_of(function.entry)) else { return };
        cases.retain(|&case| case != entry);

        let mut start = Facts::default();
        start.registers[RSP.index()] = Content::Frame(-8);
        self.facts[entry] = Some(start);
        let mut pending = std::collections::BTreeSet::from([entry]);
        let (mut info, mut index) = (InstructionInfoFactory::new(), entry);
        // Sweeping in order of address settles even an interpreter's loop in a few rounds.
        while let Some(&next) = pending.range(index..).next().or(pending.first()) {
            index = next;
            pending.remove(&index);
            let (instruction, Some(mut facts)) = (&self.instructions[index], self.facts[index].clone()) else {
                continue;
            };
            let callee = is_call(instruction).then(|| image.callee_name(instruction)).flatten();
            self.canary = self.canary.or(facts.step(instruction, callee, &mut info));
            if instruction.ip() < self.prologue.end || self.prologue.end == function.entry {
                facts.pushed = 0;
            }
            let (follows, target) = (index_of(instruction.next_ip()), direct_target(instruction).and_then(index_of));
            let (near, far): (_, &[usize]) = match instruction.flow_control() {
                FlowControl::Return | FlowControl::Exception => ([None, None], &[]),
                FlowControl::UnconditionalBranch => ([target, None], &[]),
                FlowControl::ConditionalBranch => ([target, follows], &[]),
                FlowControl::IndirectBranch if facts.offset_in(RSP) == Some(-8) && !self.is_leaf => ([None, None], &[]),
                FlowControl::IndirectBranch => ([None, None], &cases),
                _ if is_call(instruction) => ([follows.filter(|_| !callee.is_some_and(never_returns)), None], &pads),
                _ => ([follows, None], &[]),
            };
            for successor in near.into_iter().flatten().chain(far.iter().copied()) {
                let joined = self.facts[successor].as_ref().map_or_else(|| facts.clone(), |old| old.joined(&facts));
                if self.facts[successor].as_ref() != Some(&joined) {
                    self.facts[successor] = Some(joined);
                    pending.insert(successor);
                }
            }
        }
    }
}

/// Leaving out such a function only makes the facts after its call weaker.
fn never_returns(name: &str) -> bool {
    ["abort", "exit", "_exit", "__assert_fail", "__stack_chk_fail", "__cxa_throw", "_Unwind_Resume"].contains(&name)
}

impl Facts {
    /// Where in the frame `register` points, if it is known to.
    pub fn offset_in(&self, register: Register) -> Option<i64> {
        if let Content::Frame(offset) = self.content(register) { Some(offset) } else { None }
    }

    fn content(&self, register: Register) -> Content {
        self.registers.get(register.index()).copied().unwrap_or_default()
    }

    fn joined(&self, other: &Self) -> Self {
        let mut joined = self.clone();
        joined.written.intersect(&other.written);
        joined.touched.unite(&other.touched);
        joined.escaped.unite(&other.escaped);
        joined.reached.unite(&other.reached);
        joined.pushed = self.pushed.min(other.pushed);
        joined.called |= other.called;
        joined.grown_over_callees |= other.grown_over_callees;
        for (ours, theirs) in joined.registers.iter_mut().zip(other.registers) {
            *ours = if *ours == theirs { theirs } else { Content::Unknown };
        }
        joined
    }

    fn store(&mut self, offset: i64, bytes: i64) {
        self.written.insert(offset..offset.saturating_add(bytes));
        self.touched.insert(offset..offset.saturating_add(bytes));
    }

    fn escape(&mut self, offset: i64) {
        self.escaped.insert(offset..offset.saturating_add(1));
    }

    fn reach(&mut self) {
        self.reached.unite(&self.escaped);
    }

    /// Notes that `count` units of `unit` bytes are stored where rdi points, and gives their end.
    fn fill(&mut self, count: Register, unit: i64) -> Content {
        let (Some(start), Content::Number(count)) = (self.offset_in(RDI), self.content(count)) else {
            self.reach();
            return Content::Unknown;
        };
        self.store(start, count.saturating_mul(unit));
        Content::Frame(start.saturating_add(count.saturating_mul(unit)))
    }

    fn call(&mut self, callee: Option<&str>) {
        if matches!(callee, Some("memset" | "memcpy" | "memmove")) {
            self.fill(RDX, 1);
        }
        self.reach();
        for register in (0..16).map(Register).filter(|r| *r != RSP && !CALLEE_SAVED.contains(r)) {
            self.registers[register.index()] = Content::Unknown;
        }
        (self.called, self.pushed) = (true, 0);
    }

    /// The frame offset of the memory operand, leaving out any index.
    fn operand(&self, instruction: &Instruction) -> Option<i64> {
        let base = self.offset_in(Register::from_operand(instruction.memory_base())?)?;
        Some(base.wrapping_add(instruction.memory_displacement64() as i64))
    }

    /// What an instruction leaves in the register that is its first operand.
    fn result(&mut self, instruction: &Instruction, to: Register) -> Content {
        let source = match instruction.op1_kind() {
            OpKind::Register if instruction.op1_register().size() >= 4 => {
                Register::from_operand(instruction.op1_register()).map(|from| self.content(from)).unwrap_or_default()
            }
            OpKind::Memory if names_canary(instruction) => Content::Canary,
            _ => instruction.try_immediate(1).map_or(Content::Unknown, |number| Content::Number(number as i64)),
        };
        match (instruction.mnemonic(), self.content(to), source) {
            _ if instruction.op0_register().size() < 4 => Content::Unknown,
            (Mnemonic::Mov, ..) => source,
            (Mnemonic::Lea, ..) => match self.operand(instruction) {
                Some(offset) if instruction.memory_index() == iced_x86::Register::None => Content::Frame(offset),
                indexed => {
                    indexed.into_iter().for_each(|offset| self.escape(offset));
                    Content::Unknown
                }
            },
            (Mnemonic::Add, Content::Frame(offset), Content::Number(by)) => Content::Frame(offset.wrapping_add(by)),
            (Mnemonic::Sub, Content::Frame(offset), Content::Number(by)) => Content::Frame(offset.wrapping_sub(by)),
            (Mnemonic::And, Content::Frame(offset), _) if to == RSP && offset > REALIGNED / 2 => {
                Content::Frame(REALIGNED)
            }
            // An index is added to the frame pointer first, and the array's own offset later.
            (Mnemonic::Add, _, Content::Frame(_)) if instruction.op1_register() == iced_x86::Register::RBP => {
                self.escaped.insert(i64::MIN..0);
                Content::Unknown
            }
            _ => Content::Unknown,
        }
    }

    /// Runs one instruction. If that stores the canary, gives its offset.
    fn step(
        &mut self,
        instruction: &Instruction,
        callee: Option<&str>,
        info: &mut InstructionInfoFactory,
    ) -> Option<i64> {
        let writes =
            |access| !matches!(access, OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess);
        let moved =
            |from: Option<i64>, by: i64| from.map_or(Content::Unknown, |at| Content::Frame(at.wrapping_add(by)));
        let (info, rsp, slot) = (info.info(instruction), self.offset_in(RSP), self.operand(instruction));
        let bytes = instruction.memory_size().size() as i64;
        let source = Register::from_operand(instruction.op1_register()).map(|from| self.content(from));
        let mut canary = None;
        let result = match (instruction.mnemonic(), Register::from_operand(instruction.op0_register())) {
            (Mnemonic::Call, _) => {
                self.call(callee);
                return None;
            }
            (Mnemonic::Leave, _) => Some((RSP, moved(self.offset_in(RBP), 8))),
            // A push is no assignment: compilers also use it to make room.
            _ if instruction.is_stack_instruction() => {
                let by = instruction.stack_pointer_increment().into();
                self.pushed = if by < 0 && rsp.is_some() { self.pushed + 8 } else { 0 };
                Some((RSP, moved(rsp, by)))
            }
            _ if instruction.op0_kind() == OpKind::MemoryESRDI && instruction.has_rep_prefix() => {
                Some((RDI, self.fill(RCX, bytes)))
            }
            (_, Some(to)) if writes(info.op0_access()) && !to.is_xmm() => Some((to, self.result(instruction, to))),
            // Touching a page of a large frame assigns nothing.
            (Mnemonic::Or, None) if instruction.try_immediate(1).is_ok_and(|bits| bits == 0) => None,
            _ if info.used_memory().iter().any(|used| writes(used.access())) => {
                match slot {
                    Some(slot) if instruction.memory_index() == iced_x86::Register::None => {
                        self.store(slot, bytes);
                        canary = (source == Some(Content::Canary)).then_some(slot);
                    }
                    Some(array) => self.reached.insert(array..array.saturating_add(1)),
                    None if instruction.is_ip_rel_memory_operand() => {}
                    None => self.reach(),
                }
                None
            }
            _ => None,
        };
        for used in info.used_registers().iter().filter(|used| writes(used.access())) {
            let register = Register::from_operand(used.register());
            if let Some(content) = register.and_then(|register| self.registers.get_mut(register.index())) {
                *content = Content::Unknown;
            }
        }
        match result {
            None => {}
            Some((RSP, content)) => {
                self.registers[RSP.index()] = content;
                self.pushed = if instruction.is_stack_instruction() { self.pushed } else { 0 };
                self.grown_over_callees |= self.called
                    && instruction.mnemonic() != Mnemonic::Add
                    && content == Content::Unknown
                    && !instruction.is_stack_instruction();
            }
            Some((to, content)) => {
                self.registers[to.index()] = content;
                self.offset_in(to).into_iter().for_each(|offset| self.escape(offset));
            }
        }
        canary
    }
}
