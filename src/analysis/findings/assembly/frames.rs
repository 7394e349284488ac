//! The frames of watched code on one machine stack.
//!
//! They are not the replay's activations: a frame here lasts through tail jumps, and through whatever a mistake does to
//! rsp, until the `ret` that shows the mistake.

use super::{
    callee::Callee,
    shadow::{FrameId, Origin, Registers, Stored, Value},
};
use crate::{
    analysis::findings::At,
    binary::{
        RuntimeAddr,
        register::{CALLEE_SAVED, Register},
    },
};
use std::{ops::Range, rc::Rc};

/// A call that a frame has made.
#[derive(Clone)]
pub struct Call {
    pub at: At,
    pub rsp: u64,
    pub return_address: RuntimeAddr,
    pub callee: Rc<Callee>,
    /// The step at which it came back.
    pub returned: Option<u32>,
    /// The callee has got a frame of its own here.
    pub is_watched: bool,
    /// The caller has put a value in rdx that it has not used yet, and that is no argument. So it expects no result there.
    pub leaves_rdx_unread: bool,
}

pub struct Frame {
    pub id: FrameId,
    /// Its function's first instruction.
    pub entry: RuntimeAddr,
    /// rsp there.
    pub rsp: u64,
    /// The program's first function has none.
    pub return_address: Option<RuntimeAddr>,
    /// Control has come into its middle, as after a `longjmp` or a switch of stacks, so nothing is known of it.
    pub is_lost: bool,
    /// The frame before it has called it.
    pub has_watched_caller: bool,
    /// That caller has filled all the registers for arguments.
    pub is_given_r9: bool,
    /// A store over its return address has been reported.
    pub is_damaged: bool,
    /// Its latest call.
    pub call: Option<Call>,
    /// The instruction that took rsp above the return address, while it is there.
    pub raised_at: Option<At>,
    /// The first jump to another function that it made with rsp astray, and rsp then.
    pub jumped: Option<(At, u64, Rc<Callee>)>,
    /// A bit for each word above its return address that it has read.
    pub read_words: u64,
    /// The state of the watched code that a signal has interrupted for it.
    pub interrupted: Option<Box<(Registers, Option<Previous>)>>,
    /// Where its own entries start in the lists of [`Frames`].
    starts: [u32; 3],
}

/// What a frame has done with a callee-saved register.
pub struct Save {
    pub register: Register,
    /// The first copy of its entry value.
    pub saved_at: Option<At>,
    /// Where the latest copy in memory is, until the register is restored.
    pub slot: Option<u64>,
    /// A store over that.
    pub overwritten_at: Option<At>,
    /// The write that took its entry value away, unless it has come back.
    pub changed_at: Option<At>,
    pub was_restored: bool,
    /// Its last write since then.
    pub last_write: Option<(At, Source)>,
    /// Its entry value has gone where it cannot be followed, or its loss has been reported.
    pub is_excused: bool,
    /// Its value during the frame's call.
    pub during_call: Value,
}

impl Save {
    /// The write that has destroyed the register's entry value, if there is no copy of that.
    pub fn unsaved_write(&self) -> Option<At> {
        self.changed_at.filter(|_| self.saved_at.is_none() && !self.is_excused)
    }
}

/// Where a register's new value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Pop,
    Frame,
    Other,
}

/// How far one instruction has moved a frame's rsp, in all.
pub struct Move {
    pub at: At,
    pub bytes: i64,
    pub kind: MoveKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoveKind {
    PushOrPop,
    Arithmetic,
    /// It sets rsp from another register.
    Reset,
}

/// The hull of what one instruction has stored below a frame's rsp.
pub struct RedZoneStore {
    pub at: At,
    pub range: Range<u64>,
}

/// The last watched instruction, if control has stayed in watched code.
#[derive(Clone, Copy)]
pub struct Previous {
    pub at: At,
    pub rsp: u64,
    pub kind: MoveKind,
    /// What can run next.
    pub successors: [RuntimeAddr; 2],
}

#[derive(Default)]
pub struct Frames {
    pub all: Vec<Frame>,
    pub registers: Registers,
    pub stored: Stored,
    pub previous: Option<Previous>,
    saves: Vec<Save>,
    moves: Vec<Move>,
    red_zone: Vec<RedZoneStore>,
}

impl Frames {
    /// There is one while an instruction is being checked.
    pub fn top(&self) -> &Frame {
        self.all.last().expect("each instruction is given a frame")
    }

    pub fn top_mut(&mut self) -> &mut Frame {
        self.all.last_mut().expect("each instruction is given a frame")
    }

    /// The index of a frame that is live and not lost.
    pub fn index_of(&self, id: FrameId) -> Option<usize> {
        let newest = self.all.len().checked_sub(1).filter(|&newest| self.all[newest].id == id);
        let index = newest.or_else(|| self.all.binary_search_by_key(&id, |frame| frame.id).ok())?;
        (!self.all[index].is_lost).then_some(index)
    }

