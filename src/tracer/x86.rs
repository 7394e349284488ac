//! Encodes the few instructions that probes are made of. None changes a flag or the stack.

use crate::{
    binary::{
        Source,
        register::{RAX, RCX, RSP, Register},
    },
    code::JMP,
    run::{Operand, Segment},
};

pub const INT3: u8 = 0xcc;
pub const JRCXZ: u8 = 0xe3;
/// Cuts an address, or the count that `jrcxz` tests, to 32 bits.
pub const NARROW: u8 = 0x67;
/// The size of a table of return addresses: see [`Assembly::stop_unless_listed`].
pub const RETURN_TABLE_BYTES: u64 = 8 << 16;

const REX: u8 = 0x40;
const LOAD: u8 = 0x8b;
const STORE: u8 = 0x89;
const LEA: u8 = 0x8d;

/// Memory that an instruction can name.
#[derive(Clone, Copy)]
pub enum Place {
    Operand(Operand),
    /// An address within 2 GB of the code.
    Near(u64),
}

impl Place {
    /// `gs:[base + displacement]`, or without a base.
    pub fn gs(base: Option<Register>, displacement: u32) -> Self {
        let segment = Some(Segment::Gs);
        Self::Operand(Operand { segment, base, displacement: displacement.into(), ..Operand::default() })
    }

    fn plus(self, bytes: u32) -> Self {
        match self {
            Self::Operand(operand) => Self::Operand(operand.plus(bytes.into())),
            Self::Near(address) => Self::Near(address + u64::from(bytes)),
        }
    }
}

/// What a probe has borrowed.
pub struct Scratch<'a> {
    /// A register that it may change.
    pub temporary: Register,
    /// Where the program's value of a register is, if not in the register.
    pub saved: &'a dyn Fn(Register) -> Option<Place>,
    /// Room for `fxsave`.
    pub fxsave: Place,
}

/// The entry of a table of return addresses that lists `address`: its offset, and its bytes.
pub fn return_table_entry(address: u64) -> (u64, [u8; 8]) {
    (8 * (address & 0xffff), address.wrapping_neg().to_le_bytes())
}

/// The last four bytes of a branch that ends at `from`.
pub fn distance(from: u64, to: u64) -> [u8; 4] {
    (to.wrapping_sub(from) as u32).to_le_bytes()
}

/// Machine code that is being written.
#[derive(Clone, Default)]
pub struct Assembly {
    pub bytes: Vec<u8>,
    /// Where its first byte will be.
    pub start: u64,
}

