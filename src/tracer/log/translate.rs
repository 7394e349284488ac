//! Translates the code at a point, and some of what follows it.

use super::{
    Exit, Log, Numbering, Point, Run, Skip, Step, Word,
    derive::derive,
    flow::{Action, Flow},
    probes::Site,
};
use crate::{
    binary::{
        RuntimeAddr, Source,
        register::{RSP, Register},
    },
    code,
    process::ProcessMemory,
    run::{Op, Probe, Role},
    tracer::plan::rank,
};
use iced_x86::InstructionInfoFactory;
use std::{collections::VecDeque, rc::Rc};

/// A stop costs as much as translating about so many instructions, so each one translates as many ahead.
const LOOKAHEAD: usize = 100;

struct Translator<'a, 'n> {
    log: &'a mut Log,
    memory: &'a ProcessMemory,
    numbering: &'a mut Numbering<'n>,
    info: InstructionInfoFactory,
}

/// A step, with what the run that it starts or joins must know of it.
struct Decoded {
    step: Step,
    is_volatile: bool,
    /// Where its function starts, if that is traced.
    entry: Option<u64>,
}

impl Log {
    /// The point at which a thread starts `address`, if it comes `from_own` code or else from anywhere.
    pub fn point(&self, address: u64, from_own: bool) -> Point {
        Point { arriving: !from_own && self.probes.is_traced(address), ..Point::at(address) }
    }

    /// The translation of `first`, unless no code is there. [`super::Cache::install`] must follow.
    pub fn translate(
        &mut self,
        memory: &ProcessMemory,
        first: Point,
        numbering: &mut Numbering<'_>,
    ) -> nix::Result<Option<Rc<Run>>> {
        if let Some(known) = self.cache.translation(first) {
            return Ok(Some(known.clone()));
        }
        if !self.text.is_executable(memory, first.address) {
            return Ok(None);
        }
        if self.cache.is_full() {
            self.cache.flush(memory)?;
        }
        Ok(Translator { log: self, memory, numbering, info: InstructionInfoFactory::new() }.ahead_of(first))
    }
}

impl Translator<'_, '_> {
    fn ahead_of(&mut self, first: Point) -> Option<Rc<Run>> {
        let (run, is_volatile) = self.run(first)?;
        self.log.volatile_runs += u32::from(is_volatile);
        let run = self.add(Some(first).filter(|_| !is_volatile), run);
        let (mut queue, mut returns, mut steps) = (VecDeque::new(), Vec::new(), 0);
        let mut newest = Some(run.clone());
        while let Some(run) = newest.take().filter(|_| steps < LOOKAHEAD) {
            steps += run.steps.len();
            let callee = if let Exit::Jump(to) = run.exit { Some(to) } else { None };
            match (run.steps.last().filter(|last| last.action == Action::Push), run.exit) {
                // Most calls that are passed are never made, and all that are made come back.
                (Some(call), _) => {
                    let from_own = callee.is_some_and(|to| self.log.probes.is_traced(to.address));
                    let back = self.log.point(call.instruction.next_ip(), from_own);
                    returns.push((from_own, back));
                    queue.push_back(back);
                    callee.filter(|_| steps == run.steps.len()).into_iter().for_each(|to| queue.push_front(to));
                }
                (_, Exit::Jump(to)) => queue.push_front(to),
                (_, Exit::Branch { taken, otherwise, .. }) => {
                    queue.push_front(otherwise);
                    queue.push_back(taken);
                }
                (_, Exit::Native(_)) => {
                    queue.extend(run.steps.last().map(|last| self.log.point(last.instruction.next_ip(), false)))
                }
                _ => {}
            }
            while newest.is_none()
                && let Some(point) = queue.pop_front()
            {
                let run = self.log.cache.translation(point).is_none().then(|| self.run(point)).flatten();
                newest = run.filter(|(_, is_volatile)| !is_volatile).map(|(run, _)| self.add(Some(point), run));
            }
        }
        returns.into_iter().for_each(|(from_own, back)| self.log.cache.publish(from_own, back));
        Some(run)
    }

    fn add(&mut self, point: Option<Point>, run: Run) -> Rc<Run> {
        let ops = || run.steps.iter().flat_map(|step| &step.ops).copied().collect();
        let probe = |first: &Step| Probe {
            address: RuntimeAddr(first.point.address),
            role: Role::Run(ops()),
            sources: Vec::new(),
        };
        let number = run.steps.first().filter(|_| run.has_entry()).map_or(0, |first| self.numbering.add(probe(first)));
        self.log.cache.add(point, run, number)
    }

