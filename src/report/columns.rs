//! Text that is safe to print, measured in a terminal's columns.

use std::borrow::Cow;
use unicode_width::UnicodeWidthChar;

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

/// `text`, made printable and cut to at most `width` columns, with `…` if it was cut.
pub fn clipped(text: &str, width: usize) -> String {
    Measured::new(text).cut(width).text.into_owned()
}

/// Printable text, and how many columns it takes.
#[derive(Clone)]
pub struct Measured<'a> {
    pub text: Cow<'a, str>,
    pub width: usize,
}

impl<'a> Measured<'a> {
    /// Makes `text` printable, and measures it.
    pub fn new(text: impl Into<Cow<'a, str>>) -> Self {
        let text = text.into();
        let text = if let Cow::Owned(spelled) = printable(&text) { spelled.into() } else { text };
        Self { width: text.width(), text }
    }

    /// At most `width` columns of it, with `…` if that is not all.
    pub fn cut(&self, width: usize) -> Measured<'_> {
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
