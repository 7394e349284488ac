//! Tests the textbook's laws of the control stack at each event, and explains each departure from evidence.

mod calls;
mod chain;
mod evidence;
mod law;
mod links;
mod results;
mod segment;
mod shortcut;
mod unwinds;

pub use law::{Law, Reason};
pub use results::{Departure, Results, Tally};

use super::damage::DamageDetector;
use crate::run::{Activation, Cause, Event, Kind, Machine, Observer, Origin, word_at};
use calls::{CodeFacts, Test};
use links::Links;
use results::{At, Verdict};
use rustc_hash::FxHashMap;
use segment::Context;
use shortcut::{Shortcut, WalkInputs};
use std::ops::Range;

/// What the checker remembers of a thread.
#[derive(Clone, Copy, Default)]
struct Thread {
    /// The number of its own machine stack, or 0 before its first event.
    native_stack: u32,
    /// The number of the stack of its last call or return.
    last_stack: u32,
    /// The last event was the return of a tail-called function, so the next return shares its `ret`.
    is_mid_return: bool,
    /// A signal has cancelled it, between any two instructions.
    is_cancelled: bool,
    /// Why the unwinds that are under way began. The evidence is in [`Checker::unwind_evidence`].
    unwinding: Option<Reason>,
}

/// The links of each machine stack that has live activations.
#[derive(Default)]
struct Stacks {
    /// The number and the links of the stack of the last event.
    current: (u32, Links),
    others: FxHashMap<u32, Links>,
}

impl Stacks {
    #[inline(always)]
    fn of(&mut self, event: &Event<'_>) -> &mut Links {
        if self.current.0 != event.stack.number {
            self.switch_to(event.stack.number);
        }
        &mut self.current.1
    }

    #[inline(never)]
    fn switch_to(&mut self, number: u32) {
        let links = self.others.remove(&number).unwrap_or_default();
        let (old_number, old_links) = std::mem::replace(&mut self.current, (number, links));
        // A run can use up any number of stacks.
        if old_links.newest().is_some() {
            self.others.insert(old_number, old_links);
        }
    }
}

/// Tests the laws as the run goes.
#[derive(Default)]
pub struct Checker {
    /// The results so far.
    pub results: Results,
    /// The damage so far.
    pub damage: DamageDetector,
    /// By their numbers.
    threads: Vec<Thread>,
    stacks: Stacks,
    shortcut: Shortcut,
    /// If the last event was a step of compiled code that broke no law: what it was walked from, and the verdicts.
    last_step: Option<(WalkInputs, [Verdict; 2])>,
    facts: CodeFacts,
    /// By routine: whether it has been called.
    called: Vec<bool>,
    unwind_evidence: String,
    /// How many of the overwritten slots are in the results.
    reported_slots: usize,
}

fn at(event: &Event<'_>) -> At {
    At { seq: event.seq, thread: event.thread }
}

impl Checker {
    #[inline(always)]
    fn thread(&mut self, event: &Event<'_>) -> &mut Thread {
        let number = event.thread as usize;
        if self.threads.len() <= number {
            self.threads.resize(number + 1, Thread::default());
        }
        let thread = &mut self.threads[number];
        if thread.native_stack == 0 {
            (thread.native_stack, thread.last_stack) = (event.stack.number, event.stack.number);
        }
        thread
    }

    #[inline(always)]
    fn test<'a>(&'a mut self, event: &'a Event<'a>, top: &'a Activation) -> Test<'a> {
        Test { event, top, results: &mut self.results, facts: &mut self.facts }
    }

    #[inline(always)]
    fn count(&mut self, law: Law, verdict: Verdict, event: &Event<'_>) {
        let verdict = if verdict.is_failure() { self.blame_damage(event).unwrap_or(verdict) } else { verdict };
        self.results.count(law, verdict, at(event));
    }

    /// Whatever fails on a stack that has been overwritten is put down to the damage.
    #[cold]
    fn blame_damage(&mut self, event: &Event<'_>) -> Option<Verdict> {
        let incident = self.damage.incidents.last().filter(|_| self.damage.has_damaged(event.stack))?;
        Some(self.results.breach(Reason::Overwritten, &incident.slots.first()?.function, String::new))
    }

