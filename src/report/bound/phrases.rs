//! The phrases for a root, a frame and a gap.

use crate::{
    analysis::bound::{Closure, Doubt, Gap, GapKind, PathFrame, Root, RootKind, Saving, Turn},
    report::{
        names::short,
        words::{counted, grouped},
    },
};

/// How many functions of a cycle are named.
const MAX_CYCLE: usize = 6;

/// What starts a root's stack.
pub fn kind(root: &Root) -> &'static str {
    match root.kind {
        RootKind::Main => "the main thread",
        RootKind::Thread => "a thread",
        RootKind::Handler => "a signal handler",
        RootKind::Coroutine => "a coroutine",
        RootKind::Constructor => "run before main",
        RootKind::Exit => "run at exit",
        RootKind::Export => "exported",
        RootKind::Callback => "a library's callback",
        RootKind::Chosen => "as asked",
    }
}

/// Such as `Worst case of worker (a thread)`.
pub fn headline(root: &Root) -> String {
    let verdict = if root.verdict() == Some(true) { "Over budget:" } else { "Worst case of" };
    let kind = if matches!(root.kind, RootKind::Main | RootKind::Chosen) { None } else { Some(kind(root)) };
    format!("{verdict} {}{}", short(&root.function), kind.map(|kind| format!(" ({kind})")).unwrap_or_default())
}

/// The bound, or that there is none.
pub fn bound(root: &Root) -> String {
    let has_assumptions = root.gaps.iter().any(|gap| gap.closure.is_some());
    let assuming = if has_assumptions { ", given what is assumed below" } else { "" };
    match (root.bytes, root.own_bytes) {
        (Some(bytes), _) => format!("{}{assuming}", counted(bytes, "byte")),
        (_, Some(own)) if own < root.at_least => {
            format!(
                "{} in own code, and at least {} with libraries{assuming}",
                counted(own, "byte"),
                grouped(root.at_least)
            )
        }
        (_, Some(own)) => format!("{} in own code, and what libraries take{assuming}", counted(own, "byte")),
        _ => format!("not known, for the reasons below; at least {}", counted(root.at_least, "byte")),
    }
}

/// The peak of a run, beside the bound.
pub fn measured(root: &Root, peak: u64) -> String {
    let beside = match root.bytes.or(root.own_bytes) {
        None => String::new(),
        Some(bound) if peak == bound => ", the whole bound".to_owned(),
        Some(bound) if peak < bound => format!(", {}% of the bound", 100 * u128::from(peak) / u128::from(bound)),
        Some(_) if root.bytes.is_none() => ", with any frames of libraries between the program's own".to_owned(),
        Some(_) => ", which is above the bound; check what is assumed".to_owned(),
    };
    format!("{} down to the lowest traced frame{beside}", counted(peak, "byte"))
}

/// How a root stands with its `budget`.
pub fn budget(root: &Root, budget: u64) -> String {
    let margin = grouped(root.at_least.abs_diff(budget));
    let verdict = match root.verdict() {
        Some(true) if root.bytes.is_some() => format!("exceeded by {margin}"),
        Some(true) => format!("exceeded by at least {margin}"),
        Some(false) => format!("kept, with a margin of {margin}"),
        None if root.own_bytes.is_some() => format!("kept by own code, which leaves {margin} for libraries"),
        None => "not shown to be kept".to_owned(),
    };
    format!("{}, {verdict}", counted(budget, "byte"))
}

/// Why a root fails its budget, if it does.
pub fn failure(program: &str, root: &Root) -> Option<String> {
    let (name, budget) = (short(&root.function), grouped(root.budget?));
    if root.verdict() == Some(true) {
        return Some(format!(
            "{program}, {name} can use {} of stack, over its budget of {budget}",
            counted(root.at_least, "byte")
        ));
    }
    let gap = root.open().next().filter(|_| root.own_bytes.is_none())?;
    Some(format!(
        "{program}, {name} has no bound to hold against its budget of {budget}; close it with {}",
        option(gap)
    ))
}

