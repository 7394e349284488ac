//! Draws what [`analysis`](crate::analysis) computed. Text from the traced program stays text in every format.

pub mod figure;
pub mod html;
pub mod json;
pub mod privacy;
pub mod text;
pub mod tui;
