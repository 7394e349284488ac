//! Shares out the terminal between the panes, and keeps which of them the keys go to.

use super::{
    bars, machine, objects,
    pane::{Choice, Pane},
    player::Player,
    source, stack, tree,
};
use crate::{
    report::timeline::{Timeline, WORDS, filled},
    view::text::lines,
};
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
enum PaneName {
    Source,
    Assembly,
    Stack,
    Objects,
    Tree,
    Registers,
    Output,
}

pub struct Screen<'a> {
    pub player: Player<'a>,
    tree: tree::Siblings,
    /// The room for the panes, as last drawn.
    body: Rect,
    /// The first row in sight, by [`PaneName`].
    tops: [usize; 7],
    focus: PaneName,
    /// A row of the pane that has the focus.
    chosen: Option<usize>,
    /// A slot or a field in it, which stays chosen from step to step.
    choice: Option<Choice>,
    /// Why the last key led nowhere.
    note: Option<String>,
    is_zoomed: bool,
    shows_help: bool,
}

fn beside<const N: usize>(area: Rect, widths: [Constraint; N]) -> [Rect; N] {
    Layout::horizontal(widths).spacing(1).areas(area)
}

fn under<const N: usize>(area: Rect, heights: [Constraint; N]) -> [Rect; N] {
    Layout::vertical(heights).areas(area)
}

/// The panes that there is room for. One that has the `focus` takes the place of another if need be.
fn arrange(body: Rect, player: Player<'_>, focus: PaneName) -> Vec<(PaneName, Rect)> {
    use PaneName::{Assembly, Objects, Output, Registers, Source, Stack, Tree};
    let (timeline, with_assembly) = (player.timeline, player.assembly);
    let (has_heap, has_objects) = (!timeline.blocks.is_empty(), has_objects(timeline));
    let all = if body.width >= WIDE {
        let side = if has_heap { body.width * 3 / 10 } else { (body.width / 5).clamp(24, 48) };
        let [left, stack, right] = beside(body, [Fill(5), Fill(6), Length(side)]);
        let [source, assembly, output] = under(left, [Fill(4), Fill(4 * u16::from(with_assembly)), Fill(2)]);
        let objects = Fill(if has_heap { 3 } else { has_objects.into() });
        let [objects, tree, registers] = under(right, [objects, Fill(2), Length((body.height / 3).min(12))]);
        vec![
            (Stack, stack),
            (Objects, objects),
            (Tree, tree),
            (Registers, registers),
            (Output, output),
            (Source, source),
            (Assembly, assembly),
        ]
    } else {
        let columns = [Fill(1), Length((body.width * if has_heap { 4 } else { 3 } / 10).max(24))];
        let [top, bottom] = under(body, [Fill(2), Fill(3)]);
        let [source, second] = beside(top, if with_assembly { [Fill(1); 2] } else { columns });
        let [stack, right] = beside(bottom, columns);
        let [third, output] = under(right, [Length((right.height * 3 / 4).min(16)), Fill(1)]);
        let shows_objects = focus == Objects || focus != Registers && has_objects && !with_assembly;
        let third = (if shows_objects { Objects } else { Registers }, third);
        let second = (if with_assembly && focus != Tree { Assembly } else { Tree }, second);
        vec![(Stack, stack), third, (Output, output), (Source, source), second]
    };
    all.into_iter().filter(|(name, _)| exists(*name, player)).collect()
}

fn has_objects(timeline: &Timeline) -> bool {
    !timeline.blocks.is_empty() || !timeline.statics.0.is_empty()
}

fn exists(name: PaneName, player: Player<'_>) -> bool {
    match name {
        PaneName::Assembly => player.assembly,
        PaneName::Objects => has_objects(player.timeline),
        _ => true,
    }
}

impl<'a> Screen<'a> {
    pub fn new(timeline: &'a Timeline) -> Self {
        let (body, tops, chosen, choice, note, is_zoomed, shows_help) = Default::default();
        let (player, tree) = (Player::new(timeline), tree::Siblings::new(timeline));
        Self { player, tree, body, tops, focus: PaneName::Stack, chosen, choice, note, is_zoomed, shows_help }
    }

