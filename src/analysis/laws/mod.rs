//! Tests the textbook's laws of the control stack at each event, and explains each departure from evidence.

mod evidence;
mod ledger;
mod unwinds;
mod walks;

pub use ledger::{Departure, Law, Ledger, Reason, Tally};

use super::{damage::Watch, shadow::Shadow};
use crate::{
    binary::register::CALLEE_SAVED,
    run::{Activation, Cause, Event, Kind, Machine, Observer, Origin, RoutineId, signal_name},
    unwind::Memory,
};
use ledger::{Breach, Verdict, breach};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
struct Thread {
    /// Its own machine stack, and the one of its last event.
    native: u32,
    stack: u32,
    /// The last event was the return of a tail-called function, so the next return shares its `ret`.
    mid_return: bool,
    /// How the unwinds that are under way began.
    unwinding: Option<(Reason, String)>,
}

/// Tests the laws as the run goes.
#[derive(Default)]
pub struct Checker {
    /// The results so far.
    pub ledger: Ledger,
    /// The damage so far.
    pub watch: Watch,
    threads: FxHashMap<u32, Thread>,
    /// The callee-saved registers that each activation was entered with.
    entry_registers: Shadow<[Option<u64>; 6]>,
    called: FxHashSet<RoutineId>,
    self_contained: FxHashMap<RoutineId, bool>,
    /// How many overwritten slots are in the ledger.
    slots_noted: usize,
}

fn name<'a>(event: &Event<'a>, activation: &Activation) -> &'a str {
    &event.program[activation.routine].name
}

fn handler(event: &Event<'_>, top: &Activation) -> Verdict {
    let signal =
        if let Origin::Signal(number) = top.origin { signal_name(number.into()) } else { "a signal".to_owned() };
    breach(Reason::Signal, name(event, top), format!("the kernel, not a call, started it to handle {signal}"))
}

fn other_stack(event: &Event<'_>, top: &Activation) -> Verdict {
    breach(
        Reason::StackSwitch,
        name(event, top),
        format!("the thread moved to another stack, with its frame at {:#x}", top.cfa()),
    )
}

impl Checker {
    fn thread(&mut self, event: &Event<'_>) -> &mut Thread {
        let stack = event.stack.number;
        self.threads.entry(event.thread).or_insert_with(|| Thread { native: stack, stack, ..Thread::default() })
    }

    /// Whatever goes wrong on a stack that has been overwritten is put down to the damage.
    fn enter(&mut self, law: Law, verdict: Verdict, event: &Event<'_>) {
        let victim = self.watch.incidents.last().and_then(|incident| incident.slots.first());
        let verdict = verdict.map_err(|breach| match victim {
            Some(slot) if breach.reason.is_failure() && self.watch.has_damaged(event.stack) => {
                Breach { reason: Reason::Overwritten, function: slot.function.clone(), ..breach }
            }
            _ => breach,
        });
        self.ledger.enter(law, verdict, event);
    }

    fn note_damage(&mut self, event: &Event<'_>) {
        for slot in self.watch.incidents.iter().flat_map(|incident| &incident.slots).skip(self.slots_noted) {
            let evidence = format!("its {} at {:#x} was overwritten", slot.content, slot.address);
            self.ledger.note(
                None,
                Breach { reason: Reason::Overwritten, function: slot.function.clone(), evidence },
                event,
            );
            self.slots_noted += 1;
        }
    }

    /// An inlined call makes no event, so only DWARF tells of it.
    fn note_inlining(&mut self, event: &Event<'_>, top: &Activation) {
        let Some((image, function)) = &event.program[top.routine].code else { return };
        for call in function.body(image).inlined.iter().filter(|call| call.own) {
            let place = call.called_at.as_ref().map(|line| format!(", for the call at {line}")).unwrap_or_default();
            let evidence = format!("DWARF puts its code inside {}{place}", function.name);
            self.ledger.note(None, Breach { reason: Reason::Inlined, function: call.name.clone(), evidence }, event);
        }
    }

