//! Accounts for every byte of a [`Scene`]'s frames.
//!
//! The CFI walk gives each frame's extent and saved registers, DWARF its variables, and the write log
//! whether they are assigned. Activations, where the scene has any, add labels and reveal damage.

mod alike;
mod assignment;
mod canary;
mod context;
mod elements;
mod gaps;
mod locals;
mod model;
mod purpose;
mod record;
mod slots;
mod startup;
mod stored;
mod targets;
mod tiling;
mod untyped;

pub use super::objects::{Pointee, Target};
pub use canary::canary_address;
pub use model::{Content, Fold, FrameLayout, LastWrite, Layout, Local, Reading, Returned, Role, Slot, State};
pub use purpose::{Gap, Manner, Operand, Purpose, Remarks, Startup, Write};
pub use record::Entry;

use super::{label::Call, scene::Scene, walk::Matched};
use crate::{
    binary::{FileAddr, Function, Image, Type, Variable, register::RBP},
    code::{Code, FrameUse},
    run::{Program, Writer},
    unwind::WalkEnd,
};
use context::Context;
use rustc_hash::FxHashMap;
use std::{cell::RefCell, collections::VecDeque, rc::Rc};

/// So many library frames do not count against a selection, so that an `abort` does not hide its caller.
const MAX_LIBRARY_FRAMES: usize = 32;

/// Which frames to lay out, and how fully.
#[derive(Clone, Copy, Debug)]
pub struct Selection {
    /// How many of the newest frames. Without `all`, library frames among them come on top.
    pub newest: usize,
    /// How many of the oldest. With none, the time taken does not depend on the stack's depth.
    pub oldest: usize,
    /// Go on past the program's first function, through libc to what the kernel put on the stack.
    pub all: bool,
    /// Fill [`Slot::bytes`], and mask no canary.
    pub raw: bool,
    /// Split each array and struct into at most about so many slots. With 0 they stay whole.
    pub elements: usize,
    /// Fill [`Layout::objects`].
    pub objects: bool,
    /// Read each value whole, however long.
    pub unfolded: bool,
    /// How many of a frame's newest [`FrameLayout::tail_callers`]. A loop of tail calls can leave millions.
    pub tail_callers: usize,
}

impl Selection {
    /// The `count` newest frames.
    pub const fn newest(count: usize) -> Self {
        Self {
            newest: count,
            oldest: 0,
            all: false,
            raw: false,
            elements: 0,
            objects: false,
            unfolded: false,
            tail_callers: usize::MAX,
        }
    }
}

/// Lays out scenes. Keep one for a whole run: it studies each function once.
#[derive(Default)]
pub struct Layouter {
    /// Each entry keeps its function alive, so that the address stays unique.
    codes: RefCell<FxHashMap<*const Function, Studied>>,
    /// For some of the [`Layouter::codes`].
    frame_uses: RefCell<FxHashMap<*const Code, Rc<FrameUse>>>,
    /// By rsp at a call: the last activation that was asked for there, and its arguments.
    calls: RefCell<FxHashMap<u64, (u64, Call)>>,
    /// The answers of [`Layouter::leaves_block`].
    block_exits: RefCell<FxHashMap<(*const Variable, [FileAddr; 2]), bool>>,
    /// Where each return address of a file leads.
    returns: RefCell<FxHashMap<(*const Image, FileAddr), Option<Pointee>>>,
}

type Studied = (Rc<Function>, Rc<Code>);

/// The frames of a selection, oldest first: walked, but each laid out only if it is asked for.
pub struct FrameList<'a> {
    context: Context<'a>,
    /// Indices of [`Context::frames`].
    shown: Vec<usize>,
    /// The frames that the selection leaves out.
    pub fold: Option<Fold>,
    /// See [`Layout::startup`].
    pub startup: Vec<Slot>,
    /// See [`Layout::broken`].
    pub broken: Option<WalkEnd>,
}