    fn pane(&self, name: PaneName, area: Rect) -> Pane<'_> {
        let (player, width) = (self.player, area.width.into());
        match name {
            PaneName::Source => source::source(player, width),
            PaneName::Assembly => source::assembly(player, width),
            PaneName::Stack => stack::stack(player, width),
            PaneName::Objects => objects::objects(player, width),
            PaneName::Tree => self.tree.pane(player, width),
            PaneName::Registers => machine::registers(player, width),
            PaneName::Output => machine::output(player, width),
        }
    }

    fn panes(&self) -> Vec<(PaneName, Rect)> {
        if self.is_zoomed { vec![(self.focus, self.body)] } else { arrange(self.body, self.player, self.focus) }
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        let width = area.width.into();
        if area.width < MIN_SIZE.width || area.height < MIN_SIZE.height {
            self.body = Rect::ZERO;
            return Text::from_iter(lines("The terminal is too small. Make it 80×24, or press q.", width))
                .render(area, buffer);
        }
        if self.shows_help {
            return Text::from(bars::help(width)).render(area, buffer);
        }
        let choice = self.choice.as_ref().map(|Choice { name, bytes, .. }| {
            let extent =
                filled(WORDS.extent, &[&(bytes.end - bytes.start).to_string(), &format!("{:#x}", bytes.start)]);
            format!("{name} {extent}: w goes to its last store, and W to its next").trim_start().to_owned()
        });
        let note = self.note.as_deref().or(choice.as_deref());
        let (header, footer) = (bars::header(self.player, note, width), bars::footer(self.player, width));
        let heights = [Length((header.len() as u16).min(area.height / 3)), Fill(1), Length(footer.len() as u16)];
        let [above, body, below] = under(area, heights);
        Text::from(header).render(above, buffer);
        Text::from(footer).render(below, buffer);
        self.body = body;
        if !exists(self.focus, self.player) {
            (self.focus, self.chosen) = (PaneName::Stack, None);
        }
        let (panes, mut tops) = (self.panes(), self.tops);
        for (name, area) in panes {
            let has_focus = name == self.focus;
            let mut pane = self.pane(name, area);
            let chosen =
                self.choice_in(&pane).map(|index| pane.choices[index].row).or(self.chosen).filter(|_| has_focus);
            pane.wanted.retain(|_| chosen.is_none());
            pane.draw(area, buffer, &mut tops[name as usize], has_focus, chosen);
        }
        self.tops = tops;
    }

    /// The index of what is chosen among the choices of `pane`.
    fn choice_in(&self, pane: &Pane<'_>) -> Option<usize> {
        pane.choices.iter().position(|choice| self.choice.as_ref().is_some_and(|it| it.bytes == choice.bytes))
    }

    /// Moves the choice in the pane that has the focus by so many rows, or with 0 goes to its step.
    fn browse(&mut self, distance: isize) {
        let Some((_, area)) = self.panes().into_iter().find(|(name, area)| *name == self.focus && !area.is_empty())
        else {
            return;
        };
        let pane = self.pane(self.focus, area);
        let wanted = pane.wanted.last().copied().unwrap_or(0);
        let (row, choice, step) = if let Some(last) = pane.choices.len().checked_sub(1) {
            let nearest = pane.choices.partition_point(|choice| choice.row < wanted);
            let index = self.choice_in(&pane).map_or(nearest, |index| index.saturating_add_signed(distance));
            (None, Some(pane.choices[index.min(last)].clone()), None)
        } else {
            let row = self.chosen.unwrap_or(wanted).saturating_add_signed(distance).min(pane.length.saturating_sub(1));
            if distance == 0 { (None, None, (pane.step_of)(row)) } else { (Some(row), None, None) }
        };
        drop(pane);
        (self.chosen, self.choice) = (row, choice);
        self.note = step.and_then(|step| self.player.follow(step));
    }

    fn go_to_store(&mut self, forwards: bool) {
        let Player { timeline, at, grain, .. } = self.player;
        let store = self.choice.as_ref().map(|choice| timeline.store_to(&choice.bytes, at, forwards, grain));
        self.note = self.player.follow(store.unwrap_or_else(|| Err(WORDS.nothing_chosen.to_owned())));
    }

    fn move_focus(&mut self, forwards: bool) {
        use PaneName::{Assembly, Objects, Output, Registers, Source, Stack, Tree};
        let all = [Stack, Objects, Registers, Output, Source, Assembly, Tree];
        let names: Vec<_> = all.into_iter().filter(|name| exists(*name, self.player)).collect();
        let now = names.iter().position(|name| *name == self.focus).unwrap_or(0);
        (self.focus, self.choice) = (names[(now + if forwards { 1 } else { names.len() - 1 }) % names.len()], None);
    }

    pub fn press(&mut self, key: KeyCode) {
        self.note = None;
        if std::mem::take(&mut self.shows_help) {
            return;
        }
        match key {
            KeyCode::Up => return self.browse(-1),
            KeyCode::Down => return self.browse(1),
            KeyCode::Enter if self.choice.is_none() => return self.browse(0),
            KeyCode::Enter | KeyCode::Char('w') => self.go_to_store(false),
            KeyCode::Char('W') => self.go_to_store(true),
            KeyCode::Char('?') => (self.shows_help, self.player.is_playing) = (true, false),
            KeyCode::Char('z') => self.is_zoomed ^= true,
            KeyCode::Esc => (self.is_zoomed, self.choice) = (false, None),
            KeyCode::Tab | KeyCode::BackTab => self.move_focus(key == KeyCode::Tab),
            _ => self.player.press(key),
        }
        self.chosen = None;
    }
}
