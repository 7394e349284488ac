//! Where a pointer leads: to the object that it was made for, whatever lies at its address now.

use super::{Aim, Holder, Locator, Object};
use crate::{
    analysis::{
        label::{self, Call},
        provenance::Makers,
        steps::SourceLine,
    },
    binary::{Line, RuntimeAddr, Type},
    code::RED_ZONE,
    run::{Derivation, HeapBlock, Provenance, ThreadStack, Writer, word_at},
    value::{Destination, Pointer},
};
use std::rc::Rc;

/// Where a pointer leads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub address: u64,
    pub pointee: Pointee,
    /// Its frame has ended, or its block has been freed.
    pub dangling: bool,
}

/// What lies at an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Pointee {
    /// A return point, such as `fib+36`, with the line of its call.
    Code { place: String, line: Option<u32> },
    /// A function or a static, such as `table[2]`.
    Symbol(String),
    /// Something without a symbol in this file.
    Module(String),
    /// The environment variable of this name.
    Environment(String),
    /// The frame whose frame pointer it is.
    Frame(Call),
    /// Some other byte of a frame.
    InFrame(Call),
    /// A variable or a part of one, such as `points[2].x`.
    Variable { owner: Call, path: String },
    /// A heap block or a part of one, such as `node#2.next`, and the block's serial number.
    Block { path: String, serial: u32 },
    /// Something on the stack of the thread of this number.
    InThread(u32, Box<Pointee>),
    /// A place outside the object that the pointer was made for, which holds the address `inside`.
    Outside { of: Box<Pointee>, inside: u64, is_just_past: bool },
    /// A frame that has ended, and what has taken its place.
    DeadFrame { function: Option<String>, now: Option<Box<Pointee>> },
    /// A block that a line has freed, and the block that has taken its place.
    Freed { block: Box<Pointee>, at: Option<Line>, now: Option<String> },
}

impl Target {
    /// The serial number of the heap block that the pointer was made for, if it was made for one.
    pub fn block(&self) -> Option<u32> {
        let mut pointee = &self.pointee;
        while let Pointee::Outside { of: inner, .. } | Pointee::Freed { block: inner, .. } = pointee {
            pointee = inner;
        }
        if let Pointee::Block { serial, .. } = pointee { Some(*serial) } else { None }
    }

    /// The address that an arrow should go to, if any does.
    pub fn anchor(&self) -> Option<u64> {
        match self.pointee {
            Pointee::Outside { inside, .. } => Some(inside),
            Pointee::Freed { now: Some(_), .. } => None,
            _ => Some(self.address),
        }
    }
}

/// What is known of how a pointer came to be.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// The address that it had then.
    base: u64,
    derivation: Derivation,
    /// Which knows the instruction that made it, if one did.
    provenance: Option<Provenance>,
}

impl Origin {
    pub fn seen(base: u64, step: u32) -> Self {
        Self { base, derivation: Derivation::Seen(step), provenance: None }
    }
}

impl From<Provenance> for Origin {
    fn from(provenance: Provenance) -> Self {
        Self { base: provenance.base, derivation: provenance.derivation(), provenance: Some(provenance) }
    }
}

impl<'a> Locator<'a> {
    /// Of a pointer to `address` that is kept at `home`, unless that is a register.
    pub(super) fn origin(&self, address: u64, home: Option<u64>) -> Origin {
        let stored = self.machine.zip(home).and_then(|(machine, home)| {
            let stored_at = Some(machine.written_at(word_at(home))).filter(|&step| step > 0)?;
            Some(match machine.provenance_at(home).map(Origin::from) {
                Some(origin @ Origin { derivation: Derivation::Seen(step), .. }) => {
                    Origin { derivation: Derivation::Seen(step.min(stored_at)), ..origin }
                }
                known => known.unwrap_or(Origin::seen(address, stored_at)),
            })
        });
        stored.unwrap_or(Origin::seen(address, self.until.unwrap_or(u32::MAX)))
    }

