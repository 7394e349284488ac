//! Names the local variable that a pointer into a frame was made from, whether that frame is live or not.

use crate::{
    binary::{
        FileAddr, Modules, RuntimeAddr, Type, Variable,
        cfi::CfaRule,
        register::{RBP, RIP, RSP},
    },
    code::Anchor,
    run::{Derivation, Machine, Program, Provenance, RoutineId, Writer},
    unwind::{Frame, Registers, Scope},
};
use std::{ops::Range, rc::Rc};

/// An instruction that makes pointers into its frame, or that uses its frame directly.
#[derive(Debug)]
pub struct Maker {
    /// The function whose frame it is.
    pub routine: RoutineId,
    pub pc: RuntimeAddr,
    /// The variable that it means, if debug info places one there.
    pub local: Option<Local>,
    /// The function has variable-length arrays, which have no fixed place.
    pub has_dynamic_arrays: bool,
}

/// A variable, placed relative to the [`Provenance::base`] of pointers.
#[derive(Debug)]
pub struct Local {
    pub variable: Variable,
    /// Of its first byte.
    offset: i64,
    /// The instruction adds an index of its own.
    pub is_indexed: bool,
    /// How far into the variable the instruction's constants lead.
    pub anchor: u64,
}

impl Local {
    /// Its bytes, in the frame that a pointer with this provenance leads into.
    #[inline(always)]
    pub fn range(&self, provenance: Provenance) -> Range<u64> {
        let start = provenance.base.wrapping_add_signed(self.offset);
        start..start.saturating_add(self.variable.ty.size)
    }

    pub fn ty(&self) -> &Rc<Type> {
        &self.variable.ty
    }
}

/// Finds each instruction's [`Maker`] once.
#[derive(Default)]
pub struct Makers {
    /// By the instruction's number.
    known: Vec<Option<Rc<Maker>>>,
}

impl Makers {
    /// What made a pointer, if it was made in a frame.
    #[inline(always)]
    pub fn of(&mut self, program: &Program, modules: &Modules, provenance: Provenance) -> Option<&Rc<Maker>> {
        let Derivation::Frame { made_by: writer @ Writer::Instruction(number), .. } = provenance.derivation() else {
            return None;
        };
        if self.known.get(number as usize).is_none_or(Option::is_none) {
            let maker = Self::study(program, modules, program.address_of(writer)?)?;
            self.known.resize(self.known.len().max(number as usize + 1), None);
            self.known[number as usize] = Some(maker.into());
        }
        self.known[number as usize].as_ref()
    }

    #[inline(never)]
    fn study(program: &Program, modules: &Modules, pc: RuntimeAddr) -> Option<Maker> {
        let routine = program.routine_at(modules, pc)?;
        let ((image, function), address) = program[routine].code.as_ref().zip(program[routine].to_file(pc))?;
        let code = program[routine].decoded()?;
        let anchor = code.index_of(address).and_then(|index| code.anchor(index));
        let local = anchor.and_then(|anchor| local_at(modules, pc, address, anchor));
        let has_dynamic_arrays = function.body(image).variables.iter().any(|it| it.ty.is_variable_length());
        Some(Maker { routine, pc, local, has_dynamic_arrays })
    }
}

/// The variable at `anchor`. It is looked up in an imagined frame, since the real one may be gone. rsp and rbp lie far
/// apart there, so a variable is found only if debug info places it by the register that the instruction uses.
fn local_at(modules: &Modules, pc: RuntimeAddr, address: FileAddr, anchor: Anchor) -> Option<Local> {
    let mut registers = Registers::default();
    for (register, value) in [(RIP, pc.0), (RSP, 1 << 40), (RBP, 1 << 41)] {
        registers.set(register, Some(value));
    }
    let cfa = match modules.locate(pc)?.0.row(address)?.cfa {
        CfaRule::Offset(register, offset) => registers.get(register)?.wrapping_add_signed(offset),
        CfaRule::Expression(_) => 0,
    };
    let frame = Frame { registers, interrupted: true, cfa, return_address: None, saved: Vec::new(), signal: false };
    let no_memory = Machine::default();
    let scope = Scope::of(modules, &no_memory, &frame, &[])?;
    let origin = registers.get(anchor.register)?;
    let (base, meant) = (origin.wrapping_add_signed(anchor.displacement), origin.wrapping_add_signed(anchor.offset));
    // Optimised code may take an address long before the variable's scope begins.
    let in_scope = scope.body.variables.iter().filter(|it| scope.function.optimised || it.in_scope(address));
    let placed = in_scope.filter_map(|variable| Some((variable, scope.locate(variable).address()?)));
    let holding = placed.filter(|(variable, start)| meant.wrapping_sub(*start) < variable.ty.size);
    // Optimised variables can share their bytes.
    let (variable, start) = holding.max_by_key(|(variable, _)| variable.ty.size)?;
    Some(Local {
        variable: variable.clone(),
        offset: start.wrapping_sub(base) as i64,
        is_indexed: anchor.is_indexed,
        anchor: meant - start,
    })
}
