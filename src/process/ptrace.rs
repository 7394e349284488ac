//! ptrace and waitpid. nix's wrappers cannot carry real-time signals, so those calls are made here.
#![allow(unsafe_code)]

use super::{FloatRegisters, RawRegisters, RawSignalInfo, SignalInfo};
use crate::{binary::register::Register, unwind::Registers};
use nix::{
    Result,
    errno::Errno,
    libc::{self, c_uint},
    sys::ptrace::{self, Options},
    unistd::Pid,
};
use std::fs;

/// A thread that this thread traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tracee(pub Pid);

/// Why a thread stopped, or how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is about to receive this signal.
    Signal(i32),
    /// It is entering or leaving a system call.
    Syscall,
    /// It has made a thread or a process.
    Spawned,
    /// It has a new program.
    Exec,
    /// It is about to end, and can still be read.
    Exiting,
    /// Job control has stopped it.
    Suspended,
    /// It is new, interrupted, or continued after job control.
    Paused,
    /// It has exited with this code.
    Exited(i32),
    /// This signal has killed it.
    Killed(i32),
}

impl Stop {
    fn of(status: i32) -> Self {
        match (status >> 16, libc::WSTOPSIG(status)) {
            _ if libc::WIFEXITED(status) => Self::Exited(libc::WEXITSTATUS(status)),
            _ if libc::WIFSIGNALED(status) => Self::Killed(libc::WTERMSIG(status)),
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Self::Syscall,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (libc::PTRACE_EVENT_EXIT, _) => Self::Exiting,
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Self::Paused,
            (libc::PTRACE_EVENT_STOP, _) => Self::Suspended,
            _ => Self::Spawned,
        }
    }
}

/// The next stop of the thread `pid`, or with -1 of any tracee.
pub(super) fn wait_for(pid: i32, flags: i32) -> Result<Option<(Tracee, Stop)>> {
    let mut status = 0;
    loop {
        // SAFETY: `status` outlives the call.
        match Errno::result(unsafe { libc::waitpid(pid, &mut status, flags | libc::__WALL | libc::__WNOTHREAD) }) {
            Err(Errno::EINTR) => {}
            result => return result.map(|pid| (pid != 0).then(|| (Tracee(Pid::from_raw(pid)), Stop::of(status)))),
        }
    }
}

// Components of what `xsave` saves.
const YMM_HALVES: u32 = 2;
const MASKS: u32 = 5;
const ZMM_HALVES: u32 = 6;
const HIGH_REGISTERS: u32 = 7;

/// Where this processor puts a component, in words.
fn xsave_offset(component: u32) -> usize {
    std::arch::x86_64::__cpuid_count(0xd, component).ebx as usize / 8
}

impl Tracee {
    /// A request whose `data` is a number, or the address of something that lives through the call.
    fn request(self, request: c_uint, address: usize, data: usize) -> Result<()> {
        // SAFETY: each caller passes what its request expects, as above.
        Errno::result(unsafe { libc::ptrace(request as _, self.0.as_raw(), address, data) }).map(drop)
    }

    /// Starts to trace it, with every thread and process that it will make. They die if stacklens does.
    pub fn seize(self) -> Result<()> {
        let options = Options::PTRACE_O_EXITKILL
            | Options::PTRACE_O_TRACESYSGOOD
            | Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACEEXIT;
        ptrace::seize(self.0, options)
    }

    /// Makes it report [`Stop::Paused`] before its next instruction, unless another stop comes first.
    pub fn interrupt(self) -> Result<()> {
        ptrace::interrupt(self.0)
    }

    /// Runs on to the next system call or signal, delivering `signal` unless it is 0.
    pub fn resume(self, signal: i32) -> Result<()> {
        self.request(libc::PTRACE_SYSCALL as _, 0, signal as usize)
    }

    /// Runs on to the next signal, delivering `signal` unless it is 0.
    pub fn resume_past_calls(self, signal: i32) -> Result<()> {
        self.request(libc::PTRACE_CONT as _, 0, signal as usize)
    }

