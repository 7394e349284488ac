//! `course`: the lessons, their worksheets' sources and the lab, for those who have only the executable.

use super::Exit;
use anyhow::{Context, ensure};
use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

macro_rules! embed {
    ($($folder:literal: $($file:literal)*;)*) => {
        &[$($((concat!($folder, $file), include_str!(concat!("../../samples/course/", $folder, $file))),)*)*]
    };
}

/// Each file's path in the course's folder, and its text.
const FILES: &[(&str, &str)] = embed! {
    "1-activations/": "questions.txt" "answers.txt" "pick.c";
    "2-call/": "questions.txt" "answers.txt" "square.c";
    "3-pointers/": "questions.txt" "answers.txt" "boxes.c";
    "4-lab/": "questions.txt" "answers.txt" "warm_up.s" "sum.s" "driver.c";
    "4-lab/submissions/": "a01.s" "a02.s" "a03/sum.s" "a04.s" "a05.s" "a06/sum.s" "a07.s";
    "5-overrun/": "questions.txt" "answers.txt" "door.c";
    "6-overflow/": "questions.txt" "answers.txt" "digits.c";
};

const SCRIPT: &str = include_str!("../../samples/course/handouts.sh");
const LESSONS: &str = include_str!("../../docs/teaching.md");
/// From this heading on, the page links to others, which the folder lacks.
const END_OF_LESSONS: &str = "\n## In the rest of the manual";

/// Write six lessons into a folder, with worksheets, keys and an assembly lab
///
/// The lessons are on the control stack and the activation tree, the phases of a call, pointers and lifetimes, the
/// calling convention, a buffer overrun and a stack overflow.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacklens course stack-course && sh stack-course/handouts.sh")]
pub struct Course {
    /// A new or empty folder
    folder: PathBuf,
}

impl Course {
    pub fn run(self) -> Exit {
        let folder = self.folder.display();
        // A lecturer edits these files, so none is ever replaced.
        let is_empty = fs::read_dir(&self.folder).map_or(true, |mut entries| entries.next().is_none());
        ensure!(is_empty, "{folder} has files in it already; name a new folder");

        let lessons = LESSONS.split(END_OF_LESSONS).next().unwrap_or(LESSONS);
        // This executable need not be on PATH.
        let executable = std::env::current_exe().context("cannot find stacklens's own file; mount /proc")?;
        let command = format!("stacklens={}", shlex::try_quote(&executable.to_string_lossy())?);
        let script = SCRIPT.replacen("stacklens=stacklens", &command, 1);
        for (name, text) in FILES.iter().chain(&[("README.md", lessons), ("handouts.sh", &script)]) {
            let path = self.folder.join(name);
            let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text));
            written.with_context(|| format!("cannot write {}; choose another folder", path.display()))?;
        }
        let (lessons, script) = (self.folder.join("README.md"), self.folder.join("handouts.sh"));
        let script = script.to_string_lossy();
        writeln!(io::stdout(), "The lessons are in {}. This makes the worksheets and their keys:", lessons.display())?;
        writeln!(io::stdout(), "  sh {}", shlex::try_quote(&script)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
