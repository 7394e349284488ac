//! Measures the stacks that are no thread's own: signal handlers', coroutines' and those that the program maps.
//!
//! A control stack can run over several of them, so it is cut into segments, each of which lies on one.

use super::{Below, Estimate, FrameClass, StackKind, ThreadUse, areas::Areas, candidate::Candidate};
use crate::{
    code::{Footprint, RED_ZONE},
    run::{Activation, Event, Origin, Program, RoutineId, StackNote},
};
use rustc_hash::FxHashMap;
use std::{collections::BTreeSet, ops::Range};

/// Untraced frames and a signal's are taken to need less than this.
const MAX_GAP: u64 = 16 << 10;

/// Where a stack lies.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Extent {
    pub kind: StackKind,
    pub top: u64,
    /// Its lowest address, if that is known.
    pub start: Option<u64>,
}

impl Extent {
    fn known((range, kind): (Range<u64>, StackKind)) -> Self {
        Self { kind, top: range.end, start: Some(range.start) }
    }

    pub fn bounds(&self) -> Option<Range<u64>> {
        self.start.map(|start| start..self.top)
    }
}

struct StackMeter {
    /// The first thread that ran on it.
    thread: u32,
    process: u32,
    extent: Extent,
    peak: Candidate,
    max_depth: usize,
    /// A fault at its end has been explained already.
    has_faulted: bool,
    /// All that libraries have written on it has been seen.
    counts_libraries: bool,
    /// Go's run-time library has made it, and moves the frames whenever they need more room.
    is_go: bool,
}

/// The activations from one on.
struct Segment {
    index: usize,
    id: u64,
    /// None on the thread's own stack.
    meter: Option<usize>,
}

/// What the thread's meter knows of a call.
pub(super) struct Call<'a> {
    pub top: &'a Activation,
    pub footprint: Footprint,
    /// The caller's, with its largest frame so far.
    pub caller: Option<Footprint>,
    /// The control stack is the one that the thread began with.
    pub is_native: bool,
}

#[derive(Default)]
pub(super) struct OtherStacks {
    areas: FxHashMap<u32, Areas>,
    meters: Vec<StackMeter>,
    by_extent: FxHashMap<(u32, Extent), usize>,
    /// By the number of the control stack.
    segments: FxHashMap<u32, Vec<Segment>>,
}

impl OtherStacks {
    pub fn note(&mut self, process: u32, note: &StackNote) {
        self.areas.entry(process).or_default().note(note);
    }

    /// Gives a process the memory of its parent, or else a new one.
    pub fn start_process(&mut self, process: u32, parent: Option<u32>) {
        let inherited = parent.and_then(|parent| self.areas.get(&parent)).cloned();
        self.areas.insert(process, inherited.unwrap_or_default());
    }

    #[inline(always)]
    pub fn are_in_use(&self) -> bool {
        !self.segments.is_empty()
    }

    /// The meter of the stack that the newest activations are on, and the index of the first of them.
    fn current(&mut self, event: &Event<'_>) -> Option<(usize, usize)> {
        let segments = self.segments.get_mut(&event.stack.number)?;
        let is_dead = |it: &mut Segment| event.stack.frames().get(it.index).is_none_or(|frame| frame.id != it.id);
        while segments.pop_if(is_dead).is_some() {}
        let Some(last) = segments.last() else {
            self.segments.remove(&event.stack.number);
            return None;
        };
        Some((last.meter?, last.index))
    }

    /// Sees a call that may be on another stack than its thread's, and says whether it is.
    pub fn call(&mut self, event: &Event<'_>, call: &Call<'_>) -> bool {
        let (rsp, index) = (call.top.rsp, event.stack.depth() - 1);
        let current = self.current(event).map(|(meter, _)| meter);
        if !self.stays_on(current, event, call) {
            let meter = self.extent_of(event, call).map(|extent| self.meter_of(event, extent));
            if meter != current {
                self.segments.entry(event.stack.number).or_default().push(Segment { index, id: call.top.id, meter });
            }
        }
        let built = (rsp + 8).saturating_sub(call.footprint.frame);
        self.reach(event, built, built.saturating_sub(call.footprint.red_zone))
    }

