//! The arguments that a format of `printf` or `scanf` asks for.

use super::ArgumentUse;

/// Which family of functions reads a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Print,
    Scan,
}

/// An argument that a format asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    /// Or a pointer.
    Integer(ArgumentUse),
    Double,
    /// It always goes on the stack.
    LongDouble,
}

impl Format {
    /// The arguments that `text` asks for, as far as they are certain. If it numbers them, none is.
    pub fn conversions(self, text: &[u8]) -> Vec<Conversion> {
        use {ArgumentUse::*, Conversion::*};
        // `%m` allocates in `scanf`, and is a whole conversion in `printf`.
        let is_flag = |byte: &u8| b"-+ #'0123456789.*hlqjztL".contains(byte) || self == Self::Scan && *byte == b'm';
        let mut found = Vec::new();
        let mut rest = text.split(|&byte| byte == 0).next().unwrap_or_default();
        while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
            rest = &rest[percent + 1..];
            let (flags, after) = rest.split_at(rest.iter().take_while(|byte| is_flag(byte)).count());
            let Some((&letter, after)) = after.split_first() else { break };
            rest = if letter == b'[' { after_set(after) } else { after };

            let has = |flag| flags.contains(&flag);
            if self == Self::Print {
                found.extend(flags.iter().filter(|&&flag| flag == b'*').map(|_| Integer(Plain)));
            }
            found.push(match (self, letter) {
                (_, b'$') => return Vec::new(),
                (_, b'%') | (Self::Print, b'm') => continue,
                (Self::Scan, _) if has(b'*') => continue,
                (Self::Scan, b's' | b'[') if !has(b'm') && !has(b'l') => Integer(Scans),
                (Self::Scan, _) | (_, b'n') => Integer(Touches),
                (_, b's') if has(b'.') || has(b'l') => Integer(Touches),
                (_, b's') => Integer(String),
                _ if b"diuoxXcp".contains(&letter) => Integer(Plain),
                _ if !b"fFeEgGaA".contains(&letter) => break,
                _ if has(b'L') => LongDouble,
                _ => Double,
            });
        }
        found
    }
}

/// What follows the set of a `%[`, whose first member may be a `]`.
fn after_set(text: &[u8]) -> &[u8] {
    let second = 1 + usize::from(text.first() == Some(&b'^'));
    let end = text.iter().skip(second).position(|&byte| byte == b']');
    end.map_or(text, |end| &text[second + end..])
}

#[cfg(test)]
mod tests {
    use super::{ArgumentUse::*, Conversion::*, Format};

    #[test]
    fn a_format_of_printf_tells_its_arguments() {
        let of = |text| Format::Print.conversions(text);
        assert_eq!(of(b"%d%% %.2f %-8s %m\0%d"), [Integer(Plain), Double, Integer(String)]);
        assert_eq!(of(b"%Lf %.*s"), [LongDouble, Integer(Plain), Integer(Touches)]);
        assert_eq!(of(b"%lu %Y %d"), [Integer(Plain)]);
        assert_eq!(of(b"%2$s %1$d"), []);
    }

    #[test]
    fn a_format_of_scanf_tells_its_arguments() {
        let conversions = Format::Scan.conversions(b"%lf %*s %9[^]%s] %s %ms %");
        assert_eq!(conversions, [Touches, Scans, Scans, Touches].map(Integer));
    }
}
