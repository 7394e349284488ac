//! Several builds of one program, side by side.

mod align;
mod homes;
mod observer;
mod reasons;

pub use observer::{Build, BuildObserver};

use super::{
    label,
    tree::{End, Limits, Node},
};
use crate::{
    binary::{Function, Image, cfi::CfaRule, register::RBP},
    code::Code,
    run::{About, Origin, Routine, Status},
    value::Value,
};
use align::Row;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// When not everything fits, no activation shows more children than this.
const MAX_CHILDREN: usize = 6;

/// A build's run as a whole.
pub struct Column<'a> {
    /// What it is.
    pub about: &'a About,
    /// How it ended.
    pub status: Option<Status>,
    /// How many activations it had.
    pub calls: u64,
    /// The most that were live on one stack.
    pub max_depth: usize,
    /// From a root's CFA to the lowest byte of a traced frame or its red zone.
    pub peak_bytes: u64,
    /// Whether it wrote what the first build wrote, if any build's output was captured.
    pub same_output: Option<bool>,
}

/// What a build made of an activation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallStatus {
    /// It was called.
    Call,
    /// It was jumped to.
    TailCall,
    /// DWARF has its code in a caller.
    Inlined,
    /// Its function loops instead of calling itself.
    Loop,
    /// It did not happen, and nothing proves why.
    NoCall,
    /// It would lie in a part of the run that was not kept.
    Unknown,
}

impl CallStatus {
    /// The word that JSON uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::TailCall => "tail_call",
            Self::Inlined => "inlined",
            Self::Loop => "loop",
            Self::NoCall => "no_call",
            Self::Unknown => "unknown",
        }
    }
}

/// An activation that at least one build has.
pub struct Line<'a> {
    /// It, in the fullest build that has it.
    pub node: &'a Node,
    /// An index of [`Comparison::lines`].
    pub parent: Option<usize>,
    /// For each build.
    pub fates: Vec<CallStatus>,
    /// For each build, its result, if the builds return different ones.
    pub results: Option<Vec<Option<String>>>,
    /// Some calls under it have no line.
    pub folded: bool,
}

/// A function in a build that calls it. Clones count as the function, and the one called most stands for it.
pub struct Compiled {
    pub calls: u64,
    pub frame_bytes: u64,
    /// It links its frame into the rbp chain.
    pub rbp_chain: bool,
    /// Each variable's name and its homes, as `rbp-20` or `rbx`. One that is optimised out has none.
    pub variables: Vec<(String, Vec<String>)>,
}

/// A function in all builds.
pub struct Versions<'a> {
    /// The source name.
    pub name: &'a str,
    /// For each build that calls it.
    pub builds: Vec<Option<Compiled>>,
    /// For each build: DWARF has its code inside a function that ran.
    pub inlined: Vec<bool>,
}

/// The builds side by side.
pub struct Comparison<'a> {
    /// The builds.
    pub columns: Vec<Column<'a>>,
    /// The activations nearest the roots. Parents come before their children, and siblings in order.
    pub lines: Vec<Line<'a>>,
    /// Some roots have no line.
    pub folded: bool,
    /// Those of the lines first.
    pub functions: Vec<Versions<'a>>,
}

impl Build {
    fn routine(&self, node: &Node) -> &Routine {
        &self.outcome.totals.program[node.activation.routine]
    }
}

