//! Generated programs in which every function prints its arguments, and every caller the result.

use std::fmt::Write;

use super::testimony;
use crate::support::{Kind, Target, Trace};

/// A type's name, and the names of its members if it is a struct.
type Type = (&'static str, &'static [&'static str]);

const PRELUDE: &str = "#include <stdio.h>
struct pair { int a, b; };
struct floats { float a, b; };
struct mixed { long a; double b; };
struct three { long a, b, c; };
struct odd { short a, b, c; };
struct gap { float a; int : 7; };
volatile int zero;
";
const WORDS: &[Type] = &[("int", &[]), ("long", &[]), ("short", &[]), ("double", &[]), ("float", &[])];
const WIDE: &[Type] = &[("long", &[]), ("long", &[]), ("int", &[]), ("__int128", &[])];
const BIT_INTS: &[Type] =
    &[("long", &[]), ("long", &[]), ("_BitInt(128)", &[]), ("_BitInt(100)", &[]), ("_BitInt(20)", &[])];
const OTHERS: &[Type] = &[
    ("long double", &[]),
    ("__int128", &[]),
    ("struct pair", &["a", "b"]),
    ("struct floats", &["a", "b"]),
    ("struct mixed", &["a", "b"]),
    ("struct three", &["a", "b", "c"]),
    ("struct odd", &["a", "b", "c"]),
];
const HIDDEN: &[Type] = &[("struct gap", &["a"]), ("int", &[]), ("double", &[])];

/// A value of the type with fresh numbers in it. Only a `constant` one can be folded into the callee.
fn value((name, members): Type, next: &mut u32, constant: bool) -> String {
    let mut number = || {
        *next += 1;
        if constant { next.to_string() } else { format!("zero + {next}") }
    };
    let numbers: Vec<_> = (0..members.len().max(1)).map(|_| number()).collect();
    format!("({name}){{{}}}", numbers.join(", "))
}

/// A statement that prints `variable` as stacklens would.
fn print((_, members): Type, variable: &str) -> String {
    if members.is_empty() {
        return format!("printf(\"@ %ld\\n\", (long){variable});");
    }
    let formats: Vec<_> = members.iter().map(|member| format!("{member} = %ld")).collect();
    let values: String = members.iter().map(|member| format!(", (long){variable}.{member}")).collect();
    format!("printf(\"@ {{{}}}\\n\"{values});", formats.join(", "))
}

fn generate(attribute: &str, types: &[Type], constants: bool) -> String {
    let mut random = fastrand::Rng::with_seed(types.len() as u64);
    let (mut source, mut main, mut next) = (PRELUDE.to_owned(), String::new(), 100);
    for function in 0..40 {
        let result = random.choice(types).copied().unwrap();
        let parameters: Vec<_> = (0..function % 11).map(|_| *random.choice(types).unwrap()).collect();
        let (mut list, mut body, mut arguments) = (Vec::new(), String::new(), Vec::new());
        for (index, &ty) in parameters.iter().enumerate() {
            list.push(format!("{} p{index}", ty.0));
            body += &print(ty, &format!("p{index}"));
            arguments.push(value(ty, &mut next, constants && random.u8(..3) == 0));
        }
        let list = if list.is_empty() { "void".to_owned() } else { list.join(", ") };
        let (name, returned) = (result.0, value(result, &mut next, false));
        writeln!(source, "__attribute__((noinline, {attribute})) {name} f{function}({list}) {{").unwrap();
        writeln!(source, "{body} return {returned}; }}").unwrap();
        writeln!(main, "{{ {name} r = f{function}({}); {} }}", arguments.join(", "), print(result, "r")).unwrap();
    }
    format!("{source}int main(void) {{\n{main}}}\n")
}

/// Each argument and result, in the order in which the program prints them.
fn shown(trace: &Trace) -> Vec<(&str, Option<&str>)> {
    let values = trace.events.iter().flat_map(|event| match &event.kind {
        Kind::Call(call) => call.args.iter().map(|arg| (&*call.function, arg.value.as_deref())).collect(),
        Kind::Return { function, value, .. } => vec![(&**function, value.as_deref())],
        _ => Vec::new(),
    });
    values.filter(|(function, _)| *function != "main").collect()
}

/// Whether `shown` is `said`, but for members that it marks as unknown.
fn agrees(shown: &str, said: &str) -> bool {
    let [shown, said] = [shown, said].map(|text| text.split([' ', ',', '}']).collect::<Vec<_>>());
    shown.len() == said.len() && shown.iter().zip(said).all(|(&shown, said)| shown == said || shown == "?")
}

/// Checks that no value is wrong, and that at least `percent` of them are shown, at -O0, -Og and -O2.
#[track_caller]
fn check(compiler: &str, flags: &[&str], attribute: &str, types: &[Type], percent: [usize; 3]) {
    let source = generate(attribute, types, flags.contains(&"-flto"));
    let mut faults = Vec::new();
    for (level, percent) in ["-O0", "-Og", "-O2"].into_iter().zip(percent) {
        let target = Target::from_text(compiler, &source, &[&["-g", "-w", level], flags].concat());
        let trace = target.trace_once(&["--streams", "inherit"]);
        let (shown, said) = (shown(&trace), testimony(&trace.outcome));
        assert_eq!(shown.len(), said.len(), "{level}");
        let known = shown.iter().zip(&said).filter_map(|(&(function, value), said)| Some((function, value?, said)));
        let wrong = known.clone().filter(|(_, shown, said)| !agrees(shown, said));
        faults.extend(wrong.map(|(function, shown, said)| format!("{level} {function}: {shown} for {said}")));
        let share = 100 * known.count() / said.len();
        println!("{compiler} {level} {attribute}: {share}%");
        faults.extend((share < percent).then(|| format!("{level}: only {share}% of the values are shown")));
    }
    assert!(faults.is_empty(), "{compiler} {attribute}: {faults:#?}");
}

fn all_types() -> Vec<Type> {
    [WORDS, OTHERS].concat()
}

#[test]
fn system_v() {
    check("cc", &[], "sysv_abi", &all_types(), [100, 90, 90]);
}

#[test]
fn wide_integers_on_the_stack() {
    check("cc", &[], "sysv_abi", WIDE, [100, 90, 90]);
}

#[test]
fn microsoft_convention() {
    check("cc", &[], "ms_abi", WORDS, [100, 100, 100]);
    check("cc", &[], "ms_abi", &all_types(), [95, 90, 90]);
}

#[test]
fn a_result_alone_can_show_the_microsoft_convention() {
    let source = "struct floats { float a, b; };
        volatile float half = 0.5;
        __attribute__((noinline, ms_abi)) struct floats both(float x) { return (struct floats){x + 1, x * 4}; }
        __attribute__((noinline, ms_abi)) __int128 wide(float x) { return (long)(x * 8); }
        int main(void) { int b = both(half).b; return b + wide(half) - 6; }";
    for level in ["-O0", "-Og", "-O2"] {
        let trace = Target::from_text("cc", source, &["-g", level]).trace_once(&[]);
        let values: Vec<_> = shown(&trace).into_iter().map(|(_, value)| value).collect();
        let is_right = matches!(values[..], [_, None | Some("{a = 1.5, b = 2}"), _, None | Some("4")]);
        assert!(is_right, "{level}: {values:?}");
    }
}

#[test]
fn unnamed_bit_fields() {
    check("cc", &[], "sysv_abi", HIDDEN, [80, 20, 20]);
}

#[test]
#[ignore = "needs gcc"]
fn gcc_without_variable_tracking() {
    check("gcc", &["-fno-var-tracking"], "sysv_abi", WORDS, [100, 100, 100]);
    check("gcc", &["-fno-var-tracking"], "ms_abi", WORDS, [100, 50, 50]);
    check("gcc", &["-fno-var-tracking", "-flto"], "sysv_abi", WORDS, [100, 10, 10]);
}

#[test]
#[ignore = "needs clang"]
fn clang_system_v() {
    check("clang", &[], "sysv_abi", &all_types(), [100, 90, 90]);
    check("clang", &[], "sysv_abi", WIDE, [100, 80, 80]);
    check("clang", &[], "sysv_abi", BIT_INTS, [80, 60, 60]);
    check("clang", &[], "sysv_abi", HIDDEN, [80, 50, 50]);
}

#[test]
#[ignore = "needs clang"]
fn clang_conventions() {
    for convention in ["ms_abi", "regcall", "vectorcall", "swiftcall"] {
        check("clang", &[], convention, WORDS, [100, 60, 60]);
        // clang itself garbles `struct mixed` under vectorcall, and `struct odd` under swiftcall.
        check("clang", &[], convention, &[WORDS, &OTHERS[2..4], &OTHERS[5..6]].concat(), [60, 30, 30]);
    }
    check("clang", &[], "ms_abi", &all_types(), [90, 80, 80]);
    // Before version 17, clang restores rax over an integer result.
    check("clang", &[], "preserve_most", &WORDS[3..], [100, 100, 100]);
}

#[test]
#[ignore = "needs clang and lld"]
fn link_time_optimisation() {
    check("clang", &["-flto", "-fuse-ld=lld"], "sysv_abi", WORDS, [80, 30, 30]);
    check("clang", &["-flto", "-fuse-ld=lld"], "sysv_abi", &all_types(), [60, 20, 20]);
    check("gcc", &["-flto"], "sysv_abi", &all_types(), [100, 50, 50]);
}

#[test]
#[ignore = "needs clang and lld"]
fn results_that_the_linker_drops_are_not_shown() {
    let source = "#include <stdio.h>
        volatile int sink;
        int ignored(int n) { sink = n + 1; return n * 3; }
        int constant(int n) { printf(\"%d\\n\", n); return 7; }
        int used(int n) { return n * 5; }
        int main(int argc, char **argv) { ignored(argc); return constant(argc) + used(argc) - 12; }";
    for lto in ["-flto", "-flto=thin"] {
        let trace = Target::from_text("clang", source, &["-g", lto, "-fuse-ld=lld"]).trace_once(&[]);
        let values: Vec<_> = shown(&trace).into_iter().map(|(_, value)| value).collect();
        assert!(matches!(values[..2], [Some("1"), None | Some("3")]), "{values:?}");
        assert!(matches!(values[2..], [Some("1"), None | Some("7"), Some("1"), Some("5")]), "{values:?}");
    }
}

#[test]
#[ignore = "needs g++"]
fn a_member_that_the_caller_may_skip_is_not_shown() {
    let source =
        "struct Pair { long a, b; Pair(long a, long b) : a(a), b(b) {} Pair(const Pair &o) : a(o.a), b(o.b) {} };
        __attribute__((noinline)) long second(Pair pair) { return pair.b; }
        int main(int argc, char **) { return second(Pair(argc + 1, argc + 2)) - 3; }";
    for (level, pair) in [("-O0", "{a = 2, b = 3}"), ("-O2", "{a = ?, b = 3}")] {
        let trace = Target::from_text("g++", source, &["-g", level]).trace_once(&[]);
        assert_eq!(trace.call("second", 1).arg("pair"), Some(pair));
    }
}

#[test]
#[ignore = "needs g++"]
fn a_copy_constructor_with_a_default_argument() {
    let source = "struct Odd { long n; Odd(long n) : n(n) {} Odd(const Odd &o, int = 0) : n(o.n) {} };
        volatile long sink = 5;
        __attribute__((noinline)) Odd make() { return Odd(sink); }
        __attribute__((noinline)) long take(Odd odd, long more) { return odd.n + more; }
        int main() { return take(make(), sink + 1) - 11; }";
    for level in ["-O0", "-Og", "-O2"] {
        let trace = Target::from_text("g++", source, &["-g", level]).trace_once(&[]);
        let of_functions = shown(&trace).into_iter().filter(|(function, _)| !function.starts_with("Odd"));
        let values: Vec<_> = of_functions.map(|(_, value)| value).collect();
        let is_right = matches!(values[..], [None | Some("{n = 5}"), None | Some("{n = 5}"), Some("6"), Some("11")]);
        assert!(is_right, "{level}: {values:?}");
    }
}

#[test]
#[ignore = "needs clang"]
fn a_negative_bit_int_is_not_shown_as_positive() {
    let source = "_BitInt(100) same(_BitInt(100) n) { return n; }
                  int main(void) { return same(-5) + same(5); }";
    let trace = Target::from_text("clang", source, &["-g"]).trace_once(&[]);
    let values: Vec<_> = shown(&trace).into_iter().map(|(_, value)| value).collect();
    assert!(matches!(values[..], [None | Some("-5"), None | Some("-5"), Some("5"), Some("5")]), "{values:?}");
}
