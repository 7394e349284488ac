//! The activation tree, or its merged paths, as an outline.

use super::{ALARM, FAINT, Look, RETURN, STRONG, printable, write_log_end};
use crate::report::tree::{Entry, Kind, Outline};
use std::io::{self, Write};

/// Writes an outline without recursion. `expand` gives an item's text and its children.
pub(super) fn outline<T>(
    out: &mut impl Write,
    look: Look,
    roots: Vec<T>,
    mut expand: impl FnMut(T) -> (String, Vec<T>),
) -> io::Result<()> {
    let mut levels = vec![roots.into_iter()];
    while let Some(level) = levels.last_mut() {
        let Some(item) = level.next() else {
            levels.pop();
            continue;
        };
        let guides = levels.iter().enumerate().skip(1).map(|(depth, level)| {
            match (depth + 1 == levels.len(), level.len() > 0) {
                (true, true) => "├─ ",
                (true, false) => "└─ ",
                (false, true) => "│  ",
                (false, false) => "   ",
            }
        });
        let (text, children) = expand(item);
        writeln!(out, "{}{text}", look.paint(FAINT, guides.collect::<String>()))?;
        levels.push(children.into_iter());
    }
    Ok(())
}

fn line(look: Look, entry: &Entry) -> String {
    let label = printable(&entry.label);
    if entry.kind == Kind::Fold {
        return look.paint(FAINT, label).to_string();
    }
    let value = entry.value.as_ref().map(|value| format!(" {}", look.paint(RETURN, printable(value))));
    let remark = |style, text: &Option<String>| Some(look.paint(style, format!("  [{}]", text.as_ref()?)).to_string());
    let ending = remark(if entry.kind == Kind::Unwound { ALARM } else { FAINT }, &entry.ending);
    [Some(label.into_owned()), value, ending, remark(FAINT, &entry.origin)].into_iter().flatten().collect()
}

/// Writes a line for each entry.
pub fn write(out: &mut impl Write, look: Look, Outline { entries, roots, log_end }: &Outline) -> io::Result<()> {
    for (index, root) in roots.iter().enumerate() {
        let mut tops = vec![root];
        if let Entry { kind: Kind::Heading, label, children, .. } = &entries[*root] {
            writeln!(out, "{}{}", if index == 0 { "" } else { "\n" }, look.paint(STRONG, label))?;
            tops = children.iter().collect();
        }
        outline(out, look, tops, |&at| (line(look, &entries[at]), entries[at].children.iter().collect()))?;
    }
    write_log_end(out, look, *log_end)
}