    /// Lists the slots that have just been found overwritten.
    #[inline(never)]
    fn report_damage(&mut self, event: &Event<'_>) {
        let slots = self.damage.incidents.iter().flat_map(|incident| &incident.slots);
        for slot in slots.skip(self.reported_slots) {
            let evidence = || format!("its {} at {:#x} was overwritten", slot.content, slot.address);
            let verdict = self.results.breach(Reason::Overwritten, &slot.function, evidence);
            self.results.report(None, verdict, at(event));
            // If another thread wrote it, this stack has seen no write.
            self.stacks.of(event).note_write(event.stack.frames(), word_at(slot.address));
        }
        self.reported_slots = self.damage.slot_count();
    }

    /// An inlined call makes no event, so only DWARF tells of it, at the first call of the function that holds it.
    #[cold]
    fn report_inlining(&mut self, event: &Event<'_>, top: &Activation) {
        self.called.resize(event.program.routines().len(), false);
        self.called[top.routine.0 as usize] = true;
        let Some((image, function)) = &event.program[top.routine].code else { return };
        self.results.is_go |= image.is_go();
        for call in function.body(image).inlined.iter().filter(|call| call.own) {
            let verdict = self.results.breach(Reason::Inlined, &call.name, || {
                let place = call.called_at.as_ref().map(|line| format!(", for the call at {line}"));
                format!("the compiler put its code inside {}{}", function.name, place.unwrap_or_default())
            });
            self.results.report(None, verdict, at(event));
        }
    }

    fn note_write(&mut self, event: &Event<'_>, top: &Activation, range: Range<u64>) {
        // The newest frame is walked at each event anyway.
        if range.end > top.cfa() {
            self.stacks.of(event).note_write(event.stack.frames(), range);
        }
    }

    /// Tests laws 2 and 3.
    #[inline(never)]
    fn walk(&mut self, event: &Event<'_>, machine: &Machine) -> [Verdict; 2] {
        let is_native = self.thread(event).native_stack == event.stack.number;
        let is_damaged = self.damage.has_damaged(event.stack);
        let mut context = Context { event, machine, results: &mut self.results, is_native, is_damaged };
        let links = self.stacks.of(event);
        self.shortcut.use_modules(event.modules);
        let verdicts = links.test(&mut context, &mut self.shortcut);
        let is_guess = |verdict: Verdict| verdict.is_failure() && !is_damaged && evidence::rests_on_inference(event);
        let [path, chain] = verdicts.map(|verdict| if is_guess(verdict) { Verdict::UNTESTED } else { verdict });
        self.count(Law::Path, path, event);
        self.count(Law::Chain, chain, event);
        verdicts
    }

    /// The same at a line or an instruction. Most leave the walk as it was: a write that could change it is an event.
    #[inline(always)]
    fn stepped(&mut self, event: &Event<'_>, top: &Activation, machine: &Machine) {
        let inputs = self.shortcut.inputs(top, &machine.registers);
        match self.last_step {
            Some((last, [path, chain])) if Some(last) == inputs && !self.damage.has_damaged(event.stack) => {
                self.results.count(Law::Path, path, at(event));
                self.results.count(Law::Chain, chain, at(event));
            }
            _ => {
                let verdicts = self.walk(event, machine);
                let is_compiled = event.program[top.routine].code.as_ref().is_some_and(|(_, function)| function.typed);
                let stands = is_compiled && machine.is_logged && !verdicts.iter().any(|verdict| verdict.is_failure());
                self.last_step = inputs.filter(|_| stands).map(|inputs| (inputs, verdicts));
            }
        }
    }

    /// Whether the thread's last call or return was on another stack.
    #[inline(always)]
    fn has_switched(&mut self, event: &Event<'_>) -> bool {
        let thread = self.thread(event);
        thread.unwinding = None;
        std::mem::replace(&mut thread.last_stack, event.stack.number) != event.stack.number
    }

    fn called(&mut self, event: &Event<'_>, top: &Activation) {
        if self.has_switched(event) {
            let verdict = self.test(event, top).stack_switch(top);
            self.count(Law::Nesting, verdict, event);
        }
        if self.called.get(top.routine.0 as usize) != Some(&true) {
            self.report_inlining(event, top);
        }
        let has_signal = event.machine.is_some_and(|machine| {
            self.walk(event, machine);
            self.stacks.of(event).newest().is_some_and(|link| link.has_signal)
        });
        if !top.return_address.is_null() {
            let is_cancelled = self.thread(event).is_cancelled;
            let verdict = self.test(event, top).growth(has_signal, is_cancelled);
            self.count(Law::Growth, verdict, event);
        }
    }

