//! The frames of a stack, as one chain or as a table, and what is inside the large ones.

use super::Page;
use crate::{
    analysis::depth::{Cost, FoldedPath, FrameClass, Local, Part, PathFrame, Recursion},
    report::depth::{MAX_NAME, short},
    view::text::{Width, clipped, counted, grouped, padded},
};
use std::io;

/// The frame's name, made short, and its arguments.
pub(super) fn label(link: &PathFrame) -> String {
    short(&link.function) + link.label.strip_prefix(&link.function).unwrap_or_default()
}

/// `parts`, with the middle of each run of more than `most` plain frames left out.
fn shortened(parts: &[Part], most: usize) -> Vec<Part> {
    let is_plain = |part: &Part| !matches!(part, Part::Recursion(_));
    let runs = parts.chunk_by(|a, b| is_plain(a) && is_plain(b)).flat_map(|run| {
        if run.len() <= most + 1 {
            return run.to_vec();
        }
        let middle = most / 2..run.len() - most / 2;
        let count = |part: &Part| if let Part::Omitted { frames, .. } = part { *frames } else { 1 };
        let hidden = &run[middle.clone()];
        let omitted =
            Part::Omitted { frames: hidden.iter().map(count).sum(), bytes: hidden.iter().map(Part::bytes).sum() };
        [&run[..middle.start], &[omitted], &run[middle.end..]].concat()
    });
    runs.collect()
}

/// The frame's name, then those of the calls inlined in it.
fn names(link: &PathFrame) -> impl Iterator<Item = String> {
    let inlined = link.inlined.iter().map(|name| format!("({})", clipped(&short(name), MAX_NAME)));
    [clipped(&short(&link.function), MAX_NAME)].into_iter().chain(inlined)
}

/// Joins names with `>`, into words that a line may break between.
fn chained(mut names: Vec<String>) -> Vec<String> {
    names.iter_mut().rev().skip(1).for_each(|name| name.push_str(" >"));
    names
}

/// The names of a turn, the first with `[` and the last with `] × 77`.
fn bracketed(recursion: &Recursion) -> Vec<String> {
    const MAX_NAMES: usize = 24;
    let mut names: Vec<_> = recursion.turn.iter().flat_map(names).collect();
    if names.len() > MAX_NAMES {
        names.splice(MAX_NAMES / 2..names.len() - MAX_NAMES / 2, ["…".to_owned()]);
    }
    names[0].insert_str(0, "[ ");
    let or_others = if recursion.shapes > 1 { " | …" } else { "" };
    names.last_mut().into_iter().for_each(|last| *last += &format!("{or_others} ] × {}", grouped(recursion.repeats)));
    names
}

/// The frame with its arguments and its line.
pub(super) fn located(link: &PathFrame) -> String {
    link.line.as_ref().map_or_else(|| label(link), |line| format!("{}, {line}", label(link)))
}

/// Such as `48 bytes`, or `52 bytes on average`.
pub(super) fn turn_cost(recursion: &Recursion) -> String {
    format!("{}{}", counted(recursion.bytes_per_repeat, "byte"), if recursion.steady { "" } else { " on average" })
}

