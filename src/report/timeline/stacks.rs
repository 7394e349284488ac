//! Turns a scene into a timeline's state. A frame is laid out again only if it may have changed.

use super::{
    Frame, FrameKind, Id, StackNode, State,
    cards::Cards,
    interner::{Interner, intern},
};
use crate::{
    analysis::{
        layout::{Dependencies, FrameList, Layouter, Selection},
        scene::{Phase, Scene},
    },
    binary::register::RBP,
    report::{card, words::counted},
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
/// Finding the oldest frames takes a walk through all the others, so beyond this depth only a landmark does it.
const WALKED: usize = 256;

/// A timeline names only the last function to have handed a frame on.
fn window_of(newest: usize) -> Selection {
    Selection { tail_callers: 1, ..Selection::newest(newest) }
}

/// One of the program's own frames, as it was laid out.
struct CachedFrame {
    /// Its activation, and that of the frame on top of it.
    activations: [Option<u64>; 2],
    frame: Id,
    /// The call that it waits at.
    place: Option<Id>,
    dependencies: Option<Dependencies>,
}

impl CachedFrame {
    fn holds(&self, scene: &Scene) -> bool {
        self.dependencies.as_ref().is_some_and(|dependencies| dependencies.holds(scene))
    }
}

/// Some frames, one on top of the other.
#[derive(Clone, Default)]
struct Chain {
    link: Option<Id>,
    own: Vec<Rc<CachedFrame>>,
}

/// The frames under an activation's, which mostly stay as they are while it runs.
struct Callers {
    top: u64,
    depth: usize,
    chain: Chain,
}

/// What has been laid out of one machine stack.
#[derive(Default)]
struct Cache {
    /// For some of the activations that were live at the last step, oldest first.
    callers: Vec<Callers>,
    /// The newest frame, its link and its registers, if the last step was a line or an instruction.
    running: Option<(Rc<CachedFrame>, Id, Registers)>,
}

#[derive(Default)]
pub(super) struct Stacks {
    layouter: Layouter,
    cards: Cards,
    caches: FxHashMap<u32, Cache>,
}

impl Stacks {
    /// A landmark is one of a few, and may take time for the whole depth.
    pub fn state(&mut self, interner: &mut Interner, scene: &Scene, program: &Program, is_landmark: bool) -> State {
        let machine = &scene.machine;
        let registers = machine.standing.filter(|_| scene.phase == Phase::Returning).unwrap_or(machine.registers);
        let banks = self.cards.banks(interner, scene, &registers);
        if is_landmark {
            self.caches.remove(&scene.stack.number);
        }
        let (Self { layouter, cards, caches }, number) = (self, scene.stack.number);
        let mut update = Update { interner, scene, program, layouter, cards, cache: caches.entry(number).or_default() };
        let (stack, place) = update.newest().unwrap_or_else(|| update.all(is_landmark));
        let rbp = registers.get(RBP).filter(|rbp| rbp.abs_diff(registers.rsp()) < 1 << 32);
        let place = interner.place(&machine.modules, machine.registers.pc(), registers.pc()).or(place);
        State { place, stack, rsp: Some(registers.rsp()), rbp, registers: Some(banks) }
    }
}

/// The link of a stack's newest frame, and where the newest of the program's own frames waits.
type Stack = (Option<Id>, Option<Id>);

/// Brings one cache up to date with a scene.
struct Update<'a> {
    interner: &'a mut Interner,
    scene: &'a Scene,
    program: &'a Program,
    layouter: &'a Layouter,
    cards: &'a mut Cards,
    cache: &'a mut Cache,
}

