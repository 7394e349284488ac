//! The help, the man pages and the docs say what the program does.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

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
        assert!(scratch.file(&format!("man1/stacklens-{command}.1")).exists() && completions.contains(&command));
    }
}

/// Each command of a page's `console` blocks, with the output shown for it.
fn examples(page: &str) -> Vec<(String, Vec<String>)> {
    let mut examples: Vec<(String, Vec<String>)> = Vec::new();
    for block in page.split("```console\n").skip(1) {
        for line in block.lines().take_while(|line| *line != "```") {
            match line.strip_prefix("$ ") {
                Some(command) => examples.push((command.to_owned(), Vec::new())),
                None => examples.last_mut().unwrap().1.push(line.to_owned()),
            }
        }
    }
    examples
}

/// Runs a page's commands in a folder that has the samples. Gives each with what was shown and what it printed.
fn run_page(page: &Path) -> Vec<(String, Vec<String>, String)> {
    let scratch = Target::named("");
    symlink(project_file("samples"), scratch.file("samples")).unwrap();
    let folder = Path::new(env!("CARGO_BIN_EXE_stacklens")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let run = |(command, shown): (String, Vec<String>)| {
        let script = format!("exec 2>&1; {}", command.replace("cargo run --release --", "stacklens"));
        let outcome = scratch.tool("sh").args(["-c", &script]).env("PATH", &path).run();
        let is_refusal = shown.first().is_some_and(|line| line.starts_with("stacklens: "));
        assert!(outcome.status.code() != Some(2) || is_refusal, "{}: {command}\n{}", page.display(), outcome.stdout);
        (command, shown, outcome.stdout)
    };
    examples(&fs::read_to_string(page).unwrap()).into_iter().map(run).collect()
}

/// A line without what depends on the machine: its addresses, and the counts that follow from them.
fn shape(line: &str) -> String {
    let is_number = |word: &&str| {
        word.contains(|c: char| c.is_ascii_digit()) || word.len() >= 4 && word.chars().all(|c| c.is_ascii_hexdigit())
    };
    line.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty() && !is_number(word))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
#[ignore = "needs Debian 12's gcc and clang, whose output the docs show"]
fn the_docs_show_what_their_commands_print() {
    let pages = fs::read_dir(project_file("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut checked = 0;
    for page in
        pages.filter(|path| path.extension().is_some_and(|kind| kind == "md")).chain([project_file("README.md")])
    {
        for (command, shown, printed) in run_page(&page) {
            let mut printed_lines = printed.lines().map(shape);
            // A page may leave lines out, but not reorder or invent them.
            for line in shown.iter().filter(|line| !shape(line).is_empty()) {
                assert!(
                    printed_lines.any(|printed| printed == shape(line)),
                    "{}: {command}\nshows {line}\nbut prints\n{printed}",
                    page.display()
                );
            }
            checked += 1;
        }
    }
    assert!(checked > 20);
}
