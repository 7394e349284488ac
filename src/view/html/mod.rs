//! `html`: one file that holds a timeline and the page that draws it.

use super::privacy::PrivateFolders;
use crate::report::timeline::{REGISTERS, Timeline};
use base64::{engine::general_purpose::STANDARD, write::EncoderWriter};
use flate2::{Compression, write::GzEncoder};
use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};
use std::{
    io::{self, BufReader, BufWriter, Write},
    panic, thread,
};

/// What a pipe holds.
const CHUNK: usize = 64 << 10;
const PAGE: &str = include_str!("page/page.html");
const STYLES: [&str; 3] =
    [include_str!("page/page.css"), include_str!("page/panes.css"), include_str!("page/narrow.css")];
/// Each after those that it imports. They become one module, so their names must not clash.
const SCRIPTS: [&str; 7] = [
    include_str!("page/dom.js"),
    include_str!("page/timeline.js"),
    include_str!("page/source.js"),
    include_str!("page/stack.js"),
    include_str!("page/tree.js"),
    include_str!("page/plot.js"),
    include_str!("page/main.js"),
];

#[derive(Serialize)]
struct Data<'a> {
    registers: &'a [&'a str],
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

/// Writes the page. All that comes from the traced program is inside base64, where nothing can be markup.
pub fn write(out: &mut impl Write, timeline: &Timeline, folders: &PrivateFolders) -> io::Result<()> {
    let lines = SCRIPTS.iter().flat_map(|script| script.split_inclusive('\n'));
    let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
    let page = PAGE.replace("/*style*/", &STYLES.concat()).replace("/*script*/", &script);
    let (before, after) = page.split_once("/*data*/").expect("the page has a place for the timeline");
    out.write_all(before.as_bytes())?;
    let mut packer = GzEncoder::new(EncoderWriter::new(out, &STANDARD), Compression::new(3));
    // Writing the JSON and packing it take about as long, so each gets a thread.
    thread::scope(|scope| {
        let (json, pipe) = io::pipe()?;
        let writer = scope.spawn(move || {
            let mut pipe = BufWriter::with_capacity(CHUNK, pipe);
            let data = Data { registers: REGISTERS.as_flattened(), timeline };
            data.serialize(&mut Serializer::with_formatter(&mut pipe, Hiding(folders)))?;
            pipe.flush()
        });
        io::copy(&mut BufReader::with_capacity(CHUNK, json), &mut packer)?;
        writer.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    })?;
    packer.finish()?.finish()?.write_all(after.as_bytes())
}
