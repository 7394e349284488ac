//! `compare`: a column for each build, with rows for the activations, the run and each function.

use super::{
    ALARM, CALL, FAINT, Look, NOTE, STRONG, Width, clipped, counted, grouped, padded, printable, tree::outline, wrapped,
};
use crate::{
    analysis::{
        compare::{CallStatus, Column, Comparison, Compiled, Versions},
        tree::Limits,
    },
    report::{events, log_end::LogEnd},
    run::{Status, signal_name},
};
use anstyle::Style;
use std::io::{self, Write};

const MAX_FUNCTIONS: usize = 8;
const MAX_VARIABLES: usize = 8;
/// The least room for the rows' headings, and the most for a cell.
const HEADING: usize = 24;
const CELL: usize = 16;

type Cell = (Style, String);

/// A heading, and a cell for each build or for none.
struct Row {
    heading: Cell,
    cells: Vec<Cell>,
}

fn plain(text: impl Into<String>) -> Cell {
    (Style::new(), text.into())
}

fn row(heading: &str, cells: impl IntoIterator<Item = Cell>) -> Row {
    Row { heading: plain(heading), cells: cells.into_iter().collect() }
}

/// The name if the builds' names differ, then the compiler, then a row for each flag.
fn headings(columns: &[Column<'_>]) -> Vec<Row> {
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
            heading: (STRONG, if is_one && index == 0 { columns[0].about.name.clone() } else { String::new() }),
            cells: parts.iter().map(|part| (STRONG, part.get(index).cloned().unwrap_or_default())).collect(),
        })
        .collect()
}

fn fate(fate: CallStatus) -> Cell {
    match fate {
        CallStatus::Call => (CALL, "call".to_owned()),
        CallStatus::Unknown => (FAINT, "?".to_owned()),
        CallStatus::NoCall => (FAINT, "no call".to_owned()),
        _ => (NOTE, fate.name().replace('_', " ")),
    }
}

fn activations(comparison: &Comparison<'_>) -> io::Result<Vec<Row>> {
    let lines = &comparison.lines;
    let under = |parent: Option<usize>, folded: bool| {
        (0..lines.len())
            .filter(|&index| lines[index].parent == parent)
            .map(Some)
            .chain(folded.then_some(None))
            .collect()
    };
    let (mut drawn, mut cells) = (Vec::new(), Vec::new());
    outline(&mut drawn, Look::default(), under(None, comparison.folded), |index: Option<usize>| {
        let Some(line) = index.map(|index| &lines[index]) else {
            cells.push(Vec::new());
            return ("…".to_owned(), Vec::new());
        };
        let results = line.results.iter().flatten().map(Option::as_ref).chain(std::iter::repeat(None));
        let cell = |(&each, result): (&CallStatus, Option<&String>)| {
            result.map_or(fate(each), |result| (ALARM, format!("{} = {result}", fate(each).1)))
        };
        cells.push(line.fates.iter().zip(results).map(cell).collect());
        let children: Vec<_> = under(index, line.folded);
        let label = printable(&line.node.label);
        if children == [None] { (format!("{label} …"), Vec::new()) } else { (label.into_owned(), children) }
    })?;
    Ok(String::from_utf8_lossy(&drawn).lines().zip(cells).map(|(heading, cells)| row(heading, cells)).collect())
}

fn totals(columns: &[Column<'_>]) -> Vec<Row> {
    let number =
        |heading, of: fn(&Column<'_>) -> u64| row(heading, columns.iter().map(|column| plain(grouped(of(column)))));
    let ending = |column: &Column<'_>| match column.status {
        Some(Status::Signal(signal)) => (ALARM, signal_name(signal)),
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
            if column.same_output == Some(true) { plain("as first") } else { (ALARM, "differs".to_owned()) }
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
    let mut rows = vec![Row { heading: (STRONG, versions.name.to_owned()), cells: calls.collect() }];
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
            None => (FAINT, "no DWARF".to_owned()),
            Some([]) => (FAINT, "optimised out".to_owned()),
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

/// How many activations stay readable beside so many columns.
pub fn limits(look: Look, columns: usize) -> Limits {
    // A level takes three columns, a label about ten and a cell about twelve.
    Limits { nodes: 24, depth: (look.width.saturating_sub(12 * columns + 10) / 3).max(5) }
}

/// Writes the table, in several parts if the builds do not fit side by side.
pub fn write(
    out: &mut impl Write,
    look: Look,
    comparison: &Comparison<'_>,
    log_ends: &[Option<LogEnd>],
) -> io::Result<()> {
    let (columns, functions) = (&comparison.columns, &comparison.functions);
    let mut sections = vec![headings(columns), activations(comparison)?, totals(columns)];
    sections.extend(functions.iter().take(MAX_FUNCTIONS).map(function));
    let rows = || sections.iter().flatten();
    let widths: Vec<_> = (0..columns.len())
        .map(|column| {
            rows().filter_map(|row| row.cells.get(column)).map(|(_, text)| text.width().min(CELL)).max().unwrap_or(0)
        })
        .collect();
    let longest = rows().map(|row| row.heading.1.width()).max().unwrap_or(0);
    let mut start = 0;
    while start < columns.len() {
        let used = |end: usize| widths[start..end].iter().map(|width| width + 2).sum::<usize>();
        let end = (start + 1..=columns.len())
            .take_while(|&end| longest.min(HEADING) + used(end) <= look.width)
            .last()
            .unwrap_or(start + 1);
        let room = longest.min(look.width - used(end));
        for (index, section) in sections.iter().enumerate() {
            write!(out, "{}", if start + index > 0 { "\n" } else { "" })?;
            for Row { heading, cells } in section {
                let cells = [(heading, &room)].into_iter().chain(cells.iter().zip(&widths).take(end).skip(start));
                let cell = |((style, text), &width): (&Cell, &usize)| {
                    let text = clipped(text, width);
                    format!("{}{}", look.paint(*style, &text), padded("", width + 2 - text.width()))
                };
                writeln!(out, "{}", cells.map(cell).collect::<String>().trim_end())?;
            }
        }
        start = end;
    }
    if comparison.lines.iter().any(|line| line.fates.contains(&CallStatus::Unknown)) {
        writeln!(out, "\n{}", look.paint(FAINT, "? = too many calls to tell; a smaller input settles it"))?;
    }
    if functions.len() > MAX_FUNCTIONS {
        let more = counted((functions.len() - MAX_FUNCTIONS) as u64, "more function");
        writeln!(out, "\n{}", look.paint(FAINT, format!("… {more}; see --only and --format json")))?;
    }
    for (column, log_end) in (1..).zip(log_ends).filter_map(|(column, log_end)| Some((column, (*log_end)?))) {
        let text = format!("Build {column}: {}", log_end.sentence());
        writeln!(out, "\n{}", look.paint(NOTE, wrapped("", &text, look.width)))?;
    }
    Ok(())
}
