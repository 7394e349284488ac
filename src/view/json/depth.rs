//! `depth --format json`.

use super::Address;
use crate::{
    analysis::depth::{
        Below, Cost, CrashSite, Culprit, Depth, Estimate, Fault, FrameClass, Local, Overflow, OwnLine, Part, PathFrame,
        Recursion, StackKind, ThreadGroup, ThreadLocals, ThreadUse,
    },
    analysis::gate::Growth,
    report::{crash, log_end::LogEnd},
    run::signal_name,
};
use serde_json::{Value, json};
use std::io::{self, Write};

/// Writes `{threads: [...], functions: [...]}`. `failure` says why the run proves no budget.
pub fn write(
    out: &mut impl Write,
    depth: &Depth,
    budget: Option<u64>,
    growth: Option<&Growth<'_>>,
    failure: Option<&str>,
    log_end: Option<LogEnd>,
) -> io::Result<()> {
    let threads: Vec<_> = depth.threads.iter().map(thread).collect();
    let functions = depth.functions.iter().map(|it| {
        json!({
            "name": it.name,
            "calls": it.calls,
            "frame_bytes": it.frame_bytes,
            "red_zone_bytes": it.red_zone_bytes,
            "most_alive": it.max_alive,
        })
    });
    let report = json!({
        "threads": threads, "groups": depth.groups().iter().map(group).collect::<Vec<_>>(),
        "functions": functions.collect::<Vec<_>>(), "budget_bytes": budget, "run_failure": failure,
        "growth": growth.map(self::growth),
        "log_ended": log_end.map(super::LogEnded::from),
    });
    serde_json::to_writer_pretty(&mut *out, &report)?;
    writeln!(out)
}

fn thread(it: &ThreadUse) -> Value {
    let (measured, at_most) = match it.below {
        Below::Measured(bytes) => (Some(bytes), Some(bytes)),
        Below::Between(seen, at_most) => ((seen > 0).then_some(seen), Some(at_most)),
        Below::Resident(_) | Below::Unknown => (None, None),
    };
    json!({
        "thread": it.thread,
        "name": it.name,
        "process": it.process,
        "executable": it.executable,
        "started_at": it.path.root(),
        "stack": stack_kind(it.stack),
        "stack_bytes": it.limit,
        "stack_top": Address(it.bounds.end),
        "peak_bytes": it.known_peak(),
        "traced_bytes": it.known_peak().and(Some(it.traced_bytes)),
        "library_bytes": measured,
        "library_bytes_at_most": at_most,
        "base_bytes": it.path.base_bytes,
        "environment_bytes": it.environment_bytes,
        "margin_bytes": it.margin(),
        "exact_bytes": it.exact_bytes(),
        "budget_bytes": it.budget,
        "over_budget": it.verdict(),
        "used_other_stacks": it.used_other_stacks,
        "other_stacks": it.other_stacks.iter().map(thread).collect::<Vec<_>>(),
        "max_depth": it.max_depth,
        "path": it.path.parts.iter().map(part).collect::<Vec<_>>(),
        "path_bytes": it.path.bytes(),
        "path_is_sampled": it.is_sampled,
        "own_line": it.path.own_line.as_ref().map(own_line),
        "thread_local": it.path.thread_locals.as_ref().map(thread_locals),
        "path_broken": it.path.broken.map(|why| why.to_string()),
        "overflow": it.overflow.as_ref().map(|found| overflow(it, found)),
        "crash": it.crash.as_ref().map(crash),
        "estimate": it.estimate.as_ref().map(estimate),
        "plot": it.plot,
    })
}

fn growth(growth: &Growth<'_>) -> Value {
    let threads = growth.threads.iter().map(|it| {
        json!({
            "thread": it.thread.thread,
            "before_bytes": it.before,
            "after_bytes": it.thread.exact_bytes(),
            "over_limit": it.is_excessive,
        })
    });
    let functions = growth.frames.iter().map(|it| {
        json!({
            "name": it.function,
            "before_bytes": it.before.map(|frames| frames.bytes),
            "after_bytes": it.after.bytes,
            "before_alive": it.before.map(|frames| frames.alive),
            "after_alive": it.after.alive,
        })
    });
    json!({"threads": Vec::from_iter(threads), "functions": Vec::from_iter(functions)})
}

