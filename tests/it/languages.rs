//! Values and names of C++ and Rust as their authors think of them, and declarations as C spells them.

use serde_json::Value;

use crate::support::{DEBUG, Target, list};

const CXX_BUILDS: [(&str, &str); 3] = [("g++", "-O0"), ("clang++", "-stdlib=libstdc++"), ("clang++", "-stdlib=libc++")];

fn cxx_builds(program: &str) -> impl Iterator<Item = Target> {
    CXX_BUILDS.into_iter().map(move |(compiler, flag)| {
        println!("{compiler} {flag}");
        Target::compile(compiler, format!("tests/programs/{program}"), &["-g", "-std=c++17", flag])
    })
}

/// Such as `int n = 3`, for each variable of each frame at `moment`.
fn variables(target: &Target, moment: &str) -> Vec<String> {
    let (report, _) = target.json("frames", &["--at", moment], 0);
    let slots =
        list(&report["frames"]).iter().flat_map(|frame| ["slots", "red_zone", "registers"].map(|key| &frame[key]));
    let line = |slot: &Value| {
        let value = slot["value"].as_str().or(slot["unavailable"].as_str())?;
        Some(format!("{} = {value}", slot["declaration"].as_str()?))
    };
    slots.flat_map(list).filter_map(line).collect()
}

#[track_caller]
fn assert_among(all: &[String], expected: &[&str]) {
    for line in expected {
        assert!(all.iter().any(|it| it == line), "no {line} in {all:#?}");
    }
}

/// Each call of a function in `trace`, with its arguments and its result.
fn calls(target: &Target) -> Vec<String> {
    let trace = target.trace_once(&[]);
    let spelled = trace.calls().map(|call| {
        let arguments: Vec<_> = call.args.iter().map(|argument| argument.value.as_deref().unwrap_or("?")).collect();
        format!("{}({}) = {}", call.function, arguments.join(", "), trace.result(call).unwrap_or("?"))
    });
    spelled.collect()
}

#[test]
#[ignore = "needs g++, clang and libc++"]
fn cxx_library_types_read_as_their_content_or_not_at_all() {
    let many = format!("std::vector<int> many = {{{}... 1000 in all}}", "7, ".repeat(64));
    for target in cxx_builds("library_types.cpp") {
        assert_among(
            &variables(&target, "call:look"),
            &[
                r#"std::string brief = "nul\000inside""#,
                r#"std::string lengthy = "a string that is too long to lie in its object""#,
                r#"std::wstring wide = "né""#,
                r#"std::string_view view = "a string that is too long to lie in its object""#,
                "std::vector<bool> bits = {true, false, true}",
                &many,
                "std::array<short, 2> pair_of = {1, 2}",
                r#"std::tuple<int, std::string, double> mixed = {1, "two", 3.5}"#,
                "std::optional<int> none = nullopt",
                "std::optional<int> some = 6",
                r#"std::variant<int, std::string> either = "text""#,
                "std::forward_list<int> chain = {1, 2}",
                "std::queue<int> waiting = {8, 9}",
                "std::map<char, Point> points = {[97 'a'] = {tag = 112 'p', x = 1}}",
                "std::set<char> letters = {97 'a', 98 'b'}",
                "std::map<char, Point>::iterator found = iterator({first = 97 'a', second = {tag = 112 'p', x = 1}})",
                "std::unique_ptr<Shape> shape = unique_ptr(Square{side = 5})",
                "std::shared_ptr<int> shared = shared_ptr(4, use_count = 2)",
                "Both both = {id = 1, left = 2, right = 3, own = 4}",
                "Right &base = Both{id = 1, left = 2, right = 3, own = 4}",
                "lambda add = {step = 3, pair_of = {1, 2}}",
            ],
        );
        assert_among(
            &calls(&target),
            &[
                "kinds::lambda@55({step = 3, pair_of = {1, 2}}, 10) = 14",
                r#"scaled({21}, "cm", "a") = {42, 3}"#,
                r#"same<std::string>("x") = "x""#,
            ],
        );
        assert_among(
            &variables(&target, "call:look#2"),
            &[
                "std::vector<int> backwards = half built or overwritten",
                "std::vector<int> endless = half built or overwritten",
                "std::vector<int> freed = its memory has been freed",
                "std::string noise = half built or overwritten",
                "std::forward_list<long> ring = half built or overwritten",
                "std::list<long> tangled = half built or overwritten",
                "std::set<long> looped = half built or overwritten",
            ],
        );
    }
}

