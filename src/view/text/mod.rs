//! Text for a terminal or a handout.

pub mod compare;
pub mod damage;
pub mod depth;
pub mod events;
pub mod frames;
pub mod laws;
pub mod opening;
pub mod outline;
pub mod show;
mod steps;
pub mod tree;

pub use crate::report::words::{counted, grouped};

use crate::{
    report::{log_end::LogEnd, words::respelled},
    run::About,
    value::{push_address, push_hex},
};
use anstyle::{AnsiColor, Style};
use std::{
    borrow::Cow,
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

/// How many columns printable text takes.
pub trait Width {
    /// The number of columns.
    fn width(&self) -> usize;
}

impl Width for str {
    fn width(&self) -> usize {
        // The full rules took a third of the time of a long `trace`.
        if self.is_ascii() { self.len() } else { unicode_width::UnicodeWidthStr::width(self) }
    }
}

/// `text` with its control characters spelled out, so that nothing from the program can drive the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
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

/// `text`, made printable and cut to at most `width` columns, with `…` if it was cut.
pub fn clipped(text: &str, width: usize) -> String {
    Measured::new(text).cut(width).text.into_owned()
}

/// Printable text, and how many columns it takes.
#[derive(Clone)]
struct Measured<'a> {
    text: Cow<'a, str>,
    width: usize,
}

impl<'a> Measured<'a> {
    fn new(text: impl Into<Cow<'a, str>>) -> Self {
        let text = text.into();
        let text = if let Cow::Owned(spelled) = printable(&text) { spelled.into() } else { text };
        Self { width: text.width(), text }
    }

    /// At most `width` columns of it, with `…` if that is not all.
    fn cut(&self, width: usize) -> Measured<'_> {
        if self.width <= width {
            return Measured { text: Cow::Borrowed(&self.text), ..*self };
        }
        let mut used = 1;
        let is_over = |c: char| {
            used += c.width().unwrap_or(0);
            used > width
        };
        let kept = &self.text[..self.text.find(is_over).unwrap_or(self.text.len())];
        Measured { text: [kept, "…"].concat().into(), width: kept.width() + 1 }
    }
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
        lines.last_mut().filter(|_| c != '\n').into_iter().for_each(|line| line.push(c));
        used += columns;
    }
    lines
}

/// Such as `fib.c · gcc 12.2 -O0`.
pub fn title(about: &About) -> String {
    printable(&[Some(&about.name), about.build.as_ref()].into_iter().flatten().cloned().collect::<Vec<_>>().join(" · "))
        .into_owned()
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

/// Spells stack addresses by their last digits, where they share the rest with one address that a heading gives.
#[derive(Clone, Copy, Debug)]
pub struct ShortAddresses {
    prefix: u64,
    digits: usize,
}

impl ShortAddresses {
    /// The shortest spelling, of four digits or more, that tells apart all addresses from `low` to `high`.
    pub fn between(low: u64, high: u64) -> Self {
        let digits = (64 - (low ^ high).leading_zeros()).div_ceil(4).clamp(4, 15) as usize;
        Self { prefix: high >> (4 * digits), digits }
    }

    /// How many columns a short address takes.
    pub fn width(self) -> usize {
        self.digits
    }

    /// The short spelling, or the full one with `0x` for an address elsewhere.
    pub fn spell(self, address: u64) -> String {
        let mut text = String::with_capacity(32);
        match address >> (4 * self.digits) == self.prefix {
            true => push_hex(&mut text, (address & ((1 << (4 * self.digits)) - 1)).into(), self.digits),
            false => push_address(&mut text, address.into()),
        }
        text
    }

    /// The spelling of a pointer that is high enough to be a stack address.
    pub fn of_stack(self, address: u64) -> Option<String> {
        (address > u32::MAX.into()).then(|| self.spell(address))
    }

    /// `text` with each stack address in it spelled short. Text that has a string in it is left alone.
    pub fn abridge(self, text: &str) -> String {
        if text.contains('"') {
            return text.to_owned();
        }
        respelled(text, |address| self.of_stack(address))
    }

    /// Such as `stack addresses start 0x7fffffff`.
    pub fn legend(self) -> String {
        format!("stack addresses start {:#x}", self.prefix)
    }
}