    /// Whether a call is on the same stack as its caller, even if it lies past the end of that.
    fn stays_on(&self, meter: Option<usize>, event: &Event<'_>, call: &Call<'_>) -> bool {
        let parent = event.stack.depth().checked_sub(2).map(|index| event.stack.frames().at(index));
        let Some((parent, footprint)) = parent.zip(call.caller).filter(|(_, it)| !it.switches) else { return false };
        let is_direct = match call.top.origin {
            Origin::Call => event.program[parent.routine].contains(call.top.call_site()),
            Origin::TailCall => true,
            Origin::Signal(_) => false,
        };
        let gap = parent.cfa().wrapping_sub(footprint.frame).wrapping_sub(call.top.cfa());
        let bounds = meter.map_or(Some(event.bounds.clone()), |meter| self.meters[meter].extent.bounds());
        let is_inside = bounds.is_some_and(|bounds| bounds.contains(&call.top.rsp));
        let is_declared = || self.declared_at(event, call.top.rsp).is_some();
        is_direct || call.top.cfa() < parent.cfa() && !is_declared() && (is_inside || gap <= MAX_GAP)
    }

    fn declared_at(&self, event: &Event<'_>, rsp: u64) -> Option<Extent> {
        self.areas.get(&event.process)?.declared_at(rsp).map(Extent::known)
    }

    /// The stack that a call starts on, unless it is the thread's own.
    fn extent_of(&self, event: &Event<'_>, call: &Call<'_>) -> Option<Extent> {
        let (rsp, is_handler) = (call.top.rsp, matches!(call.top.origin, Origin::Signal(_)));
        let declared = self.declared_at(event, rsp);
        if event.bounds.contains(&rsp) {
            // A local array can be a stack, and is an ordinary part of the thread's again once its function returns.
            let has_switched = !call.is_native || call.caller.is_some_and(|caller| caller.switches);
            return declared.filter(|it| has_switched || it.kind == StackKind::Signal && is_handler);
        }
        let mapping = || self.areas.get(&event.process)?.mapping_topped_by(rsp).map(Extent::known);
        declared.or_else(mapping).or(Some(Extent { kind: StackKind::Unknown, top: call.top.cfa(), start: None }))
    }

    fn meter_of(&mut self, event: &Event<'_>, extent: Extent) -> usize {
        *self.by_extent.entry((event.process, extent.clone())).or_insert_with(|| {
            let (thread, process, peak) = (event.thread, event.process, Candidate::empty(extent.top));
            let image = event.routine().and_then(|routine| Some(&routine.code.as_ref()?.0));
            let is_go = extent.kind != StackKind::Signal && image.is_some_and(|image| image.is_go());
            self.meters.push(StackMeter {
                thread,
                process,
                extent,
                peak,
                max_depth: 0,
                has_faulted: false,
                counts_libraries: false,
                is_go,
            });
            self.meters.len() - 1
        })
    }

    /// The newest frame ends at `rsp`, and uses memory down to `lowest`. Says whether that is on another stack.
    pub fn reach(&mut self, event: &Event<'_>, rsp: u64, lowest: u64) -> bool {
        let Some((meter, first)) = self.current(event) else { return false };
        let meter = &mut self.meters[meter];
        meter.max_depth = meter.max_depth.max(event.stack.depth() - first);
        if lowest < meter.peak.lowest {
            meter.peak.set(event.stack, first, rsp, lowest);
        }
        true
    }

    /// A handler starts at `rsp`, below what the kernel has saved. It need not be traced.
    pub fn handle_signal(&mut self, event: &Event<'_>, rsp: u64) {
        if let Some(extent) = self.declared_at(event, rsp).filter(|extent| extent.kind == StackKind::Signal) {
            let meter = self.meter_of(event, extent);
            let peak = &mut self.meters[meter].peak;
            if rsp < peak.lowest {
                *peak = Candidate::empty(rsp);
            }
        }
    }

