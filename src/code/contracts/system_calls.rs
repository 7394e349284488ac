//! What Linux's usual system calls take.

use crate::binary::register::{R8, R9, R10, RDI, RDX, RSI, Register};
use nix::libc;

/// The registers that the system call of this number is known to read, apart from rax.
pub fn arguments(number: u64) -> &'static [Register] {
    match number as i64 {
        libc::SYS_mmap => &[RDI, RSI, RDX, R10, R8, R9],
        libc::SYS_read | libc::SYS_write | libc::SYS_lseek | libc::SYS_execve | libc::SYS_getrandom => &[RDI, RSI, RDX],
        libc::SYS_open | libc::SYS_munmap | libc::SYS_nanosleep | libc::SYS_clock_gettime | libc::SYS_kill => {
            &[RDI, RSI]
        }
        libc::SYS_close | libc::SYS_brk | libc::SYS_exit | libc::SYS_exit_group => &[RDI],
        _ => &[],
    }
}

/// Whether a program may count on the system call of this number not to return.
pub fn may_end_thread(number: u64) -> bool {
    use libc::{SYS_execve, SYS_exit, SYS_exit_group, SYS_kill, SYS_pause, SYS_rt_sigreturn, SYS_tgkill};
    [SYS_exit, SYS_exit_group, SYS_execve, SYS_rt_sigreturn, SYS_kill, SYS_tgkill, SYS_pause].contains(&(number as i64))
}
