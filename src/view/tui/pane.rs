//! A titled list of rows, of which only those in sight are made.

use crate::{
    report::timeline::Move,
    view::text::{clipped, printable},
};
use ratatui::prelude::*;
use std::ops::Range;
use unicode_width::UnicodeWidthChar;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dim();
pub const CHANGED: Style = Style::new().yellow().bold();
pub const ALARM: Style = Style::new().red().bold();

/// The colour of the activation at a depth. Red and yellow have other meanings.
pub fn hue(depth: u32) -> Style {
    Style::new().fg([Color::Magenta, Color::Cyan, Color::Green][depth as usize % 3])
}

/// Text that cannot drive the terminal.
pub fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(printable(text.as_ref()).into_owned(), style)
}

/// `line` with spaces for its tabs.
pub fn untabbed(line: &str, tab: usize) -> String {
    let mut used = 0;
    let expand = |c: char| {
        let columns = if c == '\t' { tab - used % tab } else { c.width().unwrap_or(0) };
        used += columns;
        if c == '\t' { " ".repeat(columns) } else { c.to_string() }
    };
    line.chars().map(expand).collect()
}

/// `line` in at most `width` columns, with `…` if it was cut.
pub fn fitted(mut line: Line<'static>, width: usize) -> Line<'static> {
    if line.width() > width {
        let mut room = width;
        for span in &mut line.spans {
            let is_whole = span.width() < room;
            if !is_whole {
                span.content = if room == 0 { String::new() } else { clipped(&format!("{span} "), room) }.into();
            }
            room = if is_whole { room - span.width() } else { 0 };
        }
    }
    line
}

/// `left`, and `right` at the end of `width` columns, with `filler` between them.
pub fn spread(left: Line<'static>, filler: Span<'static>, right: Span<'static>, width: usize) -> Line<'static> {
    let room = width.saturating_sub(right.width());
    let mut line = fitted(left, room);
    line.extend([span(filler.content.repeat(room.saturating_sub(line.width())), filler.style), right]);
    line
}

type ByRow<'a, T> = Box<dyn Fn(usize) -> T + 'a>;

/// A slot or a field that can be chosen.
#[derive(Clone)]
pub struct Choice {
    pub row: usize,
    pub bytes: Range<u64>,
    pub name: String,
}

pub struct Pane<'a> {
    pub title: String,
    pub length: usize,
    pub row: ByRow<'a, Line<'static>>,
    /// The rows to bring into sight, the one that matters most last.
    pub wanted: Vec<usize>,
    /// The rows that stay in sight for as long as those under them do.
    pub headings: Vec<usize>,
    /// The step that a row stands for.
    pub step_of: ByRow<'a, Option<Move>>,
    /// If it has any, the keys go through these instead of its rows.
    pub choices: Vec<Choice>,
}

impl<'a> Pane<'a> {
    pub fn new(
        title: impl Into<String>,
        length: usize,
        wanted: Vec<usize>,
        row: impl Fn(usize) -> Line<'static> + 'a,
    ) -> Self {
        Self {
            title: title.into(),
            length,
            row: Box::new(row),
            wanted,
            headings: Vec::new(),
            step_of: Box::new(|_| None),
            choices: Vec::new(),
        }
    }

    pub fn of_rows(title: impl Into<String>, rows: Vec<Line<'static>>, wanted: Vec<usize>) -> Self {
        Self::new(title, rows.len(), wanted, move |index| rows[index].clone())
    }

    /// A pane that says why it has nothing to show.
    pub fn empty(title: &str, why: &str, width: usize) -> Self {
        let rows = crate::view::text::lines(why, width).into_iter().map(|line| span(line, FAINT).into());
        Self::of_rows(title, rows.collect(), Vec::new())
    }

    /// Draws it, scrolled as little from the row `top` as will do.
    pub fn draw(&self, area: Rect, buffer: &mut Buffer, top: &mut usize, has_focus: bool, chosen: Option<usize>) {
        let (width, height) = (usize::from(area.width), usize::from(area.height).saturating_sub(1).max(1));
        let margin = ((height - 1) / 2).min(2);
        for &row in self.wanted.iter().chain(&chosen) {
            *top = (*top).clamp((row + margin + 1).saturating_sub(height), row.saturating_sub(margin));
        }
        *top = (*top).min(self.length.saturating_sub(height));
        let hidden = [(*top, '↑'), (self.length.saturating_sub(*top + height), '↓')];
        let hidden: String = hidden.iter().filter(|(rows, _)| *rows > 0).map(|(_, way)| format!(" {way}")).collect();
        let title = span(format!(" {} ", self.title), if has_focus { STRONG.reversed() } else { STRONG });
        let title = spread(Line::from(vec![span("─", FAINT), title]), span("─", FAINT), span(hidden, PLAIN), width);
        let heading = self.headings.iter().rfind(|&&heading| heading <= *top).unwrap_or(top);
        let rows = [*heading].into_iter().chain(*top + 1..).take_while(|&index| index < self.length).map(|index| {
            fitted((self.row)(index), width).patch_style(if chosen == Some(index) { PLAIN.reversed() } else { PLAIN })
        });
        area.rows().zip([title].into_iter().chain(rows)).for_each(|(area, line)| line.render(area, buffer));
    }
}
