//! Checks one submission, in a process of its own, and leaves its row in a file.

use crate::{
    cli::{
        build::NotBuilt,
        check::Checked,
        target::{Needs, TargetArgs},
    },
    report::{
        crash, findings,
        marks::{Mark, Standing},
    },
    run::{Detail, Event, Kind, Observer, Status, Stream},
    subject::Ending,
    view::{json, text::Look},
};
use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::{fs, io::Write, path::Path};

const MAX_OUTPUT: usize = 1 << 16;
const MAX_MEMORY: u64 = 4 << 30;
const MAX_FILE: u64 = 256 << 20;

/// The start of the program's standard output.
#[derive(Default)]
struct Output(Vec<u8>);

impl Observer for Output {
    fn event(&mut self, event: &Event<'_>) {
        if let Kind::Output { stream: Stream::Stdout, text } = event.kind {
            self.0.extend(text.bytes().take(MAX_OUTPUT - self.0.len()));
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

fn check(args: &TargetArgs, has_driver: bool) -> Result<Mark> {
    limit_resources(args)?;
    let mut target = args.open(Needs { detail: Detail::Frames, ..Needs::default() })?;
    target.subject.echo = None;
    let (checked, Output(output)) = Checked::of(&mut target, Output::default())?;
    let mut feedback = Vec::new();
    checked.write_text(&mut feedback, Look::default(), &target)?;
    let Checked { findings, crash, verdict, outcome, .. } = &checked;
    let result = match outcome.ending {
        Ending::Stopped => Standing::Timeout,
        Ending::Killed { .. } => Standing::Crash,
        _ if !verdict.passes => Standing::Fail,
        // Without a driver, nothing says what an exit code means.
        Ending::Exited(code) if code != 0 && has_driver => Standing::Wrong,
        _ => Standing::Pass,
    };
    let fault = || match (result, args.timeout, crash) {
        (Standing::Wrong, ..) => "the driver did not exit with 0".to_owned(),
        (Standing::Timeout, Some(limit), _) => {
            let function = crash.as_ref().and_then(|it| it.place.as_ref()).map(|it| format!(", in {}", it.function));
            format!("it was still running after {} s{}", limit.as_secs_f64(), function.unwrap_or_default())
        }
        (Standing::Crash, _, Some(crash)) => crash::headline(crash),
        _ => verdict.doubt.clone().unwrap_or_else(|| verdict.sentence.clone()),
    };
    if result == Standing::Wrong {
        writeln!(feedback, "But the answers are wrong: {}.", fault())?;
    }
    Ok(Mark {
        submission: String::new(),
        result,
        ending: checked.ending(),
        exit_code: if let Some(Status::Code(code)) = outcome.status { Some(code) } else { None },
        reason: (result != Standing::Pass).then(|| findings.first().map_or_else(fault, findings::headline)),
        findings: findings.iter().map(json::findings::finding).collect(),
        output: String::from_utf8_lossy(&output).into_owned(),
        feedback: String::from_utf8_lossy(&feedback).into_owned(),
    })
}

/// Checks the program of `args`, and writes its [`Mark`] to `path`.
pub fn run(args: &TargetArgs, has_driver: bool, path: &Path) -> Result<()> {
    let mark = check(args, has_driver).unwrap_or_else(|error| {
        let result = if error.is::<NotBuilt>() { Standing::NotBuilt } else { Standing::Error };
        Mark::unchecked(result, &format!("{error:#}"))
    });
    Ok(fs::write(path, serde_json::to_vec(&mark)?)?)
}
