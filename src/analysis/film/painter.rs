//! Turns a scene's layout into a film's frames and slots.

use super::{
    Frame, FrameKind, Id, Link, Picture, REGISTERS, Slot,
    shelf::Shelf,
    spelling::{flags, shortened, spell, tail, word},
};
use crate::{
    analysis::{
        layout::{self, Content, Entry, FrameLayout, Layout, Layouter, Local, Role, Window},
        scene::{Phase, Scene},
        words::counted,
    },
    binary::{
        register::{RBP, RIP, Register},
        value::Why,
    },
    run::Program,
    unwind,
};
use rustc_hash::FxHashMap;
use std::{ops::Range, sync::LazyLock};

/// A stack of more activations than this is folded.
const UNFOLDED: usize = 32;
/// A folded stack shows so many frames at its two ends, and any library's on top.
const NEWEST: usize = 3;
const OLDEST: usize = 2;
/// Finding the oldest frames takes a walk through all the others, so beyond this depth only a still does it.
const WALKED: usize = 256;

static BY_NAME: LazyLock<FxHashMap<String, Register>> =
    LazyLock::new(|| (0..=RIP.0).map(Register).map(|register| (register.part(8), register)).collect());

/// The frames under the newest, which mostly stay as they are while it runs.
struct Callers {
    /// The activation on top of them.
    top: u64,
    link: Option<Id>,
    memory: Vec<Range<u64>>,
    step: u32,
}

#[derive(Default)]
pub(super) struct Painter {
    layouter: Layouter,
    /// For some of the activations that were live at the last step, oldest first, each with its depth.
    callers: Vec<(usize, Callers)>,
}

impl Painter {
    /// A `still` is one of a few, and may take time for the whole depth.
    pub fn paint(&mut self, shelf: &mut Shelf, scene: &Scene, program: &Program, still: bool) -> Picture {
        let machine = &scene.machine;
        let registers = machine.standing.filter(|_| scene.phase == Phase::Returning).unwrap_or(machine.registers);
        let value = |name: &str| {
            if name == "flags" {
                return flags(machine.flags);
            }
            let register = BY_NAME.get(name).copied();
            register.and_then(|register| registers.get(register)).map_or("?".to_owned(), |value| word(scene, value))
        };
        let banks = REGISTERS.map(|names| shelf.bank(names.map(value)));
        let (stack, place) =
            self.newest(shelf, scene, program).unwrap_or_else(|| self.all(shelf, scene, program, still));
        let rbp = registers.get(RBP).filter(|rbp| rbp.abs_diff(registers.rsp()) < 1 << 32);
        let place = shelf.place(&machine.modules, machine.registers.pc(), registers.pc()).or(place);
        Picture { place, stack, rsp: Some(registers.rsp()), rbp, registers: Some(banks) }
    }

    /// The stack, if only its newest frame needs laying out again, or the two after a call.
    fn newest(&mut self, shelf: &mut Shelf, scene: &Scene, program: &Program) -> Option<(Option<Id>, Option<Id>)> {
        let is_live = |(depth, callers): &(usize, Callers)| {
            scene.stack.frames().get(depth - 1).is_some_and(|it| it.id == callers.top)
        };
        let live = self.callers.iter().rposition(is_live).map_or(0, |last| last + 1);
        self.callers.truncate(live);
        let (depth, callers) = self.callers.last()?;
        let is_same = |range: &Range<u64>| scene.machine.changed_at(range.clone()) <= callers.step;
        let count = scene.stack.depth() + 1 - depth;
        let is_known =
            (count == 1 || count == 2 && scene.stack.depth() <= UNFOLDED) && callers.memory.iter().all(is_same);
        let layout = is_known.then(|| self.layouter.layout(scene, program, Window::newest(count)))?;
        let first = layout.frames.iter().position(|frame| frame.activation.is_some_and(|(id, _)| id == callers.top))?;
        let (link, memory) = (callers.link, callers.memory.clone());
        (layout.frames.len() - first == count).then(|| self.links(shelf, scene, &layout, first, (link, memory)))
    }

