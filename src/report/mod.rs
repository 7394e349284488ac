//! All wording, once. It turns the plain data of [`analysis`](crate::analysis) into labels, sentences and cells,
//! which every [`view`](crate::view) only places.

pub mod log_end;
pub mod timeline;
pub mod verdict;
pub mod words;
