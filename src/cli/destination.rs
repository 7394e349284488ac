//! What `-o` may name: never a file that the user would lose, and no name that promises another format.

use anyhow::{Result, bail, ensure};
use nix::unistd::{AccessFlags, access};
use std::{
    fs::{self, File, Metadata},
    io::{self, Read},
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::Path,
};

/// The extensions of the formats that some command writes.
const OWN_FORMATS: &str = "json jsonl csv md markdown pdf png folded svg dot gv mmd mermaid html htm stacklens";
/// The extensions of well-known formats that none does. Any extension in neither list is taken for text.
const OTHER_FORMATS: &str = "tex latex tikz pgf typ rst adoc org rtf doc docx odt pages epub \
    ps eps dvi xps ppt pptx odp key xls xlsx ods numbers tsv parquet db sqlite sql \
    xml xhtml mhtml yaml yml toml ini ipynb graphml drawio puml vsdx pprof \
    apng jpg jpeg gif bmp tif tiff webp avif heic ico ppm emf wmf svgz psd mp4 webm mov avi mkv \
    zip gz tgz bz2 xz zst tar 7z rar exe dll o a so ld dwo dwp \
    rs go zig f90 py sh js ts css java lua mk cmake";

/// The extension of `path`, in lower case.
pub fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_str()?.to_ascii_lowercase())
}

fn is_among(list: &str, extension: &str) -> bool {
    list.split_whitespace().any(|known| known == extension)
}

/// Whether some command writes the format that `extension` names.
pub fn is_own_format(extension: &str) -> bool {
    is_among(OWN_FORMATS, extension)
}

fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

fn metadata_of(stream: impl AsFd) -> io::Result<Metadata> {
    File::from(stream.as_fd().try_clone_to_owned()?).metadata()
}

/// Whether a report for `path` goes where standard output does, as one for `/dev/stdout` would.
pub fn is_stdout(path: Option<&Path>) -> bool {
    path.is_none_or(|path| {
        let files = fs::metadata(path).ok().zip(metadata_of(io::stdout()).ok());
        path != "/dev/null" && files.is_some_and(|(file, stdout)| is_same(&file, &stdout))
    })
}

/// Fails if `path` is no place for a report, whatever the command reads.
pub fn check(path: &Path) -> Result<()> {
    let name = path.display();
    // A link is written through, so the name that it leads to counts too.
    for path in [path, &path.canonicalize().unwrap_or_default()] {
        ensure!(!super::build::is_source_file(path), "{name} is source code, not a report; give -o another name");
        if let Some(extension) = extension(path).filter(|extension| is_among(OTHER_FORMATS, extension)) {
            bail!("{name} asks for {extension}, which stacklens does not write; see --help for this command's formats");
        }
    }
    let Some(old) = OldFile::at(Some(path)) else { return Ok(()) };
    let mut start = Vec::new();
    // A file that cannot be read is not one that the command reads.
    File::open(path).and_then(|file| file.take(8).read_to_end(&mut start)).ok();
    let loss = if [&b"\x7fELF"[..], b"#!", b"!<arch>"].iter().any(|magic| start.starts_with(magic)) {
        "is a program, a library or a core file"
    } else if metadata_of(io::stdin()).is_ok_and(|stdin| is_same(&stdin, &old.metadata)) {
        "is the program's standard input"
    } else if old.metadata.permissions().readonly() || access(path, AccessFlags::W_OK).is_err() {
        "is read-only"
    } else {
        return Ok(());
    };
    bail!("{name} {loss}, and would be replaced by the report; give -o another name")
}

/// The file that a report is going to replace.
pub struct OldFile {
    metadata: Metadata,
}

impl OldFile {
    /// None if `output` is no regular file yet, so that nothing can be lost.
    pub fn at(output: Option<&Path>) -> Option<Self> {
        fs::metadata(output?).ok().filter(Metadata::is_file).map(|metadata| Self { metadata })
    }

    /// Fails if it is one of `inputs`, under any name.
    pub fn spare(&self, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
        let is_it = |input: &Path| fs::metadata(input).is_ok_and(|file| is_same(&file, &self.metadata));
        match inputs.into_iter().find(|input| is_it(input.as_ref())) {
            Some(input) => {
                bail!("{} would be replaced by its own report; give -o another name", input.as_ref().display())
            }
            None => Ok(()),
        }
    }
}
