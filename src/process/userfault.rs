//! Stops a thread when it first touches a page of its stack, by `userfaultfd`.
//!
//! Unlike a guard page, that raises no fault in the program and does not show in its map. The kernel's own accesses
//! to a watched page fail, however, so the tracer must fill those that it may make.
#![allow(unsafe_code)]

use super::{PAGE, Tracee};
use nix::{
    Result,
    errno::Errno,
    libc,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd::Pid,
};
use std::{
    collections::BTreeMap,
    io::{self, PipeReader, PipeWriter},
    ops::Range,
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

const API: u64 = 0xc018_aa3f;
const REGISTER: u64 = 0xc020_aa00;
const UNREGISTER: u64 = 0x8010_aa01;
const ZERO_PAGE: u64 = 0xc020_aa04;

/// The watched stacks of one address space.
pub struct Userfault {
    shared: Arc<Shared>,
    /// Closing it ends the thread that reads the faults.
    _alive: PipeWriter,
}

struct Shared {
    file: OwnedFd,
    /// The owner of each stack, by its top.
    stacks: Mutex<BTreeMap<u64, Tracee>>,
    /// The threads that have a SIGSTOP of ours coming, each with the address that it touched.
    stopping: Mutex<BTreeMap<Pid, u64>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes a system call that takes only numbers, and gives a new descriptor.
fn descriptor(call: libc::c_long, first: i32, second: i32) -> Result<OwnedFd> {
    // SAFETY: no memory is passed, and nothing else owns what is returned.
    unsafe { Errno::result(libc::syscall(call, first, second, 0)).map(|fd| OwnedFd::from_raw_fd(fd as i32)) }
}

impl Userfault {
    /// The flags for the program's call of `userfaultfd`. The last asks for faults in user mode, which takes no rights.
    pub const FLAGS: u64 = (libc::O_CLOEXEC | libc::O_NONBLOCK) as u64 | 1;

    /// Takes a copy of the descriptor that the process `pid` has got from that call.
    pub fn adopt(pid: Pid, fd: i32) -> io::Result<Self> {
        const VERSION: u64 = 0xaa;
        const WITH_THREAD_ID: u64 = 1 << 8;
        let process = descriptor(libc::SYS_pidfd_open, pid.as_raw(), 0)?;
        let file = descriptor(libc::SYS_pidfd_getfd, process.as_raw_fd(), fd)?;
        let shared = Arc::new(Shared { file, stacks: Mutex::default(), stopping: Mutex::default() });
        shared.request(API, &mut [VERSION, WITH_THREAD_ID, 0, 0])?;
        let ((ended, alive), reader) = (io::pipe()?, shared.clone());
        std::thread::Builder::new().stack_size(64 << 10).spawn(move || reader.read_faults(&ended))?;
        Ok(Self { shared, _alive: alive })
    }

    /// Watches `stack`, which is all mapped, and whatever it grows by.
    pub fn watch(&self, stack: &Range<u64>, owner: Tracee) -> Result<()> {
        const MISSING_PAGES: u64 = 1;
        self.shared.request(REGISTER, &mut [stack.start, stack.end - stack.start, MISSING_PAGES, 0])?;
        lock(&self.shared.stacks).insert(stack.end, owner);
        Ok(())
    }

    /// Leaves `stack` to the kernel again.
    pub fn release(&self, stack: &Range<u64>) {
        // It fails only if the stack is gone.
        self.shared.request(UNREGISTER, &mut [stack.start, stack.end - stack.start, 0, 0]).ok();
        lock(&self.shared.stacks).remove(&stack.end);
    }

    /// Gives zeros to those of `pages` that are missing, as a read would.
    pub fn fill(&self, pages: Range<u64>) -> Result<()> {
        self.shared.fill(pages)
    }

    /// If a SIGSTOP that `thread` has got is ours, the address that it touched.
    pub fn take_touch(&self, thread: Tracee) -> Option<u64> {
        lock(&self.shared.stopping).remove(&thread.0)
    }
}

impl Shared {
    fn request(&self, request: u64, words: &mut [u64; 4]) -> Result<()> {
        // SAFETY: each request reads and writes at most four words.
        Errno::result(unsafe { libc::ioctl(self.file.as_raw_fd(), request as _, words.as_mut_ptr()) }).map(drop)
    }

    fn fill(&self, mut pages: Range<u64>) -> Result<()> {
        while !pages.is_empty() {
            let mut words = [pages.start, pages.end - pages.start, 0, 0];
            pages.start += match (self.request(ZERO_PAGE, &mut words), words[3] as i64) {
                (_, done @ 1..) => done as u64,
                (Err(Errno::EEXIST), _) => PAGE,
                (failure, _) => return failure,
            };
        }
        Ok(())
    }

    /// The tracer sleeps in `waitpid`, so only a stop of the waiting thread can wake it.
    fn read_faults(&self, ended: &PipeReader) {
        loop {
            let mut files = [self.file.as_fd(), ended.as_fd()].map(|file| PollFd::new(file, PollFlags::POLLIN));
            if poll(&mut files, PollTimeout::NONE).is_ok() && files[1].any() == Some(true) {
                return;
            }
            let mut message = [[0; 8]; 4];
            if nix::unistd::read(&self.file, message.as_flattened_mut()).is_ok() {
                let [_, _, address, thread] = message.map(u64::from_le_bytes);
                self.answer(address / PAGE * PAGE, Tracee(Pid::from_raw(thread as i32)));
            }
        }
    }

    fn answer(&self, page: u64, thread: Tracee) {
        // In a namespace of its own, a thread's id means nothing here, and so matches no owner.
        let stacks = lock(&self.stacks);
        if stacks.range(page + 1..).next().is_some_and(|(_, owner)| *owner == thread) {
            lock(&self.stopping).insert(thread.0, page);
            thread.raise(libc::SIGSTOP).ok();
        } else {
            self.fill(page..page + PAGE).ok();
        }
    }
}
