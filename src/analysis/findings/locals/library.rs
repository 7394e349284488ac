//! Checks the pointers that traced code hands to a library: before the call, and by what was written when it is over.

use super::{Found, LocalMistake, Misuse, Object, Objects, is_unset, report};
use crate::{
    analysis::findings::{At, Findings},
    binary::{
        Language, Modules, RuntimeAddr,
        register::{ARGUMENTS, RDI, VECTOR_ARGUMENTS},
        short_name,
    },
    code::{
        self, Effects, FlowControl,
        contracts::{ArgumentUse, Contract, Conversion},
    },
    run::{Derivation, Event, Kind, Machine, Provenance, RoutineId, Stamp, Writer, word_at},
    unwind::Memory,
};
use rustc_hash::FxHashMap;
use std::{borrow::Cow, ops::Range, rc::Rc};

/// Of a format, and of what is looked at past a variable's end.
const MAX_BYTES: u64 = 4096;

/// A call of a library function, or a jump to one.
struct Site {
    symbol: String,
    contract: Option<Contract>,
    /// The bytes between rsp and the first argument on the stack.
    pushed: u64,
}

/// A variable that a call under way has been given.
struct Lent {
    object: Object,
    pointer: u64,
    purpose: ArgumentUse,
    thread: u32,
    at: At,
    step: u32,
}

/// The last `setjmp` with a buffer.
struct JumpTarget {
    pc: RuntimeAddr,
    routine: RoutineId,
    entered_at: u32,
    rsp: u64,
}

#[derive(Default)]
pub struct LibraryCalls {
    /// The instructions that are watched: calls, and without a site their return addresses.
    sites: FxHashMap<RuntimeAddr, Option<Rc<Site>>>,
    lent: Vec<Lent>,
    /// By process and buffer.
    jump_targets: FxHashMap<(u32, u64), JumpTarget>,
}

fn site_at(modules: &Modules, pc: RuntimeAddr) -> Option<(Site, usize)> {
    let (image, address) = modules.locate_traced(pc)?;
    let branch = image.instruction_at(address).filter(|it| it.flow_control() != FlowControl::Next)?;
    let symbol = image.callee_name(&branch).filter(|_| image.callee(&branch).is_none_or(|callee| !callee.own))?;
    let pushed = if code::is_call(&branch) { 0 } else { 8 };
    Some((Site { symbol: symbol.to_owned(), contract: Contract::of(symbol), pushed }, branch.len()))
}

/// Whether a call at `pc` surely passes the argument at `index` to a function of C++, which no table has. Unoptimised
/// code sets rdi and rsi just before a call only to pass them.
#[cold]
fn is_passed_to_cxx(event: &Event<'_>, site: &Site, pc: RuntimeAddr, index: usize) -> Option<bool> {
    let (routine, symbol) = (event.routine()?, &site.symbol);
    let (code, (_, function)) = routine.decoded().zip(routine.code.as_ref())?;
    let is_cxx = routine.language() == Language::Cxx && symbol.starts_with("std::");
    // The stream's own operator takes no string, so it only prints an address.
    let prints_address = || short_name(symbol).ends_with("ostream::operator<<");
    let register = *ARGUMENTS[..2].get(index)?;
    let before = code.instructions[..code.index_of(routine.to_file(pc)?)?].iter().rev();
    let mut straight_run = before.take_while(|it| it.flow_control() == FlowControl::Next);
    let is_set = straight_run.any(|it| Effects::of(it).destination == Some(register));
    Some(is_set && is_cxx && !function.optimised && !prints_address())
}

impl LibraryCalls {
    pub fn watches(&mut self, modules: &Modules, pc: RuntimeAddr) -> bool {
        let follows_call =
            || [5, 6].into_iter().any(|bytes| site_at(modules, pc - bytes as u64).is_some_and(|it| it.1 == bytes));
        let site = site_at(modules, pc).map(|(site, _)| Rc::new(site));
        let is_watched = site.is_some() || follows_call();
        match is_watched {
            true => self.sites.insert(pc, site),
            false => self.sites.remove(&pc),
        };
        is_watched
    }

    #[inline(always)]
    pub fn are_under_way(&self) -> bool {
        !self.lent.is_empty()
    }

