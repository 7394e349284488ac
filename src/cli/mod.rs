//! The command line: arguments, building a TARGET, and the exit status. Each command is a module.

mod bound;
mod build;
mod check;
mod compare;
mod course;
mod depth;
mod destination;
mod excerpt;
mod filter;
mod frames;
mod frozen;
mod handout;
mod hints;
mod html;
mod input;
mod interrupt;
mod manual;
mod marking;
mod medium;
mod preface;
mod progress;
mod record;
mod report;
mod runner;
mod samples;
mod show;
mod target;
mod timeline;
mod trace;
mod tree;
mod tui;
mod verdict;

use anyhow::Context;
use clap::{Parser, Subcommand};
use std::{io, process::ExitCode};

/// See the real control stack and activation tree of a native x86-64 Linux program
///
/// stacklens runs a program in C, C++, Rust or assembly, and shows its calls and each byte of its stack. It names the
/// line that misuses the stack, and explains an overflow. The program needs no rebuild, but only -g gives names, types
/// and lines.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Most commands take a TARGET: an executable, source files, sample:NAME or a recording. The program's own arguments \
follow --. `stacklens COMMAND -h` lists a command's options.

The exit status is 0 if a report was made, 1 if check, depth or bound found a fault, and 2 if stacklens could not run.

Examples:
  stacklens show sample:fib -- 4
  stacklens check driver.c sum.s
  stacklens depth ./server -- input.txt"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Show(show::Show),
    Trace(trace::Trace),
    Tree(tree::Tree),
    Frames(frames::Frames),
    Html(html::Html),
    Tui(tui::Tui),
    Check(check::Check),
    Compare(compare::Compare),
    Depth(depth::Depth),
    Bound(bound::Bound),
    Record(record::Record),
    Samples(samples::Samples),
    Course(course::Course),
    Completions(manual::Completions),
    Man(manual::Man),
}

/// A command's exit status, unless it could not run.
type Exit = anyhow::Result<ExitCode>;

fn run(command: Command, form: runner::Form) -> Exit {
    interrupt::install().context("cannot handle signals; check the limits on processes and files")?;
    progress::begin().context("cannot start a thread; check the limit on processes")?;
    match command {
        Command::Show(command) => command.run(),
        Command::Trace(command) => command.run(),
        Command::Tree(command) => command.run(),
        Command::Frames(command) => command.run(),
        Command::Depth(command) => command.run(form),
        Command::Bound(command) => command.run(),
        Command::Html(command) => command.run(),
        Command::Tui(command) => command.run(),
        Command::Record(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Compare(command) => command.run(),
        Command::Samples(command) => command.run(),
        Command::Course(command) => command.run(),
        Command::Completions(command) => command.run(),
        Command::Man(command) => command.run(),
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let (Cli { command }, form) = runner::parse();
    let exit = run(command, form);
    progress::end();
    exit.unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        note(&explained(&error));
        ExitCode::from(2)
    })
}

/// What failed, then why, and last the remedy that follows its semicolon.
fn explained(error: &anyhow::Error) -> String {
    let failure = error.to_string();
    let causes: String = error.chain().skip(1).map(|cause| format!(": {cause}")).collect();
    match failure.rsplit_once("; ") {
        Some((what, remedy)) => format!("{what}{causes}; {remedy}"),
        None => failure + &causes,
    }
}

/// Whether the error only says that whoever reads the report has seen enough.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Tells the user something on standard error. It may quote the program, so it is made printable.
fn note(message: &str) {
    use io::Write;
    let lines: Vec<_> = message.lines().map(crate::view::text::printable).collect();
    progress::hide();
    writeln!(io::stderr(), "stacklens: {}", lines.join("\n")).ok();
}
