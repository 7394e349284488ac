//! One box of a stack, and what decides its layout.

use super::{
    cells::{Cell, CellId, Cells},
    draft::{Draft, Now, intern},
    reading::Reader,
    template::{Source, Spec, Template},
};
use crate::{
    analysis::{
        layout::Content,
        objects::{Object, Region},
    },
    binary::{RuntimeAddr, register::RBP},
    code::RED_ZONE,
    report::timeline::{Arrow, CELL, Id},
    run::{Activation, Machine, RoutineId, Stamp, Writer},
    unwind::{Memory, Registers},
};
use rustc_hash::FxBuildHasher;
use std::{collections::BTreeMap, hash::BuildHasher, ops::Range, rc::Rc};

/// The stores to a larger frame are not worked out from its bytes.
const MAX_SCANNED: u64 = 1024;

/// What a frame is doing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Role {
    #[default]
    Running,
    Returning,
    /// For this routine, or for untraced code.
    Waiting(Option<RoutineId>),
    /// A signal has come, or its return has gone astray.
    Stopped,
}

/// Where a frame has come to.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Stance {
    pub role: Role,
    pub pc: RuntimeAddr,
    pub size: u64,
    /// How far rbp is below the CFA, if it points into the frame.
    pub rbp: Option<u64>,
}

impl Stance {
    pub fn new(role: Role, cfa: u64, registers: &Registers) -> Self {
        let size = cfa.saturating_sub(registers.rsp());
        let rbp = registers.get(RBP).and_then(|rbp| cfa.checked_sub(rbp));
        Self { role, pc: registers.pc(), size, rbp: rbp.filter(|&distance| (1..=size).contains(&distance)) }
    }
}

/// Which instruction last stored at each offset of a frame. With the stance, that decides which variables are assigned
/// and what the other bytes are for.
#[derive(Default)]
pub(super) struct Writers {
    by_offset: BTreeMap<i64, u64>,
    /// Of all of those, in any order.
    pub hash: u64,
}

impl Writers {
    fn note(&mut self, offsets: Range<i64>, writer: Writer) {
        let hash = FxBuildHasher.hash_one((&offsets, writer)).rotate_left(23).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.hash = self.hash.wrapping_add(hash).wrapping_sub(self.by_offset.insert(offsets.start, hash).unwrap_or(0));
    }

    /// Forgets those below `offset`.
    fn truncate(&mut self, offset: i64) {
        while let Some(lowest) = self.by_offset.first_entry().filter(|lowest| *lowest.key() < offset) {
            self.hash = self.hash.wrapping_sub(lowest.remove());
        }
    }
}

/// A level's card, while it is not folded away.
pub(super) struct Shown {
    pub card: Id,
    /// In order of their parts, once it has been filled.
    cells: Option<Vec<(usize, CellId)>>,
}

/// A frame of the program's own, or a run of a library's.
#[derive(Default)]
pub(super) struct Level {
    pub activation: Option<Activation>,
    /// The indices of the activations that share it.
    pub activations: Range<usize>,
    pub is_own: bool,
    pub cfa: u64,
    pub stance: Stance,
    /// Frames that have not been walked lie between it and the level before.
    pub follows_hole: bool,
    pub label: Id,
    /// Who has handed it the frame by a tail call.
    pub remark: Option<String>,
    /// What a saved rbp that leads to it says.
    pub as_pointee: Option<Id>,
    pub writers: Writers,
    /// Counts its changes of size. An array on the stack may have another length each time.
    pub resizes: u32,
    pub greatest_size: u64,
    pub template: Option<Rc<Template>>,
    /// The registers that it had when it last ran.
    pub registers: Registers,
    /// Its stance has changed since its template was chosen, and likewise its writers.
    pub has_moved: bool,
    pub is_written: bool,
    /// Its role when it was last drawn, if the thread was in it then.
    pub ran_as: Option<Role>,
    pub shown: Option<Shown>,
}

impl Level {
    pub fn rsp(&self) -> u64 {
        self.cfa - self.stance.size
    }

