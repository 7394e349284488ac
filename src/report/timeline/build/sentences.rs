//! One plain sentence for each step, about what the thread has just done. What differs from one run of the same code
//! to the next goes in the holes of a phrase.

use super::{
    draft::{Draft, Now, PART},
    instructions::{Pending, Said},
    memory::Memory,
    nodes::Nodes,
};
use crate::{
    analysis::{
        crash::{Crash, CrashCause},
        label,
        objects::Thrown,
        per_activation::PerActivation,
        scene::Phase,
        steps::{Changes, Watch},
    },
    binary::RuntimeAddr,
    report::{crash, events, exceptions, timeline::Id, words::listed},
    run::{Cause, Event, Kind, Origin, Status, Stream, signal_name},
};
use rustc_hash::FxHashMap;

const MAX_CHANGES: usize = 3;
/// So much of what a line prints is kept for its sentence.
const MAX_PRINTED: usize = 200;

/// The line that an activation is at, and what that has done so far.
#[derive(Default)]
struct Running {
    line: Option<u32>,
    changes: Changes,
    printed: String,
}

/// Remembers what each thread did last.
#[derive(Default)]
pub(super) struct Sentences {
    watch: Watch,
    running: PerActivation<Running>,
    pending: FxHashMap<u32, Pending>,
    said: Said,
}

fn quoted(output: &str) -> String {
    format!("“{}”", label::cut(output.trim_end().replace('\n', " ↵ ")))
}

pub(super) fn output(draft: &mut Draft, stream: Stream, text: &str) -> Id {
    let text = draft.text(&quoted(text));
    draft.say(&format!("The program wrote {PART} to {}.", events::stream(stream)), &[text])
}

pub(super) fn unwind(draft: &mut Draft, label: Id, cause: Cause) -> Id {
    draft.say(
        &format!("{PART} ended without returning ({}); its frame is drawn as it was last seen.", cause.name()),
        &[label],
    )
}

pub(super) fn exit(status: Status) -> String {
    match status {
        Status::Code(code) => format!("The process exited with status {code}."),
        other => format!("The process was {}.", events::status(other)),
    }
}

impl Running {
    /// What the line has done, as a phrase that follows its number. Its texts are added to `parts`.
    fn deeds(self, draft: &mut Draft, now: Now<'_>, parts: &mut Vec<Id>) -> Option<String> {
        let Changes { stored, freed } = self.changes;
        let mut deeds = Vec::new();
        for change in stored.iter().take(MAX_CHANGES) {
            parts.extend([draft.text(&change.name), draft.text(&now.wording.brief(&change.after))]);
            deeds.push(["set ", PART, " to ", PART].concat());
        }
        deeds.extend((stored.len() > MAX_CHANGES).then(|| format!("changed {} more", stored.len() - MAX_CHANGES)));
        let others = [
            ("freed ", listed(freed)),
            ("printed ", if self.printed.is_empty() { self.printed } else { quoted(&self.printed) }),
        ];
        for (deed, text) in others.into_iter().filter(|(_, text)| !text.is_empty()) {
            parts.push(draft.text(&text));
            deeds.push([deed, PART].concat());
        }
        (!deeds.is_empty()).then(|| listed(deeds))
    }
}

/// Who gets the credit for what has happened since line `number` began. An optimiser mixes the work of several lines.
fn doer(now: Now<'_>, number: u32) -> String {
    let is_optimised = now.scene.stack.top().is_some_and(|top| now.program[top.routine].is_optimised());
    if is_optimised { format!("Since line {number} began, the optimised code") } else { format!("Line {number}") }
}

