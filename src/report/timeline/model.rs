//! A steppable run as plain data. What steps share is stored once, and an [`Id`] is its index in a table of [`Timeline`].
//!
//! Every text is ready to draw, but may come from the traced program: a view must still keep it from being markup.

use rustc_hash::FxBuildHasher;
use serde::Serialize;

/// An index in one of a [`Timeline`]'s tables.
pub type Id = u32;

/// A list that has each thing once.
pub type Table<T> = indexmap::IndexSet<T, FxBuildHasher>;

/// The registers that a timeline shows. A step has a [`Tables::banks`] entry for each row.
pub const REGISTERS: [[&str; 3]; 6] = [
    ["rsp", "rbp", "rip"],
    ["rax", "rdi", "rsi"],
    ["rdx", "rcx", "r8"],
    ["r9", "r10", "r11"],
    ["rbx", "r12", "r13"],
    ["r14", "r15", "flags"],
];

/// A run that can be stepped through in either direction.
#[derive(Debug, Default, Serialize)]
pub struct Timeline {
    /// What the user called the program.
    pub name: String,
    /// What built it.
    pub build: Option<String>,
    /// What the timeline leaves out, in sentences.
    pub notices: Vec<String>,
    /// That the write log ended early, if it did.
    pub log_end: Option<String>,
    /// The grains that it can be stepped by, coarsest first.
    pub grains: Vec<Grain>,
    /// In order of [`Step::seq`]. There is at least one.
    pub steps: Vec<Step>,
    /// The threads that have steps, in order.
    pub threads: Vec<u32>,
    /// The index of the step that it opens at: that of `--from`.
    pub start: usize,
    /// The index of the first step with the deepest stack.
    pub deepest: usize,
    /// The index of the step that the program died of.
    pub crash: Option<usize>,
    /// What `check` found, in order of step.
    pub marks: Vec<Marker>,
    /// The activation tree, parents before their children.
    pub nodes: Vec<Node>,
    /// What the program wrote, in order.
    pub output: Vec<Output>,
    #[serde(flatten)]
    pub tables: Tables,
}

/// What steps share.
#[derive(Debug, Default, Serialize)]
pub struct Tables {
    pub sentences: Table<String>,
    pub files: Vec<SourceFile>,
    pub listings: Vec<Listing>,
    pub places: Table<Place>,
    pub links: Table<StackNode>,
    pub frames: Table<Frame>,
    pub slots: Table<Slot>,
    /// A field of the textbook's activation record: its name, and what it holds.
    pub fields: Table<(&'static str, String)>,
    /// The values of one row of [`REGISTERS`].
    pub banks: Table<[String; 3]>,
}

/// How far one press of a key goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grain {
    Call = 1,
    Line = 2,
    Instruction = 4,
}

/// What kind of event a step shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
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
    /// The program writes. No key stops here, but its number leads here.
    Output,
    /// A new process begins.
    Fork,
    /// The process ends, is stopped, or runs another program.
    #[default]
    End,
}

/// One thread at one event.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Step {
    /// The event's number, as `trace` lists it at the same detail.
    pub seq: u64,
    /// What the event is.
    pub kind: StepKind,
    /// The sum of the [`Grain`]s that stop here.
    pub grains: u8,
    /// The thread's number.
    pub thread: u32,
    /// How many activations are live.
    pub depth: u32,
    /// What has just happened.
    pub sentence: Id,
    /// The running activation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Id>,
    #[serde(flatten)]
    pub state: State,
}

/// The machine at one step.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct State {
    /// What runs next in the program's own code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Id>,
    /// The newest frame's [`StackNode`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<Id>,
    /// rsp.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rsp: Option<u64>,
    /// rbp, if it points into the stack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rbp: Option<u64>,
    /// The registers, unless they were not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registers: Option<[Id; 6]>,
}

/// A source file, the first line at index 0.
#[derive(Clone, Debug, Serialize)]
pub struct SourceFile {
    pub name: String,
    pub lines: Vec<String>,
    /// Why it has no lines.
    pub missing: Option<String>,
}

/// A function's disassembly.
#[derive(Clone, Debug, Serialize)]
pub struct Listing {
    pub function: String,
    pub instructions: Vec<Instruction>,
}

/// A row of a [`Listing`].
#[derive(Clone, Debug, Serialize)]
pub struct Instruction {
    /// From the function's entry.
    pub offset: i64,
    pub text: String,
    /// Its phase of the call, in plain words.
    pub phase: &'static str,
}

/// A point in the program's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Place {
    /// A file, and a line counted from 1.
    pub line: Option<(Id, u32)>,
    /// A listing, and an index in it.
    pub instruction: Option<(Id, u32)>,
}

/// A frame on top of the older ones. Steps share the links that they have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct StackNode {
    pub frame: Id,
    /// Its activation's depth, which gives it its colour; 0 without one.
    pub depth: u32,
    /// The call that it waits at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub older: Option<Id>,
}

/// What a box in the stack stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FrameKind {
    /// A frame of the program's own.
    Own,
    /// A library's or the kernel's frames, without slots.
    Foreign,
    /// Frames that are left out.
    Folded,
}

/// A box in the stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Frame {
    pub kind: FrameKind,
    /// Such as `fib(3)`.
    pub label: String,
    /// Such as `48 bytes`.
    pub summary: String,
    /// Highest first, with any red zone.
    pub slots: Vec<Id>,
    /// Lines about what has no slot, such as variables in registers.
    pub aside: Vec<String>,
    /// The textbook's activation record, as [`Tables::fields`].
    pub record: Vec<Id>,
}

/// A row of a [`Frame`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Slot {
    pub address: u64,
    pub size: u64,
    /// The last digits of its address.
    pub label: String,
    /// Such as `rbp-20`.
    pub offset: String,
    /// As `frames --format json` names it.
    pub role: &'static str,
    /// A variable's or a register's.
    #[serde(skip)]
    pub name: Option<String>,
    /// What it holds. If that is not `known`, its meaning says why.
    pub value: String,
    pub known: bool,
    /// A variable's declaration, which [`Slot::meaning`] goes on from. Else empty.
    pub declaration: String,
    /// Such as `saved rbp → main`, or ` (arrived in edi)` after a declaration.
    pub meaning: String,
    /// The address that it points at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<u64>,
    /// For a return address, the [`Place`] that it leads to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leads: Option<Id>,
    /// It has been overwritten, or it dangles.
    pub damaged: bool,
}

/// An activation, or a run of them that is left out.
#[derive(Clone, Debug, Serialize)]
pub struct Node {
    pub label: String,
    pub thread: u32,
    pub depth: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Id>,
    /// The number of the first step that shows it.
    pub first: u64,
    /// The number of the event that ended it, and how: such as `= 2` or `unwound: longjmp`.
    pub end: Option<(u64, String)>,
}

/// One write of the program.
#[derive(Clone, Debug, Serialize)]
pub struct Output {
    pub seq: u64,
    pub stderr: bool,
    pub text: String,
}

/// A departure from the textbook, or damage.
#[derive(Clone, Debug, Serialize)]
pub struct Marker {
    /// An index in [`Timeline::steps`].
    pub step: usize,
    pub damage: bool,
    pub text: String,
}
