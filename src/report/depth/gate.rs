//! Why a run fails its budget or its baseline, in words that stand alone in a log of CI.

use super::thread_name;
use crate::{
    analysis::{
        depth::ThreadUse,
        gate::{FrameGrowth, Growth, MaxGrowth, ThreadGrowth},
    },
    report::{
        blocks::{Block, Blocks, MAX_ROWS},
        names::short,
        words::{counted, grouped},
    },
};

/// Such as `parser, thread 2 "worker" (started at run)`.
pub fn full_name(thread: &ThreadUse) -> String {
    thread.program().map(|program| format!("{program}, ")).unwrap_or_default() + &thread_name(thread)
}

/// That a thread broke its `budget`.
pub fn over_budget(thread: &ThreadUse, budget: u64) -> String {
    let used = counted(thread.budgeted_bytes(), "byte");
    format!("{} used {used} of stack, over its budget of {}", full_name(thread), grouped(budget))
}

/// That a thread's peak grew by more than `limit`.
pub fn over_growth(growth: &ThreadGrowth<'_>, limit: MaxGrowth) -> String {
    let limit = match limit {
        MaxGrowth::Percent(percent) => format!("{percent}%"),
        MaxGrowth::Bytes(bytes) => counted(bytes, "byte"),
    };
    format!("the stack of {} grew by more than {limit}: {}", full_name(growth.thread), peak_change(growth))
}

/// What has grown since the earlier run that `baseline` names. It goes on from the report of this one.
pub fn growth_blocks(growth: &Growth<'_>, baseline: &str) -> Vec<Block> {
    let mut blocks = Blocks::default();
    blocks.section(format!("Peaks against {baseline}, without the environment"));
    for it in growth.threads.iter().take(MAX_ROWS) {
        blocks.add(Block::Item {
            text: format!("{}: {}", full_name(it.thread), peak_change(it)),
            is_alarm: it.is_excessive,
        });
    }
    blocks.more(growth.threads.len().saturating_sub(MAX_ROWS), "thread");
    if growth.frames.is_empty() {
        blocks.section("No frame grew");
    } else {
        blocks.section("What grew, the largest first");
        let rows = growth.frames.iter().map(|it| vec![format!("+{}", grouped(it.added())), frame_change(it)]);
        blocks.table(&["bytes", "function and its frame"], rows, "function");
    }
    blocks.0
}

fn change(before: Option<u64>, after: u64) -> String {
    format!("{} → {}", before.map_or("new".to_owned(), grouped), grouped(after))
}

/// Such as `1,000 → 1,250 bytes, +25.0%`.
fn peak_change(growth: &ThreadGrowth<'_>) -> String {
    let after = growth.thread.exact_bytes();
    let share = growth.before.filter(|&before| before > 0 && before != after);
    let share = share.map(|before| format!(", {:+.1}%", 100.0 * (after as f64 / before as f64 - 1.0)));
    format!("{} bytes{}", change(growth.before, after), share.unwrap_or_default())
}

/// Such as `logmsg 272 → 8,208`, or `walk 48 × 10 alive → 48 × 500 alive`.
fn frame_change(growth: &FrameGrowth<'_>) -> String {
    let is_recursive = growth.after.alive > 1 || growth.before.is_some_and(|before| before.alive > 1);
    let [before, after] = [growth.before, Some(growth.after)].map(|frames| match frames {
        None => "new".to_owned(),
        Some(frames) if is_recursive => format!("{} × {} alive", grouped(frames.bytes), grouped(frames.alive)),
        Some(frames) => grouped(frames.bytes),
    });
    format!("{} {before} → {after}", short(growth.function))
}
