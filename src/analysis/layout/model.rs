//! A laid-out stack as plain data, which every view draws.

use super::{Gap, Purpose, Remarks, Target, Write};
use crate::{
    analysis::{
        label::Call,
        objects::{Listing, NewPart},
        walk::Evidence,
    },
    binary::{Line, RuntimeAddr, Type, Variable},
    unwind::{Home, WalkEnd},
    value::{Value, Why},
};
use std::{ops::Range, rc::Rc};

/// A thread's stack at one moment.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Oldest first.
    pub frames: Vec<FrameLayout>,
    /// The frames that the selection leaves out.
    pub fold: Option<Fold>,
    /// What the kernel put above the first frame, highest first. Only [`super::Selection::all`] fills it.
    pub startup: Vec<Slot>,
    /// rsp as drawn: a returning frame is drawn as it was before its epilogue.
    pub rsp: u64,
    /// rbp, if it is some frame's frame pointer, or a smashed frame's epilogue has just loaded it.
    pub rbp: Option<u64>,
    /// Why the walk stopped short of the outermost frame, if it did.
    pub broken: Option<WalkEnd>,
    /// The statics and the heap. Only [`super::Selection::objects`] fills it.
    pub objects: Listing,
}

/// A run of frames that is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fold {
    /// The index in [`Layout::frames`] of the first frame that is newer.
    pub before: usize,
    /// How many there are. Without [`super::Selection::oldest`] they are not walked, and activations are counted.
    pub frames: u64,
    /// How much stack they take.
    pub bytes: u64,
}

/// One frame. Its slots cover `cfa - size..cfa`, each byte once.
#[derive(Clone, Debug, PartialEq)]
pub struct FrameLayout {
    /// The source name, or else the file that the code is in.
    pub function: String,
    /// Its function, with the arguments if it has an activation.
    pub call: Call,
    /// Its activation's id and depth, unless it is untraced.
    pub activation: Option<(u64, usize)>,
    /// It is the program's own, or traced; not a library's or start-up code.
    pub own: bool,
    /// Debug info describes its parameters and locals.
    pub typed: bool,
    /// The file that its code is in, such as `libc`.
    pub module: Option<String>,
    /// Its next instruction, if that is known.
    pub pc: Option<RuntimeAddr>,
    /// It is running, or a signal has interrupted it, so its pc is no return address.
    pub interrupted: bool,
    /// The line that it is at.
    pub line: Option<Line>,
    /// The inlined calls that are under way, outermost first.
    pub inlined: Vec<String>,
    /// The activations that gave it their frame by tail calls, oldest first.
    pub tail_callers: Vec<Call>,
    /// rsp before the call.
    pub cfa: u64,
    /// From the CFA down to rsp.
    pub size: u64,
    /// Its frame pointer, if it keeps one.
    pub rbp: Option<u64>,
    /// As memory has it now.
    pub return_address: Option<RuntimeAddr>,
    /// What its place on the stack rests on.
    pub evidence: Evidence,
    /// Its result, unless it is `void`.
    pub result: Option<Returned>,
    /// Highest first.
    pub slots: Vec<Slot>,
    /// What it uses below rsp, highest first and without gaps.
    pub red_zone: Vec<Slot>,
    /// Its parameters and locals that are in scope, wherever they are.
    pub locals: Vec<Local>,
}

/// How a function hands back its result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Returned {
    /// Such as `eax`.
    pub place: String,
    /// Only while it is returning.
    pub value: Option<Value>,
}

/// What some bytes of a frame are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    ReturnAddress,
    SavedRegister,
    Variable,
    StackArgument,
    Canary,
    Unnamed,
}

/// What a slot holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    /// A typed value that is known.
    Value(Value),
    /// An address, or an untyped word.
    Word(u64),
    /// Nothing that can be trusted.
    Unknown(Why),
    /// A leftover or a secret, which would differ from run to run.
    Masked,
}

impl From<Value> for Content {
    fn from(value: Value) -> Self {
        value.why().map_or(Self::Value(value), Self::Unknown)
    }
}

/// Whether a variable has been given a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// All of it has.
    Assigned,
    /// Some members or elements have; the value shows the others as `?`.
    Partly,
    /// It may have, but nothing proves it, as in a core file.
    Maybe,
    /// Nothing has written it.
    NotYet,
}

/// Bytes of a frame that have one purpose.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub address: u64,
    pub size: u64,
    pub role: Role,
    /// A variable's or a register's.
    pub name: Option<String>,
    /// Such as `char label[16]`.
    pub declaration: Option<String>,
    /// It is a variable that is an array.
    pub is_array: bool,
    pub content: Content,
    pub purpose: Purpose,
    /// How it got its value, if no variable's name says more.
    pub write: Option<Write>,
    /// The characters that its bytes spell, if they seem to be some though its value is a number.
    pub text: Option<Box<[u8]>>,
    /// The function that it has been passed to.
    pub argument_of: Option<String>,
    pub target: Option<Target>,
    /// For a variable.
    pub state: Option<State>,
    /// It is new or different since the last step.
    pub changed: bool,
    /// Something has replaced what the call or the prologue put here.
    pub overwritten: bool,
    /// What an overwritten slot held, if that was recorded.
    pub original: Option<u64>,
    /// Its first bytes, as far as they are known. Only [`super::Selection::raw`] fills it.
    pub bytes: Vec<u8>,
}

/// The newest write to any byte of a slot.
#[derive(Clone, Debug, PartialEq)]
pub struct LastWrite {
    /// The line that made it, or that called the library that did.
    pub line: Option<Line>,
    /// Untraced code or the kernel made it.
    pub by_library: bool,
}

