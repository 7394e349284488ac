//! Gives each of several runs the same standard input.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Seek, SeekFrom, Write},
    os::fd::AsFd,
    process::Stdio,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

/// stacklens's own standard input, which each program inherits.
pub enum Input {
    /// Each run asks the user for itself.
    Terminal,
    /// A file, and where it was when stacklens started.
    File(File, u64),
    /// A pipe or a socket. It may never end, so it is read only as a run has room for more.
    Stream(Arc<Stream>),
}

pub struct Stream {
    source: Mutex<File>,
    seen: Mutex<Vec<u8>>,
}

impl Input {
    pub fn new() -> io::Result<Self> {
        let mut source = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        Ok(match source.stream_position() {
            _ if source.is_terminal() => Self::Terminal,
            Ok(start) => Self::File(source, start),
            Err(_) => Self::Stream(Arc::new(Stream { source: source.into(), seen: Mutex::default() })),
        })
    }

    /// Makes the next run read from the beginning.
    pub fn rewind(&mut self) -> io::Result<()> {
        match self {
            Self::Terminal => {}
            Self::File(file, start) => drop(file.seek(SeekFrom::Start(*start))?),
            Self::Stream(stream) => {
                // This closes the last run's pipe, which ends its feeder.
                nix::unistd::dup2_stdin(stream.replay()?)?;
            }
        }
        Ok(())
    }

    /// All of it from the beginning, for a process that runs beside others, and so cannot ask the user.
    pub fn fresh(&self) -> io::Result<Stdio> {
        Ok(match self {
            Self::Terminal => Stdio::null(),
            Self::File(_, start) => {
                // A duplicate would share its position.
                let mut file = File::open("/proc/self/fd/0")?;
                file.seek(SeekFrom::Start(*start))?;
                file.into()
            }
            Self::Stream(stream) => stream.replay()?.into(),
        })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Stream {
    /// A pipe that gives it from the beginning.
    fn replay(self: &Arc<Self>) -> io::Result<io::PipeReader> {
        let ((reader, writer), stream) = (io::pipe()?, self.clone());
        thread::spawn(move || stream.feed(writer));
        Ok(reader)
    }

    fn feed(&self, mut pipe: impl Write) -> io::Result<()> {
        let (mut sent, mut chunk) = (0, vec![0; 1 << 16]);
        loop {
            let length = (&lock(&self.seen)[sent..]).read(&mut chunk)?;
            pipe.write_all(&chunk[..length])?;
            sent += length;
            if length > 0 {
                continue;
            }
            // An earlier run's feeder may be waiting for the source, and get the next bytes.
            let mut source = lock(&self.source);
            if lock(&self.seen).len() == sent {
                match source.read(&mut chunk)? {
                    0 => return Ok(()),
                    length => lock(&self.seen).extend(&chunk[..length]),
                }
            }
        }
    }
}
