//! The cards of globals, static locals and thread-locals.

use super::{
    cells::{Cell, Cells},
    draft::{Draft, Now, hole, intern},
    reading::{Reader, fields, part_name},
};
use crate::{
    report::{
        timeline::{CELL, CardKind, Field, Id, Row, Shape},
        words::counted,
    },
    value::Piece,
};
use std::rc::Rc;

/// A card has the first so many variables.
const MAX_VARIABLES: usize = 200;

/// The card of the statics that all threads share, or else of the thread's own, unless there are none.
pub(super) fn card(draft: &mut Draft, now: Now<'_>, cells: &mut Cells, is_thread_local: bool) -> Option<Id> {
    let all = now.locator.statics(|it| it.is_thread_local == is_thread_local && it.ty.size > 0);
    let (card, left_out) = (all.first().map(|_| draft.new_card())?, all.len().saturating_sub(MAX_VARIABLES));
    let (mut rows, mut parts) = (Vec::new(), 0);
    for object in all.into_iter().take(MAX_VARIABLES).map(Rc::new) {
        let (Some(ty), own_name) = (&object.ty, object.full_name()) else { continue };
        let mut row =
            Row { offset: object.start as i64, size: ty.size, declaration: ty.declare(&own_name), ..Row::default() };
        for Piece { name, address, ty } in fields(ty, object.start) {
            if name.is_empty() {
                row.meaning = hole(parts + 1);
            }
            let (range, is_field) = (address..address + ty.size, !name.is_empty());
            row.fields.push(Field { offset: address as i64, size: ty.size, cell: parts, name: name.clone() });
            let reader = Reader::Typed { object: object.clone(), ty, is_field };
            cells.add(Cell { card, part: parts, name: part_name(&own_name, &name), range, reader });
            parts += CELL;
        }
        rows.push(row);
    }
    let remarks = (left_out > 0)
        .then(|| format!("… {}, which `frames --unfold` shows", counted(left_out as u64, "more variable")));
    let shape = Shape { kind: CardKind::Statics, rows, remarks: Vec::from_iter(remarks), ..Shape::default() };
    let (shape, step) = (intern(&mut draft.timeline.shapes, shape), draft.step());
    let label = draft.text(if is_thread_local { "this thread's own" } else { "of all threads" });
    draft.reshape(card, shape, parts);
    draft.card(card).label.set(step, label);
    Some(card)
}
