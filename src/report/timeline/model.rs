//! A steppable run as plain data. What steps share is stored once in a table, and the first entry of a table of
//! texts, places, nodes, shapes or lists stands for none.
//!
//! Every text is ready to draw, but may come from the traced program: a view must still keep it from being markup.

use super::{Arrow, Block, Card, Series, Shape, Track};
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

/// An index in one of a [`Timeline`]'s tables.
pub type Id = u32;

/// A list that has each thing once.
pub type Table<T> = indexmap::IndexSet<T, FxBuildHasher>;

/// The registers that a timeline shows. Their texts are the first of [`Timeline::parts`].
pub const REGISTERS: [&str; 18] = [
    "rsp", "rbp", "rip", "rax", "rdi", "rsi", "rdx", "rcx", "r8", "r9", "r10", "r11", "rbx", "r12", "r13", "r14",
    "r15", "flags",
];

/// A *phrase* is a text with holes, each between two of these. A hole has the number of the track whose text fills
/// it, or is empty and takes the next of its sentence's own.
pub const HOLE: char = '\0';

/// A run that can be stepped through in either direction.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// What the user called the program.
    pub name: String,
    /// What built it.
    pub build: Option<String>,
    /// What the timeline leaves out, in sentences.
    pub notices: Vec<String>,
    /// The command that makes a timeline which starts at another number: what goes before that, and what after.
    pub command: Option<[String; 2]>,
    /// The grains that it can be stepped by, coarsest first.
    pub grains: Vec<Grain>,
    /// Those that have steps, in order.
    pub threads: Vec<Thread>,
    /// The newest frame and the lowest address are drawn at the top.
    pub upwards: bool,
    /// The step that it opens at.
    pub start: usize,
    /// The first step with the deepest stack.
    pub deepest: usize,
    /// The step that the program died of.
    pub crash: Option<usize>,
    /// What `check` found, in order of step.
    pub marks: Vec<Marker>,
    /// The steps that stand for what is left out, in order.
    pub gaps: Vec<Gap>,
    /// What the program wrote and read, in order.
    pub output: Vec<Output>,

    /// Each step's [`Action`]. There is at least one.
    pub steps: Vec<Id>,
    /// A step's number less its index. A call is drawn with its frame built, so it comes after its prologue.
    pub numbers: Track,
    /// The thread's number.
    pub thread: Track,
    /// How many activations are live.
    pub depth: Track,
    /// The running activation.
    pub node: Track,
    /// The list of the stack's cards, oldest first.
    pub stack: Track,
    /// The list of the cards of statics.
    pub statics: Track,
    /// rsp.
    pub rsp: Track,
    /// rbp, if it points into the stack.
    pub rbp: Track,
    /// The texts of the registers, and of the holes in sentences.
    pub parts: Vec<Track>,
    /// For each store: the first step that shows it, its address and its size.
    pub stores: Series<3>,

    pub actions: Table<Action>,
    pub texts: Table<Box<str>>,
    pub sentences: Vec<Sentence>,
    pub files: Vec<SourceFile>,
    pub listings: Vec<Listing>,
    pub places: Table<Place>,
    /// Lists of cards.
    pub lists: Table<Vec<Id>>,
    pub cards: Vec<Card>,
    pub shapes: Table<Shape>,
    /// The arrows of one cell.
    pub arrows: Table<Vec<Arrow>>,
    /// The heap's blocks, each structure from its root on.
    pub blocks: Vec<Block>,
    /// The activation tree, parents before their children.
    pub nodes: Vec<Node>,
    /// The nodes in the order of an outline, thread by thread.
    pub outline: Vec<Id>,
}

/// A thread that has steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Thread {
    pub number: u32,
    pub process: u32,
}

/// How far one press of a key goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grain {
    Call = 1,
    Line = 2,
    Instruction = 4,
}

impl Grain {
    /// The [`Action::grains`] of a step that no key passes.
    pub const ALL: u8 = 7;
}

/// What kind of event a step shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepKind {
    /// Drawn with the frame built.
    Call,
    /// Drawn with the frame still standing.
    Return,
    /// Drawn with the stack as it was last seen.
    Unwind,
    Line,
    Instruction,
    Signal,
    Throw,
    Catch,
    /// The program writes. No key stops here, but its number leads here.
    Output,
    /// A new process begins.
    Fork,
    /// Steps of all threads are left out here.
    Gap,
    /// The process ends, is stopped, or runs another program.
    #[default]
    End,
}

