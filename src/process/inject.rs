//! Makes a stopped thread run system calls of ours, and leaves no trace of them.

use super::{RawRegisters, Stop, Tracee, Waiter};
use nix::{Result, errno::Errno, libc};

/// The instruction.
pub const SYSCALL: [u8; 2] = [0x0f, 0x05];

/// Makes a thread run system calls. It must be stopped at a signal or at the end of a system call.
pub struct Injector<'a> {
    tracee: Tracee,
    waiter: &'a mut Waiter,
    /// The address of a `syscall` instruction.
    gadget: u64,
    registers: RawRegisters,
    suspended: bool,
}

impl<'a> Injector<'a> {
    /// Runs `work`, then puts the thread's registers and signal mask back.
    pub fn with<T>(
        tracee: Tracee,
        waiter: &'a mut Waiter,
        gadget: u64,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (registers, blocked) = (tracee.registers()?, tracee.blocked()?);
        tracee.set_blocked(u64::MAX)?;
        let mut injector = Self { tracee, waiter, gadget, registers, suspended: false };
        let result = work(&mut injector);
        tracee.set_registers(&registers)?;
        tracee.set_blocked(blocked)?;
        if injector.suspended {
            tracee.raise(libc::SIGSTOP)?;
        }
        result
    }

    /// Takes a thread back from the entry of a system call to just before it, where it can be borrowed.
    pub fn postpone_call(tracee: Tracee, waiter: &mut Waiter) -> Result<()> {
        let call = tracee.registers()?;
        let skipped = RawRegisters { orig_rax: u64::MAX, ..call };
        tracee.set_registers(&skipped)?;
        tracee.resume(0)?;
        match waiter.only(tracee)? {
            Stop::Syscall => tracee.set_registers(&RawRegisters {
                rax: call.orig_rax,
                rip: call.rip - SYSCALL.len() as u64,
                ..skipped
            }),
            end => {
                waiter.put_back(tracee, end);
                Err(Errno::ESRCH)
            }
        }
    }

    /// Runs one system call, and gives its result.
    pub fn syscall(&mut self, number: i64, arguments: &[u64]) -> Result<u64> {
        let [rdi, rsi, rdx, r10, r8, r9] = std::array::from_fn(|i| arguments.get(i).copied().unwrap_or(0));
        let call = RawRegisters {
            rax: number as u64,
            orig_rax: u64::MAX,
            rip: self.gadget,
            rdi,
            rsi,
            rdx,
            r10,
            r8,
            r9,
            ..self.registers
        };
        self.tracee.set_registers(&call)?;
        let mut stops_left = 2;
        while stops_left > 0 {
            self.tracee.resume(0)?;
            match self.waiter.only(self.tracee)? {
                Stop::Syscall => stops_left -= 1,
                Stop::Signal(libc::SIGSTOP) | Stop::Suspended => self.suspended = true,
                Stop::Paused => {}
                // The program's own seccomp filter has refused the call.
                Stop::Signal(_) => return Err(Errno::EPERM),
                end => {
                    self.waiter.put_back(self.tracee, end);
                    return Err(Errno::ESRCH);
                }
            }
        }
        match self.tracee.registers()?.rax as i64 {
            error @ -4095..0 => Err(Errno::from_raw(-error as i32)),
            result => Ok(result as u64),
        }
    }
}
