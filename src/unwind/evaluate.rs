//! Runs DWARF expressions against a frame.

use super::{Memory, Registers};
use crate::binary::{Bytes, Expression, FileAddr, Module, register::Register};
use gimli::{EndianSlice, EvaluationResult, LittleEndian, Location, Operation, Piece, Value};

/// What an expression may ask about.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub memory: &'a dyn Memory,
    pub registers: &'a Registers,
    pub cfa: Option<u64>,
    pub frame_base: Option<u64>,
    /// The module that the expression's own addresses belong to.
    pub module: Option<&'a Module>,
}

impl<'a> Context<'a> {
    /// The context of an expression in call frame information, which can use only registers and memory.
    pub fn for_cfi(memory: &'a dyn Memory, registers: &'a Registers) -> Self {
        Self { memory, registers, cfa: None, frame_base: None, module: None }
    }

    /// What an expression of one common operation gives. Nearly all are such, and the general machine is slow.
    pub fn simple(&self, expression: &Expression) -> Option<Location<Bytes>> {
        let mut code = EndianSlice::new(&expression.code.0, LittleEndian);
        let address = match Operation::parse(&mut code, expression.encoding).ok().filter(|_| code.is_empty())? {
            Operation::Register { register } => return Some(Location::Register { register }),
            Operation::FrameOffset { offset } => self.frame_base?.wrapping_add_signed(offset),
            Operation::RegisterOffset { register, offset, base_type: gimli::UnitOffset(0) } => {
                self.registers.get(Register::from_dwarf(register)?)?.wrapping_add_signed(offset)
            }
            Operation::CallFrameCFA => self.cfa?,
            _ => return None,
        };
        (expression.encoding.address_size == 8).then_some(Location::Address { address })
    }

    /// The pieces that `expression` describes, or None if it needs something that is lost.
    pub fn pieces(&self, expression: &Expression, pushed: Option<u64>) -> Option<Vec<Piece<Bytes>>> {
        let mut evaluation = expression.code.clone().evaluation(expression.encoding);
        evaluation.set_max_iterations(1000);
        if let Some(value) = pushed {
            evaluation.set_initial_value(value);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return Some(evaluation.result()),
                EvaluationResult::RequiresMemory { address, size, base_type: gimli::UnitOffset(0), .. } => {
                    let mut word = [0; 8];
                    let wanted = word.get_mut(..size.into())?;
                    if self.memory.read(address, wanted) < usize::from(size) {
                        return None;
                    }
                    evaluation.resume_with_memory(Value::Generic(u64::from_le_bytes(word)))
                }
                EvaluationResult::RequiresRegister { register, base_type: gimli::UnitOffset(0) } => {
                    let value = self.registers.get(Register::from_dwarf(register)?)?;
                    evaluation.resume_with_register(Value::Generic(value))
                }
                EvaluationResult::RequiresFrameBase => evaluation.resume_with_frame_base(self.frame_base?),
                EvaluationResult::RequiresCallFrameCfa => evaluation.resume_with_call_frame_cfa(self.cfa?),
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(self.module?.to_runtime(FileAddr(address)).0)
                }
                _ => return None,
            };
        }
    }

    /// The one number that `expression` computes.
    pub fn number(&self, expression: &Expression, pushed: Option<u64>) -> Option<u64> {
        let general = || Some(self.pieces(expression, pushed)?.into_iter().next()?.location);
        match self.simple(expression).or_else(general)? {
            Location::Address { address } => Some(address),
            Location::Value { value } => value.to_u64(u64::MAX).ok(),
            Location::Register { register } => self.registers.get(Register::from_dwarf(register)?),
            _ => None,
        }
    }
}
