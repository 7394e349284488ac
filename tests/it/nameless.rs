//! What has no name in the source: the registers of code without debug info, and a frame's bytes outside its variables.

use serde_json::Value;

use crate::support::{DEBUG, Launch, Target, address, list, number};

/// The slots of the newest frame of `function`, with its red zone, highest first.
fn slots(target: &Target, options: &[&str], function: &str) -> Vec<Value> {
    let (report, _) = target.json("frames", options, 0);
    let frame = list(&report["frames"]).iter().rfind(|frame| frame["function"] == function).unwrap();
    [list(&frame["slots"]), list(&frame["red_zone"])].concat()
}

/// Each as `size value: note`, with `·` for a masked value and `@` for an address.
fn rows(slots: &[Value]) -> Vec<String> {
    let row = |slot: &Value| {
        let value = slot["value"].as_str().map_or("·", |value| if value.starts_with("0x") { "@" } else { value });
        format!("{} {value}: {}", slot["size"], slot["note"].as_str().unwrap())
    };
    slots.iter().map(row).collect()
}

fn with_reason<'a>(slots: &'a [Value], reason: &str) -> Vec<&'a Value> {
    slots.iter().filter(|slot| slot["reason"] == reason).collect()
}

#[test]
fn a_word_of_assembly_has_its_value_its_register_and_its_line() {
    let sample = Target::sample("assembly");
    let first = rows(&slots(&sample, &["--at", "call:factorial(rdi=3)"], "arrangements"));
    let expected = [
        "8 @: saved rbp (line 19)",
        "8 ·: leftover: not written yet by this call",
        "8 ·: alignment: keeps rsp a multiple of 16",
        "8 3: pushed from rdi (caller-saved), line 22",
        "8 1: pushed from rsi (caller-saved), line 23",
    ];
    assert_eq!(first[1..], expected);

    let second = slots(&sample, &["--at", "call:factorial(2)#2"], "arrangements");
    assert_eq!(rows(&second)[2], "8 6: stored from rax, line 27");
    assert_eq!((&second[2]["written_by"]["register"], &second[2]["written_by"]["line"]), (&"rax".into(), &27.into()));
    assert_eq!(rows(&slots(&sample, &[], "factorial"))[1], "8 2: saved rbx (callee-saved, line 6)");
}

