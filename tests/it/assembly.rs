//! Hand-written assembly, and other code whose debug info says little.

use std::fs;

use crate::support::{Launch, Target, project_file};

const SEVEN: &str = ".globl main\nseven:\n mov $7, %eax\n ret\nmain:\n call seven\n ret\n";
const SEVEN_FOR_NASM: &str = "global main\nseven:\n mov eax, 7\n ret\nmain:\n call seven\n ret\n";

#[test]
fn labels_are_functions_only_where_calls_lead() {
    for flags in [&[][..], &["-g"], &["-static"]] {
        let trace = Target::compile("cc", "tests/programs/factorial.s", flags).trace(&["--streams", "inherit"]);
        assert_eq!(trace.forests(), ["main(report(fact(fact(fact))))"], "{flags:?}");
        assert_eq!(trace.outcome.stdout, "3! = 6\n");
    }
}

#[test]
fn frames_are_walked_without_cfi() {
    let target = Target::compile("cc", "tests/programs/factorial.s", &["-g"]);
    let (report, _) = target.json("frames", &["--at", "deepest"], 0);
    let frames = report["frames"].as_array().unwrap();
    let sizes: Vec<_> = frames.iter().map(|f| (f["function"].as_str(), f["size"].as_u64().unwrap())).collect();
    let own = [("main", 16), ("report", 16), ("fact", 32), ("fact", 32), ("fact", 16)];
    assert!(sizes.ends_with(&own.map(|(name, size)| (Some(name), size))), "{sizes:?}");
    let text = target.text("frames", &[]);
    assert!(text.contains("saved rbx") && !text.contains("argument") && !text.contains("temporary"), "{text}");
}

#[test]
fn data_after_the_last_instruction_is_left_alone() {
    let target = Target::compile("cc", "tests/programs/bare.s", &["-nostdlib", "-static"]);
    let trace = target.trace(&["--streams", "inherit"]);
    assert_eq!(trace.forests(), ["_start(greet)"]);
    assert_eq!((trace.outcome.stdout.as_str(), trace.end().as_str()), ("été\n", "exit 7"));
}

#[test]
fn variables_without_debug_info_are_not_called_temporaries() {
    for level in ["-g0", "-g1"] {
        let text = Target::compile("cc", "samples/fib.c", &[level]).text("frames", &[]);
        assert!(text.contains("stored from edi") && !text.contains("temporary"), "{text}");
    }
}

#[test]
fn functions_are_found_behind_pointers_jumps_and_loose_sizes() {
    let trace = Target::named(project_file("tests/programs/labels.s")).trace(&["--streams", "inherit"]);
    let forest = trace.forests().concat();
    assert!(forest.starts_with("main(count_down by_value by_value"), "{forest}");
    assert!(forest.ends_with("by_value choose choose(.Lten triple))"), "{forest}");
    assert_eq!(trace.outcome.stdout, "1 2 3 30\n");
}

#[test]
#[ignore = "needs nasm"]
fn nasm_is_built_with_its_includes_and_its_own_start() {
    let target = Target::named(project_file("tests/programs/digits.asm"));
    let trace = target.trace(&["--streams", "inherit"]);
    assert_eq!(trace.forests(), ["_start(count(count.show count.show count.show) end_line)"]);
    assert_eq!((trace.outcome.stdout.as_str(), trace.end().as_str()), ("321\n", "exit 5"));
    let lines = target.text("trace", &["--detail", "lines"]);
    assert!(lines.contains("digits.asm:13  dec edi") && lines.contains("digits.inc:12  ret"), "{lines}");
    assert!(lines.contains("digits.asm:18  write digit, 1") && lines.contains("digits.inc:11  write"), "{lines}");
}

