//! Types, lowered from DWARF to what layout and printing need.

use super::{Container, Form, Language, Layout, LazyType, Library, Location, Owner};
use std::{cell::OnceCell, ops::Range, rc::Rc};

/// A type of the traced program.
#[derive(Clone, Debug)]
pub struct Type {
    /// Its declaration, with `@` where a variable's name would go: `char @[8]`, or `@: [u8; 8]` in Rust.
    pub(super) pattern: String,
    /// In bytes; 0 where it is not fixed.
    pub size: u64,
    /// In bytes.
    pub align: u64,
    /// How its bytes are read.
    pub kind: Kind,
    /// The language that it is declared in.
    pub language: Language,
    /// A class's own virtual bases, each after the offset in its vtable of the word that says where it lies.
    pub virtual_bases: Vec<(i64, Member)>,
    pub(super) answers: Answers,
}

/// What a [`Type`] is asked each time that a value is read.
#[derive(Debug, Default)]
pub(super) struct Answers {
    short_name: OnceCell<Rc<str>>,
    has_pointers: OnceCell<bool>,
    has_visible_pointers: OnceCell<bool>,
    has_containers: OnceCell<bool>,
    is_linked: OnceCell<bool>,
    reads_memory: OnceCell<bool>,
}

/// A type is copied to make another.
impl Clone for Answers {
    fn clone(&self) -> Self {
        Self::default()
    }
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
    /// Rust's `char`.
    CodePoint,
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
    /// One of several values, as a tag says: a Rust enum with fields.
    Variants(Rc<Variants>),
    /// A string, a container or another type of the standard library.
    Library(Rc<Library>),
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
    /// The compiler has added it, as it does the pointer to a vtable.
    pub is_hidden: bool,
    /// Its type.
    pub ty: Rc<Type>,
    /// From the start of the record.
    pub bit_offset: u64,
    /// The width of a bit-field.
    pub bits: Option<u64>,
}

/// The values that a [`Kind::Variants`] may hold.
#[derive(Clone, Debug)]
pub struct Variants {
    /// The bytes that tell which it does, unless there is only one.
    pub tag: Option<Range<u64>>,
    /// In order of declaration.
    pub variants: Vec<Variant>,
}

/// One of [`Variants`].
#[derive(Clone, Debug)]
pub struct Variant {
    /// None stands for every tag that no other has.
    pub tag: Option<u128>,
    /// Such as `Some` or `nullopt`.
    pub name: Rc<str>,
    /// It starts where the whole value does.
    pub content: Option<Rc<Type>>,
}

impl Type {
    /// A scalar that the debug info does not describe.
    pub(super) fn new(pattern: &str, size: u64, kind: Kind, language: Language) -> Rc<Self> {
        let (pattern, align) = (pattern.to_owned(), size.max(1));
        Rc::new(Self { pattern, size, align, kind, language, virtual_bases: Vec::new(), answers: Answers::default() })
    }

    /// A pointer that the debug info does not describe, and that is not shown as a string.
    pub(super) fn pointer(pattern: &str, to: LazyType, reference: bool, language: Language) -> Rc<Self> {
        Self::new(pattern, 8, Kind::Pointer { text: false, reference, to }, language)
    }

    /// A type without a name.
    pub(crate) fn unnamed(size: u64, kind: Kind) -> Self {
        Self { align: 1, ..Rc::unwrap_or_clone(Self::new("@", size, kind, Language::C)) }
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
        self.pattern.strip_prefix("@: ").map_or_else(|| self.declare(""), str::to_owned)
    }

    /// Its name for a label, without qualifiers, scopes or template arguments: `node` for `const struct node`.
    pub fn short_name(&self) -> &Rc<str> {
        self.answers.short_name.get_or_init(|| self.shortened_name().into())
    }

    fn shortened_name(&self) -> String {
        const DROPPED: [&str; 6] = ["const", "volatile", "restrict", "struct", "union", "enum"];
        let name = self.name();
        if self.language == Language::Rust && !name.starts_with(char::is_alphabetic) {
            return name;
        }
        let name = name.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or_default();
        let words: Vec<_> = name.split(' ').filter(|word| !DROPPED.contains(word)).collect();
        words.join(" ").replace(" *", "*").replace(" [", "[")
    }

    /// Whether it is an array of `char`, which reads as a string.
    pub(crate) fn is_text(&self) -> bool {
        matches!(&self.kind, Kind::Array { element, .. } if matches!(element.kind, Kind::Char { signed: true }))
    }

