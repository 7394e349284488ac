//! `cargo bench commands`: the time of every command in every format, live and from a recording, as runs grow.

use anyhow::Result;

use crate::contests::{compile, fib};
use crate::job::Job;

const DETAILS: [&str; 4] = ["calls", "frames", "lines", "instructions"];

/// Each with the entry of [`DETAILS`] that its recording needs.
const COMMANDS: &[(&str, usize)] = &[
    ("show", 1),
    ("trace", 0),
    ("trace --format jsonl", 0),
    ("trace --detail lines --steps 10000", 2),
    ("trace --detail instructions --steps 10000", 3),
    ("tree", 0),
    ("tree --merge", 0),
    ("tree --format json", 0),
    ("tree --format folded", 0),
    ("tree --format svg", 0),
    ("tree --format dot", 0),
    ("tree --format mermaid", 0),
    ("frames", 1),
    ("frames --format json", 1),
    ("frames --format svg", 1),
    ("depth", 0),
    ("depth --format json", 0),
    ("depth --format svg", 0),
    ("check", 1),
    ("check --format json", 1),
    ("html -o run.html", 3),
    ("tui", 3),
];

/// Prints a Markdown table of milliseconds, from one run each.
pub fn print() -> Result<()> {
    let words = compile("benches/peers/words.c", "")?;
    let programs = [fib(3)?, Job::program(&words).arg("200"), Job::program(&words).arg("1600")];
    let milliseconds = |seconds: f64| format!("{:.0}", seconds * 1e3);
    println!("| Command | Tiny | Usual | Large |\n|---|--:|--:|--:|");

    let mut recordings = Vec::new();
    for detail in DETAILS {
        let record = Job::stacklens("record -o recording --streams capture --detail").arg(detail);
        let runs = programs.iter().map(|program| record.clone().tracing(program).run()).collect::<Result<Vec<_>>>()?;
        let cells: Vec<_> = runs.iter().map(|run| milliseconds(run.seconds)).collect();
        println!("| `record --detail {detail}` | {} |", cells.join(" | "));
        recordings.push(runs);
    }
    for &(command, detail) in COMMANDS {
        let cells = programs.iter().zip(&recordings[detail]).map(|(program, recording)| {
            let live = job(command).tracing(program).run()?;
            let recorded = job(command).arg(recording.file("recording")).run()?;
            Ok(format!("{} / {}", milliseconds(live.seconds), milliseconds(recorded.seconds)))
        });
        println!("| `{command}` | {} |", cells.collect::<Result<Vec<_>>>()?.join(" | "));
    }
    let (fib, words) = (compile("samples/fib.c", "-O2")?, compile("benches/peers/words.c", "-O2")?);
    let cells = programs.iter().zip([&fib, &words, &words]).map(|(program, optimised)| {
        Ok(milliseconds(Job::stacklens("compare").arg(optimised).tracing(program).run()?.seconds))
    });
    println!("| `compare`, -O2 with -O0 | {} |", cells.collect::<Result<Vec<_>>>()?.join(" | "));
    Ok(())
}

/// `tui` is timed to its first screen, and then told to quit.
fn job(command: &str) -> Job {
    let job = Job::stacklens(command);
    if command == "tui" { job.quitting_at("quit") } else { job }
}