    pub fn watched(&mut self, event: &Event<'_>, objects: &mut Objects, findings: &mut Findings) -> Option<()> {
        let machine = event.machine?;
        let site = self.sites.get(&machine.registers.pc())?.clone();
        if self.are_under_way() {
            self.finish(event, findings);
        }
        let (site, at) = (site?, At::new(event, machine.registers.pc()));
        if site.symbol.ends_with("jmp") || site.symbol == "__longjmp_chk" {
            return self.jump(event, machine, &site, findings);
        }
        let format = site.contract.and_then(Contract::format);
        let is_in_frame = |register| machine.provenance_in(register).is_some_and(|it| leads_to_frame(event, it));
        // Nearly every call has no such pointer, and a format is not worth reading then.
        let has_stack_arguments = || format.is_some() && argument(event, &site, ARGUMENTS.len()).is_some();
        (ARGUMENTS.into_iter().any(is_in_frame) || has_stack_arguments()).then_some(())?;

        let mut uses =
            site.contract.map_or(vec![ArgumentUse::Plain; ARGUMENTS.len()], |contract| contract.integers.to_vec());
        if let Some(format) = format {
            let text = string_at(machine, machine.registers.get(ARGUMENTS[uses.len() - 1])?);
            uses.extend(placed_integers(&format.conversions(&text)));
        }
        for (index, purpose) in uses.into_iter().enumerate() {
            let Some((pointer, provenance)) = argument(event, &site, index) else { continue };
            match objects.find(event, provenance, &(pointer..pointer)) {
                Some(Found::Dead(maker))
                    if purpose != ArgumentUse::Plain || is_passed_to_cxx(event, &site, at.pc, index) == Some(true) =>
                {
                    let mistake = || LocalMistake::dangling(event, maker.as_deref(), Some(at.pc));
                    report(findings, event, at, Misuse::Dangling, mistake);
                }
                Some(Found::Live(object))
                    if object.range.contains(&pointer) && object.has_its_bytes(event, provenance) =>
                {
                    if let Some(byte) = first_unset(event, provenance, &object, pointer, purpose) {
                        let mistake = || LocalMistake::new(event, Misuse::Unset, &object, byte..byte + 1, Some(at.pc));
                        report(findings, event, at, Misuse::Unset, mistake);
                    }
                    // Without a contract, a register may only happen to hold the pointer.
                    let is_given = purpose != ArgumentUse::Plain || object.ty.is_array() && !object.is_optimised;
                    let (thread, step) = (event.thread, machine.step);
                    self.lent.extend(is_given.then_some(Lent { object, pointer, purpose, thread, at, step }));
                }
                _ => {}
            }
        }
        Some(())
    }

    /// Checks the calls that are over at `event`. One that is running a callback is not, and a signal may end it.
    #[inline(never)]
    pub fn finish(&mut self, event: &Event<'_>, findings: &mut Findings) {
        let Some(machine) = event.machine else { return };
        let is_mine = |lent: &Lent| lent.thread == event.thread && event.stack.depth() <= lent.at.depth as usize;
        let over: Vec<Lent> = self.lent.extract_if(.., |lent| is_mine(lent)).collect();
        for lent in &over {
            if let Some(range) = lent.overrun(event, machine) {
                let mistake = || LocalMistake::new(event, Misuse::WritePastEnd, &lent.object, range, Some(lent.at.pc));
                report(findings, event, lent.at, Misuse::WritePastEnd, mistake);
            }
        }
        if matches!(event.kind, Kind::Signal(_)) {
            self.lent.retain(|lent| lent.thread != event.thread);
        }
    }

    /// Notes a `setjmp`, or checks a `longjmp`.
    fn jump(&mut self, event: &Event<'_>, machine: &Machine, site: &Site, findings: &mut Findings) -> Option<()> {
        let (buffer, pc, top) = (machine.registers.get(RDI)?, machine.registers.pc(), event.stack.top()?);
        if site.symbol.contains("setjmp") {
            // A jump to it leaves the frame to this function's caller.
            let target = JumpTarget { pc, routine: top.routine, entered_at: top.entered_at, rsp: top.rsp };
            self.jump_targets.extend((site.pushed == 0).then_some(((event.process, buffer), target)));
            return Some(());
        }
        let target = self.jump_targets.get(&(event.process, buffer)).filter(|_| site.symbol.contains("longjmp"))?;
        let filled_by = event.program.address_of(machine.last_write(word_at(buffer))?.writer());
        if filled_by == Some(target.pc) && event.activation_entered_at(target.entered_at, target.rsp).is_none() {
            let mistake = || LocalMistake::dead_jump(event, target.routine, target.pc, pc);
            report(findings, event, At::new(event, pc), Misuse::DeadJump, mistake);
        }
        Some(())
    }
}

