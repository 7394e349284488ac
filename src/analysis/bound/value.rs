//! The values that a bound follows through a function.

use crate::binary::{FileAddr, Link};

/// What a general register or a slot of the frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Value {
    Number(i64),
    /// An address in the file.
    Address(FileAddr),
    /// As [`Link::Import`].
    Import(u32),
    /// As [`Link::Chosen`].
    Chosen(FileAddr),
    /// What the function was given in this argument register.
    Parameter(u8),
    /// The address at this offset from the CFA.
    Frame(i64),
    /// That, less an amount that is known only at run time.
    Lowered(i64),
    /// An address somewhere in the array that starts here.
    Within(FileAddr),
    /// A word of that array.
    Element(FileAddr),
    /// A word from elsewhere, `plus` a constant. If it was loaded through a pointer, `field` is the offset from that.
    Word {
        field: Option<i32>,
        plus: i32,
    },
    /// The result of any other arithmetic. It could be the address of any code at all.
    Computed,
}

impl Value {
    /// Any word that the program has stored or passed.
    pub const ANY: Self = Self::Word { field: None, plus: 0 };

    pub fn linked(link: Link) -> Self {
        match link {
            Link::Own(address) => Self::Address(address),
            Link::Import(number) => Self::Import(number),
            Link::Chosen(resolver) => Self::Chosen(resolver),
            Link::ForeignData => Self::ANY,
        }
    }

    /// Whether it names one thing that may be a function or a table of them.
    pub fn is_constant_pointer(self) -> bool {
        matches!(self, Self::Address(_) | Self::Import(_) | Self::Chosen(_))
    }

    /// Where the code of this file starts that it leads to. For a function that the loader chooses, that is the resolver.
    pub fn entry(self) -> Option<FileAddr> {
        if let Self::Address(entry) | Self::Chosen(entry) = self { Some(entry) } else { None }
    }

    pub fn plus(self, amount: i64) -> Self {
        let word = |plus: i32| i32::try_from(amount).ok().and_then(|amount| plus.checked_add(amount));
        let word = |plus| word(plus).map_or(Self::Computed, |plus| Self::Word { field: None, plus });
        match self {
            _ if amount == 0 => self,
            Self::Number(number) => Self::Number(number.wrapping_add(amount)),
            Self::Address(address) => Self::Address(address.offset(amount)),
            Self::Frame(offset) => Self::Frame(offset.saturating_add(amount)),
            Self::Lowered(_) | Self::Within(_) => self,
            Self::Word { plus, .. } => word(plus),
            Self::Parameter(_) | Self::Element(_) => word(0),
            _ => Self::Computed,
        }
    }

    pub fn sum(self, other: Self) -> Self {
        match (self, other) {
            (value, Self::Number(amount)) | (Self::Number(amount), value) => value.plus(amount),
            (Self::Address(start) | Self::Within(start), _) | (_, Self::Address(start) | Self::Within(start)) => {
                Self::Within(start)
            }
            (Self::Frame(offset) | Self::Lowered(offset), _) => Self::Lowered(offset),
            _ => Self::Computed,
        }
    }

    /// What is known of a value that is one or the other.
    pub fn join(self, other: Self) -> Self {
        let is_plain = |value| match value {
            Self::Word { plus, .. } => plus == 0,
            Self::Frame(_) | Self::Lowered(_) | Self::Within(_) | Self::Computed => false,
            _ => true,
        };
        match (self, other) {
            _ if self == other => self,
            _ if is_plain(self) && is_plain(other) => Self::ANY,
            _ => Self::Computed,
        }
    }
}
