//! What has grown since the baseline.

use super::{MAX_ROWS, Page};
use crate::{
    analysis::gate::Growth,
    report::depth::gate::{frame_change, full_name, peak_change},
    view::text::{ALARM, Look, grouped, wrapped},
};
use anstyle::Style;
use std::io::{self, Write};

/// Goes on from the report of a run. `baseline` names the earlier one.
pub fn write_growth(out: &mut impl Write, look: Look, baseline: &str, growth: &Growth<'_>) -> io::Result<()> {
    let mut page = Page { out, look, title: None };
    page.section(&wrapped("", &format!("Peaks against {baseline}, without the environment"), look.width))?;
    for it in growth.threads.iter().take(MAX_ROWS) {
        let line = wrapped("  ", &format!("{}: {}", full_name(it.thread), peak_change(it)), look.width);
        writeln!(page.out, "{}", look.paint(if it.is_excessive { ALARM } else { Style::new() }, line))?;
    }
    page.more(growth.threads.len().saturating_sub(MAX_ROWS), "more thread")?;
    if growth.frames.is_empty() {
        return page.section("No frame grew");
    }
    page.section("What grew, the largest first")?;
    let rows =
        growth.frames.iter().take(MAX_ROWS).map(|it| vec![format!("+{}", grouped(it.added())), frame_change(it)]);
    let heading = vec!["bytes".to_owned(), "function and its frame".to_owned()];
    page.table(&Vec::from_iter([heading].into_iter().chain(rows)))?;
    page.more(growth.frames.len().saturating_sub(MAX_ROWS), "more function")
}
