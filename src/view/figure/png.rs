//! A canvas as PNG.

use super::{
    canvas::{BASELINE, Canvas, DASHES, MARGIN, Outline, Pen, Point, Shape, Stroke, rgb},
    font::{ADVANCE, Font, SIZE},
};
use rustc_hash::FxHashMap;
use std::io::{self, Write};
use tiny_skia::{Color, FillRule, LineJoin, Paint, Path, PathBuilder, Pixmap, StrokeDash, Transform};
use ttf_parser::{GlyphId, OutlineBuilder};

/// Pixels for each of the canvas's, which is sharp on a projector and in print.
const SCALE: f32 = 2.0;
/// A large figure is drawn smaller, to keep within these, down to a size at which its text can just be read.
const MAX_PIXELS: f32 = 64e6;
const MAX_SIDE: f32 = 32_000.0;
const MIN_SCALE: f32 = 0.5;

struct GlyphPath(PathBuilder);

impl OutlineBuilder for GlyphPath {
    fn move_to(&mut self, x: f32, y: f32) {
        self.0.move_to(x, y);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.0.line_to(x, y);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        self.0.quad_to(x1, y1, x, y);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        self.0.cubic_to(x1, y1, x2, y2, x, y);
    }

    fn close(&mut self) {
        self.0.close();
    }
}

fn paint(colour: &str) -> Option<Paint<'static>> {
    let ([red, green, blue], mut paint) = (rgb(colour)?, Paint::default());
    paint.set_color_rgba8(red, green, blue, u8::MAX);
    Some(paint)
}

struct Picture {
    pixels: Pixmap,
    /// From the canvas's coordinates.
    transform: Transform,
    fonts: [Font; 2],
    glyphs: FxHashMap<(bool, GlyphId), Option<Path>>,
}

impl Picture {
    fn text(&mut self, (x, y): Point, Pen(colour, bold): Pen, text: &str) {
        let (font, paint) = (&self.fonts[usize::from(bold)], paint(colour).unwrap_or_default());
        let scale = SIZE / f32::from(font.face.units_per_em());
        for glyph in font.glyphs(text) {
            let path = self.glyphs.entry((bold, glyph.id)).or_insert_with(|| {
                let mut path = GlyphPath(PathBuilder::new());
                font.face.outline_glyph(glyph.id, &mut path);
                path.0.finish()
            });
            let (left, baseline) = (x as f32 + glyph.column as f32 * ADVANCE * SIZE, (y + BASELINE) as f32);
            let place = self.transform.pre_translate(left, baseline).pre_scale(scale, -scale);
            if let Some(path) = &path {
                self.pixels.fill_path(path, &paint, FillRule::Winding, place, None);
            }
        }
    }

    fn outline(&mut self, Outline { points, is_closed, fill, stroke }: Outline) {
        let mut path = PathBuilder::new();
        for (x, y) in points {
            if path.is_empty() { path.move_to(x as f32, y as f32) } else { path.line_to(x as f32, y as f32) }
        }
        if is_closed {
            path.close();
        }
        let Some(path) = path.finish() else { return };
        if let Some(paint) = fill.and_then(paint) {
            self.pixels.fill_path(&path, &paint, FillRule::Winding, self.transform, None);
        }
        if let Some(stroke) = stroke {
            let dash = StrokeDash::new(DASHES.into(), 0.0).filter(|_| matches!(stroke, Stroke::Dashed(_)));
            let style =
                tiny_skia::Stroke { width: stroke.width(), dash, line_join: LineJoin::Round, ..Default::default() };
            self.pixels.stroke_path(&path, &paint(stroke.colour()).unwrap_or_default(), &style, self.transform, None);
        }
    }
}

fn scale(canvas: &Canvas) -> f32 {
    let (width, height) = (canvas.size().0 as f32, canvas.size().1 as f32);
    SCALE.min((MAX_PIXELS / (width * height)).sqrt()).min(MAX_SIDE / width.max(height))
}

/// Whether a picture can hold it, and still be read.
pub fn fits(canvas: &Canvas) -> bool {
    scale(canvas) >= MIN_SCALE
}

/// Writes the file.
pub fn write(out: &mut impl Write, canvas: &Canvas) -> io::Result<()> {
    let ((width, height), scale) = (canvas.size(), scale(canvas));
    let [width, height] = [width, height].map(|side| (side as f32 * scale).ceil() as u32);
    let mut pixels = Pixmap::new(width, height).ok_or(io::ErrorKind::OutOfMemory)?;
    pixels.fill(Color::WHITE);
    let transform = Transform::from_scale(scale, scale).pre_translate(MARGIN as f32, MARGIN as f32);
    let mut picture = Picture { pixels, transform, fonts: Font::both(), glyphs: FxHashMap::default() };
    for shape in &canvas.shapes {
        match shape {
            Shape::Text(at, pen, text) => picture.text(*at, *pen, text),
            _ => picture.outline(shape.outline()),
        }
    }
    out.write_all(&picture.pixels.encode_png()?)
}
