//! Whether a variable in memory has been assigned.
//!
//! The write log tells for each byte: it has been if this activation has written it for this variable. A snapshot
//! tells only what has changed, and what the function's code must or cannot have written. The rest is then not known.

use super::{
    State,
    context::{self, Context},
    locals::{Stores, in_memory},
};
use crate::{
    binary::{
        Count, FileAddr, Kind, Location, Type, Variable,
        register::{RBP, RSP},
    },
    code::{Code, Effects, Mnemonic},
    run::{Stamp, StoreKind, Writer, overlap},
    unwind::{Frame, Located, Scope},
};
use std::ops::Range;

/// What is known of one byte, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Byte {
    Unwritten,
    Doubtful,
    Written,
}

/// One frame, while its variables are judged.
pub(super) struct FrameLocals<'a> {
    pub context: &'a Context<'a>,
    pub frame: &'a Frame,
    pub scope: &'a Scope<'a>,
    pub code: &'a Code,
    /// The step at which the frame was complete, if its call was seen.
    pub built_at: Option<u32>,
    /// The locals that have some of their bytes in common with another variable.
    pub sharers: Vec<(Range<u64>, &'a Variable)>,
}

/// The [`FrameLocals::sharers`] among `all`.
pub(super) fn sharers<'a>(all: &[Located<'a>]) -> Vec<(Range<u64>, &'a Variable)> {
    let mut placed: Vec<_> = all.iter().filter_map(|located| Some((in_memory(located)?, located.variable))).collect();
    placed.sort_by_key(|(range, _)| range.start);
    let (mut sharers, mut reached) = (Vec::new(), 0);
    for (index, (range, variable)) in placed.iter().enumerate() {
        let is_shared = range.start < reached || placed.get(index + 1).is_some_and(|(next, _)| next.start < range.end);
        sharers.extend((is_shared && !variable.parameter).then(|| (range.clone(), *variable)));
        reached = reached.max(range.end);
    }
    sharers
}