impl<'a> Comparison<'a> {
    /// Compares `builds`, with lines for the activations within `limits`.
    pub fn of(builds: &'a [Build], Limits { nodes: limit, depth }: Limits) -> Self {
        let has_output = builds.iter().flat_map(|build| build.output).any(|(length, _)| length > 0);
        let columns = builds.iter().map(|build| Column {
            about: &build.about,
            status: build.outcome.status,
            calls: build.calls(),
            max_depth: build.depth.threads.iter().map(|thread| thread.max_depth).max().unwrap_or(0),
            peak_bytes: build.peak_bytes(),
            same_output: has_output.then(|| build.output == builds[0].output),
        });
        let fullest = (0..builds.len()).rev().max_by_key(|&index| builds[index].calls()).unwrap_or(0);
        let rows = align::align(&builds.iter().map(|build| &build.tree).collect::<Vec<_>>(), fullest);
        let max_children = if rows.len() - 1 > limit { MAX_CHILDREN.max(limit / 4) } else { usize::MAX };
        let (mut lines, mut folded) = (Vec::<Line<'_>>::new(), false);
        let mut pending = VecDeque::from([(0, None::<usize>, 0)]);
        while let Some((row, parent, level)) = pending.pop_front() {
            let children = &rows[row].children;
            let shown = if level < depth { max_children.min(limit - lines.len()) } else { 0 };
            *parent.map_or(&mut folded, |parent| &mut lines[parent].folded) =
                children.len() > shown || rows[row].hides_calls();
            for (&child, node) in children.iter().take(shown).filter_map(|child| Some((child, rows[*child].node()?))) {
                pending.push_back((child, Some(lines.len()), level + 1));
                let fates = (0..builds.len()).map(|build| fate(builds, &rows, child, build)).collect();
                lines.push(Line { node, parent, fates, results: results(&rows[child]), folded: false });
            }
        }
        Self { columns: columns.collect(), functions: functions(builds, &lines), lines, folded }
    }
}

fn results(row: &Row<'_>) -> Option<Vec<Option<String>>> {
    let results = row.nodes.iter().map(|node| match &node.filter(|node| node.typed)?.end {
        End::Returned(Some(result)) if result.is_known() && !matches!(result, Value::Pointer { .. }) => Some(result),
        _ => None,
    });
    let results: Vec<_> = results.collect();
    let known = || results.iter().flatten();
    let differ = known().any(|result| known().any(|other| !result.may_equal(other)));
    differ.then(|| results.iter().map(|result| result.map(label::brief)).collect())
}

fn fate(builds: &[Build], rows: &[Row<'_>], at: usize, build: usize) -> CallStatus {
    let row = &rows[at];
    if let Some(node) = row.nodes[build] {
        return if node.activation.origin == Origin::TailCall { CallStatus::TailCall } else { CallStatus::Call };
    }
    let path = std::iter::successors(Some(at), |&at| Some(rows[at].parent));
    let absent: Vec<_> = path.take_while(|&at| at > 0 && rows[at].nodes[build].is_none()).map(|at| &rows[at]).collect();
    let host = &rows[absent[absent.len() - 1].parent];
    if absent.iter().any(|row| host.may_hide(build, row)) && absent.len() > 1 {
        return CallStatus::Unknown;
    }
    let (source, parent) = (&builds[row.source], rows[row.parent].nodes[row.source]);
    let reason = || {
        let (node, host) = (row.node()?, builds[build].routine(host.nodes[build]?));
        let (image, _) = source.routine(parent?).code.as_ref()?;
        let call = source.routine(parent?).to_file(node.activation.call_site())?;
        let line = (node.activation.origin == Origin::Call).then(|| image.line_at(call)).flatten();
        if parent?.function == node.function && reasons::is_loop(host, source.routine(node)) {
            return Some(CallStatus::Loop);
        }
        reasons::is_inlined(host, &node.function, line.as_ref()).then_some(CallStatus::Inlined)
    };
    reason().unwrap_or(if host.may_hide(build, row) { CallStatus::Unknown } else { CallStatus::NoCall })
}

/// Each of the function's own variables, with its homes. A name that several blocks declare gets its line.
fn variables(image: &Image, function: &Function) -> Vec<(String, Vec<String>)> {
    let code = Code::of(function, image);
    let (body, prologue) = (function.body(image), code.prologue());
    // Compilers add variables of their own, such as `__closure`.
    let is_written = |name: &str| !name.is_empty() && !name.starts_with("__");
    let own = || body.variables.iter().filter(|variable| variable.inlined.is_none() && is_written(&variable.name));
    let named = own().map(|variable| {
        let is_shared = own().filter(|other| other.name == variable.name).count() > 1;
        let line = variable.declared.as_ref().filter(|_| is_shared).map(|line| format!(":{}", line.number));
        (variable.name.clone() + &line.unwrap_or_default(), homes::homes(&variable.location, body, prologue))
    });
    named.collect()
}

fn functions<'a>(builds: &'a [Build], lines: &[Line<'_>]) -> Vec<Versions<'a>> {
    let (mut all, mut places, mut inlined) = (Vec::<Versions<'_>>::new(), FxHashMap::default(), Vec::new());
    for (column, build) in builds.iter().enumerate() {
        // By name: the calls, and the largest frame.
        let mut uses = FxHashMap::<&str, (u64, u64)>::default();
        for usage in &build.depth.functions {
            let (calls, frame_bytes) = uses.entry(&usage.name).or_default();
            (*calls, *frame_bytes) = (*calls + usage.calls.unwrap_or(0), usage.frame_bytes.max(*frame_bytes));
        }
        for (name, (image, function)) in
            build.called().filter_map(|routine| Some((&*routine.name, routine.code.as_ref()?)))
        {
            let place = *places.entry(name).or_insert_with(|| {
                let versions = builds.iter().map(|_| None).collect();
                all.push(Versions { name, builds: versions, inlined: vec![false; builds.len()] });
                all.len() - 1
            });
            all[place].builds[column].get_or_insert_with(|| {
                let (calls, frame_bytes) = uses.get(name).copied().unwrap_or_default();
                Compiled {
                    calls,
                    frame_bytes,
                    rbp_chain: has_frame_pointer(image, function),
                    variables: variables(image, function),
                }
            });
            inlined.extend(function.body(image).inlined.iter().map(|call| (call.name.as_str(), column)));
        }
    }
    for (place, column) in inlined.into_iter().filter_map(|(name, column)| Some((*places.get(name)?, column))) {
        all[place].inlined[column] = true;
    }
    let first_lines: FxHashMap<_, _> =
        lines.iter().enumerate().rev().map(|(at, line)| (&*line.node.function, at)).collect();
    all.sort_by_cached_key(|function| first_lines.get(function.name).copied().unwrap_or(usize::MAX));
    all
}

/// The prologue can come after a branch, so the whole function is searched.
fn has_frame_pointer(image: &Image, function: &Function) -> bool {
    let mut rows = image.instructions(&function.ranges[0]).filter_map(|instruction| image.row(instruction.ip()));
    rows.any(|row| matches!(row.cfa, CfaRule::Offset(RBP, 16) | CfaRule::Expression(_)))
}
