//! What the program's memory holds, as its author thinks of it: variables of every storage class, and heap blocks.
//!
//! A [`Locator`] answers for one moment. It keeps nothing for the next, and costs nothing until it is asked.

mod arguments;
mod frames;
mod heap;
mod kept_threads;
mod listing;
mod locator;
mod memory;
mod nearby;
mod object;
mod pointees;
mod reach;
mod statics;
mod target;
mod thrown;

pub use frames::Holder;
pub use heap::Aim;
pub use kept_threads::KeptThreads;
pub use listing::{Entry, Listing, NewPart};
pub use locator::Locator;
pub use memory::Contents;
pub use nearby::NearbyPointers;
pub use object::{Object, Region};
pub use reach::{Hop, Reach, Root};
pub use target::{Pointee, Target};
pub use thrown::Thrown;
