//! What the functions of the system's libraries do with the stack and with the functions that they are given.

use super::RootKind;
use crate::code::contracts::{Contract, Gives};
use nix::libc::PROT_EXEC;

/// Leaving out a function that never returns can only make a bound larger.
pub(super) fn never_returns(name: &str) -> bool {
    Contract::of(name).is_some_and(|contract| contract.gives == Gives::Never)
        || name == "std::terminate"
        || name.starts_with("std::__throw_")
}

/// Whether it only touches the pages of a large frame, and keeps every register.
pub(super) fn is_stack_probe(name: &str) -> bool {
    name == "__rust_probestack"
}

/// What becomes of a function that is passed to a library.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    /// It is called before the library returns.
    Called,
    /// It is called by `exit`.
    AtExit,
    /// It is called at some other time.
    Starts(RootKind),
    /// The argument points to a `struct sigaction`, which starts with it.
    Action,
}

/// The arguments, counted from 0, in which a function of the C library takes functions.
pub(super) fn function_arguments(name: &str) -> &'static [(usize, Use)] {
    use {RootKind::*, Use::*};
    match name.trim_start_matches('_').trim_end_matches("64") {
        "pthread_create" => &[(2, Starts(Thread))],
        "thrd_create" => &[(1, Starts(Thread))],
        "clone" => &[(0, Starts(Thread))],
        "signal" | "sysv_signal" | "bsd_signal" | "ssignal" | "sigset" => &[(1, Starts(Handler))],
        "sigaction" => &[(1, Action)],
        "makecontext" => &[(1, Starts(Coroutine))],
        "atexit" | "cxa_atexit" | "on_exit" | "at_quick_exit" | "cxa_at_quick_exit" => &[(0, AtExit)],
        "cxa_thread_atexit" | "cxa_thread_atexit_impl" => &[(0, Starts(Callback))],
        "pthread_key_create" | "tss_create" => &[(1, Starts(Callback))],
        "dl_iterate_phdr" => &[(0, Called)],
        "pthread_once" | "call_once" | "ftw" | "nftw" | "twalk" | "twalk_r" | "tdestroy" => &[(1, Called)],
        "tsearch" | "tfind" | "tdelete" | "glob" | "fts_open" => &[(2, Called)],
        "scandir" => &[(2, Called), (3, Called)],
        "scandirat" => &[(3, Called), (4, Called)],
        "rust_try" => &[(0, Called), (2, Called)],
        "qsort" | "qsort_r" => &[(3, Called)],
        "bsearch" | "lfind" | "lsearch" => &[(4, Called)],
        _ => &[],
    }
}

/// Whether it runs the functions that [`Use::AtExit`] names.
pub(super) fn exits(name: &str) -> bool {
    matches!(name, "exit" | "quick_exit" | "err" | "errx" | "verr" | "verrx")
}

/// Whether a call of it may give the program code that its file does not show. `protection` is the third argument.
pub(super) fn loads_code(name: &str, protection: Option<i64>) -> bool {
    matches!(name, "dlsym" | "dlvsym")
        || matches!(name, "mmap" | "mmap64" | "mprotect")
            && protection.is_some_and(|bits| bits & i64::from(PROT_EXEC) != 0)
}

/// Whether a library calls only the functions that [`function_arguments`] lists, and C++'s virtual functions.
pub(super) fn is_system_library(file_name: &str) -> bool {
    const NAMES: [&str; 10] =
        ["libc", "libm", "libpthread", "libdl", "librt", "libgcc_s", "libstdc++", "libc++", "libc++abi", "libunwind"];
    file_name.starts_with("ld-") || file_name.split('.').next().is_some_and(|name| NAMES.contains(&name))
}

/// Whether it is a function of C++'s or Rust's standard library that may give the program an object with a vtable.
pub(super) fn shares_objects(name: &str) -> bool {
    name.starts_with("std::") && !name.starts_with("std::__throw_") && name != "std::terminate"
        || name == "__cxa_begin_catch"
}

/// Whether a pointer to it is only there for the run-time library, and no call of the program's goes through that.
pub(super) fn is_never_called(name: &str) -> bool {
    name.contains("_personality") || matches!(name, "__cxa_pure_virtual" | "__cxa_deleted_virtual")
}

/// Whether it is the function of Rust's standard library that starts a thread, with a closure that its caller has boxed.
pub(super) fn starts_rust_thread(name: &str) -> bool {
    name.starts_with("std::sys::") && name.ends_with("::Thread::new")
}

/// Whether libraries allocate or panic through it, so that a program may replace it.
pub(super) fn is_hook(name: &str) -> bool {
    matches!(name, "malloc" | "calloc" | "realloc" | "free" | "operator new" | "operator delete" | "rust_begin_unwind")
        || name.starts_with("__rustc::")
        || name.starts_with("__rust_") && name.contains("alloc")
}

/// Whether it is a piece of Rust's standard library that is compiled into each program, and calls through the
/// library's own vtables: a formatter's output, or the destructor of an I/O error or of a panic's payload.
pub(super) fn is_part_of_rust_library(name: &str) -> bool {
    let dropped = name.strip_prefix("core::ptr::drop_in_place").unwrap_or_default();
    name.starts_with("core::fmt::Formatter")
        || dropped.contains("std::io::error::")
        || dropped.contains("dyn core::any::Any")
}

/// Whether a function of Rust's library may be given the result of `format_args!`.
pub(super) fn formats(name: &str) -> bool {
    ["fmt", "print", "panicking::panic_display", "assert_failed", "unwrap_failed"]
        .iter()
        .any(|word| name.contains(word))
}

/// Where libstdc++'s `std::function` keeps a pointer to it, if it is one of the two functions that such an object has.
pub(super) fn offset_in_std_function(name: &str) -> Option<i32> {
    match name.strip_prefix("std::_Function_")?.rsplit("::").next()? {
        "_M_manager" => Some(16),
        "_M_invoke" => Some(24),
        _ => None,
    }
}

/// Whether a `std::thread` starts in it.
pub(super) fn runs_cxx_thread(name: &str) -> bool {
    name.starts_with("std::thread::_State_impl<") && name.ends_with("::_M_run")
}
