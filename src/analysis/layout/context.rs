//! One scene while it is being laid out: its walk, and who each frame belongs to.

use super::{FrameLayout, Layouter, Returned, Selection, targets::KnownTargets};
use crate::{
    analysis::{
        label::{self, Call},
        scene::{Phase, Scene},
        walk::{Evidence, Matched, Walk},
    },
    binary::{
        Modules, Source,
        register::{RBP, RIP, RSP},
    },
    code::{Code, RED_ZONE},
    run::{Activation, Frames, Machine, Program},
    unwind::{Frame, Registers, Scope},
    value::{AddressSpace, Destination, Pointer},
};
use std::{ops::Range, rc::Rc};

pub(super) struct Context<'a> {
    pub layouter: &'a Layouter,
    pub scene: &'a Scene,
    pub machine: &'a Machine,
    pub program: &'a Program,
    /// The registers that the walk starts from.
    pub registers: Registers,
    /// The frames that are being laid out, newest first.
    pub frames: Vec<Matched>,
    pub selection: Selection,
    pub targets: KnownTargets,
}

/// How many bytes a frame has.
pub(super) fn size(frame: &Frame) -> u64 {
    /// More than the kernel saves of any CPU.
    const SIGNAL_FRAME: u64 = 32 << 10;
    let (rsp, size) = (frame.registers.rsp(), frame.cfa.wrapping_sub(frame.registers.rsp()));
    if frame.signal && size > SIGNAL_FRAME {
        // The handler runs on another stack than the one that the CFA is on.
        return frame.saved.iter().map(|(_, slot)| slot.saturating_add(8).saturating_sub(rsp)).max().unwrap_or(0);
    }
    frame.cfa.saturating_sub(rsp)
}

/// A frame's bytes.
pub(super) fn extent(frame: &Frame) -> Range<u64> {
    frame.registers.rsp()..frame.registers.rsp() + size(frame)
}

/// A frame's bytes, with the red zone if it can be using that.
pub(super) fn reach(frame: &Frame) -> Range<u64> {
    let Range { start, end } = extent(frame);
    start.saturating_sub(if frame.interrupted { RED_ZONE } else { 0 })..end
}

/// The machine's memory, without leftovers and with its pointers' targets.
impl AddressSpace for Context<'_> {
    fn fill(&self, address: u64, into: &mut [Option<u8>]) {
        self.locator().fill(address, into);
    }

    fn text_at(&self, address: u64) -> Vec<u8> {
        self.locator().text_at(address)
    }

    fn target(&self, pointer: &Pointer<'_>) -> Option<Rc<Destination>> {
        let target = Context::target(self, pointer.address, pointer.home, pointer.ty.pointee())?;
        label::destination(&target).map(Rc::new)
    }

    fn block_at(&self, address: u64, home: Option<u64>) -> Option<Range<u64>> {
        self.machine.block_at(address, home)
    }

    fn modules(&self) -> Option<&Modules> {
        Some(&self.machine.modules)
    }
}

impl<'a> Context<'a> {
    pub fn new(layouter: &'a Layouter, scene: &'a Scene, program: &'a Program, selection: Selection) -> Self {
        let (machine, frames) = (&scene.machine, Vec::new());
        let mut context = Self {
            layouter,
            scene,
            machine,
            program,
            registers: machine.registers,
            frames,
            selection,
            targets: Default::default(),
        };
        let standing = if scene.phase == Phase::Returning { machine.standing } else { context.before_hijack() };
        context.registers = standing.unwrap_or(machine.registers);
        context
    }

    /// Whether the top frame is laid out as it stood before a `ret` that has gone astray.
    pub fn is_after_hijack(&self) -> bool {
        self.scene.phase != Phase::Returning && self.registers != self.machine.registers
    }

    /// A smashed frame is taken down before its `ret` faults. Its bytes are still there, and an unoptimised
    /// prologue says where rsp and rbp stood.
    fn before_hijack(&self) -> Option<Registers> {
        let mut registers = self.machine.registers;
        let top =
            self.scene.stack.top().filter(|top| top.hijacked && (top.rsp..=top.cfa()).contains(&registers.rsp()))?;
        let routine = &self.program[top.routine];
        let (image, function) = routine.code.as_ref().filter(|(_, function)| !function.optimised)?;
        let code = self.layouter.code(function, image);
        registers.set(RIP, Some(routine.to_runtime(code.last_epilogue_start()?)?.0));
        registers.set(RSP, Some(top.cfa().wrapping_add_signed(code.prologue().rsp?)));
        registers.set(RBP, Some(top.cfa().wrapping_add_signed(code.prologue().rbp?)));
        Some(registers)
    }

