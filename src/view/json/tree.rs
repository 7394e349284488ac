//! `tree --format json`. Nodes are listed flat, each naming its parent, because JSON parsers limit nesting
//! and stacks do not.

use super::{Began, LogEnded, Named, Valued, reorder::Reorder};
use crate::{
    analysis::{
        merged::Merged,
        objects::Thrown,
        tree::{End, Limits, Tree},
    },
    report::log_end::LogEnd,
    run::{Event, Observer},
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exceptions: Vec<Exception<'a>>,
    #[serde(skip_serializing_if = "is_zero")]
    folded_calls: u64,
}

#[derive(Serialize)]
struct Exception<'a> {
    kind: &'static str,
    r#type: Option<&'a str>,
    #[serde(flatten)]
    value: Valued<'a>,
    line: Option<u32>,
}

impl<'a> From<&'a Thrown> for Exception<'a> {
    fn from(Thrown { type_name, value, line, is_caught, .. }: &'a Thrown) -> Self {
        let (kind, line) = (if *is_caught { "catch" } else { "throw" }, line.as_ref().map(|line| line.number));
        Self { kind, r#type: type_name.as_deref(), value: Valued(Some(value)), line }
    }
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

/// Writes a list under `key`. `items` writes its items.
fn list<W: Write>(
    out: &mut W,
    key: &str,
    log_end: Option<LogEnd>,
    items: impl FnOnce(&mut W) -> io::Result<()>,
) -> io::Result<()> {
    write!(out, "{{\"{key}\":[")?;
    items(out)?;
    writeln!(out, "\n],\"log_ended\":{}}}", json!(log_end.map(LogEnded::from)))
}

/// Writes an item of a list on a line of its own.
fn item(out: &mut impl Write, is_first: bool, item: &impl Serialize) -> io::Result<()> {
    out.write_all(if is_first { b"\n" } else { b",\n" })?;
    Ok(serde_json::to_writer(out, item)?)
}

/// Spells each activation as it ends, so that memory follows the depth of the run and not its length.
pub struct Activations {
    tree: Tree,
    texts: Reorder,
    /// Room for spelling one.
    text: Vec<u8>,
    /// The number of the last call that is listed.
    pub last_seq: u64,
    kept: io::Result<()>,
}

impl Activations {
    /// It lists the activations within `limits`.
    pub fn new(limits: Limits) -> Self {
        Self { tree: Tree::streamed(limits), texts: Reorder::default(), text: Vec::new(), last_seq: 0, kept: Ok(()) }
    }

    fn keep(&mut self, (number, index): (usize, usize)) -> io::Result<()> {
        let (forest, node) = (&self.tree.forests[number], &self.tree.nodes[index]);
        let spelled = Node {
            id: node.activation.id,
            parent: node.parent,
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
            exceptions: node.exceptions.iter().map(Exception::from).collect(),
            folded_calls: node.family.folded_calls,
        };
        self.text.clear();
        item(&mut self.text, (number, node.number) == (0, 0), &spelled)?;
        self.last_seq = self.last_seq.max(node.seq);
        self.texts.put(number, node.number, &self.text)
    }

    /// Writes `{activations: [...]}`, each stack's tree in turn, parents before their children.
    pub fn write(mut self, out: &mut impl Write, log_end: Option<LogEnd>) -> io::Result<()> {
        std::mem::replace(&mut self.kept, Ok(()))?;
        Vec::from_iter(self.tree.live()).into_iter().try_for_each(|node| self.keep(node))?;
        list(out, "activations", log_end, |out| self.texts.write(out))
    }
}

impl Observer for Activations {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        self.tree.event(event);
        if let Some(node) = self.tree.just_ended().filter(|_| self.kept.is_ok()) {
            self.kept = self.keep(node);
        }
    }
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
    list(out, "paths", log_end, |out| paths.into_iter().try_for_each(|path| item(out, path.id == 1, &path)))
}
