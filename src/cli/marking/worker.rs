//! Checks one submission, in a process of its own, and leaves its row in a file.

use crate::{
    binary::Line,
    cli::{
        build::NotBuilt,
        check::Checked,
        target::{Needs, TargetArgs},
    },
    report::{
        findings,
        marks::{Mark, Standing},
    },
    run::{Detail, Event, Kind, Observer, Status, Stream},
    subject::Ending,
    view::{json, text::Look},
};
use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::{fs, path::Path};

const MAX_OUTPUT: usize = 1 << 16;
const MAX_MEMORY: u64 = 4 << 30;
const MAX_FILE: u64 = 256 << 20;

/// What a row tells of a run, beside its check.
#[derive(Default)]
struct Extras {
    /// The start of the program's standard output.
    output: Vec<u8>,
    /// Where a signal came that nothing handles.
    signalled_at: Option<Line>,
}

impl Observer for Extras {
    fn event(&mut self, event: &Event<'_>) {
        match event.kind {
            Kind::Output { stream: Stream::Stdout, text } => {
                self.output.extend(text.bytes().take(MAX_OUTPUT - self.output.len()));
            }
            Kind::Signal(signal) if signal.handler.is_none() => self.signalled_at = event.modules.line_at(signal.pc),
            _ => {}
        }
    }

    fn needs(&self) -> Option<Detail> {
        Some(Detail::Calls)
    }
}

/// Keeps this process, the compiler and the program from taking the memory or the disk that the others need.
fn limit_resources(args: &TargetArgs) -> Result<()> {
    // A sanitizer reserves terabytes, and uses few of them.
    let is_sanitized = args.toolchain.cflags.iter().any(|flags| flags.contains("-fsanitize"));
    let memory = if is_sanitized { u64::MAX } else { MAX_MEMORY };
    for (resource, most) in
        [(Resource::RLIMIT_DATA, memory), (Resource::RLIMIT_FSIZE, MAX_FILE), (Resource::RLIMIT_CORE, 0)]
    {
        let (soft, hard) = getrlimit(resource)?;
        setrlimit(resource, soft.min(most), hard)?;
    }
    Ok(())
}

fn check(args: &TargetArgs) -> Result<Mark> {
    limit_resources(args)?;
    let mut target = args.open(Needs { detail: Detail::Frames, ..Needs::default() })?;
    target.subject.echo = None;
    let (checked, Extras { output, signalled_at }) = Checked::of(&mut target, Extras::default())?;
    let mut feedback = Vec::new();
    checked.write_text(&mut feedback, Look::default(), &target)?;
    let Checked { findings, verdict, outcome, .. } = &checked;
    let result = match outcome.ending {
        Ending::Stopped => Standing::Timeout,
        Ending::Killed { .. } => Standing::Crash,
        _ if verdict.passes => Standing::Pass,
        _ => Standing::Fail,
    };
    let fault = || match (result, args.timeout, &verdict.doubt, &signalled_at) {
        (Standing::Timeout, Some(limit), ..) => format!("it was still running after {} s", limit.as_secs_f64()),
        (Standing::Crash, _, Some(doubt), Some(line)) => format!("{line}: {doubt}"),
        _ => verdict.doubt.clone().unwrap_or_else(|| verdict.sentence.clone()),
    };
    Ok(Mark {
        submission: String::new(),
        result,
        ending: checked.ending(),
        exit_code: if let Some(Status::Code(code)) = outcome.status { Some(code) } else { None },
        reason: (!verdict.passes).then(|| findings.first().map_or_else(fault, findings::headline)),
        findings: findings.iter().map(json::findings::finding).collect(),
        output: String::from_utf8_lossy(&output).into_owned(),
        feedback: String::from_utf8_lossy(&feedback).into_owned(),
    })
}

/// Checks the program of `args`, and writes its [`Mark`] to `path`.
pub fn run(args: &TargetArgs, path: &Path) -> Result<()> {
    let mark = check(args).unwrap_or_else(|error| {
        let result = if error.is::<NotBuilt>() { Standing::NotBuilt } else { Standing::Error };
        Mark::unchecked(result, &format!("{error:#}"))
    });
    Ok(fs::write(path, serde_json::to_vec(&mark)?)?)
}
