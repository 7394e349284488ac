//! What lies above and below the panes, and the help that covers them.

use super::{
    pane::{ALARM, CHANGED, FAINT, PLAIN, STRONG, span, spread},
    player::{KEYS, Player},
};
use crate::{
    report::timeline::Grain,
    view::text::{grouped, lines},
};
use ratatui::prelude::*;

fn paragraph(text: &str, style: Style, width: usize) -> impl Iterator<Item = Line<'static>> + use<> {
    lines(text, width).into_iter().map(move |line| span(line, style).into())
}

/// The title, the step's sentence, and what `check` found here.
pub fn header(player: Player<'_>, width: usize) -> Vec<Line<'static>> {
    let (timeline, step) = (player.timeline, player.step());
    let thread = if timeline.threads.len() > 1 { format!("thread {} · ", step.thread) } else { String::new() };
    let grain = match player.grain {
        Grain::Call => "call",
        Grain::Line => "line",
        Grain::Instruction => "instruction",
    };
    let position = format!(" {thread}step {} · depth {} · by {grain} ", grouped(step.seq), grouped(step.depth.into()));
    let name =
        vec![span(format!(" {}  ", timeline.name), STRONG), span(timeline.build.as_deref().unwrap_or_default(), PLAIN)];
    let mut rows = vec![spread(name.into(), span(" ", PLAIN), span(position, PLAIN), width).reversed()];
    rows.extend(paragraph(&timeline.tables.sentences[step.sentence as usize], STRONG, width).take(3));
    for mark in timeline.marks.iter().filter(|mark| mark.step == player.at).take(2) {
        let (sign, style) = sign(mark.damage);
        rows.extend(paragraph(&format!("{sign} {}", mark.text), style, width).take(3));
    }
    // The panes stay where they are, whether a sentence takes one line or two.
    rows.resize(rows.len().max(3), Line::default());
    rows
}

fn sign(damage: bool) -> (&'static str, Style) {
    if damage { ("✖", ALARM) } else { ("◆", CHANGED) }
}

/// The plot of depth along the run, the current step and the marks under it, and the chief keys.
pub fn footer(player: Player<'_>, width: usize) -> Vec<Line<'static>> {
    const BARS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
    let (timeline, count) = (player.timeline, player.timeline.steps.len());
    let column = |at: usize| at * width / count;
    let (mut peaks, mut depth) = (vec![0; width], 0);
    for (at, step) in timeline.steps.iter().enumerate() {
        depth = if step.thread == player.step().thread { step.depth } else { depth };
        peaks[column(at)..column(at + 1).max(column(at) + 1)].iter_mut().for_each(|peak| *peak = depth.max(*peak));
    }
    // An overflow would flatten everything before it.
    let peak = peaks.iter().copied().fold(1, u32::max);
    let scale = |depth: u32| if peak > 64 { f64::from(depth).ln_1p() } else { depth.into() };
    let bar = |(at, &depth): (usize, &u32)| {
        let style = if at <= column(player.at) { PLAIN.blue() } else { FAINT };
        span(BARS[(8.0 * scale(depth) / scale(peak)).ceil() as usize], style)
    };
    let mut track = vec![(" ", PLAIN); width];
    for damage in [false, true] {
        timeline
            .marks
            .iter()
            .filter(|mark| mark.damage == damage)
            .for_each(|mark| track[column(mark.step)] = sign(damage));
    }
    track[column(player.at)] = ("▲", STRONG);

    let hints = [
        Some(("← →", "step")),
        player.is_playing.then_some(("Space", "pause")),
        timeline.crash.map(|_| ("x", "crash")),
        timeline.marks.first().map(|_| ("m", "mark")),
        timeline.threads.get(1).map(|_| ("t", "thread")),
        Some(("o", "over")),
        Some(("u", "out")),
        Some(("d", "deepest")),
        Some(("c l i", "step size")),
        Some(("a", "assembly")),
        Some(("b", "textbook")),
        Some(("Tab", "pane")),
        Some(("z", "zoom")),
    ];
    let notice = if timeline.notices.is_empty() { "" } else { "Part of a longer run: " };
    let (mut keys, last) = (Line::default(), span(format!("{notice}? help  q quit"), STRONG));
    for (key, action) in hints.into_iter().flatten() {
        let hint = Line::from(vec![span(key, STRONG), span(format!(" {action}  "), FAINT)]);
        if keys.width() + hint.width() + last.width() <= width {
            keys.extend(hint);
        }
    }
    let (plot, track) = (peaks.iter().enumerate().map(bar), track.into_iter().map(|(sign, style)| span(sign, style)));
    let log_end = timeline.log_end.iter().flat_map(|sentence| paragraph(sentence, CHANGED, width));
    log_end.chain([plot.collect(), track.collect(), spread(keys, span(" ", PLAIN), last, width)]).collect()
}

/// The keys, the signs, and what the timeline leaves out.
pub fn help(player: Player<'_>, width: usize) -> Vec<Line<'static>> {
    const SIGNS: &str = "▶ runs next, ▷ waits for a call, and ● is what the last step changed. \
        ◆ is a departure from the textbook, and ✖ is damage.";
    let mut rows = vec![
        spread(span(" Keys", STRONG).into(), span(" ", PLAIN), span("any key goes back ", PLAIN), width).reversed(),
    ];
    rows.extend(KEYS.map(|(keys, action)| Line::from(vec![span(format!(" {keys:15}"), STRONG), span(action, PLAIN)])));
    rows.push(Line::default());
    rows.extend(paragraph(SIGNS, PLAIN, width));
    rows.extend(paragraph(&player.timeline.notices.join(" "), CHANGED, width));
    rows
}
