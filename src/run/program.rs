//! The traced functions of a run, and what each probe means.

use super::{Activation, Detail, Op, Probe, Role, Writer, script::Script};
use crate::{
    binary::{FileAddr, Function, Image, Language, Module, Modules, RuntimeAddr, Signature, Source},
    code::Code,
};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::{cell::OnceCell, ops::Index, rc::Rc};

/// Numbers a [`Routine`] within its run, densely from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RoutineId(pub u32);

/// Something that has activations: a traced function, or a library function that one calls.
pub struct Routine {
    /// The source name.
    pub name: String,
    /// The function and its file. A library call has neither.
    pub code: Option<(Rc<Image>, Rc<Function>)>,
    decoded: OnceCell<Box<Code>>,
    /// Where that file is loaded.
    pub(super) module: Option<Rc<Module>>,
    /// Its activations report [`super::Kind::Built`], once their prologue is over.
    pub has_prologue: bool,
    pub(super) keeps_result: bool,
    pub(super) tail_jumps: bool,
}

impl Routine {
    /// Its arguments and result, if DWARF describes them.
    pub fn signature(&self) -> Option<&Signature> {
        self.code.as_ref().map(|(image, function)| function.signature(image)).filter(|signature| signature.known)
    }

    /// The model of its code, which is kept once it has been asked for.
    pub(crate) fn decoded(&self) -> Option<&Code> {
        let (image, function) = self.code.as_ref()?;
        Some(self.decoded.get_or_init(|| Code::of(function, image).into()))
    }

    /// The run-time address of its first instruction.
    pub fn entry(&self) -> Option<RuntimeAddr> {
        self.to_runtime(self.code.as_ref()?.1.entry)
    }

    /// Whether a run-time address is in its code.
    pub fn contains(&self, address: RuntimeAddr) -> bool {
        self.code.as_ref().zip(self.to_file(address)).is_some_and(|((_, function), address)| function.contains(address))
    }

    /// [`Module::to_runtime`] for its file.
    pub fn to_runtime(&self, address: FileAddr) -> Option<RuntimeAddr> {
        Some(self.module.as_ref()?.to_runtime(address))
    }

    /// [`Module::to_file`] for its file.
    pub fn to_file(&self, address: RuntimeAddr) -> Option<FileAddr> {
        Some(self.module.as_ref()?.to_file(address))
    }

    /// Whether its code is known to be optimised.
    pub fn is_optimised(&self) -> bool {
        self.code.as_ref().is_some_and(|(_, function)| function.optimised)
    }

    /// The language that it was written in.
    pub fn language(&self) -> Language {
        self.code.as_ref().map(|(_, function)| function.compiler.language).unwrap_or_default()
    }
}

/// The two roles that nearly every hit has, in a form that is quick to test.
#[derive(Clone, Copy)]
pub(super) enum Usual {
    Entry(RoutineId),
    Return,
    Neither,
}

/// A probe, resolved for the replay's inner loop.
pub(super) struct Site {
    pub usual: Usual,
    pub address: RuntimeAddr,
    pub role: Role,
    /// The routine that it is in, or that it calls.
    pub routine: Option<RoutineId>,
    pub sources: Box<[Source]>,
    /// Of a run. Its role keeps no operations.
    pub script: Script,
    /// Of a line: its number.
    pub line: OnceCell<Option<u32>>,
}

/// The routines and probes of all of a run's processes.
#[derive(Default)]
pub struct Program {
    routines: Vec<Routine>,
    pub(super) sites: Vec<Site>,
    /// The addresses of the traced instructions that the log names.
    instructions: IndexSet<RuntimeAddr, FxBuildHasher>,
    /// By function, and by where its file is loaded.
    by_function: FxHashMap<(*const Function, u64), RoutineId>,
    by_library_name: FxHashMap<String, RoutineId>,
}

