//! Reading a JSON report.

use serde_json::Value;

use super::Address;

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

/// The objects of a report in JSON Lines.
#[track_caller]
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|why| panic!("{why}: {line}"))).collect()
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