impl FrameList<'_> {
    pub fn count(&self) -> usize {
        self.shown.len()
    }

    pub fn frame(&self, index: usize) -> FrameLayout {
        self.context.frame(self.shown[index])
    }

    /// See [`Layout::rsp`].
    pub fn rsp(&self) -> u64 {
        if self.context.is_after_hijack() { self.context.machine.registers } else { self.context.registers }.rsp()
    }

    /// See [`Layout::rbp`].
    pub fn rbp(&self) -> Option<u64> {
        if self.context.is_after_hijack() {
            return self.context.machine.registers.get(RBP);
        }
        let is_frame_pointer =
            |rbp: &u64| (0..self.count()).any(|at| self.walked(at).frame.frame_pointer() == Some(*rbp));
        self.context.registers.get(RBP).filter(is_frame_pointer)
    }

    /// Who last wrote what `slot` holds, if the log knows. Leftovers are nobody's.
    pub fn last_write(&self, slot: &Slot) -> Option<LastWrite> {
        let Context { machine, program, .. } = self.context;
        let has_value = matches!(slot.content, Content::Value(_) | Content::Word(_)) || slot.role == Role::Canary;
        let writer = has_value.then(|| machine.last_write(slot.range()))??.writer();
        let by_library = match writer {
            Writer::Instruction(_) => false,
            Writer::Library(_) => true,
            Writer::Nobody | Writer::Unseen => return None,
        };
        let line = program.address_of(writer).and_then(|address| machine.modules.line_at(address));
        Some(LastWrite { line, by_library })
    }

    /// A frame as the walk found it.
    pub fn walked(&self, index: usize) -> &Matched {
        &self.context.frames[self.shown[index]]
    }

    /// This and the following are those fields of [`FrameList::frame`].
    pub fn activation(&self, index: usize) -> Option<(u64, usize)> {
        let matched = self.walked(index);
        self.context.activation(matched).map(|activation| (activation.id, matched.activations.end))
    }

    pub fn own(&self, index: usize) -> bool {
        self.context.is_own(self.walked(index))
    }

    pub fn function(&self, index: usize) -> String {
        self.context.function(self.walked(index))
    }

    pub fn size(&self, index: usize) -> u64 {
        context::size(&self.walked(index).frame)
    }
}

impl Layouter {
    /// The frames in `selection`. A scene without activations takes an empty `program`.
    pub fn layout(&self, scene: &Scene, program: &Program, selection: Selection) -> Layout {
        let list = self.frame_list(scene, program, selection);
        let frames = (0..list.count()).map(|index| list.frame(index)).collect();
        let objects = if selection.objects { list.objects() } else { Default::default() };
        let (rsp, rbp, FrameList { fold, startup, broken, .. }) = (list.rsp(), list.rbp(), list);
        Layout { frames, fold, startup, rsp, rbp, broken, objects }
    }