impl Program {
    /// Each routine so far, in the order of their numbers.
    pub fn routines(&self) -> &[Routine] {
        &self.routines
    }

    /// The traced function whose code holds `address`.
    pub fn routine_at(&self, modules: &Modules, address: RuntimeAddr) -> Option<RoutineId> {
        let module = modules.traced_at(address)?;
        let (image, inside) = module.locate(address)?;
        self.by_function.get(&(Rc::as_ptr(image.function_at(inside)?), module.mapping.range.start)).copied()
    }

    /// Whether an activation's frame is untraced code's: it is a library call, or has jumped away.
    pub fn has_left(&self, activation: &Activation) -> bool {
        activation.left || self[activation.routine].code.is_none()
    }

    /// The address of the instruction that made a write, or called the library that did.
    pub fn address_of(&self, writer: Writer) -> Option<RuntimeAddr> {
        let (Writer::Instruction(number) | Writer::Library(Some(number))) = writer else { return None };
        self.instructions.get_index(number as usize).copied()
    }

    /// Prepares a run for a replay at `detail`, and numbers its instructions.
    pub(super) fn script(&mut self, ops: &[Op], detail: Detail) -> Script {
        let is_shown =
            |op: &Op| detail == Detail::Instructions || matches!(op, Op::Instruction { is_watched: true, .. });
        Script::new(ops, |address| self.instructions.insert_full(RuntimeAddr(address)).0 as u32, is_shown)
    }

    pub(super) fn add(&mut self, modules: &Modules, probes: Vec<Probe>, detail: Detail) {
        // A cold part can lie before its function's entry, so the functions come first.
        for probe in &probes {
            if let Role::Entry { keeps_result, tail_jumps } = probe.role
                && let Some(module) = modules.traced_at(probe.address)
                && let Some((image, inside)) = module.locate(probe.address)
                && let Some(function) = image.function_at(inside)
            {
                let key = (Rc::as_ptr(function), module.mapping.range.start);
                let code = Some((image.clone(), function.clone()));
                let routine = Routine {
                    name: function.name.clone(),
                    code,
                    decoded: OnceCell::new(),
                    module: Some(module.clone()),
                    has_prologue: false,
                    keeps_result,
                    tail_jumps,
                };
                self.by_function.entry(key).or_insert_with(|| push(&mut self.routines, routine));
            }
        }
        for Probe { address, mut role, sources } in probes {
            let ops = if let Role::Run(ops) = &mut role { std::mem::take(ops) } else { Vec::new() };
            let script = self.script(&ops, detail);
            let routine = match &role {
                Role::LibraryCall { name, .. } => {
                    let routine = Routine {
                        name: name.clone(),
                        code: None,
                        decoded: OnceCell::new(),
                        module: None,
                        has_prologue: false,
                        keeps_result: true,
                        tail_jumps: true,
                    };
                    Some(*self.by_library_name.entry(name.clone()).or_insert_with(|| push(&mut self.routines, routine)))
                }
                Role::Run(_) => None,
                _ => self.routine_at(modules, address),
            };
            if let (Role::Built, Some(routine)) = (&role, routine) {
                self.routines[routine.0 as usize].has_prologue = true;
            }
            let usual = match (&role, routine) {
                (Role::Entry { .. }, Some(routine)) => Usual::Entry(routine),
                (Role::Return, _) => Usual::Return,
                _ => Usual::Neither,
            };
            self.sites.push(Site {
                usual,
                address,
                role,
                routine,
                sources: sources.into(),
                script,
                line: OnceCell::new(),
            });
        }
    }
}

fn push(routines: &mut Vec<Routine>, routine: Routine) -> RoutineId {
    routines.push(routine);
    RoutineId(routines.len() as u32 - 1)
}

impl Index<RoutineId> for Program {
    type Output = Routine;

    fn index(&self, id: RoutineId) -> &Routine {
        &self.routines[id.0 as usize]
    }
}
