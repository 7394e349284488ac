//! What there is to tell of a local that has been misused.

use super::{Object, object::frame_of};
use crate::{
    analysis::{
        damage::{Content, callee_at},
        findings::Rule,
        layout::canary_address,
        provenance::Maker,
    },
    binary::{Language, Line, RuntimeAddr, Variable, register::RIP},
    code::Code,
    run::{Event, RoutineId},
    unwind::Scope,
    value::parts_holding,
};
use std::ops::Range;

/// What has been done to a local.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misuse {
    /// It is used before anything was stored in it.
    Unset,
    /// It is used after its frame has ended.
    Dangling,
    /// `longjmp` goes to a frame that has ended.
    DeadJump,
    WritePastEnd,
    WriteBeforeStart,
    ReadPastEnd,
}

impl Misuse {
    pub fn rule(self) -> Rule {
        match self {
            Self::Unset => Rule::UnsetLocal,
            Self::Dangling => Rule::DeadFrame,
            Self::DeadJump => Rule::DeadJump,
            Self::WritePastEnd | Self::WriteBeforeStart | Self::ReadPastEnd => Rule::Overrun,
        }
    }
}

/// Something that an overrun has reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Victim {
    Variable(String),
    Slot(Content),
}

#[derive(Clone, Debug)]
pub struct LocalMistake {
    pub misuse: Misuse,
    /// The function whose frame it is, if that is known.
    pub owner: Option<String>,
    /// The variable's name and its declaration, if debug info has them.
    pub variable: Option<(String, String)>,
    /// Where that is declared. Without one: where the pointer was made, or `setjmp` called.
    pub declared: Option<Line>,
    /// The code that uses it is C++, which has cures of its own.
    pub is_cxx: bool,
    /// The element or member that is used, such as `total[4]`, if it is less than the whole.
    pub part: Option<String>,
    /// How many bytes are used outside the variable.
    pub excess: u64,
    /// What lies there, from the lowest address.
    pub victims: Vec<Victim>,
    /// The library function that does it.
    pub library_call: Option<String>,
}

impl LocalMistake {
    fn in_frame_of(event: &Event<'_>, misuse: Misuse, owner: Option<RoutineId>, call: Option<RuntimeAddr>) -> Self {
        let (variable, declared, part, excess, victims) = Default::default();
        let is_cxx = event.routine().is_some_and(|routine| routine.language() == Language::Cxx);
        let (owner, library_call) =
            (owner.map(|owner| event.program[owner].name.clone()), call.and_then(|pc| callee_at(event.modules, pc)));
        Self { misuse, owner, variable, declared, is_cxx, part, excess, victims, library_call }
    }

    /// Of the bytes `range`, used by traced code or else by the library `call` at this address.
    pub(super) fn new(
        event: &Event<'_>,
        misuse: Misuse,
        object: &Object,
        range: Range<u64>,
        call: Option<RuntimeAddr>,
    ) -> Self {
        let Variable { name, declared, .. } = object.variable();
        let (bounds, offset) = (&object.range, range.start.wrapping_sub(object.range.start) as i64);
        let outside = match misuse {
            Misuse::Unset => 0..0,
            Misuse::WriteBeforeStart => range.start..range.end.min(bounds.start),
            _ => range.start.max(bounds.end)..range.end,
        };
        let part = match object.element_size().filter(|&size| size > 0) {
            _ if misuse == Misuse::Unset => {
                parts_holding(&object.ty, offset as u64..range.end - bounds.start).last().map(|it| it.path.after(name))
            }
            Some(size) if call.is_none() && outside == range => {
                Some(format!("{name}[{}]", offset.div_euclid(size as i64)))
            }
            _ => None,
        };
        Self {
            variable: Some((name.clone(), object.ty.declare(name))),
            declared: declared.clone(),
            part: part.filter(|part| part != name),
            excess: outside.end - outside.start,
            victims: victims(event, object, &outside).unwrap_or_default(),
            ..Self::in_frame_of(event, misuse, Some(object.maker.routine), call)
        }
    }

    pub(super) fn dangling(event: &Event<'_>, maker: Option<&Maker>, call: Option<RuntimeAddr>) -> Self {
        let variable = maker.and_then(|maker| Some(&maker.local.as_ref()?.variable));
        Self {
            variable: variable.map(|it| (it.name.clone(), it.ty.declare(&it.name))),
            declared: variable.map_or_else(|| event.modules.line_at(maker?.pc), |it| it.declared.clone()),
            ..Self::in_frame_of(event, Misuse::Dangling, maker.map(|maker| maker.routine), call)
        }
    }

    pub(super) fn dead_jump(event: &Event<'_>, owner: RoutineId, setjmp: RuntimeAddr, longjmp: RuntimeAddr) -> Self {
        Self {
            declared: event.modules.line_at(setjmp),
            ..Self::in_frame_of(event, Misuse::DeadJump, Some(owner), Some(longjmp))
        }
    }
}

/// What the frame of `object` keeps in `range`.
fn victims(event: &Event<'_>, object: &Object, range: &Range<u64>) -> Option<Vec<Victim>> {
    let owner = event
        .stack
        .frames()
        .iter()
        .rev()
        .find(|it| it.routine == object.maker.routine && it.cfa() >= object.range.end)?;
    let (machine, frame) = event.machine.zip(frame_of(event, &owner))?;
    let scope = Scope::of(event.modules, machine, &frame, &[])?;
    let in_scope = scope.body.variables.iter().filter(|variable| variable.in_scope(scope.address));
    let variables = in_scope.map(|variable| scope.locate(variable)).filter_map(|located| {
        Some((located.address()?, located.ty.size, Victim::Variable(located.variable.name.clone())))
    });
    let saved = frame.saved.iter().map(|&(register, address)| {
        (address, 8, Victim::Slot(if register == RIP { Content::ReturnAddress } else { Content::Saved(register) }))
    });
    let code = Code::of(scope.function, scope.image);
    let canary =
        canary_address(&code, &frame, scope.address).map(|address| (address, 8, Victim::Slot(Content::Canary)));
    let mut hit: Vec<_> = variables.chain(saved).chain(canary).collect();
    hit.retain(|(start, size, _)| *start < range.end && range.start < start.saturating_add(*size));
    hit.sort_by_key(|(start, ..)| *start);
    Some(hit.into_iter().map(|(.., victim)| victim).collect())
}
