//! Plain data from a run. Each analysis is an [`Observer`](crate::run::Observer), or works on what one kept.

pub mod climax;
pub mod compare;
pub mod damage;
pub mod dead_frames;
pub mod depth;
pub mod finder;
pub mod first_events;
pub mod label;
pub mod laws;
pub mod layout;
pub mod merged;
pub mod moment;
pub mod per_activation;
pub mod scene;
pub mod steps;
pub mod summary;
pub mod tree;
pub mod walk;
