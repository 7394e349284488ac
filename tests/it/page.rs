//! `html`, as far as it can be tested without a browser. `tests/page` drives the page in one.

use base64::Engine;
use stacklens::report::timeline::{Block, CardAt, CardKind, Channel, Field, Grain, StepKind, Timeline};

use crate::support::{DEBUG, Launch, Target};

fn unpack(page: &str) -> Timeline {
    let packed = page.split_once("application/octet-stream\">").unwrap().1.split_once('<').unwrap().0;
    let bytes = base64::engine::general_purpose::STANDARD.decode(packed).unwrap();
    serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(&*bytes))).unwrap()
}

/// The page's size, and the timeline in it.
pub fn page(target: &Target, options: &[&str]) -> (usize, Timeline) {
    let page = target.text("html", options);
    (page.len(), unpack(&page))
}

fn steps(timeline: &Timeline) -> std::ops::Range<usize> {
    0..timeline.steps.len()
}

fn sentences(timeline: &Timeline) -> Vec<String> {
    steps(timeline).map(|at| timeline.sentence(at)).collect()
}

/// The first step whose sentence has `words`.
#[track_caller]
fn step_saying(timeline: &Timeline, words: &str) -> usize {
    let told = sentences(timeline);
    let of_lines: Vec<_> = told.iter().filter(|it| it.starts_with(char::is_uppercase)).collect();
    told.iter().position(|it| it.contains(words)).unwrap_or_else(|| panic!("{words} is not in {of_lines:#?}"))
}

/// The fields of a frame's or a static variable at a step.
fn variable<'a>(timeline: &'a Timeline, at: usize, declaration: &str) -> Option<(CardAt<'a>, &'a [Field])> {
    let cards = [&timeline.statics, &timeline.stack].into_iter().flat_map(|list| timeline.listed(list, at));
    cards
        .rev()
        .find_map(|card| Some((card, &card.shape.rows.iter().find(|row| row.declaration == declaration)?.fields[..])))
}

/// The labels of the tree, indented, each with how it ended.
fn outline(timeline: &Timeline) -> Vec<String> {
    let nodes = timeline.outline.iter().map(|&id| &timeline.nodes[id as usize]);
    let text = |id: u32| &timeline.texts[id as usize];
    nodes.map(|node| format!("{}{} {}", " ".repeat(node.level as usize), text(node.label), text(node.ending))).collect()
}

#[test]
fn a_small_run_makes_a_small_page_that_tells_its_story() {
    let (bytes, timeline) = page(&Target::named("sample:abacus"), &[]);
    assert!(bytes < 150_000 && timeline.gaps.is_empty() && timeline.command.is_none(), "{bytes}");
    for sentence in [
        "Line 17 set rc to 1; line 18 is next.",
        "Line 18 printed “abacus one”; line 19 is next.",
        "movl $1,-4(%rbp) set rc to 1.",
        "abacus(0) returns 3 to main, and gives up its frame.",
        "The process exited with status 0.",
    ] {
        step_saying(&timeline, sentence);
    }
}

#[test]
fn half_a_million_instructions_fit_in_five_megabytes() {
    let source = "#include <stdlib.h>
        struct node { unsigned key; struct node *left, *right; };
        unsigned next(unsigned x) { return x * 1103515245 + 12345; }
        struct node *insert(struct node *tree, unsigned key) {
            if (!tree) (tree = calloc(1, sizeof *tree))->key = key;
            else if (key < tree->key) tree->left = insert(tree->left, key);
            else tree->right = insert(tree->right, key);
            return tree;
        }
        int main(void) { struct node *root = 0; for (unsigned i = 0, x = 1; i < 110; i++) root = insert(root, x = next(x)); }";
    // A page grows no faster than its steps, so a part of that many tells.
    let (empty, _) = page(&Target::named("sample:fib"), &[]);
    let (bytes, timeline) = page(&Target::from_text("cc", source, DEBUG), &[]);
    let instructions = steps(&timeline).filter(|&at| timeline.action(at).kind == StepKind::Instruction).count();
    assert!(instructions > 15_000 && timeline.gaps.is_empty() && timeline.blocks.len() == 110);
    assert!((bytes - empty) * 500_000 / instructions < 4_500_000, "{bytes} bytes for {instructions}");
}

