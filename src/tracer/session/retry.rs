//! Goes on with the system calls that tracing has broken off.
//!
//! The kernel discards an ignored signal at once, unless the thread is traced: then the signal wakes it. Most calls
//! restart by themselves, but some fail with EINTR and a long write comes back short. Those are made again, for the
//! time and the bytes that are left. If a handler runs or job control stops the thread first, the interruption stands.

use super::{Result, Session, Task};
use crate::{
    process::{
        RawRegisters,
        restart::{self, ERESTARTNOHAND, RECEIVES, RESTARTS, SENDS},
        transfer::Transfer,
    },
    unwind::Memory,
};
use nix::libc;
use std::time::{Duration, Instant};

/// The arguments of a retry lie this far below rsp, past the red zone.
const SCRATCH: u64 = 192;
const SCRATCH_BYTES: usize = 40;

/// A call that is to be made again, or is being.
pub(super) struct Retry {
    /// The thread as it leaves the call if the interruption stands.
    pub interrupted: RawRegisters,
    /// The bytes that have been moved so far, and if there are any, those that have not.
    done: u64,
    rest: Option<Transfer>,
    deadline: Option<Instant>,
    /// A socket's timeout is no argument, so `poll` waits out the rest of it before the call is made again.
    polls: bool,
    /// What the scratch space held.
    displaced: Vec<u8>,
}

impl Task {
    /// At the entry of a call that is being made again, leaves it only the time and the bytes that remain.
    pub(super) fn shorten_retry(&mut self, mut call: RawRegisters) -> Result {
        let memory = self.memory();
        let Some(retry) = &mut self.retry else { return Ok(()) };
        call = retry.rest.as_ref().map_or(call, |rest| rest.next_call(call));
        if let Some(left) = retry.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            let (scratch, number) = (call.rsp.wrapping_sub(SCRATCH), call.orig_rax as i64);
            let milliseconds = left.as_micros().div_ceil(1000).min(i32::MAX as u128) as u64;
            let mut words = vec![left.as_secs(), left.subsec_nanos().into()];
            match number {
                _ if retry.polls => {
                    let events = if RECEIVES.contains(&number) { libc::POLLIN } else { libc::POLLOUT };
                    words = vec![u64::from(call.rdi as u32) | (events as u64) << 32];
                    (call.orig_rax, call.rdi, call.rsi, call.rdx) = (libc::SYS_poll as u64, scratch, 1, milliseconds);
                }
                libc::SYS_epoll_wait | libc::SYS_epoll_pwait => call.r10 = milliseconds,
                libc::SYS_rt_sigtimedwait => call.rdx = scratch,
                libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => call.r10 = scratch,
                libc::SYS_io_getevents => call.r8 = scratch,
                libc::SYS_io_uring_enter => {
                    words.extend([0, 8].map(|offset| memory.word(call.r8 + offset).unwrap_or(0)));
                    words.push(scratch);
                    call.r8 = scratch + 16;
                }
                _ => {}
            }
            retry.displaced = memory.bytes(scratch, SCRATCH_BYTES);
            memory.write(scratch, &words.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>())?;
        }
        Ok(self.tracee.set_registers(&call)?)
    }

    /// Lets the interruption of a call stand.
    pub(super) fn abandon_retry(&mut self) -> Result {
        self.retry.take().map_or(Ok(()), |retry| Ok(self.tracee.set_registers(&retry.interrupted)?))
    }
}

