//! Follows one machine stack from step to step. Mostly only its newest frame has moved on, or has made a call; anything
//! else takes a walk.

use super::{
    cells::Cells,
    draft::{Draft, Now, intern},
    level::{Level, Role, Stance},
    nodes::Nodes,
};
use crate::{
    analysis::{
        layout::{FrameList, Layouter, Selection},
        objects::Pointee,
        scene::Phase,
    },
    binary::RuntimeAddr,
    report::{
        card,
        timeline::{CardKind, Id, Shape},
        words::counted,
    },
    run::{Activation, Origin, StoreKind, Write, overlap},
    unwind::Registers,
};
use std::ops::Range;

/// A stack of more activations than this is folded.
pub(super) const UNFOLDED: usize = 32;
/// A folded stack shows so many of the program's own frames at its two ends.
const NEWEST: usize = 3;
pub(super) const OLDEST: usize = 2;
/// An rsp further than this from its frame's start is on another stack.
const MAX_FRAME_BYTES: u64 = 1 << 28;

/// A timeline says itself who has handed a frame on.
pub(super) fn selection(newest: usize, oldest: usize) -> Selection {
    Selection { oldest, tail_callers: 0, ..Selection::newest(newest) }
}

#[derive(Default)]
pub(super) struct Stack {
    pub process: u32,
    /// Oldest first.
    pub levels: Vec<Level>,
    /// The indices of those that have cards.
    pub shown: Vec<usize>,
    fold: Option<Id>,
    /// The list of all its cards, unless levels have come or gone since.
    list: Option<Id>,
}

impl Stack {
    fn pop(&mut self, draft: &mut Draft, cells: &mut Cells) {
        let Some(mut level) = self.levels.pop() else { return };
        level.hide(draft, cells);
        cells.touch_pointers_to(level.all_bytes());
        self.list = None;
    }

    /// Takes off the levels above the activation at `depth`.
    pub fn cut(&mut self, draft: &mut Draft, cells: &mut Cells, depth: usize) {
        while self.levels.last().is_some_and(|last| last.activation.is_none() || last.activations.start >= depth) {
            self.pop(draft, cells);
        }
    }

    fn own_level(
        draft: &mut Draft,
        now: Now<'_>,
        nodes: &Nodes,
        activation: Activation,
        activations: Range<usize>,
    ) -> Level {
        let frames = now.scene.stack.frames();
        let label = nodes.label(draft, now, &activation, activations.end);
        let remark = (activations.len() > 1).then(|| {
            let giver = nodes.label(draft, now, &frames.at(activations.end - 2), activations.end - 1);
            card::taken_over(&draft.timeline.texts[giver as usize])
        });
        Level {
            activation: Some(activation),
            activations,
            is_own: true,
            cfa: activation.cfa(),
            label,
            remark,
            ..Level::default()
        }
    }

    /// Brings the levels up to date, unless that takes a walk.
    fn follow(&mut self, draft: &mut Draft, now: Now<'_>, nodes: &Nodes, registers: &Registers) -> Option<()> {
        let (scene, depth) = (now.scene, now.scene.stack.depth());
        let role = match scene.phase {
            Phase::Running | Phase::Called => Role::Running,
            Phase::Returning => Role::Returning,
            _ => return None,
        };
        let is_near =
            |cfa: u64, rsp: u64| cfa.checked_sub(rsp).is_some_and(|size| (8..MAX_FRAME_BYTES).contains(&size));
        let is_in = |it: &Activation, pc: RuntimeAddr| !it.left && !it.hijacked && now.program[it.routine].contains(pc);
        let top = *scene.stack.top().filter(|top| is_in(top, registers.pc()) && is_near(top.cfa(), registers.rsp()))?;
        let newest = self.levels.last_mut().filter(|_| scene.machine.is_logged && !scene.unwound)?;
        let caller = newest.activation?;
        if caller.id != top.id {
            let is_direct = newest.activations.end + 1 == depth && top.origin == Origin::Call;
            (is_direct && is_in(&caller, top.call_site()) && is_near(newest.cfa, top.cfa())).then_some(())?;
            newest.take_stance(Stance::new(Role::Waiting(Some(top.routine)), newest.cfa, &top.caller()));
            // Until the callee has run, the registers are still the caller's.
            newest.registers = if top.entered_at == scene.machine.step { *registers } else { Registers::default() };
            self.levels.push(Self::own_level(draft, now, nodes, top, depth - 1..depth));
            self.list = None;
        }
        let newest = self.levels.last_mut()?;
        newest.take_stance(Stance::new(role, newest.cfa, registers));
        Some(())
    }

