//! A tree for Graphviz or Mermaid to lay out.

use super::{
    canvas::{GREY, INK, PALE_BLUE, PALE_RED, RED, WHITE},
    tree::caption,
};
use crate::report::tree::{Entry, Kind, Outline};
use std::io::{self, Write};

fn label(entry: &Entry, escape: fn(&str) -> String, line_break: &str) -> String {
    caption(entry).iter().map(|(_, line)| escape(line)).collect::<Vec<_>>().join(line_break)
}

fn edges(outline: &Outline) -> impl Iterator<Item = (usize, usize)> {
    let entries = outline.entries.iter().enumerate();
    entries.flat_map(|(parent, entry)| entry.children.iter().map(move |&child| (parent, child)))
}

/// Graphviz reads entities and backslashes even in a quoted label.
fn for_dot(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', r#"\""#).replace('&', "&amp;")
}

/// Mermaid reads HTML, Markdown, icons and mathematics in a label, and takes any line with `direction TB` as an order.
fn for_mermaid(text: &str) -> String {
    let is_inert = |c: char| c.is_alphanumeric() || " (),.=-+?…×".contains(c);
    let spell = |c: char| if is_inert(c) { c.to_string() } else { format!("#{};", u32::from(c)) };
    text.chars().map(spell).collect::<String>().replace("direction ", "direction#32;")
}

/// Writes the tree in Graphviz's language.
pub fn write_dot(out: &mut impl Write, outline: &Outline) -> io::Result<()> {
    writeln!(out, "digraph calls {{\n  ordering=out;\n  edge [arrowhead=none];")?;
    writeln!(out, r#"  node [shape=box, style=filled, fillcolor="{PALE_BLUE}", fontname=monospace];"#)?;
    for (index, entry) in outline.entries.iter().enumerate() {
        let style = match entry.kind {
            Kind::Call => String::new(),
            Kind::Unwound => format!(r#", penwidth=2, color="{RED}", fillcolor="{PALE_RED}""#),
            Kind::Fold => ", style=dashed".to_owned(),
            Kind::Heading => ", shape=plaintext, style=solid".to_owned(),
        };
        writeln!(out, r#"  n{index} [label="{}"{style}];"#, label(entry, for_dot, r"\n"))?;
    }
    edges(outline).try_for_each(|(parent, child)| writeln!(out, "  n{parent} -> n{child};"))?;
    if let Some(log_end) = outline.log_end {
        writeln!(out, r#"  label="{}";"#, for_dot(&log_end.sentence()))?;
    }
    writeln!(out, "}}")
}

/// Writes the tree as a Mermaid flowchart.
pub fn write_mermaid(out: &mut impl Write, outline: &Outline) -> io::Result<()> {
    let classes = [
        (Kind::Unwound, "unwound", format!("fill:{PALE_RED},stroke:{RED},stroke-width:2px")),
        (Kind::Fold, "fold", format!("fill:{WHITE},stroke:{GREY},stroke-dasharray:5 3")),
        (Kind::Heading, "heading", format!("fill:{WHITE},stroke:none,font-weight:bold")),
    ];
    writeln!(out, "flowchart TD")?;
    for (index, entry) in outline.entries.iter().enumerate() {
        let class = classes.iter().find(|(kind, ..)| *kind == entry.kind).map(|(_, name, _)| format!(":::{name}"));
        writeln!(out, r#"  n{index}["{}"]{}"#, label(entry, for_mermaid, "<br>"), class.unwrap_or_default())?;
    }
    edges(outline).try_for_each(|(parent, child)| writeln!(out, "  n{parent} --- n{child}"))?;
    if let Some(log_end) = outline.log_end {
        writeln!(out, r#"  log_end["{}"]"#, for_mermaid(&log_end.sentence()))?;
    }
    let mut used = classes.iter().filter(|(kind, ..)| outline.entries.iter().any(|entry| entry.kind == *kind));
    used.try_for_each(|(_, name, style)| writeln!(out, "  classDef {name} {style},color:{INK}"))
}
