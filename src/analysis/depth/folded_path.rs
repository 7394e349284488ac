//! A path of any length in a few dozen entries, with its recursions folded.

use super::{
    Cost, FrameClass, Hoisting, OwnLine, ThreadLocals,
    costs::mean,
    fold::{self, Fold},
    path::Path,
};
use crate::{
    binary::{FileAddr, Line},
    unwind::WalkEnd,
};
use std::ops::Range;

/// Of a longer run of frames that do not repeat, only both ends are kept.
const MAX_FRAMES: usize = 200;

/// The frames of a stack, oldest first.
#[derive(Clone, Default)]
pub struct FoldedPath {
    /// What lies above the first frame: the environment or thread-local data, and start-up code.
    pub base_bytes: u64,
    /// The thread-local data, where it is a large part of that.
    pub thread_locals: Option<ThreadLocals>,
    /// The frames.
    pub parts: Vec<Part>,
    /// Why the oldest frames are missing, if they are.
    pub broken: Option<WalkEnd>,
    /// The last line of the user's own code.
    pub own_line: Option<OwnLine>,
    /// How many frames it has.
    pub frames: u64,
}

/// Some frames in a row.
#[derive(Clone)]
pub enum Part {
    Frame(PathFrame),
    Recursion(Box<Recursion>),
    Omitted { frames: u64, bytes: u64 },
}

/// One frame.
#[derive(Clone)]
pub struct PathFrame {
    /// The function's name.
    pub function: String,
    /// The name with the arguments.
    pub label: String,
    /// What it is.
    pub class: FrameClass,
    /// Its size. One that has made a tail call has none.
    pub bytes: u64,
    /// The next frame is on another stack, so its size counts as nothing.
    pub switches_stacks: bool,
    /// The line that it has reached: the user's own, if a system header's code has been inlined there.
    pub line: Option<Line>,
    /// An address inside its current instruction, as its file has it and `addr2line` takes it.
    pub address: Option<FileAddr>,
    /// The inlined calls that are under way in it, outermost first.
    pub inlined: Vec<String>,
}

/// A cycle of calls, and how often it went round.
#[derive(Clone)]
pub struct Recursion {
    /// A turn of the commonest shape.
    pub turn: Vec<PathFrame>,
    /// How many shapes the turns have.
    pub shapes: usize,
    /// How many turns began.
    pub repeats: u64,
    /// What a whole turn takes on average.
    pub bytes_per_repeat: u64,
    /// Every whole turn took the same.
    pub steady: bool,
    /// What all turns take.
    pub bytes: u64,
    /// What was in use before the first.
    pub bytes_before: u64,
    /// The frame that began it.
    pub caller: Option<PathFrame>,
    /// The last line of the user's own code before it.
    pub own_line: Option<OwnLine>,
    /// The first frame of the first turn.
    pub first: PathFrame,
    /// The first frame of the last turn.
    pub last: PathFrame,
    /// Each function's share of an average turn, largest first.
    pub costs: Vec<Cost>,
    /// What keeping some functions from being inlined would save.
    pub hoisting: Option<Hoisting>,
    pub(super) frames_before: u64,
    pub(super) frames_per_repeat: f64,
}

impl Recursion {
    /// The turn in which a stack of `limit` bytes would run out, at `bytes_per_repeat`.
    pub fn last_turn_in(&self, limit: u64, bytes_per_repeat: u64) -> Option<u64> {
        (bytes_per_repeat > 0).then(|| limit.saturating_sub(self.bytes_before).div_ceil(bytes_per_repeat))
    }
}

impl Part {
    /// How much of the stack it takes.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Frame(frame) => frame.bytes,
            Self::Recursion(recursion) => recursion.bytes,
            Self::Omitted { bytes, .. } => *bytes,
        }
    }
}

impl FoldedPath {
    /// From the top of the stack to the end of its last frame.
    pub fn bytes(&self) -> u64 {
        self.parts.iter().fold(self.base_bytes, |sum, part| sum.saturating_add(part.bytes()))
    }

    /// The recursion that takes the most bytes.
    pub fn recursion(&self) -> Option<&Recursion> {
        let all = self.parts.iter().filter_map(|part| if let Part::Recursion(it) = part { Some(&**it) } else { None });
        all.max_by_key(|recursion| recursion.bytes)
    }