    /// Its bytes, with the red zone unless it has called something.
    pub fn reach(&self) -> Range<u64> {
        let red_zone = if matches!(self.stance.role, Role::Waiting(_)) { 0 } else { RED_ZONE };
        self.rsp().saturating_sub(red_zone)..self.cfa
    }

    /// All the bytes that it has ever had.
    pub fn all_bytes(&self) -> Range<u64> {
        self.cfa.saturating_sub(self.greatest_size.saturating_add(RED_ZONE))..self.cfa
    }

    fn offsets(&self, range: &Range<u64>) -> Range<i64> {
        range.start.wrapping_sub(self.cfa) as i64..range.end.wrapping_sub(self.cfa) as i64
    }

    fn addresses(&self, offsets: &Range<i64>) -> Range<u64> {
        self.cfa.wrapping_add_signed(offsets.start)..self.cfa.wrapping_add_signed(offsets.end)
    }

    pub fn take_stance(&mut self, stance: Stance) {
        self.greatest_size = self.greatest_size.max(stance.size);
        self.resizes += u32::from(stance.size != self.stance.size);
        self.has_moved |= std::mem::replace(&mut self.stance, stance) != stance;
        if let Role::Waiting(_) = stance.role {
            self.lose_red_zone();
        }
    }

    /// A callee has had the bytes below rsp.
    pub fn lose_red_zone(&mut self) {
        let before = self.writers.hash;
        self.writers.truncate(-(self.stance.size as i64));
        self.is_written |= self.writers.hash != before;
    }

    pub fn note_store(&mut self, range: &Range<u64>, writer: Writer) {
        let Range { start, end } = self.offsets(range);
        let mut variables = self.template.iter().flat_map(|template| &template.variables);
        if !variables.any(|variable| variable.start <= start && end <= variable.end) {
            self.writers.note(start..end.min(0), writer);
            self.is_written = true;
        }
    }

    /// Works out its writers from memory, for when its stores have not been seen.
    pub fn scan(&mut self, machine: &Machine) {
        let (reach, entered_at) = (self.reach(), self.activation.map_or(0, |it| it.entered_at));
        (self.writers, self.is_written) = (Writers::default(), true);
        if self.stance.size > MAX_SCANNED {
            self.writers.hash = FxBuildHasher.hash_one((self.cfa, machine.step));
            return;
        }
        let (stamps, mut start): (Vec<Stamp>, _) = (machine.writes(reach.clone()).collect(), reach.start);
        for run in stamps.chunk_by(PartialEq::eq) {
            let range = start..start + run.len() as u64;
            if run[0].step > entered_at {
                self.writers.note(self.offsets(&range), run[0].writer());
            }
            start = range.end;
        }
    }

    /// The cells of its template that have been written after `step`.
    pub fn written_since(&self, machine: &Machine, step: u32) -> Vec<Range<u64>> {
        let specs = self.template.iter().flat_map(|template| &template.specs).filter(|spec| !spec.offsets.is_empty());
        let ranges = specs.map(|spec| self.addresses(&spec.offsets));
        ranges.filter(|range| machine.written_at(range.clone()) > step).collect()
    }

    /// Gives it a card, unless it has one.
    pub fn show(&mut self, draft: &mut Draft) -> Id {
        if self.shown.is_none() {
            let (id, step) = (draft.spare_cards.pop().unwrap_or_else(|| draft.new_card()), draft.step());
            let card = draft.card(id);
            card.address.set(step, self.cfa);
            card.label.set(step, self.label);
            card.depth.set(step, self.activation.map_or(0, |_| self.activations.end as u64));
            (self.shown, self.has_moved) = (Some(Shown { card: id, cells: None }), true);
        }
        self.shown.as_ref().map_or(0, |shown| shown.card)
    }

    /// Whether its card has been filled.
    pub fn is_filled(&self) -> bool {
        self.shown.as_ref().is_some_and(|shown| shown.cells.is_some())
    }

    pub fn hide(&mut self, draft: &mut Draft, cells: &mut Cells) {
        if let Some(shown) = self.shown.take() {
            shown.cells.into_iter().flatten().for_each(|(_, id)| cells.remove(id));
            draft.spare_cards.push(shown.card);
        }
    }

