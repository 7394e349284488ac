//! Where in its own code a program died or was stopped, and why.

mod cause;
mod values;

pub use cause::{Abort, CrashCause};

use super::{
    damage::{Callers, callee_at},
    findings::Place,
    label,
    landmarks::Landmarks,
    scene::{Phase, Scene},
    steps::SourceLine,
    walk::{Evidence, Walk},
};
use crate::{
    binary::{Author, Image, Modules, RuntimeAddr, short_name},
    code::Code,
    run::{Cause, Program},
    value::Value,
};
use std::rc::Rc;

/// The program's own frame is looked for under so many of a library's.
const MAX_LIBRARY_FRAMES: usize = 256;

/// A run that did not come to its end.
#[derive(Clone, Debug)]
pub struct Crash {
    /// The signal, if it was seen to arrive.
    pub signal: Option<i32>,
    pub cause: CrashCause,
    /// The last instruction of the program's own, unless the stack no longer tells.
    pub place: Option<Place>,
    /// The library function that was called there, and had not returned.
    pub library_call: Option<String>,
    /// What that line works with: its variables, or without debug info its registers.
    pub values: Vec<(String, Value)>,
    /// The code there is assembly.
    pub is_assembly: bool,
    pub callers: Callers,
    pub thread: u32,
}

impl Crash {
    /// The crash or the stop that `landmarks` have seen, if there was one.
    pub fn found(landmarks: &Landmarks, program: &Program) -> Option<Self> {
        Some(Self::of(landmarks.last_scene()?, program))
    }

    /// Of a `scene` that a signal has interrupted, or in which the thread was ended.
    pub fn of(scene: &Scene, program: &Program) -> Self {
        let modules = &scene.machine.modules;
        let (own, library) = newest_own_instruction(scene);
        // The function that was called may be an alias, or have jumped on to the one that is running.
        let called =
            |running: &String| own.and_then(|call| callee_at(modules, call)).unwrap_or_else(|| short_name(running));
        let library_call = library.last().filter(|_| own.is_some() || scene.stack.depth() > 0).map(called);
        let (signal, cause) = match scene.phase {
            Phase::Interrupted(signal) => {
                let callees = Vec::from_iter(library.iter().chain(&library_call).map(String::as_str));
                (Some(signal.number), CrashCause::of(&signal, scene, program, &callees))
            }
            Phase::Ended(Cause::Stopped) | Phase::Frozen => (None, CrashCause::Stopped),
            _ => (None, CrashCause::Killed),
        };
        let values = match own {
            // The newest frame is half built then.
            _ if matches!(cause, CrashCause::Overflow { .. } | CrashCause::ReturnOverwritten) => Vec::new(),
            Some(pc) if cause == CrashCause::Stopped => values::in_scope(scene, program, pc),
            Some(pc) => values::used_at(scene, program, pc),
            None => Vec::new(),
        };
        let (place, callers) = (own.map(|pc| own_place(modules, pc)), Callers::in_scene(scene, program));
        let author = |(image, at): (&Rc<Image>, _)| Some(image.author(image.function_at(at)?));
        let is_assembly =
            own.and_then(|pc| modules.locate(pc)).and_then(author).is_some_and(|it| it != Author::Compiler);
        Self { signal, cause, place, library_call, values, is_assembly, callers, thread: scene.thread }
    }
}

/// The instruction that the newest activation has got to, and the untraced functions above it, newest first.
fn newest_own_instruction(scene: &Scene) -> (Option<RuntimeAddr>, Vec<String>) {
    let (machine, mut library) = (&scene.machine, Vec::new());
    for matched in Walk::new(machine, machine.registers, &scene.stack).take(MAX_LIBRARY_FRAMES) {
        let address = matched.frame.lookup_address();
        let own = instruction_around(&machine.modules, address);
        if own.is_some() || !matched.activations.is_empty() {
            // No walk gets out of a library without unwind tables.
            let (modules, pc) = (&machine.modules, machine.registers.pc());
            if matched.evidence == Evidence::Recorded && library.is_empty() && instruction_around(modules, pc).is_none()
            {
                library.extend(modules.name_at(pc).or_else(|| Some(modules.at(pc)?.name())));
            }
            return (own.filter(|_| matched.evidence != Evidence::Recorded), library);
        }
        // A call through a bad pointer makes a frame that is no library's.
        let is_code = machine.modules.locate(address).is_some_and(|(image, inside)| image.is_code(inside));
        library.extend(is_code.then(|| label::frame(&machine.modules, &matched.frame)));
    }
    (None, library)
}

/// The start of the instruction that holds `address`, if that is in one of the program's own functions.
fn instruction_around(modules: &Modules, address: RuntimeAddr) -> Option<RuntimeAddr> {
    let module = modules.traced_at(address)?;
    let (image, inside) = module.locate(address)?;
    let code = Code::of(image.function_at(inside).filter(|function| function.own)?, image);
    Some(module.to_runtime(code.instructions[code.index_around(inside)?].ip()))
}

fn own_place(modules: &Modules, pc: RuntimeAddr) -> Place {
    let place = Place::of(modules, pc);
    let Some(source) = SourceLine::own_at(modules, pc) else { return place };
    let text = source.text().map_or(place.text.clone(), str::to_owned);
    Place { line: Some(source.line), text, ..place }
}
