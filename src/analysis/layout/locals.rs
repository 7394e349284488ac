//! A frame's variables, with their values as far as they have been assigned.

use super::{
    Local, Reading, State,
    assignment::{FrameLocals, sharers},
    context::{self, Context},
    targets,
};
use crate::{
    analysis::{objects::Contents, walk::Matched},
    binary::{
        FileAddr, Language, Location, Parameter, Place, Source, Type, Variable,
        register::{RBP, RBX, RSP},
    },
    code::{Code, Facts, REALIGNED},
    unwind::{Frame, Home, Located, MAX_VARIABLE_BYTES, Scope},
    value::{self, Storage, Value, Why},
};
use std::{ops::Range, rc::Rc};

/// What a function's code says of one of its frames, by run-time address.
pub(super) struct Stores<'a> {
    pub facts: &'a Facts,
    frame: &'a Frame,
    /// The address that [`REALIGNED`] stands for.
    pub realigned: Option<u64>,
}

impl<'a> Stores<'a> {
    pub fn new(code: &'a Code, frame: &'a Frame, address: FileAddr) -> Option<Self> {
        let facts = code.facts_at(address)?;
        let realigned = [RSP, RBP, RBX].into_iter().find_map(|register| {
            let offset = facts.offset_in(register).filter(|&offset| offset < REALIGNED / 2)?;
            Some(frame.registers.get(register)?.wrapping_add_signed(REALIGNED.wrapping_sub(offset)))
        });
        Some(Self { facts, frame, realigned })
    }

    /// The offsets that the function's code uses for `range`.
    pub fn offsets(&self, range: &Range<u64>) -> Range<i64> {
        let origin = match self.realigned {
            Some(base) if range.start < base => base.wrapping_add_signed(-REALIGNED),
            _ => self.frame.cfa,
        };
        range.start.wrapping_sub(origin) as i64..range.end.wrapping_sub(origin) as i64
    }

    pub fn address(&self, offset: i64) -> Option<u64> {
        if offset < REALIGNED / 2 {
            return Some(self.realigned?.wrapping_add_signed(offset.wrapping_sub(REALIGNED)));
        }
        Some(self.frame.cfa.wrapping_add_signed(offset))
    }

    /// The parts of `range` that every path has stored to.
    pub fn certain(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let parts = self.facts.written.within(self.offsets(range));
        parts.filter_map(|part| Some(self.address(part.start)?..self.address(part.end)?)).collect()
    }
}

impl Context<'_> {
    /// The frame's variables: those in scope, and those out of it that have a place in memory.
    pub(super) fn locals(&self, matched: &Matched) -> Vec<Local> {
        self.judged(matched, |judge, all| all.iter().map(|located| judge.local(located)).collect())
    }

    /// The values of the frame's variables that are in scope.
    pub(super) fn readings(&self, matched: &Matched) -> Vec<Reading> {
        self.judged(matched, |judge, all| {
            let in_scope = all.iter().filter(|located| located.variable.in_scope(judge.scope.address));
            in_scope.map(|located| judge.reading(located)).collect()
        })
    }

    /// The names and types of the same.
    pub(super) fn declarations(&self, matched: &Matched) -> Vec<(String, Rc<Type>)> {
        let Some(scope) = self.scope(&matched.frame) else { return Vec::new() };
        let in_scope = scope.variables().filter(|(_, variable)| variable.in_scope(scope.address));
        in_scope
            .map(|(_, variable)| (variable.name.clone(), scope.type_of(variable).unwrap_or(variable.ty.clone())))
            .collect()
    }

    pub(super) fn judged<T>(
        &self,
        matched: &Matched,
        judge_all: impl FnOnce(&FrameLocals<'_>, &[Located<'_>]) -> Vec<T>,
    ) -> Vec<T> {
        let frame = &matched.frame;
        let (Some(scope), Some(code)) = (self.scope(frame), self.code_of(frame)) else { return Vec::new() };
        let (activation, mut all) = (self.activation(matched), placed(&scope, &code, frame));
        for located in &mut all {
            let Some(parameter) = passed_by_rust_address(&scope, located.variable) else { continue };
            let address = activation.and_then(|it| self.program.argument_address(&self.scene.stack, &it, parameter));
            located.pieces = Vec::from_iter(address.map(|address| (Home::Memory(address), located.ty.size)));
        }
        let built_at = activation.map(|activation| activation.built_at);
        judge_all(
            &FrameLocals { context: self, frame, scope: &scope, code: &code, built_at, sharers: sharers(&all) },
            &all,
        )
    }
}

