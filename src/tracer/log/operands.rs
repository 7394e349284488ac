//! A decoded instruction's operands, in the log's terms.

use crate::{
    binary::register::Register,
    run::{Operand, Segment},
};
use iced_x86::{CodeSize, UsedMemory};

pub fn operand_of(memory: &UsedMemory) -> Operand {
    let segment = match memory.segment() {
        iced_x86::Register::FS => Some(Segment::Fs),
        iced_x86::Register::GS => Some(Segment::Gs),
        _ => None,
    };
    Operand {
        segment,
        base: Register::from_operand(memory.base()),
        index: Register::from_operand(memory.index()).map(|index| (index, memory.scale().ilog2() as u8)),
        displacement: memory.displacement() as i64,
        narrow: memory.address_size() == CodeSize::Code32,
    }
}

pub fn general(operand: iced_x86::Register) -> Option<Register> {
    Register::from_operand(operand).filter(|register| !register.is_xmm())
}

pub fn is_high_byte(register: iced_x86::Register) -> bool {
    (iced_x86::Register::AH..=iced_x86::Register::BH).contains(&register)
}
