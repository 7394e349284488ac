//! Reading a JSON report.

use serde_json::Value;

use super::Address;

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

/// A number, or an address as reports spell it.
#[track_caller]
pub fn number(value: &Value) -> u64 {
    let address = || Some(Address::parse(value.as_str()?.trim())?.0);
    value.as_u64().or_else(address).unwrap_or_else(|| panic!("{value} is no number"))
}

/// An address, which must be a `"0x…"` string.
#[track_caller]
pub fn address(value: &Value) -> u64 {
    value.as_str().and_then(Address::parse).unwrap_or_else(|| panic!("{value} is no address")).0
}
