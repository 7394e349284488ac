//! What the table of `compare` says, cell by cell.

use super::{
    events,
    log_end::LogEnd,
    words::{counted, grouped},
};
use crate::{
    analysis::compare::{CallStatus, Column, Comparison, Compiled, Line, Versions},
    run::{Status, signal_name},
};

const MAX_FUNCTIONS: usize = 8;
const MAX_VARIABLES: usize = 8;

/// How a cell stands out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    /// A plain call.
    Call,
    /// What an optimiser has made of one.
    Changed,
    /// Nothing, or nothing known.
    Absent,
    /// A crash, or builds that disagree.
    Alarm,
}

pub type Cell = (Tone, String);

/// A heading, and a cell for each build or for none.
pub struct Row {
    pub heading: Cell,
    pub cells: Vec<Cell>,
}

fn plain(text: impl Into<String>) -> Cell {
    (Tone::Plain, text.into())
}

fn row(heading: &str, cells: impl IntoIterator<Item = Cell>) -> Row {
    Row { heading: plain(heading), cells: cells.into_iter().collect() }
}

/// The name if the builds' names differ, then the compiler, then a row for each flag.
pub fn headings(columns: &[Column<'_>]) -> Vec<Row> {
    let is_one = columns.iter().all(|column| column.about.name == columns[0].about.name);
    let parts = columns.iter().map(|column| {
        let build = column.about.build.as_deref().unwrap_or_default().replace(" -", "\n-");
        Vec::from_iter(
            (!is_one).then_some(column.about.name.as_str()).into_iter().chain(build.lines()).map(str::to_owned),
        )
    });
    let parts: Vec<_> = parts.collect();
    // A flag after the level that every build has tells none of them apart.
    let is_news = |&(index, part): &(usize, &String)| index < 2 || parts.iter().any(|other| !other.contains(part));
    let parts: Vec<Vec<_>> = parts
        .iter()
        .map(|own| own.iter().enumerate().filter(is_news).map(|(_, part)| part.clone()).collect())
        .collect();
    (0..parts.iter().map(Vec::len).max().unwrap_or(0).max(1))
        .map(|index| Row {
            heading: (Tone::Heading, if is_one && index == 0 { columns[0].about.name.clone() } else { String::new() }),
            cells: parts.iter().map(|part| (Tone::Heading, part.get(index).cloned().unwrap_or_default())).collect(),
        })
        .collect()
}

fn fate(fate: CallStatus) -> Cell {
    match fate {
        CallStatus::Call => (Tone::Call, "call".to_owned()),
        CallStatus::Unknown => (Tone::Absent, "?".to_owned()),
        CallStatus::NoCall => (Tone::Absent, "no call".to_owned()),
        _ => (Tone::Changed, fate.name().replace('_', " ")),
    }
}

/// What each build has made of an activation.
pub fn fates(line: &Line<'_>) -> Vec<Cell> {
    let results = line.results.iter().flatten().map(Option::as_ref).chain(std::iter::repeat(None));
    let cell = |(&each, result): (&CallStatus, Option<&String>)| {
        result.map_or(fate(each), |result| (Tone::Alarm, format!("{} = {result}", fate(each).1)))
    };
    line.fates.iter().zip(results).map(cell).collect()
}

/// The rows for each run as a whole.
pub fn totals(columns: &[Column<'_>]) -> Vec<Row> {
    let number =
        |heading, of: fn(&Column<'_>) -> u64| row(heading, columns.iter().map(|column| plain(grouped(of(column)))));
    let ending = |column: &Column<'_>| match column.status {
        Some(Status::Signal(signal)) => (Tone::Alarm, signal_name(signal)),
        Some(Status::Stopped) => plain("stopped"),
        status => plain(status.map_or("?".to_owned(), events::status)),
    };
    let mut rows = vec![
        number("calls", |column| column.calls),
        number("greatest depth", |column| column.max_depth as u64),
        number("peak bytes", |column| column.peak_bytes),
    ];
    if columns.iter().any(|column| column.status != Some(Status::Code(0))) {
        rows.push(row("ends with", columns.iter().map(ending)));
    }
    if columns.iter().any(|column| column.same_output == Some(false)) {
        let output = |column: &Column<'_>| {
            if column.same_output == Some(true) { plain("as first") } else { (Tone::Alarm, "differs".to_owned()) }
        };
        rows.push(row("output", columns.iter().map(output)));
    }
    rows
}

fn function(versions: &Versions<'_>) -> Vec<Row> {
    let each = |heading: &str, cell: &dyn Fn(&Compiled) -> Cell| {
        row(&format!("  {heading}"), versions.builds.iter().map(|build| build.as_ref().map_or(plain(""), cell)))
    };
    let calls = versions.builds.iter().zip(&versions.inlined).map(|(build, &inlined)| match build {
        Some(compiled) => plain(format!("× {}", grouped(compiled.calls))),
        None => fate(if inlined { CallStatus::Inlined } else { CallStatus::NoCall }),
    });
    let mut rows = vec![Row { heading: (Tone::Heading, versions.name.to_owned()), cells: calls.collect() }];
    if versions.builds.iter().zip(&versions.inlined).any(|(build, &inlined)| build.is_some() && inlined) {
        rows.push(row(
            "  also inlined",
            versions.builds.iter().zip(&versions.inlined).map(|(build, &inlined)| {
                plain(match (build, inlined) {
                    (None, _) => "",
                    (_, true) => "yes",
                    _ => "no",
                })
            }),
        ));
    }
    rows.push(each("bytes per frame", &|compiled| plain(grouped(compiled.frame_bytes))));
    rows.push(each("rbp chain", &|compiled| plain(if compiled.rbp_chain { "yes" } else { "no" })));
    let mut names = Vec::new();
    for (name, _) in versions.builds.iter().flatten().flat_map(|compiled| &compiled.variables) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    for &name in names.iter().take(MAX_VARIABLES) {
        rows.push(each(&format!("where {name} is"), &|compiled| match compiled
            .variables
            .iter()
            .find(|(other, _)| other == name)
            .map(|(_, homes)| &homes[..])
        {
            None => (Tone::Absent, "no debug info".to_owned()),
            Some([]) => (Tone::Absent, "optimised out".to_owned()),
            Some([home]) => plain(home),
            Some([first, second]) => plain(format!("{first}, {second}")),
            Some([first, ..]) => plain(format!("{first}, …")),
        }));
    }
    if names.len() > MAX_VARIABLES {
        rows.push(row(&format!("  … {}", counted((names.len() - MAX_VARIABLES) as u64, "more variable")), []));
    }
    rows
}

/// The rows of each of the first functions.
pub fn functions(comparison: &Comparison<'_>) -> impl Iterator<Item = Vec<Row>> {
    comparison.functions.iter().take(MAX_FUNCTIONS).map(function)
}

/// What goes under the table, given where each build's write log ended.
pub fn footnotes(comparison: &Comparison<'_>, log_ends: &[Option<LogEnd>]) -> Vec<Cell> {
    let mut notes = Vec::new();
    if comparison.lines.iter().any(|line| line.fates.contains(&CallStatus::Unknown)) {
        notes.push((Tone::Absent, "? = too many calls to tell; a smaller input settles it".to_owned()));
    }
    if let more @ 1.. = comparison.functions.len().saturating_sub(MAX_FUNCTIONS) {
        notes
            .push((Tone::Absent, format!("… {}; see --only and --format json", counted(more as u64, "more function"))));
    }
    for (build, log_end) in (1..).zip(log_ends) {
        notes.extend(log_end.map(|log_end| (Tone::Changed, format!("Build {build}: {}", log_end.sentence()))));
    }
    notes
}
