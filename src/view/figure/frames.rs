//! A laid-out stack as a figure: a box for each frame, a cell of memory for each slot, and arrows between the cells.

use super::canvas::{
    BLUE, BOLD, Canvas, FAINT, GREY, HANDWRITING, INK, LINE, PALE_BLUE, PALE_GREY, PALE_RED, PLAIN, Pen, RED, RULE,
    Stroke, WHITE, columns, widest, width,
};
use crate::{
    analysis::layout::Role,
    report::{
        card::OffStack,
        sheet::{Block, Kind, Notes, Row, Sheet},
        wording::BLANK,
    },
    view::{captioned::Captioned, text::lines},
};

/// Longer texts are broken into lines.
const MEANING_COLUMNS: usize = 44;
const VALUE_COLUMNS: usize = 24;
/// Room for any code address.
const MIN_VALUE: i64 = columns(14);
const PADDING: i64 = 10;
const ROW_PADDING: i64 = 3;
const GAP: i64 = 16;
const POINTER: i64 = 26;
const LANE: i64 = 11;
/// Beside the boxes of a worksheet.
const ROOM_FOR_ARROWS: i64 = 5 * LANE;

/// Where the columns start, and where the boxes end.
struct Columns {
    left: i64,
    address: i64,
    offset: i64,
    meaning: i64,
    value: i64,
    right: i64,
}

struct Figure<'a> {
    canvas: Canvas,
    x: Columns,
    /// Each row so far, with the height of its middle.
    rows: Vec<(&'a Row, i64)>,
}

fn value(row: &Row) -> Vec<String> {
    if row.value == BLANK { Vec::new() } else { lines(&row.value, VALUE_COLUMNS) }
}

fn meaning(row: &Row) -> Vec<String> {
    lines(&row.meaning, MEANING_COLUMNS).into_iter().chain(row.raw(8)).collect()
}

impl Columns {
    fn new(sheet: &Sheet) -> Self {
        let rows = || sheet.rows().chain(sheet.objects.iter().flat_map(|block| &block.rows));
        let column = |heading, cell: fn(&Row) -> &str| widest(rows().map(cell)).max(width(heading));
        let left = widest(sheet.rows().map(|row| &row.registers)) + POINTER;
        let address = left + PADDING;
        let offset = address + column("addr", |row| &row.address) + columns(1) + GAP;
        let meaning_at = offset + column("offset", |row| &row.offset) + GAP;
        let has_record = sheet.blocks.iter().any(|block| !block.notes.record.is_empty());
        let meanings = widest(rows().flat_map(meaning)).max(columns(if has_record { 40 } else { 28 }));
        let value_at = meaning_at + meanings + GAP + column("size", |row| &row.size) + PADDING;
        let least = if rows().any(|row| row.value == BLANK) { columns(VALUE_COLUMNS) } else { MIN_VALUE };
        let right = value_at + widest(rows().flat_map(value)).max(least) + 2 * PADDING;
        Self { left, address, offset, meaning: meaning_at, value: value_at, right }
    }
}

/// `text` in lines that fit between two places.
fn between(left: i64, right: i64, text: &str) -> Vec<String> {
    lines(text, ((right - left) * 100 / columns(100)) as usize)
}

impl<'a> Figure<'a> {
    fn headings(&mut self) {
        let (x, y) = (&self.x, self.canvas.bottom + PADDING);
        for (x, text) in
            [(x.address, "addr"), (x.offset, "offset"), (x.meaning, "meaning"), (x.value + PADDING, "value")]
        {
            self.canvas.text((x, y), FAINT, text);
        }
        self.canvas.text_before((x.value - PADDING, y), FAINT, "size");
        self.canvas.bottom += ROW_PADDING;
    }

