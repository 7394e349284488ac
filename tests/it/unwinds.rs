//! Activations that end without returning: each gets its event at the right step, with its cause.

use std::collections::HashSet;

use crate::support::Target;
use crate::support::case::Case;

/// The events of `endings.c` from the point at which it ends in the given way.
fn ending(way: &str) -> Vec<String> {
    Target::program("endings.c").with_args([way]).trace(&[]).script(1).split_off(3)
}

/// The three live activations of `endings.c` end for one `cause`, and then comes `next`.
fn all_end(cause: &str, next: &str) -> Vec<String> {
    let unwinds = ["inner", "outer", "main"].map(|function| format!("unwind {function}: {cause}"));
    unwinds.into_iter().chain([next.to_owned()]).collect()
}

#[test]
fn exit() {
    assert_eq!(ending("exit"), all_end("exit", "exit 3"));
    assert_eq!(ending("_exit"), all_end("exit", "exit 4"));
}

#[test]
fn a_fatal_signal() {
    assert_eq!(ending("fault"), all_end("signal", "exit SIGSEGV"));
}

#[test]
fn sigkill_loses_no_event() {
    assert_eq!(ending("kill"), all_end("signal", "exit SIGKILL"));
}

#[test]
fn pthread_exit_in_the_only_thread() {
    assert_eq!(ending("pthread_exit"), all_end("pthread_exit", "exit 0"));
}

#[test]
fn exec() {
    assert_eq!(ending("exec")[..4], all_end("exec", "exec true"));
}

#[test]
fn longjmp_ends_frames_before_the_next_call() {
    assert_eq!(
        Target::named("sample:longjmp").trace(&[]).script(1),
        [
            "call main()",
            "call outer()",
            "call inner()",
            "unwind inner: longjmp",
            "unwind outer: longjmp",
            "call recover()",
            "stdout recovered\n",
            "return recover",
            "return main = 0",
            "exit 0",
        ]
    );
}

#[test]
#[ignore = "needs g++"]
fn an_exception_ends_frames_one_catch_at_a_time() {
    let script = Case::load("cxx_rethrow").build().trace(&["--streams", "inherit"]).script(1);
    assert_eq!(
        script[4..13],
        [
            "call parse(12)",
            "unwind parse: exception",
            "unwind field: exception",
            "call note(1)",
            "return note",
            "unwind record: exception",
            "call note(2)",
            "return note",
            "return load = -12",
        ]
    );
}

#[test]
fn an_overwritten_return_address_is_no_return() {
    let trace = Target::named("sample:overrun").trace(&[]);
    assert_eq!(trace.unwinds(), ["greet: overwritten", "main: signal"]);
    assert_eq!(trace.end(), "exit SIGSEGV");
}

#[test]
fn a_switch_of_stacks_ends_nothing() {
    let trace = Case::load("coroutines").build().trace(&[]);
    let stacks: HashSet<_> = trace.calls().map(|call| call.stack).collect();
    assert_eq!(stacks.len(), 3);
    assert!(trace.unwinds().is_empty());
}

/// No signal is sent to a thread that is cancelled before it reaches a cancellation point.
#[test]
fn a_cancellation_that_needs_no_signal() {
    let text = "#include <pthread.h>\nvoid tidy(void *p) {}\n\
                void job(void) { pthread_cancel(pthread_self()); pthread_testcancel(); }\n\
                int main(void) { pthread_cleanup_push(tidy, 0); job(); pthread_cleanup_pop(0); }";
    let trace = Target::from_text("cc", text, &["-g", "-pthread"]).trace(&[]);
    assert_eq!(trace.unwinds(), ["job: pthread_exit", "main: pthread_exit"]);
}
