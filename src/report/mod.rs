//! All wording, once. It turns the plain data of [`analysis`](crate::analysis) into labels, sentences and cells,
//! which every [`view`](crate::view) only places.

pub mod addresses;
pub mod card;
pub mod columns;
pub mod damage;
pub mod depth;
pub mod events;
pub mod laws;
pub mod log_end;
pub mod sheet;
pub mod steps;
pub mod timeline;
pub mod tree;
pub mod wording;
pub mod words;
