//! Values as trees: `read` makes one from bytes and a type, and everything else is made from the tree.
//!
//! Text is never parsed back. Whatever needs a value's parts, its addresses or what changed in it asks the tree.

mod containers;
mod diff;
mod links;
mod parts;
mod path;
mod pieces;
mod read;
mod real;
mod storage;
mod text;

pub(crate) use crate::binary::MAX_TEXT;
pub use crate::binary::Why;
pub use diff::Difference;
pub use links::{Held, Link, Pointer, Scope, Trail, element_at, links};
pub use path::{Accessor, Part, Path, parts_holding};
pub use pieces::Piece;
pub(crate) use read::{read, read_whole};
pub use real::Real;
pub(crate) use storage::fill_from;
pub use storage::{AddressSpace, Storage};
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
    /// Rust's `char`.
    CodePoint(char),
    /// The name of an enumeration's value.
    Enumerator(Rc<str>),
    /// A floating-point number.
    Real(Real),
    /// The real part and the imaginary part.
    Complex(Box<[Value; 2]>),
    /// An address.
    Pointer {
        /// What it holds.
        address: u64,
        /// Where it leads, if its [`AddressSpace`] said.
        target: Option<Rc<Destination>>,
    },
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
    /// A library's container, or a Rust array, struct, tuple or variant.
    Group(Box<Group>),
    /// A reference or a smart pointer, with what it leads to.
    Indirect(Box<Indirect>),
}

/// Values that belong together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    /// What stands before its brackets, such as `Some`.
    pub name: Rc<str>,
    /// How it is written.
    pub notation: Notation,
    /// From the first on.
    pub items: Vec<Item>,
    /// It has more items than were read.
    pub cut: bool,
    /// How many a container has in all.
    pub length: Option<Value>,
}

/// How a [`Group`] is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Notation {
    /// `{1, 2}` or `{["a"] = 1}`
    Braces,
    /// `[1, 2]`
    Brackets,
    /// `{"a": 1}`
    Map,
    /// `Some(1)` or `(1, 2)`
    Tuple,
    /// `Point { x: 1 }`
    Struct,
}

/// One value of a [`Group`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Item {
    /// How the source picks it out. It cannot pick an element of a set.
    pub key: Option<Accessor>,
    /// What it holds.
    pub value: Value,
}

/// A reference or a smart pointer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Indirect {
    /// Such as `unique_ptr` or `Box`. It is `&` for Rust's references, and empty for those of C++.
    pub name: &'static str,
    /// The plain [`Value::Pointer`] in it.
    pub pointer: Value,
    /// What that leads to, unless the pointer is weak.
    pub content: Option<Value>,
    /// The library's word for how many own the content, with that number, unless it is one.
    pub owners: Option<(&'static str, u64)>,
    /// The content is a node of a list or a tree.
    pub is_linked: bool,
}

impl From<Group> for Value {
    fn from(group: Group) -> Self {
        Self::Group(group.into())
    }
}