    /// The heap block that a pointer was made for.
    pub(super) fn block_of(&self, origin: Origin) -> Option<&'a HeapBlock> {
        let Derivation::Seen(step) = origin.derivation else { return None };
        self.heap()?.at_step(origin.base, step)
    }

    /// Where a pointer leads. It is kept at `home`, unless that is a register.
    pub fn locate(&self, aim: &Aim, home: Option<u64>) -> Option<Target> {
        self.follow(aim, self.origin(aim.address, home))
    }

    /// Whether it would find a target for a word that has no type. A block's name, which may take a search, is spared.
    pub(super) fn leads_anywhere(&self, word: u64) -> bool {
        self.block_of(self.origin(word, None)).is_some() || self.locate(&Aim::at(word, None), None).is_some()
    }

    /// Where a pointer leads in short, for a value to keep. Without the write log, an address alone would mislead.
    pub(super) fn destination(&self, pointer: &Pointer<'_>, origin: Origin) -> Option<Rc<Destination>> {
        self.logged()?;
        let target = self.follow(&Aim::from(pointer), origin)?;
        let destination = label::destination(&target)?;
        let dead_local = target.dangling.then(|| self.maker_name(origin.provenance?)).flatten();
        Some(Rc::new(Destination { name: dead_local.unwrap_or(destination.name), ..destination }))
    }

    /// Such as `stash.local`: the variable that a pointer into a frame was made from, though that frame be gone.
    fn maker_name(&self, provenance: Provenance) -> Option<String> {
        let mut makers = Makers::default();
        let maker = makers.of(self.program, self.modules, provenance)?;
        Some(format!("{}.{}", self.program[maker.routine].name, maker.local.as_ref()?.variable.name))
    }

    fn follow(&self, aim: &Aim, origin: Origin) -> Option<Target> {
        let (address, ty) = (aim.address, aim.pointee.as_deref());
        if address == 0 {
            return None;
        }
        let found = match origin.derivation {
            Derivation::Frame { entered_at, made_by } => {
                self.in_own_frame(address, origin.base, (entered_at, made_by), ty)
            }
            Derivation::Seen(step) => self
                .on_stack(address, step, ty)
                .or_else(|| Some(self.in_block(self.block_of(origin)?, aim)))
                .or_else(|| self.in_static(address, origin, ty))
                .or_else(|| self.in_module(address)),
        }?;
        let dangling = matches!(found, Pointee::DeadFrame { .. } | Pointee::Freed { .. });
        Some(Target { address, pointee: found, dangling })
    }

    /// For a pointer that an instruction made from the frame of the activation that was entered at a step.
    fn in_own_frame(
        &self,
        address: u64,
        base: u64,
        (entered_at, made_by): (u32, Writer),
        ty: Option<&Type>,
    ) -> Option<Pointee> {
        let made_at = self.program.address_of(made_by);
        let live = self.find_in_threads(|thread| self.holder_in(thread, thread.stack.entered_at(entered_at)?));
        let Some(holder) = live else {
            let function = made_at.and_then(|pc| self.modules.name_at(pc));
            // The frames of a coroutine that is not running are on no thread's stack.
            let is_on_a_stack = self.find_in_threads(|thread| thread.bounds.contains(&address).then_some(())).is_some();
            let may_be_parked =
                !is_on_a_stack && (self.heap()?.at(address).is_some() || self.static_at(address).is_some());
            return Some(match function {
                Some(function) if may_be_parked => Pointee::InFrame(Call::named(&function)),
                function => Pointee::DeadFrame { function, now: self.tenant(address, ty).map(Box::new) },
            });
        };
        let is_optimised = self.program[holder.activation?.1.routine].is_optimised();
        let made_from = self.variable_at(&holder, base, made_at);
        // A compiler may work out an address from any part of the frame, so only an array's own start is believed.
        let is_owner = |object: &Object| {
            let is_walked = base == object.start && ty.is_none_or(|ty| ty.size <= 1 || object.has_part(base, ty));
            let is_near = address == object.range.end || object.element().is_some() && !is_optimised;
            object.range.contains(&address)
                || is_near && (is_walked || object.element().is_some() && address == object.range.end)
        };
        match made_from.filter(is_owner) {
            Some(object) => Some(self.in_variable(&holder, &object, address, ty)),
            None => self.tenant(address, ty).or_else(|| Some(self.in_frame(&holder))),
        }
    }

    /// For a pointer that has had its address since `step`.
    fn on_stack(&self, address: u64, step: u32, ty: Option<&Type>) -> Option<Pointee> {
        let dead = |now: Option<Pointee>| Pointee::DeadFrame {
            function: self.dead_function(address, step),
            now: now.map(Box::new),
        };
        let Some(holder) = self.holder_of(address) else {
            let is_below = |thread: ThreadStack<'_>| {
                let rsp = thread.registers?.rsp();
                (thread.bounds.contains(&rsp) && (thread.bounds.start..rsp).contains(&address)).then_some(())
            };
            return self.find_in_threads(is_below).map(|()| dead(None));
        };
        // A pointer that is older than a frame was meant for that frame's predecessor.
        let is_reused = holder
            .activation
            .is_some_and(|(_, it)| step < it.entered_at || step == it.entered_at && self.until.is_some());
        let tenant = self.tenant(address, ty);
        Some(if is_reused || tenant.is_none() { dead(tenant) } else { tenant? })
    }

    /// What a live frame has at `address`.
    fn tenant(&self, address: u64, ty: Option<&Type>) -> Option<Pointee> {
        let is_built = |holder: &Holder<'_>| {
            !self.is_at_entry
                || holder.thread.thread != self.thread.thread
                || holder.activation.is_none_or(|(index, _)| index + 1 < self.thread.stack.depth())
        };
        let holding = self.local_at(address, None).filter(|(holder, _)| is_built(holder));
        let below = || self.local_at(address.checked_sub(1)?, None).filter(|(holder, _)| is_built(holder));
        if let Some((holder, object)) = or_ending_array(holding, below, |(_, object)| object, address, ty) {
            return Some(self.in_variable(&holder, &object, address, ty));
        }
        let holder = self.holder_of(address)?;
        let rsp = holder.frame.as_ref().map_or(0, |frame| frame.registers.rsp());
        if address >= rsp {
            return Some(self.in_frame(&holder));
        }
        // What lies between a frame and the next traced one, or the running code, is a library's.
        let has_callee = holder.activation.is_some_and(|(index, _)| index + 1 < holder.thread.stack.depth());
        let is_live = has_callee || holder.thread.registers.is_some_and(|registers| registers.rsp() <= address);
        is_live.then(|| self.in_thread(&holder, Pointee::InFrame(Call::named("library code"))))
    }

    fn in_variable(&self, holder: &Holder<'_>, object: &Object, address: u64, ty: Option<&Type>) -> Pointee {
        let variable = Pointee::Variable {
            owner: self.owner(holder, false),
            path: object.name.clone() + &object.suffix(address, ty),
        };
        within(object, address, self.in_thread(holder, variable))
    }

    fn in_frame(&self, holder: &Holder<'_>) -> Pointee {
        self.in_thread(holder, Pointee::InFrame(self.owner(holder, true)))
    }

    fn in_thread(&self, holder: &Holder<'_>, pointee: Pointee) -> Pointee {
        if holder.thread.thread == self.thread.thread {
            pointee
        } else {
            Pointee::InThread(holder.thread.thread, pointee.into())
        }
    }

    fn in_block(&self, block: &HeapBlock, aim: &Aim) -> Pointee {
        let (object, address, ty) = (self.block(block, aim), aim.address, &aim.pointee);
        let part =
            Pointee::Block { path: object.name.clone() + &object.suffix(address, ty.as_deref()), serial: block.serial };
        let Some(freed) = block.freed.filter(|_| self.has_freed(block)) else { return within(&object, address, part) };
        let newer = self
            .heap()
            .and_then(|heap| heap.at(address))
            .filter(|it| it.serial != block.serial && it.range().contains(&address));
        Pointee::Freed {
            block: part.into(),
            at: self.line_of(freed.writer()),
            now: newer.map(|it| self.block(it, &Aim::at(it.address, None)).name),
        }
    }

    /// The line that made a write, or called the library that did.
    pub fn line_of(&self, writer: Writer) -> Option<Line> {
        SourceLine::own_at(self.modules, self.program.address_of(writer)?).map(|source| source.line)
    }

    fn in_static(&self, address: u64, origin: Origin, ty: Option<&Type>) -> Option<Pointee> {
        let object = self.static_from(origin, ty).filter(|it| (it.range.start..=it.range.end).contains(&address));
        let object = object.or_else(|| self.static_from(Origin::seen(address, 0), ty))?;
        Some(within(&object, address, Pointee::Symbol(object.full_name() + &object.suffix(address, ty))))
    }

    /// The static that a pointer was made from. A compiler folds `table + 4` into one constant, which may be the next
    /// variable's address as well, and then only the source can tell.
    fn static_from(&self, Origin { base, provenance, .. }: Origin, ty: Option<&Type>) -> Option<Object> {
        let (holding, below) = (self.static_at(base), || self.static_at(base.checked_sub(1)?));
        let is_meant = |ending: &Object| {
            let pc = self.program.address_of(provenance?.made_by()?)?;
            let line = SourceLine::at(self.modules, pc)?;
            let is_named = |object: &Object| line.position_of(&object.name).is_some();
            Some(is_named(ending) && !holding.as_ref().is_some_and(is_named))
        };
        let ending = below().filter(|it| it.range.end == base && is_meant(it) == Some(true));
        ending.or_else(|| or_ending_array(holding.clone(), below, |object| object, base, ty))
    }

    fn in_module(&self, address: u64) -> Option<Pointee> {
        let Some(module) = self.modules.at(RuntimeAddr(address)) else {
            return Some(Pointee::Environment(self.machine?.environment.name_at(address)?.to_string()));
        };
        let name = self.modules.name_at(RuntimeAddr(address)).or_else(|| self.modules.object_at(RuntimeAddr(address)));
        Some(name.map_or_else(|| Pointee::Module(module.name()), Pointee::Symbol))
    }

    /// The function whose frame last held `address`, of those that were built by `step`.
    fn dead_function(&self, address: u64, step: u32) -> Option<String> {
        let older = self.dead_frames.iter().filter(|dead| dead.built_at <= step && address < dead.cfa);
        let covering = older.filter(|dead| {
            self.program[dead.routine].decoded().is_some_and(|code| {
                let size = code.prologue().rsp.unwrap_or(0).unsigned_abs() + if code.is_leaf() { RED_ZONE } else { 0 };
                dead.cfa.saturating_sub(size) <= address
            })
        });
        covering.max_by_key(|dead| dead.seq).map(|dead| self.program[dead.routine].name.clone())
    }
}

/// What is `holding` an address, unless no `ty` is there, and the object `below` is an array of those that ends there.
fn or_ending_array<T>(
    holding: Option<T>,
    below: impl FnOnce() -> Option<T>,
    object: impl Fn(&T) -> &Object,
    address: u64,
    ty: Option<&Type>,
) -> Option<T> {
    let Some(ty) = ty.filter(|ty| ty.size > 0 && !holding.as_ref().is_some_and(|it| object(it).has_part(address, ty)))
    else {
        return holding;
    };
    let ends_here = |it: &Object| {
        it.range.end == address && it.element().is_some() && it.has_part(address.wrapping_sub(ty.size), ty)
    };
    below().filter(|it| ends_here(object(it))).or(holding)
}

/// Says so if `address` is not in the `object` that `pointee` names.
fn within(object: &Object, address: u64, pointee: Pointee) -> Pointee {
    if object.range.contains(&address) || address == object.range.start {
        return pointee;
    }
    let inside = address.min(object.range.end.saturating_sub(1)).max(object.range.start);
    Pointee::Outside { of: pointee.into(), inside, is_just_past: address == object.range.end }
}
