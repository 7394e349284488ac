//! All wording, once. It turns the plain data of [`analysis`](crate::analysis) into labels, sentences and cells,
//! which every [`view`](crate::view) only places.

pub(crate) mod addresses;
pub(crate) mod blocks;
pub(crate) mod bound;
pub(crate) mod card;
pub(crate) mod columns;
pub(crate) mod compare;
pub(crate) mod crash;
pub(crate) mod damage;
pub(crate) mod depth;
pub(crate) mod events;
pub(crate) mod exceptions;
pub(crate) mod findings;
pub(crate) mod laws;
pub(crate) mod log_end;
pub(crate) mod marks;
pub(crate) mod names;
pub(crate) mod objects;
pub(crate) mod register_table;
pub(crate) mod sheet;
pub(crate) mod steps;
pub mod timeline;
pub(crate) mod tree;
pub(crate) mod unnamed;
pub mod wording;
pub(crate) mod words;