    pub fn walk(&self) -> Walk<'a> {
        let walk = Walk::new(self.machine, self.registers, &self.scene.stack);
        if self.scene.unwound { walk.without_dead() } else { walk }
    }

    /// The frame of the activation at `depth`.
    pub fn at_depth(&self, depth: usize) -> Option<Matched> {
        self.walk().find(|matched| self.is_own(matched) && matched.activations.start < depth)
    }

    pub fn is_own(&self, matched: &Matched) -> bool {
        !matched.activations.is_empty()
            || self.machine.modules.function_at(matched.frame.lookup_address()).is_some_and(|f| f.own)
    }

    /// The activations that share a frame, oldest first.
    pub fn sharers(&self, matched: &Matched) -> Frames<'a> {
        self.scene.stack.frames().slice(matched.activations.clone())
    }

    /// The activation whose code is using the frame. After a jump to untraced code there is none.
    pub fn activation(&self, matched: &Matched) -> Option<Activation> {
        self.sharers(matched).last().filter(|newest| {
            let routine = &self.program[newest.routine];
            matched.evidence == Evidence::Recorded
                || routine.code.is_none()
                || routine.contains(matched.frame.lookup_address())
        })
    }

    pub fn scope<'f>(&'f self, frame: &'f Frame) -> Option<Scope<'f>> {
        let xmm = if frame.registers == self.machine.registers { &self.machine.xmm[..] } else { &[] };
        Scope::of(&self.machine.modules, self.machine, frame, xmm)
    }

    pub fn code_of(&self, frame: &Frame) -> Option<Rc<Code>> {
        let (image, address) = self.machine.modules.locate_traced(frame.lookup_address())?;
        Some(self.layouter.code(image.function_at(address)?, image))
    }

    pub fn function(&self, matched: &Matched) -> String {
        match self.activation(matched) {
            Some(activation) => self.program[activation.routine].name.clone(),
            None if matched.frame.signal => "signal frame".to_owned(),
            None => label::frame(&self.machine.modules, &matched.frame),
        }
    }

    pub fn call(&self, matched: &Matched) -> Call {
        self.activation(matched).map_or_else(|| Call::named(&self.function(matched)), |it| self.call_of(&it))
    }

    pub fn call_of(&self, activation: &Activation) -> Call {
        if self.scene.is_at_call_of(activation) {
            return self.scene.call(self.program, activation);
        }
        let mut calls = self.layouter.calls.borrow_mut();
        let (id, call) = calls.entry(activation.rsp).or_default();
        if std::mem::replace(id, activation.id) != activation.id {
            *call = self.scene.call(self.program, activation);
        }
        call.clone()
    }

    fn result(&self, matched: &Matched) -> Option<Returned> {
        let scope = self.scope(&matched.frame)?;
        let result = scope.function.signature(scope.image).result.as_ref()?;
        let places = result.place.sources().filter_map(|source| match source {
            Source::Register(register) => Some(register.part(result.ty.size)),
            Source::X87(0) => Some("st0".to_owned()),
            _ => None,
        });
        let place = match result.place.is_indirect() {
            true => "the caller's memory".to_owned(),
            false => places.collect::<Vec<_>>().join(":"),
        };
        let is_top = !matched.activations.is_empty() && matched.activations.end == self.scene.stack.depth();
        Some(Returned { place, value: self.scene.result.clone().filter(|_| is_top) })
    }

    /// Lays out one of [`Context::frames`].
    pub fn frame(&self, index: usize) -> FrameLayout {
        let matched @ Matched { frame, evidence, .. } = &self.frames[index];
        let (modules, activation, sharers) = (&self.machine.modules, self.activation(matched), self.sharers(matched));
        let mut locals = self.locals(matched);
        let (slots, red_zone) = self.slots(index, &locals);
        locals.retain(|local| local.in_scope);
        let inlined = |scope: Scope<'_>| scope.body.inlined_at(scope.address).map(|call| call.name.clone()).collect();
        let tail_callers = sharers.slice(..sharers.len() - usize::from(activation.is_some()));
        let tail_callers = tail_callers.slice(tail_callers.len().saturating_sub(self.selection.tail_callers)..);
        FrameLayout {
            function: self.function(matched),
            call: self.call(matched),
            activation: activation.map(|activation| (activation.id, matched.activations.end)),
            own: self.is_own(matched),
            typed: modules.function_at(frame.lookup_address()).is_some_and(|function| function.typed),
            module: modules.at(frame.lookup_address()).map(|module| module.name()),
            pc: (*evidence != Evidence::Recorded).then(|| frame.registers.pc()),
            interrupted: frame.interrupted,
            line: modules.line_at(frame.lookup_address()),
            inlined: self.scope(frame).map(inlined).unwrap_or_default(),
            tail_callers: tail_callers.iter().map(|caller| self.call_of(&caller)).collect(),
            cfa: extent(frame).end,
            size: size(frame),
            rbp: frame.frame_pointer(),
            return_address: frame.return_address,
            evidence: *evidence,
            result: self.result(matched),
            slots,
            red_zone,
            locals,
        }
    }
}