/// Locates the variables of a frame, and forgets each place in it that does not exist at this instruction.
pub(super) fn placed<'a>(scope: &Scope<'a>, code: &Code, frame: &Frame) -> Vec<Located<'a>> {
    let (has_frame, is_filling) = (code.has_frame_at(scope.address), code.is_filling_frame_at(scope.address));
    let floor = if code.is_leaf() { context::reach(frame).start } else { frame.registers.rsp() };
    let is_wanted = |variable: &&Variable| {
        // Out of its scope, a VLA's place is computed from leftovers.
        variable.in_scope(scope.address) || matches!(variable.location, Location::Fixed(_)) && variable.ty.size > 0
    };
    let located = scope.variables().map(|(_, variable)| variable).filter(is_wanted).map(|variable| {
        let mut located = scope.locate(variable);
        let is_vla = variable.ty.is_variable_length();
        // clang keeps no address for a VLA that is not used again. It is known if nothing else has moved rsp.
        let is_all_below =
            || fixed_floor(code, frame).wrapping_sub(frame.registers.rsp()).wrapping_sub(located.ty.size) < 16;
        if is_vla && located.pieces.is_empty() && located.ty.size > 0 && !scope.function.optimised && is_all_below() {
            located.pieces.push((Home::Memory(frame.registers.rsp()), located.ty.size));
        }
        // Any longer expression may go through a slot that the prologue has yet to fill.
        let is_plain = || matches!(&variable.location, Location::Fixed(at) if at.operations().len() == 1);
        let is_there = has_frame || is_filling && is_plain();
        let exists = |(home, size): &(Home, u64)| match *home {
            Home::Memory(at) if is_vla => {
                is_there && at >= floor && at.saturating_add(*size) <= fixed_floor(code, frame)
            }
            Home::Memory(at) => is_there && !(floor.saturating_sub(1 << 20)..floor).contains(&at),
            _ => has_frame || scope.function.optimised,
        };
        let was_not_passed = in_memory(&located).is_some_and(|at| at.start >= frame.cfa)
            && parameter(scope, variable).is_some_and(|p| p.place == Place::Unavailable(Why::OptimisedOut));
        if was_not_passed || !located.pieces.iter().all(exists) {
            located.pieces.clear();
        }
        located
    });
    located.filter(|located| located.variable.in_scope(scope.address) || in_memory(located).is_some()).collect()
}

/// How `variable` was passed, if it is a named parameter of the function itself.
fn parameter<'a>(scope: &Scope<'a>, variable: &Variable) -> Option<&'a Parameter> {
    let name = Some(&variable.name).filter(|name| variable.parameter && variable.inlined.is_none() && *name != "_")?;
    scope.function.signature(scope.image).parameters.iter().find(|parameter| parameter.name == *name)
}

/// How `variable` was passed, if unoptimised Rust has left it in its caller's memory. The debug info then has no place
/// for it, or a register that is soon used for something else.
fn passed_by_rust_address<'a>(scope: &Scope<'a>, variable: &Variable) -> Option<&'a Parameter> {
    let is_debug_rust = scope.function.compiler.language == Language::Rust && !scope.function.optimised;
    let parameter = is_debug_rust.then(|| parameter(scope, variable))??;
    (parameter.place.is_indirect() && !variable.lives_in_frame()).then_some(parameter)
}

/// Where the prologue leaves rsp. VLAs lie below.
fn fixed_floor(code: &Code, frame: &Frame) -> u64 {
    frame.cfa.wrapping_add_signed(code.prologue().rsp.unwrap_or(0))
}

/// A variable's addresses, if it is in memory in one piece.
pub(super) fn in_memory(located: &Located<'_>) -> Option<Range<u64>> {
    if let [(Home::Memory(at), size @ 1..)] = located.pieces[..] { Some(at..at.checked_add(size)?) } else { None }
}

