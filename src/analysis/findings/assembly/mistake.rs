//! The mistakes that assembly makes.

use crate::{
    analysis::findings::{Mistake, Place},
    binary::register::Register,
};

/// A word of a frame that is not the function's to use as it did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Slot {
    ReturnAddress,
    Saved(Register),
    Variable(String),
    /// Nothing says what it holds, but it is no argument.
    Unnamed,
}

/// Why a register that was saved does not come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restoration {
    Missing,
    /// It is loaded from another place.
    WrongSlot,
    /// It is written again afterwards.
    Undone,
}

/// How rsp stands when a function ends.
#[derive(Clone, Debug)]
pub struct Imbalance {
    /// How far above the return address it is.
    pub bytes: i64,
    /// The `ret` or the jump.
    pub exit: Place,
    /// Where a jump leads.
    pub target: Option<String>,
    /// The registers that were pushed and never popped.
    pub unpopped: Vec<Register>,
    /// Each instruction that has moved rsp, and how far in all.
    pub moves: Vec<(Place, i64)>,
}

/// How assembly has broken a rule.
#[derive(Clone, Debug)]
pub enum AssemblyMistake {
    /// A callee-saved register is written, and its value is kept nowhere.
    Unsaved(Register),
    Unrestored {
        register: Register,
        saved_at: Place,
        how: Restoration,
    },
    /// A register is popped from the slot of another, or of something else.
    PopOrder {
        register: Register,
        gets: Option<Register>,
    },
    Unbalanced(Imbalance),
    /// rsp is set from rbp, which is no frame pointer: it never `was_set`, or has been changed.
    FramePointer {
        was_set: bool,
        used_at: Place,
    },
    /// The program's first function, which nothing called, ends with `ret`.
    ReturnFromStart,
    /// Control runs off the function's end.
    MissingRet {
        next: Option<String>,
        is_start: bool,
    },
    /// rsp is so many bytes above a multiple of 16. `passed_on` is the call by which the callee reaches C.
    Misaligned {
        callee: String,
        bytes: u64,
        passed_on: Option<(String, Place)>,
    },
    /// A register is used that a call may have changed. A `syscall` has no callee.
    CallerSaved {
        register: Register,
        callee: Option<String>,
        call: Place,
    },
    /// What is stored so far below rsp is read again after a call.
    BelowRsp {
        bytes: u64,
        callee: String,
        call: Place,
        read_at: Place,
    },
    /// A callee is given an address so far below rsp.
    PassesBelowRsp {
        bytes: u64,
        callee: String,
    },
    /// So many bytes below rsp.
    BeyondRedZone(u64),
    /// Inline assembly writes where its function keeps a local, below rsp.
    OverRedZone {
        variable: Option<String>,
    },
    /// A slot is read in place of an argument. The first of those is at an offset from a register.
    StackArgument {
        slot: Slot,
        owner: Option<String>,
        first: (Register, i64),
    },
    Overwrite {
        slot: Slot,
        owner: String,
        callee: Option<String>,
    },
    /// al is not set at all, or to a `value` that does not fit the number of `vectors` that are passed.
    VectorCount {
        callee: String,
        vectors: u8,
        value: Option<u8>,
    },
    DirectionFlag {
        until: Place,
    },
    /// A part of the frame is used before anything is stored there. It lies at an offset from a register.
    Unset(Register, i64),
}

impl From<AssemblyMistake> for Mistake {
    fn from(mistake: AssemblyMistake) -> Self {
        Self::Assembly(mistake.into())
    }
}
