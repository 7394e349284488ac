//! Counts how each law fares, and groups the departures by function and reason.

use super::{Law, Reason};
use rustc_hash::FxHashMap;

/// How one test of a law came out: a severity in two bits, and above them the number of any [`Breach`].
///
/// It is one small integer because each event combines several, and each live activation keeps two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Verdict(pub u32);

impl Verdict {
    /// There was nothing to compare.
    pub const UNTESTED: Self = Self(0);
    pub const HOLDS: Self = Self(1);
    const EXPLAINED: u32 = 2;
    const FAILED: u32 = 3;

    /// The more serious of the two, or `self` if they are alike.
    #[inline(always)]
    pub fn or_worse(self, other: Self) -> Self {
        if other.severity() > self.severity() { other } else { self }
    }

    #[inline(always)]
    pub fn is_failure(self) -> bool {
        self.severity() == Self::FAILED
    }

    #[inline(always)]
    fn severity(self) -> u32 {
        self.0 & 3
    }

    #[inline(always)]
    fn breach(self) -> Option<usize> {
        (self.severity() >= Self::EXPLAINED).then_some(self.0 as usize >> 2)
    }
}

/// A way in which one function can depart from the laws. It is reported only once an event has shown it.
struct Breach {
    reason: Reason,
    /// Unexplained breaches of different laws have nothing in common, so they are kept apart.
    unexplained_law: Option<Law>,
    function: String,
    evidence: String,
    /// Its index in [`Results::departures`].
    departure: Option<usize>,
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

/// The event at which a test was made.
#[derive(Clone, Copy)]
pub(super) struct At {
    pub seq: u64,
    pub thread: u32,
}

/// What all the tests came to.
#[derive(Default)]
pub struct Results {
    /// In order of first appearance.
    pub departures: Vec<Departure>,
    /// The program is in Go, which the textbook is not about.
    pub(super) is_go: bool,
    tallies: [Tally; 5],
    breaches: Vec<Breach>,
    by_function: FxHashMap<String, Vec<usize>>,
}

impl Results {
    /// Each law and how it fared.
    pub fn laws(&self) -> impl Iterator<Item = (Law, Tally)> {
        Law::ALL.into_iter().zip(self.tallies)
    }

    /// Whether there is damage, or a departure without an explanation.
    pub fn has_failure(&self) -> bool {
        self.departures.iter().any(|departure| departure.reason.is_failure())
    }

    /// The verdict that `function` departs from a law for `reason`. Only the first such verdict needs `evidence`.
    pub(super) fn breach(&mut self, reason: Reason, function: &str, evidence: impl FnOnce() -> String) -> Verdict {
        self.intern(reason, None, function, evidence)
    }

    /// The verdict that `function` breaks `law` for no known reason.
    pub(super) fn unexplained(&mut self, law: Law, function: &str, evidence: impl FnOnce() -> String) -> Verdict {
        self.intern(Reason::Unexplained, Some(law), function, evidence)
    }

    fn intern(
        &mut self,
        reason: Reason,
        unexplained_law: Option<Law>,
        function: &str,
        evidence: impl FnOnce() -> String,
    ) -> Verdict {
        let (reason, unexplained_law) =
            if self.is_go && reason.is_failure() { (Reason::GoRuntime, None) } else { (reason, unexplained_law) };
        let is_same = |&id: &usize| {
            let breach = &self.breaches[id];
            (breach.reason, breach.unexplained_law) == (reason, unexplained_law)
        };
        let known = self.by_function.get(function).and_then(|ids| ids.iter().copied().find(is_same));
        let id = known.unwrap_or_else(|| {
            let (id, function) = (self.breaches.len(), function.to_owned());
            self.by_function.entry(function.clone()).or_default().push(id);
            self.breaches.push(Breach { reason, unexplained_law, function, evidence: evidence(), departure: None });
            id
        });
        let severity = if reason.is_failure() { Verdict::FAILED } else { Verdict::EXPLAINED };
        Verdict((id as u32) << 2 | severity)
    }

    /// Counts a test of `law`.
    #[inline(always)]
    pub(super) fn count(&mut self, law: Law, verdict: Verdict, at: At) {
        let tally = &mut self.tallies[law as usize];
        tally.checked += u64::from(verdict != Verdict::UNTESTED);
        if verdict.breach().is_some() {
            let count = if verdict.is_failure() { &mut tally.failed } else { &mut tally.explained };
            *count += 1;
            self.report(Some(law), verdict, at);
        }
    }

    /// Lists a departure. One that no test of a law can see has no `law`.
    pub(super) fn report(&mut self, law: Option<Law>, verdict: Verdict, At { seq, thread }: At) {
        let Some(id) = verdict.breach() else { return };
        let Breach { reason, function, evidence, departure, .. } = &mut self.breaches[id];
        let index = *departure.get_or_insert_with(|| {
            self.departures.push(Departure {
                reason: *reason,
                function: function.clone(),
                seq,
                thread,
                evidence: evidence.clone(),
                laws: Vec::new(),
                events: 1,
                last_seq: seq,
            });
            self.departures.len() - 1
        });
        let departure = &mut self.departures[index];
        departure.events += u64::from(departure.last_seq != seq);
        departure.last_seq = seq;
        if let Some(law) = law.filter(|law| !departure.laws.contains(law)) {
            departure.laws.push(law);
            departure.laws.sort();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seq: u64) -> At {
        At { seq, thread: 1 }
    }

    #[test]
    fn one_function_and_reason_make_one_departure_with_its_first_evidence() {
        let mut results = Results::default();
        for (seq, law) in [(3, Law::Growth), (3, Law::Path), (4, Law::Path)] {
            let verdict = results.breach(Reason::TailCall, "f", || format!("seen at {seq}"));
            results.count(law, verdict, at(seq));
        }
        let [departure] = &results.departures[..] else { panic!("{:?}", results.departures) };
        assert_eq!((departure.seq, departure.events, &*departure.evidence), (3, 2, "seen at 3"));
        assert_eq!(departure.laws, [Law::Path, Law::Growth]);
        assert!(!results.has_failure());
    }

    #[test]
    fn a_breach_that_no_event_shows_is_not_reported() {
        let mut results = Results::default();
        results.unexplained(Law::Path, "f", String::new);
        results.count(Law::Path, Verdict::UNTESTED, at(1));
        assert!(results.departures.is_empty() && results.laws().all(|(_, tally)| tally.checked == 0));
    }

    #[test]
    fn a_failure_outweighs_an_explanation_and_the_first_of_two_alike_stands() {
        let mut results = Results::default();
        let [newer, older] = ["f", "g"].map(|function| results.breach(Reason::Signal, function, String::new));
        let failure = results.unexplained(Law::Chain, "h", String::new);
        assert_eq!(Verdict::HOLDS.or_worse(newer).or_worse(older), newer);
        assert_eq!(newer.or_worse(failure), failure);
    }
}
