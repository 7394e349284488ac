//! Where a function keeps a variable over its whole body, by DWARF.

use crate::{
    binary::{
        Body, Expression, Location,
        register::{RBP, RSP, Register},
    },
    code::Prologue,
};
use gimli::Operation;

/// The places that hold a variable, such as `rbp-20` or `rbx`, with the one that holds it longest first.
/// There are none if it is optimised out.
pub(super) fn homes(location: &Location, body: &Body, prologue: &Prologue) -> Vec<String> {
    let list = match location {
        Location::None => return Vec::new(),
        Location::Constant(_) => return vec!["constant".to_owned()],
        Location::Fixed(expression) => return Vec::from_iter(home(expression, body, prologue)),
        Location::List(list) => list,
    };
    let mut spans: Vec<(String, u64)> = Vec::new();
    for (range, expression) in list.iter().filter(|(range, _)| !range.is_empty()) {
        let Some(home) = home(expression, body, prologue) else { continue };
        match spans.iter_mut().find(|(known, _)| *known == home) {
            Some((_, bytes)) => *bytes += range.end - range.start,
            None => spans.push((home, range.end - range.start)),
        }
    }
    // Where a value can only be worked out, nothing holds it.
    if spans.iter().any(|(home, _)| home != COMPUTED) {
        spans.retain(|(home, _)| home != COMPUTED);
    }
    spans.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
    spans.into_iter().map(|(home, _)| home).collect()
}

const COMPUTED: &str = "computed";

fn home(expression: &Expression, body: &Body, prologue: &Prologue) -> Option<String> {
    let from = |register: Register, offset: i64| format!("{register}{offset:+}");
    let from_frame_base = |offset: i64| {
        let Location::Fixed(base) = &body.frame_base else { return None };
        match (&base.operations()[..], prologue.rbp, prologue.rsp) {
            ([Operation::Register { register }], ..) => Some(from(Register::from_dwarf(*register)?, offset)),
            ([Operation::CallFrameCFA], Some(rbp), _) => Some(from(RBP, offset.wrapping_sub(rbp))),
            // Without a frame pointer rsp may move again, and only the CFA stays put.
            ([Operation::CallFrameCFA], ..) => Some(format!("cfa{offset:+}")),
            _ => None,
        }
    };
    let in_memory = || "memory".to_owned();
    Some(match &expression.operations()[..] {
        [] => return None,
        [Operation::Register { register }] => {
            Register::from_dwarf(*register).map_or("register".to_owned(), |r| r.to_string())
        }
        [Operation::FrameOffset { offset }] => from_frame_base(*offset).unwrap_or_else(in_memory),
        [Operation::RegisterOffset { register, offset, .. }] => Register::from_dwarf(*register)
            .filter(|base| [RBP, RSP].contains(base))
            .map_or_else(in_memory, |base| from(base, *offset)),
        [.., Operation::Piece { .. }] => "in pieces".to_owned(),
        [.., Operation::StackValue | Operation::ImplicitValue { .. } | Operation::ImplicitPointer { .. }] => {
            COMPUTED.to_owned()
        }
        _ => in_memory(),
    })
}
