//! Passes over plain calls that an observer only counts. Most return again within a few hits, and so need
//! neither an activation nor an event.

use super::{Cursor, hits::NEAR};
use crate::run::{CountedCall, Observer, Origin, RoutineId, header, program::Usual};

/// Calls that have been counted and have not returned. Deeper nests are rare, and take the usual way.
const MAX_OPEN: usize = 64;

/// A call that is not on the control stack yet.
#[derive(Clone, Copy)]
pub(super) struct Open<'w> {
    /// From its hit on.
    words: &'w [u64],
    rsp: u64,
    return_address: u64,
    routine: RoutineId,
    id: u64,
}

/// Room for the open calls, above an entry for the top activation.
pub(super) fn scratch<'w>() -> [Open<'w>; MAX_OPEN] {
    [Open { words: &[], rsp: 0, return_address: 0, routine: RoutineId(0), id: 0 }; MAX_OPEN]
}

impl<O: Observer + ?Sized> Cursor<'_, O> {
    /// Takes hits for as long as the observer only counts each, and gives the rest.
    #[inline(never)]
    pub(super) fn count_calls<'w>(&mut self, mut words: &'w [u64], open: &mut [Open<'w>; MAX_OPEN]) -> &'w [u64] {
        let is_calm = self.thread.escape.is_none() && self.thread.handlers.is_empty();
        let Some(top) = self.thread.stack.top().filter(|_| is_calm) else { return words };
        open[0].rsp = top.rsp;
        let (sites, thread, depth, first_id) =
            (&self.program.sites[..], self.thread.number, self.thread.stack.depth(), self.counts.activations);
        let (observer, mut count, mut id) = (&mut *self.observer, 0, first_id);
        while let &[header, rsp, first, second, ..] = words
            && let Some(site) = sites.get(header::probe(header) as usize)
            && let Some(after) = words.get(2 + header::sources(header)..)
        {
            let top = &open[count % MAX_OPEN];
            match site.usual {
                Usual::Entry(routine)
                    if top.rsp.wrapping_sub(rsp).wrapping_sub(1) < NEAR
                        && count + 1 < MAX_OPEN
                        && header::sources(header) >= 2 =>
                {
                    if !observer.count_call(CountedCall { thread, routine, rsp, depth: depth + count + 1 }) {
                        break;
                    }
                    (count, id) = (count + 1, id + 1);
                    open[count] = Open { words, rsp, return_address: second, routine, id };
                }
                Usual::Return if count > 0 && (top.rsp, top.return_address) == (rsp, first) => {
                    observer.count_return(top.routine);
                    count -= 1;
                }
                _ => break,
            }
            words = after;
        }
        for call in &open[1..=count] {
            let (header, rbp, onwards) = (call.words[0], call.words[2], &call.words[4..]);
            self.counts.activations = call.id - 1;
            let arguments = header::sources(header) - 2;
            self.push(header, call.routine, Origin::Call, [call.rsp, rbp, call.return_address], arguments, onwards);
        }
        self.counts.activations = id;
        self.counts.events += 2 * (id - first_id) - count as u64;
        words
    }
}
