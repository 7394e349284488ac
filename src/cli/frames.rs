//! `frames`.

use super::{
    Exit,
    frozen::{self, FrozenArgs},
    handout::OrientationArgs,
    note,
    report::{Report, ReportArgs},
    target::{Needs, TargetArgs, private_folders},
};
use crate::{
    analysis::{
        landmarks::{Landmarks, Reason},
        layout::{Layouter, Selection},
        moment::Moment,
        scene::Scene,
    },
    frozen::Frozen,
    report::{
        log_end::LogEnd,
        sheet::{Handout, Orientation},
    },
    run::{About, Detail, Program},
    view::{
        captioned::Captioned,
        figure, json, markdown,
        privacy::PrivateFolders,
        text::{
            self,
            frames::{self, Drawing},
        },
    },
};
use anyhow::ensure;
use std::{io::Write, process::ExitCode};

/// How many frames stay readable as text, and in a figure.
const READABLE: usize = 16;
const DRAWABLE: usize = 8;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Svg,
    #[value(alias = "markdown")]
    Md,
}

/// Draw every byte of the stack at one moment
///
/// Each byte has a name or a reason, and each pointer says where it leads. The statics and the heap are drawn too.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stacklens frames sample:abacus --at return:computer --record
  stacklens frames sample:swap --blank --preface sample:swap --paper a4 -o worksheet.pdf")]
pub struct Frames {
    #[command(flatten)]
    report: ReportArgs<Format>,
    /// The moment: deepest, crash, a number at this --detail, event:4, call:fib, call:fib(1), return:fib(1)#5 or line:fib.c:4
    /// [default: the crash if there is one, else deepest]
    #[arg(long, value_name = "MOMENT", conflicts_with_all = ["core", "pid"])]
    at: Option<Moment>,
    /// Go on through libc, to what the kernel put on the stack
    #[arg(long)]
    all: bool,
    /// Fold the middle of a stack of more than N frames [default: 16 in text, 8 in a figure, else none]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Add each slot's bytes, canaries and leftovers included
    #[arg(long)]
    raw: bool,
    /// Give each element of an array and each member of a struct a row, up to N for each variable [default: 64]
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "64")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    elements: Option<u32>,
    /// Show every static and heap block, and all of each long value
    #[arg(long)]
    unfold: bool,

    /// Add the textbook's activation record to each frame
    #[arg(long, help_heading = "Handouts")]
    record: bool,
    #[command(flatten)]
    orientation: OrientationArgs,
    /// Leave the values blank, for a worksheet; its key is the same command without --blank
    #[arg(long, help_heading = "Handouts")]
    blank: bool,

    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    frozen: FrozenArgs,
}

/// A selection of `frames` frames, most of them the newest.
pub(super) fn selection(frames: usize) -> Selection {
    let oldest = frames.div_ceil(4);
    Selection { oldest, objects: true, ..Selection::newest((frames - oldest).max(1)) }
}

impl Frames {
    pub fn run(self) -> Exit {
        let Handout { record, orientation, blank, .. } = self.handout();
        ensure!(
            self.report.format() != Format::Json || !(record || orientation != Orientation::default() || blank),
            "--record, --grow, --boundary and --blank do not change JSON; leave them out, or use --format text or svg"
        );
        let report = self.report.open()?;
        if let Some(frozen) = self.frozen.open(&self.target, self.report.place(), true)? {
            return self.draw_frozen(report, frozen);
        }
        let detail = if self.at.as_ref().is_some_and(Moment::needs_lines) { Detail::Lines } else { Detail::Frames };
        let place = self.report.place();
        let mut target = self.target.open(Needs { detail, place, ..Needs::default() })?;
        let ((scene, program), reason) = match &self.at {
            Some(moment) if !moment.needs_hindsight() => (target.visit(moment.clone())?, None),
            at => {
                let mut landmarks = Landmarks::new(Detail::Calls);
                let program = target.observe_and_keep(&mut landmarks)?.totals.program;
                ensure!(
                    *at != Some(Moment::Deepest) || !landmarks.is_deepest_unlogged(),
                    "the deepest point came after the write log had ended, so it cannot be drawn; leave out --at"
                );
                let (found, reason) = match at {
                    Some(moment) => (landmarks.find(moment)?, None),
                    None => landmarks.default_moment().map(|(found, reason)| (found, Some(reason)))?,
                };
                (target.scene_of(found, program)?, reason)
            }
        };
        self.draw(report, (target.about(), target.log_end), &[scene], reason, &program, || target.private_folders())
    }

    fn handout(&self) -> Handout {
        let Self { record, blank, all, .. } = *self;
        Handout {
            record,
            orientation: self.orientation.orientation(),
            blank,
            all,
            changes: !blank,
            unfolded: self.unfold,
        }
    }

    /// A thread that crashed comes first. JSON and a figure hold one thread.
    fn draw_frozen(&self, report: Report, mut frozen: Frozen) -> Exit {
        frozen.threads.sort_by_key(|thread| thread.signal.is_none());
        if self.report.format() != Format::Text && frozen.threads.len() > 1 {
            note(&format!(
                "this is thread {} of {}; --thread gives another",
                frozen.threads[0].number,
                frozen.threads.len()
            ));
            frozen.threads.truncate(1);
        }
        let scenes: Vec<_> = frozen.threads.iter().map(Scene::from).collect();
        self.draw(report, (&frozen.about, None), &scenes, None, &Program::default(), || {
            private_folders(frozen::files(&frozen))
        })
    }

    fn draw(
        &self,
        mut report: Report,
        (about, log_end): (&About, Option<LogEnd>),
        scenes: &[Scene],
        reason: Option<Reason>,
        program: &Program,
        folders: impl Fn() -> PrivateFolders,
    ) -> Exit {
        let format = self.report.format();
        let usual = match format {
            Format::Text | Format::Md => READABLE,
            Format::Svg => DRAWABLE,
            Format::Json => usize::MAX,
        };
        let limit = self.limit.map_or(usual, |limit| limit as usize);
        let layouter = Layouter::default();
        let written = scenes.iter().enumerate().try_for_each(|(index, scene)| {
            let selection = Selection {
                all: self.all,
                raw: self.raw,
                unfolded: self.unfold,
                // Threads share them, so they are drawn once.
                objects: index == 0,
                elements: self.elements.unwrap_or(0) as usize,
                ..selection(limit)
            };
            if format == Format::Json {
                return json::frames::write(
                    &mut report,
                    scene,
                    &layouter.frame_list(scene, program, selection),
                    log_end,
                );
            }
            let (layout, look, handout) = (layouter.layout(scene, program, selection), report.look, self.handout());
            if format != Format::Text {
                let frames = Captioned::new((about, log_end), (scene, reason), &layout, handout, &folders());
                return match format {
                    Format::Svg => report.draw(figure::frames::figure(&frames)),
                    _ => markdown::write_frames(&mut report, &frames),
                };
            }
            let drawing = Drawing::new(&layout, look, handout);
            let (title, caption) = (
                text::heading(about, drawing.sheet.addresses, look),
                frames::caption(scene, about, reason, handout, look),
            );
            writeln!(report, "{}{title}\n{caption}\n", if index > 0 { "\n" } else { "" })?;
            drawing.write(&mut report)?;
            text::write_log_end(&mut report, look, log_end)
        });
        report.finish(written)?;
        Ok(ExitCode::SUCCESS)
    }
}
