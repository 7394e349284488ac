//! Writes a live run to a file. Hits are packed as they come, and another thread compresses and writes.
//!
//! The write log takes longer to pack than to make. So that thread packs some of it whenever it has caught up.

use super::{
    Item,
    blocks::{self, Piece},
    hits::Packer,
};
use crate::{
    binary::{Catalog, Contents, Mapping},
    run::{About, Record, Sink, Status},
};
use rustc_hash::FxHashSet;
use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, SyncSender},
    },
    thread::{Scope, ScopedJoinHandle},
};

/// A crash of the machine loses about this much.
const BLOCK_BYTES: usize = 256 << 10;
const QUEUED_BLOCKS: usize = 32;

/// A shorter batch is not worth handing over.
const MIN_SHARED_WORDS: usize = 1 << 14;

/// Fewer words than this come from a thread that keeps stopping anyway.
const FULL_SPEED_WORDS: usize = 4096;
/// So much is compressed at any speed: it takes a millisecond, and halves the hits of a short run.
const UNHURRIED_BYTES: usize = 512 << 10;

/// Hits that the writing thread is to pack, and their thread.
type Batch = Arc<(u32, Vec<u64>)>;

/// A [`Sink`] that saves the run.
pub struct Recorder<'scope> {
    /// None if the program's files are left out.
    catalog: Option<Rc<Catalog>>,
    packer: Packer,
    pending: Piece,
    sent_bytes: u64,
    /// Loaded files that are saved only if a stack is: nothing else needs their CFI and symbols.
    libraries: Vec<Mapping>,
    /// Traced files whose source has been saved.
    traced: FxHashSet<PathBuf>,
    is_logging: bool,
    /// The bytes of the hits that it has packed itself.
    packed_bytes: usize,
    /// The last batch that was handed over. Once that is packed, its memory takes the next.
    shared: Batch,
    /// Each piece, with any batch that follows it.
    queue: SyncSender<(Piece, Option<Batch>)>,
    /// How many of those have not been written yet.
    unwritten: Arc<AtomicUsize>,
    writer: ScopedJoinHandle<'scope, io::Result<()>>,
}

impl<'scope> Recorder<'scope> {
    /// Starts a recording of a run that reads its files through `catalog`. Without one, no file is saved.
    pub fn new(
        scope: &'scope Scope<'scope, '_>,
        out: impl Write + Send + 'scope,
        about: &About,
        catalog: Option<&Rc<Catalog>>,
    ) -> Self {
        let (queue, pieces) = mpsc::sync_channel(QUEUED_BLOCKS);
        let mut second_packer = None;
        let complete = move |(mut piece, batch): (Piece, Option<Batch>)| {
            if let Some((thread, words)) = batch.as_deref() {
                append_hits(&mut piece, second_packer.get_or_insert_default(), *thread, words);
            }
            piece
        };
        let unwritten = Arc::<AtomicUsize>::default();
        let counted = unwritten.clone();
        let written = move || _ = counted.fetch_sub(1, Ordering::Relaxed);
        let writer = scope.spawn(move || blocks::write(out, pieces.into_iter().map(complete), written));
        let (packer, pending, sent_bytes, libraries, traced, shared) = Default::default();
        let (catalog, is_logging, packed_bytes) = (catalog.cloned(), false, 0);
        let mut recorder = Self {
            catalog,
            packer,
            pending,
            sent_bytes,
            libraries,
            traced,
            is_logging,
            packed_bytes,
            shared,
            queue,
            unwritten,
            writer,
        };
        append(&mut recorder.pending, &Item::About(about.clone()));
        recorder.send();
        recorder
    }

