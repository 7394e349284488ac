//! Why a stack overflowed, on one screen.

use super::{Page, path};
use crate::{
    analysis::depth::{Culprit, Overflow, PAGE, Recursion, ThreadUse},
    report::{depth::headline, words::listed},
    view::text::{ALARM, counted, grouped},
};
use std::io;

impl Page<'_> {
    pub(super) fn overflow(&mut self, thread: &ThreadUse, overflow: &Overflow) -> io::Result<()> {
        self.heading(ALARM.bold(), &headline(thread))?;
        let (bounds, limit) = (&thread.bounds, thread.bounds.end.saturating_sub(thread.bounds.start));
        match &overflow.fault {
            Some(it) => {
                let whereabouts = match it.address.map_or(0, |address| bounds.start.saturating_sub(address)) {
                    0 => String::new(),
                    1..=PAGE => ", just past the end of the stack".to_owned(),
                    bytes => format!(", {} past the end of the stack", counted(bytes, "byte")),
                };
                self.fault("Fault", it, &whereabouts)?;
            }
            None => {
                let past = counted(thread.excess(), "byte");
                let text = format!(
                    "none, but frames reached {past} past the end of the stack, and could overwrite what lies there; \
                     -fstack-clash-protection turns that into a crash"
                );
                self.field("Fault", &text)?;
            }
        }
        let whose = match thread.limit {
            _ if overflow.foreign => ", a coroutine's or a signal handler's",
            None => " so far; a core file does not record the limit",
            Some(_) => "",
        };
        let size = format!("{} from {:#x} down to {:#x}{whose}", counted(limit, "byte"), bounds.end, bounds.start);
        self.field("Stack", &size)?;
        let recursion = thread.path.recursion().filter(|_| matches!(overflow.culprit, Culprit::Recursion));
        if let Some(recursion) = recursion {
            self.field("", &format!("{} were in use before the recursion began", grouped(recursion.bytes_before)))?;
        }
        writeln!(self.out)?;
        self.chain(&thread.path)?;

        match &overflow.culprit {
            Culprit::Recursion => recursion.map_or(Ok(()), |recursion| self.recursion(recursion, limit)),
            Culprit::Frame(cost) => {
                self.section(&format!("One frame is the cause: it takes {}", counted(cost.bytes, "byte")))?;
                self.costs(std::slice::from_ref(cost), cost.bytes)
            }
            Culprit::Chain(costs) => {
                self.section("No recursion and no one frame is the cause; the largest frames")?;
                self.costs(costs, limit)
            }
            Culprit::Unknown => self.section("The cause is not known: most of the stack could not be walked"),
        }
    }

    fn recursion(&mut self, recursion: &Recursion, limit: u64) -> io::Result<()> {
        writeln!(self.out)?;
        if let Some(caller) = &recursion.caller {
            self.field("Began", &format!("in {}", path::located(caller)))?;
        }
        self.field("First", &path::located(&recursion.first))?;
        self.field("Last", &format!("{}, turn {}", path::label(&recursion.last), grouped(recursion.repeats)))?;
        if recursion.shapes > 1 {
            self.field("Turns", &format!("take {} routes; the commonest is shown", grouped(recursion.shapes as u64)))?;
        }
        self.section(&format!("One turn costs {}", path::turn_cost(recursion)))?;
        self.costs(&recursion.costs, recursion.bytes_per_repeat)?;

        // A small saving is not worth the advice.
        let Some(hoisting) = recursion.hoisting.as_ref().filter(|it| it.bytes >= recursion.bytes_per_repeat / 4) else {
            return Ok(());
        };
        let (bytes, rest) = (grouped(hoisting.bytes), recursion.bytes_per_repeat.saturating_sub(hoisting.bytes));
        let names = listed(hoisting.functions.clone());
        let (are, them) = if hoisting.functions.len() > 1 { ("are", "them") } else { ("is", "it") };
        writeln!(self.out)?;
        self.sentence(&format!("{bytes} bytes belong to {names}, which {are} inlined but not in the cycle."))?;
        recursion.last_turn_in(limit, rest).map_or(Ok(()), |turn| {
            let (rest, turn) = (counted(rest, "byte"), grouped(turn));
            self.sentence(&format!("Estimate with {them} marked noinline: {rest} a turn, a fault near turn {turn}."))
        })
    }
}
