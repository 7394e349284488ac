//! A function's variables and inlined calls, as DWARF gives them.

use super::{Bytes, FileAddr, Line, Type, ownership::is_system};
use rustc_hash::FxHashMap;
use std::{cell::RefCell, ops::Range, rc::Rc};

/// A DWARF expression, ready to evaluate.
#[derive(Clone, Debug)]
pub struct Expression {
    /// Its operations.
    pub code: gimli::Expression<Bytes>,
    /// The encoding of the unit that it came from.
    pub encoding: gimli::Encoding,
}

impl Expression {
    /// Whether it names a register, and not a place in memory.
    pub fn is_register(&self) -> bool {
        let registers = gimli::DW_OP_reg0.0..=gimli::DW_OP_reg31.0;
        self.code.0.first().is_some_and(|&first| registers.contains(&first) || first == gimli::DW_OP_regx.0)
    }

    /// Whether it may give one address, and not a register, a value or several pieces.
    fn may_be_address(&self) -> bool {
        use gimli::Operation::{ImplicitPointer, ImplicitValue, Piece, Register, StackValue};
        let operations = self.operations();
        let is_value =
            |it: &_| matches!(it, Register { .. } | StackValue | ImplicitValue { .. } | ImplicitPointer { .. });
        !operations.iter().any(is_value) && operations.iter().filter(|it| matches!(it, Piece { .. })).count() <= 1
    }

    /// Its operations, up to the first that does not parse.
    pub fn operations(&self) -> Vec<gimli::Operation<Bytes>> {
        let mut operations = self.code.clone().operations(self.encoding);
        std::iter::from_fn(|| operations.next().ok().flatten()).collect()
    }
}

/// Where a variable lives.
#[derive(Clone, Debug, Default)]
pub enum Location {
    /// Nowhere: it was optimised out.
    #[default]
    None,
    /// Nowhere, but its value is known.
    Constant(Vec<u8>),
    /// In one place, once the frame is built.
    Fixed(Expression),
    /// In a place that depends on the instruction.
    List(Vec<(Range<FileAddr>, Expression)>),
}

impl Location {
    /// The expression that holds on arrival at `address`, before any statement there that took no instruction.
    pub fn on_arrival(&self, address: FileAddr) -> Option<&Expression> {
        let list = if let Self::List(list) = self { &list[..] } else { &[] };
        list.iter().find(|(range, _)| range.start == address).map(|(_, first)| first).or_else(|| self.at(address))
    }

    /// The slot of the frame that has the variable's address by `address`. Unoptimised code stores that only once,
    /// though LLVM's list names a register in its place for a while, and ends at the last use.
    pub fn pointer_slot_at(&self, address: FileAddr) -> Option<&Expression> {
        use gimli::{Operation, X86_64};
        let Self::List(list) = self else { return None };
        let is_slot = |expression: &&Expression| {
            matches!(expression.operations()[..], [Operation::RegisterOffset { register, .. }, Operation::Deref { .. }]
                if [X86_64::RBP, X86_64::RSP].contains(&register))
        };
        list.iter().filter(|(range, _)| range.start <= address).map(|(_, expression)| expression).rfind(is_slot)
    }

    /// The expression that holds at `address`.
    pub fn at(&self, address: FileAddr) -> Option<&Expression> {
        match self {
            Self::None | Self::Constant(_) => None,
            Self::Fixed(expression) => Some(expression),
            Self::List(list) => {
                list.iter().find(|(range, _)| range.contains(&address)).map(|(_, expression)| expression)
            }
        }
    }
}

/// A parameter or a local variable.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name in the source.
    pub name: String,
    /// Its type.
    pub ty: Rc<Type>,
    /// Where it lives.
    pub location: Location,
    /// It is a parameter.
    pub parameter: bool,
    /// Where it is declared.
    pub declared: Option<Line>,
    /// The code of the block that declares it; empty for the whole function.
    pub scope: Rc<[Range<FileAddr>]>,
    /// The entry of [`Body::inlined`] that it belongs to.
    pub inlined: Option<usize>,
}

impl Variable {
    /// Whether one slot of its frame always holds it, or leads to it.
    pub fn lives_in_frame(&self) -> bool {
        let Location::Fixed(expression) = &self.location else { return false };
        matches!(expression.operations()[..], [gimli::Operation::FrameOffset { .. }, ..])
    }

    /// Whether the program declares it, and not a system header or a macro of the standard library.
    pub fn is_own(&self) -> bool {
        self.declared.as_ref().is_none_or(|line| !is_system(&line.file))
    }

    /// Whether the source can name it at `address`.
    pub fn in_scope(&self, address: FileAddr) -> bool {
        self.scope.is_empty() || self.scope.iter().any(|range| range.contains(&address))
    }
}

/// A call that the compiler replaced with the callee's code.
#[derive(Clone, Debug)]
pub struct Inlined {
    /// The callee.
    pub name: String,
    /// The code that came from it.
    pub ranges: Rc<[Range<FileAddr>]>,
    /// The line that makes the call.
    pub called_at: Option<Line>,
    /// The callee is the program's own, not from a system header.
    pub own: bool,
}

/// What is inside a function.
#[derive(Clone, Debug, Default)]
pub struct Body {
    /// What `DW_OP_fbreg` is relative to.
    pub frame_base: Location,
    /// Parameters and automatic variables, those of inlined callees included.
    pub variables: Vec<Variable>,
    /// Inlined calls, each before those inlined into it.
    pub inlined: Vec<Inlined>,
    /// The answers of [`Body::present_at`].
    pub(super) present: RefCell<FxHashMap<(FileAddr, Presence), Indices>>,
}

/// Some of [`Body::variables`].
type Indices = Rc<[u32]>;

/// Which of an optimised function's variables count at an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Presence {
    /// Those that are in scope or have a location.
    Any,
    /// Those that may lie in memory in one piece.
    InMemory,
}

impl Body {
    /// Forgets the variables of Rust's standard library, which inlines even into a debug build, and those of its
    /// formatting macros. Large ones stay, since they explain the size of the frame.
    pub(super) fn keep_own_variables(&mut self) {
        const LARGE: u64 = 256;
        let is_format = |it: &&Variable| it.name == "args" && it.ty.name().starts_with("[Argument;");
        let formats: Vec<_> = self.variables.iter().filter(is_format).map(|it| it.declared.clone()).collect();
        let is_of_macro = |it: &Variable| it.name == "args" && !it.parameter && formats.contains(&it.declared);
        self.variables.retain(|it| it.ty.size >= LARGE || it.is_own() && !is_of_macro(it));
    }

    /// The indices of the variables that have this `presence` at `address`. Inlining gives a function thousands, and
    /// only a few are at any one instruction.
    pub fn present_at(&self, address: FileAddr, presence: Presence) -> Indices {
        let is_present = |variable: &Variable| match presence {
            Presence::Any => {
                matches!(variable.location, Location::Constant(_))
                    || variable.in_scope(address)
                    || variable.location.at(address).is_some()
            }
            Presence::InMemory => variable.location.at(address).is_some_and(Expression::may_be_address),
        };
        let find = || (0..).zip(&self.variables).filter(|(_, it)| is_present(it)).map(|(index, _)| index).collect();
        self.present.borrow_mut().entry((address, presence)).or_insert_with(find).clone()
    }

    /// The inlined calls that are under way at `address`, outermost first.
    pub fn inlined_at(&self, address: FileAddr) -> impl Iterator<Item = &Inlined> {
        self.inlined.iter().filter(move |call| call.ranges.iter().any(|range| range.contains(&address)))
    }
}
