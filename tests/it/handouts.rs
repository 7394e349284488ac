//! PDF, PNG, Markdown and plain ASCII.

use std::fs;

use tiny_skia::Pixmap;

use crate::support::{Launch, Target};

/// The text of each `<text>` of a figure, and the figure's size.
fn svg_of(target: &Target, command: &str) -> (Vec<String>, [u32; 2]) {
    let svg = target.text(command, &["--format", "svg"]);
    let document = roxmltree::Document::parse(&svg).unwrap();
    let texts = document.descendants().filter(|node| node.has_tag_name("text"));
    let size = ["width", "height"].map(|side| document.root_element().attribute(side).unwrap().parse().unwrap());
    (texts.map(|node| node.text().unwrap().to_owned()).collect(), size)
}

fn png(target: &Target, name: &str) -> Pixmap {
    Pixmap::decode_png(&fs::read(target.file(name)).unwrap()).unwrap()
}

#[test]
fn a_png_is_the_figure_at_twice_its_size() {
    let target = Target::sample("swap");
    target.text("tree", &["-o", "tree.png"]);
    let picture = png(&target, "tree.png");
    assert_eq!([picture.width(), picture.height()], svg_of(&target, "tree").1.map(|side| 2 * side));
    let count = |rgb: [u8; 3]| picture.data().chunks(4).filter(|pixel| pixel[..3] == rgb).count();
    let (boxes, results) = ([0xdc, 0xe8, 0xfb], [0x17, 0x48, 0x9e]);
    assert!(count(boxes) > 10_000 && count(results) > 50);
}

#[test]
fn a_preface_stands_above_the_report_however_it_was_saved() {
    let target = Target::sample("nested");
    let saved: [&[u8]; 3] =
        [b"Caf\xc3\xa9\tb\n<c>\n", b"\xef\xbb\xbfCaf\xc3\xa9\tb\r\n<c>\r\n\r\n", b"Caf\xe9\tb\r<c>"];
    for bytes in saved {
        fs::write(target.file("task.txt"), bytes).unwrap();
        let page = target.text("tree", &["--preface", "task.txt", "--preface", "sample:nested"]);
        assert!(page.starts_with("Café    b\n<c>\n\nnested.c\n  1  // The smallest"), "{page}");
        assert!(page.ends_with(&format!(" 14  }}\n\n{}", target.text("tree", &[]))), "{page}");
    }
    let markdown = target.text("tree", &["--preface", "task.txt", "--format", "md"]);
    assert!(markdown.starts_with("    Café    b\n    <c>\n\n- `main`"), "{markdown}");

    let svg = target.text("tree", &["--preface", "task.txt", "--format", "svg"]);
    let document = roxmltree::Document::parse(&svg).unwrap();
    let height_of = |text| {
        let node = document.descendants().find(|node| node.has_tag_name("text") && node.text() == Some(text));
        node.unwrap().attribute("y").unwrap().parse::<u32>().unwrap()
    };
    assert!(height_of("<c>") + 20 < height_of("main"));
}

#[test]
fn a_preface_or_a_paper_that_cannot_apply_is_refused() {
    let target = Target::sample("nested");
    fs::write(target.file("task.txt"), "mine").unwrap();
    for (options, reason) in [
        (&["--preface", "task.txt", "-o", "task.txt"][..], "would be replaced"),
        (&["--preface", "task.txt", "--format", "json"], "--preface is for"),
        (&["--preface", "absent.txt"], "absent.txt"),
        (&["--preface", "/dev/zero"], "not plain text"),
        (&["--paper", "a4", "-o", "tree.png"], "--paper is for"),
    ] {
        let refusal = target.command("tree", options).run().exits(2);
        assert!(refusal.stderr.contains(reason) && refusal.stdout.is_empty(), "{}", refusal.stderr);
    }
    assert_eq!(fs::read_to_string(target.file("task.txt")).unwrap(), "mine");
}

#[test]
fn a_pdf_takes_the_size_of_its_paper_and_says_when_that_is_too_small() {
    let sheet = |paper, argument| {
        let target = Target::sample("fib").with_args([argument]);
        let notes = target.command("trace", &["--paper", paper, "-o", "sheet.pdf"]).run().succeeds().stderr;
        (String::from_utf8_lossy(&fs::read(target.file("sheet.pdf")).unwrap()).into_owned(), notes)
    };
    let (pdf, notes) = sheet("a4", "3");
    assert!(pdf.contains("/MediaBox [0 0 595.276 841.89]") && notes.is_empty(), "{notes}");
    let (pdf, notes) = sheet("letter", "9");
    assert!(pdf.contains("/MediaBox [0 0 612 792]") && notes.contains("very small type"), "{notes}");
}

