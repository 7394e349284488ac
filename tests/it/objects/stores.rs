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

#[test]
fn a_block_of_calloc_is_known_at_any_size() {
    // glibc clears small ones itself, leaves by a jump to `memset` for larger ones, and maps the largest.
    let sizes = [1, 18, 19, 50, 1000, 20_000, 1 << 20];
    let lines = (1..).zip(sizes).flat_map(|(number, size)| {
        let last = size - 1;
        [
            format!("long *p{number} = calloc({size} + 1, 8); // p{number} = →long#{number}"),
            format!("p{number}[{last}] = 1; // p{number}[{last}]: 0 → 1"),
        ]
    });
    let lines = lines.collect::<Vec<_>>().join("\n");
    assert_told("calloc.c", C, &lines, &[]);
}

/// Each of the `rows` is a line and what it is to have beside it, in a `main` that has run `setup` first.
fn assert_told_after(file: &str, declarations: &str, setup: &str, rows: &[(&str, &str)]) {
    let lines: Vec<_> = rows.iter().map(|(code, _)| *code).collect();
    let source = format!("{declarations}\nint main(void) {{\n{setup}\n{}\nreturn 0;\n}}\n", lines.join("\n"));
    let from = format!("line:{file}:{}", declarations.lines().count() + setup.lines().count() + 2);
    let page = Target::source(file, source).text("trace", &["--detail", "lines", "--from", &from]);
    rows.iter().for_each(|(code, told)| assert_reads(&page, &[&format!("{code} {told}")]));
}

#[test]
fn a_store_far_down_an_array_of_pointers_is_named_by_its_way() {
    let declarations = "#include <stdlib.h>
        struct node { int value, *weights; struct node *next; } *table[5000], *few[100];";
    let setup = "int **rows = malloc(5000 * sizeof *rows);
        for (int i = 0; i < 5000; i++) {
            rows[i] = calloc(4, sizeof(int));
            table[i] = calloc(1, sizeof(struct node));
            table[i]->weights = calloc(4, sizeof(int));
        }
        for (int i = 0; i < 100; i++) few[i] = calloc(1, sizeof(struct node));
        few[90]->next = calloc(1, sizeof(struct node));
        few[90]->next->next = calloc(1, sizeof(struct node));";
    let rows = [
        ("rows[4321][2] = 7;", "rows[4321][2]: 0 → 7"),
        ("table[4999]->value = 1;", "table[4999]->value: 0 → 1"),
        ("table[4000]->weights[3] = 2;", "table[4000]->weights[3]: 0 → 2"),
        ("few[90]->next->next->value = 3;", "few[90]->next->next->value: 0 → 3"),
        ("free(rows[4998]);", "freed int#"),
    ];
    assert_told_after("far.c", declarations, setup, &rows);
}

#[test]
#[ignore = "needs g++"]
fn a_store_far_down_nested_containers_names_its_element() {
    let declarations = "#include <map>
        #include <set>
        #include <string>
        #include <unordered_map>
        #include <vector>
        using namespace std;
        vector<int> lists[5000];";
    let setup = "vector<vector<int>> grid(5000, vector<int>(3));
        vector<string> texts(5000, string(20, 'x'));
        vector<set<int>> sets(5000);
        map<int, vector<int>> tree;
        unordered_map<int, vector<int>> hashed;
        for (int i = 0; i < 5000; i++) tree[i] = hashed[i] = {};
        lists[4500] = lists[4600] = {1};";
    let rows = [
        ("grid[4321][2] = 7;", "grid[4321][2]: 0 → 7"),
        ("texts[4999][1] = 'y';", "texts[4999][1]: 120 'x' → 121 'y'"),
        ("sets[4000].insert(5);", "sets[4000] = {5}"),
        ("tree[4001].push_back(6);", "tree[4001] = {6}"),
        ("hashed[7].push_back(8);", "hashed[7] = {8}"),
        ("lists[4500][0] = lists[4600][0] = 9;", "lists[4600][0]: 1 → 9 lists[4500][0]: 1 → 9"),
    ];
    assert_told_after("far.cpp", declarations, setup, &rows);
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
