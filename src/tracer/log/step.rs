//! One instruction as the log sees it: the operations that tell what it did.

use super::{
    Point,
    flow::{Action, Flow, control},
    operands::{general, is_high_byte, operand_of},
};
use crate::{
    binary::{
        Source,
        register::{RAX, RBP, RDI, RSI, RSP, Register},
    },
    code::{reads, writes},
    run::{Address, Op, Operand, Store, StoreKind, Stored},
};
use iced_x86::{Instruction, InstructionInfo, Mnemonic, OpKind, RflagsBits, UsedMemory};

/// One word of an entry in the log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Word {
    Source(Source),
    /// See [`Op::Flags`].
    Flags,
    /// An operand's offset in its segment.
    Offset(Operand),
    /// So many bytes of memory.
    Stored(Operand, u8),
    /// A mask register. It is `wide` if it may have more than 16 bits.
    Mask {
        register: iced_x86::Register,
        wide: bool,
    },
    /// The nth word of a vector that has been stored under a mask. The bytes that were left out may not be readable.
    Lane {
        register: iced_x86::Register,
        stored_at: Operand,
        nth: u8,
    },
}

/// An instruction, with the probes before it.
#[derive(Clone)]
pub struct Step {
    pub point: Point,
    pub instruction: Instruction,
    pub bytes: [u8; 15],
    /// It is traced code.
    pub own: bool,
    pub action: Action,
    pub flow: Flow,
    /// A bit for each general register that its copy needs, or that cannot serve as scratch beside it.
    pub uses: u16,
    pub ops: Vec<Op>,
    pub words: Vec<Word>,
    /// How many of the operations come before the instruction, and how many of the words are captured before it.
    pub announced: usize,
    pub early: usize,
    /// No operation can tell what it writes, so the tracer compares memory before and after.
    pub opaque: bool,
    /// It may jump to untraced code, so its return address must have a probe.
    pub is_tail: bool,
}

impl Step {
    /// An instruction with nothing logged yet. `bytes` start with it.
    pub fn new(point: Point, instruction: Instruction, bytes: &[u8], info: &InstructionInfo, own: bool) -> Self {
        const EXTENDED: u16 = 0xff00;
        let (action, flow) = control(&instruction, info);
        let used = || info.used_registers().iter().map(|used| used.register());
        let mut uses = used().filter_map(general).fold(1 << RSP.0, |mask, register| mask | 1 << register.0);
        // Its copy reaches the operand through a scratch register, and r8 to r15 cannot be named beside ah.
        if instruction.is_ip_rel_memory_operand()
            && (0..instruction.op_count()).any(|operand| is_high_byte(instruction.op_register(operand)))
        {
            uses |= EXTENDED;
        }
        let mut copy = [0; 15];
        copy[..instruction.len()].copy_from_slice(&bytes[..instruction.len()]);
        let (ops, words) = Default::default();
        Self {
            point,
            instruction,
            bytes: copy,
            own,
            action,
            flow,
            uses,
            ops,
            words,
            announced: 0,
            early: 0,
            opaque: false,
            is_tail: false,
        }
    }

    pub fn log(&mut self, op: Op, words: impl IntoIterator<Item = Word>) {
        self.ops.push(op);
        self.words.extend(words);
    }

    pub fn log_register(&mut self, register: Register) {
        let high = register.is_xmm().then_some(Source::XmmHigh(register));
        self.log(Op::Set(register), [Source::Register(register)].into_iter().chain(high).map(Word::Source));
    }

    /// Logs its store as a push, so that the replay announces any later write over it, even one to a fixed offset.
    pub fn guard_store(&mut self) {
        for op in &mut self.ops {
            if let Op::Store(store) = op {
                store.kind = StoreKind::Push;
            }
        }
    }