impl Assembly {
    /// Where the next byte will be.
    pub fn here(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// An instruction between the register with this encoding and `place`. It is `wide` if it works on 64 bits.
    #[inline]
    fn encode(&mut self, prefix: &[u8], wide: bool, opcode: &[u8], register: u8, place: Place, immediate: &[u8]) {
        let operand = if let Place::Operand(operand) = place { operand } else { Operand::default() };
        let base = operand.base.map(Register::encoding);
        let index = operand.index.map(|(index, shift)| (index.encoding(), shift));
        self.bytes.extend(operand.segment.map(|segment| if segment == Segment::Fs { 0x64 } else { 0x65 }));
        self.bytes.extend(operand.narrow.then_some(NARROW));
        self.raw(prefix);
        let high_bits = (register >> 3) << 2 | index.map_or(0, |(index, _)| index >> 3) << 1 | base.unwrap_or(0) >> 3;
        self.bytes.extend(Some(REX | u8::from(wide) << 3 | high_bits).filter(|&rex| rex != REX));
        self.raw(opcode);

        const HAS_SIB: u8 = 0b100;
        const NO_BASE: u8 = 0b101;
        let register = (register & 7) << 3;
        let scaled_index = index.map_or(HAS_SIB << 3, |(index, shift)| shift << 6 | (index & 7) << 3);
        let displacement = operand.displacement as i32;
        match (place, base) {
            (Place::Near(address), _) => {
                self.bytes.push(register | NO_BASE);
                self.raw(&distance(self.here() + 4 + immediate.len() as u64, address));
            }
            (_, None) => {
                self.raw(&[register | HAS_SIB, scaled_index | NO_BASE]);
                self.raw(&displacement.to_le_bytes());
            }
            (_, Some(base)) => {
                let is_short = i8::try_from(displacement).is_ok();
                let mode = if is_short { 0x40 } else { 0x80 };
                if index.is_some() || base & 7 == HAS_SIB {
                    self.raw(&[mode | register | HAS_SIB, scaled_index | base & 7]);
                } else {
                    self.bytes.push(mode | register | base & 7);
                }
                self.raw(&displacement.to_le_bytes()[..if is_short { 1 } else { 4 }]);
            }
        }
        self.raw(immediate);
    }

    /// Loads 1, 2, 4 or 8 bytes, and clears the rest of the register.
    pub fn load(&mut self, register: Register, bytes: u8, from: Place) {
        let opcode: &[u8] = match bytes {
            1 => &[0x0f, 0xb6],
            2 => &[0x0f, 0xb7],
            _ => &[LOAD],
        };
        self.encode(&[], bytes == 8, opcode, register.encoding(), from, &[]);
    }

    /// Stores the low 4 or 8 bytes of a register.
    pub fn store(&mut self, to: Place, bytes: u8, register: Register) {
        self.encode(&[], bytes == 8, &[STORE], register.encoding(), to, &[]);
    }

    /// Stores eight bytes: `number`, sign-extended.
    pub fn store_number(&mut self, to: Place, number: u32) {
        self.encode(&[], true, &[0xc7], 0, to, &number.to_le_bytes());
    }

    /// `prefetchw`, which never faults.
    pub fn prefetch_to_write(&mut self, place: Place) {
        self.encode(&[], false, &[0x0f, 0x0d], 1, place, &[]);
    }

    /// `lea`, into the low 4 or 8 bytes of a register.
    pub fn address(&mut self, register: Register, bytes: u8, of: Place) {
        self.encode(&[], bytes == 8, &[LEA], register.encoding(), of, &[]);
    }

    /// Adds to the low 4 or 8 bytes of a register.
    pub fn add(&mut self, register: Register, bytes: u8, amount: i32) {
        self.address(register, bytes, Place::Operand(Operand::at(register, amount)));
    }

    /// An instruction whose register is part of its opcode.
    fn short(&mut self, wide: bool, opcode: u8, register: Register) {
        self.raw(&[REX | u8::from(wide) << 3 | register.encoding() >> 3, opcode | register.encoding() & 7]);
    }

    pub fn set(&mut self, register: Register, number: u64) {
        self.short(true, 0xb8, register);
        self.raw(&number.to_le_bytes());
    }

    pub fn push(&mut self, register: Register) {
        self.short(false, 0x50, register);
    }

    /// Stores one byte: whether the condition with this code holds.
    pub fn store_condition(&mut self, to: Place, condition: u8) {
        self.encode(&[], false, &[0x0f, 0x90 | condition], 0, to, &[]);
    }

    pub fn jump(&mut self, to: u64) {
        self.bytes.push(JMP);
        self.raw(&distance(self.here() + 4, to));
    }

    /// `operand` in a form that can be encoded. An address of over 32 bits goes through `temporary`.
    pub fn reach(&mut self, operand: Operand, temporary: Register) -> Place {
        if operand.narrow || i32::try_from(operand.displacement).is_ok() {
            return Place::Operand(operand);
        }
        self.set(temporary, operand.displacement as u64);
        Place::Operand(Operand { base: Some(temporary), displacement: 0, ..operand })
    }

    /// Sets rcx to `rcx + rax`.
    pub fn add_rax_to_rcx(&mut self) {
        self.address(RCX, 8, Place::Operand(Operand { index: Some((RAX, 0)), ..Operand::at(RCX, 0) }));
    }

    fn stop_unless_rcx_is_zero(&mut self) {
        self.raw(&[JRCXZ, 1, INT3]);
    }

    /// Stops if the cursor in ecx is past its buffer's end. It changes rcx.
    pub fn stop_if_full(&mut self) {
        // bswap ecx; movzx ecx, cl
        self.raw(&[0x0f, 0xc9, 0x0f, 0xb6, 0xc9]);
        self.stop_unless_rcx_is_zero();
    }

    /// Stops unless `table` has the [`return_table_entry`] of the word at rsp. It changes rax and rcx.
    pub fn stop_unless_listed(&mut self, table: u64) {
        let top = Place::Operand(Operand::at(RSP, 0));
        self.address(RAX, 8, Place::Near(table));
        self.load(RCX, 2, top);
        self.load(RCX, 8, Place::Operand(Operand { index: Some((RCX, 3)), ..Operand::at(RAX, 0) }));
        self.load(RAX, 8, top);
        self.add_rax_to_rcx();
        self.stop_unless_rcx_is_zero();
    }

    /// A register that holds the program's value of `register`.
    pub fn value_of(&mut self, register: Register, scratch: &Scratch<'_>) -> Register {
        let Some(saved) = (scratch.saved)(register) else { return register };
        self.load(scratch.temporary, 8, saved);
        scratch.temporary
    }

    /// Stores the word of `source`.
    #[inline]
    pub fn capture(&mut self, source: Source, to: Place, scratch: &Scratch<'_>) {
        let temporary = scratch.temporary;
        let behind = |code: &mut Self, pointer: Register, offset: i32| {
            code.load(temporary, 8, Place::Operand(Operand::at(pointer, offset)));
            temporary
        };
        let holder = match source {
            // movq and movhps
            Source::Register(xmm) if xmm.is_xmm() => {
                return self.encode(&[0x66], false, &[0x0f, 0xd6], xmm.encoding(), to, &[]);
            }
            Source::XmmHigh(xmm) => return self.encode(&[], false, &[0x0f, 0x17], xmm.encoding(), to, &[]),
            Source::Condition(condition) => {
                self.store_number(to, 0);
                return self.store_condition(to, condition);
            }
            Source::X87(word) => {
                /// Where `fxsave` puts st0.
                const ST0: u32 = 32;
                // fxsave64 is the one way to read the x87 stack that changes nothing.
                self.encode(&[], true, &[0x0f, 0xae], 0, scratch.fxsave, &[]);
                self.load(temporary, 8, scratch.fxsave.plus(ST0 + 8 * u32::from(word)));
                temporary
            }
            Source::Register(register) => self.value_of(register, scratch),
            Source::Stack(slot) => behind(self, RSP, slot),
            Source::BehindStack(slot, field) => {
                let pointer = behind(self, RSP, slot);
                behind(self, pointer, field)
            }
            Source::BehindRegister(pointer, field) => {
                let pointer = self.value_of(pointer, scratch);
                behind(self, pointer, field)
            }
        };
        self.store(to, 8, holder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use iced_x86::{Decoder, DecoderOptions};

    #[test]
    fn any_operand_decodes_to_the_same_address() {
        let mut random = fastrand::Rng::with_seed(3);
        let value_of = |register: Register| u64::from(register.0 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        for _ in 0..5000 {
            let mut register = || Some(Register(random.u8(..17))).filter(|register| register.0 < 16);
            let (base, index, loaded) = (register(), register().filter(|&index| index != RSP), register());
            let operand = Operand {
                segment: None,
                base,
                index: index.map(|index| (index, random.u8(..4))),
                displacement: i64::from(random.i32(..) >> random.u8(..32)),
                narrow: random.bool(),
            };
            let (mut code, loaded) = (Assembly::default(), loaded.unwrap_or(RAX));
            code.load(loaded, 8, Place::Operand(operand));
            let decoded = Decoder::new(64, &code.bytes, DecoderOptions::NONE).decode();
            let address =
                decoded.virtual_address(1, 0, |part, _, _| Some(Register::from_operand(part).map_or(0, value_of)));
            assert_eq!(address, operand.offset(|register| Some(value_of(register))), "{operand:?}");
            assert_eq!(
                (decoded.len(), Register::from_operand(decoded.op0_register())),
                (code.bytes.len(), Some(loaded))
            );
        }
    }
}
