//! Moments, sizes and times, as anybody might mistype them.

use fastrand::Rng;
use stacklens::analysis::moment::Moment;

use crate::support::{
    DEBUG, Launch, Target,
    fuzz::{CAPS, Tally, seeds},
};

const NUMBERS: &str = "0 1 2 3 07 +2 -1 65536 2147483648 4294967295 4294967296 9223372036854775807 \
    18446744073709551615 18446744073709551616 17179869183 0.5 1e19 1e400 1e-400 nan inf ٣ ２";
const OTHERS: &str =
    "call: return: line: deepest crash fib fib( ) fib.c : # , :: / é 漢 \u{202e} \u{1b} \n \u{a0} K M G iB s ß";

fn word(words: &'static str, random: &mut Rng) -> &'static str {
    random.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
}

/// One of the `forms` with a number for each `N`, and sometimes with something stray in it.
fn value(forms: &'static str, random: &mut Rng) -> String {
    let form = word(forms, random);
    let mut parts: Vec<_> =
        form.chars().map(|c| if c == 'N' { word(NUMBERS, random).into() } else { c.to_string() }).collect();
    for _ in 0..random.choice([0, 0, 1, 3]).unwrap() {
        parts.insert(random.usize(..=parts.len()), word(OTHERS, random).into());
    }
    parts.concat()
}

const MOMENTS: &str =
    "N N deepest crash call:fib call:fib#N call:fib(N) return:fib(N)#N call:fib#N#N line:N line:fib.c:N#N";

#[test]
fn a_moment_is_refused_or_prints_as_itself() {
    let mut read = [0; 2];
    for mut random in seeds(20).map(Rng::with_seed) {
        for text in std::iter::repeat_with(|| value(MOMENTS, &mut random)).take(1000) {
            let moment = text.parse::<Moment>().ok();
            read[usize::from(moment.is_some())] += 1;
            if let Some(moment) = moment {
                assert_eq!(moment.to_string().parse().ok(), Some(moment), "{text:?}");
            }
        }
    }
    assert!(read.iter().all(|&count| count > 100), "{read:?}");
}

#[test]
fn any_value_gets_a_report_or_an_error() {
    const OPTIONS: [(&str, &str, &str); 18] = [
        ("frames", "--at", MOMENTS),
        ("trace", "--from", MOMENTS),
        ("html", "--from", MOMENTS),
        ("show", "--stack-size", "N NK NG"),
        ("depth", "--stack-size", "N NK NG"),
        ("depth --format svg", "--budget", "N NM NGiB"),
        ("depth", "--budget", "N NM NGiB"),
        ("bound", "--budget", "N NM main=NK"),
        ("bound", "--recursion", "fib=N *=N"),
        ("bound --recursion fib=99", "--library", "*=N *=NG"),
        ("tree", "--timeout", "N Ns"),
        ("html", "--steps", "N"),
        ("trace", "--limit", "N"),
        ("tree", "--limit", "N"),
        ("frames", "--limit", "N"),
        ("compare program", "--limit", "N"),
        ("tree", "--max-depth", "N"),
        ("tree", "--thread", "N"),
    ];
    let (target, mut tally) = (Target::compile("cc", "samples/fib.c", DEBUG).capped(CAPS), Tally::default());
    for seed in seeds(120) {
        let (command, option, forms) = OPTIONS[seed as usize % OPTIONS.len()];
        let line = format!("{option}={}", value(forms, &mut Rng::with_seed(seed)));
        let words: Vec<_> = command.split(' ').chain([line.as_str()]).collect();
        tally.add(seed, &target.command(words[0], &words[1..]).run());
    }
    tally.assert_clean();
}

#[test]
fn a_size_is_read_exactly_or_refused() {
    let target = Target::compile("cc", "samples/fib.c", DEBUG);
    for (text, bytes) in
        [("90000", 90000_u64), ("96k", 96 << 10), ("3 MiB", 3 << 20), ("17179869183G", 17179869183 << 30)]
    {
        assert_eq!(target.json("depth", &["--budget", text], 0).0["budget_bytes"], bytes, "{text}");
    }
    for text in ["", "K", "1.5M", "1T", "17179869184G", "18446744073709551616", "４K", "4KK"] {
        let refusal = target.command("depth", &["--budget", text]).run().exits(2).stderr;
        assert!(refusal.contains("such as 48K"), "{text}: {refusal}");
    }
}
