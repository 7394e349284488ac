//! Starts a program under ptrace, stopped at its first instruction.
#![allow(unsafe_code)]

use super::{Capture, Refusal, Stop, Tracee, Waiter, signals};
use nix::{
    errno::Errno,
    fcntl::OFlag,
    libc,
    sys::{
        personality::{self, Persona},
        resource::{Resource, getrlimit, setrlimit},
    },
    unistd::{self, ForkResult},
};
use std::{
    ffi::{CString, OsString},
    fs::File,
    io::{self, Read},
    os::{
        fd::{AsFd, OwnedFd},
        unix::ffi::OsStringExt,
    },
    path::PathBuf,
    sync::OnceLock,
};

/// Where the program's output goes. Its input is always stacklens's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Streams {
    /// Into the run, as events.
    #[default]
    Capture,
    /// Where stacklens's own goes.
    Inherit,
    /// All to stacklens's standard error, because a report has its standard output.
    Aside,
}

/// How to start a program.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The executable or script.
    pub path: PathBuf,
    /// `argv`, with the program's name first.
    pub arguments: Vec<OsString>,
    /// Where its output goes.
    pub streams: Streams,
    /// Leave address randomisation on.
    pub aslr: bool,
    /// Its stack limit in bytes, if not stacklens's own.
    pub stack_limit: Option<u64>,
    /// Pad the environment to a fixed size, so that stack addresses do not depend on it.
    pub pad: bool,
}

/// Why a program did not start. Each message ends with the remedy.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each has its message")]
pub enum LaunchError {
    #[error(transparent)]
    Forbidden(#[from] Refusal),
    #[error("cannot be run: {}", advice(*.0))]
    Exec(Errno),
    #[error("cannot be given that much stack: the hard limit is {0} bytes; ask for less, or raise `ulimit -Hs`")]
    StackLimit(u64),
    #[error("cannot be started: {0}; check the limits on processes, files and terminals")]
    System(#[from] io::Error),
}

impl From<Errno> for LaunchError {
    fn from(errno: Errno) -> Self {
        Self::System(errno.into())
    }
}

fn advice(errno: Errno) -> String {
    match errno {
        Errno::EACCES => "permission denied; make it executable with `chmod +x`".to_owned(),
        Errno::ENOENT => "its interpreter or loader is missing; install that, or build the program here".to_owned(),
        Errno::E2BIG => "its arguments and environment do not fit its stack; raise --stack-size".to_owned(),
        other => format!("{}; check that it runs without stacklens", other.desc()),
    }
}

impl Launch {
    /// The limit that the program's main stack will have.
    fn stack_limits(&self) -> Result<(u64, u64), LaunchError> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_STACK)?;
        let wanted = self.stack_limit.unwrap_or(soft);
        if wanted <= hard { Ok((wanted, hard)) } else { Err(LaunchError::StackLimit(hard)) }
    }

    fn environment(&self) -> Vec<OsString> {
        /// Room for a usual environment. A larger one moves the stack by whole multiples of this.
        const BLOCK: usize = 8 << 10;
        let mut environment: Vec<_> =
            std::env::vars_os().map(|(name, value)| [name, value].join("=".as_ref())).collect();
        if self.pad {
            // The kernel aligns the strings and their pointers apart, so there must be an even number of them.
            if (environment.len() + self.arguments.len()).is_multiple_of(2) {
                environment.push("STACKLENS_EVEN=".into());
            }
            let name = "STACKLENS_PAD=";
            let strings = environment.iter().chain(&self.arguments).map(|text| text.len()).chain([name.len()]);
            let used = self.path.as_os_str().len() + strings.map(|length| length + 1 + 8).sum::<usize>();
            environment.push(format!("{name}{}", ".".repeat(used.next_multiple_of(BLOCK) - used)).into());
        }
        environment
    }