impl Page<'_> {
    /// Such as `main > run > [ expr > (term) > factor ] × 77`.
    pub(super) fn chain(&mut self, path: &FoldedPath) -> io::Result<()> {
        let parts = shortened(&path.parts, 12);
        let words = parts.iter().flat_map(|part| match part {
            Part::Frame(link) => names(link).collect(),
            Part::Recursion(recursion) => bracketed(recursion),
            Part::Omitted { frames, .. } => vec![format!("… {} …", counted(*frames, "frame"))],
        });
        let mut words = chained(path.broken.map(|_| "?".to_owned()).into_iter().chain(words).collect());
        let has_inlined = words.iter().any(|word| word.starts_with('('));
        words.extend(has_inlined.then(|| "    ( ) inlined".to_owned()));
        self.flow("", words.iter().map(String::as_str))?;
        self.broken(path)
    }

    fn broken(&mut self, path: &FoldedPath) -> io::Result<()> {
        path.broken.map_or(Ok(()), |why| self.sentence(&format!("The older frames are not known: {why}.")))
    }

    /// One row for each frame or recursion, with its bytes. `base` names what lies above them.
    pub(super) fn frames(&mut self, path: &FoldedPath, base: &str) -> io::Result<()> {
        let parts = shortened(&path.parts, 20);
        let digits = parts.iter().map(Part::bytes).chain([path.base_bytes]).map(|bytes| grouped(bytes).len()).max();
        let lead =
            |bytes: Option<u64>| format!("  {:>1$}  ", bytes.map(grouped).unwrap_or_default(), digits.unwrap_or(0));
        self.flow(&lead(Some(path.base_bytes)), [if path.broken.is_some() { "not walked" } else { base }])?;
        for part in &parts {
            let bytes = lead(Some(part.bytes()));
            match part {
                Part::Frame(link) => self.flow(&bytes, [&*self.row(link, bytes.len())])?,
                Part::Omitted { frames, .. } => {
                    self.flow(&bytes, [&*format!("… {}", counted(*frames, "more frame"))])?
                }
                Part::Recursion(it) => {
                    let cost = format!(" ({} a turn)", turn_cost(it));
                    self.flow(&bytes, chained(bracketed(it)).iter().chain([&cost]).map(String::as_str))?;
                    if it.first.label != it.last.label {
                        let ends = [format!("from {}", label(&it.first)), format!("to {}", label(&it.last))];
                        self.flow(&format!("{}  ", lead(None)), ends.iter().map(String::as_str))?;
                    }
                }
            }
        }
        self.broken(path)
    }

    fn row(&self, link: &PathFrame, indent: usize) -> String {
        let mut text = chained([label(link)].into_iter().chain(names(link).skip(1)).collect()).join(" ");
        text += match link.nature {
            FrameClass::Untraced => " (not traced)",
            FrameClass::Function if link.bytes == 0 => " (made a tail call)",
            _ => "",
        };
        let Some(line) = link.line.as_ref().map(|line| clipped(&line.to_string(), MAX_NAME)) else { return text };
        let room = self.look.width.saturating_sub(indent + 2 + line.width());
        format!("{}  {line}", padded(&clipped(&text, room), room.min(MAX_NAME)))
    }

    /// Each function's bytes, and beside them the variables that take a good share of `total`.
    pub(super) fn costs(&mut self, costs: &[Cost], total: u64) -> io::Result<()> {
        const MAX_FUNCTIONS: usize = 8;
        const MAX_LOCALS: usize = 3;
        let share = |local: &Local| (100.0 * local.bytes as f64 / total.max(1) as f64).min(100.0);
        let origin = |local: &Local| {
            let from = local.inlined_from.as_ref().map(|function| format!("inlined from {function}"));
            local.line.iter().map(ToString::to_string).chain(from).collect::<Vec<_>>().join(", ")
        };
        let mut rows = Vec::new();
        for cost in costs.iter().take(MAX_FUNCTIONS) {
            let mut head = Some([short(&cost.function), grouped(cost.bytes)]);
            for local in cost.locals.iter().filter(|local| local.bytes > 8 && share(local) >= 5.0).take(MAX_LOCALS) {
                let [function, bytes] = head.take().unwrap_or_default();
                rows.push([function, bytes, local.declaration.clone(), format!("{:.0}%", share(local)), origin(local)]);
            }
            rows.extend(head.map(|[function, bytes]| [function, bytes, String::new(), String::new(), String::new()]));
        }
        let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        let [names, digits, declarations, shares] = [0, 1, 2, 3].map(width);
        let third = self.look.width / 3;
        let (names, declarations) =
            (names.min(if declarations == 0 { 2 * third } else { third }), declarations.min(third));
        let cell = |text: &str, width| padded(&clipped(text, width), width);
        for [function, bytes, declaration, share, origin] in &rows {
            let (function, declaration) = (cell(function, names), cell(declaration, declarations));
            self.flow(
                "  ",
                [format!("{function}  {bytes:>digits$}  {declaration}  {share:>shares$}  {origin}").trim_end()],
            )?;
        }
        self.more(costs.len().saturating_sub(MAX_FUNCTIONS), "more function")
    }
}
