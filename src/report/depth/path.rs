//! The frames of a stack, as one chain or as a table, and what is inside the large ones.

use crate::{
    analysis::depth::{Cost, FoldedPath, FrameClass, Local, OwnLine, Part, PathFrame, Recursion},
    report::{
        blocks::{Block, Blocks, FrameRow},
        columns::clipped,
        names::{MAX_NAME, short},
        words::{counted, grouped},
    },
};

/// The frame's name, made short, and its arguments.
pub(super) fn label(frame: &PathFrame) -> String {
    short(&frame.function) + frame.label.strip_prefix(&frame.function).unwrap_or_default()
}

/// The frame with its arguments and its line.
pub(super) fn located(frame: &PathFrame) -> String {
    frame.line.as_ref().map_or_else(|| label(frame), |line| format!("{}, {line}", label(frame)))
}

/// Such as `parse, json.c:40`.
pub(super) fn own_line(own: &OwnLine) -> String {
    format!("{}, {}", short(&own.function), own.line)
}

/// Such as `48 bytes`, or `52 bytes on average`.
pub(super) fn turn_cost(recursion: &Recursion) -> String {
    format!("{}{}", counted(recursion.bytes_per_repeat, "byte"), if recursion.steady { "" } else { " on average" })
}

/// The functions and the sizes of its parts, by which two paths can be told apart.
pub(super) fn outline(path: &FoldedPath) -> Vec<(String, u64)> {
    let function = |part: &Part| if let Part::Frame(frame) = part { frame.function.clone() } else { String::new() };
    path.parts.iter().map(|part| (function(part), part.bytes())).collect()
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

/// A name that is short enough for a chain. A method's own name, at the end, says more than its class.
fn brief(name: &str) -> String {
    let name = short(name);
    let tails = name.match_indices("::").map(|(at, _)| format!("…{}", &name[at..]));
    let fits = |text: &String| clipped(text, MAX_NAME) == *text;
    [name.clone()].into_iter().chain(tails).find(fits).unwrap_or_else(|| clipped(&name, MAX_NAME))
}

/// The frame's name, then those of the calls inlined in it.
fn names(frame: &PathFrame) -> impl Iterator<Item = String> {
    let mut inlined: Vec<_> = frame.inlined.iter().map(|name| format!("({})", brief(name))).collect();
    // Overloads forward to one another, and gcc lists a function twice where it has inlined it in two parts.
    inlined.dedup();
    [brief(&frame.function)].into_iter().chain(inlined)
}

/// Joins names with `>`, into pieces that a line may break between.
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
    if let Some(last) = names.last_mut() {
        *last += &format!("{or_others} ] × {}", grouped(recursion.repeats));
    }
    names
}

pub(super) fn plain_row(bytes: u64, text: &str) -> FrameRow {
    FrameRow { bytes: Some(bytes), pieces: text.split(' ').map(str::to_owned).collect(), line: None }
}

fn frame_row(frame: &PathFrame) -> FrameRow {
    let mut text = chained([label(frame)].into_iter().chain(names(frame).skip(1)).collect()).join(" ");
    text += match frame.class {
        _ if frame.switches_stacks => " (goes on to another stack)",
        FrameClass::Untraced => " (not traced)",
        FrameClass::Function if frame.bytes == 0 => " (made a tail call)",
        _ => "",
    };
    let line = frame.line.as_ref().map(|line| clipped(&line.to_string(), MAX_NAME));
    let address = || frame.address.filter(|_| frame.class != FrameClass::Signal).map(|it| format!("at {:#x}", it.0));
    let bytes = Some(frame.bytes).filter(|_| !frame.switches_stacks);
    FrameRow { bytes, pieces: vec![text], line: line.or_else(address) }
}

/// A row or two for each frame or recursion of `path`.
pub(super) fn frame_rows(path: &FoldedPath) -> Vec<FrameRow> {
    let mut rows = Vec::new();
    for part in &shortened(&path.parts, 20) {
        match part {
            Part::Frame(frame) => rows.push(frame_row(frame)),
            Part::Omitted { frames, bytes } => {
                rows.push(plain_row(*bytes, &format!("… {}", counted(*frames, "more frame"))))
            }
            Part::Recursion(it) => {
                let pieces = chained(bracketed(it)).into_iter().chain([format!(" ({} a turn)", turn_cost(it))]);
                rows.push(FrameRow { bytes: Some(it.bytes), pieces: pieces.collect(), line: None });
                let ends = vec![format!("from {}", label(&it.first)), format!("to {}", label(&it.last))];
                rows.extend(
                    (it.first.label != it.last.label).then(|| FrameRow { pieces: ends, ..FrameRow::default() }),
                );
            }
        }
    }
    rows
}

impl Blocks {
    /// Such as `main > run > [ expr > (term) > factor ] × 77`.
    pub(super) fn chain(&mut self, path: &FoldedPath) {
        let parts = shortened(&path.parts, 12);
        let names = parts.iter().flat_map(|part| match part {
            Part::Frame(frame) => names(frame).collect(),
            Part::Recursion(recursion) => bracketed(recursion),
            Part::Omitted { frames, .. } => vec![format!("… {} …", counted(*frames, "frame"))],
        });
        let mut pieces = chained(path.broken.map(|_| "?".to_owned()).into_iter().chain(names).collect());
        let has_inlined = pieces.iter().any(|piece| piece.starts_with('('));
        pieces.extend(has_inlined.then(|| "    ( ) inlined".to_owned()));
        self.add(Block::Chain(pieces));
        self.broken(path);
    }

    pub(super) fn broken(&mut self, path: &FoldedPath) {
        if let Some(why) = &path.broken {
            self.sentence(format!("The older frames are not known: {why}."));
        }
    }

    /// Each function's bytes, and beside them the variables that take a good share of `total`.
    pub(super) fn costs(&mut self, costs: &[Cost], total: u64) {
        const MAX_FUNCTIONS: usize = 8;
        const MAX_LOCALS: usize = 3;
        let share = |local: &Local| (100.0 * local.bytes as f64 / total.max(1) as f64).min(100.0);
        let origin = |local: &Local| {
            let from = local.inlined_from.as_ref().map(|function| format!("inlined from {function}"));
            local.line.iter().map(ToString::to_string).chain(from).collect::<Vec<_>>().join(", ")
        };
        let (mut rows, mut notes) = (Vec::new(), Vec::new());
        for cost in costs.iter().take(MAX_FUNCTIONS) {
            let mut head = Some([short(&cost.function), grouped(cost.bytes)]);
            for local in cost.locals.iter().filter(|local| local.bytes > 8 && share(local) >= 5.0).take(MAX_LOCALS) {
                let [function, bytes] = head.take().unwrap_or_default();
                rows.push([function, bytes, local.declaration.clone(), format!("{:.0}%", share(local)), origin(local)]);
                notes.extend(local.is_awaited.then(|| awaited(cost, local)));
            }
            rows.extend(head.map(|[function, bytes]| [function, bytes, String::new(), String::new(), String::new()]));
        }
        self.add(Block::Costs(rows));
        self.more(costs.len().saturating_sub(MAX_FUNCTIONS), "function");
        if let Some(note) = notes.into_iter().next() {
            self.add(Block::Gap);
            self.sentence(note);
        }
    }
}

fn awaited(cost: &Cost, future: &Local) -> String {
    format!(
        "{} awaits the {}, which takes {}. Each `.await` builds it in the frame, perhaps in several copies, \
         so keep its large locals on the heap.",
        short(&cost.function),
        future.declaration,
        counted(future.bytes, "byte"),
    )
}
