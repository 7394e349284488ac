//! C++ exceptions: where they are thrown, and where they are caught.
//!
//! A `throw` in traced code has a probe. One in a library shows only at the first landing pad.

use super::Cursor;
use crate::{
    binary::RuntimeAddr,
    run::{Captured, Exception, Kind, Observer},
};

/// An exception that a library catches is never seen to end, so only the latest are remembered.
const MAX_UNCAUGHT: usize = 8;

/// What a thread is throwing.
#[derive(Clone, Default)]
pub(super) struct Throwing {
    /// The objects that have been thrown and not caught. A destructor may throw and catch another.
    uncaught: Vec<u64>,
    /// A `throw;` whose exception has yet to show.
    rethrown_at: Option<RuntimeAddr>,
}

impl<O: Observer + ?Sized> Cursor<'_, O> {
    /// Traced code at `pc` throws.
    pub(super) fn throw(&mut self, pc: RuntimeAddr, captured: Captured<'_>) {
        match Exception::as_thrown(captured) {
            Some(exception) => self.tell_thrown(Exception { pc: Some(pc), ..exception }),
            None => self.thread.throwing.rethrown_at = Some(pc),
        }
    }

    /// Control has landed. Only the probe of a C++ landing pad captures anything.
    pub(super) fn notice_exception(&mut self, captured: Captured<'_>) {
        let is_new = |exception: &Exception| !self.thread.throwing.uncaught.contains(&exception.object);
        if let Some(exception) = Exception::at_landing_pad(captured).filter(is_new) {
            let pc = self.thread.throwing.rethrown_at.take();
            self.tell_thrown(Exception { pc, is_rethrown: pc.is_some(), ..exception });
        }
    }

    /// A handler at `pc` in traced code begins.
    pub(super) fn catch(&mut self, pc: RuntimeAddr, captured: Captured<'_>) {
        if let Some(exception) = Exception::as_caught(captured) {
            self.thread.throwing.uncaught.retain(|&object| object != exception.object);
            self.emit(Kind::Catch(&Exception { pc: Some(pc), ..exception }));
        }
    }

    fn tell_thrown(&mut self, exception: Exception) {
        let uncaught = &mut self.thread.throwing.uncaught;
        uncaught.drain(..uncaught.len().saturating_sub(MAX_UNCAUGHT));
        uncaught.push(exception.object);
        self.emit(Kind::Throw(&exception));
    }
}
