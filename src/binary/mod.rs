//! ELF, DWARF and single instructions: what a program's files say, before any process exists.
//!
//! Addresses here are [`FileAddr`]s. Only [`Module`] knows where a file was loaded.

pub(crate) mod abi;
mod address;
mod bytes;
mod catalog;
pub mod cfi;
pub(crate) mod disasm;
mod dwarf;
mod files;
mod function;
mod image;
mod module;
mod ownership;
pub mod register;
mod signature;
mod source;
mod symbols;
#[cfg(test)]
pub(crate) mod testing;
mod types;
mod variable;
mod why;

pub use address::{FileAddr, RuntimeAddr};
pub use bytes::{Bytes, Contents};
pub use catalog::Catalog;
pub(crate) use dwarf::Prototype;
pub use files::Files;
pub use function::{Compiler, Function, Functions, Language};
pub use image::{Image, ImageError};
pub use module::{MAX_TEXT, Mapping, Module, Modules};
pub(crate) use signature::MAX_VALUE_BYTES;
pub use signature::{Parameter, Place, Signature, Source};
pub use source::{Line, NoSource, SourceText};
pub use symbols::Symbol;
pub use types::{Count, Kind, Member, Type};
pub use variable::{Body, Expression, Inlined, Location, Variable};
pub use why::Why;
