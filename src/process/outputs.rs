//! The memory that each system call writes.

use super::transfer::{buffers, first_bytes};
use crate::unwind::Memory;
use nix::libc::*;
use std::ops::Range;

#[rustfmt::skip]
const WITHOUT_OUTPUT: &[i64] = &[
    SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_sendto, SYS_sendmsg, SYS_connect, SYS_epoll_ctl,
    SYS_open, SYS_openat, SYS_close, SYS_lseek, SYS_access, SYS_flock, SYS_fsync, SYS_semop,
    SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_madvise, SYS_brk, SYS_rt_sigreturn,
    SYS_clone, SYS_clone3, SYS_fork, SYS_vfork, SYS_execve, SYS_exit, SYS_exit_group, SYS_set_robust_list,
    SYS_getpid, SYS_gettid, SYS_getppid, SYS_kill, SYS_tgkill, SYS_sched_yield, SYS_pause, SYS_rt_sigsuspend,
];

/// A call that has returned.
pub struct Returned<'a> {
    pub number: i64,
    pub arguments: [u64; 6],
    pub result: i64,
    pub memory: &'a dyn Memory,
}

/// Whether [`Returned::outputs`] knows what call `number` writes.
pub fn is_known(number: i64, arguments: [u64; 6]) -> bool {
    struct Nothing;
    impl Memory for Nothing {
        fn read(&self, _: u64, _: &mut [u8]) -> usize {
            0
        }
    }
    Returned { number, arguments, result: 0, memory: &Nothing }.outputs().is_some()
}

/// Whether call `number` may write any memory.
pub fn may_write(number: i64) -> bool {
    !WITHOUT_OUTPUT.contains(&number)
}

/// How much the common requests of terminals and files write at their argument.
fn ioctl_bytes(request: u32) -> Option<u64> {
    /// The kernel's `termios` is smaller than libc's.
    const TERMIOS: u64 = 36;
    const TERMIOS2: u64 = 44;
    Some(match request as Ioctl {
        TCGETS => TERMIOS,
        TCGETS2 => TERMIOS2,
        TIOCGWINSZ => size_of::<winsize>() as u64,
        FIONREAD | TIOCOUTQ | TIOCGPGRP | TIOCGSID | TIOCGPTN => 4,
        TCSETS | TCSETSW | TCSETSF | TIOCSWINSZ | TIOCSPGRP | FIONBIO | FIOCLEX => 0,
        _ => return None,
    })
}

