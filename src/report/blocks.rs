//! The report of `depth` or `bound` as a list of blocks, which a view has only to place.

use super::words::counted;

/// How many rows a table has.
pub const MAX_ROWS: usize = 12;

/// One part of the report.
pub enum Block {
    /// It begins the account of a stack.
    Heading { text: String, is_alarm: bool },
    /// It begins a part of that account.
    Section(String),
    /// A short name and its text. One without a name goes on from the last.
    Field(&'static str, String),
    /// Prose.
    Paragraph(String),
    /// Prose that is indented below its section.
    Item { text: String, is_alarm: bool },
    /// Pieces that a line may break between, but not inside.
    Chain(Vec<String>),
    /// The frames of a stack.
    Frames(Vec<FrameRow>),
    /// A function, its bytes, and a variable's declaration, share and origin. Any may be empty.
    Costs(Vec<[String; 5]>),
    /// Columns of numbers, and last a name. The first row is the heading.
    Table(Vec<Vec<String>>),
    /// Bytes in use along the run.
    Plot(Vec<u64>),
    /// What a table leaves out.
    More(String),
    /// A note on the whole.
    Footnote(String),
    /// An empty line.
    Gap,
}

/// A frame, a recursion, or what lies between those.
#[derive(Default)]
pub struct FrameRow {
    /// None in a row that goes on from the last.
    pub bytes: Option<u64>,
    /// Pieces that a line may break between.
    pub pieces: Vec<String>,
    /// Its place in the source.
    pub line: Option<String>,
}

/// The blocks so far.
#[derive(Default)]
pub(super) struct Blocks(pub Vec<Block>);

impl Blocks {
    pub fn add(&mut self, block: Block) {
        self.0.push(block);
    }

    pub fn section(&mut self, text: impl Into<String>) {
        self.add(Block::Section(text.into()));
    }

    pub fn field(&mut self, name: &'static str, text: impl Into<String>) {
        self.add(Block::Field(name, text.into()));
    }

    pub fn sentence(&mut self, text: String) {
        self.add(Block::Paragraph(text));
    }

    /// A table of the first `rows`, each of which is a `noun`.
    pub fn table(&mut self, heading: &[&str], rows: impl ExactSizeIterator<Item = Vec<String>>, noun: &str) {
        let left_out = rows.len().saturating_sub(MAX_ROWS);
        let heading = heading.iter().map(|&cell| cell.to_owned()).collect();
        self.add(Block::Table([heading].into_iter().chain(rows.take(MAX_ROWS)).collect()));
        self.more(left_out, noun);
    }

    pub fn more(&mut self, count: usize, noun: &str) {
        if count > 0 {
            self.add(Block::More(format!(
                "{}; --format json lists all",
                counted(count as u64, &format!("more {noun}"))
            )));
        }
    }
}
