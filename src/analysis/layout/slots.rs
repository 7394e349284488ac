//! Tiles a frame. Claims are made in order of certainty, and each gap that is left gets its reason.

use super::{
    Content, Gap, Local, Pointee, Purpose, Remarks, Role, Slot, Target, canary_address,
    context::{self, Context},
    locals::Stores,
    stored::FrameCode,
    tiling::Tiling,
};
use crate::{
    analysis::walk::Matched,
    binary::{
        RuntimeAddr, Source,
        register::{RBP, RIP, Register},
    },
    run::word_at,
    unwind::Memory,
    value::{self, Storage, Value, Why},
};
use std::{cell::LazyCell, ops::Range, rc::Rc};

/// A larger slot gives only its first bytes.
const MAX_RAW_BYTES: u64 = 4096;

pub(super) fn variable(range: Range<u64>, role: Role, local: &Local) -> Slot {
    let purpose = Purpose::Variable { is_part: local.homes.len() > 1, remarks: local.remarks() };
    Slot {
        name: Some(local.name.clone()),
        declaration: Some(local.declaration.clone()),
        target: local.target.clone(),
        state: local.state,
        is_array: local.is_array,
        ..Slot::new(range, role, local.content(), purpose)
    }
}

impl Context<'_> {
    /// The slots of one of [`Context::frames`], and those of its red zone.
    pub(super) fn slots(&self, index: usize, locals: &[Local]) -> (Vec<Slot>, Vec<Slot>) {
        let matched @ Matched { frame, .. } = &self.frames[index];
        let (code, rsp) = (self.code_of(frame), frame.registers.rsp());
        let address =
            self.machine.modules.locate(frame.lookup_address()).map(|(_, address)| address).unwrap_or_default();
        let written = code.as_ref().and_then(|code| Stores::new(code, frame, address));
        let scope = self.scope(frame);
        let uses_red_zone = scope.as_ref().zip(code.as_ref()).is_some_and(|(scope, code)| {
            // A person may store below rsp in any function.
            (code.is_leaf() || !scope.function.typed)
                && (code.has_frame_at(address) || code.is_filling_frame_at(address))
        });
        let bounds = if uses_red_zone { context::reach(frame) } else { context::extent(frame) };
        let mut tiling = Tiling::new(bounds);

        let just_pushed = code.iter().flat_map(|code| code.pushed_before(address));
        let just_pushed = just_pushed.map(|(register, offset)| (register, frame.cfa.wrapping_add_signed(offset)));
        for (register, address) in frame.saved.iter().copied().chain(just_pushed) {
            tiling.claim(self.saved(index, register, address));
        }
        tiling.extend(self.argc(matched));
        let canary = code.as_ref().and_then(|code| canary_address(code, frame, address));
        tiling.extend(canary.map(|address| self.canary(matched, word_at(address))));
        self.claim_elements(&mut tiling, matched);
        let is_callee = |newer: &&Matched| newer.frame.cfa == rsp && !frame.interrupted;
        let callee = index.checked_sub(1).map(|newer| &self.frames[newer]).filter(is_callee);
        // An optimiser may hand the callee one of the caller's own variables where it lies.
        for in_scope in [true, false] {
            let those = |known| locals.iter().filter(move |it| it.in_scope == in_scope && it.value.is_known() == known);
            for local in those(true).chain(those(false)) {
                local.memory().for_each(|range| tiling.claim(variable(range, Role::Variable, local)));
            }
            if let Some(callee) = callee.filter(|_| in_scope) {
                self.claim_arguments(&mut tiling, callee, written.as_ref().map_or(0, |written| written.facts.pushed));
            }
        }
        if let (Some(scope), Some(code), Some(stores)) = (&scope, &code, &written) {
            let usage = self.layouter.frame_use(code);
            FrameCode { context: self, matched, scope, code, usage: &usage, stores }
                .account_for_rest(&mut tiling, callee);
        }
        let rest = match code {
            _ if frame.signal => Gap::Signal,
            Some(_) => Gap::Doubtful,
            None => Gap::Untraced,
        };
        for gap in tiling.gaps_above(rsp) {
            tiling.claim(Slot::gap(gap, rest.clone()));
        }
        self.add_overrun_texts(tiling.slots_mut());

        let (mut slots, mut red_zone) = tiling.finish(rsp);
        let is_new = self.activation(matched).is_some_and(|activation| {
            self.scene.is_at_call_of(&activation)
                && activation.built_at == self.machine.step
                && activation.built_at > self.scene.previous_step
        });
        for slot in slots.iter_mut().chain(&mut red_zone) {
            let is_shown = matches!(slot.content, Content::Value(_) | Content::Word(_)) || slot.role == Role::Canary;
            slot.changed = is_shown && (is_new || self.is_news(slot.range()));
            self.add_bytes(slot);
        }
        (slots, red_zone)
    }

    /// Whether a byte of `range` has changed since the last step.
    pub(super) fn is_news(&self, range: Range<u64>) -> bool {
        self.machine.written_at(range) > self.scene.previous_step
    }

    pub(super) fn add_bytes(&self, slot: &mut Slot) {
        let length = slot.size.min(MAX_RAW_BYTES);
        if self.selection.raw && self.machine.knows(slot.address..slot.address + length) {
            slot.bytes = self.machine.bytes(slot.address, length as usize);
        }
    }

    fn saved(&self, index: usize, register: Register, address: u64) -> Slot {
        let (matched, range) = (&self.frames[index], word_at(address));
        let content = self.word(&range);
        let now = if let Content::Word(word) = content { Some(word) } else { None };
        let entered_with = self.sharers(matched).last().and_then(|activation| match register {
            RIP => Some(activation.return_address.0).filter(|&address| address != 0),
            RBP => Some(activation.rbp),
            _ => None,
        });
        let original = entered_with.filter(|&original| now.is_some_and(|now| now != original));
        let meant = entered_with.or(now);
        let name = (register != RIP).then(|| register.part(8));
        let (role, leads_to) = match register {
            RIP if matched.frame.signal => {
                (Role::ReturnAddress, meant.and_then(|pc| self.interrupted(RuntimeAddr(pc))))
            }
            RIP => (Role::ReturnAddress, meant.and_then(|to| self.code(RuntimeAddr(to)))),
            RBP => (Role::SavedRegister, meant.and_then(|rbp| self.frame_linked_by(index, rbp))),
            _ => (Role::SavedRegister, None),
        };
        let is_return_address = register == RIP && !matched.frame.signal;
        let purpose = if is_return_address { Purpose::ReturnAddress } else { Purpose::Saved }(leads_to.clone());
        let target = now.zip(leads_to).filter(|_| original.is_none());
        Slot {
            name,
            target: target.map(|(address, pointee)| Target { address, pointee, dangling: false }),
            overwritten: original.is_some(),
            original,
            ..Slot::new(range, role, content, purpose)
        }
    }

    /// The instruction that a signal has interrupted. Unlike a return address, it follows no call.
    fn interrupted(&self, pc: RuntimeAddr) -> Option<Pointee> {
        let modules = &self.machine.modules;
        Some(Pointee::Code { place: modules.describe_pc(pc)?, line: modules.line_at(pc).map(|line| line.number) })
    }

    /// Where a return address leads.
    fn code(&self, return_address: RuntimeAddr) -> Option<Pointee> {
        let (modules, call) = (&self.machine.modules, return_address.call_site());
        let describe = || {
            let line = modules.line_at(call).map(|line| line.number);
            Some(Pointee::Code { place: modules.describe_return(return_address)?, line })
        };
        let Some((image, call)) = modules.locate_traced(call) else { return describe() };
        self.layouter.returns.borrow_mut().entry((Rc::as_ptr(image), call)).or_insert_with(describe).clone()
    }

    /// The frame whose frame pointer is `rbp`: nearly always the caller of the one at `index`.
    fn frame_linked_by(&self, index: usize, rbp: u64) -> Option<Pointee> {
        let linked = |it: &Matched| (it.frame.frame_pointer() == Some(rbp)).then(|| Pointee::Frame(self.call(it)));
        self.frames.get(index + 1).and_then(linked).or_else(|| linked(&self.holder(rbp)?))
    }

    fn canary(&self, matched: &Matched, range: Range<u64>) -> Slot {
        // One that is stored after the prologue changes after the frame is built, and means no harm by it.
        let is_early = self.code_of(&matched.frame).is_some_and(|code| code.prologue().canary.is_some());
        let changed_at = self.machine.written_at(range.clone());
        let was_stored_by = self.activation(matched).filter(|_| is_early).map(|activation| activation.built_at);
        let overwritten = was_stored_by.is_some_and(|step| changed_at > step);
        let content = if self.selection.raw { self.word(&range) } else { Content::Masked };
        Slot { overwritten, ..Slot::new(range, Role::Canary, content, Purpose::Canary) }
    }

    /// Claims what the frame has put on the stack for `callee`: named arguments, and the rest of what it `pushed`.
    fn claim_arguments(&self, tiling: &mut Tiling, callee: &Matched, pushed: u64) {
        let (cfa, function) = (callee.frame.cfa, LazyCell::new(|| self.function(callee)));
        let argument = |slot: Slot| Slot { argument_of: Some(function.clone()), ..slot };
        let scope = self.scope(&callee.frame);
        let signature = scope.as_ref().map(|scope| scope.function.signature(scope.image)).filter(|s| s.known);
        let mut locals = None;
        // C++ passes a class with a destructor as the address of a copy that the caller has made.
        if signature.iter().flat_map(|signature| &signature.parameters).any(|parameter| parameter.place.is_indirect()) {
            for local in locals.insert(self.locals(callee)).iter().filter(|local| local.parameter) {
                local.memory().for_each(|range| tiling.claim(argument(variable(range, Role::StackArgument, local))));
            }
        }
        for parameter in signature.iter().flat_map(|signature| &signature.parameters) {
            let Some(Source::Stack(offset)) = parameter.place.sources().next() else { continue };
            let start = cfa.wrapping_add_signed(i64::from(offset) - 8);
            let range = start..start.saturating_add(parameter.ty.size);
            let locals = locals.get_or_insert_with(|| self.locals(callee));
            let slot = match locals.iter().find(|local| local.memory().next().as_ref() == Some(&range)) {
                Some(local) => variable(range, Role::StackArgument, local),
                None => {
                    let bytes = self.machine.bytes(start, parameter.ty.size.min(MAX_RAW_BYTES) as usize);
                    let bytes: Vec<_> = bytes.into_iter().map(Some).collect();
                    let value = match self.machine.knows(range.clone()) {
                        true => value::read(&parameter.ty, Storage::of(&bytes, Some(start)), Why::NotRecorded, self),
                        false => Value::Unknown(Why::NotRecorded),
                    };
                    let purpose = Purpose::Variable { is_part: false, remarks: Remarks::default() };
                    Slot {
                        name: Some(parameter.name.clone()),
                        declaration: Some(parameter.ty.declare(&parameter.name)),
                        is_array: parameter.ty.is_array(),
                        ..Slot::new(range, Role::StackArgument, value.into(), purpose)
                    }
                }
            };
            tiling.claim(argument(slot));
        }
        let unnamed = if signature.is_some_and(|signature| signature.variadic) { pushed } else { 0 };
        for range in (cfa..cfa.saturating_add(unnamed)).step_by(8).map(word_at) {
            let content = self.word(&range);
            tiling.claim(argument(Slot::new(range, Role::StackArgument, content, Purpose::Argument)));
        }
    }
}
