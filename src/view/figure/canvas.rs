//! A drawing in one monospace font, which grows to hold whatever is put on it.

use crate::{
    report::{log_end::LogEnd, wording::SHORT_BLANK},
    view::text::{Width, lines, printable},
};

/// The height of a line of text.
pub const LINE: i64 = 20;
/// How far under the top of its line text stands.
pub const BASELINE: i64 = 15;
/// How much taller a line is made if a student is to write in it.
pub const HANDWRITING: i64 = 12;
pub const MARGIN: i64 = 16;
/// The lengths of a dash and of a gap.
pub const DASHES: [f32; 2] = [5.0, 3.0];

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
    pub fn colour(self) -> &'static str {
        let (Self::Thin(colour) | Self::Thick(colour) | Self::Dashed(colour)) = self;
        colour
    }

    pub fn width(self) -> f32 {
        match self {
            Self::Thin(_) => 1.0,
            Self::Thick(_) => 2.0,
            Self::Dashed(_) => 1.5,
        }
    }
}

/// The red, green and blue of a colour, unless it is `none`.
pub fn rgb(colour: &str) -> Option<[u8; 3]> {
    let [_, parts @ ..] = u32::from_str_radix(colour.strip_prefix('#')?, 16).ok()?.to_be_bytes();
    Some(parts)
}

pub type Point = (i64, i64);

/// One thing on a canvas. Text and rectangles are placed by their top left corners.
pub enum Shape {
    Text(Point, Pen, String),
    /// With its size and its fill.
    Rectangle(Point, (i64, i64), &'static str, Stroke),
    Line(Vec<Point>, Stroke),
    Polygon(Vec<Point>, &'static str),
}

/// A shape as a path of straight lines.
#[derive(Default)]
pub struct Outline {
    pub points: Vec<Point>,
    pub is_closed: bool,
    pub fill: Option<&'static str>,
    pub stroke: Option<Stroke>,
}

impl Shape {
    fn lowered(mut self, drop: i64) -> Self {
        let points = match &mut self {
            Self::Text(corner, ..) | Self::Rectangle(corner, ..) => std::slice::from_mut(corner),
            Self::Line(points, _) | Self::Polygon(points, _) => points,
        };
        points.iter_mut().for_each(|(_, y)| *y += drop);
        self
    }

    /// Text has none.
    pub fn outline(&self) -> Outline {
        let (points, fill, stroke) = match *self {
            Self::Text(..) => return Outline::default(),
            Self::Rectangle((x, y), (width, height), fill, stroke) => {
                (vec![(x, y), (x + width, y), (x + width, y + height), (x, y + height)], Some(fill), Some(stroke))
            }
            Self::Line(ref points, stroke) => (points.clone(), None, Some(stroke)),
            Self::Polygon(ref points, fill) => (points.clone(), Some(fill), None),
        };
        Outline { points, is_closed: fill.is_some(), fill, stroke }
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

/// Its coordinates start at 0, at the top left.
#[derive(Default)]
pub struct Canvas {
    /// What a screen reader says.
    pub title: String,
    pub(super) shapes: Vec<Shape>,
    pub right: i64,
    pub bottom: i64,
}

impl Canvas {
    /// A report in text, as a terminal would show it.
    pub fn of_lines(lines: &[String]) -> Self {
        /// At this distance the font's rules join up.
        const SPACING: i64 = 17;
        let mut canvas = Self { title: lines.first().cloned().unwrap_or_default(), ..Self::default() };
        let mut y = 0;
        for line in lines {
            let joins_rules = line.trim_start().starts_with(['├', '└', '│']);
            if y > 0 && line.contains(SHORT_BLANK) && !joins_rules {
                y += HANDWRITING;
            }
            canvas.text((0, y), PLAIN, line);
            y += SPACING;
        }
        canvas
    }

    /// The same drawing, below these lines of text.
    pub fn under(self, lines: &[String]) -> Self {
        if lines.is_empty() {
            return self;
        }
        let above = Self::of_lines(lines);
        let (drop, mut shapes) = (above.bottom + LINE, above.shapes);
        shapes.extend(self.shapes.into_iter().map(|shape| shape.lowered(drop)));
        Self { title: self.title, shapes, right: self.right.max(above.right), bottom: self.bottom + drop }
    }

    /// Its width and its height, with the margins.
    pub fn size(&self) -> (i64, i64) {
        (self.right + 2 * MARGIN, self.bottom + 2 * MARGIN)
    }

    /// Adds a shape that reaches as far as `corners`.
    fn add(&mut self, corners: &[Point], shape: Shape) {
        for &(x, y) in corners {
            (self.right, self.bottom) = (self.right.max(x), self.bottom.max(y));
        }
        self.shapes.push(shape);
    }

    /// One line, whose top left corner is given.
    pub fn text(&mut self, (x, y): (i64, i64), pen: Pen, text: &str) {
        if !text.is_empty() {
            self.add(&[(x + width(text), y + LINE)], Shape::Text((x, y), pen, printable(text).into_owned()));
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

    pub fn rectangle(&mut self, (x, y): (i64, i64), (width, height): (i64, i64), fill: &'static str, stroke: Stroke) {
        self.add(&[(x + width, y + height)], Shape::Rectangle((x, y), (width, height), fill, stroke));
    }

    pub fn line(&mut self, points: &[(i64, i64)], stroke: Stroke) {
        self.add(points, Shape::Line(points.into(), stroke));
    }

    /// The head of a level arrow, which points right if `direction` is 1 and left if it is -1.
    pub fn arrowhead(&mut self, (x, y): (i64, i64), direction: i64, colour: &'static str) {
        let back = x - 9 * direction;
        let points = [(x, y), (back, y - 4), (back, y + 4)];
        self.add(&points, Shape::Polygon(points.into(), colour));
    }

    /// Says so in a paragraph, if the write log has ended early.
    pub fn log_end(&mut self, log_end: Option<LogEnd>, room: i64) {
        if let Some(log_end) = log_end {
            self.paragraph(Pen(RED, false), &log_end.sentence(), room);
        }
    }

    /// The finished figure.
    pub fn titled(self, title: String) -> Self {
        Self { title, ..self }
    }
}
