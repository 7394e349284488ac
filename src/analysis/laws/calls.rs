//! Laws 1, 4 and 5, which concern one call or one return.

use super::{
    Law, Reason, evidence,
    links::Link,
    results::{Results, Verdict},
    segment,
};
use crate::{
    binary::{Author, RuntimeAddr},
    code::STACK_ALIGNMENT,
    run::{Activation, Event, Machine, Origin, RoutineId, signal_name},
    unwind::Memory,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// What the program's code has been found to say.
#[derive(Default)]
pub(super) struct CodeFacts {
    /// See [`evidence::is_self_contained`].
    self_contained: FxHashMap<RoutineId, bool>,
    /// Whether no compiler is known to have made it.
    assembly: FxHashMap<RoutineId, bool>,
    /// Functions, each with an address that it has returned to and that follows a `call`.
    return_sites: FxHashSet<(RoutineId, RuntimeAddr)>,
}

/// An event of the `top` activation, under test.
pub(super) struct Test<'a> {
    pub event: &'a Event<'a>,
    pub top: &'a Activation,
    pub results: &'a mut Results,
    pub facts: &'a mut CodeFacts,
}

impl<'a> Test<'a> {
    fn name(&self, activation: &Activation) -> &'a str {
        &self.event.program[activation.routine].name
    }

    pub fn breach(&mut self, reason: Reason, evidence: &str) -> Verdict {
        self.results.breach(reason, self.name(self.top), || evidence.to_owned())
    }

    #[cold]
    fn unexplained(&mut self, law: Law, evidence: impl FnOnce() -> String) -> Verdict {
        self.results.unexplained(law, self.name(self.top), evidence)
    }

    fn signal(&mut self, handler: &Activation) -> Verdict {
        self.results.breach(Reason::Signal, self.name(handler), || {
            let signal = match handler.origin {
                Origin::Signal(number) => signal_name(number.into()),
                _ => "a signal".to_owned(),
            };
            format!("the kernel, not a call, started it to handle {signal}")
        })
    }

    pub fn stack_switch(&mut self, activation: &Activation) -> Verdict {
        let evidence = || format!("the thread moved to another stack, with its frame at {:#x}", activation.cfa());
        self.results.breach(Reason::StackSwitch, self.name(activation), evidence)
    }

    /// Law 1 at a return: the machine is at a `ret` of the newest activation, or just back from it.
    #[inline(always)]
    pub fn nesting(&mut self, machine: &Machine) -> Verdict {
        let (top, routine) = (self.top, &self.event.program[self.top.routine]);
        let (pc, rsp) = (machine.registers.pc(), machine.registers.rsp());
        let (is_at_ret, has_returned) = (rsp == top.rsp, rsp == top.cfa());
        if is_at_ret && routine.contains(pc) || has_returned && routine.code.is_none() {
            Verdict::HOLDS
        } else if has_returned && top.left {
            self.breach(Reason::TailCall, "it jumped to untraced code, which returned for it")
        } else if is_at_ret && (top.left || evidence::jumps_into(routine, pc)) {
            self.breach(Reason::TailCall, "it jumped into another function's code, which returned for it")
        } else {
            self.unexplained(Law::Nesting, || format!("the ret at {pc:#x} popped its frame, and is not its own"))
        }
    }

    /// Law 4. The `link` has the registers that the activation was entered with.
    #[inline(always)]
    pub fn restoration(&mut self, machine: &Machine, link: &Link, is_native: bool) -> Verdict {
        let (top, registers) = (self.top, &machine.registers);
        let has_returned = registers.rsp() == top.cfa();
        let target = if has_returned { Some(registers.pc()) } else { machine.word(registers.rsp()).map(RuntimeAddr) };
        if target != Some(top.return_address) {
            let evidence = || format!("it does not return to {:#x}, which its call pushed", top.return_address);
            return self.unexplained(Law::Return, evidence);
        }
        for (register, before) in link.saved() {
            if let Some(after) = registers.get(register).filter(|&after| after != before) {
                let evidence = || format!("{register} was {before:#x} at its call and is {after:#x} at its return");
                return self.unexplained(Law::Return, evidence);
            }
        }
        if self.facts.return_sites.contains(&(top.routine, top.return_address)) {
            return Verdict::HOLDS;
        }
        self.return_site(is_native)
    }

    /// The last part of law 4: the code before the return address is a `call`.
    #[inline(never)]
    fn return_site(&mut self, is_native: bool) -> Verdict {
        let (modules, address) = (self.event.modules, self.top.return_address);
        if modules.locate(address).is_none_or(|(image, address)| image.follows_call(address)) {
            self.facts.return_sites.insert((self.top.routine, address));
            return Verdict::HOLDS;
        }
        // After tail calls, the frame is that of the first activation in their chain.
        let frames = self.event.stack.frames();
        let index = frames.without_newest_frame().len();
        let first = frames.at(index);
        if matches!(first.origin, Origin::Signal(_)) || evidence::is_signal_return(modules, address) {
            self.signal(&first)
        } else if index == 0 && !is_native {
            self.stack_switch(&first)
        } else {
            self.unexplained(Law::Return, || format!("it returns to {address:#x}, which does not follow a call"))
        }
    }

    /// Law 5. `has_signal` says that the kernel's frame for a signal lies between the activation and its parent.
    #[inline(always)]
    pub fn growth(&mut self, has_signal: bool, is_cancelled: bool) -> Verdict {
        let (top, frames, bounds) = (self.top, self.event.stack.frames(), self.event.bounds);
        let callers = frames.slice(..frames.len() - 1);
        let mut packed = None;
        let parent = callers.last_unpacked().or_else(|| Some(&*packed.insert(callers.last()?)));
        if let Some(parent) = parent {
            let is_elsewhere = bounds.contains(&parent.rsp) && !bounds.contains(&top.rsp);
            if top.origin == Origin::TailCall {
                return segment::tail_call(self.results, self.name(parent), self.name(top));
            } else if top.rsp < parent.rsp && !is_elsewhere {
                // It lies below its caller, as it should.
            } else if has_signal || matches!(top.origin, Origin::Signal(_)) {
                return self.signal(top);
            } else if is_elsewhere {
                return self.stack_switch(top);
            } else {
                let evidence = || format!("its frame at {:#x} is not below its caller's", top.cfa());
                return self.unexplained(Law::Growth, evidence);
            }
        }
        if top.cfa().is_multiple_of(STACK_ALIGNMENT) {
            Verdict::HOLDS
        } else if is_cancelled {
            self.breach(Reason::Signal, "a signal cancelled its thread, and libc went on from wherever rsp was")
        } else {
            self.misalignment()
        }
    }

    /// Whether the caller and the callee are both assembly, whose calls the findings look at one by one.
    fn is_between_assembly(&mut self) -> bool {
        let (event, frames) = (self.event, self.event.stack.frames());
        let mut is_assembly = |routine: RoutineId| {
            let code = event.program[routine].code.as_ref();
            let ask = || code.is_some_and(|(image, function)| image.author(function) != Author::Compiler);
            *self.facts.assembly.entry(routine).or_insert_with(ask)
        };
        frames.len() > 1 && frames.iter().rev().take(2).all(|activation| is_assembly(activation.routine))
    }

    #[inline(never)]
    fn misalignment(&mut self) -> Verdict {
        let (top, routine) = (self.top, &self.event.program[self.top.routine]);
        let is_self_contained = *self.facts.self_contained.entry(top.routine).or_insert_with(|| {
            routine.code.as_ref().is_some_and(|(image, function)| evidence::is_self_contained(image, function))
        });
        let seen = || format!("it was called with rsp at {:#x}, not a multiple of {STACK_ALIGNMENT}", top.cfa());
        if is_self_contained {
            let evidence = || format!("{}; it calls nothing that needs one", seen());
            self.results.breach(Reason::UnalignedLeaf, &routine.name, evidence)
        } else if self.is_between_assembly() {
            let evidence = || format!("{}; assembly needs one only for its calls of compiled code", seen());
            self.results.breach(Reason::UnalignedLeaf, &routine.name, evidence)
        } else {
            self.unexplained(Law::Growth, seen)
        }
    }
}
