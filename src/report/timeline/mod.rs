//! A run that can be stepped through, forwards and backwards: what the page and the terminal stepper both draw.
//!
//! It takes two passes. A [`Survey`] of the whole run makes a [`Plan`] of the parts to keep, and a [`Builder`] puts
//! those into a [`Timeline`].

mod build;
mod cards;
mod model;
mod moves;
mod plan;
mod survey;
mod track;
mod words;

pub use build::{Builder, Style};
pub use cards::*;
pub use model::*;
pub use moves::{Move, Stored};
pub use plan::Plan;
pub use survey::Survey;
pub use track::{Series, Track};
pub use words::{KEYS, WORDS, Words, filled};
