//! Draws what [`analysis`](crate::analysis) computed. Text from the traced program stays text in every format.

pub(crate) mod ascii;
pub(crate) mod captioned;
pub(crate) mod csv;
pub(crate) mod figure;
pub(crate) mod folded;
pub(crate) mod html;
pub(crate) mod json;
pub(crate) mod markdown;
pub(crate) mod privacy;
pub(crate) mod text;
pub mod tui;
