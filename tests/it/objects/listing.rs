//! The statics and the heap blocks that `frames` lists.

use serde_json::{Value, json};

use super::{assert_reads, object, program, variable};
use crate::support::{DEBUG, Target, list};

/// The address that the program has printed after `name`.
fn printed<'a>(output: &'a str, name: &str) -> &'a str {
    output.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).unwrap()
}

fn pick(object: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| object[key].clone()).collect()
}

fn assert_objects_are_where_the_program_says(compiler: &str) {
    let (report, outcome) = program(compiler).json("frames", &["--at", "call:look"], 0);
    let (keys, said) = (["region", "address", "size", "name", "value"], |name| printed(&outcome.stdout, name));
    assert_eq!(pick(object(&report, "first"), &keys), json!(["static", said("first"), 16, "first", "{1, 2, 3, 4}"]));
    assert_eq!(pick(object(&report, "insert.calls"), &["name", "type", "value"]), json!(["calls", "int", "6"]));
    assert_eq!(pick(object(&report, "own"), &["region", "value"]), json!(["thread_local", "7"]));
    assert_eq!(pick(object(&report, "int#5"), &keys), json!(["heap", said("young"), 8, null, "{?, 9}"]));

    let root = object(&report, "node#1");
    assert_eq!(pick(root, &["address", "type", "allocated_at"]), json!([said("root"), "struct node", "objects.c:24"]));
    assert_eq!(pick(&root["pointers"][0], &["path"]), json!([".left"]));
    assert_eq!(root["pointers"][0]["target"]["address"], object(&report, "node#2")["address"]);

    // The freed block has the young one's address, and `realloc` has copied bytes that had no values.
    assert_eq!(
        pick(object(&report, "int#4"), &["address", "value", "freed_at"]),
        json!([said("young"), null, "objects.c:48"])
    );
    assert_eq!(object(&report, "int#8")["value"], "{?, 6, ?, ?, ?, ?, ?, ?}");
    assert_eq!(object(&report, "packet#7")["value"], r#"{length = ?, data = "hey"}"#);
    let blocks = list(&report["objects"]).iter().filter(|object| object["region"] == "heap");
    assert_eq!(blocks.count(), 7, "no variable leads to the leaked block, the moved one or stdio's buffer");

    let (report, outcome) = program(compiler).json("frames", &["--at", "call:look#2"], 0);
    assert_eq!(pick(object(&report, "own"), &["address", "value"]), json!([printed(&outcome.stdout, "own"), "8"]));
}

#[test]
fn objects_are_where_the_program_says() {
    assert_objects_are_where_the_program_says("cc");
}

#[test]
#[ignore = "needs clang"]
fn objects_are_where_a_program_of_clangs_says() {
    assert_objects_are_where_the_program_says("clang");
}

const LONG: &str = "#include <stdlib.h>
    struct node { int value; struct node *next; } *head;
    int table[500];
    int main(void) {
        int big[100];
        for (int i = 0; i < 100; i++) big[i] = i;
        struct node *last = NULL;
        for (int i = 0; i < 300; i++) {
            struct node *n = malloc(sizeof *n);
            *n = (struct node){i, head};
            last = i == 150 ? n : last;
            head = n;
        }
        last = last->next->next;
        big[90] = -1, table[400] = -2, last->next->value = -3, last = NULL;
        return 0;
    }";

#[test]
fn what_has_just_changed_is_shown_however_far_in_it_lies() {
    let (target, at) = (Target::source("long.c", LONG), ["--at", "line:long.c:16"]);
    let parts =
        ["(big[90] = -1)", "(table[400] = -2)", "node#148 16 {value = -3, next = →node#147}", "… 287 more blocks"];
    assert_reads(&target.text("frames", &at), &parts);
    let (report, _) = target.json("frames", &at, 0);
    assert_eq!(variable(&report, "big")["changed_parts"], json!([{"name": "big[90]", "value": "-1"}]));
    assert_eq!(list(&report["objects"]).len(), 302);
}

#[test]
fn unfolding_leaves_nothing_out() {
    let page = Target::source("long.c", LONG).text("frames", &["--at", "line:long.c:16", "--unfold"]);
    assert_reads(&page, &["89, -1, 91,", "98, 99}", "{0 × 400, -2, 0 × 99}", "node#1 16", "node#77 16", "node#300 16"]);
}

#[test]
fn a_figure_has_the_heap_and_a_worksheet_hides_its_values() {
    let figure = Target::sample("linked_list").text("frames", &["--format", "svg"]);
    assert!(figure.contains("allocated at linked_list.c:17") && figure.contains("dashed arrow: pointer"), "{figure}");
    let worksheet = Target::sample("linked_list").text("frames", &["--blank"]);
    assert!(worksheet.contains("node#1") && !worksheet.contains("value = "), "{worksheet}");
}

#[test]
#[ignore = "needs g++"]
fn blocks_of_cxx_have_their_classes_and_their_containers() {
    let source = "#include <map>
        #include <memory>
        struct Shape { virtual ~Shape() {} int id = 1; };
        struct Circle : Shape { double radius = 2, spare = 0; };
        void look() {}
        int main() {
            Shape *shape = new Circle;
            auto shared = std::make_shared<int>(5);
            std::map<int, int> squares;
            for (int i = 0; i < 200; i++) squares[i] = i * i;
            look();
            squares[150] = -1;
            look();
        }";
    let target = Target::from_text("c++", source, DEBUG);
    let (report, _) = target.json("frames", &["--at", "call:look"], 0);
    assert_eq!(object(&report, "Circle#1")["type"], "Circle");
    assert_eq!(object(&report, "int#2")["value"], "5");
    assert_eq!(list(&report["objects"]).iter().filter(|it| it["container"] == "main.squares").count(), 200);
    assert_reads(&target.text("frames", &["--at", "call:look#2"]), &["200 blocks", "squares[150] = -1"]);
}
