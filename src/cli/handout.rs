//! The options that every command which draws frames has.

use crate::report::sheet::Orientation;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Growth {
    /// High addresses and the oldest frame at the top of the page
    Down,
    /// Low addresses and the newest frame at the top of the page
    Up,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Boundary {
    /// A return address is in the callee's frame, as gcc's -fstack-usage counts it
    Cfa,
    /// A return address is in the caller's frame, as CS:APP draws it
    Csapp,
}

#[derive(clap::Args)]
pub struct OrientationArgs {
    /// Which way the stack grows on the page
    #[arg(long, value_name = "WAY", default_value = "down", help_heading = "Handouts")]
    grow: Growth,
    /// Where one frame ends and the next begins
    #[arg(long, default_value = "cfa", help_heading = "Handouts")]
    boundary: Boundary,
}

impl OrientationArgs {
    pub fn orientation(&self) -> Orientation {
        Orientation { upwards: self.grow == Growth::Up, csapp: self.boundary == Boundary::Csapp }
    }
}