/// Each way of saving `text` under each of `names` gives the same run, on the same lines.
fn assert_builds_however_saved(text: &str, names: &[&str]) {
    let saved = [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n")), text.replace('\n', "\r")];
    for (name, text) in names.iter().flat_map(|name| saved.iter().map(move |text| (name, text))) {
        let lines = Target::source(name, text).text("trace", &["--detail", "lines"]);
        assert!(lines.contains(&format!("{name}:4   ret")) && lines.ends_with("exit 7\n"), "{text:?}: {lines}");
    }
}

#[test]
fn gas_is_built_whatever_its_name_and_line_ends() {
    assert_builds_however_saved(SEVEN, &["my lab.s", "a.S", "a.asm"]);
}

#[test]
#[ignore = "needs nasm"]
fn nasm_is_built_whatever_its_name_and_line_ends() {
    assert_builds_however_saved(SEVEN_FOR_NASM, &["my lab.asm", "a.nasm", "a.s"]);
}

#[test]
fn a_program_with_its_own_start_may_have_a_main_and_use_libc() {
    let target = Target::source("start.s", ".globl _start\n_start: call main\n mov %eax, %edi\n call exit\n");
    fs::write(target.file("main.c"), "int main(void) { return 3; }").unwrap();
    let trace = target.trace(&["main.c"]);
    assert_eq!((trace.forests().concat().as_str(), trace.end().as_str()), ("_start(main)", "exit 3"));
}

#[test]
fn an_error_names_what_is_missing() {
    let error = |target: Target| target.command("tree", &[]).run().exits(2).stderr;
    let hidden = error(Target::source("a.s", "_start: ret\n"));
    assert_eq!(hidden, "stacklens: a.s does not export _start; add the line `.globl _start`\n");
    assert!(error(Target::source("a.s", ".globl main\nmain: pushl %ebp\n")).contains("32-bit code"));
    assert!(error(Target::source("a.s", ".globl main\nmain:\u{a0}ret\n")).contains("a.s:2 has a no-break space"));
    assert!(error(Target::source("a.s", ".globl f\nf: ret\n")).starts_with("stacklens: a.s has no main;"));
    let no_tools = Target::source("a.asm", SEVEN_FOR_NASM).command("tree", &[]).env("PATH", "/nowhere").run().exits(2);
    assert!(
        ["that a.asm needs", "install the package nasm"].iter().all(|part| no_tools.stderr.contains(part)),
        "{}",
        no_tools.stderr
    );
}

#[test]
#[ignore = "needs nasm"]
fn a_function_may_have_data_without_a_label_inside_it() {
    let skips = "skips: jmp .on\n db 0x0f, 0xff\n.on: ret\n";
    let fetches = "fetches: call .on\n db 7, 0\n.on: pop rax\n movzx eax, byte [rax]\n ret\n";
    let text = format!("global main\n{skips}{fetches}main: call skips\n call fetches\n ret\n db 1\n");
    let trace = Target::source("a.asm", text).trace(&[]);
    assert_eq!(trace.forests(), ["main(skips fetches)"]);
    assert_eq!(trace.end(), "exit 7");
}

#[test]
#[ignore = "needs clang and a C++ compiler"]
fn a_compilers_listing_runs_as_its_source_does() {
    let text = "__attribute__((noinline)) void fail(int n) { if (n) throw n; }
        int main(int argc, char **) { try { fail(argc); } catch (int) { fail(0); } }";
    let source = Target::source("a.cpp", text);
    for compiler in ["g++", "clang++"] {
        source.tool(compiler).args(["-O2", "-S", "a.cpp"]).run().succeeds();
        let built = Target::compile(compiler, source.file("a.cpp"), &["-O2", "-g"]).trace(&[]);
        assert_eq!(Target::named(source.file("a.s")).trace(&["--cc", "c++"]).forests(), built.forests(), "{compiler}");
    }
}

#[test]
#[ignore = "needs nasm"]
fn the_source_is_found_of_a_program_that_nasm_built_from_another_folder() {
    let target = Target::named("./program");
    fs::create_dir(target.file("src")).unwrap();
    fs::write(target.file("src/a.asm"), SEVEN_FOR_NASM).unwrap();
    target.tool("nasm").args(["-f", "elf64", "-g", "-F", "dwarf", "src/a.asm"]).run().succeeds();
    target.tool("cc").args(["src/a.o", "-o", "program"]).run().succeeds();
    let lines = target.text("trace", &["--detail", "lines"]);
    assert!(lines.contains("a.asm:3   mov eax, 7"), "{lines}");
}

/// A random program whose functions each add the first byte of their own data to ebx, in any of the styles that
/// people write. Gives it, with its tree of calls and that sum.
fn generated(random: &mut fastrand::Rng) -> (String, String, u8) {
    let (mut functions, mut trees, mut sum) = (Vec::new(), Vec::new(), 0_u8);
    for number in 0..8 {
        let name = if number == 7 { "main".to_owned() } else { format!("f{number}") };
        let count = if number == 7 { trees.len() } else { random.usize(..=trees.len().min(2)) };
        let callees: Vec<(String, String)> = trees.split_off(trees.len() - count);
        let calls = callees.iter().map(|(callee, _)| match random.usize(..3) {
            0 => format!("call {callee}\n"),
            1 => format!("mov ${callee}, %eax\n call *%rax\n"),
            _ => format!(".data\nto_{callee}: .quad {callee}\n.text\n call *to_{callee}\n"),
        });
        let calls: String = calls.collect();
        let bytes = [(); 6].map(|()| random.u8(..));
        sum = sum.wrapping_add(bytes[0]);
        let data = format!("data{number}: .byte {}\n", bytes.map(|byte| byte.to_string()).join(","));
        let work = format!("add data{number}, %bl\n{calls}");
        let body = match random.usize(..3) {
            0 => format!("{work} ret\n{data}"),
            1 => format!("jmp on{number}\n{data}on{number}: {work} ret\n"),
            _ => format!(
                "push %rcx\n jmp *table{number}\ntable{number}: .quad case{number}\n{data}case{number}: {work} pop %rcx\n ret\n"
            ),
        };
        functions.push(match random.usize(..4) {
            _ if number == 7 => format!(
                ".globl main\nmain: push %rbx\n mov $0, %ebx\n {work} movzbl %bl, %eax\n pop %rbx\n ret\n{data}"
            ),
            0 => format!("{name}: {body}"),
            1 => format!(".globl {name}\n{name}: {body}"),
            2 => format!(".type {name}, @function\n{name}: {body}"),
            _ => format!(".type {name}, @function\n{name}: {body}.size {name}, .-{name}\n"),
        });
        let inner = Vec::from_iter(callees.into_iter().map(|(_, tree)| tree)).join(" ");
        trees.push((name.clone(), if inner.is_empty() { name } else { format!("{name}({inner})") }));
    }
    random.shuffle(&mut functions);
    (functions.concat(), trees.remove(0).1, sum)
}

#[test]
fn generated_assembly_has_its_functions_and_keeps_its_data() {
    for seed in 0..12 {
        let (text, tree, sum) = generated(&mut fastrand::Rng::with_seed(seed));
        let trace = Target::source("a.s", &text).trace_once(&[]);
        assert_eq!((trace.forests().concat(), trace.end()), (tree, format!("exit {sum}")), "seed {seed}:\n{text}");
    }
}

#[test]
fn a_line_of_several_instructions_tells_all_that_they_change() {
    let source = ".globl main\nmain: mov $1, %ecx; mov $2, %edx; inc %edx\n\
                  push %rcx; mov $-7, %edi; call abs; pop %rcx\n ret\n";
    let events = Target::source("a.s", source).text("trace", &["--detail", "lines", "--format", "jsonl"]);
    let events = events.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let changes = events.flat_map(|event| event["changed"].as_array().cloned().unwrap_or_default());
    let changes: Vec<_> = changes.map(|it| format!("{} {}", it["name"], it["value"]).replace('"', "")).collect();
    assert_eq!(changes, ["edx 3", "ecx 1", "rax 7"]);
}
