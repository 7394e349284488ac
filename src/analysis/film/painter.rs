//! Turns a scene into a film's picture. A frame is laid out again only if it may have changed.

use super::{
    Frame, FrameKind, Id, Link, Picture,
    shelf::{Shelf, shelve},
    wording::Wording,
};
use crate::{
    analysis::{
        layout::{Basis, Layouter, Outline, Window},
        scene::{Phase, Scene},
        words::counted,
    },
    binary::register::RBP,
    run::Program,
    unwind::{self, Registers},
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A stack of more activations than this is folded.
const UNFOLDED: usize = 32;
/// A folded stack shows so many frames at its two ends, and any library's on top.
const NEWEST: usize = 3;
const OLDEST: usize = 2;
/// Finding the oldest frames takes a walk through all the others, so beyond this depth only a still does it.
const WALKED: usize = 256;

/// A film names only the last function to have handed a frame on.
fn window_of(newest: usize) -> Window {
    Window { tail_callers: 1, ..Window::newest(newest) }
}

/// One of the program's own frames, as it was painted.
struct Painted {
    /// Its activation, and that of the frame on top of it.
    activations: [Option<u64>; 2],
    frame: Id,
    /// The call that it waits at.
    place: Option<Id>,
    basis: Option<Basis>,
}

impl Painted {
    fn holds(&self, scene: &Scene) -> bool {
        self.basis.as_ref().is_some_and(|basis| basis.holds(scene))
    }
}

/// Some frames, one on top of the other.
#[derive(Clone, Default)]
struct Pile {
    link: Option<Id>,
    own: Vec<Rc<Painted>>,
}

/// The frames under an activation's, which mostly stay as they are while it runs.
struct Callers {
    top: u64,
    depth: usize,
    pile: Pile,
}

/// What has been painted of one machine stack.
#[derive(Default)]
struct Canvas {
    /// For some of the activations that were live at the last step, oldest first.
    callers: Vec<Callers>,
    /// The newest frame, its link and its registers, if the last step was a line or an instruction.
    running: Option<(Rc<Painted>, Id, Registers)>,
}

#[derive(Default)]
pub(super) struct Painter {
    layouter: Layouter,
    wording: Wording,
    canvases: FxHashMap<u32, Canvas>,
}

impl Painter {
    /// A `still` is one of a few, and may take time for the whole depth.
    pub fn paint(&mut self, shelf: &mut Shelf, scene: &Scene, program: &Program, still: bool) -> Picture {
        let machine = &scene.machine;
        let registers = machine.standing.filter(|_| scene.phase == Phase::Returning).unwrap_or(machine.registers);
        let banks = self.wording.banks(shelf, scene, &registers);
        if still {
            self.canvases.remove(&scene.stack.number);
        }
        let (Self { layouter, wording, canvases }, number) = (self, scene.stack.number);
        let mut brush = Brush { shelf, scene, program, layouter, wording, canvas: canvases.entry(number).or_default() };
        let (stack, place) = brush.newest().unwrap_or_else(|| brush.all(still));
        let rbp = registers.get(RBP).filter(|rbp| rbp.abs_diff(registers.rsp()) < 1 << 32);
        let place = shelf.place(&machine.modules, machine.registers.pc(), registers.pc()).or(place);
        Picture { place, stack, rsp: Some(registers.rsp()), rbp, registers: Some(banks) }
    }
}

/// The link of a stack's newest frame, and where the newest of the program's own frames waits.
type Stack = (Option<Id>, Option<Id>);

/// Paints the stack of one scene.
struct Brush<'a> {
    shelf: &'a mut Shelf,
    scene: &'a Scene,
    program: &'a Program,
    layouter: &'a Layouter,
    wording: &'a mut Wording,
    canvas: &'a mut Canvas,
}

