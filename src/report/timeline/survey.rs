//! The first pass: what only the whole run tells.

use super::{
    Channel,
    plan::{Mark, Plan, Window, Windows},
};
use crate::{
    analysis::{
        findings::Inspector,
        landmarks::{self, Landmarks},
        laws::{Checker, Reason},
        moment::{Matcher, Moment, NeverCame},
    },
    binary::{Line, Modules, RuntimeAddr},
    report::{damage, findings::Account, laws, log_end::LogEnd, words::sentence},
    run::{Access, Detail, Event, Kind, Observer, Program, Status, Stream},
};
use rustc_hash::FxHashMap;
use std::{collections::VecDeque, ops::Range};

/// So many events are kept before the crash, the end and each of the first mistakes.
const LEAD: u64 = 2000;
const FIRST_MISTAKES: usize = 10;
/// Other landmarks get so many on either side.
const SHORT_LEAD: u64 = 100;
/// Of more output than twice this, the middle is left out.
const OUTPUT_BYTES: usize = 512 << 10;

/// The start of what the program has written and read, and its end.
#[derive(Default)]
struct Transcript {
    first: Vec<(u64, Channel, String)>,
    last: VecDeque<(u64, Channel, String)>,
    /// How many bytes each has.
    bytes: [usize; 2],
    is_cut: bool,
}

impl Transcript {
    fn add(&mut self, seq: u64, channel: Channel, text: &str) {
        let room = if self.last.is_empty() { OUTPUT_BYTES - self.bytes[0] } else { 0 };
        let (early, late) = text.split_at(text.floor_char_boundary(room));
        let cut = late.ceil_char_boundary(late.len().saturating_sub(OUTPUT_BYTES));
        self.first.extend((!early.is_empty()).then(|| (seq, channel, early.to_owned())));
        self.last.extend((!late.is_empty()).then(|| (seq, channel, late[cut..].to_owned())));
        self.bytes = [self.bytes[0] + early.len(), self.bytes[1] + late.len() - cut];
        self.is_cut |= cut > 0;
        while self.bytes[1] > OUTPUT_BYTES
            && let Some((.., dropped)) = self.last.pop_front()
        {
            (self.bytes[1], self.is_cut) = (self.bytes[1] - dropped.len(), true);
        }
    }

    fn finish(self) -> Vec<(u64, Channel, String)> {
        let sign = self.last.front().filter(|_| self.is_cut).map(|it| (it.0, Channel::Stdout, "\n⋯\n".to_owned()));
        self.first.into_iter().chain(sign).chain(self.last).collect()
    }
}

/// An [`Observer`] that makes a [`Plan`]. The run must have at least [`Detail::Frames`].
pub struct Survey {
    detail: Detail,
    steps: Option<u64>,
    /// What watches for `--from`, and the number of its event once that has come.
    from: Option<(Matcher, Option<u64>)>,
    landmarks: Landmarks,
    checks: (Checker, Inspector),
    /// The greatest depth whose memory is known, and the number of the first call that reached it.
    deepest: (usize, u64),
    /// The numbers of the last event whose memory is known, and of the last of all.
    last: [u64; 2],
    exit: Option<(u64, u32, Status)>,
    transcript: Transcript,
    first_runs: FxHashMap<RuntimeAddr, Option<(Line, u64)>>,
}

impl Survey {
    /// For a timeline of `steps` from a moment on.
    pub fn new(detail: Detail, from: Option<Moment>, steps: Option<u64>) -> Self {
        let (checks, deepest, last, exit, transcript, first_runs) = Default::default();
        let (from, landmarks) = (from.map(|moment| (Matcher::new(moment), None)), Landmarks::new(detail));
        Self { detail, steps, from, landmarks, checks, deepest, last, exit, transcript, first_runs }
    }

    fn marks((checker, inspector): (Checker, Inspector)) -> Vec<Mark> {
        let mistake = |seq, thread, text| Mark { seq, thread, is_mistake: true, text };
        let findings = inspector.finish();
        let first_mistake = findings.first().map(|finding| finding.seq);
        let findings = findings.into_iter().map(|finding| {
            let Account { message, cure, .. } = Account::of(&finding);
            mistake(finding.seq, finding.thread, format!("{message}. {cure}"))
        });
        let incidents = checker.damage.incidents.iter().map(|it| Mark {
            // Damage that a finding has led to is no second mistake.
            is_mistake: first_mistake.is_none_or(|seq| it.found_at.seq < seq),
            ..mistake(it.found_at.seq, it.thread, damage::summary(it))
        });
        // Damage has an account of its own, and a crash a step. Beside a mistake, a departure would only distract.
        let departures = checker.results.departures.iter().filter(|_| first_mistake.is_none());
        let departures = departures.filter(|it| !matches!(it.reason, Reason::Overwritten | Reason::Killed));
        let departures = departures.map(|it| Mark {
            seq: it.seq,
            thread: it.thread,
            is_mistake: it.reason.is_failure(),
            text: laws::summary(it),
        });
        let mut marks: Vec<_> = findings.chain(incidents).chain(departures).collect();
        marks.sort_by_key(|mark| mark.seq);
        marks
    }

