//! What an event was, kept after the event itself is gone.

use super::{
    label::Call,
    objects::{Locator, Thrown},
};
use crate::{
    binary::{Line, RuntimeAddr},
    run::{Cause, Event, Kind, Origin, Routine, Status, Stream},
    value::{Value, Why},
};

/// An event, as far as a few words tell it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// What happened.
    pub action: Action,
    /// The activation that it happened to, if it names one.
    pub call: Call,
}

/// What happened, apart from the activation that it happened to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Action {
    Call {
        origin: Origin,
        inherited: bool,
    },
    /// With the result, unless the function is `void` or has no debug info.
    Return(Option<Value>),
    /// A function without debug info returns, with this value in the register of this name.
    ReturnIn(String, Value),
    Unwind(Cause),
    /// A C++ exception is thrown or caught.
    Exception(Box<Thrown>),
    /// A `ret` goes to an address that no call pushed.
    Hijack,
    Line(RuntimeAddr, Option<Line>),
    Instruction(RuntimeAddr),
    Output(Stream),
    Input,
    Signal(i32),
    Fork {
        parent: u32,
    },
    Exec(String),
    Exit(Status),
    ThreadEnd(u32, Cause),
    /// The thread was found stopped, in a core file or a running process.
    Stopped,
    /// Nothing that a report names.
    #[default]
    Other,
}

impl Action {
    /// What happened at `event`.
    pub fn of(event: &Event<'_>) -> Self {
        match event.kind {
            Kind::Call | Kind::Built { .. } => {
                event.stack.top().map_or(Self::Other, |top| Self::Call { origin: top.origin, inherited: top.inherited })
            }
            Kind::Return(_) => {
                let result = Locator::result(event).filter(|result| result.why() != Some(Why::NoDebugInfo));
                match (event.routine().and_then(Routine::result_register), result) {
                    (Some(register), Some(result)) => Self::ReturnIn(register.to_owned(), result),
                    (_, result) => Self::Return(result),
                }
            }
            Kind::Unwind(cause) => Self::Unwind(cause),
            Kind::Throw(exception) | Kind::Catch(exception) => Self::Exception(Thrown::of(event, exception).into()),
            Kind::Hijack { .. } => Self::Hijack,
            Kind::Line { pc, .. } => Self::Line(pc, event.modules.line_at(pc)),
            Kind::Instruction { pc } => Self::Instruction(pc),
            Kind::Output { stream, .. } => Self::Output(stream),
            Kind::AwaitsInput => Self::Input,
            Kind::Signal(signal) => Self::Signal(signal.number),
            Kind::Fork { parent } => Self::Fork { parent },
            Kind::Exec { path } => Self::Exec(path.to_owned()),
            Kind::Exit(status) => Self::Exit(status),
            Kind::ThreadEnd(cause) => Self::ThreadEnd(event.thread, cause),
            _ => Self::Other,
        }
    }
}

impl Summary {
    /// The summary of `event`.
    pub fn of(event: &Event<'_>) -> Self {
        let top = event.stack.top().filter(|_| !event.kind.is_step());
        Self { action: Action::of(event), call: top.map(|top| Call::of(event, top)).unwrap_or_default() }
    }
}