fn overflow(thread: &ThreadUse, it: &Overflow) -> Value {
    let no_cycle =
        |costs: &[Cost]| json!({"cycle": [], "repeats": 0, "bytes_per_repeat": 0, "costs": self::costs(costs)});
    let (cause, mut value) = match &it.culprit {
        Culprit::Recursion => ("recursion", thread.path.recursion().map_or_else(|| no_cycle(&[]), recursion)),
        Culprit::Frame(cost) => ("frame", no_cycle(std::slice::from_ref(cost))),
        Culprit::ThreadLocal(_) => ("thread_local", no_cycle(&[])),
        Culprit::Chain(costs) => ("chain", no_cycle(costs)),
        Culprit::Untraced(_) => ("untraced", no_cycle(&[])),
        Culprit::Unknown => ("unknown", no_cycle(&[])),
    };
    value["cause"] = cause.into();
    value["fault"] = it.fault.as_ref().map(fault).into();
    value["own_stack"] = (thread.stack == StackKind::Own).into();
    value
}

fn estimate(it: &Estimate) -> Value {
    json!({
        "cycle": cycle(&it.recursion),
        "bytes_per_repeat": it.recursion.bytes_per_repeat,
        "overflow_repeats": it.overflow_turn,
        "overflow_depth": it.overflow_depth,
        "safe_repeats": it.safe_turns,
    })
}

fn crash(it: &CrashSite) -> Value {
    let mut value = fault(&it.fault);
    value["cause"] = crash::kind(&it.account.cause).into();
    value["message"] = crash::message(&it.account).into();
    value["path"] = it.path.parts.iter().map(part).collect();
    value
}

fn fault(it: &Fault) -> Value {
    json!({
        "signal": signal_name(it.signal),
        "address": it.address.map(Address),
        "function": it.function,
        "line": it.line.as_ref().map(ToString::to_string),
        "bad_call": it.is_bad_call,
        "own_line": it.own_line.as_ref().map(own_line),
        "handled": it.handled,
    })
}

fn part(part: &Part) -> Value {
    match part {
        Part::Frame(frame) => path_frame(frame),
        Part::Recursion(it) => recursion(it),
        Part::Omitted { frames, bytes } => json!({"kind": "omitted", "frames": frames, "bytes": bytes}),
    }
}

fn path_frame(it: &PathFrame) -> Value {
    let kind = match it.class {
        FrameClass::Function => "frame",
        FrameClass::Untraced => "untraced",
        FrameClass::Signal => "signal_frame",
        FrameClass::RedZone => "red_zone",
    };
    let line = it.line.as_ref().map(ToString::to_string);
    json!({
        "kind": kind, "function": it.function, "call": it.label, "bytes": it.bytes, "line": line,
        "file_address": it.address.map(|address| Address(address.0)), "inlined": it.inlined,
    })
}

fn cycle(recursion: &Recursion) -> Vec<&str> {
    recursion.turn.iter().map(|frame| frame.function.as_str()).collect()
}

fn recursion(it: &Recursion) -> Value {
    json!({
        "kind": "recursion",
        "cycle": cycle(it),
        "repeats": it.repeats,
        "bytes_per_repeat": it.bytes_per_repeat,
        "steady": it.steady,
        "routes": it.shapes,
        "bytes": it.bytes,
        "bytes_before": it.bytes_before,
        "began_in": it.caller.as_ref().map(path_frame),
        "own_line": it.own_line.as_ref().map(own_line),
        "first": it.first.label,
        "last": it.last.label,
        "turn": it.turn.iter().map(path_frame).collect::<Vec<_>>(),
        "costs": costs(&it.costs),
        "noinline": it.hoisting.as_ref().map(|it| json!({"functions": it.functions, "saves_bytes": it.bytes})),
    })
}

fn costs(costs: &[Cost]) -> Vec<Value> {
    let cost = |it: &Cost| json!({"function": it.function, "bytes": it.bytes, "variables": variables(&it.locals)});
    costs.iter().map(cost).collect()
}

fn variables(locals: &[Local]) -> Vec<Value> {
    let variable = |it: &Local| {
        json!({
            "declaration": it.declaration,
            "bytes": it.bytes,
            "line": it.line.as_ref().map(ToString::to_string),
            "inlined_from": it.inlined_from,
            "awaited": it.is_awaited,
        })
    };
    locals.iter().map(variable).collect()
}

fn thread_locals(it: &ThreadLocals) -> Value {
    json!({"bytes": it.bytes, "variables": variables(&it.variables)})
}

fn own_line(it: &OwnLine) -> Value {
    json!({"function": it.function, "line": it.line.to_string()})
}

fn stack_kind(kind: StackKind) -> &'static str {
    match kind {
        StackKind::Own => "own",
        StackKind::Signal => "signal",
        StackKind::Coroutine => "coroutine",
        StackKind::Mapped => "mapped",
        StackKind::Unknown => "unknown",
    }
}

fn group(it: &ThreadGroup) -> Value {
    json!({
        "name": it.name,
        "started_at": it.started_at,
        "count": it.count,
        "max_peak_bytes": it.max_peak,
        "stack_bytes": it.limit,
        "suggested_bytes": it.suggested_bytes,
    })
}
