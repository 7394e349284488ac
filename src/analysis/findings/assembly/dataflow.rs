//! Where an instruction's values come from and go to.

use crate::{
    binary::register::{RBP, RSP, Register},
    code::{self, Mnemonic},
};
use iced_x86::{ConditionCode, Instruction, InstructionInfo, OpAccess, OpKind};

/// A place in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub base: Option<Register>,
    /// With its scale.
    pub index: Option<(Register, u8)>,
    pub displacement: i64,
    pub bytes: u16,
    pub kind: AccessKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Plain,
    /// Of a push or a pop.
    Stack,
    /// Of a string instruction that is repeated rcx times.
    Repeated,
    /// Its address cannot be worked out from the general registers.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// So many bytes of a register. Of a vector, only the lowest word is followed.
    Register(Register, u8),
    Memory(Access),
    /// A number, or a register that is not followed.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Each input goes to the output in the same position.
    Copy,
    /// The same, if the condition with this code holds.
    CopyIf(u8),
    Add,
    /// The first input less the second, or else less than nothing.
    Subtract,
    /// `and`, `or` and `xor`, which can set some bits of a word and leave the rest alone.
    Mask,
    Shift,
    /// Any other arithmetic or comparison that needs all its inputs.
    Compute,
    /// Nothing is known but the operands.
    Opaque,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dataflow {
    pub operation: Operation,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
    /// The registers that make up its addresses, its count or its target.
    pub controls: Vec<Register>,
}

impl Access {
    /// A word that is pushed or popped.
    pub fn on_stack(base: Register, displacement: i64, bytes: u16) -> Self {
        Self { base: Some(base), index: None, displacement, bytes, kind: AccessKind::Stack }
    }

    /// The operand that `instruction` names.
    pub fn of(instruction: &Instruction) -> Self {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let is_flat = !matches!(instruction.memory_segment(), iced_x86::Register::FS | iced_x86::Register::GS);
        let is_wide = [base, index].iter().all(|register| matches!(register.size(), 0 | 8));
        Self {
            base: Register::from_operand(base),
            index: Register::from_operand(index).map(|index| (index, instruction.memory_index_scale() as u8)),
            displacement: instruction.memory_displacement64() as i64,
            bytes: instruction.memory_size().size() as u16,
            kind: if is_flat && is_wide { AccessKind::Plain } else { AccessKind::Hidden },
        }
    }

    fn registers(&self) -> impl Iterator<Item = Register> {
        self.base.into_iter().chain(self.index.map(|(index, _)| index)).filter(|register| !register.is_xmm())
    }
}

impl Operand {
    fn register(register: iced_x86::Register) -> Self {
        Register::from_operand(register)
            .map_or(Self::Other, |whole| Self::Register(whole, register.size().min(8) as u8))
    }

    /// The operand of this number that `instruction` names.
    pub fn of(instruction: &Instruction, number: u32) -> Self {
        let string = |base| {
            let is_repeated = instruction.has_rep_prefix() || instruction.has_repne_prefix();
            let kind = if is_repeated { AccessKind::Repeated } else { AccessKind::Plain };
            Self::Memory(Access { base: Register::from_operand(base), kind, ..Access::of(instruction) })
        };
        match instruction.op_kind(number) {
            OpKind::Register => Self::register(instruction.op_register(number)),
            OpKind::Memory => Self::Memory(Access::of(instruction)),
            OpKind::MemorySegRSI => string(iced_x86::Register::RSI),
            OpKind::MemoryESRDI => string(iced_x86::Register::RDI),
            _ => Self::Other,
        }
    }

    /// The register that it is a part of.
    pub fn whole(self) -> Option<Register> {
        if let Self::Register(register, _) = self { Some(register) } else { None }
    }
}

