//! `html`: one file that holds a timeline and the page that draws it.

mod diagram;

use super::privacy::PrivateFolders;
use crate::report::timeline::{KEYS, REGISTERS, Timeline, WORDS, Words};
use base64::{engine::general_purpose::STANDARD, write::EncoderWriter};
use flate2::{Compression, write::GzEncoder};
use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};
use std::{
    collections::BTreeMap,
    io::{self, BufReader, BufWriter, Write},
    panic, thread,
};

/// What a pipe holds.
const CHUNK: usize = 64 << 10;
const PAGE: &str = include_str!("page/page.html");
const STYLES: [&str; 4] = [
    include_str!("page/page.css"),
    include_str!("page/panes.css"),
    include_str!("page/memory.css"),
    include_str!("page/small.css"),
];
/// Each after those that it imports. They become one module, so their names must not clash.
const SCRIPTS: [&str; 15] = [
    include_str!("page/dom.js"),
    include_str!("page/timeline.js"),
    include_str!("page/moves.js"),
    include_str!("page/memory.js"),
    include_str!("page/source.js"),
    include_str!("page/cards.js"),
    include_str!("page/heap.js"),
    include_str!("page/arrows.js"),
    include_str!("page/tree.js"),
    include_str!("page/machine.js"),
    include_str!("page/plot.js"),
    include_str!("page/panes.js"),
    include_str!("page/figure.js"),
    include_str!("page/draw.js"),
    include_str!("page/main.js"),
];

#[derive(Serialize)]
struct Data<'a> {
    registers: &'a [&'a str],
    words: &'a Words,
    keys: &'a [(&'a str, &'a str)],
    diagrams: BTreeMap<u32, Vec<diagram::NodeBox>>,
    #[serde(flatten)]
    timeline: &'a Timeline,
}

/// Compact JSON, with the folders hidden in every string.
struct Hiding<'a>(&'a PrivateFolders);

impl Formatter for Hiding<'_> {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        out.write_all(self.0.hide(fragment).as_bytes())
    }
}

/// The scripts as one module.
fn script() -> String {
    // An import may take several lines, and ends at its semicolon.
    let without_imports = |script: &'static str| {
        let mut parts = script.split("\nimport ");
        let first = parts.next().into_iter();
        first.chain(parts.map(|part| part.split_once(';').map_or("", |(_, rest)| rest)))
    };
    SCRIPTS.into_iter().flat_map(without_imports).collect()
}

/// Writes the page. All that comes from the traced program is inside base64, where nothing can be markup.
pub fn write(out: &mut impl Write, timeline: &Timeline, folders: &PrivateFolders) -> io::Result<()> {
    let page = PAGE.replace("/*style*/", &STYLES.concat()).replace("/*script*/", &script());
    let (before, after) = page.split_once("/*data*/").expect("the page has a place for the timeline");
    out.write_all(before.as_bytes())?;
    let mut packer = GzEncoder::new(EncoderWriter::new(out, &STANDARD), Compression::new(3));
    // Writing the JSON and packing it take about as long, so each gets a thread.
    thread::scope(|scope| {
        let (json, pipe) = io::pipe()?;
        let writer = scope.spawn(move || {
            let mut pipe = BufWriter::with_capacity(CHUNK, pipe);
            let data =
                Data { registers: &REGISTERS, words: &WORDS, keys: &KEYS, diagrams: diagram::all(timeline), timeline };
            data.serialize(&mut Serializer::with_formatter(&mut pipe, Hiding(folders)))?;
            pipe.flush()
        });
        io::copy(&mut BufReader::with_capacity(CHUNK, json), &mut packer)?;
        writer.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    })?;
    packer.finish()?.finish()?.write_all(after.as_bytes())
}
