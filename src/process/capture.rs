//! Captures the program's output on two raw ptys, where libc writes each line as soon as it is complete.

use nix::{
    fcntl::OFlag,
    libc,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    pty,
    sys::termios,
};
use std::{
    fs::File,
    io::{self, Read},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::OpenOptionsExt,
    },
    sync::{Arc, Mutex, PoisonError},
    thread,
};

/// The reading end of one stream.
pub struct Capture(Arc<Shared>);

struct Shared {
    master: File,
    /// Locked for each read too, so that bytes keep their order.
    bytes: Mutex<Vec<u8>>,
}

impl Capture {
    /// A capture, and the terminal to give to the program.
    pub fn open() -> io::Result<(Self, File)> {
        let master = pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let terminal =
            File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(pty::ptsname_r(&master)?)?;
        let mut modes = termios::tcgetattr(&terminal)?;
        termios::cfmakeraw(&mut modes);
        termios::tcsetattr(&terminal, termios::SetArg::TCSANOW, &modes)?;

        let shared = Arc::new(Shared { master: OwnedFd::from(master).into(), bytes: Mutex::default() });
        let drained = shared.clone();
        // A write larger than the pty's buffer never ends unless somebody reads meanwhile.
        thread::spawn(move || {
            while drained.fill(|_| ()).is_some() {
                poll(&mut [PollFd::new(drained.master.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE).ok();
            }
        });
        Ok((Self(shared), terminal))
    }

    /// Everything written since the last call.
    pub fn take(&self) -> Vec<u8> {
        let mut taken = Vec::new();
        self.0.fill(|bytes| taken = std::mem::take(bytes));
        taken
    }
}

impl Shared {
    /// Reads what is there and lends it to `then`. Gives None once the program has closed its end.
    fn fill(&self, then: impl FnOnce(&mut Vec<u8>)) -> Option<()> {
        let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        let open = (&self.master).read_to_end(&mut bytes).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        then(&mut bytes);
        open.then_some(())
    }
}
