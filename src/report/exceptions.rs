//! What is said of a C++ exception.

use super::wording::Wording;
use crate::{
    analysis::{layout::Content, objects::Thrown},
    value::Value,
};

/// Such as `throw int 42 in main, line 9`, given the `label` of the activation.
pub fn event(exception: &Thrown, label: &str, wording: Wording<'_>) -> String {
    let (what, line) = (subject(exception, wording), line(exception));
    match exception {
        Thrown { is_caught: true, .. } => format!("catch {what} in {label}{line}"),
        Thrown { is_from_library: true, .. } => format!("throw {what} in a library call of {label}"),
        Thrown { is_rethrown: true, .. } => format!("throw {what} again in {label}{line}"),
        _ => format!("throw {what} in {label}{line}"),
    }
}

/// Such as `throws int 42, line 9`, for a call in a tree.
pub fn remark(exception: &Thrown) -> String {
    let verb = match exception {
        Thrown { is_caught: true, .. } => "catches",
        Thrown { is_from_library: true, .. } => "a library call throws",
        Thrown { is_rethrown: true, .. } => "rethrows",
        _ => "throws",
    };
    format!("{verb} {}{}", subject(exception, Wording::FULL), line(exception))
}

/// Its type, and its value when it is first thrown.
pub fn subject(exception: &Thrown, wording: Wording<'_>) -> String {
    let name = exception.type_name.as_deref().unwrap_or("an exception");
    let text = || wording.content(&Content::Value(exception.value.clone()));
    match &exception.value {
        value if !value.is_known() || wording.blank || exception.is_caught || exception.is_rethrown => name.to_owned(),
        Value::Record { fields, .. } if fields.is_empty() => name.to_owned(),
        Value::Record { .. } => format!("{name}{}", text()),
        _ => format!("{name} {}", text()),
    }
}

fn line(exception: &Thrown) -> String {
    exception.line.as_ref().map(|line| format!(", line {}", line.number)).unwrap_or_default()
}