    /// Tests laws 2 and 3, and says whether a signal's frame lies under the top activation.
    fn walk(&mut self, event: &Event<'_>, top: &Activation) -> bool {
        let Some(machine) = event.machine else { return false };
        let path = event.stack.frames();
        // A library call is reported just before it has a frame, and a jump to untraced code ends just after.
        let path = if machine.registers.rsp() == top.cfa() { path.without_newest_frame() } else { path };
        let is_native = self.thread(event).native == event.stack.number;
        let mut walked = walks::walk(event, machine, path, is_native);
        for (law, verdict) in [(Law::Path, walked.path.take()), (Law::Chain, walked.chain(event, machine))] {
            if let Some(verdict) = verdict {
                self.enter(law, verdict, event);
            }
        }
        walked.under_signal
    }

    /// Law 5.
    fn growth(&mut self, event: &Event<'_>, top: &Activation, under_signal: bool) -> Verdict {
        let parent = event.stack.frames().iter().nth_back(1);
        let is_elsewhere = |parent: &Activation| event.bounds.contains(&parent.rsp) && !event.bounds.contains(&top.rsp);
        match (top.origin, &parent) {
            (Origin::TailCall, Some(parent)) => return walks::tail_call(event, parent, top),
            (_, Some(parent)) if top.rsp >= parent.rsp || is_elsewhere(parent) => {
                return match top.origin {
                    Origin::Signal(_) => handler(event, top),
                    _ if under_signal => handler(event, top),
                    _ if is_elsewhere(parent) => other_stack(event, top),
                    _ => {
                        let evidence = format!("its frame at {:#x} is not below its caller's", top.cfa());
                        breach(Reason::Unexplained, name(event, top), evidence)
                    }
                };
            }
            _ if top.cfa().is_multiple_of(16) => return Ok(()),
            _ => {}
        }
        let is_self_contained = *self.self_contained.entry(top.routine).or_insert_with(|| {
            let code = event.program[top.routine].code.as_ref();
            code.is_some_and(|(image, function)| evidence::is_self_contained(image, function))
        });
        let seen = format!("it was called with rsp at {:#x}, not a multiple of 16", top.cfa());
        if is_self_contained {
            breach(Reason::UnalignedLeaf, name(event, top), format!("{seen}; it calls nothing that needs one"))
        } else {
            breach(Reason::Unexplained, name(event, top), seen)
        }
    }

    /// Law 1 at a return: the machine is at a `ret` of the newest activation, or just back from it.
    fn nesting(event: &Event<'_>, top: &Activation, machine: &Machine) -> Verdict {
        let (pc, rsp, routine) = (machine.registers.pc(), machine.registers.rsp(), &event.program[top.routine]);
        if rsp == top.rsp && routine.contains(pc) || rsp == top.cfa() && routine.code.is_none() {
            Ok(())
        } else if rsp == top.cfa() && top.left {
            breach(Reason::TailCall, &routine.name, "it jumped to untraced code, which returned for it")
        } else if rsp == top.rsp && (top.left || evidence::jumps_into(routine, pc)) {
            breach(Reason::TailCall, &routine.name, "it jumped into another function's code, which returned for it")
        } else {
            breach(
                Reason::Unexplained,
                &routine.name,
                format!("the ret at {pc:#x} popped its frame, and is not its own"),
            )
        }
    }

    /// Law 4.
    fn restoration(&mut self, event: &Event<'_>, top: &Activation, machine: &Machine) -> Verdict {
        let unexplained = |evidence| breach(Reason::Unexplained, name(event, top), evidence);
        let registers = &machine.registers;
        let to = if registers.rsp() == top.cfa() { Some(registers.pc().0) } else { machine.word(registers.rsp()) };
        if to != Some(top.return_address.0) {
            return unexplained(format!("it does not return to {:#x}, which its call pushed", top.return_address));
        }
        let entered = self.entry_registers.of(event).last().copied().unwrap_or_default();
        for (register, before) in CALLEE_SAVED.into_iter().zip(entered) {
            if let Some((before, after)) = before.zip(registers.get(register)).filter(|(before, after)| after != before)
            {
                return unexplained(format!("{register} was {before:#x} at its call and is {after:#x} at its return"));
            }
        }
        if event.modules.locate(top.return_address).is_none_or(|(image, address)| image.follows_call(address)) {
            return Ok(());
        }
        let older = event.stack.frames().without_newest_frame().len();
        let first = &event.stack.frames().at(older);
        if matches!(first.origin, Origin::Signal(_)) || evidence::is_signal_return(event.modules, top.return_address) {
            handler(event, first)
        } else if older == 0 && self.thread(event).native != event.stack.number {
            other_stack(event, first)
        } else {
            unexplained(format!("it returns to {:#x}, which does not follow a call", top.return_address))
        }
    }