/// Nothing in the caller's frame changes here: only the bytes that its pointers lead to.
#[test]
fn a_callers_string_changes_when_its_callee_writes_it() {
    let source = "#include <string.h>
        struct name { char *text; };
        void shout(char *text) { text[0] = 'B'; }
        int main(void) { char *word = strdup(\"bee\"); struct name name = { word }; shout(name.text); }";
    let (_, timeline) = page(&Target::from_text("cc", source, DEBUG), &[]);
    let mut seen = Vec::new();
    for at in steps(&timeline) {
        let value = |declaration| {
            variable(&timeline, at, declaration)
                .filter(|(card, all)| card.is_known(&all[0]))
                .map(|(card, all)| card.value(&all[0]))
        };
        let Some(text) = value("char *text") else { continue };
        assert_eq!([value("char *word"), value("struct name name")], [Some(text); 2], "{at}");
        seen.push(text);
    }
    seen.dedup();
    assert_eq!(seen, [r#""bee""#, r#""Bee""#]);
}

#[test]
fn each_gap_has_the_command_for_the_very_steps_that_it_stands_for() {
    let target = Target::compile("cc", "samples/fib.c", DEBUG).with_args(["12"]);
    let (_, timeline) = page(&target, &["--from", "call:fib(8)#3", "--steps", "30"]);
    let kept = steps(&timeline).filter(|&at| timeline.action(at).kind != StepKind::Gap).map(|at| timeline.step(at).seq);
    let mut numbers: Vec<_> = kept.chain(timeline.gaps.iter().flat_map(|gap| gap.first..=gap.last)).collect();
    numbers.sort_unstable();
    assert!(timeline.steps.len() < 200 && numbers.iter().copied().eq(1..=numbers.len() as u64));
    assert_eq!(timeline.listed(&timeline.stack, timeline.deepest).len(), 13);
    assert_eq!(sentences(&timeline).last().unwrap(), "The process exited with status 0.");
    assert_eq!(timeline.output[0].text, "144\n");

    let gap = timeline.gaps.iter().find(|gap| gap.step > timeline.start).unwrap();
    let advice = timeline.sentence(gap.step);
    let command = shlex::split(advice.split_once("This shows them: stacklens ").unwrap().1).unwrap();
    let command = command.iter().map(|word| if word.starts_with('…') { target.path.to_str().unwrap() } else { word });
    let next = unpack(&crate::support::stacklens().args(command).run().succeeds().stdout);
    assert_eq!(next.step(next.start).seq, gap.first);
}

#[test]
fn calls_that_are_left_out_are_counted_in_their_places() {
    let source = "int square(int x) { return x * x; }
        void report(int sum) {}
        int main(void) { int sum = 0; for (int i = 0; i < 300; i++) sum += square(i); report(sum); }";
    let (_, timeline) = page(&Target::from_text("cc", source, DEBUG), &["--from", "call:report", "--steps", "5"]);
    assert!(timeline.sentence(timeline.start).starts_with("main called report(8955050)"));
    assert_eq!(
        outline(&timeline),
        ["main = 0", " square(0) = 0", " … 299 calls left out ", " report(8955050) returned"]
    );

    let (_, timeline) = page(&Target::sample("fib").with_args(["19"]), &["--from", "deepest", "--steps", "1"]);
    let tree = outline(&timeline);
    assert_eq!((&*tree[0], &*tree[1], &*tree[4]), ("main = 0", " fib(19) = 4181", "    … 11 calls "), "{tree:#?}");
}

#[test]
fn the_threads_that_are_not_asked_for_leave_no_gaps() {
    // The second thread ends, in libc, only after the first has taken more steps.
    let source = "#include <pthread.h>
        #include <semaphore.h>
        #include <unistd.h>
        pthread_key_t at_end;
        sem_t may_end;
        void *work(void *it) { pthread_setspecific(at_end, &may_end); return it; }
        int main(void) {
            pthread_t thread;
            sem_init(&may_end, 0, 0);
            pthread_key_create(&at_end, (void (*)(void *))sem_wait);
            pthread_create(&thread, 0, work, 0);
            usleep(50000);
            sem_post(&may_end);
            pthread_join(thread, 0);
        }";
    let (_, timeline) = page(&Target::from_text("cc", source, DEBUG), &["--thread", "2"]);
    assert_eq!((timeline.gaps.len(), outline(&timeline)), (0, vec!["work(NULL) = NULL".to_owned()]));
}

#[test]
fn a_crash_after_the_write_log_follows_a_gap() {
    let source = "void next(void) {}\nint main(void) { for (int i = 0; i < 30000; i++) next();\n return *(int *)0; }";
    let (_, timeline) = page(&Target::from_text("cc", source, DEBUG), &["--max-steps", "1000", "--steps", "9"]);
    let [gap, crash] = [1, 0].map(|before| timeline.sentence(timeline.start - before));
    assert!(gap.ends_with("The write log had ended by then.") && crash.contains("NULL pointer"), "{gap} {crash}");
    assert_eq!(timeline.listed(&timeline.stack, timeline.start)[0].label(), "main");
}

#[test]
fn a_recording_gives_the_same_timeline_with_what_detail_it_has() {
    let target = Target::named("sample:fib");
    let (_, recorded) = page(&target.recorded(&["--detail", "lines"]), &[]);
    assert_eq!(recorded.grains, [Grain::Call, Grain::Line]);
    let json = |timeline: &Timeline| serde_json::to_value(timeline).unwrap();
    assert_eq!(json(&recorded), json(&page(&target, &["--detail", "lines"]).1));
}

#[test]
fn a_page_opens_at_the_very_step_that_from_names() {
    let target = Target::compile("cc", "samples/fib.c", DEBUG).with_args(["9"]);
    let events = target.events(&["--detail", "instructions"]);
    for kind in ["call", "return", "line", "instruction", "output"] {
        let seq = &events.iter().rfind(|event| event["kind"] == kind).unwrap()["seq"];
        let (_, timeline) = page(&target, &["--from", &seq.to_string(), "--steps", "20"]);
        let start = timeline.step(timeline.start);
        assert_eq!((seq, serde_json::to_value(start.kind).unwrap()), (&start.seq.into(), kind.into()));
    }
    let (_, timeline) = page(&target, &["--from", "deepest", "--steps", "20"]);
    assert_eq!((timeline.start, timeline.step(timeline.start).depth), (timeline.deepest, 10));
}

#[test]
fn from_says_that_a_function_was_inlined() {
    let source = "volatile int sum;\nstatic void twice(int n) { sum = 2 * n; }\nint main(void) { twice(sum); }";
    let outcome =
        Target::from_text("cc", source, &["-g", "-O2"]).command("html", &["--from", "call:twice"]).run().exits(2);
    assert!(outcome.stderr.contains("it was inlined into main"), "{}", outcome.stderr);
}

#[test]
fn a_crashing_run_opens_at_its_cause_with_the_steps_that_lead_there() {
    for (deed, cause) in [
        ("return 7 / zero;", "division by zero in fail"),
        ("return (-2147483647 - 1 + zero) / (zero - 1);", "a quotient too large"),
        ("return ((int *)0)[zero + 1];", "followed a NULL pointer, to address 0x4"),
        ("return fail() + 1;", "calls deep in fail: recursion that does not end"),
        ("assert(zero == 1);", "Assertion `zero == 1' failed"),
    ] {
        let source = format!(
            "#include <assert.h>\nint zero;\nint fail(void) {{ {deed} }}\nint main(void) {{\n for (int i = 0; i < 900; i++); fail(); }}"
        );
        let (_, timeline) = page(&Target::from_text("cc", &source, DEBUG), &["--stack-size", "64K", "--steps", "50"]);
        let (start, told) = (timeline.step(timeline.start), timeline.sentence(timeline.start));
        assert!(timeline.crash == Some(timeline.start) && told.contains(cause), "{told}");
        assert_eq!(start.place.line, Some((0, 3)), "{cause}");
        assert!(
            timeline.gaps.iter().any(|gap| gap.last < start.seq - 45)
                && timeline.gaps.iter().all(|gap| !(start.seq - 45..=start.seq).contains(&gap.last))
        );
    }
}

#[test]
fn a_mistake_far_into_a_run_is_kept_and_stops_every_key() {
    let source = "int spin(void) { for (int i = 0; i < 500; i++); return 0; }
        int wrong(void) { int unset;
            return unset > 0; }
        int main(void) { spin(); wrong(); return spin(); }";
    let (_, timeline) = page(&Target::from_text("cc", source, DEBUG), &["--steps", "20"]);
    let [mark] = &timeline.marks[..] else { panic!("{:?}", timeline.marks) };
    assert!(mark.is_mistake && mark.text.contains("unset"), "{}", mark.text);
    assert_eq!(timeline.step(mark.step).place.line, Some((0, 3)));
    assert!(
        [Grain::Call, Grain::Line, Grain::Instruction].into_iter().all(|grain| timeline.is_stop(mark.step, 1, grain))
    );
}

#[test]
#[ignore = "needs g++"]
fn a_throw_a_catch_and_a_destructors_output_have_their_own_steps() {
    let source = "#include <cstdio>
        struct Guard { ~Guard() { puts(\"bye\"); } };
        void fail() { Guard guard;
            throw 42; }
        int main() { try { fail(); }
            catch (int) {} }";
    let (_, timeline) = page(&Target::source("guard.cpp", source), &[]);
    let told = ["fail throws int 42 at line 4", "Line 2 printed “bye”", "main catches int"];
    assert!(told.map(|words| step_saying(&timeline, words)).is_sorted());
}

fn block<'a>(timeline: &'a Timeline, at: usize, label: &str) -> Option<(&'a Block, CardAt<'a>)> {
    timeline.heap(at).find(|(_, card)| card.label() == label)
}

#[test]
fn a_list_is_a_row_and_a_tree_is_a_tree() {
    let (_, timeline) = page(&Target::program("linked.c"), &[]);
    let at = step_saying(&timeline, "set gone to");
    let place = |label| *block(&timeline, at, label).unwrap().0;
    let [first, second, third] = ["item#3", "item#2", "item#1"].map(place);
    assert!(first.y == second.y && second.y == third.y && first.x < second.x && second.x < third.x);
    let keys = ["node#7", "node#5", "node#8", "node#4", "node#6", "node#9"].map(place);
    assert!(keys.windows(2).all(|pair| pair[0].x < pair[1].x), "from 20 to 80: {keys:?}");
    assert!(keys[3].y < keys[1].y && keys[1].y == keys[4].y && keys[1].y < keys[0].y && keys[0].y == keys[5].y);

    let (statics, head) = variable(&timeline, at, "struct item *head").unwrap();
    assert_eq!(statics.arrows(&head[0])[0].block, Some(first.card));
    let after = step_saying(&timeline, "freed item#3");
    let (frame, gone) = variable(&timeline, after, "struct item *gone").unwrap();
    let (arrow, (_, freed)) = (frame.arrows(&gone[0])[0], block(&timeline, after, "item#3 freed").unwrap());
    assert!(arrow.dangles && arrow.block == Some(first.card) && freed.shape.kind == CardKind::Freed);
}

#[test]
fn a_dangling_pointer_names_whatever_has_its_targets_place() {
    let source = "#include <stdlib.h>
        struct node { long key; };
        long *escape(void) { long mine = 1, *volatile to = &mine; return to; }
        void first(void) { long one = 1, *volatile to = &one; }
        void second(void) { long two = 2, *volatile to = &two; }
        int main(void) {
            long *dead = escape();
            struct node *gone = malloc(sizeof *gone);
            free(gone);
            first();
            second();
            struct node *next = malloc(sizeof *next);
            return 0;
        }";
    let (_, timeline) = page(&Target::from_text("cc", source, &["-g", "-fno-stack-protector"]), &[]);
    let tenants = |declaration| {
        let pointees = steps(&timeline).filter_map(|at| variable(&timeline, at, declaration));
        let pointees = pointees
            .map(|(card, fields)| card.pointee(&fields[0]))
            .filter(|it| it.contains(" dead ") || it.contains(" freed "));
        let mut tenants: Vec<_> = pointees.map(|it| it.split_once(", now ").map_or("", |(_, now)| now)).collect();
        tenants.retain(|it| !it.starts_with("frame of") && !it.starts_with("block"));
        tenants.dedup();
        tenants
    };
    assert_eq!(tenants("long *dead"), ["", "first.one", "", "second.two", ""]);
    assert_eq!(tenants("struct node *gone"), ["", "node#2"]);
}

#[test]
#[ignore = "needs g++"]
fn an_element_that_a_containers_text_leaves_out_has_its_arrow_moved() {
    let source = "#include <vector>
        int cells[41];
        int main() { std::vector<int *> all(40);
            for (int index = 0; index < 40; index++) all[index] = &cells[index];
            int **last = &all[39];
            *last = &cells[40];
            return 0; }";
    let (_, timeline) = page(&Target::source("arrows.cpp", source), &[]);
    let at = step_saying(&timeline, "line 7 is next");
    let (card, fields) = variable(&timeline, at, "std::vector<int*> all").unwrap();
    let arrows = card.arrows(&fields[0]);
    assert_eq!(
        arrows.iter().map(|it| (it.address - arrows[0].address) / 4).collect::<Vec<_>>(),
        (0..39).chain([40]).collect::<Vec<_>>()
    );
}

#[test]
fn blocks_that_are_there_together_never_overlap() {
    let source = "#include <stdlib.h>
        struct node { struct node *to[3]; char *name; };
        int main(int count, char **words) {
            struct node *all[12] = {0};
            srand(atoi(words[1]));
            for (int turn = 0; turn < 70; turn++) {
                struct node **it = &all[rand() % 12];
                if (!*it) *it = calloc(1, sizeof **it);
                else if (rand() % 5 == 0) free(*it), *it = 0;
                else if (rand() % 5 == 0) (*it)->name = calloc(1, 4);
                else (*it)->to[rand() % atoi(words[1]) % 3] = all[rand() % 12];
            }
        }";
    let target = Target::from_text("cc", source, DEBUG);
    for seed in ["1", "2", "3", "4"] {
        let (_, timeline) = page(&Target::named(&target.path).with_args([seed]), &["--detail", "lines"]);
        assert!(timeline.blocks.len() > 12);
        for at in steps(&timeline) {
            let blocks: Vec<_> = timeline.heap(at).map(|(block, _)| block).collect();
            let precedes = |a: &Block, b: &Block| a.x + a.width <= b.x || a.y + a.height <= b.y;
            let are_apart =
                |(index, a): (usize, &&Block)| blocks[..index].iter().all(|b| precedes(a, b) || precedes(b, a));
            assert!(blocks.iter().enumerate().all(are_apart), "seed {seed}, step {at}: {blocks:#?}");
        }
    }
}

#[test]
fn who_wrote_this_leads_to_the_line_that_did() {
    let (_, timeline) = page(&Target::program("linked.c"), &[]);
    let at = step_saying(&timeline, "set gone to");
    let (frame, keys) = variable(&timeline, at, "int keys[6]").unwrap();
    let (_, item) = block(&timeline, at, "item#2").unwrap();
    let next = &item.shape.rows[1].fields[0];
    let told = |card: CardAt<'_>, field: &Field, forwards| {
        timeline
            .store_to(&card.range(field.offset, field.size), at, forwards, Grain::Line)
            .map(|step| timeline.sentence(step))
    };
    assert!(told(frame, &keys[2], true).unwrap().starts_with("Line 40 set keys[2] to 71"));
    assert!(told(frame, &keys[2], false).unwrap().starts_with("Line 32 set keys"));
    assert!(told(item, next, false).unwrap().starts_with("Line 14 set item->next to →item#1"));
    assert_eq!(told(item, next, true).unwrap_err(), "No later step stores to it.");
}

#[test]
fn the_element_that_was_just_stored_is_shown_however_long_its_array() {
    let source = "int big[5000];\nint main(void) {\n big[4000] = -1;\n return 0; }";
    let (_, timeline) = page(&Target::from_text("cc", source, DEBUG), &[]);
    let (card, fields) = variable(&timeline, step_saying(&timeline, "line 4 is next"), "int big[5000]").unwrap();
    assert_eq!(card.value(fields.last().unwrap()), "… [4000] = -1 …");
}

#[test]
fn input_stands_where_it_was_read_among_all_of_the_output() {
    let source = "#include <stdio.h>
        int main(void) { int n; puts(\"how many?\");
            scanf(\"%d\", &n);
            for (int i = 0; i < n; i++) printf(\"row %d\\n\", i); }";
    let target = Target::from_text("cc", source, DEBUG);
    std::fs::write(target.file("input"), "300\n").unwrap();
    let input = std::fs::File::open(target.file("input")).unwrap();
    let timeline = unpack(&target.command("html", &[]).stdin(input).run().succeeds().stdout);
    let [prompt, read, rows @ ..] = &timeline.output[..] else { panic!("{:?}", timeline.output) };
    assert_eq!((&*prompt.text, read.channel, &*read.text, rows.len()), ("how many?\n", Channel::Stdin, "300\n", 300));
    assert_eq!(timeline.step(read.step - 1).place.line, Some((0, 3)));
    assert!(read.step <= step_saying(&timeline, "Line 3 set n to 300"));
}

#[test]
fn out_leads_to_the_end_of_this_call_and_an_instruction_follows_a_call() {
    let (_, timeline) = page(&Target::sample("fib"), &[]);
    let call = step_saying(&timeline, "called fib(2)");
    let end = timeline.out(call, true).unwrap();
    assert!(timeline.sentence(end).starts_with("fib(2) returns 1") && timeline.out(end, false) == Some(call));
    assert!(timeline.sentence(timeline.out(end, true).unwrap()).starts_with("fib(3) returns 2"));
    let next = timeline.seek(call, true, 1, Grain::Instruction, u32::MAX).unwrap();
    assert!(timeline.step(next).seq > timeline.step(call).seq && timeline.rsp.at(next) == timeline.rsp.at(call));
}

#[test]
fn under_csapp_a_return_address_counts_for_the_caller() {
    let sizes =
        |boundary| {
            let (_, timeline) = page(&Target::sample("fib"), &["--boundary", boundary]);
            let cards = timeline.listed(&timeline.stack, timeline.deepest);
            assert!(cards.iter().all(|card| card.shape.given_up == usize::from(boundary == "csapp")
                && card.shape.rows[0].position == "rbp+8"));
            Vec::from_iter(cards.iter().map(|card| card.summary().trim_end_matches(" bytes").parse::<u64>().unwrap()))
        };
    let (usual, csapp) = (sizes("cfa"), sizes("csapp"));
    assert_eq!(csapp, [usual[0], usual[1], usual[2], usual[3] - 8]);
}

/// The byte before each `ud2` belongs to the line before, or to the function before.
#[test]
fn a_frame_that_a_signal_interrupts_is_at_the_interrupted_instruction() {
    let source = r#"#include <signal.h>
        #include <unistd.h>
        void handler(int number) { _exit(0); }
        __attribute__((naked)) void at_entry(void) { __asm__("ud2"); }
        void mid_body(int n) {
            n += 1;
            __asm__("ud2");
        }
        int main(int count, char **words) { signal(SIGILL, handler); count > 1 ? at_entry() : mid_body(1); }"#;
    for (arguments, function, line) in [(&["entry"][..], "at_entry", 4), (&[], "mid_body", 7)] {
        let target = Target::from_text("cc", source, DEBUG).with_args(arguments);
        let (report, _) = target.json("frames", &["--all", "--at", "call:handler"], 0);
        let mut all = report["frames"].as_array().unwrap().iter().flat_map(|frame| frame["slots"].as_array().unwrap());
        let saved_rip = all.rfind(|slot| slot["note"].as_str().unwrap().starts_with("saved rip")).unwrap();
        let name = saved_rip["target"]["name"].as_str().unwrap();
        assert!(name.starts_with(function) && name.ends_with(&format!(", line {line}")), "{name}");

        let (_, timeline) = page(&target, &[]);
        let cards = timeline.listed(&timeline.stack, timeline.deepest);
        assert_eq!(cards.iter().find(|card| card.depth() == 2).unwrap().place().line.unwrap().1, line);
    }
}

#[test]
fn every_call_has_its_stack_with_or_without_a_prologue() {
    let source = "#include <sys/wait.h>
        #include <unistd.h>
        __attribute__((noinline)) int leaf(int n) { return n + 1; }
        __attribute__((noinline)) int spawn(void) { int child = fork(); return child ? leaf(wait(0)) : leaf(0) - 1; }
        int main(void) { return spawn() < 0; }";
    for level in ["-O0", "-O2"] {
        let (_, timeline) = page(&Target::from_text("cc", source, &["-g", level]), &[]);
        let calls: Vec<_> = steps(&timeline).filter(|&at| timeline.action(at).kind == StepKind::Call).collect();
        assert!(calls.len() >= 4, "{level}");
        for call in calls {
            let newest =
                timeline.listed(&timeline.stack, call).pop().unwrap_or_else(|| panic!("{level}: {call} has no stack"));
            assert!(!newest.shape.rows.is_empty() || newest.shape.kind == CardKind::Foreign, "{level}: {call}");
        }
    }
}
