//! A second copy of a large image, on a thread of its own.
//!
//! An [`Image`] fills its caches without locks, so two threads cannot share one. They can each read the same bytes, and
//! agree on all that they find there.

use super::{Files, Image};
use std::{sync::mpsc, thread};

/// A smaller file gains less than the second copy's memory costs.
const MIN_CODE_BYTES: u64 = 512 << 10;

type Job = Box<dyn FnOnce(&Image) + Send>;

/// A thread that indexes its copy, and then waits for one job.
pub struct Twin(mpsc::Sender<Job>);

impl Twin {
    fn start(image: &Image) -> Option<Self> {
        let is_worthwhile = image.code_bytes() >= MIN_CODE_BYTES && thread::available_parallelism().ok()?.get() > 1;
        let contents = image.files.contents(&image.path).filter(|_| is_worthwhile)?;
        let (path, (sender, jobs)) = (image.path.clone(), mpsc::channel::<Job>());
        let work = move || {
            let files = Files::on_disk();
            files.share(path.clone(), contents);
            let image = Image::open(&files, &path).ok()?;
            image.functions();
            jobs.recv().ok().map(|job| job(&image))
        };
        // Types are lowered by recursion, which gets as much room as on a main thread.
        thread::Builder::new().stack_size(8 << 20).spawn(work).ok().map(|_| Self(sender))
    }

    /// Has `job` done as soon as the copy is ready, which may be never. Gives where its result will arrive.
    pub fn run<T: Send + 'static>(self, job: impl FnOnce(&Image) -> T + Send + 'static) -> mpsc::Receiver<T> {
        let (sender, result) = mpsc::channel();
        self.0.send(Box::new(move |image| _ = sender.send(job(image)))).ok();
        result
    }
}

impl Image {
    /// Starts a [`Twin`] ahead of time, so that both copies are indexed at once.
    pub fn start_twin(&self) {
        self.twin.set(self.take_twin());
    }

    /// Ends a [`Twin`] that has turned out not to be needed.
    pub(crate) fn drop_twin(&self) {
        self.twin.take();
    }

    /// None if the file is small, or there is no second core.
    pub(crate) fn take_twin(&self) -> Option<Twin> {
        self.twin.take().or_else(|| Twin::start(self))
    }
}
