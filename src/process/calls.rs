//! What a system call means to a tracer.
#![allow(non_upper_case_globals)]

use nix::libc::*;

/// Makes pages a guard without a mapping of their own, since Linux 6.13.
pub const MADV_GUARD_INSTALL: i32 = 102;

/// A call that changes nothing that a tracer follows, by what else it may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlainCall {
    /// It returns soon.
    Brief,
    /// It may wait, and the kernel goes on with it after a stop.
    Waits,
    /// The same, except on a socket with a timeout. There a stop breaks it off, as does a signal that is ignored.
    Reads,
    /// Those can also cut it short, after some of its bytes.
    Receives,
    /// The same, and its bytes may be the program's output.
    Writes,
}

impl PlainCall {
    /// None for any call that may map code or a stack, or has to do with signals or limits.
    pub fn of(number: i64) -> Option<Self> {
        Some(match number {
            SYS_stat | SYS_fstat | SYS_lstat | SYS_newfstatat | SYS_statx | SYS_statfs | SYS_fstatfs => Self::Brief,
            SYS_access | SYS_faccessat | SYS_faccessat2 | SYS_readlink | SYS_readlinkat | SYS_getcwd => Self::Brief,
            SYS_open | SYS_openat | SYS_creat | SYS_close | SYS_lseek | SYS_getdents64 | SYS_pread64 => Self::Brief,
            SYS_dup | SYS_dup2 | SYS_dup3 | SYS_pipe | SYS_pipe2 | SYS_chdir | SYS_fchdir | SYS_umask => Self::Brief,
            SYS_mkdir | SYS_mkdirat | SYS_rmdir | SYS_unlink | SYS_unlinkat | SYS_rename | SYS_renameat => Self::Brief,
            SYS_link | SYS_linkat | SYS_symlink | SYS_symlinkat | SYS_ftruncate | SYS_fadvise64 => Self::Brief,
            SYS_chmod | SYS_fchmod | SYS_fchmodat | SYS_fchown | SYS_fchownat | SYS_utimensat => Self::Brief,
            SYS_getxattr | SYS_lgetxattr | SYS_fgetxattr | SYS_listxattr | SYS_llistxattr => Self::Brief,
            SYS_getpid | SYS_getppid | SYS_gettid | SYS_getuid | SYS_geteuid | SYS_getgid | SYS_getegid => Self::Brief,
            SYS_clock_gettime | SYS_clock_getres | SYS_gettimeofday | SYS_getrusage | SYS_times => Self::Brief,
            SYS_uname | SYS_sysinfo | SYS_sched_getaffinity | SYS_sched_yield | SYS_brk => Self::Brief,
            SYS_socket | SYS_getsockname | SYS_getpeername | SYS_getsockopt | SYS_epoll_ctl => Self::Brief,
            SYS_socketpair | SYS_bind | SYS_listen | SYS_shutdown | SYS_eventfd2 | SYS_epoll_create1 => Self::Brief,
            SYS_renameat2 | SYS_truncate | SYS_fallocate | SYS_preadv | SYS_timerfd_settime => Self::Brief,
            SYS_rseq | SYS_set_robust_list | SYS_mremap => Self::Brief,
            // A thread's start and its end have stops of their own.
            SYS_clone3 | SYS_exit => Self::Brief,
            SYS_futex | SYS_nanosleep | SYS_clock_nanosleep | SYS_poll | SYS_ppoll | SYS_select => Self::Waits,
            SYS_pselect6 | SYS_fsync | SYS_fdatasync | SYS_flock | SYS_fcntl | SYS_ioctl => Self::Waits,
            SYS_wait4 | SYS_waitid | SYS_msync => Self::Waits,
            SYS_read | SYS_accept | SYS_accept4 | SYS_connect => Self::Reads,
            SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_getrandom => Self::Receives,
            SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_sendto | SYS_sendmsg => Self::Writes,
            _ => return None,
        })
    }
}

/// The calls that change mappings and never wait. Unless they are about code, a tracer need not stop at their exits.
pub const FORESEEABLE: [i64; 4] = [SYS_mmap, SYS_mprotect, SYS_madvise, SYS_munmap];

/// Whether the call may make memory for a stack, or a guard for one.
pub fn shapes_stack(number: i64, [_, _, third, flags, ..]: [u64; 6]) -> bool {
    match number {
        SYS_mmap => flags as i32 & MAP_ANONYMOUS != 0,
        SYS_madvise => third as i32 == MADV_GUARD_INSTALL,
        _ => number == SYS_mprotect,
    }
}

/// Whether the call can give a program code that no file holds.
pub fn makes_code(number: i64, [_, _, protection, flags, ..]: [u64; 6]) -> bool {
    let is_of_no_file = match number {
        SYS_mmap => flags as i32 & MAP_ANONYMOUS != 0,
        SYS_mprotect | SYS_pkey_mprotect => true,
        _ => false,
    };
    is_of_no_file && protection as i32 & PROT_EXEC != 0
}

/// Whether the call gives a socket a timeout, or a least number of bytes to wait for.
pub fn sets_timeout(number: i64, [_, level, option, ..]: [u64; 6]) -> bool {
    number == SYS_setsockopt
        && level as i32 == SOL_SOCKET
        && [SO_RCVTIMEO, SO_SNDTIMEO, SO_RCVLOWAT].contains(&(option as i32))
}
