//! Splits arrays and structs into their elements and members, each in a slot of its own.

use super::{Gap, Local, Role, Slot, context::Context, locals::in_memory, slots::variable, tiling::Tiling};
use crate::{
    analysis::walk::Matched,
    binary::{Kind, Type},
    unwind::{Home, Located},
    value::Piece,
};

/// The members of a class with a destructor are known to be assigned only as a whole.
fn manages_itself(ty: &Type) -> bool {
    matches!(ty.kind, Kind::Record { by_reference: true, .. })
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
                let leaves = Piece { name: name.clone(), address: range.start, ty: whole.ty.clone() }
                    .leaves(limit, &manages_itself);
                let judged = |Piece { name, address, ty }| {
                    let located = Located { pieces: vec![(Home::Memory(address), ty.size)], ty, ..whole.clone() };
                    Local { declaration: String::clone(&name), name, arrived_in: None, ..judge.local(&located) }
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
