//! gdb's pretty-printers and rust-gdb, at random lines of generated programs.
//!
//! The two spell values differently. So each number and string is one of a kind, and their order is compared.

use std::collections::BTreeMap;

use fastrand::Rng;
use regex_lite::Regex;

use crate::support::{Launch, Target, fuzz::seeds, list};

const VARIABLES: usize = 10;
const STATEMENTS: usize = 40;
const STOPS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Cxx,
    Rust,
}

impl Language {
    fn pick<T>(self, cxx: T, rust: T) -> T {
        if self == Self::Cxx { cxx } else { rust }
    }
}

enum Type {
    Number(&'static str),
    Text,
    Sequence(&'static str, Box<Type>),
    Set(&'static str, Box<Type>),
    Map(&'static str, Box<Type>, Box<Type>),
    Optional(Box<Type>),
    Pair(Box<Type>, Box<Type>),
    Array(Box<Type>),
}

struct Generator {
    language: Language,
    random: Rng,
    /// The last number that a value has had.
    serial: u32,
}

impl Generator {
    fn one_of(&mut self, cxx: &[&'static str], rust: &[&'static str]) -> &'static str {
        self.random.choice(self.language.pick(cxx, rust)).unwrap()
    }

    fn ty(&mut self, depth: u32) -> Box<Type> {
        Box::new(match self.random.u32(if depth == 0 { 0..2 } else { 1..10 }) {
            0 => Type::Number(self.one_of(&["short", "int", "long"], &["u16", "i32", "u64"])),
            1 => Type::Text,
            2 | 3 => Type::Sequence(self.one_of(&["vector", "list", "deque"], &["Vec", "VecDeque"]), self.inner(depth)),
            4 => Type::Set(self.one_of(&["set", "multiset", "unordered_set"], &["BTreeSet", "HashSet"]), self.ty(0)),
            5 | 6 => Type::Map(
                self.one_of(&["map", "unordered_map"], &["BTreeMap", "HashMap"]),
                self.ty(0),
                self.inner(depth),
            ),
            7 => Type::Optional(self.inner(depth)),
            8 => Type::Pair(self.inner(depth), self.inner(depth)),
            _ => Type::Array(self.inner(depth)),
        })
    }

    fn inner(&mut self, depth: u32) -> Box<Type> {
        let depth = self.random.u32(..depth);
        self.ty(depth)
    }

    fn name(&self, ty: &Type) -> String {
        let (name, pick) = (|ty| self.name(ty), |cxx, rust| self.language.pick(cxx, rust));
        match ty {
            Type::Number(number) => number.to_string(),
            Type::Text => pick("string".into(), "String".into()),
            Type::Sequence(kind, element) | Type::Set(kind, element) => format!("{kind}<{}>", name(element)),
            Type::Map(kind, key, value) => format!("{kind}<{}, {}>", name(key), name(value)),
            Type::Optional(inner) => pick(format!("optional<{}>", name(inner)), format!("Option<{}>", name(inner))),
            Type::Pair(a, b) => pick(format!("pair<{}, {}>", name(a), name(b)), format!("({}, {})", name(a), name(b))),
            Type::Array(inner) => pick(format!("array<{}, 2>", name(inner)), format!("[{}; 2]", name(inner))),
        }
    }

    fn value(&mut self, ty: &Type) -> String {
        let (name, language, count) = (self.name(ty), self.language, self.random.usize(..3));
        // Keys come in no order.
        self.serial = (self.serial + 7919) % 9000;
        let number = 1000 + self.serial;
        let collection = |items: Vec<String>| {
            language.pick(
                format!("{name}{{{}}}", items.join(", ")),
                format!("[{}].into_iter().collect()", items.join(", ")),
            )
        };
        match ty {
            Type::Number(_) => language.pick(format!("{name}({number})"), number.to_string()),
            Type::Text => {
                let text = format!("\"s{number} {}\"", "x".repeat(self.random.usize(..28)));
                format!("{}({text})", language.pick("string", "String::from"))
            }
            Type::Sequence(..) | Type::Set(..) | Type::Map(..) if count == 0 => {
                language.pick(format!("{name}()"), format!("<{name}>::new()"))
            }
            Type::Sequence(_, element) | Type::Set(_, element) => {
                collection((0..=count).map(|_| self.value(element)).collect())
            }
            Type::Map(_, key, value) => {
                let (open, close) = language.pick(("{", "}"), ("(", ")"));
                collection(
                    (0..=count).map(|_| format!("{open}{}, {}{close}", self.value(key), self.value(value))).collect(),
                )
            }
            Type::Optional(_) if count == 0 => language.pick(format!("{name}()"), "None".into()),
            Type::Optional(inner) => match self.value(inner) {
                inner if language == Language::Cxx => format!("{name}(in_place, {inner})"),
                inner => format!("Some({inner})"),
            },
            Type::Pair(a, b) => format!("{}({}, {})", language.pick(&name[..], ""), self.value(a), self.value(b)),
            Type::Array(inner) => {
                let both = format!("{}, {}", self.value(inner), self.value(inner));
                language.pick(format!("{name}{{{{{both}}}}}"), format!("[{both}]"))
            }
        }
    }

    /// A statement that changes `it`.
    fn change(&mut self, it: &str, ty: &Type) -> String {
        let (language, choice) = (self.language, self.random.u32(..8));
        let repeated = |statement: &mut dyn FnMut() -> String| (0..choice).map(|_| statement()).collect::<String>();
        match (ty, choice) {
            (Type::Sequence(..) | Type::Set(..) | Type::Map(..), 1) => match ty {
                // Which element comes first in a hash table differs from run to run.
                Type::Set(kind, _) | Type::Map(kind, ..) if is_hashed(kind) => format!("{it}.clear();"),
                _ if language == Language::Cxx => format!("if (!{it}.empty()) {it}.erase({it}.begin());"),
                Type::Map(..) => format!("{{ let mut keep = true; {it}.retain(|_, _| {{ keep = !keep; keep }}); }}"),
                _ => format!("{{ let mut keep = true; {it}.retain(|_| {{ keep = !keep; keep }}); }}"),
            },
            (Type::Sequence(kind, element), 2..) => {
                let push = match *kind {
                    "Vec" => "push",
                    "vector" => "push_back",
                    _ => ["push_back", "push_front"][choice as usize % 2],
                };
                format!("{it}.{push}({});", self.value(element))
            }
            (Type::Set(_, element), 2..) => repeated(&mut || format!("{it}.insert({}); ", self.value(element))),
            (Type::Map(_, key, value), 2..) => {
                format!("{it}.{}({}, {});", language.pick("emplace", "insert"), self.value(key), self.value(value))
            }
            _ => format!("{it} = {};", self.value(ty)),
        }
    }
}

fn is_hashed(name: &str) -> bool {
    name.contains("unordered") || name.contains("Hash")
}

struct Program {
    source: String,
    /// Each variable's name, how gdb reaches its value, and whether its elements come in a fixed order.
    variables: Vec<(String, String, bool)>,
    stops: Vec<usize>,
}

fn generate(language: Language, seed: u64) -> Program {
    const HEADERS: [&str; 10] =
        ["array", "deque", "list", "map", "memory", "optional", "set", "string", "unordered_map", "unordered_set"];
    let mut generator = Generator { language, random: Rng::with_seed(seed), serial: 0 };
    let includes = HEADERS.iter().chain(&["vector"]).map(|header| format!("#include <{header}>\n")).collect::<String>();
    let mut source = language.pick(
        includes + "using namespace std;\nint main() {\n",
        "#![allow(unused)]\nuse std::{collections::*, rc::Rc};\nfn main() {\n".into(),
    );
    let (mut variables, mut places) = (Vec::new(), Vec::new());
    for index in 0..VARIABLES {
        let (name, ty) = (format!("v{index}"), generator.ty(2));
        let (spelled, value) = (generator.name(&ty), generator.value(&ty));
        // gdb shows only the address in a smart pointer.
        let (declaration, place, path) = match (language, index % 8) {
            (Language::Cxx, owner @ (0 | 1)) => (
                format!(
                    "auto {name} = make_{}<{spelled}>({value}); auto *plain{index} = {name}.get();",
                    ["unique", "shared"][owner]
                ),
                format!("(*{name})"),
                format!("*plain{index}"),
            ),
            (Language::Cxx, _) => (format!("{spelled} {name} = {value};"), name.clone(), name.clone()),
            (_, 0) => (
                format!("let mut {name}: Box<{spelled}> = Box::new({value});"),
                format!("(*{name})"),
                format!("*{name}"),
            ),
            (_, 1) => {
                let place = format!("(*Rc::get_mut(&mut {name}).unwrap())");
                (format!("let mut {name}: Rc<{spelled}> = Rc::new({value});"), place, name.clone())
            }
            _ => (format!("let mut {name}: {spelled} = {value};"), name.clone(), name.clone()),
        };
        source += &(declaration + "\n");
        variables.push((name, path, !is_hashed(&spelled)));
        places.push((place, ty));
    }
    source += language.pick("volatile int mark = 0;\n", "let mut mark = 0;\n");
    let mut stops = Vec::new();
    for _ in 0..STATEMENTS {
        let (place, ty) = &places[generator.random.usize(..VARIABLES)];
        source += &(generator.change(place, ty) + "\n");
        // Cleanup code shares the lines of statements, so each stop has a line of its own.
        if generator.random.usize(..STATEMENTS) < STOPS {
            stops.push(source.lines().count() + 1);
            source += "mark = 1;\n";
        }
    }
    Program { source: source + "}\n", variables, stops }
}

/// The numbers, strings and variants in a value's text.
fn leaves(text: &str, is_ordered: bool) -> Vec<String> {
    let token = Regex::new(r#"0x[0-9a-f]+|"[^"]*"|\b\d{4}\b|::None\b|\bNone\b|\bSome\b|nullopt|no contained value|\?"#)
        .unwrap();
    let found = token.find_iter(text).map(|it| it.as_str()).filter(|it| !it.starts_with("0x"));
    let mut leaves: Vec<_> =
        found.map(|it| it.trim_start_matches(':').replace("no contained value", "nullopt")).collect();
    if !is_ordered {
        leaves.sort();
    }
    leaves
}

/// By line and variable.
type Values = BTreeMap<(usize, String), String>;

fn ask_debugger(debugger: &str, target: &Target, file: &str, program: &Program) -> Values {
    let mut script = "set print elements unlimited\nset print repeats unlimited\nset width 0\n".to_owned();
    script.extend(program.stops.iter().map(|line| format!("tbreak {file}:{line}\n")));
    for (index, line) in program.stops.iter().enumerate() {
        script += if index == 0 { "run\n" } else { "continue\n" };
        script.extend(
            program
                .variables
                .iter()
                .map(|(name, path, _)| format!("echo \\n@ {line} {name} \\ \noutput {path}\necho \\n\n")),
        );
    }
    std::fs::write(target.file("script"), script).unwrap();
    let outcome = target.tool(debugger).args(["-batch", "-nx", "-x", "script"]).arg(&target.path).run().succeeds();
    let answers = super::testimony(&outcome).into_iter().map(|answer| {
        let [line, name, value] = answer.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{answer}") };
        ((line.parse().unwrap(), name.to_owned()), value.to_owned())
    });
    answers.collect()
}

fn ask_stacklens(target: &Target) -> Values {
    let steps = target.events(&["--detail", "lines", "--steps", "100000", "--only", "*main"]);
    let mut values = Values::new();
    for step in steps.iter().filter(|it| it["kind"] == "line") {
        for local in list(&step["locals"]) {
            let key = (step["line"].as_u64().unwrap() as usize, local["name"].as_str().unwrap().to_owned());
            values.entry(key).or_insert(local["value"].as_str().unwrap_or("?").to_owned());
        }
    }
    values
}

fn assert_agree(program: &Program, ours: &Values, theirs: &Values) {
    assert_eq!(theirs.len(), program.stops.len() * VARIABLES);
    let mut whole = 0;
    for (key, expected) in theirs {
        let (value, is_ordered) = (&ours[key], program.variables.iter().any(|it| it.0 == key.1 && it.2));
        let (seen, all) = (leaves(value, is_ordered), leaves(expected, is_ordered));
        if value.contains("...") {
            assert!(seen.iter().all(|leaf| all.contains(leaf)), "{key:?}: {value}, not part of {expected}");
        } else {
            assert_eq!(seen, all, "{key:?}: {value}, not {expected}\n{}", program.source);
            whole += 1;
        }
    }
    assert!(whole > theirs.len() / 2, "only {whole} values are whole");
}

fn build(compiler: &str, file: &str, program: &Program, flags: &[&str]) -> Target {
    Target::compile(compiler, Target::source(file, &program.source).file(file), flags)
}

/// gdb has no printers for libc++, so that build is held against what they say of libstdc++'s.
#[test]
#[ignore = "needs gdb, g++, clang and libc++"]
fn cxx_values_agree_with_the_pretty_printers() {
    for seed in seeds(1) {
        let program = generate(Language::Cxx, seed);
        let builds = [("g++", "-O0"), ("clang++", "-stdlib=libstdc++"), ("clang++", "-stdlib=libc++")];
        let targets = builds.map(|(compiler, flag)| build(compiler, "main.cpp", &program, &["-g", "-std=c++17", flag]));
        let theirs = ask_debugger("gdb", &targets[0], "main.cpp", &program);
        for (target, build) in targets.iter().zip(builds) {
            println!("seed {seed}: {build:?}");
            assert_agree(&program, &ask_stacklens(target), &theirs);
        }
    }
}

#[test]
#[ignore = "needs rust-gdb"]
fn rust_values_agree_with_rust_gdb() {
    for seed in seeds(1) {
        println!("seed {seed}");
        let program = generate(Language::Rust, seed);
        let target = build("rustc", "main.rs", &program, &["-g", "--edition=2021"]);
        assert_agree(&program, &ask_stacklens(&target), &ask_debugger("rust-gdb", &target, "main.rs", &program));
    }
}
