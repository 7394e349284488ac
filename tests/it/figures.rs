//! Figures, judged by the geometry of their parsed SVG.

use std::fs;

use unicode_width::UnicodeWidthStr;

use crate::support::{DEBUG, Launch, Target};

const QUOTED: [&str; 2] = [r#"</text>&lt;\\N\"]"#, "direction TB `*a*`"];

/// Left, top, right and bottom.
type Area = [f64; 4];

fn overlap(a: Area, b: Area) -> bool {
    a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3]
}

fn contains(outer: Area, inner: Area) -> bool {
    outer[0] <= inner[0] && outer[1] <= inner[1] && inner[2] <= outer[2] && inner[3] <= outer[3]
}

struct Figure {
    labels: Vec<String>,
    boxes: Vec<Area>,
    width: f64,
}

/// Draws a figure, and checks that no label leaves the page, meets another or crosses the edge of a box.
#[track_caller]
fn figure(target: &Target, command: &str, options: &[&str]) -> Figure {
    let outcome = target.command(command, &[options, &["-o", "figure.svg"]].concat()).run();
    let svg = fs::read_to_string(target.file("figure.svg")).unwrap_or_else(|_| panic!("{outcome:?}"));
    let document = roxmltree::Document::parse(&svg).unwrap();
    let number = |node: roxmltree::Node, name: &str| node.attribute(name).unwrap().parse::<f64>().unwrap();
    let (root, mut labels, mut boxes) = (document.root_element(), Vec::new(), Vec::new());
    let size = number(root, "font-size");
    for node in root.children().filter(|node| node.has_attribute("x")) {
        let (x, y) = (number(node, "x"), number(node, "y"));
        match node.text() {
            // The metrics of DejaVu Sans Mono.
            Some(text) => {
                labels.push((text, [x, y - 0.93 * size, x + 0.6021 * size * text.width() as f64, y + 0.24 * size]))
            }
            None => boxes.push([x, y, x + number(node, "width"), y + number(node, "height")]),
        }
    }
    let page = boxes.remove(0);
    assert!(boxes.iter().all(|&it| contains(page, it)));
    for (index, &(text, area)) in labels.iter().enumerate() {
        assert!(contains(page, area), "{text} is clipped");
        assert_eq!(labels[..index].iter().find(|(_, other)| overlap(area, *other)), None, "{text}");
        assert!(boxes.iter().all(|&it| contains(it, area) || !overlap(it, area)), "{text} crosses a box");
    }
    Figure { labels: labels.iter().map(|(text, _)| text.to_string()).collect(), boxes, width: number(root, "width") }
}

impl Figure {
    fn has(&self, text: &str) -> bool {
        self.labels.iter().any(|label| label.contains(text))
    }
}

#[test]
fn a_random_tree_has_a_box_of_its_own_for_each_call() {
    let source = r#"#include <stdlib.h>
        int left = 120;
        long grow(const char *name) {
            for (int children = rand() % 2 ? rand() % 6 : 0; children-- && left-- > 0;)
                grow("a rather long name that needs two lines" + rand() % 40);
            return rand() >> rand() % 31;
        }
        int main(int argc, char **argv) { srand(atoi(argv[1])); while (left-- > 0) grow(""); }"#;
    let mut target = Target::from_text("cc", source, DEBUG);
    for seed in 1..=12 {
        target = target.with_args([seed.to_string()]);
        let Figure { boxes, .. } = figure(&target, "tree", &["--max-depth", "999"]);
        assert_eq!(boxes.len(), target.json("tree", &[], 0).0["activations"].as_array().unwrap().len());
        assert!((0..boxes.len()).all(|at| boxes[..at].iter().all(|&other| !overlap(boxes[at], other))), "{seed}");
    }
}

#[test]
fn a_large_tree_is_folded_to_fit_a_slide_unless_the_user_sizes_it() {
    let target = Target::named("sample:fib").with_args(["16"]);
    let whole = figure(&target, "tree", &[]);
    assert!(whole.width < 1800.0 && whole.has("= 987") && whole.has("down to depth 17"));
    assert!(figure(&target, "tree", &["--max-depth", "7"]).width > 1800.0);
    assert!(figure(&target, "tree", &["--merge"]).has("× 128"));
}

#[test]
fn frames_are_legible_with_every_option() {
    for sample in ["overrun", "eight_args", "signal", "struct_return"] {
        let target = Target::named(format!("sample:{sample}"));
        for options in [&["--record", "--cflags=-O2"][..], &["--all", "--raw", "--grow", "up", "--boundary", "csapp"]] {
            assert!(figure(&target, "frames", options).has("return address"));
        }
    }
}

#[test]
fn a_worksheet_has_no_answers() {
    let target = Target::named("sample:swap");
    let (key, worksheet) = (figure(&target, "frames", &[]), figure(&target, "frames", &["--blank"]));
    assert!(["→ main.a", "0x5555", "dashed arrow"].iter().all(|answer| key.has(answer) && !worksheet.has(answer)));
    assert!(worksheet.has("int *x"));
}

#[test]
fn a_plot_names_the_levels_that_it_reaches() {
    let plot = figure(&Target::named("sample:endless"), "depth", &["--stack-size", "64K", "--budget", "63K"]);
    assert!(plot.has("Stack overflow") && plot.has("limit 65,536") && plot.has("budget 64,512"));
}

#[test]
fn markup_stays_text() {
    let mut target = Target::program("markup.c");
    let path = target.file("<a>&\x1b\u{ffff}");
    fs::rename(std::mem::replace(&mut target.path, path.clone()), path).unwrap();
    let tree = figure(&target, "tree", &[]);
    assert!(QUOTED.iter().all(|text| tree.labels.join(" ").contains(text)), "{:?}", tree.labels);
    assert!(figure(&target, "frames", &[]).has("</text>") && figure(&target, "depth", &[]).has(r"<a>&\u{1b}"));
    let mermaid = target.text("tree", &["--format", "mmd"]);
    assert!(mermaid.contains("#60;#47;text#62;") && !mermaid.contains("direction TB"), "{mermaid}");
}

#[test]
#[ignore = "needs Graphviz"]
fn graphviz_reads_markup_as_text() {
    let target = Target::program("markup.c");
    target.text("tree", &["-o", "tree.dot"]);
    let drawn = target.tool("dot").args(["-Tjson", "tree.dot"]).run().succeeds().stdout;
    let graph: serde_json::Value = serde_json::from_str(&drawn).unwrap();
    for (index, text) in QUOTED.iter().enumerate() {
        let strokes = graph["objects"][index + 1]["_ldraw_"].as_array().unwrap();
        let label: Vec<_> = strokes.iter().filter_map(|stroke| stroke["text"].as_str()).collect();
        assert_eq!(label.join(" "), format!("quote(\"{text}\")"));
    }
}