impl Dataflow {
    pub fn of(instruction: &Instruction, info: &InstructionInfo) -> Self {
        let [rbp, rsp] = [RBP, RSP].map(|register| Operand::Register(register, 8));
        let (first, moved) = (Operand::of(instruction, 0), instruction.stack_pointer_increment());
        let stack = |base, offset, bytes| Operand::Memory(Access::on_stack(base, offset, bytes));
        let copy = |inputs, outputs| Self { operation: Operation::Copy, inputs, outputs, controls: Vec::new() };
        let mut dataflow = match instruction.mnemonic() {
            Mnemonic::Push => copy(vec![first], vec![stack(RSP, moved.into(), moved.unsigned_abs() as u16)]),
            Mnemonic::Pop => copy(vec![stack(RSP, 0, moved as u16)], vec![first]),
            Mnemonic::Leave => copy(vec![rbp, stack(RBP, 0, 8)], vec![rsp, rbp]),
            Mnemonic::Enter => copy(vec![rbp, rsp], vec![stack(RSP, -8, 8), rbp]),
            Mnemonic::Xchg => {
                let second = Operand::of(instruction, 1);
                copy(vec![first, second], vec![second, first])
            }
            Mnemonic::Lea => {
                let access = Access::of(instruction);
                let inputs = access.registers().map(|register| Operand::Register(register, 8)).collect();
                let is_copy = access.index.is_none() && access.displacement == 0 && access.base.is_some();
                let operation = if is_copy { Operation::Copy } else { Operation::Add };
                Self { operation, ..copy(inputs, vec![first]) }
            }
            _ => Self::by_accesses(instruction, info),
        };
        for operand in dataflow.inputs.iter().chain(&dataflow.outputs) {
            if let Operand::Memory(access) = operand {
                dataflow.controls.extend(access.registers().filter(|&register| register != RSP));
            }
        }
        dataflow
    }

    fn by_accesses(instruction: &Instruction, info: &InstructionInfo) -> Self {
        let is_read = |access| {
            matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
        };
        let named: Vec<_> =
            (0..instruction.op_count()).map(|it| (Operand::of(instruction, it), info.op_access(it))).collect();
        let implied = || info.used_registers().iter().map(|used| (Operand::register(used.register()), used.access()));
        let is_address = |register| {
            named
                .iter()
                .any(|(it, _)| matches!(it, Operand::Memory(access) if access.registers().any(|it| it == register)))
        };
        // The decoder lists the named registers again among the implied ones.
        let operands = |is_wanted: &dyn Fn(OpAccess) -> bool, has_addresses: bool| {
            let mut operands: Vec<_> =
                named.iter().filter(|(_, access)| is_wanted(*access)).map(|(it, _)| *it).collect();
            for (operand, _) in implied().filter(|(_, access)| is_wanted(*access)) {
                let is_new = |register| operands.iter().all(|it| it.whole() != Some(register));
                if operand.whole().is_some_and(|it| it != RSP && is_new(it) && (has_addresses || !is_address(it))) {
                    operands.push(operand);
                }
            }
            operands
        };
        let (mut inputs, outputs) = (operands(&is_read, false), operands(&code::writes, true));
        let (operation, mut controls) = (operation(instruction), Vec::new());
        let is_counted = instruction.is_string_instruction() || instruction.flow_control() != code::FlowControl::Next;
        if is_counted && !matches!(instruction.mnemonic(), Mnemonic::Syscall | Mnemonic::Int) {
            controls.extend(inputs.iter().filter_map(|input| input.whole()));
        }
        if ignores_destination(instruction, operation) {
            inputs = Vec::from_iter(named.last().map(|(source, _)| *source));
        }
        if is_constant(instruction) {
            inputs.clear();
        }
        Self { operation, inputs, outputs, controls }
    }
}

/// The decoder counts a destination as read if part of it is kept.
fn ignores_destination(instruction: &Instruction, operation: Operation) -> bool {
    use Mnemonic::*;
    matches!(operation, Operation::Copy | Operation::CopyIf(_)) && instruction.op_count() == 2
        || matches!(instruction.mnemonic(), Cvtsi2sd | Cvtsi2ss | Cvtss2sd | Cvtsd2ss | Sqrtsd | Sqrtss)
        || matches!(instruction.mnemonic(), Bsf | Bsr)
}

