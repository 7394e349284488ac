//! The options of the commands that step through a run.

use super::{
    excerpt::ExcerptArgs,
    handout::OrientationArgs,
    report::Place,
    target::{Needs, TargetArgs},
};
use crate::{
    code::Syntax,
    report::timeline::{Builder, Style, Survey, Timeline},
    run::Detail,
    view::privacy::{PrivateFolders, without_private_flags},
};
use anyhow::Result;

#[derive(clap::Args)]
pub struct TimelineArgs {
    #[command(flatten)]
    excerpt: ExcerptArgs,
    /// How instructions are spelled
    #[arg(long, default_value = "att")]
    syntax: Syntax,
    #[command(flatten)]
    orientation: OrientationArgs,
    #[command(flatten)]
    target: TargetArgs,
}

/// The command line `words` with a new `--from`: what goes before its value, and what after. One that `is_shared`
/// has only the compiler's public flags.
fn command_around_from(words: impl IntoIterator<Item = String>, is_shared: bool) -> [String; 2] {
    let (mut words, mut options) = (words.into_iter().skip(1), vec!["stacklens".to_owned()]);
    let (mut arguments, public) = (Vec::new(), |flags: &str| format!("--cflags={}", without_private_flags(flags)));
    while let Some(word) = words.next() {
        match &*word {
            "--" => arguments.extend([word].into_iter().chain(words.by_ref())),
            "--from" => _ = words.next(),
            _ if word.starts_with("--from=") => {}
            "--cflags" if is_shared => options.extend(words.next().map(|flags| public(&flags))),
            _ if is_shared && let Some(flags) = word.strip_prefix("--cflags=") => options.push(public(flags)),
            _ => options.push(word),
        }
    }
    let quoted = |word: &String| shlex::try_quote(word).map_or_else(|_| word.clone(), String::from);
    let before = options.iter().map(|word| quoted(word) + " ").chain(["--from ".to_owned()]).collect();
    [before, arguments.iter().map(|word| format!(" {}", quoted(word))).collect()]
}

impl TimelineArgs {
    /// Runs the program, with instructions unless `--detail` or a recording has less. A timeline that `is_shared`
    /// gives away no macro's value. It is left for the process's end to free, which is far quicker.
    pub fn timeline(&self, place: Place<'_>, is_shared: bool) -> Result<(&'static Timeline, PrivateFolders)> {
        let mut target =
            self.target.open(Needs { detail: self.excerpt.detail().max(Detail::Frames), place, ..Needs::default() })?;
        if self.target.detail.is_none() {
            target.subject.use_finest_detail();
        }
        let mut survey = Survey::new(target.about().detail, self.excerpt.from.clone(), self.excerpt.steps);
        let program = target.observe_and_keep(&mut survey)?.totals.program;
        let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
        let command = command_around_from(words, is_shared);
        let style = Style { syntax: self.syntax, orientation: self.orientation.orientation(), command };
        let mut builder = Builder::new(target.about(), survey.plan(program, target.log_end)?, style);
        target.observe(&mut builder)?;
        Ok((Box::leak(builder.finish().into()), target.private_folders()))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_keeps_all_but_its_own_from() {
        let words =
            "/bin/stacklens html a|b.c --from call:f -o f.html --from=3 -- --from 2".split(' ').map(String::from);
        let command = super::command_around_from(words, false).join("77");
        assert_eq!(command, "stacklens html 'a|b.c' -o f.html --from 77 -- --from 2");
    }
}