    /// After the run, whose routines are `program`. It fails if the timeline would never begin.
    pub fn plan(self, program: Program, log_end: Option<LogEnd>) -> Result<Plan, NeverCame> {
        let ([last_known, events], (_, deepest)) = (self.last, self.deepest);
        if deepest == 0 {
            let instead = log_end.map_or("no traced function was called".to_owned(), LogEnd::clause);
            return Err(NeverCame { moment: Moment::Deepest, instead });
        }
        let ending = self.landmarks.default_moment();
        let ending = match ending? {
            (found, landmarks::Reason::Crash) => found.scene.map(|scene| (scene, true)),
            (found, landmarks::Reason::Stopped) => found.scene.map(|scene| (scene, false)),
            _ => None,
        };
        let crash = ending.as_ref().filter(|(_, is_crash)| *is_crash).map(|(scene, _)| scene.seq);
        let opens_at_crash = self.from.as_ref().is_none_or(|(matcher, _)| *matcher.moment() == Moment::Crash);
        let from = self.from.map(|(matcher, came)| match matcher.moment() {
            Moment::Deepest => Ok(deepest),
            Moment::Crash => crash.ok_or_else(landmarks::no_crash),
            _ => came.ok_or_else(|| matcher.never_came()),
        });
        let from = from.transpose()?;

        let marks = Self::marks(self.checks);
        let around = |seq: u64, lead: u64| {
            let [lead, rest] = [lead, SHORT_LEAD].map(|events| events.min(self.steps.unwrap_or(u64::MAX)));
            seq.saturating_sub(lead)..seq + rest + 1
        };
        let (mistakes, notes): (Vec<_>, Vec<_>) = marks.iter().partition(|mark| mark.is_mistake);
        let lead_of = |index| if index < FIRST_MISTAKES { LEAD } else { SHORT_LEAD };
        let mut kept: Vec<_> =
            mistakes.iter().enumerate().map(|(index, mark)| around(mark.seq, lead_of(index))).collect();
        kept.push(around(deepest, SHORT_LEAD));
        kept.extend(ending.iter().map(|(scene, _)| around(scene.seq, LEAD)));
        kept.push(around(last_known, LEAD).start..u64::MAX);
        let notes = notes.iter().map(|mark| Window { events: around(mark.seq, SHORT_LEAD), is_note: true });
        let kept = notes.chain(kept.into_iter().map(|events| Window { events, is_note: false })).collect();

        let cut = format!("the middle of the output is left out, all but {} KB at each end", OUTPUT_BYTES >> 10);
        let notices = self.transcript.is_cut.then(|| sentence(&cut)).into_iter().collect();
        Ok(Plan {
            windows: Windows::new(from.unwrap_or(0), self.steps, self.detail, kept),
            start: from,
            opens_at_crash,
            exit: self.exit,
            output: self.transcript.finish(),
            first_runs: self.first_runs.into_values().flatten().collect(),
            ending,
            program,
            events,
            marks,
            notices,
            log_end,
        })
    }

    #[inline(never)]
    fn note(&mut self, event: &Event<'_>) {
        self.landmarks.event(event);
        match event.kind {
            Kind::Call if event.stack.depth() > self.deepest.0 && event.machine.is_some() => {
                self.deepest = (event.stack.depth(), event.seq)
            }
            Kind::Output { stream: Stream::Stdout, text } => self.transcript.add(event.seq, Channel::Stdout, text),
            Kind::Output { stream: Stream::Stderr, text } => self.transcript.add(event.seq, Channel::Stderr, text),
            Kind::Input(bytes) => self.transcript.add(event.seq + 1, Channel::Stdin, &String::from_utf8_lossy(bytes)),
            Kind::Exit(status) if event.process == 1 => self.exit = Some((event.seq, event.thread, status)),
            _ => {}
        }
    }
}

impl Observer for Survey {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        self.checks.event(event);
        if let Some((matcher, came @ None)) = &mut self.from {
            *came = matcher.is_now(event).then_some(event.seq);
        }
        match event.kind {
            Kind::Instruction { .. } => {}
            Kind::Line { pc, .. } => {
                self.first_runs.entry(pc).or_insert_with(|| Some((event.modules.line_at(pc)?, event.seq)));
            }
            _ => self.note(event),
        }
        let is_known = event.machine.is_some() && !matches!(event.kind, Kind::Signal(_) | Kind::ThreadEnd(_));
        // An event without a number has that of the last in any thread, which `--thread` may have hidden.
        if event.kind.is_numbered() {
            self.last = [if is_known { event.seq } else { self.last[0] }, event.seq];
        }
    }

    fn wants_stores(&self) -> bool {
        self.checks.wants_stores()
    }

    fn watches(&mut self, modules: &Modules, pc: RuntimeAddr) -> bool {
        self.checks.watches(modules, pc)
    }

    fn watched(&mut self, event: &Event<'_>) {
        self.checks.watched(event);
    }

    fn checks_accesses(&self) -> bool {
        self.checks.checks_accesses()
    }

    fn accessed(&mut self, event: &Event<'_>, access: &Access) -> Range<u64> {
        self.checks.accessed(event, access)
    }
}

#[cfg(test)]
mod tests {
    use super::{Channel, OUTPUT_BYTES, Transcript};

    #[test]
    fn long_output_keeps_both_its_ends() {
        for (writes, length) in [(10, 9), (3, OUTPUT_BYTES), (200_000, 3), (1, 3 * OUTPUT_BYTES)] {
            let (mut transcript, mut all) = (Transcript::default(), String::new());
            for seq in 0..writes {
                let text = format!("{seq}{}", "é".repeat(length));
                transcript.add(seq, Channel::Stdout, &text);
                all += &text;
            }
            let kept: String = transcript.finish().into_iter().map(|(.., text)| text).collect();
            let (start, end) = kept.split_once("\n⋯\n").unwrap_or((&kept, &kept));
            assert!(all.starts_with(start) && all.ends_with(end) && !end.is_empty());
            assert_eq!(kept == all, all.len() <= 2 * OUTPUT_BYTES);
            assert!(start.len() + end.len() <= 2 * OUTPUT_BYTES);
        }
    }
}
