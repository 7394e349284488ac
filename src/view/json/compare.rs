//! `compare`. Each array under a `builds` key has an entry for each build, in order.

use super::{LogEnded, Named, Valued};
use crate::{
    analysis::compare::{Comparison, Compiled},
    report::{events, log_end::LogEnd},
};
use serde_json::{Value, json};
use std::io::{self, Write};

fn compiled(function: &Compiled) -> Value {
    let variables = function.variables.iter().map(|(name, homes)| json!({"name": name, "homes": homes}));
    json!({
        "calls": function.calls, "frame_bytes": function.frame_bytes, "rbp_chain": function.rbp_chain,
        "variables": Value::from_iter(variables),
    })
}

/// Writes the whole report as one object.
pub fn write(out: &mut impl Write, comparison: &Comparison<'_>, log_ends: &[Option<LogEnd>]) -> io::Result<()> {
    let builds = comparison.columns.iter().zip(log_ends).map(|(column, log_end)| {
        json!({
            "name": column.about.name, "build": column.about.build, "ending": column.status.map(events::status),
            "calls": column.calls, "max_depth": column.max_depth, "peak_bytes": column.peak_bytes,
            "same_output": column.same_output, "log_ended": log_end.map(LogEnded::from),
        })
    });
    let activations = comparison.lines.iter().enumerate().map(|(index, line)| {
        let arguments = line.node.arguments.iter().map(|(name, value)| Named { name, value: Valued(Some(value)) });
        json!({
            "id": index + 1, "parent": line.parent.map(|parent| parent + 1), "function": line.node.function,
            "args": Vec::from_iter(arguments), "builds": Value::from_iter(line.fates.iter().map(|fate| fate.name())),
            "results": line.results, "folded": line.folded,
        })
    });
    let functions = comparison.functions.iter().map(|function| {
        let builds = function.builds.iter().map(|build| build.as_ref().map(compiled));
        json!({"name": function.name, "builds": Value::from_iter(builds), "inlined": function.inlined})
    });
    let report = json!({
        "builds": Value::from_iter(builds),
        "activations": Value::from_iter(activations),
        "functions": Value::from_iter(functions),
    });
    writeln!(out, "{report}")
}
