//! Splits a value into its members and elements, each with its own address.

use crate::binary::{Kind, Type};
use std::rc::Rc;

/// A piece of a variable.
pub struct Piece {
    /// Such as `points[2].x`.
    pub name: String,
    /// Its first byte.
    pub address: u64,
    /// Its type.
    pub ty: Rc<Type>,
}

impl Piece {
    /// Its elements, or at most `room` of them and the rest as one; or its members. A union has none, nor
    /// has a struct whose bit-fields share bytes.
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
            Kind::Record { members, .. } => {
                let are_apart =
                    members.windows(2).all(|pair| pair[0].bit_offset + 8 * pair[0].ty.size <= pair[1].bit_offset);
                let is_plain = are_apart && members.iter().all(|member| member.bits.is_none());
                let members = members
                    .iter()
                    .filter(|member| is_plain && member.ty.size > 0 && !member.is_hidden && !member.ty.is_empty())
                    .map(|member| {
                        let is_transparent = member.name.is_empty() || member.is_base;
                        let suffix = if is_transparent { String::new() } else { format!(".{}", member.name) };
                        inner(suffix, member.bit_offset / 8, member.ty.clone())
                    });
                members.collect()
            }
            _ => Vec::new(),
        }
    }

    /// Its smallest pieces in order of address, until there are `limit`, and then larger ones. A piece
    /// whose type `is_whole` is not split.
    pub fn leaves(self, limit: usize, is_whole: &dyn Fn(&Type) -> bool) -> Vec<Self> {
        let (mut leaves, mut pending) = (Vec::new(), vec![self]);
        while let Some(piece) = pending.pop() {
            let room = limit.saturating_sub(leaves.len());
            let parts = if room > 0 && !is_whole(&piece.ty) { piece.split(room) } else { Vec::new() };
            if parts.is_empty() { leaves.push(piece) } else { pending.extend(parts.into_iter().rev()) }
        }
        leaves
    }
}
