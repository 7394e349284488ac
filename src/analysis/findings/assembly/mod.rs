//! The rules of the calling convention, for code that a person has written.
//!
//! Only such code is watched by instruction. Beside each of its registers and stored words goes a
//! [`Value`](shadow::Value) that says where it came from, because comparing bits is not enough: a register can end
//! with the right value by luck, and a callee can happen to leave one alone.

mod callee;
mod caller;
mod calls;
mod dataflow;
mod exits;
mod frames;
mod inline;
mod instruction;
mod memory;
mod mistake;
mod shadow;
mod step;
mod values;

pub use mistake::{AssemblyMistake, Imbalance, Restoration, Slot};

use super::{At, Findings, Rule};
use crate::{
    binary::{Author, FileAddr, Function, Modules, RuntimeAddr},
    code::Code,
    run::{Cause, Event, Kind},
};
use callee::Callee;
use caller::Slots;
use calls::AroundCall;
use frames::Frames;
use inline::Suspect;
use instruction::Decoded;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use step::Step;

/// What has been worked out from the code of one set of loaded files.
#[derive(Default)]
pub struct Knowledge {
    /// By the address that an indirect call or jump has led to.
    callees: FxHashMap<Option<RuntimeAddr>, Rc<Callee>>,
    /// By return address.
    around_calls: FxHashMap<RuntimeAddr, AroundCall>,
    /// What a compiled caller keeps in its frame, by the return address and the frame's size.
    caller_slots: FxHashMap<(Option<RuntimeAddr>, u64), Slots>,
    /// By entry.
    readers_of_r9: FxHashMap<RuntimeAddr, bool>,
    /// The calls that end their functions, by return address.
    last_calls: FxHashMap<RuntimeAddr, At>,
    /// See [`Step::report_in`].
    first_breaches: FxHashMap<(Rule, RuntimeAddr, u64), At>,
}

impl Knowledge {
    fn around_call(&mut self, modules: &Modules, return_address: RuntimeAddr) -> &AroundCall {
        let study = || {
            let code = code_at(modules, return_address)?;
            Some(AroundCall::of(&code, code.index_of(modules.locate(return_address)?.1)?))
        };
        self.around_calls.entry(return_address).or_insert_with(|| study().unwrap_or_default())
    }

    /// The first instruction of the function that holds `pc`.
    fn entry_of(&self, modules: &Modules, pc: RuntimeAddr) -> RuntimeAddr {
        let entry =
            modules.function_at(pc).zip(modules.at(pc)).map(|(function, module)| module.to_runtime(function.entry));
        entry.unwrap_or(pc)
    }
}

/// The code of the traced function that holds `pc`.
fn code_at(modules: &Modules, pc: RuntimeAddr) -> Option<Code> {
    let (image, address) = modules.locate_traced(pc)?;
    Some(Code::of(image.function_at(address)?, image))
}

/// What is watched in a function.
enum Plan {
    Everything(Author),
    Only(Vec<(FileAddr, Suspect)>),
}

enum Watched {
    Assembly(Decoded),
    Inline(Suspect),
    /// Another observer has asked for it.
    Nothing,
}

/// The frames of each machine stack.
#[derive(Default)]
struct Stacks {
    /// The number and the frames of the stack that the last watched instruction ran on.
    current: (u32, Frames),
    others: FxHashMap<u32, Frames>,
}

impl Stacks {
    fn of(&mut self, event: &Event<'_>) -> &mut Frames {
        if self.current.0 != event.stack.number {
            let frames = self.others.remove(&event.stack.number).unwrap_or_default();
            let (number, frames) = std::mem::replace(&mut self.current, (event.stack.number, frames));
            // A run can use up any number of stacks.
            if frames.all.iter().any(|frame| !frame.is_lost) {
                self.others.insert(number, frames);
            }
        }
        &mut self.current.1
    }
}

/// Applies the rules.
#[derive(Default)]
pub struct AssemblyRules {
    /// The key is kept alive beside its value.
    plans: FxHashMap<*const Function, (Rc<Function>, Plan)>,
    /// The files that the next two fields are about.
    modules: Modules,
    instructions: FxHashMap<RuntimeAddr, Watched>,
    knowledge: Knowledge,
    stacks: Stacks,
}

