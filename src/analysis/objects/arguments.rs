//! Arguments and results, with pointers that say where they lead.

use super::{Holder, Locator, target::Origin};
use crate::{
    analysis::label::{self, Call},
    binary::{Parameter, Source},
    run::{Activation, Argument, Event, Kind},
    unwind::Memory,
    value::Value,
};

impl<'a> Locator<'a> {
    /// The arguments of one of the thread's activations, as they read when it was called.
    pub fn arguments(&self, activation: &Activation) -> Vec<Argument<'a>> {
        let (program, stack) = (self.program, self.thread.stack);
        let is_at_entry = self.is_at_entry && stack.top().is_some_and(|top| top.id == activation.id);
        if self.logged().is_none() {
            // A snapshot has the strings of its own moment.
            let is_current = is_at_entry || self.machine.is_some_and(|machine| machine.step <= activation.built_at);
            return program.arguments(stack, activation, if is_current { self } else { self.modules });
        }
        let locator = Self { until: Some(activation.entered_at), ..*self };
        program.arguments_by(stack, activation, &locator, |parameter, captured| {
            let origin = |address| match is_at_entry {
                true => self.origin_in(parameter, address),
                false => self.origin_at_home(activation, parameter, address),
            };
            captured.value(parameter, &Locator { passed: Some(&origin), ..locator })
        })
    }

    /// The arguments of the top activation.
    pub fn top_arguments(&self) -> Vec<Argument<'a>> {
        self.thread.stack.top().map(|top| self.arguments(top)).unwrap_or_default()
    }

    /// The call of one of the thread's activations.
    pub fn call(&self, activation: &Activation) -> Call {
        Call::new(&self.program[activation.routine], self.arguments(activation))
    }

    /// At a return, the result. A `void` function has none.
    pub fn result(event: &Event<'_>) -> Option<Value> {
        let (Kind::Return(_), Some(top)) = (event.kind, event.stack.top()) else { return None };
        let result = event.routine()?.signature().and_then(|signature| signature.result.as_ref());
        let locator = Locator { returning: Some(top.id), ..Locator::of(event) };
        event.result_in(&Locator { passed: Some(&|address| locator.origin_in(result?, address)), ..locator })
    }

    /// Of the pointer to `address` among the words in which `parameter` is being passed.
    fn origin_in(&self, parameter: &Parameter, address: u64) -> Option<Origin> {
        let machine = self.machine?;
        parameter.place.sources().find_map(|source| match source {
            Source::Register(register) if machine.registers.get(register) == Some(address) => {
                machine.provenance_in(register).map(Origin::from)
            }
            Source::Stack(offset) => {
                self.origin_if_at(machine.registers.rsp().wrapping_add_signed(offset.into()), address)
            }
            _ => None,
        })
    }

    /// The same later on, if the parameter still has that pointer.
    fn origin_at_home(&self, activation: &Activation, parameter: &Parameter, address: u64) -> Option<Origin> {
        const MAX_WORDS: usize = 8;
        let holder = self.holder(self.thread.stack.entered_at(activation.entered_at)?)?;
        let home =
            self.variables(&holder, |it, _| it.parameter && it.inlined.is_none() && it.name == parameter.name).pop()?;
        let is_unchanged = self.machine?.written_at(home.range.clone()) <= activation.built_at;
        home.range.step_by(8).take(MAX_WORDS).find_map(|word| self.origin_if_at(word, address).filter(|_| is_unchanged))
    }

    fn origin_if_at(&self, home: u64, address: u64) -> Option<Origin> {
        (self.machine?.word(home)? == address).then(|| self.origin(address, Some(home)))
    }

    /// The call that a frame serves. Unless it is wanted `whole`, only a recursive one has its arguments.
    pub fn owner(&self, holder: &Holder<'_>, whole: bool) -> Call {
        let Some((index, activation)) = holder.activation else {
            return Call::named(
                &holder.frame.as_ref().map(|frame| label::frame(self.modules, frame)).unwrap_or_default(),
            );
        };
        let (routine, stack) = (&self.program[activation.routine], holder.thread.stack);
        let near = stack.frames().iter().skip(index.saturating_sub(3)).take(8);
        if !whole && near.filter(|other| other.routine == activation.routine).count() == 1 {
            return Call::named(&routine.name);
        }
        // Its own pointers are not followed, since they may lead to its caller, and so on to the root.
        Call::new(routine, self.program.arguments(stack, &activation, self.modules))
    }
}
