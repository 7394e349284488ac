//! Arguments and results, from the words that a probe has captured. They stay raw until something asks for them.

use super::{Activation, ControlStack, Program};
use crate::{
    binary::{Parameter, Place, Source},
    value::{self, AddressSpace, Storage, Value, Why},
};

/// The words that one hit captured.
#[derive(Clone, Copy, Debug, Default)]
pub struct Captured<'a> {
    pub(super) sources: &'a [Source],
    pub(super) words: &'a [u64],
}

impl<'a> Captured<'a> {
    /// The word from `source`, if it was captured.
    pub fn word(&self, source: Source) -> Option<u64> {
        self.words.get(self.sources.iter().position(|captured| *captured == source)?).copied()
    }

    /// Where an argument or a result is, if it travels by its address.
    fn address_of(&self, parameter: &Parameter) -> Option<u64> {
        self.word(parameter.place.hidden_pointer()?)
    }

    /// The value of an argument or a result.
    pub fn value(&self, parameter: &Parameter, space: &dyn AddressSpace) -> Value {
        let address = self.address_of(parameter);
        let read =
            |bytes: &[Option<u8>]| value::read(&parameter.ty, Storage::of(bytes, address), Why::OptimisedOut, space);
        let pieces = match &parameter.place {
            Place::Unavailable(why) => return Value::Unknown(*why),
            Place::Constant(bytes) => return read(&bytes.iter().copied().map(Some).collect::<Vec<_>>()),
            Place::Pieces(pieces) => pieces,
        };
        // Most values fit in two registers, and need no allocation.
        let (mut small, mut large) = ([None; 16], Vec::new());
        let length = pieces.iter().map(|&(_, length)| usize::from(length)).sum();
        let bytes = small.get_mut(..length).unwrap_or_else(|| {
            large.resize(length, None);
            &mut large
        });
        let mut unfilled = bytes.iter_mut();
        for &(source, length) in pieces {
            let word = source.map(|source| self.word(source));
            if word == Some(None) {
                return Value::Unknown(Why::NotRecorded);
            }
            for (index, byte) in (0..length).zip(&mut unfilled) {
                *byte = word.flatten().map(|word| (word >> (8 * index)) as u8);
            }
        }
        read(bytes)
    }
}

/// One argument of a call. The unnamed ones of a variadic function stand as one, named `...`.
#[derive(Clone, Debug)]
pub struct Argument<'a> {
    /// The parameter's name, or else where it is passed: `edi` or `[rsp+8]`.
    pub name: &'a str,
    /// What was passed.
    pub value: Value,
}

impl Argument<'_> {
    pub(super) fn unnamed() -> Self {
        Self { name: "...", value: Value::Unknown(Why::UnknownType) }
    }
}

impl Program {
    /// The arguments that an activation of `stack` was called with.
    pub fn arguments<'a>(
        &'a self,
        stack: &ControlStack,
        activation: &Activation,
        space: &dyn AddressSpace,
    ) -> Vec<Argument<'a>> {
        self.arguments_by(stack, activation, space, |parameter, captured| captured.value(parameter, space))
    }

    /// The same, where `read` gives the value of each parameter that has a type.
    pub fn arguments_by<'a>(
        &'a self,
        stack: &ControlStack,
        activation: &Activation,
        space: &dyn AddressSpace,
        read: impl Fn(&Parameter, Captured<'_>) -> Value,
    ) -> Vec<Argument<'a>> {
        let sources = self.argument_sources(activation);
        let captured = Captured { sources, words: &stack.words_of(activation, sources.len()) };
        let routine = &self[activation.routine];
        let Some(signature) = routine.signature() else { return routine.untyped_arguments(captured, space) };
        let named = signature.parameters.iter().map(|p| Argument { name: &p.name, value: read(p, captured) });
        named.chain(signature.variadic.then(Argument::unnamed)).collect()
    }

    /// Where the caller has put an activation's `parameter`, if that travels by its address.
    pub fn argument_address(
        &self,
        stack: &ControlStack,
        activation: &Activation,
        parameter: &Parameter,
    ) -> Option<u64> {
        let sources = self.argument_sources(activation);
        Captured { sources, words: &stack.words_of(activation, sources.len()) }.address_of(parameter)
    }

    fn argument_sources(&self, activation: &Activation) -> &[Source] {
        // The first two are rbp and the return address, which the activation has itself.
        self.sites[activation.probe as usize].sources.get(2..).unwrap_or_default()
    }
}