#[test]
#[ignore = "needs Poppler"]
fn a_pdf_has_the_figures_text_and_looks_like_the_png() {
    let target = Target::sample("swap");
    for command in ["frames", "tree"] {
        target.text(command, &["-o", "figure.pdf"]);
        target.text(command, &["-o", "figure.png"]);
        let read = target.tool("pdftotext").args(["-raw", "figure.pdf", "-"]).run().succeeds();
        assert_eq!(read.stderr, "");
        for text in svg_of(&target, command).0 {
            assert!(read.stdout.contains(&text), "{text} is not in {}", read.stdout);
        }
        target.tool("pdftoppm").args(["-r", "192", "-png", "-singlefile", "figure.pdf", "seen"]).run().succeeds();
        let (seen, drawn) = (png(&target, "seen.png"), png(&target, "figure.png"));
        assert_eq!((seen.width(), seen.height()), (drawn.width(), drawn.height()));
        let pairs = || seen.data().iter().zip(drawn.data());
        let (ink, wrong) =
            (pairs().filter(|(_, b)| **b < 128).count(), pairs().filter(|(a, b)| a.abs_diff(**b) > 160).count());
        assert!(wrong * 10 < ink, "{command}: {wrong} of {ink}");
    }
    target.text("trace", &["-o", "events.pdf"]);
    let events = target.tool("pdftotext").args(["-raw", "events.pdf", "-"]).run().succeeds().stdout;
    assert!(events.contains("return main = 0"), "{events}");
}

#[test]
fn markdown_has_a_list_for_a_tree_and_a_block_for_other_text() {
    let target = Target::sample("tail_call");
    let tree = "- `main` `= 0`\n  - `square_next(3)` `= 16`\n    - `square(4)` `= 16` *(tail call)*\n";
    assert_eq!(target.text("tree", &["--format", "md"]), tree);
    let events = target.text("trace", &["--format", "md"]);
    assert!(events.starts_with("```text\nsample:tail_call") && events.ends_with("exit 0\n```\n"), "{events}");
}

#[test]
fn markdown_has_a_table_for_the_heap() {
    let text = "#include <stdlib.h>\nvoid f(int *p) {}\nint main(void) { int *p = malloc(4); *p = 7; f(p); }";
    let tables = Target::source("a.c", text).text("frames", &["--format", "md"]);
    let heap = tables.split_once("**heap**, 4 bytes\n\n| addr | name |").unwrap().1;
    assert!(heap.contains("| 4 | `7` | allocated at a.c:3 |"), "{tables}");
}

#[test]
#[ignore = "needs cmark-gfm"]
fn the_programs_text_stays_text_in_markdown() {
    let text = "void f(char *s) {}\nint main(void) { char s[] = \"|`<b>*x*\\\\|\"; int n = 7; f(s); }";
    let target = Target::source("a.c", text);
    target.text("frames", &["-o", "frames.md"]);
    let html = target.tool("cmark-gfm").args(["--unsafe", "-e", "table", "frames.md"]).run().succeeds().stdout;
    assert!(html.contains("<td>&quot;|`&lt;b&gt;*x*\\\\|&quot;</td>"), "{html}");
    assert!(html.contains("<td><code>7</code></td>\n<td>int n</td>") && !html.contains("<em>"), "{html}");
}

#[test]
fn ascii_has_a_spelling_for_all_that_stacklens_draws() {
    for (sample, line) in [
        ("overrun", "show"),
        ("overrun", "check"),
        ("dangling", "frames --record --format md"),
        ("swap", "trace --detail instructions"),
        ("endless", "depth --stack-size 256K"),
        ("endless", "tree --stack-size 256K"),
        ("fib", "compare"),
    ] {
        let words: Vec<_> = line.split(' ').chain(["--ascii", "-o", "report"]).collect();
        let target = Target::sample(sample);
        target.command(words[0], &words[1..]).run();
        let report = fs::read_to_string(target.file("report")).unwrap();
        assert!(report.len() > 100 && report.is_ascii() && !report.contains("\\u"), "{line}: {report}");
    }
}

#[test]
fn what_a_picture_cannot_hold_is_said() {
    let target = Target::sample("fib").with_args(["15"]);
    fs::write(target.file("old.png"), "kept").unwrap();
    assert!(target.command("trace", &["-o", "old.png"]).run().exits(2).stderr.contains("--limit"));
    assert_eq!(fs::read_to_string(target.file("old.png")).unwrap(), "kept");
    let chinese = Target::source("栈.c", "int main(void) { return 0; }");
    assert!(chinese.command("tree", &["-o", "tree.pdf"]).run().succeeds().stderr.contains("such as 栈"));
}
