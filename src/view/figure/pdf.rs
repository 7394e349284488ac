//! A canvas as a PDF of one page, cut to its size for LaTeX, or on a sheet of paper. Text stays text, and its glyphs are embedded.

use super::{
    canvas::{BASELINE, Canvas, DASHES, MARGIN, Outline, Pen, Point, Shape, Stroke, WHITE, rgb},
    font::{ADVANCE, Font, SIZE},
};
use flate2::{Compression, write::ZlibEncoder};
use pdf_writer::{
    Content, Filter, Name, Pdf, Rect, Ref, Str, TextStr,
    types::{CidFontType, FontFlags, LineJoinStyle, SystemInfo, UnicodeCmap},
};
use std::{
    collections::BTreeMap,
    io::{self, Write},
};
use subsetter::GlyphRemapper;

const POINTS_PER_PIXEL: f32 = 0.75;
/// The longest side that the format allows, in points.
const MAX_SIDE: f32 = 14_400.0;
/// Fonts are measured in thousandths of their size.
const EM: f32 = 1000.0;
const IDENTITY: SystemInfo<'_> = SystemInfo { registry: Str(b"Adobe"), ordering: Str(b"Identity"), supplement: 0 };

/// What a printer leaves at each edge, in points.
const PAPER_MARGIN: f32 = 24.0;
/// The smallest type that a photocopy keeps readable, in points.
const MIN_TYPE: f32 = 6.0;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Paper {
    A4,
    Letter,
}

/// Where a canvas goes, in points.
struct Page {
    width: f32,
    height: f32,
    /// Points for each pixel.
    scale: f32,
    /// From the top of the page to that of the canvas, which is centred from side to side.
    top: f32,
}

impl Page {
    fn new(canvas: &Canvas, paper: Option<Paper>) -> Self {
        let (across, down) = (canvas.size().0 as f32, canvas.size().1 as f32);
        let (short, long) = match paper {
            Some(Paper::A4) => (595.276, 841.89),
            Some(Paper::Letter) => (612.0, 792.0),
            None => {
                let scale = POINTS_PER_PIXEL.min(MAX_SIDE / across.max(down));
                return Self { width: across * scale, height: down * scale, scale, top: 0.0 };
            }
        };
        let on_sheet = |width: f32, height: f32| {
            let fitting = ((width - 2.0 * PAPER_MARGIN) / across).min((height - 2.0 * PAPER_MARGIN) / down);
            Self { width, height, scale: fitting.min(POINTS_PER_PIXEL), top: PAPER_MARGIN }
        };
        let upright = on_sheet(short, long);
        if across > down && !upright.is_legible() { on_sheet(long, short) } else { upright }
    }

    fn is_legible(&self) -> bool {
        self.scale * SIZE >= MIN_TYPE
    }
}

/// Whether the type is still large enough once `canvas` fits on `paper`.
pub fn is_legible(canvas: &Canvas, paper: Paper) -> bool {
    Page::new(canvas, Some(paper)).is_legible()
}