/// Where a pointer leads, in short.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    /// Such as `node#1` or `main.a[2]`.
    pub name: String,
    /// What has become of it, such as `freed`, if the pointer dangles.
    pub ended: Option<&'static str>,
    /// An address inside it, for an arrow. The pointer's own may be past its end, or another's by now.
    pub anchor: Option<u64>,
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

    /// Visits each pointer in it that is not null, with the way to it, its address, and where it leads if it knows.
    pub fn for_each_pointer(&self, visit: &mut dyn FnMut(&Path, u64, Option<&Destination>)) {
        self.visit_pointers(&mut Path::default(), visit);
    }

    fn visit_pointers(&self, path: &mut Path, visit: &mut dyn FnMut(&Path, u64, Option<&Destination>)) {
        let mut visit_part = |accessor: Option<Accessor>, part: &Self| {
            let length = path.0.len();
            path.0.extend(accessor);
            part.visit_pointers(path, visit);
            path.0.truncate(length);
        };
        match self {
            Self::Array { elements, .. } => {
                (0..).zip(elements).for_each(|(at, it)| visit_part(Some(Accessor::Element(at)), it))
            }
            Self::Record { fields, .. } => fields.iter().for_each(|Field { name, transparent, value }| {
                visit_part((!transparent).then(|| Accessor::Member(name.clone())), value)
            }),
            Self::Group(group) => group.items.iter().for_each(|item| visit_part(item.key.clone(), &item.value)),
            Self::Indirect(indirect) => visit_part(None, &indirect.pointer),
            Self::Pointer { address: address @ 1.., target } => visit(path, *address, target.as_deref()),
            Self::Text { address: Some(address), .. } => visit(path, *address, None),
            _ => {}
        }
    }

    /// The address that it holds, if it is a pointer.
    pub fn address(&self) -> Option<u64> {
        match self {
            Self::Pointer { address, .. } => Some(*address),
            Self::Text { address, .. } => *address,
            Self::Indirect(indirect) => indirect.pointer.address(),
            _ => None,
        }
    }

    /// Whether it has parts that were not read.
    pub fn is_cut(&self) -> bool {
        match self {
            Self::Text { address: None, cut, .. } => *cut,
            Self::Array { elements, cut } => *cut || elements.iter().any(Self::is_cut),
            Self::Record { fields, cut } => *cut || fields.iter().any(|field| field.value.is_cut()),
            Self::Group(group) => group.cut || group.items.iter().any(|item| item.value.is_cut()),
            _ => false,
        }
    }

    /// Whether it has parts, and none of them is known.
    pub fn is_blank(&self) -> bool {
        fn are_blank<'a>(mut parts: impl ExactSizeIterator<Item = &'a Value>) -> bool {
            parts.len() > 0 && parts.all(|part| !part.is_known() || part.is_blank())
        }
        match self {
            Self::Array { elements, .. } => are_blank(elements.iter()),
            Self::Record { fields, .. } => are_blank(fields.iter().map(|field| &field.value)),
            Self::Group(group) => are_blank(group.items.iter().map(|item| &item.value)),
            _ => false,
        }
    }
}

#[cfg(test)]
mod build {
    //! Short ways to write values in tests.

    use super::{AddressSpace, Field, Value, fill_from};
    use crate::binary::{Kind, Member, Type};
    use std::rc::Rc;

    /// Memory that has these bytes at these addresses.
    pub struct Bytes(pub Vec<(u64, Vec<u8>)>);

    impl Bytes {
        pub fn words(start: u64, words: &[u64]) -> Self {
            Self(vec![(start, words.iter().flat_map(|word| word.to_le_bytes()).collect())])
        }
    }

    impl AddressSpace for Bytes {
        fn fill(&self, address: u64, into: &mut [Option<u8>]) {
            for (start, bytes) in &self.0 {
                fill_from(bytes.get(address.wrapping_sub(*start) as usize..).unwrap_or_default(), into);
            }
        }
    }

    pub fn ty(size: u64, kind: Kind) -> Rc<Type> {
        Rc::new(Type::unnamed(size, kind))
    }

    pub fn short() -> Rc<Type> {
        ty(2, Kind::Integer { signed: true })
    }

    pub fn pointer_type(text: bool) -> Rc<Type> {
        ty(8, Kind::Pointer { text, reference: false, to: Default::default() })
    }

    pub fn array_of(element: Rc<Type>, count: u64) -> Rc<Type> {
        element.array(count)
    }

    pub fn record_of(size: u64, members: Vec<Member>) -> Rc<Type> {
        ty(size, Kind::Record { members, by_reference: false })
    }

    pub fn member(name: &str, ty: Rc<Type>, bit_offset: u64, bits: Option<u64>) -> Member {
        Member { name: name.into(), is_base: false, is_hidden: false, ty, bit_offset, bits }
    }

    pub fn pointer(address: u64) -> Value {
        Value::Pointer { address, target: None }
    }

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
