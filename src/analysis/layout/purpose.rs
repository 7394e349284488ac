//! What a slot is for, and what a pointer leads to.

use crate::{analysis::label::Call, value::Value};

/// What a slot is for, more closely than its [`Role`](super::Role) says.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// Padding or leftovers.
    Unused,
    /// With where the call meant it to lead, even if it has been overwritten since.
    ReturnAddress(Option<Pointee>),
    /// Likewise. The register is the slot's name, or else rip, which the kernel saves in a signal frame.
    Saved(Option<Pointee>),
    Canary,
    /// A variable, or one of its several pieces.
    Variable {
        is_part: bool,
        remarks: Remarks,
    },
    /// An unnamed argument of a variadic function.
    Argument,
    /// Pushed for this function, whose parameters are not known.
    Pushed(String),
    /// Stored by code that DWARF describes, in no variable.
    Temporary,
    /// Stored by code without debug info.
    Nameless,
    Startup(Startup),
}

/// A part of what the kernel puts on a program's first stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Startup {
    Argc,
    /// An element of argv, with the bytes that it leads to.
    Argument(Vec<u8>),
    MoreArguments,
    EndOfArguments,
    Envp,
    AuxiliaryVector,
    Padding,
    ArgumentText,
    EnvironmentText,
}

/// What there is to say of a variable beside its declaration and its value. See [`Local`](super::Local).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Remarks {
    pub inlined_from: Option<String>,
    pub arrived_in: Option<String>,
    pub is_out_of_scope: bool,
    pub reads: Option<Value>,
}

/// What lies at an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Pointee {
    /// A return point, such as `fib+36`, with the line of its call.
    Code { place: String, line: Option<u32> },
    /// A function or an object, such as `table+8`.
    Symbol(String),
    /// Something without a symbol in this file.
    Module(String),
    /// The environment variable of this name.
    Environment(String),
    /// The frame whose frame pointer it is.
    Frame(Call),
    /// Some other byte of a frame.
    InFrame(Call),
    /// A variable or a part of one, such as `points[2].x`.
    Variable { owner: Call, path: String },
    /// A frame that has ended, and what has taken its place.
    DeadFrame { function: Option<String>, now: Option<Box<Pointee>> },
}
