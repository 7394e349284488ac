//! The memory that a thread has registered with the kernel, which writes it outside any system call.

use crate::unwind::Memory;
use nix::libc;
use std::{iter::successors, ops::Range};

/// The kernel follows a list of robust mutexes no further than this.
const MAX_ROBUST_MUTEXES: usize = 2048;

/// What one thread has registered.
#[derive(Clone, Default)]
pub struct Registrations {
    /// Its `rseq` area, which is written whenever it moves to another processor.
    pub rseq: Range<u64>,
    /// The address of a word that is cleared when it ends, or 0.
    pub cleared_id: u64,
    /// The head of the list of robust mutexes that it holds, or 0. Each is marked as having lost its owner.
    robust_list: u64,
}

impl Registrations {
    /// Follows a system call of the thread's.
    pub fn note_call(&mut self, number: i64, [address, length, ..]: [u64; 6]) {
        match number {
            libc::SYS_set_tid_address => self.cleared_id = address,
            libc::SYS_set_robust_list => self.robust_list = address,
            libc::SYS_rseq => self.rseq = address..address.saturating_add(length.min(super::PAGE)),
            _ => {}
        }
    }

    /// The addresses of the four-byte words that would be written if the thread ended now.
    pub fn written_at_exit(&self, memory: &dyn Memory) -> Vec<u64> {
        // The lowest bit of a link says whether the mutex inherits priority.
        let next = |link: &u64| memory.word(*link).map(|next| next & !1).filter(|&next| next != self.robust_list);
        let lock_offset = memory.word(self.robust_list.wrapping_add(8)).unwrap_or(0);
        let links = successors(next(&self.robust_list), next).take(MAX_ROBUST_MUTEXES);
        let locks = links.map(|link| link.wrapping_add(lock_offset));
        locks.chain([self.cleared_id]).filter(|&address| address != 0).collect()
    }
}
