//! The machine code of a run.
//!
//! ```text
//! save the borrowed registers; load the cursor; store the header
//! for each step: store its early words; run it; store the rest
//! store the cursor, which commits the entry; stop if the buffer is full
//! restore the registers; branch
//! ```
//!
//! A thread can be stopped anywhere in it, so it is cut into [`Stretch`]es, which say what has been done so far.

use super::{
    Point,
    flow::{Action, Condition, Flow, Target},
    layout::Layout,
    run::{Exit, Run},
    step::{Step, Word},
};
use crate::{
    binary::register::{RAX, RCX, Register},
    code::JMP,
    run::{LOGGED_FLAGS, Operand, header},
    tracer::{
        buffer::CURSOR,
        x86::{Assembly, INT3, JRCXZ, NARROW, Place, Scratch, distance},
    },
};
use iced_x86::{Encoder, Instruction, MemoryOperand};

/// How far a run has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// So many steps are done, and the next has not begun.
    Before(u8),
    /// This step has its early words, and its instruction is next.
    At(u8),
    /// Its instruction has run, and the rest of its words are still to be captured.
    After(u8),
    /// The entry is committed.
    Done,
    /// The same, but the test for a full buffer is under way.
    Checking,
    /// The same, for the run that [`Layout::origin`] names. Its target is being looked up.
    Dispatch,
}

/// A piece of the cache's code, which lasts until the next one.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    /// From the start of the code.
    pub offset: u32,
    pub run: u32,
    pub phase: Phase,
    /// A bit for each register whose value is in [`Layout::saved`].
    pub saved: u16,
}

/// Appends one run, or one piece of a lookup, to the cache's code.
pub struct Emitter<'a> {
    pub code: &'a mut Assembly,
    pub stretches: &'a mut Vec<Stretch>,
    pub layout: &'a Layout,
    /// The run's number.
    pub run: u32,
    pub saved: u16,
}

/// The end of each branch that leaves a run, with where it should lead. It leads to a trap until it is linked.
pub type Branches = Vec<(u64, Point)>;

fn iced(register: Register) -> iced_x86::Register {
    iced_x86::Register::RAX + u32::from(register.encoding())
}

