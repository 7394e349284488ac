//! Frames as tables and a tree as a list, in the Markdown that GitHub and Pandoc read.

use super::captioned::Captioned;
use crate::report::{
    card::OffStack,
    columns::printable,
    sheet::{Block, Row},
    tree::{Kind, Outline},
    wording::BLANK,
};
use std::io::{self, Write};

/// Text that Markdown shows as it is.
fn escaped(text: &str) -> String {
    let escape = |c: char| r"\`*_[]<>|&~$#@^{}".contains(c).then_some('\\').into_iter().chain([c]);
    printable(text).chars().flat_map(escape).collect()
}

/// Text in a monospace font.
fn code(text: &str) -> String {
    // Readers differ on a bar inside a table's code.
    if text.is_empty() || text.contains(['`', '|']) { escaped(text) } else { format!("`{}`", printable(text)) }
}

fn write_row(out: &mut impl Write, cells: &[String]) -> io::Result<()> {
    writeln!(out, "| {} |", cells.join(" | "))
}

fn cells(row: &Row) -> [String; 6] {
    let address = code(&row.address) + if row.marked { r"\*" } else { "" };
    let value = if row.value == BLANK { String::new() } else { code(&row.value) };
    let meaning = [escaped(&row.meaning)].into_iter().chain(row.raw(16).map(|bytes| code(&bytes)));
    let pointer = if row.registers.is_empty() { String::new() } else { format!("← {}", row.registers) };
    [address, code(&row.offset), row.size.clone(), value, Vec::from_iter(meaning).join(" "), pointer]
}

/// `place` heads the column of offsets or of names.
fn write_block(out: &mut impl Write, place: &str, Block { title, size, rows, notes, .. }: &Block) -> io::Result<()> {
    writeln!(out, "\n**{}**{}{size}", escaped(title.trim()), if size.is_empty() { "" } else { ", " })?;
    if !rows.is_empty() || !notes.variables.is_empty() {
        writeln!(out, "\n| addr | {place} | size | value | meaning | |\n|---|---|--:|------|----------|---|")?;
    }
    rows.iter().try_for_each(|row| write_row(out, &cells(row)))?;
    for OffStack { place, value, meaning } in &notes.variables {
        write_row(out, &[escaped(place), String::new(), String::new(), code(value), escaped(meaning), String::new()])?;
    }
    notes.remarks.iter().try_for_each(|remark| writeln!(out, "\n{}", escaped(remark)))?;
    if let [heading, fields @ ..] = &notes.record[..] {
        writeln!(out, "\n| {} |\n|---|---|---|", heading.each_ref().map(|cell| escaped(cell)).join(" | "))?;
        fields.iter().try_for_each(|field| write_row(out, &field.each_ref().map(|cell| escaped(cell))))?;
    }
    Ok(())
}

/// Writes a table for each frame, for the statics and for the heap.
pub fn write_frames(
    out: &mut impl Write,
    Captioned { moment, origin, sheet, log_end, .. }: &Captioned,
) -> io::Result<()> {
    writeln!(out, "{}\n\n{}", escaped(moment), escaped(origin))?;
    sheet.blocks.iter().try_for_each(|block| write_block(out, "offset", block))?;
    sheet.objects.iter().try_for_each(|block| write_block(out, "name", block))?;
    let footnotes = sheet.footnotes.iter().map(|(lead, text)| format!("{lead}{text}"));
    let mut notes = sheet.warning.iter().cloned().chain(footnotes).chain(log_end.map(|log_end| log_end.sentence()));
    notes.try_for_each(|note| write_paragraph(out, &note))
}

/// Writes `text` after an empty line.
fn write_paragraph(out: &mut impl Write, text: &str) -> io::Result<()> {
    writeln!(out, "\n{}", escaped(text))
}

/// Writes an item for each entry, under its parent's.
pub fn write_tree(out: &mut impl Write, outline: &Outline) -> io::Result<()> {
    let mut pending: Vec<_> = outline.roots.iter().rev().map(|&root| (root, 0)).collect();
    while let Some((index, depth)) = pending.pop() {
        let entry = &outline.entries[index];
        let label = match entry.kind {
            Kind::Call | Kind::Unwound => code(&entry.label),
            Kind::Fold => escaped(&entry.label),
            Kind::Heading => format!("**{}**", escaped(&entry.label)),
        };
        let remarks = entry.ending.iter().chain(&entry.origin).map(|remark| format!("*({})*", escaped(remark)));
        let parts = [label].into_iter().chain(entry.value.as_deref().map(code)).chain(remarks);
        writeln!(out, "{}- {}", "  ".repeat(depth), Vec::from_iter(parts).join(" "))?;
        pending.extend(entry.children.iter().rev().map(|&child| (child, depth + 1)));
    }
    outline.log_end.iter().try_for_each(|log_end| write_paragraph(out, &log_end.sentence()))
}
