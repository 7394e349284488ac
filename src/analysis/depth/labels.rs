//! The frames of a path as calls, with their arguments.

use super::path::{Path, Source, walk_from};
use crate::{
    analysis::label,
    code::Code,
    unwind::Scope,
    value::{self, Storage, Value, Why},
};

impl Path<'_> {
    /// Such as `fib(3)`. An activation has the arguments that it was called with, a walked frame their present values.
    pub fn label(&self, index: usize) -> String {
        let name = &self.kind(index).name;
        match (self.entries.at(index).source, self.traced) {
            (Source::Activation(index), Some((program, stack))) => {
                let activation = &stack.frames().at(index as usize);
                let arguments = program.arguments(stack, activation, self.modules);
                label::call(&program[activation.routine], &arguments)
            }
            (Source::Walk(checkpoint, after), _) if name != "main" => match self.parameters(checkpoint, after) {
                Some(values) if !values.is_empty() => format!("{name}({})", values.join(", ")),
                _ => name.clone(),
            },
            _ => name.clone(),
        }
    }

    fn parameters(&self, checkpoint: u32, after: u8) -> Option<Vec<String>> {
        let machine = self.machine?;
        let frame = walk_from(machine, self.checkpoints[checkpoint as usize]).nth(after.into())?;
        let scope = Scope::of(self.modules, machine, &frame, &[])?;
        let is_built = !frame.interrupted || scope.address >= Code::of(scope.function, scope.image).prologue().end;
        let parameters =
            scope.body.variables.iter().filter(|variable| variable.parameter && variable.inlined.is_none());
        let values = parameters.map(|parameter| {
            let located = scope.locate(parameter);
            let value = value::read(
                &located.ty,
                Storage::of(&scope.read(&located), located.address()),
                Why::OptimisedOut,
                machine,
            );
            label::brief(&if is_built { value } else { Value::Unknown(Why::NotAssigned) })
        });
        Some(values.collect())
    }
}
