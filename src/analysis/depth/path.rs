//! A stack as a list of frames, oldest first. It may have millions, so a frame is a few numbers until it is shown.
//!
//! Activations give the frames where there are any. Only what lies below them is walked.

use crate::{
    analysis::label,
    binary::{
        Function, Image, Modules,
        code::{Footprint, Prologue},
        value::{self, Why},
    },
    run::{ControlStack, Machine, Origin, Program, RoutineId},
    unwind::{CfiWalk, Ending, Frame, Scope},
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// One walked frame in so many is kept, to walk on from when another is wanted.
const CHECKPOINT: usize = 256;

/// What a piece of a stack is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    /// A function's frame.
    Function,
    /// The frames of library code, or of functions that were left out.
    Untraced,
    /// What the kernel saves to run a signal handler.
    Signal,
    /// Data below rsp.
    RedZone,
}

/// What frames of one kind share.
pub(super) struct Kind {
    pub name: String,
    pub nature: Nature,
    pub code: Option<(Rc<Image>, Rc<Function>)>,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    /// Its top. It ends where the next begins.
    pub cfa: u64,
    /// An address inside its current instruction, or 0.
    pub pc: u64,
    source: Source,
}

#[derive(Clone, Copy)]
enum Source {
    /// This index of the control stack.
    Activation(u32),
    /// So many frames from the start of the walk.
    Walk(u32),
    None,
}

pub(super) struct Path<'a> {
    pub modules: &'a Modules,
    pub steps: Vec<Step>,
    /// For each step, its index in `kinds`.
    pub kind_of: Vec<u32>,
    pub kinds: Vec<Kind>,
    /// Where the last step ends.
    pub bottom: u64,
    /// Why the oldest frames are missing, if they are.
    pub broken: Option<Ending>,
    named: FxHashMap<String, u32>,
    by_pc: FxHashMap<u64, u32>,
    traced: Option<(&'a Program, &'a ControlStack)>,
    walked: Option<(&'a Machine, Vec<Frame>)>,
}

impl<'a> Path<'a> {
    pub fn new(modules: &'a Modules, bottom: u64) -> Self {
        let (steps, kind_of, kinds, named, by_pc) = Default::default();
        Self { modules, steps, kind_of, kinds, bottom, broken: None, named, by_pc, traced: None, walked: None }
    }

    /// Starts the path with the oldest `depth` activations of `stack`.
    /// `frame_bytes` tells where a routine's own frame ends, for when untraced frames follow it.
    pub fn with_activations(
        mut self,
        program: &'a Program,
        stack: &'a ControlStack,
        depth: usize,
        frame_bytes: impl Fn(RoutineId) -> u64,
    ) -> Self {
        self.traced = Some((program, stack));
        let frames = &stack.frames()[..depth.min(stack.depth())];
        self.steps.reserve(frames.len() + CHECKPOINT);
        self.kind_of.reserve(frames.len() + CHECKPOINT);
        let mut kinds = vec![None; program.routines().len()];
        for (index, activation) in frames.iter().enumerate() {
            let (routine, cfa) = (&program[activation.routine], activation.cfa());
            let kind = *kinds[activation.routine.0 as usize].get_or_insert_with(|| {
                self.add_kind(Kind { name: routine.name.clone(), nature: Nature::Function, code: routine.code.clone() })
            });
            let callee = frames.get(index + 1).filter(|callee| callee.origin != Origin::TailCall);
            let call = callee.map_or(0, |callee| callee.return_address.wrapping_sub(1));
            let is_direct = routine.contains(call);
            let source = Source::Activation(index as u32);
            self.push(kind, Step { cfa, pc: if is_direct { call } else { 0 }, source });
            if let Some(callee) = callee.filter(|_| !is_direct) {
                let own = if activation.left { 0 } else { frame_bytes(activation.routine) };
                let kind = if callee.origin == Origin::Call { self.kind_at(call) } else { self.marker(Nature::Signal) };
                self.push(kind, Step { cfa: cfa.saturating_sub(own).max(callee.cfa()), pc: 0, source: Source::None });
            }
        }
        self
    }

    /// Adds the frames that `machine` has below those so far. If the walk is cut short, they are left out.
    pub fn with_walk(mut self, machine: &'a Machine) -> Self {
        let (known, meets) = (self.steps.len(), self.steps.last().map(|step| step.cfa));
        let (mut walk, mut checkpoints) = (machine.walk(), Vec::new());
        let mut met = None;
        for (index, frame) in walk.by_ref().enumerate() {
            if Some(frame.cfa) == meets && !frame.signal {
                met = Some(frame.inside());
                break;
            }
            let kind = if frame.signal { self.marker(Nature::Signal) } else { self.kind_at(frame.inside()) };
            self.push(kind, Step { cfa: frame.cfa, pc: frame.inside(), source: Source::Walk(index as u32) });
            checkpoints.extend(index.is_multiple_of(CHECKPOINT).then_some(frame));
        }
        self.steps[known..].reverse();
        self.kind_of[known..].reverse();
        match (met, known.checked_sub(1)) {
            (Some(pc), Some(last)) if self.is_in(last, pc) => self.steps[last].pc = pc,
            (Some(_), _) => {}
            (None, Some(_)) => self.truncate(known),
            (None, None) => self.broken = walk.ending().filter(|ending| *ending != Ending::Outermost),
        }
        self.walked = Some((machine, checkpoints));
        self
    }

