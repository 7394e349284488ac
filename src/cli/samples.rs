//! `samples`, and the programs that `sample:NAME` builds.

use super::Exit;
use anyhow::{Context, Result};
use std::{
    io::{self, Write},
    process::ExitCode,
};

macro_rules! embed {
    ($($file:literal),* $(,)?) => {
        &[$(Sample { file: $file, source: include_str!(concat!("../../samples/", $file)) }),*]
    };
}

/// In the order of a course.
const SAMPLES: &[Sample] = embed![
    "nested.c",
    "fib.c",
    "abacus.c",
    "swap.c",
    "linked_list.c",
    "mutual.c",
    "eight_args.c",
    "struct_return.c",
    "red_zone.c",
    "assembly.s",
    "tail_call.c",
    "dangling.c",
    "overrun.c",
    "longjmp.c",
    "signal.c",
    "endless.c",
    "parser.c",
];

/// A file of C or assembly whose first line describes it, and whose second may give compiler flags.
pub struct Sample {
    pub file: &'static str,
    pub source: &'static str,
}

impl Sample {
    pub fn named(name: &str) -> Result<&'static Self> {
        let found = SAMPLES.iter().find(|sample| [sample.name(), sample.file].contains(&name));
        found.with_context(|| format!("there is no sample named {name}; `stacklens samples` lists them"))
    }

    fn name(&self) -> &'static str {
        self.file.split_once('.').map_or(self.file, |(name, _)| name)
    }

    fn description(&self) -> &'static str {
        self.source.lines().next().unwrap_or_default().trim_start_matches(['/', '#', ' '])
    }

    pub fn cflags(&self) -> &'static str {
        self.source.lines().nth(1).and_then(|line| line.strip_prefix("// cflags:")).unwrap_or_default()
    }
}

/// List the built-in samples, or print one's source
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  stacklens samples fib > fib.c\n  stacklens show sample:fib")]
pub struct Samples {
    /// The sample to print
    name: Option<String>,
}

impl Samples {
    pub fn run(self) -> Exit {
        let mut out = io::stdout().lock();
        match self.name {
            Some(name) => write!(out, "{}", Sample::named(name.trim_start_matches("sample:"))?.source)?,
            None => {
                SAMPLES.iter().try_for_each(|sample| writeln!(out, "{:15}{}", sample.name(), sample.description()))?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