/// Whether the result is the same whatever the operands hold.
fn is_constant(instruction: &Instruction) -> bool {
    let is_twice =
        instruction.op1_kind() == OpKind::Register && instruction.op0_register() == instruction.op1_register();
    let immediate = instruction.try_immediate(1).ok();
    let all_ones = || {
        let bytes = instruction.op0_register().size().max(instruction.memory_size().size());
        immediate.is_some_and(|bits| bits.trailing_ones() as usize >= 8 * bytes.min(8))
    };
    match instruction.mnemonic() {
        Mnemonic::Sbb | Mnemonic::Sub | Mnemonic::Xor | Mnemonic::Cmp => is_twice,
        Mnemonic::And => immediate == Some(0),
        Mnemonic::Or => all_ones(),
        _ => false,
    }
}

fn operation(instruction: &Instruction) -> Operation {
    use Mnemonic::*;
    match instruction.mnemonic() {
        _ if instruction.is_string_instruction() || instruction.op_mask() != iced_x86::Register::None => {
            Operation::Opaque
        }
        Mov | Movzx | Movsx | Movsxd | Cdqe | Movd | Movq | Movsd | Movss | Movaps | Movapd | Movups | Movupd
        | Movdqa | Movdqu => Operation::Copy,
        Vmovd | Vmovq | Vmovsd | Vmovss | Vmovaps | Vmovapd if instruction.op_count() == 2 => Operation::Copy,
        Add | Inc | Dec => Operation::Add,
        Sub | Neg => Operation::Subtract,
        And | Or | Xor => Operation::Mask,
        Shl | Sal | Shr | Sar | Cdq | Cqo => Operation::Shift,
        Cmp | Test | Adc | Sbb | Not | Mul | Imul | Div | Idiv | Popcnt | Bsf | Bsr => Operation::Compute,
        Addsd | Subsd | Mulsd | Divsd | Minsd | Maxsd | Sqrtsd | Ucomisd | Comisd | Addss | Subss | Mulss | Divss
        | Minss | Maxss | Sqrtss | Ucomiss | Comiss | Vaddsd | Vsubsd | Vmulsd | Vdivsd | Vucomisd => {
            Operation::Compute
        }
        Cvtsi2sd | Cvtsi2ss | Cvtss2sd | Cvtsd2ss | Cvttsd2si | Cvttss2si | Cvtsd2si | Cvtss2si => Operation::Compute,
        _ if instruction.op_count() == 2 && instruction.condition_code() != ConditionCode::None => {
            Operation::CopyIf(instruction.condition_code() as u8 - 1)
        }
        _ => Operation::Opaque,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::register::{RAX, RBX, RCX, RDI, RDX};
    use iced_x86::InstructionInfoFactory;

    fn registers(bytes: &[u8]) -> [Vec<Register>; 3] {
        let instruction = code::decode(bytes, 0).next().unwrap();
        let dataflow = Dataflow::of(&instruction, InstructionInfoFactory::new().info(&instruction));
        let whole = |operands: Vec<Operand>| operands.into_iter().filter_map(Operand::whole).collect();
        [whole(dataflow.inputs), whole(dataflow.outputs), dataflow.controls]
    }

    #[test]
    fn implicit_operands_count() {
        assert_eq!(registers(&[0x48, 0xf7, 0xf3]), [vec![RBX, RAX, RDX], vec![RAX, RDX], vec![]]); // div %rbx
        assert!(registers(&[0x0f, 0xa2])[1].contains(&RBX)); // cpuid
        let fill = registers(&[0xf3, 0xaa]); // rep stosb
        assert!([RAX, RCX, RDI].iter().all(|register| fill[2].contains(register)));
    }

    #[test]
    fn idioms_that_set_a_register_do_not_read_it() {
        // xor, sub and sbb of ecx with itself; or $-1; and $0; mov $3,%cl; setb %cl
        let idioms: [&[u8]; 7] = [
            &[0x31, 0xc9],
            &[0x29, 0xc9],
            &[0x19, 0xc9],
            &[0x83, 0xc9, 0xff],
            &[0x83, 0xe1, 0],
            &[0xb1, 3],
            &[15, 0x92, 0xc1],
        ];
        for bytes in idioms {
            assert_eq!(registers(bytes), [vec![], vec![RCX], vec![]], "{bytes:x?}");
        }
    }
}
