//! Text for a terminal or a handout.

pub mod blocks;
pub mod compare;
pub mod damage;
pub mod events;
pub mod findings;
pub mod first_events;
pub mod frames;
pub mod laws;
pub mod marks;
pub mod register_table;
pub mod show;
mod steps;
pub mod tree;

pub use crate::report::{
    columns::{Width, clipped, printable},
    events::title,
    words::{counted, grouped},
};

use crate::{
    report::{addresses::ShortAddresses, log_end::LogEnd},
    run::About,
};
use anstyle::{AnsiColor, Style};
use std::{
    fmt,
    io::{self, Write},
};
use unicode_width::UnicodeWidthChar;

/// For headings and the things that a reader looks for first.
pub const STRONG: Style = Style::new().bold();
/// For what is only there for completeness.
pub const FAINT: Style = Style::new().dimmed();
/// For calls.
pub const CALL: Style = AnsiColor::Green.on_default();
/// For returns and results.
pub const RETURN: Style = AnsiColor::Blue.on_default();
/// For the program's output, and for markers.
pub const NOTE: Style = AnsiColor::Yellow.on_default();
/// For unwinds, signals and damage.
pub const ALARM: Style = AnsiColor::Red.on_default();

/// The page that text is written for.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    /// Use colour.
    pub colour: bool,
    /// Columns.
    pub width: usize,
}

impl Default for Look {
    fn default() -> Self {
        Self { colour: false, width: 80 }
    }
}

impl Look {
    /// `text` in `style`, if there is colour. Pad it first: escape codes have no width but do have length.
    pub fn paint(self, style: Style, text: impl fmt::Display) -> impl fmt::Display {
        let style = if self.colour { style } else { Style::new() };
        fmt::from_fn(move |f| write!(f, "{style}{text}{style:#}"))
    }

    /// Adds to `line` what [`Look::paint`] gives for `text` with `padding` spaces after it.
    fn push(self, line: &mut String, style: Style, text: &str, padding: usize) {
        let style = Some(style).filter(|_| self.colour);
        line.extend(style.map(|style| style.to_string()));
        line.push_str(text);
        push_spaces(line, padding);
        line.extend(style.map(|style| format!("{style:#}")));
    }
}

/// Adds `count` spaces.
fn push_spaces(line: &mut String, count: usize) {
    const SPACES: &str = "                                                                ";
    line.extend(std::iter::repeat_n(SPACES, count / SPACES.len()).chain([&SPACES[..count % SPACES.len()]]));
}

/// `text`, made printable and padded to at least `width` columns.
pub fn padded(text: &str, width: usize) -> String {
    let text = printable(text);
    let mut line = String::with_capacity(text.len() + width) + &text;
    push_spaces(&mut line, width.saturating_sub(text.width()));
    line
}

/// Printable `words` in lines of `width` columns. The first line starts with `lead`, and the others are indented as far.
fn flowed(lead: &str, words: impl IntoIterator<Item: AsRef<str>>, width: usize) -> String {
    let (mut lines, mut used) = (lead.to_owned(), 0);
    for word in words {
        let word = word.as_ref();
        if used > 0 && lead.width() + used + word.width() > width {
            lines.pop();
            lines.push('\n');
            push_spaces(&mut lines, lead.width());
            used = 0;
        }
        lines.extend([word, " "]);
        used += word.width() + 1;
    }
    lines.trim_end().to_owned()
}

/// `text`, made printable and broken at spaces to fit `width` columns, after `lead` or indented as far.
pub fn wrapped(lead: &str, text: &str, width: usize) -> String {
    flowed(lead, printable(text).split(' '), width)
}

/// The lines of [`wrapped`], with any word that is longer than `width` broken too.
pub fn lines(text: &str, width: usize) -> Vec<String> {
    let mut lines = vec![String::new()];
    let mut used = 0;
    for c in wrapped("", text, width).chars() {
        let columns = c.width().unwrap_or(0);
        if c == '\n' || used > 0 && used + columns > width {
            lines.push(String::new());
            used = 0;
        }
        if let Some(line) = lines.last_mut().filter(|_| c != '\n') {
            line.push(c);
        }
        used += columns;
    }
    lines
}

/// Says so after an empty line, if the write log has ended early.
pub fn write_log_end(out: &mut impl Write, look: Look, log_end: Option<LogEnd>) -> io::Result<()> {
    let Some(log_end) = log_end else { return Ok(()) };
    writeln!(out, "\n{}", look.paint(NOTE, wrapped("", &log_end.sentence(), look.width)))
}

/// The first line of a page that spells its addresses short.
pub fn heading(about: &About, addresses: ShortAddresses, look: Look) -> String {
    let (title, legend) = (title(about), addresses.legend());
    let gap = if title.width() + 3 + legend.len() <= look.width { " · " } else { "\n" };
    format!("{}{gap}{legend}", look.paint(STRONG, title))
}
