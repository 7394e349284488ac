//! A function, and the compiler that built it.

mod index;

pub use index::Functions;

use super::{
    Body, FileAddr, Image, Line, RegisterUse, Signature,
    dwarf::{DieRef, Prototype},
    ownership::is_system,
};
use std::{cell::OnceCell, ops::Range, rc::Rc};

/// The language that a function was written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    /// C, assembly, and any language that is not listed here.
    #[default]
    C,
    /// C++.
    Cxx,
    /// Rust.
    Rust,
}

/// What built a compilation unit.
#[derive(Debug, Default)]
pub struct Compiler {
    /// DWARF's `producer` string, empty without DWARF.
    pub producer: String,
    /// The unit's language.
    pub language: Language,
    is_llvm: bool,
    /// gcc has recorded a level above `-O0`.
    pub(super) states_optimisation: bool,
}

impl Compiler {
    pub(super) fn new(producer: String, language: Language) -> Self {
        let states_optimisation = last_level(&producer).is_some_and(|level| level != "-O0");
        Self { is_llvm: producer.contains("clang"), states_optimisation, producer, language }
    }

    /// Whether LLVM generated the code. rustc too calls itself clang in DWARF.
    pub(crate) fn is_llvm(&self) -> bool {
        self.is_llvm
    }

    /// Whether the GNU assembler wrote the debug info, which then tells no more of a function than its symbol does.
    fn is_gas(&self) -> bool {
        self.producer.starts_with("GNU AS")
    }

    /// Such as `gcc 12.2 -O2`. Only gcc records its optimisation level.
    pub fn describe(&self) -> Option<String> {
        let words = || self.producer.split([' ', '(']);
        let name = ["rustc", "clang", "GNU"].into_iter().find(|name| words().any(|word| word == *name))?;
        let version = words().find(|word| word.starts_with(|c: char| c.is_ascii_digit()))?;
        let version = version.split('.').take(2).collect::<Vec<_>>().join(".");
        Some(match name {
            "GNU" if self.is_gas() => format!("as {version}"),
            "GNU" => format!("gcc {version} {}", last_level(&self.producer).unwrap_or("-O0")),
            _ => format!("{name} {version}"),
        })
    }
}

fn last_level(producer: &str) -> Option<&str> {
    producer.split(' ').rfind(|word| word.starts_with("-O"))
}

/// A function that exists as machine code.
pub struct Function {
    /// The source name, qualified and without parameters. Functions that share their code are one: `price/weight`.
    pub name: String,
    /// The name of each source function, if several were folded into this one.
    folded_names: Vec<String>,
    /// Its first instruction.
    pub entry: FileAddr,
    /// Its code: the part with the entry, then any cold parts.
    pub ranges: Vec<Range<FileAddr>>,
    /// Where it is declared.
    pub declared: Option<Line>,
    /// What built it.
    pub compiler: Rc<Compiler>,
    /// It is the program's own: not from a system header, a run-time library or start-up code.
    pub own: bool,
    /// It was compiled with optimisation.
    pub optimised: bool,
    /// The compiler saw every caller, and may have dropped or moved arguments and the result.
    pub private_abi: bool,
    pub(super) die: Option<DieRef>,
    /// Its DWARF gives the arguments and result of this very code.
    pub typed: bool,
    /// A cache for [`Function::signature`], which needs the code model and so is defined in `code/`.
    pub(crate) signature: OnceCell<Box<Signature>>,
    /// Likewise, for the signatures of functions without DWARF.
    pub(crate) register_use: OnceCell<Box<RegisterUse>>,
    body: OnceCell<Box<Body>>,
}

impl Function {
    pub(super) fn new(name: String, ranges: Vec<Range<FileAddr>>, compiler: Rc<Compiler>) -> Self {
        Self {
            name,
            folded_names: Vec::new(),
            entry: ranges[0].start,
            ranges,
            declared: None,
            compiler,
            own: false,
            optimised: false,
            private_abi: false,
            die: None,
            typed: false,
            signature: OnceCell::new(),
            register_use: OnceCell::new(),
            body: OnceCell::new(),
        }
    }

    /// Each name that it goes by: [`Function::name`], and those of the functions that share its code.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.folded_names).map(String::as_str)
    }

    /// Whether `address` is in this function's code.
    pub fn contains(&self, address: FileAddr) -> bool {
        self.ranges.iter().any(|range| range.contains(&address))
    }

    /// Whether DWARF describes it.
    pub fn has_debug_info(&self) -> bool {
        self.die.is_some()
    }

    /// Its parameters and result type, as DWARF declares them.
    pub(crate) fn prototype(&self, image: &Image) -> Option<Prototype> {
        image.debug()?.prototype(self.die.filter(|_| self.typed)?, self.entry)
    }

    /// Its variables and inlined calls.
    pub fn body(&self, image: &Image) -> &Body {
        let read = || image.debug().zip(self.die).and_then(|(debug, die)| debug.body(die));
        self.body.get_or_init(|| {
            let mut body = read().unwrap_or_default();
            if self.is_own_debug_rust() {
                body.keep_own_variables();
            }
            body.into()
        })
    }

    /// Whether the code at `address` is of Rust's standard library, though the function is the program's own and
    /// unoptimised: `Box::new` and `vec!` are inlined regardless.
    pub fn has_library_code_at(&self, image: &Image, address: FileAddr) -> bool {
        self.is_own_debug_rust() && image.line_at(address).is_some_and(|line| is_system(&line.file))
    }

    fn is_own_debug_rust(&self) -> bool {
        self.own && !self.optimised && self.compiler.language == Language::Rust
    }
}

#[cfg(test)]
mod tests {
    use super::{Compiler, Language};
    use crate::binary::testing::{entry, function, load};

    #[test]
    fn a_compiler_is_described_by_its_version_and_last_level() {
        let describe = |producer: &str| Compiler::new(producer.into(), Language::C).describe();
        assert_eq!(describe("GNU C17 12.2.0 -mtune=generic -g -O1 -O2").unwrap(), "gcc 12.2 -O2");
        assert_eq!(describe("GNU C17 12.2.0 -g").unwrap(), "gcc 12.2 -O0");
        assert_eq!(describe("clang LLVM (rustc version 1.95.0 (abc 2026-04-14))").unwrap(), "rustc 1.95");
        assert_eq!(describe(""), None);
    }

    #[test]
    fn a_cold_part_joins_its_function() {
        let modules = load(&[function("f.cold", "ud2"), function("g", "ret"), function("f", "jmp f.cold")].concat());
        let cold = entry(&modules, "g") - 2;
        let owner = modules.function_at(cold).unwrap();
        assert_eq!((owner.name.as_str(), owner.ranges.len()), ("f", 2));
        assert_eq!(entry(&modules, "f"), cold + 3);
    }
}