    /// What a pointer, a smart pointer or a reference points to, unless that is `void`.
    pub fn pointee(&self) -> Option<Rc<Self>> {
        match &self.kind {
            Kind::Pointer { to, .. } => to.get(),
            Kind::Library(library) => match &library.form {
                Form::Owner(Owner { pointer, .. }) | Form::Wrapper(_, pointer) | Form::Iterator(_, pointer) => {
                    pointer.pointee()
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The record that a library's type really is, or else this type.
    pub fn raw(&self) -> &Self {
        if let Kind::Library(library) = &self.kind { &library.raw } else { self }
    }

    /// The members of [`Type::raw`].
    pub fn members(&self) -> &[Member] {
        if let Kind::Record { members, .. } = &self.raw().kind { members } else { &[] }
    }

    /// The offset and the type of the outermost member of this name, however deep it lies.
    pub fn find_member(&self, name: &str) -> Option<(u64, Rc<Self>)> {
        /// No library nests so many, but damaged DWARF may.
        const MAX_RECORDS: usize = 512;
        let mut records = vec![(0_u64, self)];
        for index in 0..MAX_RECORDS {
            let &(start, record) = records.get(index)?;
            if let Kind::Variants(all) = &record.kind {
                records.extend(all.variants.iter().filter_map(|variant| Some((start, variant.content.as_deref()?))));
            }
            for member in record.members() {
                let offset = start.checked_add(member.bit_offset / 8).filter(|&offset| offset <= self.size)?;
                if &*member.name == name {
                    return Some((offset, member.ty.clone()));
                }
                records.push((offset, &member.ty));
            }
        }
        None
    }

    /// Whether it is a record without members, unless those are such records too.
    pub fn is_empty(&self) -> bool {
        matches!(&self.kind, Kind::Record { members, .. } if members.iter().all(|it| it.ty.is_empty()))
            && self.virtual_bases.is_empty()
    }

    /// Whether any part of it leads elsewhere.
    pub fn has_pointers(&self) -> bool {
        *self.answers.has_pointers.get_or_init(|| {
            self.has_part(&|ty| match &ty.kind {
                Kind::Library(library) => matches!(library.form, Form::Owner(_) | Form::Container(_)),
                kind => matches!(kind, Kind::Pointer { .. }),
            })
        })
    }

    /// Whether it may have pointers that the source sees, in its containers too.
    pub fn has_visible_pointers(&self) -> bool {
        /// A type may hold containers of itself.
        const MAX_NESTING: usize = 4;
        fn within(ty: &Type, nesting: usize) -> bool {
            ty.has_part(&|part| match part.container() {
                Some(Container { element, key, .. }) => {
                    nesting == MAX_NESTING || element.get().iter().chain(&key.get()).any(|it| within(it, nesting + 1))
                }
                None => matches!(part.kind, Kind::Pointer { .. }) || part.is_owner(),
            })
        }
        *self.answers.has_visible_pointers.get_or_init(|| within(self, 0))
    }

    /// Whether any part of it is a library's container.
    pub fn has_containers(&self) -> bool {
        *self.answers.has_containers.get_or_init(|| self.has_part(&|part| part.container().is_some()))
    }

    /// Whether its containers may keep elements in a heap block whose start is not among its own bytes.
    pub fn has_remote_elements(&self) -> bool {
        self.has_part(&|part| {
            part.container().is_some_and(|Container { element, layout, .. }| {
                !matches!(
                    layout,
                    Layout::Vector { .. }
                        | Layout::Ring { .. }
                        | Layout::GnuString
                        | Layout::LlvmString
                        | Layout::Bits { .. }
                ) || element.get().is_some_and(|it| it.has_containers())
            })
        })
    }

    fn container(&self) -> Option<&Container> {
        let Kind::Library(library) = &self.kind else { return None };
        if let Form::Container(container) = &library.form { Some(container) } else { None }
    }

    /// Whether it has pointers of its own, as the node of a list or a tree does.
    pub fn is_linked(&self) -> bool {
        *self.answers.is_linked.get_or_init(|| {
            self.has_part(&|ty| match &ty.kind {
                Kind::Library(library) => match &library.form {
                    Form::Container(container) => container
                        .element
                        .get()
                        .is_some_and(|it| matches!(&it.kind, Kind::Pointer { .. }) || it.is_owner()),
                    form => matches!(form, Form::Owner(_)),
                },
                kind => matches!(kind, Kind::Pointer { text: false, .. }),
            })
        })
    }

    fn is_owner(&self) -> bool {
        matches!(&self.kind, Kind::Library(library) if matches!(library.form, Form::Owner(_)))
    }

    /// Whether its value is more than its own bytes: a string, a reference or a container is read where it leads.
    pub fn reads_memory(&self) -> bool {
        *self.answers.reads_memory.get_or_init(|| {
            self.has_part(&|ty| match &ty.kind {
                Kind::Pointer { text, reference, .. } => *text || *reference,
                Kind::Library(library) => {
                    matches!(library.form, Form::Owner(_) | Form::Container(_) | Form::Iterator(..))
                }
                _ => !ty.virtual_bases.is_empty(),
            })
        })
    }

    /// Whether any part of it is one of several variants.
    pub fn has_variants(&self) -> bool {
        self.has_part(&|ty| matches!(ty.kind, Kind::Variants(_)))
    }

    /// Whether it `matches`, or any part of it that is shown does.
    fn has_part(&self, matches: &dyn Fn(&Self) -> bool) -> bool {
        let is_in = |member: &Member| !member.is_hidden && member.ty.has_part(matches);
        matches(self)
            || match &self.kind {
                Kind::Array { element, .. } => element.has_part(matches),
                Kind::Record { members, .. } => {
                    members.iter().chain(self.virtual_bases.iter().map(|it| &it.1)).any(is_in)
                }
                Kind::Variants(all) => all.variants.iter().flat_map(|it| &it.content).any(|ty| ty.has_part(matches)),
                Kind::Library(library) => match &library.form {
                    Form::Wrapper(_, ty) => ty.has_part(matches),
                    Form::Tuple(members) => members.iter().any(is_in),
                    _ => false,
                },
                _ => false,
            }
    }

    /// Whether it is the C library's own, such as `FILE` or `pthread_mutex_t`, with members that the source never names.
    pub fn is_private(&self) -> bool {
        let is_reserved = |member: &Member| member.name.starts_with("__") || member.name.starts_with("_IO_");
        matches!(&self.kind, Kind::Record { members, .. } if members.iter().any(is_reserved) && members.iter().all(|it| it.name.starts_with('_')))
    }

    /// This type in a block of `size` bytes: a flexible array member has as many elements as fit.
    pub fn filling(self: &Rc<Self>, size: u64) -> Rc<Self> {
        let mut filled = Self::clone(self);
        if let Kind::Record { members, .. } = &mut filled.kind
            && let Some(last) = members.last_mut().filter(|last| last.ty.is_variable_length())
            && let Kind::Array { element, .. } = &last.ty.kind
            && let Some(count) = size.saturating_sub(last.bit_offset / 8).checked_div(element.size)
        {
            last.ty = element.array(count);
            filled.size = filled.size.max(last.bit_offset / 8 + last.ty.size);
            return Rc::new(filled);
        }
        self.clone()
    }

    /// An array of `count` of these, as a heap block may hold.
    pub fn array(self: &Rc<Self>, count: u64) -> Rc<Self> {
        let kind = Kind::Array { element: self.clone(), count: Count::Fixed(count), vector: false };
        let pattern = match self.language {
            Language::Rust => format!("@: [{}; {count}]", self.name()),
            _ => self.pattern.replacen('@', &format!("@[{count}]"), 1),
        };
        let size = self.size.saturating_mul(count);
        Rc::new(Self {
            pattern,
            size,
            align: self.align,
            kind,
            language: self.language,
            virtual_bases: Vec::new(),
            answers: Answers::default(),
        })
    }

    /// Whether one number or address makes the whole value.
    pub fn is_scalar(&self) -> bool {
        !matches!(self.kind, Kind::Complex(_) | Kind::Array { .. } | Kind::Record { .. } | Kind::Opaque)
            && !matches!(self.kind, Kind::Variants(_) | Kind::Library(_))
    }

    /// Whether it is an array, under whatever name.
    pub fn is_array(&self) -> bool {
        matches!(self.kind, Kind::Array { .. })
    }

    /// Whether it is an array whose length is known only at run time.
    pub fn is_variable_length(&self) -> bool {
        self.size == 0 && self.is_array()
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
        Some(Rc::new(Self { size, kind, ..Self::clone(self) }))
    }
}