impl Emitter<'_> {
    fn stretch(&mut self, phase: Phase) {
        let offset = (self.code.here() - self.layout.code().start) as u32;
        self.stretches.pop_if(|last| last.offset == offset);
        self.stretches.push(Stretch { offset, run: self.run, phase, saved: self.saved });
    }

    fn save(&mut self, registers: impl IntoIterator<Item = Register>, then: Phase) {
        for register in registers {
            self.code.store(Place::Near(self.layout.saved(register)), 8, register);
            self.saved |= 1 << register.0;
        }
        self.stretch(then);
    }

    fn restore(&mut self, then: Phase) {
        for register in (0..16).map(Register).filter(|register| self.saved >> register.0 & 1 == 1) {
            self.code.load(register, 8, Place::Near(self.layout.saved(register)));
        }
        self.saved = 0;
        self.stretch(then);
    }

    /// A trap, with a byte after it so that a thread which has just passed it is still in the same stretch.
    fn trap(&mut self) {
        self.code.raw(&[INT3, INT3]);
    }

    /// The code of `run`, whose entries name the probe `number`. Fills in where it starts.
    pub fn run(mut self, run: &mut Run, number: u32) -> Branches {
        run.start = self.code.here();
        self.stretch(Phase::Before(0));
        match run.steps.first() {
            Some(step) if run.trapped && (step.opaque || step.announced + step.early > 0) => self.trap(),
            Some(step) if step.is_tail => {
                self.save([RAX, RCX], Phase::Before(0));
                self.code.stop_unless_listed(self.layout.returns());
                self.restore(Phase::Before(0));
            }
            _ => {}
        }
        run.ready = self.code.here();
        let [cursor, temporary] = run.scratch();
        self.save(cursor.into_iter().chain(temporary), Phase::Before(0));
        let count: usize = run.steps.iter().map(|step| step.words.len()).sum();
        if let Some(cursor) = cursor {
            self.code.load(cursor, 4, Place::gs(None, CURSOR));
            self.code.store_number(Place::gs(Some(cursor), 0), header::of(number, count.saturating_sub(1)) as u32);
            if count == 0 {
                self.code.store_number(Place::gs(Some(cursor), 8), 0);
            }
        }
        let (temporary, mut offset) = (temporary.unwrap_or(RAX), 8);
        for (index, step) in (0..).zip(&run.steps) {
            self.stretch(Phase::Before(index));
            let (early, late) = step.words.split_at(step.early);
            self.words(early, cursor, temporary, &mut offset);
            self.stretch(Phase::At(index));
            self.action(step, temporary);
            self.stretch(Phase::After(index));
            self.words(late, cursor, temporary, &mut offset);
        }
        if run.trapped {
            self.trap();
            return Branches::new();
        }
        if let Some(cursor) = cursor {
            self.commit(cursor, count.max(1));
        }
        self.stretch(Phase::Done);
        self.restore(Phase::Done);
        self.exit(run)
    }

    fn commit(&mut self, cursor: Register, words: usize) {
        // The stretch is still the last step's, and a thread that stops there has its words captured again.
        self.code.add(cursor, 4, 8 + 8 * words as i32);
        self.code.store(Place::gs(None, CURSOR), 4, cursor);
        self.stretch(Phase::Checking);
        if cursor != RCX {
            self.save([RCX], Phase::Checking);
            self.code.address(RCX, 4, Place::Operand(Operand::at(cursor, 0)));
        }
        self.code.stop_if_full();
    }

    fn words(&mut self, words: &[Word], cursor: Option<Register>, temporary: Register, offset: &mut u32) {
        let Some(cursor) = cursor else { return };
        let (layout, saved) = (self.layout, self.saved);
        let saved = |register: Register| (saved >> register.0 & 1 == 1).then(|| Place::Near(layout.saved(register)));
        let scratch = Scratch { temporary, saved: &saved, fxsave: Place::Near(layout.fxsave()) };
        for &word in words {
            let to = Place::gs(Some(cursor), *offset);
            match word {
                Word::Source(source) => self.code.capture(source, to, &scratch),
                Word::Flags => {
                    self.code.store_number(to, 0);
                    for (byte, (_, condition)) in (*offset..).zip(LOGGED_FLAGS) {
                        self.code.store_condition(Place::gs(Some(cursor), byte), condition);
                    }
                }
                Word::Offset(operand) => {
                    self.code.address(temporary, 8, Place::Operand(operand));
                    self.code.store(to, 8, temporary);
                }
                Word::Stored(operand, bytes) => {
                    let from = self.code.reach(operand, temporary);
                    self.code.load(temporary, bytes, from);
                    self.code.store(to, 8, temporary);
                }
                Word::Mask { register, wide } => {
                    self.encode(match wide {
                        true => Instruction::with2(iced_x86::Code::VEX_Kmovq_r64_kr, iced(temporary), register),
                        false => Instruction::with2(
                            iced_x86::Code::VEX_Kmovw_r32_kr,
                            iced(temporary).full_register32(),
                            register,
                        ),
                    });
                    self.code.store(to, 8, temporary);
                }
                Word::Lane { register, nth: 0, .. } => {
                    let code = match register.size() {
                        16 => iced_x86::Code::EVEX_Vmovdqu64_xmmm128_k1z_xmm,
                        32 => iced_x86::Code::EVEX_Vmovdqu64_ymmm256_k1z_ymm,
                        _ => iced_x86::Code::EVEX_Vmovdqu64_zmmm512_k1z_zmm,
                    };
                    let to = MemoryOperand::with_base_displ_size_bcst_seg(
                        iced(cursor),
                        (*offset).into(),
                        8,
                        false,
                        iced_x86::Register::GS,
                    );
                    self.encode(Instruction::with2(code, to, register));
                }
                Word::Lane { .. } => {}
            }
            *offset += 8;
        }
    }

    fn encode(&mut self, instruction: Result<Instruction, iced_x86::IcedError>) {
        let mut encoder = Encoder::new(64);
        instruction.and_then(|it| encoder.encode(&it, 0)).expect("it differs from a decoded one only in its operands");
        self.code.raw(&encoder.take_buffer());
    }

    /// Only the last instruction of this changes what the program can see.
    fn action(&mut self, step: &Step, temporary: Register) {
        let mut instruction = step.instruction;
        match step.flow {
            Flow::Indirect(Target::Register(register)) => {
                self.code.store(Place::Near(self.layout.target()), 8, register)
            }
            Flow::Indirect(Target::Memory(operand)) => {
                let from = self.code.reach(operand, temporary);
                self.code.load(temporary, 8, from);
                self.code.store(Place::Near(self.layout.target()), 8, temporary);
            }
            _ => {}
        }
        match step.action {
            // The cache is too far from most libraries for a displacement.
            Action::Copy if instruction.is_ip_rel_memory_operand() => {
                self.code.set(temporary, instruction.ip_rel_memory_address());
                instruction.set_memory_base(iced(temporary));
                instruction.set_memory_displacement64(0);
                instruction.set_memory_displ_size(1);
                self.encode(Ok(instruction));
            }
            Action::Copy => self.code.raw(&step.bytes[..instruction.len()]),
            Action::Push => {
                self.code.set(temporary, instruction.next_ip());
                self.code.push(temporary);
            }
            Action::Add(register, amount) => self.code.add(register, 8, amount),
            Action::Nothing => {}
        }
    }

    fn exit(&mut self, run: &Run) -> Branches {
        let mut branches = Branches::new();
        let mut branch = |code: &mut Assembly, opcode: &[u8], to: Point| {
            code.raw(opcode);
            code.raw(&[0; 4]);
            branches.push((code.here(), to));
        };
        match run.exit {
            Exit::Jump(to) => branch(self.code, &[JMP], to),
            Exit::Branch { condition: Condition::CountIsZero { narrow }, taken, otherwise } => {
                self.code.raw(&[NARROW, JRCXZ, 5][usize::from(!narrow)..]);
                branch(self.code, &[JMP], otherwise);
                branch(self.code, &[JMP], taken);
            }
            Exit::Branch { condition, taken, otherwise } => {
                let opcode: &[u8] = match condition {
                    Condition::Flags(code) | Condition::Loop(Some(code)) => &[0x0f, 0x80 | code],
                    _ => &[JMP],
                };
                if matches!(condition, Condition::Loop(_)) {
                    self.code.raw(&[JRCXZ, opcode.len() as u8 + 4]);
                }
                branch(self.code, opcode, taken);
                branch(self.code, &[JMP], otherwise);
            }
            Exit::Indirect => self.dispatch(run.ends_in_own_code()),
            Exit::Native(address) => {
                // jmp [rip]
                self.code.raw(&[0xff, 0x25, 0, 0, 0, 0]);
                self.code.raw(&address.to_le_bytes());
            }
            Exit::Unsupported(_) => {}
        }
        for &(end, _) in &branches {
            let (at, trap) = ((end - self.code.start) as usize, self.code.here());
            self.code.bytes[at - 4..at].copy_from_slice(&distance(end, trap));
        }
        self.trap();
        branches
    }

    /// Jumps to the chain of comparisons that [`Layout::bucket`] names.
    fn dispatch(&mut self, from_own: bool) {
        let table = self.layout.lookup(from_own);
        self.code.store_number(Place::Near(self.layout.origin()), self.run);
        self.save([RAX, RCX], Phase::Dispatch);
        self.code.load(RAX, 8, Place::Near(self.layout.target()));
        self.code.address(RCX, 4, Place::Operand(Operand { index: Some((RAX, 2)), ..Operand::default() }));
        // movzx ecx, cx
        self.code.raw(&[0x0f, 0xb7, 0xc9]);
        let entry = |displacement| Place::Operand(Operand { index: Some((RCX, 0)), ..Operand::at(RAX, displacement) });
        self.code.address(RAX, 8, Place::Near(table));
        self.code.load(RCX, 4, entry(0));
        self.code.address(RAX, 8, entry((self.layout.code().start - table) as i32));
        // jmp rax
        self.code.raw(&[0xff, 0xe0]);
    }

    /// The trap at which every chain ends.
    pub fn miss(mut self) {
        self.saved = 1 << RAX.0 | 1 << RCX.0;
        self.stretch(Phase::Dispatch);
        self.trap();
    }

    /// A link of a chain: goes to `translation` if the branch's target is `target`, and else to `next`.
    pub fn comparison(mut self, target: u64, translation: u64, next: u64) {
        self.saved = 1 << RAX.0 | 1 << RCX.0;
        self.stretch(Phase::Dispatch);
        self.code.load(RCX, 8, Place::Near(self.layout.target()));
        self.code.set(RAX, target.wrapping_neg());
        self.code.add_rax_to_rcx();
        self.code.raw(&[JRCXZ, 5]);
        self.code.jump(next);
        self.restore(Phase::Dispatch);
        self.code.jump(translation);
    }
}