impl Sentences {
    /// Credits what has been stored and printed to the line that did it. Show it each call, return and output.
    pub fn note(&mut self, event: &Event<'_>) {
        let changes = self.watch.stores(event);
        let is_call = matches!(event.kind, Kind::Call);
        let Some(running) = self.running.of(event).iter_mut().nth_back(is_call.into()) else { return };
        running
            .changes
            .stored
            .extend(changes.stored.into_iter().take(MAX_PRINTED.saturating_sub(running.changes.stored.len())));
        running
            .changes
            .freed
            .extend(changes.freed.into_iter().take(MAX_CHANGES.saturating_sub(running.changes.freed.len())));
        if let Kind::Output { text, .. } = event.kind {
            running.printed.extend(text.chars().take(MAX_PRINTED.saturating_sub(running.printed.len())));
        }
    }

    /// The thread will not go straight on from its last instruction.
    pub fn interrupt(&mut self, thread: u32) {
        self.pending.remove(&thread);
    }

    /// The top activation, labelled `top`, is about to run line `number`.
    pub fn line(&mut self, draft: &mut Draft, now: Now<'_>, event: &Event<'_>, top: Id, number: u32) -> Id {
        let changes = self.watch.changes(event);
        let next = Running { line: Some(number), ..Running::default() };
        let mut done = self.running.of(event).last_mut().map(|it| std::mem::replace(it, next)).unwrap_or_default();
        let Some(last) = done.line else { return draft.say(&format!("{PART} is about to run line {number}."), &[top]) };
        done.changes.stored.extend(changes.stored);
        done.changes.freed.extend(changes.freed);
        let mut parts = Vec::new();
        let phrase = match done.deeds(draft, now, &mut parts) {
            Some(deeds) => format!("{} {deeds}; line {number} is next.", doer(now, last)),
            None => format!("Line {last} ran, and line {number} is next."),
        };
        draft.say(&phrase, &parts)
    }

    /// The thread is about to run the instruction at `pc`.
    pub fn instruction(&mut self, draft: &mut Draft, now: Now<'_>, memory: &Memory, pc: RuntimeAddr) -> Option<Id> {
        let (listing, index) = draft.places.listings.at(&now.scene.machine.modules, pc)?;
        let next = Pending::new(now, listing, index);
        let deed = self.pending.get(&now.scene.thread).and_then(|done| done.deed(draft, now, memory, &mut self.said));
        let sentence = deed.unwrap_or_else(|| next.about_to_run(draft));
        self.pending.insert(now.scene.thread, next);
        Some(sentence)
    }

    /// The top activation returns. What its last line has done comes first.
    pub fn returning(&mut self, draft: &mut Draft, now: Now<'_>, event: &Event<'_>, nodes: &Nodes) -> Id {
        let done = self.running.of(event).last_mut().map(std::mem::take).unwrap_or_default();
        let (mut parts, line) = (Vec::new(), done.line);
        let deeds =
            line.and_then(|line| Some(format!("{} {}. ", doer(now, line), done.deeds(draft, now, &mut parts)?)));
        let Labels { top, caller, is_from_library } = Labels::of(draft, now, nodes);
        let result = now.scene.result.as_ref().filter(|result| result.is_known());
        let register = event.routine().and_then(|routine| routine.result_register()).filter(|_| result.is_some());
        let what = result.map_or(String::new(), |_| format!(" {PART}"))
            + &register.map_or(String::new(), |it| format!(" in {it}"));
        parts.extend([top].into_iter().chain(result.map(|result| draft.text(&now.wording.brief(result)))));
        let is_tail_call = now.scene.stack.top().is_some_and(|top| top.origin == Origin::TailCall);
        let caller = caller.filter(|_| is_tail_call || !is_from_library);
        let rest = match caller {
            Some(_) if is_tail_call => format!(", for {PART} too."),
            Some(_) => format!(" to {PART}, and gives up its frame."),
            None => " to library code, and gives up its frame.".to_owned(),
        };
        parts.extend(caller);
        draft.say(&format!("{}{PART} returns{what}{rest}", deeds.unwrap_or_default()), &parts)
    }
}

