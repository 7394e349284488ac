//! Where pointers lead: in slots, inside values, in arguments and in results.

use serde_json::{Value, json};

use super::{assert_reads, program, variable};
use crate::support::{DEBUG, Launch, Target, list};

fn assert_calls_read_as_the_source_has_them(compiler: &str) {
    let calls = [
        "insert(→root, 3)",
        "insert(→node#1.left, 3)",
        "insert(→node#2.right, 3)",
        "length(→main.numbers, →main.numbers[4]) = 4",
        "length(→first, →first[4]) = 4",
        "length(→second, →second[4]) = 4",
        "leak = →leak.gone (dead)",
        "reuse(→leak.gone (dead))",
        "work(→main.numbers[2]) = →main.numbers[2]",
    ];
    assert_reads(&program(compiler).text("tree", &[]), &calls);
}

#[test]
fn calls_read_as_the_source_has_them() {
    assert_calls_read_as_the_source_has_them("cc");
}

#[test]
#[ignore = "needs clang"]
fn calls_of_clangs_read_as_the_source_has_them() {
    assert_calls_read_as_the_source_has_them("clang");
}

#[test]
fn a_pointer_keeps_its_origin_whoever_has_the_bytes_now() {
    let target = program("cc");
    let named = |slot: &Value| json!([slot["target"]["name"], slot["target"]["dangling"]]);
    let (report, _) = target.json("frames", &["--at", "call:look"], 0);
    assert_eq!(named(variable(&report, "copy")), json!(["int#4, freed at objects.c:48, now int#5", true]));
    assert_eq!(named(variable(&report, "young")), json!(["int#5", false]));
    assert_eq!(variable(&report, "copy")["value"], variable(&report, "young")["value"]);
    let inside: Vec<_> = list(&variable(&report, "span")["pointers"]).iter().map(named).collect();
    assert_eq!(inside, [json!(["main.numbers", false]), json!(["main.numbers[4]", false])]);

    let page = target.text("frames", &["--at", "return:length"]);
    assert_reads(&page, &["length(→main.numbers, →main.numbers[4])", "int *end → main.numbers[4], one past the end"]);
    assert_reads(&target.text("frames", &["--at", "return:reuse"]), &["int *stale → dead frame of leak, now"]);
    assert_reads(&target.text("frames", &["--at", "call:look#2"]), &["void *shared → main.numbers[2] in thread 1"]);
}

#[test]
fn json_keeps_the_address_and_names_the_target_beside_it() {
    let (tree, _) = Target::sample("linked_list").json("tree", &[], 0);
    let [_, first, second, ..] = list(&tree["activations"]) else { panic!("{tree}") };
    assert_eq!(first["args"][0], json!({"name": "list", "value": "0x0"}));
    assert_eq!(first["target"], json!({"address": first["value"], "dangling": false, "name": "node#1"}));
    assert_eq!(second["args"][0]["target"], first["target"]);
}

#[test]
fn a_plain_trace_names_targets_and_lists_no_stores() {
    let source = "void set(int *to) { *to = 7; }\nint main(void) { int cell = 1; set(&cell); }";
    let trace = Target::from_text("cc", source, DEBUG).text("trace", &[]);
    assert!(trace.contains("call set(→main.cell)") && !trace.contains("1 → 7"), "{trace}");
    assert!(trace.trim_end().lines().skip(3).all(|row| row.trim_start().starts_with(char::is_numeric)), "{trace}");
}

#[test]
fn a_label_names_its_moment() {
    for moment in ["call:insert(→node#1, 30)", "call:insert(node#1, 30)", "call:insert(NULL, 30)"] {
        let (report, _) = Target::sample("linked_list").json("frames", &["--at", moment], 0);
        assert_eq!(report["event"].as_str().unwrap().replace('→', ""), moment.replace(':', " ").replace('→', ""));
    }
}

#[test]
fn an_older_call_has_its_arguments_as_they_were() {
    let source = "#include <stdlib.h>
        void look(void) {}
        void drop(int *block, char *text, char *kept) { free(block); text[0] = 'X'; look(); }
        int main(void) { char a[] = \"abc\", b[] = \"def\"; drop(malloc(4), a, b); }";
    let (report, _) = Target::from_text("cc", source, DEBUG).json("frames", &["--at", "call:look"], 0);
    assert_eq!(report["frames"][1]["label"], r#"drop(→int#1, →main.a, "def")"#);
}

#[test]
#[ignore = "needs g++"]
fn the_keys_of_a_map_may_lead_into_one_block() {
    let source = "#include <map>
        void use(int *) {}
        int main() { int *cells = new int[4]; std::map<int *, int *> next{{cells, cells + 1}}; use(cells + 2); }";
    assert_reads(&Target::from_text("c++", source, DEBUG).text("tree", &[]), &["use(→int#1[2])"]);
}

#[test]
fn leftovers_are_no_string() {
    let source = "#include <string.h>
        void soil(void) { char junk[64]; strcpy(junk, \"leftovers, leftovers, leftovers, leftovers, leftovers, leftover\"); }
        void fill(char *to) { strcpy(to, \"new\"); }
        void user(void) { char text[48]; fill(text); fill(text); }
        int main(void) { soil(); user(); }";
    assert_reads(&Target::from_text("cc", source, DEBUG).text("tree", &[]), &["fill(→user.text)", r#"fill("new")"#]);
}

#[test]
fn without_the_log_a_pointer_is_an_address_and_a_report_says_when_that_begins() {
    let list = Target::sample("linked_list");
    assert_reads(&list.text("tree", &["--detail", "calls"]), &["insert(NULL, 20) = 0x"]);

    let source = "void use(int *p) {}
        int main(void) { int x; use(&x); for (volatile int i = 0; i < 1000000; i++) {} use(&x); }";
    let outcome = Target::from_text("cc", source, DEBUG).command("tree", &["--max-steps", "10000"]).run().succeeds();
    assert_reads(&outcome.stdout, &["use(→main.x)", "use(0x"]);
    assert!(outcome.stderr.contains("after event 3 pointers are shown as addresses"), "{}", outcome.stderr);
    assert!(!outcome.stdout.contains("log"), "{}", outcome.stdout);
}
