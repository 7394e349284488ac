//! Moments, as `--at` and `--from` name them.

use super::{label, objects::Locator};
use crate::{
    binary::{Function, Image, RuntimeAddr},
    run::{Event, Kind, RoutineId},
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{fmt, rc::Rc, str::FromStr};

/// One instant of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The first call that makes a stack as deep as any gets.
    Deepest,
    /// The fault or the signal that ended the program.
    Crash,
    /// The event with this number, at the run's detail.
    Event(u64),
    /// The event that has this number at `--detail calls`, whatever the run's detail.
    Plain(u64),
    /// The end of this thread, which has no number.
    End(u32),
    /// The nth event of some kind.
    Nth(Pattern, u64),
}

/// A kind of event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// Of a function, perhaps with its arguments as labels spell them.
    Call(String),
    /// The return of such a call.
    Return(String),
    /// `file` is the end of a path, or empty for any file.
    Line {
        /// The file's name, or the end of its path.
        file: String,
        /// The line, from 1.
        number: u32,
    },
}

/// The text is no moment.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("a moment is deepest, crash, an event number, event:4, call:fib, call:fib(1), return:fib(1)#5 or line:fib.c:4")]
pub struct NotAMoment;

impl FromStr for Moment {
    type Err = NotAMoment;

    fn from_str(text: &str) -> Result<Self, NotAMoment> {
        let Some((kind, rest)) = text.split_once(':') else {
            return match text {
                "deepest" => Ok(Self::Deepest),
                "crash" => Ok(Self::Crash),
                number => positive(number).map(Self::Event),
            };
        };
        if kind == "event" {
            return positive(rest).map(Self::Plain);
        }
        let (rest, nth) =
            split_count(rest).map_or(Ok((rest, 1)), |(rest, nth)| positive(nth).map(|nth| (rest, nth)))?;
        let callee = || (!rest.is_empty() && split_count(rest).is_none()).then(|| rest.to_owned()).ok_or(NotAMoment);
        let pattern = match kind {
            "call" => Pattern::Call(callee()?),
            "return" => Pattern::Return(callee()?),
            "line" => {
                let (file, number) = rest.rsplit_once(':').unwrap_or(("", rest));
                Pattern::Line { file: file.to_owned(), number: positive(number)?.try_into().map_err(|_| NotAMoment)? }
            }
            _ => return Err(NotAMoment),
        };
        Ok(Self::Nth(pattern, nth))
    }
}

/// A number from 1 on, perhaps with its digits grouped as reports show it: `11,916`.
fn positive(text: &str) -> Result<u64, NotAMoment> {
    let is_well_grouped = !text.starts_with(',') && text.split(',').skip(1).all(|group| group.len() == 3);
    text.replace(',', "").parse().ok().filter(|&number| number > 0 && is_well_grouped).ok_or(NotAMoment)
}

/// What stands before and after the `#` of `fib(1)#5`.
fn split_count(text: &str) -> Option<(&str, &str)> {
    text.rsplit_once('#').filter(|(_, nth)| nth.bytes().all(|byte| byte.is_ascii_digit() || byte == b','))
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deepest => write!(f, "deepest"),
            Self::Crash => write!(f, "crash"),
            Self::Event(number) => write!(f, "{number}"),
            Self::Plain(number) => write!(f, "event:{number}"),
            Self::End(thread) => write!(f, "at the end of thread {thread}"),
            Self::Nth(pattern, 1) => write!(f, "{pattern}"),
            Self::Nth(pattern, nth) => write!(f, "{pattern}#{nth}"),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(callee) => write!(f, "call:{callee}"),
            Self::Return(callee) => write!(f, "return:{callee}"),
            Self::Line { file, number } if file.is_empty() => write!(f, "line:{number}"),
            Self::Line { file, number } => write!(f, "line:{file}:{number}"),
        }
    }
}

impl Moment {
    /// Whether only a run at `--detail lines` has it.
    pub fn needs_lines(&self) -> bool {
        matches!(self, Self::Nth(Pattern::Line { .. }, _))
    }

    /// Whether it is known only once the run is over, and so takes a second pass.
    pub fn needs_hindsight(&self) -> bool {
        matches!(self, Self::Deepest | Self::Crash)
    }
}

/// Watches for a moment that can be recognised as it comes, and notes what came instead.
pub struct Matcher {
    moment: Moment,
    matches: u64,
    last_seq: u64,
    /// The first few different things that were of the right kind.
    others: Vec<String>,
    /// They are calls of the function that was asked for.
    near_misses: bool,
    lines_seen: FxHashSet<u32>,
    /// For each address of a line with the right number, whether it is in the right file.
    in_file: FxHashMap<RuntimeAddr, bool>,
    /// The functions that have been called, until one has matched. The one that is wanted may be inlined into them.
    called: FxHashMap<RoutineId, (Rc<Image>, Rc<Function>)>,
}

const MAX_OTHERS: usize = 12;

impl Matcher {
    /// A matcher that has seen nothing.
    pub fn new(moment: Moment) -> Self {
        Self {
            moment,
            matches: 0,
            last_seq: 0,
            others: Vec::new(),
            near_misses: false,
            lines_seen: FxHashSet::default(),
            in_file: FxHashMap::default(),
            called: FxHashMap::default(),
        }
    }

    /// What it watches for.
    pub fn moment(&self) -> &Moment {
        &self.moment
    }

