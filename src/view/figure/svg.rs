//! A canvas as SVG. It uses attributes and no style sheet, which is what slide programs understand best.

use super::canvas::{BASELINE, Canvas, DASHES, MARGIN, Pen, Point, Shape, Stroke, WHITE};
use crate::view::text::printable;
use std::io::{self, Write};

const FONT: &str = r#"font-family="'DejaVu Sans Mono', Menlo, Consolas, 'Liberation Mono', monospace" font-size="15""#;

fn escaped(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn attributes(stroke: Stroke) -> String {
    let dashes = format!(r#" stroke-dasharray="{} {}""#, DASHES[0], DASHES[1]);
    let (colour, width) = (stroke.colour(), stroke.width());
    match stroke {
        Stroke::Thin(_) => format!(r#"stroke="{colour}""#),
        Stroke::Thick(_) => format!(r#"stroke="{colour}" stroke-width="{width}""#),
        Stroke::Dashed(_) => format!(r#"stroke="{colour}" stroke-width="{width}"{dashes}"#),
    }
}

fn spelled(points: &[Point]) -> String {
    points.iter().map(|(x, y)| format!("{x},{y}")).collect::<Vec<_>>().join(" ")
}

fn element(shape: &Shape) -> String {
    match shape {
        Shape::Text((x, y), Pen(colour, bold), text) => {
            let (baseline, weight) = (y + BASELINE, if *bold { r#" font-weight="bold""# } else { "" });
            format!(
                r#"<text x="{x}" y="{baseline}" fill="{colour}"{weight} xml:space="preserve">{}</text>"#,
                escaped(text)
            )
        }
        Shape::Rectangle((x, y), (width, height), fill, stroke) => {
            format!(
                r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}" {}/>"#,
                attributes(*stroke)
            )
        }
        Shape::Line(points, stroke) => {
            let (points, stroke) = (spelled(points), attributes(*stroke));
            format!(r#"<polyline points="{points}" fill="none" stroke-linejoin="round" {stroke}/>"#)
        }
        Shape::Polygon(points, fill) => format!(r#"<polygon points="{}" fill="{fill}"/>"#, spelled(points)),
    }
}

/// Writes the file.
pub fn write(out: &mut impl Write, canvas: &Canvas) -> io::Result<()> {
    let (width, height) = canvas.size();
    let (size, view) =
        (format!(r#"width="{width}" height="{height}""#), format!("-{MARGIN} -{MARGIN} {width} {height}"));
    writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="{view}" role="img" {FONT}>"#)?;
    writeln!(out, "<title>{}</title>", escaped(&canvas.title))?;
    writeln!(out, r#"<rect x="-{MARGIN}" y="-{MARGIN}" {size} fill="{WHITE}"/>"#)?;
    canvas.shapes.iter().try_for_each(|shape| writeln!(out, "{}", element(shape)))?;
    writeln!(out, "</svg>")
}
