//! Finds the submissions among a marker's files and folders.

use crate::cli::build::{Language, included_names};
use anyhow::{Context, Result};
use globset::GlobSet;
use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

/// One student's file or folder.
pub struct Submission {
    /// What its row is called.
    pub name: String,
    pub path: PathBuf,
}

/// What `folder` holds, in order of name, without what editors and archivers leave there.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with(['.', '#']) && !name.ends_with('~') && !["__MACOSX", "CMakeFiles"].contains(&&*name)
    });
    paths.sort();
    Ok(paths)
}

/// Whether `path` is an executable or a recording.
pub fn is_built(path: &Path) -> bool {
    let mut start = [0; 4];
    let is_read = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    is_read && (&start == b"\x7fELF" || path.extension().is_some_and(|extension| extension == "stacklens"))
}

impl Submission {
    pub fn at(path: &Path) -> Self {
        Self { name: path.components().as_path().to_string_lossy().into_owned(), path: path.to_owned() }
    }

    /// Each file and each folder in `folder`. A header there is for all of them.
    pub fn all_in(folder: &Path) -> Result<Vec<Self>> {
        let mut paths = entries(folder).with_context(|| format!("cannot read {}; check it", folder.display()))?;
        paths.retain(|path| Language::named_by(path) != Some(Language::Header));
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(paths.into_iter().map(|path| Self { name: name(&path), path }).collect())
    }

    /// Its file, or the sources in its folder that are `wanted` and that no other includes.
    pub fn files(&self, wanted: &GlobSet) -> io::Result<Vec<PathBuf>> {
        if !self.path.is_dir() {
            return Ok(vec![self.path.clone()]);
        }
        let (mut sources, mut folders) = (Vec::new(), vec![self.path.clone()]);
        while let Some(folder) = folders.pop() {
            for path in entries(&folder)? {
                // A link may lead in a circle, or into another student's folder.
                if path.is_dir() && !path.is_symlink() {
                    folders.push(path);
                } else if path.is_file() && Language::named_by(&path).is_some_and(|it| it != Language::Header) {
                    sources.push(path);
                }
            }
        }
        sources.retain(|path| wanted.is_empty() || path.file_name().is_some_and(|name| wanted.is_match(name)));
        let texts = sources.iter().map(|path| Ok(included_names(&String::from_utf8_lossy(&fs::read(path)?))));
        let included = texts.collect::<io::Result<Vec<_>>>()?.concat();
        sources.retain(|path| !included.iter().any(|name| path.file_name() == name.file_name()));
        Ok(sources)
    }
}
