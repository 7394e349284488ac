//! What a C++ exception is: its type, and its value.

use super::Locator;
use crate::{
    binary::{Line, RuntimeAddr, Type},
    run::{Event, Exception, Kind},
    value::{self, AddressSpace, Storage, Value, Why},
};
use std::rc::Rc;

/// An exception, where it is thrown or caught.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thrown {
    /// Such as `std::out_of_range` or `int`.
    pub type_name: Option<String>,
    /// The object.
    pub value: Value,
    /// That of the `throw` or the `catch`.
    pub line: Option<Line>,
    /// It is being caught, and not thrown.
    pub is_caught: bool,
    /// Untraced code has thrown it.
    pub is_from_library: bool,
    /// A `throw;` has thrown it again.
    pub is_rethrown: bool,
}

impl Thrown {
    /// The `exception` of `event`.
    pub fn of(event: &Event<'_>, exception: &Exception) -> Self {
        let locator = Locator::of(event);
        let type_name = exception.type_info.and_then(|type_info| type_name(event, &locator, type_info));
        let ty = type_name.as_deref().and_then(|name| type_named(event, name));
        let first_word = exception.first_word.to_le_bytes().map(Some);
        let storage = match event.machine.is_some_and(|machine| machine.is_logged) {
            true => Storage::at(exception.object),
            false => Storage::of(&first_word, Some(exception.object)),
        };
        let value = ty.map(|ty| value::read(&ty, storage, Why::NotRecorded, &locator));
        Self {
            type_name,
            value: value.unwrap_or(Value::Unknown(Why::UnknownType)),
            line: exception.pc.and_then(|pc| event.modules.line_at(pc)),
            is_caught: matches!(event.kind, Kind::Catch(_)),
            is_from_library: exception.pc.is_none(),
            is_rethrown: exception.is_rethrown,
        }
    }
}

/// A `type_info` has a symbol, unless its file is stripped. Its second word then leads to the same name.
fn type_name(event: &Event<'_>, space: &dyn AddressSpace, type_info: u64) -> Option<String> {
    let by_symbol = || {
        let (image, address) = event.modules.locate(RuntimeAddr(type_info))?;
        Some(image.object_at(address)?.name.strip_prefix("_ZTI")?.to_owned())
    };
    let by_content = || {
        let text = space.text_at(Storage::at(type_info).word(space, 8)?);
        Some(std::ffi::CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?.trim_start_matches('*').to_owned())
    };
    Type::demangled_name(&by_symbol().or_else(by_content)?)
}

fn type_named(event: &Event<'_>, name: &str) -> Option<Rc<Type>> {
    let mut images = event.modules.iter().filter(|module| module.mapping.traced).filter_map(|module| module.image());
    Type::standard(name).or_else(|| images.find_map(|image| image.class_named(name)))
}
