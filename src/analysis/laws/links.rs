//! Laws 2 and 3 for a whole stack, at a cost for each event that does not grow with its depth.
//!
//! The stack beyond an activation's frame cannot change while that activation lives, except by a write, and the log
//! announces each write that may hit a frame's return address or saved registers. So the segment from an activation
//! to its caller's frame, its *link*, is walked when the activation begins and again only after such a write. An event
//! walks the newest frame, checks that it still leads to its link, and takes the links' word for the rest.

use super::{
    Law,
    chain::FRAME_RECORD_BYTES,
    results::Verdict,
    segment::{Context, End, Segment, Start},
    shortcut::{Position, Shortcut},
};
use crate::{
    binary::{
        cfi::CfaRule,
        register::{CALLEE_SAVED, RBP, Register},
    },
    run::{Activation, Frames, Kind, Origin, Packable, PackedVec},
    unwind::Registers,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

/// What is kept of an activation's entry.
#[derive(Clone, Copy, Default)]
pub(super) struct Link {
    /// The activation's.
    id: u64,
    /// The values of [`CALLEE_SAVED`], with a bit for each that is known.
    saved: [u64; 6],
    known: u8,
    /// The kernel's frame for a signal lies between the activation and its parent.
    pub has_signal: bool,
    /// Laws 2 and 3 for this link and all older ones, failures apart.
    verdicts: [Verdict; 2],
}

/// The links of one machine stack.
#[derive(Default)]
pub(super) struct Links {
    /// One for each activation, oldest first.
    links: PackedVec<Link>,
    /// For laws 2 and 3, the links that fail, by index. They are apart because a write can mend them.
    failures: [BTreeMap<usize, Verdict>; 2],
    /// The links that have been written since they were walked.
    written: BTreeSet<usize>,
}

impl Link {
    /// Each of [`CALLEE_SAVED`] that was known at the entry, with its value then.
    #[inline(always)]
    pub fn saved(&self) -> impl Iterator<Item = (Register, u64)> {
        let known = (0..CALLEE_SAVED.len()).filter(|index| self.known >> index & 1 == 1);
        known.map(|index| (CALLEE_SAVED[index], self.saved[index]))
    }

    #[inline(always)]
    fn save(&mut self, registers: &Registers) {
        for (index, register) in CALLEE_SAVED.into_iter().enumerate() {
            let value = registers.get(register);
            self.saved[index] = value.unwrap_or(0);
            self.known |= u8::from(value.is_some()) << index;
        }
    }

    /// The registers that `activation` will return with.
    fn caller(&self, activation: &Activation) -> Registers {
        let mut registers = activation.caller();
        self.saved().for_each(|(register, value)| registers.set(register, Some(value)));
        registers
    }
}

impl Packable for Link {
    type Fields = [u64; 10];

    fn to_fields(self) -> [u64; 10] {
        let ([a, b, c, d, e, f], [path, chain]) = (self.saved, self.verdicts.map(|verdict| u64::from(verdict.0)));
        let flags = u64::from(self.known) << 1 | u64::from(self.has_signal);
        [self.id, flags, path, chain, a, b, c, d, e, f]
    }

    fn from_fields([id, flags, path, chain, saved @ ..]: [u64; 10]) -> Self {
        let verdicts = [path, chain].map(|word| Verdict(word as u32));
        Self { id, saved, known: (flags >> 1) as u8, has_signal: flags & 1 == 1, verdicts }
    }
}

impl Links {
    /// The newest activation's, as of the last [`Links::test`].
    #[inline(always)]
    pub fn newest(&self) -> Option<&Link> {
        self.links.last()
    }

    /// Forgets the stack, whose last activation has ended.
    pub fn clear(&mut self) {
        self.links.truncate(0);
    }

    /// Notes a write to `range`, on the stack of `frames`.
    pub fn note_write(&mut self, frames: Frames<'_>, range: Range<u64>) {
        // The link of an activation covers the memory from its CFA up to its parent's. The root's has no end.
        let link_at = |address: u64| frames.partition_point(|activation| activation.cfa() > address);
        let oldest = link_at(range.end.saturating_sub(1)).max(1);
        let newest = link_at(range.start);
        self.written.extend(oldest..(newest + 1).min(self.links.len()));
    }

    /// Tests laws 2 and 3 on the event's whole stack.
    #[inline(always)]
    pub fn test(&mut self, context: &mut Context<'_>, shortcut: &mut Shortcut) -> [Verdict; 2] {
        let (frames, registers) = (context.event.stack.frames(), &context.machine.registers);
        self.follow(context, shortcut);
        // A library call is reported just before it has a frame, and a jump to untraced code ends just after.
        let has_no_frame = context.event.stack.top().is_some_and(|top| top.cfa() == registers.rsp());
        let path = if has_no_frame { frames.without_newest_frame() } else { frames };
        let position =
            Position { pc: registers.pc(), rsp: registers.rsp(), rbp: registers.get(RBP), start: Start::Running };
        let verdicts = match shortcut.walk(context, position, path) {
            Some(own) => or_worse(own, self.verdicts_of(path.len().checked_sub(1))),
            None => {
                let segment = context.walk(*registers, Start::Running, path);
                or_worse(verdicts(context, &segment), self.verdicts_of(segment.end.map(|end| end.index)))
            }
        };
        if self.written.is_empty() && !self.has_failures() {
            return verdicts;
        }
        or_worse(verdicts, self.review(context))
    }

    #[inline(always)]
    fn has_failures(&self) -> bool {
        self.failures.iter().any(|failures| !failures.is_empty())
    }

    #[inline(always)]
    fn verdicts_of(&self, index: Option<usize>) -> [Verdict; 2] {
        match (index, self.links.last()) {
            (Some(index), Some(newest)) if index + 1 == self.links.len() => newest.verdicts,
            (Some(index), _) => self.links.at(index).verdicts,
            (None, _) => [Verdict::UNTESTED; 2],
        }
    }

    /// Drops the links of the activations that have ended, and walks those of the new ones.
    #[inline(always)]
    fn follow(&mut self, context: &mut Context<'_>, shortcut: &mut Shortcut) {
        let frames = context.event.stack.frames();
        self.links.truncate(self.links.len().min(frames.len()));
        while let Some(newest) = self.links.last() {
            let path = frames.slice(..self.links.len());
            let id = path.last_unpacked().map_or_else(|| path.at(path.len() - 1).id, |activation| activation.id);
            if newest.id == id {
                break;
            }
            self.links.truncate(path.len() - 1);
        }
        let kept = self.links.len();
        if self.has_failures() {
            self.failures.iter_mut().for_each(|failures| drop(failures.split_off(&kept)));
        }
        if let Some(top) = context.event.stack.top().filter(|_| kept < frames.len()) {
            // Calls go unseen in a forked child, and where a recording of format 1 has no snapshot.
            for index in kept..frames.len() - 1 {
                self.push_unseen(context, shortcut, index);
            }
            self.push(context, shortcut, top, matches!(context.event.kind, Kind::Call));
        }
    }

    #[inline(never)]
    fn push_unseen(&mut self, context: &mut Context<'_>, shortcut: &mut Shortcut, index: usize) {
        let activation = context.event.stack.frames().at(index);
        self.push(context, shortcut, &activation, false);
    }

    /// Walks and adds the link of the next activation. If it `is_entering`, the machine has its registers.
    #[inline(always)]
    fn push(&mut self, context: &mut Context<'_>, shortcut: &mut Shortcut, activation: &Activation, is_entering: bool) {
        let index = self.links.len();
        let (pc, rsp, rbp) = (activation.return_address, activation.cfa(), Some(activation.rbp));
        let position = Position { pc, rsp, rbp, start: Start::Waiting };
        let older = self.verdicts_of(index.checked_sub(1));
        // After a tail call it has its parent's frame, and so its parent's link.
        let usual = if has_link(activation) {
            shortcut.walk(context, position, context.event.stack.frames().slice(..index))
        } else {
            Some([Verdict::UNTESTED; 2])
        };
        self.links.push(Link { id: activation.id, ..Link::default() });
        let Some(link) = self.links.last_mut() else { return };
        if is_entering {
            link.save(&context.machine.registers);
        }
        match usual {
            Some(own) => link.verdicts = or_worse(own, older),
            None => self.walk_unusual(context, activation),
        }
    }

    /// Completes the newest link, which is that of `activation`, without the shortcut.
    #[inline(never)]
    fn walk_unusual(&mut self, context: &mut Context<'_>, activation: &Activation) {
        let index = self.links.len() - 1;
        let (segment, own) = self.walk(context, activation, index);
        let harmless = own.map(|verdict| if verdict.is_failure() { Verdict::UNTESTED } else { verdict });
        let verdicts = or_worse(harmless, self.verdicts_of(segment.end.map(|end| end.index)));
        if let Some(link) = self.links.last_mut() {
            (link.verdicts, link.has_signal) = (verdicts, segment.has_signal);
        }
    }

    fn newest_failures(&self) -> [Option<usize>; 2] {
        self.failures.each_ref().map(|failures| failures.last_key_value().map(|(index, _)| *index))
    }

    /// Walks the written links again, and the newest failing ones, since the log does not announce a write that mends
    /// a slot. Gives the newest failure of each law.
    #[inline(never)]
    fn review(&mut self, context: &mut Context<'_>) -> [Verdict; 2] {
        for &index in std::mem::take(&mut self.written).range(..self.links.len()) {
            self.walk_again(context, index);
        }
        let mut reviewed = [None; 2];
        while reviewed != self.newest_failures() {
            reviewed = self.newest_failures();
            let [path, chain] = reviewed;
            for index in path.into_iter().chain(chain.filter(|_| chain != path)) {
                self.walk_again(context, index);
            }
        }
        self.failures.each_ref().map(|failures| failures.values().next_back().copied().unwrap_or_default())
    }

    /// Takes no shortcut, since that trusts the untraced frames that it has crossed before.
    fn walk_again(&mut self, context: &mut Context<'_>, index: usize) {
        let activation = context.event.stack.frames().at(index);
        if has_link(&activation) {
            self.walk(context, &activation, index);
        }
    }

    /// Walks the link of `activation`, which is at `index`, and records whether it fails.
    fn walk(&mut self, context: &mut Context<'_>, activation: &Activation, index: usize) -> (Segment, [Verdict; 2]) {
        let path = context.event.stack.frames().slice(..index);
        let segment = context.walk(self.links.at(index).caller(activation), Start::Waiting, path);
        let verdicts = verdicts(context, &segment);
        for (failures, verdict) in self.failures.iter_mut().zip(verdicts) {
            if verdict.is_failure() {
                failures.insert(index, verdict);
            } else {
                failures.remove(&index);
            }
        }
        (segment, verdicts)
    }
}

/// Whether an activation has a frame and a caller of its own.
#[inline(always)]
fn has_link(activation: &Activation) -> bool {
    activation.origin != Origin::TailCall && !activation.return_address.is_null()
}

#[inline(always)]
fn or_worse(these: [Verdict; 2], those: [Verdict; 2]) -> [Verdict; 2] {
    [these[0].or_worse(those[0]), these[1].or_worse(those[1])]
}

/// Laws 2 and 3 for `segment`, which must also give back the rbp that the next link was walked with.
fn verdicts(context: &mut Context<'_>, segment: &Segment) -> [Verdict; 2] {
    let own = [segment.path, segment.chain];
    let Some(end) = segment.end else { return own };
    let entry_rbp = context.event.stack.frames().at(end.index).rbp;
    let differs = |rbp: Option<u64>| rbp.is_some_and(|rbp| rbp != entry_rbp);
    if differs(end.cfi_rbp) || differs(end.chain_rbp) {
        return or_worse(own, lost_rbp(context, end));
    }
    own
}

/// Laws 2 and 3 where a walk leaves a frame with another rbp than the frame was entered with.
#[cold]
fn lost_rbp(context: &mut Context<'_>, end: End) -> [Verdict; 2] {
    let path = context.event.stack.frames().slice(..=end.index);
    let (activation, parent) = (path.at(end.index), path.without_newest_frame().last());
    let (name, entry_rbp) = (context.name(&activation), activation.rbp);
    let row = context.event.modules.locate(activation.call_site()).and_then(|(image, address)| image.row(address));
    let cfi_needs_rbp = parent.is_some() && row.is_some_and(|row| matches!(row.cfa, CfaRule::Offset(RBP, _)));
    let led_to_parent = parent.is_some_and(|parent| parent.cfa() == entry_rbp.wrapping_add(FRAME_RECORD_BYTES));
    // Code that switches stacks is free to change an rbp that leads nowhere.
    let chain_needs_rbp = cfi_needs_rbp || led_to_parent || context.is_damaged;

    let mut verdict = |law, is_needed: bool, rbp: Option<u64>, walk: &str| match rbp {
        Some(rbp) if is_needed && rbp != entry_rbp => {
            let evidence = || format!("{walk} leaves its frame with rbp {rbp:#x}, and its caller's was {entry_rbp:#x}");
            context.results.unexplained(law, name, evidence)
        }
        _ => Verdict::UNTESTED,
    };
    [
        verdict(Law::Path, cfi_needs_rbp, end.cfi_rbp, "unwinding"),
        verdict(Law::Chain, chain_needs_rbp, end.chain_rbp, "the chain of saved rbps"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::register::RBX;

    #[test]
    fn a_link_survives_packing_with_its_unknown_registers() {
        let mut registers = Registers::default();
        registers.set(RBX, Some(0));
        registers.set(RBP, Some(u64::MAX));
        let mut link =
            Link { id: 9, has_signal: true, verdicts: [Verdict::HOLDS, Verdict::UNTESTED], ..Link::default() };
        link.save(&registers);
        let unpacked = Link::from_fields(link.to_fields());
        assert_eq!(unpacked.saved().collect::<Vec<_>>(), [(RBX, 0), (RBP, u64::MAX)]);
        assert_eq!((unpacked.id, unpacked.has_signal, unpacked.verdicts), (9, true, link.verdicts));
    }
}
