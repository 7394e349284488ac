//! Where file contents come from: the disk for a live run, the archive inside a recording.

use super::bytes::{self, Bytes, Contents};
use std::{
    cell::RefCell,
    collections::HashMap,
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::{Duration, SystemTime},
};

/// The files that a run's programs, debug info and source are read from.
#[derive(Default)]
pub struct Files {
    on_disk: bool,
    held: RefCell<HashMap<PathBuf, Held>>,
    unreported: RefCell<Vec<(PathBuf, Contents)>>,
}

struct Held {
    bytes: Bytes,
    contents: Contents,
    /// None for a file that was given rather than read.
    modified: Option<SystemTime>,
}

impl Files {
    /// Reads from the file system.
    pub fn on_disk() -> Rc<Self> {
        Rc::new(Self { on_disk: true, ..Self::default() })
    }

    /// Holds only what [`Files::insert`] gives it.
    pub fn archive() -> Rc<Self> {
        Rc::default()
    }

    /// Makes `path` read as `bytes` from now on.
    pub fn insert(&self, path: PathBuf, bytes: Vec<u8>) {
        self.share(path, Arc::new(bytes));
    }

    /// The same, with the [`Files::contents`] that another thread has.
    pub(super) fn share(&self, path: PathBuf, contents: Contents) {
        self.hold(path, contents, None);
    }

    /// What `path` has last read as.
    pub(super) fn contents(&self, path: &Path) -> Option<Contents> {
        self.held.borrow().get(path).map(|held| held.contents.clone())
    }

    fn hold(&self, path: PathBuf, contents: Contents, modified: Option<SystemTime>) -> Bytes {
        let bytes = bytes::view(contents.clone());
        self.unreported.borrow_mut().push((path.clone(), contents.clone()));
        self.held.borrow_mut().insert(path, Held { bytes: bytes.clone(), contents, modified });
        bytes
    }

    /// The contents of a file that has no name.
    pub fn mapped(file: &File) -> io::Result<Bytes> {
        bytes::mapped(file).map(bytes::view)
    }

    /// The contents of `path`.
    pub fn read(&self, path: &Path) -> io::Result<Bytes> {
        self.load(path, path, self.on_disk)
    }

    /// The contents of `path`, which are kept under `name`. The path holds a build id, so a file on any disk is the
    /// right one, and an archive that lacks it looks there too.
    pub fn read_by_build_id(&self, path: &Path, name: &Path) -> io::Result<Bytes> {
        self.load(path, name, true)
    }

    fn load(&self, path: &Path, name: &Path, may_use_disk: bool) -> io::Result<Bytes> {
        let modified = self.modified(path);
        let held = self.held.borrow().get(name).and_then(|held| {
            let current = held.modified.is_none() || modified.is_none() || held.modified == modified;
            current.then(|| held.bytes.clone())
        });
        match held {
            Some(bytes) => Ok(bytes),
            None if !may_use_disk => Err(io::ErrorKind::NotFound.into()),
            // Opening a FIFO or a device could block for ever.
            None if !fs::metadata(path)?.is_file() => Err(io::Error::other("not a regular file")),
            None => Ok(self.hold(name.to_owned(), bytes::mapped(&File::open(path)?)?, modified)),
        }
    }

    /// When `path` last changed on disk. An archive has no times.
    pub fn modified(&self, path: &Path) -> Option<SystemTime> {
        self.on_disk.then(|| fs::metadata(path).and_then(|file| file.modified()).ok())?
    }

    /// Whether `path` has been written since `time`. Its date can lie ahead, as after unzipping in another time
    /// zone, so the inode's own time of change, which nothing can set, must agree.
    pub fn is_written_since(&self, path: &Path, time: SystemTime) -> bool {
        let changed = |file: fs::Metadata| Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        self.modified(path).is_some_and(|modified| modified > time)
            && fs::metadata(path).is_ok_and(|file| SystemTime::UNIX_EPOCH + changed(file) > time)
    }

    /// The paths of all that has been read or given.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.held.borrow().keys().cloned().collect()
    }

    /// The files first read since the last call, for a recording to keep.
    pub fn newly_read(&self) -> Vec<(PathBuf, Contents)> {
        self.unreported.take()
    }
}
