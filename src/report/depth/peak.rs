//! A stack that did not overflow: what was used, what is left, and how long that would last.

use super::{headline, path};
use crate::{
    analysis::crash::CrashCause,
    analysis::depth::{Below, CrashSite, Estimate, PAGE, Part, StackKind, ThreadUse},
    report::{
        blocks::{Block, Blocks},
        crash,
        names::short,
        words::{counted, grouped},
    },
};

impl Blocks {
    pub(super) fn peak(&mut self, thread: &ThreadUse, frozen: bool) {
        self.add(Block::Heading {
            text: headline(thread),
            is_alarm: thread.is_over_budget() || thread.crash.is_some(),
        });
        if let Some(crash) = &thread.crash {
            self.fault("Crash", &crash.fault, "");
            if crash.account.cause != CrashCause::Killed {
                self.field("Cause", crash::message(&crash.account));
            }
            crash::values(&crash.account).into_iter().for_each(|(name, value)| self.field(name, value));
        }
        let peak = thread.known_peak();
        match peak {
            Some(peak) => {
                self.bytes_used(thread, peak, frozen);
                self.room_left(thread, frozen);
                self.depth(thread, frozen);
            }
            None if thread.bounds.is_empty() => self.field("Peak", "not known: nothing says where this stack ends"),
            None => self.field("Peak", "not known: it was seen only on a coroutine's or a signal handler's stack"),
        }
        if let Some(crash) = &thread.crash {
            self.crash(crash, frozen);
        }
        // Of a crash, the frames at an earlier peak are worth a table only if they tell of much more stack.
        let went_deeper = |crash: &CrashSite| {
            thread.path.bytes() > thread.bounds.end.saturating_sub(crash.rsp).saturating_add(4 * PAGE)
        };
        if peak.is_some() && (thread.crash.as_ref().is_none_or(went_deeper) || thread.is_over_budget() && !frozen) {
            self.way_to_peak(thread, frozen);
        }
    }

    fn crash(&mut self, crash: &CrashSite, frozen: bool) {
        if !crash.path.parts.is_empty() {
            self.section("Bytes in each frame at the crash");
            self.add(Block::Frames(path::frame_rows(&crash.path)));
        }
        self.broken(&crash.path);
        let check = if frozen { "" } else { ", and `stacklens check` looks for a line that damaged them" };
        self.add(Block::Gap);
        self.sentence(format!("`stacklens frames` draws these frames{check}."));
    }

    fn way_to_peak(&mut self, thread: &ThreadUse, frozen: bool) {
        self.frames(thread, frozen);
        let is_flat = thread.plot.iter().min() == thread.plot.iter().max();
        // The plot would leave out a peak that is mostly in untraced code.
        if thread.plot.len() >= 3 && !is_flat && !thread.is_sampled {
            self.section("Bytes in traced code, from the first call to the last");
            self.add(Block::Plot(thread.plot.clone()));
        }
        if let Some(estimate) = &thread.estimate {
            self.estimate(estimate);
        }
    }

    fn bytes_used(&mut self, thread: &ThreadUse, peak: u64, frozen: bool) {
        let is_measured = !frozen || thread.below != Below::Unknown;
        self.field(if is_measured { "Peak" } else { "In use" }, counted(peak, "byte"));
        let found = thread.traced_bytes.max(thread.path.bytes());
        let seen = |bytes: u64| match (thread.traced_bytes + bytes).saturating_sub(found) {
            0 => "exactly; no library wrote lower".to_owned(),
            _ if found == 0 => "in the pages that it wrote; none of its code is traced".to_owned(),
            rest if found > thread.traced_bytes => {
                format!("{} in the last sample, and {} more in pages written below it", grouped(found), grouped(rest))
            }
            rest => format!("{} exactly, and {} more in pages that library code wrote", grouped(found), grouped(rest)),
        };
        match thread.below {
            Below::Resident(_) => {
                self.field("", "down to the lowest page that has been written so far");
                self.field("In use", counted(thread.traced_bytes, "byte"));
            }
            Below::Measured(bytes) => self.field("", seen(bytes)),
            Below::Between(bytes, at_most) => {
                let seen = if bytes == 0 { "in traced code".to_owned() } else { seen(bytes) };
                let hidden = grouped(at_most - bytes);
                let pages = "in pages that were written before the thread began";
                self.field("", format!("{seen}; libraries may have written up to {hidden} more, {pages}"));
            }
            Below::Unknown if frozen => {}
            Below::Unknown if thread.stack != StackKind::Own => {
                self.field("", "as far as was seen; libraries may have used more")
            }
            Below::Unknown => self.field("", "in traced code; what libraries used was not measured"),
        }
    }