#[test]
fn a_call_of_assembly_has_the_registers_that_it_reads_and_rax() {
    let tree = Target::sample("assembly").text("tree", &[]);
    for call in ["arrangements(rdi=3, rsi=1) rax=3", "factorial(rdi=3) rax=6", "factorial(rdi=1) rax=1"] {
        assert!(tree.contains(call), "{tree}");
    }
    let events = Target::sample("assembly").text("trace", &["--format", "jsonl"]);
    assert!(events.contains(r#""args":[{"name":"rdi","value":"3"},{"name":"rsi","value":"1"}]"#), "{events}");
    assert!(events.contains(r#""value":"6","register":"rax""#), "{events}");
}

#[test]
fn a_line_of_assembly_says_what_it_changed() {
    let listing = Target::sample("assembly").text("trace", &["--detail", "lines"]);
    for (line, change) in
        [("imul %rbx, %rax", "rax: 2 → 6"), ("%rax, -8(%rbp)", "[rbp-8] = 6"), ("lea format", "rdi = →format")]
    {
        assert!(listing.lines().any(|row| row.contains(line) && row.ends_with(change)), "{change}: {listing}");
    }
}

#[test]
fn each_line_of_an_assembly_prologue_is_a_step() {
    let listing = Target::sample("assembly").text("trace", &["--detail", "lines"]);
    assert!([19, 20, 21].iter().all(|line| listing.contains(&format!("assembly.s:{line} "))), "{listing}");
}

/// The program prints what its functions were given and gave back.
fn registers_are_those_of_the_source(compiler: &str) {
    for level in ["-O0", "-O2"] {
        let target = Target::compile(compiler, "tests/programs/registers.c", &[level]);
        let outcome = target.command("tree", &["-o", "tree.txt"]).run().succeeds();
        let (tree, printed) =
            (std::fs::read_to_string(target.file("tree.txt")).unwrap(), outcome.stdout + &outcome.stderr);
        assert!(printed.contains(" aaaaa -5 1.75 36 5\n"), "{printed}");
        // Unoptimised code stores even an argument that it has no use for.
        let unused = if level == "-O0" { "edi=1, " } else { "" };
        for call in [
            format!("forward({unused}esi=-3) eax=-5"),
            format!("twice({unused}esi=-3) eax=-6"),
            "mean(xmm0=1.5, xmm1=2) xmm0=1.75".to_owned(),
            "eight(rdi=1, rsi=2, rdx=3, rcx=4, r8=5, r9=6, [rsp+8]=7, [rsp+16]=8) rax=36".to_owned(),
            "total(edi=1, ...) xmm0=5".to_owned(),
        ] {
            assert!(tree.contains(&call), "{compiler} {level}: {call} in {tree}");
        }
        let (report, outcome) = target.json("frames", &["--at", "return:eight"], 0);
        let of_main = list(&report["frames"][0]["slots"]);
        let text = of_main.iter().find(|slot| slot["value"] == r#""aaaaa""#).unwrap();
        assert!((outcome.stdout + &outcome.stderr).contains(&format!("{:#x} ", address(&text["address"]))));
        let passed = of_main.iter().filter(|slot| slot["role"] == "stack_argument").map(|slot| &slot["value"]);
        assert_eq!(Vec::from_iter(passed), ["8", "7"], "{compiler} {level}");
    }
}

#[test]
fn registers_without_debug_info() {
    registers_are_those_of_the_source("cc");
}

#[test]
#[ignore = "needs clang"]
fn registers_without_debug_info_from_clang() {
    registers_are_those_of_the_source("clang");
}

#[test]
fn what_a_callee_has_left_below_a_push_is_not_the_callers() {
    let source = "
        dirty: push $7; push $8; add $16, %rsp; ret
        stop: ret
        .globl main
        main: push %rbx; call dirty; sub $32, %rsp; mov %rsp, %rdi; call stop; add $32, %rsp; pop %rbx; xor %eax, %eax; ret
        .section .note.GNU-stack";
    let slots = slots(&Target::source("left.s", source), &["--at", "call:stop"], "main");
    assert_eq!((&slots[2]["reason"], number(&slots[2]["size"]), slots.len()), (&"leftover".into(), 32, 3));
}

#[test]
fn words_that_a_loop_or_a_library_has_written_are_each_shown() {
    let source = r#"
        .globl main
        main:   enter $32, $0
                lea number(%rip), %rdi; lea format(%rip), %rsi; lea -4(%rbp), %rdx; xor %eax, %eax; call sscanf
                xor %ecx, %ecx
        1:      mov %ecx, -32(%rbp,%rcx,4); push %rcx; inc %ecx; cmp $2, %ecx; jl 1b
                call stop
                xor %eax, %eax; leave; ret
        stop:   ret
        .data
        number: .string "41"
        format: .string "%d"
        .section .note.GNU-stack"#;
    let rows = rows(&slots(&Target::source("loop.s", source), &["--at", "call:stop"], "main"));
    let expected = [
        "4 41: written by sscanf, line 4",
        "20 ·: leftover: not written yet by this call",
        "4 1: stored from ecx, line 6",
        "4 0: stored from ecx, line 6",
        "8 0: pushed from rcx, line 6",
        "8 1: pushed from rcx, line 6",
    ];
    assert_eq!(rows[2..], expected);
}

#[test]
fn alignment_padding_a_spill_and_a_leftover_are_told_apart() {
    let target = Target::compile("cc", "tests/programs/gaps.c", &[DEBUG, &["-fno-stack-protector"]].concat());
    let at = |call: u32, function| slots(&target, &["--at", &format!("call:stop#{call}")], function);

    let aligned = at(1, "aligned");
    let last = aligned.last().unwrap();
    assert_eq!((&last["reason"], number(&last["size"]), address(&last["address"]) % 16), (&"alignment".into(), 7, 0));
    assert!(rows(&at(3, "padded")).contains(&"7 ·: padding: aligns wide to 8 bytes".to_owned()));

    let spilled = at(4, "spilled");
    let [spill] = with_reason(&spilled, "spill")[..] else { panic!("{spilled:?}") };
    assert_eq!((&spill["value"], &spill["written_by"]["line"]), (&"9".into(), &25.into()));
    assert_eq!(
        with_reason(&slots(&target, &["--at", "call:spilled"], "spilled"), "leftover")[0]["address"],
        spill["address"]
    );

    let allocated = at(5, "allocated");
    let block = allocated.iter().find(|slot| slot["name"] == "block").unwrap();
    assert_eq!(with_reason(&allocated, "alloca").last().unwrap()["address"], block["target"]["address"]);
}

#[test]
fn the_pushes_that_realign_a_frame_are_no_arguments() {
    let source = "void stop(void *a, void *b) {}
        void use(int n) { int numbers[n]; _Alignas(64) long wide = n; stop(numbers, &wide); }
        int main(void) { use(3); }";
    let slots = slots(&Target::from_text("cc", source, DEBUG), &["--at", "call:stop"], "use");
    assert!(slots.iter().all(|slot| slot["role"] != "stack_argument" && slot["reason"] != "alloca"), "{slots:?}");
    assert!(!with_reason(&slots, "alignment").is_empty(), "{slots:?}");
}

#[test]
fn elements_and_members_are_at_their_offsets() {
    let target = Target::compile("cc", "tests/programs/gaps.c", DEBUG);
    let slots = slots(&target, &["--at", "call:stop#6", "--elements=5"], "structured");
    let named =
        |name: &str| slots.iter().find(|slot| slot["name"] == name).unwrap_or_else(|| panic!("{name}: {slots:?}"));
    let item = address(&named("item.tag")["address"]);
    for (name, offset, value) in [("item.count", 8, "7"), ("item.pair[0]", 16, "1"), ("item.pair[1]", 18, "2")] {
        assert_eq!((address(&named(name)["address"]) - item, &named(name)["value"]), (offset, &value.into()));
    }
    assert_eq!(
        Vec::from_iter(
            with_reason(&slots, "padding").iter().filter(|it| it["role"] == "variable").map(|it| &it["size"])
        ),
        [4, 7]
    );
    assert_eq!(
        (&named("grid[0][0]")["state"], &named("grid[0][1]")["value"]),
        (&"not assigned yet".into(), &"9".into())
    );
    assert_eq!((number(&named("grid[0][5…49]")["size"]), number(&named("grid[1]")["size"])), (180, 200));
}

#[test]
fn overrun_bytes_are_text_too() {
    let source = r#"#include <string.h>
        void stop(void) {}
        int main(void) {
            volatile int count = 1;
            char name[4];
            char *volatile to = name;
            memcpy(to, "abcdWXY", 7 + count);
            stop();
        }"#;
    let target = Target::from_text("cc", source, &[DEBUG, &["-fno-stack-protector"]].concat());
    let slots = slots(&target, &["--at", "call:stop"], "main");
    let name = slots.iter().position(|slot| slot["name"] == "name").unwrap();
    assert!(
        slots[name - 1]["note"].as_str().unwrap().contains("past the end") || slots[name - 1]["text"] == "WXY",
        "{slots:?}"
    );
    let (report, _) = Target::sample("overrun").json("frames", &[], 0);
    assert_eq!(report["frames"][1]["slots"][1]["text"], "Ada King");
}

#[test]
#[ignore = "needs gcc"]
fn a_static_chain_is_the_access_link() {
    let source = "int outer(int a) {
            int first(int b) { return a + b; }
            int second(int c) { return first(c + 1); }
            return second(5);
        }
        int main(void) { return outer(1) - 7; }";
    let target = Target::from_text("gcc", source, DEBUG);
    let slots = slots(&target, &["--at", "call:first"], "first");
    assert_eq!(with_reason(&slots, "access_link")[0]["note"], "access link (static chain) → outer(1)");
    let record = target.text("frames", &["--at", "call:first", "--record"]);
    let fields: Vec<_> =
        record.lines().filter(|line| line.contains("│ access link") || line.contains("│ link to")).collect();
    assert!(
        fields[fields.len() - 2].contains("second(5)") && fields[fields.len() - 1].contains("outer(1)"),
        "{record}"
    );
}

#[test]
fn an_unknown_field_of_a_record_is_not_none() {
    let record = Target::compile("cc", "samples/fib.c", &[]).text("frames", &["--record"]);
    let mut fields =
        record.lines().filter(|line| line.contains("│ parameters") || line.contains("│ locals")).peekable();
    assert!(fields.peek().is_some() && fields.all(|line| line.contains("not known")), "{record}");
}

#[test]
fn each_store_of_a_prologue_shows_at_its_own_instruction() {
    for (sample, function) in
        [("fib", "fib"), ("eight_args", "sum"), ("red_zone", "area"), ("struct_return", "make_triple")]
    {
        let target = Target::sample(sample);
        let from = format!("call:{function}");
        let options = ["--detail", "instructions", "--from", &from, "--limit", "12"];
        let steps = target.events(&options).into_iter();
        let steps: Vec<_> = steps.filter(|step| step["kind"] == "instruction" && step["part"] == "prologue").collect();
        assert!(steps.len() >= 3, "{steps:#?}");
        for step in &steps {
            let text = step["text"].as_str().unwrap();
            let after = (number(&step["seq"]) + 1).to_string();
            let slots = slots(&target, &["--detail", "instructions", "--at", &after], function);
            let changed: Vec<_> = slots.iter().filter(|slot| slot["changed"] == true).collect();
            let stores = text.starts_with("push") || text.ends_with(')');
            assert_eq!(changed.len(), usize::from(stores), "{sample} after {text}: {changed:?}");
            assert!(changed.iter().all(|slot| slot["name"].is_string() || slot["reason"] == "spill"), "{changed:?}");
        }
    }
}