impl Session<'_> {
    /// At the exit of call `number`, gives its result, or None if it will be made again. It `is_woken` if it has
    /// gone on to a signal's stop or to a pause.
    pub(super) fn conclude(
        &mut self,
        task: &mut Task,
        number: i64,
        now: RawRegisters,
        is_woken: bool,
    ) -> Result<Option<i64>> {
        let (result, is_first_call) = (now.rax as i64, now.orig_rax as i64 == number);
        if let Some(retry) = task.retry.as_mut().filter(|retry| !retry.displaced.is_empty()) {
            task.space.borrow().memory.write(now.rsp - SCRATCH, &std::mem::take(&mut retry.displaced))?;
        }
        let has_moved_none = task.retry.as_ref().is_none_or(|retry| retry.done == 0);
        let cut = (is_first_call && has_moved_none).then(|| self.cut_from(task, &now, is_woken)).flatten();
        let mut retry = match task.retry.take() {
            Some(retry) => retry,
            None if is_first_call && restart::is_broken_off(&now) || cut.is_some() => {
                let timeout = if result < 0 { self.timeout(task, &now) } else { None };
                let deadline = timeout.and_then(|timeout| task.entered_at.checked_add(timeout));
                Retry { interrupted: now, done: 0, rest: None, deadline, polls: false, displaced: Vec::new() }
            }
            None => return Ok(Some(result)),
        };

        let is_broken_off = restart::is_broken_off(&now) || RESTARTS.contains(&result);
        let polled = retry.polls;
        let has_moved_more = !polled && result > 0 && (cut.is_some() || retry.done > 0);
        if has_moved_more {
            retry.done += result as u64;
            retry.interrupted.rax = retry.done;
            retry.rest = cut.or_else(|| retry.rest.take()?.after(result as u64));
        }
        if is_broken_off || has_moved_more && retry.rest.is_some() || polled && result != 0 {
            let is_on_socket = RECEIVES.contains(&number) || SENDS.contains(&number);
            retry.polls = is_broken_off && is_on_socket && retry.deadline.is_some();
            task.tracee.set_registers(&RawRegisters { rax: -ERESTARTNOHAND as u64, ..retry.interrupted })?;
            task.retry = Some(retry);
            // The kernel restarts a call only on its way to a signal, which another thread may have taken by now.
            task.tracee.interrupt()?;
            return Ok(None);
        }
        let result = match number {
            _ if retry.done > 0 => retry.done as i64,
            libc::SYS_connect if polled => (-libc::EINPROGRESS).into(),
            _ if polled => (-libc::EAGAIN).into(),
            _ => result,
        };
        task.tracee.set_registers(&RawRegisters { rax: result as u64, ..retry.interrupted })?;
        Ok(Some(result))
    }

    /// At a pause, goes on with any `read` that had no stop at its entry, and that the pause has cut short.
    pub(super) fn finish_missed_read(&mut self, task: &mut Task) -> Result {
        if task.syscall.is_none() && task.retry.is_none() {
            let registers = task.tracee.registers()?;
            if registers.orig_rax as i64 == libc::SYS_read && registers.rax as i64 > 0 {
                self.conclude(task, libc::SYS_read, registers, true)?;
            }
        }
        Ok(())
    }

    /// How long a call that has just been broken off was to wait at most.
    fn timeout(&mut self, task: &Task, call: &RawRegisters) -> Option<Duration> {
        /// Of `io_uring_enter`'s flags: an extended argument, with an absolute time, or in a registered region.
        const URING_TIME: u64 = 8 | 32 | 64;
        let memory = task.memory();
        let time = |at: u64| duration(memory.word(at)?, memory.word(at.checked_add(8)?)?, 1);
        let option = match call.orig_rax as i64 {
            libc::SYS_epoll_wait | libc::SYS_epoll_pwait if memory.is_open() => {
                return u64::try_from(call.r10 as i32).ok().map(Duration::from_millis);
            }
            libc::SYS_rt_sigtimedwait => return time(call.rdx),
            libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => return time(call.r10),
            libc::SYS_io_getevents => return time(call.r8),
            libc::SYS_io_uring_enter if call.r10 & URING_TIME == 8 => return time(memory.word(call.r8 + 16)?),
            number if RECEIVES.contains(&number) => libc::SO_RCVTIMEO,
            number if SENDS.contains(&number) => libc::SO_SNDTIMEO,
            _ => return None,
        };
        let [seconds, microseconds] = self.socket_option(task, call, option)?;
        duration(seconds, microseconds, 1000).filter(|timeout| !timeout.is_zero())
    }

    /// The first two words of an option of the socket that `call` was made on.
    pub(super) fn socket_option(&mut self, task: &Task, call: &RawRegisters, option: i32) -> Option<[u64; 2]> {
        let value_and_size = [0, 0, 16].map(u64::to_le_bytes);
        let arguments = |at| vec![libc::SOL_SOCKET as u64, option as u64, at, at + 16];
        let answer = self.ask(task, call, libc::SYS_getsockopt, value_and_size.as_flattened(), arguments)?;
        Some([0, 1].map(|word| u64::from_le_bytes(answer.as_chunks().0[word])))
    }

    /// Makes system call `number` on the file of the `call` that has just returned. Its other `arguments` lead to scratch
    /// space that starts with `given`. Gives what that space then holds.
    pub(super) fn ask(
        &mut self,
        task: &Task,
        call: &RawRegisters,
        number: i64,
        given: &[u8],
        arguments: impl FnOnce(u64) -> Vec<u64>,
    ) -> Option<[u8; SCRATCH_BYTES]> {
        let (memory, scratch) = (task.memory(), call.rsp.wrapping_sub(SCRATCH));
        let displaced = memory.bytes(scratch, SCRATCH_BYTES);
        memory.write(scratch, given).ok()?;
        let arguments = [vec![call.rdi], arguments(scratch)].concat();
        let asked =
            task.space.borrow().inject(&mut self.patch_context(task), |injector| injector.syscall(number, &arguments));
        let answer = memory.bytes(scratch, SCRATCH_BYTES);
        memory.write(scratch, &displaced).ok()?;
        asked.ok().and(answer.try_into().ok())
    }
}

/// A time whose `fraction` of a second counts units of so many `nanoseconds`.
fn duration(seconds: u64, fraction: u64, nanoseconds: u64) -> Option<Duration> {
    Duration::from_secs(seconds).checked_add(Duration::from_nanos(fraction.checked_mul(nanoseconds)?))
}