impl Returned<'_> {
    /// The first `length` bytes of the `count` buffers that the `iovec`s at `vectors` describe.
    fn scattered(&self, vectors: u64, count: u64, length: u64) -> Vec<(u64, u64)> {
        first_bytes(buffers(self.memory, vectors, count), length).collect()
    }

    /// A buffer whose length the kernel has stored in the `int` at `length`, and that `int`.
    fn with_length(&self, buffer: u64, length: u64) -> Vec<(u64, u64)> {
        let stored = self.memory.bytes(length, 4).try_into().map_or(0, u32::from_le_bytes);
        vec![(buffer, stored.into()), (length, 4)]
    }

    /// What `recvmsg` fills in, given the bytes that it has received.
    fn message(&self, header: u64, received: u64) -> Vec<(u64, u64)> {
        let [name, _, vectors, count, control, control_length] =
            [0, 8, 16, 24, 32, 40].map(|offset| self.memory.word(header.wrapping_add(offset)).unwrap_or(0));
        let lengths = [(control, control_length), (header.wrapping_add(40), 12)];
        [self.with_length(name, header.wrapping_add(8)), self.scattered(vectors, count, received), lengths.into()]
            .concat()
    }

    /// What it has written, or None for a call that is not listed here.
    #[allow(non_upper_case_globals)]
    pub fn outputs(&self) -> Option<Vec<Range<u64>>> {
        const STAT: u64 = size_of::<stat>() as u64;
        const RUSAGE: u64 = size_of::<rusage>() as u64;
        const SIGINFO: u64 = size_of::<siginfo_t>() as u64;
        const TIME: u64 = size_of::<timespec>() as u64;
        let ([a, b, c, d, e, f], count) = (self.arguments, self.result.max(0) as u64);
        let sets = (a & 0xffff).div_ceil(64) * 8;
        let if_interrupted = |remaining: u64| vec![(remaining, if self.result < 0 { TIME } else { 0 })];
        // These write even when they fail or are interrupted.
        let always = match self.number {
            SYS_nanosleep => Some(if_interrupted(b)),
            SYS_clock_nanosleep if b & TIMER_ABSTIME as u64 == 0 => Some(if_interrupted(d)),
            SYS_poll | SYS_ppoll => {
                let events = (0..b.min(1 << 20)).map(|index| (a.wrapping_add(8 * index + 6), 2));
                Some(events.chain((self.number == SYS_ppoll).then_some((c, TIME))).collect())
            }
            SYS_select | SYS_pselect6 => Some(vec![(b, sets), (c, sets), (d, sets), (e, TIME)]),
            SYS_futex => Some(match b as i32 & FUTEX_CMD_MASK {
                FUTEX_WAIT | FUTEX_WAKE | FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET | FUTEX_REQUEUE | FUTEX_CMP_REQUEUE => {
                    vec![]
                }
                FUTEX_WAKE_OP | FUTEX_WAIT_REQUEUE_PI | FUTEX_CMP_REQUEUE_PI => vec![(e, 4)],
                _ => vec![(a, 4)],
            }),
            _ => None,
        };
        let on_success = || {
            Some(match self.number {
                SYS_read | SYS_pread64 | SYS_getdents | SYS_getdents64 | SYS_readlink => vec![(b, count)],
                SYS_readlinkat | SYS_sched_getaffinity => vec![(c, count)],
                SYS_getrandom | SYS_getcwd => vec![(a, count)],
                SYS_getxattr | SYS_lgetxattr | SYS_fgetxattr => vec![(c, count.min(d))],
                SYS_listxattr | SYS_llistxattr | SYS_flistxattr => vec![(b, count.min(c))],
                SYS_getgroups => vec![(b, 4 * count.min(a))],
                SYS_readv | SYS_preadv | SYS_preadv2 | SYS_process_vm_readv => self.scattered(b, c, count),
                SYS_recvfrom => [vec![(b, count.min(c))], self.with_length(e, f)].concat(),
                SYS_recvmsg => self.message(b, count),
                SYS_recvmmsg => (0..count)
                    .flat_map(|index| {
                        let (header, length) = (b.wrapping_add(64 * index), b.wrapping_add(64 * index + 56));
                        [self.message(header, self.memory.word(length).unwrap_or(0) & 0xffff_ffff), vec![(length, 4)]]
                            .concat()
                    })
                    .collect(),
                SYS_accept | SYS_accept4 | SYS_getsockname | SYS_getpeername => self.with_length(b, c),
                SYS_getsockopt => self.with_length(d, e),
                SYS_msgrcv => vec![(b, 8 + count)],
                SYS_mq_timedreceive => vec![(b, count), (d, 4)],
                SYS_mincore => vec![(c, b.div_ceil(super::PAGE))],
                SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 => {
                    vec![(b, count * size_of::<epoll_event>() as u64)]
                }
                SYS_stat | SYS_fstat | SYS_lstat => vec![(b, STAT)],
                SYS_newfstatat => vec![(c, STAT)],
                SYS_statx => vec![(e, 256)],
                SYS_statfs | SYS_fstatfs => vec![(b, size_of::<statfs>() as u64)],
                SYS_pipe | SYS_pipe2 | SYS_time => vec![(a, 8)],
                SYS_socketpair => vec![(d, 8)],
                SYS_wait4 if count > 0 => vec![(b, 4), (d, RUSAGE)],
                SYS_waitid => vec![(c, 28), (e, RUSAGE)],
                SYS_getrusage => vec![(b, RUSAGE)],
                SYS_times => vec![(a, size_of::<tms>() as u64)],
                SYS_uname => vec![(a, size_of::<utsname>() as u64)],
                SYS_sysinfo => vec![(a, size_of::<sysinfo>() as u64)],
                SYS_gettimeofday => vec![(a, TIME), (b, 8)],
                SYS_clock_gettime | SYS_clock_getres | SYS_getrlimit => vec![(b, TIME)],
                SYS_prlimit64 => vec![(d, size_of::<rlimit>() as u64)],
                SYS_getitimer | SYS_timer_gettime | SYS_timerfd_gettime => vec![(b, 2 * TIME)],
                SYS_setitimer => vec![(c, 2 * TIME)],
                SYS_timer_settime | SYS_timerfd_settime => vec![(d, 2 * TIME)],
                SYS_rt_sigaction => vec![(c, 32)],
                SYS_rt_sigprocmask => vec![(c, 8)],
                SYS_rt_sigpending => vec![(a, 8)],
                SYS_rt_sigtimedwait => vec![(b, SIGINFO)],
                SYS_sigaltstack => vec![(b, size_of::<stack_t>() as u64)],
                SYS_sendfile => vec![(c, 8)],
                SYS_getresuid | SYS_getresgid => vec![(a, 4), (b, 4), (c, 4)],
                SYS_getcpu => vec![(a, 4), (b, 4)],
                SYS_sched_getparam => vec![(b, 4)],
                SYS_timer_create => vec![(c, 4)],
                SYS_prctl if a as i32 == PR_GET_NAME => vec![(b, 16)],
                SYS_ioctl => vec![(c, ioctl_bytes(b as u32)?)],
                SYS_wait4 | SYS_clock_nanosleep => vec![],
                number if !may_write(number) => vec![],
                _ => return None,
            })
        };
        let written = match always {
            Some(written) => written,
            None => on_success().map(|written| if self.result < 0 { Vec::new() } else { written })?,
        };
        let written = written.into_iter().filter(|&(start, length)| start != 0 && length != 0);
        Some(written.map(|(start, length)| start..start.saturating_add(length)).collect())
    }
}