/// What a step has in common with each other run of the same code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Action {
    pub kind: StepKind,
    /// The sum of the [`Grain`]s that stop here.
    pub grains: u8,
    /// What has just happened.
    pub sentence: Id,
    /// What runs next in the program's own code.
    pub place: Id,
}

/// A phrase that is filled from [`Timeline::parts`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sentence {
    pub phrase: String,
    /// The first of its own parts.
    pub first: Id,
}

/// One thread at one event.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The event's number, as `trace` lists it at the same detail.
    pub seq: u64,
    pub kind: StepKind,
    pub thread: u32,
    pub depth: u32,
    pub node: usize,
    pub place: Place,
}

/// A source file, the first line at index 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFile {
    pub name: String,
    pub lines: Vec<String>,
    /// Why it has no lines.
    pub missing: Option<String>,
    /// Each line that runs, with the number of its first run. It is empty unless the timeline has gaps.
    pub first_runs: Vec<(u32, u64)>,
}

/// A function's disassembly.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub function: String,
    pub instructions: Vec<Instruction>,
}

/// A row of a [`Listing`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instruction {
    /// From the function's entry, with its sign.
    pub offset: String,
    pub text: String,
    /// Its phase of the call, in plain words.
    pub phase: String,
}

/// A point in the program's code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    /// A file, and a line counted from 1.
    pub line: Option<(Id, u32)>,
    /// A listing, and an index in it.
    pub instruction: Option<(Id, u32)>,
}

/// An activation, or a run of them that is left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Node {
    /// A text, such as `fib(3)`.
    pub label: Id,
    pub thread: u32,
    /// Its depth on the stack, which gives it its colour. A fold has 0.
    pub depth: u32,
    /// How many nodes lie between it and a root, with the root.
    pub level: u32,
    pub parent: Id,
    /// The step of its call, or else of the gap that has the call.
    pub call: usize,
    /// The same for its end, if it has one.
    pub end: Option<usize>,
    /// A text, such as `= 2` or `unwound: longjmp`.
    pub ending: Id,
}

/// Some text on the program's terminal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    /// The first step that shows it.
    pub step: usize,
    pub channel: Channel,
    pub text: String,
}

/// One of the standard streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    Stdin,
    Stdout,
    Stderr,
}

/// A mistake, or a departure from the textbook.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Marker {
    pub step: usize,
    pub is_mistake: bool,
    pub text: String,
}

/// A step that stands for the events from `first` to `last`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Gap {
    pub step: usize,
    pub first: u64,
    pub last: u64,
}

impl Timeline {
    /// The action of the step `at` an index.
    pub fn action(&self, at: usize) -> &Action {
        &self.actions[self.steps[at] as usize]
    }

    /// The step `at` an index.
    pub fn step(&self, at: usize) -> Step {
        let &Action { kind, place, .. } = self.action(at);
        Step {
            seq: self.numbers.at(at).wrapping_add(at as u64),
            kind,
            thread: self.thread.at(at) as u32,
            depth: self.depth.at(at) as u32,
            node: self.node.index_at(at),
            place: self.places[place as usize],
        }
    }

    /// The text that a track has at a step.
    pub fn text(&self, track: &Track, at: usize) -> &str {
        &self.texts[track.index_at(at)]
    }

    /// `phrase` at a step. Its empty holes take the `parts` from `first` on.
    pub fn fill(&self, phrase: &str, parts: &[Track], first: usize, at: usize) -> String {
        let mut own = first..;
        let mut part = |hole: &str| parts.get(hole.parse().ok().or_else(|| own.next())?);
        let pieces = phrase.split(HOLE).enumerate().map(|(index, piece)| match index % 2 {
            0 => piece,
            _ => part(piece).map_or("", |track| self.text(track, at)),
        });
        pieces.collect()
    }

    /// What has just happened at a step.
    pub fn sentence(&self, at: usize) -> String {
        let Sentence { phrase, first } = &self.sentences[self.action(at).sentence as usize];
        self.fill(phrase, &self.parts, *first as usize, at)
    }

    /// The process of the step `at` an index.
    pub fn process(&self, at: usize) -> u32 {
        let number = self.thread.at(at) as u32;
        let found = self.threads.binary_search_by_key(&number, |thread| thread.number);
        found.map_or(0, |index| self.threads[index].process)
    }

    /// The command that makes a timeline which starts at event `seq`.
    pub fn command_from(&self, seq: u64) -> String {
        self.command.as_ref().map_or_else(|| format!("--from {seq}"), |command| command.join(&seq.to_string()))
    }
}
