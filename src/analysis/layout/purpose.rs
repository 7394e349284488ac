//! What a slot is for, and what a pointer leads to.

use crate::{
    analysis::objects::{NewPart, Pointee},
    binary::{Line, register::Register},
    value::Value,
};

/// What a slot is for, more closely than its [`Role`](super::Role) says.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// Bytes that this call has not written.
    Gap(Gap),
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
    /// An argument that has no name.
    Argument,
    /// A nested function's static chain, with the frame that it leads to.
    AccessLink(Option<Pointee>),
    /// Where the caller wants a large result.
    ResultAddress,
    /// An argument register that a variadic function keeps for `va_arg`.
    VariadicRegister,
    /// A register's value, which the compiler keeps here for a while.
    Spill,
    /// Any other value that code with debug info has stored in no variable.
    Temporary,
    /// Part of a block from `alloca`.
    Allocated,
    /// Written just past the end of this array.
    Overrun(String),
    /// Written in the frame of a function without debug info.
    Nameless,
    Startup(Startup),
}

/// Why a frame has bytes that its call has not written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Gap {
    /// They keep rsp a multiple of 16 at a call.
    Alignment,
    /// The prologue has rounded rsp down to a greater multiple.
    Realignment,
    /// They let the slot below, which may have a name, start at a multiple of so many bytes.
    Padding { below: Option<String>, multiple: u64 },
    /// They round the size of what lies above up to a multiple of 16.
    Rounding,
    /// They lie between two slots, for no reason that shows.
    Between,
    /// They lie between the members of this variable.
    Inside(String),
    /// The function may use them. This one wrote them last, if it is one of the program's own.
    Leftover(Option<String>),
    /// They are part of a block from `alloca`.
    Allocated,
    /// The function may use them, and nothing tells whether it has.
    Doubtful,
    /// No instruction of the function refers to them.
    Unused,
    /// The kernel has saved the CPU's state in them, for a signal.
    Signal,
    /// The function is not traced, and its code is not studied.
    Untraced,
}

/// How a slot without a variable got its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    pub manner: Manner,
    /// It has pushed a register that the function pops again, around a call.
    pub is_save: bool,
    /// The instruction, or the call of the library, such as `fib+9`.
    pub place: Option<String>,
    /// Its line.
    pub line: Option<Line>,
}

/// What kind of code made a [`Write`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Manner {
    Pushed(Operand),
    Stored(Operand),
    /// An instruction has worked out the new value from the old.
    Updated,
    /// Another of the program's functions has written through a pointer.
    Callee(String),
    /// A library function has, whose name may be unknown.
    Library(Option<String>),
    /// A system call has.
    Kernel,
}

/// What an instruction copies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// So many low bytes of a register.
    Register(Register, u64),
    Constant,
    Other,
}

impl Write {
    /// The name of the register that the value came from.
    pub fn register(&self) -> Option<String> {
        match self.manner {
            Manner::Pushed(Operand::Register(from, bytes)) | Manner::Stored(Operand::Register(from, bytes)) => {
                Some(from.part(bytes))
            }
            _ => None,
        }
    }
}

impl Purpose {
    /// One word for why a slot is there, if its role is `unnamed`. JSON and the sum of a frame use it.
    pub fn reason(&self) -> Option<&'static str> {
        Some(match self {
            Self::Gap(Gap::Alignment | Gap::Realignment) => "alignment",
            Self::Gap(Gap::Padding { .. } | Gap::Rounding | Gap::Between | Gap::Inside(_)) => "padding",
            Self::Gap(Gap::Leftover(_)) => "leftover",
            Self::Gap(Gap::Unused) => "unused",
            Self::Gap(Gap::Doubtful | Gap::Signal | Gap::Untraced) => "unknown",
            Self::AccessLink(_) => "access_link",
            Self::Spill | Self::VariadicRegister | Self::ResultAddress => "spill",
            Self::Temporary | Self::Argument => "temporary",
            Self::Allocated | Self::Gap(Gap::Allocated) => "alloca",
            Self::Overrun(_) => "overrun",
            Self::Nameless => "stored",
            _ => return None,
        })
    }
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
    pub new_parts: Vec<NewPart>,
}