impl Lent {
    /// What the call has written past the variable's end.
    fn overrun(&self, event: &Event<'_>, machine: &Machine) -> Option<Range<u64>> {
        let end = self.object.range.end;
        let is_by_call = |stamp: &Stamp| {
            let writer = stamp.writer();
            stamp.step > self.step
                && matches!(writer, Writer::Library(_))
                && event.program.address_of(writer) == Some(self.at.pc)
        };
        let [last, next] = [end - 1, end].map(|byte| machine.writes(byte..byte + 1).next().filter(is_by_call));
        let is_one_store = last? == next?;
        let is_unterminated = || {
            let text = self.pointer..end;
            machine.writes(text.clone()).all(|stamp| is_by_call(&stamp))
                && !machine.bytes(text.start, (text.end - text.start) as usize).contains(&0)
        };
        let is_certain = match self.purpose {
            ArgumentUse::Writes | ArgumentUse::Appends => true,
            ArgumentUse::Scans => is_one_store || is_unterminated(),
            // The library may have been given the neighbour too, but no one store can be meant for both.
            _ => is_one_store,
        };
        let written = machine.writes(end..end.saturating_add(MAX_BYTES)).take_while(is_by_call).count();
        is_certain.then(|| end..end + written as u64)
    }
}

/// The integer arguments up to the first floating-point one that goes on the stack, where it moves the later ones.
fn placed_integers(conversions: &[Conversion]) -> Vec<ArgumentUse> {
    let (mut uses, mut doubles) = (Vec::new(), 0);
    for conversion in conversions {
        match conversion {
            Conversion::Integer(purpose) => uses.push(*purpose),
            Conversion::Double if doubles < VECTOR_ARGUMENTS => doubles += 1,
            Conversion::Double | Conversion::LongDouble => break,
        }
    }
    uses
}

fn leads_to_frame(event: &Event<'_>, provenance: Provenance) -> bool {
    matches!(provenance.derivation(), Derivation::Frame { .. }) || event.bounds.contains(&provenance.base)
}

/// The integer argument at `index`, if it points into a frame.
fn argument(event: &Event<'_>, site: &Site, index: usize) -> Option<(u64, Provenance)> {
    let machine = event.machine?;
    let found = match ARGUMENTS.get(index) {
        Some(&register) => machine.registers.get(register).zip(machine.provenance_in(register)),
        None => {
            let home = machine.registers.rsp().wrapping_add(site.pushed + 8 * (index - ARGUMENTS.len()) as u64);
            machine.word(home).zip(machine.provenance_at(home))
        }
    };
    found.filter(|(_, provenance)| leads_to_frame(event, *provenance))
}

/// The bytes before the NUL, as far as they are known.
fn string_at(machine: &Machine, address: u64) -> Vec<u8> {
    let constant = machine.modules.constant_at(address);
    let bytes =
        if constant.is_empty() { machine.bytes(address, MAX_BYTES as usize).into() } else { Cow::from(constant) };
    bytes.iter().copied().take(MAX_BYTES as usize).take_while(|&byte| byte != 0).collect()
}

/// The first byte of `object` that a library will read at `pointer`, though nothing has been stored there.
fn first_unset(
    event: &Event<'_>,
    provenance: Provenance,
    object: &Object,
    pointer: u64,
    purpose: ArgumentUse,
) -> Option<u64> {
    let machine = event.machine.filter(|_| !object.is_optimised && !object.variable().parameter)?;
    let read = match purpose {
        ArgumentUse::Reads => 1,
        ArgumentUse::String | ArgumentUse::Appends | ArgumentUse::Format(_) => {
            let mut bytes = (pointer..object.range.end).map(|address| machine.bytes(address, 1));
            bytes
                .position(|byte| byte.first().is_none_or(|&byte| byte == 0))
                .map_or(u64::MAX, |length| length as u64 + 1)
        }
        _ => return None,
    };
    (pointer..object.range.end.min(pointer.saturating_add(read)))
        .find(|&byte| is_unset(event, provenance, byte..byte + 1))
}
