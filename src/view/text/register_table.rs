//! `trace --registers`: a row for each instruction, and a column for each register.

use super::{FAINT, Look, STRONG, Width, heading, printable};
use crate::{
    report::register_table::{CAPTION, Cells, LEADING},
    run::About,
};
use anstyle::Style;
use std::io::{self, Write};

/// Writes the table. With colour, a value that has just changed stands out.
pub fn write(out: &mut impl Write, look: Look, about: &About, cells: &Cells) -> io::Result<()> {
    let Cells { addresses, headings, rows } = cells;
    writeln!(out, "{}\n{CAPTION}\n", heading(about, *addresses, look))?;
    let widest = |column: usize| rows.iter().chain([headings]).map(|row| printable(&row[column]).width()).max();
    let widths: Vec<_> = (0..headings.len()).filter_map(widest).collect();
    let mut write_row = |row: &[String], style_of: &dyn Fn(usize) -> Style| {
        let mut line = String::new();
        for (column, (text, width)) in row.iter().map(|text| printable(text)).zip(&widths).enumerate() {
            let (spare, is_words) = (width - text.width(), (1..LEADING).contains(&column));
            super::push_spaces(&mut line, if column == 0 { 0 } else { 2 } + if is_words { 0 } else { spare });
            look.push(&mut line, style_of(column), &text, if is_words { spare } else { 0 });
        }
        writeln!(out, "{line}")
    };
    write_row(headings, &|_| FAINT)?;
    rows.iter().enumerate().try_for_each(|(index, row)| {
        let has_changed = |column: usize| column >= LEADING && index > 0 && rows[index - 1][column] != row[column];
        write_row(row, &|column| if has_changed(column) { STRONG } else { Style::new() })
    })
}
