//! Puts numbered texts in order, though each comes only after those that it encloses. Most wait in a temporary file.

use rustc_hash::FxHashMap;
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    ops::Range,
};

/// Texts are kept in memory until they take about so many bytes.
const BUFFER_BYTES: usize = 8 << 20;

/// A part of one list.
enum Part {
    /// These bytes of the file.
    Written(Range<u64>),
    /// The text of this number, which had not come when those after it were written.
    Late(usize),
}

#[derive(Default)]
struct List {
    parts: Vec<Part>,
    /// How many texts the `parts` stand for.
    written: usize,
    /// The texts after those.
    waiting: Vec<Option<Box<[u8]>>>,
    late: FxHashMap<usize, Box<[u8]>>,
}

/// Several lists of texts, each numbered from 0.
pub struct Reorder {
    lists: BTreeMap<usize, List>,
    capacity: usize,
    buffered: usize,
    /// A short run needs none.
    file: Option<BufWriter<File>>,
    length: u64,
}

impl Default for Reorder {
    fn default() -> Self {
        Self { lists: BTreeMap::new(), capacity: BUFFER_BYTES, buffered: 0, file: None, length: 0 }
    }
}

fn no_room(error: io::Error) -> io::Error {
    io::Error::other(format!("a long report waits in {}: {error}; check TMPDIR", std::env::temp_dir().display()))
}

impl Reorder {
    /// Takes the text of this `number` in this `list`.
    pub fn put(&mut self, list: usize, number: usize, text: &[u8]) -> io::Result<()> {
        let List { written, waiting, late, .. } = self.lists.entry(list).or_default();
        let Some(index) = number.checked_sub(*written) else {
            late.insert(number, text.into());
            return Ok(());
        };
        waiting.resize(waiting.len().max(index + 1), None);
        waiting[index] = Some(text.into());
        self.buffered += text.len();
        if self.buffered > self.capacity { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::with_capacity(1 << 16, tempfile::tempfile().map_err(no_room)?)),
        };
        for List { parts, written, waiting, .. } in self.lists.values_mut() {
            for text in std::mem::take(waiting) {
                let end = self.length + text.as_ref().map_or(0, |text| text.len() as u64);
                match (&text, parts.last_mut()) {
                    (None, _) => parts.push(Part::Late(*written)),
                    (_, Some(Part::Written(last))) if last.end == self.length => last.end = end,
                    _ => parts.push(Part::Written(self.length..end)),
                }
                file.write_all(&text.unwrap_or_default()).map_err(no_room)?;
                (self.length, *written) = (end, *written + 1);
            }
        }
        self.buffered = 0;
        Ok(())
    }

    /// Writes each list in turn.
    pub fn write(self, out: &mut impl Write) -> io::Result<()> {
        let mut file = self.file.map(BufWriter::into_inner).transpose()?;
        for List { parts, waiting, mut late, .. } in self.lists.into_values() {
            for part in parts {
                match (part, &mut file) {
                    (Part::Written(range), Some(file)) => {
                        file.seek(SeekFrom::Start(range.start))?;
                        io::copy(&mut file.take(range.end - range.start), out)?;
                    }
                    (Part::Late(number), _) => out.write_all(&late.remove(&number).unwrap_or_default())?,
                    _ => {}
                }
            }
            waiting.into_iter().flatten().try_for_each(|text| out.write_all(&text))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Reorder;

    #[test]
    fn texts_come_out_in_order_whatever_order_they_went_in() {
        let mut random = fastrand::Rng::with_seed(1);
        for capacity in [0, 20, 200, 1 << 20] {
            let mut keys: Vec<_> = (0..3).flat_map(|list| (0..100).map(move |number| (list, number))).collect();
            let text = |&(list, number): &(usize, usize)| format!("{list}.{number} ");
            let expected: String = keys.iter().map(text).collect();
            random.shuffle(&mut keys);
            let (mut reorder, mut out) = (Reorder { capacity, ..Reorder::default() }, Vec::new());
            keys.iter().for_each(|key| reorder.put(key.0, key.1, text(key).as_bytes()).unwrap());
            reorder.write(&mut out).unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
