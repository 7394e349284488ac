//! The reasons for which a value can be unknown. Some are known from the file alone.

/// Why a value is not shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{}", self.words())]
pub enum Why {
    /// The compiler kept it nowhere.
    OptimisedOut,
    /// Nothing has stored to it, so its bytes are left over from an earlier use.
    NotAssigned,
    /// The run does not tell whether anything has stored to it.
    MaybeAssigned,
    /// The current instruction is outside the block that declares it.
    OutOfScope,
    /// The prologue has yet to make room for it, or to store it.
    InPrologue,
    /// The epilogue has given up its place.
    AfterEpilogue,
    /// Its bytes were not captured.
    NotRecorded,
    /// DWARF does not describe its function.
    NoDebugInfo,
    /// DWARF gives no layout for its type, or one that is not read here.
    UnknownType,
    /// It is passed in Rust's own ABI, which is not specified.
    RustAbi,
    /// DWARF and the code do not settle where it is passed.
    UnknownPlace,
    /// Its bytes break the rules of its type, as those of a half-built or overwritten container do.
    Inconsistent,
    /// The memory that held its content has been freed.
    Freed,
}

impl Why {
    /// The words that reports use.
    pub fn words(self) -> &'static str {
        match self {
            Self::OptimisedOut => "optimised out",
            Self::NotAssigned => "not assigned yet",
            Self::MaybeAssigned => "not known to be assigned",
            Self::OutOfScope => "out of scope",
            Self::InPrologue => "not yet set up by the prologue",
            Self::AfterEpilogue => "already freed by the epilogue",
            Self::NotRecorded => "not recorded",
            Self::NoDebugInfo => "no debug info",
            Self::UnknownType => "type not known",
            Self::RustAbi => "Rust's ABI does not say where",
            Self::UnknownPlace => "the debug info does not say where",
            Self::Inconsistent => "half built or overwritten",
            Self::Freed => "its memory has been freed",
        }
    }
}
