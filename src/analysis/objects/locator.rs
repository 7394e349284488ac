//! One moment of a process, as far as naming its memory takes.

use super::{Holder, KeptThreads, NearbyPointers, Object, target::Origin};
use crate::{
    analysis::{
        dead_frames::DeadFrame,
        scene::{Phase, Scene},
        walk::Matched,
    },
    binary::{Modules, RuntimeAddr},
    run::{Event, Heap, Kind, Machine, OffStack, OtherThreads, Program, ThreadStack},
    unwind::Registers,
};

/// Tells what lies at an address, and where a pointer leads. As an [`AddressSpace`](crate::value::AddressSpace) it
/// gives values whose pointers know that.
#[derive(Clone, Copy)]
pub struct Locator<'a> {
    pub(super) program: &'a Program,
    pub(super) modules: &'a Modules,
    pub(super) machine: Option<&'a Machine>,
    pub(super) thread: ThreadStack<'a>,
    pub(super) others: Others<'a>,
    /// Frames that a walk has found already, for a scene without activations.
    pub(super) walked: &'a [Matched],
    pub(super) dead_frames: &'a [DeadFrame],
    /// Where a scene keeps them.
    pub(super) nearby: Option<&'a NearbyPointers>,
    /// The top activation is at its first instruction, with its arguments as they were passed.
    pub(super) is_at_entry: bool,
    /// The id of an activation that counts as ended, since its result is being read.
    pub(super) returning: Option<u64>,
    /// It is searching for a block's type. A map's keys are read on the way, and must not start another search.
    pub(super) is_searching: bool,
    /// For the words of an argument or a result, which have no address: where the pointer to an address comes from.
    pub(super) passed: Option<&'a dyn Fn(u64) -> Option<Origin>>,
    /// It answers for this earlier step: what has been written since is unknown.
    pub(super) until: Option<u32>,
}

#[derive(Clone, Copy)]
pub(super) enum Others<'a> {
    Live(OtherThreads<'a>),
    Kept(&'a KeptThreads),
}

/// A returning frame is seen as it stood before its epilogue.
fn registers(machine: &Machine, is_returning: bool) -> &Registers {
    machine.standing.as_ref().filter(|_| is_returning).unwrap_or(&machine.registers)
}

impl<'a> Locator<'a> {
    /// For the moment of `event`.
    pub fn of(event: &Event<'a>) -> Self {
        let registers = event.machine.map(|machine| registers(machine, matches!(event.kind, Kind::Return(_))));
        Self {
            program: event.program,
            modules: event.modules,
            machine: event.machine,
            thread: ThreadStack { thread: event.thread, bounds: event.bounds, stack: event.stack, registers },
            others: Others::Live(event.other_threads),
            walked: &[],
            dead_frames: &[],
            nearby: None,
            is_at_entry: matches!(event.kind, Kind::Call),
            returning: None,
            is_searching: false,
            passed: None,
            until: None,
        }
    }

    /// For the moment of `scene`, of whose frames some are `walked` already.
    pub fn in_scene(scene: &'a Scene, program: &'a Program, walked: &'a [Matched]) -> Self {
        let (machine, top) = (&scene.machine, scene.stack.top());
        let registers = Some(registers(machine, scene.phase == Phase::Returning));
        Self {
            program,
            modules: &machine.modules,
            machine: Some(machine),
            thread: ThreadStack { thread: scene.thread, bounds: &scene.bounds, stack: &scene.stack, registers },
            others: Others::Kept(&scene.other_threads),
            walked,
            dead_frames: &scene.dead_frames,
            nearby: Some(&scene.nearby),
            is_at_entry: scene.phase == Phase::Called && top.is_some_and(|top| top.entered_at == machine.step),
            returning: None,
            is_searching: false,
            passed: None,
            until: None,
        }
    }

    /// The machine, if the write log has made it.
    pub(super) fn logged(&self) -> Option<&'a Machine> {
        self.machine.filter(|machine| machine.is_logged)
    }

    pub(super) fn off_stack(&self) -> Option<&'a OffStack> {
        self.machine?.off_stack.as_deref()
    }

    pub(super) fn heap(&self) -> Option<&'a Heap> {
        self.machine?.heap()
    }

    /// The first answer of `find` for this thread, and then for the others.
    pub(super) fn find_in_threads<T>(&self, mut find: impl FnMut(ThreadStack<'a>) -> Option<T>) -> Option<T> {
        find(self.thread).or_else(|| match self.others {
            Others::Live(threads) => threads.iter().find_map(find),
            Others::Kept(threads) => threads.iter().find_map(find),
        })
    }

    /// The variable or the live heap block that holds `address`, with its frame if it has one. A block has no type
    /// yet. Of variables that share their bytes, it is the one that is in scope at `pc`.
    pub fn object_at(&self, address: u64, pc: Option<RuntimeAddr>) -> Option<(Option<Holder<'a>>, Object)> {
        // A stack can lie in a block or in a static array.
        let local = self.local_at(address, pc).map(|(holder, object)| (Some(holder), object));
        let block = || self.heap()?.at(address).filter(|it| it.freed.is_none() && it.range().contains(&address));
        local.or_else(|| Some((None, self.static_at(address).or_else(|| Some(Object::untyped(block()?)))?)))
    }
}