    /// A band across the box, for so many lines with `padding` above and below. Gives where the first of them goes.
    fn band(&mut self, lines: usize, padding: i64, fill: &'static str) -> i64 {
        let (top, height) = (self.canvas.bottom, lines as i64 * LINE + 2 * padding);
        self.canvas.rectangle((self.x.left, top), (self.x.right - self.x.left, height), fill, Stroke::Thin(RULE));
        top + padding
    }

    fn block(&mut self, block: &'a Block) {
        let (top, end) = (self.canvas.bottom, self.x.right - PADDING);
        let title = between(self.x.address, end - width(&block.size) - GAP, &block.title);
        let (fill, pen, stroke) = match block.kind {
            Kind::Frame => (PALE_BLUE, BOLD, Stroke::Thick(INK)),
            Kind::RedZone | Kind::Fold => (PALE_GREY, PLAIN, Stroke::Dashed(INK)),
            Kind::Other | Kind::Objects => (PALE_GREY, PLAIN, Stroke::Thin(INK)),
        };
        let y = self.band(title.len(), ROW_PADDING, fill);
        self.canvas.lines((self.x.address, y), pen, &title);
        self.canvas.text_before((end, y), PLAIN, &block.size);
        block.rows.iter().for_each(|row| self.row(row));
        self.notes(&block.notes);
        self.canvas.rectangle(
            (self.x.left, top),
            (self.x.right - self.x.left, self.canvas.bottom - top),
            "none",
            stroke,
        );
        self.canvas.bottom += 4;
    }

    fn row(&mut self, row: &'a Row) {
        let (value, meaning) = (value(row), meaning(row));
        let padding = ROW_PADDING + if row.value == BLANK { HANDWRITING / 2 } else { 0 };
        let y = self.band(value.len().max(meaning.len()), padding, WHITE);
        let (Self { canvas, x, .. }, top, middle) = (&mut *self, y - padding, y + LINE / 2);
        let (fill, pen) = match row.role {
            _ if row.damaged => (PALE_RED, Pen(RED, true)),
            _ if row.is_gap => (PALE_GREY, FAINT),
            Role::ReturnAddress => (WHITE, Pen(BLUE, false)),
            Role::Variable => (WHITE, BOLD),
            _ => (WHITE, PLAIN),
        };
        canvas.rectangle((x.value, top), (x.right - x.value, canvas.bottom - top), fill, Stroke::Thin(GREY));
        canvas.text((x.address, y), FAINT, &format!("{}{}", row.address, if row.marked { "*" } else { "" }));
        canvas.text((x.offset, y), FAINT, &row.offset);
        canvas.lines((x.meaning, y), Pen(pen.0, false), &meaning);
        canvas.text_before((x.value - PADDING, y), FAINT, &row.size);
        canvas.lines((x.value + PADDING, y), pen, &value);
        if !row.registers.is_empty() {
            canvas.text_before((x.left - POINTER, y), BOLD, &row.registers);
            canvas.line(&[(x.left - POINTER + 5, middle), (x.left - 8, middle)], Stroke::Thick(INK));
            canvas.arrowhead((x.left - 2, middle), 1, INK);
        }
        self.rows.push((row, middle));
    }

    /// A band of texts side by side, each from its place to the next one's.
    fn cells(&mut self, fill: &'static str, cells: &[(i64, Pen, &str)]) {
        let ends = cells.iter().skip(1).map(|(x, ..)| x - PADDING).chain([self.x.right - PADDING]);
        let texts: Vec<_> = cells.iter().zip(ends).map(|((x, _, text), end)| between(*x, end, text)).collect();
        let y = self.band(texts.iter().map(Vec::len).max().unwrap_or(1), ROW_PADDING, fill);
        cells.iter().zip(&texts).for_each(|((x, pen, _), text)| self.canvas.lines((*x, y), *pen, text));
    }

