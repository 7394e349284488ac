//! Walks the usual segment without evaluating CFI again, and in time that does not grow with its length.
//!
//! Most rows of CFI only say that the CFA is rsp or rbp plus a constant, and where rbp is saved. Such a row is reduced
//! to a small rule once. At anything else, and at any sign of a broken law, the shortcut gives up and
//! [`Context::walk`] decides.

use super::{
    chain::{self, CfiFrame, Chained, Unlinked},
    results::Verdict,
    segment::{self, Context, Start},
};
use crate::{
    binary::{
        Modules, RuntimeAddr,
        cfi::{CfaRule, Row, Rule},
        register::{RBP, RIP, RSP},
    },
    run::{Activation, Frames, Machine, RoutineId},
    unwind::{Memory, Registers},
};
use rustc_hash::FxHashMap;

/// The registers that a simple rule needs.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub pc: RuntimeAddr,
    pub rsp: u64,
    pub rbp: Option<u64>,
    pub start: Start,
}

/// A row of CFI, reduced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum UnwindRule {
    /// The CFA is rbp or else rsp, plus `cfa_offset`. The return address is just below it.
    Simple {
        is_from_rbp: bool,
        cfa_offset: i64,
        rbp_offset: Option<i64>,
    },
    /// The frame has no caller.
    Outermost,
    Complex,
}

/// What holds for every frame at one instruction.
#[derive(Clone, Copy, PartialEq)]
struct Site {
    routine: Option<RoutineId>,
    rule: UnwindRule,
    /// See [`Unlinked::depth`].
    unlinked: Option<u64>,
    /// The verdict of law 3 if the chain misses the frame.
    if_missed: Verdict,
}

/// All that the walk of a running frame depends on, but for memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct WalkInputs {
    activation: u64,
    rsp: u64,
    rbp: Option<u64>,
    site: Site,
}

/// A frame that a simple rule has unwound.
struct Unwound {
    frame: CfiFrame,
    chain: Verdict,
    chain_rbp: Option<u64>,
}

/// The result of crossing untraced frames.
#[derive(Clone, Copy)]
struct Crossing {
    /// Law 3 for those frames.
    chain: Verdict,
    /// The frame after them, unless they end with the outermost.
    next: Option<Position>,
}

#[derive(Default)]
pub(super) struct Shortcut {
    /// The files that `sites` describes.
    modules: Modules,
    /// By an address inside the instruction.
    sites: FxHashMap<RuntimeAddr, Site>,
    unlinked: Unlinked,
    /// By the CFA of an untraced frame: the step at which its return address was pushed, and what lies beyond it.
    /// While that word has not been written again the frame is the same one, and so are its callers.
    crossings: FxHashMap<u64, (u32, Crossing)>,
    /// The frames of the crossing under way, by their CFAs, each with its verdict of law 3.
    crossed: Vec<(u64, Verdict)>,
}

impl UnwindRule {
    fn of(row: &Row) -> Self {
        let rule_of = |wanted| row.rules.iter().find(|(register, _)| *register == wanted).map(|(_, rule)| rule);
        let rbp_offset = match rule_of(RBP) {
            None => None,
            Some(Rule::At(offset)) => Some(*offset),
            Some(_) => return Self::Complex,
        };
        match (&row.cfa, rule_of(RIP)) {
            _ if row.signal || rule_of(RSP).is_some() => Self::Complex,
            (_, None | Some(Rule::Undefined)) => Self::Outermost,
            (&CfaRule::Offset(base @ (RSP | RBP), cfa_offset), Some(Rule::At(-8))) => {
                Self::Simple { is_from_rbp: base == RBP, cfa_offset, rbp_offset }
            }
            _ => Self::Complex,
        }
    }
}