    /// The newest frame ends at `frame_end`, and a library that it has called is at `rsp`.
    pub fn reach_in_library(&mut self, event: &Event<'_>, frame_end: u64, rsp: u64) {
        /// Further down, the library may have switched to a stack of its own.
        const MAX_LIBRARY_BYTES: u64 = 64 << 10;
        if frame_end.checked_sub(rsp).is_some_and(|bytes| bytes <= MAX_LIBRARY_BYTES) {
            self.reach(event, frame_end, rsp);
        }
    }

    /// A handler on the signal stack with this `top` has written down to `lowest`, libraries included.
    pub fn end_handler(&mut self, event: &Event<'_>, top: u64, lowest: u64) {
        if let Some(extent) = self.declared_at(event, top.wrapping_sub(1)) {
            let meter = self.meter_of(event, extent);
            let meter = &mut self.meters[meter];
            (meter.peak.lowest, meter.counts_libraries) = (meter.peak.lowest.min(lowest), true);
        }
    }

    /// The top activation is about to end.
    pub fn leave(&mut self, event: &Event<'_>) {
        if let Some((meter, first)) = self.current(event) {
            self.meters[meter].peak.save(event);
            if first + 1 == event.stack.depth() {
                let segments = self.segments.entry(event.stack.number).or_default();
                segments.pop();
                if segments.is_empty() {
                    self.segments.remove(&event.stack.number);
                }
            }
        }
    }

    /// The stack that the newest activations are on, and the index of the first of them.
    pub fn in_use(&mut self, event: &Event<'_>) -> Option<(Extent, usize)> {
        self.current(event).map(|(meter, first)| (self.meters[meter].extent.clone(), first))
    }

    /// The overflow of the stack that is in use has been explained.
    pub fn forget_current(&mut self, event: &Event<'_>) {
        if let Some((meter, _)) = self.current(event) {
            self.meters[meter].has_faulted = true;
        }
    }

    pub fn has_goroutines(&self) -> bool {
        self.meters.iter().any(|meter| meter.is_go)
    }

    pub fn finish(mut self, program: &Program, frame_bytes: impl Fn(RoutineId) -> u64) -> Vec<ThreadUse> {
        self.split_shared_mappings();
        let measure = |meter: &StackMeter| {
            let (Extent { kind, top, start }, peak) = (&meter.extent, &meter.peak);
            let mut path = peak.path(program, None, &frame_bytes);
            if peak.lowest < peak.rsp {
                let is_red_zone = peak.rsp - peak.lowest <= RED_ZONE;
                path.end_with(if is_red_zone { FrameClass::RedZone } else { FrameClass::Untraced }, peak.rsp);
            }
            let bounds = start.unwrap_or(peak.lowest)..*top;
            let mut usage = match peak.lowest < bounds.start {
                true => ThreadUse::overflowed(meter.thread, meter.process, bounds, &path, None),
                false => ThreadUse::new(meter.thread, meter.process, bounds, peak.lowest, path.folded(*top)),
            };
            (usage.stack, usage.max_depth, usage.limit) = (*kind, meter.max_depth, start.and(usage.limit));
            usage.below = if meter.counts_libraries { Below::Measured(0) } else { Below::Unknown };
            let recursion = usage.path.recursion().zip(usage.limit).filter(|_| usage.overflow.is_none());
            usage.estimate = recursion.and_then(|(it, limit)| Estimate::of(it, usage.peak_bytes(), limit));
            usage
        };
        self.meters.iter().filter(|meter| !meter.has_faulted && !meter.is_go).map(measure).collect()
    }

    /// A mapping may hold many stacks. The size of its highest is then as unknown as that of the others.
    fn split_shared_mappings(&mut self) {
        let unknown = self.meters.iter().filter(|meter| meter.extent.kind == StackKind::Unknown);
        let tops: BTreeSet<_> = unknown.map(|meter| (meter.process, meter.extent.top)).collect();
        for StackMeter { process, extent, .. } in &mut self.meters {
            let holds_another = |start| tops.range((*process, start)..(*process, extent.top)).next().is_some();
            if extent.kind == StackKind::Mapped && extent.start.is_some_and(holds_another) {
                (extent.kind, extent.start) = (StackKind::Unknown, None);
            }
        }
    }
}
