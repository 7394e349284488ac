//! What lies above and below the panes, and the help that covers them.

use super::{
    pane::{ALARM, CHANGED, FAINT, PLAIN, STRONG, span, spread},
    player::Player,
};
use crate::{
    report::timeline::{Grain, KEYS, WORDS, filled},
    view::text::{grouped, lines},
};
use ratatui::prelude::*;

fn paragraph(text: &str, style: Style, width: usize) -> impl Iterator<Item = Line<'static>> + use<> {
    lines(text, width).into_iter().map(move |line| span(line, style).into())
}

/// The title, the step's sentence, and what `check` found here. A `note` answers the last key.
pub fn header(player: Player<'_>, note: Option<&str>, width: usize) -> Vec<Line<'static>> {
    let (timeline, step) = (player.timeline, player.step());
    let thread = (timeline.threads.len() > 1).then(|| filled(WORDS.thread, &[&player.thread.to_string()]) + " · ");
    let grain = match player.grain {
        Grain::Call => "call",
        Grain::Line => "line",
        Grain::Instruction => "instruction",
    };
    let position = filled(WORDS.position, &[&grouped(step.seq), &grouped(step.depth.into())]);
    let position = format!(" {}{position} · by {grain} ", thread.unwrap_or_default());
    let name =
        vec![span(format!(" {}  ", timeline.name), STRONG), span(timeline.build.as_deref().unwrap_or_default(), PLAIN)];
    let mut rows = vec![spread(name.into(), span(" ", PLAIN), span(position, PLAIN), width).reversed()];
    rows.extend(paragraph(&timeline.sentence(player.at), STRONG, width));
    rows.extend(note.into_iter().flat_map(|note| paragraph(note, CHANGED, width)));
    for mark in timeline.marks.iter().filter(|mark| mark.step == player.at) {
        let (sign, style) = sign(mark.is_mistake);
        rows.extend(paragraph(&format!("{sign} {}", mark.text), style, width));
    }
    // The panes stay where they are, whether a sentence takes one line or two.
    rows.resize(rows.len().max(3), Line::default());
    rows
}

fn sign(is_mistake: bool) -> (&'static str, Style) {
    if is_mistake { ("✖", ALARM) } else { ("◆", CHANGED) }
}

/// The plot of depth along the run, the current step and the marks under it, and the chief keys.
pub fn footer(player: Player<'_>, width: usize) -> Vec<Line<'static>> {
    const BARS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
    let (timeline, count) = (player.timeline, player.timeline.steps.len());
    let column = |at: usize| at * width / count;
    let mut peaks = vec![0; width];
    let mut own = timeline.thread.spans(count).filter(|(_, thread)| *thread == u64::from(player.thread)).peekable();
    for (steps, depth) in timeline.depth.spans(count) {
        while own.next_if(|(own, _)| own.end <= steps.start).is_some() {}
        if own.peek().is_some_and(|(own, _)| own.start < steps.end) {
            let columns = column(steps.start)..column(steps.end).max(column(steps.start) + 1);
            peaks[columns].iter_mut().for_each(|peak| *peak = (depth as u32).max(*peak));
        }
    }
    // An overflow would flatten everything before it.
    let peak = peaks.iter().copied().fold(1, u32::max);
    let scale = |depth: u32| if peak > 64 { f64::from(depth).ln_1p() } else { depth.into() };
    let bar = |(at, &depth): (usize, &u32)| {
        let style = if at <= column(player.at) { PLAIN.blue() } else { FAINT };
        span(BARS[(8.0 * scale(depth) / scale(peak)).ceil() as usize], style)
    };
    let mut track = vec![(" ", PLAIN); width];
    let marks = |is_mistake| timeline.marks.iter().filter(move |mark| mark.is_mistake == is_mistake);
    marks(false).for_each(|mark| track[column(mark.step)] = sign(false));
    timeline.gaps.iter().for_each(|gap| track[column(gap.step)] = ("⋯", CHANGED));
    marks(true).for_each(|mark| track[column(mark.step)] = sign(true));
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
        Some(("w", "who wrote")),
        Some(("z", "zoom")),
    ];
    let (mut keys, last) = (Line::default(), span("? help  q quit", STRONG));
    for (key, action) in hints.into_iter().flatten() {
        let hint = Line::from(vec![span(key, STRONG), span(format!(" {action}  "), FAINT)]);
        if keys.width() + hint.width() + last.width() <= width {
            keys.extend(hint);
        }
    }
    let (plot, track) = (peaks.iter().enumerate().map(bar), track.into_iter().map(|(sign, style)| span(sign, style)));
    let notices = timeline.notices.iter().flat_map(|sentence| paragraph(sentence, CHANGED, width));
    notices.chain([plot.collect(), track.collect(), spread(keys, span(" ", PLAIN), last, width)]).collect()
}

/// The keys and the signs.
pub fn help(width: usize) -> Vec<Line<'static>> {
    const OWN_KEYS: [(&str, &str); 3] = [
        ("0 to 9", "So many tenths along the timeline"),
        ("z", "Give the pane the whole screen, or take it back"),
        ("q", "Quit"),
    ];
    let mut rows = vec![
        spread(span(" Keys", STRONG).into(), span(" ", PLAIN), span("any key goes back ", PLAIN), width).reversed(),
    ];
    let keys = KEYS.into_iter().chain(OWN_KEYS);
    rows.extend(keys.map(|(keys, action)| Line::from(vec![span(format!(" {keys:19}"), STRONG), span(action, PLAIN)])));
    rows.push(Line::default());
    rows.extend(paragraph(WORDS.signs, PLAIN, width));
    rows
}
