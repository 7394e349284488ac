//! A tree as a figure.

use super::{
    canvas::{
        BLUE, BOLD, Canvas, FAINT, GREY, INK, LINE, PALE_BLUE, PALE_GREY, PALE_RED, PLAIN, Pen, RED, Stroke, WHITE,
        widest, width,
    },
    tidy,
};
use crate::{
    report::{
        names::short,
        tree::{Entry, Kind, Outline},
    },
    run::About,
    view::text::{lines, title},
};

/// A wider figure has letters too small to read when it fills a slide.
const SLIDE: i64 = 1700;
const MAX_COLUMNS: usize = 26;
const PADDING: i64 = 5;
const LEVEL_GAP: i64 = 30;
/// Straight lines to more children would run into each other.
const MAX_STRAIGHT: usize = 3;

/// The lines in an entry's box.
pub(super) fn caption(entry: &Entry) -> Vec<(Pen, String)> {
    let broken = |pen, text: &str| lines(text, MAX_COLUMNS).into_iter().map(move |line| (pen, line));
    if entry.kind == Kind::Fold {
        return entry.label.split(", ").map(|part| (FAINT, part.to_owned())).collect();
    }
    let (name, arguments) = entry.label.split_at_checked(entry.name_length).unwrap_or((&entry.label, ""));
    let label = broken(if entry.kind == Kind::Heading { BOLD } else { PLAIN }, &(short(name) + arguments));
    let ending = if entry.kind == Kind::Unwound { Pen(RED, false) } else { FAINT };
    let rest = [(Pen(BLUE, true), &entry.value), (ending, &entry.ending), (FAINT, &entry.origin)];
    label.chain(rest.into_iter().filter_map(|(pen, text)| Some(broken(pen, text.as_ref()?))).flatten()).collect()
}

fn draw(outline: &Outline) -> Canvas {
    let captions: Vec<_> = outline.entries.iter().map(caption).collect();
    let widths: Vec<_> =
        captions.iter().map(|lines| (widest(lines.iter().map(|(_, line)| line)) / 2 + 2 * PADDING) * 2).collect();
    let middles = tidy::middles(outline, &widths);
    let height = |index: usize| captions[index].len() as i64 * LINE + 2 * PADDING;

    let (mut canvas, mut top, mut level) = (Canvas::default(), 0, outline.roots.clone());
    while let Some(tallest) = level.iter().map(|&index| height(index)).max() {
        let (floor, next_top) = (top + tallest, top + tallest + LEVEL_GAP);
        for &index in &level {
            let (entry, middle) = (&outline.entries[index], middles[index]);
            for &child in &entry.children {
                // Lines stay between the levels, where no box is.
                let bend = floor + LEVEL_GAP / 2;
                let mut points = vec![(middle, top + height(index)), (middle, floor)];
                if entry.children.len() > MAX_STRAIGHT {
                    points.extend([(middle, bend), (middles[child], bend)]);
                }
                points.push((middles[child], next_top));
                canvas.line(&points, Stroke::Thin(INK));
            }
            let (fill, stroke) = match entry.kind {
                Kind::Call => (PALE_BLUE, Stroke::Thin(INK)),
                Kind::Unwound => (PALE_RED, Stroke::Thick(RED)),
                Kind::Fold => (WHITE, Stroke::Dashed(GREY)),
                Kind::Heading => (PALE_GREY, Stroke::Thin(PALE_GREY)),
            };
            canvas.rectangle((middle - widths[index] / 2, top), (widths[index], height(index)), fill, stroke);
            for (row, (pen, line)) in (0..).zip(&captions[index]) {
                canvas.text((middle - width(line) / 2, top + PADDING + row * LINE), *pen, line);
            }
        }
        level = level.iter().flat_map(|&index| &outline.entries[index].children).copied().collect();
        top = next_top;
    }
    canvas
}

/// Whether the figure is narrow enough for a slide.
pub fn fits(outline: &Outline) -> bool {
    draw(outline).right <= SLIDE
}

/// The figure.
pub fn figure(about: &About, outline: &Outline) -> Canvas {
    let mut canvas = draw(outline);
    canvas.bottom += LINE;
    canvas.paragraph(FAINT, &title(about), canvas.right.max(SLIDE / 4));
    canvas.log_end(outline.log_end, canvas.right.max(SLIDE / 4));
    canvas.titled(format!("The calls of {}", about.name))
}