    fn notes(&mut self, Notes { variables, remarks, record }: &Notes) {
        let Columns { address, meaning, value, right, .. } = self.x;
        for OffStack { place, value: text, meaning: note } in variables {
            self.cells(WHITE, &[(address, FAINT, place), (meaning, PLAIN, note), (value + PADDING, BOLD, text)]);
        }
        remarks.iter().for_each(|remark| self.cells(WHITE, &[(address, FAINT, remark)]));
        for (index, [field, what, place]) in record.iter().enumerate() {
            let (fill, pen) = if index == 0 { (PALE_GREY, PLAIN) } else { (WHITE, FAINT) };
            self.cells(
                fill,
                &[(address, pen, field), (address + columns(21), PLAIN, what), (right - columns(24), pen, place)],
            );
        }
    }

    /// An arrow from each cell that points at another, the shortest nearest to the boxes. Gives what they mean.
    fn arrows(&mut self) -> Vec<&'static str> {
        // An arrow leaves below a row's middle and arrives above it, or the reverse, so a chain reads as separate links.
        let span = |(row, from, at): (&'a Row, i64, u64)| {
            let (_, to) = self.rows.iter().find(|(other, _)| other.range.contains(&at))?;
            let lean = 5 * (to - from).signum();
            (lean != 0).then_some((row.role == Role::SavedRegister, from + lean, to - lean))
        };
        let pointers = self.rows.iter().flat_map(|&(row, from)| row.targets.iter().map(move |&at| (row, from, at)));
        let mut spans: Vec<_> = pointers.filter_map(span).collect();
        spans.sort_by_key(|(_, from, to)| from.abs_diff(*to));
        spans.dedup();
        let (mut lanes, mut legend) = (Vec::<Vec<_>>::new(), Vec::new());
        for (is_link, from, to) in spans {
            let (low, high, edge) = (from.min(to), from.max(to), self.x.right);
            let is_free = |lane: &Vec<(i64, i64)>| lane.iter().all(|&(top, bottom)| high < top || bottom < low);
            let lane = lanes.iter().position(is_free).unwrap_or(lanes.len());
            lanes.resize(lanes.len().max(lane + 1), Vec::new());
            lanes[lane].push((low, high));
            let (x, colour) = (edge + 22 + LANE * lane as i64, if is_link { INK } else { BLUE });
            let (stroke, meaning) = if is_link {
                (Stroke::Thick(INK), "solid arrow: saved register")
            } else {
                (Stroke::Dashed(BLUE), "dashed arrow: pointer")
            };
            self.canvas.line(&[(edge, from), (x, from), (x, to), (edge + 8, to)], stroke);
            self.canvas.arrowhead((edge + 1, to), -1, colour);
            legend.push(meaning);
        }
        legend.sort_unstable();
        legend.dedup();
        legend
    }
}

/// The figure.
pub fn figure(Captioned { name, moment, origin, sheet, log_end }: &Captioned) -> Canvas {
    let mut figure = Figure { canvas: Canvas::default(), x: Columns::new(sheet), rows: Vec::new() };
    let room = figure.x.right;
    figure.canvas.paragraph(BOLD, moment, room);
    figure.canvas.paragraph(FAINT, origin, room);
    figure.headings();
    sheet.blocks.iter().for_each(|block| figure.block(block));
    figure.canvas.bottom += if sheet.objects.is_empty() { 0 } else { GAP };
    sheet.objects.iter().for_each(|block| figure.block(block));
    let (legend, mut canvas) = (figure.arrows(), figure.canvas);
    if sheet.rows().any(|row| row.value == BLANK) {
        canvas.right += ROOM_FOR_ARROWS;
    }
    canvas.bottom += PADDING;
    if let Some(warning) = &sheet.warning {
        canvas.paragraph(Pen(RED, true), warning, room);
    }
    sheet.footnotes.iter().for_each(|(lead, text)| canvas.paragraph(FAINT, &format!("{lead}{text}"), canvas.right));
    canvas.paragraph(FAINT, &legend.join("; "), room);
    canvas.log_end(*log_end, room);
    canvas.titled(format!("The stack of {name}"))
}
