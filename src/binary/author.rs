//! Who wrote a function's instructions.

use super::{Function, Image, Language};
use object::{Object, ObjectSymbol, SymbolKind};

/// Who wrote a function's instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// A compiler, as far as anything tells.
    Compiler,
    /// A compiler too, but its output was handed in as assembly, and may have been edited.
    Listing,
    /// A person.
    Person,
}

/// The files that compilers take, by their extensions in lower case.
const COMPILED: [&str; 13] = ["c", "i", "cc", "cp", "cpp", "cxx", "c++", "h", "hh", "hpp", "rs", "go", "f90"];

fn is_compiled(file: &str) -> bool {
    file.rsplit_once('.').is_some_and(|(_, extension)| COMPILED.iter().any(|it| extension.eq_ignore_ascii_case(it)))
}

impl Image {
    /// Who wrote one of this file's functions.
    pub fn author(&self, function: &Function) -> Author {
        let is_assembled = ["GNU AS", "NASM", "yasm"].iter().any(|it| function.compiler.producer.starts_with(it));
        if !function.own || self.is_go() || function.has_debug_info() && !is_assembled {
            return Author::Compiler;
        }
        let is_sized = self.symbol_at(function.entry).is_none_or(|symbol| !symbol.range.is_empty());
        let has_cfi = self.cfi().start_of(function.entry).is_some();
        let source = self.line_at(function.entry).map(|line| line.file).filter(|file| !is_compiled(file));
        match source {
            _ if !is_sized => Author::Person,
            Some(file) if self.source(&file).map_or(has_cfi, |text| is_listing(&text, has_cfi)) => Author::Listing,
            Some(_) => Author::Person,
            None if has_cfi || function.compiler.language != Language::C || self.omits_cfi() => Author::Compiler,
            None => Author::Person,
        }
    }

    /// Whether it is a program in Go, which does not keep to System V's calling convention.
    pub fn is_go(&self) -> bool {
        *self.is_go.get_or_init(|| self.has_section(".go.buildinfo"))
    }

    /// Whether it has compiled code, which was built with neither unwind tables nor debug info.
    fn omits_cfi(&self) -> bool {
        let is_described = |it: &Function| it.has_debug_info() || self.cfi().start_of(it.entry).is_some();
        let has_compiled_file = || {
            let elf = self.elf();
            let mut files = elf.symbols().filter(|it| it.kind() == SymbolKind::File).filter_map(|it| it.name().ok());
            files.any(|file| is_compiled(file) && file != "crtstuff.c")
        };
        !self.functions().iter().any(|it| it.own && is_described(it)) && has_compiled_file()
    }
}

/// Whether a compiler has signed the assembly `text`. A function that was added later lacks the others' CFI.
fn is_listing(text: &[String], has_cfi: bool) -> bool {
    let directives = |name: &'static str| text.iter().filter_map(move |line| line.trim_start().strip_prefix(name));
    let names_source = |operand: &str| operand.split('"').nth(1).is_some_and(is_compiled);
    let is_signed = directives(".file").take(1).any(names_source) || directives(".ident").next().is_some();
    is_signed && (has_cfi || directives(".cfi_startproc").next().is_none())
}
