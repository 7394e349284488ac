//! System calls that move bytes to or from buffers, and that a signal can cut short after some of them.
#![allow(non_upper_case_globals)]

use super::RawRegisters;
use crate::unwind::Memory;
use nix::libc::*;
use std::{collections::VecDeque, mem::offset_of};

/// The kernel takes no more buffers than this in one call.
const MAX_BUFFERS: u64 = 1024;
/// Nor does it move more bytes.
const MAX_BYTES: u64 = 0x7fff_f000;

/// The start and the size of each of the `count` buffers that the `iovec`s at `vectors` describe.
pub fn buffers(memory: &dyn Memory, vectors: u64, count: u64) -> Vec<(u64, u64)> {
    let bytes = memory.bytes(vectors, size_of::<iovec>() * count.min(MAX_BUFFERS) as usize);
    let pairs = bytes.as_chunks().0.as_chunks().0.iter();
    pairs.map(|&[start, size]| (u64::from_le_bytes(start), u64::from_le_bytes(size))).collect()
}

/// The `buffers` as far as `length` bytes fill them.
pub fn first_bytes(buffers: impl IntoIterator<Item = (u64, u64)>, mut length: u64) -> impl Iterator<Item = (u64, u64)> {
    buffers.into_iter().map(move |(start, size)| {
        let size = size.min(length);
        length -= size;
        (start, size)
    })
}

/// The bytes that a call has yet to move.
pub struct Transfer {
    /// The call that does the same for one buffer: `read`, `write`, `recvfrom`, `sendto`, `sendfile` or `getrandom`.
    pub number: i64,
    flags: u64,
    /// Each one's start and size. None is empty.
    buffers: VecDeque<(u64, u64)>,
}

impl Transfer {
    /// What a call that has returned a count has left. None if that is nothing, or if it never waits for the rest.
    pub fn left_by(call: &RawRegisters, memory: &dyn Memory) -> Option<Self> {
        let moved = u64::try_from(call.rax as i64).ok().filter(|&moved| moved > 0)?;
        let field = |offset: usize| memory.word(call.rsi.wrapping_add(offset as u64)).unwrap_or(0);
        let of_message = || buffers(memory, field(offset_of!(msghdr, msg_iov)), field(offset_of!(msghdr, msg_iovlen)));
        let waits_for_all = |flags: u64| flags as i32 & (MSG_WAITALL | MSG_PEEK) == MSG_WAITALL;
        let (number, flags, buffers) = match call.orig_rax as i64 {
            number @ (SYS_read | SYS_write) => (number, 0, vec![(call.rsi, call.rdx)]),
            SYS_readv => (SYS_read, 0, buffers(memory, call.rsi, call.rdx)),
            SYS_writev => (SYS_write, 0, buffers(memory, call.rsi, call.rdx)),
            SYS_sendto => (SYS_sendto, call.r10, vec![(call.rsi, call.rdx)]),
            SYS_sendmsg => (SYS_sendto, call.rdx, of_message()),
            SYS_recvfrom if waits_for_all(call.r10) => (SYS_recvfrom, call.r10, vec![(call.rsi, call.rdx)]),
            // Control data ends a message early, and a `recvfrom` would drop any more of it.
            SYS_recvmsg if waits_for_all(call.rdx) && field(offset_of!(msghdr, msg_control)) == 0 => {
                (SYS_recvfrom, call.rdx, of_message())
            }
            // The kernel keeps the place in the file, so only the size counts.
            SYS_sendfile => (SYS_sendfile, 0, vec![(0, call.r10)]),
            SYS_getrandom => (SYS_getrandom, call.rdx, vec![(call.rdi, call.rsi)]),
            _ => return None,
        };
        Self { number, flags, buffers: buffers.into() }.up_to(MAX_BYTES)?.after(moved)
    }

    /// Its first `length` bytes, if that leaves any.
    pub fn up_to(self, length: u64) -> Option<Self> {
        let buffers: VecDeque<_> = first_bytes(self.buffers, length).filter(|&(_, size)| size > 0).collect();
        (!buffers.is_empty()).then_some(Self { buffers, ..self })
    }

    /// What is left once `moved` bytes more have gone, if anything.
    pub fn after(mut self, mut moved: u64) -> Option<Self> {
        while let Some((_, size)) = self.buffers.pop_front_if(|(_, size)| *size <= moved) {
            moved -= size;
        }
        let (start, size) = self.buffers.front_mut()?;
        (*start, *size) = (start.wrapping_add(moved), *size - moved);
        Some(self)
    }

    /// The first `call`, changed to move the next buffer. Its socket is connected by now, and needs no address.
    pub fn next_call(&self, call: RawRegisters) -> RawRegisters {
        let ((start, size), orig_rax) = (self.buffers[0], self.number as u64);
        match self.number {
            SYS_sendfile => RawRegisters { r10: size, ..call },
            SYS_getrandom => RawRegisters { rdi: start, rsi: size, ..call },
            _ => RawRegisters { orig_rax, rsi: start, rdx: size, r10: self.flags, r8: 0, r9: 0, ..call },
        }
    }
}
