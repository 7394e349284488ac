//! What each kind of hit does to the control stack. This is the inner loop of every command.

use super::Cursor;
use crate::{
    binary::{RuntimeAddr, Source},
    run::{
        Activation, Captured, Detail, Escape, Kind, Observer, Origin, Role, RoutineId, StackNote,
        header::{self, UNREADABLE},
        program::{Site, Usual},
    },
};

/// A call that starts this little below the top activation is its child: no other stack can be so near.
pub(super) const NEAR: u64 = 2048;

impl<O: Observer + ?Sized> Cursor<'_, O> {
    pub(super) fn hits(&mut self, mut words: &[u64]) {
        let sites = &self.program.sites[..];
        let mut scratch = self.observer.counts_calls().then(super::counting::scratch);
        while let [header, rest @ ..] = words
            && let Some(site) = sites.get(header::probe(*header) as usize)
            && let Some(after) = rest.get(1 + header::sources(*header)..)
        {
            words = after;
            self.hit(*header, site, rest);
            if let Some(scratch) = &mut scratch {
                words = self.count_calls(words, scratch);
            }
        }
    }

    /// Replays one hit, whose words are the first of `onwards`.
    #[inline(always)]
    pub(super) fn hit(&mut self, header: u64, site: &Site, onwards: &[u64]) {
        let Some(words @ [rsp, captured @ ..]) = onwards.get(..1 + header::sources(header)) else { return };
        match (site.usual, captured, &site.role) {
            (Usual::Entry(routine), &[rbp, return_address, ref arguments @ ..], _) => {
                let origin = self.place_call(routine, *rsp, RuntimeAddr(return_address));
                self.push(header, routine, origin, [*rsp, rbp, return_address], arguments.len(), &onwards[3..]);
                self.emit(Kind::Call);
            }
            (Usual::Return, &[to, ..], _) => self.ret(*rsp, to, values(header, site, captured)),
            (_, _, Role::Run(_)) => self.hits_of_run(&site.script, words),
            _ => self.rare_hit(header, site, *rsp, captured),
        }
    }

    #[inline(always)]
    fn place_call(&mut self, routine: RoutineId, rsp: u64, return_address: RuntimeAddr) -> Origin {
        let below_top = self.thread.stack.top().is_some_and(|top| top.rsp.wrapping_sub(rsp).wrapping_sub(1) < NEAR);
        if below_top && self.thread.escape.is_none() && self.thread.handlers.is_empty() {
            return Origin::Call;
        }
        self.place_unusual_call(routine, rsp, return_address)
    }

    /// Starts an activation, whose captured words are the first `arguments` of `onwards`.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        header: u64,
        routine: RoutineId,
        origin: Origin,
        [rsp, rbp, return_address]: [u64; 3],
        arguments: usize,
        onwards: &[u64],
    ) {
        self.counts.activations += 1;
        let entered_at = self.next_step();
        let stack = &mut self.thread.stack;
        stack.frames.push(Activation {
            id: self.counts.activations,
            rsp,
            rbp,
            // What the kernel leaves at a program's first rsp is argc.
            return_address: RuntimeAddr(if return_address < 0x10000 && stack.frames.is_empty() {
                0
            } else {
                return_address
            }),
            routine,
            entered_at,
            built_at: entered_at,
            origin,
            inherited: false,
            left: false,
            hijacked: false,
            probe: header::probe(header),
            words_at: stack.words.len() as u32,
            unreadable: header & UNREADABLE != 0,
        });
        stack.words.push_first(arguments, onwards);
    }

    #[inline(always)]
    fn ret(&mut self, rsp: u64, to: u64, result: Captured<'_>) {
        let is_top = self.thread.stack.top().is_some_and(|top| top.rsp == rsp);
        if !is_top && !self.resume_frame(rsp, |frame| frame.rsp == rsp) {
            // Only code that switches stacks returns from a frame that it never entered.
            (self.thread.escape, self.thread.escaped_at) = (Some(Escape::Switch), 0);
            return;
        }
        // A switch is over, unless this is the return of a handler that came before it.
        if self.thread.escape == Some(Escape::Switch) && (!is_top || rsp >= self.thread.escaped_at) {
            self.thread.escape = None;
        }
        match self.thread.stack.frames.last_mut() {
            // A return address that could not be read is unknown, not wrong.
            Some(top) if top.return_address.0 != to && !(to == 0 && result.words.is_empty()) => {
                top.hijacked = true;
                self.emit(Kind::Hijack { to });
            }
            _ => self.finish(result),
        }
        self.thread.machine.standing = None;
    }

    /// Returns from the top activation and from those that tail-called it.
    #[inline(always)]
    pub(super) fn finish(&mut self, result: Captured<'_>) {
        loop {
            self.emit(Kind::Return(result));
            if self.thread.stack.pop().is_none_or(|ended| ended.origin != Origin::TailCall) {
                break;
            }
        }
    }

    pub(super) fn rare_hit(&mut self, header: u64, site: &Site, rsp: u64, captured: &[u64]) {
        let untaken = matches!((site.sources.last(), captured.last()), (Some(Source::Condition(_)), Some(&word)) if word as u8 == 0);
        if self.thread.escape == Some(Escape::Switch) {
            self.follow_switch(site, rsp);
        }
        let step = self.next_step();
        let top = self.thread.stack.frames.last_mut();
        match (&site.role, top) {
            _ if untaken => {}
            (Role::Resume, Some(top)) if top.cfa() == rsp && top.return_address == site.address => {
                self.finish(values(header, site, captured));
            }
            (Role::Tail, Some(top)) => {
                top.left |= top.rsp == rsp;
                self.thread.machine.standing = None;
            }
            (Role::Built, Some(top)) => {
                top.built_at = step;
                self.emit(Kind::Built { rsp });
            }
            (Role::Leaving, _) => {
                self.thread.machine.standing = self.thread.fresh.then_some(self.thread.machine.registers)
            }
            (Role::Grown, Some(top)) if Some(top.routine) == site.routine => self.emit(Kind::Grown { rsp }),
            (Role::MakesContext, _) => {
                if let (&[start, bytes], 0) = (captured, header & UNREADABLE) {
                    self.emit(Kind::Stack(&StackNote::CoroutineStack(start..start.saturating_add(bytes))));
                }
            }
            (Role::Landing(landing), _) => {
                self.notice_exception(values(header, site, captured));
                self.land(*landing, site.routine, rsp);
            }
            (Role::Throw, _) => self.throw(site.address, values(header, site, captured)),
            (Role::Catch, _) => self.catch(site.address, values(header, site, captured)),
            // musl leaves no frame: it runs cleanup handlers and destructors on top of the call.
            (Role::Escape(Escape::ThreadExit), _) if self.process.modules.use_musl() => self.thread.exiting = true,
            (Role::Escape(escape), _) => {
                (self.thread.escape, self.thread.escaped_at) = (Some(*escape), rsp);
                self.thread.exiting |= *escape == Escape::ThreadExit;
            }
            (Role::LibraryCall { returns_to, .. }, _) => {
                let (Some(routine), &[rbp, ..]) = (site.routine, captured) else { return };
                let (origin, rsp, return_address) = match returns_to {
                    Some(next) => (self.place_call(routine, rsp.wrapping_sub(8), *next), rsp.wrapping_sub(8), next.0),
                    None => (Origin::TailCall, rsp, captured.get(1).copied().unwrap_or(0)),
                };
                self.push(header, routine, origin, [rsp, rbp, return_address], 0, &[]);
                self.emit(Kind::Call);
            }
            (Role::Line, _) if self.detail >= Detail::Lines => self.line(site),
            (Role::Instruction, _) if self.detail == Detail::Instructions => {
                self.emit(Kind::Instruction { pc: site.address })
            }
            _ => {}
        }
    }

    /// A line starts if the top activation comes to `site` from another line, or comes round again in a loop.
    fn line(&mut self, site: &Site) {
        let pc = site.address;
        let line = *site.line.get_or_init(|| self.process.modules.line_at(pc).map(|line| line.number));
        let (Some(top), Some(line)) = (self.thread.stack.top(), line) else { return };
        let depth = self.thread.stack.depth();
        self.thread.lines.resize(depth, Default::default());
        let (id, number, earlier_pc) = std::mem::replace(&mut self.thread.lines[depth - 1], (top.id, line, pc));
        if id != top.id || number != line || pc <= earlier_pc {
            self.emit(Kind::Line { pc, number: line });
            self.thread.stores.restart(self.thread.machine.step, self.observer.wants_stores());
        }
    }

    /// The first step whose snapshot is no older than this hit.
    fn next_step(&self) -> u32 {
        self.thread.machine.step + u32::from(!self.thread.fresh)
    }
}

#[inline(always)]
fn values<'a>(header: u64, site: &'a Site, words: &'a [u64]) -> Captured<'a> {
    Captured { sources: &site.sources, words: if header & UNREADABLE == 0 { words } else { &[] } }
}
