//! The statics, and the heap with each structure as an outline.

use super::{
    cells::Rows,
    pane::{ALARM, FAINT, Pane, STRONG, span},
    player::Player,
};
use crate::report::timeline::{CardAt, CardKind, Field, WORDS};
use ratatui::prelude::*;

/// Of a larger heap, so many blocks on either side of the news are listed. Stepping brings the others.
const AROUND: usize = 1000;

fn fields(card: CardAt<'_>) -> Vec<Field> {
    card.shape.rows.iter().flat_map(|row| row.fields.clone()).collect()
}

pub fn objects(player: Player<'_>, width: usize) -> Pane<'_> {
    let (timeline, at, stored, mut rows) = (player.timeline, player.at, player.stored(), Rows::default());
    let statics = timeline.listed(&timeline.statics, at);
    for card in &statics {
        for row in &card.shape.rows {
            rows.flow(*card, &row.fields, &row.declaration, &stored, span(&row.declaration, STRONG).into(), width);
        }
        rows.lines.extend(card.shape.remarks.iter().map(|text| span(text, FAINT).into()));
    }
    let blocks: Vec<_> = timeline.heap(at).collect();
    let before = player.before().unwrap_or(at);
    let is_news = |id, card: CardAt<'_>| {
        let is_stored = card.shape.rows.iter().any(|row| stored.touches(&card.range(row.offset, row.size)));
        is_stored || timeline.card(id, before).is_none_or(|old| !std::ptr::eq(old.shape, card.shape))
    };
    // Without news, the block that the newest pointer leads to.
    let pointed_at = || {
        let cards = statics.iter().copied().chain(timeline.listed(&timeline.stack, at));
        let arrows = cards.flat_map(|card| fields(card).into_iter().flat_map(move |field| card.arrows(&field)));
        let target = arrows.filter_map(|arrow| arrow.block).next_back()?;
        blocks.iter().position(|(block, _)| block.card == target)
    };
    let news = blocks.iter().position(|(block, card)| is_news(block.card, *card)).or_else(pointed_at);
    let (first, mut wanted) = (news.unwrap_or(0).saturating_sub(AROUND), None);
    for (index, (block, card)) in blocks.iter().enumerate().skip(first).take(2 * AROUND) {
        wanted = wanted.or((news == Some(index)).then_some(rows.lines.len()));
        let indent = "  ".repeat((block.level as usize).min(width / 6));
        match card.shape.kind {
            CardKind::Freed => {
                rows.lines.push(span(format!("{indent}✖ {}: {}", card.label(), card.summary()), ALARM).into())
            }
            _ => {
                let lead = Line::from(span(format!("{indent}{}", card.label()), STRONG.cyan()));
                rows.flow(*card, &fields(*card), card.label(), &stored, lead, width);
            }
        }
    }
    let title = match (timeline.statics.0.is_empty(), timeline.blocks.is_empty()) {
        (true, _) => "Heap",
        (_, true) => "Statics",
        _ => "Statics and heap",
    };
    if rows.lines.is_empty() { Pane::empty(title, WORDS.no_blocks, width) } else { rows.pane(title.to_owned(), wanted) }
}