    /// Logs what the instruction does, after the probes so far, unless a `derived` operation tells.
    /// `allocates` says that its function has a VLA.
    pub fn log_effects(&mut self, info: &InstructionInfo, derived: Option<Op>, allocates: bool) {
        (self.announced, self.early) = (self.ops.len(), self.words.len());
        if matches!(self.flow, Flow::Kernel | Flow::Unsupported) {
            return;
        }
        let written = info.used_registers().iter().filter(|used| writes(used.access()));
        let written = written.filter_map(|used| Register::from_operand(used.register()));
        let written = written.fold(0_u64, |mask, register| mask | 1 << register.0);
        let derived = derived.filter(|op| !(allocates && op.derived_register() == Some(RSP)));
        let derived = derived.or_else(|| self.log_access(info));
        self.ops.extend(derived);
        for memory in info.used_memory().iter().filter(|memory| writes(memory.access())) {
            self.log_write(memory, written);
        }
        // The tracer must see a new segment base, and a trap flag before that takes effect.
        self.opaque |= matches!(
            self.instruction.mnemonic(),
            Mnemonic::Wrfsbase | Mnemonic::Wrgsbase | Mnemonic::Popf | Mnemonic::Popfq
        );
        if !self.own {
            return;
        }
        let is_pushed = self.ops[self.announced..].iter().any(|op| matches!(op, Op::MoveRsp(_)));
        for register in (0..64).filter(|bit| written >> bit & 1 == 1).map(Register) {
            match self.rsp_change().filter(|_| register == RSP) {
                _ if register == RSP && is_pushed => {}
                _ if derived.is_some_and(|op| op.derived_register() == Some(register)) => {}
                _ if register == RSP && allocates && !self.instruction.is_stack_instruction() => {
                    self.log(Op::Allocate, [Word::Source(Source::Register(RSP))]);
                }
                Some(change) => self.ops.push(Op::MoveRsp(change)),
                None => self.log_register(register),
            }
        }
        let has_flags = matches!(derived, Some(Op::Compute(it)) if it.operation.defines_flags());
        let shown = RflagsBits::CF | RflagsBits::ZF | RflagsBits::SF | RflagsBits::OF;
        if self.instruction.rflags_modified() & shown != 0 && !has_flags {
            self.log(Op::Flags, [Word::Flags]);
        }
    }

    /// Logs a traced instruction's use of memory that no other operation tells. Gives the operation for a load of what
    /// may be a pointer, whose word it has logged.
    fn log_access(&mut self, info: &InstructionInfo) -> Option<Op> {
        let instruction = &self.instruction;
        let is_named = (0..instruction.op_count()).any(|operand| instruction.op_kind(operand) == OpKind::Memory);
        let memory = info.used_memory().first().filter(|_| self.own && is_named)?;
        let (operand, bytes) = (operand_of(memory), u8::try_from(memory.memory_size().size()).ok()?);
        let (reads, writes) = (reads(memory.access()), writes(memory.access()));
        let to = general(instruction.op0_register()).filter(|to| !matches!(*to, RSP | RBP));
        if let Some(to) = to.filter(|_| instruction.mnemonic() == Mnemonic::Mov && bytes == 8) {
            self.words.push(Word::Source(Source::Register(to)));
            return Some(Op::Load { to, operand });
        }
        let is_told = match operand {
            Operand { base: None, index: None, .. } | Operand { segment: Some(_), .. } => true,
            Operand { base: Some(RSP | RBP), index: None, .. } => !reads,
            _ => !reads && !writes,
        };
        self.ops.extend((!is_told).then_some(Op::Access { operand, bytes, reads, writes }));
        None
    }

    /// How far it moves rsp, if that is always the same.
    fn rsp_change(&self) -> Option<i32> {
        let instruction = &self.instruction;
        let names_rsp = general(instruction.op0_register()) == Some(RSP);
        let amount = || instruction.try_immediate(1).ok().filter(|_| instruction.op0_register().is_gpr64());
        match instruction.mnemonic() {
            Mnemonic::Add if names_rsp => amount().map(|amount| amount as i32),
            Mnemonic::Sub if names_rsp => (amount()? as i32).checked_neg(),
            Mnemonic::Pop if names_rsp => None,
            _ => Some(instruction.stack_pointer_increment()).filter(|&change| change != 0),
        }
    }

