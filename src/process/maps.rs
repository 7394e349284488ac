//! A process's address space, from `/proc/PID/maps`. Paths there are bytes, not always UTF-8.

use std::{ffi::OsStr, ops::Range, os::unix::ffi::OsStrExt, path::PathBuf};

/// One line of the map.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Area {
    pub range: Range<u64>,
    pub readable: bool,
    pub executable: bool,
    /// Where in its file it starts.
    pub offset: u64,
    /// A file, a name such as `[stack]`, or empty.
    pub path: PathBuf,
}

/// The areas that the text of a map lists.
pub(super) fn parse(map: &[u8]) -> Vec<Area> {
    map.split(|&byte| byte == b'\n').filter_map(parse_line).collect()
}

fn parse_line(line: &[u8]) -> Option<Area> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || std::str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let ((start, end), permissions, offset) = (text()?.split_once('-')?, text()?, text()?);
    let path = fields.nth(2).unwrap_or_default().trim_ascii_start();
    Some(Area {
        range: hex(start)?..hex(end)?,
        readable: permissions.contains('r'),
        executable: permissions.contains('x'),
        offset: hex(offset)?,
        path: OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into(),
    })
}

/// Each file that has code in `areas`, with all the addresses that it spans.
pub fn loaded_files(areas: &[Area]) -> Vec<(PathBuf, Range<u64>)> {
    let mut files: Vec<(Area, bool)> = Vec::new();
    for area in areas.iter().filter(|area| area.path.is_absolute() || area.path.as_os_str() == "[vdso]") {
        match files.last_mut() {
            // A small file's first page can be mapped once for each of its segments.
            Some((file, has_code))
                if file.path == area.path
                    && (area.offset > 0 || file.range.end == area.range.start && !area.is_long_after(file)) =>
            {
                file.range.end = area.range.end;
                *has_code |= area.executable;
            }
            _ => files.push((area.clone(), area.executable)),
        }
    }
    files
        .into_iter()
        .filter(|(file, has_code)| *has_code && file.offset == 0)
        .map(|(file, _)| (file.path, file.range))
        .collect()
}

impl Area {
    /// Whether this is too far from the start of `file` to be one of its first few segments.
    fn is_long_after(&self, file: &Self) -> bool {
        self.range.start - file.range.start > 3 * super::PAGE
    }
}
