//! The stack use of a process at one moment, from a walk of each thread.

use super::{Below, Depth, Estimate, Fault, FrameClass, FunctionUse, PAGE, ThreadUse, fault, path::Path};
use crate::{
    binary::{FileAddr, RuntimeAddr},
    code::Code,
    frozen::Thread,
    run::{Handler, Signal},
    unwind::{Frame, Memory},
};
use nix::libc::SIGSEGV;
use std::collections::BTreeMap;

impl Depth {
    /// What `threads` have in use.
    pub fn of_frozen(threads: &[Thread]) -> Self {
        let mut functions = BTreeMap::new();
        let threads = threads.iter().map(|thread| measure(thread, &mut functions)).collect();
        Self::new(threads, functions.into_values().collect(), true)
    }
}

fn measure(thread: &Thread, functions: &mut BTreeMap<(String, FileAddr), FunctionUse>) -> ThreadUse {
    let Thread { number, bounds, machine, .. } = thread;
    let handled = machine.walk().filter(|frame| frame.signal).filter_map(|frame| fault_behind(&frame, machine));
    let ran_off = |signal: &Signal| fault::ran_off(signal, &fault::without_guard(signal, bounds), machine);
    let overflow = handled.chain(thread.signal).find(|it| ran_off(it) || fault::hit_walked_frame(it, machine));

    let mut path = Path::walked(machine);
    // A handler on a stack of its own takes nothing from the thread's.
    let leaves = |&index: &usize| {
        path.kind(index).nature == FrameClass::Signal && (overflow.is_some() || !bounds.contains(&path.top(index + 1)))
    };
    if let Some(handler) = (0..path.steps.len()).rfind(leaves) {
        path.bottom = path.top(handler);
        path.truncate(handler);
    }
    let mut usage = if let Some(signal) = overflow {
        path.complete_newest_frame();
        let (fault, end) = (Fault::of(&signal, &machine.modules), fault::end_above(&signal));
        let own = ran_off(&signal);
        if own || bounds.contains(&signal.rsp) {
            let bounds = if own { fault::without_guard(&signal, bounds) } else { end..bounds.end };
            // A stack that could not grow by one more page had reached its limit.
            let was_full = signal.address.is_some_and(|address| address.abs_diff(bounds.start) <= PAGE);
            let usage = ThreadUse::overflowed(*number, 1, bounds, &path, Some(fault));
            ThreadUse { limit: usage.limit.filter(|_| thread.limit_is_known || was_full), ..usage }
        } else {
            ThreadUse::overflowed_elsewhere(*number, 1, end, &path, fault)
        }
    } else {
        let is_own = bounds.contains(&path.bottom);
        let lowest = if is_own { path.bottom } else { bounds.end };
        let mut usage = ThreadUse::new(*number, 1, bounds.clone(), lowest, path.folded(bounds.end));
        usage.limit = usage.limit.filter(|_| thread.limit_is_known);
        usage.below = if is_own { Below::Walked } else { Below::Unknown };
        usage.used_other_stacks = !bounds.contains(&machine.registers.rsp());
        usage.crash = thread.signal.filter(Signal::is_crash).map(|signal| Fault::of(&signal, &machine.modules));
        let recursion = usage.path.recursion().zip(usage.limit).filter(|_| is_own);
        usage.estimate = recursion.and_then(|(it, limit)| Estimate::of(it, usage.peak_bytes(), limit));
        usage
    };
    usage.name = thread.name.clone();
    usage.max_depth = path.steps.len();
    count(&path, functions);
    usage
}

/// The page fault that a signal frame records, if it is for one.
fn fault_behind(frame: &Frame, memory: &dyn Memory) -> Option<Signal> {
    // Offsets in the kernel's `ucontext`.
    const TRAP_NUMBER: u64 = 200;
    const FAULT_ADDRESS: u64 = 216;
    const PAGE_FAULT: u64 = 14;
    let context = frame.registers.rsp();
    let field = |offset| memory.word(context.checked_add(offset)?);
    (field(TRAP_NUMBER)? == PAGE_FAULT).then_some(Signal {
        number: SIGSEGV,
        code: 1,
        address: field(FAULT_ADDRESS),
        pc: frame.return_address?,
        rsp: frame.cfa,
        handler: Some(Handler { pc: RuntimeAddr::NULL, rsp: context }),
    })
}

fn count(path: &Path<'_>, functions: &mut BTreeMap<(String, FileAddr), FunctionUse>) {
    let mut seen = vec![(0, 0); path.kinds.len()];
    for (index, &kind) in path.kind_of.iter().enumerate() {
        let (alive, bytes) = &mut seen[kind as usize];
        (*alive, *bytes) = (*alive + 1, path.bytes(index).max(*bytes));
    }
    for (kind, (alive, bytes)) in path.kinds.iter().zip(seen).filter(|(_, (alive, _))| *alive > 0) {
        let Some((image, code)) = &kind.code else { continue };
        let function = functions.entry((kind.name.clone(), code.entry)).or_insert_with(|| FunctionUse {
            name: kind.name.clone(),
            calls: None,
            frame_bytes: 0,
            red_zone_bytes: Code::of(code, image).footprint().red_zone,
            max_alive: 0,
        });
        (function.frame_bytes, function.max_alive) = (function.frame_bytes.max(bytes), function.max_alive.max(alive));
    }
}