/// A parameter or a local variable of one frame.
#[derive(Clone, Debug, PartialEq)]
pub struct Local {
    pub name: String,
    /// Such as `char label[16]`.
    pub declaration: String,
    pub is_array: bool,
    pub parameter: bool,
    /// The inlined callee that it belongs to.
    pub inlined_from: Option<String>,
    pub in_scope: bool,
    /// Its pieces, each with its size. There are none if it is optimised out.
    pub homes: Vec<(Home, u64)>,
    /// None if it has no bytes to judge by.
    pub state: Option<State>,
    pub value: Value,
    /// What its bytes read as, where they are not proved assigned but are no arbitrary leftover either.
    pub reads: Option<Value>,
    pub target: Option<Target>,
    /// What has just changed in the part of it that its value is cut short of.
    pub new_parts: Vec<NewPart>,
    /// The registers that a parameter came in, such as `edi`.
    pub arrived_in: Option<String>,
    /// Its bytes in memory differ since the last step.
    pub changed: bool,
}

impl FrameLayout {
    /// The locals that its slots do not hold: in registers, in a caller's frame, known to the compiler, or lost.
    pub fn off_stack(&self) -> impl Iterator<Item = &Local> {
        self.locals.iter().filter(|local| {
            local.homes.is_empty() || local.memory().filter(|at| at.start < self.cfa).count() < local.homes.len()
        })
    }

    /// Its slots and then those of its red zone.
    pub fn all_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().chain(&self.red_zone)
    }

    /// How much of the red zone it uses.
    pub fn red_zone_bytes(&self) -> u64 {
        self.red_zone.iter().map(|slot| slot.size).sum()
    }

    /// How many of its bytes have `role`.
    pub fn bytes_of(&self, role: Role) -> u64 {
        self.slots.iter().filter(|slot| slot.role == role).map(|slot| slot.size).sum()
    }
}

impl Role {
    /// Every role, in the order in which a frame usually has them.
    pub const ALL: [Self; 6] =
        [Self::ReturnAddress, Self::SavedRegister, Self::Canary, Self::Variable, Self::StackArgument, Self::Unnamed];

    /// The word that JSON uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::ReturnAddress => "return_address",
            Self::SavedRegister => "saved_register",
            Self::Variable => "variable",
            Self::StackArgument => "stack_argument",
            Self::Canary => "canary",
            Self::Unnamed => "unnamed",
        }
    }
}

impl State {
    /// The words that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Assigned => "assigned",
            Self::Partly => "partly assigned",
            Self::Maybe => "not known to be assigned",
            Self::NotYet => "not assigned yet",
        }
    }
}

impl Slot {
    pub(super) fn new(range: Range<u64>, role: Role, content: Content, purpose: Purpose) -> Self {
        Self {
            address: range.start,
            size: range.end - range.start,
            role,
            name: None,
            declaration: None,
            is_array: false,
            content,
            purpose,
            write: None,
            text: None,
            argument_of: None,
            target: None,
            state: None,
            changed: false,
            overwritten: false,
            original: None,
            bytes: Vec::new(),
        }
    }

    pub(super) fn gap(range: Range<u64>, gap: Gap) -> Self {
        Self::new(range, Role::Unnamed, Content::Masked, Purpose::Gap(gap))
    }

    /// Whether it has been overwritten, or dangles.
    pub fn is_damaged(&self) -> bool {
        self.overwritten || self.target.as_ref().is_some_and(|target| target.dangling)
    }

    /// Its addresses.
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }
}

/// A variable in scope, with just what it takes to follow its value from line to line.
#[derive(Clone, Debug)]
pub struct Reading {
    /// Tells it from the function's other variables.
    pub variable: *const Variable,
    /// Its name in the source.
    pub name: String,
    /// Its type.
    pub ty: Rc<Type>,
    /// Its value.
    pub value: Value,
    /// Its addresses, if it is in memory in one piece.
    pub memory: Option<Range<u64>>,
    /// It stays there while it is in scope, and all writes to it are seen.
    pub is_fixed: bool,
    /// Each of its bytes has been assigned, too, so from now on they alone tell its value.
    pub is_settled: bool,
}

impl Local {
    /// Its pieces in memory.
    pub fn memory(&self) -> impl Iterator<Item = Range<u64>> {
        self.homes.iter().filter_map(|(home, size)| match home {
            Home::Memory(address) => Some(*address..address.saturating_add(*size)),
            _ => None,
        })
    }

    /// Where it is, such as `rbx`, `rax:rdx` or `stack`. None if it is nowhere.
    pub fn place(&self) -> Option<String> {
        let places = self.homes.iter().filter_map(|(home, size)| match home {
            Home::Memory(_) => Some("stack".to_owned()),
            Home::Register(register) => Some(register.part(*size)),
            Home::Computed(_) | Home::Lost => None,
        });
        Some(places.collect::<Vec<_>>().join(":")).filter(|places| !places.is_empty())
    }

    /// Its value, as a slot holds it.
    pub fn content(&self) -> Content {
        match &self.value {
            Value::Pointer { address: address @ 1.., .. } => Content::Word(*address),
            value => value.clone().into(),
        }
    }

    /// What there is to say of it beside its declaration and its value.
    pub fn remarks(&self) -> Remarks {
        Remarks {
            inlined_from: self.inlined_from.clone(),
            arrived_in: self.arrived_in.clone(),
            is_out_of_scope: !self.in_scope,
            reads: self.reads.clone(),
            new_parts: self.new_parts.clone(),
        }
    }
}