impl Brush<'_> {
    /// The stack, if at most its newest frame needs laying out again, or the two after a call.
    fn newest(&mut self) -> Option<Stack> {
        let (scene, Canvas { callers, running }) = (self.scene, &mut *self.canvas);
        let is_dead = |it: &mut Callers| scene.stack.frames().get(it.depth - 1).is_none_or(|live| live.id != it.top);
        while callers.pop_if(is_dead).is_some() {}
        let Callers { top, depth, pile } = callers.last()?;
        let count = scene.stack.depth() + 1 - depth;
        let is_few = count == 1 || count == 2 && scene.stack.depth() <= UNFOLDED;
        (is_few && pile.own.iter().all(|frame| frame.holds(scene))).then_some(())?;
        if let Some((frame, link, registers)) = running.as_ref().filter(|_| scene.phase == Phase::Running && count == 1)
            && frame.activations[0] == Some(*top)
            && self.layouter.runs_alike(&scene.machine, registers)
            && frame.holds(scene)
        {
            return Some((Some(*link), None));
        }
        let outline = self.layouter.outline(scene, self.program, window_of(count));
        let first = outline.count().checked_sub(count)?;
        let pile = outline.activation(first).is_some_and(|(id, _)| id == *top).then(|| pile.clone())?;
        Some(self.pile_up(&outline, first, pile, &[]))
    }

    fn all(&mut self, still: bool) -> Stack {
        let scene = self.scene;
        let window = match scene.stack.depth() {
            0..=UNFOLDED => window_of(2 * UNFOLDED),
            depth => {
                let is_foreign =
                    |frame: &unwind::Frame| scene.machine.modules.function_at(frame.inside()).is_none_or(|f| !f.own);
                let newest = NEWEST + scene.machine.walk().take(UNFOLDED).take_while(is_foreign).count();
                Window { oldest: if still || depth <= WALKED { OLDEST } else { 0 }, ..window_of(newest) }
            }
        };
        // These have waited for a live activation ever since they were painted.
        let waiting = self.canvas.callers.last().map(|callers| callers.pile.own.clone()).unwrap_or_default();
        self.pile_up(&self.layouter.outline(scene, self.program, window), 0, Pile::default(), &waiting)
    }

    /// Puts the frames from `first` on top of `pile`. Any that is `waiting` as it was is not laid out.
    fn pile_up(&mut self, outline: &Outline<'_>, first: usize, mut pile: Pile, waiting: &[Rc<Painted>]) -> Stack {
        let (count, is_whole) = (outline.count(), pile.link.is_none());
        let fold_at = |index| outline.fold.filter(|fold| fold.before == index && is_whole);
        let (mut under, mut next) = (None, first);
        while next < count {
            if let Some(fold) = fold_at(next) {
                let label = format!("… {} folded", counted(fold.frames, "frame"));
                pile.link = Some(self.plain(FrameKind::Folded, label, fold.bytes, pile.link));
            }
            under = pile.link;
            let is_foreign = |&index: &usize| !outline.own(index) && (index == next || fold_at(index).is_none());
            let foreign = next..next + (next..count).take_while(is_foreign).count();
            pile.link = Some(if foreign.is_empty() {
                let (own, depth) = (self.own(outline, next, waiting), outline.activation(next).map_or(0, |it| it.1));
                let link = Link { frame: own.frame, depth: depth as u32, place: own.place, older: pile.link };
                pile.own.push(own);
                shelve(&mut self.shelf.tables.links, link)
            } else {
                let mut names: Vec<_> = foreign.clone().map(|index| outline.function(index)).collect();
                names.dedup();
                let bytes = foreign.clone().map(|index| outline.size(index)).sum();
                self.plain(FrameKind::Foreign, names.join(" › "), bytes, pile.link)
            });
            next += foreign.len().max(1);
        }
        let stack = (pile.link, pile.own.last().and_then(|own| own.place));
        self.remember(count.checked_sub(1).and_then(|newest| outline.activation(newest)), pile, under);
        stack
    }

    /// Keeps `pile`, whose newest frame is `activation`'s and lies on the link `under`.
    fn remember(&mut self, activation: Option<(u64, usize)>, Pile { link, mut own }: Pile, under: Option<Id>) {
        let (scene, Canvas { callers, running }) = (self.scene, &mut *self.canvas);
        while callers.pop_if(|it| it.depth >= scene.stack.depth()).is_some() {}
        let newest = own.pop().zip(link).filter(|_| activation.is_some() && scene.phase == Phase::Running);
        *running = newest.map(|(frame, link)| (frame, link, scene.machine.registers));
        callers.extend(activation.map(|(top, depth)| Callers { top, depth, pile: Pile { link: under, own } }));
    }

    fn own(&mut self, outline: &Outline<'_>, index: usize, waiting: &[Rc<Painted>]) -> Rc<Painted> {
        let id = |index| (index < outline.count()).then(|| outline.activation(index)).flatten().map(|(id, _)| id);
        let (activations, is_newest) = ([id(index), id(index + 1)], index + 1 == outline.count());
        let known = waiting.iter().find(|known| known.activations == activations && activations[0].is_some());
        if let Some(known) = known.filter(|known| !is_newest && known.holds(self.scene)) {
            return known.clone();
        }
        let mut frame = outline.frame(index);
        let call = frame.pc.filter(|_| !is_newest).map(|pc| pc.call_site());
        let place = call.and_then(|call| self.shelf.place(&self.scene.machine.modules, call, call));
        let basis = frame.basis.take();
        Rc::new(Painted { activations, frame: self.wording.frame(self.shelf, self.scene, frame), place, basis })
    }

    fn plain(&mut self, kind: FrameKind, label: String, bytes: u64, older: Option<Id>) -> Id {
        let (tables, (slots, aside, record)) = (&mut self.shelf.tables, Default::default());
        let frame = Frame { kind, label, summary: counted(bytes, "byte"), slots, aside, record };
        shelve(&mut tables.links, Link { frame: shelve(&mut tables.frames, frame), depth: 0, place: None, older })
    }
}