    /// Starts a frame. Without a return address, its registers are nobody's.
    pub fn push(
        &mut self,
        id: FrameId,
        entry: RuntimeAddr,
        rsp: u64,
        return_address: Option<RuntimeAddr>,
    ) -> &mut Frame {
        for register in CALLEE_SAVED {
            self.registers[register] =
                return_address.map_or_else(Value::default, |_| Value::from(Origin::Entry(id, register)));
        }
        self.all.push(Frame {
            id,
            entry,
            rsp,
            return_address,
            is_lost: false,
            has_watched_caller: false,
            is_given_r9: false,
            is_damaged: false,
            call: None,
            raised_at: None,
            jumped: None,
            read_words: 0,
            interrupted: None,
            starts: [self.saves.len(), self.moves.len(), self.red_zone.len()].map(|length| length as u32),
        });
        self.top_mut()
    }

    pub fn pop(&mut self) -> Option<Frame> {
        let frame = self.all.pop()?;
        let [saves, moves, red_zone] = frame.starts.map(|start| start as usize);
        self.saves.truncate(saves);
        self.moves.truncate(moves);
        self.red_zone.truncate(red_zone);
        Some(frame)
    }

    /// Drops the frames that lie below `rsp`. The program's first function may have popped its arguments.
    pub fn pop_below(&mut self, rsp: u64) {
        while self.all.last().is_some_and(|top| top.rsp < rsp && (top.return_address.is_some() || top.is_lost)) {
            self.pop();
        }
    }

    /// What the frame at `index` has done with callee-saved registers.
    pub fn saves_of(&mut self, index: usize) -> &mut [Save] {
        let end = self.all.get(index + 1).map_or(self.saves.len(), |next| next.starts[0] as usize);
        &mut self.saves[self.all[index].starts[0] as usize..end]
    }

    /// The same for the newest frame.
    pub fn saves(&self) -> &[Save] {
        &self.saves[self.top().starts[0] as usize..]
    }

    pub fn save(&mut self, register: Register) -> &mut Save {
        let start = self.top().starts[0] as usize;
        let index = self.saves[start..].iter().position(|save| save.register == register).map(|index| start + index);
        let index = index.unwrap_or_else(|| {
            self.saves.push(Save {
                register,
                saved_at: None,
                slot: None,
                overwritten_at: None,
                changed_at: None,
                was_restored: false,
                last_write: None,
                is_excused: false,
                during_call: Value::default(),
            });
            self.saves.len() - 1
        });
        &mut self.saves[index]
    }

    /// Keeps the newest frame's callee-saved registers, as it makes a call.
    pub fn keep_registers(&mut self) {
        let start = self.top().starts[0] as usize;
        self.saves[start..].iter_mut().for_each(|save| save.during_call = self.registers[save.register]);
    }

    /// Gives them back, whatever the callee has done. That is the callee's mistake.
    pub fn restore_registers(&mut self) {
        let Frame { id, return_address, is_lost, starts, .. } = *self.top();
        for register in CALLEE_SAVED {
            let is_owed = return_address.is_some() && !is_lost;
            self.registers[register] = Value::from(if is_owed { Origin::Entry(id, register) } else { Origin::Unknown });
        }
        self.saves[starts[0] as usize..].iter().for_each(|save| self.registers[save.register] = save.during_call);
    }

    /// The instructions that have moved the newest frame's rsp, in the order in which they first did.
    pub fn moves(&self) -> &[Move] {
        &self.moves[self.top().starts[1] as usize..]
    }

    /// Notes that the `previous` instruction has left the newest frame's rsp at `rsp`.
    pub fn note_move(&mut self, previous: &Previous, rsp: u64) {
        let (Previous { at, kind, .. }, bytes) = (*previous, rsp.wrapping_sub(previous.rsp) as i64);
        let top = self.top_mut();
        top.raised_at = (rsp > top.rsp).then(|| top.raised_at.unwrap_or(at));
        let start = top.starts[1] as usize;
        match self.moves[start..].iter_mut().rfind(|known| known.at.pc == at.pc) {
            Some(known) => known.bytes = known.bytes.wrapping_add(bytes),
            None => self.moves.push(Move { at, bytes, kind }),
        }
    }

    pub fn red_zone(&self) -> &[RedZoneStore] {
        &self.red_zone[self.top().starts[2] as usize..]
    }

    pub fn note_red_zone_store(&mut self, at: At, range: Range<u64>) {
        let start = self.top().starts[2] as usize;
        match self.red_zone[start..].iter_mut().rfind(|known| known.at.pc == at.pc) {
            Some(known) => known.range = known.range.start.min(range.start)..known.range.end.max(range.end),
            None => self.red_zone.push(RedZoneStore { at, range }),
        }
    }
}