    /// The stack, and where the newest of the program's own frames waits.
    fn all(&mut self, shelf: &mut Shelf, scene: &Scene, program: &Program, still: bool) -> (Option<Id>, Option<Id>) {
        let window = match scene.stack.depth() {
            0..=UNFOLDED => Window::newest(2 * UNFOLDED),
            depth => {
                let is_foreign =
                    |frame: &unwind::Frame| scene.machine.modules.function_at(frame.inside()).is_none_or(|f| !f.own);
                let newest = NEWEST + scene.machine.walk().take(UNFOLDED).take_while(is_foreign).count();
                Window { oldest: if still || depth <= WALKED { OLDEST } else { 0 }, ..Window::newest(newest) }
            }
        };
        let layout = self.layouter.layout(scene, program, window);
        self.links(shelf, scene, &layout, 0, (None, Vec::new()))
    }

    /// Puts the frames from `first` on top of older ones, which are given as their link and their memory.
    fn links(
        &mut self,
        shelf: &mut Shelf,
        scene: &Scene,
        layout: &Layout,
        first: usize,
        (older, mut memory): (Option<Id>, Vec<Range<u64>>),
    ) -> (Option<Id>, Option<Id>) {
        let (mut link, mut under, mut waits_at, mut next) = (older, None, None, first);
        let is_fold = |index| layout.fold.filter(|fold| fold.before == index && older.is_none());
        while let Some(frame) = layout.frames.get(next) {
            if let Some(fold) = is_fold(next) {
                let label = format!("… {} folded", counted(fold.frames, "frame"));
                link = Some(plain_link(shelf, FrameKind::Folded, label, fold.bytes, link));
            }
            under = link;
            let foreign = (next..layout.frames.len())
                .take_while(|&index| !layout.frames[index].own && (index == next || is_fold(index).is_none()));
            let run = &layout.frames[next..next + foreign.count()];
            next += run.len().max(1);
            link = Some(if frame.own {
                let call = frame.pc.filter(|_| next < layout.frames.len()).map(|pc| pc.wrapping_sub(1));
                waits_at = call.and_then(|call| shelf.place(&scene.machine.modules, call, call));
                own_link(shelf, scene, frame, waits_at, link)
            } else {
                let mut names: Vec<_> = run.iter().map(|frame| frame.function.as_str()).collect();
                names.dedup();
                plain_link(shelf, FrameKind::Foreign, names.join(" › "), run.iter().map(|frame| frame.size).sum(), link)
            });
        }
        let callers = layout.frames[first..].split_last().and_then(|(newest, older)| {
            let shown = older.iter().filter(|frame| frame.own);
            // What a pointer into newer frames leads to changes as those are built and taken down.
            let points_down = |slot: &layout::Slot| {
                let is_newer = |address| address < newest.cfa && scene.bounds.contains(&address);
                slot.target.as_ref().is_some_and(|target| is_newer(target.address))
            };
            memory.extend(shown.clone().map(|frame| frame.cfa - frame.size..frame.cfa));
            let (top, depth) = newest.activation.filter(|_| !shown.flat_map(|frame| &frame.slots).any(points_down))?;
            Some((depth, Callers { top, link: under, memory, step: scene.machine.step }))
        });
        self.callers.retain(|(depth, _)| *depth < scene.stack.depth());
        self.callers.extend(callers);
        (link, waits_at)
    }
}

fn plain_link(shelf: &mut Shelf, kind: FrameKind, label: String, bytes: u64, older: Option<Id>) -> Id {
    let (slots, aside, record) = Default::default();
    let frame = shelf.frame(Frame { kind, label, summary: counted(bytes, "byte"), slots, aside, record });
    shelf.link(Link { frame, depth: 0, place: None, older })
}

