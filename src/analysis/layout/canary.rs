//! Where a frame keeps its canary.

use super::locals::Stores;
use crate::{binary::FileAddr, code::Code, run::word_at, unwind::Frame};

/// The address of the canary of `frame`, realigned or not, if that has been stored by the instruction at `address`.
pub fn canary_address(code: &Code, frame: &Frame, address: FileAddr) -> Option<u64> {
    let stores = Stores::new(code, frame, address)?;
    let start = stores.address(code.canary()?)?;
    (!stores.certain(&word_at(start)).is_empty()).then_some(start)
}