#[test]
fn rust_values_read_as_debug_prints_them() {
    let target = Target::compile("rustc", "tests/programs/library_types.rs", &["-g", "--edition=2021"]);
    let first_squares: String = (0..64).map(|n| format!("{n}: {}, ", n * n)).collect();
    assert_among(
        &variables(&target, "call:library_types::look#2"),
        &[
            r#"text: &str = "héllo""#,
            "letter: char = 'é'",
            "numbers: [i32; 3] = [1, 2, 3]",
            "part: &[i32] = [2, 3]",
            "list: Node = Node { key: 1, next: Some(Box(Node { key: 2, next: None })) }",
            "shared: Rc<RefCell<Vec<Shape>>> = Rc([Dot], strong = 2)",
            "ring: VecDeque<i32> = [0, 1, 2]",
            "chain: LinkedList<(i32, f64)> = [(1, 2.5)]",
            &format!("squares: BTreeMap<u32, u32> = {{{first_squares}... 500 in all}}"),
            r#"table: HashMap<&str, i32> = {"a": 1}"#,
            "borrowed: &i32 = &1",
            r#"words: Vec<String> = ["héllo"]"#,
            "shape: Shape = Oblong { wide: 3, tall: 4 }",
        ],
    );
    assert_among(&variables(&target, "call:library_types::consume#2"), &["count: usize = 7700"]);
    assert_among(
        &calls(&target),
        &[r#"library_types::consume(["héllo"], Oblong { wide: 3, tall: 4 }, 4100) = Ok(4101)"#],
    );
}

#[test]
fn declarations_are_spelled_as_in_c() {
    let declarations = [
        "int (*op)(int)",
        "void (*hooks[2])(void)",
        "int (*print)(const char *, ...)",
        "int (*old)()",
        "char *(*(*maker)(long))[3]",
        "int (*(*chooser)(void (*)(int)))(double)",
        "char *const *names",
    ];
    let locals: String = declarations.iter().map(|declaration| format!("{declaration} = {{0}}; ")).collect();
    let source = format!("void look(void) {{}} int main(void) {{ {locals} look(); }}");
    // From C23 on, `()` means `(void)`.
    let target = Target::from_text("cc", &source, &[DEBUG, &["-std=c17"]].concat());
    let shown = variables(&target, "call:look").into_iter().filter_map(|it| Some(it.split_once(" = ")?.0.to_owned()));
    assert_among(&Vec::from_iter(shown), &declarations);
}

#[test]
#[ignore = "needs clang"]
fn clang_keeps_a_vla_during_calls_and_after_its_last_use() {
    for later in ["", "if (n) look(row);"] {
        let text = format!(
            "void look(char *it) {{}} int main(int n, char **v) {{ char row[n + 2]; row[0] = 'a', row[1] = 0; look(row); {later} }}"
        );
        assert_among(&variables(&Target::from_text("clang", &text, DEBUG), "call:look"), &[r#"char row[] = "a""#]);
    }
}

#[test]
#[ignore = "needs g++, clang and libc++"]
fn exceptions_say_what_was_thrown_and_where_it_was_caught() {
    for target in cxx_builds("exceptions.cpp") {
        let events = target.events(&[]).into_iter();
        let told = events.filter(|event| event["kind"] == "throw" || event["kind"] == "catch").map(|event| {
            let [kind, ty, value, function] =
                ["kind", "type", "value", "function"].map(|key| event[key].as_str().unwrap());
            // Each library has its own message.
            format!("{kind} {ty} {} {function} {}", value.split("vector").next().unwrap(), event["line"])
        });
        assert_eq!(
            told.collect::<Vec<_>>(),
            [
                r#"throw Overdrawn {what = "no funds", by = 30} withdraw 11"#,
                r#"catch Overdrawn {what = "no funds", by = 30} relay 15"#,
                r#"throw Overdrawn {what = "no funds", by = 30} relay 15"#,
                r#"catch Overdrawn {what = "no funds", by = 30} main 21"#,
                "throw int 42 main 22",
                "catch int 42 main 22",
                r#"throw const char * "oops" main 23"#,
                r#"catch const char * "oops" main 23"#,
                r#"throw std::out_of_range {what = " element null"#,
                r#"catch std::out_of_range {what = " main 24"#,
            ]
        );
        let tree = target.text("tree", &[]);
        let thrower = r#"withdraw(30)  [throws Overdrawn{what = "no funds", by = 30}, line 11; unwound: exception]"#;
        assert!(tree.contains(thrower) && tree.contains("relay(30)  [catches Overdrawn, line 15; "), "{tree}");
    }
}

#[test]
fn a_rust_debug_build_has_no_steps_or_variables_of_the_library() {
    let text = "fn main() {\nlet boxed = Box::new(1);\nlet all = vec![*boxed];\nprintln!(\"{all:?}\");\n}\n";
    let target = Target::compile("rustc", Target::source("own.rs", text).file("own.rs"), &["-g", "--edition=2021"]);
    let steps = target.events(&["--detail", "lines"]).into_iter();
    let mut lines: Vec<_> = steps.filter(|it| it["kind"] == "line").map(|it| it["line"].as_u64().unwrap()).collect();
    lines.dedup();
    assert_eq!(lines, [1, 2, 3, 4, 5]);
    let mut shown = variables(&target, "line:5");
    shown.sort();
    assert_eq!(shown, ["all: Vec<i32> = [1]", "boxed: Box<i32> = Box(1)"]);
}

#[test]
#[ignore = "needs g++"]
fn streams_read_and_write_through_char_pointers() {
    let source = "#include <iostream>\n#include <sstream>\nint main() {\n\
                  char unset[8], word[4], letter;\n std::string text;\n std::istringstream in(\"a be toolong\");\n\
                  in >> letter >> text;\n std::cout << letter << text;\n std::cout << unset;\n in >> word;\n}";
    let (report, _) = Target::from_text("g++", source, &["-g", "-w", "-std=c++17"]).json("check", &[], 1);
    let findings = report["findings"].as_array().unwrap().iter();
    let found: Vec<_> = findings.map(|it| format!("{} {} {}", it["line"], it["kind"], it["subject"])).collect();
    assert_eq!(found, [r#"9 "unset_local" "unset""#, r#"10 "overrun" "word""#]);
}

#[test]
#[ignore = "needs g++, clang and libc++"]
fn a_stream_has_its_place_in_the_frame_though_only_the_library_defines_it() {
    let source = "#include <cstdio>\n#include <fstream>\n#include <sstream>\nusing namespace std;\nvoid look() {}\n\
        int main() { stringstream a; istringstream b; ostringstream c; fstream d; ifstream e; ofstream f;\n\
        printf(\"a %zu b %zu c %zu d %zu e %zu f %zu\", sizeof a, sizeof b, sizeof c, sizeof d, sizeof e, sizeof f);\n look(); }";
    for (compiler, flag) in CXX_BUILDS {
        let target = Target::from_text(compiler, source, &["-g", "-w", flag]);
        let (report, _) = target.json("frames", &["--at", "call:look"], 0);
        let variables = list(&report["frames"][0]["slots"]).iter().filter(|slot| slot["role"] == "variable");
        let mut sizes: Vec<_> =
            variables.map(|it| format!("{} {}", it["name"].as_str().unwrap(), it["size"])).collect();
        sizes.sort();
        assert_eq!(sizes.join(" "), target.native().stdout, "{compiler} {flag}");
    }
}