    /// Finds the frames in `selection`.
    pub fn frame_list<'a>(&'a self, scene: &'a Scene, program: &'a Program, selection: Selection) -> FrameList<'a> {
        let mut context = Context::new(self, scene, program, selection);
        let Chosen { frames, beyond, gap, broken } = choose(&context, selection);
        let hidden = if selection.oldest > 0 { gap.map(|(index, ..)| index) } else { Some(frames.len()) };
        context.frames = frames;
        let startup = if selection.all { context.startup() } else { Vec::new() };
        context.frames.extend(beyond);

        // One frame of the gap is there only as the callee of an old frame, or as the caller of a new one.
        let shown: Vec<_> = (0..context.frames.len()).rev().filter(|index| Some(*index) != hidden).collect();
        let fold = gap.map(|(newer, count, bytes)| Fold { before: shown.len() - newer, frames: count, bytes });
        FrameList { context, shown, fold, startup, broken }
    }

    /// The variables in scope in the frame of the activation at `depth`.
    pub fn readings(&self, scene: &Scene, program: &Program, depth: usize) -> Vec<Reading> {
        let context = Context::new(self, scene, program, Selection::newest(1));
        context.at_depth(depth).map(|matched| context.readings(&matched)).unwrap_or_default()
    }

    /// Only their names and types.
    pub fn declarations(&self, scene: &Scene, program: &Program, depth: usize) -> Vec<(String, Rc<Type>)> {
        let context = Context::new(self, scene, program, Selection::newest(1));
        context.at_depth(depth).map(|matched| context.declarations(&matched)).unwrap_or_default()
    }

    /// The frame that holds `address`, without its tail callers.
    pub fn frame_at(&self, scene: &Scene, program: &Program, address: u64) -> Option<FrameLayout> {
        let mut context = Context::new(self, scene, program, Selection { tail_callers: 0, ..Selection::newest(1) });
        let mut walk = context.walk();
        let mut callee = None;
        let holder = loop {
            let matched = walk.next()?;
            if context::reach(&matched.frame).contains(&address) {
                break matched;
            }
            callee = Some(matched);
        };
        context.frames = callee.into_iter().chain([holder]).chain(walk.next()).collect();
        let index = context.frames.iter().position(|matched| context::reach(&matched.frame).contains(&address))?;
        Some(context.frame(index))
    }

    /// [`Code::leaves_block`], for a `variable` of the function that `code` is.
    pub fn leaves_block(&self, code: &Code, variable: &Variable, [from, to]: [FileAddr; 2]) -> bool {
        *self
            .block_exits
            .borrow_mut()
            .entry((variable, [from, to]))
            .or_insert_with(|| code.leaves_block(variable, from, to))
    }

    /// The model of a function's code.
    pub fn code(&self, function: &Rc<Function>, image: &Image) -> Rc<Code> {
        let study = || (function.clone(), Rc::new(Code::of(function, image)));
        self.codes.borrow_mut().entry(Rc::as_ptr(function)).or_insert_with(study).1.clone()
    }

    fn frame_use(&self, code: &Rc<Code>) -> Rc<FrameUse> {
        self.frame_uses.borrow_mut().entry(Rc::as_ptr(code)).or_insert_with(|| code.frame_use().into()).clone()
    }
}

/// The walked frames that a selection needs, newest first.
struct Chosen {
    frames: Vec<Matched>,
    /// The next frame, if the walk went no further.
    beyond: Option<Matched>,
    /// How many frames are newer than those left out, how many those are, and their bytes.
    gap: Option<(usize, u64, u64)>,
    broken: Option<WalkEnd>,
}

fn choose(context: &Context<'_>, selection: Selection) -> Chosen {
    let mut walk = context.walk();
    let (mut frames, mut oldest) = (Vec::new(), VecDeque::new());
    let (mut dropped, mut dropped_bytes) = (0, 0);
    // Library frames count only once one of the program's own turns up beyond them.
    let mut waiting: Vec<Matched> = Vec::new();
    let (mut is_over, mut free) = (false, 0);
    while !is_over {
        let next = walk.next();
        is_over = next.is_none();
        let counts = next.as_ref().map_or(frames.is_empty(), |next| selection.all || context.is_own(next));
        waiting.extend(next);
        for matched in waiting.drain(..if counts { waiting.len() } else { 0 }) {
            let is_free = !selection.all && !context.is_own(&matched) && free < MAX_LIBRARY_FRAMES;
            if frames.len() - free < selection.newest {
                free += usize::from(is_free);
                frames.push(matched);
            } else if selection.oldest == 0 {
                let root = context.scene.stack.frames().first().map_or(matched.frame.cfa, |root| root.cfa());
                let bytes = root.saturating_sub(matched.frame.registers.rsp());
                let gap = Some((frames.len(), matched.activations.end.max(1) as u64, bytes));
                return Chosen { frames, beyond: Some(matched), gap, broken: None };
            } else {
                oldest.push_back(matched);
                if let Some(old) =
                    (oldest.len() > selection.oldest.saturating_add(1)).then(|| oldest.pop_front()).flatten()
                {
                    (dropped, dropped_bytes) = (dropped + 1, dropped_bytes + context::size(&old.frame));
                }
            }
        }
    }
    let hidden = oldest.front().filter(|_| dropped > 0);
    let gap = hidden.map(|hidden| (frames.len(), dropped + 1, dropped_bytes + context::size(&hidden.frame)));
    frames.extend(oldest);
    Chosen { frames, beyond: None, gap, broken: walk.failure() }
}
