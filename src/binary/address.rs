//! A type for each address space, so that the compiler refuses to mix them.
//!
//! Only a [`Module`](super::Module) converts one to the other, since only it knows where its file was loaded.

use serde::{Deserialize, Serialize};
use std::{fmt, ops};

/// Defines an address type. Its arithmetic wraps, because a damaged file or stack can hold any number.
macro_rules! address_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u64);

        impl $name {
            /// The highest address.
            pub const MAX: Self = Self(u64::MAX);

            /// The address `distance` bytes further on, or back if that is negative.
            pub fn offset(self, distance: i64) -> Self {
                Self(self.0.wrapping_add_signed(distance))
            }

            /// The signed distance from `origin` to this address.
            pub fn offset_from(self, origin: Self) -> i64 {
                (self - origin).cast_signed()
            }
        }

        impl ops::Add<u64> for $name {
            type Output = Self;

            fn add(self, bytes: u64) -> Self {
                Self(self.0.wrapping_add(bytes))
            }
        }

        impl ops::Sub<u64> for $name {
            type Output = Self;

            fn sub(self, bytes: u64) -> Self {
                Self(self.0.wrapping_sub(bytes))
            }
        }

        impl ops::Sub for $name {
            type Output = u64;

            fn sub(self, lower: Self) -> u64 {
                self.0.wrapping_sub(lower.0)
            }
        }

        impl fmt::LowerHex for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::LowerHex::fmt(&self.0, f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({self:#x})", stringify!($name))
            }
        }
    };
}

address_type! {
    /// An address as ELF and DWARF give it, before the loader has moved the file.
    FileAddr
}

address_type! {
    /// An address in a process, of something that a loaded file may hold: a pc, a return address or a static variable.
    /// Stack addresses and the raw words of registers and memory are plain numbers.
    RuntimeAddr
}

impl RuntimeAddr {
    /// What stands for an address that there is none of, such as the return address of a program's first function.
    pub const NULL: Self = Self(0);

    /// Whether it is [`RuntimeAddr::NULL`].
    pub fn is_null(self) -> bool {
        self == Self::NULL
    }

    /// An address inside the call that pushed this return address. Look that up instead of the return address
    /// itself, which may already lie in the next line or function.
    pub fn call_site(self) -> Self {
        self - 1
    }
}

#[cfg(test)]
mod tests {
    use super::{FileAddr, RuntimeAddr};

    #[test]
    fn a_recording_encodes_an_address_as_the_bare_number() {
        let number = 0x5555_5555_5169_u64;
        assert_eq!(postcard::to_stdvec(&RuntimeAddr(number)).unwrap(), postcard::to_stdvec(&number).unwrap());
    }

    #[test]
    fn arithmetic_wraps_and_offsets_are_signed() {
        assert_eq!(RuntimeAddr::NULL.call_site(), RuntimeAddr::MAX);
        assert_eq!(FileAddr::MAX + 2, FileAddr(1));
        assert_eq!((FileAddr(0x10).offset_from(FileAddr(0x18)), FileAddr(0x18).offset(-8)), (-8, FileAddr(0x10)));
    }
}
