//! The options that place the window of lines and instructions.

use crate::{
    analysis::{
        moment::Moment,
        steps::{USUAL_STEPS, Window},
    },
    run::Detail,
};
use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct WindowArgs {
    /// Start at this moment: an event number, call:fib, call:fib(1), return:fib(1)#5 or line:fib.c:4
    #[arg(long, value_name = "MOMENT")]
    pub from: Option<Moment>,
    /// Capture at most N lines and instructions; the rest of the run is traced by calls
    #[arg(long, value_name = "N", default_value_t = USUAL_STEPS, value_parser = clap::value_parser!(u64).range(1..))]
    pub steps: u64,
}

impl WindowArgs {
    /// The least detail at which the window can open.
    pub fn detail(&self) -> Detail {
        if self.from.as_ref().is_some_and(Moment::needs_lines) { Detail::Lines } else { Detail::Calls }
    }

    /// See [`crate::tracer::Options::focus`].
    pub fn focus(&self) -> Option<&str> {
        self.from.as_ref().and_then(Moment::callee)
    }

    pub fn window(&self) -> Result<Window> {
        ensure!(
            !self.from.as_ref().is_some_and(Moment::needs_hindsight),
            "--from needs a moment that is known when it comes; `stacklens show` gives the event number of the deepest point and of a crash"
        );
        Ok(Window::new(self.from.clone(), self.steps))
    }
}
