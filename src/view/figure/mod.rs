//! Figures for slides and handouts. They say what the text says, and no meaning rests on colour alone.

mod canvas;
pub mod depth;
pub mod frames;
pub mod graph;
mod tidy;
pub mod tree;
