//! ELF, DWARF and single instructions: what a program's files say, before any process exists.
//!
//! Addresses here are [`FileAddr`]s. Only [`Module`] knows where a file was loaded.

pub(crate) mod abi;
mod address;
mod author;
mod bytes;
mod catalog;
pub(crate) mod cfi;
pub(crate) mod disasm;
mod dwarf;
mod file_names;
mod files;
mod function;
mod image;
mod library;
mod links;
mod module;
mod names;
mod ownership;
pub mod register;
mod restorer;
mod separate;
mod signature;
mod source;
mod statics;
mod stripped;
mod symbols;
#[cfg(test)]
pub(crate) mod testing;
mod twin;
mod types;
mod variable;
mod why;

pub use address::{FileAddr, RuntimeAddr};
pub(crate) use author::Author;
pub(crate) use bytes::{Bytes, Contents, owned as owned_bytes};
pub use catalog::Catalog;
pub(crate) use dwarf::{LazyType, Prototype};
pub use files::Files;
pub(crate) use function::{Compiler, Function, Functions, Language};
pub(crate) use image::Image;
pub use image::ImageError;
pub(crate) use library::{Container, Counter, Extent, Form, Layout, Library, Meaning, Owner, TreeNode};
pub(crate) use links::{Link, Links, slots};
pub(crate) use module::{MAX_TEXT, Mapping};
pub use module::{Module, Modules};
pub(crate) use signature::{MAX_VALUE_BYTES, RegisterUse};
pub(crate) use signature::{Parameter, Place, Signature, Source};
pub use source::Line;
pub(crate) use source::{NoSource, SourceText};
pub(crate) use statics::{Static, Statics};
pub(crate) use symbols::{Symbol, short_name};
pub(crate) use twin::Twin;
pub(crate) use types::{Count, Kind, Member, Type, Variant, Variants};
pub(crate) use variable::{Body, Expression, Inlined, Location, Presence, Variable};
pub use why::Why;
