//! The text, the SVG, the page and the terminal say the same of the same slots and calls.

use regex_lite::Regex;

use crate::page::page;
use crate::support::{DEBUG, Target, words, words_in_svg};
use crate::tui::Terminal;

/// At the call of `last`, the stack has a slot of each kind that views have worded differently.
const SOURCE: &str = r#"
    #include <setjmp.h>
    struct pair { int *first; const char *name; };
    static jmp_buf back;
    void last(void) {}
    int *stash(void) { int gone = 4, *at = &gone; return at; }
    void escape(int code) { longjmp(back, code); }
    int seven(long a, long b, long c, long d, long e, long f, long g) { last(); return g; }
    int middle(int *to) { register int kept = *to; return seven(1, 2, 3, 4, 5, 6, 7) + kept; }
    int main(void) {
        int zeros[12] = {5}, unset, *at_unset = &unset, *null = 0, *dangling = stash();
        struct pair pair = {&zeros[2], "0x7fffffffe000"};
        if (!setjmp(back)) escape(2);
        return middle(zeros) - 12;
    }"#;

/// The words of a report, without what only places them: marks, rules, and all but the last digits of an address.
fn plain(report: &str) -> String {
    let text = words(report).replace("&quot;", "\"").replace("&amp;", "&").replace("&gt;", ">");
    let marks = Regex::new(r"[│●✖]|(◄ )(rbp,? rsp|rbp|rsp)").unwrap();
    let address = Regex::new(r"0x(?:…|[0-9a-f]{8})([0-9a-f]{4})|\b([0-9a-f]{4})\*").unwrap();
    words(&address.replace_all(&marks.replace_all(&text, ""), "$1$2"))
}

#[track_caller]
fn assert_says(view: &str, report: &str, cells: &[&str]) {
    let wanted = plain(&cells.join(" "));
    assert!(report.contains(&wanted), "the {view} lacks «{wanted}»:\n{report}");
}

#[test]
fn slots_read_alike_in_every_view() {
    let target = Target::from_text("cc", SOURCE, DEBUG);
    let (_, timeline) = page(&target, &["--from", "call:last"]);
    let table = plain(&target.text("frames", &["--at", "call:last"]));
    let figure = plain(&words_in_svg(&target.text("frames", &["--at", "call:last", "--format", "svg"])));
    let mut terminal = Terminal::with_options(&target, &["--from", "call:last"]);
    terminal.resize(160, 70);
    terminal.press("z", &["┌ main", "┌ last"]);
    terminal.press("", &["q quit"]);
    let screen = plain(&terminal.screen().contents());

    let mut said = Vec::new();
    for frame in timeline.listed(&timeline.stack, timeline.start) {
        for (view, report) in [("text", &table), ("figure", &figure), ("terminal", &screen)] {
            assert_says(view, report, &[frame.label()]);
        }
        for slot in frame.shape.rows.iter().filter(|slot| slot.size > 0 && slot.offset < 0) {
            let address = &format!("{:04x}", frame.range(slot.offset, 0).start & 0xffff);
            let (offset, size, value) = (&slot.position, slot.size.to_string(), frame.value(&slot.fields[0]));
            let meaning = format!("{}{}", slot.declaration, frame.fill(&slot.meaning));
            // A stepper has a cell for each member and element.
            for field in slot.fields.iter().filter(|field| !field.name.is_empty()) {
                let shown = if frame.pointee(field).is_empty() { frame.value(field) } else { frame.pointee(field) };
                assert_says("terminal", &screen, &[&field.name, shown]);
                said.push(format!("{} {}", field.name, shown.trim()));
            }
            if value == "·" || !slot.fields[0].name.is_empty() {
                continue;
            }
            assert_says("text", &table, &[address, offset, &size, value, &meaning]);
            assert_says("figure", &figure, &[address, offset, &meaning, &size, value]);
            assert_says("terminal", &screen, &[address, offset, value, &meaning]);
            said.push(format!("{value} {meaning}"));
        }
    }
    for words in [
        "NULL int *null",
        "[0] 5",
        "first → main.zeros[2]",
        "? int unset (not assigned yet)",
        "int *dangling → dead frame of stash",
        "int *to → main.zeros (arrived in rdi)",
        "7 long g, argument of seven",
    ] {
        assert!(said.iter().any(|slot| slot.contains(words)), "{words} is not in {said:#?}");
    }
    let string = r#"name "0x7fffffffe000""#;
    assert!(said.iter().any(|slot| slot.contains(string)), "a string is no address: {said:#?}");
}

#[test]
fn calls_and_their_ends_read_alike_in_every_view() {
    let target = Target::from_text("cc", SOURCE, DEBUG);
    let (_, timeline) = page(&target, &[]);
    let (tree, figure) = (target.text("tree", &[]), target.text("tree", &["--format", "svg"]));
    let (tree, figure) = (plain(&tree.replace(['[', ']'], "")), plain(&words_in_svg(&figure)));
    let [trace, show] = ["trace", "show"].map(|command| plain(&target.text(command, &[])));
    let mut terminal = Terminal::with_options(&target, &[]);
    terminal.resize(240, 50);
    terminal.press("\x1b[F", &["exited", "main = 0"]);
    let screen = plain(&terminal.screen().contents());

    let nodes = &timeline.nodes[1..];
    assert_eq!(nodes.len(), 6);
    for node in nodes {
        let [label, end] = [node.label, node.ending].map(|text| &*timeline.texts[text as usize]);
        assert_says("terminal", &screen, &[label, end]);
        // Only a timeline has to tell a `void` function that has returned from one that is running.
        let end = if end == "returned" { "" } else { end };
        assert_says("tree", &tree, &[label, end]);
        assert_says("figure", &figure, &[label, end]);
        for (view, table) in [("trace", &trace), ("show", &show)] {
            assert_says(view, table, &["call", label]);
            match end.strip_prefix("unwound: ") {
                Some(cause) => assert_says(view, table, &["unwind", label, &format!("[{cause}]")]),
                None => assert_says(view, table, &["return", label, end]),
            }
        }
    }
}
