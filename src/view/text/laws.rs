//! `check`: a row for each law, the departures by reason, the damage, and a verdict.

use super::{
    ALARM, CALL, FAINT, Look, NOTE, STRONG, counted, damage, findings, grouped, padded, title, wrapped, write_log_end,
};
use crate::{
    analysis::{
        crash::Crash,
        findings::Finding,
        laws::{Checker, Departure, Reason, Results},
    },
    report::{
        laws::{self, Verdict},
        log_end::LogEnd,
    },
    run::About,
};
use indexmap::IndexMap;
use std::io::{self, Write};

/// How many functions are named for one reason.
const MAX_NAMED: usize = 3;
const MAX_UNEXPLAINED: usize = 12;

fn table(out: &mut impl Write, look: Look, results: &Results, is_whole: bool) -> io::Result<()> {
    writeln!(out, "{}", look.paint(FAINT, format!("   {:39}{:>10}  result", "law", "tests")))?;
    for (law, tally) in results.laws() {
        let style = match (tally.checked, tally.failed, tally.explained) {
            (0, ..) => FAINT,
            (_, 0, 0) if is_whole => CALL,
            (_, 0, _) => NOTE,
            _ => ALARM,
        };
        let result = laws::result(&tally, is_whole);
        let (number, statement, tests) = (law.number(), law.statement(), grouped(tally.checked));
        writeln!(out, "{number}  {statement:39}{tests:>10}  {}", look.paint(style, result))?;
    }
    Ok(())
}

fn group(out: &mut impl Write, look: Look, heading: &str, departures: &[&Departure]) -> io::Result<()> {
    let mut laws: Vec<_> = departures.iter().flat_map(|each| &each.laws).map(|law| law.number().to_string()).collect();
    laws.sort();
    laws.dedup();
    let laws = match &laws[..] {
        [] => String::new(),
        [one] => format!(" (law {one})"),
        several => format!(" (laws {})", several.join(", ")),
    };
    let (style, most) = if departures[0].reason.is_failure() { (ALARM, MAX_UNEXPLAINED) } else { (STRONG, MAX_NAMED) };
    writeln!(out, "\n{}{laws}", look.paint(style, heading))?;
    for departure in departures.iter().take(most) {
        let lead = padded(&format!("  event {}", departure.seq), 10) + "  ";
        writeln!(out, "{}", wrapped(&lead, &laws::evidence(departure), look.width))?;
    }
    if departures.len() > most {
        let more = counted((departures.len() - most) as u64, "more function");
        writeln!(out, "  {}", look.paint(FAINT, format!("… {more}")))?;
    }
    Ok(())
}

/// Writes the whole report. `ending` says how the program ended.
pub fn write(
    out: &mut impl Write,
    look: Look,
    about: &About,
    ending: Option<String>,
    (checker, found, crash): (&Checker, &[Finding], Option<&Crash>),
    log_end: Option<LogEnd>,
    verdict: &Verdict,
) -> io::Result<()> {
    let (results, incidents) = (&checker.results, &checker.damage.incidents);
    let ending = ending.map(|ending| format!(" · {ending}")).unwrap_or_default();
    writeln!(out, "{}{ending}", look.paint(STRONG, title(about)))?;
    findings::write(out, look, found, crash)?;
    writeln!(out)?;
    table(out, look, results, log_end.is_none())?;
    let listed = results.departures.iter().filter(|departure| departure.reason != Reason::Overwritten);
    let mut groups = IndexMap::<String, Vec<&Departure>>::new();
    listed.for_each(|departure| groups.entry(laws::heading(departure, found)).or_default().push(departure));
    groups.iter().try_for_each(|(heading, departures)| group(out, look, heading, departures))?;
    damage::write(out, look, incidents)?;
    write_log_end(out, look, log_end)?;
    writeln!(out, "\n{}", look.paint(if verdict.passes { CALL } else { ALARM }, &verdict.sentence))
}
