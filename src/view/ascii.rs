//! Text in plain ASCII, for printers, exam systems and LaTeX's `verbatim`.

use unicode_width::UnicodeWidthChar;

/// What stands for a character that stacklens itself draws with.
fn spelling(character: char) -> Option<&'static str> {
    Some(match character {
        '─' | '━' | '═' | '╌' | '┄' | '–' | '—' | '−' => "-",
        '│' | '┃' | '║' | '╎' | '┆' => "|",
        '└' | '╰' => "`",
        '\u{2500}'..='\u{257f}' => "+",
        '→' => "->",
        '←' => "<-",
        '◄' | '‹' => "<",
        '▶' | '▷' | '►' | '›' => ">",
        '↑' | '▲' => "^",
        '↓' | '▼' => "v",
        '…' => "...",
        '·' => ".",
        '×' | '✖' => "x",
        '●' | '◆' | '•' => "*",
        '“' | '”' => "\"",
        '‘' | '’' => "'",
        '≤' => "<=",
        '≥' => ">=",
        '↵' => "\\n",
        '▁' | '▂' => "_",
        '▃' | '▄' => "-",
        '▅' | '▆' => "=",
        '▇' | '█' => "#",
        _ => return None,
    })
}

/// `line` in ASCII. Any other character is escaped as in C. What that adds is taken from the next gap or rule, so that
/// columns stay in place where there is room.
pub fn plain(line: &str) -> String {
    let (mut plain, mut excess) = (String::with_capacity(line.len()), 0);
    let mut is_quoted = false;
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        is_quoted ^= character == '"';
        let is_spare = !is_quoted && matches!(character, ' ' | '─') && characters.peek() == Some(&character);
        if is_spare && excess > 0 {
            excess -= 1;
            continue;
        }
        let start = plain.len();
        match (spelling(character), u32::from(character)) {
            _ if character.is_ascii() => plain.push(character),
            // Between two phrases it is no full stop.
            _ if character == '·' && plain.strip_suffix(' ').is_some_and(|it| !it.ends_with(' ')) => plain.push('-'),
            (Some(spelling), _) => plain.push_str(spelling),
            (None, code @ ..=0xffff) => plain.push_str(&format!("\\u{code:04x}")),
            (None, code) => plain.push_str(&format!("\\U{code:08x}")),
        }
        excess += plain.len() - start - character.width().unwrap_or(1);
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::plain;

    #[test]
    fn columns_stay_in_place() {
        assert_eq!(plain("a → b    ◄ rsp"), "a -> b   < rsp");
        assert_eq!(plain("├─ f(…) ──────┤"), "+- f(...) ----+");
        assert_eq!(plain("\"é  😀\""), r#""\u00e9  \U0001f600""#);
    }
}
