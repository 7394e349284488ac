//! The current step, and the keys that move it. They are those of the page.

use crate::report::timeline::{Grain, Place, Step, Timeline};
use ratatui::crossterm::event::KeyCode;

/// What `?` shows.
pub const KEYS: [(&str, &str); 15] = [
    ("→ ←  n p", "Next step, previous step"),
    ("c l i", "Step by call, by line, by instruction"),
    ("o O", "Over calls, forwards and backwards"),
    ("u U", "Up out of this call, forwards and backwards"),
    ("Space", "Play or pause"),
    ("Home End", "First step, last step"),
    ("0 to 9", "So many tenths along the timeline"),
    ("d x m", "Deepest point, crash, next mark"),
    ("a b", "Assembly, the textbook's records"),
    ("t", "Next thread"),
    ("Tab", "Choose a pane"),
    ("↑ ↓ PgUp PgDn", "Choose a row in it"),
    ("Enter", "Go to the chosen line or call"),
    ("z", "Give the pane the whole screen, or take it back"),
    ("q", "Quit"),
];

#[derive(Clone, Copy)]
pub struct Player<'a> {
    pub timeline: &'a Timeline,
    /// An index of [`Timeline::steps`].
    pub at: usize,
    pub grain: Grain,
    pub assembly: bool,
    pub textbook: bool,
    pub is_playing: bool,
}

impl<'a> Player<'a> {
    pub fn new(timeline: &'a Timeline) -> Self {
        let grain = if timeline.grains.contains(&Grain::Line) { Grain::Line } else { Grain::Call };
        Self {
            timeline,
            at: timeline.start,
            grain,
            assembly: timeline.tables.files.is_empty(),
            textbook: false,
            is_playing: false,
        }
    }

    pub fn step(self) -> &'a Step {
        &self.timeline.steps[self.at]
    }

    pub fn place(self) -> Option<Place> {
        self.step().state.place.map(|place| self.timeline.tables.places[place as usize])
    }

    pub fn step_before(self) -> Option<&'a Step> {
        self.timeline.step_before(self.at, self.grain)
    }

    fn seek(self, forwards: bool, depth: u32) -> Option<usize> {
        self.timeline.seek(self.at, forwards, self.grain, depth)
    }

    fn steps_of(self, thread: u32) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.timeline.steps.len()).filter(move |&at| self.timeline.steps[at].thread == thread)
    }

    /// Where a thread is by the step `at` an index, or else where it starts.
    fn thread_by(self, thread: u32, at: usize) -> Option<usize> {
        self.steps_of(thread).rfind(|&index| index <= at).or_else(|| self.steps_of(thread).next())
    }

    /// Where a key leads from here, if anywhere.
    fn destination(self, key: KeyCode) -> Option<usize> {
        let (timeline, &Step { depth, thread, .. }) = (self.timeline, self.step());
        match key {
            KeyCode::Right | KeyCode::Char('n') => self.seek(true, u32::MAX),
            KeyCode::Left | KeyCode::Char('p') => self.seek(false, u32::MAX),
            KeyCode::Char(key @ ('o' | 'O')) => self.seek(key == 'o', depth),
            KeyCode::Char(key @ ('u' | 'U')) => self.seek(key == 'u', depth.checked_sub(1)?),
            KeyCode::Home => self.steps_of(thread).next(),
            KeyCode::End => self.steps_of(thread).next_back(),
            KeyCode::Char('d') => Some(timeline.deepest),
            KeyCode::Char('x') => timeline.crash,
            KeyCode::Char('m') => {
                Some(timeline.marks.iter().find(|mark| mark.step > self.at).or(timeline.marks.first())?.step)
            }
            KeyCode::Char('t') => self.thread_by(
                *timeline.threads.iter().find(|&&next| next > thread).or(timeline.threads.first())?,
                self.at,
            ),
            KeyCode::Char(digit) => {
                let at = self.thread_by(thread, timeline.steps.len() * digit.to_digit(10)? as usize / 10)?;
                let is_stop = timeline.steps[at].grains & self.grain as u8 != 0;
                Self { at, ..self }.seek(false, u32::MAX).filter(|_| !is_stop).or(Some(at))
            }
            _ => None,
        }
    }

    pub fn go(&mut self, destination: Option<usize>) {
        if let Some(at) = destination {
            (self.at, self.is_playing) = (at, false);
        }
    }

    pub fn play_on(&mut self) {
        self.go(self.destination(KeyCode::Right));
        self.is_playing = self.destination(KeyCode::Right).is_some();
    }

    fn step_by(&mut self, grain: Grain) {
        if self.timeline.grains.contains(&grain) {
            (self.grain, self.assembly) = (grain, self.assembly || grain == Grain::Instruction);
        }
    }

    pub fn press(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char('c') => self.step_by(Grain::Call),
            KeyCode::Char('l') => self.step_by(Grain::Line),
            KeyCode::Char('i') => self.step_by(Grain::Instruction),
            KeyCode::Char('a') => self.assembly ^= true,
            KeyCode::Char('b') => self.textbook ^= true,
            KeyCode::Char(' ') => {
                if self.destination(KeyCode::Right).is_none() {
                    self.press(KeyCode::Home);
                }
                self.is_playing ^= true;
            }
            _ => self.go(self.destination(key)),
        }
    }
}
