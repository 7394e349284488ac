//! What a drawing of a tree says, entry by entry. The text and the figures only place it.

use super::{
    events, exceptions,
    log_end::LogEnd,
    wording::SHORT_BLANK,
    words::{counted, grouped},
};
use crate::{
    analysis::{
        label,
        merged::Merged,
        tree::{End, Family, Node, Tree},
    },
    value::Why,
};

/// The activation tree or the merged tree, in words.
#[derive(Default)]
pub struct Outline {
    /// Parents come before their children.
    pub entries: Vec<Entry>,
    /// Indices of the entries that have no parent.
    pub roots: Vec<usize>,
    /// It goes under the tree.
    pub log_end: Option<LogEnd>,
}

/// What an [`Entry`] stands for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    /// A call, or all calls along one path.
    #[default]
    Call,
    /// A call that ended without returning.
    Unwound,
    /// Calls that are left out.
    Fold,
    /// The name of a stack, where there are several.
    Heading,
}

/// One line of the text, or one box of a figure.
#[derive(Default)]
pub struct Entry {
    pub kind: Kind,
    /// Such as `fib(3)`.
    pub label: String,
    /// How many bytes of the label come before the arguments.
    pub name_length: usize,
    /// Such as `= 2` or `× 40`.
    pub value: Option<String>,
    /// What stands before the number in that.
    value_lead: String,
    /// What it threw and caught, and how it ended if not by returning.
    pub ending: Option<String>,
    /// How it began, if not by a plain call.
    pub origin: Option<String>,
    /// Indices of [`Outline::entries`].
    pub children: Vec<usize>,
}

impl Entry {
    fn new(kind: Kind, label: String) -> Self {
        Self { kind, name_length: label.len(), label, ..Self::default() }
    }

    fn call(node: &Node) -> Self {
        let kind = if let End::Unwound(_) = node.end { Kind::Unwound } else { Kind::Call };
        let remarks: Vec<_> = node.exceptions.iter().map(exceptions::remark).chain(ending(&node.end)).collect();
        Self {
            name_length: node.function.len(),
            value: result(&node.end, node.result_register.as_deref()),
            value_lead: result_lead(node.result_register.as_deref()),
            ending: (!remarks.is_empty()).then(|| remarks.join("; ")),
            origin: events::origin(node.activation.origin, node.activation.inherited),
            ..Self::new(kind, node.label.clone())
        }
    }
}

/// Such as `= 2`, or `rax=2` for a function whose result has no type but a `register`.
pub fn result(end: &End, register: Option<&str>) -> Option<String> {
    let End::Returned(Some(result)) = end else { return None };
    (result.why() != Some(Why::NoDebugInfo)).then(|| result_lead(register) + &label::brief(result))
}

fn result_lead(register: Option<&str>) -> String {
    register.map_or("= ".to_owned(), |register| format!("{register}="))
}

/// How an activation ended, if not by returning.
pub fn ending(end: &End) -> Option<String> {
    match end {
        End::Returned(_) => None,
        End::Unwound(cause) => Some(format!("unwound: {}", cause.name())),
        End::Unknown => Some("still running".to_owned()),
    }
}

/// Stands for so many calls that are left out.
pub fn folded_calls(calls: u64, follows_others: bool) -> String {
    format!("… {}", counted(calls, if follows_others { "more call" } else { "call" }))
}

/// What a fold stands for, such as `… 2 more calls, 40 with theirs, down to depth 9`.
fn fold(family: &Family) -> String {
    let direct = folded_calls(family.folded_children, !family.children.is_empty());
    if family.folded_calls == family.folded_children {
        return direct;
    }
    format!(
        "{direct}, {} with theirs, down to depth {}",
        grouped(family.folded_calls),
        grouped(family.folded_depth as u64)
    )
}

impl Outline {
    /// The trees of the first `max_stacks` stacks, each under a heading if there are several.
    pub fn of_tree(tree: &Tree, max_stacks: usize) -> Self {
        let mut outline = Self::default();
        let several_processes = tree.forests.iter().any(|forest| forest.process != 1);
        for (index, forest) in tree.forests.iter().enumerate().take(max_stacks) {
            let heading = (tree.forests.len() > 1).then(|| {
                let process = if several_processes { format!("process {}, ", forest.process) } else { String::new() };
                let is_second = tree.forests[..index].iter().rev().take(64).any(|other| other.thread == forest.thread);
                let stack = if is_second { format!(", stack {}", forest.stack) } else { String::new() };
                outline.add(None, Entry::new(Kind::Heading, format!("{process}thread {}{stack}", forest.thread)))
            });
            let mut pending = vec![(heading, &forest.roots)];
            while let Some((parent, family)) = pending.pop() {
                for node in family.children.iter().map(|&child| &tree.nodes[child]) {
                    pending.push((Some(outline.add(parent, Entry::call(node))), &node.family));
                }
                if family.folded_calls > 0 {
                    outline.add(parent, Entry::new(Kind::Fold, fold(family)));
                }
            }
        }
        if let more @ 1.. = tree.forests.len().saturating_sub(max_stacks) {
            outline.add(None, Entry::new(Kind::Fold, format!("… {}", counted(more as u64, "more stack"))));
        }
        outline
    }

    /// At most about `max_paths` paths, leaving out those with the fewest calls.
    pub fn of_merged(merged: &Merged, max_paths: usize) -> Self {
        let families = merged.families();
        let mut totals: Vec<u64> = families.iter().map(|(_, total)| *total).collect();
        // A parent's total is greater than any child's, so the paths above a threshold form a tree.
        let threshold =
            if totals.len() > max_paths { *totals.select_nth_unstable_by(max_paths, |a, b| b.cmp(a)).1 } else { 0 };
        let (mut outline, mut pending) = (Self::default(), vec![(None, 0)]);
        while let Some((parent, branch)) = pending.pop() {
            let (shown, hidden): (Vec<usize>, Vec<usize>) =
                families[branch].0.iter().partition(|&&child| threshold == 0 || families[child].1 > threshold);
            let calls =
                merged.branches[branch].folded_calls + hidden.iter().map(|&child| families[child].1).sum::<u64>();
            for child in shown {
                let branch = &merged.branches[child];
                let value = (branch.calls != 1).then(|| format!("× {}", grouped(branch.calls)));
                let entry = Entry {
                    value,
                    value_lead: "× ".to_owned(),
                    ..Entry::new(Kind::Call, merged.names[branch.name as usize].clone())
                };
                pending.push((Some(outline.add(parent, entry)), child));
            }
            if calls > 0 {
                outline.add(parent, Entry::new(Kind::Fold, folded_calls(calls, true)));
            }
        }
        outline
    }

    /// Makes it a worksheet, which asks for the arguments, the results and the counts.
    pub fn blank(&mut self) {
        for entry in self.entries.iter_mut().filter(|entry| matches!(entry.kind, Kind::Call | Kind::Unwound)) {
            entry.label = events::blank_label(&entry.label[..entry.name_length], entry.name_length < entry.label.len());
            entry.value = entry.value.as_ref().map(|_| format!("{}{SHORT_BLANK}", entry.value_lead));
        }
    }

    /// Whether anything is left out.
    pub fn is_folded(&self) -> bool {
        self.entries.iter().any(|entry| entry.kind == Kind::Fold)
    }

    fn add(&mut self, parent: Option<usize>, entry: Entry) -> usize {
        let index = self.entries.len();
        parent.map_or(&mut self.roots, |parent| &mut self.entries[parent].children).push(index);
        self.entries.push(entry);
        index
    }
}
