//! What a thread's meter has found, once the thread has ended.

use super::{LastFault, ThreadMeter};
use crate::{
    analysis::depth::{
        Below, CrashSite, Estimate, FrameClass, PAGE, ThreadUse, bytes_below,
        candidate::Candidate,
        path::{Activations, Path},
    },
    run::{Machine, Program, RoutineId},
};

/// Less than this in untraced code, as `printf` or the dynamic linker takes, is not worth a path of its own.
const MIN_UNEXPLAINED_BYTES: u64 = 2 * PAGE;

impl ThreadMeter {
    pub fn finish(mut self, program: &Program) -> ThreadUse {
        let mut usage = self.overflow.take().map_or_else(|| self.at_peak(program), |usage| *usage);
        // Calls on other stacks leave a point where it began.
        let points = self.points.iter().chain([&self.point]).filter(|&&lowest| lowest != self.bounds.end);
        usage.plot = points.map(|&lowest| self.bounds.end.saturating_sub(lowest)).collect();
        usage.max_depth = self.max_depth;
        usage.used_other_stacks |= self.used_other_stacks;
        usage.written_bytes = self.written_since_loading.map(|lowest| self.bounds.end.saturating_sub(lowest));
        ThreadUse { name: self.name, executable: self.executable, environment_bytes: self.environment_bytes, ..usage }
    }

    pub(super) fn frame_bytes(&self, routine: RoutineId) -> u64 {
        self.tallies.get(routine).map_or(0, |tally| tally.greatest_frame)
    }

    /// A process's first stack has the environment in their place.
    pub(super) fn has_thread_locals(&self) -> bool {
        self.environment_bytes == Some(0)
    }

    fn path<'a>(&self, moment: &'a Candidate, program: &'a Program, machine: Option<&'a Machine>) -> Path<'a> {
        let mut path = moment.path(program, machine, |routine| self.frame_bytes(routine));
        path.has_thread_locals = self.has_thread_locals();
        path
    }

    /// The path of the sample, if that tells more of the peak than the `traced` one does.
    fn sampled_path<'a>(&'a self, traced: &Path<'_>, program: &'a Program) -> Option<Path<'a>> {
        let (machine, sampled) = (self.sampled.as_ref()?, self.sample.lowest);
        let explained_before = traced.bottom.saturating_add(traced.bytes_in_runs());
        let tells_more = sampled.saturating_add(MIN_UNEXPLAINED_BYTES) < explained_before;
        let is_near_peak = sampled.saturating_sub(traced.bottom) <= self.bounds.end.saturating_sub(sampled) / 8;
        // What the loader uses before `main` is the same in every program.
        let is_start_up = self.sample.depth == 0 && self.max_depth > 0 && traced.bottom.abs_diff(sampled) < 8 * PAGE;
        let path =
            (tells_more && is_near_peak && !is_start_up).then(|| self.path(&self.sample, program, Some(machine)));
        path.filter(|path| path.reaches_bottom)
    }

    fn crash(&self, program: &Program) -> Option<CrashSite> {
        let fault = self.fault.as_ref().filter(|_| self.ended)?;
        let LastFault { signal, scene, .. } = fault;
        let activations = Activations { program, stack: &scene.stack, range: 0..scene.stack.depth() };
        let (machine, frame_bytes) = (&scene.machine, |routine| self.frame_bytes(routine));
        let path = Path::traced(activations, &machine.modules, Some(machine), signal.rsp, frame_bytes);
        Some(CrashSite::of(signal, scene, program, path))
    }

    fn at_peak(&self, program: &Program) -> ThreadUse {
        let (mut path, bounds, lowest) = (self.path(&self.peak, program, None), self.bounds.clone(), self.peak.lowest);
        let crash = self.crash(program);
        if self.peak.rsp < bounds.start {
            return ThreadUse { crash, ..ThreadUse::overflowed(self.thread, self.process, bounds, &path, None) };
        }
        if lowest < self.peak.rsp {
            path.end_with(if self.peak.signalled { FrameClass::Signal } else { FrameClass::RedZone }, self.peak.rsp);
        }
        let sampled = self.sampled_path(&path, program);
        let (is_sampled, path) = (sampled.is_some(), sampled.unwrap_or(path));
        let usage = ThreadUse::new(self.thread, self.process, bounds, lowest, path.folded(self.bounds.end));
        let usage = ThreadUse { crash, is_sampled, below: self.below(path.bottom), ..usage };
        // The peak may be one large frame, and the recursion elsewhere.
        let deepest = (usage.path.recursion().is_none() && self.deepest.depth > 1)
            .then(|| self.path(&self.deepest, program, None).folded(self.bounds.end));
        let recursion = deepest.as_ref().unwrap_or(&usage.path).recursion();
        let estimate = recursion.zip(usage.limit).and_then(|(it, limit)| Estimate::of(it, usage.peak_bytes(), limit));
        ThreadUse { estimate, ..usage }
    }

    /// What untraced code has used below the traced peak, given that rsp has `reached` an address.
    fn below(&self, reached: u64) -> Below {
        let down_to = |written| bytes_below(self.peak.lowest, reached.min(written), self.bounds.start);
        match (self.written.map(down_to), self.stale.map(down_to)) {
            (None, None) => Below::Unknown,
            (seen, Some(at_most)) if at_most > seen.unwrap_or(0) => Below::Between(seen.unwrap_or(0), at_most),
            (seen, _) => Below::Measured(seen.unwrap_or(0)),
        }
    }
}