    fn returned(&mut self, event: &Event<'_>, top: &Activation, switched: bool) {
        let is_tail_called = top.origin == Origin::TailCall;
        if std::mem::replace(&mut self.thread(event).mid_return, is_tail_called) {
            let evidence = "one ret ended both it and the function that it had jumped to";
            return self.enter(Law::Nesting, breach(Reason::TailCall, name(event, top), evidence), event);
        }
        let Some(machine) = event.machine else { return };
        let nesting =
            Self::nesting(event, top, machine).and_then(|()| if switched { other_stack(event, top) } else { Ok(()) });
        self.enter(Law::Nesting, nesting, event);
        self.walk(event, top);
        let restoration = self.restoration(event, top, machine);
        self.enter(Law::Return, restoration, event);
    }

    fn unwound(&mut self, event: &Event<'_>, top: &Activation, cause: Cause) {
        let under_way =
            self.thread(event).unwinding.take().filter(|(reason, _)| *reason != Reason::Overwritten && !top.hijacked);
        let (reason, evidence) = under_way.unwrap_or_else(|| unwinds::explain(event, top, cause));
        self.enter(Law::Nesting, breach(reason, name(event, top), &evidence), event);
        self.thread(event).unwinding = Some((reason, evidence));
    }

    fn test(&mut self, event: &Event<'_>, top: &Activation) {
        let thread = self.thread(event);
        if !matches!(event.kind, Kind::Unwind(_)) {
            thread.unwinding = None;
        }
        let mut switched = || std::mem::replace(&mut thread.stack, event.stack.number) != event.stack.number;
        match event.kind {
            Kind::Call if !top.inherited => {
                if switched() {
                    self.enter(Law::Nesting, other_stack(event, top), event);
                }
                if let Some((machine, entered)) = event.machine.zip(self.entry_registers.of(event).last_mut()) {
                    *entered = CALLEE_SAVED.map(|register| machine.registers.get(register));
                }
                if self.called.insert(top.routine) {
                    self.note_inlining(event, top);
                }
                let under_signal = self.walk(event, top);
                if !top.return_address.is_null() {
                    let growth = self.growth(event, top, under_signal);
                    self.enter(Law::Growth, growth, event);
                }
            }
            Kind::Return(_) => {
                let switched = switched();
                self.returned(event, top, switched);
            }
            Kind::Line { .. } | Kind::Instruction { .. } => drop(self.walk(event, top)),
            // What stacklens cuts short says nothing about the program.
            Kind::Unwind(cause) if cause != Cause::Stopped => self.unwound(event, top, cause),
            Kind::Hijack { to } => {
                self.walk(event, top);
                let evidence = format!("its ret went to {to:#x}");
                self.enter(Law::Return, breach(Reason::Overwritten, name(event, top), evidence), event);
            }
            _ => {}
        }
    }
}

impl Observer for Checker {
    fn event(&mut self, event: &Event<'_>) {
        self.watch.event(event);
        self.judge(event);
    }
}

impl Checker {
    /// Watches for damage as ever, but tests no law at the calls and returns of a sound stack.
    pub fn skim(&mut self, event: &Event<'_>) {
        self.watch.event(event);
        if !matches!(event.kind, Kind::Call | Kind::Return(_)) || self.watch.has_damaged(event.stack) {
            self.judge(event);
        }
    }

    fn judge(&mut self, event: &Event<'_>) {
        self.note_damage(event);
        match (event.kind, event.stack.top()) {
            (Kind::ThreadStart, _) => {
                self.threads.remove(&event.thread);
                self.thread(event);
            }
            (Kind::Overwrite { .. }, _) | (_, None) => {}
            (_, Some(top)) => self.test(event, top),
        }
        self.entry_registers.release(event);
    }
}
