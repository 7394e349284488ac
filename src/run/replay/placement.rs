//! Finds where a hit belongs when calls and returns do not simply nest: after a tail call, a jump out of
//! frames, a signal, or a switch to another machine stack.
//!
//! Frames are matched by function and address rather than ordered by rsp, because a signal stack or a
//! coroutine's can lie anywhere, even inside another frame.

use super::{Cursor, Interruption};
use crate::{
    binary::{Language, RuntimeAddr},
    run::{
        Activation, Captured, Cause, ControlStack, Escape, Kind, Landing, Observer, Origin, Role, Routine, RoutineId,
        Signal, program::Site,
    },
    unwind::WalkEnd,
};
use std::rc::Rc;

/// Off a thread's own stack, nothing tells where one stack ends. Untraced frames are taken to need less than this.
const MAX_UNTRACED_BYTES: u64 = 8 << 10;
/// How many parked stacks above an address are searched. More than one matters only if stacks nest.
const NEIGHBOURS: usize = 4;

impl<O: Observer + ?Sized> Cursor<'_, O> {
    /// Makes the top activation the parent of a call of `routine` that starts at `rsp`.
    #[cold]
    pub(super) fn place_unusual_call(&mut self, routine: RoutineId, rsp: u64, return_address: RuntimeAddr) -> Origin {
        let stack = &self.thread.stack;
        if let Some(handler) = self
            .thread
            .handlers
            .last()
            .filter(|handler| handler.stack == stack.number && handler.depth == stack.depth())
        {
            match handler.handler_rsp.wrapping_sub(rsp) {
                0 => return Origin::Signal(handler.number),
                1..MAX_UNTRACED_BYTES => return Origin::Call,
                _ => {}
            }
        }
        let escape = self.thread.escape.take();
        let jumped = |top: &Activation| top.left || self.program[top.routine].tail_jumps;
        if stack.top().is_some_and(|top| {
            top.rsp == rsp && top.return_address == return_address && escape.is_none() && jumped(top)
        }) {
            self.thread.machine.standing = None;
            return Origin::TailCall;
        }
        let has_large_frame =
            |top: &Activation| rsp < top.rsp && self.program[top.routine].contains(return_address.call_site());
        if escape.is_none()
            && self.process.parked.is_empty()
            && stack.number == self.thread.native
            && stack.top().is_some_and(has_large_frame)
        {
            return Origin::Call;
        }
        let caller = self.program.routine_at(&self.process.modules, return_address.call_site());
        if caller.is_none() || !self.resume_frame(rsp, |frame| Some(frame.routine) == caller && frame.rsp > rsp) {
            self.place_callback(rsp, return_address, escape.filter(|_| !self.serves_escape(routine, rsp)));
        }
        Origin::Call
    }

    /// Whether a call comes before the jump that is under way, and not after it: the loader's as it binds
    /// `longjmp`, or libc's as the unwinder looks for tables. It is in another file than the function that jumps.
    fn serves_escape(&self, routine: RoutineId, rsp: u64) -> bool {
        let file = |routine: RoutineId| self.program[routine].code.as_ref().map(|(image, _)| Rc::as_ptr(image));
        let mut jumper = self.thread.stack.frames().iter().rev().filter_map(|frame| file(frame.routine));
        self.thread.escaped_at.wrapping_sub(rsp) < MAX_UNTRACED_BYTES && jumper.next() != file(routine)
    }

    /// Places a call that untraced code makes.
    fn place_callback(&mut self, rsp: u64, return_address: RuntimeAddr, escape: Option<Escape>) {
        let Some(top) = self.thread.stack.top().copied() else { return self.change_stack(rsp) };
        let forged =
            || self.process.modules.locate_traced(return_address).is_some_and(|(image, at)| !image.follows_call(at));
        match escape {
            _ if top.hijacked => self.unwind_below(rsp, None),
            Some(Escape::Switch) => self.start_stack(rsp),
            Some(Escape::Longjmp) => self.unwind_unseen(rsp, Some(Cause::Longjmp)),
            Some(_) => self.unwind_unseen(rsp, None),
            None if self.is_elsewhere(rsp) => self.change_stack(rsp),
            None if self.thread.stack.number != self.thread.native && self.walk_misses(&top) => self.change_stack(rsp),
            None if rsp < top.rsp => {}
            None if forged() => self.start_stack(rsp),
            None => self.unwind_unseen(rsp, None),
        }
    }

    /// Whether the stack, as it is in memory, ends without a frame of `activation`. Only that tells apart two small
    /// stacks that lie side by side, when a library has switched between them.
    fn walk_misses(&self, activation: &Activation) -> bool {
        let mut walk = self.thread.machine.walk();
        self.thread.fresh
            && self.thread.machine.is_logged
            && walk.by_ref().all(|frame| frame.cfa < activation.cfa())
            && match walk.ending() {
                // `makecontext` starts a stack with a return address that no call has pushed.
                Some(WalkEnd::NoCfi(pc)) => {
                    self.process.modules.locate(pc).is_some_and(|(image, at)| !image.follows_call(at))
                }
                ending => matches!(ending, Some(WalkEnd::Outermost | WalkEnd::NotCode(_))),
            }
    }

    fn is_elsewhere(&self, rsp: u64) -> bool {
        let (stack, bounds) = (&self.thread.stack, &self.thread.bounds);
        let (Some(root), Some(top)) = (stack.frames().first(), stack.top()) else { return false };
        match (stack.number == self.thread.native, bounds.contains(&top.rsp)) {
            (true, true) => !bounds.contains(&rsp),
            _ => rsp > root.rsp.max(top.rsp) || top.rsp.saturating_sub(rsp) > MAX_UNTRACED_BYTES,
        }
    }

    /// Control has landed at `rsp` without a return.
    pub(super) fn land(&mut self, landing: Landing, routine: Option<RoutineId>, rsp: u64) {
        let is_longjmp = self.thread.escape == Some(Escape::Longjmp);
        self.thread.escape = (landing == Landing::Pad).then_some(Escape::Unwinder);
        let cause = match landing {
            Landing::Pad => None,
            Landing::Cleanup => Some(Cause::PthreadExit),
            Landing::Setjmp | Landing::Context => Some(Cause::Longjmp),
        };
        match self.find(rsp, |frame| frame.rsp > rsp && routine.is_none_or(|routine| frame.routine == routine)) {
            Some(found) => self.go_to(found, cause),
            None if self.is_elsewhere(rsp) => self.change_stack(rsp),
            // The frame that it lands in is dead, and the one that jumped may lie in its very place.
            None => {
                let depth = self.thread.stack.depth();
                self.unwind_below(rsp, cause);
                if is_longjmp && routine.is_some() {
                    self.unwind_to(depth.saturating_sub(1), cause);
                }
            }
        }
        self.thread.escape = None;
        let (number, depth) = (self.thread.stack.number, self.thread.stack.depth());
        let inside = |handler: &Interruption| {
            handler.depth < depth || handler.handler_rsp.wrapping_sub(rsp) < MAX_UNTRACED_BYTES
        };
        self.thread.handlers.retain(|handler| handler.stack != number || inside(handler));
    }

    /// Goes to the activation that a hit at `site` belongs to, if a switch of stacks has led into its middle.
    pub(super) fn follow_switch(&mut self, site: &Site, rsp: u64) {
        let (top, escaped_at) = (self.thread.stack.top().copied(), self.thread.escaped_at);
        let matches = |frame: &Activation| match (&site.role, top) {
            (Role::Resume, _) => frame.cfa() == rsp && frame.return_address == site.address,
            (Role::Landing(_) | Role::LibraryCall { .. }, _) => false,
            _ if Some(frame.routine) != site.routine || frame.rsp < rsp => false,
            // A function that switches comes to itself on the other stack with a frame of the same size, if at all.
            (_, Some(top)) if top.routine == frame.routine => frame.rsp - rsp <= top.rsp.wrapping_sub(escaped_at),
            _ => true,
        };
        let waiting = |key: u64| Some((key, *self.process.parked.get(&key)?.top()?));
        let tops = self.parked_near(rsp.wrapping_sub(8)).filter_map(waiting).filter(|(_, top)| matches(top));
        let nearest = tops.min_by_key(|(_, top)| top.rsp).map(|(key, _)| key);
        if let Some(key) = nearest.filter(|_| !top.is_some_and(|top| matches(&top))) {
            self.switch_to(key);
            self.thread.escape = None;
        }
    }

    /// Makes the matching activation nearest above `rsp` the top one, if there is any.
    #[cold]
    pub(super) fn resume_frame(&mut self, rsp: u64, matches: impl Fn(&Activation) -> bool) -> bool {
        self.find(rsp, matches).map(|found| self.go_to(found, None)).is_some()
    }

    /// The key of a parked stack, or None for the running one, and a depth in it.
    fn find(&self, rsp: u64, matches: impl Fn(&Activation) -> bool) -> Option<(Option<u64>, usize)> {
        let nearest = |stack: &ControlStack| {
            let mut found = stack
                .frames()
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, frame)| matches(frame))
                .map(|(i, frame)| (frame.rsp, i + 1));
            // Only a handler on its own stack breaks the order of addresses.
            if self.thread.handlers.is_empty() { found.next() } else { found.min_by_key(|&(rsp, _)| rsp) }
        };
        let parked = &self.process.parked;
        let others = self.parked_near(rsp).filter_map(|key| Some((Some(key), nearest(parked.get(&key)?)?)));
        let candidates = nearest(&self.thread.stack).map(|found| (None, found)).into_iter().chain(others);
        candidates.min_by_key(|&(_, (rsp, _))| rsp).map(|(key, (_, depth))| (key, depth))
    }

    /// The keys of the parked stacks that `rsp` may be on.
    fn parked_near(&self, rsp: u64) -> impl Iterator<Item = u64> {
        self.process.parked.range(rsp..).take(NEIGHBOURS).map(|(key, _)| *key).chain(self.thread.native_parked)
    }

    fn go_to(&mut self, (key, depth): (Option<u64>, usize), cause: Option<Cause>) {
        if let Some(key) = key {
            self.switch_to(key);
        }
        self.unwind_to(depth, cause);
    }

    /// Ends activations until `depth` are left. Without a `cause`, each one's language suggests it.
    pub(super) fn unwind_to(&mut self, depth: usize, cause: Option<Cause>) {
        let mut cause = cause;
        while let Some(top) = self.thread.stack.top().filter(|_| self.thread.stack.depth() > depth) {
            let cause = match cause {
                // A program's first function has no return address to lose.
                _ if top.hijacked && !top.return_address.is_null() => Cause::Overwritten,
                None | Some(Cause::Longjmp | Cause::Exit) if self.thread.exiting => Cause::PthreadExit,
                _ => *cause.get_or_insert_with(|| self.likely_cause(depth)),
            };
            self.emit(Kind::Unwind(cause));
            self.thread.stack.pop();
        }
        let number = self.thread.stack.number;
        self.thread.handlers.retain(|handler| handler.stack != number || handler.depth <= depth);
    }

    fn likely_cause(&self, depth: usize) -> Cause {
        let mut around =
            self.thread.stack.frames().slice(depth.saturating_sub(1)..).iter().map(|it| &self.program[it.routine]);
        match around.clone().map(Routine::language).find(|language| *language != Language::C) {
            Some(Language::Rust) => Cause::Panic,
            Some(_) => Cause::Exception,
            // An exception can pass through C, and the unwinder itself is C.
            None if self.thread.escape == Some(Escape::Unwinder) => Cause::Exception,
            None if around.any(|routine| routine.name.starts_with("_Unwind_")) => Cause::Exception,
            None => Cause::Longjmp,
        }
    }

    fn depth_above(&self, rsp: u64) -> usize {
        self.thread.stack.frames().iter().rposition(|frame| frame.rsp > rsp).map_or(0, |last| last + 1)
    }

    fn unwind_below(&mut self, rsp: u64, cause: Option<Cause>) {
        self.unwind_to(self.depth_above(rsp), cause);
    }

    /// The top activation is dead, and control landed in untraced code. Its traced callers are then dead too,
    /// wherever rsp is now: a landing in one of them would have been reported.
    fn unwind_unseen(&mut self, rsp: u64, cause: Option<Cause>) {
        let frames = self.thread.stack.frames();
        let mut depth = self.depth_above(rsp).min(frames.len() - 1);
        let called_directly = |callee: &Activation, caller: &Activation| {
            callee.origin == Origin::TailCall || self.program[caller.routine].contains(callee.call_site())
        };
        while depth > 0 && called_directly(&frames.at(depth), &frames.at(depth - 1)) {
            depth -= 1;
        }
        self.unwind_to(depth, cause);
    }

    /// Goes to the stack that `rsp` is on: a parked one, or one without activations.
    fn change_stack(&mut self, rsp: u64) {
        let is_above = |top: &Activation| top.rsp.wrapping_sub(rsp) < MAX_UNTRACED_BYTES && !self.walk_misses(top);
        let near = self.process.parked.range(rsp..).next().filter(|(_, stack)| stack.top().is_some_and(is_above));
        let native = self.thread.native_parked.filter(|key| {
            self.thread.bounds.contains(&rsp)
                && self.process.parked.get(key).and_then(ControlStack::top).is_some_and(|top| rsp < top.rsp)
        });
        match near.map(|(key, _)| *key).filter(|&key| key != rsp).or(native) {
            Some(key) => self.switch_to(key),
            None => self.start_stack(rsp),
        }
    }

    fn start_stack(&mut self, rsp: u64) {
        if self.process.parked.contains_key(&rsp) {
            self.switch_to(rsp);
            self.unwind_to(0, Some(Cause::Abandoned));
        }
        self.park();
        let is_native = self.thread.native_parked.is_none() && self.thread.bounds.contains(&rsp);
        self.counts.stacks += u32::from(!is_native);
        self.thread.stack.number = if is_native { self.thread.native } else { self.counts.stacks };
    }

    pub(super) fn switch_to(&mut self, key: u64) {
        let Some(stack) = self.process.parked.remove(&key) else { return };
        self.park();
        self.thread.native_parked.take_if(|native| *native == key);
        self.thread.stack = stack;
    }

    fn park(&mut self) {
        let Some(key) = self.thread.stack.frames().first().map(|root| root.rsp) else { return };
        if self.thread.stack.number == self.thread.native {
            self.thread.native_parked = Some(key);
        }
        self.process.parked.insert(key, std::mem::take(&mut self.thread.stack));
    }

    pub(super) fn interrupt(&mut self, signal: &Signal) {
        let Some(handler) = signal.handler else { return };
        self.thread.exiting |= signal.cancels(&self.process.modules);
        let (stack, depth) = (self.thread.stack.number, self.thread.stack.depth());
        let interruption = Interruption {
            number: signal.number as u8,
            stack,
            depth,
            handler_rsp: handler.rsp,
            interrupted_rsp: signal.rsp,
        };
        self.thread.handlers.push(interruption);
    }

    pub(super) fn end_interruption(&mut self, rsp: u64) {
        let Some(last) = self.thread.handlers.iter().rposition(|handler| handler.interrupted_rsp == rsp) else {
            return;
        };
        let handler = self.thread.handlers.remove(last);
        // A handler that ends in a jump to `swapcontext` comes back to its own stack unseen.
        if self.thread.escape.take_if(|escape| *escape == Escape::Switch).is_some() {
            self.resume_frame(handler.handler_rsp, |frame| frame.rsp == handler.handler_rsp);
        }
        // A handler that tail-called untraced code has returned without passing a probe.
        if self.thread.stack.top().is_some_and(|top| top.rsp == handler.handler_rsp) {
            self.finish(Captured::default());
        }
    }
}