    /// The run that starts at `point`, and whether the program can rewrite it.
    fn run(&mut self, point: Point) -> Option<(Run, bool)> {
        let Decoded { mut step, is_volatile, mut entry } = self.step(point)?;
        let is_trapped = |step: &Step, log: &Log| step.needs_tracer() || !log.jumps && !step.ops.is_empty();
        let (trapped, mut steps) = (is_trapped(&step, self.log), Vec::new());
        let exit = loop {
            let to = |address| {
                let loops = Some(address) == entry && step.action != Action::Push;
                Point { skip: if loops { Skip::Entry } else { Skip::Nothing }, ..self.log.point(address, step.own) }
            };
            let (flow, next) = (step.flow, to(step.instruction.next_ip()));
            let exit = match flow {
                Flow::Next => Exit::Jump(next),
                Flow::Direct(target) => Exit::Jump(to(target)),
                Flow::Conditional(condition, target) => Exit::Branch { condition, taken: to(target), otherwise: next },
                Flow::Indirect(_) => Exit::Indirect,
                Flow::Kernel => Exit::Native(step.point.address),
                Flow::Unsupported => break Exit::Unsupported(step.point.address),
            };
            steps.push(step);
            let goes_on = flow == Flow::Next && !trapped && !is_volatile && self.log.cache.translation(next).is_none();
            let fits = |it: &Decoded, log: &Log| {
                !it.is_volatile
                    && it.step.flow != Flow::Unsupported
                    && !is_trapped(&it.step, log)
                    && Run::has_room(&steps, &it.step)
            };
            match goes_on.then(|| self.step(next)).flatten().filter(|following| fits(following, self.log)) {
                Some(following) => (step, entry) = (following.step, following.entry),
                None => break exit,
            }
        };
        Some((Run { trapped: trapped && !steps.is_empty(), steps, exit, start: 0, ready: 0 }, is_volatile))
    }

    fn step(&mut self, point: Point) -> Option<Decoded> {
        let fetched = self.log.text.fetch(self.memory, point.address)?;
        let instruction = code::decode(fetched.bytes(), point.address).next().unwrap_or_default();
        let function = self.log.probes.function(point.address, self.numbering);
        let (info, traced) = (self.info.info(&instruction), function.as_deref().filter(|function| function.traced));
        let mut step = Step::new(point, instruction, fetched.bytes(), info, traced.is_some());

        let sites = self.log.probes.sites(function.as_deref(), point.address);
        let is_skipped = |site: &Site| match point.skip {
            Skip::Nothing => false,
            Skip::Entry => matches!(site.probe.role, Role::Entry { .. }),
            Skip::Probes => true,
        };
        let before = sites.clone().filter(|site| site.probe.address.0 == point.address && !is_skipped(site));
        let is_early = |site: &&Site| rank(&site.probe.role) < rank(&Role::Instruction);
        if point.arriving || !step.own && before.clone().next().is_some() {
            // A library leaves what it likes in the vector registers, even pieces of the environment.
            let results = if self.log.probes.follows_call(point.address) { 0b11 } else { u16::MAX };
            log_arrival(&mut step, traced.map_or(0, |function| function.xmm & results));
        }
        before.clone().filter(is_early).for_each(|site| log_probe(&mut step, site));
        step.ops.extend(step.own.then_some(Op::Instruction { address: point.address, is_watched: false }));
        before.filter(|site| !is_early(site)).for_each(|site| log_probe(&mut step, site));
        if point.skip == Skip::Nothing {
            self.log.allocators.log(&self.log.probes.modules, &mut step);
        }
        let derived = traced.and_then(|function| derive(&instruction, function.frame_pointer));
        step.log_effects(info, derived, traced.is_some_and(|function| function.allocates));
        if traced.is_some_and(|function| function.canary_store_end == Some(point.address + instruction.len() as u64)) {
            step.guard_store();
        }
        sites.filter(|site| site.probe.address.0 != point.address).for_each(|site| log_probe(&mut step, site));
        Some(Decoded { step, is_volatile: fetched.is_volatile, entry: traced.map(|function| function.entry) })
    }
}

/// Logs the general registers, the flags, and the xmm registers that have a bit in `xmm`.
fn log_arrival(step: &mut Step, xmm: u16) {
    step.ops.push(Op::Arrive);
    let vectors = (0..16).filter(|number| xmm >> number & 1 == 1).map(Register::xmm);
    (0..16).map(Register).chain(vectors).for_each(|register| step.log_register(register));
    step.log(Op::Flags, [Word::Flags]);
}

fn log_probe(step: &mut Step, Site { number, probe, .. }: &Site) {
    if probe.role.is_mark() {
        return step.ops.push(Op::Mark { probe: *number });
    }
    step.is_tail |= probe.role == Role::Tail;
    let sources = [Source::Register(RSP)].into_iter().chain(probe.sources.iter().copied());
    step.log(
        Op::Hit { probe: *number, sources: probe.sources.len() as u8, unreadable: false },
        sources.map(Word::Source),
    );
}
