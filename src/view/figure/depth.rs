//! `depth` as a figure: for each of the tightest threads, a plot of the bytes in use along the run.

use super::canvas::{BLUE, BOLD, Canvas, FAINT, GREY, INK, LINE, PLAIN, Pen, RED, RULE, Stroke, widest, width};
use crate::{
    analysis::depth::{Depth, ThreadUse},
    report::{
        depth::{MAX_DRAWN, headline, summary, tightest_first},
        log_end::LogEnd,
    },
    run::About,
    view::text::{counted, grouped, title},
};

const WIDTH: i64 = 640;
const HEIGHT: i64 = 260;
const ROOM: i64 = WIDTH + 200;
const GAP: i64 = 8;
const MAX_STEPS: u64 = 5;

/// Round numbers at even steps, from `low` or below to `high` or above.
fn ticks(low: u64, high: u64) -> Vec<u64> {
    let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let step = steps.skip(3).find(|step| (high - low) / step < MAX_STEPS).unwrap_or(u64::MAX);
    (low.saturating_sub(1) / step..=high.div_ceil(step).max(1)).map(|index| index.saturating_mul(step)).collect()
}

fn plot(canvas: &mut Canvas, thread: &ThreadUse) {
    let points = &thread.plot;
    let Some((&low, &high)) = points.iter().min().zip(points.iter().max()) else { return };
    // A level that is far away would flatten the curve.
    let is_near = |bytes: &u64| *bytes <= high.saturating_add(2 * (high - low));
    // The plot counts from the top of the stack, and a budget from below the environment.
    let budget = thread.budget.map(|budget| budget.saturating_add(thread.environment()));
    let levels = [("traced peak", Some(high), GREY), ("limit", thread.limit, RED), ("budget", budget, RED)];
    let mut levels: Vec<_> =
        levels.into_iter().filter_map(|(name, bytes, colour)| Some((bytes.filter(is_near)?, name, colour))).collect();
    levels.sort_unstable_by(|a, b| b.cmp(a));
    let ticks = ticks(low.min(levels[levels.len() - 1].0), levels[0].0);
    let (least, most) = (ticks[0], ticks[ticks.len() - 1]);

    canvas.text((0, canvas.bottom + GAP), FAINT, "bytes in use");
    let (left, top) = (widest(ticks.iter().map(|&tick| grouped(tick))) + GAP, canvas.bottom + LINE);
    let (right, bottom) = (left + WIDTH, top + HEIGHT);
    let y = |bytes: u64| bottom - ((bytes - least) as f64 / (most - least) as f64 * HEIGHT as f64).round() as i64;
    for &tick in &ticks {
        canvas.line(&[(left, y(tick)), (right, y(tick))], Stroke::Thin(RULE));
        canvas.text_before((left - GAP, y(tick) - LINE / 2), FAINT, &grouped(tick));
    }
    let mut free = 0;
    for (bytes, name, colour) in levels {
        canvas.line(&[(left, y(bytes)), (right, y(bytes))], Stroke::Dashed(colour));
        free = free.max(y(bytes) - LINE / 2) + LINE;
        let shown = thread.budget.filter(|_| name == "budget").unwrap_or(bytes);
        canvas.text((right + GAP, free - LINE), Pen(colour, false), &format!("{name} {}", grouped(shown)));
    }
    let x = |index: usize| left + index as i64 * WIDTH / points.len() as i64;
    let steps = points.iter().enumerate().flat_map(|(index, &bytes)| [(x(index), y(bytes)), (x(index + 1), y(bytes))]);
    canvas.line(&[(left, top), (left, bottom), (right, bottom)], Stroke::Thin(INK));
    canvas.line(&steps.collect::<Vec<_>>(), Stroke::Thick(BLUE));
    canvas.text((left, bottom + GAP), FAINT, "first call");
    canvas.text((right - width("last call"), bottom + GAP), FAINT, "last call");
}

/// The figure. A budget is drawn as a level.
pub fn figure(about: &About, depth: &Depth, log_end: Option<LogEnd>) -> Canvas {
    let (mut canvas, threads) = (Canvas::default(), tightest_first(depth.threads.iter()));
    for thread in threads.iter().take(MAX_DRAWN) {
        canvas.paragraph(BOLD, &headline(thread), ROOM);
        canvas.paragraph(PLAIN, &summary(thread), ROOM);
        plot(&mut canvas, thread);
        canvas.bottom += LINE;
    }
    if let more @ 1.. = threads.len().saturating_sub(MAX_DRAWN) {
        canvas.paragraph(FAINT, &format!("… {}", counted(more as u64, "more thread")), ROOM);
    }
    canvas.paragraph(FAINT, &title(about), ROOM);
    canvas.log_end(log_end, ROOM);
    canvas.titled(format!("The stack use of {}", about.name))
}
