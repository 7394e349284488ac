//! The walk that evaluates call frame information, and so needs no frame pointer.

use super::{Memory, Registers, evaluate::Context};
use crate::binary::{
    Modules, RuntimeAddr,
    cfi::{CfaRule, Row, Rule},
    register::{CALLEE_SAVED, RBP, RIP, RSP, Register},
};

/// Only a signal frame may move a walk down the stack, so bounding them bounds the walk.
const MAX_SIGNAL_FRAMES: u32 = 100_000;

/// One frame of the hardware stack.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The registers as this frame will see them again; rip and rsp are always known.
    pub registers: Registers,
    /// It is running or was interrupted by a signal, so rip is its next instruction, not a return address.
    pub interrupted: bool,
    /// rsp before the call that made it.
    pub cfa: u64,
    /// Where it returns to. The outermost frame has nowhere.
    pub return_address: Option<RuntimeAddr>,
    /// Where it has saved its caller's registers, with the return address as rip.
    pub saved: Vec<(Register, u64)>,
    /// The kernel built it, to call a signal handler.
    pub signal: bool,
}

impl Frame {
    /// An address inside the current instruction. A return address may already be in the next line or function.
    pub fn lookup_address(&self) -> RuntimeAddr {
        lookup_address(&self.registers, self.interrupted || self.signal)
    }

    /// rbp, if it points at the saved rbp.
    pub fn frame_pointer(&self) -> Option<u64> {
        self.registers.get(RBP).filter(|&rbp| self.slot_of(RBP) == Some(rbp) && rbp >= self.registers.rsp())
    }

    /// Where the frame has saved `register`.
    pub fn slot_of(&self, register: Register) -> Option<u64> {
        self.saved.iter().find(|(saved, _)| *saved == register).map(|&(_, slot)| slot)
    }
}

fn lookup_address(registers: &Registers, interrupted: bool) -> RuntimeAddr {
    if interrupted { registers.pc() } else { registers.pc().call_site() }
}

/// Why a walk stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WalkEnd {
    /// It reached a frame that has no caller.
    #[error("the outermost frame")]
    Outermost,
    /// A frame has this pc, which is in no loaded file's code.
    #[error("{0:#x} is not the address of any loaded code")]
    NotCode(RuntimeAddr),
    /// There are no rules for the code at this pc.
    #[error("the code at {0:#x} has no unwind table to tell where its caller is")]
    NoCfi(RuntimeAddr),
    /// The CFA or the return address could not be worked out, or the CFA lies below rsp.
    #[error("a saved register leads outside the stack")]
    Unreadable,
}

/// The frames of a stack, newest first.
pub struct CfiWalk<'a> {
    modules: &'a Modules,
    memory: &'a dyn Memory,
    /// The next frame's registers, and whether it was interrupted.
    next: Result<(Registers, bool), WalkEnd>,
    signals_left: u32,
}

impl<'a> CfiWalk<'a> {
    /// Starts at a thread's own registers.
    pub fn new(modules: &'a Modules, memory: &'a dyn Memory, registers: Registers) -> Self {
        Self { modules, memory, next: Ok((registers, true)), signals_left: MAX_SIGNAL_FRAMES }
    }

    /// Goes on from a frame that is waiting for a call to return, with what is known of its registers.
    pub fn restart_at(&mut self, registers: Registers) {
        self.next = Ok((registers, false));
    }

    /// The registers of the next frame.
    pub fn caller(&self) -> Option<&Registers> {
        self.next.as_ref().ok().map(|(registers, _)| registers)
    }

    /// Why the walk stopped, once it has.
    pub fn ending(&self) -> Option<WalkEnd> {
        self.next.err()
    }

    /// Why the walk stopped short of the outermost frame, if it has.
    pub fn failure(&self) -> Option<WalkEnd> {
        self.ending().filter(|ending| *ending != WalkEnd::Outermost)
    }