    /// Delivers `signal`, and stops again at its handler's first instruction.
    pub fn enter_handler(self, signal: i32) -> Result<()> {
        self.request(libc::PTRACE_SINGLESTEP as _, 0, signal as usize)
    }

    /// Stays stopped for job control, and reports when it is continued.
    pub fn listen(self) -> Result<()> {
        self.request(libc::PTRACE_LISTEN as _, 0, 0)
    }

    /// Lets it go untraced, delivering `signal` unless it is 0.
    pub fn detach(self, signal: i32) -> Result<()> {
        self.request(libc::PTRACE_DETACH as _, 0, signal as usize)
    }

    /// Its next stop, if that has come.
    pub fn poll(self) -> Result<Option<Stop>> {
        Ok(wait_for(self.0.as_raw(), libc::WNOHANG)?.map(|(_, stop)| stop))
    }

    /// The general registers.
    pub fn registers(self) -> Result<RawRegisters> {
        ptrace::getregs(self.0)
    }

    /// Sets the general registers.
    pub fn set_registers(self, registers: &RawRegisters) -> Result<()> {
        ptrace::setregs(self.0, *registers)
    }

    /// The xmm and x87 registers.
    pub fn float_registers(self) -> Result<FloatRegisters> {
        ptrace::getregset::<ptrace::regset::NT_PRFPREG>(self.0)
    }

    /// xmm0 to xmm15, or none if they cannot be read.
    pub fn xmm(self) -> Vec<u128> {
        let join = |parts: &[u32; 4]| parts.iter().rev().fold(0, |sum, &part| sum << 32 | u128::from(part));
        self.float_registers().map(|all| all.xmm_space.as_chunks().0.iter().map(join).collect()).unwrap_or_default()
    }

