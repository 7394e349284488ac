//! The activation tree as an outline, and merged paths as an outline or as flame-graph input.

use super::{ALARM, FAINT, Look, RETURN, STRONG, counted, grouped, printable};
use crate::analysis::{
    label,
    merged::Merged,
    tree::{End, Family, Node, Tree},
};
use std::io::{self, Write};

/// Writes an outline without recursion. `expand` gives an item's text and its children.
pub(super) fn outline<T>(
    out: &mut impl Write,
    look: Look,
    roots: Vec<T>,
    mut expand: impl FnMut(T) -> (String, Vec<T>),
) -> io::Result<()> {
    let mut levels = vec![roots.into_iter()];
    while let Some(level) = levels.last_mut() {
        let Some(item) = level.next() else {
            levels.pop();
            continue;
        };
        let guides = levels.iter().enumerate().skip(1).map(|(depth, level)| {
            match (depth + 1 == levels.len(), level.len() > 0) {
                (true, true) => "├─ ",
                (true, false) => "└─ ",
                (false, true) => "│  ",
                (false, false) => "   ",
            }
        });
        let (text, children) = expand(item);
        writeln!(out, "{}{text}", look.paint(FAINT, guides.collect::<String>()))?;
        levels.push(children.into_iter());
    }
    Ok(())
}

enum Item<'a> {
    Node(&'a Node),
    Fold(&'a Family),
}

fn items<'a>(tree: &'a Tree, family: &'a Family) -> Vec<Item<'a>> {
    family
        .children
        .iter()
        .map(|&child| Item::Node(&tree.nodes[child]))
        .chain((family.folded_calls > 0).then_some(Item::Fold(family)))
        .collect()
}

fn node(look: Look, node: &Node) -> String {
    let origin = label::origin(&node.activation).map(|origin| look.paint(FAINT, format!("  [{origin}]")).to_string());
    let end = match &node.end {
        End::Returned(Some(result)) if node.typed => {
            format!(" = {}", look.paint(RETURN, printable(&label::brief(result))))
        }
        End::Returned(_) => String::new(),
        End::Unwound(cause) => look.paint(ALARM, format!("  [unwound: {}]", cause.name())).to_string(),
        End::Unknown => look.paint(FAINT, "  [still running]").to_string(),
    };
    format!("{}{end}{}", printable(&node.label), origin.unwrap_or_default())
}

/// What a fold stands for, such as `… 2 more calls, 40 with theirs, down to depth 9`.
pub fn fold(family: &Family) -> String {
    let direct =
        format!("… {}", counted(family.folded_children, if family.children.is_empty() { "call" } else { "more call" }));
    if family.folded_calls == family.folded_children {
        return direct;
    }
    format!(
        "{direct}, {} with theirs, down to depth {}",
        grouped(family.folded_calls),
        grouped(family.folded_depth as u64)
    )
}

/// Writes each stack's tree, under a heading if there are several.
pub fn write(out: &mut impl Write, look: Look, tree: &Tree) -> io::Result<()> {
    let several_processes = tree.forests.iter().any(|forest| forest.process != 1);
    for (index, forest) in tree.forests.iter().enumerate() {
        if tree.forests.len() > 1 {
            let process = if several_processes { format!("process {}, ", forest.process) } else { String::new() };
            let is_second = tree.forests[..index].iter().rev().take(64).any(|other| other.thread == forest.thread);
            let stack = if is_second { format!(", stack {}", forest.stack) } else { String::new() };
            let gap = if index == 0 { "" } else { "\n" };
            writeln!(out, "{gap}{}", look.paint(STRONG, format!("{process}thread {}{stack}", forest.thread)))?;
        }
        outline(out, look, items(tree, &forest.roots), |item| match item {
            Item::Node(of) => (node(look, of), items(tree, &of.family)),
            Item::Fold(family) => (look.paint(FAINT, fold(family)).to_string(), Vec::new()),
        })?;
    }
    Ok(())
}

/// Writes the merged tree in at most about `most_lines` lines, leaving out the paths with the fewest calls.
/// Gives whether any was left out.
pub fn write_merged(out: &mut impl Write, look: Look, merged: &Merged, most_lines: usize) -> io::Result<bool> {
    let families = merged.families();
    let mut totals: Vec<u64> = families.iter().map(|(_, total)| *total).collect();
    // A parent's total is greater than any child's, so the paths above a threshold form a tree.
    let threshold =
        if totals.len() > most_lines { *totals.select_nth_unstable_by(most_lines, |a, b| b.cmp(a)).1 } else { 0 };
    let under = |branch: usize| {
        let (shown, hidden): (Vec<usize>, Vec<usize>) =
            families[branch].0.iter().partition(|&&child| threshold == 0 || families[child].1 > threshold);
        let calls = merged.branches[branch].folded_calls + hidden.iter().map(|&child| families[child].1).sum::<u64>();
        shown.into_iter().map(Ok).chain((calls > 0).then_some(Err(calls))).collect::<Vec<_>>()
    };
    let mut folded = false;
    outline(out, look, under(0), |item| match item {
        Ok(index) => {
            let branch = &merged.branches[index];
            let times = if branch.calls == 1 { String::new() } else { format!(" × {}", grouped(branch.calls)) };
            (format!("{}{}", printable(&merged.names[branch.name as usize]), look.paint(RETURN, times)), under(index))
        }
        Err(calls) => {
            folded = true;
            (look.paint(FAINT, format!("… {}", counted(calls, "more call"))).to_string(), Vec::new())
        }
    })?;
    Ok(folded)
}

/// Writes a line for each path, as flame-graph tools read it: the names with `;` between, then the calls.
pub fn write_folded(out: &mut impl Write, merged: &Merged) -> io::Result<()> {
    let families = merged.families();
    let names: Vec<_> = merged.names.iter().map(|name| printable(name).replace(';', ",")).collect();
    let mut path = String::new();
    let mut pending: Vec<_> = families[0].0.iter().rev().map(|&root| (root, 0)).collect();
    while let Some((index, parent_length)) = pending.pop() {
        let branch = &merged.branches[index];
        path.truncate(parent_length);
        path.extend([if parent_length == 0 { "" } else { ";" }, &names[branch.name as usize]]);
        writeln!(out, "{path} {}", branch.calls + branch.folded_calls)?;
        pending.extend(families[index].0.iter().rev().map(|&child| (child, path.len())));
    }
    Ok(())
}
