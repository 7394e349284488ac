//! The stack use of a process at one moment, from a walk of each thread.

use super::{
    Below, CrashSite, Depth, Estimate, Fault, FrameClass, FunctionUse, PAGE, StackKind, ThreadUse, bytes_below, fault,
    path::Path,
};
use crate::{
    analysis::scene::{Phase, Scene},
    binary::{FileAddr, RuntimeAddr},
    code::Code,
    frozen::Thread,
    run::{Handler, Program, Signal},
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
    let Thread { bounds, machine, .. } = thread;
    let handled = machine.walk().filter(|frame| frame.signal).filter_map(|frame| fault_behind(&frame, machine));
    let last = thread.signal.map(|signal| fault::undelivered_fault(&signal, bounds, machine).unwrap_or(signal));
    let overflow = handled.chain(last).find(|it| ran_off(it, thread) || fault::hit_walked_frame(it, machine));

    let mut path = Path::walked(machine);
    let crash = thread.signal.filter(|_| overflow.is_none()).map(|signal| {
        let scene = Scene { phase: Phase::Interrupted(signal), ..Scene::from(thread) };
        CrashSite::of(&signal, &scene, &Program::default(), Path::walked(machine))
    });
    // A handler on a stack of its own takes nothing from the thread's.
    let leaves = |&index: &usize| {
        path.kind(index).class == FrameClass::Signal && (overflow.is_some() || !bounds.contains(&path.top(index + 1)))
    };
    if let Some(handler) = (0..path.entries.len()).rfind(leaves) {
        path.bottom = path.top(handler);
        path.truncate(handler);
    }
    path.has_thread_locals = !thread.is_main && bounds.contains(&path.top(0).saturating_sub(1));
    let usage = match overflow {
        Some(signal) => {
            path.complete_newest_frame();
            overflowed(thread, &path, &signal)
        }
        None => ThreadUse { crash, ..in_use(thread, &path) },
    };
    count(&path, functions);
    ThreadUse { name: thread.name.clone(), max_depth: path.entries.len(), ..usage }
}

fn ran_off(signal: &Signal, thread: &Thread) -> bool {
    fault::ran_off(signal, &fault::without_guard(signal, &thread.bounds), &thread.machine)
}

fn overflowed(thread: &Thread, path: &Path<'_>, signal: &Signal) -> ThreadUse {
    let end = fault::end_above(signal);
    let (stack, bounds) = match ran_off(signal, thread) {
        true => (StackKind::Own, fault::without_guard(signal, &thread.bounds)),
        false if thread.bounds.contains(&signal.rsp) => (StackKind::Own, end..thread.bounds.end),
        false => (StackKind::Unknown, end..path.top(0)),
    };
    // A stack that could not grow by one more page had reached its limit.
    let was_full = signal.address.is_some_and(|address| address.abs_diff(bounds.start) <= PAGE);
    let usage = ThreadUse::overflowed(thread.number, 1, bounds, path, Some(Fault::of(signal, path)));
    let limit = usage.limit.filter(|_| thread.limit_is_known || was_full);
    ThreadUse { limit, stack, used_other_stacks: stack != StackKind::Own, ..usage }
}

/// A thread that has not overflowed. The frames of `path` may be a coroutine's.
fn in_use(thread: &Thread, path: &Path<'_>) -> ThreadUse {
    let Thread { number, bounds, .. } = thread;
    let is_own = bounds.contains(&path.bottom);
    let (lowest, folded) =
        if is_own { (path.bottom, path.folded(bounds.end)) } else { (bounds.end, Default::default()) };
    let mut usage = ThreadUse::new(*number, 1, bounds.clone(), lowest, folded);
    usage.limit = usage.limit.filter(|_| thread.limit_is_known);
    usage.below =
        thread.lowest_written.map_or(Below::Unknown, |it| Below::Resident(bytes_below(lowest, it, bounds.start)));
    usage.written_bytes = thread.lowest_written.map(|written| bounds.end.saturating_sub(written));
    usage.used_other_stacks = !bounds.contains(&thread.machine.registers.rsp());
    let recursion = usage.path.recursion().zip(usage.limit);
    usage.estimate = recursion.and_then(|(it, limit)| Estimate::of(it, usage.peak_bytes(), limit));
    if !is_own {
        let other = ThreadUse::new(*number, 1, path.bottom..path.top(0), path.bottom, path.folded(path.top(0)));
        let other = ThreadUse { stack: StackKind::Unknown, limit: None, max_depth: path.entries.len(), ..other };
        usage.add_other_stacks(vec![other]);
    }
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
