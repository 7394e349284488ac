//! What an instruction has done, in one sentence.

use super::{
    draft::{Draft, Now, PART, hole},
    memory::Memory,
    registers::part_of,
};
use crate::{
    analysis::{
        label,
        steps::{Listed, Transfer},
    },
    binary::register::{RAX, RIP, RSP, Register},
    code::{FlowControl, Mnemonic},
    report::{
        timeline::{Id, UNKNOWN},
        words::listed,
    },
    unwind::Registers,
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// An instruction that a thread was about to run.
pub(super) struct Pending {
    /// Its function's listing, and its index in that.
    listed: (Rc<[Listed]>, usize),
    registers: Registers,
    transfer: Option<Transfer>,
}

/// The sentences of instructions that only set registers, which are most: by the instruction, and a bit for each register.
pub(super) type Said = FxHashMap<(*const Listed, u32), Id>;

/// The hole that shows a register.
fn value_in(register: Register) -> Option<String> {
    part_of(register).map(hole)
}

impl Pending {
    pub fn new(now: Now<'_>, listing: &Rc<[Listed]>, index: usize) -> Self {
        let machine = &now.scene.machine;
        Self {
            listed: (listing.clone(), index),
            registers: machine.registers,
            transfer: listing[index].transfer(machine),
        }
    }

    fn listed(&self) -> &Listed {
        &self.listed.0[self.listed.1]
    }

    pub fn about_to_run(&self, draft: &mut Draft) -> Id {
        draft.say(&format!("{} is about to run.", self.listed().text), &[])
    }

    /// What it did, unless other code has run since.
    pub fn deed(&self, draft: &mut Draft, now: Now<'_>, memory: &Memory, said: &mut Said) -> Option<Id> {
        let (Listed { text, instruction, .. }, before, after) =
            (self.listed(), &self.registers, &now.scene.machine.registers);
        let text = text.as_str();
        let went_on = after.pc() == before.pc() + instruction.len() as u64;
        let moved = after.rsp().wrapping_sub(before.rsp()) as i64;
        let rsp = || format!("rsp {} by {}", if moved < 0 { "fell" } else { "rose" }, moved.unsigned_abs());
        let moving = self.transfer.and_then(|transfer| transfer.word);
        let phrase = match (instruction.mnemonic(), instruction.flow_control()) {
            (Mnemonic::Call, _) if moved == -8 => format!("{text} pushed the return address {PART}, and {}.", rsp()),
            (Mnemonic::Call, _) if went_on && moved == 0 => {
                let phrase = format!("{text} ran at full speed and came back, with {} in rax.", value_in(RAX)?);
                return Some(draft.say(&phrase, &[]));
            }
            (Mnemonic::Ret, _) if moving == Some(after.pc().0) => {
                format!("ret popped the return address {PART}, and {}.", rsp())
            }
            (_, FlowControl::ConditionalBranch) => [text, if went_on { " did not jump." } else { " jumped." }].concat(),
            (_, FlowControl::UnconditionalBranch | FlowControl::IndirectBranch) if moved == 0 => {
                [text, " jumped."].concat()
            }
            _ if !went_on => return None,
            (Mnemonic::Push, _) => format!("{text} put {PART} on the stack, and {}.", rsp()),
            (Mnemonic::Pop, _) => format!("{text} took {PART} off the stack, and {}.", rsp()),
            (Mnemonic::Leave, _) => format!("leave dropped the frame and popped {PART} into rbp; {}.", rsp()),
            _ if moved != 0 => format!("{text} {} the frame: {}.", if moved < 0 { "grew" } else { "shrank" }, rsp()),
            (Mnemonic::Cmp | Mnemonic::Test, _) => [text, " compared its operands and set the flags."].concat(),
            _ => return Some(self.effect(draft, now, memory, said)),
        };
        let word =
            self.transfer.map(|_| draft.text(&moving.map_or("a word".to_owned(), |word| now.wording.word(word))));
        Some(draft.say(&phrase, word.filter(|_| phrase.contains(PART)).as_slice()))
    }

    fn effect(&self, draft: &mut Draft, now: Now<'_>, memory: &Memory, said: &mut Said) -> Id {
        let Listed { text, instruction, .. } = self.listed();
        let text = text.as_str();
        match (memory.last_stored(draft, now.scene.process), memory.last_store) {
            (Some([name, _, pointee]), _) if pointee > 0 => {
                return draft.say(&[text, " made ", PART, " point", PART, "."].concat(), &[name, pointee]);
            }
            (Some([name, value, _]), _) if value > UNKNOWN => {
                let whole = &draft.timeline.texts[value as usize];
                let value = if whole.len() > 32 { draft.text(&label::cut(whole.to_string())) } else { value };
                return draft.say(&[text, " set ", PART, " to ", PART, "."].concat(), &[name, value]);
            }
            (_, Some(address)) => {
                let address = draft.text(&now.wording.word(address));
                return draft.say(&[text, " wrote to memory at ", PART, "."].concat(), &[address]);
            }
            _ => {}
        }
        let (after, named) = (&now.scene.machine.registers, Register::from_operand(instruction.op0_register()));
        let is_set = |&r: &Register| {
            r != RSP && after.get(r).is_some() && (Some(r) == named || after.get(r) != self.registers.get(r))
        };
        let set = (0..RIP.0).map(Register).filter(is_set);
        let key = (std::ptr::from_ref(self.listed()), set.clone().map(|register| 1 << register.0).sum());
        *said.entry(key).or_insert_with(|| {
            let set: Vec<_> =
                set.filter_map(|register| Some(format!("{register} to {}", value_in(register)?))).collect();
            let effect = match named {
                _ if !set.is_empty() => format!("set {}", listed(set)),
                Some(vector) => format!("used {vector}"),
                None => "ran".to_owned(),
            };
            draft.say(&format!("{text} {effect}."), &[])
        })
    }
}