/// What a root that keeps its budget leaves unproved, if it leaves anything.
pub fn caveat(program: &str, root: &Root) -> Option<String> {
    let left = root.budget?.checked_sub(root.at_least)?;
    let gap = root.open().next().filter(|_| root.own_bytes.is_some())?;
    Some(format!(
        "{program}, {} keeps its budget only if libraries take at most {}; count them with {}",
        short(&root.function),
        counted(left, "byte"),
        option(gap)
    ))
}

/// The word for a kind of gap, which is also the option that closes it.
pub fn gap_kind(kind: GapKind) -> &'static str {
    match kind {
        GapKind::Recursion => "recursion",
        GapKind::Dynamic => "dynamic",
        GapKind::Indirect => "indirect",
        GapKind::Library => "library",
    }
}

/// The option that would close `gap`.
pub fn option(gap: &Gap) -> String {
    let (names, value) = match gap.kind {
        GapKind::Recursion => (gap.function.as_str(), "DEPTH"),
        GapKind::Dynamic => (gap.function.as_str(), "SIZE"),
        GapKind::Indirect => (gap.function.as_str(), "TARGETS"),
        GapKind::Library => ("*", "SIZE"),
    };
    format!("--{} '{}={value}'", gap_kind(gap.kind), names.replace('\'', r"'\''"))
}

/// What gaps of a kind are.
pub fn gap_heading(kind: GapKind) -> &'static str {
    match kind {
        GapKind::Recursion => "recursion",
        GapKind::Dynamic => "dynamic frames, as with alloca",
        GapKind::Indirect => "indirect calls",
        GapKind::Library => "library calls",
    }
}

/// A frame of a path.
pub fn frame(frame: &PathFrame) -> String {
    let remark = match (frame.times, frame.bytes) {
        (2.., bytes) => format!(" × {}, {} each", grouped(frame.times), grouped(bytes)),
        (_, 0) if frame.is_library => " (a library's, not counted)".to_owned(),
        _ if frame.is_library => " (a library's, as assumed)".to_owned(),
        (_, 0) => " (makes a tail call)".to_owned(),
        _ => String::new(),
    };
    short(&frame.function) + &remark + if frame.is_indirect { " (by pointer)" } else { "" }
}

/// A gap in the program's own code, open or closed.
pub fn gap(gap: &Gap) -> String {
    let name = short(&gap.function);
    match (gap.kind, gap.closure) {
        (GapKind::Recursion, None) => gap.turn.as_ref().map_or(name, turn),
        (GapKind::Dynamic, None) => format!("{name} sizes its frame at run time, or switches stacks"),
        (_, None) if gap.doubt == Some(Doubt::MayRecurse) => format!("{name} calls a pointer that may lead back to it"),
        (_, None) => format!("{name} calls a pointer that may lead to unknown code"),
        (_, Some(Closure::Depth(depth))) => format!("{name} is at most {} deep", grouped(depth)),
        (GapKind::Dynamic, Some(Closure::Bytes(bytes))) => {
            format!("{name} allocates at most {}", counted(bytes, "byte"))
        }
        (_, Some(Closure::Bytes(bytes))) => {
            format!("what {name} calls through pointers takes {}", counted(bytes, "byte"))
        }
        (_, Some(Closure::Functions)) => format!("the pointers of {name} lead only to the functions given"),
        (_, Some(Closure::Recording)) => format!("the pointers of {name} lead only where they did in this run"),
    }
}

fn turn(turn: &Turn) -> String {
    let mut names: Vec<_> = turn.cycle.iter().take(MAX_CYCLE).map(|name| short(name)).collect();
    if let more @ 1.. = turn.length() - names.len() {
        names.push(format!("{} more", grouped(more as u64)));
    }
    let doubt = if turn.is_certain { "" } else { ", if a pointer leads there" };
    format!("[ {} ], {} a turn{doubt}", names.join(" > "), counted(turn.bytes, "byte"))
}

/// A function to shrink, with its largest variable and the path that would take over.
pub fn saving(saving: &Saving) -> String {
    let variable = saving.variable.as_ref().map(|variable| format!(": {variable}")).unwrap_or_default();
    let rival = saving.rival.as_ref().map(|rival| format!("; then {} is deepest", short(rival))).unwrap_or_default();
    format!("{}{variable}{rival}", short(&saving.function))
}
