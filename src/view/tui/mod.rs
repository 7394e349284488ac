//! `tui`: a timeline in the terminal, with the panes and the keys of the page.

mod bars;
mod cells;
mod machine;
mod objects;
mod pane;
mod player;
mod screen;
mod source;
mod stack;
mod tree;

use crate::report::timeline::Timeline;
use ratatui::{
    DefaultTerminal,
    crossterm::{
        cursor::Show,
        event::{self, Event, KeyCode, KeyModifiers},
        execute,
    },
    style::Color,
};
use screen::Screen;
use std::{io, time::Duration};

const PLAY_INTERVAL: Duration = Duration::from_millis(700);

/// Takes over the terminal until the user quits. It is restored after an error or a panic too.
pub fn run(timeline: &Timeline, colour: bool) -> io::Result<()> {
    let shown = ratatui::try_init().and_then(|mut terminal| show(&mut terminal, Screen::new(timeline), colour));
    shown.and(ratatui::try_restore())
}

/// Restores the terminal from any thread, for a process that is about to end. Nothing more can be drawn.
pub fn abandon() {
    let mut out = io::stdout().lock();
    // The terminal may be gone.
    ratatui::try_restore().and(execute!(out, Show)).ok();
    std::mem::forget(out);
}

fn show(terminal: &mut DefaultTerminal, mut screen: Screen<'_>, colour: bool) -> io::Result<()> {
    // Resizes are noticed only from the first poll on, so that comes before the first drawing.
    event::poll(Duration::ZERO)?;
    loop {
        terminal.draw(|frame| {
            let (area, buffer) = (frame.area(), frame.buffer_mut());
            screen.draw(area, buffer);
            buffer.content.iter_mut().filter(|_| !colour).for_each(|cell| cell.fg = Color::Reset);
        })?;
        if screen.player.is_playing && !event::poll(PLAY_INTERVAL)? {
            screen.player.play_on();
        } else if let Event::Key(key) = event::read()? {
            match (key.code, key.modifiers.difference(KeyModifiers::SHIFT)) {
                (KeyCode::Char('c' | 'd'), KeyModifiers::CONTROL) | (KeyCode::Char('q'), _) => return Ok(()),
                (code, KeyModifiers::NONE) => screen.press(code),
                _ => {}
            }
        }
    }
}
