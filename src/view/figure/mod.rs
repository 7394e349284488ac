//! Figures for slides and handouts. They say what the text says, and no meaning rests on colour alone.

mod canvas;
pub mod depth;
mod font;
pub mod frames;
pub mod graph;
pub mod pdf;
pub mod png;
pub mod svg;
pub(super) mod tidy;
pub mod tree;

pub use canvas::Canvas;
pub use font::missing_character;
