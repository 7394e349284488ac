//! The runner form, `stacklens COMMAND [options] -- PROGRAM [arguments]`, in which a build tool can append any command.

use super::hints;
use clap::{ArgMatches, Parser};
use std::{ffi::OsString, path::Path};

/// Where the command line names the program.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// As TARGET, if at all.
    Usual,
    /// After `--`.
    Runner,
}

/// Parses the process's arguments. The runner form is parsed as the usual one that means the same.
pub fn parse<P: Parser>() -> (P, Form) {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let matches = P::command().try_get_matches_from(&words).unwrap_or_else(|error| hints::improve(error).exit());
    let Some(length) = matches.subcommand().and_then(|(_, options)| runner_words(options)) else {
        return (P::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()), Form::Usual);
    };
    let mut program = words.remove(words.len() - length);
    if program.as_encoded_bytes().starts_with(b"-") {
        program = Path::new(".").join(program).into();
    }
    // Right after the command's name, no option can take it for a value.
    words.insert(2, program);
    (P::parse_from(words), Form::Runner)
}

/// How many words follow `--`, if there are any and no TARGET comes before it.
fn runner_words(options: &ArgMatches) -> Option<usize> {
    let has_target = options.try_contains_id("targets").ok()?;
    Some(options.try_get_raw("arguments").ok()??.len()).filter(|_| !has_target)
}
