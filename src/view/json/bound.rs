//! `bound --format json`.

use crate::analysis::bound::{Closure, Doubt, Gap, Root};
use serde_json::{Value, json};
use std::io::{self, Write};

/// Writes `{roots: [...]}`.
pub fn write(out: &mut impl Write, roots: &[Root]) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, &json!({"roots": Value::from_iter(roots.iter().map(root))}))?;
    writeln!(out)
}

fn root(root: &Root) -> Value {
    let path = root.path.iter().map(|it| {
        json!({
            "function": it.function,
            "bytes": it.total(),
            "times": it.times,
            "indirect": it.is_indirect,
            "library": it.is_library,
            "line": it.line.as_ref().map(ToString::to_string),
        })
    });
    let savings = root.savings.iter().map(|it| {
        json!({
            "function": it.function,
            "frame_bytes": it.frame_bytes,
            "saves_bytes": it.saves,
            "variable": it.variable,
            "next_deepest": it.rival,
        })
    });
    json!({
        "function": root.function,
        "kind": root.kind,
        "own_bytes": root.own_bytes,
        "total_bytes": root.bytes,
        "at_least": root.at_least,
        "measured_bytes": root.measured,
        "budget_bytes": root.budget,
        "over_budget": root.verdict(),
        "path": Value::from_iter(path),
        "open": Value::from_iter(root.open().map(gap)),
        "assumed": Value::from_iter(root.gaps.iter().filter(|it| it.closure.is_some()).map(gap)),
        "shrink": Value::from_iter(savings),
    })
}

fn gap(gap: &Gap) -> Value {
    let mut value = json!({"kind": gap.kind, "function": gap.function});
    if let Some(turn) = &gap.turn {
        value["cycle"] = json!(turn.cycle);
        value["bytes_per_repeat"] = turn.bytes.into();
        value["through_pointer"] = (!turn.is_certain).into();
    }
    if let Some(doubt) = gap.doubt {
        value["reason"] = if doubt == Doubt::Unknown { "unknown_target" } else { "may_recurse" }.into();
    }
    if let Some(caller) = &gap.caller {
        value["caller"] = json!(caller);
    }
    match gap.closure {
        Some(Closure::Depth(depth)) => value["depth"] = depth.into(),
        Some(Closure::Bytes(bytes)) => value["bytes"] = bytes.into(),
        Some(Closure::Functions) => value["targets"] = "given".into(),
        Some(Closure::Recording) => value["targets"] = "recorded".into(),
        None => {}
    }
    value
}