    /// The oldest of the program's own functions, unless the oldest frames are missing.
    pub fn root(&self) -> Option<&str> {
        if self.broken.is_some() {
            return None;
        }
        let mut frames = self.parts.iter().flat_map(|part| match part {
            Part::Frame(frame) => std::slice::from_ref(frame),
            Part::Recursion(recursion) => &recursion.turn,
            Part::Omitted { .. } => &[],
        });
        frames.find(|frame| frame.class == FrameClass::Function).map(|frame| frame.function.as_str())
    }
}

impl Path<'_> {
    /// The folded form of a path on a stack that starts at `top`.
    pub(super) fn folded(&self, top: u64) -> FoldedPath {
        let (mut parts, mut done) = (Vec::new(), 0);
        for fold in fold::folds(&self.kind_of) {
            self.list(done..fold.range.start, &mut parts);
            done = fold.range.end;
            parts.push(Part::Recursion(Box::new(self.recursion(&fold, top))));
        }
        self.list(done..self.entries.len(), &mut parts);
        let base_bytes = top.saturating_sub(self.top(0));
        FoldedPath {
            base_bytes,
            thread_locals: self.has_thread_locals.then(|| ThreadLocals::within(base_bytes, self.modules)).flatten(),
            parts,
            broken: self.broken,
            own_line: self.own_line_before(self.entries.len()),
            frames: self.entries.len() as u64,
        }
    }

    fn list(&self, range: Range<usize>, parts: &mut Vec<Part>) {
        let frame = |index| Part::Frame(self.frame(index));
        if range.len() <= MAX_FRAMES {
            return parts.extend(range.map(frame));
        }
        let middle = range.start + MAX_FRAMES / 2..range.end - MAX_FRAMES / 2;
        parts.extend((range.start..middle.start).map(frame));
        parts.push(Part::Omitted { frames: middle.len() as u64, bytes: self.span(&middle) });
        parts.extend((middle.end..range.end).map(frame));
    }

    fn span(&self, range: &Range<usize>) -> u64 {
        self.top(range.start).saturating_sub(self.top(range.end))
    }

    fn frame(&self, index: usize) -> PathFrame {
        let (kind, pc) = (self.kind(index), self.entries.at(index).pc);
        let located = self.modules.locate(pc);
        let inlined = self.code(index).zip(located).map(|((image, function), (_, at))| {
            function.body(image).inlined_at(at).map(|call| call.name.clone()).collect()
        });
        let line = located.and_then(|(image, at)| image.line_at(at));
        PathFrame {
            function: kind.name.clone(),
            label: self.label(index),
            class: kind.class,
            bytes: if self.switches_stacks(index) { 0 } else { self.bytes(index) },
            switches_stacks: self.switches_stacks(index),
            line: line.map(|line| self.own_line(index, pc).map_or(line, |own| own.line)),
            address: located.map(|(_, at)| at),
            inlined: inlined.unwrap_or_default(),
        }
    }

    fn recursion(&self, fold: &Fold, top: u64) -> Recursion {
        let (whole, turns) = (fold.range.start..fold.last, fold.turns as u64 - 1);
        let mut costs: Vec<_> = self.shares(whole.clone()).iter().map(|share| self.cost_of(share, turns)).collect();
        costs.sort_by(|a, b| b.bytes.cmp(&a.bytes).then_with(|| a.function.cmp(&b.function)));
        // A depth counts activations, unless the recursion has none.
        let is_traced = |&index: &usize| self.kind(index).class == FrameClass::Function;
        let counts_all = !fold.sample.clone().any(|index| is_traced(&index));
        let functions = |range: Range<usize>| range.filter(|index| counts_all || is_traced(index)).count();
        Recursion {
            turn: fold.sample.clone().take(MAX_FRAMES).map(|index| self.frame(index)).collect(),
            shapes: fold.shapes,
            repeats: fold.turns as u64,
            bytes_per_repeat: mean(self.span(&whole), turns),
            steady: fold.shapes == 1 && self.span(&fold.sample).checked_mul(turns) == Some(self.span(&whole)),
            bytes: self.span(&fold.range),
            bytes_before: top.saturating_sub(self.top(whole.start)),
            caller: whole.start.checked_sub(1).map(|caller| self.frame(caller)),
            own_line: self.own_line_before(whole.start),
            first: self.frame(whole.start),
            last: self.frame(fold.last),
            costs,
            hoisting: Hoisting::of(self, fold.sample.clone()),
            frames_before: functions(0..whole.start) as u64,
            frames_per_repeat: functions(whole) as f64 / turns as f64,
        }
    }
}