    /// The level of a frame of `list` that is the program's own. If it is among the `old` ones, it is taken from those.
    fn walked_level(
        draft: &mut Draft,
        now: Now<'_>,
        nodes: &Nodes,
        list: &FrameList<'_>,
        index: usize,
        old: &mut Vec<Level>,
    ) -> Level {
        let (walked, frames) = (list.walked(index), now.scene.stack.frames());
        let activation = list.activation(index).map(|(_, depth)| frames.at(depth - 1));
        let callee = (index + 1 < list.count()).then(|| list.activation(index + 1)).flatten();
        let is_newest = index + 1 == list.count();
        let role = match now.scene.phase {
            _ if !walked.frame.interrupted => Role::Waiting(callee.map(|(_, depth)| frames.at(depth - 1).routine)),
            Phase::Running | Phase::Called if is_newest => Role::Running,
            Phase::Returning if is_newest => Role::Returning,
            _ => Role::Stopped,
        };
        let stance = Stance::new(role, walked.frame.cfa, &walked.frame.registers);
        let known = old.iter().position(|level| {
            level.activation.is_some() && level.activation.map(|it| it.id) == activation.map(|it| it.id)
        });
        let mut level = match (known, activation) {
            (Some(known), _) => old.remove(known),
            (None, Some(activation)) => Self::own_level(draft, now, nodes, activation, walked.activations.clone()),
            (None, None) => Level { is_own: true, label: draft.text(&list.function(index)), ..Level::default() },
        };
        (level.cfa, level.activations, level.follows_hole) = (walked.frame.cfa, walked.activations.clone(), false);
        if level.stance != stance {
            level.registers = Registers::default();
        }
        level.take_stance(stance);
        if known.is_none() || !now.scene.machine.is_logged {
            level.scan(&now.scene.machine);
        }
        level
    }

    /// Finds the newest frames by a walk, and the oldest too if nothing is known yet. Gives rsp and rbp as drawn.
    fn walk(
        &mut self,
        draft: &mut Draft,
        now: Now<'_>,
        nodes: &Nodes,
        cells: &mut Cells,
        layouter: &Layouter,
    ) -> (u64, Option<u64>) {
        let chosen = match now.scene.stack.depth() {
            0..=UNFOLDED => selection(2 * UNFOLDED, 0),
            _ => selection(NEWEST, if self.levels.is_empty() { OLDEST } else { 0 }),
        };
        let list = layouter.frame_list(now.scene, now.program, chosen);
        let below = list
            .fold
            .filter(|fold| fold.before == 0 && list.count() > 0)
            .map_or(0, |_| list.walked(0).activations.start);
        let kept = self.levels.iter().rposition(|level| level.activation.is_some() && level.activations.end <= below);
        let mut old = self.levels.split_off(kept.map_or(0, |last| last + 1));
        let mut index = 0;
        while index < list.count() {
            let is_after_fold = |index| list.fold.is_some_and(|fold| fold.before == index);
            let is_foreign = |&next: &usize| !list.own(next) && (next == index || !is_after_fold(next));
            let foreign = index..index + (index..list.count()).take_while(is_foreign).count();
            let mut level = if foreign.is_empty() {
                Self::walked_level(draft, now, nodes, &list, index, &mut old)
            } else {
                let title = card::library_title(foreign.clone().map(|index| list.function(index)).collect());
                let (oldest, size) = (list.walked(index), foreign.clone().map(|index| list.size(index)).sum());
                let (cfa, stance) =
                    (oldest.frame.cfa.max(size), Stance { size, role: Role::Waiting(None), ..Stance::default() });
                Level {
                    cfa,
                    stance,
                    greatest_size: size,
                    label: draft.text(&title),
                    activations: oldest.activations.clone(),
                    ..Level::default()
                }
            };
            level.follows_hole = is_after_fold(index) && self.levels.last().is_none_or(|last| last.rsp() != level.cfa);
            self.levels.push(level);
            index += foreign.len().max(1);
        }
        for mut gone in old.into_iter().rev() {
            gone.hide(draft, cells);
            cells.touch_pointers_to(gone.all_bytes());
        }
        self.list = None;
        (list.rsp(), list.rbp())
    }

    /// The index of the first level that a folded stack shows of its newest.
    fn first_of_newest(&self) -> usize {
        let own = self.levels.iter().enumerate().rev().filter(|(_, level)| level.is_own);
        own.take(NEWEST).last().map_or(0, |(index, _)| index)
    }

    /// Takes the scene's frames. If it had to walk, it gives rsp and rbp as they are drawn.
    pub fn update(
        &mut self,
        draft: &mut Draft,
        now: Now<'_>,
        nodes: &Nodes,
        cells: &mut Cells,
        layouter: &Layouter,
        registers: &Registers,
    ) -> Option<(u64, Option<u64>)> {
        let frames = now.scene.stack.frames();
        let is_live = |level: &Level| {
            level
                .activation
                .zip(frames.get(level.activations.end.wrapping_sub(1)))
                .is_some_and(|(own, live)| own.id == live.id)
        };
        while self.levels.last().is_some_and(|last| !is_live(last)) {
            self.pop(draft, cells);
        }
        let is_followed = self.follow(draft, now, nodes, registers).is_some();
        let shows_hole = || {
            let first = if frames.len() > UNFOLDED { self.first_of_newest() + 1 } else { 0 };
            self.levels.iter().skip(first).any(|level| level.follows_hole)
        };
        (!is_followed || self.list.is_none() && shows_hole()).then(|| self.walk(draft, now, nodes, cells, layouter))
    }

