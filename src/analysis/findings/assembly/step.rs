//! One watched instruction as it is about to run: the frame that it belongs to, and the rules that apply to it.

use super::{
    AssemblyMistake, Knowledge,
    frames::{Frames, MoveKind, Previous},
    instruction::{Decoded, Flow},
    shadow::{Al, Registers},
};
use crate::{
    analysis::findings::{At, Findings, Place, Rule},
    binary::{RuntimeAddr, register::RAX},
    code::{Mnemonic, RspChange, contracts::system_calls},
    run::{Event, Machine},
    unwind::Memory,
};

pub struct Step<'a> {
    pub event: &'a Event<'a>,
    pub machine: &'a Machine,
    pub decoded: &'a Decoded,
    pub at: At,
    pub rsp: u64,
    pub frames: &'a mut Frames,
    pub knowledge: &'a mut Knowledge,
    pub findings: &'a mut Findings,
}

impl Step<'_> {
    pub fn place(&self, at: At) -> Place {
        Place::of(self.event.modules, at.pc)
    }

    pub fn report(&mut self, at: At, rule: Rule, mistake: impl FnOnce(&Self) -> AssemblyMistake) {
        if !self.findings.count_again(rule, at.pc) {
            let mistake = mistake(self).into();
            self.findings.report(self.event, at, rule, || mistake);
        }
    }

    /// Reports one mistake for all the instructions of a function that break `rule` for the same `reason`, such as the
    /// calls that one missing push leaves misaligned.
    pub fn report_in(
        &mut self,
        function: RuntimeAddr,
        reason: u64,
        (at, rule): (At, Rule),
        mistake: impl FnOnce(&Self) -> AssemblyMistake,
    ) {
        if !self.findings.count_again(rule, at.pc) {
            let first = *self.knowledge.first_breaches.entry((rule, function, reason)).or_insert(at);
            self.report(first, rule, mistake);
        }
    }

    /// Whether the condition with this code holds, if that is known.
    pub fn holds(&self, condition: u8) -> Option<bool> {
        self.machine.flags.satisfy(condition)
    }

    pub fn run(&mut self) {
        self.find_frame();
        let (decoded, next) = (self.decoded, self.decoded.next_pc());
        let kind = match decoded.rsp_change {
            RspChange::FromRbp | RspChange::Loaded => MoveKind::Reset,
            _ if decoded.instruction.is_stack_instruction() => MoveKind::PushOrPop,
            _ => MoveKind::Arithmetic,
        };
        self.frames.previous = Some(Previous { at: self.at, rsp: self.rsp, kind, successors: [next; 2] });
        self.follow_values();
        let runs_on = match &decoded.flow {
            Flow::Next => true,
            Flow::Branch(target, condition) => {
                self.go_to(*target);
                decoded.end.is_some() && condition.and_then(|condition| self.holds(condition)) == Some(false)
            }
            Flow::Jump(target, condition) => {
                let is_taken = condition.map_or(Some(true), |condition| self.holds(condition));
                self.jump(target, is_taken);
                is_taken == Some(false)
            }
            Flow::Call(target) => self.call(target),
            Flow::Return => {
                self.ret();
                false
            }
            Flow::SystemCall => {
                let is_native = decoded.instruction.mnemonic() == Mnemonic::Syscall;
                let number = self.machine.registers.get(RAX).filter(|_| is_native);
                number
                    .inspect(|&number| self.system_call(number))
                    .is_some_and(|number| !system_calls::may_end_thread(number))
            }
        };
        if runs_on {
            self.check_end(self.at, decoded);
        }
    }

    /// Notes that `target` may run next.
    pub fn go_to(&mut self, target: RuntimeAddr) {
        if let Some(previous) = &mut self.frames.previous {
            previous.successors[1] = target;
        }
    }

    /// Control goes on past `last`, which is a mistake if that ends its function.
    pub fn check_end(&mut self, at: At, last: &Decoded) {
        if let Some(end) = &last.end {
            self.report(at, Rule::MissingRet, |step| end.mistake(step.event));
            if end.next.is_none() {
                self.findings.go_astray(self.event);
            }
        }
    }

    /// Makes the newest frame the instruction's own.
    fn find_frame(&mut self) {
        let (pc, rsp) = (self.at.pc, self.rsp);
        let previous = self.frames.previous.take();
        if let Some(previous) = previous.filter(|previous| previous.successors.contains(&pc)) {
            let is_called = self.frames.top().call.as_ref().is_some_and(|call| call.returned.is_none());
            if is_called {
                self.enter_from_watched_code();
            } else if previous.rsp != rsp {
                self.frames.note_move(&previous, rsp);
            }
            return;
        }
        self.frames.pop_below(rsp);
        let call = self.frames.all.last().and_then(|top| top.call.as_ref()).filter(|call| call.returned.is_none());
        if call.is_some_and(|call| (call.return_address, call.rsp) == (pc, rsp)) {
            self.come_back();
        } else if pc == self.decoded.entry {
            self.enter_from_other_code(previous);
        } else {
            self.lose_frame();
        }
    }

    fn enter_from_watched_code(&mut self) {
        let Some(call) = &mut self.frames.top_mut().call else { return };
        call.is_watched = true;
        let return_address = Some(call.return_address);
        let is_given_r9 = std::mem::take(&mut self.frames.registers.has_set_r9);
        let frame = self.frames.push(self.machine.step, self.at.pc, self.rsp, return_address);
        (frame.has_watched_caller, frame.is_given_r9) = (true, is_given_r9);
    }

    /// `previous` is the watched instruction that a signal has interrupted, if any.
    fn enter_from_other_code(&mut self, previous: Option<Previous>) {
        self.frames.pop_below(self.rsp.saturating_add(1));
        let mut registers = Registers::default();
        registers.al = Al::Inherited;
        let interrupted = (std::mem::replace(&mut self.frames.registers, registers), previous);
        let is_interrupted = self
            .frames
            .all
            .last()
            .is_some_and(|top| previous.is_some() || top.call.as_ref().is_some_and(|call| call.is_watched));
        let is_first =
            self.decoded.is_in_start && self.event.stack.top().is_some_and(|top| top.return_address.is_null());
        let return_address = self.machine.word(self.rsp).map(RuntimeAddr).filter(|_| !is_first);
        let frame = self.frames.push(self.machine.step, self.at.pc, self.rsp, return_address);
        frame.is_lost = return_address.is_none() && !is_first;
        frame.interrupted = is_interrupted.then(|| interrupted.into());
    }

    /// Gives up what is known of the newest frame, or makes one of which nothing is known.
    pub fn lose_frame(&mut self) {
        self.frames.registers = Registers::default();
        self.frames.pop();
        self.frames.push(self.machine.step, self.decoded.entry, self.rsp, None).is_lost = true;
    }
}
