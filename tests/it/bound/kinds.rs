//! Each kind of call, each kind of root, and each thing that is open until the user closes it.

use serde_json::{Value, json};

use super::{open, path, program, root, roots, starts};
use crate::support::{Launch, Target, list, number};

fn kinds(level: &str) -> Target {
    program("cc", "kinds.c", &["-g", level])
}

fn own(root: &Value) -> u64 {
    number(&root["own_bytes"])
}

#[test]
fn a_pointer_leads_to_what_the_code_shows_and_else_to_any_function_whose_address_is_taken() {
    for level in ["-O0", "-O2"] {
        let target = kinds(level);
        for (start, deepest) in [
            ("branches", "branches > large"),
            ("by_table", "by_table > medium"),
            ("by_argument", "by_argument > apply > large"),
            ("by_hook", "by_hook > huge"),
            ("sorts", "sorts > qsort > order > medium"),
        ] {
            let root = root(&target, start, &[]);
            assert_eq!((path(&root), open(&root)), (deepest.to_owned(), vec![]), "{level}");
            assert_eq!(root["own_bytes"], root["at_least"]);
        }
    }
}

#[test]
fn a_tail_call_takes_the_place_of_its_caller() {
    let target = kinds("-O2");
    for (caller, callee) in [("jumps", "large"), ("odd", "medium")] {
        assert_eq!(own(&root(&target, caller, &[])), own(&root(&target, callee, &[])), "{caller}");
    }
}

#[test]
fn a_recursion_is_open_until_it_has_a_depth_and_then_the_bound_is_what_a_run_takes() {
    let target = kinds("-O0").with_args(["expr", "9"]);
    let depth = target.json("depth", &[], 0).0;
    let recursion = list(&depth["threads"][0]["path"]).iter().find(|part| part["kind"] == "recursion").unwrap();
    let unclosed = root(&target, "expr", &[]);
    assert_eq!((&unclosed["own_bytes"], open(&unclosed)), (&Value::Null, vec!["recursion expr".to_owned()]));
    assert_eq!(unclosed["open"][0]["cycle"], json!(["expr", "term"]));
    assert_eq!(unclosed["open"][0]["bytes_per_repeat"], recursion["bytes_per_repeat"]);

    for closing in [&["--recursion", "expr=10"][..], &["--recursion", "term=9"]] {
        let main = root(&target, "main", &[closing, &["--run", "--indirect", "by_number=0"]].concat());
        assert_eq!(main["own_bytes"], main["measured_bytes"], "{main:#}");
    }
}

#[test]
fn sizes_close_alloca_pointers_and_libraries() {
    let target = kinds("-O2");
    for (start, gap, option, closing) in [
        ("grows", "dynamic grows", "--dynamic", "grows=1K"),
        ("by_number", "indirect by_number", "--indirect", "by_*=1K"),
    ] {
        let unclosed = root(&target, start, &[]);
        assert_eq!((&unclosed["own_bytes"], open(&unclosed)), (&Value::Null, vec![gap.to_owned()]));
        assert_eq!(own(&root(&target, start, &[option, closing])), number(&unclosed["at_least"]) + 1024);
    }
    assert_eq!(path(&root(&target, "by_hook", &["--indirect", "by_hook=small,m*m"])), "by_hook > medium");

    let (unclosed, closed) = (root(&target, "sorts", &[]), root(&target, "sorts", &["--library", "qsort=2K"]));
    assert_eq!(unclosed["open"], json!([{"kind": "library", "function": "qsort", "caller": "sorts"}]));
    assert_eq!([&unclosed["total_bytes"], &closed["own_bytes"]], [&Value::Null, &unclosed["own_bytes"]]);
    assert_eq!(closed["total_bytes"], own(&closed) + 2048);
}

#[test]
fn a_recording_resolves_what_the_code_cannot_and_says_so() {
    let target = kinds("-O0").with_args(["by_number"]);
    let main = root(&target.recorded(&[]), "main", &["--recursion", "expr=1"]);
    assert_eq!((path(&main), &main["own_bytes"]), ("main > by_number > huge".to_owned(), &main["measured_bytes"]));
    assert!(
        list(&main["assumed"]).contains(&json!({"kind": "indirect", "function": "by_number", "targets": "recorded"}))
    );
}

