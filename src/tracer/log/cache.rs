//! The code cache: the runs that have been translated, linked to each other.

use super::{
    Point,
    emit::{Emitter, Phase, Stretch},
    layout::{LOOKUP_BYTES, Layout},
    run::Run,
};
use crate::{
    binary::register::Register,
    process::{self, ProcessMemory, RawRegisters},
    tracer::x86::{Assembly, distance},
    unwind::Memory,
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// More than one translation can take.
const HEADROOM: u64 = 512 << 10;

#[derive(Clone)]
pub struct Cache {
    pub layout: Layout,
    /// What has not been written to the program yet: new code, and four bytes for each of some older addresses.
    code: Assembly,
    patches: Vec<(u64, [u8; 4])>,
    runs: Vec<Rc<Run>>,
    /// In order of offset.
    stretches: Vec<Stretch>,
    translations: FxHashMap<Point, Rc<Run>>,
    /// The ends of the branches that wait for a translation.
    unlinked: FxHashMap<Point, Vec<u64>>,
    /// By the address of a lookup table's entry: the newest link of its chain.
    chains: FxHashMap<u64, u64>,
}

/// Where a thread in the cache is.
pub struct Position {
    pub run: Rc<Run>,
    pub phase: Phase,
    /// What [`Layout::target`] holds.
    pub target: u64,
}

impl Cache {
    pub fn new(layout: Layout) -> Self {
        let code = Assembly { bytes: Vec::new(), start: layout.code().start };
        let (patches, runs, stretches, translations, unlinked, chains) = Default::default();
        let mut cache = Self { layout, code, patches, runs, stretches, translations, unlinked, chains };
        cache.emitter().miss();
        cache
    }

    /// Forgets every translation. No thread may be in one.
    pub fn flush(&mut self, memory: &ProcessMemory) -> nix::Result<()> {
        *self = Self::new(self.layout.clone());
        memory.write(self.layout.lookup(false), &vec![0; 2 * LOOKUP_BYTES as usize])
    }

    pub fn is_full(&self) -> bool {
        self.code.here() + HEADROOM > self.layout.code().end
    }

    pub fn holds(&self, pc: u64) -> bool {
        self.layout.code().contains(&pc)
    }

    pub fn translation(&self, point: Point) -> Option<&Rc<Run>> {
        self.translations.get(&point)
    }

    fn emitter(&mut self) -> Emitter<'_> {
        Emitter {
            code: &mut self.code,
            stretches: &mut self.stretches,
            layout: &self.layout,
            run: self.runs.len() as u32,
            saved: 0,
        }
    }

    fn aim(&mut self, branch_end: u64, to: u64) {
        let bytes = distance(branch_end, to);
        match (branch_end - 4).checked_sub(self.code.start) {
            Some(at) => self.code.bytes[at as usize..][..4].copy_from_slice(&bytes),
            None => self.patches.push((branch_end - 4, bytes)),
        }
    }

    /// Adds a run whose entries name the probe `number`. With a `point`, it serves that from now on.
    pub fn add(&mut self, point: Option<Point>, mut run: Run, number: u32) -> Rc<Run> {
        let branches = self.emitter().run(&mut run, number);
        let run = Rc::new(run);
        self.runs.push(run.clone());
        if let Some(point) = point {
            self.translations.insert(point, run.clone());
            self.unlinked.remove(&point).into_iter().flatten().for_each(|end| self.aim(end, run.start));
        }
        for (end, to) in branches {
            match self.translations.get(&to) {
                Some(known) => self.aim(end, known.start),
                None => self.unlinked.entry(to).or_default().push(end),
            }
        }
        run
    }

    /// Lets indirect branches find the translation of `point`, if it has one.
    pub fn publish(&mut self, from_own: bool, point: Point) {
        let Some(translation) = self.translations.get(&point).map(|run| run.start) else { return };
        let (bucket, link, miss) =
            (self.layout.bucket(from_own, point.address), self.code.here(), self.layout.code().start);
        let next = self.chains.insert(bucket, link).unwrap_or(miss);
        self.emitter().comparison(point.address, translation, next);
        self.patches.push((bucket, ((link - miss) as u32).to_le_bytes()));
    }

    /// Makes the next indirect branch to `address`, or to any other of its chains, stop for the tracer.
    pub fn withdraw(&mut self, address: u64) {
        for flag in [false, true] {
            self.translations.remove(&Point { arriving: flag, ..Point::at(address) });
            let bucket = self.layout.bucket(flag, address);
            self.patches.extend(self.chains.remove(&bucket).map(|_| (bucket, [0; 4])));
        }
    }

    /// Writes what is new into the program.
    pub fn install(&mut self, memory: &ProcessMemory) -> nix::Result<()> {
        memory.write(self.code.start, &self.code.bytes)?;
        self.code.start = self.code.here();
        self.code.bytes.clear();
        self.patches.drain(..).try_for_each(|(address, bytes)| memory.write(address, &bytes))
    }

    fn stretch(&self, pc: u64) -> Option<Stretch> {
        let offset = pc.checked_sub(self.layout.code().start).filter(|_| pc < self.code.start)?;
        self.stretches[..self.stretches.partition_point(|stretch| u64::from(stretch.offset) <= offset)].last().copied()
    }

    /// How far the run at `pc` has got.
    pub fn phase(&self, pc: u64) -> Option<Phase> {
        self.stretch(pc).map(|stretch| stretch.phase)
    }

    /// Where a thread is, if it is in the cache. Gives it back the registers that were borrowed.
    pub fn position(&self, registers: &mut RawRegisters, memory: &ProcessMemory) -> Option<Position> {
        let stretch = self.stretch(registers.rip)?;
        let mut words = [[0; 8]; Layout::WORDS];
        if stretch.saved != 0
            || self.runs.get(stretch.run as usize).is_none_or(|run| run.exit == super::run::Exit::Indirect)
            || stretch.phase == Phase::Dispatch
        {
            memory.read(self.layout.writable().start, words.as_flattened_mut());
        }
        let [saved @ .., target, origin] = words.map(u64::from_le_bytes);
        for (number, value) in (0..).zip(saved).filter(|(number, _)| stretch.saved >> number & 1 == 1) {
            *process::register_mut(registers, Register(number))? = value;
        }
        let run = if stretch.phase == Phase::Dispatch { origin as usize } else { stretch.run as usize };
        Some(Position { run: self.runs.get(run)?.clone(), phase: stretch.phase, target })
    }
}
