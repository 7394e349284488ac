//! Which functions are the program's own, and which came with the toolchain.

use super::{FileAddr, Function, Image, Language, Symbol, symbols::Symbols};
use std::ops::Range;

/// What compilers and libc link into every program.
const START_UP: &[&str] = &[
    "_init",
    "_fini",
    "_start_c",
    "deregister_tm_clones",
    "register_tm_clones",
    "__do_global_dtors_aux",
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
const TOOLCHAIN_FOLDERS: &[&str] = &["/include/c++/", "/lib/rustlib/", "/libgcc/", "/libsanitizer/", "/compiler-rt/"];
/// The run-time libraries that compilers link statically, each by how the symbols start that only it defines.
const RUNTIMES: &[&[&str]] = &[
    &[
        "_ZN11__sanitizer",
        "_ZN14__interception",
        "_ZN6__asan",
        "_ZN6__lsan",
        "_ZN6__msan",
        "_ZN6__tsan",
        "_ZN7__ubsan",
        "_ZNK7__ubsan",
        "__interceptor_",
        "__asan_backtrace_",
    ],
    &["__gcov_", "gcov_"],
    &["__llvm_profile_", "llvm_gcda_", "llvm_gcov_", "lprof"],
];
/// Rust's standard library, and the crates that it is built from.
const STANDARD_CRATES: &[&str] = &[
    "__rustc",
    "addr2line",
    "adler",
    "adler2",
    "alloc",
    "compiler_builtins",
    "core",
    "getopts",
    "gimli",
    "hashbrown",
    "libc",
    "memchr",
    "miniz_oxide",
    "object",
    "panic_abort",
    "panic_unwind",
    "proc_macro",
    "rustc_demangle",
    "std",
    "std_detect",
    "test",
    "unwind",
];

/// How to judge the functions that have no DWARF, whose source file is unknown.
pub(super) enum Ownership {
    /// A Rust program, with the crate of its `main`: those of any crate but the standard library's.
    Crates(String),
    /// A C or C++ program: those linked at these addresses, and not amid a run-time library.
    Linked { addresses: Range<FileAddr>, runtimes: Vec<Range<FileAddr>> },
    /// A program without `main` or libc: all of them, `_start` too.
    Bare,
}

impl Ownership {
    pub fn new(image: &Image, functions: &[Function], symbols: &Symbols) -> Self {
        let rust_main =
            functions.iter().find(|f| f.compiler.language == Language::Rust && f.name.split("::").skip(1).eq(["main"]));
        if let Some(main) = rust_main {
            return Self::Crates(main.name.trim_end_matches("::main").to_owned());
        }
        if functions.iter().all(|f| f.name != "main")
            && functions.iter().any(|f| f.entry == image.entry && f.name == "_start")
        {
            return Self::Bare;
        }
        // The linker puts the user's files after the start-up code and before libc.
        let start_up = symbols.all.iter().find(|symbol| symbol.name == "frame_dummy");
        let start = start_up.map_or(FileAddr(0), |symbol| symbol.range.start + 1);
        let runtimes = RUNTIMES.iter().filter_map(|prefixes| span(symbols, start, prefixes)).collect();
        if start_up.is_none() || !image.is_static() {
            return Self::Linked { addresses: FileAddr(0)..FileAddr::MAX, runtimes };
        }
        let libc = functions.iter().find(|f| f.entry >= start && !f.has_debug_info() && is_reserved(&f.name));
        let described = functions.iter().any(|f| f.name == "main" && f.has_debug_info());
        let addresses =
            if described { Range::default() } else { start..libc.map_or(FileAddr::MAX, |function| function.entry) };
        Self::Linked { addresses, runtimes }
    }

    /// `symbol` is the one at the function's entry.
    pub fn is_own(&self, function: &Function, symbol: Option<&Symbol>) -> bool {
        let name = function.name.as_str();
        // A sanitizer adds such as `asan.module_ctor` to each file.
        let sets_up_module = symbol.and_then(Symbol::suffix).is_some_and(|suffix| suffix.starts_with("module_"));
        if is_start_up(name) || sets_up_module {
            return false;
        }
        if let Some(line) = &function.declared {
            return !is_system(&line.file);
        }
        match self {
            Self::Bare => true,
            Self::Linked { runtimes, .. } if runtimes.iter().any(|runtime| runtime.contains(&function.entry)) => false,
            // gcc does not say where a lambda is declared.
            _ if function.has_debug_info() => !is_reserved(name),
            Self::Crates(main) => {
                let is_users = |name: &str| name == main || !STANDARD_CRATES.contains(&name);
                function.compiler.language == Language::Rust && defining_crates(name).any(is_users)
            }
            Self::Linked { addresses, .. } => {
                name == "main" || addresses.contains(&function.entry) && !is_reserved(name)
            }
        }
    }
}

impl Function {
    /// Whether it may be asked for by name: it is the program's own, a system header's or the standard library's.
    pub fn can_be_traced(&self) -> bool {
        let is_library_template = self.compiler.language != Language::C || self.declared.is_some();
        self.own || is_library_template && !is_start_up(&self.name)
    }
}

pub(super) fn is_start_up(name: &str) -> bool {
    START_UP.contains(&name) || GENERATED.iter().any(|prefix| name.starts_with(prefix))
}

/// From the first to the last function after `start` that has one of the `prefixes`. A library's files are linked
/// side by side, so this takes in its static functions and those with libc's names too.
fn span(symbols: &Symbols, start: FileAddr, prefixes: &[&str]) -> Option<Range<FileAddr>> {
    let has_prefix = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let mut found = symbols.all.iter().filter(|symbol| symbol.range.start >= start && symbol.names().any(has_prefix));
    let first = found.next()?;
    Some(first.range.start..found.next_back().unwrap_or(first).range.end)
}

/// The crates that may define the Rust function `name`. In `<Type as Trait>::method` they are the type's and the trait's.
fn defining_crates(name: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let of_trait = name.char_indices().find_map(|(at, character)| {
        depth += i32::from(character == '<') - i32::from(character == '>' && !name[..at].ends_with('-'));
        name[at..].strip_prefix(" as ").filter(|_| depth == 1 && name.starts_with('<'))
    });
    let paths = [name.strip_prefix('<').unwrap_or(name)].into_iter().chain(of_trait);
    let heads = paths.filter_map(|path| Some(path.split_once("::")?.0));
    let words = heads.filter(|head| head.chars().all(|character| character.is_alphanumeric() || character == '_'));
    // The methods of primitive types go by those, as in `str::trim` and `u64::pow`.
    let is_number = |word: &str| {
        word.strip_prefix(['i', 'u', 'f']).is_some_and(|bits| bits == "size" || bits.parse::<u8>().is_ok())
    };
    words.map(move |word| if is_number(word) || matches!(word, "str" | "char" | "bool") { "core" } else { word })
}

pub(super) fn is_system(file: &str) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| file.starts_with(folder))
        || TOOLCHAIN_FOLDERS.iter().any(|folder| file.contains(folder))
}

fn is_reserved(name: &str) -> bool {
    ["__", "_start", "_dl_", "std::", "operator new", "operator delete"].iter().any(|prefix| name.starts_with(prefix))
        || START_UP.contains(&name)
}

#[cfg(test)]
mod tests {
    use super::defining_crates;

    #[test]
    fn a_rust_function_is_its_types_or_its_traits_and_not_their_arguments() {
        let crates = |name| defining_crates(name).collect::<Vec<_>>();
        assert_eq!(crates("core::ptr::drop_in_place<app::Tree>"), ["core"]);
        assert_eq!(crates("<app::Tree as core::fmt::Debug>::fmt"), ["app", "core"]);
        assert_eq!(crates("<alloc::vec::Vec<app::Tree> as core::ops::Drop>::drop"), ["alloc", "core"]);
        assert_eq!(crates("str::trim_start_matches::<&str>"), ["core"]);
        assert_eq!(crates("<&app::Tree as core::fmt::Debug>::fmt"), ["core"]);
        assert_eq!(crates("<fn() -> u8 as app::Job>::run"), ["app"]);
    }
}
