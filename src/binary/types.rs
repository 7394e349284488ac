//! Types, lowered from DWARF to what layout and printing need.

use super::{Location, dwarf::LazyType};
use std::rc::Rc;

/// A type of the traced program.
#[derive(Clone, Debug)]
pub struct Type {
    /// As C spells it, with `@` where a variable's name would go: `char @[8]`.
    pub(super) pattern: String,
    /// In bytes; 0 where it is not fixed.
    pub size: u64,
    /// In bytes.
    pub align: u64,
    /// How its bytes are read.
    pub kind: Kind,
}

/// How the bytes of a [`Type`] are read.
#[derive(Clone, Debug)]
pub enum Kind {
    /// A whole number that is no character.
    Integer {
        /// It is in two's complement.
        signed: bool,
    },
    /// A `_BitInt`.
    BitInt {
        /// It is in two's complement.
        signed: bool,
        /// How many of its low bits count; the rest hold anything. Older versions of clang do not state it.
        width: Option<u64>,
    },
    /// One of the three `char` types.
    Char {
        /// It is `signed char` or plain `char`.
        signed: bool,
    },
    /// `bool`.
    Bool,
    /// An IEEE number of the type's size.
    Float,
    /// The 80-bit `long double`.
    X87,
    /// A complex number, with the type of its two parts.
    Complex(Rc<Type>),
    /// A pointer or a reference.
    Pointer {
        /// It points to `char`, and is printed as a string.
        text: bool,
        /// It is a reference, which the source uses as the value itself.
        reference: bool,
        /// What it points to.
        to: LazyType,
    },
    /// An enumeration.
    Enum {
        /// Its values are in two's complement.
        signed: bool,
        /// Each enumerator's value and name.
        names: Vec<(i128, Rc<str>)>,
    },
    /// An array of one dimension. One of several dimensions has arrays as its elements.
    Array {
        /// The type of its elements.
        element: Rc<Type>,
        /// How many it has.
        count: Count,
        /// It is a SIMD type, which is passed in a vector register.
        vector: bool,
    },
    /// A struct, class or union.
    Record {
        /// In order of declaration.
        members: Vec<Member>,
        /// C++ passes it by a hidden pointer, because copying or destroying it runs code.
        by_reference: bool,
    },
    /// A function, which only a pointer can have as its type.
    Function,
    /// DWARF does not give its layout, or gives one that is not read here.
    Opaque,
}

/// The length of an array.
#[derive(Clone, Debug)]
pub enum Count {
    /// Known when it was compiled.
    Fixed(u64),
    /// A variable-length array's, which each activation has its own of.
    Dynamic {
        /// Where the frame keeps the number.
        at: Location,
        /// `at` gives the number itself, not its place.
        computed: bool,
        /// What is added to the number: 1 if it is the last index.
        add: u64,
    },
}

/// A field or a base class.
#[derive(Clone, Debug)]
pub struct Member {
    /// Empty for an anonymous one, and such as `<Shape>` for a base class.
    pub name: Rc<str>,
    /// It is a base class.
    pub is_base: bool,
    /// Its type.
    pub ty: Rc<Type>,
    /// From the start of the record.
    pub bit_offset: u64,
    /// The width of a bit-field.
    pub bits: Option<u64>,
}

impl Type {
    /// A type without a name.
    pub(crate) fn unnamed(size: u64, kind: Kind) -> Self {
        Self { pattern: "@".to_owned(), size, align: 1, kind }
    }

    /// A declaration such as `char label[16]`.
    pub fn declare(&self, name: &str) -> String {
        let parts = self.pattern.split_once('@').map(|(before, after)| [before, name, after].concat());
        let mut declaration = parts.unwrap_or_else(|| self.pattern.clone());
        declaration.truncate(declaration.trim_end().len());
        declaration
    }

    /// The type's name, such as `const char *`.
    pub fn name(&self) -> String {
        self.declare("")
    }

    /// Its name for a label, without qualifiers, scopes or template arguments: `node` for `const struct node`.
    pub fn short_name(&self) -> String {
        const DROPPED: [&str; 6] = ["const", "volatile", "restrict", "struct", "union", "enum"];
        let name = self.name();
        let name = name.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or_default();
        let words: Vec<_> = name.split(' ').filter(|word| !DROPPED.contains(word)).collect();
        words.join(" ").replace(" *", "*").replace(" [", "[")
    }

    /// What a pointer or a reference points to, unless that is `void`.
    pub fn pointee(&self) -> Option<Rc<Self>> {
        if let Kind::Pointer { to, .. } = &self.kind { to.get() } else { None }
    }

    /// Whether it is a record without members.
    pub fn is_empty(&self) -> bool {
        matches!(&self.kind, Kind::Record { members, .. } if members.is_empty())
    }

    /// Whether any part of it leads elsewhere.
    pub fn has_pointers(&self) -> bool {
        match &self.kind {
            Kind::Pointer { .. } => true,
            Kind::Array { element, .. } => element.has_pointers(),
            Kind::Record { members, .. } => members.iter().any(|member| member.ty.has_pointers()),
            _ => false,
        }
    }

    /// An array of `count` of these, as a heap block may hold.
    pub fn array(self: &Rc<Self>, count: u64) -> Rc<Self> {
        let kind = Kind::Array { element: self.clone(), count: Count::Fixed(count), vector: false };
        let pattern = self.pattern.replacen('@', &format!("@[{count}]"), 1);
        Rc::new(Self { pattern, size: self.size.saturating_mul(count), align: self.align, kind })
    }

    /// Whether one number or address makes the whole value.
    pub fn is_scalar(&self) -> bool {
        !matches!(self.kind, Kind::Complex(_) | Kind::Array { .. } | Kind::Record { .. } | Kind::Opaque)
    }

    /// Whether it is an array, under whatever name.
    pub fn is_array(&self) -> bool {
        matches!(self.kind, Kind::Array { .. })
    }

    /// Whether it is an array whose length is known only at run time.
    pub fn is_variable_length(&self) -> bool {
        self.size == 0 && self.is_array()
    }

    /// Whether printing it follows a `char` pointer.
    pub fn has_text(&self) -> bool {
        match &self.kind {
            Kind::Pointer { text, .. } => *text,
            Kind::Array { element, .. } => element.has_text(),
            Kind::Record { members, .. } => members.iter().any(|member| member.ty.has_text()),
            _ => false,
        }
    }

    /// This VLA as one activation has it, with `length` supplying each dynamic count.
    pub fn sized(self: &Rc<Self>, length: &impl Fn(&Location, bool) -> Option<u64>) -> Option<Rc<Self>> {
        let Kind::Array { element, count, vector } = &self.kind else { return Some(self.clone()) };
        if self.size > 0 {
            return Some(self.clone());
        }
        let element = element.sized(length)?;
        let count = match count {
            Count::Fixed(count) => *count,
            Count::Dynamic { at, computed, add } => length(at, *computed)?.wrapping_add(*add),
        };
        let size = count.checked_mul(element.size)?;
        let kind = Kind::Array { element, count: Count::Fixed(count), vector: *vector };
        Some(Rc::new(Self { pattern: self.pattern.clone(), size, align: self.align, kind }))
    }
}