    /// `written` has a bit for each register that the instruction changes.
    fn log_write(&mut self, memory: &UsedMemory, written: u64) {
        let (instruction, mut operand) = (self.instruction, operand_of(memory));
        let bytes = memory.memory_size().size();
        let is_push = matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Pushfq | Mnemonic::Call);
        let is_changed = |register: Register| written >> register.0 & 1 == 1;
        match instruction.mnemonic() {
            // Fences and stack probes.
            Mnemonic::Or | Mnemonic::Add if instruction.try_immediate(1).is_ok_and(|value| value == 0) => return,
            _ if instruction.is_string_instruction() => return self.log_string(),
            _ if is_push => operand = Operand::at(RSP, 0),
            // What follows the first word of a nested `enter` is its display.
            Mnemonic::Enter if instruction.immediate8_2nd() == 0 => operand = Operand::at(RBP, 0),
            // A bit's number can lead far from the operand.
            Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc if instruction.op1_kind() == OpKind::Register => {
                self.opaque = true
            }
            _ if memory.vsib_size() > 0 => self.opaque = true,
            Mnemonic::Maskmovq | Mnemonic::Maskmovdqu | Mnemonic::Vmaskmovdqu => self.opaque = true,
            Mnemonic::Vmaskmovps | Mnemonic::Vmaskmovpd | Mnemonic::Vpmaskmovd | Mnemonic::Vpmaskmovq => {
                self.opaque = true
            }
            _ => {
                self.opaque |=
                    operand.base.is_some_and(is_changed) || operand.index.is_some_and(|(index, _)| is_changed(index))
            }
        }
        let value = self.stored(is_push, memory);
        self.opaque |= !(1..=64).contains(&bytes) || !matches!(bytes % 8, 0 | 1 | 2 | 4) || value.is_none();
        let Some(value) = value.filter(|_| !self.opaque) else { return };

