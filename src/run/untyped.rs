//! The arguments and the result of a function without debug info: the registers that its code reads and sets.

use super::{Argument, Captured, Routine};
use crate::{
    binary::Parameter,
    value::{AddressSpace, Value, Why},
};

impl Routine {
    /// The register that holds its result, such as `eax`, if it has no debug info to give that a type.
    pub fn result_register(&self) -> Option<&str> {
        Some(&self.untyped_result()?.name)
    }

    fn untyped_result(&self) -> Option<&Parameter> {
        let (image, function) = self.code.as_ref()?;
        Some(function.signature(image)).filter(|signature| !signature.known)?.result.as_ref()
    }

    /// Each register and word of the stack that it reads, as its entry has `captured` them.
    pub(super) fn untyped_arguments(&self, captured: Captured<'_>, space: &dyn AddressSpace) -> Vec<Argument<'_>> {
        let Some(signature) = self.code.as_ref().map(|(image, function)| function.signature(image)) else {
            return Vec::new();
        };
        let read = signature.parameters.iter().filter_map(|parameter| {
            Some(Argument { name: &parameter.name, value: self.untyped_value(parameter, captured, space)? })
        });
        read.chain(signature.variadic.then(Argument::unnamed)).collect()
    }

    /// Its result, as a return has `captured` it.
    pub(super) fn untyped_result_value(&self, captured: Captured<'_>, space: &dyn AddressSpace) -> Value {
        let value = self.untyped_result().and_then(|result| self.untyped_value(result, captured, space));
        value.unwrap_or(Value::Unknown(Why::NoDebugInfo))
    }

    /// None if it was not captured, as in older recordings.
    fn untyped_value(&self, parameter: &Parameter, captured: Captured<'_>, space: &dyn AddressSpace) -> Option<Value> {
        let source = parameter.place.sources().next()?;
        let word = captured.word(source)?;
        let value = captured.value(parameter, space);
        let is_word = parameter.ty.size == 8 && matches!(value, Value::Signed(_));
        // The bits of an xmm register whose format is not known read best in hexadecimal too.
        let is_address = self.module.as_ref()?.may_be_address(word) || source.register().is_some_and(|it| it.is_xmm());
        Some(if is_word && is_address { Value::Pointer { address: word, target: None } } else { value })
    }
}