    fn step(&mut self, registers: Registers, interrupted: bool) -> Result<Frame, WalkEnd> {
        let (pc, lookup) = (registers.pc(), lookup_address(&registers, interrupted));
        let code = self.modules.locate(lookup).filter(|(image, at)| image.is_code(*at));
        let (image, address) = code.ok_or(WalkEnd::NotCode(pc))?;
        // No call comes before a restorer, and the byte there may be another function's.
        let returns_to_restorer = !interrupted && image.is_restorer(address + 1);
        let row = image.row(address + u64::from(returns_to_restorer)).ok_or(WalkEnd::NoCfi(pc))?;
        let context = Context::for_cfi(self.memory, &registers);
        let cfa = match &row.cfa {
            CfaRule::Offset(register, offset) => registers.get(*register).map(|base| base.wrapping_add_signed(*offset)),
            CfaRule::Expression(expression) => context.number(expression, None),
        };
        let cfa = cfa.ok_or(WalkEnd::Unreadable)?;
        // A handler may run on another stack, and a running function may have popped its own return address.
        let may_switch_stacks = row.signal && self.signals_left > 0;
        let is_plausible = cfa > registers.rsp() || may_switch_stacks || interrupted && cfa == registers.rsp();
        if !is_plausible {
            return Err(WalkEnd::Unreadable);
        }
        self.signals_left -= u32::from(may_switch_stacks);

        let (caller, mut saved) = recover(&row, &context, cfa);
        // A program without libc starts in a function that expects a return address, and has none.
        let running = self.modules.function_at(lookup);
        let is_entry = running.is_some_and(|function| function.entry == image.entry);
        let has_caller = row.rules.iter().any(|(register, rule)| *register == RIP && !matches!(rule, Rule::Undefined));
        let outermost = is_entry || !has_caller;
        let return_address = caller.get(RIP).map(RuntimeAddr).filter(|_| !outermost);
        saved.retain(|(register, _)| *register != RIP || !outermost);
        self.next = match return_address {
            Some(RuntimeAddr::NULL) if !row.signal => Err(WalkEnd::Outermost),
            Some(_) => Ok((caller, row.signal)),
            None if outermost => Err(WalkEnd::Outermost),
            None => return Err(WalkEnd::Unreadable),
        };
        Ok(Frame { registers, interrupted, cfa, return_address, saved, signal: row.signal })
    }

    /// The frame of a call through a bad pointer, which has pushed its return address and nothing else.
    fn step_out_of_bad_call(&mut self, registers: Registers) -> Option<Frame> {
        let row = Row { cfa: CfaRule::Offset(RSP, 8), rules: vec![(RIP, Rule::At(-8))], signal: false };
        let cfa = registers.rsp().wrapping_add(8);
        let (caller, saved) = recover(&row, &Context::for_cfi(self.memory, &registers), cfa);
        let (image, return_address) = self.modules.locate(caller.pc())?;
        if !image.follows_call(return_address) {
            return None;
        }
        self.next = Ok((caller, false));
        Some(Frame { registers, interrupted: true, cfa, return_address: Some(caller.pc()), saved, signal: false })
    }
}

/// The caller's registers, and the slots that they were read from.
fn recover(row: &Row, context: &Context<'_>, cfa: u64) -> (Registers, Vec<(Register, u64)>) {
    let mut caller = Registers::default();
    for register in CALLEE_SAVED {
        caller.set(register, context.registers.get(register));
    }
    caller.set(RSP, Some(cfa));
    let mut saved = Vec::new();
    for (register, rule) in &row.rules {
        let mut load = |slot: u64| {
            saved.push((*register, slot));
            context.memory.word(slot)
        };
        let value = match rule {
            Rule::Undefined => None,
            Rule::At(offset) => load(cfa.wrapping_add_signed(*offset)),
            Rule::AtExpression(expression) => context.number(expression, Some(cfa)).and_then(load),
            Rule::Is(offset) => Some(cfa.wrapping_add_signed(*offset)),
            Rule::IsExpression(expression) => context.number(expression, Some(cfa)),
            Rule::In(other) => context.registers.get(*other),
        };
        caller.set(*register, value.or((*register == RSP).then_some(cfa)));
    }
    (caller, saved)
}

impl Iterator for CfiWalk<'_> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        let (registers, interrupted) = self.next.ok()?;
        let frame = match self.step(registers, interrupted) {
            Err(WalkEnd::NotCode(pc)) if interrupted => {
                self.step_out_of_bad_call(registers).ok_or(WalkEnd::NotCode(pc))
            }
            frame => frame,
        };
        frame.map_err(|ending| self.next = Err(ending)).ok()
    }
}