impl FrameLocals<'_> {
    /// The other locals that the compiler has given some of the same bytes.
    pub fn tenants(&self, located: &Located<'_>) -> impl Iterator<Item = &Variable> {
        let ours = in_memory(located).unwrap_or_default();
        let overlapping = self.sharers.iter().filter(move |(range, _)| overlap(range, &ours));
        overlapping.map(|(_, other)| *other).filter(|&other| !std::ptr::eq(other, located.variable))
    }

    /// The state of a variable at `range`, and whether its doubtful bytes are worth reading. Forgets those of its
    /// first `bytes` that are not proved assigned.
    pub fn judge(&self, located: &Located<'_>, range: &Range<u64>, bytes: &mut [Option<u8>]) -> (State, bool) {
        let others: Vec<_> = self.tenants(located).collect();
        let is_shared = !others.is_empty();
        let read = range.start..range.start + bytes.len() as u64;
        let known = match self.built_at.filter(|_| self.context.machine.is_logged) {
            Some(built_at) => self.by_log(located.variable, read, built_at, &others),
            None => self.by_snapshot(located, read, is_shared),
        };
        let mut parts = Vec::new();
        // A snapshot cannot show that a byte of a string has been set to what it was.
        let splits_strings = self.context.machine.is_logged;
        scalars(&located.ty, 0, bytes, splits_strings, &mut parts);
        let (mut least, mut most) = (Byte::Written, Byte::Unwritten);
        for part in parts {
            let state = known[part.clone()].iter().copied().max().unwrap_or(Byte::Written);
            // A part that is wider than any scalar is a library's value, which may be half built.
            let is_composite = part.len() > 16 || matches!(located.ty.kind, Kind::Library(_) | Kind::Variants(_));
            for at in part {
                let has_own_state = is_composite && splits_strings;
                bytes[at].take_if(|_| if has_own_state { known[at] } else { state } != Byte::Written);
            }
            (least, most) = (least.min(state), most.max(state));
        }
        // A stopped process proves little assigned, so shared bytes are read if no other tenant is in scope.
        let is_sole_tenant =
            self.context.machine.off_stack.is_some() && others.iter().all(|it| !it.in_scope(self.scope.address));
        let is_doubtful = known.contains(&Byte::Doubtful) && (!is_shared || is_sole_tenant);
        match (least, most, self.rest_of(&located.ty, range, bytes.len() as u64)) {
            (Byte::Written, _, None | Some(State::Assigned)) => (State::Assigned, false),
            (_, Byte::Unwritten, None | Some(State::NotYet)) => (State::NotYet, false),
            (_, Byte::Doubtful, _) => (State::Maybe, is_doubtful),
            _ => (State::Partly, is_doubtful),
        }
    }

    /// The state of the part of a large array that is not read, from `offset` on, if the log tells.
    fn rest_of(&self, ty: &Type, range: &Range<u64>, offset: u64) -> Option<State> {
        let Kind::Array { element, .. } = &ty.kind else { return None };
        let (machine, size) = (self.context.machine, element.size.max(1));
        let rest = Some(range.start + offset.next_multiple_of(size)..range.end)
            .filter(|rest| !rest.is_empty() && !ty.is_text())?;
        let built_at = self.built_at.filter(|_| machine.is_logged)?;
        let is_written = |start: u64| machine.written_at(start..start + size) > built_at;
        Some(match machine.written_between(rest.clone()) {
            (_, last) if last <= built_at => State::NotYet,
            // Only padding may be left.
            (first, _) if first > built_at || rest.step_by(size as usize).all(is_written) => State::Assigned,
            _ => State::Partly,
        })
    }

    fn by_log(&self, variable: &Variable, range: Range<u64>, built_at: u32, others: &[&Variable]) -> Vec<Byte> {
        let mut last: Option<(Stamp, Byte)> = None;
        let judge = |stamp: Stamp| {
            let known = last.filter(|(earlier, _)| *earlier == stamp).map(|(_, byte)| byte);
            last.insert((stamp, known.unwrap_or_else(|| self.meaning_of(stamp, variable, built_at, others)))).1
        };
        self.context.machine.writes(range).map(judge).collect()
    }

    /// What the last write of a byte of `variable` says of it. The `others` have some of the same bytes.
    fn meaning_of(&self, stamp: Stamp, variable: &Variable, built_at: u32, others: &[&Variable]) -> Byte {
        let (Scope { module, image, function, body, address, .. }, writer) = (self.scope, stamp.writer());
        let own_instruction =
            self.context.program.address_of(writer).map(|at| module.to_file(at)).filter(|&at| function.contains(at));
        let prologue = function.entry..self.code.prologue().end;
        let is_push = stamp.kind() == Some(StoreKind::Push);
        if stamp.step <= built_at || prologue.contains(address) {
            // The prologue has run for this activation too, so a write of its own is this one's.
            let is_stored =
                matches!(writer, Writer::Instruction(_)) && own_instruction.is_some_and(|at| prologue.contains(&at));
            let is_current = stamp.step > built_at || !prologue.contains(address);
            return if is_stored && is_current && !is_push { Byte::Written } else { Byte::Unwritten };
        }
        // An optimiser lends a variable's bytes to temporaries until it is first used.
        let is_lent =
            function.optimised && matches!(variable.location, Location::Fixed(_)) && variable.inlined.is_none();
        let precedes_declaration = |at| {
            let lines =
                image.line_at(at).zip(variable.declared.as_ref()).filter(|_| body.inlined_at(at).next().is_none());
            lines.is_some_and(|(line, declared)| line.file == declared.file && line.number < declared.number)
        };
        // A write belongs to the innermost of the tenants that are in scope.
        let is_rival = |other: &Variable, at| other.in_scope(at) && scope_bytes(other) < scope_bytes(variable);
        let is_shared = !others.is_empty();
        match own_instruction {
            _ if is_push => Byte::Doubtful,
            Some(at) if self.has_left_block(variable, at) => Byte::Unwritten,
            Some(at) if is_shared && !variable.in_scope(at) && !function.optimised => Byte::Unwritten,
            Some(at) if is_shared && !variable.in_scope(at) => Byte::Doubtful,
            Some(at) if others.iter().any(|other| is_rival(other, at)) => Byte::Doubtful,
            // A callee has written it, for one of its tenants.
            None if is_shared => Byte::Doubtful,
            writer if is_lent && precedes_declaration(writer.unwrap_or(*address)) => Byte::Doubtful,
            _ => Byte::Written,
        }
    }

    /// Whether `variable` is a new one since its store at `stored_at`, because its block has been entered again.
    fn has_left_block(&self, variable: &Variable, stored_at: FileAddr) -> bool {
        let Scope { function, address, .. } = self.scope;
        !function.optimised
            && stored_at >= *address
            && variable.in_scope(stored_at)
            && self.context.layouter.leaves_block(self.code, variable, [stored_at, *address])
            && !self.returns_twice()
    }

    /// Whether control can come back to a call that has returned, as no branch shows.
    fn returns_twice(&self) -> bool {
        let mut callees = self.code.branches().filter_map(|(_, branch)| self.scope.image.callee_name(branch));
        callees.any(|name| name.contains("setjmp") || name.contains("context"))
    }

    fn by_snapshot(&self, located: &Located<'_>, range: Range<u64>, is_shared: bool) -> Vec<Byte> {
        let machine = self.context.machine;
        // What a callee or another tenant has left in the same bytes proves nothing.
        let is_inherited = is_shared || located.variable.ty.size == 0;
        // The first snapshot since the call need not be of the call: after the write log, it is of the run's end.
        let is_at_start = (self.scope.function.entry..=self.code.prologue().end).contains(&self.scope.address);
        let is_just_built = is_at_start && self.built_at.is_some_and(|step| step >= machine.step);
        let stores = Stores::new(self.code, self.frame, self.scope.address);
        let is_unreached = || {
            let is_aggregate = matches!(located.ty.kind, Kind::Array { .. } | Kind::Record { .. });
            let offsets = stores.as_ref().filter(|_| !is_inherited).map(|stores| stores.offsets(&range));
            offsets.is_some_and(|offsets| !self.may_have_reached(offsets, is_aggregate))
        };
        let is_untouched = context::reach(self.frame).contains(&range.start) && (is_just_built || is_unreached());
        let stored = stores.iter().flat_map(|stores| stores.certain(&range)).collect::<Vec<_>>();
        let judge = |(address, stamp): (u64, Stamp)| {
            let has_changed = self.built_at.is_some_and(|step| stamp.step > step);
            match has_changed || stored.iter().any(|part| part.contains(&address)) {
                true if !is_inherited => Byte::Written,
                false if is_untouched => Byte::Unwritten,
                _ => Byte::Doubtful,
            }
        };
        range.clone().zip(machine.writes(range.clone())).map(judge).collect()
    }

    /// Whether the function may have stored to these `offsets` of its frame by now, or have taken their address.
    fn may_have_reached(&self, offsets: Range<i64>, is_aggregate: bool) -> bool {
        let (Scope { function, address, .. }, code) = (self.scope, self.code);
        let Some(here) = code.index_around(*address).filter(|_| !function.optimised && !self.returns_twice()) else {
            return true;
        };
        let may_name = |&index: &usize| {
            let instruction = &code.instructions[index];
            let length = instruction.memory_size().size().max(1) as i64;
            match code.frame_operand(index) {
                // Compilers work out an element's address from any part of the frame.
                Some(_) if is_aggregate && instruction.mnemonic() == Mnemonic::Lea => true,
                Some(start) => start < offsets.end && offsets.start < start.saturating_add(length),
                None => {
                    let reads = Effects::of(instruction).reads;
                    is_aggregate && (reads.contains(RBP) || reads.contains(RSP)) && !instruction.is_stack_instruction()
                }
            }
        };
        let leads_here = |start: usize| {
            let mut is_found = false;
            code.walk(start, |index| {
                is_found |= index == here;
                !is_found
            });
            is_found
        };
        let body = code.body_start()..code.instructions.len();
        body.filter(may_name).filter_map(|index| code.next_index(index)).any(leads_here)
    }
}

