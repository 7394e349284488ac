//! The types of the standard libraries of C++ and Rust: what each stands for, and where it keeps that.
//!
//! Every `u64` here is an offset in bytes, from the start of the value unless it says otherwise.

mod standard;

use super::{LazyType, Member, Type};
use std::rc::Rc;

/// A library's type, whose members mean nothing to the program's author.
#[derive(Clone, Debug)]
pub struct Library {
    /// The record that it really is.
    pub raw: Rc<Type>,
    /// What it stands for.
    pub form: Form,
}

/// What a [`Library`] type stands for.
#[derive(Clone, Debug)]
pub enum Form {
    /// Nothing that can be shown, as a stream or a mutex.
    Hidden,
    /// The value of this type at this offset, as `std::array`, `std::optional` or `Cell`.
    Wrapper(u64, Rc<Type>),
    /// A `std::tuple`, with its elements.
    Tuple(Vec<Member>),
    /// A smart pointer.
    Owner(Owner),
    /// A pointer to a node of a C++ container, with the size of its links and the type of a pointer to its element.
    Iterator(u64, Rc<Type>),
    /// A string, a slice or a collection.
    Container(Container),
}

/// A smart pointer, whose first word is an address.
#[derive(Clone, Debug)]
pub struct Owner {
    /// Such as `unique_ptr` or `Rc`.
    pub name: &'static str,
    /// The type of a plain pointer to what it owns.
    pub pointer: Rc<Type>,
    /// Where it counts the owners, if there can be several.
    pub counter: Option<Counter>,
    /// It does not keep its target alive.
    pub is_weak: bool,
}

/// Where the owners of a shared value are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// libstdc++: in an `int` behind the second word.
    Gnu,
    /// libc++: in a `long` behind the second word, from 0 for one owner.
    Llvm,
    /// In the first of two words that come before the value.
    Rust,
}

/// Elements that lie elsewhere.
#[derive(Clone, Debug)]
pub struct Container {
    /// What the elements are to the author.
    pub meaning: Meaning,
    /// Their type. For a map it is the type of the values.
    pub element: LazyType,
    /// The type of a map's keys.
    pub key: LazyType,
    /// How they are found.
    pub layout: Layout,
}

/// What a [`Container`]'s elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The characters of a string.
    Text,
    /// Values that are known by their positions.
    Sequence,
    /// Values that have no positions.
    Set,
    /// Values that are known by their keys.
    Map,
}

/// Where an array says how many elements it has.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    /// In a word that counts them.
    Count(u64),
    /// In a pointer past the last.
    End(u64),
}

/// How a [`Container`]'s elements are found.
#[derive(Clone, Debug)]
pub enum Layout {
    /// Side by side behind `data`, in memory of its own: `vector`, `Vec`.
    Vector { data: u64, length: Extent, capacity: Extent },
    /// Side by side from `skip` bytes behind `data` on, in memory that may be another's: `string_view`, `&[T]`.
    Slice { data: u64, length: u64, skip: u64 },
    /// libstdc++'s string: a pointer, a length, and a capacity or the text itself.
    GnuString,
    /// libc++'s string, whose lowest bit tells whether the text lies elsewhere.
    LlvmString,
    /// `vector<bool>`: whole words from `data` to any `end`, and `rest` more bits.
    Bits { data: u64, end: Option<u64>, rest: u64 },
    /// `VecDeque`, which wraps round at its capacity.
    Ring { data: u64, capacity: u64, head: u64, length: u64 },
    /// libstdc++'s `deque`, with its table of chunks and its two iterators.
    GnuDeque { table: u64, start: u64, finish: u64 },
    /// libc++'s `deque`, with the allocation and the used part of its table of chunks.
    LlvmDeque { table: u64, chunks: u64, start: u64, length: u64 },
    /// C++'s lists and hash tables. `next` and `previous` are in a node, whose element follows a `header`.
    List { first: u64, length: Option<u64>, next: u64, previous: Option<u64>, header: u64, buckets: Option<u64> },
    /// C++'s red-black trees. Each `anchor` is a node without an element, which is the root's parent.
    Tree { anchor: u64, length: u64, node: TreeNode },
    /// Rust's `LinkedList`.
    RustList { first: u64, length: u64, node: LazyType },
    /// Rust's `BTreeMap`.
    BTree { root: u64, height: u64, length: u64, leaf: LazyType },
    /// Rust's hash table: a byte for each bucket behind `control`, and the buckets downwards from there.
    Swiss { control: u64, mask: u64, length: u64, entry: LazyType },
}

/// The words of a node of a [`Layout::Tree`].
#[derive(Clone, Copy, Debug)]
pub struct TreeNode {
    pub left: u64,
    pub right: u64,
    pub parent: u64,
    /// The word of the anchor that leads to the root.
    pub root: u64,
    /// How many bytes come before the element, unless that needs more alignment.
    pub header: u64,
}