    fn reader(&self, spec: &Spec, registers: &Registers) -> Option<Reader> {
        // A region that is born at step 0 has no leftovers, and `main` may be entered then.
        let born = self.activation.map_or(0, |activation| activation.entered_at.max(1));
        Some(match &spec.source {
            Source::Variable { whole, ty, is_field } => {
                let range = self.addresses(whole);
                // What lies in the caller's frame was written before the call.
                let region = Region::Stack(if whole.start < 0 { born } else { 0 });
                let (start, own) = (self.cfa.wrapping_add_signed(spec.offsets.start), Some(ty.clone()));
                let object = Object { region, name: String::new(), range, ty: own, start, variable: None };
                Reader::Typed { object: object.into(), ty: ty.clone(), is_field: *is_field }
            }
            Source::Saved => Reader::Saved,
            Source::Untyped { is_real } => Reader::Untyped { is_real: *is_real, born: 0 },
            Source::Register(register, ty) => Reader::Register { ty: ty.clone(), word: registers.get(*register)? },
            Source::Fixed(_) | Source::Link | Source::Result => return None,
        })
    }

    /// Puts its template on its card. The cells that it has already stay as they are. `linked` names the frame that a
    /// saved rbp leads to.
    pub fn fill(
        &mut self,
        draft: &mut Draft,
        now: Now<'_>,
        cells: &mut Cells,
        mut linked: impl FnMut(&mut Draft, u64) -> Id,
    ) {
        let (Some(template), Some(Shown { card, cells: old })) = (self.template.clone(), self.shown.take()) else {
            return;
        };
        draft.reshape(card, template.shape, template.specs.last().map_or(0, |last| last.part + CELL));
        let summary = self.remark.as_ref().map_or(template.summary, |remark| {
            draft.text(&format!("{}, {remark}", draft.timeline.texts[template.summary as usize]))
        });
        let step = draft.step();
        draft.card(card).summary.set(step, summary);
        let (mut old, mut kept) = (old.into_iter().flatten().peekable(), Vec::with_capacity(template.specs.len()));
        for spec in &template.specs {
            while let Some((_, gone)) = old.next_if(|(part, _)| *part < spec.part) {
                cells.remove(gone);
            }
            let address = self.cfa.wrapping_add_signed(spec.offsets.start);
            match &spec.source {
                _ if old.peek().is_some_and(|(part, _)| *part == spec.part) => kept.extend(old.next()),
                Source::Fixed(content) => draft.set_cell(card, spec.part, *content),
                Source::Result => {
                    let result = now.scene.result.clone().map(|result| now.wording.content(&Content::from(result)));
                    let text = draft.text(&result.unwrap_or_default());
                    draft.set_cell(card, spec.part, [text, 0, 0]);
                }
                Source::Link => {
                    let word = now.scene.machine.word(address).unwrap_or(0);
                    let (text, pointee) = (draft.text(&now.wording.word(word)), linked(draft, word));
                    let arrow = (pointee > 0).then_some(Arrow { address: word, block: None, dangles: false });
                    let arrows = intern(&mut draft.timeline.arrows, Vec::from_iter(arrow));
                    draft.set_cell(card, spec.part, [text, pointee, arrows]);
                }
                _ => {
                    let range = self.addresses(&spec.offsets);
                    let reader = self.reader(spec, &self.registers);
                    let cell =
                        reader.map(|reader| Cell { card, part: spec.part, name: spec.name.clone(), range, reader });
                    kept.extend(cell.map(|cell| (spec.part, cells.add(cell))));
                }
            }
        }
        old.for_each(|(_, gone)| cells.remove(gone));
        self.shown = Some(Shown { card, cells: Some(kept) });
    }

    /// Brings the variables that are in registers up to date.
    pub fn read_registers(&self, cells: &mut Cells) {
        let Some((template, shown)) =
            self.template.as_ref().zip(self.shown.as_ref()).filter(|(it, _)| it.has_registers)
        else {
            return;
        };
        for spec in &template.specs {
            if let Source::Register(register, _) = spec.source
                && let Some((word, (_, id))) =
                    self.registers.get(register).zip(shown.cells.iter().flatten().find(|(part, _)| *part == spec.part))
            {
                cells.set_word(*id, word);
            }
        }
    }
}