fn scope_bytes(variable: &Variable) -> u64 {
    variable.scope.iter().map(|range| range.end.0 - range.start.0).reduce(u64::saturating_add).unwrap_or(u64::MAX)
}

/// The parts of a value that are each assigned as one, as far as `bytes` goes. A string ends with its NUL.
fn scalars(ty: &Type, start: usize, bytes: &[Option<u8>], splits_strings: bool, into: &mut Vec<Range<usize>>) {
    let end = start.saturating_add(ty.size as usize).min(bytes.len());
    match &ty.kind {
        _ if start >= end => {}
        _ if ty.is_text() => {
            let nul = bytes[start..end].iter().position(|byte| *byte == Some(0));
            let string = start..nul.map_or(end, |nul| start + nul + 1);
            if splits_strings { into.extend(string.map(|at| at..at + 1)) } else { into.push(string) }
        }
        Kind::Array { element, count: Count::Fixed(_), .. } if element.size > 0 => {
            (start..end)
                .step_by(element.size as usize)
                .for_each(|at| scalars(element, at, bytes, splits_strings, into));
        }
        // Any one member of a union will do.
        Kind::Record { members, .. } if members.len() == 1 || members.iter().any(|member| member.bit_offset > 0) => {
            for member in members {
                let at = start.saturating_add((member.bit_offset / 8) as usize);
                match member.bits {
                    Some(bits) if at < end => {
                        into.push(at..at.saturating_add((member.bit_offset % 8 + bits).div_ceil(8) as usize).min(end));
                    }
                    _ => scalars(&member.ty, at, bytes, splits_strings, into),
                }
            }
        }
        Kind::Record { members, .. } if members.is_empty() => {}
        Kind::X87 => into.push(start..end.min(start + 10)),
        _ => into.push(start..end),
    }
}