/// The texts that name the two newest activations.
struct Labels {
    top: Id,
    caller: Option<Id>,
    /// Untraced code lies between them.
    is_from_library: bool,
}

impl Labels {
    fn of(draft: &mut Draft, now: Now<'_>, nodes: &Nodes) -> Self {
        let (stack, modules) = (&now.scene.stack, &now.scene.machine.modules);
        let mut label =
            |depth: usize| Some(nodes.label(draft, now, &stack.frames().get(depth.checked_sub(1)?)?, depth));
        let (top, caller) = (label(stack.depth()), label(stack.depth().saturating_sub(1)));
        let is_from_library = stack.top().and_then(|top| modules.function_at(top.call_site())).is_none();
        Self { top: top.unwrap_or_else(|| draft.text("untraced code")), caller, is_from_library }
    }
}

/// The top activation has been called. `frame` sums up its frame, if that has been built.
pub(super) fn called(draft: &mut Draft, now: Now<'_>, nodes: &Nodes, frame: Option<Id>) -> Id {
    let Labels { top, caller, is_from_library } = Labels::of(draft, now, nodes);
    match (now.scene.stack.top().map(|top| top.origin), caller) {
        (Some(Origin::TailCall), Some(caller)) => draft.say(
            &[PART, " jumped to ", PART, ": a tail call, which pushes no return address."].concat(),
            &[caller, top],
        ),
        (Some(Origin::Signal(number)), _) => {
            draft.say(&format!("The kernel started {PART} to handle {}.", signal_name(number.into())), &[top])
        }
        _ => {
            let caller = caller.filter(|_| !is_from_library);
            let size = if frame.is_some() { [", whose frame now takes ", PART].concat() } else { String::new() };
            let phrase = [if caller.is_some() { PART } else { "Library code" }, " called ", PART, &size, "."].concat();
            draft.say(&phrase, &Vec::from_iter(caller.into_iter().chain([top]).chain(frame)))
        }
    }
}

/// The top activation throws or catches.
pub(super) fn exception(draft: &mut Draft, now: Now<'_>, nodes: &Nodes, thrown: &Thrown) -> Id {
    let (top, what) = (Labels::of(draft, now, nodes).top, draft.text(&exceptions::subject(thrown, now.wording)));
    let place = thrown.line.as_ref().map(|line| format!(" at line {}", line.number)).unwrap_or_default();
    let phrase = match thrown {
        Thrown { is_caught: true, .. } => format!("{PART} catches {PART}{place}."),
        Thrown { is_from_library: true, .. } => format!("A library function that {PART} has called throws {PART}."),
        Thrown { is_rethrown: true, .. } => format!("{PART} throws {PART} again{place}."),
        _ => format!("{PART} throws {PART}{place}."),
    };
    draft.say(&phrase, &[top, what])
}

/// A signal has come, or the program has been ended. `complaint` is what it has just written to stderr.
pub(super) fn stopped(draft: &mut Draft, now: Now<'_>, nodes: &Nodes, complaint: Option<&str>) -> Id {
    let top = Labels::of(draft, now, nodes).top;
    let top = &draft.timeline.texts[top as usize];
    let sentence = match &now.scene.phase {
        Phase::Interrupted(signal) if !signal.is_crash() => {
            format!("{} interrupted {top}.", signal_name(signal.number))
        }
        Phase::Interrupted(signal) => {
            let found = Crash::of(now.scene, now.program);
            let complaint = complaint.filter(|_| matches!(found.cause, CrashCause::Aborted(_)));
            let quoted = complaint.map(|text| format!(": “{text}”")).unwrap_or_default();
            format!("{}: {}{quoted}.", signal_name(signal.number), crash::clause(&found, top))
        }
        Phase::Ended(Cause::Stopped) | Phase::Frozen => format!("stacklens stopped the program here, in {top}."),
        _ => format!("The program was killed here, in {top}."),
    };
    draft.say_once(&sentence)
}
