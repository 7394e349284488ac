//! Finds each frame's template. A frame is laid out only if no other has been at its point with the same writers.

use super::{
    cells::Cells,
    draft::{Draft, Now},
    level::{Level, Role, Stance},
    stack::{OLDEST, Stack, plain_card, selection},
    template::{Maker, Numbering, Reach, Template},
};
use crate::{
    analysis::layout::Layouter,
    binary::{RuntimeAddr, register::RSP},
    report::{timeline::CardKind, words::counted},
    run::RoutineId,
    unwind::Registers,
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Laying out an old frame takes a walk through all the others, so beyond this many it is done only once.
const MAX_WALKED: usize = 256;

/// So many cells are quickly laid out, and few small functions have more.
const FREE_CELLS: usize = 16;
/// The same for a layout that is used again. Still, a function needs one for each of its instructions.
const FREE_REUSED_CELLS: usize = 256;

/// All that a frame's layout depends on, but for the values in its cells.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    routine: RoutineId,
    return_address: RuntimeAddr,
    stance: Stance,
    writers: u64,
    /// For a template that is good for one activation: its id, and how often its size has changed.
    owner: Option<(u64, u32)>,
}

#[derive(Default)]
pub(super) struct Frames {
    pub layouter: Layouter,
    pub csapp: bool,
    /// How many cells have been laid out, beyond the free ones of each layout.
    pub fresh_cells: u64,
    templates: FxHashMap<Key, Rc<Template>>,
    numberings: FxHashMap<Option<RoutineId>, Numbering>,
}

/// The key of a level's template, if that has this `reach`.
fn key(level: &Level, reach: Reach) -> Option<Key> {
    let activation = level.activation.filter(|_| reach > Reach::Moment && level.stance.role != Role::Stopped)?;
    let owner = (reach == Reach::Activation).then_some((activation.id, level.resizes));
    let (routine, return_address) = (activation.routine, activation.return_address);
    Some(Key { routine, return_address, stance: level.stance, writers: level.writers.hash, owner })
}

impl Frames {
    /// For a scene of another pass, whose routines have other numbers.
    pub fn forget(&mut self) {
        *self = Self { csapp: self.csapp, ..Self::default() };
    }

    fn known(&self, level: &Level, has_registers: bool) -> Option<Rc<Template>> {
        let find = |reach| self.templates.get(&key(level, reach)?);
        find(Reach::Function)
            .or_else(|| find(Reach::Activation))
            .filter(|it| has_registers || !it.has_registers)
            .cloned()
    }

    fn lay_out(&mut self, draft: &mut Draft, now: Now<'_>, level: &Level, has_registers: bool) -> Option<Rc<Template>> {
        let distance = now.scene.stack.depth() - level.activations.end.min(now.scene.stack.depth());
        if distance > MAX_WALKED && level.template.is_some() {
            return None;
        }
        let is_old = distance > MAX_WALKED && level.activations.end <= OLDEST;
        // Frames of the program's own that are not traced have no activations to count.
        let choices = [
            if is_old { selection(1, OLDEST) } else { selection(distance + 1, 0) },
            selection(distance + MAX_WALKED, 0),
        ];
        let frame =
            choices.into_iter().find_map(|chosen| {
                let list = self.layouter.frame_list(now.scene, now.program, chosen);
                Some(list.frame(
                    (0..list.count()).find(|&index| list.own(index) && list.walked(index).frame.cfa == level.cfa)?,
                ))
            })?;
        let numbering = self.numberings.entry(level.activation.map(|it| it.routine)).or_default();
        let maker =
            Maker { draft, now, layouter: &self.layouter, numbering, frame: &frame, has_registers, csapp: self.csapp };
        let template = maker.make();
        let free = if template.reach == Reach::Moment { FREE_CELLS } else { FREE_REUSED_CELLS };
        self.fresh_cells += template.specs.len().saturating_sub(free) as u64;
        Some(Rc::new(template))
    }

    /// The template that `level` needs now. `before` are the registers that it had at its last step.
    fn template(
        &mut self,
        draft: &mut Draft,
        now: Now<'_>,
        level: &Level,
        before: Option<&Registers>,
    ) -> Option<Rc<Template>> {
        let has_registers = level.registers.get(RSP).is_some();
        let is_logged = now.scene.machine.is_logged;
        if let Some(known) = self.known(level, has_registers).filter(|_| is_logged) {
            return Some(known);
        }
        let is_alike = |before: &Registers| !level.is_written && self.layouter.runs_alike(&now.scene.machine, before);
        let alike = level.template.clone().filter(|_| before.is_some_and(is_alike));
        let template = alike.or_else(|| self.lay_out(draft, now, level, has_registers))?;
        self.templates.extend(key(level, template.reach).map(|key| (key, template.clone())));
        Some(template)
    }

    /// Draws the levels of `stack` that have changed. `registers` are those of the running frame.
    pub fn draw(
        &mut self,
        draft: &mut Draft,
        now: Now<'_>,
        stack: &mut Stack,
        cells: &mut Cells,
        registers: &Registers,
    ) {
        for &index in &stack.shown {
            let (older, [level, ..]) = stack.levels.split_at_mut(index) else { continue };
            let is_running = !matches!(level.stance.role, Role::Waiting(_)) && level.stance.pc == registers.pc();
            level.has_moved |= is_running != level.ran_as.is_some();
            let Some(card) = level
                .shown
                .as_ref()
                .map(|shown| shown.card)
                .filter(|_| is_running || level.has_moved || level.is_written)
            else {
                continue;
            };
            let before = is_running.then(|| std::mem::replace(&mut level.registers, *registers));
            if !level.is_own {
                plain_card(draft, card, CardKind::Foreign, &counted(level.stance.size, "byte"));
                cells.touch_dangling(now, level.all_bytes());
            } else if level.has_moved || level.is_written {
                let ran_before =
                    before.filter(|_| level.stance.role == Role::Running && level.ran_as == Some(Role::Running));
                let template = self.template(draft, now, level, ran_before.as_ref()).or_else(|| level.template.clone());
                let is_same =
                    template.as_ref().zip(level.template.as_ref()).is_some_and(|(new, old)| Rc::ptr_eq(new, old));
                level.template = template;
                if level.template.is_none() {
                    plain_card(draft, card, CardKind::Own, &counted(level.stance.size, "byte"));
                } else if !is_same || !level.is_filled() || level.is_written {
                    level.fill(draft, now, cells, |draft, rbp| Stack::linked(older, draft, now, rbp));
                    // Its arguments may lie in the frame before.
                    cells.touch_dangling(now, level.all_bytes().start..older.last().unwrap_or(level).cfa);
                    if level.template.as_ref().is_some_and(|template| template.reach == Reach::Activation) {
                        cells.touch_pointers_to(level.all_bytes());
                    }
                }
                let waits_at = match level.stance.role {
                    Role::Waiting(_) => Some(level.stance.pc.call_site()),
                    _ => (!is_running).then_some(level.stance.pc),
                };
                let (place, step) =
                    (waits_at.map_or(0, |at| draft.place(&now.scene.machine.modules, at, at)), draft.step());
                draft.card(card).place.set(step, place);
            }
            level.read_registers(cells);
            (level.has_moved, level.is_written, level.ran_as) = (false, false, is_running.then_some(level.stance.role));
        }
    }
}
