//! `compare`: a column for each build, with rows for the activations, the run and each function.

use super::{ALARM, CALL, FAINT, Look, NOTE, STRONG, Width, clipped, padded, printable, tree::outline, wrapped};
use crate::{
    analysis::{compare::Comparison, tree::Limits},
    report::{
        compare::{Cell, Row, Tone, fates, footnotes, functions, headings, totals},
        log_end::LogEnd,
    },
};
use anstyle::Style;
use std::io::{self, Write};

/// The least room for the rows' headings, and the most for a cell.
const HEADING: usize = 24;
const CELL: usize = 16;

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Heading => STRONG,
        Tone::Call => CALL,
        Tone::Changed => NOTE,
        Tone::Absent => FAINT,
        Tone::Alarm => ALARM,
    }
}

/// A row for each activation, headed by its line of the outline.
fn activations(comparison: &Comparison<'_>) -> io::Result<Vec<Row>> {
    let lines = &comparison.lines;
    // Each line's children, and last the roots. None stands for those that are folded.
    let mut families = vec![Vec::new(); lines.len() + 1];
    lines.iter().enumerate().for_each(|(index, line)| families[line.parent.unwrap_or(lines.len())].push(Some(index)));
    for (family, is_folded) in families.iter_mut().zip(lines.iter().map(|line| line.folded).chain([comparison.folded]))
    {
        family.extend(is_folded.then_some(None));
    }
    let (mut drawn, mut cells) = (Vec::new(), Vec::new());
    outline(&mut drawn, Look::default(), families.pop().unwrap_or_default(), |index| {
        cells.push(index.map(|index| fates(&lines[index])).unwrap_or_default());
        let Some(index) = index else { return ("…".to_owned(), Vec::new()) };
        let (label, children) = (printable(&lines[index].node.label), std::mem::take(&mut families[index]));
        if children == [None] { (format!("{label} …"), Vec::new()) } else { (label.into_owned(), children) }
    })?;
    let row = |(heading, cells): (&str, _)| Row { heading: (Tone::Plain, heading.to_owned()), cells };
    Ok(String::from_utf8_lossy(&drawn).lines().zip(cells).map(row).collect())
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
    let columns = &comparison.columns;
    let mut sections = vec![headings(columns), activations(comparison)?, totals(columns)];
    sections.extend(functions(comparison));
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
                let cell = |((tone, text), &width): (&Cell, &usize)| {
                    let text = clipped(text, width);
                    format!("{}{}", look.paint(style(*tone), &text), padded("", width + 2 - text.width()))
                };
                writeln!(out, "{}", cells.map(cell).collect::<String>().trim_end())?;
            }
        }
        start = end;
    }
    let mut notes = footnotes(comparison, log_ends).into_iter();
    notes.try_for_each(|(tone, text)| writeln!(out, "\n{}", look.paint(style(tone), wrapped("", &text, look.width))))
}
