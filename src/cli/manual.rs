//! `completions` and `man`, both made from the definition of the command line.

use super::{Cli, Exit, report::Report};
use anyhow::Context;
use clap::CommandFactory;
use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

/// Print a script that completes stacklens's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacklens completions bash > ~/.local/share/bash-completion/completions/stacklens")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Exit {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "stacklens", &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Print the man page, or write it and one for each command into a folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacklens man ~/.local/share/man/man1")]
pub struct Man {
    /// The folder for the pages [default: print the main page]
    folder: Option<PathBuf>,
}

impl Man {
    pub fn run(self) -> Exit {
        let mut root = Cli::command().disable_help_subcommand(true);
        root.build();
        let Some(folder) = self.folder else {
            write_page(&mut io::stdout(), &root)?;
            return Ok(ExitCode::SUCCESS);
        };
        fs::create_dir_all(&folder)
            .with_context(|| format!("cannot write into {}; check its permissions", folder.display()))?;
        for command in root.get_subcommands().chain([&root]) {
            let name = clap_mangen::Man::new(command.clone()).get_filename();
            let mut report = Report::open(Some(&folder.join(name)))?;
            let written = write_page(&mut report, command);
            report.finish(written)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn write_page(out: &mut impl Write, command: &clap::Command) -> io::Result<()> {
    let page = clap_mangen::Man::new(command.clone()).source(concat!("stacklens ", env!("CARGO_PKG_VERSION")));
    page.render_title(out)?;
    page.render_name_section(out)?;
    // clap_mangen's own synopsis lists each option without its value, and leaves out the `--`.
    let usage = command.clone().render_usage().to_string();
    writeln!(out, ".SH SYNOPSIS\n{}", usage.trim_start_matches("Usage: ").replace('-', r"\-"))?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    if command.has_subcommands() {
        page.render_subcommands_section(out)?;
    }
    let mut examples = Vec::new();
    page.render_extra_section(&mut examples)?;
    out.write_all(String::from_utf8_lossy(&examples).replace(".SH EXTRA", ".SH NOTES").as_bytes())?;
    let overview = if command.has_subcommands() { "" } else { "stacklens(1). " };
    writeln!(out, ".SH \"SEE ALSO\"\n{overview}The manual is in docs/ of the source, or in /usr/share/doc/stacklens.")
}
