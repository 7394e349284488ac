//! DejaVu Sans Mono, which is built in so that a PDF or a PNG looks the same everywhere.

use super::canvas::{Canvas, Shape};
use ttf_parser::{Face, GlyphId};
use unicode_width::UnicodeWidthChar;

/// In pixels.
pub const SIZE: f32 = 15.0;
/// The width of each glyph, as a share of the size.
pub const ADVANCE: f32 = 1233.0 / 2048.0;

pub struct Font {
    pub name: &'static str,
    pub file: &'static [u8],
    pub face: Face<'static>,
}

/// A character in its place.
pub struct Glyph {
    pub column: usize,
    pub character: char,
    /// 0, which is an empty box, if the font lacks the character.
    pub id: GlyphId,
}

impl Font {
    /// The regular and the bold one, to be indexed by whether text is bold.
    pub fn both() -> [Self; 2] {
        let files =
            [("DejaVuSansMono", dejavu::sans_mono::regular()), ("DejaVuSansMono-Bold", dejavu::sans_mono::bold())];
        files.map(|(name, file)| Self { name, file, face: Face::parse(file, 0).expect("the font is built in") })
    }

    pub fn glyphs(&self, text: &str) -> impl Iterator<Item = Glyph> {
        text.chars().scan(0, |used: &mut usize, character| {
            let width = character.width().unwrap_or(0);
            // An accent goes over the letter before it.
            let column = if width == 0 { used.saturating_sub(1) } else { *used };
            *used += width;
            Some(Glyph { column, character, id: self.face.glyph_index(character).unwrap_or_default() })
        })
    }
}

/// The first character on `canvas` that the font cannot draw.
pub fn missing_character(canvas: &Canvas) -> Option<char> {
    let fonts = Font::both();
    canvas.shapes.iter().find_map(|shape| {
        let Shape::Text(_, pen, text) = shape else { return None };
        fonts[usize::from(pen.1)].glyphs(text).find(|glyph| glyph.id.0 == 0).map(|glyph| glyph.character)
    })
}
