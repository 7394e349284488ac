//! Values as trees: `read` makes one from bytes and a type, and everything else is made from the tree.
//!
//! Text is never parsed back. Whatever needs a value's parts, its addresses or what changed in it asks the tree.

mod diff;
mod read;
mod real;
mod text;

pub(crate) use crate::binary::MAX_TEXT;
pub use crate::binary::Why;
pub use diff::{Accessor, Difference};
pub(crate) use read::{Peek, read};
pub use real::Real;
pub use text::Style;
pub(crate) use text::{push_address, push_hex, quoted};

use std::rc::Rc;

/// A value of the traced program, or the reason that it is not known. A scalar allocates nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// Nothing that can be trusted.
    Unknown(Why),
    /// A `bool` that holds 0 or 1.
    Bool(bool),
    /// A signed integer, or an enumeration's value that has no name.
    Signed(i128),
    /// An unsigned integer.
    Unsigned(u128),
    /// A `char`, signed or not.
    Char(i16),
    /// The name of an enumeration's value.
    Enumerator(Rc<str>),
    /// A floating-point number.
    Real(Real),
    /// The real part and the imaginary part.
    Complex(Box<[Value; 2]>),
    /// An address.
    Pointer(u64),
    /// The string in a `char` array, or behind a `char` pointer.
    Text {
        /// What the pointer holds. An array has none.
        address: Option<u64>,
        /// Without the NUL.
        bytes: Box<[u8]>,
        /// The string goes on past these bytes.
        cut: bool,
    },
    /// An array.
    Array {
        /// From the first on.
        elements: Vec<Value>,
        /// It has more elements than were read.
        cut: bool,
    },
    /// A struct, class or union.
    Record {
        /// In order of declaration.
        fields: Vec<Field>,
        /// It has more members than were read.
        cut: bool,
    },
}

/// The value of a member or of a base class.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// Empty for an anonymous member, and such as `<Shape>` for a base class.
    pub name: Rc<str>,
    /// The source names its members as the record's own: it is anonymous, or a base class.
    pub transparent: bool,
    /// What it holds.
    pub value: Value,
}

impl Value {
    /// Why it is unknown, if it is. An aggregate is known even if some of its parts are not.
    pub fn why(&self) -> Option<Why> {
        if let Self::Unknown(why) = self { Some(*why) } else { None }
    }

    /// Whether there is anything to show.
    pub fn is_known(&self) -> bool {
        self.why().is_none()
    }

    /// The address that it holds, if it is a pointer.
    pub fn address(&self) -> Option<u64> {
        match self {
            Self::Pointer(address) => Some(*address),
            Self::Text { address, .. } => *address,
            _ => None,
        }
    }
}

#[cfg(test)]
mod build {
    //! Short ways to write values in tests.

    use super::{Field, Value};

    pub fn numbers(numbers: &[i128]) -> Value {
        array(numbers.iter().copied().map(Value::Signed))
    }

    pub fn array(elements: impl IntoIterator<Item = Value>) -> Value {
        Value::Array { elements: elements.into_iter().collect(), cut: false }
    }

    pub fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
        let field = |(name, value): (&str, _)| Field {
            name: name.into(),
            transparent: name.is_empty() || name.starts_with('<'),
            value,
        };
        Value::Record { fields: fields.map(field).into(), cut: false }
    }

    pub fn text(address: u64, text: &str) -> Value {
        Value::Text { address: Some(address), bytes: text.as_bytes().into(), cut: false }
    }
}