fn own_link(shelf: &mut Shelf, scene: &Scene, frame: &FrameLayout, place: Option<Id>, older: Option<Id>) -> Id {
    let slots = frame.slots.iter().chain(&frame.red_zone).map(|each| slot(shelf, scene, frame, each)).collect();
    let red_zone: u64 = frame.red_zone.iter().map(|slot| slot.size).sum();
    let red_zone = if red_zone > 0 { format!(" + {red_zone} in the red zone") } else { String::new() };
    let (lost, kept): (Vec<_>, Vec<_>) = frame.off_stack().partition(|local| local.value == Err(Why::OptimisedOut));
    let lost: Vec<_> = lost.iter().map(|local| local.name.as_str()).collect();
    let lost = (!lost.is_empty()).then(|| format!("{}: {}", lost.join(", "), Why::OptimisedOut));
    let off_stack = kept.into_iter().map(|local| {
        let place = local.place().map(|place| format!(", kept in {place}")).unwrap_or_default();
        format!("{}{place}", variable(scene, local))
    });
    let inlined = frame.inlined.iter().map(|callee| format!("running {callee}, inlined"));
    let tail_callers =
        frame.tail_callers.last().map(|caller| format!("took over the frame of {caller} by a tail call"));
    let painted = Frame {
        kind: FrameKind::Own,
        label: shortened(scene, &frame.label),
        summary: counted(frame.size, "byte") + &red_zone,
        slots,
        aside: off_stack.chain(lost).chain(inlined).chain(tail_callers).collect(),
        record: record(scene, frame),
    };
    let (frame, depth) = (shelf.frame(painted), frame.activation.map_or(0, |(_, depth)| depth as u32));
    shelf.link(Link { frame, depth, place, older })
}

fn variable(scene: &Scene, local: &Local) -> String {
    format!("{}{} {}", local.name, if local.value.is_ok() { " =" } else { ":" }, spell(scene, &local.content()))
}

fn record(scene: &Scene, frame: &FrameLayout) -> Vec<(&'static str, String)> {
    let entry = |entry: &Entry<'_>| match entry {
        Entry::Variable(local) => variable(scene, local),
        Entry::Result(result) => result.content().map_or("not yet".to_owned(), |content| spell(scene, &content)),
        Entry::Link(slot) => {
            slot.target.as_ref().map_or_else(|| spell(scene, &slot.content), |to| shortened(scene, &to.name))
        }
        Entry::Unlinked => "none".to_owned(),
        Entry::Saved(slot) => slot.name.clone().unwrap_or_default(),
    };
    let field = |entries: &[Entry<'_>]| match entries {
        [] => "none".to_owned(),
        _ => entries.iter().map(entry).collect::<Vec<_>>().join("\n"),
    };
    frame.record().map(|(name, entries)| (name, field(&entries))).into()
}

fn slot(shelf: &mut Shelf, scene: &Scene, frame: &FrameLayout, slot: &layout::Slot) -> Id {
    let leads = slot
        .target
        .as_ref()
        .filter(|_| slot.role == Role::ReturnAddress)
        .and_then(|target| shelf.place(&scene.machine.modules, target.address.wrapping_sub(1), target.address));
    let value = spell(scene, &slot.content);
    let meaning = match &slot.content {
        _ if slot.note.is_empty() => counted(slot.size, "unnamed byte"),
        // The value's own cell says why.
        Content::Unknown(_) => slot.note.replace(&format!(" ({value})"), ""),
        _ => slot.note.clone(),
    };
    let declaration =
        slot.declaration.clone().filter(|declaration| meaning.starts_with(declaration)).unwrap_or_default();
    shelf.slot(Slot {
        address: slot.address,
        size: slot.size,
        label: tail(slot.address),
        offset: frame.offset(slot.address),
        role: slot.role.name(),
        name: slot.name.clone(),
        value,
        known: matches!(slot.content, Content::Text(_) | Content::Word(_)),
        meaning: shortened(scene, &meaning[declaration.len()..]),
        declaration,
        target: slot.target.as_ref().map(|target| target.address).filter(|_| slot.role != Role::ReturnAddress),
        leads,
        damaged: slot.overwritten || slot.target.as_ref().is_some_and(|target| target.dangling),
    })
}