        match self.rsp_change().filter(|_| is_push) {
            _ if !self.own => self.ops.push(Op::Depart),
            Some(change) => self.ops.push(Op::MoveRsp(change)),
            None => {}
        }
        let is_in_frame = matches!(operand, Operand { base: Some(RSP | RBP), index: None, segment: None, .. });
        let kind = match () {
            () if is_push || instruction.mnemonic() == Mnemonic::Enter => StoreKind::Push,
            () if is_in_frame && bytes == 8 => StoreKind::FrameWord,
            () => StoreKind::Other,
        };
        let is_fixed = operand.base.is_none() && operand.index.is_none();
        let address =
            if is_fixed || self.own && is_in_frame && !operand.narrow && instruction.mnemonic() != Mnemonic::Enter {
                Address::Derived(operand)
            } else {
                self.words.push(Word::Offset(Operand { segment: None, ..operand }));
                Address::Logged(operand.segment)
            };
        self.ops.push(Op::Store(Store { address, bytes: bytes as u8, value, kind }));
        let offsets = (0..bytes).step_by(8);
        match value {
            Stored::Logged => {
                self.words.extend(offsets.map(|at| Word::Stored(operand.plus(at as i64), (bytes - at).min(8) as u8)));
            }
            Stored::Masked(element) => {
                let register = instruction.op1_register();
                self.words.push(Word::Mask { register: instruction.op_mask(), wide: element < 4 });
                self.words.extend(offsets.map(|at| Word::Lane { register, stored_at: operand, nth: (at / 8) as u8 }));
            }
            _ => {}
        }
    }

    /// How the replay learns what is stored, if any operation can tell it.
    fn stored(&self, is_push: bool, memory: &UsedMemory) -> Option<Stored> {
        use Mnemonic::*;
        let instruction = &self.instruction;
        let source = u32::from(!is_push);
        let constant = instruction.try_immediate(source).ok().map(|value| Stored::Constant(value as i32));
        let register = Some(instruction.op_register(source)).filter(|&register| self.own && !is_high_byte(register));
        let register = register.and_then(general).filter(|&register| register != RSP).map(Stored::Register);
        Some(match instruction.mnemonic() {
            _ if instruction.op_mask() == iced_x86::Register::None => match instruction.mnemonic() {
                _ if matches!(self.ops.last(), Some(Op::Compute(_))) => Stored::Computed,
                Call if self.own => Stored::ReturnAddress(instruction.len() as u8),
                Mov | Push => constant.or(register).unwrap_or(Stored::Logged),
                _ => Stored::Logged,
            },
            Vmovdqu8 | Vmovdqu16 | Vmovdqu32 | Vmovdqu64 | Vmovdqa32 | Vmovdqa64 | Vmovups | Vmovupd | Vmovaps
            | Vmovapd => Stored::Masked(memory.memory_size().element_size() as u8),
            _ => return None,
        })
    }

    /// `stos` or `movs`, which the registers before and after describe however far it has got.
    fn log_string(&mut self) {
        let [rdi, rsi, rax] = [RDI, RSI, RAX].map(|register| Word::Source(Source::Register(register)));
        let element = self.instruction.memory_size().size() as u8;
        self.ops.extend((!self.own).then_some(Op::Depart));
        if self.instruction.op1_kind() == OpKind::Register {
            self.early += 1;
            self.log(Op::Fill(element), [rdi, rdi, rax]);
        } else {
            self.early += 2;
            self.log(Op::Copy(element), [rdi, rsi, rdi]);
        }
    }

    /// Among its words, the one that has rdi from before a `stos` or a `movs`.
    pub fn string_start(&self) -> Option<usize> {
        let is_string = self.ops.iter().any(|op| matches!(op, Op::Fill(_) | Op::Copy(_)));
        is_string.then(|| self.ops[..self.announced].iter().map(Op::words).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::{super::derive::derive, *};
    use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory};

    fn step(bytes: &[u8], own: bool) -> Step {
        let instruction = Decoder::with_ip(64, bytes, 0x1000, DecoderOptions::NONE).decode();
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(&instruction);
        let mut step = Step::new(Point::at(0x1000), instruction, bytes, info, own);
        step.log_effects(info, derive(&instruction, true).filter(|_| own), false);
        step
    }

    fn store(address: Address, bytes: u8, value: Stored, kind: StoreKind) -> Op {
        Op::Store(Store { address, bytes, value, kind })
    }

    #[test]
    fn traced_code_logs_only_what_the_registers_do_not_tell() {
        let (top, local) = (Address::Derived(Operand::at(RSP, 0)), Address::Derived(Operand::at(RBP, -4)));
        let access = |operand, reads| Op::Access { operand, bytes: 4, reads, writes: true };
        for (text, bytes, ops, words) in [
            ("push rbp", &[0x55][..], vec![Op::MoveRsp(-8), store(top, 8, Stored::Register(RBP), StoreKind::Push)], 0),
            (
                "mov [rbp-4], edi",
                &[0x89, 0x7d, 0xfc],
                vec![store(local, 4, Stored::Register(RDI), StoreKind::Other)],
                0,
            ),
            (
                "mov [rax], edi",
                &[0x89, 0x38],
                vec![
                    access(Operand::at(RAX, 0), false),
                    store(Address::Logged(None), 4, Stored::Register(RDI), StoreKind::Other),
                ],
                1,
            ),
            ("mov [rbp-4], ah", &[0x88, 0x65, 0xfc], vec![store(local, 1, Stored::Logged, StoreKind::Other)], 1),
            (
                "inc dword [rbp-4]",
                &[0xff, 0x45, 0xfc],
                vec![access(Operand::at(RBP, -4), true), store(local, 4, Stored::Logged, StoreKind::Other), Op::Flags],
                2,
            ),
            (
                "mov rdx, [rax+8]",
                &[0x48, 0x8b, 0x50, 8],
                vec![Op::Load { to: Register(1), operand: Operand::at(RAX, 8) }],
                1,
            ),
            ("leave", &[0xc9], vec![Op::Set(RBP), Op::Set(RSP)], 2),
        ] {
            let step = step(bytes, true);
            assert_eq!((step.ops, step.words.len()), (ops, words), "{text}");
        }
    }

    #[test]
    fn arithmetic_on_registers_and_locals_takes_no_word() {
        let add_to_local = step(&[0x83, 0x45, 0xfc, 1], true);
        assert!(matches!(add_to_local.ops[..], [Op::Compute(_), Op::Store(Store { value: Stored::Computed, .. })]));
        // sub rsp, 16; cmp eax, [rbp-4]; pop rbx; lea rdx, [rax*4]
        for bytes in [&[0x48, 0x83, 0xec, 16][..], &[0x3b, 0x45, 0xfc], &[0x5b], &[0x48, 0x8d, 0x14, 0x85, 0, 0, 0, 0]]
        {
            assert_eq!(step(bytes, true).words, [], "{bytes:x?}");
        }
    }

    #[test]
    fn untraced_code_logs_its_stores_and_nothing_else() {
        assert_eq!(step(&[0x48, 0x01, 0xd8], false).ops, []);
        assert_eq!(step(&[0xf3, 0xaa], false).ops, [Op::Depart, Op::Fill(1)]);
        let push = store(Address::Logged(None), 8, Stored::Logged, StoreKind::Push);
        assert_eq!(step(&[0x55], false).ops, [Op::Depart, push]);
        // xchg [rax], rax has lost its address by the time that it has run.
        assert!(step(&[0x48, 0x87, 0x00], false).opaque);
    }

    #[test]
    fn the_operations_of_any_instruction_take_exactly_its_words() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..50_000 {
            let step = step(&random.u128(..).to_le_bytes(), random.bool());
            assert_eq!(step.ops.iter().map(Op::words).sum::<usize>(), step.words.len(), "{:x?}", step.bytes);
        }
    }
}
