//! What well-known library functions do with their pointer arguments. The log has a library's writes but not its reads.

/// What a function does with one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// It is no pointer, or is not followed.
    None,
    /// It may read or write there, or nothing at all.
    Touches,
    /// It reads the first byte at least.
    Reads,
    /// It reads up to the NUL.
    String,
    /// It writes there, and nowhere else in any frame.
    Writes,
    /// It reads a string, and writes at its end.
    Appends,
    /// `scanf` writes a string there.
    Scans,
    /// A format, whose arguments follow.
    PrintFormat,
    ScanFormat,
}

/// The uses of the first arguments of the function with this symbol.
pub fn of(symbol: &str) -> &'static [Use] {
    use Use::*;
    let name = symbol.trim_start_matches("__isoc99_").trim_start_matches("__isoc23_");
    match name {
        "strcpy" | "stpcpy" | "__strcpy_chk" => &[Writes, String],
        "strcat" | "__strcat_chk" => &[Appends, String],
        "strncat" => &[Appends, Touches],
        "strncpy" | "memcpy" | "memmove" | "mempcpy" => &[Writes, Touches],
        "memset" | "bzero" | "gets" | "fgets" | "fread" | "getcwd" | "strftime" | "vsprintf" | "vsnprintf" => &[Writes],
        "read" | "pread" | "pread64" | "recv" | "readlink" => &[None, Writes],
        "strlen" | "puts" | "fputs" | "strdup" | "strrchr" | "system" => &[String],
        "strcmp" | "strcasecmp" => &[Reads, Reads],
        "strchr" | "atoi" | "atol" | "atof" | "strtol" | "strtoul" | "strtod" | "fopen" => &[Reads],
        "strncmp" | "memcmp" | "strstr" | "strtok" | "strspn" | "strcspn" => &[Touches, Touches],
        "memchr" | "fwrite" | "qsort" | "free" | "realloc" | "pthread_mutex_lock" => &[Touches],
        "write" | "send" => &[None, Touches],
        "printf" => &[PrintFormat],
        "fprintf" | "dprintf" | "__printf_chk" => &[None, PrintFormat],
        "__fprintf_chk" => &[None, None, PrintFormat],
        "sprintf" => &[Writes, PrintFormat],
        "snprintf" => &[Writes, None, PrintFormat],
        "__sprintf_chk" => &[Writes, None, None, PrintFormat],
        "scanf" => &[ScanFormat],
        "fscanf" => &[None, ScanFormat],
        "sscanf" => &[Reads, ScanFormat],
        // `stream << text` and `stream >> text`, for a `char` pointer.
        _ if name.starts_with("_ZStls") && name.ends_with("PKc") => &[None, String],
        _ if name.starts_with("_ZStrs") && name.ends_with("PS3_") => &[None, Scans],
        _ => &[],
    }
}

/// The uses of the integer and pointer arguments that follow a format, as far as they are certain.
pub fn of_format(kind: Use, format: &[u8]) -> Vec<Use> {
    /// Later ones go on the stack, among the pointers.
    const MAX_REALS: usize = 8;
    let (mut uses, mut reals, mut rest) = (Vec::new(), 0, format);
    while let Some(start) = rest.iter().position(|&byte| byte == b'%') {
        let length = rest[start + 1..].iter().take_while(|byte| b"-+ #'0123456789.*hlqjztmL".contains(byte)).count();
        let (flags, after) = rest[start + 1..].split_at(length);
        let Some((&conversion, after)) = after.split_first() else { break };
        rest = after;
        let has = |flag| flags.contains(&flag);
        if conversion == b'[' {
            let first = 1 + usize::from(rest.first() == Some(&b'^'));
            rest = &rest[rest.iter().skip(first).position(|&byte| byte == b']').map_or(0, |end| first + end)..];
        }
        if kind == Use::PrintFormat {
            uses.extend(flags.iter().filter(|&&flag| flag == b'*').map(|_| Use::None));
        }
        match (kind, conversion) {
            (_, b'%') if flags.is_empty() => {}
            (_, b'$') => return Vec::new(),
            (Use::ScanFormat, _) if has(b'*') => {}
            (Use::ScanFormat, b's' | b'[') if !has(b'm') && !has(b'l') => uses.push(Use::Scans),
            (Use::ScanFormat, _) => uses.push(Use::Touches),
            _ if has(b'L') || has(b'm') => break,
            (_, b's') => uses.push(if has(b'.') || has(b'l') { Use::Touches } else { Use::String }),
            (_, b'n') => uses.push(Use::Touches),
            (_, b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'c' | b'p') => uses.push(Use::None),
            (_, b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A') if reals < MAX_REALS => reals += 1,
            _ => break,
        }
    }
    uses
}

#[cfg(test)]
mod tests {
    use super::{Use::*, of_format};

    #[test]
    fn a_format_tells_which_arguments_are_followed() {
        assert_eq!(of_format(PrintFormat, b"%d%% %.2f %-8s %p %.*s"), [None, String, None, None, Touches]);
        assert_eq!(of_format(PrintFormat, b"%s %Lf %s"), [String]);
        assert_eq!(of_format(PrintFormat, b"%2$s %1$d"), []);
        assert_eq!(of_format(ScanFormat, b"%lf %*s %9[^]%s] %s %"), [Touches, Scans, Scans]);
    }
}