impl Site {
    #[cold]
    fn at(context: &mut Context<'_>, unlinked: &mut Unlinked, inside: RuntimeAddr, start: Start) -> Self {
        let (program, modules) = (context.event.program, context.event.modules);
        let rule = || {
            let (image, address) = modules.locate(inside).filter(|(image, address)| image.is_code(*address))?;
            // A program without libc starts in a function whose CFI promises a return address that is not there.
            let is_entry = modules.function_at(inside).is_some_and(|function| function.entry == image.entry);
            image.row(address).filter(|_| !is_entry).map(|row| UnwindRule::of(&row))
        };
        let name = modules.name_at(inside).or_else(|| modules.at(inside).map(|module| module.name()));
        Self {
            routine: program.routine_at(modules, inside),
            rule: rule().unwrap_or(UnwindRule::Complex),
            unlinked: (start == Start::Running).then(|| unlinked.depth(modules, inside)).flatten(),
            if_missed: segment::no_frame_pointer(context.results, &name.unwrap_or_default()),
        }
    }

    #[inline(always)]
    fn unwind(&self, machine: &Machine, Position { rsp, rbp, .. }: Position) -> Option<Unwound> {
        let UnwindRule::Simple { is_from_rbp, cfa_offset, rbp_offset } = self.rule else { return None };
        let base = if is_from_rbp { rbp? } else { rsp };
        let cfa = base.checked_add_signed(cfa_offset).filter(|&cfa| cfa > rsp)?;
        let return_address = RuntimeAddr(machine.word(cfa.wrapping_sub(8))?);
        let rbp_slot = rbp_offset.map(|offset| cfa.wrapping_add_signed(offset));
        let caller_rbp = rbp_slot.map_or(rbp, |slot| machine.word(slot));
        let frame = CfiFrame { rsp, rbp, cfa, return_address, rbp_slot, caller_rbp };
        match chain::compare(machine, &frame, self.unlinked) {
            Chained::Found { next_rbp } => Some(Unwound { frame, chain: Verdict::HOLDS, chain_rbp: next_rbp }),
            Chained::NoFramePointer => Some(Unwound { frame, chain: self.if_missed, chain_rbp: None }),
            Chained::Missed { .. } | Chained::Unknown => None,
        }
    }

    /// Laws 2 and 3 for the frame at `position`, if it is that of the newest activation of `path`, and intact.
    #[inline(always)]
    fn check(&self, context: &mut Context<'_>, position: Position, path: Frames<'_>) -> Option<[Verdict; 2]> {
        let top = path.last_unpacked()?;
        let Unwound { frame, chain, chain_rbp } = self.unwind(context.machine, position)?;
        let is_its_code = self.routine == Some(top.routine) || context.event.program.has_left(top);
        let is_its_frame = frame.cfa == top.cfa() && frame.return_address == top.return_address;
        let keeps_rbp = frame.caller_rbp == Some(top.rbp) && chain_rbp.is_none_or(|rbp| rbp == top.rbp);
        if !(is_its_code && is_its_frame && keeps_rbp) {
            return None;
        }
        Some([context.path_verdict(path, top), chain])
    }
}

impl Shortcut {
    /// Forgets the sites if the loaded files have changed.
    #[inline(always)]
    pub fn use_modules(&mut self, modules: &Modules) {
        let address = |list: &Modules| list.iter().next().map(std::ptr::from_ref);
        if address(&self.modules) != address(modules) {
            self.modules = modules.clone();
            (self.sites, self.unlinked) = Default::default();
        }
    }

    #[inline(always)]
    fn site(&mut self, context: &mut Context<'_>, Position { pc, start, .. }: Position) -> &Site {
        let inside = if start == Start::Waiting { pc.call_site() } else { pc };
        self.sites.entry(inside).or_insert_with(|| Site::at(context, &mut self.unlinked, inside, start))
    }

    /// Those of the `top` activation, if its instruction has been walked from before and has a simple rule.
    #[inline(always)]
    pub fn inputs(&self, top: &Activation, registers: &Registers) -> Option<WalkInputs> {
        let site = *self.sites.get(&registers.pc())?;
        let is_usual = site.routine == Some(top.routine) && matches!(site.rule, UnwindRule::Simple { .. });
        is_usual.then_some(WalkInputs { activation: top.id, rsp: registers.rsp(), rbp: registers.get(RBP), site })
    }

