//! The five laws, the ways in which a machine departs from them, and the count of both.

use crate::run::Event;
use rustc_hash::FxHashMap;

/// What the textbook says of a control stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Law {
    Nesting,
    Path,
    Chain,
    Return,
    Growth,
}

impl Law {
    /// In the order of their numbers.
    pub const ALL: [Self; 5] = [Self::Nesting, Self::Path, Self::Chain, Self::Return, Self::Growth];

    /// From 1.
    pub fn number(self) -> usize {
        self as usize + 1
    }

    /// The word that JSON uses.
    pub fn name(self) -> &'static str {
        ["nesting", "stack_is_path", "walks_agree", "returns_to_caller", "grows_down_aligned"][self as usize]
    }

    /// The law in a line.
    pub fn statement(self) -> &'static str {
        match self {
            Self::Nesting => "Activations nest like parentheses",
            Self::Path => "The stack is the path from the root",
            Self::Chain => "The rbp chain and the CFI walk agree",
            Self::Return => "A return restores its caller's state",
            Self::Growth => "The stack grows down, aligned at calls",
        }
    }
}

/// Why the machine departs from the textbook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Reason {
    TailCall,
    Inlined,
    NoFramePointer,
    Longjmp,
    Exception,
    Signal,
    StackSwitch,
    UnalignedLeaf,
    /// The thread or the program ended, or was replaced, under live activations.
    Exit,
    /// A signal killed the process under live activations.
    Killed,
    Overwritten,
    /// There is no evidence for any of the others.
    Unexplained,
}

impl Reason {
    /// The word that JSON uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::TailCall => "tail_call",
            Self::Inlined => "inlined",
            Self::NoFramePointer => "no_frame_pointer",
            Self::Longjmp => "longjmp",
            Self::Exception => "exception",
            Self::Signal => "signal",
            Self::StackSwitch => "stack_switch",
            Self::UnalignedLeaf => "unaligned_leaf",
            Self::Exit => "exit",
            Self::Killed => "killed",
            Self::Overwritten => "overwritten",
            Self::Unexplained => "unexplained",
        }
    }

    /// Whether it means that something is wrong.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Overwritten | Self::Unexplained)
    }
}

/// One way in which a law did not hold at one event.
pub(super) struct Breach {
    pub reason: Reason,
    pub function: String,
    pub evidence: String,
}

/// How a test of a law came out.
pub(super) type Verdict = Result<(), Breach>;

pub(super) fn breach(reason: Reason, function: &str, evidence: impl Into<String>) -> Verdict {
    Err(Breach { reason, function: function.to_owned(), evidence: evidence.into() })
}

/// How often a law was tested, and how it fared.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// At how many events it was tested.
    pub checked: u64,
    /// How often it did not hold, for a harmless reason.
    pub explained: u64,
    /// How often it did not hold because of damage, or for no known reason.
    pub failed: u64,
}

impl Tally {
    /// Whether it held every time.
    pub fn holds(&self) -> bool {
        self.explained + self.failed == 0
    }
}

/// All the departures of one function for one reason.
#[derive(Clone, Debug)]
pub struct Departure {
    /// Why.
    pub reason: Reason,
    /// The source name.
    pub function: String,
    /// The first event that showed it.
    pub seq: u64,
    /// That event's thread.
    pub thread: u32,
    /// What was seen there.
    pub evidence: String,
    /// The laws that did not hold.
    pub laws: Vec<Law>,
    /// How many events showed it.
    pub events: u64,
    last_seq: u64,
}

/// What all the tests came to.
#[derive(Default)]
pub struct Ledger {
    tallies: [Tally; 5],
    /// In order of first appearance.
    pub departures: Vec<Departure>,
    /// Unexplained departures of different laws have nothing in common, so they are kept apart.
    index: FxHashMap<(Reason, String, usize), usize>,
}

impl Ledger {
    /// Each law and how it fared.
    pub fn laws(&self) -> impl Iterator<Item = (Law, Tally)> {
        Law::ALL.into_iter().zip(self.tallies)
    }

    /// Whether there is damage, or a departure without an explanation.
    pub fn has_failure(&self) -> bool {
        self.departures.iter().any(|departure| departure.reason.is_failure())
    }

    pub(super) fn enter(&mut self, law: Law, verdict: Verdict, event: &Event<'_>) {
        let tally = &mut self.tallies[law as usize];
        tally.checked += 1;
        if let Err(breach) = verdict {
            *if breach.reason.is_failure() { &mut tally.failed } else { &mut tally.explained } += 1;
            self.note(Some(law), breach, event);
        }
    }

    /// Notes a departure, which may be one that no test of a law can see.
    pub(super) fn note(&mut self, law: Option<Law>, Breach { reason, function, evidence }: Breach, event: &Event<'_>) {
        let apart = law.filter(|_| reason == Reason::Unexplained).map_or(0, Law::number);
        let index = *self.index.entry((reason, function, apart)).or_insert_with_key(|(_, function, _)| {
            let (function, seq, thread) = (function.clone(), event.seq, event.thread);
            let laws = Vec::new();
            self.departures.push(Departure { reason, function, seq, thread, evidence, laws, events: 0, last_seq: 0 });
            self.departures.len() - 1
        });
        let departure = &mut self.departures[index];
        departure.events += u64::from(std::mem::replace(&mut departure.last_seq, event.seq) != event.seq);
        if let Some((law, Err(place))) = law.map(|law| (law, departure.laws.binary_search(&law))) {
            departure.laws.insert(place, law);
        }
    }
}
