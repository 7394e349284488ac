//! A process's address space, from `/proc/PID/maps`. Paths there are bytes, not always UTF-8.

use std::{ffi::OsStr, ops::Range, os::unix::ffi::OsStrExt, path::PathBuf};

/// One line of the map.
#[derive(Clone, Debug, Default)]
pub struct Area {
    pub range: Range<u64>,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    /// Other processes may have the same memory.
    pub shared: bool,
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
        writable: permissions.contains('w'),
        executable: permissions.contains('x'),
        shared: permissions.contains('s'),
        offset: hex(offset)?,
        path: OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into(),
    })
}

/// Each file that has code in `areas`, with all the addresses that it spans.
pub fn loaded_files(areas: &[Area]) -> Vec<(PathBuf, Range<u64>)> {
    let named: Vec<&Area> =
        areas.iter().filter(|area| area.path.is_absolute() || area.path.as_os_str() == "[vdso]").collect();
    let mut files: Vec<LoadedFile> = Vec::new();
    for (index, area) in named.iter().enumerate() {
        let code_offset = area.executable.then_some(area.offset);
        match files.last_mut() {
            Some(file) if file.goes_on_in(area, named.get(index + 1).copied()) => {
                file.span.range.end = area.range.end;
                file.code_offset = file.code_offset.or(code_offset);
            }
            _ => files.push(LoadedFile { span: Area::clone(area), code_offset }),
        }
    }
    files
        .into_iter()
        .filter(|file| file.code_offset.is_some() && file.span.offset == 0)
        .map(|file| (file.span.path, file.span.range))
        .collect()
}

/// The areas so far of one load of a file.
struct LoadedFile {
    span: Area,
    /// Where in the file its first code is mapped from.
    code_offset: Option<u64>,
}

impl LoadedFile {
    /// Whether `area`, which `next` follows, is another of its segments.
    ///
    /// Offset 0 does not always start a load. lld and mold pack segments in the file, so a small file's first page
    /// is mapped once for each, as far apart as the pages that it was linked for.
    fn goes_on_in(&self, area: &Area, next: Option<&Area>) -> bool {
        const MAX_PAGE: u64 = 1 << 30;
        let is_near = area.range.start.wrapping_sub(self.span.range.end) <= MAX_PAGE;
        let precedes_code = next.is_some_and(|next| next.path == area.path && next.executable);
        let is_packed = match self.code_offset {
            None => area.executable,
            Some(0) => !area.executable && !precedes_code,
            Some(_) => false,
        };
        self.span.path == area.path && (area.offset > 0 || is_near && is_packed)
    }
}

#[cfg(test)]
mod tests {
    use super::{loaded_files, parse};

    /// The start and end of each load, among areas of one file.
    fn loads(areas: &[&str]) -> Vec<(u64, u64)> {
        let map: String = areas.iter().map(|area| format!("{area} 0:0 1 /a\n")).collect();
        loaded_files(&parse(map.as_bytes())).into_iter().map(|(_, range)| (range.start, range.end)).collect()
    }

    #[test]
    fn packed_segments_are_one_load_whatever_the_page_size() {
        let areas = ["1000-2000 r--p 0", "201000-202000 r-xp 0", "401000-402000 rw-p 0"];
        assert_eq!(loads(&areas), [(0x1000, 0x402000)]);
    }

    #[test]
    fn a_second_load_and_a_copy_read_as_data_stay_apart() {
        let twice =
            ["1000-2000 r--p 0", "2000-3000 r-xp 0", "3000-4000 rw-p 0", "4000-5000 r--p 0", "5000-6000 r-xp 0"];
        assert_eq!(loads(&twice), [(0x1000, 0x4000), (0x4000, 0x6000)]);
        let copy_below = ["1000-4000 r--p 0", "4000-5000 r--p 0", "5000-6000 r-xp 1000"];
        assert_eq!(loads(&copy_below), [(0x4000, 0x6000)]);
        let copy_far_above = ["1000-2000 r-xp 0", "7f0000000000-7f0000001000 r--p 0"];
        assert_eq!(loads(&copy_far_above), [(0x1000, 0x2000)]);
    }
}