    /// The verdicts of laws 2 and 3 on a usual segment: one that ends with the frame of the newest activation of
    /// `path` and gives back the rbp that this was entered with, or ends with the outermost frame if there is none.
    #[inline(always)]
    pub fn walk(&mut self, context: &mut Context<'_>, position: Position, path: Frames<'_>) -> Option<[Verdict; 2]> {
        let site = self.site(context, position);
        if site.routine.is_some() {
            return site.check(context, position, path);
        }
        self.walk_untraced(context, position, path)
    }

    #[inline(never)]
    fn walk_untraced(
        &mut self,
        context: &mut Context<'_>,
        position: Position,
        path: Frames<'_>,
    ) -> Option<[Verdict; 2]> {
        let crossing = self.cross_untraced(context, position, path.last_unpacked().map(Activation::cfa))?;
        let Some(next) = crossing.next else { return path.is_empty().then_some([Verdict::UNTESTED; 2]) };
        let [path_verdict, chain] = self.site(context, next).check(context, next, path)?;
        Some([path_verdict, crossing.chain.or_worse(chain)])
    }

    /// Unwinds until a frame is traced code's, or is the activation's at `end_cfa`.
    fn cross_untraced(
        &mut self,
        context: &mut Context<'_>,
        mut position: Position,
        end_cfa: Option<u64>,
    ) -> Option<Crossing> {
        let machine = context.machine;
        // A snapshot does not tell when a word was pushed, and 0 is no step.
        let pushed_at = |cfa: u64| if machine.is_logged { machine.written_at(cfa.saturating_sub(8)..cfa) } else { 0 };
        let ending_at = |next| Crossing { chain: Verdict::UNTESTED, next };
        self.crossed.clear();
        let mut crossing = loop {
            let site = self.site(context, position);
            if site.routine.is_some() {
                break ending_at(Some(position));
            } else if site.rule == UnwindRule::Outermost {
                break ending_at(None);
            }
            let Unwound { frame, chain, .. } = site.unwind(machine, position)?;
            if Some(frame.cfa) == end_cfa {
                break ending_at(Some(position));
            }
            if let Some(&(step, beyond)) = self.crossings.get(&frame.cfa)
                && step == pushed_at(frame.cfa)
            {
                break Crossing { chain: chain.or_worse(beyond.chain), ..beyond };
            }
            self.crossed.push((frame.cfa, chain));
            position =
                Position { pc: frame.return_address, rsp: frame.cfa, rbp: frame.caller_rbp, start: Start::Waiting };
        };
        for &(cfa, chain) in self.crossed.iter().rev() {
            if let step @ 1.. = pushed_at(cfa) {
                self.crossings.insert(cfa, (step, crossing));
            }
            crossing.chain = chain.or_worse(crossing.chain);
        }
        Some(crossing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::register::{RBX, Register};

    fn rule(base: Register, offset: i64, rules: &[(Register, Rule)]) -> UnwindRule {
        UnwindRule::of(&Row { cfa: CfaRule::Offset(base, offset), rules: rules.to_vec(), signal: false })
    }

    #[test]
    fn rows_are_reduced_only_where_rsp_and_rbp_are_enough() {
        let returns = (RIP, Rule::At(-8));
        assert_eq!(
            rule(RBP, 16, &[returns.clone(), (RBP, Rule::At(-16)), (RBX, Rule::At(-24))]),
            UnwindRule::Simple { is_from_rbp: true, cfa_offset: 16, rbp_offset: Some(-16) }
        );
        assert_eq!(rule(RSP, 8, &[(RIP, Rule::Undefined)]), UnwindRule::Outermost);
        assert_eq!(rule(RBX, 32, std::slice::from_ref(&returns)), UnwindRule::Complex);
        assert_eq!(rule(RSP, 8, &[returns, (RBP, Rule::In(RBX))]), UnwindRule::Complex);
        assert_eq!(rule(RSP, 0, &[(RIP, Rule::In(RBX))]), UnwindRule::Complex);
    }
}
