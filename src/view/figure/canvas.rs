//! An SVG drawing in one monospace font, which grows to hold whatever is put on it.
//!
//! It uses attributes and no style sheet, which is what slide programs understand best.

use crate::{
    report::log_end::LogEnd,
    view::text::{Width, lines, printable},
};
use std::io::{self, Write};

/// The height of a line of text.
pub const LINE: i64 = 20;
const MARGIN: i64 = 16;
const FONT: &str = r#"font-family="'DejaVu Sans Mono', Menlo, Consolas, 'Liberation Mono', monospace" font-size="15""#;

pub const INK: &str = "#1b1f27";
pub const GREY: &str = "#565d69";
pub const RULE: &str = "#c3c8d1";
pub const BLUE: &str = "#17489e";
pub const RED: &str = "#b3201b";
pub const WHITE: &str = "#ffffff";
pub const PALE_GREY: &str = "#eff0f3";
pub const PALE_BLUE: &str = "#dce8fb";
pub const PALE_RED: &str = "#fde3e0";

/// The colour of text, and whether it is bold.
#[derive(Clone, Copy)]
pub struct Pen(pub &'static str, pub bool);

pub const PLAIN: Pen = Pen(INK, false);
pub const BOLD: Pen = Pen(INK, true);
pub const FAINT: Pen = Pen(GREY, false);

/// The colour and the pattern of a line.
#[derive(Clone, Copy)]
pub enum Stroke {
    Thin(&'static str),
    Thick(&'static str),
    Dashed(&'static str),
}

impl Stroke {
    fn attributes(self) -> String {
        match self {
            Self::Thin(colour) => format!(r#"stroke="{colour}""#),
            Self::Thick(colour) => format!(r#"stroke="{colour}" stroke-width="2""#),
            Self::Dashed(colour) => format!(r#"stroke="{colour}" stroke-width="1.5" stroke-dasharray="5 3""#),
        }
    }
}

/// The room for so many columns. The widest of the fonts advances by 0.603 of its size.
pub const fn columns(count: usize) -> i64 {
    (count as i64 * 181 + 19) / 20
}

/// The room that a text takes.
pub fn width(text: &str) -> i64 {
    columns(printable(text).width())
}

/// The room that the longest of some texts takes.
pub fn widest(texts: impl IntoIterator<Item = impl AsRef<str>>) -> i64 {
    texts.into_iter().map(|text| width(text.as_ref())).max().unwrap_or(0)
}

fn escaped(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// Its coordinates start at 0, at the top left.
#[derive(Default)]
pub struct Canvas {
    elements: Vec<String>,
    pub right: i64,
    pub bottom: i64,
}

impl Canvas {
    fn add(&mut self, right: i64, bottom: i64, element: String) {
        (self.right, self.bottom) = (self.right.max(right), self.bottom.max(bottom));
        self.elements.push(element);
    }

    /// One line, whose top left corner is given.
    pub fn text(&mut self, (x, y): (i64, i64), Pen(colour, bold): Pen, text: &str) {
        if !text.is_empty() {
            let (baseline, weight) = (y + 15, if bold { r#" font-weight="bold""# } else { "" });
            let start = format!(r#"<text x="{x}" y="{baseline}" fill="{colour}"{weight} xml:space="preserve">"#);
            self.add(x + width(text), y + LINE, format!("{start}{}</text>", escaped(text)));
        }
    }

    /// One line, whose top right corner is given.
    pub fn text_before(&mut self, (x, y): (i64, i64), pen: Pen, text: &str) {
        self.text((x - width(text), y), pen, text);
    }

    /// Lines under each other.
    pub fn lines(&mut self, (x, y): (i64, i64), pen: Pen, lines: &[String]) {
        (0..).zip(lines).for_each(|(index, line)| self.text((x, y + index * LINE), pen, line));
    }

    /// Text under all that is there, in lines that fit `room`.
    pub fn paragraph(&mut self, pen: Pen, text: &str, room: i64) {
        self.lines((0, self.bottom), pen, &lines(text, (room * 100 / columns(100)) as usize));
    }

    pub fn rectangle(&mut self, (x, y): (i64, i64), (width, height): (i64, i64), fill: &str, stroke: Stroke) {
        let (place, stroke) = (format!(r#"x="{x}" y="{y}" width="{width}" height="{height}""#), stroke.attributes());
        self.add(x + width, y + height, format!(r#"<rect {place} fill="{fill}" {stroke}/>"#));
    }

    pub fn line(&mut self, points: &[(i64, i64)], stroke: Stroke) {
        self.shape("polyline", points, &format!(r#"fill="none" stroke-linejoin="round" {}"#, stroke.attributes()));
    }

    /// The head of a level arrow, which points right if `direction` is 1 and left if it is -1.
    pub fn arrowhead(&mut self, (x, y): (i64, i64), direction: i64, colour: &str) {
        let back = x - 9 * direction;
        self.shape("polygon", &[(x, y), (back, y - 4), (back, y + 4)], &format!(r#"fill="{colour}""#));
    }

    fn shape(&mut self, name: &str, points: &[(i64, i64)], attributes: &str) {
        let (right, bottom) = points.iter().fold((0, 0), |(right, bottom), &(x, y)| (x.max(right), y.max(bottom)));
        let points: Vec<_> = points.iter().map(|(x, y)| format!("{x},{y}")).collect();
        self.add(right, bottom, format!(r#"<{name} points="{}" {attributes}/>"#, points.join(" ")));
    }

    /// Says so in a paragraph, if the write log has ended early.
    pub fn log_end(&mut self, log_end: Option<LogEnd>, room: i64) {
        log_end.into_iter().for_each(|log_end| self.paragraph(Pen(RED, false), &log_end.sentence(), room));
    }

    /// Writes the file. A screen reader says its `title`.
    pub fn write(&self, out: &mut impl Write, title: &str) -> io::Result<()> {
        let (width, height) = (self.right + 2 * MARGIN, self.bottom + 2 * MARGIN);
        let (size, view) =
            (format!(r#"width="{width}" height="{height}""#), format!("-{MARGIN} -{MARGIN} {width} {height}"));
        writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="{view}" role="img" {FONT}>"#)?;
        writeln!(out, "<title>{}</title>", escaped(title))?;
        writeln!(out, r#"<rect x="-{MARGIN}" y="-{MARGIN}" {size} fill="{WHITE}"/>"#)?;
        self.elements.iter().try_for_each(|element| writeln!(out, "{element}"))?;
        writeln!(out, "</svg>")
    }
}
