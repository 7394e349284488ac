//! Which frames have died where, so that a dangling pointer can name the frame that it outlived.

use crate::run::{Event, Kind, Observer, RoutineId};

/// A frame that has ended.
#[derive(Clone, Copy, Debug)]
pub struct DeadFrame {
    pub cfa: u64,
    pub routine: RoutineId,
    /// The machine's step at which it was built.
    pub built_at: u32,
    /// The number of the event that ended it.
    pub seq: u64,
}

/// The last frame to die at each depth.
#[derive(Default)]
pub struct DeadFrames(Vec<Option<DeadFrame>>);

impl DeadFrames {
    /// Those within a few levels of `depth`.
    pub fn near(&self, depth: usize) -> Vec<DeadFrame> {
        const LEVELS: usize = 16;
        self.0.iter().skip(depth.saturating_sub(LEVELS)).take(2 * LEVELS).flatten().copied().collect()
    }
}

impl Observer for DeadFrames {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        if let (Kind::Return(_) | Kind::Unwind(_), Some(top)) = (event.kind, event.stack.top()) {
            let depth = event.stack.depth();
            if self.0.len() < depth {
                self.0.resize(depth, None);
            }
            self.0[depth - 1] =
                Some(DeadFrame { cfa: top.cfa(), routine: top.routine, built_at: top.built_at, seq: event.seq });
        }
    }
}
