//! Why a stack overflowed, on one screen.

use super::{headline, path};
use crate::{
    analysis::depth::{Cost, Culprit, Fault, Overflow, PAGE, Recursion, StackKind, ThreadUse},
    report::{
        blocks::{Block, Blocks},
        names::short,
        words::{counted, grouped, listed},
    },
    run::signal_name,
};

impl Blocks {
    pub(super) fn overflow(&mut self, thread: &ThreadUse, overflow: &Overflow) {
        self.add(Block::Heading { text: headline(thread), is_alarm: true });
        let (bounds, limit) = (&thread.bounds, thread.bounds.end.saturating_sub(thread.bounds.start));
        match &overflow.fault {
            Some(fault) => {
                let whereabouts = match fault.address.map_or(0, |address| bounds.start.saturating_sub(address)) {
                    0 => String::new(),
                    1..=PAGE => ", just past the end of the stack".to_owned(),
                    bytes => format!(", {} past the end of the stack", counted(bytes, "byte")),
                };
                self.fault("Fault", fault, &whereabouts);
            }
            None => self.missing_fault(thread),
        }
        let remark = match (thread.stack, thread.limit) {
            (StackKind::Unknown, _) => ", a coroutine's or a signal handler's",
            (_, None) => " so far; a core file does not record the limit",
            (_, Some(_)) => "",
        };
        self.field(
            "Stack",
            format!("{} from {:#x} down to {:#x}{remark}", counted(limit, "byte"), bounds.end, bounds.start),
        );
        let recursion = thread.path.recursion().filter(|_| matches!(overflow.culprit, Culprit::Recursion));
        if let Some(recursion) = recursion {
            self.field("", format!("{} were in use before the recursion began", grouped(recursion.bytes_before)));
        } else if thread.path.base_bytes >= limit / 8 && thread.path.broken.is_none() {
            self.field("", format!("{} were taken by {}", grouped(thread.path.base_bytes), super::base(thread)));
        }
        self.add(Block::Gap);
        self.chain(&thread.path);

        match &overflow.culprit {
            Culprit::Recursion => {
                if let Some(recursion) = recursion {
                    self.recursion(recursion, limit);
                }
            }
            Culprit::Frame(cost) => {
                self.section(format!("One frame is the cause: it takes {}", counted(cost.bytes, "byte")));
                self.costs(std::slice::from_ref(cost), cost.bytes);
            }
            Culprit::ThreadLocal(data) => {
                self.section(format!(
                    "Thread-local data is the cause: it takes {} of the stack",
                    counted(data.bytes, "byte")
                ));
                let cost =
                    Cost { function: "each thread".to_owned(), bytes: data.bytes, locals: data.variables.clone() };
                self.costs(&[cost], data.bytes);
            }
            Culprit::Chain(costs) => {
                self.section("No one frame takes half of the stack; these functions take the most");
                self.costs(costs, limit);
            }
            Culprit::Untraced(bytes) => {
                self.section(format!("Code that is not traced takes most of it: at least {}", counted(*bytes, "byte")));
            }
            Culprit::Unknown => self.section("The cause is not known: most of the stack's frames could not be found"),
        }
    }

    fn missing_fault(&mut self, thread: &ThreadUse) {
        let remedy = match thread.stack {
            StackKind::Own => "-fstack-clash-protection",
            _ => "a guard page, with -fstack-clash-protection,",
        };
        let past = counted(thread.excess(), "byte");
        let text = format!(
            "none, but frames reached {past} past the end of the stack, and could overwrite what lies there; \
             {remedy} turns that into a crash"
        );
        self.field("Fault", text);
        if let Some(own) = &thread.path.own_line {
            self.field("Yours", path::own_line(own));
        }
    }

    /// The signal and its address, of which `whereabouts` says more, and below them the code that it interrupted.
    pub(super) fn fault(&mut self, name: &'static str, fault: &Fault, whereabouts: &str) {
        let address = fault.address.map(|address| format!(" at {address:#x}{whereabouts}")).unwrap_or_default();
        self.field(name, format!("{}{address}", signal_name(fault.signal)));
        let call = match fault.address {
            _ if !fault.is_bad_call => "",
            Some(0) => "a call through a null pointer ",
            _ => "a call through a bad pointer ",
        };
        let function = fault.function.as_deref().map_or("no known code".to_owned(), short);
        let line = fault.line.as_ref().map(|line| format!(", {line}")).unwrap_or_default();
        let handled = if fault.handled { "; the program's handler ran" } else { "" };
        self.field("", format!("{call}in {function}{line}{handled}"));
        if let Some(own) = fault.own_line.as_ref().filter(|own| fault.line.as_ref() != Some(&own.line)) {
            self.field("Yours", path::own_line(own));
        }
    }

    fn recursion(&mut self, recursion: &Recursion, limit: u64) {
        self.add(Block::Gap);
        if let Some(caller) = &recursion.caller {
            match recursion.own_line.as_ref().filter(|own| caller.line.as_ref() != Some(&own.line)) {
                Some(own) => {
                    self.field("Began", format!("in {}, under your {}", short(&caller.function), path::own_line(own)));
                }
                None => self.field("Began", format!("in {}", path::located(caller))),
            }
        }
        self.field("First", path::located(&recursion.first));
        self.field("Last", format!("{}, turn {}", path::label(&recursion.last), grouped(recursion.repeats)));
        if recursion.shapes > 1 {
            self.field("Turns", format!("take {} routes; the commonest is shown", grouped(recursion.shapes as u64)));
        }
        self.section(format!("One turn costs {}", path::turn_cost(recursion)));
        self.costs(&recursion.costs, recursion.bytes_per_repeat);

        // A small saving is not worth the advice.
        let Some(hoisting) = recursion.hoisting.as_ref().filter(|it| it.bytes >= recursion.bytes_per_repeat / 4) else {
            return;
        };
        let (bytes, rest) = (grouped(hoisting.bytes), recursion.bytes_per_repeat.saturating_sub(hoisting.bytes));
        let names = listed(hoisting.functions.clone());
        let (are, them) = if hoisting.functions.len() > 1 { ("are", "them") } else { ("is", "it") };
        self.add(Block::Gap);
        self.sentence(format!("{bytes} bytes belong to {names}, which {are} inlined but not in the cycle."));
        if let Some(turn) = recursion.last_turn_in(limit, rest) {
            let (rest, turn) = (counted(rest, "byte"), grouped(turn));
            self.sentence(format!("Estimate with {them} marked noinline: {rest} a turn, a fault near turn {turn}."));
        }
    }
}
