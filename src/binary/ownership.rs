//! Which functions are the program's own, and which came with the toolchain.

use super::{Function, Image, Language, symbols::Symbols};
use std::ops::Range;

/// What compilers and libc link into every program.
const START_UP: &[&str] = &[
    "_init",
    "_fini",
    "_start_c",
    "deregister_tm_clones",
    "register_tm_clones",
    "frame_dummy",
    "atexit",
    "at_quick_exit",
    "pthread_atfork",
    "call_fini",
    "rust_eh_personality",
    "rust_begin_unwind",
    "rust_panic",
];
const GENERATED: &[&str] = &[
    "_GLOBAL__",
    "__static_initialization_and_destruction",
    "__cxx_global_",
    "_sub_I_",
    "_sub_D_",
    "__clang_call_terminate",
];
const SYSTEM_FOLDERS: &[&str] =
    &["/usr/include/", "/usr/local/include/", "/usr/lib/", "/usr/lib64/", "/usr/bin/../", "/rustc/", "/rust/deps/"];
const TOOLCHAIN_FOLDERS: &[&str] = &["/include/c++/", "/lib/rustlib/", "/libgcc/", "/compiler-rt/"];

/// How to judge the functions that have no DWARF, whose source file is unknown.
pub(super) enum Ownership {
    /// A Rust program: those of the crate with `main`, unless DWARF already tells.
    Crate(Option<String>),
    /// A C or C++ program: those linked at these addresses.
    Linked(Range<u64>),
    /// A program without `main` or libc: all of them, `_start` too.
    Bare,
}

impl Ownership {
    pub fn new(image: &Image, functions: &[Function], symbols: &Symbols) -> Self {
        let rust_main =
            functions.iter().find(|f| f.compiler.language == Language::Rust && f.name.split("::").skip(1).eq(["main"]));
        if let Some(main) = rust_main {
            return Self::Crate((!main.has_debug_info()).then(|| main.name.trim_end_matches("main").to_owned()));
        }
        if functions.iter().all(|f| f.name != "main")
            && functions.iter().any(|f| f.entry == image.entry && f.name == "_start")
        {
            return Self::Bare;
        }
        let start_up = symbols.all.iter().find(|symbol| symbol.name == "frame_dummy");
        let Some(start_up) = start_up.filter(|_| image.is_static()) else {
            return Self::Linked(0..u64::MAX);
        };
        // The linker puts the user's files after the start-up code and before libc.
        let start = start_up.range.start + 1;
        let libc = functions.iter().find(|f| f.entry >= start && !f.has_debug_info() && is_reserved(&f.name));
        let described = functions.iter().any(|f| f.name == "main" && f.has_debug_info());
        Self::Linked(if described { 0..0 } else { start..libc.map_or(u64::MAX, |function| function.entry) })
    }

    pub fn is_own(&self, function: &Function) -> bool {
        let name = function.name.as_str();
        if START_UP.contains(&name) || GENERATED.iter().any(|prefix| name.starts_with(prefix)) {
            return false;
        }
        if let Some(line) = &function.declared {
            return !is_system(&line.file);
        }
        match self {
            Self::Bare => true,
            // gcc does not say where a lambda is declared.
            _ if function.has_debug_info() => !is_reserved(name),
            Self::Crate(prefix) => {
                prefix.as_ref().is_some_and(|prefix| name.trim_start_matches('<').starts_with(prefix))
            }
            Self::Linked(addresses) => name == "main" || addresses.contains(&function.entry) && !is_reserved(name),
        }
    }
}

pub(super) fn is_system(file: &str) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| file.starts_with(folder))
        || TOOLCHAIN_FOLDERS.iter().any(|folder| file.contains(folder))
}

fn is_reserved(name: &str) -> bool {
    ["__", "_start", "_dl_", "std::", "operator new", "operator delete"].iter().any(|prefix| name.starts_with(prefix))
        || START_UP.contains(&name)
}