/// What can be said of a variable's value.
struct Verdict {
    value: Value,
    /// None if it has no bytes to judge.
    state: Option<State>,
    /// Its bytes are worth showing, though they are not proved assigned.
    is_telling: bool,
}

impl FrameLocals<'_> {
    pub(super) fn local(&self, located: &Located<'_>) -> Local {
        let (Located { variable, ty, pieces }, Verdict { value, state, is_telling }) = (located, self.verdict(located));
        let is_nowhere = state.is_some()
            && value == Value::Unknown(Why::OptimisedOut)
            && !pieces.iter().any(|(home, _)| matches!(home, Home::Memory(_)));
        let state = state.filter(|_| !is_nowhere);
        let raw = || self.read(located, &self.scope.read(located), Why::OptimisedOut);
        let (context, whole) = (self.context, in_memory(located).filter(|_| value.is_known() && !ty.is_scalar()));
        let born = self.built_at.filter(|_| !variable.parameter).unwrap_or(0);
        let object = || Some(targets::local(variable.name.clone(), whole.clone()?, ty.clone(), born));
        let unfolded = context.selection.unfolded.then(object).flatten().filter(|_| context.machine.is_logged);
        let value =
            unfolded.map_or(value, |it| Contents::of(&context.locator(), &it).value(ty, it.start, value::read_whole));
        let changed_object = whole.clone().filter(|range| context.is_news(range.clone())).and_then(|_| object());
        let new_parts = changed_object.map(|it| context.locator().new_parts(&it, &value, context.scene.previous_step));
        let is_constant = |address: &u64| {
            matches!(value, Value::Text { .. }) && !context.machine.modules.text_at(*address).is_empty()
        };
        let address = value.address().filter(|address| !is_constant(address));
        let local = Local {
            name: variable.name.clone(),
            declaration: ty.declare(&variable.name),
            is_array: ty.is_array(),
            parameter: variable.parameter,
            inlined_from: variable.inlined.map(|index| self.scope.body.inlined[index].name.clone()),
            in_scope: variable.in_scope(self.scope.address),
            homes: if is_nowhere { Vec::new() } else { pieces.clone() },
            state,
            value,
            reads: is_telling.then(raw).filter(Value::is_known),
            target: address.and_then(|address| context.target(address, located.address(), ty.pointee())),
            new_parts: new_parts.unwrap_or_default(),
            arrived_in: state.and_then(|_| self.arrival(located)),
            changed: false,
        };
        let changed = local.value.is_known() && local.memory().any(|range| self.context.is_news(range));
        Local { changed, ..local }
    }

    fn reading(&self, located: &Located<'_>) -> Reading {
        let (Located { variable, ty, .. }, Verdict { value, state, .. }) = (located, self.verdict(located));
        let (machine, memory) = (self.context.machine, in_memory(located));
        let is_fixed = machine.is_logged
            && !self.scope.function.optimised
            && state.is_some()
            && memory.is_some()
            && matches!(variable.location, Location::Fixed(_))
            && !variable.ty.is_variable_length();
        let is_whole = |(range, built_at)| variable.parameter || machine.written_between(range).0 > built_at;
        let is_settled =
            is_fixed && state == Some(State::Assigned) && memory.clone().zip(self.built_at).is_some_and(is_whole);
        Reading {
            variable: *variable,
            name: variable.name.clone(),
            ty: ty.clone(),
            value,
            memory,
            is_fixed,
            is_settled,
        }
    }

    fn read(&self, located: &Located<'_>, bytes: &[Option<u8>], missing: Why) -> Value {
        value::read(&located.ty, Storage::of(bytes, located.address()), missing, self.context)
    }

    /// Why a variable has no bytes to judge, if it has none.
    fn obstacle(&self, located: &Located<'_>) -> Option<Why> {
        let (Located { variable, ty, pieces }, Scope { function, address, .. }) = (located, self.scope);
        let is_unknown = |(home, size): &(Home, u64)| match *home {
            Home::Memory(at) => !self.context.machine.knows(at..at.saturating_add(MAX_VARIABLE_BYTES.min(*size))),
            _ => false,
        };
        match () {
            () if pieces.is_empty() && function.optimised => Some(Why::OptimisedOut),
            () if pieces.is_empty() && passed_by_rust_address(self.scope, variable).is_some() => Some(Why::RustAbi),
            () if pieces.is_empty() && self.code.is_in_prologue(*address) => Some(Why::InPrologue),
            () if pieces.is_empty() && !self.code.has_frame_at(*address) => Some(Why::AfterEpilogue),
            () if pieces.is_empty() && ty.size == 0 => Some(Why::NotAssigned),
            () if pieces.is_empty() => Some(Why::OptimisedOut),
            () if !variable.in_scope(*address) && (function.optimised || self.tenants(located).next().is_some()) => {
                Some(Why::OutOfScope)
            }
            () => pieces.iter().any(is_unknown).then_some(Why::NotRecorded),
        }
    }

    fn verdict(&self, located: &Located<'_>) -> Verdict {
        if let Some(why) = self.obstacle(located) {
            return Verdict { value: Value::Unknown(why), state: None, is_telling: false };
        }
        let (Located { variable, pieces, .. }, mut bytes) = (located, self.scope.read(located));
        if variable.parameter && self.forget_unstored(located, &mut bytes) {
            let is_begun = bytes.iter().any(Option::is_some);
            let value = is_begun.then(|| self.read(located, &bytes, Why::InPrologue));
            let state = if is_begun { State::Partly } else { State::NotYet };
            return Verdict {
                value: value.unwrap_or(Value::Unknown(Why::InPrologue)),
                state: Some(state),
                is_telling: false,
            };
        }
        let (state, is_telling) = match in_memory(located) {
            _ if variable.parameter && variable.inlined.is_none() => (State::Assigned, false),
            Some(range) => self.judge(located, &range, &mut bytes),
            // A `register` variable has its register from the start, unlike one that the optimiser moved there.
            None if !self.scope.function.optimised && matches!(pieces[..], [(Home::Register(_), _)]) => {
                (State::Maybe, true)
            }
            None => (State::Assigned, false),
        };
        let value = match state {
            State::NotYet => Value::Unknown(Why::NotAssigned),
            State::Maybe => Value::Unknown(Why::MaybeAssigned),
            State::Assigned => self.read(located, &bytes, Why::OptimisedOut),
            State::Partly => self.read(located, &bytes, Why::MaybeAssigned),
        };
        Verdict { value, state: Some(state), is_telling }
    }

    /// Forgets those `bytes` of a parameter that the prologue has yet to store, and says whether there are any.
    fn forget_unstored(&self, located: &Located<'_>, bytes: &mut [Option<u8>]) -> bool {
        let (code, address) = (self.code, self.scope.address);
        let is_pending = |range: &Range<u64>| code.is_in_prologue(address) && range.start < self.frame.cfa;
        let Some(range) = in_memory(located).filter(is_pending) else { return false };
        let stored_by = |at| Stores::new(code, self.frame, at).map(|it| it.certain(&range)).unwrap_or_default();
        let (so_far, in_all) = (stored_by(address), stored_by(code.prologue().end));
        for (byte, at) in bytes.iter_mut().zip(range.clone()) {
            byte.take_if(|_| so_far != in_all && !so_far.iter().any(|part| part.contains(&at)));
        }
        so_far != in_all || so_far.is_empty()
    }

    /// The registers that a parameter came in, if it has left them.
    fn arrival(&self, located: &Located<'_>) -> Option<String> {
        let (variable, place) = (located.variable, &parameter(self.scope, located.variable)?.place);
        let registers = place.sources().map(|source| if let Source::Register(r) = source { Some(r) } else { None });
        let registers: Vec<_> = registers.collect::<Option<_>>()?;
        let has_moved =
            registers.first().is_some_and(|&r| located.pieces.first().is_none_or(|p| p.0 != Home::Register(r)));
        has_moved.then(|| registers.iter().map(|r| r.part(variable.ty.size)).collect::<Vec<_>>().join(":"))
    }
}