    /// Starts the program. Its exec is the next stop that `waiter` reports; any captures are stdout and stderr.
    pub fn start(&self, waiter: &mut Waiter) -> Result<(Tracee, Vec<Capture>), LaunchError> {
        Refusal::check_machine()?;
        let c_string = |text: OsString| CString::new(text.into_vec()).map_err(io::Error::from);
        let c_strings = |texts: Vec<OsString>| texts.into_iter().map(c_string).collect::<io::Result<Vec<_>>>();
        let pointers =
            |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>();
        let (path, arguments, environment) =
            (c_string(self.path.clone().into())?, c_strings(self.arguments.clone())?, c_strings(self.environment())?);
        let (argv, envp) = (pointers(&arguments), pointers(&environment));
        let (soft, hard) = self.stack_limits()?;
        let (files, max_files) = raise_file_limit()?;
        let (captures, terminals): (Vec<Capture>, Vec<File>) = match self.streams {
            Streams::Capture => [Capture::open()?, Capture::open()?].into_iter().unzip(),
            _ => Default::default(),
        };
        let stderr = io::stderr();
        let (traced, tell_traced) = unistd::pipe2(OFlag::O_CLOEXEC)?;
        let (failure, tell_failure) = unistd::pipe2(OFlag::O_CLOEXEC)?;

        // SAFETY: the child allocates nothing and takes no lock before it execs or exits.
        let child = match unsafe { unistd::fork() }? {
            ForkResult::Parent { child } => child,
            ForkResult::Child => {
                drop(tell_traced);
                let prepare = || {
                    // The pipe closes empty if stacklens dies before it has attached.
                    (unistd::read(&traced, &mut [0])? == 1).then_some(()).ok_or(Errno::ESRCH)?;
                    match (&terminals[..], self.streams) {
                        ([out, err], _) => unistd::dup2_stdout(out).and_then(|()| unistd::dup2_stderr(err))?,
                        (_, Streams::Aside) => unistd::dup2_stdout(stderr.as_fd())?,
                        _ => {}
                    }
                    if !self.aslr {
                        // Docker's default profile forbids this, and the run is as good with ASLR on.
                        personality::get().and_then(|now| personality::set(now | Persona::ADDR_NO_RANDOMIZE)).ok();
                    }
                    setrlimit(Resource::RLIMIT_STACK, soft, hard)?;
                    setrlimit(Resource::RLIMIT_NOFILE, files, max_files)?;
                    signals::restore_inherited();
                    // SAFETY: both arrays end with a null pointer, and their strings are still alive.
                    Errno::result(unsafe { libc::execve(path.as_ptr(), argv.as_ptr(), envp.as_ptr()) })
                };
                unistd::write(&tell_failure, &[prepare().err().map_or(0, |errno| errno as u8)]).ok();
                // SAFETY: it ends the child without running the parent's destructors.
                unsafe { libc::_exit(127) }
            }
        };
        drop(tell_failure);
        let tracee = Tracee(child);
        attach(tracee, tell_traced, failure, waiter).map(|()| (tracee, captures))
    }
}

/// Each traced process keeps a few files open here. Gives the limits that stacklens was started with.
fn raise_file_limit() -> nix::Result<(u64, u64)> {
    static INHERITED: OnceLock<nix::Result<(u64, u64)>> = OnceLock::new();
    let (soft, hard) = (*INHERITED.get_or_init(|| getrlimit(Resource::RLIMIT_NOFILE)))?;
    // A hard limit can be above what the kernel now allows.
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).ok();
    Ok((soft, hard))
}

fn attach(tracee: Tracee, tell_traced: OwnedFd, failure: OwnedFd, waiter: &mut Waiter) -> Result<(), LaunchError> {
    if tracee.seize().is_err() {
        drop(tell_traced);
        waiter.only(tracee)?;
        return Err(Refusal::of_child().into());
    }
    unistd::write(&tell_traced, &[1])?;
    loop {
        match waiter.only(tracee)? {
            Stop::Exec => break waiter.put_back(tracee, Stop::Exec),
            Stop::Exited(_) | Stop::Killed(_) => {
                let mut errno = [Errno::ENOEXEC as u8];
                File::from(failure).read_exact(&mut errno).ok();
                return Err(LaunchError::Exec(Errno::from_raw(errno[0].into())));
            }
            // The kernel raises SIGSEGV if it finds the file damaged when it is too late to fail.
            Stop::Signal(signal) => tracee.resume(signal)?,
            _ => tracee.resume(0)?,
        }
    }
    Ok(())
}
