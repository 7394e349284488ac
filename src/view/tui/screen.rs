//! Shares out the terminal between the panes, and keeps which of them the keys go to.

use super::{bars, machine, pane::Pane, player::Player, source, stack, tree};
use crate::{report::timeline::Timeline, view::text::lines};
use ratatui::{
    crossterm::event::KeyCode,
    layout::Constraint::{Fill, Length},
    prelude::*,
};

/// It is made for 80×24, but does what it can down to this.
const MIN_SIZE: Size = Size::new(60, 16);
/// From this width on, there are three columns as on the page.
const WIDE: u16 = 140;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Name {
    Source,
    Assembly,
    Stack,
    Tree,
    Registers,
    Output,
}

pub struct Screen<'a> {
    pub player: Player<'a>,
    tree: tree::Rows,
    /// The room for the panes, as last drawn.
    body: Rect,
    /// The first row in sight, by [`Name`].
    tops: [usize; 6],
    focus: Name,
    /// A row of the pane that has the focus.
    chosen: Option<usize>,
    is_zoomed: bool,
    shows_help: bool,
}

fn beside<const N: usize>(area: Rect, widths: [Constraint; N]) -> [Rect; N] {
    Layout::horizontal(widths).spacing(1).areas(area)
}

fn under<const N: usize>(area: Rect, heights: [Constraint; N]) -> [Rect; N] {
    Layout::vertical(heights).areas(area)
}

/// The panes that there is room for, in the order in which Tab visits them.
fn arrange(body: Rect, with_assembly: bool) -> Vec<(Name, Rect)> {
    use Name::{Assembly, Output, Registers, Source, Stack, Tree};
    if body.width >= WIDE {
        let [left, stack, right] = beside(body, [Fill(5), Fill(6), Length((body.width / 5).clamp(24, 48))]);
        let [code, output] = under(left, [Fill(4), Fill(1)]);
        let [source, assembly] = under(code, [Fill(1), Fill(with_assembly.into())]);
        let [tree, registers] = under(right, [Fill(1), Length((body.height / 2).min(12))]);
        let all = [
            (Stack, stack),
            (Tree, tree),
            (Registers, registers),
            (Output, output),
            (Source, source),
            (Assembly, assembly),
        ];
        return all.into_iter().filter(|(name, _)| with_assembly || *name != Assembly).collect();
    }
    let columns = [Fill(1), Length((body.width * 3 / 10).max(24))];
    let [top, bottom] = under(body, [Fill(2), Fill(3)]);
    let [source, second] = beside(top, if with_assembly { [Fill(1); 2] } else { columns });
    let [stack, right] = beside(bottom, columns);
    let [registers, output] = under(right, [Length((right.height * 2 / 3).min(11)), Fill(1)]);
    let second = (if with_assembly { Assembly } else { Tree }, second);
    vec![(Stack, stack), (Registers, registers), (Output, output), (Source, source), second]
}

impl<'a> Screen<'a> {
    pub fn new(timeline: &'a Timeline) -> Self {
        let (body, tops, chosen, is_zoomed, shows_help) = Default::default();
        let (player, tree) = (Player::new(timeline), tree::Rows::new(timeline));
        Self { player, tree, body, tops, focus: Name::Stack, chosen, is_zoomed, shows_help }
    }

    fn pane(&self, name: Name, area: Rect) -> Pane<'_> {
        let (player, width) = (self.player, area.width.into());
        match name {
            Name::Source => source::source(player, width),
            Name::Assembly => source::assembly(player, width),
            Name::Stack => stack::stack(player, width),
            Name::Tree => self.tree.pane(player, width),
            Name::Registers => machine::registers(player, width),
            Name::Output => machine::output(player, width),
        }
    }

    fn panes(&self) -> Vec<(Name, Rect)> {
        if self.is_zoomed { vec![(self.focus, self.body)] } else { arrange(self.body, self.player.assembly) }
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        let width = area.width.into();
        if area.width < MIN_SIZE.width || area.height < MIN_SIZE.height {
            self.body = Rect::ZERO;
            return Text::from_iter(lines("The terminal is too small. Make it 80×24, or press q.", width))
                .render(area, buffer);
        }
        if self.shows_help {
            return Text::from(bars::help(self.player, width)).render(area, buffer);
        }
        let (header, footer) = (bars::header(self.player, width), bars::footer(self.player, width));
        let heights = [Length((header.len() as u16).min(area.height / 3)), Fill(1), Length(footer.len() as u16)];
        let [above, body, below] = under(area, heights);
        Text::from(header).render(above, buffer);
        Text::from(footer).render(below, buffer);
        self.body = body;
        let (panes, mut tops) = (self.panes(), self.tops);
        if panes.iter().all(|(name, _)| *name != self.focus) {
            (self.focus, self.chosen) = (Name::Stack, None);
        }
        for (name, area) in panes {
            let has_focus = name == self.focus;
            let (mut pane, chosen) = (self.pane(name, area), self.chosen.filter(|_| has_focus));
            pane.wanted.retain(|_| chosen.is_none());
            pane.draw(area, buffer, &mut tops[name as usize], has_focus, chosen);
        }
        self.tops = tops;
    }

    /// The row that a key chooses in the pane that has the focus, and the step that it goes to.
    fn browse(&self, key: KeyCode) -> Option<(Option<usize>, Option<usize>)> {
        let (_, area) = self.panes().into_iter().find(|(name, area)| *name == self.focus && !area.is_empty())?;
        let (pane, page) = (self.pane(self.focus, area), usize::from(area.height) - 1);
        let last = pane.length.checked_sub(1)?;
        let row = self.chosen.or(pane.wanted.last().copied()).unwrap_or(0).min(last);
        let row = match key {
            KeyCode::Up => row.saturating_sub(1),
            KeyCode::Down => row + 1,
            KeyCode::PageUp => row.saturating_sub(page),
            KeyCode::PageDown => row + page,
            _ => return Some((None, Some((pane.step_of)(row)?))),
        };
        Some((Some(row.min(last)), None))
    }

    pub fn press(&mut self, key: KeyCode) {
        if std::mem::take(&mut self.shows_help) {
            return;
        }
        if let KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown | KeyCode::Enter = key {
            let (chosen, step) = self.browse(key).unwrap_or((self.chosen, None));
            self.chosen = chosen;
            return self.player.go(step);
        }
        self.chosen = None;
        match key {
            KeyCode::Char('?') => (self.shows_help, self.player.is_playing) = (true, false),
            KeyCode::Char('z') => self.is_zoomed ^= true,
            KeyCode::Esc => self.is_zoomed = false,
            KeyCode::Tab | KeyCode::BackTab => {
                let panes = arrange(self.body, self.player.assembly);
                let now = panes.iter().position(|(name, _)| *name == self.focus).unwrap_or(0);
                self.focus = panes[(now + if key == KeyCode::Tab { 1 } else { panes.len() - 1 }) % panes.len()].0;
            }
            _ => self.player.press(key),
        }
    }
}