    /// The words that `xsave` would save, up to the end of AVX-512's registers.
    fn extended_state(self) -> Option<Vec<u64>> {
        const NT_X86_XSTATE: usize = 0x202;
        let mut state = vec![0_u64; xsave_offset(HIGH_REGISTERS) + 16 * 8];
        let mut vector = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: 8 * state.len() };
        self.request(libc::PTRACE_GETREGSET as _, NT_X86_XSTATE, &raw mut vector as usize).ok()?;
        Some(state)
    }

    /// One of AVX-512's mask registers.
    pub fn mask_register(self, number: usize) -> Option<u64> {
        self.extended_state()?.get(xsave_offset(MASKS) + number).copied()
    }

    /// The eight words of one of AVX-512's vector registers.
    pub fn vector_register(self, number: usize) -> Option<Vec<u64>> {
        const XMM_OFFSET: usize = 20;
        let state = self.extended_state()?;
        let part = |offset: usize, index: usize, words: usize| state.get(offset + index * words..)?.get(..words);
        if let Some(index) = number.checked_sub(16) {
            return part(xsave_offset(HIGH_REGISTERS), index, 8).map(Into::into);
        }
        let (ymm, zmm) = (xsave_offset(YMM_HALVES), xsave_offset(ZMM_HALVES));
        Some([part(XMM_OFFSET, number, 2)?, part(ymm, number, 2)?, part(zmm, number, 4)?].concat())
    }

    /// The thread that it has just made, or the id that it had before its exec.
    pub fn other_thread(self) -> Result<Self> {
        let id = ptrace::getevent(self.0)?;
        // SIGKILL moves a thread from any stop to its last, whose message is a status.
        let was_killed = ptrace::getsiginfo(self.0)?.si_code >> 8 == libc::PTRACE_EVENT_EXIT;
        if was_killed { Err(Errno::ESRCH) } else { Ok(Self(Pid::from_raw(id as i32))) }
    }

    /// How a thread that is [`Stop::Exiting`] will end.
    pub fn coming_end(self) -> Result<Stop> {
        ptrace::getevent(self.0).map(|status| Stop::of(status as i32))
    }

    pub(super) fn has_ended(self) -> bool {
        self.status("State:").is_none_or(|state| state.starts_with(['Z', 'X']))
    }

    /// The signal that it is about to receive.
    pub fn signal_info(self) -> Result<SignalInfo> {
        self.raw_signal_info().map(SignalInfo::from)
    }

    /// The same, as a handler would be given it.
    pub fn raw_signal_info(self) -> Result<RawSignalInfo> {
        let mut info = RawSignalInfo::default();
        self.request(libc::PTRACE_GETSIGINFO as _, 0, info.0.as_mut_ptr() as usize).map(|()| info)
    }

    /// Changes that.
    pub fn set_raw_signal_info(self, info: &RawSignalInfo) -> Result<()> {
        self.request(libc::PTRACE_SETSIGINFO as _, 0, info.0.as_ptr() as usize)
    }

    /// Changes the address that the pending fault names.
    pub fn set_fault_address(self, address: u64) -> Result<()> {
        self.set_raw_signal_info(&self.raw_signal_info()?.with_address(address))
    }

    /// The blocked signals, signal 1 in bit 0.
    pub fn blocked(self) -> Result<u64> {
        let mut mask = 0_u64;
        self.request(libc::PTRACE_GETSIGMASK as _, 8, &raw mut mask as usize).map(|()| mask)
    }

    /// Sets the blocked signals.
    pub fn set_blocked(self, mask: u64) -> Result<()> {
        self.request(libc::PTRACE_SETSIGMASK as _, 8, &raw const mask as usize)
    }

    /// Sends `signal` to this very thread.
    pub fn raise(self, signal: i32) -> Result<()> {
        // SAFETY: the call takes only numbers.
        Errno::result(unsafe { libc::syscall(libc::SYS_tkill, self.0.as_raw(), signal) }).map(drop)
    }

    /// Whether the program has a handler for `signal`.
    pub fn catches(self, signal: i32) -> bool {
        self.has_in_status("SigCgt:", signal)
    }

    /// Whether the program has asked to ignore `signal`.
    pub fn ignores(self, signal: i32) -> bool {
        self.has_in_status("SigIgn:", signal)
    }

    /// Whether a signal that it does not block is waiting for it.
    pub fn has_signal_pending(self) -> bool {
        (self.set_in_status("SigPnd:") | self.set_in_status("ShdPnd:")) & !self.set_in_status("SigBlk:") != 0
    }

    /// Whether `signal` is waiting for this very thread, and is not blocked.
    pub fn will_receive(self, signal: i32) -> bool {
        self.has_in_status("SigPnd:", signal) && !self.has_in_status("SigBlk:", signal)
    }

    /// Whether `signal`, sent now, would be neither blocked nor merged with one that is waiting.
    pub fn is_open_to(self, signal: i32) -> bool {
        !self.has_in_status("SigPnd:", signal) && !self.has_in_status("SigBlk:", signal)
    }

    /// Its name, as `ps` shows it.
    pub fn name(self) -> Option<String> {
        let name = fs::read(format!("/proc/{}/comm", self.0)).ok()?;
        Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
    }

    /// What follows `field` in the kernel's account of the thread.
    pub(super) fn status(self, field: &str) -> Option<String> {
        let status = fs::read(format!("/proc/{}/status", self.0)).ok()?;
        String::from_utf8_lossy(&status).lines().find_map(|line| Some(line.strip_prefix(field)?.trim().to_owned()))
    }

    pub(super) fn set_in_status(self, set: &str) -> u64 {
        self.status(set).and_then(|mask| u64::from_str_radix(&mask, 16).ok()).unwrap_or(0)
    }

    fn has_in_status(self, set: &str, signal: i32) -> bool {
        self.set_in_status(set) >> (signal - 1) & 1 == 1
    }
}

/// The kernel's registers in DWARF's order.
pub fn registers_of(r: &RawRegisters) -> Registers {
    Registers::new([
        r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15,
        r.rip,
    ])
}

/// One of the general registers.
pub fn register_mut(registers: &mut RawRegisters, register: Register) -> Option<&mut u64> {
    let RawRegisters { rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, .. } = registers;
    [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15].into_iter().nth(register.index())
}
