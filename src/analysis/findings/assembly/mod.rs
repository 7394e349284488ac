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
mod library;
mod memory;
mod mistake;
mod shadow;
mod step;
mod values;

pub use mistake::{AssemblyMistake, Imbalance, Restoration, Slot};

use super::{At, Findings, Mistake, Rule};
use crate::{
    binary::{Author, FileAddr, Function, Modules, RuntimeAddr},
    code::{Code, Mnemonic},
    run::{Cause, Event, Kind},
};
use callee::Callee;
use calls::AroundCall;
use frames::Frames;
use inline::Suspect;
use instruction::Decoded;
use rustc_hash::FxHashMap;
use std::{ops::Range, rc::Rc};
use step::Step;

/// What has been worked out from the code of one set of loaded files.
#[derive(Default)]
pub struct Knowledge {
    /// By the address that an indirect call or jump has led to.
    callees: FxHashMap<Option<RuntimeAddr>, Rc<Callee>>,
    /// By return address.
    around_calls: FxHashMap<RuntimeAddr, AroundCall>,
    /// What a compiled caller keeps in its frame, by the return address and the frame's size.
    caller_slots: FxHashMap<(Option<RuntimeAddr>, u64), Vec<(Range<i64>, Slot)>>,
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
            let (image, address) = modules.locate_traced(return_address)?;
            let code = Code::of(image.function_at(address)?, image);
            Some(AroundCall::of(&code, code.index_of(address)?))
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

/// Applies the rules.
#[derive(Default)]
pub struct AssemblyRules {
    /// The key is kept alive beside its value.
    plans: FxHashMap<*const Function, (Rc<Function>, Plan)>,
    /// The files that the next two fields are about.
    modules: Modules,
    instructions: FxHashMap<RuntimeAddr, Watched>,
    knowledge: Knowledge,
    /// The number of the machine stack that the last watched instruction ran on, and its frames.
    current: (u32, Frames),
    others: FxHashMap<u32, Frames>,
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

    /// Turns to the event's process and machine stack.
    fn turn_to(&mut self, event: &Event<'_>) {
        if !self.modules.is_same(event.modules) {
            (self.modules, self.instructions, self.knowledge) =
                (event.modules.clone(), Default::default(), Default::default());
        }
        if self.current.0 != event.stack.number {
            let frames = self.others.remove(&event.stack.number).unwrap_or_default();
            let (number, frames) = std::mem::replace(&mut self.current, (event.stack.number, frames));
            // A run can use up any number of stacks.
            if frames.all.iter().any(|frame| !frame.is_lost) {
                self.others.insert(number, frames);
            }
        }
    }

    pub fn watched(&mut self, event: &Event<'_>, findings: &mut Findings) {
        let Some(machine) = event.machine else { return };
        let pc = machine.registers.pc();
        self.turn_to(event);
        let (knowledge, frames) = (&mut self.knowledge, &mut self.current.1);
        match self.instructions.get(&pc) {
            _ if findings.is_astray(event) => {}
            Some(Watched::Assembly(decoded)) => {
                let (at, rsp) = (At::new(event, pc), machine.registers.rsp());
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
            findings.report(event, at, Rule::MissingRet, || Mistake::Assembly(end.mistake(event)));
        }
    }

    /// A function that crashes or hangs never shows what it hands back, but one that has a `ret` was meant to.
    #[inline(never)]
    fn end_thread(&mut self, event: &Event<'_>, cause: Cause, findings: &mut Findings) {
        self.turn_to(event);
        let mut frames = std::mem::take(&mut self.current.1);
        while matches!(cause, Cause::Signal | Cause::Stopped) && !findings.is_astray(event) && !frames.all.is_empty() {
            let (top, modules) = (frames.top(), event.modules);
            let code = || Some(Code::of(modules.function_at(top.entry)?, modules.locate(top.entry)?.0));
            for save in frames.saves().iter().filter(|_| !top.is_lost && top.return_address.is_some()) {
                let (Some(at), None, false) = (save.changed_at, save.saved_at, save.is_excused) else { continue };
                if findings.count_again(Rule::CalleeSaved, at.pc) {
                    continue;
                }
                let instructions = code().map(|code| code.instructions).unwrap_or_default();
                if instructions.iter().any(|instruction| instruction.mnemonic() == Mnemonic::Ret) {
                    findings.report(event, at, Rule::CalleeSaved, || {
                        Mistake::Assembly(AssemblyMistake::Unsaved(save.register))
                    });
                }
                let pops = |it: &crate::code::Instruction| {
                    it.mnemonic() == Mnemonic::Pop && crate::code::Effects::of(it).destination == Some(save.register)
                };
                if instructions.iter().any(pops) {
                    findings.withdraw(Rule::Misaligned, &modules.name_at(top.entry).unwrap_or_default());
                }
            }
            frames.pop();
        }
    }
}
