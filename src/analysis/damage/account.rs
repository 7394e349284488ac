//! What there is to tell of overwritten slots.

use crate::{
    analysis::{
        findings::Place,
        label,
        layout::{Layouter, Role},
        objects::Locator,
        scene::{Phase, Scene},
        steps::SourceLine,
        summary::Summary,
    },
    binary::{Line, Modules, RuntimeAddr, register::Register, short_name},
    code::contracts::name_in_source,
    run::{Event, Frames, Kind, Origin, Program},
};

const MAX_CALLERS: usize = 16;

/// What a watched slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    ReturnAddress,
    Saved(Register),
    Canary,
}

impl std::fmt::Display for Content {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::ReturnAddress => write!(f, "return address"),
            Self::Saved(register) => write!(f, "saved {register}"),
            Self::Canary => write!(f, "canary"),
        }
    }
}

/// An event, as an account cites it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventRef {
    /// Its number.
    pub seq: u64,
    /// The number is its own, and not that of the event before.
    pub is_numbered: bool,
    /// What it was.
    pub what: Option<Summary>,
}

/// One overwritten word.
#[derive(Clone, Debug)]
pub struct Slot {
    /// Where it is.
    pub address: u64,
    /// What it held.
    pub content: Content,
    /// The function whose frame it is in.
    pub function: String,
    /// The right value.
    pub before: u64,
    /// The last wrong value that was seen.
    pub after: u64,
    /// For a return address, where each of the two leads, if to code.
    pub leads: [Option<String>; 2],
}

/// An activation that was live, as it was recorded at its entry.
#[derive(Clone, Debug)]
pub struct Caller {
    /// The source name.
    pub function: String,
    /// Such as `fib(3)`.
    pub label: String,
    /// The line that called it.
    pub called_at: Option<Line>,
}

/// The calls that led somewhere.
#[derive(Clone, Debug)]
pub struct Callers {
    /// The newest activations, newest first.
    pub newest: Vec<Caller>,
    /// How many older ones there were.
    pub older: usize,
}

impl Callers {
    /// The oldest `depth` of the event's activations.
    pub fn of(event: &Event<'_>, depth: usize) -> Self {
        let frames = event.stack.frames().slice(..depth.min(event.stack.depth()));
        Self::new(frames, event.program, event.modules, &Locator::of(event))
    }

    /// All the activations of a scene.
    pub fn in_scene(scene: &Scene, program: &Program) -> Self {
        Self::new(scene.stack.frames(), program, &scene.machine.modules, &Locator::in_scene(scene, program, &[]))
    }

    fn new(frames: Frames<'_>, program: &Program, modules: &Modules, locator: &Locator<'_>) -> Self {
        let newest = frames.iter().rev().take(MAX_CALLERS).map(|activation| Caller {
            function: program[activation.routine].name.clone(),
            label: label::call(&program[activation.routine], &locator.arguments(&activation)),
            called_at: modules.line_at(activation.call_site()).filter(|_| activation.origin == Origin::Call),
        });
        Self { newest: newest.collect(), older: frames.len().saturating_sub(MAX_CALLERS) }
    }
}

/// The array that lies nearest below an incident's slots, in the same frame.
#[derive(Clone, Debug)]
pub struct Neighbour {
    /// Such as `char buffer[8]`.
    pub declaration: String,
    /// The address just past its end.
    pub end: u64,
}

/// The slots that were overwritten between two events, or by one line.
#[derive(Clone, Debug)]
pub struct Incident {
    /// The thread whose stack it is.
    pub thread: u32,
    /// In order of discovery.
    pub slots: Vec<Slot>,
    /// The last event at which they were seen intact, if there was one.
    pub intact_at: Option<EventRef>,
    /// The event at which the first was found overwritten.
    pub found_at: EventRef,
    /// The line that wrote them, with its text, if that is known.
    pub line: Option<(Line, Option<String>)>,
    /// The instruction that wrote them or called the library that did, if that is known.
    pub writer: Option<Place>,
    /// The library function, called at that line, that made the write.
    pub library_call: Option<String>,
    /// What may have been overrun.
    pub neighbour: Option<Neighbour>,
    /// The activations at that time.
    pub callers: Callers,
    /// An overwritten return address was used: the function, and where its `ret` went.
    pub hijack: Option<(String, u64)>,
    /// The activation that was running.
    pub(super) running: Option<u64>,
}

impl EventRef {
    pub(super) fn of(event: &Event<'_>) -> Self {
        // A frame that has just been built is the call's.
        let is_numbered = event.kind.is_numbered() || matches!(event.kind, Kind::Built { .. });
        Self { seq: event.seq, is_numbered, what: Some(Summary::of(event)) }
    }
}

impl Incident {
    /// All that the event tells, at which the slot at `address` is found overwritten.
    pub(super) fn found(event: &Event<'_>, address: u64) -> Self {
        let depth = event.stack.depth() - usize::from(matches!(event.kind, Kind::Call));
        Self {
            thread: event.thread,
            slots: Vec::new(),
            intact_at: None,
            found_at: EventRef::of(event),
            line: None,
            writer: None,
            library_call: None,
            neighbour: neighbour(event, address),
            callers: Callers::of(event, depth),
            hijack: None,
            running: None,
        }
    }
}

fn neighbour(event: &Event<'_>, address: u64) -> Option<Neighbour> {
    let mut scene = Scene::default();
    scene.capture(event, 0).then_some(())?;
    if let Kind::Hijack { .. } = event.kind {
        scene.phase = Phase::Returning;
    }
    let frame = Layouter::default().frame_at(&scene, event.program, address)?;
    let below = frame
        .slots
        .iter()
        .chain(&frame.red_zone)
        .filter(|slot| slot.role == Role::Variable && slot.range().end <= address);
    below
        .filter(|slot| slot.is_array)
        .find_map(|slot| Some(Neighbour { declaration: slot.declaration.clone()?, end: slot.range().end }))
}

/// Where a `ret` to `address` goes, such as `main+36, fib.c:11`, if to code.
pub(super) fn code_at(event: &Event<'_>, address: u64) -> Option<String> {
    let (modules, address) = (event.modules, RuntimeAddr(address));
    let (image, inside) = modules.locate(address).filter(|(image, inside)| image.is_code(*inside))?;
    if !image.follows_call(inside) && image.symbol_at(inside).is_some_and(|symbol| symbol.range.start == inside) {
        return modules.name_at(address).map(|name| format!("the start of {name}"));
    }
    let place = modules.describe_return(address)?;
    Some(modules.line_at(address.call_site()).map_or(place.clone(), |line| format!("{place}, {line}")))
}

/// The name of the function that the instruction at `pc` calls.
pub fn callee_at(modules: &Modules, pc: RuntimeAddr) -> Option<String> {
    let (image, inside) = modules.locate(pc)?;
    Some(short_name(name_in_source(image.callee_name(&image.instruction_at(inside)?)?)))
}

/// The line at `pc`, and its text if the source is at hand.
pub(super) fn source_line(event: &Event<'_>, pc: RuntimeAddr) -> Option<(Line, Option<String>)> {
    let source = SourceLine::at(event.modules, pc)?;
    let text = source.text().ok().map(str::to_owned);
    Some((source.line, text))
}