impl Update<'_> {
    /// The stack, if at most its newest frame needs laying out again, or the two after a call.
    fn newest(&mut self) -> Option<Stack> {
        let (scene, Cache { callers, running }) = (self.scene, &mut *self.cache);
        let is_dead = |it: &mut Callers| scene.stack.frames().get(it.depth - 1).is_none_or(|live| live.id != it.top);
        while callers.pop_if(is_dead).is_some() {}
        let Callers { top, depth, chain } = callers.last()?;
        let count = scene.stack.depth() + 1 - depth;
        let is_few = count == 1 || count == 2 && scene.stack.depth() <= UNFOLDED;
        (is_few && chain.own.iter().all(|frame| frame.holds(scene))).then_some(())?;
        if let Some((frame, link, registers)) = running.as_ref().filter(|_| scene.phase == Phase::Running && count == 1)
            && frame.activations[0] == Some(*top)
            && self.layouter.runs_alike(&scene.machine, registers)
            && frame.holds(scene)
        {
            return Some((Some(*link), None));
        }
        let list = self.layouter.frame_list(scene, self.program, window_of(count));
        let first = list.count().checked_sub(count)?;
        let chain = list.activation(first).is_some_and(|(id, _)| id == *top).then(|| chain.clone())?;
        Some(self.extend(&list, first, chain, &[]))
    }

    fn all(&mut self, is_landmark: bool) -> Stack {
        let scene = self.scene;
        let selection = match scene.stack.depth() {
            0..=UNFOLDED => window_of(2 * UNFOLDED),
            depth => {
                let is_foreign = |frame: &unwind::Frame| {
                    scene.machine.modules.function_at(frame.lookup_address()).is_none_or(|f| !f.own)
                };
                let newest = NEWEST + scene.machine.walk().take(UNFOLDED).take_while(is_foreign).count();
                Selection { oldest: if is_landmark || depth <= WALKED { OLDEST } else { 0 }, ..window_of(newest) }
            }
        };
        // These have waited for a live activation ever since they were laid out.
        let waiting = self.cache.callers.last().map(|callers| callers.chain.own.clone()).unwrap_or_default();
        self.extend(&self.layouter.frame_list(scene, self.program, selection), 0, Chain::default(), &waiting)
    }

    /// Puts the frames from `first` on top of `chain`. Any that is `waiting` as it was is not laid out.
    fn extend(&mut self, list: &FrameList<'_>, first: usize, mut chain: Chain, waiting: &[Rc<CachedFrame>]) -> Stack {
        let (count, is_whole) = (list.count(), chain.link.is_none());
        let fold_at = |index| list.fold.filter(|fold| fold.before == index && is_whole);
        let (mut under, mut next) = (None, first);
        while next < count {
            if let Some(fold) = fold_at(next) {
                let label = card::fold_title(fold.frames);
                chain.link = Some(self.plain(FrameKind::Folded, label, fold.bytes, chain.link));
            }
            under = chain.link;
            let is_foreign = |&index: &usize| !list.own(index) && (index == next || fold_at(index).is_none());
            let foreign = next..next + (next..count).take_while(is_foreign).count();
            chain.link = Some(if foreign.is_empty() {
                let (own, depth) = (self.own(list, next, waiting), list.activation(next).map_or(0, |it| it.1));
                let link = StackNode { frame: own.frame, depth: depth as u32, place: own.place, older: chain.link };
                chain.own.push(own);
                intern(&mut self.interner.tables.links, link)
            } else {
                let title = card::library_title(foreign.clone().map(|index| list.function(index)).collect());
                let bytes = foreign.clone().map(|index| list.size(index)).sum();
                self.plain(FrameKind::Foreign, title, bytes, chain.link)
            });
            next += foreign.len().max(1);
        }
        let stack = (chain.link, chain.own.last().and_then(|own| own.place));
        self.remember(count.checked_sub(1).and_then(|newest| list.activation(newest)), chain, under);
        stack
    }

    /// Keeps `chain`, whose newest frame is `activation`'s and lies on the link `under`.
    fn remember(&mut self, activation: Option<(u64, usize)>, Chain { link, mut own }: Chain, under: Option<Id>) {
        let (scene, Cache { callers, running }) = (self.scene, &mut *self.cache);
        while callers.pop_if(|it| it.depth >= scene.stack.depth()).is_some() {}
        let newest = own.pop().zip(link).filter(|_| activation.is_some() && scene.phase == Phase::Running);
        *running = newest.map(|(frame, link)| (frame, link, scene.machine.registers));
        callers.extend(activation.map(|(top, depth)| Callers { top, depth, chain: Chain { link: under, own } }));
    }

    fn own(&mut self, list: &FrameList<'_>, index: usize, waiting: &[Rc<CachedFrame>]) -> Rc<CachedFrame> {
        let id = |index| (index < list.count()).then(|| list.activation(index)).flatten().map(|(id, _)| id);
        let (activations, is_newest) = ([id(index), id(index + 1)], index + 1 == list.count());
        let known = waiting.iter().find(|known| known.activations == activations && activations[0].is_some());
        if let Some(known) = known.filter(|known| !is_newest && known.holds(self.scene)) {
            return known.clone();
        }
        let mut frame = list.frame(index);
        let waits_at = frame.pc.filter(|_| !is_newest).map(|pc| if frame.interrupted { pc } else { pc.call_site() });
        let place = waits_at.and_then(|at| self.interner.place(&self.scene.machine.modules, at, at));
        let dependencies = frame.dependencies.take();
        Rc::new(CachedFrame {
            activations,
            frame: self.cards.frame(self.interner, self.scene, frame),
            place,
            dependencies,
        })
    }

    fn plain(&mut self, kind: FrameKind, label: String, bytes: u64, older: Option<Id>) -> Id {
        let (tables, (slots, aside, record)) = (&mut self.interner.tables, Default::default());
        let frame = Frame { kind, label, summary: counted(bytes, "byte"), slots, aside, record };
        intern(&mut tables.links, StackNode { frame: intern(&mut tables.frames, frame), depth: 0, place: None, older })
    }
}
