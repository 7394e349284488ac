//! The current step, and the keys that move it. They are those of the page.

use crate::report::timeline::{Grain, Move, Step, StepKind, Stored, Timeline};
use ratatui::crossterm::event::KeyCode;

#[derive(Clone, Copy)]
pub struct Player<'a> {
    pub timeline: &'a Timeline,
    /// An index of [`Timeline::steps`].
    pub at: usize,
    /// The thread that the keys go through. A gap has none of its own.
    pub thread: u32,
    /// The step from which threads are being looked at, so that looking at one and back changes nothing.
    present: usize,
    pub grain: Grain,
    pub assembly: bool,
    pub textbook: bool,
    pub is_playing: bool,
}

impl<'a> Player<'a> {
    pub fn new(timeline: &'a Timeline) -> Self {
        let mut player = Self {
            timeline,
            at: 0,
            thread: timeline.threads.first().map_or(1, |thread| thread.number),
            present: 0,
            grain: if timeline.grains.contains(&Grain::Line) { Grain::Line } else { Grain::Call },
            assembly: timeline.files.is_empty(),
            textbook: false,
            is_playing: false,
        };
        player.go(Some(timeline.start));
        player
    }

    pub fn step(self) -> Step {
        self.timeline.step(self.at)
    }

    /// The previous stop, which changes are shown from.
    pub fn before(self) -> Option<usize> {
        self.seek(false, u32::MAX)
    }

    /// What has been stored since then.
    pub fn stored(self) -> Stored {
        self.timeline.stored(self.at, self.thread, self.grain)
    }

    fn seek(self, forwards: bool, depth: u32) -> Option<usize> {
        self.timeline.seek(self.at, forwards, self.thread, self.grain, depth)
    }

    /// The last stop up to a step, or else the first of all.
    fn stop_by(self, at: usize) -> Option<usize> {
        let is_stop = |&at: &usize| self.timeline.is_stop(at, self.thread, self.grain);
        (0..=at).rfind(is_stop).or_else(|| (at..self.timeline.steps.len()).find(is_stop))
    }

    /// Where a key leads from here, if anywhere.
    fn destination(self, key: KeyCode) -> Option<usize> {
        let (timeline, last) = (self.timeline, self.timeline.steps.len() - 1);
        let depth = Some(self.step().depth).filter(|&depth| depth > 0).unwrap_or(u32::MAX);
        match key {
            KeyCode::Right | KeyCode::PageDown | KeyCode::Char('n') => self.seek(true, u32::MAX),
            KeyCode::Left | KeyCode::PageUp | KeyCode::Char('p') => self.before(),
            KeyCode::Char(key @ ('o' | 'O')) => self.seek(key == 'o', depth),
            KeyCode::Char(key @ ('u' | 'U')) => timeline.out(self.at, key == 'u'),
            KeyCode::Home => self.stop_by(0),
            KeyCode::End => self.stop_by(last),
            KeyCode::Char('d') => Some(timeline.deepest),
            KeyCode::Char('x') => timeline.crash,
            KeyCode::Char('m') => {
                Some(timeline.marks.iter().find(|mark| mark.step > self.at).or(timeline.marks.first())?.step)
            }
            KeyCode::Char(digit) => self.stop_by(last * digit.to_digit(10)? as usize / 10),
            _ => None,
        }
    }

    fn go(&mut self, destination: Option<usize>) {
        let Some(at) = destination else { return };
        (self.at, self.present, self.is_playing) = (at, at, false);
        if self.step().kind != StepKind::Gap {
            self.thread = self.step().thread;
        }
    }

    /// Makes a move, or gives the reason why it leads nowhere.
    pub fn follow(&mut self, destination: Move) -> Option<String> {
        destination.map(|at| self.go(Some(at))).err()
    }

    fn look_at_next_thread(&mut self) {
        let (threads, present) = (&self.timeline.threads, self.present);
        let next = threads.iter().find(|next| next.number > self.thread).or(threads.first());
        self.go(next.and_then(|next| self.timeline.thread_by(next.number, present)));
        self.present = present;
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
            KeyCode::Char('t') => self.look_at_next_thread(),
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