    fn room_left(&mut self, thread: &ThreadUse, frozen: bool) {
        if let Some(budget) = thread.budget {
            let verdict = match thread.verdict() {
                _ if thread.is_over_budget() => "exceeded by",
                Some(_) => "kept, with a margin of",
                None => "kept as far as was measured, with a margin of at most",
            };
            let margin = grouped(thread.budgeted_bytes().abs_diff(budget));
            self.field("Budget", format!("{}, {verdict} {margin}", counted(budget, "byte")));
            if thread.environment() > 0 {
                let counts = grouped(thread.budgeted_bytes());
                self.field("", format!("{counts} count: from below the environment to the lowest byte used"));
            }
        }
        match thread.limit.zip(thread.margin()) {
            Some((limit, margin)) => {
                // Rounded down, so that a stack in use never reads 100% free.
                let percent = (1000.0 * margin as f64 / limit.max(1) as f64).floor() / 10.0;
                self.field("Limit", counted(limit, "byte"));
                self.field("Margin", format!("{}, {percent}% of the limit", counted(margin, "byte")));
            }
            None if thread.is_unlimited() => self.field("Limit", "unlimited"),
            None if frozen && thread.thread == 1 && thread.stack == StackKind::Own => {
                self.field("Limit", "not known: a core file does not record the main thread's")
            }
            None => self.field("Limit", "not known: nothing says where this stack ends"),
        }
    }

    fn depth(&mut self, thread: &ThreadUse, frozen: bool) {
        match (frozen, thread.max_depth as u64) {
            (true, frames) => self.field("Depth", counted(frames, "frame")),
            _ if thread.is_sampled => self.field("Depth", counted(thread.path.frames, "frame") + " near the peak"),
            (_, 0) => {}
            (_, activations) => self.field("Depth", counted(activations, "activation") + " at most"),
        }
        // The table names the line if it is the last there.
        let last_line = thread.path.parts.iter().rev().find_map(|part| match part {
            Part::Frame(frame) => frame.line.as_ref(),
            _ => None,
        });
        if let Some(own) =
            thread.path.own_line.as_ref().filter(|own| Some(&own.line) != last_line && thread.crash.is_none())
        {
            self.field("Yours", path::own_line(own));
        }
    }

    fn frames(&mut self, thread: &ThreadUse, frozen: bool) {
        let folded = &thread.path;
        if folded.parts.is_empty() && (frozen || folded.base_bytes == 0) {
            return;
        }
        self.section(match thread.below {
            _ if frozen => "Bytes in each frame now",
            _ if thread.is_sampled => "Bytes in each frame, in the last sample before the peak",
            _ if thread.stack != StackKind::Own => "Bytes in each frame at the peak",
            Below::Measured(0) => "Bytes in each frame at the peak",
            _ => "Bytes in each frame at the peak of traced code",
        });
        let base =
            if folded.broken.is_some() { "frames that could not be found".to_owned() } else { super::base(thread) };
        let base = (folded.base_bytes > 0).then(|| path::plain_row(folded.base_bytes, &base));
        self.add(Block::Frames(base.into_iter().chain(path::frame_rows(folded)).collect()));
        self.broken(folded);
    }

    fn estimate(&mut self, estimate: &Estimate) {
        self.section("Estimate, not observed");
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
        self.add(Block::Item { text, is_alarm: false });
    }
}
