//! System calls that a tracer breaks off, though they would not be broken off without one.

use super::RawRegisters;
use nix::libc::*;

/// The kernel's own result for "start the call again, unless a handler runs".
pub const ERESTARTNOHAND: i64 = 514;

/// All the results by which the kernel asks for a restart.
pub const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

/// Calls that wait on a socket for its `SO_RCVTIMEO`.
pub const RECEIVES: [i64; 8] =
    [SYS_accept, SYS_accept4, SYS_read, SYS_readv, SYS_preadv2, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg];
/// Calls that wait on one for its `SO_SNDTIMEO`.
pub const SENDS: [i64; 8] =
    [SYS_connect, SYS_write, SYS_writev, SYS_pwritev2, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_sendfile];
const WAITS: [i64; 8] = [
    SYS_epoll_wait,
    SYS_epoll_pwait,
    SYS_epoll_pwait2,
    SYS_rt_sigtimedwait,
    SYS_semop,
    SYS_semtimedop,
    SYS_io_getevents,
    SYS_io_uring_enter,
];

/// Whether a thread is leaving one of the calls that fail with EINTR after any stop or signal, though no handler has
/// run and they have done nothing (signal(7)).
pub fn is_broken_off(registers: &RawRegisters) -> bool {
    registers.rax as i64 == -i64::from(EINTR)
        && [RECEIVES, SENDS, WAITS].as_flattened().contains(&(registers.orig_rax as i64))
}

/// Whether the kernel is going to make the thread's call again, from the instruction before rip.
pub fn is_pending(registers: &RawRegisters) -> bool {
    registers.orig_rax as i64 >= 0 && RESTARTS.contains(&(registers.rax as i64))
}
