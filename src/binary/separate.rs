//! Debug info in a file of its own: installed, beside the program, or in debuginfod's cache. Nothing is downloaded.

use super::{Bytes, Image};
use object::Object;
use std::{
    env,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// The file that holds the debug info of a stripped image, found by build id or by debuglink.
pub(super) fn debug_file(image: &Image) -> Option<Bytes> {
    let elf = image.elf();
    if elf.has_debug_symbols() {
        return None;
    }
    elf.build_id().ok().flatten().and_then(|id| by_build_id(image, id)).or_else(|| image.linked_debug_file())
}

impl Image {
    /// The file that its debuglink names.
    pub fn linked_debug_file(&self) -> Option<Bytes> {
        let (elf, folder) = (self.elf(), self.path.parent()?);
        let (name, checksum) = elf.gnu_debuglink().ok()??;
        let installed = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        [folder.to_owned(), folder.join(".debug"), installed]
            .iter()
            .filter_map(|folder| self.files.read(&folder.join(OsStr::from_bytes(name))).ok())
            .find(|file| crc32fast::hash(file) == checksum)
    }
}

/// The file that `dwz` has moved the shared parts of `debug_file` to.
pub(super) fn supplement(image: &Image, debug_file: &Bytes) -> Option<Bytes> {
    let (path, id) = object::File::parse(&**debug_file).ok()?.gnu_debugaltlink().ok()??;
    image.files.read(&image.path.with_file_name(OsStr::from_bytes(path))).ok().or_else(|| by_build_id(image, id))
}

fn by_build_id(image: &Image, id: &[u8]) -> Option<Bytes> {
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (folder, name) = hex.split_at_checked(2)?;
    let installed = PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{folder}/{name}.debug"));
    let cached = debuginfod_caches().map(|cache| cache.join(&hex).join("debuginfo"));
    // A cached file goes by the installed one's path, so that a recording finds it under any user's cache.
    let read = |path: PathBuf| image.files.read_by_build_id(&path, &installed).ok();
    // debuginfod marks a failed download with an empty file.
    [installed.clone()].into_iter().chain(cached).filter_map(read).find(|file| object::File::parse(&**file).is_ok())
}

/// The folders that debuginfod's clients keep their downloads in.
fn debuginfod_caches() -> impl Iterator<Item = PathBuf> {
    let folder = |variable| env::var_os(variable).map(PathBuf::from);
    let user_cache = folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let usual = user_cache.map(|cache| cache.join("debuginfod_client"));
    let older = env::home_dir().map(|home| home.join(".debuginfod_client_cache"));
    [folder("DEBUGINFOD_CACHE_PATH"), usual, older].into_iter().flatten()
}
