//! What any report can become, whatever its command: plain ASCII, a block of Markdown, a PDF or a PNG.

use super::note;
use crate::view::{
    ascii,
    figure::{self, Canvas, pdf::Paper},
};
use anyhow::{Result, ensure};
use std::io::{self, Write};

/// More lines make no picture that anyone could use.
const MAX_PICTURE_LINES: usize = 1000;
const FENCE: &str = "```";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Medium {
    #[value(alias = "markdown")]
    Md,
    Pdf,
    Png,
}

/// Takes a report as its command writes it, and passes it on in another form.
pub struct Converter {
    medium: Option<Medium>,
    is_ascii: bool,
    paper: Option<Paper>,
    /// The start of a line.
    pending: Vec<u8>,
    /// How many have come.
    count: usize,
    /// Those that a picture is going to show, unless the command draws a figure.
    lines: Vec<String>,
    pub figure: Option<Canvas>,
}

impl Converter {
    /// None if there is nothing to convert.
    pub fn new(medium: Option<Medium>, is_ascii: bool, paper: Option<Paper>) -> Option<Self> {
        let converter =
            Self { medium, is_ascii, paper, pending: Vec::new(), count: 0, lines: Vec::new(), figure: None };
        (medium.is_some() || is_ascii).then_some(converter)
    }

    pub fn write(&mut self, out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.pending.extend(piece);
            if self.pending.pop_if(|byte| *byte == b'\n').is_some() {
                self.end_line(out)?;
            }
        }
        Ok(())
    }

    fn end_line(&mut self, out: &mut impl Write) -> io::Result<()> {
        let line = String::from_utf8_lossy(&self.pending);
        let line = if self.is_ascii { ascii::plain(&line) } else { line.into_owned() };
        self.pending.clear();
        self.count += 1;
        match self.medium {
            None => writeln!(out, "{line}"),
            Some(Medium::Md) => {
                let opening = if self.count == 1 { format!("{FENCE}text\n") } else { String::new() };
                // So indented, a fence in the program's own text does not end the block.
                let indent = if line.trim_start().starts_with(FENCE) { "    " } else { "" };
                writeln!(out, "{opening}{indent}{line}")
            }
            Some(_) => {
                self.lines.extend((self.count <= MAX_PICTURE_LINES).then_some(line));
                Ok(())
            }
        }
    }

    /// Writes the rest. The error is for a report that the medium cannot hold, and the result is how writing went.
    pub fn finish(self, out: &mut impl Write, name: &str) -> Result<io::Result<()>> {
        let medium = match self.medium {
            Some(Medium::Md) if self.count > 0 => return Ok(writeln!(out, "{FENCE}")),
            None | Some(Medium::Md) => return Ok(Ok(())),
            Some(picture) => picture,
        };
        let canvas = self.figure.unwrap_or_else(|| Canvas::of_lines(&self.lines));
        let fits = self.count <= MAX_PICTURE_LINES && (medium == Medium::Pdf || figure::png::fits(&canvas));
        ensure!(fits, "the report is too large for a picture; ask for less, as with --limit, or write {name} as text");
        if let Some(character) = figure::missing_character(&canvas) {
            note(&format!(
                "the font of {name} lacks characters such as {character}, and shows boxes; SVG and text keep them"
            ));
        }
        if self.paper.is_some_and(|paper| !figure::pdf::is_legible(&canvas, paper)) {
            note(&format!("{name} fits on one sheet only in very small type; ask for less, as with --limit"));
        }
        Ok(match medium {
            Medium::Pdf => figure::pdf::write(out, &canvas, self.paper),
            _ => figure::png::write(out, &canvas),
        })
    }
}
