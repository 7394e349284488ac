//! Splits arrays and structs into their elements and members, each in a slot of its own.

use super::{Gap, Local, Role, Slot, context::Context, locals::in_memory, slots::variable, tiling::Tiling};
use crate::{
    analysis::walk::Matched,
    binary::{Kind, Type},
    unwind::{Home, Located},
};
use std::rc::Rc;

/// A piece of a variable.
struct Piece {
    name: String,
    address: u64,
    ty: Rc<Type>,
}

impl Piece {
    /// Its elements, or at most `room` of them and the rest as one; or its members. A union or a class that manages
    /// itself has none, nor has a struct whose bit-fields share bytes.
    fn split(&self, room: usize) -> Vec<Self> {
        let inner =
            |suffix: String, offset, ty| Self { name: self.name.clone() + &suffix, address: self.address + offset, ty };
        match &self.ty.kind {
            Kind::Array { element, .. } if element.size > 0 => {
                let count = self.ty.size / element.size;
                let listed = if count <= room as u64 + 1 { count } else { room as u64 };
                let each = (0..listed).map(|at| inner(format!("[{at}]"), at * element.size, element.clone()));
                let rest =
                    || inner(format!("[{listed}…{}]", count - 1), listed * element.size, element.array(count - listed));
                each.chain((listed < count).then(rest)).collect()
            }
            Kind::Record { members, by_reference: false } => {
                let are_apart =
                    members.windows(2).all(|pair| pair[0].bit_offset + 8 * pair[0].ty.size <= pair[1].bit_offset);
                let is_plain = are_apart && members.iter().all(|member| member.bits.is_none());
                let members = members.iter().filter(|member| is_plain && member.ty.size > 0).map(|member| {
                    let is_transparent = member.name.is_empty() || member.is_base;
                    let suffix = if is_transparent { String::new() } else { format!(".{}", member.name) };
                    inner(suffix, member.bit_offset / 8, member.ty.clone())
                });
                members.collect()
            }
            _ => Vec::new(),
        }
    }

    /// Its smallest pieces in order of address, until there are `limit`, and then larger ones.
    fn leaves(self, limit: usize) -> Vec<Self> {
        let (mut leaves, mut pending) = (Vec::new(), vec![self]);
        while let Some(piece) = pending.pop() {
            let room = limit.saturating_sub(leaves.len());
            let parts = if room > 0 { piece.split(room) } else { Vec::new() };
            if parts.is_empty() { leaves.push(piece) } else { pending.extend(parts.into_iter().rev()) }
        }
        leaves
    }
}

impl Context<'_> {
    /// Claims the pieces of the variables in scope, and the padding between them, if the selection asks for those.
    pub(super) fn claim_elements(&self, tiling: &mut Tiling, matched: &Matched) {
        let limit = self.selection.elements;
        if limit == 0 {
            return;
        }
        let variables = self.judged(matched, |judge, all| {
            let aggregates = all.iter().filter(|it| it.variable.in_scope(judge.scope.address) && !it.ty.is_scalar());
            let pieces = |whole: &Located<'_>| {
                let (range, name) = (in_memory(whole)?, whole.variable.name.clone());
                let leaves = Piece { name: name.clone(), address: range.start, ty: whole.ty.clone() }.leaves(limit);
                let judged = |Piece { name, address, ty }| {
                    let located = Located { pieces: vec![(Home::Memory(address), ty.size)], ty, ..whole.clone() };
                    Local { declaration: String::clone(&name), name, arrived_in: None, ..judge.local(&located, all) }
                };
                (leaves[0].name != name).then(|| (name, range, Vec::from_iter(leaves.into_iter().map(judged))))
            };
            aggregates.filter_map(pieces).collect()
        });
        for (name, range, pieces) in variables {
            let mut own = Tiling::new(range.clone());
            for piece in pieces {
                own.extend(piece.memory().map(|range| variable(range, Role::Variable, &piece)));
            }
            for gap in own.gaps() {
                own.claim(Slot { role: Role::Variable, ..Slot::gap(gap, Gap::Inside(name.clone())) });
            }
            tiling.extend(own.finish(range.start).0.into_iter().rev());
        }
    }
}