    fn returned(&mut self, event: &Event<'_>, top: &Activation) {
        let has_switched = self.has_switched(event);
        let thread = self.thread(event);
        let is_native = thread.native_stack == event.stack.number;
        if std::mem::replace(&mut thread.is_mid_return, top.origin == Origin::TailCall) {
            let evidence = "one ret ended both it and the function that it had jumped to";
            let verdict = self.test(event, top).breach(Reason::TailCall, evidence);
            return self.count(Law::Nesting, verdict, event);
        }
        let Some(machine) = event.machine else { return };
        let mut test = self.test(event, top);
        let nesting = match test.nesting(machine) {
            Verdict::HOLDS if has_switched => test.stack_switch(top),
            verdict => verdict,
        };
        self.count(Law::Nesting, nesting, event);
        self.walk(event, machine);
        let Some(link) = self.stacks.of(event).newest() else { return };
        let mut test = Test { event, top, results: &mut self.results, facts: &mut self.facts };
        let restoration = test.restoration(machine, link, is_native);
        self.count(Law::Return, restoration, event);
    }

    fn unwound(&mut self, event: &Event<'_>, top: &Activation, cause: Cause) {
        let under_way = self.thread(event).unwinding.filter(|&reason| reason != Reason::Overwritten && !top.hijacked);
        let reason = under_way.unwrap_or_else(|| {
            let reason;
            (reason, self.unwind_evidence) = unwinds::explain(event, top, cause);
            reason
        });
        self.thread(event).unwinding = Some(reason);
        let (name, evidence) = (&event.program[top.routine].name, || self.unwind_evidence.clone());
        let verdict = match reason {
            Reason::Unexplained => self.results.unexplained(Law::Nesting, name, evidence),
            _ => self.results.breach(reason, name, evidence),
        };
        self.count(Law::Nesting, verdict, event);
    }

    fn hijacked(&mut self, event: &Event<'_>, top: &Activation, to: u64) {
        if let Some(machine) = event.machine {
            self.walk(event, machine);
        }
        let verdict = self.test(event, top).breach(Reason::Overwritten, &format!("its ret went to {to:#x}"));
        self.count(Law::Return, verdict, event);
    }
}

impl Observer for Checker {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        if !event.kind.is_step() {
            self.last_step = None;
        }
        if !self.results.is_go {
            self.damage.event(event);
        }
        if self.damage.slot_count() > self.reported_slots {
            self.report_damage(event);
        }
        match (event.kind, event.stack.top()) {
            (Kind::Call, Some(top)) if !top.inherited => self.called(event, top),
            (Kind::Return(_), Some(top)) => self.returned(event, top),
            (Kind::Built { .. }, _) => return,
            (Kind::Overwrite { address, bytes }, Some(top)) => {
                self.note_write(event, top, address..address.saturating_add(bytes));
            }
            // What stacklens cuts short says nothing about the program.
            (Kind::Unwind(Cause::Stopped), _) => {}
            (Kind::Unwind(cause), Some(top)) => self.unwound(event, top, cause),
            (Kind::ThreadStart, _) => {
                *self.thread(event) = Thread::default();
                self.thread(event);
            }
            (kind, top) => {
                self.thread(event).unwinding = None;
                match (kind, top, event.machine) {
                    (Kind::Line { .. } | Kind::Instruction { .. }, Some(top), Some(machine)) => {
                        self.stepped(event, top, machine);
                    }
                    (Kind::Signal(signal), ..) => self.thread(event).is_cancelled |= signal.cancels(event.modules),
                    (Kind::Hijack { to }, Some(top), _) if !top.return_address.is_null() => {
                        self.hijacked(event, top, to)
                    }
                    _ => {}
                }
            }
        }
        if event.stack.depth() == 1 && matches!(event.kind, Kind::Return(_) | Kind::Unwind(_)) {
            self.stacks.of(event).clear();
        }
    }
}