    /// Ends the path with something that is no function's frame, from `top` down.
    pub fn end_with(&mut self, nature: Nature, top: u64) {
        let kind = self.marker(nature);
        self.push(kind, Step { cfa: top, pc: 0, source: Source::None });
    }

    /// A fault can come while the newest frame is being built. This gives it the size that it was to have.
    pub fn complete_newest_frame(&mut self) {
        let Some(newest) = self.steps.len().checked_sub(1) else { return };
        if let Some((image, function)) = &self.kind(newest).code {
            self.bottom = self.bottom.min(self.top(newest).saturating_sub(Footprint::of(function, image).frame));
        }
    }

    pub fn truncate(&mut self, length: usize) {
        self.steps.truncate(length);
        self.kind_of.truncate(length);
    }

    fn is_in(&self, index: usize, pc: u64) -> bool {
        let own = self.kind(index).code.as_ref().map(|(_, function)| function);
        own.zip(self.modules.function_at(pc)).is_some_and(|(own, found)| Rc::ptr_eq(own, found))
    }

    #[inline]
    fn push(&mut self, kind: u32, step: Step) {
        self.steps.push(step);
        self.kind_of.push(kind);
    }

    fn add_kind(&mut self, kind: Kind) -> u32 {
        self.kinds.push(kind);
        self.kinds.len() as u32 - 1
    }

    fn intern(&mut self, key: String, kind: Kind) -> u32 {
        let number = self.named.get(&key).copied().unwrap_or_else(|| self.add_kind(kind));
        *self.named.entry(key).or_insert(number)
    }

    fn marker(&mut self, nature: Nature) -> u32 {
        let name = if nature == Nature::Signal { "signal frame" } else { "red zone" };
        self.intern(name.to_owned(), Kind { name: name.to_owned(), nature, code: None })
    }

    /// The kind of a frame that no activation stands for. Code without a symbol goes by its file's name.
    fn kind_at(&mut self, pc: u64) -> u32 {
        if let Some(&kind) = self.by_pc.get(&pc) {
            return kind;
        }
        let modules = self.modules;
        let code =
            modules.locate_traced(pc).and_then(|(image, at)| Some((image.clone(), image.function_at(at)?.clone())));
        let name = modules.name_at(pc).or_else(|| Some(modules.at(pc)?.name())).unwrap_or_else(|| format!("{pc:#x}"));
        let key = format!("{name} {:?}", code.as_ref().map(|(_, function)| function.entry));
        let nature = if self.traced.is_none() && code.is_some() { Nature::Function } else { Nature::Untraced };
        let kind = self.intern(key, Kind { name, nature, code });
        *self.by_pc.entry(pc).or_insert(kind)
    }

    pub fn kind(&self, index: usize) -> &Kind {
        &self.kinds[self.kind_of[index] as usize]
    }

    /// Where a step begins, or the path ends.
    pub fn top(&self, index: usize) -> u64 {
        self.steps.get(index).map_or(self.bottom, |step| step.cfa)
    }

    pub fn bytes(&self, index: usize) -> u64 {
        self.top(index).saturating_sub(self.top(index + 1))
    }

    /// Such as `fib(3)`. An activation has the arguments that it was called with, a walked frame their present values.
    pub fn label(&self, index: usize) -> String {
        let name = &self.kind(index).name;
        match (self.steps[index].source, self.traced) {
            (Source::Activation(index), Some((program, stack))) => {
                let activation = &stack.frames()[index as usize];
                let arguments = program.arguments(stack, activation, &|at| self.modules.text_at(at));
                label::call(&program[activation.routine], &arguments)
            }
            (Source::Walk(index), _) if name != "main" => match self.parameters(index as usize) {
                Some(values) if !values.is_empty() => format!("{name}({})", values.join(", ")),
                _ => name.clone(),
            },
            _ => name.clone(),
        }
    }

    fn parameters(&self, index: usize) -> Option<Vec<String>> {
        let (machine, checkpoints) = self.walked.as_ref()?;
        let from = &checkpoints[index / CHECKPOINT];
        let mut walk = CfiWalk::new(self.modules, *machine, from.registers);
        if !from.interrupted {
            walk.restart_at(from.registers);
        }
        let frame = walk.nth(index % CHECKPOINT)?;
        let scope = Scope::of(self.modules, *machine, &frame, &[])?;
        let is_built = !frame.interrupted || scope.address >= Prologue::of(scope.function, scope.image).end;
        let parameters =
            scope.body.variables.iter().filter(|variable| variable.parameter && variable.inlined.is_none());
        let values = parameters.map(|parameter| {
            let located = scope.locate(parameter);
            let text = value::format(&located.ty, &scope.read(&located), &|at| machine.text_at(at));
            label::brief(&if is_built { text } else { Err(Why::NotAssigned) })
        });
        Some(values.collect())
    }
}
