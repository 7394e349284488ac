//! Which traced instructions the replay can work out from the registers and the frame. That is most of `-O0` code.
//!
//! A load through any other pointer is logged, since it may read memory that the replay does not know. So are rsp and
//! rbp, unless they follow from each other: the address of a store may depend on them, and must never be in doubt.

use super::operands::{general, is_high_byte};
use crate::{
    binary::register::{RAX, RBP, RSP, Register},
    run::{Computation, Input, Move, Op, Operand, Operation},
};
use iced_x86::{Instruction, Mnemonic, OpKind};

/// The operation that gives the effect of `instruction` on its first operand, if there is one. rbp is a
/// `frame_pointer`, or else just another register.
pub fn derive(instruction: &Instruction, frame_pointer: bool) -> Option<Op> {
    let operands = Operands { instruction, frame_pointer };
    let (op, to, inputs) = match instruction.mnemonic() {
        Mnemonic::Lea => {
            let (to, operand) = (operands.whole_register()?, operands.address()?);
            let is_certain = to == RBP && operand.base == Some(RSP) && operand.index.is_none();
            return (!is_frame_register(to) || is_certain).then_some(Op::Address { to, operand });
        }
        // Their flags are logged, so they are no more than a `lea`.
        mnemonic @ (Mnemonic::Inc | Mnemonic::Dec) => {
            let to = operands.whole_register().filter(|&to| !is_frame_register(to))?;
            let operand = Operand::at(to, if mnemonic == Mnemonic::Inc { 1 } else { -1 });
            return Some(Op::Address { to, operand: Operand { narrow: operands.bytes(0) == 4, ..operand } });
        }
        _ if let Some(it) = operands.as_move() => (Op::Move(it), Some(it.to), [it.from; 2]),
        _ => operands.as_computation().map(|it| (Op::Compute(it), it.to, it.inputs))?,
    };
    let is_certain = |input: &Input| matches!(input, Input::Constant(_) | Input::Register(RSP | RBP));
    (!to.is_some_and(is_frame_register) || inputs.iter().all(is_certain)).then_some(op)
}

fn is_frame_register(register: Register) -> bool {
    matches!(register, RSP | RBP)
}

struct Operands<'a> {
    instruction: &'a Instruction,
    frame_pointer: bool,
}