#[test]
fn code_that_is_looked_up_by_name_leaves_every_pointer_open() {
    let source = "#include <dlfcn.h>\nstatic void own(void) {}\nvoid (*volatile hook)(void) = own;\n\
                  int main(int n, char **words) { if (n > 1) hook = dlsym(0, words[1]); hook(); }";
    assert_eq!(open(&roots(&Target::from_text("cc", source, &["-ldl"]), &[])[0]), ["indirect main"]);
}

#[test]
fn a_saving_allows_for_the_next_deepest_path() {
    let target = kinds("-O0");
    let [large, medium] = ["large", "medium"].map(|name| own(&root(&target, name, &[])));
    let branches = root(&target, "branches", &[]);
    let savings: Vec<_> =
        list(&branches["shrink"]).iter().map(|it| json!([it["saves_bytes"], it["next_deepest"]])).collect();
    assert_eq!(savings, [json!([large - medium, "medium"]), json!([own(&branches) - large - 8, null])]);
    assert_eq!(branches["shrink"][0]["variable"], "volatile char room[4000]");
}

#[test]
fn a_budget_holds_to_the_byte_and_is_not_kept_without_a_bound() {
    let target = kinds("-O0");
    let bytes = own(&root(&target, "branches", &[]));
    let run = |start, budget: String, code| {
        target.command("bound", &["--root", start, "--budget", &budget]).run().exits(code)
    };
    run("branches", bytes.to_string(), 0);
    assert!(run("branches", format!("br*={}", bytes - 1), 1).stderr.contains("program, branches can use"));
    assert!(run("expr", "1G".to_owned(), 1).stderr.contains("close it with --recursion 'expr=DEPTH'"));
    assert!(run("sorts", "1G".to_owned(), 0).stdout.contains("kept by own code"));
    assert!(run("absent", "1G".to_owned(), 2).stderr.contains("has no function named absent"));
}

#[test]
fn every_thread_handler_and_callback_is_a_root() {
    for flags in [&["-O0"][..], &["-O2"], &["-O2", "-fno-plt", "-Wl,-z,now"], &["-O1", "-static"]] {
        let roots = roots(&program("cc", "starts.c", &[flags, &["-g", "-pthread"]].concat()), &["--run"]);
        let expected = "constructor prepare, coroutine task, exit farewell, handler on_alarm, handler on_term, main main, \
                        thread direct, thread listed, thread listed_too, thread wrapped";
        assert_eq!(starts(&roots).join(", "), expected, "{flags:?}");
        assert_eq!(path(&roots[0]), "main > quit > exit > farewell");
        let ran = roots[1..].iter().filter(|root| !root["measured_bytes"].is_null());
        assert_eq!(ran.filter(|root| root["measured_bytes"] == root["own_bytes"]).count(), 5, "{flags:?} {roots:#?}");
    }
}

#[test]
fn stripping_changes_no_bound() {
    let figures = |flags: &[&str]| {
        let target = program("cc", "starts.c", &[flags, &["-O2", "-pthread"]].concat());
        let mut figures: Vec<_> = roots(&target, &[]).iter().map(own).collect();
        figures.sort_unstable();
        figures
    };
    assert_eq!(figures(&["-s"]), figures(&["-g"]));
}

#[test]
fn the_roots_of_a_shared_library_are_its_exports() {
    let roots = roots(&program("cc", "kinds.c", &["-shared", "-fPIC", "-Dmain=run"]), &[]);
    let branches = roots.iter().find(|root| root["function"] == "branches").unwrap();
    assert_eq!((&branches["kind"], path(branches)), (&json!("export"), "branches > large".to_owned()));
}

#[test]
fn a_budget_that_libraries_could_break_says_what_they_may_take() {
    let target = Target::from_text("cc", "int puts(const char *);\nint main(void) { puts(\"\"); }", &["-g"]);
    let stderr =
        |more: &[&str]| target.command("bound", &[&["--budget", "1016"], more].concat()).run().succeeds().stderr;
    assert!(stderr(&[]).contains("main keeps its budget only if libraries take at most 1,000 bytes"));
    assert_eq!(stderr(&["--library", "*=1000"]), "");
}
