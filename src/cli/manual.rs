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
    /// The folder
    folder: Option<PathBuf>,
}

impl Man {
    pub fn run(self) -> Exit {
        match self.folder {
            None => clap_mangen::Man::new(Cli::command()).render(&mut io::stdout())?,
            Some(folder) => {
                fs::create_dir_all(&folder)
                    .with_context(|| format!("cannot write into {}; check its permissions", folder.display()))?;
                let mut root = Cli::command().disable_help_subcommand(true);
                root.build();
                for command in root.get_subcommands().chain([&root]) {
                    let page = clap_mangen::Man::new(command.clone());
                    let mut report = Report::open(Some(&folder.join(page.get_filename())))?;
                    let written = page.render(&mut report);
                    report.finish(written)?;
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
