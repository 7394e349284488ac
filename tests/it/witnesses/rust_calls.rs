//! Generated Rust programs that print their own arguments and results, which stacklens spells as `{:?}` does.

use fastrand::Rng;

use super::testimony;
use crate::support::{Target, fuzz::seeds};

const FUNCTIONS: usize = 60;

/// Makes types, and declares those that need it.
struct Generator {
    random: Rng,
    declarations: Vec<String>,
}

impl Generator {
    /// A type, and a value of it.
    fn typed_value(&mut self, depth: u32) -> (String, String) {
        let number = self.random.u8(1..100);
        let scalar = |ty: &str, value: String| (ty.to_owned(), value);
        match self.random.u32(..if depth == 0 { 9 } else { 19 }) {
            0..4 => {
                let ty = self.random.choice(["u8", "i16", "i32", "u64", "usize", "i128"]).unwrap();
                scalar(ty, format!("{number}{ty}"))
            }
            4 => scalar(self.random.choice(["f32", "f64"]).unwrap(), format!("{number}.5")),
            5 => scalar("bool", self.random.bool().to_string()),
            6 => [scalar("char", "'é'".into()), scalar("()", "()".into())][usize::from(number % 2)].clone(),
            7 => scalar("&'static str", format!("\"s{number}\"")),
            8 => scalar("String", format!("String::from(\"s{number}\")")),
            9 | 10 => {
                let (ty, value) = self.typed_value(depth - 1);
                (format!("Option<{ty}>"), if number < 25 { "None".into() } else { format!("Some({value})") })
            }
            11 => {
                let ((good, ok), (bad, error)) = (self.typed_value(depth - 1), self.typed_value(depth - 1));
                (
                    format!("Result<{good}, {bad}>"),
                    if number < 50 { format!("Ok({ok})") } else { format!("Err({error})") },
                )
            }
            12 => {
                let (ty, value) = self.typed_value(depth - 1);
                match number % 3 {
                    0 => (format!("Vec<{ty}>"), format!("vec![{value}]")),
                    1 => (format!("Box<{ty}>"), format!("Box::new({value})")),
                    _ => (format!("[{ty}; 2]"), format!("[{value}, {value}]")),
                }
            }
            13 => {
                let (types, values) = self.fields(2, depth);
                (format!("({})", types.join(", ")), format!("({})", values.join(", ")))
            }
            14..17 => {
                let (types, values) = self.fields(1, depth);
                let named =
                    |all: &[String]| (0..).zip(all).map(|(at, it)| format!("f{at}: {it}, ")).collect::<String>();
                let name = format!("S{}", self.declarations.len());
                self.declarations.push(format!("#[derive(Debug)] struct {name} {{ {} }}", named(&types)));
                (name.clone(), format!("{name} {{ {} }}", named(&values)))
            }
            _ => {
                let variant = |letter| match self.random.bool() {
                    true => (format!("{letter}"), format!("{letter}")),
                    false => {
                        let (types, values) = self.fields(1, depth);
                        (format!("{letter}({})", types.join(", ")), format!("{letter}({})", values.join(", ")))
                    }
                };
                let (variants, values): (Vec<_>, Vec<_>) =
                    ('A'..='C').take(usize::from(number % 3) + 1).map(variant).unzip();
                let name = format!("E{}", self.declarations.len());
                self.declarations.push(format!("#[derive(Debug)] enum {name} {{ {} }}", variants.join(", ")));
                (name.clone(), format!("{name}::{}", self.random.choice(values).unwrap()))
            }
        }
    }

    fn fields(&mut self, least: usize, depth: u32) -> (Vec<String>, Vec<String>) {
        (0..self.random.usize(least..least + 3).min(3)).map(|_| self.typed_value(depth - 1)).unzip()
    }
}

fn generate(seed: u64) -> String {
    let (mut generator, mut functions, mut calls) =
        (Generator { random: Rng::with_seed(seed), declarations: Vec::new() }, String::new(), String::new());
    for index in 0..FUNCTIONS {
        let arguments: Vec<_> = (0..generator.random.usize(..8)).map(|_| generator.typed_value(2)).collect();
        let (result, returned) = generator.typed_value(2);
        let parameters: String = (0..).zip(&arguments).map(|(at, (ty, _))| format!("a{at}: {ty}, ")).collect();
        let values: String = arguments.iter().map(|(_, value)| format!("{value}, ")).collect();
        let prints: String = (0..arguments.len()).map(|at| format!("println!(\"@ {{a{at}:?}}\"); ")).collect();
        functions += &format!("fn f{index}({parameters}) -> {result} {{ {prints}{returned} }}\n");
        calls += &format!("show(f{index}({values}));\n");
    }
    // The debug info has no type for a result that takes no room.
    functions += r#"fn show(it: impl std::fmt::Debug) { if size_of_val(&it) > 0 { println!("@ {it:?}") } else { println!("@ ()") } }"#;
    format!("#![allow(unused)]\n{}\n{functions}fn main() {{\n{calls}}}\n", generator.declarations.join("\n"))
}

/// `{:?}` does not show a `Box`.
fn unboxed(text: &str) -> String {
    let (mut plain, mut is_of_box) = (String::new(), Vec::new());
    for c in text.chars() {
        match c {
            '(' if plain.ends_with("Box") => {
                is_of_box.push(true);
                plain.truncate(plain.len() - "Box".len());
            }
            ')' if is_of_box.pop() == Some(true) => {}
            _ => {
                is_of_box.extend((c == '(').then_some(false));
                plain.push(c);
            }
        }
    }
    plain
}

#[test]
fn each_argument_and_result_of_a_debug_build_is_right() {
    for seed in seeds(1) {
        let source = generate(seed);
        println!("{source}");
        let target =
            Target::compile("rustc", Target::source("calls.rs", &source).file("calls.rs"), &["-g", "--edition=2021"]);
        let trace = target.trace_once(&["--only", "calls::f*", "--detail", "frames", "--streams", "inherit"]);
        let mut printed = testimony(&trace.outcome).into_iter();
        assert_eq!(trace.calls().count(), FUNCTIONS);
        for call in trace.calls() {
            let arguments = call.args.iter().map(|argument| argument.value.as_deref());
            for (index, value) in arguments.chain([trace.result(call)]).enumerate() {
                let (expected, is_result) = (printed.next().unwrap(), index == call.args.len());
                let value = value.map_or(if is_result { "()" } else { "?" }.to_owned(), unboxed);
                // Only so many bytes of one value are captured.
                let whole_part = value.split("...").next().unwrap();
                let definition = source.lines().find(|line| line.starts_with(&format!("fn {}(", &call.function[7..])));
                let is_right = value == expected || whole_part != value && expected.starts_with(whole_part);
                assert!(is_right, "seed {seed}: value {index} is {value}, not {expected}, in {definition:?}");
            }
        }
    }
}