    /// Whether `event` is the moment. Show it every event, in order.
    #[inline(always)]
    pub fn is_now(&mut self, event: &Event<'_>) -> bool {
        self.last_seq = if let Moment::Plain(_) = self.moment { event.plain_seq } else { event.seq };
        match (&self.moment, event.kind) {
            (Moment::Event(number), kind) => self.last_seq == *number && kind.is_numbered(),
            (Moment::Plain(number), kind) => self.last_seq == *number && kind.is_numbered() && !kind.is_step(),
            (Moment::End(thread), Kind::ThreadEnd(_)) => event.thread == *thread,
            (Moment::Nth(Pattern::Call(_), _), Kind::Call) | (Moment::Nth(Pattern::Return(_), _), Kind::Return(_)) => {
                self.is_nth(event)
            }
            (Moment::Nth(Pattern::Line { number, .. }, _), Kind::Line { number: line, .. }) => {
                let is_news = self.matches == 0 && self.others.len() < MAX_OTHERS && self.lines_seen.insert(line);
                (line == *number || is_news) && self.is_nth(event)
            }
            _ => false,
        }
    }

    fn is_nth(&mut self, event: &Event<'_>) -> bool {
        let (pattern, nth) = match &self.moment {
            Moment::Nth(pattern, nth) if self.matches < *nth => (pattern, *nth),
            _ => return false,
        };
        let (matches, other) = match (pattern, event.kind, event.routine()) {
            (Pattern::Call(text), Kind::Call, Some(routine))
            | (Pattern::Return(text), Kind::Return(_), Some(routine)) => {
                if let Some((top, code)) = event.stack.top().zip(routine.code.as_ref()).filter(|_| self.matches == 0) {
                    self.called.entry(top.routine).or_insert_with(|| code.clone());
                }
                let names = routine.code.iter().flat_map(|(_, function)| function.names()).chain([&*routine.name]);
                let mut rests = names.filter_map(|name| text.strip_prefix(name));
                match rests.find(|rest| rest.is_empty() || rest.starts_with('(')) {
                    Some("") => (true, None),
                    Some(wanted) => {
                        let arguments = Locator::of(event).top_arguments();
                        if !std::mem::replace(&mut self.near_misses, true) {
                            self.others.clear();
                        }
                        let has_room = self.others.len() < MAX_OTHERS;
                        (
                            label::spells(wanted, &arguments),
                            has_room.then(|| label::with_arguments(routine, &arguments)),
                        )
                    }
                    _ => (false, (!self.near_misses && self.others.len() < MAX_OTHERS).then(|| routine.name.clone())),
                }
            }
            (Pattern::Line { file, number }, Kind::Line { pc, number: now }, _) => {
                let line = || event.modules.line_at(pc);
                let is_in_file = || line().is_some_and(|line| std::path::Path::new(&*line.file).ends_with(file));
                let matches = now == *number && *self.in_file.entry(pc).or_insert_with(is_in_file);
                (matches, (!matches && self.matches == 0).then(line).flatten().map(|line| line.to_string()))
            }
            _ => return false,
        };
        self.others.extend(other.filter(|other| self.others.len() < MAX_OTHERS && !self.others.contains(other)));
        self.matches += u64::from(matches);
        matches && self.matches == nth
    }

    /// Says so if the function that `text` names is inlined into one that has been called.
    fn inlining(&self, text: &str) -> Option<String> {
        let name = text.split('(').next()?;
        let has_it = |(image, function): &&(Rc<Image>, Rc<Function>)| {
            function.body(image).inlined.iter().any(|it| it.name == name)
        };
        let host = self.called.values().filter(has_it).map(|(_, function)| &function.name).min()?;
        Some(format!("it was inlined into {host}; name one of its lines instead, or build with -fno-inline"))
    }

    /// What happened instead, for a moment that never came.
    pub fn never_came(&self) -> NeverCame {
        let more = if self.others.len() == MAX_OTHERS { ", …" } else { "" };
        let instead = match &self.moment {
            Moment::Nth(pattern, _) if self.matches > 0 => format!("the last was {pattern}#{}", self.matches),
            Moment::Nth(Pattern::Call(text) | Pattern::Return(text), _) if let Some(inlined) = self.inlining(text) => {
                inlined
            }
            Moment::Nth(..) if !self.others.is_empty() => format!("the run had {}{more}", self.others.join(", ")),
            _ => format!("the run had {} events, which `stacklens trace` lists", self.last_seq),
        };
        NeverCame { moment: self.moment.clone(), instead }
    }
}

/// The run had no such moment.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the moment {moment} never came: {instead}")]
pub struct NeverCame {
    /// What was asked for.
    pub moment: Moment,
    /// What the run had instead, in words.
    pub instead: String,
}

#[cfg(test)]
mod tests {
    use super::Moment;

    #[test]
    fn moments_read_back_as_they_were_written() {
        for text in [
            "deepest",
            "crash",
            "17",
            "event:4",
            "call:fib",
            "call:ns::f(1, 2)",
            "return:fib(1)#5",
            "line:fib.c:4",
            "line:4#2",
        ] {
            assert_eq!(text.parse::<Moment>().unwrap().to_string(), text);
        }
        for (grouped, plain) in [("11,916", "11916"), ("call:f(1,2)#1,000", "call:f(1,2)#1000")] {
            assert_eq!(grouped.parse::<Moment>().unwrap().to_string(), plain);
        }
        for text in ["", "0", "1,2", ",100", "fib", "call:", "call:fib#0", "call:fib#2#1", "line:fib.c", "jump:fib"] {
            assert!(text.parse::<Moment>().is_err(), "{text}");
        }
    }
}