    /// Completes the file, and says whether all of it was written.
    pub fn finish(mut self, status: Option<Status>) -> io::Result<()> {
        append(&mut self.pending, &Item::End(status));
        self.send();
        drop(self.queue);
        self.writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// How much it has been given to compress, apart from large files and the batches that the writing thread packs.
    pub fn bytes(&self) -> u64 {
        self.sent_bytes + self.pending.bytes.len() as u64
    }

    fn send(&mut self) {
        self.send_with(None);
    }

    fn send_with(&mut self, batch: Option<Batch>) {
        self.sent_bytes = self.bytes();
        self.unwritten.fetch_add(1, Ordering::Relaxed);
        // If the writer has failed, `finish` says why.
        self.queue.send((std::mem::take(&mut self.pending), batch)).ok();
    }

    fn pack(&mut self, thread: u32, words: &[u64]) {
        let before = self.pending.bytes.len();
        append_hits(&mut self.pending, &mut self.packer, thread, words);
        self.packed_bytes += self.pending.bytes.len() - before;
        self.send_if_full();
    }

    fn send_if_full(&mut self) {
        if self.pending.bytes.len() >= BLOCK_BYTES {
            self.send();
        }
    }

    /// A large file goes to the writing thread as it is: a copy would hold up the program's start.
    fn save_file(&mut self, path: &Path, contents: Contents) {
        const LARGE_FILE: usize = 16 << 20;
        let path = path.as_os_str().as_encoded_bytes();
        if contents.len() < BLOCK_BYTES {
            append(&mut self.pending, &Item::File { path, bytes: &contents });
            return self.send_if_full();
        }
        // An empty file's item ends with its length of 0, where this one has its own length and its bytes.
        let mut head = serialize(&Item::File { path, bytes: &[] }, Vec::new());
        head.pop();
        let head = serialize(&contents.len(), head);
        self.pending.bytes.extend(((head.len() + contents.len()) as u32).to_le_bytes().into_iter().chain(head));
        self.pending.is_urgent |= contents.len() > LARGE_FILE;
        self.pending.file = Some(contents);
        self.send();
    }

    /// Reads the files that a replay of `record` may ask for, so that they are saved before it.
    fn gather_files(&mut self, catalog: &Catalog, record: &Record) {
        match record {
            Record::Modules { mappings, .. } => {
                let new = |mapping: &&Mapping| self.libraries.iter().all(|known| known.path != mapping.path);
                let (traced, libraries): (Vec<_>, Vec<_>) =
                    mappings.iter().filter(new).cloned().partition(|mapping| mapping.traced);
                self.libraries.extend(libraries);
                // Before the probes are planned, so that compressing them has the other core to itself.
                let new = traced.into_iter().filter(|mapping| self.traced.insert(mapping.path.clone()));
                new.filter_map(|mapping| catalog.image(&mapping.path).ok()).for_each(|image| image.read_sources());
            }
            Record::Snapshot { .. } | Record::Memory { .. } => {
                // Debug files that go by a build id are large, and can be found again.
                let images = self.libraries.drain(..).filter_map(|library| catalog.image(&library.path).ok());
                images.for_each(|image| drop(image.linked_debug_file()));
            }
            _ => {}
        }
    }
}

fn serialize<V: Write>(value: &impl serde::Serialize, vector: V) -> V {
    postcard::to_io(value, vector).expect("a vector takes any value")
}

/// Appends an item after its length.
fn append(piece: &mut Piece, item: &Item<'_>) {
    let stream = &mut piece.bytes;
    let start = stream.len();
    stream.extend([0; 4]);
    serialize(item, &mut *stream);
    let length = (stream.len() - start - 4) as u32;
    stream[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

fn append_hits(piece: &mut Piece, packer: &mut Packer, thread: u32, words: &[u64]) {
    append(piece, &Item::Hits { thread, words: words.len() as u32, packed: packer.pack(words) });
}

impl Sink for Recorder<'_> {
    fn record(&mut self, record: Record) {
        self.is_logging |= matches!(record, Record::LogBegins { .. });
        self.is_logging &= !matches!(record, Record::LogEnds { .. });
        if let Some(catalog) = self.catalog.clone() {
            self.gather_files(&catalog, &record);
            catalog.files.newly_read().into_iter().for_each(|(path, contents)| self.save_file(&path, contents));
        }
        append(&mut self.pending, &Item::Record(record));
        self.send_if_full();
    }

    fn hits(&mut self, thread: u32, words: &[u64]) {
        self.pending.is_urgent |= words.len() >= FULL_SPEED_WORDS && self.packed_bytes > UNHURRIED_BYTES;
        let needs_help = self.is_logging && words.len() >= MIN_SHARED_WORDS;
        let Some(batch) = Arc::get_mut(&mut self.shared).filter(|_| needs_help) else {
            return self.pack(thread, words);
        };
        batch.0 = thread;
        words.clone_into(&mut batch.1);
        self.pending.is_urgent = true;
        self.send_with(Some(self.shared.clone()));
    }

    fn is_done(&self) -> bool {
        self.writer.is_finished()
    }

    fn is_idle(&self) -> bool {
        self.unwritten.load(Ordering::Relaxed) == 0
    }
}