impl Operands<'_> {
    fn bytes(&self, operand: u32) -> u8 {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.instruction.op_register(operand).size() as u8,
            OpKind::Memory => self.instruction.memory_size().size() as u8,
            _ => self.bytes(0),
        }
    }

    /// The first operand, if it is a register that a write leaves nothing of.
    fn whole_register(&self) -> Option<Register> {
        general(self.instruction.op0_register()).filter(|_| self.bytes(0) >= 4)
    }

    /// What `lea` computes.
    fn address(&self) -> Option<Operand> {
        let instruction = self.instruction;
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        Some(Operand {
            segment: None,
            base: general(base),
            index: general(index).map(|index| (index, instruction.memory_index_scale().ilog2() as u8)),
            displacement: instruction.memory_displacement64() as i64,
            narrow: self.bytes(0) == 4,
        })
        .filter(|_| base.size() == 8 || base.size() == 0 && index.size() == 8)
    }

    fn input(&self, operand: u32) -> Option<Input> {
        let instruction = self.instruction;
        match instruction.op_kind(operand) {
            OpKind::Register => {
                let register = instruction.op_register(operand);
                general(register).filter(|_| !is_high_byte(register)).map(Input::Register)
            }
            OpKind::Memory => {
                let base = match instruction.memory_base() {
                    iced_x86::Register::RSP => RSP,
                    iced_x86::Register::RBP if self.frame_pointer => RBP,
                    _ => return None,
                };
                let is_plain =
                    instruction.memory_index() == iced_x86::Register::None && !instruction.has_segment_prefix();
                is_plain.then(|| Input::Frame(base, instruction.memory_displacement64() as i32))
            }
            OpKind::Immediate64 => None,
            _ => instruction.try_immediate(operand).ok().map(|number| Input::Constant(number as i32)),
        }
    }

    fn as_move(&self) -> Option<Move> {
        let (from, bytes, is_signed) = match self.instruction.mnemonic() {
            Mnemonic::Cdqe => return Some(Move { to: RAX, from: Input::Register(RAX), bytes: 4, extended_bytes: 8 }),
            Mnemonic::Pop => (Input::Frame(RSP, 0), 8, false),
            Mnemonic::Mov | Mnemonic::Movzx => (self.input(1)?, self.bytes(1), false),
            Mnemonic::Movsx | Mnemonic::Movsxd => (self.input(1)?, self.bytes(1), true),
            _ => return None,
        };
        Some(Move {
            to: self.whole_register()?,
            from,
            bytes,
            extended_bytes: if is_signed { self.bytes(0) } else { bytes },
        })
    }

    fn as_computation(&self) -> Option<Computation> {
        let (mnemonic, count) = (self.instruction.mnemonic(), self.instruction.op_count());
        let operation = match mnemonic {
            Mnemonic::Add => Operation::Add,
            Mnemonic::Sub | Mnemonic::Cmp => Operation::Subtract,
            Mnemonic::And | Mnemonic::Test => Operation::And,
            Mnemonic::Or => Operation::Or,
            Mnemonic::Xor => Operation::Xor,
            Mnemonic::Imul if count > 1 => Operation::Multiply,
            Mnemonic::Shl | Mnemonic::Sal => Operation::ShiftLeft,
            Mnemonic::Shr => Operation::ShiftRight,
            Mnemonic::Sar => Operation::ShiftRightSigned,
            _ => return None,
        };
        let sets_register =
            !matches!(mnemonic, Mnemonic::Cmp | Mnemonic::Test) && self.instruction.op0_kind() == OpKind::Register;
        let to = if sets_register { Some(self.whole_register()?) } else { None };
        Some(Computation {
            operation,
            bytes: self.bytes(0),
            inputs: [self.input(count - 2)?, self.input(count - 1)?],
            to,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{binary::register::RDX, code};

    fn derived(bytes: &[u8], frame_pointer: bool) -> Option<Op> {
        derive(&code::decode(bytes, 0x1000).next().unwrap(), frame_pointer)
    }

    #[test]
    fn a_load_is_derived_only_from_the_frame() {
        let from_rbp = [0x48, 0x63, 0x45, 0xfc];
        let local = Move { to: RAX, from: Input::Frame(RBP, -4), bytes: 4, extended_bytes: 8 };
        assert_eq!(derived(&from_rbp, true), Some(Op::Move(local)));
        assert_eq!(derived(&from_rbp, false), None);
        for (text, bytes) in [
            ("mov eax, [rax]", &[0x8b, 0x00][..]),
            ("mov eax, [rbp+rax*4]", &[0x8b, 0x44, 0x85, 0x00]),
            ("mov eax, fs:[rsp]", &[0x64, 0x8b, 0x04, 0x24]),
            ("mov al, [rbp-4]", &[0x8a, 0x45, 0xfc]),
            ("movzx eax, ah", &[0x0f, 0xb6, 0xc4]),
        ] {
            assert_eq!(derived(bytes, true), None, "{text}");
        }
    }

    #[test]
    fn rsp_and_rbp_follow_only_from_each_other() {
        assert!(derived(&[0x48, 0x89, 0xe5], true).is_some(), "mov rbp, rsp");
        assert!(derived(&[0x48, 0x83, 0xe4, 0xf0], true).is_some(), "and rsp, -16");
        assert_eq!(derived(&[0x5d], true), None, "pop rbp");
        assert_eq!(derived(&[0x48, 0x29, 0xc4], true), None, "sub rsp, rax");
    }

    #[test]
    fn an_address_relative_to_rip_is_a_constant() {
        let operand = Operand { displacement: 0x1017, ..Operand::default() };
        assert_eq!(derived(&[0x48, 0x8d, 0x15, 0x10, 0, 0, 0], true), Some(Op::Address { to: RDX, operand }));
    }
}
