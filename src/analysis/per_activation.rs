//! An analysis's own notes on each live activation.

use crate::run::Event;
use rustc_hash::FxHashMap;

/// A `T` for each activation of each machine stack. It need not see every event.
#[derive(Default)]
pub struct PerActivation<T> {
    stacks: FxHashMap<u32, (Vec<u64>, Vec<T>)>,
}

impl<T: Default> PerActivation<T> {
    /// The notes on the event's activations, oldest first. It takes time for what has changed, not for the depth.
    pub fn of(&mut self, event: &Event<'_>) -> &mut [T] {
        let (frames, (ids, notes)) = (event.stack.frames(), self.stacks.entry(event.stack.number).or_default());
        let is_shared = |&index: &usize| ids[index] == frames.at(index).id;
        let shared = (0..ids.len().min(frames.len())).rfind(is_shared).map_or(0, |last| last + 1);
        ids.truncate(shared);
        ids.extend(frames.slice(shared..).iter().map(|frame| frame.id));
        notes.truncate(shared);
        notes.resize_with(frames.len(), T::default);
        notes
    }
}
