//! What `trace --detail lines` says that each line has stored.

use super::{assert_reads, variable};
use crate::support::{Target, words};

/// Each line of `body` says after `//` what its row is to have beside it, which may be nothing.
fn assert_told(file: &str, declarations: &str, body: &str, options: &[&str]) {
    let lines: Vec<_> = body.lines().map(|line| line.split_once("//").unwrap()).collect();
    let code: Vec<_> = lines.iter().map(|(code, _)| code.trim()).collect();
    let source = format!("{declarations}\nint main(void) {{\n{}\nreturn 0;\n}}\n", code.join("\n"));
    let page = Target::source(file, source).text("trace", &[&["--detail", "lines"], options].concat());
    let words = words(&page);
    let is_number = |word: &str| word.parse::<u32>().is_ok();
    let mut rest = &*words;
    for (code, told) in lines {
        let row = [code.trim(), told.trim()].join(" ");
        rest = rest.split_once(row.trim()).unwrap_or_else(|| panic!("no {row:?} in\n{page}")).1;
        assert!(rest.split_whitespace().next().is_some_and(is_number), "more than {row:?} in\n{page}");
    }
}

const C: &str = "#include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    struct node { int value; struct node *next; };
    struct flags { unsigned low : 3, high : 5; };
    int count, table[3] = {7, 8, 9}, zeros[5000];";

const C_LINES: &str = r#"count++;                             // count: 0 → 1
    table[1] = 8;                        // table[1]: 8 → 8
    zeros[4000] = -1;                    // zeros[4000]: 0 → -1
    struct node *n = malloc(16);         // n = →node#1
    n->value = 4;                        // n->value: unassigned → 4
    n->next = calloc(1, 16);             // n->next = →node#2
    n->next->next = n;                   // n->next->next = →node#1 (was NULL)
    char *msg = malloc(16);              // msg = →char#3
    strcpy(msg, getenv("") ?: "hi");     // msg[0..2]: unassigned → "hi"
    free(msg);                           // freed char#3
    char *name = strdup("ann");          // name: unassigned → "ann"
    int big[100], *p = &big[90];         // p = →main.big[90]
    *p = -1;                             // big[90]: unassigned → -1, as *p
    sscanf("12", "%d", &table[2]);       // table[2]: 9 → 12
    struct flags f = {1, 2};             // f: unassigned → {low = 1, high = 2}
    f.high = 9;                          // f.high: 2 → 9
    void *raw = malloc(8);               // raw = →block#5
    ((short *)raw)[1] = 3;               // block#5+2 = 3
    getenv("HOME");                      //"#;

#[test]
fn a_line_is_told_by_its_stores_in_the_terms_of_its_source() {
    assert_told("stores.c", C, C_LINES, &[]);
}

#[test]
#[ignore = "needs clang"]
fn a_line_of_clangs_is_told_alike() {
    assert_told("stores.c", C, C_LINES, &["--cc", "clang"]);
}

#[test]
#[ignore = "needs g++"]
fn a_store_to_a_container_names_its_element() {
    let declarations = "#include <algorithm>
        #include <map>
        #include <string>
        #include <vector>
        std::map<std::string, int> ages;";
    let lines = r#"std::vector<int> v = {3, 1, 2};  // v: unassigned → {3, 1, 2}
        v.push_back(7);                  // v = {3, 1, 2, 7}
        v[0] = 5;                        // v[0]: 3 → 5
        std::sort(v.begin(), v.end());   // v = {1, 2, 5, 7}
        ages["ann"] = 3;                 // ages = {["ann"] = 3}
        ages["ann"]++;                   // ages["ann"]: 3 → 4
        ages.begin()->second = 5;        // ages["ann"]: 4 → 5
        v.resize(100);                   // v[99]: unassigned → 0
        v[90] = -1;                      // v[90]: 0 → -1"#;
    assert_told("stores.cpp", declarations, lines, &[]);
}

const LOOPS: &str = "int main(void) {
        for (int i = 1; i <= 2; i++) {
            int square = i * i;
            int kept = 0;
            while (kept < 2)
                kept++;
        }
        for (int i = 0; i < 1; i++) {}
    }";

#[test]
fn a_blocks_variable_is_a_new_one_each_time_round() {
    let target = Target::source("loops.c", LOOPS);
    let page = target.text("trace", &["--detail", "lines"]);
    let told = [
        "square: unassigned → 1",
        "kept: 1 → 2",
        "square: unassigned → 4",
        "kept: 0 → 1",
        "i: 2 → 3",
        "i: unassigned → 0",
    ];
    assert_reads(&page, &told);
    assert_eq!(page.matches("square: ").count(), 2, "{page}");

    let state = |moment, name| variable(&target.json("frames", &["--at", moment], 0).0, name)["state"].clone();
    assert_eq!(state("line:loops.c:3#2", "square"), "not assigned yet");
    assert_eq!(state("line:loops.c:6#2", "kept"), "assigned");
}

#[test]
fn rust_keeps_a_variables_first_value_and_names_its_own_lines() {
    let scratch =
        Target::source("own.rs", "fn main() {\nlet mut b = Box::new(1);\nlet mut n = 1;\nn += *b;\n*b = n;\n}\n");
    let target = Target::compile("rustc", scratch.file("own.rs"), &["-g"]);
    assert_reads(&target.text("trace", &["--detail", "lines"]), &["n: 1 → 2", "*b: 1 → 2"]);
    assert_reads(&target.text("frames", &["--at", "line:own.rs:5"]), &["i32#1 4 1 allocated at own.rs:2"]);
}

#[test]
fn a_store_is_told_before_its_function_returns() {
    let source = "void set(int *to) { *to = 2; }\nint main(void) {\nint x = 1;\nset(&x);\nreturn 0;\n}";
    let page = Target::source("set.c", source).text("trace", &["--detail", "lines"]);
    assert_reads(&page, &["call set(→main.x)", "main.x: 1 → 2, as *to", "return set(→main.x)"]);
}

#[test]
fn a_store_through_rows_of_variable_length_has_no_false_alias() {
    let source =
        "void set(int n, int rows[n][n]) {\n rows[1][0] = 7;\n}\nint main(void) { int grid[2][2]; set(2, grid); }";
    let lines = Target::from_text("cc", source, &["-g"]).text("trace", &["--detail", "lines"]);
    assert!(lines.contains("main.grid[1][0]: unassigned → 7\n"), "{lines}");
}
