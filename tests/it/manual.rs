//! The help, the man pages and the docs say what the program does.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex_lite::Regex;

use crate::support::{Launch, Target, project_file, stacklens};

fn commands() -> Vec<String> {
    let help = stacklens().arg("--help").run().succeeds().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names =
        listed.filter(|line| !line.starts_with("    ")).map(|line| line.split_whitespace().next().unwrap().to_owned());
    names.filter(|name| name != "help").collect()
}

#[test]
fn every_command_has_an_example_a_man_page_and_completions() {
    let scratch = Target::named("");
    stacklens().arg("man").arg(scratch.file("man1")).run().succeeds();
    let completions = stacklens().args(["completions", "bash"]).run().succeeds().stdout;
    assert!(commands().len() >= 10);
    for command in commands() {
        let help = stacklens().args([&command, "--help"]).run().succeeds().stdout;
        assert!(help.contains("Example") && help.contains(&format!("  stacklens {command}")), "{help}");
        let page = fs::read_to_string(scratch.file(&format!("man1/stacklens-{command}.1"))).unwrap();
        assert!(page.contains(&format!(".SH SYNOPSIS\nstacklens {command} ")), "{page}");
        assert!(completions.contains(&command));
    }
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(project_file("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|kind| kind == "md"));
    pages.chain(["README.md", "CHANGELOG.md"].map(project_file)).collect()
}

/// The text of a page, without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchor of each heading, as GitHub spells it.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere_and_the_readme_leads_to_every_page() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let mut faults = Vec::new();
    for page in pages() {
        for found in link.captures_iter(&prose(&page)) {
            let file = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |anchor: &str| anchors(&file).iter().any(|known| known == anchor);
            if !file.exists() || found.get(2).is_some_and(|anchor| !has(anchor.as_str())) {
                faults.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    let readme = prose(&project_file("README.md"));
    for name in pages().iter().filter_map(|page| page.strip_prefix(project_file("docs")).ok()) {
        assert!(readme.contains(&format!("](docs/{})", name.display())), "{}", name.display());
    }
}

/// A command of a page's `console` block, with the output shown for it.
struct Example {
    command: String,
    shown: Vec<String>,
}

fn examples(page: &str) -> Vec<Example> {
    // A command on a sample in the prose or in a table shows no output, but must run.
    let inline = Regex::new("`(stacklens [^`]*sample:[a-z][^`]*)`").unwrap();
    let commands = inline.captures_iter(page).map(|found| found[1].to_owned());
    let commands = commands.filter(|command| !command.starts_with("stacklens tui"));
    let mut examples: Vec<_> = commands.map(|command| Example { command, shown: Vec::new() }).collect();
    for block in page.split("```console\n").skip(1) {
        for line in block.lines().take_while(|line| *line != "```") {
            match line.strip_prefix("$ ") {
                Some(command) => examples.push(Example { command: command.to_owned(), shown: Vec::new() }),
                None if matches!(line.trim(), "" | "…") => {}
                None => examples.last_mut().unwrap().shown.push(line.to_owned()),
            }
        }
    }
    examples
}

/// A pattern in a shown line, and what replaces it. `¤` then stands for any one word, and `¶` for any text.
type Mask = (&'static str, &'static str);

/// What differs between machines with the same toolchain.
const OF_THE_MACHINE: &[Mask] = &[
    // Addresses, whole and shortened. Other words of memory are compared.
    (r"0x(0000)?(7fff|5555)[0-9a-f]+", "0x¤"),
    (r"\b[a-f][0-9a-f]{3,4}\b", "¤"),
    // The environment takes a part of the stack, and so decides the last turn of `sample:endless`.
    (r"\b2[56]\d,\d{3}\b|-5[12]\d{4}\b", "¤"),
    // The dynamic linker saves the vector registers on the stack, so its share follows the CPU.
    (r"(Peak|exactly, and|Up to) +[\d,]+", "$1 ¤"),
    (r"Margin [\d,]+ bytes, [\d.]+%", "Margin ¤ bytes, ¤%"),
];

/// What another compiler or C library may choose otherwise in unoptimised code.
const OF_THE_TOOLCHAIN: &[Mask] = &[
    (r"gcc 12\.2", "¤ ¤"),
    // Offsets in code and in frames, and the sizes of frames.
    (r"([a-z])[+-]\d+", "${1}¤"),
    (r"─ \d+ bytes", "─ ¤ bytes"),
    (r"^(\w+): \d+ = 8 return address.*", "$1: ¤ = 8 return address¶"),
    // Padding, the registers that a function saves, and what main's caller left in rbp.
    (r".*(  ·|saved rbx).*", "¶"),
    (r"0x1 +saved rbp", "¤ saved rbp"),
    (r"(before +)0x0+1$", "${1}¤"),
];

/// How the docs are compared with what their commands print.
#[derive(Clone, Copy, PartialEq)]
enum Toolchain {
    /// The one that the docs show: all but [`OF_THE_MACHINE`] must be the same.
    Documented,
    /// Values, counts, depths, source lines and the numbers of calls must still be.
    Other,
}

impl Toolchain {
    fn installed() -> Self {
        let ask = |program, question| Command::new(program).arg(question).run().stdout;
        let is_documented = ask("cc", "--version").starts_with("cc (Debian 12.2.0-")
            && ask("getconf", "GNU_LIBC_VERSION").trim() == "glibc 2.36";
        if is_documented { Self::Documented } else { Self::Other }
    }

    /// What a printed line must match, once it is [`squeezed`], to be the `shown` one.
    fn pattern(self, shown: &str, command: &str) -> Regex {
        let mut masks = OF_THE_MACHINE.to_vec();
        if self == Self::Other {
            masks.extend(OF_THE_TOOLCHAIN);
            masks.push((r" *◄ r[bs]p.*", ""));
            // A compiler decides where lines start, and so how steps are numbered.
            if command.contains("--detail lines") || command.contains("line:") {
                masks.extend([(r"^ *\d+ ", "¤ "), (r"event \d+", "event ¤")]);
            }
        }
        let masked = masks.iter().fold(shown.to_owned(), |line, (pattern, replacement)| {
            Regex::new(pattern).unwrap().replace_all(&line, *replacement).into_owned()
        });
        let body = regex_lite::escape(&squeezed(&masked)).replace('¤', r"\S+").replace('¶', ".*");
        let marker = if self == Self::Other { "( ◄ r[bs]p.*)?" } else { "" };
        Regex::new(&format!("^{body}{marker}$")).unwrap()
    }

    /// The first shown line that was not `printed`. A page may leave lines out, but not reorder or invent them.
    fn missing_line<'a>(self, Example { command, shown }: &'a Example, printed: &str) -> Option<&'a String> {
        let lines: Vec<_> = printed.lines().map(squeezed).collect();
        let mut rest = lines.iter();
        shown.iter().find(|line| {
            let pattern = self.pattern(line, command);
            // Another compiler may lay a frame's slots out in another order.
            if self == Self::Other && command.contains(" frames ") {
                rest = lines.iter();
            }
            !rest.any(|printed| pattern.is_match(printed))
        })
    }
}

/// A line without the runs of spaces and rules that align it, which follow the width of addresses.
fn squeezed(line: &str) -> String {
    let mut characters: Vec<char> = line.trim().chars().collect();
    characters.dedup_by(|next, previous| next == previous && matches!(next, ' ' | '─'));
    characters.into_iter().collect()
}

/// Whether an example shows the very code that one compiler makes, so that with another it can only be run.
fn shows_machine_code(command: &str) -> bool {
    ["--detail instructions", "-O2", " compare "].iter().any(|sign| command.contains(sign))
}

#[test]
#[ignore = "needs Debian 12's gcc and glibc, whose code the docs show"]
fn the_docs_show_what_their_commands_print() {
    let toolchain = Toolchain::installed();
    let folder = Path::new(env!("CARGO_BIN_EXE_stacklens")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());

    let (mut compared_lines, mut faults) = (0, Vec::new());
    for page in pages() {
        let scratch = Target::named("");
        let mut folder = scratch.file("");
        for example in examples(&fs::read_to_string(&page).unwrap()) {
            let (command, page) = (&example.command, page.display());
            if let Some(inner) = command.strip_prefix("cd ") {
                folder.push(inner);
                continue;
            }
            let script = format!("exec 2>&1; ulimit -S -s 8192; {command}");
            let outcome = scratch.tool("sh").args(["-c", &script]).current_dir(&folder).env("PATH", &path).run();
            let printed = outcome.stdout;
            assert!(matches!(outcome.status.code(), Some(0 | 1)), "{page}: {command}\n{printed}");
            if toolchain == Toolchain::Documented || !shows_machine_code(command) {
                compared_lines += example.shown.len();
                let missing = toolchain.missing_line(&example, &printed);
                faults.extend(missing.map(|line| format!("{page}: {command}\nshows\n{line}\nbut prints\n{printed}")));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(compared_lines > 100);
}

#[test]
fn a_wrong_number_in_the_docs_is_noticed() {
    let event = " 5  return fib(1) = 1  ccb0  fib+36      main, … 2 more";
    let slot = "cc9c  rbp-20     4  1               int n (arrived in edi)";
    let word = "    after   0x676e694b20616441";
    for (shown, (from, to), is_noticed_by_any_toolchain) in [
        (event, (" 5 ", " 6 "), true),
        (event, ("fib(1)", "fib(2)"), true),
        (event, ("= 1", "= 10"), true),
        (event, ("2 more", "3 more"), true),
        (event, ("+36", "+40"), false),
        (slot, (" 4 ", " 8 "), true),
        (slot, (" 1 ", " 0 "), true),
        (slot, ("-20", "-24"), false),
        (word, ("41", "42"), true),
    ] {
        let example = Example { command: "stacklens show".to_owned(), shown: vec![shown.to_owned()] };
        let is_noticed = |toolchain: Toolchain, printed: String| toolchain.missing_line(&example, &printed).is_some();
        assert!(!is_noticed(Toolchain::Documented, shown.replace("cc", "17")), "{shown} at another address");
        assert!(is_noticed(Toolchain::Documented, shown.replace(from, to)), "{shown} with {to}");
        assert_eq!(is_noticed(Toolchain::Other, shown.replace(from, to)), is_noticed_by_any_toolchain, "{shown}, {to}");
    }
}
