//! A run in a file. `docs/recordings.md` describes the format.
//!
//! A recording holds the tracer's raw records and the program's own files, not what was made of them. It goes
//! through the same replay as a live run, and later versions can draw more from it.

mod blocks;
mod hits;
mod limits;
mod log_cost;
mod reader;
mod writer;

pub use limits::LimitedReplay;
pub use reader::Recording;
pub use writer::Recorder;

use crate::run::{About, Record, Status};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// The first bytes of every recording.
pub const MAGIC: &[u8; 8] = b"\x89STKLNS\n";
const VERSION: u32 = 3;

/// Whether a file passes for a recording, by its name or by what a careless copy has left of [`MAGIC`].
pub fn claims_to_be_one(path: &Path, file: &[u8]) -> bool {
    let letters = &MAGIC[1..7];
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("stacklens"))
        || !file.is_empty() && MAGIC.starts_with(file)
        || file.windows(letters.len()).take(MAGIC.len()).any(|window| window == letters)
}

/// One entry of a recording. Variants are only ever appended.
#[derive(Serialize, Deserialize)]
enum Item<'a> {
    About(About),
    File {
        #[serde(with = "serde_bytes")]
        path: &'a [u8],
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
    },
    Record(Record),
    Hits {
        thread: u32,
        words: u32,
        #[serde(with = "serde_bytes")]
        packed: &'a [u8],
    },
    End(Option<Status>),
}

/// Why a recording cannot be read. Each message follows the file's name, and ends with the remedy.
#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("is a recording in format {0}, and this stacklens reads formats up to {VERSION}; use a newer stacklens")]
    Version(u32),
    #[error("is a corrupt recording: the block at byte {0} is damaged; copy it again, or record again")]
    Corrupt(usize),
    #[error("is a recording that is cut off before its first block ends; copy it again, or record again")]
    Empty,
    #[error("holds an item of {0} MiB, and there is not memory enough to read it; free some, or record again")]
    TooLarge(usize),
    #[error("is not a recording, or was changed by a copy in text mode; copy it again as binary, or record again")]
    BadMagic,
    #[error("goes past the limit of {limit} {what}, and may be forged; if you trust it, add --no-limits")]
    OverLimit { limit: u64, what: &'static str },
}
