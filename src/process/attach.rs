//! Holds every thread of a running process still for a moment, and lets it go on as if nothing had happened.

use super::{
    Halted, HaltedThread, ProcessMemory, RawRegisters, Refusal, Stop, Tracee, halted::auxiliary, refusal, registers_of,
    restart,
};
use nix::{errno::Errno, libc, sys::ptrace, unistd::Pid};
use std::{
    collections::BTreeSet,
    fs,
    time::{Duration, Instant},
};

/// A thread that waits for a disk or for a `vfork` child cannot stop, and the others must not wait long for it.
const PATIENCE: Duration = Duration::from_secs(2);

/// Why a process cannot be read. Each message follows its id, and ends with the remedy.
#[derive(Debug, thiserror::Error)]
pub enum AttachError {
    #[error("is not running; check the id with `ps`")]
    Gone,
    #[error("cannot be attached to: {}", why_refused())]
    Refused,
    #[error(transparent)]
    Forbidden(#[from] Refusal),
    #[error("has a thread that waits in the kernel and cannot be stopped; try again")]
    Stuck,
}

fn why_refused() -> String {
    let is_root = Tracee(Pid::this()).status("Uid:").is_some_and(|ids| ids.split_whitespace().nth(1) == Some("0"));
    match &*refusal::setting("yama/ptrace_scope") {
        scope @ ("1" | "2") if !is_root => {
            format!("Yama's ptrace_scope is {scope}; use sudo, or set the sysctl kernel.yama.ptrace_scope to 0")
        }
        "3" => "Yama's ptrace_scope is 3; boot with the sysctl kernel.yama.ptrace_scope at 0".to_owned(),
        _ => "a debugger has it, or you may not trace it; detach the debugger, or use sudo".to_owned(),
    }
}

/// A stopped process, which goes on when this is dropped. The kernel lets it go if stacklens dies first.
#[derive(Default)]
pub struct Attached {
    /// Each stopped thread, and the signal that it was about to receive, or 0.
    stopped: Vec<(Tracee, i32)>,
}

impl Attached {
    /// Stops the process that has the thread `pid`.
    pub fn to(pid: Pid) -> Result<Self, AttachError> {
        Refusal::check_machine()?;
        let (mut attached, mut seen) = (Self::default(), BTreeSet::new());
        // A thread that is still running can start another.
        loop {
            let new: Vec<_> = threads(pid).into_iter().filter(|thread| seen.insert(thread.0)).collect();
            if new.is_empty() {
                return if attached.stopped.is_empty() { Err(AttachError::Gone) } else { Ok(attached) };
            }
            let (mut seized, mut outcome) = (Vec::new(), Ok(()));
            for thread in new {
                match ptrace::seize(thread.0, ptrace::Options::empty()).and_then(|()| ptrace::interrupt(thread.0)) {
                    Ok(()) => seized.push(thread),
                    Err(Errno::EPERM) if !thread.has_ended() => outcome = Err(AttachError::Refused),
                    Err(_) => {}
                }
            }
            attached.await_stops(seized).and(outcome)?;
        }
    }

    fn await_stops(&mut self, mut running: Vec<Tracee>) -> Result<(), AttachError> {
        let start = Instant::now();
        loop {
            running.retain(|&thread| {
                match thread.poll() {
                    Ok(None) => return !thread.has_ended(),
                    Ok(Some(Stop::Exited(_) | Stop::Killed(_))) | Err(_) => {}
                    Ok(Some(Stop::Signal(signal))) => self.stopped.push((thread, signal)),
                    Ok(Some(stop)) => {
                        self.stopped.push((thread, 0));
                        if stop == Stop::Paused {
                            hide_interruption(thread).ok();
                        }
                    }
                }
                false
            });
            match running.is_empty() {
                true => return Ok(()),
                false if start.elapsed() > PATIENCE => return Err(AttachError::Stuck),
                false => std::thread::sleep(Duration::from_micros(100)),
            }
        }
    }

    /// A thread that is alive: the main one may have exited.
    pub fn live(&self) -> Pid {
        self.stopped[0].0.0
    }

    /// Its memory.
    pub fn memory(&self) -> Result<ProcessMemory, AttachError> {
        let memory = ProcessMemory::open(self.live(), Default::default()).map_err(|_| AttachError::Gone)?;
        if memory.is_open() { Ok(memory) } else { Err(AttachError::Refused) }
    }

    /// Its threads and its map.
    pub fn halted(&self, memory: &ProcessMemory) -> Halted {
        let (live, areas) = (self.live(), memory.areas());
        let auxv = fs::read(format!("/proc/{live}/auxv")).unwrap_or_default();
        let thread = |&(tracee, _): &(Tracee, i32)| {
            let raw = tracee.registers().ok()?;
            Some(HaltedThread {
                id: tracee.0.as_raw(),
                name: tracee.name(),
                registers: registers_of(&raw),
                flags: raw.eflags,
                xmm: tracee.xmm(),
                thread_pointer: raw.fs_base,
                signal: None,
            })
        };
        Halted {
            pid: Tracee(live).status("Tgid:").and_then(|id| id.parse().ok()).unwrap_or(0),
            threads: self.stopped.iter().filter_map(thread).collect(),
            writable: areas.iter().filter(|area| area.readable).map(|area| area.range.clone()).collect(),
            files: areas,
            entry: auxiliary(&auxv, libc::AT_ENTRY).unwrap_or(0),
            in_main_stack: auxiliary(&auxv, libc::AT_RANDOM).unwrap_or(0),
        }
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        for &(thread, signal) in &self.stopped {
            // It fails only for a thread that has been killed since.
            thread.detach(signal).ok();
        }
    }
}

fn threads(pid: Pid) -> Vec<Tracee> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some(Tracee(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)))).collect()
}

/// Makes a call that our stop has broken off start again.
fn hide_interruption(thread: Tracee) -> nix::Result<()> {
    let registers = thread.registers()?;
    if restart::is_broken_off(&registers) {
        thread.set_registers(&RawRegisters { rax: -restart::ERESTARTNOHAND as u64, ..registers })?;
    }
    Ok(())
}
