//! The reasons for which a value can be unknown. Some are known from the file alone.

/// Why a value is not shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{}", self.words())]
#[allow(missing_docs)]
pub enum Why {
    OptimisedOut,
    NotAssigned,
    MaybeAssigned,
    OutOfScope,
    NoFrame,
    NotRecorded,
    NoDebugInfo,
    UnknownType,
    RustAbi,
    UnknownPlace,
}

impl Why {
    /// The words that reports use.
    pub fn words(self) -> &'static str {
        match self {
            Self::OptimisedOut => "optimised out",
            Self::NotAssigned => "not assigned yet",
            Self::MaybeAssigned => "not known to be assigned",
            Self::OutOfScope => "out of scope",
            Self::NoFrame => "its frame is not standing",
            Self::NotRecorded => "not recorded",
            Self::NoDebugInfo => "no debug info",
            Self::UnknownType => "type not known",
            Self::RustAbi => "Rust's ABI does not say where",
            Self::UnknownPlace => "the debug info does not say where",
        }
    }
}
