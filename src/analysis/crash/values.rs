//! The values that the newest activation was working with.

use crate::{
    analysis::{
        objects::{Contents, Locator, Object},
        scene::Scene,
        steps::SourceLine,
    },
    binary::{Kind, RuntimeAddr, register::RSP},
    code::Effects,
    run::{Program, untyped_word},
    value::{self, Storage, Value, Why},
};

const MAX_VALUES: usize = 8;

/// The variables that the line of `pc` names, from left to right, or else the registers that its instruction reads.
pub fn used_at(scene: &Scene, program: &Program, pc: RuntimeAddr) -> Vec<(String, Value)> {
    let modules = &scene.machine.modules;
    if modules.function_at(pc).is_none_or(|function| !function.typed) {
        return registers(scene, pc).unwrap_or_default();
    }
    let Some(line) = SourceLine::own_at(modules, pc) else { return Vec::new() };
    // A method uses `this` without naming it.
    let position = |name: &str| line.position_of(name).or((name == "this").then_some(usize::MAX));
    let locator = Locator::in_scene(scene, program, &[]);
    let mut named = locals(scene, &locator);
    let globals = locator.statics(|it| it.function.is_none() && named.iter().all(|local| local.name != it.name));
    named.extend(globals);
    named.retain(|variable| position(&variable.name).is_some());
    named.sort_by_key(|variable| position(&variable.name));
    read(&locator, &named)
}

/// All its locals, since what keeps a loop going is seldom in the line at which it happens to be stopped.
pub fn in_scope(scene: &Scene, program: &Program, pc: RuntimeAddr) -> Vec<(String, Value)> {
    let locator = Locator::in_scene(scene, program, &[]);
    match locals(scene, &locator) {
        locals if locals.is_empty() => used_at(scene, program, pc),
        locals => read(&locator, &locals),
    }
}

fn locals(scene: &Scene, locator: &Locator<'_>) -> Vec<Object> {
    let holder = scene.stack.depth().checked_sub(1).and_then(|top| locator.holder(top));
    let all = holder.map(|holder| locator.variables(&holder, |it, pc| it.is_own() && it.in_scope(pc)));
    let mut visible = Vec::new();
    // That of an inner block comes later, and hides any other of its name.
    for variable in all.into_iter().flatten() {
        visible.retain(|outer: &Object| outer.name != variable.name);
        visible.push(variable);
    }
    visible
}

/// Each variable, and after a pointer to a struct that struct: the bad pointer may be one of its members.
fn read(locator: &Locator<'_>, variables: &[Object]) -> Vec<(String, Value)> {
    let mut values = Vec::new();
    for variable in variables.iter().take(MAX_VALUES) {
        let Some(ty) = &variable.ty else { continue };
        let value = Contents::of(locator, variable).brief(ty, variable.start);
        let record = ty.pointee().filter(|it| matches!(it.kind, Kind::Record { .. }) && it.has_pointers());
        let pointee = match (&value, record) {
            (Value::Pointer { address, target: Some(target) }, Some(record)) if target.ended.is_none() => {
                Some(value::read(&record, Storage::at(*address), Why::NotAssigned, locator)).filter(Value::is_known)
            }
            _ => None,
        };
        values.push((variable.name.clone(), value));
        values.extend(pointee.map(|pointee| (format!("*{}", variable.name), pointee)));
    }
    values
}

fn registers(scene: &Scene, pc: RuntimeAddr) -> Option<Vec<(String, Value)>> {
    let machine = Some(&scene.machine).filter(|machine| machine.registers.pc() == pc)?;
    let module = machine.modules.at(pc)?;
    let (image, address) = module.locate(pc)?;
    let instruction = image.instruction_at(address)?;
    let read = Effects::of(&instruction).reads.iter().filter(|it| !it.is_xmm() && *it != RSP);
    let word = |register| Some(untyped_word(machine.registers.get(register)?, 8, module));
    Some(read.filter_map(|register| Some((register.to_string(), word(register)?))).collect())
}