impl AssemblyRules {
    fn plan(&mut self, modules: &Modules, pc: RuntimeAddr) -> Option<(&Plan, FileAddr)> {
        let (image, address) = modules.locate_traced(pc)?;
        let function = image.function_at(address)?;
        let plan = || match image.author(function) {
            Author::Compiler => Plan::Only(inline::suspects(image, function)),
            author => Plan::Everything(author),
        };
        Some((&self.plans.entry(Rc::as_ptr(function)).or_insert_with(|| (function.clone(), plan())).1, address))
    }

    fn suspect(&mut self, modules: &Modules, pc: RuntimeAddr) -> Option<Suspect> {
        let (Plan::Only(suspects), address) = self.plan(modules, pc)? else { return None };
        suspects.iter().find(|(at, _)| *at == address).map(|(_, suspect)| *suspect)
    }

    pub fn watches(&mut self, modules: &Modules, pc: RuntimeAddr) -> bool {
        matches!(self.plan(modules, pc), Some((Plan::Everything(_), _))) || self.suspect(modules, pc).is_some()
    }

    #[cold]
    fn decode(&mut self, modules: &Modules, pc: RuntimeAddr) {
        let watched = match self.plan(modules, pc) {
            Some((&Plan::Everything(author), _)) => Decoded::at(modules, pc, author).map(Watched::Assembly),
            _ => self.suspect(modules, pc).map(Watched::Inline),
        };
        self.instructions.insert(pc, watched.unwrap_or(Watched::Nothing));
    }

    pub fn watched(&mut self, event: &Event<'_>, findings: &mut Findings) {
        let Some(machine) = event.machine.filter(|_| !findings.is_astray(event)) else { return };
        if !self.modules.is_same(event.modules) {
            (self.modules, self.instructions, self.knowledge) =
                (event.modules.clone(), Default::default(), Default::default());
        }
        let pc = machine.registers.pc();
        match self.instructions.get(&pc) {
            Some(Watched::Assembly(decoded)) => {
                let (at, rsp) = (At::new(event, pc), machine.registers.rsp());
                let (frames, knowledge) = (self.stacks.of(event), &mut self.knowledge);
                Step { event, machine, decoded, at, rsp, frames, knowledge, findings }.run();
            }
            Some(&Watched::Inline(suspect)) => {
                let is_suspect = |at: At| matches!(self.instructions.get(&at.pc), Some(Watched::Inline(_)));
                suspect.check(event, machine, findings, is_suspect);
            }
            Some(Watched::Nothing) => {}
            None => {
                self.decode(event.modules, pc);
                self.watched(event, findings);
            }
        }
    }

    #[inline(always)]
    pub fn event(&mut self, event: &Event<'_>, findings: &mut Findings) {
        match event.kind {
            Kind::Return(_) if !self.knowledge.last_calls.is_empty() => self.check_return(event, findings),
            Kind::ThreadEnd(cause) => self.end_thread(event, cause, findings),
            Kind::Exec { .. } => self.end_thread(event, Cause::Exec, findings),
            _ => {}
        }
    }

    /// A call that ends its function is a mistake only if it returns.
    #[inline(never)]
    fn check_return(&mut self, event: &Event<'_>, findings: &mut Findings) {
        let call = event.stack.top().and_then(|top| self.knowledge.last_calls.get(&top.return_address));
        if let Some(&at) = call.filter(|_| self.modules.is_same(event.modules))
            && let Some(Watched::Assembly(Decoded { end: Some(end), .. })) = self.instructions.get(&at.pc)
        {
            findings.report(event, at, Rule::MissingRet, || end.mistake(event).into());
        }
    }

    #[inline(never)]
    fn end_thread(&mut self, event: &Event<'_>, cause: Cause, findings: &mut Findings) {
        let mut frames = std::mem::take(self.stacks.of(event));
        while matches!(cause, Cause::Signal | Cause::Stopped) && !frames.all.is_empty() {
            exits::check_unfinished(event, &frames, findings);
            frames.pop();
        }
    }
}
