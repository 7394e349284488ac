//! `tree --format json`. Nodes are listed flat, each naming its parent, because JSON parsers limit nesting
//! and stacks do not.

use super::{Began, LogEnded, Named, Valued};
use crate::{
    analysis::{
        merged::Merged,
        tree::{End, Family, Tree},
    },
    report::log_end::LogEnd,
};
use serde::Serialize;
use serde_json::json;
use std::io::{self, Write};

#[derive(Serialize)]
struct Node<'a> {
    id: u64,
    parent: Option<u64>,
    process: u32,
    thread: u32,
    stack: u32,
    depth: usize,
    seq: u64,
    function: &'a str,
    args: Vec<Named<'a>>,
    #[serde(flatten)]
    began: Began,
    #[serde(flatten)]
    result: Option<Valued<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    register: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unwound: Option<&'static str>,
    #[serde(skip_serializing_if = "is_zero")]
    folded_calls: u64,
}

#[derive(Serialize)]
struct Path<'a> {
    id: usize,
    parent: Option<usize>,
    function: &'a str,
    calls: u64,
    #[serde(skip_serializing_if = "is_zero")]
    folded_calls: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn list<T: Serialize>(
    out: &mut impl Write,
    key: &str,
    items: impl Iterator<Item = T>,
    log_end: Option<LogEnd>,
) -> io::Result<()> {
    write!(out, "{{\"{key}\":[")?;
    for (index, item) in items.enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut *out, &item)?;
    }
    writeln!(out, "\n],\"log_ended\":{}}}", json!(log_end.map(LogEnded::from)))
}

/// Writes `{activations: [...]}`, each stack's tree in turn, parents before their children.
pub fn write(out: &mut impl Write, tree: &Tree, log_end: Option<LogEnd>) -> io::Result<()> {
    let nodes = tree.forests.iter().flat_map(|forest| {
        let under = |family: &Family, parent: Option<u64>| {
            family.children.iter().rev().map(|&child| (child, parent)).collect::<Vec<_>>()
        };
        let mut pending = under(&forest.roots, None);
        std::iter::from_fn(move || {
            let (index, parent) = pending.pop()?;
            let node = &tree.nodes[index];
            pending.extend(under(&node.family, Some(node.activation.id)));
            Some(Node {
                id: node.activation.id,
                parent,
                process: forest.process,
                thread: forest.thread,
                stack: forest.stack,
                depth: node.depth,
                seq: node.seq,
                function: &node.function,
                args: node.arguments.iter().map(|(name, value)| Named { name, value: Valued(Some(value)) }).collect(),
                began: (&node.activation).into(),
                result: if let End::Returned(result) = &node.end { Some(Valued(result.as_ref())) } else { None },
                register: node
                    .result_register
                    .as_deref()
                    .filter(|_| matches!(&node.end, End::Returned(Some(it)) if it.is_known())),
                unwound: if let End::Unwound(cause) = node.end { Some(cause.name()) } else { None },
                folded_calls: node.family.folded_calls,
            })
        })
    });
    list(out, "activations", nodes, log_end)
}

/// Writes `{paths: [...]}`, parents before their children.
pub fn write_merged(out: &mut impl Write, merged: &Merged, log_end: Option<LogEnd>) -> io::Result<()> {
    let paths = merged.branches.iter().enumerate().skip(1).map(|(id, branch)| Path {
        id,
        parent: (branch.parent != 0).then_some(branch.parent as usize),
        function: &merged.names[branch.name as usize],
        calls: branch.calls,
        folded_calls: branch.folded_calls,
    });
    list(out, "paths", paths, log_end)
}
