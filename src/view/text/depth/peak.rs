//! A thread that did not overflow: what it used, what is left, and how long that would last.

use super::{Page, path};
use crate::{
    analysis::depth::{Below, Estimate, ThreadUse},
    report::depth::{headline, short},
    view::text::{ALARM, STRONG, counted, grouped},
};
use std::io;

impl Page<'_> {
    pub(super) fn peak(&mut self, thread: &ThreadUse, frozen: bool) -> io::Result<()> {
        let style = if thread.is_over_budget() || thread.crash.is_some() { ALARM.bold() } else { STRONG };
        self.heading(style, &headline(thread))?;
        if let Some(crash) = &thread.crash {
            self.fault("Crash", crash, "")?;
            self.field("", "`stacklens frames` draws the stack there")?;
        }
        self.figures(thread, frozen)?;
        self.section(match (frozen, thread.below) {
            (true, _) => "Bytes in each frame",
            (_, Below::Measured(0)) => "Bytes in each frame at the peak",
            _ => "Bytes in each frame at the peak of traced code",
        })?;
        // Only a process's first stack holds its environment.
        let is_main = thread.path.root() == Some("main") || thread.thread == 1;
        let data = if is_main { "environment and arguments" } else { "thread-local data" };
        self.frames(&thread.path, &format!("{data}, and start-up code"))?;
        self.plot(&thread.plot)?;
        thread.estimate.as_ref().map_or(Ok(()), |estimate| self.estimate(estimate))
    }

    fn figures(&mut self, thread: &ThreadUse, frozen: bool) -> io::Result<()> {
        let name = if frozen { "In use" } else { "Peak" };
        let Some(peak) = thread.known_peak() else {
            return self.field(name, "not known: it was seen only on a coroutine's or a signal handler's stack");
        };
        self.field(name, &counted(peak, "byte"))?;
        let traced = grouped(thread.traced_bytes);
        let seen = |bytes| format!("{traced} exactly, and {} more in pages that library code wrote", grouped(bytes));
        let below = match thread.below {
            Below::Walked => None,
            Below::Measured(0) => Some("exactly; no library wrote lower".to_owned()),
            Below::Measured(bytes) => Some(seen(bytes)),
            Below::Between(bytes, at_most) => Some(format!(
                "{}; libraries may have written up to {} more, in pages that were written before the thread began",
                if bytes == 0 { "in traced code".to_owned() } else { seen(bytes) },
                grouped(at_most - bytes)
            )),
            Below::Unknown => Some("in traced code; what libraries used was not measured".to_owned()),
        };
        below.map_or(Ok(()), |text| self.field("", &text))?;
        if thread.used_other_stacks {
            self.field("", "not counting a coroutine's or a signal handler's stack that it also ran on")?;
        }
        if let Some(budget) = thread.budget {
            let verdict = match thread.verdict() {
                Some(true) => "exceeded by",
                Some(false) => "kept, with a margin of",
                None => "kept as far as was measured, with a margin of at most",
            };
            let margin = grouped(thread.budgeted_bytes().abs_diff(budget));
            self.field("Budget", &format!("{}, {verdict} {margin}", counted(budget, "byte")))?;
            if thread.environment() > 0 {
                let counts = grouped(thread.budgeted_bytes());
                self.field("", &format!("{counts} count: from below the environment to the lowest byte used"))?;
            }
        }
        match thread.limit.zip(thread.margin()) {
            Some((limit, margin)) => {
                // Rounded down, so that a stack in use never reads 100% free.
                let percent = (1000.0 * margin as f64 / limit.max(1) as f64).floor() / 10.0;
                self.field("Limit", &counted(limit, "byte"))?;
                self.field("Margin", &format!("{}, {percent}% of the limit", counted(margin, "byte")))?;
            }
            None => self.field("Limit", if frozen { "unlimited, or not recorded" } else { "unlimited" })?,
        }
        let depth = thread.max_depth as u64;
        self.field("Depth", &if frozen { counted(depth, "frame") } else { counted(depth, "activation") + " at most" })
    }

    fn plot(&mut self, points: &[u64]) -> io::Result<()> {
        const ROWS: u64 = 4;
        const COLUMNS: usize = 64;
        const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let (low, high) = (points.iter().copied().min().unwrap_or(0), points.iter().copied().max().unwrap_or(0));
        if points.len() < 3 || low == high {
            return Ok(());
        }
        self.section("Bytes in traced code, from the first call to the last")?;
        let digits = grouped(high).len();
        let columns = COLUMNS.min(self.look.width.saturating_sub(digits + 4)).min(4 * points.len());
        let column = |index: usize| {
            let first = index * points.len() / columns;
            let most =
                points[first..((index + 1) * points.len() / columns).max(first + 1)].iter().max().unwrap_or(&low);
            1 + ((most - low) as f64 / (high - low) as f64 * (8 * ROWS - 1) as f64) as u64
        };
        for row in (0..ROWS).rev() {
            let label =
                [(ROWS - 1, high), (0, low)].iter().find(|(at, _)| *at == row).map(|(_, bytes)| grouped(*bytes));
            let bars: String =
                (0..columns).map(|index| BARS[column(index).saturating_sub(8 * row).min(8) as usize]).collect();
            writeln!(self.out, "  {:>digits$} │{}", label.unwrap_or_default(), bars.trim_end())?;
        }
        Ok(())
    }

    fn estimate(&mut self, estimate: &Estimate) -> io::Result<()> {
        self.section("Estimate, not observed")?;
        let Estimate { recursion, overflow_turn, overflow_depth, safe_turns } = estimate;
        let text = format!(
            "At {} a turn, the recursion of {} would overflow in turn {}, at a depth of {}. \
             Up to {} leave room for what ran below the last one.",
            path::turn_cost(recursion),
            short(&recursion.first.function),
            grouped(*overflow_turn),
            grouped(*overflow_depth),
            counted(*safe_turns, "turn"),
        );
        self.flow("  ", text.split(' '))
    }
}