fn deflated(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn shares(colour: &str) -> Option<[f32; 3]> {
    Some(rgb(colour)?.map(|part| f32::from(part) / 255.0))
}

/// The part of a font that the page uses.
struct Subset {
    font: Font,
    numbers: GlyphRemapper,
    /// What each glyph's number stands for, so that text can be searched and copied.
    characters: BTreeMap<u16, char>,
}

impl Subset {
    fn show(&mut self, content: &mut Content, (x, y): Point, colour: &str, text: &str) {
        let [red, green, blue] = shares(colour).unwrap_or_default();
        content.set_fill_rgb(red, green, blue).begin_text().set_font(Name(self.font.name.as_bytes()), SIZE);
        content.set_text_matrix([1.0, 0.0, 0.0, -1.0, x as f32, (y + BASELINE) as f32]);
        let (glyphs, mut column) = (Vec::from_iter(self.font.glyphs(text)), 0);
        for run in glyphs.chunk_by(|glyph, next| next.column == glyph.column + 1) {
            let codes = run.iter().flat_map(|glyph| {
                let number = self.numbers.remap(glyph.id.0);
                self.characters.insert(number, if number == 0 { char::REPLACEMENT_CHARACTER } else { glyph.character });
                number.to_be_bytes()
            });
            let gap = run[0].column as f32 - std::mem::replace(&mut column, run[0].column) as f32;
            content.next_line(gap * ADVANCE * SIZE, 0.0).show(Str(&Vec::from_iter(codes)));
        }
        content.end_text();
    }

    /// Adds it to `pdf`, with object numbers from `next`. Gives the number of the font.
    fn embed(&self, pdf: &mut Pdf, next: &mut Ref) -> io::Result<Ref> {
        let [font, glyphs, descriptor, file, unicode] = [(); 5].map(|()| next.bump());
        // A subset's name has a tag, which keeps LaTeX from taking two figures' subsets for the same.
        let hash = crc32fast::hash(String::from_iter(self.characters.values()).as_bytes());
        let tag = String::from_iter((0..6).map(|digit| char::from(b'A' + (hash / 26_u32.pow(digit) % 26) as u8)));
        let name = format!("{tag}+{}", self.font.name);
        let (name, face) = (Name(name.as_bytes()), &self.font.face);
        pdf.type0_font(font)
            .base_font(name)
            .encoding_predefined(Name(b"Identity-H"))
            .descendant_font(glyphs)
            .to_unicode(unicode);
        pdf.cid_font(glyphs)
            .subtype(CidFontType::Type2)
            .base_font(name)
            .system_info(IDENTITY)
            .font_descriptor(descriptor)
            .cid_to_gid_map_predefined(Name(b"Identity"))
            .widths()
            .same(0, self.numbers.num_gids() - 1, ADVANCE * EM);
        let (bounds, scaled) =
            (face.global_bounding_box(), |units| f32::from(units) * EM / f32::from(face.units_per_em()));
        pdf.font_descriptor(descriptor)
            .name(name)
            .flags(FontFlags::FIXED_PITCH | FontFlags::SYMBOLIC)
            .bbox(Rect::new(scaled(bounds.x_min), scaled(bounds.y_min), scaled(bounds.x_max), scaled(bounds.y_max)))
            .italic_angle(0.0)
            .ascent(scaled(face.ascender()))
            .descent(scaled(face.descender()))
            .cap_height(scaled(face.ascender()))
            .stem_v(0.0)
            .font_file2(file);
        let subset = subsetter::subset(self.font.file, 0, &self.numbers).map_err(io::Error::other)?;
        pdf.stream(file, &deflated(&subset)?).filter(Filter::FlateDecode);
        let mut map = UnicodeCmap::new(Name(b"Custom"), IDENTITY);
        self.characters.iter().for_each(|(&number, &character)| map.pair(number, character));
        pdf.cmap(unicode, &map.finish());
        Ok(font)
    }
}

fn draw(content: &mut Content, Outline { points, is_closed, fill, stroke }: Outline) {
    let fill = fill.and_then(shares);
    if let Some([red, green, blue]) = fill {
        content.set_fill_rgb(red, green, blue);
    }
    if let Some(stroke) = stroke {
        let [red, green, blue] = shares(stroke.colour()).unwrap_or_default();
        let dashes = DASHES.into_iter().filter(|_| matches!(stroke, Stroke::Dashed(_)));
        content.set_stroke_rgb(red, green, blue).set_line_width(stroke.width()).set_dash_pattern(dashes, 0.0);
    }
    for (index, (x, y)) in points.into_iter().enumerate() {
        if index == 0 {
            content.move_to(x as f32, y as f32)
        } else {
            content.line_to(x as f32, y as f32)
        };
    }
    if is_closed {
        content.close_path();
    }
    match (fill, stroke) {
        (Some(_), Some(_)) => content.fill_nonzero_and_stroke(),
        (Some(_), None) => content.fill_nonzero(),
        (None, _) => content.stroke(),
    };
}

/// Writes the file.
pub fn write(out: &mut impl Write, canvas: &Canvas, paper: Option<Paper>) -> io::Result<()> {
    let (width, height) = canvas.size();
    let page = Page::new(canvas, paper);
    let (page_size, scale) = (Rect::new(0.0, 0.0, page.width, page.height), page.scale);
    let left = (page.width - canvas.right as f32 * scale) / 2.0;
    let top = page.height - page.top - MARGIN as f32 * scale;
    let mut subsets =
        Font::both().map(|font| Subset { font, numbers: GlyphRemapper::new(), characters: BTreeMap::new() });

    let mut content = Content::new();
    // A page's coordinates start at the bottom.
    content.transform([scale, 0.0, 0.0, -scale, left, top]).set_line_join(LineJoinStyle::RoundJoin);
    let background = Shape::Rectangle((-MARGIN, -MARGIN), (width, height), WHITE, Stroke::Thin(WHITE));
    for shape in [&background].into_iter().chain(&canvas.shapes) {
        match shape {
            Shape::Text(at, Pen(colour, bold), text) => {
                subsets[usize::from(*bold)].show(&mut content, *at, colour, text)
            }
            _ => draw(&mut content, shape.outline()),
        }
    }

    let (mut pdf, mut next) = (Pdf::new(), Ref::new(1));
    // pdfTeX warns of any later version.
    pdf.set_version(1, 4);
    let [catalog, pages, page, contents, info] = [(); 5].map(|()| next.bump());
    let used = subsets.iter().filter(|subset| !subset.characters.is_empty());
    let fonts = used.map(|subset| Ok((Name(subset.font.name.as_bytes()), subset.embed(&mut pdf, &mut next)?)));
    let fonts: Vec<_> = fonts.collect::<io::Result<_>>()?;
    pdf.catalog(catalog).pages(pages);
    pdf.pages(pages).kids([page]).count(1);
    pdf.page(page).parent(pages).media_box(page_size).contents(contents).resources().fonts().pairs(fonts);
    pdf.stream(contents, &deflated(&content.finish())?).filter(Filter::FlateDecode);
    pdf.document_info(info).title(TextStr(&canvas.title));
    out.write_all(&pdf.finish())
}
