//! The arguments and the result of a function without debug info: the registers that its code reads and sets.

use super::{Argument, Captured, Routine};
use crate::{
    binary::{Kind, Module, Parameter, RuntimeAddr},
    value::{AddressSpace, Destination, Value, Why},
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
        Some(match parameter.ty.kind {
            Kind::Float => captured.value(parameter, space),
            // The bits of an xmm register whose format is not known read best in hexadecimal.
            _ if source.register().is_some_and(|it| it.is_xmm()) => Value::Pointer { address: word, target: None },
            _ => untyped_word(word, parameter.ty.size, self.module.as_ref()?),
        })
    }
}

/// The low `bytes` of a word that code of `module` has handled: an address if it looks like one, else a signed number.
pub fn untyped_word(word: u64, bytes: u64, module: &Module) -> Value {
    let unused_bits = 64 - 8 * bytes;
    // Code at a fixed address keeps the addresses of its data in 32 bits.
    let address = word << unused_bits >> unused_bits;
    if bytes < 4 || !module.may_be_address(address) {
        return Value::Signed((((word << unused_bits) as i64) >> unused_bits).into());
    }
    let name = module.locate(RuntimeAddr(address)).and_then(|(image, at)| {
        let function = || image.function_at(at).filter(|function| function.entry == at).map(|it| it.name.clone());
        image.object_name(at).or_else(function)
    });
    Value::Pointer { address, target: name.map(|name| Destination { name, ended: None, anchor: None }.into()) }
}