    /// Gives cards to the levels that are not folded away, and says which list has them.
    pub fn list(&mut self, draft: &mut Draft, cells: &mut Cells) -> Id {
        if let Some(list) = self.list {
            return list;
        }
        let (count, is_deep) =
            (self.levels.len(), self.levels.last().is_some_and(|last| last.activations.end > UNFOLDED));
        let newest = if is_deep { self.first_of_newest() } else { 0 };
        let old = self.levels[..newest].iter().take_while(|level| !level.follows_hole).enumerate();
        let oldest = old.filter(|(_, level)| level.is_own).take(OLDEST).last().map_or(0, |(index, _)| index + 1);
        let shown: Vec<_> = (0..oldest).chain(newest..count).collect();
        // A walk may have moved a level that has a card, but not far.
        let near = (0..count.min(2 * UNFOLDED)).chain(count.saturating_sub(2 * UNFOLDED)..count);
        near.filter(|index| (oldest..newest).contains(index)).for_each(|index| self.levels[index].hide(draft, cells));
        let mut cards: Vec<_> = shown.iter().map(|&index| self.levels[index].show(draft)).collect();
        if let Some(first) = self.levels.get(newest).filter(|first| oldest < newest || first.follows_hole) {
            let last = oldest.checked_sub(1).map(|last| &self.levels[last]);
            let frames = first.activations.start.saturating_sub(last.map_or(0, |last| last.activations.end));
            let bytes = last.map(|last| counted(last.rsp().saturating_sub(first.cfa), "byte"));
            let (card, label) = (
                *self.fold.get_or_insert_with(|| draft.new_card()),
                draft.text(&card::fold_title(frames.max(1) as u64)),
            );
            plain_card(draft, card, CardKind::Folded, &bytes.unwrap_or_default());
            let step = draft.step();
            draft.card(card).label.set(step, label);
            cards.insert(oldest, card);
        }
        self.shown = shown;
        *self.list.insert(intern(&mut draft.timeline.lists, cards))
    }

    /// Notes a store in the frames that it falls in, and says whether there are any.
    pub fn note_store(&mut self, write: &Write) -> bool {
        let (range, count) = (&write.range, self.levels.len());
        let Some(newest) = self.levels.last_mut() else { return false };
        if write.stamp.kind() == Some(StoreKind::Push) && (newest.reach().start..newest.rsp()).contains(&range.start) {
            // It is the return address of a call that has come back.
            newest.lose_red_zone();
            return true;
        }
        // A handler on a stack of its own breaks the order of addresses, among the newest frames.
        let in_order = self.levels.partition_point(|level| level.cfa >= range.end).saturating_sub(1);
        let in_order = in_order..self.levels.partition_point(|level| level.cfa > range.start).max(in_order);
        let mut is_held = false;
        for index in in_order.clone().chain((count.saturating_sub(NEWEST)..count).filter(|it| !in_order.contains(it))) {
            let (reach, level) = (self.levels[index].reach(), &mut self.levels[index]);
            if overlap(&reach, range) {
                level.note_store(&(range.start.max(reach.start)..range.end), write.stamp.writer());
                is_held = true;
            }
        }
        is_held
    }

    /// What a saved rbp says of the frame that has `rbp` for its frame pointer, if one of `older` has.
    pub fn linked(older: &mut [Level], draft: &mut Draft, now: Now<'_>, rbp: u64) -> Id {
        let has_it = |level: &&mut Level| {
            let offset = level.template.as_ref().and_then(|template| template.rbp);
            offset.is_some_and(|offset| level.cfa.wrapping_add_signed(offset) == rbp)
        };
        let Some(level) = older.iter_mut().rev().take(UNFOLDED).find(has_it) else { return 0 };
        *level.as_pointee.get_or_insert_with(|| {
            let call = level.activation.map(|activation| now.scene.call(now.program, &activation));
            let name = call.map_or_else(
                || draft.timeline.texts[level.label as usize].to_string(),
                |call| now.wording.pointee(&Pointee::Frame(call)),
            );
            draft.text(&format!(" → {name}"))
        })
    }
}

/// Makes `card` a box without rows.
pub(super) fn plain_card(draft: &mut Draft, card: Id, kind: CardKind, summary: &str) {
    let (shape, summary) =
        (intern(&mut draft.timeline.shapes, Shape { kind, ..Shape::default() }), draft.text(summary));
    let step = draft.step();
    draft.reshape(card, shape, 0);
    draft.card(card).summary.set(step, summary);
    draft.card(card).place.set(step, 0_u64);
}
