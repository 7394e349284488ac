//! Plain data from a run. Each analysis is an [`Observer`](crate::run::Observer), or works on what one kept.

pub(crate) mod bound;
pub(crate) mod compare;
pub(crate) mod crash;
pub(crate) mod damage;
#[doc(hidden)]
pub mod dead_frames;
pub(crate) mod depth;
pub(crate) mod finder;
pub(crate) mod findings;
pub(crate) mod first_events;
pub(crate) mod gate;
pub(crate) mod label;
pub(crate) mod landmarks;
pub(crate) mod laws;
#[doc(hidden)]
pub mod layout;
pub(crate) mod merged;
pub mod moment;
#[doc(hidden)]
pub mod objects;
pub(crate) mod per_activation;
pub(crate) mod provenance;
pub(crate) mod register_table;
#[doc(hidden)]
pub mod scene;
pub(crate) mod steps;
pub(crate) mod summary;
pub mod tree;
pub(crate) mod walk;
